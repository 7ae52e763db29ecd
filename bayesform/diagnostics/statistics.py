"""Bulk ESS, tail ESS and R-hat for every element of an array of draws."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from scipy import special

from bayesform.utils.thread_pool import ThreadPool

DIAGNOSTIC_NAMES = ("ess_bulk", "ess_tail", "r_hat")
BLOCK_VALUES = 130_000


@cache
def _load_kernel() -> Callable[..., None]:
    import numba

    from bayesform.diagnostics import ranks
    from bayesform.utils.compilation import compile_cached

    def build(use_cache: bool) -> Callable[..., None]:
        signature = "void(f8[:, ::1], i8[:, ::1], f8[::1], i8, f8[:, ::1])"
        return numba.njit(signature, cache=use_cache, nogil=True, error_model="numpy")(
            ranks.compute_row_diagnostics
        )

    return compile_cached("the convergence checks", [Path(ranks.__file__)], build)


@cache
def _get_normal_scores(size: int) -> np.ndarray:
    return special.ndtri((np.arange(2 * size - 1) / 2 + 1 - 3 / 8) / (size + 1 / 4))


def compute_diagnostics(draws: np.ndarray, cores: int = 1) -> np.ndarray:
    """From chain x draw x anything to elements x DIAGNOSTIC_NAMES. A constant element gets NaN."""
    chains, length = draws.shape[:2]
    half, kernel = length // 2, _load_kernel()
    flat = (np.delete(draws, half, axis=1) if length % 2 else draws).reshape(2 * chains * half, -1)
    out, step = np.empty((flat.shape[1], len(DIAGNOSTIC_NAMES))), max(BLOCK_VALUES // len(flat), 1)

    def compute_block(start: int) -> None:
        # Always a copy: the kernel's signature rejects read-only arrays, such as NumPyro's draws.
        values, results = flat[:, start : start + step].T.copy(), out[start : start + step]
        kernel(values, values.argsort(axis=1), _get_normal_scores(len(flat)), 2 * chains, results)
        results[np.ptp(values, axis=1) == 0] = np.nan

    starts = range(0, len(out), step)
    if cores == 1 or len(starts) == 1:
        list(map(compute_block, starts))
    else:
        with ThreadPool(cores) as pool:
            list(pool.map(compute_block, starts))
    return out
