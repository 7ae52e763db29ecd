"""Leave-one-out cross-validation by Pareto-smoothed importance sampling."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bayesform.errors import SpecError, format_rows
from bayesform.models.columns import find_distinct_rows
from bayesform.outputs.context import OutputContext
from bayesform.outputs.general.elpd import Elpd
from bayesform.outputs.general.psis import compute_leave_one_out
from bayesform.outputs.registry import register_output
from bayesform.prediction.imputation import split_pooled_posterior
from bayesform.prediction.likelihood import RowLikelihood
from bayesform.prediction.posterior import Posterior
from bayesform.prediction.threads import map_in_threads
from bayesform.terms.temporal import TemporalTerm

MIN_DRAWS = 100
MAX_PARETO_K = 0.7
BLOCK_VALUES = 128_000
CHUNK_ROWS = 128
MAX_DOUBLE_PRECISION_ROWS = 2000


def require_enough_draws(posterior: Posterior) -> None:
    if posterior.sample_count < MIN_DRAWS:
        raise SpecError(f"Reweighting needs {MIN_DRAWS} draws or more, not {posterior.sample_count}.")


@register_output(key="loo", dry_run=False)
def loo(context: OutputContext) -> Elpd:
    """Leave-one-out cross-validation by importance sampling. It warns, with the cause, if unreliable."""
    if not isinstance(result := context.cache.get("loo"), Elpd):
        result = context.cache["loo"] = compute_loo(context.posterior)
    return result


def compute_loo(posterior: Posterior) -> Elpd:
    """Identical rows are computed once, and the whole log-likelihood is never in memory."""
    if len(parts := split_pooled_posterior(posterior)) > 1:
        return Elpd.from_imputations(list(map(compute_loo, parts)))
    require_enough_draws(posterior)
    model, frame = posterior.model, posterior.model.rows().frame
    if any(each.autoregression and each.family_name != "gaussian" for each in model.likelihoods):
        raise SpecError(
            "With ar() and the t family, a row's density given all the others has no closed form, so loo() "
            "cannot reweight by it. Use kfold(), which forecasts blocks of later rows."
        )
    first, inverse = (np.arange(len(frame)),) * 2 if model.functions else find_distinct_rows(frame)
    rows = model.rows(frame.iloc[first])
    likelihood = RowLikelihood(posterior, rows, is_left_out=True)
    precision = np.float64 if len(rows) <= MAX_DOUBLE_PRECISION_ROWS else np.float32
    block_rows = max(BLOCK_VALUES // posterior.sample_count, 1)

    def compute_chunk(chunk: slice) -> np.ndarray:
        blocks = _split_range(chunk.start, chunk.stop, block_rows)
        if likelihood.weights is None:
            return np.column_stack(
                compute_leave_one_out(map(likelihood.compute_chunk, blocks), None, precision)
            )
        row_weights, weights = likelihood.weights[:, None], likelihood.weights[chunk]
        log_densities = (np.where(row_weights[b] > 0, likelihood.compute_chunk(b), 0.0) for b in blocks)
        result = compute_leave_one_out(log_densities, weights, precision)
        return np.column_stack([weights * result.left_out, weights * result.fitted, result.pareto_k])

    chunks = map_in_threads(compute_chunk, _split_range(0, len(rows), CHUNK_ROWS))
    elpd, fitted, pareto_k = np.concatenate([values for _, values in chunks])[inverse].T
    p_loo = float((fitted - elpd).sum())
    pointwise = pd.DataFrame({"elpd": elpd, "pareto_k": pareto_k}, frame.index)
    warnings, method = list(_iterate_warnings(posterior, pointwise, p_loo)), "PSIS-LOO"
    if any(each.autoregression for each in model.likelihoods):
        method += ", given earlier and later residuals,"
    if term := next((term for term in model.terms if isinstance(term, TemporalTerm)), None):
        warnings.append(
            f"Under {term.text}, loo() predicts a row from later rows too, so it scores interpolation. "
            "To score forecasts, use kfold() or bf.run_backtest()."
        )
    return Elpd(method, pointwise, tuple(warnings), p_loo)


def _split_range(start: int, stop: int, size: int) -> list[slice]:
    return [slice(index, min(index + size, stop)) for index in range(start, stop, size)]


def _iterate_warnings(posterior: Posterior, pointwise: pd.DataFrame, p_loo: float) -> Iterator[str]:
    model, limit = posterior.model, min(1 - 1 / np.log10(posterior.sample_count), MAX_PARETO_K)
    worst = pointwise["pareto_k"][pointwise["pareto_k"] > limit].sort_values(ascending=False)
    if worst.empty:
        return
    size = sum(int(parameter.is_free.sum()) for parameter in model.reported)
    if worst.max() <= MAX_PARETO_K:
        cause = "There are too few draws to reweight so far: take more."
    elif p_loo > size:
        cause = (
            f"p_loo ({p_loo:,.1f}) exceeds the {size:,} parameters, so the model probably misfits them: "
            "look at those rows and predictive_check(), and try a family with heavier tails."
        )
    elif size > len(pointwise) / 5:
        cause = "The model has few rows for each parameter, so one row can decide an effect. Use kfold()."
    else:
        cause = "They are outliers or have unusual predictors: check them, and use kfold()."
    yield (
        "Leaving out some rows changes the fit too much for importance sampling, so the elpd is probably too "
        f"high. {cause} Pareto k is above {limit:.2f} in {format_rows(worst.index)}."
    )
