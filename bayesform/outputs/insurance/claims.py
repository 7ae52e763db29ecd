"""Simulated claims of a book of policies, a bounded batch at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesform.distributions.catalog.counts import sample_poisson
from bayesform.errors import SpecError
from bayesform.outputs.insurance.portfolio import compute_weights
from bayesform.prediction.api import Predictand
from bayesform.prediction.new_rows import read_new_rows
from bayesform.prediction.response import Bounds, Parameters, sample_response, slice_bounds
from bayesform.terms.context import EvaluationContext

BATCH_CLAIMS = 250_000


class Claims(NamedTuple):
    """For each claim: the index of its policy, the index of its year, and its cost."""

    policies: np.ndarray
    years: np.ndarray
    costs: np.ndarray


class _Chunk(NamedTuple):
    """A model's parameters and bounds for some rows. They broadcast to rows x samples."""

    rows: slice
    parameters: Parameters
    bounds: Bounds | None


def simulate_claims(
    frequency: Predictand, severity: Predictand, rows: EvaluationContext, repeats: int, seed: int
) -> Iterator[Claims]:
    """Each sample is used for `repeats` years: year i has the sample i modulo the number of samples.

    Both predictands are of the mean, with equally many samples.
    """
    rng, sample_count = np.random.default_rng([seed, 2]), frequency.posterior.sample_count
    family, weights = frequency.model.family, compute_weights(frequency.model, rows)
    is_poisson = family.name == "poisson" and not frequency.is_bounded
    if not is_poisson and (weights != 1).any():
        raise SpecError(
            f"A weighted row of a {family.name} model has no claim count to simulate. "
            "Give the exposure as an offset, with a row for each policy."
        )
    chunks = zip(_iterate_parameters(frequency, rows), _iterate_parameters(severity, rows), strict=True)
    for counts, costs in chunks:
        # Poisson claims of several years are one Poisson count, spread uniformly over those years.
        for repeat in range(1 if is_poisson else repeats):
            if is_poisson:
                rates = counts.parameters["mu"] * (repeats * weights[counts.rows, None])
                claim_counts = sample_poisson(rng, rates.shape, rates).astype(int, copy=False)
            else:
                claim_counts = sample_response(family, counts.parameters, rng, counts.bounds).astype(int)
            for cells in _expand_counts(claim_counts.ravel()):
                policies, samples = np.divmod(cells, sample_count)
                parameters = {
                    name: values[samples] if values.ndim == 1 else values.ravel()[cells]
                    for name, values in costs.parameters.items()
                }
                bounds = costs.bounds and (costs.bounds[0][policies, 0], costs.bounds[1][policies, 0])
                repeat_indices = rng.integers(repeats, size=len(cells)) if is_poisson else repeat
                yield Claims(
                    counts.rows.start + policies,
                    repeat_indices * sample_count + samples,
                    sample_response(severity.model.family, parameters, rng, bounds),
                )


def _iterate_parameters(predictand: Predictand, policies: EvaluationContext) -> Iterator[_Chunk]:
    model, samples = predictand.model, predictand.posterior.samples
    names = [predictor.parameter for predictor in model.predictors]
    columns = [*predictand.columns, *(name for predictor in model.predictors for name in predictor.columns())]
    rows = read_new_rows(model, policies.frame, list(dict.fromkeys(columns)), {"na": None})
    constants = {aux.name: samples[aux.name] for aux in model.family.auxiliaries if aux.name in samples}
    bounds = model.response.compute_truncation(rows) if predictand.is_bounded else None
    trials = model.response.compute_trials(rows)

    def predict_parameter(name: str) -> Iterator[tuple[slice, np.ndarray]]:
        parameter = Predictand(predictand.posterior, kind=name)
        parameter.population = predictand.population
        return parameter.chunks(rows, np.ascontiguousarray)

    for parts in zip(*map(predict_parameter, names), strict=True):
        chunk = parts[0][0]
        parameters = constants | {name: values for name, (_, values) in zip(names, parts, strict=True)}
        if trials is not None:
            parameters["trials"] = trials[chunk, None]
        yield _Chunk(chunk, parameters, slice_bounds(bounds, chunk))


def _expand_counts(counts: np.ndarray) -> Iterator[np.ndarray]:
    """Each index of `counts`, repeated by its count, in batches of at most BATCH_CLAIMS."""
    indices = np.flatnonzero(counts)
    ends = np.cumsum(counts[indices])
    for start in range(0, int(counts.sum()), BATCH_CLAIMS):
        stop = start + BATCH_CLAIMS
        span = slice(np.searchsorted(ends, start, "right"), np.searchsorted(ends, stop) + 1)
        yield np.repeat(indices[span], np.diff(np.minimum(ends[span], stop), prepend=start))
