"""Elementary functions that vectorize inside a Numba loop.

libm's functions are opaque calls, which keep a loop scalar. These are branch-free and good to about 1 ulp.
"""

from math import factorial, inf, log, nan, pi
from typing import Any

import numpy as np
from numba.extending import intrinsic

from bayesform.utils.jit import Array, compiled, inlined

LN2_HIGH, LN2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10
ROUNDER = 1.5 * 2.0**52
ROOT_HALF_BITS = int(np.float64(0.5**0.5).view(np.int64))
ROUNDER_BITS = int(np.float64(ROUNDER).view(np.int64))
EXP_SERIES = tuple(1 / factorial(k) for k in range(13, 0, -1))
ATANH_SERIES = tuple(2 / (2 * k + 1) for k in range(10, -1, -1))
LGAMMA_SERIES = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
DIGAMMA_SERIES = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)
LOG2_E, HALF_LOG_TAU = 1 / log(2), log(2 * pi) / 2


@intrinsic
def _polynomial(_context: Any, x: Any, coefficients: Any) -> Any:
    """A polynomial, highest power first. Unrolled here, since an inner loop would stop vectorization.

    Estrin's scheme pairs the terms, so that few steps wait for each other.
    """

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        power, flags = args[0], ("contract",)
        terms = [builder.extract_value(args[1], index) for index in reversed(range(len(coefficients)))]
        while len(terms) > 1:
            pairs = [
                builder.fadd(builder.fmul(high, power, flags=flags), low, flags=flags)
                for low, high in zip(terms[::2], terms[1::2], strict=False)
            ]
            terms, power = pairs + terms[2 * len(pairs) :], builder.fmul(power, power)
        return terms[0]

    return x(x, coefficients), generate


@inlined
def exp(x: float) -> float:
    clipped = -708.0 if x < -708.0 else x
    shifted = clipped * LOG2_E + ROUNDER
    twos = shifted - ROUNDER
    rest = (clipped - twos * LN2_HIGH) - twos * LN2_LOW
    power = np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)
    return inf if x > 709.0 else (1.0 + rest * _polynomial(rest, EXP_SERIES)) * power


@inlined
def one_minus_exp(x: float) -> float:
    return -x * _polynomial(x, EXP_SERIES) if abs(x) < 0.34 else 1.0 - exp(x)


@inlined
def ln(x: float) -> float:
    bits = np.float64(x).view(np.int64)
    twos = (bits - ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (twos << 52)).view(np.float64)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    count = np.int64(twos + ROUNDER_BITS).view(np.float64) - ROUNDER
    value = count * LN2_HIGH + (ratio * _polynomial(ratio * ratio, ATANH_SERIES) + count * LN2_LOW)
    return value if (x > 2.3e-308) & (x < inf) else nan


@inlined
def ln1p(x: float) -> float:
    total = 1.0 + x
    return ln(total) + (x - (total - 1.0)) / total


@compiled
def log_gammas(x: Array, value: Array, slope: Array) -> None:
    """lgamma and digamma of positive x, by Stirling's series at x + 8."""
    for i in range(len(x)):
        product, derivative = x[i], 1.0
        for step in range(1, 8):
            derivative = derivative * (x[i] + step) + product
            product *= x[i] + step
        shifted = x[i] + 8.0
        inverse, logarithm = 1.0 / shifted, ln(shifted)
        squared = inverse * inverse
        series = inverse * _polynomial(squared, LGAMMA_SERIES)
        value[i] = (shifted - 0.5) * logarithm - shifted + HALF_LOG_TAU + series - ln(product)
        slope[i] = (
            logarithm - 0.5 * inverse - squared * _polynomial(squared, DIGAMMA_SERIES) - derivative / product
        )
