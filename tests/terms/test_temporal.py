"""Random walks and autoregressions, against their covariance functions."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from bayesform.prediction.prior import sample_prior
from tests.terms.support import (
    assert_posterior_matches,
    assert_predictions_match,
    condition_normal,
    fit_quietly,
    integrate_posterior,
)

TIMES = np.array([0, 1, 2, 4, 5, 9, 10, 11, 14, 15, 16, 17, 20, 21, 23, 24, 25, 28, 29, 30], dtype=float)
SERIES = pd.DataFrame({"t": TIMES, "y": np.sin(TIMES / 4) * 2 + np.random.default_rng(0).normal(0, 0.3, 20)})


def test_walk_on_dates_forecasts_and_interpolates_as_brownian_motion(tmp_path):
    def build_dates(days):
        return pd.Timestamp("2024-02-20") + pd.to_timedelta(days, "D")

    priors = {"sigma": 0.3, "rw(day)_sigma": 0.5, "Intercept": "Normal(0, 3)"}
    fit = fit_quietly("y ~ rw(day)", SERIES.assign(day=build_dates(TIMES)), priors=priors)
    fit.save(tmp_path / "walk.bf")
    times = np.append(TIMES, [60, 7, 6, 31, 12.5])
    covariance = 9 + 0.25 * (1 + np.minimum.outer(times, times))
    predicted = bf.load(tmp_path / "walk.bf").predict({"day": build_dates(times)})
    assert_predictions_match(predicted, *condition_normal(covariance, SERIES.y, 0.3))
    earlier = fit.predict({"day": build_dates([0, -16])})["sd"] ** 2
    assert earlier[1] - earlier[0] == pytest.approx(0.25 * 16, rel=0.1)


@pytest.mark.parametrize(("day_count", "options"), [(20, {}), (8, {"date_format": "%d/%m/%Y"})])
def test_new_dates_keep_the_training_order_of_day_and_month(day_count, options):
    days = pd.date_range("2024-01-01", periods=day_count).strftime("%d/%m/%Y")
    fit = fit_quietly("y ~ rw(day)", SERIES[:day_count].assign(day=days), **options)
    written, iso = (fit.predict({"day": [day]}) for day in ("01/03/2024", "2024-03-01"))
    pd.testing.assert_frame_equal(written, iso)


def test_walk_scale_has_the_exact_posterior():
    priors = {"sigma": 0.3, "rw(t)_sigma": "HalfNormal(1)", "Intercept": "Normal(0, 3)"}
    moments = integrate_posterior(
        np.linspace(0.01, 2, 200)[:, None],
        lambda sigma: -(sigma**2) / 2,
        lambda sigma: 9 + sigma**2 * (1 + np.minimum.outer(TIMES, TIMES)) + 0.09 * np.eye(20),
        SERIES.y,
    )
    assert_posterior_matches(fit_quietly("y ~ rw(t)", SERIES, priors=priors), ["rw(t)_sigma"], *moments)


def test_second_order_forecast_continues_the_second_differences():
    priors = {"sigma": 0.3, "rw(t)_sigma": 0.2, "rw(t)_start_sigma": 3, "rw(t)_slope_sigma": 1}
    fit = fit_quietly("y ~ 0 + rw(t, order=2)", SERIES.assign(t=range(20)), priors=priors)
    scales = np.append([3, np.sqrt(1 + 0.04 * 19)], np.full(28, 0.2))
    loadings = np.maximum(np.subtract.outer(np.arange(30.0), np.arange(30) - 1), 0)
    loadings[:, 0] = 1
    mean, sd = condition_normal(loadings * scales**2 @ loadings.T, SERIES.y, 0.3)
    times = [3, 20, 22, 29]
    assert_predictions_match(fit.predict({"t": times}), mean[times], sd[times])
    between = fit.predict({"t": [8, 8.001, 8.5, 9]})["mean"].to_numpy()
    np.testing.assert_allclose(between[1:3], [between[0], between[[0, 3]].mean()], atol=0.04)


def test_paths_of_a_pair_start_freely_and_continue_for_absent_levels():
    rng = np.random.default_rng(1)
    sides = np.array([rng.choice(12, 2, replace=False) for _ in range(120)] + [[0, 1], [2, 12]])
    times = np.append(np.sort(rng.integers(0, 40, 120)), [50, 55]).astype(float)
    frame = pd.DataFrame({"a": sides[:, 0], "b": sides[:, 1], "t": times, "y": rng.normal(size=122)})
    covariance = np.zeros((122, 122))
    for level in range(13):
        signs = (sides == level) @ [1.0, -1.0]
        start = times[signs != 0].min()
        covariance += np.outer(signs, signs) * (1.5**2 + 0.04 * (np.minimum.outer(times, times) - start))
    priors = {"sigma": 0.5, "rw(t)_sigma": 0.2, "rw(t)_start_sigma": 1.5}
    fit = fit_quietly("y ~ 0 + rw(t, by=pair(a, b))", frame[:120], priors=priors)
    predicted = fit.predict(frame, new_levels="sample", confirm_new=True)
    assert_predictions_match(predicted, *condition_normal(covariance, frame.y[:120], 0.5))
    with pytest.raises(bf.BayesformError, match="has not seen"):
        fit.predict(frame)


@pytest.mark.parametrize(("scale", "rho"), [(1.0, -0.6), (np.linspace(1, 1.3, 20), 0.7)])
def test_autoregression_prior_is_stationary(scale, rho):
    times = TIMES * scale
    frame, priors = SERIES.assign(t=times, y=1), {"ar(t)_rho": rho, "ar(t)_sigma": 0.5}
    model = bf.model("y ~ ar(t)", frame, family="poisson", priors=priors)
    lags = np.abs(np.subtract.outer(times, times)) / np.median(np.diff(times))
    draws = sample_prior(model.resolved, 20_000).samples["ar(t)"]
    np.testing.assert_allclose(np.cov(draws.T), 0.25 / (1 - rho**2) * rho**lags, atol=0.025)


def test_autoregression_has_the_exact_posterior_and_forecast():
    def build_covariance(rho, times):
        return 0.36 / (1 - rho**2) * rho ** np.abs(np.subtract.outer(times, times))

    frame, priors = SERIES.assign(y=np.exp(SERIES.y)), {"sigma": 0.3, "ar(t)_sigma": 0.6}
    fit = fit_quietly("y ~ 0 + ar(t)", frame, family="lognormal", priors=priors)
    grid = np.linspace(-0.995, 0.995, 200)[:, None]
    moments = integrate_posterior(
        grid, lambda _: 0, lambda rho: build_covariance(rho, TIMES) + 0.09 * np.eye(20), SERIES.y
    )
    assert_posterior_matches(fit, ["ar(t)_rho"], *moments)
    fit = fit_quietly("y ~ 0 + ar(t)", frame, family="lognormal", priors=priors | {"ar(t)_rho": -0.7})
    times = np.append(TIMES, [-2, -1, 6, 7, 31, 32, 50])
    expected = condition_normal(build_covariance(-0.7, times), SERIES.y, 0.3)
    assert_predictions_match(fit.predict({"t": times}, kind="link"), *expected)
    rounded = fit.predict({"t": [4, 3.8, 4.1, 4.2, 31, 31.3]}, kind="link")["mean"]
    np.testing.assert_allclose(rounded, rounded[[0, 0, 0, 0, 4, 4]], atol=1e-6)


@pytest.mark.parametrize(("order", "start"), list(product([1, 2], ["0", "g"])))
def test_walk_innovations_scale_with_the_gap(order, start):
    frame = SERIES.assign(g=np.tile(["a", "b"], 10))
    model = bf.model(f"y ~ {start} + rw(t, by=g, order={order})", frame, priors={"rw(t)_sigma": 0.5})
    assert ("rw(t)_start_sigma" in model.resolved.parameters) == (start == "0")
    path, gaps = sample_prior(model.resolved, 10_000).samples["rw(t)"][:, 10:], np.diff(TIMES[1::2])
    steps = np.diff(path) if order == 1 else np.diff(np.diff(path) / gaps)
    variances = gaps if order == 1 else (gaps[1:] + gaps[:-1]) / 2
    np.testing.assert_allclose(
        np.cov((steps / np.sqrt(variances)).T), 0.25 * np.eye(len(variances)), atol=0.02
    )


def test_two_walks_on_one_time_keep_their_full_names():
    model = bf.model("y ~ rw(t) + rw(t, by=g)", SERIES.assign(g=np.tile(["a", "b"], 10)))
    assert {"rw(t)_sigma", "rw(t, by=g)_sigma"} <= set(model.resolved.parameters)
    with pytest.raises(bf.BayesformError, match=r"random walk.*to_pymc"):
        model.to_bambi()


@pytest.mark.parametrize(
    ("term", "message"),
    [("rw(t, order=3)", "1 or 2"), ("rw(t, by=t)", "single value"), ("rw(name)", "not dates")],
)
def test_invalid_walk_raises(term, message):
    with pytest.raises(bf.BayesformError, match=message):
        bf.model(f"y ~ {term}", SERIES.assign(name=np.tile(["a", "b"], 10)))
