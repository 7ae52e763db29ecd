"""Posteriors that trouble samplers, against quadrature and algebra."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesform as bf
from bayesform.engines.native.geometry import laplace
from bayesform.engines.native.geometry.curvature import CurvatureError


def assert_mean(fit, name, expected):
    row = fit.summary().loc[name]
    assert fit.engine == "native"
    assert fit.converged, str(fit.verdict)
    assert abs(row["mean"] - expected) < 4.5 * row["sd"] / np.sqrt(min(row["ess_bulk"], row["ess_tail"]))


def integrate_scale(means, errors, prior, max_scale):
    """E[tau] for means ~ Normal(mu, sqrt(errors**2 + tau**2)) with a flat mu."""
    tau = np.linspace(0, max_scale, 20_001)[:, None]
    precision = 1 / (np.square(errors) + tau**2)
    center = (precision * means).sum(axis=1, keepdims=True) / precision.sum(axis=1, keepdims=True)
    log_weight = (np.log(precision) - precision * (means - center) ** 2).sum(axis=1) - np.log(
        precision.sum(axis=1)
    )
    weight = special.softmax(log_weight / 2 + prior.logpdf(tau[:, 0]))
    return weight @ tau[:, 0]


SCHOOLS = pd.DataFrame(
    {"y": [28, 8, -3, 7, -1, 1, 18, 12], "s": [15, 10, 16, 11, 9, 11, 10, 18], "school": range(8)}
)
SCHOOL_PRIORS = {"Intercept": "Flat", "1|school_sigma": "HalfCauchy(5)"}


def assert_eight_schools():
    fit = bf.fit("se(y, s) ~ (1|school)", SCHOOLS, priors=SCHOOL_PRIORS, seed=1)
    expected = integrate_scale(SCHOOLS.y.to_numpy(), SCHOOLS.s.to_numpy(), stats.halfcauchy(scale=5), 200)
    assert_mean(fit, "1|school_sigma", expected)


def test_eight_schools():
    assert_eight_schools()


@pytest.mark.parametrize("failure", [np.linalg.LinAlgError, CurvatureError])
def test_a_failed_mode_search_costs_only_time(monkeypatch, failure):
    def fail(*_):
        raise failure

    monkeypatch.setattr(laplace, "_search", fail)
    assert_eight_schools()


@pytest.mark.parametrize(
    ("sizes", "true_scale"),
    [([30] * 25, 0.0), ([1] * 300, 0.7), ([50_000] + [2] * 20, 0.5), ([2000] * 3, 1.0)],
    ids=["true scale of zero", "one row a level", "one huge level", "three strong levels"],
)
def test_group_scales(sizes, true_scale):
    rng = np.random.default_rng(2)
    g = np.repeat(np.arange(len(sizes)), sizes)
    data = pd.DataFrame({"g": g, "y": 5 + rng.normal(0, true_scale, len(sizes))[g] + rng.normal(size=len(g))})
    fit = bf.fit(
        "y ~ (1|g)", data, priors={"Intercept": "Flat", "sigma": 1, "1|g_sigma": "HalfNormal(2)"}, seed=2
    )
    means = data.groupby("g").y.mean().to_numpy()
    assert_mean(fit, "1|g_sigma", integrate_scale(means, np.power(sizes, -0.5), stats.halfnorm(scale=2), 10))


def test_one_row_a_level_with_a_free_residual_scale():
    """Only the sum of the two variances is identified, so the posterior is an arc."""
    y = np.random.default_rng(3).normal(0, 1, 100)
    priors = {"Intercept": 0, "sigma": "HalfNormal(1)", "1|g_sigma": "HalfNormal(1)"}
    fit = bf.fit("y ~ (1|g)", pd.DataFrame({"y": y, "g": range(100)}), priors=priors, seed=3)
    radius = np.linspace(0.3, 2, 5000)
    weight = special.softmax(
        stats.norm.logpdf(y, 0, radius[:, None]).sum(axis=1) + stats.rayleigh.logpdf(radius)
    )
    assert_mean(fit, "sigma", weight @ radius * 2 / np.pi)


def test_separation():
    x = np.linspace(-1, 1, 30)
    data = pd.DataFrame({"x": x, "y": x > 0})
    fit = bf.fit(
        "y ~ x", data, family="bernoulli", priors={"Intercept": "Normal(0, 5)", "x": "Normal(0, 20)"}, seed=4
    )
    a, b = np.meshgrid(np.linspace(-15, 15, 301), np.linspace(-5, 120, 1001))
    log_weight = (
        special.log_expit(np.sign(x) * (a[..., None] + b[..., None] * x)).sum(axis=-1)
        - a**2 / 50
        - b**2 / 800
    )
    assert_mean(fit, "x", (special.softmax(log_weight) * b).sum())


@pytest.mark.filterwarnings("ignore:.*only the stated priors")
@pytest.mark.parametrize("gap", [1e-4, 0.0])
def test_collinear_columns(gap):
    rng = np.random.default_rng(5)
    design = rng.normal(size=(200, 1)) + gap * rng.normal(size=(200, 2))
    y = design[:, 0] + rng.normal(size=200)
    data = pd.DataFrame({"y": y, "u": design[:, 0], "v": design[:, 1]})
    fit = bf.fit(
        "y ~ 0 + u + v", data, priors={"u": "Normal(0, 100)", "v": "Normal(0, 50)", "sigma": 1}, seed=5
    )
    covariance = np.linalg.inv(design.T @ design + np.diag([100.0**-2, 50.0**-2]))
    assert_mean(fit, "u", (covariance @ design.T @ y)[0])
    assert fit.summary().loc["u", "sd"] == pytest.approx(covariance[0, 0] ** 0.5, rel=0.08)


@pytest.mark.parametrize(("origin", "unit"), [(0, 1e-9), (0, 1e9), (1e9, 1.0), (1e-9, 1e-15)])
def test_tiny_and_huge_responses(origin, unit):
    rng = np.random.default_rng(6)
    x = rng.normal(size=80)
    y = origin + unit * (2 * x + rng.normal(size=80))
    priors = {"Intercept": "Flat", "x": "Flat", "sigma": "HalfFlat"}
    fit = bf.fit("y ~ x", pd.DataFrame({"x": x, "y": y}), priors=priors, seed=6)
    assert_mean(fit, "x", stats.linregress(x, y - origin).slope)


@pytest.mark.parametrize("family", ["gamma", "wald", "lognormal", "t"])
@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_tiny_and_huge_responses_with_groups(family, unit):
    rng = np.random.default_rng(7)
    x, g = rng.normal(size=300), rng.integers(12, size=300)
    data = pd.DataFrame({"x": x, "g": g, "y": rng.gamma(8, np.exp(0.3 * x + rng.normal(0, 0.3, 12)[g]) / 8)})
    plain = bf.fit("y ~ x + (1|g)", data, family=family, seed=7, draws=10_000).summary().loc["x", "mean"]
    scaled = bf.fit("y ~ x + (1|g)", data.assign(y=data.y * unit), family=family, seed=8)
    assert_mean(scaled, "x", plain * (unit if family == "t" else 1))


def test_thousands_of_fixed_levels_are_never_dense():
    rng = np.random.default_rng(8)
    g = np.repeat(np.arange(3000), 4)
    data = pd.DataFrame({"g": g, "y": rng.normal(size=3000)[g] + rng.normal(size=len(g))})
    fit = bf.fit("y ~ 0 + C(g)", data, priors={"C(g)": "Normal(0, 2)", "sigma": 1}, seed=8)
    assert fit.model.resolved.training_data.blocks["C(g)"].codes.shape == (len(g), 1)
    exact = data.groupby("g").y.sum() / 4.25
    assert np.abs(fit.summary()["mean"].to_numpy() - exact).max() < 0.05


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + (x|g)"])
def test_the_same_seed_gives_the_same_draws_on_any_number_of_cores(formula):
    rng = np.random.default_rng(9)
    data = pd.DataFrame(
        {"x": rng.normal(size=3000), "g": rng.integers(150, size=3000), "y": rng.poisson(2, 3000)}
    )
    one, three, other = (
        bf.fit(formula, data, family="poisson", seed=seed, cores=cores).idata.posterior
        for seed, cores in [(1, 1), (1, 3), (2, 1)]
    )
    assert one.equals(three)
    assert not one.equals(other)
