"""The PyMC description of the structured terms has the native engine's density."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.compile import Mode

import bayesform as bf
from bayesform.engines.native.density.posterior import PosteriorDensity
from bayesform.models.idata import escape_netcdf_name
from bayesform.prediction.api import compute_prediction_draws
from bayesform.prediction.prior import sample_prior
from tests.terms.test_spatial import ADJACENCY, FRAME, KINSHIP

DATA = FRAME.assign(
    t=np.arange(33) ** 2 // 40,
    x=np.cos(np.arange(33)),
    a=np.arange(33) % 4,
    b=(np.arange(33) % 4 + 1 + np.arange(33) % 3) % 4,
    label=pd.Categorical(np.arange(33) % 3),
)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        (["y ~ rw(t, by=pair(a, b)) + rw(t, order=2) + (1|gr(region, cov=A))", "sigma ~ ar(t)"], "gaussian"),
        ("label ~ car(region, adjacency=W) + rw(t) + (1|gr(region, cov=A))", "categorical"),
        ("y ~ (1 + x | id | gr(region, cov=A))", "gaussian"),
        ("y ~ te(x, t, k=4, by=label) + mo(a) * C(b, Diff) + (0 + mo(a)|label)", "gaussian"),
    ],
)
def test_pymc_and_native_densities_differ_by_a_constant(formula, family):
    model = bf.model(formula, DATA, family=family, extra_data={"W": ADJACENCY, "A": KINSHIP})
    density, graph = PosteriorDensity(model.resolved), remove_value_transforms(model.to_pymc())
    compute_log_density = graph.compile_logp(mode=Mode("py", None))
    noise, differences = np.random.default_rng(0).standard_normal((3, density.layout.size)), []
    for point in density.layout.initial_value + 0.2 * noise:
        values = density.split_parameters(density.parameter_program.run(point)[1])
        log_jacobian = 0.0
        for parameter in model.resolved.reported:
            value, (lower, upper) = values[parameter.name], parameter.priors[0].support
            if parameter.role == "simplex":
                log_jacobian += np.log(value).sum()
            elif parameter.role == "correlation":
                log_jacobian += np.log1p(-(value**2)).sum()
            elif np.isfinite(lower):
                log_jacobian += np.log((value - lower) * (upper - value if np.isfinite(upper) else 1)).sum()
        named = {escape_netcdf_name(name): value for name, value in values.items()}
        log_density = compute_log_density({rv.name: named[rv.name] for rv in graph.free_RVs})
        differences.append(log_density + log_jacobian - density.value_program.run(point)[0])
    np.testing.assert_allclose(differences, differences[0], atol=1e-6)


@pytest.mark.parametrize(
    ("term", "priors"),
    [
        ("rw(t, order=2)", {"rw(t)_sigma": 0.02, "rw(t)_start_sigma": 1, "rw(t)_slope_sigma": 0.1}),
        ("car(region, adjacency=W)", {"car(region)_sigma": 1, "car(region)_rho": 0.8}),
        ("ar(x, by=a)", {"ar(x)_rho": "Uniform(0.69, 0.71)"}),
    ],
)
def test_pymc_draws_the_same_prior_predictive_covariance(term, priors):
    model = bf.model(f"y ~ 0 + {term}", DATA, extra_data={"W": ADJACENCY}, priors=priors | {"sigma": 0.3})
    graph = model.to_pymc()
    assert np.isfinite(graph.compile_logp(mode=Mode("py", None))(graph.initial_point()))
    drawn = pm.draw(graph["y"], 1500, random_seed=0, mode=Mode("py", None))
    expected = np.cov(compute_prediction_draws(sample_prior(model.resolved, 5000), kind="response")[1])
    scales = np.sqrt(np.diag(expected))
    np.testing.assert_allclose((np.cov(drawn.T) - expected) / np.outer(scales, scales), 0, atol=0.15)
