"""Kernels of the incomplete gamma and beta functions.

Each computes the smaller tail by a series or a continued fraction, differentiated term by term, and the
other tail as its complement. Every loop is bounded, and stops at once on NaN.
"""

import math

from bayesform.distributions.special.factorial import compute_log_rising_factorial
from bayesform.distributions.special.normal import compute_log_ndtr
from bayesform.utils.jit import Array, compiled, inlined

MAX_ITERATIONS = 30_000
TOLERANCE = 1e-15
# Below this shape, the lower tail is so close to 1 that it needs a series for its distance from 1.
TINY_SHAPE = 1e-4
HUGE_SHAPE = 1e7

type LentzState = tuple[float, float, float, float]


@compiled
def _compute_log_rising(start: float, count: float) -> tuple[float, float, float]:
    """With relative accuracy at a tiny `count` too, by the midpoint rule."""
    value, by_start, by_count = compute_log_rising_factorial(start, count)
    if count < 1e-5 * start and count < 1.0:
        value = count * (by_count - 0.5 * by_start)
    return value, by_start, by_count


@inlined
def _advance_fraction(state: LentzState, term: float, slope: float) -> tuple[LentzState, float, float]:
    """One step of Lentz's method for 1 + t1 / (1 + t2 / ...), where `slope` is the derivative of `term`.

    The state is the two ratios and their logarithmic derivatives. Returns the new state, the factor that
    updates the fraction, and that factor's logarithmic derivative.
    """
    upper, lower, upper_slope, lower_slope = state
    new_upper, new_lower = 1.0 + term / upper, 1.0 / (1.0 + term * lower)
    upper_slope = (slope - term * upper_slope) / (upper * new_upper)
    lower_slope = -(slope + term * lower_slope) * lower * new_lower
    return (new_upper, new_lower, upper_slope, lower_slope), new_upper * new_lower, upper_slope + lower_slope


@inlined
def _complement(value: float) -> tuple[float, float]:
    """log(1 - exp(value)) and its derivative."""
    result = math.log(-math.expm1(value)) if value > -0.693 else math.log1p(-math.exp(value))
    return result, -math.exp(value - result)


@compiled
def _compute_gamma_tail(a: float, log_x: float, is_lower: bool) -> tuple[float, float, float]:
    """The log of P(a, x) or Q(a, x), and its derivatives in `a` and `log_x`."""
    x = math.exp(log_x)
    if a > HUGE_SHAPE and abs(x - a) < 0.003 * a:
        # Wilson and Hilferty's approximation, where the series would be too long.
        root, excess, sign = math.sqrt(a), math.expm1((log_x - math.log(a)) / 3.0), 1.0 if is_lower else -1.0
        z = 3.0 * root * excess + 1.0 / (3.0 * root)
        value, slope, _ = compute_log_ndtr(sign * z)
        by_a = (0.5 * excess - 1.0 - 1.0 / (6.0 * a)) / root
        return value, sign * slope * by_a, sign * slope * root * (1.0 + excess)
    log_factorial, _, digamma = _compute_log_rising(1.0, a)
    if a > 1.0:
        log_factorial = math.lgamma(a + 1.0)
    value, by_a = a * log_x - log_factorial, log_x - digamma
    computes_lower = x < a + 1.0
    if computes_lower and a < TINY_SHAPE:
        term, total, slope = 1.0, 0.0, 0.0
        for n in range(1, 22):
            term *= -x / n
            total, slope = total + term * a / (a + n), slope + term * n / (a + n) ** 2
        value, by_a = value + math.log1p(total), by_a + slope / (1.0 + total)
        by_log_x = a * math.exp(-x) / (1.0 + total)
    elif computes_lower:
        term, total, harmonic, slope = 1.0, 1.0, 0.0, 0.0
        for n in range(1, MAX_ITERATIONS):
            inverse = 1.0 / (a + n)
            term, harmonic = term * x * inverse, harmonic + inverse
            total, slope = total + term, slope - term * harmonic
            if not term > 0.1 * TOLERANCE * total:
                break
        value, by_a, by_log_x = value - x + math.log(total), by_a + slope / total, a / total
    else:
        fraction = x + 1.0 - a
        inverse, state = 1.0 / fraction, (1.0, 0.0, 0.0, 0.0)
        by_a += 1.0 / a + inverse
        for n in range(1, MAX_ITERATIONS):
            previous, inverse = inverse, 1.0 / (x + 1.0 - a + 2.0 * n)
            scale = n * previous * inverse
            term = (a - n) * scale
            state, factor, slope = _advance_fraction(state, term, scale + term * (previous + inverse))
            fraction, by_a = fraction * factor, by_a - slope
            if not abs(factor - 1.0) + 0.01 * abs(slope) > TOLERANCE:
                break
        value, by_log_x = value - x + math.log(a) - math.log(fraction), -fraction
    if computes_lower == is_lower:
        return value, by_a, by_log_x
    if x == math.inf and a > 0:
        return 0.0, 0.0, 0.0
    value, slope = _complement(value)
    return value, slope * by_a, slope * by_log_x


