import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesform as bf
from tests.models.densities import assert_export_matches, assert_log_likelihood

RNG = np.random.default_rng(11)
Z = RNG.normal(size=120)
X = RNG.normal(Z)
Y = RNG.normal(1 + 2 * X)
ERROR = RNG.uniform(0.2, 0.5, 120)
MEASURED = RNG.normal(X, ERROR)
IS_MISSING = Y > 2.5
ROWS = pd.DataFrame({"z": Z, "y": Y, "x": np.where(IS_MISSING, np.nan, X), "w": MEASURED, "s": ERROR})
IMPUTATION = ["y ~ mi(x)", "mi(x) ~ z"]


@pytest.mark.parametrize("family", ["gaussian", "lognormal"])
def test_density_with_a_missing_predictor(family):
    recorded = X if family == "gaussian" else np.exp(X / 3)

    def compute_densities(p):
        x = recorded.copy()
        x[IS_MISSING] = p["x_missing"]
        mean = p["y_Intercept"] + p["y_z"] * Z + (p["y_mi(x)"] + p["y_mi(x):z"] * Z) * x
        location = p["x_Intercept"] + p["x_z"] * Z
        if family == "gaussian":
            return stats.norm.logpdf(Y, mean, p["y_sigma"]), stats.norm.logpdf(x, location, p["x_sigma"])
        return stats.norm.logpdf(Y, mean, p["y_sigma"]), stats.lognorm.logpdf(
            x, p["x_sigma"], 0, np.exp(location)
        )

    rows = ROWS.assign(x=np.where(IS_MISSING, np.nan, recorded))
    assert_log_likelihood(
        bf.model(["y ~ mi(x) * z", "x | mi() ~ z"], rows, family={"x": family}),
        lambda p: compute_densities(p)[0] + compute_densities(p)[1] * ~IS_MISSING,
        compute_latent=lambda p: compute_densities(p)[1][IS_MISSING].sum(),
    )


def test_density_with_measurement_error():
    assert_log_likelihood(
        bf.model("y ~ me(w, s) + offset(z)", ROWS),
        lambda p: stats.norm.logpdf(Y, p["Intercept"] + p["me(w, s)"] * p["w_true"] + Z, p["sigma"]),
        compute_latent=lambda p: stats.norm.logpdf(MEASURED, p["w_true"], ERROR).sum(),
    )


def test_latent_values_in_functions_offsets_and_other_formulas():
    def compute_expected(p):
        true = p["w_true"]
        mean = p["Intercept"] + p["center(me(w, s))"] * (true - MEASURED.mean()) + true / 2
        mean += p["I(me(w, s) ** 2 * z)"] * true**2 * Z
        return stats.norm.logpdf(Y, mean, np.exp(p["sigma_Intercept"] + p["sigma_me(w, s)"] * true))

    formula = ["y ~ center(me(w, s)) + I(me(w, s)**2 * z) + offset(me(w, s) / 2)", "sigma ~ me(w, s)"]
    assert_log_likelihood(
        bf.model(formula, ROWS),
        compute_expected,
        compute_latent=lambda p: stats.norm.logpdf(MEASURED, p["w_true"], ERROR).sum(),
    )


def test_missing_values_in_a_nonlinear_formula():
    def compute_densities(p):
        x = np.exp(X / 3)
        x[IS_MISSING] = p["x_missing"]
        mean = (p["y_a_Intercept"] + p["y_a_log(mi(x))"] * np.log(x)) * x ** p["y_b_Intercept"] + Z
        own = stats.lognorm.logpdf(x, p["x_sigma"], 0, np.exp(p["x_Intercept"]))
        return stats.norm.logpdf(Y, mean, p["y_sigma"]) + own * ~IS_MISSING, own[IS_MISSING].sum()

    model = bf.model(
        ["y ~ a * mi(x)^b + z", "a ~ log(mi(x))", "b ~ 1", "mi(x) ~ 1"],
        ROWS.assign(x=np.exp(ROWS["x"] / 3)),
        family={"x": "lognormal"},
        nonlinear=True,
        priors=dict.fromkeys(["y_a", "y_b"], "Normal(1, 1)"),
    )
    assert_log_likelihood(
        model, lambda p: compute_densities(p)[0], compute_latent=lambda p: compute_densities(p)[1]
    )


