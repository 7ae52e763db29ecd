"""Bayesian R2: the variance of the fitted means as a fraction of that plus the residual variance."""

import numpy as np
import pandas as pd
from scipy import sparse

from bayesform.errors import SpecError
from bayesform.outputs.context import OutputContext, warn_caller
from bayesform.outputs.general.draw_tables import (
    MaxDraws,
    describe_thinning,
    limit_draws,
    merge_training_rows,
    returns_draws,
    tabulate_draws,
)
from bayesform.outputs.general.loo import MAX_PARETO_K, require_enough_draws
from bayesform.outputs.general.psis import compute_smoothed_weights
from bayesform.outputs.options import Probability
from bayesform.outputs.registry import register_output
from bayesform.outputs.summary import PROBABILITY
from bayesform.outputs.tables import annotate_table
from bayesform.prediction.api import Predictand
from bayesform.prediction.likelihood import PointwiseLikelihood
from bayesform.prediction.linear import LinearPredictor, has_nonzero_population_mean
from bayesform.terms.block import Block
from bayesform.terms.response import read_response

MAX_VALUES = 20_000_000
MIN_DRAWS = 400
BOOTSTRAP_BLOCKS = 2000


@register_output(key="r2", per_row=returns_draws)
def compute_r2(
    context: OutputContext,
    *,
    loo: bool = False,
    prob: Probability = PROBABILITY,
    max_draws: MaxDraws = None,
    return_draws: bool = False,
) -> pd.DataFrame:
    """The fraction of the response's variance that the model explains, with and without group effects.

    Args:
        loo: Add a row for the R2 of each row's prediction when that row is left out.
    """
    model = context.model
    if model.family.has_categories or model.family.support == "angle":
        raise SpecError(
            f"R2 needs a numeric or binary response, not the {model.family.name} family. Use loo()."
        )
    observed = model.training_data.response_data
    if observed.censored is not None and observed.censored.any():
        raise SpecError("R2 needs each row's residual, which a censored row lacks. Use loo().")
    # Successes count as proportions, or the number of trials would pass for explained variance.
    trials = np.ones(len(observed.y)) if observed.trials is None else observed.trials
    weights, divisor = model.training_data.weights * trials, np.maximum(trials, 1)
    weights, y = weights / weights.sum(), observed.y / divisor
    predictand = Predictand(context.posterior, as_sampled=True)
    if loo and predictand.reads_series:
        raise SpecError(
            "The LOO R2 needs independent residuals, which ar() correlates. Use loo() or kfold()."
        )
    is_cheap = predictand.is_linear and not loo
    row_count = 1 if is_cheap else len(predictand.merge_rows(model.rows())[0])
    posterior = limit_draws(context.posterior, max_draws, MAX_VALUES / row_count, MIN_DRAWS)
    conditional = Predictand(posterior, as_sampled=True)
    marginal = Predictand(posterior, as_sampled=True, groups=False)
    explained, residual = _compute_variances(conditional, y, weights, divisor)
    fixed = (
        _compute_variances(marginal, y, weights, divisor)[0]
        if marginal.averaged or conditional.reads_series
        else explained
    )
    draws = {"conditional": explained / (explained + residual), "marginal": fixed / (explained + residual)}
    if loo and not context.is_dry_run:
        errors = y - _predict_left_out(conditional) / divisor
        draws["loo"] = _bootstrap_r2(y, errors, weights, posterior.sample_count, posterior.seed)
    table = tabulate_draws(
        pd.Index(list(draws), name="r2"), np.array(list(draws.values())), prob, return_draws
    )
    note = "On the response scale. Marginal R2 holds groups at their population mean."
    return annotate_table(table, note + describe_thinning(posterior, context.posterior))


