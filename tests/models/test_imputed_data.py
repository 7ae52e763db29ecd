import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesform as bf
from bayesform.diagnostics.convergence import diagnose_convergence
from tests.models.support import evaluate_graph

RNG = np.random.default_rng(2)
X = RNG.normal(size=40)
NOISE = RNG.normal(size=40)
# The slopes are far apart, so that R-hat over all chains would fail.
FRAMES = [pd.DataFrame({"x": X, "y": slope * X + NOISE, "g": ["a", "b"] * 20}) for slope in (1, 2, 3)]
PRIORS = {"Intercept": 0, "x": "Normal(0, 1000)", "sigma": 1}


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    fitted = bf.model("y ~ x", FRAMES, priors=PRIORS).fit(seed=1)
    return bf.load(fitted.save(tmp_path_factory.mktemp("fit") / "fit.nc"))


def test_pooled_draws_are_the_mixture_of_the_posteriors(fit):
    slopes = np.array([X @ frame["y"] / (X @ X) for frame in FRAMES])
    row = fit.summary().loc["x"]
    assert row["mean"] == pytest.approx(slopes.mean(), abs=0.01)
    assert row["sd"] == pytest.approx(np.sqrt(slopes.var() + 1 / (X @ X)), rel=0.01)
    assert fit.converged and fit.posterior.shape == (12, 1000)


def test_a_failure_in_one_data_set_is_named(fit):
    draws = fit.trace.draws | {"x": fit.trace.draws["x"] + (np.arange(12) == 5)[:, None]}
    diagnostics = diagnose_convergence(fit.model.resolved, draws, fit.trace.stats["diverging"])
    assert [text.split(":")[0] for text in diagnostics.problems] == ["Imputation 2"]


def test_loaded_fit_keeps_every_data_set(fit):
    np.testing.assert_array_equal(fit.model.fit(seed=1).trace.draws["x"], fit.trace.draws["x"])


def compute_exact_loo(frame):
    precisions = X @ X - X**2
    slopes = (X @ frame["y"] - X * frame["y"]) / precisions
    return stats.norm.logpdf(frame["y"], slopes * X, np.sqrt(1 + X**2 / precisions))


def test_cross_validation_averages_over_the_data_sets():
    frames = [FRAMES[0], FRAMES[0].assign(y=X + 2 * NOISE)]
    fit = bf.fit("y ~ x", frames, priors=PRIORS, seed=1, cores=1)
    expected = np.mean([compute_exact_loo(frame) for frame in frames], axis=0)
    np.testing.assert_allclose(fit.loo().pointwise["elpd"], expected, atol=0.1)
    assert fit.kfold(4, cores=1).elpd == pytest.approx(expected.sum(), abs=5)


def test_each_chain_has_the_log_likelihood_of_its_data_set(fit):
    y = np.repeat([frame["y"] for frame in FRAMES], 4, axis=0)[:, None]
    expected = stats.norm.logpdf(y, fit.trace.draws["x"][..., None] * X)
    np.testing.assert_allclose(fit.to_arviz()["log_likelihood"]["y"], expected)


def test_pymc_model_holds_the_chosen_data_set(fit):
    graph = fit.model.to_pymc(imputation=2)
    np.testing.assert_allclose(evaluate_graph(graph.rvs_to_values[graph.observed_RVs[0]]), FRAMES[1]["y"])
    for number, message in [(None, "imputation=1"), (4, "from 1 to 3")]:
        with pytest.raises(bf.SpecError, match=message):
            fit.model.to_pymc(imputation=number)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (FRAMES[1].head(30), "30 rows"),
        (FRAMES[1].assign(g=["a", "c"] * 20), "level"),
        (FRAMES[1].assign(x=np.r_[np.nan, X[1:]]), "missing"),
    ],
)
def test_inconsistent_data_set_is_rejected(other, message):
    with pytest.raises(bf.BayesformError, match=f"(?s)imputation 2.*{message}"):
        bf.model("y ~ x + (1|g)", [FRAMES[0], other])
