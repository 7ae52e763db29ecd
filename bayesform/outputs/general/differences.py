"""A finite-difference step for each row, clear of discontinuities and small enough for the curvature."""

from collections.abc import Callable

import numpy as np

STENCIL = {1: -2.5, 2: 4.0, 3: -1.5}
"""By multiple of the step: its weight in the one-sided derivative, which is exact for a quadratic."""
INITIAL_STEP = 1e-6
STEP_RATIO = 32
STEP_LEVELS = 8
TOLERANCE = 1e-4
DISCONTINUITY_PENALTY = 1e-3
MAX_ERROR = 0.3
MIN_STEP_ULPS = 1024


def choose_steps(
    evaluate: Callable[[np.ndarray, np.ndarray], np.ndarray], x: np.ndarray, bounds: tuple[float, float]
) -> np.ndarray:
    """Signed steps h, for which STENCIL gives the derivative of f at x.

    `evaluate(indices, values)` gives f for those rows at those values, as rows x probes. The difference
    excludes x itself, where f may jump, and takes the side on which f is continuous. It stays within
    `bounds`, the training range, outside which f may be undefined.
    """
    lower, upper = bounds
    # Powers of two make x + h exact.
    initial = 2.0 ** np.round(np.log2(INITIAL_STEP * (upper - lower or abs(lower) or 1.0)))
    smallest = MIN_STEP_ULPS * np.spacing(np.abs(x))
    sizes = np.maximum(initial, smallest)
    steps, errors = np.where(x + 3 * sizes > upper, -sizes, sizes), np.full(len(x), MAX_ERROR)
    for level in range(STEP_LEVELS):
        for sign in (1, -1):
            step = sign * sizes / STEP_RATIO**level
            is_inside = ((x + 3 * step >= lower) | (x < lower)) & ((x + 3 * step <= upper) | (x > upper))
            indices = np.flatnonzero((errors > TOLERANCE) & is_inside & (np.abs(step) >= smallest))
            if not len(indices):
                continue
            values = np.array([evaluate(indices, (x + count * step)[indices]) for count in range(4)])
            error = _estimate_error(values, is_flat_exact=level == 0)
            is_better = error < errors[indices]
            improved = indices[is_better]
            steps[improved], errors[improved] = step[improved], error[is_better]
    return steps


def _estimate_error(values: np.ndarray, *, is_flat_exact: bool) -> np.ndarray:
    """The relative error of each row's difference, from f at x, x + h, x + 2h and x + 3h."""
    adjacent, used, following = np.diff(values, axis=0)
    size = np.abs(used).sum(axis=1) + np.abs(following).sum(axis=1)
    rounding = np.finfo(float).eps * np.abs(values[1]).sum(axis=1)
    with np.errstate(all="ignore"):
        error = (np.abs(following - used).sum(axis=1) + rounding) / size
    # At a smaller step, a difference of zero may be rounding.
    error[size == 0] = 0.0 if is_flat_exact else np.inf
    return error + DISCONTINUITY_PENALTY * (np.abs(adjacent).sum(axis=1) > 10 * size)
