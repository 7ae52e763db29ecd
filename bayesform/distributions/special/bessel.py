"""The kernel of the modified Bessel function I0."""

from math import log, pi

from bayesform.utils.jit import Array, compiled

ASYMPTOTIC_FROM = 20.0


@compiled
def log_scaled_bessel_i0(arguments: Array, results: Array) -> None:
    for i in range(arguments.shape[1]):
        x = arguments[0, i]
        is_small = x < ASYMPTOTIC_FROM
        term, total, weighted_total = 1.0, 1.0, 0.0
        for k in range(1, 40):
            term *= x * x / (4.0 * k * k) if is_small else (2.0 * k - 1.0) ** 2 / (8.0 * k * x)
            total, weighted_total = total + term, weighted_total + k * term
            if term < 1e-17 * total:
                break
        mean_order = weighted_total / total
        if is_small:
            results[0, i], results[1, i] = log(total) - x, (2.0 * mean_order / x if x else 0.0) - 1.0
        else:
            results[0, i], results[1, i] = log(total) - 0.5 * log(2.0 * pi * x), -(0.5 + mean_order) / x
