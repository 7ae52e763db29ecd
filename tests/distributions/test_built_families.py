"""Mixtures, Cox, the shifted lognormal, the inflated beta and disc, against SciPy."""

import runpy

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import integrate, interpolate, special, stats

import bayesform as bf
from bayesform.distributions.families import get_family
from bayesform.prediction.prior import sample_prior
from tests.distributions.test_conformance import UNCOMPILED, assert_kernel_matches, evaluate_graph
from tests.models.support import assert_recovers, compute_log_likelihood_at, predict_at, sample_point

GAUSSIANS = "mixture(gaussian, gaussian)"


def simulate_table(row_count=24):
    rng = np.random.default_rng(5)
    x, is_first = rng.normal(size=row_count), rng.random(row_count) < 0.3
    return pd.DataFrame(
        {
            "x": x,
            "y": np.where(is_first, 1 + 2 * x, 6 - x) + rng.normal(0, 0.7, row_count),
            "time": 0.3 + rng.lognormal(0.2 * x, 0.5),
            "count": rng.poisson(np.where(is_first, 2, 9)),
            "status": np.resize(["none", "none", "right", "left"], row_count),
            "fraction": np.where(is_first, x > 0, rng.beta(2, 3, row_count)),
            "grade": np.arange(row_count) % 4,
        }
    )


def assert_every_engine_matches(model, values, expected, directory):
    np.testing.assert_allclose(compute_log_likelihood_at(model, values), expected, rtol=1e-8)
    for graph in (model.to_pymc(), runpy.run_path(str(model.export(directory / "model.py")))["model"]):
        np.testing.assert_allclose(evaluate_graph(graph, values)[0], expected, rtol=1e-6)
    assert_kernel_matches(model, values)


def select_by_status(frame, density, cdf):
    return np.log(np.select([frame.status == "left", frame.status == "right"], [cdf, 1 - cdf], density))


def test_a_censored_mixture_with_a_formula_for_one_component(tmp_path):
    frame = simulate_table()
    model = bf.model(["censored(y, status) ~ x", "mu2 ~ 1"], frame, family="mixture(gaussian, student)")
    theta = np.array([0.3, 0.7])
    values = sample_point(
        model, mu1_Intercept=1, mu1_x=2, mu2_Intercept=6, sigma1=0.7, sigma2=1.5, nu2=4, theta=theta
    )
    parts = stats.norm(1 + 2 * frame.x, 0.7), stats.t(4, 6, 1.5)
    density, cdf = (
        theta @ [part.pdf(frame.y) for part in parts],
        theta @ [part.cdf(frame.y) for part in parts],
    )
    assert_every_engine_matches(model, values, select_by_status(frame, density, cdf), tmp_path)
    np.testing.assert_allclose(predict_at(model, values), 0.3 * (1 + 2 * frame.x) + 0.7 * 6)


def test_a_mixture_of_three_counts(tmp_path):
    frame, theta, rates = simulate_table(), np.array([0.2, 0.5, 0.3]), np.array([1.0, 4.0, 9.0])
    model = bf.model("count ~ 1", frame, family="mixture(poisson, poisson, poisson)")
    values = sample_point(
        model, theta=theta, **{f"mu{k + 1}_Intercept": np.log(rate) for k, rate in enumerate(rates)}
    )
    expected = np.log(stats.poisson.pmf(frame["count"].to_numpy()[:, None], rates) @ theta)
    assert_every_engine_matches(model, values, expected, tmp_path)


def test_a_mixtures_draws_and_truncated_mean():
    parameters = {"mu1": 0.0, "sigma1": 1.0, "mu2": 5.0, "sigma2": 2.0, "theta1": 0.3, "theta2": 0.7}
    distribution = get_family(GAUSSIANS).bind_parameters(**parameters)
    draws = distribution.sample((5000,), np.random.default_rng(0))
    assert (
        stats.kstest(draws, lambda y: 0.3 * stats.norm.cdf(y) + 0.7 * stats.norm.cdf(y, 5, 2)).pvalue > 1e-3
    )
    y = np.linspace(0.5, 6, 20_001)
    density = 0.3 * stats.norm.pdf(y) + 0.7 * stats.norm.pdf(y, 5, 2)
    actual = distribution.compute_mean_within(np.array([0.5]), np.array([6.0]))
    np.testing.assert_allclose(actual, np.trapezoid(y * density) / np.trapezoid(density), rtol=1e-6)


