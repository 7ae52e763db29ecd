"""Response, Pearson and randomized quantile residuals."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from bayesform.distributions.bound import INFINITY, BoundDistribution
from bayesform.distributions.family import Family
from bayesform.errors import SpecError
from bayesform.outputs.context import OutputContext
from bayesform.outputs.general.draw_tables import (
    MaxDraws,
    describe_thinning,
    limit_draws,
    merge_training_rows,
)
from bayesform.outputs.general.variance import compute_variance
from bayesform.outputs.options import Seed
from bayesform.outputs.registry import register_output
from bayesform.outputs.tables import annotate_table
from bayesform.prediction import response
from bayesform.prediction.api import Predictand
from bayesform.terms.context import EvaluationContext
from bayesform.terms.response import read_response
from bayesform.utils import limits

KINDS = ("response", "pearson", "quantile")
MAX_VALUES = 4_000_000
MIN_DRAWS = 40
# New responses for each row, where the family lacks a closed form.
MIN_REPLICATES = 200
MIN_COMPLEMENT = 1e-5


class Statistics(NamedTuple):
    """Rows x samples. With the observed interval as [low, high], the last four are its tail probabilities.

    Each is beside its complement, so that both far tails keep their precision.
    """

    fitted: np.ndarray
    pearson: np.ndarray
    below_low: np.ndarray
    from_low: np.ndarray
    up_to_high: np.ndarray
    above_high: np.ndarray


def _is_continuous(family: Family) -> bool:
    return not (family.distribution.support.is_discrete or family.distribution.separates_zero)


def _compute_tails(
    family: Family, parameters: response.Parameters, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """P(Y < y) and P(Y > y). The second is evaluated only where the first's complement would be inexact."""
    bound = BoundDistribution(family.distribution, parameters)
    if family.name == "gaussian":  # Twice as fast as its logarithm.
        below = special.ndtr((y - bound.parameters["mu"]) / bound.parameters["sigma"])
    else:
        below = np.exp(bound.compute_log_mass(-INFINITY, y))
    above = 1 - below
    if len((far := np.nonzero(above < MIN_COMPLEMENT))[0]):
        above[far] = np.exp(bound.select(above.shape, far).compute_log_mass(y[far[0], 0], INFINITY))
    return below, above


