"""The kernel of the rising factorial, by Stirling's series after a shift of 8."""

from bayesform.utils.elementary import DIGAMMA_SERIES, LGAMMA_SERIES, _polynomial, ln, ln1p
from bayesform.utils.jit import Array, compiled, inlined

# Beyond this, the product of the 8 shifted values could overflow. It matters only if `count` is as large.
MAX_SHIFTED = 1e20


@inlined
def _expand_stirling(x: float) -> tuple[float, float, float]:
    """x (x + 1) ... (x + 7), and the corrections that lgamma and digamma need beyond their logarithms."""
    clipped = x if x < MAX_SHIFTED else MAX_SHIFTED
    # The factors pair up as u, u + 6, u + 10 and u + 12.
    u = clipped * (clipped + 7.0)
    first, second = u * (u + 6.0), (u + 10.0) * (u + 12.0)
    derivative = (2.0 * clipped + 7.0) * ((2.0 * u + 6.0) * second + first * (2.0 * u + 22.0))
    inverse = 1.0 / (x + 8.0)
    squared, product = inverse * inverse, first * second
    digamma = -0.5 * inverse - squared * _polynomial(squared, DIGAMMA_SERIES) - derivative / product
    return product, inverse * _polynomial(squared, LGAMMA_SERIES), digamma


@inlined
def compute_log_rising_factorial(start: float, count: float) -> tuple[float, float, float]:
    """lgamma(start + count) - lgamma(start), and its derivatives in `start` and `count`."""
    start_product, start_lgamma, start_digamma = _expand_stirling(start)
    end_product, end_lgamma, end_digamma = _expand_stirling(start + count)
    log_ratio, log_end = ln1p(count / (start + 8.0)), ln(start + count + 8.0)
    value = (start + 7.5) * log_ratio + count * (log_end - 1.0) + (end_lgamma - start_lgamma)
    value -= ln(end_product / start_product)
    return value, log_ratio + (end_digamma - start_digamma), log_end + end_digamma


@compiled
def log_rising_factorial(arguments: Array, results: Array) -> None:
    for i in range(arguments.shape[1]):
        value, by_start, by_count = compute_log_rising_factorial(arguments[0, i], arguments[1, i])
        results[0, i], results[1, i], results[2, i] = value, by_start, by_count
