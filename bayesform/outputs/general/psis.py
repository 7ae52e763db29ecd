"""Pareto-smoothed importance sampling (arXiv 1507.02646) for many rows at once, as ArviZ defines it.

Arrays are rows x samples. The relative efficiency is taken as 1.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bayesform.prediction.likelihood import compute_log_mean_exp

# Zhang and Stephens's estimator, with a weakly informative prior on the shape.
MIN_GRID_SIZE = 30
GRID_PRIOR = 3
SHAPE_PRIOR_WEIGHT, SHAPE_PRIOR_MEAN = 10, 0.5
# Log ratios in a narrower range need no smoothing, and may be tied by rounding.
NEGLIGIBLE_RANGE = 1e-6
# Single precision holds exp of no more than this.
MAX_SINGLE_EXPONENT = 60.0
FACTORS = 4


class LeaveOneOut(NamedTuple):
    """For each row: its log predictive density when left out and when fitted, and Pareto's k."""

    left_out: np.ndarray
    fitted: np.ndarray
    pareto_k: np.ndarray


class RowSums(NamedTuple):
    """All that smoothing needs of the log densities, which are measured from each row's `lowest`.

    `tail` has the cutoff and the lower values, descending. The body is the cutoff and the higher values.
    """

    lowest: np.ndarray
    fitted: np.ndarray
    tail: np.ndarray
    log_body_ratios: np.ndarray
    log_body_products: np.ndarray


def compute_leave_one_out(
    blocks: Iterable[np.ndarray], weights: np.ndarray | None = None, precision: type[np.floating] = np.float64
) -> LeaveOneOut:
    """`blocks` are consecutive rows of log densities, and are fastest if each fits in the CPU's cache.

    A row of weight w is left out whole, so its importance ratios are its density to the power -w.
    `precision` is that of each log ratio: np.float32 is faster, and leaves errors of about 1e-7 in a row.
    k is infinite where the Pareto fit fails, and NaN where the ratios are constant.
    """
    parts, start = [], 0
    with np.errstate(all="ignore"):
        for block in blocks:
            power = None if weights is None else weights[start : start + len(block), None]
            parts.append(_sum_rows(block, power, precision))
            start += len(block)
        sums = RowSums(*map(np.concatenate, zip(*parts, strict=True)))
        tail = sums.tail.astype(float)
        log_ratios, pareto_k = _smooth_tail(-tail if weights is None else -weights[:, None] * tail)
        log_size = np.log(log_ratios.shape[1])
        log_products = np.logaddexp(
            sums.log_body_products, log_size + compute_log_mean_exp(log_ratios + tail[:, 1:])
        )
        log_total = np.logaddexp(sums.log_body_ratios, np.log(np.exp(log_ratios).sum(axis=1)))
        left_out = sums.lowest + log_products - log_total
    is_finite = np.isfinite(sums.lowest)
    return LeaveOneOut(
        np.where(is_finite, left_out, -np.inf), sums.fitted, np.where(is_finite, pareto_k, np.inf)
    )


