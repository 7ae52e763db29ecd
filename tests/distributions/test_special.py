"""Each special function's kernel and NumPy form, with derivatives, against arbitrary precision."""

from itertools import product

import mpmath as mp
import numpy as np
import pytest

from bayesform.distributions.special import SPECIAL_FUNCTIONS


def compute_log_beta_lower(a, b, logit):
    if logit > 0:
        upper = mp.betainc(b, a, 0, 1 / (1 + mp.exp(logit)), regularized=True)
        if upper < 0.5:
            return mp.log1p(-upper)
    return mp.log(mp.betainc(a, b, 0, 1 / (1 + mp.exp(-logit)), regularized=True))


def compute_log_t_cdf(nu, x):
    tail = mp.betainc(nu / 2, 0.5, 0, nu / (nu + x**2), regularized=True) / 2
    return mp.log(tail) if x < 0 else mp.log1p(-tail)


def compute_log_tweedie_series(a, log_z):
    return mp.log(mp.fsum(mp.exp(j * log_z - mp.loggamma(j + 1) - mp.loggamma(j * a)) for j in range(1, 400)))


SHAPES = [1e-12, 0.3, 1.0, 7.0, 250.5]
NORMAL_POINTS = [(x,) for x in (-1e8, -300.0, -51.0, -49.0, -8.0, -0.5, 0.0, 0.7, 6.0, 30.0)]
GAMMA_POINTS = list(product(SHAPES, [-800.0, -3.0, 0.1, 2.0, 5.5, 9.0]))
REFERENCES = {
    "log_ndtr": (lambda x: mp.log(mp.ncdf(x)), NORMAL_POINTS),
    "log_scaled_ndtr": (lambda x: mp.log(mp.ncdf(x)) + x**2 / 2, NORMAL_POINTS),
    "log_rising_factorial": (
        lambda a, n: mp.loggamma(a + n) - mp.loggamma(a),
        list(product([*SHAPES, 2e4, 1e12, 1e25], [0.0, 0.5, 3.0, 1e6])),
    ),
    "log_gamma_lower": (lambda a, t: mp.log(mp.gammainc(a, 0, mp.exp(t), regularized=True)), GAMMA_POINTS),
    "log_gamma_upper": (
        lambda a, t: mp.log(mp.gammainc(a, mp.exp(t), regularized=True)),
        [point for point in GAMMA_POINTS if point[1] > -800],
    ),
    "log_beta_lower": (
        compute_log_beta_lower,
        list(product([1e-12, 0.5, 3.0, 120.5], [1e-12, 0.7, 4.0, 90.0], [-300.0, -2.0, 0.3, 25.0])),
    ),
    "log_student_t_cdf": (
        compute_log_t_cdf,
        list(product([0.5, 1.0, 4.0, 300.0], [-1e30, -40.0, -0.5, 2.0])),
    ),
    "log_scaled_bessel_i0": (
        lambda x: mp.log(mp.besseli(0, x)) - x,
        [(x,) for x in (1e-9, 0.5, 19.9, 20.1, 800.0, 1e9)],
    ),
    "log_tweedie_series": (compute_log_tweedie_series, [(0.1, -20.0), (0.1, 4.0), (1.0, 3.0), (9.0, 60.0)]),
}


@pytest.mark.parametrize("name", SPECIAL_FUNCTIONS)
def test_values_and_derivatives_match_arbitrary_precision(name):
    function, (reference, points) = SPECIAL_FUNCTIONS[name], REFERENCES[name]
    expected = []
    with mp.workdps(70):
        for point in points:
            exact = list(map(mp.mpf, point))
            value, step = reference(*exact), mp.mpf(10) ** -24
            shifted = ([x + step * (i == j) for j, x in enumerate(exact)] for i in range(len(exact)))
            expected.append([value, *((reference(*arguments) - value) / step for arguments in shifted)])
    arguments, expected = np.array(points).T, np.array(expected, dtype=float).T
    results = function.run_kernel(arguments)
    np.testing.assert_allclose(results[0], expected[0], rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(results[1:], expected[1:], rtol=1e-6, atol=1e-10)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(function.evaluate(*arguments), expected[0], rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", SPECIAL_FUNCTIONS)
def test_kernels_terminate_on_any_input_and_propagate_nan(name):
    function, values = SPECIAL_FUNCTIONS[name], [np.nan, np.inf, -np.inf, 0.0, -1.0, 1e300, 1e-300, 2.0]
    arguments = np.array(list(product(values, repeat=function.argument_count))).T
    assert np.isnan(function.run_kernel(arguments)[0, np.isnan(arguments).any(axis=0)]).all()
