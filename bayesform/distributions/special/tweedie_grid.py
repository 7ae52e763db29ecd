"""The Tweedie series over rows x draws, as a polynomial in z whose coefficients all rows share."""

from functools import lru_cache

import numpy as np
from scipy.special import gammaln

# Beyond this many terms the kernel's strided sum is quicker.
MAX_TERM_COUNT = 64
LOG_TOLERANCE, MAX_LOG_TERM = -32.0, 600.0


@lru_cache(maxsize=2)
def _build_coefficient_table(shape_bytes: bytes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first log coefficient by draw, the ratios of successive coefficients (terms x draws), and each
    ratio's largest log. Cached, since every chunk of rows has the same draws.
    """
    counts = np.arange(1.0, MAX_TERM_COUNT + 1)[:, None]
    log_coefficients = -gammaln(counts + 1) - gammaln(counts * np.frombuffer(shape_bytes))
    log_ratios = np.diff(log_coefficients, axis=0)
    return log_coefficients[0].copy(), np.exp(log_ratios), log_ratios.max(axis=1)


def sum_series_by_draw(shape: np.ndarray, log_z: np.ndarray) -> np.ndarray | None:
    """`log_tweedie_series` by Horner's rule, with NaN in the rows that need more than `MAX_TERM_COUNT` terms.

    None unless `shape` has one value for each draw and `log_z` is rows x draws.
    """
    if shape.ndim != 1 or log_z.shape[1:] != shape.shape or not log_z.size:
        return None
    with np.errstate(all="ignore"):
        log_first, ratios, max_log_ratios = _build_coefficient_table(shape.tobytes())
        max_log_z = log_z.max(axis=1)
        # Upper bounds on log(term / first term). They are concave, so the tail decays geometrically.
        bounds = np.cumsum(max_log_z[:, None] + max_log_ratios, axis=1)
    is_short = (bounds[:, -1] < LOG_TOLERANCE) & (np.maximum(bounds.max(axis=1), max_log_z) < MAX_LOG_TERM)
    values, selected = np.full(log_z.shape, np.nan), log_z[is_short]
    z, total = np.exp(selected), np.ones(selected.shape)
    for ratio in ratios[: (bounds[is_short] >= LOG_TOLERANCE).sum(axis=1).max(initial=0)][::-1]:
        total *= ratio
        total *= z
        total += 1.0
    values[is_short] = np.log(total) + selected + log_first
    return values