def test_density_with_gaps_and_measurement_error(tmp_path):
    def compute_expected(p):
        outcome = stats.norm.logpdf(Y, p["y_Intercept"] + p["y_mi(x)"] * p["x_true"], p["y_sigma"])
        return outcome + stats.norm.logpdf(X, p["x_true"], ERROR) * ~IS_MISSING

    def compute_latent(p):
        return stats.norm.logpdf(p["x_true"], p["x_Intercept"] + p["x_z"] * Z, p["x_sigma"]).sum()

    model = bf.model(["y ~ mi(x)", "x | mi(s) ~ z"], ROWS.assign(s=np.where(IS_MISSING, np.nan, ERROR)))
    assert_log_likelihood(model, compute_expected, compute_latent=compute_latent)
    assert_export_matches(model, tmp_path)


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    return bf.load(bf.fit(IMPUTATION, ROWS, seed=1).save(tmp_path_factory.mktemp("fit") / "fit.nc"))


def test_imputed_values_match_gaussian_conditioning(fit):
    p = {name: values[:, None] for name, values in fit.posterior.samples.items()}
    precision = p["x_sigma"] ** -2 + (p["y_mi(x)"] / p["y_sigma"]) ** 2
    prior_part = (p["x_Intercept"] + p["x_z"] * Z) / p["x_sigma"] ** 2
    means = (prior_part + p["y_mi(x)"] * (Y - p["y_Intercept"]) / p["y_sigma"] ** 2) / precision
    actual = fit.posterior.samples["x_missing"].mean(axis=0)
    np.testing.assert_allclose(actual, means.mean(axis=0)[IS_MISSING], atol=0.04)
    assert np.isnan(fit.idata["observed_data"]["x"].values).tolist() == IS_MISSING.tolist()


def test_fitted_rows_use_their_own_imputed_values(fit):
    p = fit.posterior.samples
    expected = p["y_Intercept"][:, None] + p["y_mi(x)"][:, None] * p["x_missing"]
    np.testing.assert_allclose(fit.predict(response="y")["mean"][IS_MISSING], expected.mean(axis=0))
    new = fit.predict(pd.DataFrame({"x": [2.0]}), response="y")
    assert new["mean"].item() == pytest.approx((p["y_Intercept"] + 2 * p["y_mi(x)"]).mean())


def test_prior_draws_of_missing_values_follow_their_formula():
    draws = bf.model(IMPUTATION, ROWS, priors={"x_Intercept": 3, "x_z": 2, "x_sigma": 0.1}).prior_draws()
    np.testing.assert_allclose(draws["x_missing"].values[0].mean(axis=0), 3 + 2 * Z[IS_MISSING], atol=0.02)


def test_prior_predictions_read_the_drawn_values():
    priors = {"x_Intercept": 3, "x_z": 2, "x_sigma": 0.1, "y_Intercept": 0, "y_mi(x)": 10}
    means = bf.model(IMPUTATION, ROWS, priors=priors).prior_predict().loc["y", "mean"]
    np.testing.assert_allclose(means, 10 * np.where(IS_MISSING, 3 + 2 * Z, X), atol=0.2)


