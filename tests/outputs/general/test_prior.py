import numpy as np
import pytest
from scipy import stats

import bayesform as bf
from bayesform.distributions.prior import DISTRIBUTIONS, read_prior
from bayesform.prediction.api import compute_prediction_draws
from bayesform.prediction.prior import compute_log_prior, sample_prior
from bayesform.prediction.prior_distributions import PROPER_PRIORS

EXAMPLES = [
    "Normal(1, 2)", "StudentT(4, 1, 2)", "Cauchy(1, 2)", "Laplace(1, 2)", "Logistic(1, 2)",
    "TruncatedNormal(1, 2, 0, 4)", "Uniform(1, 3)", "HalfNormal(2)", "HalfStudentT(4, 2)", "HalfCauchy(2)",
    "Exponential(2)", "Gamma(3, 2)", "InverseGamma(3, 2)", "LogNormal(1, 0.5)", "Weibull(3, 2)", "Beta(2, 5)",
]  # fmt: skip


def sample_draws(formula, rows, **settings):
    return sample_prior(bf.model(formula, rows, **settings).resolved, 4000, 1)


def test_every_proper_prior_has_a_distribution_and_an_example():
    assert set(PROPER_PRIORS) == set(DISTRIBUTIONS) - {
        "Flat",
        "HalfFlat",
        "LKJ",
        "Dirichlet",
        "Horseshoe",
        "R2D2",
    }
    assert {read_prior(text).name for text in EXAMPLES} <= set(PROPER_PRIORS)


@pytest.mark.parametrize("text", EXAMPLES)
def test_draws_and_densities_are_pymc_s(text, rows):
    import pymc as pm
    import pytensor

    prior = sample_draws("y ~ 0 + x", rows, priors={"x": text, "sigma": 1})
    specified, values = read_prior(text), np.sort(prior.samples["x"])
    with pytensor.config.change_flags(mode="FAST_COMPILE", cxx=""):
        expected = pm.logp(getattr(pm, specified.name).dist(**specified.arguments), prior.samples["x"]).eval()
    np.testing.assert_allclose(compute_log_prior(prior), expected, rtol=1e-5, atol=1e-6)
    # The density's integral between the deciles of the draws is 0.8.
    density = np.exp(expected[np.argsort(prior.samples["x"])])
    assert np.trapezoid(density[400:3600], values[400:3600]) == pytest.approx(0.8, abs=0.025)


def test_a_default_intercept_prior_is_on_the_average_row(rows):
    far = rows.assign(x=rows["x"] + 1000)
    prior = sample_draws("y ~ x", far)
    at_average = compute_prediction_draws(prior, {"x": [far["x"].mean()]})[1][0]
    assert (
        stats.kstest(at_average, stats.norm(*prior.model.parameters["Intercept"].priors[0].args).cdf)[1]
        > 0.001
    )
    specified = sample_draws("y ~ x", far, priors={"Intercept": "Normal(3, 1)"}).samples["Intercept"]
    assert stats.kstest(specified, stats.norm(3, 1).cdf).pvalue > 0.001


def test_group_priors_mean_what_they_say(rows):
    samples = sample_draws("y ~ (1|team)", rows, priors={"1|team": "Normal(5, HalfNormal(0.1))"}).samples
    standard = (samples["1|team"] - 5) / samples["1|team_sigma"][:, None]
    assert stats.kstest(standard.ravel(), "norm").pvalue > 0.001


def test_zero_sum(rows):
    effects = sample_draws("y ~ (1|team)", rows, zero_sum="team", priors={"1|team": "Normal(0, 2)"}).samples[
        "1|team"
    ]
    np.testing.assert_allclose(effects.sum(axis=1), 0, atol=1e-12)
    assert effects.var() == pytest.approx(4 * 7 / 8, rel=0.03)


def test_lkj_has_its_beta_marginals_and_ties_the_effects(rows):
    samples = sample_draws("y ~ (1 + x + z|team)", rows, correlate="team").samples
    for pair in samples["team_corr"].T:
        assert stats.kstest(pair, stats.beta(2.5, 2.5, -1, 2).cdf).pvalue > 0.001
    first, last = (samples[name] / samples[f"{name}_sigma"][:, None] for name in ("1|team", "z|team"))
    assert np.polyfit(samples["team_corr"][:, 1], (first * last).mean(axis=1), 1)[0] == pytest.approx(
        1, abs=0.06
    )


def test_thresholds_are_the_prior_restricted_to_rising_values(rows):
    priors = {"threshold": {"0": "Normal(0, 1)", "1": "Normal(1, 2)"}}
    actual = sample_draws(
        "grade ~ x", rows.assign(grade=rows["count"] % 3), family="cumulative", priors=priors
    )
    free = np.random.default_rng(0).normal([0, 1], [1, 2], (20_000, 2))
    for own, retained in zip(actual.samples["threshold"].T, free[free[:, 0] < free[:, 1]].T, strict=True):
        assert stats.ks_2samp(own, retained).pvalue > 0.001
    default = sample_draws("grade ~ x", rows.assign(grade=rows["count"] % 5), family="cumulative")
    assert compute_prediction_draws(default, rows.head(3))[1].min() >= 0


def test_simplexes(rows):
    steps = sample_draws("y ~ mo(grade)", rows.assign(grade=rows["count"] % 4)).samples["mo(grade)_simplex"]
    np.testing.assert_allclose(steps.sum(axis=1), 1)
    assert stats.kstest(steps[:, 0], stats.beta(1, 2).cdf).pvalue > 0.001


def test_a_gaussian_process_has_its_kernel(rows):
    term = "hsgp(z, m=40, c=4)"
    prior = sample_draws(f"y ~ 0 + {term}", rows, priors={f"{term}_sigma": 2, f"{term}_ell": 0.5})
    curve = compute_prediction_draws(prior, {"z": [1.75, 2.25]})[1]
    np.testing.assert_allclose(np.cov(curve), 4 * np.exp(-(1 - np.eye(2)) / 2), rtol=0.1)


def test_a_flat_prior_is_rejected_by_name(rows):
    with pytest.raises(bf.BayesformError, match="flat prior on x"):
        bf.model("y ~ x", rows, priors={"x": "Flat"}).prior_predict()


def test_prior_predictive_counts_survive_a_wide_prior(rows):
    model = bf.model("count ~ 1", rows, family="poisson", priors={"Intercept": "Normal(0, 30)"})
    counts = model.prior_predict_draws(rows.head(1), kind="response", seed=2).values.ravel()
    compute_log_means = model.prior_draws(seed=2)["Intercept"].values.ravel()
    np.testing.assert_allclose(
        np.log(counts[compute_log_means > 20]), compute_log_means[compute_log_means > 20], atol=1e-3
    )
