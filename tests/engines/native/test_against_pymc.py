"""The kernel's log-density and gradient against PyMC's, through the change of variables."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pymc.model.transform.conditioning import remove_value_transforms

import bayesform as bf
from bayesform.engines.native.density.posterior import PosteriorDensity
from bayesform.engines.native.geometry import laplace, partition, run_groups
from bayesform.engines.native.geometry.curvature import CurvatureError
from bayesform.utils.progress import Progress
from tests.engines.native.tables import simulate_table

pytestmark = pytest.mark.filterwarnings("ignore::bayesform.BayesformWarning")

RESPONSES = {
    "gaussian": ("real", ["identity", "log", "inverse"]),
    "t": ("real", ["identity", "log"]),
    "lognormal": ("positive", ["identity"]),
    "bernoulli": ("binary", ["logit", "probit", "cloglog"]),
    "binomial": ("p(hits, n)", ["logit", "probit", "cloglog"]),
    "poisson": ("count", ["log", "identity"]),
    "negativebinomial": ("count", ["log"]),
    "gamma": ("positive", ["log", "identity", "inverse"]),
    "exponential": ("positive", ["log"]),
    "wald": ("positive", ["log", "inverse_squared"]),
    "beta": ("unit", ["logit", "probit", "cloglog"]),
    "cumulative": ("grade", ["logit", "probit", "cloglog"]),
    "zero_inflated_poisson": ("count", ["log"]),
    "zero_inflated_negativebinomial": ("count", ["log"]),
    "zero_inflated_binomial": ("p(hits, n)", ["logit"]),
    "hurdle_poisson": ("count", ["log"]),
    "hurdle_negativebinomial": ("count", ["log"]),
    "tweedie": ("cost", ["log"]),
    "hurdle_gamma": ("cost", ["log"]),
    "hurdle_lognormal": ("cost", ["identity"]),
    "laplace": ("real", ["identity"]),
    "asymmetriclaplace": ("real", ["identity"]),
    "exgaussian": ("I(real + positive**2)", ["identity"]),
    "vonmises": ("I(unit - 0.5)", ["identity"]),
    "weibull": ("positive", ["log", "identity"]),
    "beta_binomial": ("p(hits, n)", ["logit"]),
    "sratio": ("grade", ["logit", "cloglog"]),
    "categorical": ("f", ["softmax"]),
    "multinomial": ("counts(hits, count, binary)", ["softmax"]),
    "dirichlet_multinomial": ("counts(hits, count)", ["log"]),
}


def select_free_values(graph, model, values):
    """PyMC's free variables, some of which are parts of our parameters."""
    point = {}
    for variable in graph.free_RVs:
        name, _, part = variable.name.rpartition("_")
        if variable.name in values:
            point[variable.name] = values[variable.name]
        elif part.isdigit():
            point[variable.name] = values[name][int(part)]
        else:
            point[variable.name] = values[name].ravel()[
                [p.name == part for p in model.parameters[name].priors]
            ]
    return point


def compute_jacobian(function, x, step):
    return np.transpose(
        [(function(x + move) - function(x - move)) / (2 * step) for move in step * np.eye(len(x))]
    )


def assert_agrees(model, scale=0.7, has_mode=True):
    density = PosteriorDensity(model.resolved)
    mode = laplace.approximate_posterior(density, Progress(False))
    assert (mode.curvature is not None) == has_mode
    whitening, graph = mode.whitening, remove_value_transforms(model.to_pymc())
    reference = graph.compile_fn([graph.logp(), graph.dlogp(graph.free_RVs)], mode="FAST_COMPILE")

    def compute_point(x):
        values = density.parameter_program.run(whitening.forward.run(x)[1])[1]
        return select_free_values(graph, model.resolved, density.split_parameters(values))

    def compute_flat_point(x):
        return np.concatenate([np.ravel(values) for values in compute_point(x).values()])

    def compute_log_volume(x):
        return np.log(np.linalg.svd(compute_jacobian(compute_flat_point, x, 1e-4), compute_uv=False)).sum()

    differences = []
    for x in scale * np.random.default_rng(0).standard_normal((3, density.layout.size)):
        value, gradient = whitening.program.run(x)
        reference_value, reference_gradient = reference(compute_point(x))
        differences.append(value - reference_value - compute_log_volume(x))
    np.testing.assert_allclose(differences, differences[0], rtol=0, atol=2e-6)
    expected = reference_gradient @ compute_jacobian(compute_flat_point, x, 1e-4)
    np.testing.assert_allclose(
        gradient, expected + compute_jacobian(compute_log_volume, x, 2e-3), rtol=1e-4, atol=1e-4
    )
    return whitening


