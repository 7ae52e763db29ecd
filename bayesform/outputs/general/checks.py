"""Posterior predictive checks: statistics of the data beside the same statistics of simulated data."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from bayesform.models.columns import read_training_levels
from bayesform.outputs.context import OutputContext
from bayesform.outputs.general.counted_rows import expand_counted_rows
from bayesform.outputs.options import (
    Column,
    Integer,
    Probability,
    Seed,
)
from bayesform.outputs.registry import register_output
from bayesform.outputs.summary import PROBABILITY, compute_estimates
from bayesform.prediction import response
from bayesform.prediction.linear import LinearPredictor
from bayesform.prediction.posterior import Posterior
from bayesform.prediction.threads import map_in_threads
from bayesform.terms.response import ResponseData

REPLICATES = 1000
EXTREMES = {"minimum": np.minimum, "maximum": np.maximum}
MIN_P_VALUE = 0.01

type Sums = dict[str, np.ndarray]


class _Statistics:
    """The family's statistics as sums over rows, so that chunks add up."""

    def __init__(self, posterior: Posterior, observed: ResponseData) -> None:
        self.model, self.support, y = posterior.model, posterior.model.family.support, observed.y
        self.is_numeric = self.support not in ("binary", "angle") and not self.model.family.has_categories
        self.center, self.cuts = float(y.mean()), np.unique(np.quantile(y, [0.1, 0.5, 0.9], method="lower"))
        if self.support == "binary":
            linear = LinearPredictor(posterior.thin_draws(10), self.model.rows())
            probabilities = linear.parameters(slice(None))["p"]
            self.cuts = np.unique([0, *np.quantile(probabilities, [0.2, 0.4, 0.6, 0.8]).round(2), 1])

    def iterate_features(
        self, y: np.ndarray, mean: np.ndarray, trials: np.ndarray | None
    ) -> Iterator[tuple[str, np.ndarray]]:
        levels = self.model.response.levels
        if self.support == "counts":
            yield from ((f"mean of {level}", y[..., at]) for at, level in enumerate(levels))
            yield "dispersion", ((y - mean) ** 2 / np.maximum(mean, 1e-12)).sum(axis=-1) / (len(levels) - 1)
        elif self.model.family.has_categories:
            yield from ((f"share of {level}", y == at) for at, level in enumerate(levels))
        elif self.support == "angle":
            yield from (("mean cosine", np.cos(y)), ("mean sine", np.sin(y)))
            yield "mean cosine of twice the residual", np.cos(2 * (y - mean))
        elif self.support == "binary":
            yield "share of events", y
            for low, high in zip(self.cuts[:-1], self.cuts[1:], strict=True):
                yield f"share with an event and {low:g} < p <= {high:g}", y * ((mean > low) & (mean <= high))
        else:
            deviation, residual = y - self.center, y - mean
            yield from (("mean", y), ("sd", deviation * deviation))
            if self.support in ("count", "trials"):
                variance = mean if trials is None else mean * (1 - mean / np.maximum(trials, 1))
                yield "dispersion", residual * residual / np.maximum(variance, 1e-12)
            else:
                yield "mean absolute residual", np.abs(residual)
            has_zeros = self.support in ("count", "trials", "nonnegative")
            if has_zeros:
                yield "share of zeros", y == 0
            yield from ((f"share up to {cut:.6g}", y <= cut) for cut in self.cuts if cut or not has_zeros)

    def compute_sums(
        self, y: np.ndarray, mean: np.ndarray, trials: np.ndarray | None, weights: np.ndarray
    ) -> Sums:
        """`weights` is groups x rows."""
        totals = {name: weights @ values for name, values in self.iterate_features(y, mean, trials)}
        if self.is_numeric:
            for name, empty in (("minimum", np.inf), ("maximum", -np.inf)):
                if name == "maximum" or self.support in ("real", "positive", "unit"):
                    ends = [EXTREMES[name].reduce(y[group > 0], axis=0, initial=empty) for group in weights]
                    totals[name] = np.array(ends)
        return totals

    def finalize_sums(self, sums: Sums) -> Sums:
        if not self.is_numeric:
            return sums
        return sums | {"sd": np.sqrt(np.maximum(sums["sd"] - (sums["mean"] - self.center) ** 2, 0))}


