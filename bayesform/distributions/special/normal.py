"""Kernels for the normal CDF. They are branch-free, so that their loops vectorize."""

from math import pi, sqrt

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from bayesform.utils.elementary import _polynomial, exp, ln
from bayesform.utils.jit import Array, compiled, inlined

MIDPOINT = 5.0
PEAK_DENSITY = 1 / sqrt(2 * pi)


def _fit_scaled_tail() -> tuple[float, ...]:
    """(1 + x) exp(x**2 / 2) Phi(-x), which is smooth in t = (x - MIDPOINT) / (x + MIDPOINT) up to x = inf."""

    def compute_target(t: np.ndarray) -> np.ndarray:
        x = MIDPOINT * (1 + t) / (1 - t)
        return (1 + x) * special.erfcx(x / sqrt(2)) / 2

    nodes = chebyshev.chebpts1(22)
    return tuple(map(float, chebyshev.cheb2poly(chebyshev.chebfit(nodes, compute_target(nodes), 21))[::-1]))


SCALED_TAIL_SERIES = _fit_scaled_tail()


@inlined
def compute_log_ndtr(x: float) -> tuple[float, float, float]:
    """log Phi(x), its derivative, and log Phi(x) + x**2 / 2."""
    distance, half_square = abs(x), 0.5 * x * x
    t = 1.0 - 2.0 * MIDPOINT / (distance + MIDPOINT)
    scaled_tail = _polynomial(t, SCALED_TAIL_SERIES) / (1.0 + distance)
    gaussian = exp(-half_square)
    tail = scaled_tail * gaussian
    # One logarithm serves both signs. On the right, the correction makes it log1p(-tail).
    argument = scaled_tail if x < 0 else 1.0 - tail
    inverse = 1.0 / argument
    logarithm = ln(argument) + (0.0 if x < 0 else (-tail - (argument - 1.0)) * inverse)
    if x < 0:
        return logarithm - half_square, PEAK_DENSITY * inverse, logarithm
    return logarithm, PEAK_DENSITY * gaussian * inverse, logarithm + half_square


@compiled
def log_ndtr(arguments: Array, results: Array) -> None:
    for i in range(arguments.shape[1]):
        results[0, i], results[1, i], _ = compute_log_ndtr(arguments[0, i])


@compiled
def log_scaled_ndtr(arguments: Array, results: Array) -> None:
    for i in range(arguments.shape[1]):
        x = arguments[0, i]
        _, slope, results[0, i] = compute_log_ndtr(x)
        # Far left, slope + x cancels, and its asymptotic series takes over.
        inverse_square = 1.0 / (x * x)
        series = 1.0 + inverse_square * (-2.0 + inverse_square * (10.0 - 74.0 * inverse_square))
        results[1, i] = -series / x if x < -50.0 else slope + x