def _compute_variances(
    predictand: Predictand, y: np.ndarray, weights: np.ndarray, divisor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each sample: the weighted variance over rows of the means, and of the residuals."""
    if predictand.is_linear:
        return _compute_linear_variances(predictand, y, weights)
    rows, inverse = predictand.merge_rows(predictand.model.rows())
    center, totals = weights @ y, np.bincount(inverse, weights)
    cell_means = np.bincount(inverse, weights * y) / np.where(totals > 0, totals, 1)
    cell_divisor = np.empty(len(rows))
    cell_divisor[inverse] = divisor
    moments = np.zeros((2, 2, predictand.posterior.sample_count))
    for chunk, draws in predictand.chunks(rows, np.asarray):
        means = draws / cell_divisor[chunk, None]
        for sums, values in zip(moments, (means - center, cell_means[chunk, None] - means), strict=True):
            sums += totals[chunk] @ values, totals[chunk] @ np.square(values, out=values)
    explained, between = np.maximum(moments[:, 1] - moments[:, 0] ** 2, 0)
    return explained, between + weights @ (y - cell_means[inverse]) ** 2


def _compute_linear_variances(
    predictand: Predictand, y: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same as quadratic forms in the coefficients, so that the cost is not rows times samples."""
    predictor, rows, population = (
        predictand.model.predictors[0],
        predictand.model.rows(),
        predictand.population,
    )
    count = predictand.posterior.sample_count
    parts = [(Block.ones(len(rows)), np.zeros((count, 1)))]
    for term in predictor.terms:
        if term.name not in predictand.averaged:
            parts.append(population.build_term_columns(term, rows))
        elif has_nonzero_population_mean(population, term):
            parts.append((term.build_effect_block(rows), population.mean(term)))
    design = sparse.hstack([block.to_sparse() for block, _ in parts], format="csr")
    coefficients = np.vstack([values.reshape(count, -1).T for _, values in parts])
    center = coefficients.mean(axis=1)
    deviations, fitted = coefficients - center[:, None], design @ center + predictor.compute_offset(rows)
    weighted = design.T @ sparse.diags_array(weights)
    squares = np.vecdot(deviations.T, (weighted @ design @ deviations).T)
    shared = squares - (weights @ design @ deviations) ** 2

    def compute_variance(values: np.ndarray) -> np.ndarray:
        values = values - weights @ values
        return np.maximum(weights @ values**2 + 2 * (weighted @ values) @ deviations + shared, 0)

    return compute_variance(fitted), compute_variance(fitted - y)


def _predict_left_out(predictand: Predictand) -> np.ndarray:
    """Each training row's mean when it is left out, by importance sampling."""
    posterior, model = predictand.posterior, predictand.model
    require_enough_draws(posterior)
    rows, inverse = merge_training_rows(model)
    observed = read_response(model.response, model.family, rows)
    likelihood = PointwiseLikelihood(LinearPredictor(posterior, rows), observed)
    means, pareto_k = np.empty((2, len(rows)))
    for chunk, draws in predictand.chunks(rows, np.asarray):
        log_ratios = -likelihood.compute_chunk(chunk)
        if observed.weights is not None:
            row_weights = observed.weights[chunk, None]
            log_ratios = row_weights * np.where(row_weights > 0, log_ratios, 0.0)
        weights, pareto_k[chunk] = compute_smoothed_weights(log_ratios)
        means[chunk] = np.vecdot(weights, draws)
    if count := int((pareto_k[inverse] > MAX_PARETO_K).sum()):
        warn_caller(
            f"The LOO R2 is probably too high: Pareto k is above {MAX_PARETO_K} in {count:,} of the rows. "
            "loo() names them."
        )
    return means[inverse]


def _bootstrap_r2(
    y: np.ndarray, errors: np.ndarray, weights: np.ndarray, count: int, seed: int
) -> np.ndarray:
    """1 - var(errors) / var(y) under the Bayesian bootstrap. Many rows are resampled in random blocks."""
    rng = np.random.default_rng(seed)
    blocks, y = rng.permutation(len(y)) % BOOTSTRAP_BLOCKS, y - weights @ y
    sums = np.array([np.bincount(blocks, weights * v) for v in (1, errors, errors**2, y, y**2)])
    total, *moments = sums @ rng.standard_exponential((sums.shape[1], count))
    error_mean, error_square, y_mean, y_square = np.array(moments) / total
    return 1 - (error_square - error_mean**2) / (y_square - y_mean**2)
