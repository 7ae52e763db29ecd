"""Censoring, truncation and known errors, against SciPy."""

import numpy as np
import pytest
from scipy import special, stats

import bayesform as bf
from bayesform.distributions.families import FAMILIES
from tests.models.families import CASES, TRIALS, linear_predictor, simulate, true_values
from tests.models.support import assert_log_likelihood, build_table, predict_at, sample_point

exp, expit = np.exp, special.expit
BASES = {
    "gaussian": lambda eta: stats.norm(eta, 0.7),
    "t": lambda eta: stats.t(5, eta, 0.7),
    "laplace": lambda eta: stats.laplace(eta, 0.7),
    "asymmetriclaplace": lambda eta: stats.laplace_asymmetric(0.6, eta, 0.5),
    "exgaussian": lambda eta: stats.exponnorm(2, eta, 0.5),
    "lognormal": lambda eta: stats.lognorm(0.7, scale=exp(eta)),
    "gamma": lambda eta: stats.gamma(3, scale=exp(eta) / 3),
    "exponential": lambda eta: stats.expon(scale=exp(eta)),
    "wald": lambda eta: stats.invgauss(exp(eta) / 4, scale=4),
    "weibull": lambda eta: stats.weibull_min(1.6, scale=exp(eta) / special.gamma(1.625)),
    "loglogistic": lambda eta: stats.fisk(4, scale=exp(eta)),
    "lomax": lambda eta: stats.lomax(4, scale=exp(eta)),
    "generalized_pareto": lambda eta: stats.genpareto(0.2, scale=exp(eta)),
    "beta": lambda eta: stats.beta(9 * expit(eta), 9 * expit(-eta)),
    "binomial": lambda eta: stats.binom(TRIALS, expit(eta)),
    "poisson": lambda eta: stats.poisson(exp(eta)),
    "negativebinomial": lambda eta: stats.nbinom(2, 2 / (2 + exp(eta))),
}


def density_and_cdf(family, eta):
    base = BASES[family.removeprefix("zero_inflated_").removeprefix("hurdle_")](eta)
    density, psi = getattr(base, "pmf", None) or base.pdf, CASES[family].auxiliaries.get("psi")
    if psi is None:
        return density, base.cdf
    weight = psi / base.sf(0) if family.startswith("hurdle_") else psi
    return (
        lambda y: np.where(y == 0, 1 - weight * base.sf(0), weight * density(y)),
        lambda y: np.where(y < 0, 0, 1 - weight * base.sf(y)),
    )


# The skew normal's tails are numerical. test_conformance.py checks them at their own tolerance.
@pytest.mark.parametrize(
    "family", [name for name in CASES if FAMILIES[name].can_censor and name != "skew_normal"]
)
def test_censoring_of_every_kind_within_truncation_and_weights(family):
    frame, y = simulate(family, 36)
    step, width = (1, 2) if y.dtype.kind == "i" else (1e-13, 0.01)
    status, row = np.resize(["none", "left", "right", "interval"], 36), np.arange(36)
    frame = frame.assign(
        status=status, end=np.where(status == "interval", y + width, np.nan),
        low=np.where(row % 3 == 0, y - 2 * width, -np.inf), high=np.where(row < 12, y + 2 * width, np.inf),
    )  # fmt: skip
    response = f"weighted(truncated(censored({CASES[family].response}, end, status), low, high), w)"
    model = bf.model(f"{response} ~ x", frame, family=family)
    density, cdf = density_and_cdf(family, linear_predictor(family, frame.x.to_numpy()))
    bottom, top = cdf(frame.low - step), cdf(frame.high)
    mass = np.select(
        [status == "left", status == "right", status == "interval"],
        [cdf(y) - bottom, top - cdf(y - step), cdf(y + width) - cdf(y - step)],
        density(y),
    )
    assert_log_likelihood(model, true_values(family), frame.w * np.log(mass / (top - bottom)))


def test_truncated_predicts_the_whole_population_and_constrained_stays_in_bounds():
    frame, values = build_table().query("y > 0"), {"Intercept": -0.5, "x": 0.4, "sigma": 1.5}
    mu = -0.5 + 0.4 * frame.x.to_numpy()
    bounded = stats.truncnorm(-mu / 1.5, np.inf, mu, 1.5)
    for wrapper, mean in [("truncated", mu), ("constrained", bounded.mean())]:
        model = bf.model(f"{wrapper}(y, lb=0) ~ x", frame)
        assert_log_likelihood(model, sample_point(model, **values), bounded.logpdf(frame.y))
        np.testing.assert_allclose(predict_at(model, sample_point(model, **values)), mean, rtol=1e-3)


@pytest.mark.parametrize("family", ["gaussian", "t"])
def test_known_standard_errors_replace_sigma(family):
    frame = build_table(30)
    model = bf.model("se(y, w) ~ x", frame, family=family)
    values = sample_point(model, nu=4)
    mu = values["Intercept"] + values["x"] * frame.x
    reference = stats.norm(mu, frame.w) if family == "gaussian" else stats.t(4, mu, frame.w)
    assert "sigma" not in values
    assert_log_likelihood(model, values, reference.logpdf(frame.y))
