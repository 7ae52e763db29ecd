import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesform as bf
from tests.models.densities import assert_export_matches, assert_log_likelihood

RNG = np.random.default_rng(8)
X, GROUP = RNG.normal(size=80), np.arange(80) % 8
Y = RNG.multivariate_normal([0, 1, 2], [[1, 0.6, -0.3], [0.6, 1, 0], [-0.3, 0, 1]], 80) + X[:, None]
COUNT = RNG.poisson(np.exp(0.5 * X))
ROWS = pd.DataFrame({"x": X, "z": X**2, "g": GROUP, "u": Y[:, 0], "v": Y[:, 1], "w": Y[:, 2], "count": COUNT})


def test_each_response_has_its_own_family_and_weights():
    def compute_expected(p):
        scale = np.exp(p["u_sigma_Intercept"] + p["u_sigma_x"] * X)
        first = stats.t.logpdf(Y[:, 0], p["u_nu"], p["u_Intercept"] + p["u_1|g"][GROUP], scale)
        return first + X**2 * stats.poisson.logpmf(COUNT, np.exp(p["count_Intercept"] + p["count_x"] * X))

    formula = ["u ~ (1|g)", "count | weights(z) ~ x", "u_sigma ~ x"]
    assert_log_likelihood(bf.model(formula, ROWS, family={"u": "t", "count": "poisson"}), compute_expected)


@pytest.mark.parametrize("family", ["gaussian", "t"])
def test_correlated_residuals_have_the_multivariate_density(family):
    def compute_expected(p):
        correlation = np.eye(3)
        correlation[np.triu_indices(3, 1)] = correlation[np.tril_indices(3, -1)] = p["residual_corr"]
        means = np.column_stack([p[f"{name}_Intercept"] + p[f"{name}_x"] * X for name in "uvw"])
        last = np.exp(p["w_sigma_Intercept"] + p["w_sigma_x"] * X)
        scales = np.column_stack(np.broadcast_arrays(p["u_sigma"], p["v_sigma"], last))
        if family == "t":
            reference = stats.multivariate_t(shape=correlation, df=p["nu"])
        else:
            reference = stats.multivariate_normal(cov=correlation)
        return reference.logpdf((Y - means) / scales) - np.log(scales).sum(axis=1)

    model = bf.model(["u ~ x", "v ~ x", "w ~ x", "sigma ~ x"], ROWS, family=family, residual_correlation=True)
    assert_log_likelihood(model, compute_expected)


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    fitted = bf.fit(["u ~ x + (1|p|g)", "v ~ x + (1|p|g)"], ROWS, residual_correlation=True, seed=1)
    return bf.load(fitted.save(tmp_path_factory.mktemp("fit") / "fit.nc"))


def test_residual_correlation_is_recovered(fit):
    row = fit.summary().loc["residual_corr[u, v]"]
    assert row["mean"] == pytest.approx(np.corrcoef((Y[:, :2] - X[:, None]).T)[0, 1], abs=0.06)


def test_outputs_run_for_each_response_or_jointly(fit):
    table, samples = fit.predict(ROWS.head(2)), fit.posterior.samples
    expected = samples["v_Intercept"] + samples["v_x"] * X[1] + samples["v_1|g"][:, 1]
    assert table.loc[("v", 1), "mean"] == pytest.approx(expected.mean())
    assert table.loc["v"].equals(fit.predict(ROWS.head(2), response="v"))
    assert fit.loo().elpd > fit.loo(response="u").elpd + fit.loo(response="v").elpd + 5
    with pytest.raises(bf.BayesformError, match="Unknown response 'w'"):
        fit.predict(response="w")
    with pytest.raises(bf.BayesformError, match=r"several responses.*to_pymc"):
        fit.model.to_bambi()


def test_simulated_responses_have_correlated_residuals(fit):
    new = ROWS.head(1)
    noise = fit.predict_draws(new, kind="response") - fit.predict_draws(new)
    actual = np.corrcoef(noise["u"].values.ravel(), noise["v"].values.ravel())[0, 1]
    assert actual == pytest.approx(fit.posterior.samples["residual_corr"].mean(), abs=0.05)


