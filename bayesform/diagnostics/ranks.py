"""Rank-normalized R-hat and effective sample sizes (Vehtari et al., 2021), as ArviZ defines them.

Every fit checks every parameter, and ArviZ takes longer over that than the native engine takes to sample.
One sort serves the quantiles, the ranks and the folded ranks, and autocovariances stop at Geyer's cut-off.
"""

import math

import numba
import numpy as np

_compiled = numba.njit(fastmath={"reassoc", "contract"}, error_model="numpy", no_cpython_wrapper=True)
TAILS = (0.05, 0.95)


@_compiled
def _compute_normal_scores(
    ordered: np.ndarray, positions: np.ndarray, table: np.ndarray, out: np.ndarray
) -> None:
    """Normal scores by position. Ties share their mean rank, so `table` goes by half ranks."""
    start = 0
    while start < len(ordered):
        end = start + 1
        while end < len(ordered) and ordered[end] == ordered[start]:
            end += 1
        for rank in range(start, end):
            out[positions[rank]] = table[start + end - 1]
        start = end


@_compiled
def _compute_autocovariance(chains: np.ndarray, lag: int) -> float:
    """The mean autocovariance of centered chains."""
    total = 0.0
    for chain in range(len(chains)):
        early, late = chains[chain], chains[chain, lag:]
        for i in range(len(late)):
            total += early[i] * late[i]
    return total / chains.size


@_compiled
def _center_chains(chains: np.ndarray) -> tuple[float, float]:
    """Centers each chain. Returns the variance within chains, and that pooled with the one between them."""
    count, length = chains.shape
    total = squares = 0.0
    for chain in range(count):
        mean = 0.0
        for i in range(length):
            mean += chains[chain, i]
        mean /= length
        for i in range(length):
            chains[chain, i] -= mean
        total, squares = total + mean, squares + mean * mean
    biased = _compute_autocovariance(chains, 0)
    return biased * length / (length - 1), biased + (squares - total * total / count) / (count - 1)


@_compiled
def _compute_ess(chains: np.ndarray, within: float, pooled: float) -> float:
    if not pooled > 0:
        return chains.size
    even, odd = 1.0, 1 - (within - _compute_autocovariance(chains, 1)) / pooled
    total, min_pair, lag = 0.0, math.inf, 1
    while lag < chains.shape[1] - 3 and even + odd > 0:
        min_pair = min(min_pair, even + odd)
        total += min_pair
        even = 1 - (within - _compute_autocovariance(chains, lag + 1)) / pooled
        odd = 1 - (within - _compute_autocovariance(chains, lag + 2)) / pooled
        lag += 2
    last = even if even > 0 or even + odd >= 0 else 0.0
    return chains.size / max(2 * total - 1 + last, 1 / math.log10(chains.size))


def compute_row_diagnostics(
    values: np.ndarray, order: np.ndarray, table: np.ndarray, half_count: int, out: np.ndarray
) -> None:
    """For each row of split chains laid end to end, with its argsort: bulk ESS, tail ESS and R-hat."""
    size = values.shape[1]
    ordered, folded, positions = np.empty(size), np.empty(size), np.empty(size, np.int64)
    scores = np.empty(size)
    chains = scores.reshape(half_count, size // half_count)
    for row in range(len(values)):
        for rank in range(size):
            ordered[rank] = values[row, order[row, rank]]
        _compute_normal_scores(ordered, order[row], table, scores)
        within, pooled = _center_chains(chains)
        out[row, 0], out[row, 1], out[row, 2] = (
            _compute_ess(chains, within, pooled),
            math.inf,
            pooled / within,
        )
        below, above = size // 2 - 1, size // 2
        median = (ordered[below] + ordered[above]) / 2
        for rank in range(size):
            left = median - ordered[below] if below >= 0 else math.inf
            right = ordered[above] - median if above < size else math.inf
            from_below = np.int64(left < right or above >= size)
            folded[rank], positions[rank] = min(left, right), order[row, above + from_below * (below - above)]
            below, above = below - from_below, above + 1 - from_below
        _compute_normal_scores(folded, positions, table, scores)
        within, pooled = _center_chains(chains)
        out[row, 2] = math.sqrt(max(out[row, 2], pooled / within))
        for tail in TAILS:
            bound = ordered[int(tail * (size - 1))]
            for i in range(size):
                scores[i] = values[row, i] <= bound
            within, pooled = _center_chains(chains)
            out[row, 1] = min(out[row, 1], _compute_ess(chains, within, pooled))