class _RowEvaluator:
    def __init__(self, predictand: Predictand, rows: EvaluationContext) -> None:
        self.predictand, self.family = predictand, predictand.model.family
        self.observed = read_response(predictand.model.response, self.family, rows)

    def compute_statistics(self, chunk: slice, parameters: response.Parameters) -> Statistics:
        family, observed = self.family, self.observed
        y = observed.y[chunk, None]
        if (scores := self.predictand.scores) is not None:
            return self._compute_ordinal(y.astype(np.int64), parameters[family.parent], scores)
        bounds = response.slice_bounds(observed.truncation, chunk)
        low, high = response.slice_bounds(observed.interval, chunk) or (y, y)
        mean = response.compute_mean(family, parameters, bounds)
        variance = None if bounds else compute_variance(family, parameters)
        replicates = np.empty(0)
        if variance is None or not (family.can_censor or family.support == "binary"):
            rng = np.random.default_rng([self.predictand.population.seed, 2, chunk.start])
            repeats = range(-(-MIN_REPLICATES // self.predictand.posterior.sample_count))
            replicates = np.stack(
                [response.sample_response(family, parameters, rng, bounds) for _ in repeats]
            )
        if variance is None:
            variance = np.square(replicates - mean).mean(axis=(0, 2))[:, None]
        if family.can_censor and low is high and not bounds and _is_continuous(family):
            below, above = _compute_tails(family, parameters, y)
            tails = below, above, below, above
        elif family.can_censor:
            lower, upper = bounds or (-INFINITY, INFINITY)
            bound = BoundDistribution(family.distribution, parameters)
            log_mass = bound.compute_log_mass(lower, upper) if bounds else 0.0
            log_from = np.minimum(bound.compute_log_mass(np.maximum(low, lower), upper) - log_mass, 0)
            log_up_to = np.minimum(bound.compute_log_mass(lower, np.minimum(high, upper)) - log_mass, 0)
            tails = -np.expm1(log_from), np.exp(log_from), np.exp(log_up_to), -np.expm1(log_up_to)
        elif family.support == "binary":
            tails = y * (1 - mean), np.where(y > 0, mean, 1), np.where(y > 0, 1, 1 - mean), (1 - y) * mean
        else:
            # The observation's rank among the replicates, which is uniform if the model is right.
            size = replicates[:, 0].size + 1
            below, above = (
                (mask.sum(axis=(0, 2)) / size)[:, None] for mask in (replicates < y, replicates > y)
            )
            tails = below, 1 - below, 1 - above, above
        return Statistics(mean, (y - mean) / np.sqrt(variance), *tails)

    @staticmethod
    def _compute_ordinal(y: np.ndarray, probabilities: np.ndarray, scores: np.ndarray) -> Statistics:
        mean, positions = probabilities @ scores, np.arange(len(scores))
        sd = np.sqrt(np.vecdot(probabilities, np.square(scores - mean[..., None])))
        masks = positions < y, positions >= y, positions <= y, positions > y
        return Statistics(
            mean, (scores[y] - mean) / sd, *(np.vecdot(probabilities, m[:, None]) for m in masks)
        )


@register_output(key="residuals", per_row=True)
def compute_residuals(
    context: OutputContext,
    *,
    seed: Seed | None = None,
    max_draws: MaxDraws = None,
    return_draws: bool = False,
) -> pd.DataFrame:
    """Each fitted row's mean, and its response, Pearson and quantile residuals."""
    model = context.model
    if model.family.support in ("categorical", "counts", "angle"):
        raise SpecError(
            f"Residuals need a numeric, binary or ordinal response, not the {model.family.name} family. "
            "Use predictive_check()."
        )
    rows, inverse = merge_training_rows(model)
    posterior = limit_draws(context.posterior, max_draws, MAX_VALUES / len(rows), MIN_DRAWS)
    predictand = Predictand(posterior, kind="response", seed=seed)
    width = posterior.sample_count if return_draws else 1
    limits.check_memory(20 * len(inverse) * width, "The residuals' draws", "Lower `max_draws`.")
    evaluator = _RowEvaluator(predictand, rows)

    def reduce_chunk(chunk: slice, parameters: response.Parameters) -> np.ndarray:
        with np.errstate(all="ignore"):
            arrays = np.broadcast_arrays(*evaluator.compute_statistics(chunk, parameters))
        return np.array(arrays if return_draws else [each.mean(axis=1, keepdims=True) for each in arrays])

    parts = [part for _, part in predictand.map_parameters(rows, reduce_chunk)]
    statistics = Statistics(*np.concatenate(parts, axis=1)[:, inverse])
    observed = model.training_data.response_data
    y = observed.y if predictand.scores is None else predictand.scores[observed.y.astype(np.int64)]
    uniform = np.random.default_rng([predictand.population.seed, 3]).random((len(y), 1))
    lower_tail = (1 - uniform) * statistics.below_low + uniform * statistics.up_to_high
    upper_tail = (1 - uniform) * statistics.from_low + uniform * statistics.above_high
    depth = special.ndtri(np.maximum(np.minimum(lower_tail, upper_tail), np.finfo(float).tiny))
    is_exact = np.array(True) if observed.censored is None else ~observed.censored[:, None]
    values = np.hstack([
        statistics.fitted,
        np.where(is_exact, y[:, None] - statistics.fitted, np.nan),
        np.where(is_exact, statistics.pearson, np.nan),
        np.where(lower_tail < upper_tail, depth, -depth),
    ])  # fmt: skip
    columns = pd.Index(["fitted", *KINDS])
    if return_draws:
        columns = pd.MultiIndex.from_product([columns, range(width)], names=[None, "draw"])
    note = "Conditional on the group effects. Quantile residuals are standard normal if the model is right."
    table = pd.DataFrame(values, model.rows().frame.index, columns)
    return annotate_table(table, note + describe_thinning(posterior, context.posterior))