def test_ordering_restricts_the_prior_without_reweighting_it():
    priors = {"mu1_Intercept": "Normal(0, 2)", "mu2_Intercept": "Normal(1, 1)", "sigma1": 1, "sigma2": 1}
    model = bf.model("y ~ 1", simulate_table(), family=GAUSSIANS, priors=priors)
    graph = pm.model.transform.conditioning.remove_value_transforms(model.to_pymc())
    log_prior = pytensor.function(
        graph.value_vars, graph.logp([*graph.free_RVs, *graph.potentials]), mode=UNCOMPILED
    )
    actual = [
        log_prior(first, second, np.array([0.5, 0.5])) for first, second in [(-1, 0.5), (2, 3), (1, 0.5)]
    ]
    expected = stats.norm.logpdf([-1, 2], 0, 2) + stats.norm.logpdf([0.5, 3], 1, 1)
    np.testing.assert_allclose(actual, [*expected, -np.inf])
    samples = sample_prior(model.resolved, 4000).samples
    gaps = samples["mu2_Intercept"] - samples["mu1_Intercept"]
    assert stats.kstest(gaps, stats.truncnorm(-(5**-0.5), np.inf, 1, 5**0.5).cdf).pvalue > 1e-3


def test_a_mixture_of_regressions_recovers_the_truth_and_survives_saving(tmp_path):
    frame = simulate_table(300)
    fit = bf.fit("y ~ x", frame, family=GAUSSIANS, seed=1)
    truth = {
        "mu1_Intercept": 1,
        "mu1_x": 2,
        "mu2_Intercept": 6,
        "mu2_x": -1,
        "sigma1": 0.7,
        "theta": [0.3, 0.7],
    }
    assert_recovers(fit, truth)
    fit.save(tmp_path / "mixture.fit")
    loaded = bf.load(tmp_path / "mixture.fit")
    pd.testing.assert_frame_equal(loaded.predict(frame[:3]), fit.predict(frame[:3]))
    assert loaded.loo().elpd == pytest.approx(fit.loo().elpd)


def build_baseline(knots, weights):
    """The baseline hazard and its integral, from SciPy's B-splines normalized by quadrature."""
    padded = [0] * 4 + knots + [knots[-1]] * 3
    splines = [interpolate.BSpline(padded, row, 3) for row in np.eye(len(weights))]
    inside = interpolate.BSpline(padded, weights / [spline.integrate(0, knots[-1]) for spline in splines], 3)
    rate = inside.integrate(*knots[-2:]) / (knots[-1] - knots[-2])
    return (
        lambda t: np.where(t <= knots[-1], inside(t), rate),
        lambda t: np.where(t <= knots[-1], inside.antiderivative()(t), 1 + rate * (t - knots[-1])),
    )


def test_cox_likelihood_mean_and_draws(tmp_path):
    frame, weights = simulate_table(), np.array([0.05, 0.1, 0.3, 0.15, 0.25, 0.15])
    model = bf.model("censored(time, status) ~ x", frame, family="cox(knots=[0.8, 1.2, 2])")
    values, rates = sample_point(model, Intercept=0.7, x=-0.4, baseline=weights), np.exp(0.7 - 0.4 * frame.x)
    hazard, cumulative = build_baseline([0.8, 1.2, 2], weights)
    survival = np.exp(-rates * cumulative(frame.time))
    expected = select_by_status(frame, rates * hazard(frame.time) * survival, 1 - survival)
    assert (frame.time > 2).any()
    assert_every_engine_matches(model, values, expected, tmp_path)
    for rate in (0.2, 3.0, 400.0):
        distribution = model.resolved.family.bind_parameters(
            mu=rate, **{f"baseline{k + 1}": w for k, w in enumerate(weights)}
        )
        mean = integrate.quad(
            lambda t, rate=rate: np.exp(-rate * cumulative(t)), 0, 400, points=[0.1, 0.8, 1.2, 2, 9]
        )[0]
        assert distribution.compute_mean() == pytest.approx(mean, rel=1e-4)
        draws = distribution.sample((3000,), np.random.default_rng(0))
        assert stats.kstest(rate * cumulative(draws), "expon").pvalue > 1e-3


