"""The kernel of the Tweedie series. Its summand is a smooth peak, so a wide one is summed with a stride."""

import math

import numpy as np

from bayesform.utils.elementary import exp, log_gammas
from bayesform.utils.jit import Array, compiled

TERM_COUNT = 32
# A lower peak is cut off at the first term, which gives a strided sum an error of up to 1e-4.
MIN_STRIDED_PEAK = 10.0


@compiled
def log_tweedie_series(arguments: Array, results: Array) -> None:
    workspace = np.empty((6, TERM_COUNT))
    claims, inputs, log_factorials = workspace[0], workspace[1], workspace[2]
    log_gamma, digamma, log_terms = workspace[3], workspace[4], workspace[5]
    cached_first = cached_stride = cached_shape = log_shape = math.nan
    for i in range(arguments.shape[1]):
        shape, log_z = arguments[0, i], arguments[1, i]
        is_stale = shape != cached_shape
        if is_stale:
            cached_shape, log_shape = shape, math.log(shape)
        peak = exp((log_z - shape * log_shape) / (1.0 + shape))
        if peak > 1e12:
            # Laplace's approximation, whose relative error is 1 / peak.
            log_peak = (log_z - shape * log_shape) / (1.0 + shape)
            constant = 0.5 * (log_shape - math.log(2.0 * math.pi * (1.0 + shape)))
            results[0, i] = (1.0 + shape) * peak + 0.5 * log_peak + constant
            results[1, i], results[2, i] = -peak * (log_peak + log_shape), peak
            cached_first = math.nan
            continue
        stride = max(1.0, np.floor(0.6 * math.sqrt(peak / (1.0 + shape)) + 0.7))
        stride = 1.0 if peak < MIN_STRIDED_PEAK else stride
        first = max(1.0, np.floor(peak - stride * (TERM_COUNT / 2 - 1)))
        if first != cached_first or stride != cached_stride:
            cached_first, cached_stride, is_stale = first, stride, True
            for j in range(TERM_COUNT):
                claims[j] = first + stride * j
                inputs[j] = claims[j] + 1.0
            log_gammas(inputs, log_factorials, digamma)
        if is_stale:
            for j in range(TERM_COUNT):
                inputs[j] = claims[j] * shape
            log_gammas(inputs, log_gamma, digamma)
        max_term = -math.inf
        for j in range(len(claims)):
            log_terms[j] = claims[j] * log_z - log_factorials[j] - log_gamma[j]
        for j in range(TERM_COUNT):
            max_term = log_terms[j] if log_terms[j] > max_term else max_term
        total = by_log_z = by_shape = 0.0
        for j in range(len(claims)):
            term = exp(log_terms[j] - max_term)
            total += term
            by_log_z += term * claims[j]
            by_shape -= term * claims[j] * digamma[j]
        results[0, i] = max_term + math.log(total * stride)
        results[1, i], results[2, i] = by_shape / total, by_log_z / total
