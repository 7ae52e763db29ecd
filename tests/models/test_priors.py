"""Default priors follow the data's units and origins; user-specified ones mean what they say."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayesform as bf
from bayesform.distributions.families import FAMILIES
from tests.models.families import CASES, simulate
from tests.models.support import (
    build_quiet_model,
    build_table,
    compute_log_likelihood_at,
    compute_pymc_log_densities,
    sample_point,
)

FRAME = build_table(96)
UNITS = st.floats(-5, 5).map(lambda power: 10**power)
ORIGINS = st.floats(-300, 300)


def compute_implied_prior(model, predictor=0):
    """The Gaussian prior that the coefficients put on every row's linear predictor: its mean and covariance.

    An ordinal model's linear predictor is taken from its first threshold.
    """
    resolved = model.resolved
    selected = resolved.predictors[predictor]
    columns = {term.name: resolved.training_data.blocks[term.name].to_dense() for term in selected.terms}
    if "threshold" in resolved.parameters:
        columns["threshold"] = -np.eye(resolved.parameters["threshold"].size)[[0] * resolved.row_count]
    parameters = [resolved.parameters[name] for name in columns]
    copies = parameters[0].size // columns[parameters[0].name].shape[1]
    design = np.hstack([np.kron(np.eye(copies), block) for block in columns.values()])
    subject = np.eye(design.shape[1]) + np.block(
        [
            [np.array(p.prior_centering.get(q.name, np.zeros((p.size, q.size)))) for q in parameters]
            for p in parameters
        ]
    )
    means, sds = np.transpose([prior.args for p in parameters for prior in p.priors])
    loadings = np.linalg.solve(subject.T, design.T).T
    offset = np.tile(resolved.training_data.offsets[selected.parameter], copies)
    return loadings @ means + offset, (loadings * sds**2) @ loadings.T


def assert_same_prior(first, second, unit=1.0, origin=0.0):
    scale = np.sqrt(first[1].max())
    np.testing.assert_allclose((second[0] - origin) / unit, first[0], atol=1e-5 * scale)
    np.testing.assert_allclose(second[1] / unit**2, first[1], atol=1e-5 * scale**2)


SIDES = [
    "x", "x * z", "x * g", "0 + g + x", "g + g:x", "0 + g + g:x", "x * z * f", "x + I(x ** 2)", "poly(x, 3)",
    "bs(x, df=4) * f", "x * S(g)", "x * f * g", "(x + z + g) ** 2", "0 + g * x", "0 + S(g) + x",
]  # fmt: skip
MODELS = [("y", "gaussian"), ("f", "bernoulli"), ("w", "gamma"), ("k", "cumulative"), ("h", "categorical")]


@pytest.mark.parametrize("side", SIDES)
@settings(max_examples=8)
@given(st.sampled_from(MODELS), UNITS, ORIGINS, UNITS, ORIGINS)
def test_units_and_origins_of_predictors_change_nothing(side, kind, x_unit, x_origin, z_unit, z_origin):
    response, family = kind if kind[0] not in side else MODELS[0]
    rescaled = FRAME.assign(x=(FRAME.x + x_origin) * x_unit, z=(FRAME.z + z_origin / 10) * z_unit)
    models = [bf.model(f"{response} ~ {side}", frame, family=family) for frame in (FRAME, rescaled)]
    assert_same_prior(*map(compute_implied_prior, models))


@settings(max_examples=10)
@given(UNITS, ORIGINS)
def test_a_formula_for_sigma_follows_both_its_predictor_and_the_response(unit, origin):
    rescaled = FRAME.assign(x=FRAME.x / unit + origin / unit, y=(FRAME.y + origin) * unit)
    first, second = (bf.model(["y ~ z", "sigma ~ x * f"], frame) for frame in (FRAME, rescaled))
    assert_same_prior(compute_implied_prior(first), compute_implied_prior(second), unit, origin * unit)
    assert_same_prior(compute_implied_prior(first, 1), compute_implied_prior(second, 1), origin=np.log(unit))


@pytest.mark.parametrize(
    "family",
    [
        "poisson",
        "negativebinomial",
        "zero_inflated_poisson",
        "hurdle_poisson",
        "tweedie",
        "gamma",
        "lognormal",
    ],
)
@settings(max_examples=5)
@given(UNITS)
def test_units_of_an_exposure_change_nothing(family, unit):
    frame = simulate(family, 50)[0]
    models = [
        bf.model("y ~ x + offset(log(w))", rows, family=family)
        for rows in (frame, frame.assign(w=frame.w * unit))
    ]
    assert_same_prior(*map(compute_implied_prior, models))


CONTINUOUS_FAMILIES = [
    name for name, family in FAMILIES.items() if family.support in ("real", "positive", "nonnegative")
]


@pytest.mark.parametrize("family", CONTINUOUS_FAMILIES)
def test_units_of_the_response_leave_the_posterior_density_unchanged(family):
    """At corresponding points, the two log posteriors differ by one constant."""
    unit, is_real = 1234.5, FAMILIES[family].support == "real"
    frame = simulate(family, 40)[0].assign(g=np.arange(40) % 4)
    first, second = (
        bf.model("y ~ x + (1|g)", rows, family=family) for rows in (frame, frame.assign(y=frame.y * unit))
    )

    def compute_difference(seed):
        v = sample_point(first, seed)
        factors = {"lam": unit, "phi": unit ** (2 - v.get("power", 0))}
        if is_real:
            factors = dict.fromkeys(["Intercept", "x", "1|g", "1|g_sigma", "sigma"], unit)
            factors |= {"b": unit if family == "laplace" else 1 / unit, "nu": 1 if family == "t" else unit}
        rescaled = {name: value * factors.get(name, 1) for name, value in v.items()}
        rescaled["Intercept"] = rescaled["Intercept"] + (0 if is_real else np.log(unit))
        before, after = (
            compute_log_likelihood_at(model, at).sum()
            + sum(compute_pymc_log_densities(model, at)[1].values())
            for model, at in ((first, v), (second, rescaled))
        )
        return after - before + (np.log(factors["phi"]) if "phi" in v else 0)

    assert compute_difference(1) == pytest.approx(compute_difference(2), abs=1e-6)


@settings(max_examples=10)
@given(UNITS, ORIGINS)
def test_group_slopes_and_curves_follow_their_predictor(unit, origin):
    formula = "y ~ s(x) + hsgp(z, m=5, c=2) + (w|h)"
    rescaled = FRAME.assign(x=(FRAME.x + origin) * unit, z=(FRAME.z + origin) * unit, w=FRAME.w * unit)
    models = [bf.model(formula, frame).resolved for frame in (FRAME, rescaled)]

    def compute_typical_curves(model):
        scale = {name: parameter.priors[0].args[-1] for name, parameter in model.parameters.items()}
        (process,) = (term for term in model.terms if term.name.startswith("hsgp"))
        weights = process.index.compute_weight_scales(np.array(1.0), np.array(scale[f"{process.name}_ell"]))
        sds = {name: scale[f"{name}_sigma"] for name in ("s(x)", "w|h", "1|h")} | {process.name: weights}
        return np.hstack([model.training_data.blocks[name].to_dense() * sd for name, sd in sds.items()])

    np.testing.assert_allclose(*map(compute_typical_curves, models), atol=1e-6)


def test_a_few_studies_that_happen_to_agree_do_not_narrow_the_prior():
    studies = FRAME[:3].assign(y=[0.50, 0.51, 0.49], w=1.0)
    actual = bf.fit("se(y, w) ~ 1", studies, seed=1).summary().loc["Intercept", "sd"]
    assert actual == pytest.approx(1 / np.sqrt(3), rel=0.08)


@pytest.mark.parametrize(("family", "truth"), [("gaussian", 0.0), ("exponential", np.log(1000))])
def test_heavy_censoring_leaves_the_truth_well_inside_the_prior(family, truth):
    rng = np.random.default_rng(0)
    y = rng.normal(size=1000) if family == "gaussian" else rng.exponential(1000, 1000)
    end = np.quantile(y, 0.03)
    frame = build_table(1000).assign(y=np.minimum(y, end), status=np.where(y > end, "right", "none"))
    model = bf.model("censored(y, status) ~ 1", frame, family=family)
    center, sd = model.resolved.parameters["Intercept"].priors[0].args
    assert abs(center - truth) < sd / 2


def test_pymc_puts_each_default_on_what_the_printout_says():
    model = bf.model("y ~ x * z", FRAME)
    lines, v = model.priors.prior, sample_point(model)
    priors = compute_pymc_log_densities(model, v)[1]
    columns = np.column_stack([np.ones(96), FRAME.x, FRAME.z, FRAME.x * FRAME.z])
    mu = columns @ [v[name] for name in ("Intercept", "x", "z", "x:z")]
    share = np.linalg.lstsq(columns[:, :3], columns[:, 3])[0][1]
    assert lines["Intercept"].endswith("at the mean of x, z, x:z")
    assert lines["x"].endswith("with its share of x:z")
    assert lines["x:z"].endswith(")")
    for name, subject in {"Intercept": mu.mean(), "x": v["x"] + share * v["x:z"], "x:z": v["x:z"]}.items():
        center, sd = map(float, re.match(r"Normal\((.+), (.+)\)", lines[name]).groups())
        assert priors[name] == pytest.approx(stats.norm(center, sd).logpdf(subject), abs=1e-4)


def test_the_printout_says_what_a_tweedies_phi_prior_is_on():
    model = bf.model("y ~ x", simulate("tweedie", 40)[0], family="tweedie")
    v = sample_point(model)
    printed = re.fullmatch(r"LogNormal\((.+), (.+)\), on phi \* (.+)\^power", model.priors.prior["phi"])
    center, sd, base = map(float, printed.groups())
    expected = stats.norm(center, sd).logpdf(np.log(v["phi"] * base ** v["power"])) - np.log(v["phi"])
    assert compute_pymc_log_densities(model, v)[1]["phi"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "text", "distribution"),
    [
        ("Intercept", "Normal(2, 3)", stats.norm(2, 3)),
        ("Intercept", "StudentT(3, 1, 2)", stats.t(3, 1, 2)),
        ("x", "Cauchy(1, 2)", stats.cauchy(1, 2)),
        ("x", "Laplace(1, 2)", stats.laplace(1, 2)),
        ("x", "Logistic(1, 2)", stats.logistic(1, 2)),
        ("x", "Uniform(-1, 3)", stats.uniform(-1, 4)),
        ("x", "TruncatedNormal(1, 2, lower=-1)", stats.truncnorm(-1, np.inf, 1, 2)),
        ("sigma", "HalfCauchy(2)", stats.halfcauchy(0, 2)),
        ("sigma", "Exponential(2)", stats.expon(0, 0.5)),
        ("sigma", "Gamma(mu=2, sigma=1)", stats.gamma(4, scale=0.5)),
        ("sigma", "InverseGamma(3, 2)", stats.invgamma(3, scale=2)),
        ("sigma", "LogNormal(1, 2)", stats.lognorm(2, scale=np.e)),
        ("sigma", "Weibull(2, 3)", stats.weibull_min(2, scale=3)),
    ],
)
def test_a_specified_prior_is_on_the_reported_parameter(name, text, distribution):
    model = bf.model("y ~ x * z", FRAME, priors={name: text})
    v = sample_point(model)
    assert compute_pymc_log_densities(model, v)[1][name] == pytest.approx(distribution.logpdf(v[name]))
    assert model.priors.prior[name].endswith(")")


def test_a_dotted_name_may_arrive_split_at_its_dot():
    model = bf.model("y ~ leaf.width", FRAME.assign(**{"leaf.width": FRAME.x}), priors={"leaf": {"width": 2}})
    assert model.priors.prior["leaf.width"] == "fixed at 2"


def test_narrower_keys_win_and_collective_ones_keep_to_their_formula():
    priors = {
        "g[c]": 0.5, "g": "Normal(0, 2)", "common": "Normal(0, 3)", "(1 | h)_sigma": "Exponential(4)",
        "group_specific": "StudentT(5, 0, HalfNormal(6))", "sigma": {"common": "Normal(0, 7)"},
    }  # fmt: skip
    lines = bf.model(["y ~ x + g + (1|h)", "sigma ~ z + (1|f)"], FRAME, priors=priors).priors
    assert lines.prior[lines.source == "stated"].to_dict() == {
        "x": "Normal(0, 3)", "g[b]": "Normal(0, 2)", "g[c]": "fixed at 0.5", "sigma_z": "Normal(0, 7)",
        "1|h_sigma": "Exponential(4)", "1|h": "StudentT(5, 0, 1|h_sigma)",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"x": "Normal(0, -1)"}, "sigma must be positive"),
        ({"x": "Norml(0, 1)"}, "Did you mean 'Normal'"),
        ({"g": ["Normal(0, 1)"] * 3}, "2 coefficient.*the list has 3"),
        ({"g": {"a": "Normal(0, 1)"}}, "base level has no coefficient"),
        ({"sigma": "Normal(0, 1)"}, "HalfNormal"),
        ({"sigma": 0}, "strictly between"),
        ({"1|h": "HalfNormal(1)"}, r"set '1\|h_sigma'"),
        ({"1|h_sigma": "Normal(0, 1)"}, "must be positive"),
        ({"1|h_sigma": "Dirichlet(1)"}, "steps of mo"),
        ({"x": "Normal(LKJ(2), 1)"}, "cannot take LKJ"),
        ({"x": {"y": "Normal(0, 1)"}}, "It has no levels"),
    ],
)
def test_a_prior_that_cannot_be_meant_is_rejected(priors, message):
    with pytest.raises(bf.BayesformError, match=message):
        bf.model("y ~ x + g + (1|h)", FRAME, priors=priors)


@pytest.mark.parametrize("family", CASES)
def test_every_default_prints_as_numbers(family):
    model = build_quiet_model(f"{CASES[family].response} ~ x", simulate(family, 60)[0], family=family)
    assert all(re.match(r"\w+\(([-\d.e, +]|inf)+\)", text) for text in model.priors.prior)