def test_cox_agrees_with_the_partial_likelihood_and_keeps_its_knots_when_saved(tmp_path):
    rng = np.random.default_rng(2)
    x = rng.normal(size=300)
    time, end = 100 * (rng.exponential(size=300) / np.exp(0.8 * x)) ** 1.4, rng.uniform(0, 400, 300)
    frame = pd.DataFrame(
        {"x": x, "time": np.minimum(time, end), "status": np.where(time < end, "none", "right")}
    )
    fit = bf.fit("censored(time, status) ~ x", frame, family="cox", seed=1)
    ordered, grid = frame.sort_values("time", ascending=False), np.linspace(0, 1.6, 400)
    eta = np.outer(grid, ordered.x)
    weights = special.softmax((eta - np.logaddexp.accumulate(eta, axis=1)) @ (ordered.status == "none"))
    mean, sd = weights @ grid, np.sqrt(np.cov(grid, aweights=weights, ddof=0))
    assert fit.converged
    assert fit.summary().loc["x", "mean"] == pytest.approx(mean, abs=0.4 * sd)
    assert fit.summary().loc["x", "sd"] == pytest.approx(sd, rel=0.1)
    fit.save(tmp_path / "cox.fit", include_data=False)
    pd.testing.assert_frame_equal(bf.load(tmp_path / "cox.fit").predict(frame[:2]), fit.predict(frame[:2]))


def test_shifted_lognormal(tmp_path):
    frame = simulate_table()
    model = bf.model("censored(time, status) ~ x", frame, family="shifted_lognormal")
    assert model.resolved.parameters["ndt"].priors[0].support == (
        0,
        frame.time[frame.status != "right"].min(),
    )
    values = sample_point(model, Intercept=0.1, x=0.2, sigma=0.5, ndt=0.3)
    reference = stats.lognorm(0.5, 0.3, np.exp(0.1 + 0.2 * frame.x))
    expected = select_by_status(frame, reference.pdf(frame.time), reference.cdf(frame.time))
    assert_every_engine_matches(model, values, expected, tmp_path)
    np.testing.assert_allclose(predict_at(model, values), reference.mean())


def test_zero_one_inflated_beta(tmp_path):
    frame = simulate_table()
    model = bf.model(["fraction ~ 1", "zoi ~ x"], frame, family="zero_one_inflated_beta")
    values, zoi = (
        sample_point(model, Intercept=0, kappa=6, coi=0.2, zoi_Intercept=-1, zoi_x=1),
        special.expit(frame.x - 1),
    )
    y = frame.fraction
    assert {0, 1} < set(y)
    expected = np.select([y == 0, y == 1], [0.8 * zoi, 0.2 * zoi], (1 - zoi) * stats.beta.pdf(y, 3, 3))
    assert_every_engine_matches(model, values, np.log(expected), tmp_path)
    np.testing.assert_allclose(predict_at(model, values), 0.2 * zoi + 0.5 * (1 - zoi))


def test_disc_multiplies_the_distance_to_each_threshold(tmp_path):
    frame = simulate_table()
    model = bf.model(["grade ~ x", "disc ~ time"], frame, family="cumulative", link="probit")
    values = sample_point(model, x=0.5, disc_time=-0.4)
    assert set(values) == {"x", "disc_time", "threshold"}
    x, time = frame[["x"]].to_numpy(), frame[["time"]].to_numpy()
    p = np.diff(stats.norm.cdf(np.exp(-0.4 * time) * (values["threshold"] - 0.5 * x)), prepend=0, append=1)
    assert_every_engine_matches(model, values, np.log(p[frame.index, frame.grade]), tmp_path)
    np.testing.assert_allclose(predict_at(model, values), p)
    np.testing.assert_allclose(predict_at(model, values, kind="p"), p)