@register_output(key="predictive_check", shorthand=("by",))
def predictive_check(
    context: OutputContext,
    by: Column = None,
    *,
    draws: Annotated[Integer, Field(ge=2)] = REPLICATES,
    prob: Probability = PROBABILITY,
    seed: Seed | None = None,
) -> pd.DataFrame:
    """Statistics that suit the family, as observed and as the fit simulates them.

    `p_value` is P(simulated > observed), with ties halved. Censored rows are imputed from the model, draw by
    draw, and a truncated response is simulated within its bounds.

    Args:
        by: A column, each of whose groups is checked.
        draws: The number of simulated data sets.
    """
    posterior, seed = (
        expand_counted_rows(context.posterior).thin_draws(draws),
        context.posterior.resolve_seed(seed),
    )
    model, family = posterior.model, posterior.model.family
    observed, linear = model.training_data.response_data, LinearPredictor(posterior, model.rows())
    groups = read_training_levels(model, by) if by else pd.Categorical(np.zeros(len(observed.y), dtype=int))
    totals = np.bincount(groups.codes, model.training_data.weights)
    weights = model.training_data.weights / np.where(totals > 0, totals, 1)[groups.codes]
    statistics = _Statistics(posterior, observed)

    def compute_chunk(chunk: slice) -> tuple[np.ndarray, list[Sums]]:
        parameters = linear.compute_checked_parameters(chunk, observed.trials)
        rng = np.random.default_rng([seed, 3, chunk.start])
        bounds = response.slice_bounds(observed.truncation, chunk)
        simulated = response.sample_response(family, parameters, rng, bounds)
        real = _impute_censored(posterior, observed, chunk, parameters, rng)
        group, inverse = np.unique(groups.codes[chunk], return_inverse=True)
        row_weights, mean = (
            np.eye(len(group))[inverse].T * weights[chunk],
            response.compute_mean(family, parameters, bounds),
        )
        return group, [
            statistics.compute_sums(y, mean, parameters.get("trials"), row_weights) for y in (real, simulated)
        ]

    sums: list[Sums] = [{}, {}]
    for _, (group, parts) in map_in_threads(compute_chunk, linear.chunks()):
        for total, part in zip(sums, parts, strict=True):
            for name, values in part.items():
                if name not in total:
                    start = {"minimum": np.inf, "maximum": -np.inf}.get(name, 0.0)
                    total[name] = np.full((len(totals), posterior.sample_count), start)
                total[name][group] = EXTREMES.get(name, np.add)(total[name][group], values)
    real, simulated = (np.stack(list(statistics.finalize_sums(s).values()), axis=1)[totals > 0] for s in sums)
    index = pd.MultiIndex.from_product(
        [groups.categories[totals > 0], list(sums[0])], names=[by, "statistic"]
    )
    table = _build_table(real.reshape(len(index), -1), simulated.reshape(len(index), -1), prob)
    return table.set_axis(index if by else index.droplevel(0))


def _impute_censored(
    posterior: Posterior,
    observed: ResponseData,
    chunk: slice,
    parameters: response.Parameters,
    rng: np.random.Generator,
) -> np.ndarray:
    y, family = observed.y[chunk, None], posterior.model.family
    if observed.censored is None or observed.interval is None or not observed.censored[chunk].any():
        return y
    is_censored, (lower, upper) = observed.censored[chunk, None], observed.truncation or (-np.inf, np.inf)
    start, end = np.maximum(observed.interval[0], lower), np.minimum(observed.interval[1], upper)
    bounds = (
        np.where(is_censored, start[chunk, None], -np.inf),
        np.where(is_censored, end[chunk, None], np.inf),
    )
    return np.where(is_censored, response.sample_response(family, parameters, rng, bounds), y)


def _build_table(real: np.ndarray, simulated: np.ndarray, prob: float) -> pd.DataFrame:
    is_tied = np.isclose(simulated, real, rtol=1e-9, atol=0)
    p_value = np.where(is_tied, 0.5, simulated > real).mean(axis=1)
    mean, _, lower, upper = compute_estimates(simulated, prob).T
    verdict = np.select(
        [p_value < MIN_P_VALUE, p_value > 1 - MIN_P_VALUE], ["model too low", "model too high"], "ok"
    )
    columns = {"observed": real.mean(axis=1), "mean": mean, "lower": lower, "upper": upper}
    return pd.DataFrame(columns | {"p_value": p_value, "verdict": verdict})
