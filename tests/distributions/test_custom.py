"""Custom families, against SciPy's versions of the same distributions."""

import runpy

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesform as bf
from bayesform.distributions.families import get_family
from bayesform.spec.schema import CustomFamily
from tests.distributions.test_conformance import (
    assert_gradient_matches,
    assert_kernel_matches,
    evaluate_graph,
)
from tests.models.support import assert_recovers, compute_log_likelihood_at, predict_at, sample_point

GUMBEL = {
    "support": "real",
    "parameters": {"mu": "identity", "beta": "log"},
    "log_density": "-(y - mu) / beta - exp(-(y - mu) / beta) - log(beta)",
}
WEIBULL = {
    "support": "positive",
    "parameters": {"lambda": "log", "k": "log"},
    "log_density": "log(k / lambda) + (k - 1) * log(y / lambda) - (y / lambda)**k",
}
LOG_LOGISTIC = WEIBULL | {
    "log_density": "log(k / lambda) + (k - 1) * log(y / lambda) - 2 * log(1 + (y / lambda)**k)"
}
BETA = {
    "support": "unit",
    "parameters": {"a": "log", "b": "log"},
    "log_density": "(a - 1) * log(y) + (b - 1) * log(1 - y) - log_beta(a, b)",
}
POISSON = {"support": "count", "parameters": {"mu": "log"}, "log_density": "y * log(mu) - mu - lgamma(y + 1)"}
GEOMETRIC = POISSON | {"log_density": "y * log(mu) - (y + 1) * log1p(mu)"}


def build_family(definition):
    return get_family("custom", custom_families={"custom": CustomFamily(**definition)})


def simulate_gumbel(row_count, unit=1.0):
    rng = np.random.default_rng(3)
    x = rng.normal(size=row_count)
    return pd.DataFrame({"x": x, "y": unit * rng.gumbel(1 + 0.5 * x, 2)})


@pytest.mark.parametrize(
    ("definition", "parameters", "reference"),
    [
        (GUMBEL, {"mu": 1.0, "beta": 2.0}, stats.gumbel_r(1, 2)),
        (GUMBEL, {"mu": 1e6, "beta": 30.0}, stats.gumbel_r(1e6, 30)),
        (GUMBEL, {"mu": 0.0, "beta": 1e-5}, stats.gumbel_r(0, 1e-5)),
        (WEIBULL, {"lambda": 1e5, "k": 0.5}, stats.weibull_min(0.5, scale=1e5)),
        (WEIBULL, {"lambda": 1e-3, "k": 30.0}, stats.weibull_min(30, scale=1e-3)),
        (LOG_LOGISTIC, {"lambda": 300.0, "k": 12.0}, stats.fisk(12, scale=300)),
        (BETA, {"a": 300.0, "b": 40.0}, stats.beta(300, 40)),
        (POISSON, {"mu": 0.3}, stats.poisson(0.3)),
        (POISSON, {"mu": 1e5}, stats.poisson(1e5)),
        (GEOMETRIC, {"mu": 1e3}, stats.nbinom(1, 1 / 1001)),
    ],
)
def test_numerical_tails_mean_and_draws_hold_at_any_scale(definition, parameters, reference):
    distribution = build_family(definition).bind_parameters(**parameters)
    y = reference.ppf([1e-9, 0.05, 0.4, 0.6, 0.97, 1 - 1e-9])
    np.testing.assert_allclose(distribution.compute_property("log_cdf", y=y), reference.logcdf(y), atol=1e-4)
    np.testing.assert_allclose(
        distribution.compute_property("log_survival", y=y), reference.logsf(y), atol=1e-4
    )
    assert distribution.compute_mean() == pytest.approx(reference.mean(), abs=1e-3 * reference.std())
    draws = distribution.sample((4000,), np.random.default_rng(0))
    np.testing.assert_allclose((draws[:, None] <= y).mean(axis=0), reference.cdf(y), atol=0.03)