def test_simulated_t_responses_share_their_scale():
    """Only then is the squared Mahalanobis distance an F variable."""
    priors = {
        "u_Intercept": 0,
        "v_Intercept": 0,
        "u_sigma": 1,
        "v_sigma": 1,
        "nu": 3,
        "residual_corr": "LKJ(1e6)",
    }
    model = bf.model("mvbind(u, v) ~ 1", ROWS, family="t", residual_correlation=True, priors=priors)
    draws = model.prior_predict_draws(ROWS.head(10), kind="response", draws=2000)
    distances = (draws["u"] ** 2 + draws["v"] ** 2).values.ravel()
    assert stats.kstest(distances / 2, stats.f(2, 3).cdf).pvalue > 0.001


def test_simulated_responses_are_independent_without_residual_correlation():
    model, new = bf.model(["u ~ 1", "v ~ 1"], ROWS, priors={"u_Intercept": 0, "v_Intercept": 0}), ROWS.head(1)
    draws = model.prior_predict_draws(new, kind="response", draws=2000)
    assert abs(stats.spearmanr(draws["u"].values.ravel(), draws["v"].values.ravel())[0]) < 0.08


@pytest.mark.parametrize(
    ("formula", "correlate", "expected"),
    [
        (["u ~ (x|p|g)", "sigma ~ (1|p|g)"], [], {"g_corr": ("1|g", "x|g", "sigma_1|g")}),
        (["u ~ (1|p|g) + (0 + x|g)", "v ~ (1|p|g)"], [], {"g_corr": ("u_1|g", "v_1|g")}),
        ("u ~ (1 + x|g) + (0 + z|g)", ["g"], {"g_corr": ("1|g", "x|g")}),
        ("u ~ (1 + x|g) + (0 + z + w|g)", ["g"], {"g_corr": ("1|g", "x|g"), "g_corr_2": ("z|g", "w|g")}),
    ],
)
def test_correlated_blocks(formula, correlate, expected):
    assert bf.model(formula, ROWS, correlate=correlate).resolved.correlations == expected


@pytest.mark.parametrize(
    ("formula", "settings", "message"),
    [
        (
            ["u ~ x", "count ~ x"],
            {"family": {"count": "poisson"}, "residual_correlation": True},
            "needs gaussian",
        ),
        ("mvbind(u, v) ~ x", {"family": {"v": "t"}, "residual_correlation": True}, "t ones alone"),
        (["mvbind(u, v) ~ x", "nu ~ x"], {"family": "t", "residual_correlation": True}, "share one nu"),
        ("u ~ x", {"residual_correlation": True}, "needs several responses"),
        (["u ~ x", "v ~ x"], {"family": {"vv": "t"}}, "response in `family`"),
        (["u ~ x", "u ~ z"], {}, "two formulas"),
        (["u ~ x", "sigam ~ z"], {}, "Did you mean 'sigma'"),
        (["u ~ (1|p|g)", "v ~ (1|q|g)"], {}, "nothing to correlate"),
    ],
)
def test_invalid_model_is_rejected(formula, settings, message):
    with pytest.raises(bf.BayesformError, match=message):
        bf.model(formula, ROWS, **settings)


def test_exported_script_has_the_same_density(tmp_path):
    formula = ["u ~ a * exp(b * x)", "a + b ~ 1", "v ~ x"]
    priors = {"u_a": "Normal(1, 1)", "u_b": "Normal(0, 1)"}
    model = bf.model(formula, ROWS, nonlinear=True, residual_correlation=True, priors=priors)
    assert_export_matches(model, tmp_path)


def test_comparison_prefers_correlated_residuals(fit):
    table = bf.compare({"joint": fit, "independent": bf.fit(["v ~ x", "u ~ x"], ROWS, seed=1)})
    assert table.loc["joint", "elpd"] > table.loc["independent", "elpd"] + 5
    with pytest.raises(bf.BayesformError):
        bf.compare({"joint": fit, "one": bf.fit("u ~ x", ROWS, seed=1)})


def test_mvbind_repeats_the_formulas_for_each_response():
    actual = bf.model(["mvbind(u, v) | weights(z) ~ x + (1|p|g)", "sigma ~ z"], ROWS)
    expected = bf.model(
        ["weighted(u, z) ~ x + (1|p|g)", "sigma ~ z", "weighted(v, z) ~ x + (1|p|g)", "sigma ~ z"], ROWS
    )
    assert actual.resolved.likelihoods == expected.resolved.likelihoods
    assert actual.resolved.correlations == {"g_corr": ("u_1|g", "v_1|g")}