def compute_smoothed_weights(log_ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's importance weights, which sum to 1, and its Pareto k."""
    sample_count = log_ratios.shape[1]
    cutoff = sample_count - int(min(3 * np.sqrt(sample_count), sample_count / 5)) - 1
    rows = np.arange(len(log_ratios))[:, None]
    with np.errstate(all="ignore"):
        log_ratios = log_ratios - log_ratios.max(axis=1, keepdims=True)
        tail = np.argpartition(log_ratios, cutoff, axis=1)[:, cutoff:]
        tail = tail[rows, np.argsort(log_ratios[rows, tail], axis=1)]
        log_ratios[rows, tail[:, 1:]], pareto_k = _smooth_tail(log_ratios[rows, tail])
        weights = np.exp(log_ratios, out=log_ratios)
    return weights / weights.sum(axis=1, keepdims=True), pareto_k


def _sum_rows(log_density: np.ndarray, power: np.ndarray | None, precision: type[np.floating]) -> RowSums:
    row_count, sample_count = log_density.shape
    tail_size = int(min(3 * np.sqrt(sample_count), sample_count / 5))
    lowest = log_density.min(axis=1)
    excess = (log_density - lowest[:, None]).astype(precision)
    excess.partition(tail_size, axis=1)
    tail, body = np.sort(excess[:, : tail_size + 1], axis=1)[:, ::-1], excess[:, tail_size:]
    densities = np.exp(excess)
    fitted = lowest + np.log(densities.sum(axis=1).astype(float) / sample_count)
    if (is_wide := ~(fitted - lowest < MAX_SINGLE_EXPONENT)).any():
        fitted[is_wide] = compute_log_mean_exp(log_density[is_wide])
    log_products = np.full(row_count, np.log(body.shape[1]))
    if power is None:
        ratios = np.divide(1, densities, out=densities)[:, tail_size:]
    else:
        ratios = np.exp(-power * body)
        log_products += compute_log_mean_exp((1 - power) * body)
    return RowSums(lowest, fitted, tail, np.log(ratios.sum(axis=1).astype(float)), log_products)


def _smooth_tail(log_ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From the cutoff and the tail above it, ascending to 0: the smoothed tail, and k."""
    cutoff, tail = log_ratios[:, :1], log_ratios[:, 1:]
    size = tail.shape[1]
    shape, scale = _fit_pareto(-np.exp(tail) * np.expm1(cutoff - tail))
    log_survival = np.log1p(-np.arange(0.5, size) / size)
    quantiles = np.exp(cutoff) + (scale / shape)[:, None] * np.expm1(-shape[:, None] * log_survival)
    smoothed = np.minimum(np.log(quantiles), 0.0)
    is_fitted = np.isfinite(shape) & np.isfinite(smoothed).all(axis=1)
    is_constant = cutoff[:, 0] > -NEGLIGIBLE_RANGE
    pareto_k = np.where(is_fitted, shape, np.where(is_constant, np.nan, np.inf))
    return np.where(is_fitted[:, None], smoothed, tail), pareto_k


def _fit_pareto(exceedances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The generalized Pareto shape and scale of each ascending row, or NaN."""
    size = exceedances.shape[1]
    grid_size = MIN_GRID_SIZE + int(np.sqrt(size))
    quartile = exceedances[:, int(size / 4 - 0.5)]
    quartile = np.where(quartile > exceedances[:, 0], quartile, np.nan)
    offsets = 1 - np.sqrt(grid_size / np.arange(0.5, grid_size))
    grid = offsets / (GRID_PRIOR * quartile[:, None]) + 1 / exceedances[:, -1:]
    shapes = _sum_log_terms(grid, exceedances) / size
    profile = size * (np.log(-grid / shapes) - shapes - 1)
    posterior = np.exp(profile - profile.max(axis=1, keepdims=True))
    theta = np.vecdot(grid, posterior) / posterior.sum(axis=1)
    shape = np.log1p(-theta[:, None] * exceedances).mean(axis=1)
    regularized = (size * shape + SHAPE_PRIOR_WEIGHT * SHAPE_PRIOR_MEAN) / (size + SHAPE_PRIOR_WEIGHT)
    return regularized, -shape / theta


def _sum_log_terms(grid: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Rows x grid: the sum of log(1 - theta * value) over the row's values, for each theta.

    A product of FACTORS terms is a polynomial in theta, so one matrix product and one logarithm serve them
    all. Each product takes values from across the range, which limits cancellation.
    """
    row_count, size = values.shape
    largest = values[:, -1:]
    padded = np.zeros((row_count, -(-size // FACTORS) * FACTORS))
    np.divide(values, largest, out=padded[:, :size])
    factors = padded.reshape(row_count, FACTORS, -1).swapaxes(0, 1)
    coefficients = np.zeros((FACTORS + 1, *factors.shape[1:]))
    powers = np.ones((FACTORS + 1, *grid.shape))
    coefficients[0], theta = 1.0, -grid * largest
    for degree, factor in enumerate(factors, 1):
        coefficients[1 : degree + 1] += factor * coefficients[:degree]
        np.multiply(powers[degree - 1], theta, out=powers[degree])
    products = coefficients.transpose(1, 2, 0) @ powers.swapaxes(0, 1)
    sums = np.log(products.prod(axis=1))
    # A very heavy tail overflows the product.
    overflowed = np.flatnonzero(~np.isfinite(sums).all(axis=1) & np.isfinite(grid).all(axis=1))
    sums[overflowed] = np.log1p(-grid[overflowed, :, None] * values[overflowed, None]).sum(axis=2)
    return sums
