import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesform as bf
from tests.models.densities import assert_log_likelihood

RNG = np.random.default_rng(5)
X, GROUP = RNG.choice([0.0, 0.5, 1.0, 2.0, 4.0], 60), np.arange(60) % 6
Y = RNG.normal((5 + 0.3 * GROUP) * np.exp(-0.7 * X), 0.3)
ROWS = pd.DataFrame({"x": X, "g": GROUP, "y": Y, "hit": Y > 2, "arm": np.where(GROUP < 3, "a", "b")})
DECAY = ["y ~ a * exp(b * x)", "a ~ 1 + (1|g)", "b ~ 1"]
DECAY_PRIORS = {"a": "Normal(5, 2)", "b_Intercept": "Normal(0, 1)"}


def build_model(formula, priors, **settings):
    return bf.model(formula, ROWS, nonlinear=True, priors=priors, **settings)


def test_decay_with_group_effects():
    def compute_expected(p):
        mean = (p["a_Intercept"] + p["a_1|g"][GROUP]) * np.exp(p["b_Intercept"] * X)
        return stats.norm.logpdf(Y, mean, np.exp(p["sigma_Intercept"] + p["sigma_x"] * X))

    assert_log_likelihood(build_model([*DECAY, "sigma ~ x"], DECAY_PRIORS), compute_expected)


@pytest.mark.parametrize("curve", ["x^h / (k^h + x^h)", "1 / (1 + (k / x)^h)", "1 - 1 / (1 + (x / k)^h)"])
def test_power_of_a_zero_dose(curve):
    def compute_expected(p):
        top, k, h = (p[f"{name}_Intercept"] for name in ("top", "k", "h"))
        return stats.norm.logpdf(Y, top * X**h / (k**h + X**h), p["sigma"])

    priors = {"top": "Normal(3, 1)", "k": "LogNormal(0, 1)", "h": "Gamma(8, 4)"}
    model = build_model([f"y ~ top * ({curve})", "top + k + h ~ 1"], priors)
    assert_log_likelihood(model, compute_expected, with_pymc=curve.startswith("x"))


def test_guessing_parameter_with_a_condition_on_text():
    def compute_expected(p):
        floor = np.where(GROUP < 3, p["c_Intercept"], 0.1)
        probability = floor + (1 - floor) * special.expit(p["eta_Intercept"] + p["eta_x"] * X)
        return stats.bernoulli.logpmf(Y > 2, probability)

    floor = "where(arm == 'a', c, 0.1)"
    formula = [f"hit ~ {floor} + (1 - {floor}) * inv_logit(eta)", "eta ~ x", "c ~ 1"]
    model = build_model(
        formula, {"eta": "Normal(0, 2)", "c": "Beta(2, 8)"}, family="bernoulli", link="identity"
    )
    assert_log_likelihood(model, compute_expected)


def test_expression_is_on_the_link_scale_of_an_ordinal_family():
    grade = np.digitize(Y, [1, 3])

    def compute_expected(p):
        eta = p["a_Intercept"] * np.exp(p["b_Intercept"] * X)
        cdf = special.expit(np.r_[-np.inf, p["threshold"], np.inf] - eta[:, None])
        return np.log(np.diff(cdf)[np.arange(60), grade])

    model = bf.model(
        ["y ~ a * exp(b * x)", "a + b ~ 1"],
        ROWS.assign(y=grade),
        family="cumulative",
        nonlinear=True,
        priors=DECAY_PRIORS,
    )
    assert_log_likelihood(model, compute_expected, with_pymc=False)


def test_saved_fit_predicts_the_expression(tmp_path):
    fit = bf.load(build_model(DECAY, DECAY_PRIORS).fit(seed=1).save(tmp_path / "fit.nc"))
    samples, new = fit.posterior.samples, pd.DataFrame({"x": [3.0], "g": [2]})
    decay = np.exp(3 * samples["b_Intercept"])
    expected = (samples["a_Intercept"] + samples["a_1|g"][:, 2]) * decay
    np.testing.assert_allclose(fit.predict_draws(new).values.ravel(), expected)
    np.testing.assert_allclose(
        fit.predict_draws(new[["x"]], groups=False).values.ravel(), samples["a_Intercept"] * decay
    )
    assert fit.converged and not fit.sampling.retries
    assert samples["b_Intercept"].mean() == pytest.approx(-0.7, abs=0.06)
    with pytest.raises(bf.BayesformError, match=r"non-linear formula.*to_pymc"):
        fit.model.to_bambi()


def test_default_group_scale_follows_the_intercept_prior():
    priors = build_model(DECAY, DECAY_PRIORS | {"a": "Normal(5000, 1000)"}).priors
    assert priors.loc["a_1|g_sigma", "prior"] == "HalfNormal(5000)"


@pytest.mark.parametrize(
    ("formula", "priors", "message"),
    [
        (DECAY, {"a": "Normal(5, 2)"}, "No default prior is safe .* b_Intercept"),
        (DECAY, DECAY_PRIORS | {"a": "Flat()"}, "flat prior on a_Intercept"),
        (DECAY, DECAY_PRIORS | {"sigma": "sandwich"}, "with a linear formula"),
        (["y ~ a * x", "a ~ 0 + (1|g)"], {}, r"a_1\|g_sigma"),
        (["y ~ a * exp(b * x)", "a ~ 1"], {}, "column 'b'"),
        (["y ~ a * exp(x)"], {}, "needs a formula"),
        (["y ~ a * x", "a ~ 1", "c ~ 1"], {}, "'c'"),
        (["y ~ sigma * x", "sigma ~ 1"], {}, "another name"),
        (["y ~ a * arm", "a ~ 1"], {"a": "Normal(0, 1)"}, "not a number"),
        (["y ~ scale(a)", "a ~ 1"], {}, "function in the non-linear formula"),
    ],
)
def test_invalid_model_is_rejected(formula, priors, message):
    with pytest.raises(bf.BayesformError, match=message):
        build_model(formula, priors)


def test_nested_expressions_and_a_nonlinear_scale():
    def compute_expected(p):
        mean = (p["a_Intercept"] + p["a_1|g"][GROUP]) * np.exp(-np.exp(p["k_Intercept"]) * X)
        return stats.norm.logpdf(Y, mean, np.exp(p["c_Intercept"]) * mean ** p["d_Intercept"])

    formula = ["y ~ f", "f ~ a * exp(-b * x)", "b ~ exp(k)", "a ~ (1|g)", "sigma ~ c + d * log(f)"]
    priors = dict.fromkeys("kcd", "Normal(0, 1)") | {"a": "Normal(5, 1)"}
    assert_log_likelihood(build_model([*formula, "k + c + d ~ 1"], priors), compute_expected)


def test_nonlinear_scale_beside_a_linear_mean():
    def compute_expected(p):
        scale = np.sqrt(p["c_Intercept"] ** 2 + (p["d_Intercept"] * X) ** 2)
        return stats.norm.logpdf(Y, p["Intercept"] + p["x"] * X, scale)

    formula = ["y ~ x", "sigma ~ log(c^2 + (d * x)^2) / 2", "c + d ~ 1"]
    model = build_model(formula, dict.fromkeys("cd", "HalfNormal(1)"))
    assert_log_likelihood(model, compute_expected, with_pymc=False)


def test_cycle_of_expressions_is_rejected():
    with pytest.raises(bf.FormulaError, match="cycle"):
        build_model(["y ~ a * x", "a ~ exp(b)", "b ~ 2 * a"], {})
