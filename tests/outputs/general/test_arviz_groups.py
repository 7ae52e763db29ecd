import numpy as np
import pandas as pd
import pytest
from arviz_stats import bayesian_r2, psense_summary
from scipy import stats

import bayesform as bf


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(2)
    frame = pd.DataFrame({"x": rng.normal(size=60), "g": rng.choice(list("abcde"), 60)}, range(100, 160))
    return frame.assign(y=2 * frame.x + rng.normal(size=60), mean=rng.normal(size=60))


def build_tree(*args, **keywords):
    fit = bf.fit(*args, seed=1, **keywords)
    return fit, fit.to_arviz()


def test_the_groups_match_scipy_and_serve_arviz(data):
    fit, tree = build_tree("y ~ x + (1|g)", data, priors={"x": "Normal(1, 0.2)"})
    draws = tree["posterior"]
    np.testing.assert_allclose(tree["log_prior"]["x"], stats.norm.logpdf(draws["x"], 1, 0.2))
    assert stats.kstest(tree["prior"]["x"].values.ravel(), stats.norm(1, 0.2).cdf).pvalue > 0.01
    effects = draws["1|g"].values[..., data.g.map("abcde".index)]
    mean = draws["Intercept"].values[..., None] + draws["x"].values[..., None] * data.x.values + effects
    np.testing.assert_allclose(draws["mu"], mean, atol=1e-10)
    expected = mean.var(axis=-1, ddof=1) / (mean.var(axis=-1, ddof=1) + draws["sigma"].values ** 2)
    assert bayesian_r2(tree, "mean", "sigma", summary=False).mean() == pytest.approx(
        expected.mean(), abs=0.01
    )
    actual = psense_summary(tree, var_names=["x"]).loc["x", "prior"]
    assert actual == pytest.approx(fit.sensitivity().loc["x", "prior"], rel=0.05)
    assert "1|g" not in tree["log_prior"] and "mu" not in fit.idata["posterior"]


def test_a_flat_prior_has_no_draws_and_a_coefficient_named_mean_is_retained(data):
    fit, tree = build_tree("y ~ mean", data, priors={"mean": "Flat"})
    assert "prior" not in tree.children
    assert np.array_equal(tree["posterior"]["mean"], fit.posterior.draws["mean"])
    assert tree["posterior"]["`mean`"].shape == (4, 1000, 60)


def test_the_mean_of_a_categorical_response_is_a_probability_for_each_level(data):
    _, tree = build_tree("g ~ x", data, family="categorical")
    np.testing.assert_allclose(tree["posterior"]["mean"].sum("g_dim"), 1)
    assert tree["posterior_predictive"]["g"].attrs["levels"] == list("abcde")
