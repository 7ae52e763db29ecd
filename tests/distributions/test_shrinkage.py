"""The horseshoe and R2D2, against their definitions and against importance sampling from those."""

import runpy

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import special, stats

import bayesform as bf
from bayesform.prediction.prior import sample_prior
from tests.distributions.test_conformance import UNCOMPILED

HORSESHOE = "Horseshoe(df=3, scale_global=0.5, scale_slab=1.5)"
R2D2 = "R2D2(mean_R2=0.4, prec_R2=5, cons_D2=0.7)"
FORMULA = "y ~ x + g"


def simulate_table(row_count=30):
    rng = np.random.default_rng(4)
    frame = pd.DataFrame({"x": rng.normal(0, 50, row_count), "g": np.resize(list("abc"), row_count)})
    return frame.assign(y=0.02 * frame.x + rng.normal(0, 2, row_count))


def build_columns(frame):
    return np.column_stack([frame.x, frame.g == "b", frame.g == "c"])


def compute_horseshoe_scales(local, shared, slab, sigma, response_sd):
    """Piironen and Vehtari's, for standardized columns."""
    squared, limit = (local * shared * sigma) ** 2, slab * (1.5 * response_sd) ** 2
    return np.sqrt(limit * squared / (limit + squared))


def sample_scales(prior, count, sigma, response_sd):
    rng = np.random.default_rng(0)
    if prior == R2D2:
        r2 = rng.beta(2, 3, (count, 1))
        return sigma * np.sqrt(rng.dirichlet([0.7] * 3, count) * r2 / (1 - r2))
    local, shared = np.abs(rng.standard_t(3, (count, 3))), 0.5 * np.abs(rng.standard_cauchy((count, 1)))
    return compute_horseshoe_scales(local, shared, 2 / rng.gamma(2, size=(count, 1)), sigma, response_sd)


@pytest.mark.parametrize(
    ("prior", "family"), [(HORSESHOE, "gaussian"), (R2D2, "gaussian"), (HORSESHOE, "bernoulli")]
)
def test_prior_and_posterior_match_importance_sampling(prior, family, tmp_path):
    frame, is_gaussian = simulate_table(), family == "gaussian"
    frame["y"] = frame.y if is_gaussian else (frame.y > 0).astype(int)
    priors = {"common": prior, "Intercept": 0.2} | ({"sigma": 2} if is_gaussian else {})
    fit, columns = bf.fit(FORMULA, frame, family=family, priors=priors, seed=1), build_columns(frame)
    scales = sample_scales(prior, 100_000, *((2, frame.y.std(ddof=0)) if is_gaussian else (1, 1)))
    draws = scales / columns.std(axis=0) * np.random.default_rng(1).standard_normal(scales.shape)
    eta, y = 0.2 + draws @ columns.T, frame.y.to_numpy()
    weights = special.softmax(
        (-((y - eta) ** 2) / 8 if is_gaussian else y * eta - np.logaddexp(0, eta)).sum(axis=1)
    )
    mean, sd = weights @ draws, np.sqrt(np.diag(np.cov(draws.T, aweights=weights)))
    summary = fit.summary().loc[["x", "g[b]", "g[c]"]]
    assert fit.converged
    np.testing.assert_allclose((summary["mean"] - mean) / sd, 0, atol=0.12)
    np.testing.assert_allclose(summary["sd"], sd, rtol=0.1)
    fit.save(tmp_path / "shrinkage.fit")
    samples = sample_prior(bf.load(tmp_path / "shrinkage.fit").model.resolved, 4000).samples
    assert stats.ks_2samp(samples["x"], draws[:, 0]).pvalue > 1e-3
    assert stats.ks_2samp(samples["g"][:, 1], draws[:, 2]).pvalue > 1e-3


def test_the_horseshoe_has_its_density_in_pymc_and_export(tmp_path):
    frame = simulate_table()
    model = bf.model(FORMULA, frame, priors={"common": HORSESHOE, "Intercept": 0, "sigma": "HalfNormal(3)"})
    local, coefficients = np.array([0.3, 2.0, 1.1]), np.array([0.01, -0.4, 0.2])
    values = {"horseshoe_lambda": local, "horseshoe_tau": 0.2, "horseshoe_slab": 1.3, "sigma": 1.7}
    values |= {"x": coefficients[0], "g": coefficients[1:]}
    scales = compute_horseshoe_scales(local, 0.2, 1.3, 1.7, frame.y.std(ddof=0)) / build_columns(frame).std(
        axis=0
    )
    expected = (
        stats.norm.logpdf(coefficients, 0, scales).sum()
        + np.log(2 * stats.t.pdf(local, 3)).sum()
        + stats.halfcauchy.logpdf(0.2, scale=0.5)
        + stats.invgamma.logpdf(1.3, 2, scale=2)
        + stats.halfnorm.logpdf(1.7, scale=3)
    )
    for graph in (model.to_pymc(), runpy.run_path(str(model.export(tmp_path / "model.py")))["model"]):
        graph = pm.model.transform.conditioning.remove_value_transforms(graph)
        function = pytensor.function(graph.value_vars, graph.logp(graph.free_RVs), mode=UNCOMPILED)
        assert function(*(values[variable.name] for variable in graph.free_RVs)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"Intercept": "Horseshoe()"}, "not for Intercept"),
        ({"1|g": "R2D2()"}, "ordinary coefficients"),
        ({"x": "Horseshoe()", "z": "Horseshoe(df=3)"}, "the same one"),
        ({"x": "R2D2(mean_R2=1)"}, "below 1"),
        ({"x": "Horseshoe(df=HalfNormal(1))"}, "must be a number"),
    ],
)
def test_a_misplaced_shrinkage_prior_is_a_clear_error(priors, message):
    with pytest.raises(bf.BayesformError, match=message):
        bf.model("y ~ x + z + (1|g)", simulate_table().assign(z=np.arange(30)), priors=priors)
