"""Densities at parameter values where a direct formula is undefined or underflows."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import bayesform as bf
from bayesform.engines.native.density.posterior import PosteriorDensity
from tests.models.densities import assert_log_likelihood
from tests.models.support import compute_log_likelihood_at

LOSSES = pd.DataFrame({"y": [0.1, 0.7, 1.5, 2.0], "status": ["none", "left", "right", "none"]})


@pytest.mark.parametrize("xi", [-0.4, -1e-7, 0.0, 3e-6, 1.5])
def test_generalized_pareto_of_either_sign(xi):
    def compute_expected(p):
        reference = stats.genpareto(xi, scale=np.exp(p["Intercept"]))
        return np.array(
            [reference.logpdf(0.1), reference.logcdf(0.7), reference.logsf(1.5), reference.logpdf(2)]
        )

    model = bf.model("censored(y, status) ~ 1", LOSSES, family="generalized_pareto", priors={"xi": xi})
    assert_log_likelihood(model, compute_expected, with_pymc=xi == -0.4)


def test_generalized_pareto_has_no_mass_beyond_its_end():
    model = bf.model("censored(y, status) ~ 1", LOSSES, family="generalized_pareto")
    actual = compute_log_likelihood_at(model, {"Intercept": np.log(np.array(0.25)), "xi": np.array(-0.5)})
    np.testing.assert_allclose(actual, [stats.genpareto.logpdf(0.1, -0.5, scale=0.25), 0, -np.inf, -np.inf])


@pytest.mark.parametrize(("link", "eta"), [("probit", -45.0), ("probit", 45.0), ("cloglog", 8.0)])
def test_censored_beta_where_a_shape_underflows(link, eta):
    """As a shape vanishes, the opposite tail is that shape times an integral."""
    rows = pd.DataFrame({"y": [0.3, 0.6], "status": ["left", "right"]})
    priors = {"Intercept": "Flat", "kappa": 4}
    model = bf.model("censored(y, status) ~ 1", rows, family="beta", link=link, priors=priors)
    log_shape = np.log(4) + (special.log_ndtr(-abs(eta)) if link == "probit" else -np.exp(eta))
    expected = log_shape + np.log(integrate.quad(lambda u: u**3 / (1 - u), 0, 0.3 if eta > 0 else 0.4)[0])
    actual = compute_log_likelihood_at(model, {"Intercept": np.array(eta), "kappa": np.array(4.0)})
    assert actual.sum() == pytest.approx(expected, rel=1e-9)
    program = PosteriorDensity(model.resolved).program
    value, gradient = program.run(np.array([eta]))
    assert gradient[0] == pytest.approx(-eta - 1 / eta if link == "probit" else -np.exp(eta), rel=1e-4)
    assert np.isfinite(value)