def test_row_level_draws_are_not_saved_without_data(fit, tmp_path):
    with pytest.raises(bf.BayesformError, match="x_missing"):
        fit.save(tmp_path / "fit.nc", include_data=False)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ mi(x)", "formula of its own"),
        (["y ~ x", "mi(x) ~ z"], r"write mi\(x\)"),
        (["y ~ poly(mi(x), 2)", "mi(x) ~ z"], "cannot stand here"),
        ("y ~ s(me(w, s))", "cannot stand here"),
        ("y ~ I(me(w, s) > 0)", "cannot stand there"),
        (["y ~ me(w, s)", "sigma ~ me(w, 0.2)"], "two different standard deviations"),
        (["y ~ mi(x, s)", "mi(x) ~ z"], "too many arguments"),
        (["y ~ mi(x)", "mi(x, z) ~ 1"], "not positive"),
        (["mi(y) ~ mi(x)", "mi(x) ~ mi(y)"], "cycle"),
        ("y ~ me(w, z)", "not positive"),
        ("y ~ me(w)", "lacks its 'sd'"),
    ],
)
def test_invalid_formula_is_rejected(formula, message):
    with pytest.raises(bf.BayesformError, match=message):
        bf.model(formula, ROWS.assign(y=np.r_[np.nan, Y[1:]]) if message == "cycle" else ROWS)


def test_exported_script_has_the_same_density(tmp_path):
    model = bf.model(["y ~ mi(x) + me(w, s)", "mi(x) ~ z"], ROWS)
    assert_export_matches(model, tmp_path)


def test_effects_of_an_imputed_predictor(fit):
    slope = fit.slopes("x", response="y")["mean"].item()
    assert slope == pytest.approx(fit.posterior.samples["y_mi(x)"].mean(), rel=1e-5)


def compute_predictive_densities(fit, rows, **options):
    return special.logsumexp(fit.log_likelihood(rows, **options).values, axis=(0, 1), b=1 / 4000)


def test_gap_in_a_new_row_is_integrated_out(fit):
    new = pd.DataFrame({"z": [0.5, -1, 0], "y": [3, -2, 1.0], "x": [np.nan, np.nan, 0.2]})
    p = {name: values[:, None] for name, values in fit.posterior.samples.items()}
    mean = p["y_Intercept"] + p["y_mi(x)"] * (p["x_Intercept"] + p["x_z"] * new["z"].to_numpy())
    expected = stats.norm.pdf(new["y"], mean, np.hypot(p["y_sigma"], p["y_mi(x)"] * p["x_sigma"])).mean(
        axis=0
    )
    for rows, options in [(new, {}), (new.head(2), {}), (new, {"response": "y"})]:
        actual = compute_predictive_densities(fit, rows, **options)
        np.testing.assert_allclose(actual[:2], np.log(expected[:2]), atol=0.06)
    assert np.isfinite(fit.kfold(2, cores=1).elpd)
    with pytest.raises(bf.DataError, match="'x' is not finite"):
        fit.predict(new, response="y")


def test_true_value_of_a_new_row_is_integrated_out():
    fit = bf.fit("y ~ me(w, s)", ROWS.head(50), seed=1)
    new = pd.DataFrame({"w": [2.0, -1], "s": [1.5, 0.3], "y": [2, -1.5]})
    p = {name: values[:, None] for name, values in fit.posterior.samples.items()}
    reliability = p["w_true_sigma"] ** 2 / (p["w_true_sigma"] ** 2 + new["s"].to_numpy() ** 2)
    true_mean = p["w_true_mu"] + reliability * (new["w"].to_numpy() - p["w_true_mu"])
    sd = np.hypot(p["sigma"], p["me(w, s)"] * np.sqrt(reliability) * new["s"].to_numpy())
    expected = np.log(stats.norm.pdf(new["y"], p["Intercept"] + p["me(w, s)"] * true_mean, sd).mean(axis=0))
    np.testing.assert_allclose(compute_predictive_densities(fit, new), expected, atol=0.06)
    assert fit.score(new).loc["log_score", "value"] == pytest.approx(expected.mean(), abs=0.06)


def test_counts_with_few_noisy_predictors_converge():
    rng = np.random.default_rng(1)
    x = rng.normal(size=40)
    z = rng.normal(0.5 * x, 0.6)
    rows = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(1 + 0.5 * z))})
    rows["z"] = np.where(rng.random(40) < 0.2, np.nan, rng.normal(z, 0.2))
    assert bf.fit(["y ~ mi(z)", "mi(z, 0.2) ~ x"], rows, family={"y": "poisson"}, seed=1).converged
