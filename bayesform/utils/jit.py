"""Numba settings for functions that only other compiled functions call."""

import numba
import numpy as np

type Array = np.ndarray

_OPTIONS = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
# Sums may be reordered, so that they vectorize. Infinities and NaN keep their meaning.
FAST_MATH = {"reassoc", "contract", "nsz"}
compiled = numba.njit(fastmath=FAST_MATH, **_OPTIONS)
inlined = numba.njit(fastmath={"contract"}, forceinline=True, **_OPTIONS)