def test_a_bimodal_density_has_the_right_mean():
    mixture = "logaddexp(log(0.7) - (y - mu)**2 / 2, log(0.3) - (y - mu - 40)**2 / 2) - log(2 * pi) / 2"
    family = build_family(GUMBEL | {"parameters": {"mu": "identity"}, "log_density": mixture})
    np.testing.assert_allclose(family.mean(mu=np.array([0.0, 5.0])), [12, 17], rtol=1e-3)


@pytest.mark.parametrize(
    "extra", [{}, {"log_cdf": "-exp(-(y - mu) / beta)", "mean": "mu + 0.5772157 * beta"}]
)
def test_censored_likelihood_and_mean_in_prediction_and_export(extra, tmp_path):
    frame = simulate_gumbel(12).assign(status=["none", "left", "right"] * 4)
    model = bf.model("censored(y, status) ~ x", frame, family="g", custom_families={"g": GUMBEL | extra})
    values = sample_point(model, Intercept=1, x=0.5, beta=2)
    reference = stats.gumbel_r(1 + 0.5 * frame.x, 2)
    by_status = {"none": reference.logpdf, "left": reference.logcdf, "right": reference.logsf}
    expected = np.select([frame.status == key for key in by_status], [f(frame.y) for f in by_status.values()])
    np.testing.assert_allclose(compute_log_likelihood_at(model, values), expected, atol=1e-4)
    np.testing.assert_allclose(predict_at(model, values), reference.mean(), rtol=1e-5)
    exported, gradient = evaluate_graph(
        runpy.run_path(str(model.export(tmp_path / "m.py")))["model"], values, has_gradient=True
    )
    np.testing.assert_allclose(exported, expected, atol=1e-4)
    assert_gradient_matches(model, values, gradient, rtol=1e-4)
    assert_kernel_matches(model, values)


def test_a_fit_in_large_units_recovers_the_truth_and_survives_saving(tmp_path):
    frame = simulate_gumbel(200, unit=1e5)
    definition = GUMBEL | {"mean": "mu + 0.5772157 * beta"}
    fit = bf.fit("y ~ x", frame, family="gumbel", custom_families={"gumbel": definition}, seed=1)
    assert_recovers(fit, {"Intercept": 1e5, "x": 5e4, "beta": 2e5})
    fit.save(tmp_path / "gumbel.fit")
    loaded = bf.load(tmp_path / "gumbel.fit")
    pd.testing.assert_frame_equal(loaded.predict(frame[:3]), fit.predict(frame[:3]))
    assert loaded.loo().elpd == pytest.approx(fit.loo().elpd)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"log_density": "-(y - mu) / beta - exp(-(y - mu) / beta)"}, "integrates to .* not to 1"),
        ({"log_density": "-((y - mu) / beta)**2 / 2 - log(beta)"}, "integrates to 2.507"),
        ({"log_density": "(y - mu) / beta"}, "not to 1"),
        ({"log_density": "log(-beta) + y * mu"}, "integrates to 0"),
        ({"support": "positive"}, "over the positive support"),
        ({"mean": "mu"}, "`mean` gives"),
        ({"log_cdf": "-exp((y - mu) / beta)"}, "`log_cdf` gives"),
        ({"support": "reals"}, "real"),
        ({"parameters": {"mu": "identity", "beta": "exp"}}, "link for beta"),
        ({"parameters": {"mu": "identity", "beta": "log", "xi": "log"}}, "does not use"),
        ({"parameters": {"y": "identity"}}, "parameter named 'y'"),
        ({"log_density": "-(y - mu) / bta"}, "bta"),
        ({"log_density": "open(y) + mu + beta"}, "function"),
        ({"log_density": "exp(y, mu) + beta"}, "takes 1 argument"),
        ({"log_density": "(y > mu) * beta"}, "where"),
    ],
)
def test_an_invalid_definition_is_one_error_before_sampling(change, message):
    with pytest.raises(bf.BayesformError, match=message):
        bf.model("y ~ x", simulate_gumbel(10), family="g", custom_families={"g": GUMBEL | change})
