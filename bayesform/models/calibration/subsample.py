"""A weighted subsample of the rows, which bounds the cost of finding the mode."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bayesform.models.definition import DesignData, Likelihood
from bayesform.terms.response import ResponseData

MAX_ROWS = 8_000
ROWS_PER_STRATUM = 20
MAX_STRATA = 1_000


@dataclass(frozen=True)
class Subsample:
    """The weights in `data` are divided by each row's probability of selection.

    `expansion` is the mean number of rows that a selected row stands for.
    """

    data: DesignData
    indices: np.ndarray | slice
    expansion: float = 1.0


def select_rows(likelihood: Likelihood, data: DesignData) -> Subsample:
    """Rare outcomes, rare levels and extreme values are oversampled: they determine coefficients."""
    row_count, observed = len(data.response_data.y), data.response_data
    if row_count <= MAX_ROWS:
        return Subsample(data, slice(None))
    probabilities = np.full(row_count, MAX_ROWS / row_count)
    for leverage in _compute_leverages(likelihood, data):
        np.maximum(probabilities, ROWS_PER_STRATUM * leverage, out=probabilities)
    indices = np.flatnonzero(np.random.default_rng(0).random(row_count) < probabilities)
    factors = 1 / np.minimum(probabilities[indices], 1)
    selected = ResponseData(observed.y[indices], weights=data.weights[indices] * factors)
    if observed.trials is not None:
        selected = replace(selected, trials=observed.trials[indices])
    if observed.interval is not None:
        selected = replace(selected, interval=(observed.interval[0][indices], observed.interval[1][indices]))
    blocks = {name: block[indices] for name, block in data.blocks.items()}
    offsets = {name: offset[indices] for name, offset in data.offsets.items()}
    return Subsample(DesignData(selected, blocks, offsets), indices, float(factors.mean()))


def _compute_leverages(likelihood: Likelihood, data: DesignData) -> Iterator[np.ndarray]:
    """For each fixed term, every row's fraction of its stratum or of its column's sum of squares."""
    y, interval = data.response_data.y, data.response_data.interval
    if likelihood.family.has_categories and y.ndim == 1:
        yield _compute_stratum_fractions(y.astype(np.intp))
    is_low = (y if y.ndim == 1 else y[:, 0]) == 0 if interval is None else np.isinf(interval[1])
    yield _compute_stratum_fractions(is_low.astype(np.intp))
    for term in likelihood.terms:
        block = data.blocks[term.name]
        if term.index is not None or term.is_intercept or 2 * block.width > MAX_STRATA:
            continue
        if term.categorical_factors and block.codes.shape[1] == 1:
            levels = (block.codes[:, 0] + 1) * (block.weights[:, 0] != 0)
            yield _compute_stratum_fractions(2 * levels + is_low)
        elif block.is_dense:
            deviations = block.weights - block.weights.mean(axis=0)
            squares = np.einsum("ij,ij->i", deviations, deviations)
            yield squares / (squares.sum() or 1.0)


def _compute_stratum_fractions(strata: np.ndarray) -> np.ndarray:
    return (1 / np.maximum(np.bincount(strata), 1))[strata]
