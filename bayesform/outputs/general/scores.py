"""How well a fit predicts rows that it has not seen."""

import numpy as np
import pandas as pd

from bayesform.errors import SpecError
from bayesform.outputs.context import OutputContext
from bayesform.outputs.options import Data, Names, NewLevels, Probability, ReadSettings, Seed
from bayesform.outputs.registry import register_output
from bayesform.outputs.summary import PROBABILITY, compute_estimates
from bayesform.prediction import response
from bayesform.prediction.imputation import sample_new_latent_values
from bayesform.prediction.likelihood import PointwiseLikelihood, compute_log_mean_exp, read_observed_rows
from bayesform.prediction.linear import LinearPredictor
from bayesform.prediction.population import Population
from bayesform.prediction.posterior import Posterior
from bayesform.prediction.threads import map_in_threads
from bayesform.terms.context import EvaluationContext
from bayesform.terms.response import ResponseData, read_response

MAX_REPLICATES = 10_000_000
MIN_COVERAGE_DRAWS = 1000


@register_output(enabled_by="holdout", uses_holdout=True)
def score(
    context: OutputContext,
    data: Data = None,
    *,
    new_levels: NewLevels = "sample",
    confirm_new: bool | Names = False,
    seed: Seed | None = None,
    prob: Probability = PROBABILITY,
    read: ReadSettings = None,
) -> pd.DataFrame:
    """Log score, errors and coverage on unseen rows: by default, the holdout."""
    if data is None:
        raise SpecError("No rows were held out. Pass the rows to score, or fit with `holdout`.")
    population = Population(context.posterior, new_levels, confirm_new, seed)
    return summarize_scores(
        score_rows(context.posterior, read_observed_rows(context.model, data, read), population, prob)
    )


def score_rows(
    posterior: Posterior, rows: EvaluationContext, population: Population, prob: float = PROBABILITY
) -> pd.DataFrame:
    """Each row's weight and scores. A censored row has a log score alone, since its value is unknown."""
    if not len(rows):
        raise SpecError("There are no rows to score. Pass some.")
    posterior, rows = sample_new_latent_values(posterior, rows, population)
    model = posterior.model
    observed, linear = (
        read_response(model.response, model.family, rows),
        LinearPredictor(posterior, rows, population),
    )

    likelihood = PointwiseLikelihood(linear, observed)

    def score_chunk(chunk: slice) -> pd.DataFrame:
        parameters = linear.compute_checked_parameters(chunk, observed.trials)
        rng = np.random.default_rng([population.seed, 4, chunk.start])
        results = pd.DataFrame(
            _compute_errors(posterior, observed, chunk, parameters, rng, prob), dtype=float
        )
        if observed.censored is not None:
            results.loc[observed.censored[chunk]] = np.nan
        results.insert(0, "log_score", compute_log_mean_exp(likelihood.compute_chunk(chunk)))
        return results

    table = pd.concat([part for _, part in map_in_threads(score_chunk, linear.chunks())]).set_axis(
        rows.frame.index
    )
    return table.assign(weight=1.0 if observed.weights is None else observed.weights)


def _compute_errors(
    posterior: Posterior,
    observed: ResponseData,
    chunk: slice,
    parameters: response.Parameters,
    rng: np.random.Generator,
    prob: float,
) -> dict[str, np.ndarray]:
    family, y = posterior.model.family, observed.y[chunk]
    bounds = response.slice_bounds(observed.truncation, chunk)
    means = response.compute_mean(family, parameters, bounds)
    if family.support == "binary":
        p = means.mean(axis=1)
        return {"rmse": (y - p) ** 2, "brier": (y - p) ** 2, "accuracy": (p > 0.5) == y}
    if family.support in ("ordinal", "categorical"):
        p = means.mean(axis=1)
        return {
            "brier": ((np.eye(p.shape[1])[y.astype(int)] - p) ** 2).sum(axis=1),
            "accuracy": p.argmax(axis=1) == y,
        }
    # New responses are the costliest step, and many rows average out the noise in each one's interval.
    stride = max(posterior.sample_count // max(MAX_REPLICATES // len(observed.y), MIN_COVERAGE_DRAWS), 1)
    thinned = {name: v[:, ::stride] if v.ndim > 1 else v[::stride] for name, v in parameters.items()}
    new = response.sample_response(family, thinned, rng, bounds)
    if family.support == "angle":
        center = np.angle(np.exp(1j * means).mean(axis=1))
        error, new = np.angle(np.exp(1j * (y - center))), np.angle(np.exp(1j * (new - center[:, None])))
        y = error
    else:
        error = y - means.mean(axis=1)
    new = np.moveaxis(new, 1, -1).reshape(y.size, -1)
    lower, upper = compute_estimates(new, prob)[:, 2:].T
    cells = {
        "rmse": error**2,
        "mae": np.abs(error),
        "coverage": (lower <= y.ravel()) & (y.ravel() <= upper),
        "expected_coverage": ((lower[:, None] <= new) & (new <= upper[:, None])).mean(axis=1),
    }
    return {name: values.reshape(len(y), -1).mean(axis=1) for name, values in cells.items()}


def summarize_scores(rows: pd.DataFrame) -> pd.DataFrame:
    """Weighted means with their standard errors. The `rmse` column holds squared errors until here."""
    results = {"rows": (float(len(rows)), np.nan)}
    for name in rows.columns.drop("weight"):
        valid = rows[rows[name].notna() & (rows["weight"] > 0)]
        if not len(valid):
            continue
        values, fractions = valid[name].to_numpy(), valid["weight"].to_numpy() / valid["weight"].sum()
        with np.errstate(all="ignore"):
            mean = fractions @ values
            error = np.sqrt(
                np.sum((fractions * (values - mean)) ** 2) * len(valid) / np.float64(len(valid) - 1)
            )
            results[name] = (np.sqrt(mean), error / 2 / np.sqrt(mean)) if name == "rmse" else (mean, error)
    return pd.DataFrame(results.values(), pd.Index(list(results), name="score"), ["value", "se"])