@pytest.mark.parametrize(
    ("family", "link"), [(f, link) for f, (_, links) in RESPONSES.items() for link in links]
)
def test_every_family_and_link(family, link):
    formula = f"weighted({RESPONSES[family][0]}, w) ~ flag + (1|h)"
    assert_agrees(bf.model(formula, simulate_table(1), family=family, link=link), scale=0.4)


@pytest.mark.parametrize(
    ("family", "others"),
    [
        ("gaussian", ["sigma ~ z + (1|h)"]),
        ("t", ["sigma ~ z", "nu ~ flag"]),
        ("negativebinomial", ["alpha ~ z"]),
        ("gamma", ["alpha ~ f"]),
        ("wald", ["lam ~ z + offset(log(w))"]),
        ("beta", ["kappa ~ z"]),
        ("zero_inflated_negativebinomial", ["psi ~ z", "alpha ~ flag"]),
        ("hurdle_poisson", ["psi ~ z + (1|h)"]),
        ("hurdle_gamma", ["psi ~ z"]),
        ("tweedie", ["phi ~ z + offset(-log(w))"]),
    ],
)
def test_formulas_on_other_parameters(family, others):
    formula = [f"{RESPONSES[family][0]} ~ x", *others]
    assert_agrees(bf.model(formula, simulate_table(2, rows=500), family=family))


@pytest.mark.parametrize(
    "priors",
    [
        {"x": "StudentT(3, 1, 2)", "f": "Cauchy(0.5, 1)", "Intercept": "Flat", "sigma": "HalfCauchy(2)"},
        {"x": "Laplace(0.3, 2)", "f": "HalfNormal(1)", "sigma": "Exponential(2)", "1|g_sigma": "Gamma(2, 3)"},
        {"x": "LogNormal(-1, 0.5)", "f": "HalfStudentT(4, 2)", "sigma": "InverseGamma(3, 2)"},
        {"x": "Gamma(2, 4)", "f": {"b": 0.25, "c": "Exponential(3)"}, "sigma": "LogNormal(0, 1)"},
        {"x": 0.1, "sigma": 1.5, "1|g": "Normal(2, HalfStudentT(3, 1))", "Intercept": "Normal(1, 3)"},
        {"1|g": "StudentT(4, 0.5, HalfNormal(1))", "f": "Laplace(0, Exponential(1))", "sigma": "HalfFlat"},
        {"x": "Uniform(-0.5, 2)", "f": {"b": "Uniform(0, 1)"}},
        {"1|g": "Normal(0, 2)", "x": "Normal(0, HalfNormal(1))", "f": "HalfCauchy(1)"},
        {"x": "TruncatedNormal(0, 1, upper=0.5)", "f": "Logistic(0, 2)", "sigma": "Uniform(0.2, 4)"},
        {
            "1|g": "Normal(Normal(1, 2), Weibull(2, 1))",
            "x": "Beta(2, 3)",
            "sigma": "TruncatedNormal(1, 1, lower=0.1)",
        },
        {"1|g": {"*": "Normal(0, HalfNormal(1))", "j": "Normal(1, 2)", "k": 0}},
        {"1|g": {"*": "Normal(0, 1)", "j": "StudentT(3, 1, 1)", "k": 0}},
    ],
)
def test_every_prior(priors):
    assert_agrees(bf.model("real ~ x + f + (1|g)", simulate_table(3), priors=priors))


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("real ~ x + (x + z|g)", {"correlate": "g"}),
        ("real ~ (z + f|g)", {"correlate": "g", "priors": {"g_corr": "LKJ(0.7)"}}),
        ("real ~ (z|g)", {"correlate": "g", "priors": {"z|g_sigma": 0.5}}),
        ("real ~ f + (z|g) + (1|h)", {"zero_sum": ["f", "g"]}),
        ("real ~ (1|h/g)", {}),
        ("real ~ 0 + pair(a, b)", {"zero_sum": "pair(a, b)"}),
        ("real ~ (z|pair(a, b)) + (1|mm(a, b, weights=[w, n]))", {}),
        ("real ~ s(x, k=6, by=flag)", {}),
        ("real ~ x + mo(grade)", {}),
        ("real ~ hsgp(x, m=4, c=1.5) + (1|g)", {}),
        ("real ~ hsgp(x, z, m=2, c=1.5, iso=False, cov='Matern32')", {}),
        ("real ~ hsgp(z, m=3, c=2, by=flag, share_cov=False)", {}),
        ("censored(real, status) ~ x + (1|g)", {}),
        ("truncated(positive, lb=0.1, ub=n + 20) ~ x", {"family": "lognormal"}),
        ("se(real, w) ~ x + (1|g)", {}),
        ("real ~ 0 + f + x:f + offset(z) + offset(w)", {}),
    ],
)
def test_every_term(formula, options):
    assert_agrees(bf.model(formula, simulate_table(4), **options))


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("weighted(real, w) ~ x + f + offset(z)", "gaussian"),
        ("count ~ f + flag + x + (z|g) + (1|h) + offset(log(w))", "poisson"),
        ("binary ~ f + flag + z + pair(a, b)", "bernoulli"),
    ],
)
@pytest.mark.parametrize("row_count", [2501, 4700])
def test_rows_packed_into_chunks_cells_and_triangles(formula, family, row_count):
    assert_agrees(bf.model(formula, simulate_table(5, rows=row_count), family=family))


