"""Far from the mode, where PyMC clips probabilities: the kernel against SciPy's log-space functions."""

import numba
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesform as bf
from bayesform.engines.native.density.posterior import PosteriorDensity
from bayesform.utils import elementary

LOG_P_AND_Q = {
    "logit": lambda eta: (special.log_expit(eta), special.log_expit(-eta)),
    "probit": lambda eta: (special.log_ndtr(eta), special.log_ndtr(-eta)),
    "cloglog": lambda eta: (np.log(-np.expm1(-np.exp(eta))), -np.exp(eta)),
}
REALS, COUNTS = np.array([-2.0, 0.5, 7.0]), np.array([0, 1, 40])
POSITIVES, FRACTIONS = np.array([0.01, 2.0, 300.0]), np.array([1e-6, 0.4, 0.999])


def assert_follows(expected, y, family, etas, link=None, **priors):
    model = bf.model(
        "y ~ 1", pd.DataFrame({"y": y}), family=family, link=link, priors={"Intercept": "Flat"} | priors
    )
    program = PosteriorDensity(model.resolved).program
    for eta in etas:
        value, gradient = program.run(np.array([eta], dtype=float))
        assert value - program.run(np.zeros(1))[0] == pytest.approx(expected(eta) - expected(0.0), rel=1e-11)
        assert gradient[0] == pytest.approx(
            (expected(eta + 1e-5) - expected(eta - 1e-5)) / 2e-5, rel=1e-6, abs=1e-7
        )


@pytest.mark.parametrize("link", LOG_P_AND_Q)
def test_probability_links(link):
    etas = [-300, -36, -34, -9, 9, 34, 36, 300]
    assert_follows(lambda eta: np.dot(LOG_P_AND_Q[link](eta), [2, 1]), [1, 1, 0], "bernoulli", etas, link)


def nbinom(eta, alpha=2.5):
    ways = special.gammaln(COUNTS + alpha) - special.gammaln(alpha) - special.gammaln(COUNTS + 1)
    return (
        ways
        + COUNTS * special.log_expit(eta - np.log(alpha))
        + alpha * special.log_expit(np.log(alpha) - eta)
    )


def inflated(base):
    return np.logaddexp(np.log(0.3), np.log(0.7) + base[0]) + base[1:].sum()


def hurdle(base):
    return (base[1:] - np.log(-np.expm1(base[0]))).sum()


@pytest.mark.parametrize(
    ("family", "y", "fixed", "expected"),
    [
        ("gaussian", REALS, {"sigma": 0.01}, lambda eta: stats.norm.logpdf(REALS, eta, 0.01)),
        ("t", REALS, {"sigma": 0.01, "nu": 0.5}, lambda eta: stats.t.logpdf(REALS, 0.5, eta, 0.01)),
        (
            "lognormal",
            POSITIVES,
            {"sigma": 3},
            lambda eta: stats.lognorm.logpdf(POSITIVES, 3, scale=np.exp(eta)),
        ),
        ("poisson", COUNTS, {}, lambda eta: stats.poisson.logpmf(COUNTS, np.exp(eta))),
        ("negativebinomial", COUNTS, {"alpha": 2.5}, nbinom),
        (
            "gamma",
            POSITIVES,
            {"alpha": 0.2},
            lambda eta: stats.gamma.logpdf(POSITIVES, 0.2, scale=np.exp(eta) / 0.2),
        ),
        (
            "wald",
            POSITIVES,
            {"lam": 4},
            lambda eta: stats.invgauss.logpdf(POSITIVES, np.exp(eta) / 4, scale=4),
        ),
        (
            "beta",
            FRACTIONS,
            {"kappa": 9},
            lambda e: stats.beta.logpdf(FRACTIONS, 9 * special.expit(e), 9 * special.expit(-e)),
        ),
        (
            "zero_inflated_negativebinomial",
            COUNTS,
            {"alpha": 2.5, "psi": 0.7},
            lambda eta: inflated(nbinom(eta)),
        ),
        (
            "hurdle_poisson",
            COUNTS,
            {"psi": 0.7},
            lambda eta: hurdle(stats.poisson.logpmf(COUNTS, np.exp(eta))),
        ),
    ],
)
def test_families(family, y, fixed, expected):
    assert_follows(lambda eta: np.sum(expected(eta)), y, family, [-60, -12, 12, 60], **fixed)


@pytest.mark.parametrize("link", ["logit", "probit"])
@pytest.mark.parametrize("shift", [-60.0, 60.0])
def test_ordinal_categories_far_in_either_tail(link, shift):
    model = bf.model(
        "y ~ 1", pd.DataFrame({"y": [1, 2, 3]}), family="cumulative", link=link, priors={"threshold": "Flat"}
    )
    program = PosteriorDensity(model.resolved).program

    def expected(lower):
        (low_p, high_p), (low_q, high_q) = LOG_P_AND_Q[link](np.array([lower, lower + 1]))
        large, small = (high_p, low_p) if lower < 0 else (low_q, high_q)
        return low_p + high_q + large + np.log1p(-np.exp(small - large))

    change = program.run(np.array([shift, 0.0]))[0] - program.run(np.zeros(2))[0]
    assert change == pytest.approx(expected(shift) - expected(0.0), rel=1e-11)


def test_elementary_functions_keep_double_precision():
    @numba.njit
    def apply(x, positive):
        out = np.empty((7, len(x)))
        for i in range(len(x)):
            out[0, i], out[1, i] = elementary.exp(x[i]), elementary.one_minus_exp(x[i])
            out[2, i], out[3, i], out[4, i] = (
                elementary.ln(positive[i]),
                elementary.ln1p(positive[i]),
                elementary.ln1p(elementary.exp(-abs(x[i]))),
            )
        elementary.log_gammas(positive, out[5], out[6])
        return out

    rng = np.random.default_rng(0)
    x = rng.choice([-1, 1], 20_000) * np.exp(rng.uniform(-30, np.log(700), 20_000))
    positive = np.exp(rng.uniform(-40, 40, 20_000))
    actual = apply(x, positive)
    expected = [np.exp(x), -np.expm1(x), np.log(positive), np.log1p(positive), np.log1p(np.exp(-np.abs(x)))]
    np.testing.assert_allclose(actual[:5], expected, rtol=1e-15)
    np.testing.assert_allclose(
        actual[5:], [special.gammaln(positive), special.digamma(positive)], rtol=1e-14, atol=2e-14
    )
