"""Each kind of check must pass a right model and fail a wrong one."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesform as bf
from bayesform.outputs.drawing.chart import INK, PALE, Area, Dots
from bayesform.plots.kaplan_meier import evaluate_kaplan_meier
from bayesform.plots.predictive import plot_predictive_check

ROWS = 1500


def compute_coverage(panel):
    """Of the observed values, the share within the replicated range."""
    (observed,), (ranges,) = ([mark for mark in panel.marks if mark.color == each] for each in (INK, PALE))
    if isinstance(ranges, Area):
        lower, upper = np.split(ranges.y, 2)
        values, upper = observed.y, upper[::-1]
    else:
        is_sideways = ranges.x.shape[1] == 2
        values, (lower, upper) = (observed.x, ranges.x.T) if is_sideways else (observed.y, ranges.y.T)
    return np.mean((lower - 1e-9 <= values) & (values <= upper + 1e-9))


CASES = {
    "gaussian": (lambda r, eta: r.normal(eta), {"sigma": 1}, "Distribution"),
    "gamma": (lambda r, eta: r.gamma(0.8, np.exp(eta) / 0.8), {"alpha": 0.8}, "Distribution"),
    "poisson": (lambda r, eta: r.poisson(np.exp(eta)), {}, "How often"),
    "negativebinomial": (
        lambda r, eta: r.negative_binomial(0.1, 0.1 / (0.1 + np.exp(eta))),
        {"alpha": 0.1},
        "",
    ),
    "bernoulli": (lambda r, eta: r.binomial(1, special.expit(eta)), {}, "Calibration"),
    "hurdle_gamma": (
        lambda r, eta: r.gamma(2, np.exp(eta) / 2) * r.binomial(1, 0.6, ROWS),
        {"alpha": 2, "psi": 0.6},
        "Distribution above zero",
    ),
}


@pytest.fixture
def x():
    return np.random.default_rng(2).uniform(-1, 1, ROWS)


@pytest.mark.parametrize("family", CASES)
def test_the_check_tells_a_right_model_from_a_wrong_one(build_posterior_at, x, family):
    simulate, extra, title = CASES[family]
    data = pd.DataFrame({"x": x, "y": simulate(np.random.default_rng(3), 0.5 + x)})

    def inside(intercept):
        posterior = build_posterior_at("y ~ x", data, {"Intercept": intercept, "x": 1} | extra, family=family)
        panels = plot_predictive_check(posterior).panels
        assert any(panel.title.startswith(title) for panel in panels)
        return [compute_coverage(panel) for panel in panels if not panel.title.startswith("Share")]

    assert min(inside(0.5)) >= 0.6
    assert min(inside(1.8)) < 0.4


def test_categories_show_the_observed_fractions(build_posterior_at, x):
    y = np.digitize(x + np.random.default_rng(3).logistic(size=ROWS), [-1, 1])
    data, values = pd.DataFrame({"x": x, "y": y}), {"x": 1, "threshold": [-1, 1]}
    shares, calibration = plot_predictive_check(
        build_posterior_at("y ~ x", data, values, family="cumulative")
    ).panels
    (dots,) = (mark for mark in shares.marks if isinstance(mark, Dots))
    assert dots.x == pytest.approx(np.bincount(y) / ROWS)
    assert compute_coverage(shares) > 0.6 and compute_coverage(calibration) > 0.6


def test_censoring_is_not_mistaken_for_misfit(build_posterior_at, x):
    rng = np.random.default_rng(3)
    time, end = rng.exponential(np.exp(x)), rng.uniform(0, 3, ROWS)
    data = pd.DataFrame({"x": x, "t": np.minimum(time, end), "s": np.where(time > end, "right", "none")})
    posterior = build_posterior_at("censored(t, s) ~ x", data, {"Intercept": 0, "x": 1}, family="exponential")
    (panel,) = plot_predictive_check(posterior).panels
    assert compute_coverage(panel) > 0.6


def test_kaplan_meier_matches_scipy_with_ties_and_weights():
    rng = np.random.default_rng(1)
    y, is_event, weights = rng.integers(1, 20, 100), rng.random(100) < 0.6, rng.integers(0, 4, 100)
    copies = stats.CensoredData.right_censored(np.repeat(y, weights), np.repeat(~is_event, weights))
    grid = np.linspace(0, 20, 41)
    assert evaluate_kaplan_meier(y, is_event, weights, grid) == pytest.approx(
        stats.ecdf(copies).sf.evaluate(grid)
    )


def test_pooling_is_not_mistaken_for_misfit():
    rng = np.random.default_rng(4)
    group = np.repeat(np.arange(300), 5)
    data = pd.DataFrame({"g": group, "y": rng.normal(rng.normal(0, 0.5, 300)[group])})
    assert (
        compute_coverage(plot_predictive_check(bf.fit("y ~ (1|g)", data, seed=1).posterior).panels[-1]) >= 0.8
    )