@compiled
def log_gamma_lower(arguments: Array, results: Array) -> None:
    for i in range(arguments.shape[1]):
        results[0, i], results[1, i], results[2, i] = _compute_gamma_tail(
            arguments[0, i], arguments[1, i], True
        )


@compiled
def log_gamma_upper(arguments: Array, results: Array) -> None:
    for i in range(arguments.shape[1]):
        results[0, i], results[1, i], results[2, i] = _compute_gamma_tail(
            arguments[0, i], arguments[1, i], False
        )


@compiled
def _compute_beta_left_tail(a: float, b: float, logit: float) -> tuple[float, float, float, float]:
    """log I_x(a, b) for x below (a + 1) / (a + b + 2), and its derivatives in `a`, `b` and `logit`."""
    excess = math.log1p(math.exp(-abs(logit)))
    log_x, log_rest = min(logit, 0.0) - excess, min(-logit, 0.0) - excess
    from_a, by_a, _ = _compute_log_rising(a, b)
    from_b, by_b, digamma_sum = _compute_log_rising(b, a)
    if a < TINY_SHAPE:
        log_factorial, _, digamma = _compute_log_rising(1.0, a)
        x, term, term_by_b, total, total_by_a, total_by_b = math.exp(log_x), 1.0, 0.0, 0.0, 0.0, 0.0
        for n in range(1, 60):
            term, term_by_b = term * (n - b) * x / n, (term_by_b * (n - b) - term) * x / n
            total, total_by_b = total + term * a / (a + n), total_by_b + term_by_b * a / (a + n)
            total_by_a += term * n / (a + n) ** 2
        if a < 1e-8 * b:
            # digamma(a + b) - digamma(b) has cancelled, so take a wider difference and rescale it.
            by_b = _compute_log_rising(b, 1e-8 * b)[1] * a / (1e-8 * b)
        return (
            a * log_x + from_b - log_factorial + math.log1p(total),
            log_x + digamma_sum - digamma + total_by_a / (1.0 + total),
            by_b + total_by_b / (1.0 + total),
            a * math.exp(b * log_rest) / (1.0 + total),
        )
    log_beta = math.lgamma(b) - from_a if a > b else math.lgamma(a) - from_b
    # The fraction is in the odds, so it stays accurate when x is within rounding of 1.
    odds, fraction = math.exp(logit), 1.0
    by_a, by_b = by_a + log_x - 1.0 / a, by_b + log_rest
    a_state = b_state = (1.0, 0.0, 0.0, 0.0)
    for n in range(1, MAX_ITERATIONS):
        m, previous, inverse = n // 2, 1.0 / (a + (n - 1.0)), 1.0 / (a + n)
        scale = odds * inverse * previous
        if n % 2:
            term, term_by_a, term_by_b = (
                (a + m) * scale * (m + 1.0 - b),
                scale * (m + 1.0 - b),
                -(a + m) * scale,
            )
        else:
            term, term_by_a, term_by_b = m * scale * (a + b + (m - 1.0)), m * scale, m * scale
        a_state, factor, a_slope = _advance_fraction(a_state, term, term_by_a - term * (previous + inverse))
        b_state, _, b_slope = _advance_fraction(b_state, term, term_by_b)
        fraction, by_a, by_b = fraction * factor, by_a - a_slope, by_b - b_slope
        if not abs(factor - 1.0) + 0.01 * (abs(a_slope) + abs(b_slope)) > TOLERANCE:
            break
    value = a * log_x + (b - 1.0) * log_rest - log_beta - math.log(a * fraction)
    return value, by_a, by_b, a * fraction * math.exp(log_rest)


@compiled
def _compute_beta_tail(a: float, b: float, logit: float) -> tuple[float, float, float, float]:
    if logit < math.log((a + 1.0) / (b + 1.0)):
        return _compute_beta_left_tail(a, b, logit)
    value, by_b, by_a, by_logit = _compute_beta_left_tail(b, a, -logit)
    value, slope = _complement(value)
    return value, slope * by_a, slope * by_b, -slope * by_logit


@compiled
def log_beta_lower(arguments: Array, results: Array) -> None:
    for i in range(arguments.shape[1]):
        value, by_a, by_b, by_logit = _compute_beta_tail(arguments[0, i], arguments[1, i], arguments[2, i])
        results[0, i], results[1, i], results[2, i], results[3, i] = value, by_a, by_b, by_logit


@compiled
def log_student_t_cdf(arguments: Array, results: Array) -> None:
    for i in range(arguments.shape[1]):
        nu, x = arguments[0, i], arguments[1, i]
        # The floor makes the derivative at x = 0 the limit that it should be.
        distance = 1e-100 if abs(x) < 1e-100 else abs(x)
        value, by_a, _, by_logit = _compute_beta_tail(0.5 * nu, 0.5, math.log(nu) - 2.0 * math.log(distance))
        value, by_nu, by_x = value - math.log(2.0), 0.5 * by_a + by_logit / nu, 2.0 * by_logit / distance
        if not x <= 0:
            value, slope = _complement(value)
            by_nu, by_x = slope * by_nu, -slope * by_x
        results[0, i], results[1, i], results[2, i] = value, by_nu, by_x