@pytest.mark.parametrize(
    ("family", "message"),
    [
        ("mixture", "2 to 6 family names"),
        ("mixture(gaussian)", "2 to 6 family names"),
        ("mixture(gaussian, gausian)", "gaussian"),
        ("mixture(gaussian, gamma)", "different supports"),
        ("mixture(hurdle_gamma, gamma)", "cannot be a component"),
        ("mixture(cox, gamma)", "cannot be a component"),
        ("cox(knots=[2, 1])", "increasing positive"),
        ("cox(3)", "increasing positive"),
        ("cox() + 1", "not a family"),
        ("shifted_lognormal(max_ndt=0)", "one positive number"),
        ("disc(gamma)", "ordinal"),
    ],
)
def test_an_invalid_family_call_is_a_clear_error(family, message):
    with pytest.raises(bf.BayesformError, match=message):
        bf.model("time ~ x", simulate_table(), family=family)


def test_a_mixture_refuses_flat_priors_a_distant_origin_and_bambi():
    with pytest.raises(bf.BayesformError, match="improper"):
        bf.model("y ~ x", simulate_table(), family=GAUSSIANS, priors={"mu2_x": "Flat"})
    with pytest.raises(bf.BayesformError, match=r"Write center\(year\)"):
        bf.model("y ~ year", simulate_table().eval("year = 2000 + x"), family=GAUSSIANS)
    with pytest.raises(bf.BayesformError, match="to_pymc"):
        bf.model("y ~ x", simulate_table(), family=GAUSSIANS).to_bambi()


def test_category_specific_effects_shift_each_threshold(tmp_path):
    frame = simulate_table()
    model = bf.model(["grade ~ time + cs(x)", "disc ~ y"], frame, family="sratio")
    values = sample_point(model, time=0.5, disc_y=0.1, cs1_x=-1, cs2_x=0.2, cs3_x=0.9)
    assert set(values) == {"time", "disc_y", "cs1_x", "cs2_x", "cs3_x", "threshold"}
    x, time, y = (frame[[name]].to_numpy() for name in ("x", "time", "y"))
    stop = special.expit(np.exp(0.1 * y) * (values["threshold"] - 0.5 * time - x * [-1, 0.2, 0.9]))
    p = -np.diff(np.cumprod(1 - stop, axis=1), prepend=1, append=0)
    assert_every_engine_matches(model, values, np.log(p[frame.index, frame.grade]), tmp_path)
    np.testing.assert_allclose(predict_at(model, values), p)


def test_category_specific_effects_do_not_depend_on_the_origin_and_survive_saving(tmp_path):
    rng = np.random.default_rng(1)
    x = rng.normal(size=400)
    is_stopped = rng.random((400, 2)) < special.expit([-0.7, 0.2] - np.outer(x, [1, -1]))
    frame = pd.DataFrame({"year": 2000 + x, "grade": np.where(is_stopped[:, 0], 0, 2 - is_stopped[:, 1])})
    fit = bf.fit("grade ~ cs(year)", frame, family="sratio", seed=1)
    assert_recovers(fit, {"cs1_year": 1, "cs2_year": -1})
    fit.save(tmp_path / "cs.fit")
    assert bf.load(tmp_path / "cs.fit").loo().elpd == pytest.approx(fit.loo().elpd)


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("grade ~ cs(x)", "cumulative", "sratio, cratio or acat"),
        ("y ~ cs(x)", "gaussian", "sratio, cratio or acat"),
        ("grade ~ x + cs(x)", "acat", "inside and outside"),
        ("grade ~ time:cs(x)", "acat", "by itself"),
        ("grade ~ x", "cs(acat, 3)", "plain ordinal family"),
    ],
)
def test_a_misplaced_cs_is_a_clear_error(formula, family, message):
    with pytest.raises(bf.BayesformError, match=message):
        bf.model(formula, simulate_table(), family=family)
