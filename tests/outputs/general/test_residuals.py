import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesform as bf
from bayesform.outputs.general.residuals import compute_residuals
from bayesform.plots.residuals import plot_residuals
from tests.outputs.support import build_posterior

ROW_COUNT = 3000


def simulate_case(name, rng, x):
    """The formula's left side, the family, the columns and the true values beside a slope of 0.5."""
    mean, size = np.exp(0.5 * x), len(x)
    match name:
        case "poisson":
            return "y", name, {"y": rng.poisson(mean)}, {}
        case "bernoulli":
            return "y", name, {"y": rng.random(size) < special.expit(0.5 * x)}, {}
        case "binomial":
            return "p(y, n)", name, {"y": rng.binomial(4, special.expit(0.5 * x)), "n": 4}, {}
        case "zero_inflated_poisson":
            return "y", name, {"y": rng.poisson(mean) * (rng.random(size) < 0.6)}, {"psi": 0.6}
        case "hurdle_gamma":
            return (
                "y",
                name,
                {"y": rng.gamma(4, mean / 4) * (rng.random(size) < 0.6)},
                {"psi": 0.6, "alpha": 4},
            )
        case "tweedie":
            y = rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2)
            return "y", name, {"y": y}, {"power": 1.5, "phi": 1}
        case "cumulative":
            return "y", name, {"y": np.digitize(rng.logistic(0.5 * x), [-1, 2])}, {"threshold": [-1, 2]}
        case "truncated":
            y = stats.truncnorm.rvs(-0.5 * x, np.inf, 0.5 * x, random_state=rng)
            return "truncated(y, lb=0)", "gaussian", {"y": y}, {}
    y = rng.exponential(mean)
    return "censored(y, event=seen)", "exponential", {"y": np.minimum(y, 1), "seen": y < 1}, {}


@pytest.mark.parametrize(
    "name",
    [
        "poisson", "bernoulli", "binomial", "zero_inflated_poisson", "hurdle_gamma", "tweedie", "cumulative",
        "truncated", "censored",
    ],
)  # fmt: skip
def test_residuals_are_standard_at_the_true_parameters(name):
    rng = np.random.default_rng(5)
    x = rng.normal(size=ROW_COUNT).round(1)
    left, family, columns, values = simulate_case(name, rng, x)
    frame = pd.DataFrame(columns | {"x": x})
    table = compute_residuals(
        build_posterior(bf.model(f"{left} ~ x", frame, family=family), values | {"x": 0.5})
    )
    assert stats.kstest(table["quantile"], "norm").pvalue > 0.01
    if name == "censored":
        assert table["pearson"].notna().equals(frame["seen"])
    else:
        assert (table["pearson"].mean(), table["pearson"].std()) == pytest.approx((0, 1), abs=0.06)


def test_gaussian_residuals_are_exact_in_both_far_tails():
    y = np.array([-60.0, -1, 0.5, 60])
    table = compute_residuals(build_posterior(bf.model("y ~ 1", {"y": y}), {"sigma": 2}))
    np.testing.assert_allclose(table[["response", "pearson", "quantile"]].T, [y, y / 2, y / 2])


def test_draws_are_each_draw_s_residual(gaussian, rows):
    errors = rows[["y"]].to_numpy() - gaussian.predict_draws().values.reshape(-1, len(rows)).T
    draws = gaussian.compute_residuals(return_draws=True)
    np.testing.assert_allclose(draws["pearson"], errors / gaussian.posterior.samples["sigma"], atol=1e-10)
    np.testing.assert_allclose(gaussian.compute_residuals()["response"], errors.mean(axis=1), atol=1e-10)


def test_the_plot_shows_a_missing_term(rows):
    posterior = build_posterior(bf.model("y ~ 1", rows), {"Intercept": rows["y"].mean()})
    medians = plot_residuals(posterior, against="x").panels[1].marks[-1].y[1]
    assert medians[0] < -0.3 and medians[-1] > 0.3