def test_a_tweedie_of_many_small_claims():
    assert_agrees(
        bf.model(
            "I(real + 30) ~ z", simulate_table(6), family="tweedie", priors={"power": "Uniform(1.3, 1.6)"}
        )
    )


def test_the_map_after_a_failed_mode_search(monkeypatch):
    def fail(*_):
        raise CurvatureError

    monkeypatch.setattr(laplace, "_search", fail)
    assert_agrees(bf.model("real ~ x + (z|g)", simulate_table(6), correlate="g"), has_mode=False)


@pytest.mark.parametrize("max_rotated", [0, 256])
def test_crossed_components_beside_a_partial_border(monkeypatch, max_rotated):
    monkeypatch.setattr(partition, "MIN_BUDGET", -np.inf)
    monkeypatch.setattr(partition, "BUDGET_FRACTION", 0.0)
    monkeypatch.setattr(partition, "MAX_BORDER_RUN", 0)
    monkeypatch.setattr(run_groups, "MAX_ROTATED_LEVELS", max_rotated)
    formula = "count ~ x + z + flag + (z|g) + (1|h) + (1|mm(a, b))"
    whitening = assert_agrees(bf.model(formula, simulate_table(7), family="poisson", correlate="g"))
    assert len(whitening.partition.components) == 3
    assert 0 < whitening.coupled_count < whitening.layout.dense_count


CATEGORY_FAMILIES = {"categorical", "multinomial", "dirichlet_multinomial"}
TERMS = [
    "x",
    "f",
    "flag:z",
    "x*flag",
    "poly(z, 2)",
    "(1|g)",
    "(z|h)",
    "(1|pair(a, b))",
    "offset(z)",
    "s(w, k=5)",
]


@settings(max_examples=15)
@given(
    st.sampled_from(sorted(RESPONSES.keys() - CATEGORY_FAMILIES)),
    st.sets(st.sampled_from(TERMS), min_size=1, max_size=3),
    st.integers(0, 99),
)
def test_random_models(family, terms, seed):
    formula = f"{RESPONSES[family][0]} ~ {' + '.join(sorted(terms))}"
    assert_agrees(bf.model(formula, simulate_table(seed), family=family), scale=0.5)
