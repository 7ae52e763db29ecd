"""Every registered distribution through SciPy, prediction, PyMC, export and the native kernel, far tails
included.

The reference is the SciPy counterpart's log-density. Its tails are integrated or summed here in logs, so
they hold far beyond 1e-308. Nothing in this file names a family.
"""

import runpy

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import integrate, optimize, special, stats

from bayesform.distributions.bound import BoundDistribution
from bayesform.distributions.expressions import evaluate_expression, parse_template
from bayesform.distributions.families import FAMILIES
from bayesform.distributions.links import LINKS
from bayesform.distributions.paired import PairedFamily
from bayesform.distributions.prior import DISTRIBUTIONS, build_prior_log_density, read_prior
from bayesform.engines.native.density.posterior import PosteriorDensity
from bayesform.engines.pymc.files import write_script
from bayesform.formula.simplification import make_name, make_number
from bayesform.prediction.prior_distributions import PROPER_PRIORS, BoundPrior
from tests.models.support import build_quiet_model, compute_log_likelihood_at, predict_at, sample_point

pytestmark = pytest.mark.filterwarnings("ignore")
# A paired family's density is for two rows: tests/outputs/sports/test_markets.py checks those.
SINGLE_ROW_FAMILIES = {
    name: family for name, family in FAMILIES.items() if not isinstance(family, PairedFamily)
}
SCALAR_FAMILIES = [name for name, family in SINGLE_ROW_FAMILIES.items() if not family.has_categories]
CENSORABLE_FAMILIES = [name for name, family in SINGLE_ROW_FAMILIES.items() if family.can_censor]
TRIALS = 2000
UNCOMPILED = pytensor.compile.Mode("py", "None")


def choose_values(family):
    """Parameters that are valid for any family, and all different."""
    values = {family.parent: 0.4 if family.parent_bounds[1] == 1 else 1.7}
    for index, auxiliary in enumerate(family.auxiliaries):
        lower, upper = auxiliary.bounds
        unbounded = (0.2 if auxiliary.size < 0.5 else 2.6) + index
        values[auxiliary.name] = lower + 0.6 * (upper - lower) if upper < np.inf else unbounded
    if family.models_log:
        values[family.auxiliaries[0].name] = 0.6
    return values | ({"trials": TRIALS} if family.support.has_trials else {})


class Reference:
    """From SciPy alone. Extra zeros are added here, as the manual defines them."""

    def __init__(self, family, values):
        distribution = family.distribution
        base = distribution.components["base"] if "psi" in values else distribution
        counterpart, positional, keywords = BoundDistribution(base, values).get_scipy_arguments()
        self.frozen, self.is_discrete = counterpart(*positional, **keywords), family.support.is_discrete
        self.minimum, self.maximum = family.support.bounds[0], values.get("trials", family.support.bounds[1])
        self.log_base = self.frozen.logpmf if self.is_discrete else self.frozen.logpdf
        self.log_weight, self.log_zero = 0.0, None
        if "psi" in values:
            weight = values["psi"] / (self.frozen.sf(0) if family.hurdle else 1)
            self.log_weight, self.log_zero = np.log(weight), np.log1p(-weight * self.frozen.sf(0))

    def compute_log_density(self, y):
        values = self.log_weight + self.log_base(y)
        return values if self.log_zero is None else np.where(y == 0, self.log_zero, values)

    def compute_log_mass(self, lower, upper, log_factor=lambda y: 0.0):
        lower, upper = max(lower, self.minimum), min(upper, self.maximum)
        if self.is_discrete:
            y = np.arange(lower, min(upper, lower + 5000) + 1)
            return special.logsumexp(self.compute_log_density(y) + log_factor(y))

        def compute_integrand(y):
            return np.nan_to_num(self.log_base(y) + log_factor(y), nan=-1e300, neginf=-1e300)

        # A kink can only be at the location, so the range is split there.
        edges = np.unique(np.clip([lower, 1.7, upper], lower, upper))
        parts = integrate.tanhsinh(
            compute_integrand, edges[:-1], edges[1:], log=True, minlevel=6
        ).integral.real
        has_zero = self.log_zero is not None and lower == 0
        return special.logsumexp(
            [*(parts + self.log_weight), *([self.log_zero + log_factor(0.0)] if has_zero else [])]
        )

    def find_far_point(self, direction):
        """The first of some ever farther points where the log-density is below -800, or else the last."""
        distances = np.geomspace(2, 1e9, 60)
        if self.is_discrete:
            return np.clip(np.round(3 + direction * 1500.0), 1, self.maximum - 1)
        if np.isfinite(bound := self.maximum if direction > 0 else self.minimum):
            points = bound - direction * (1 / distances[:30] if direction > 0 else distances**-4)
        else:
            points = direction * distances
        log_densities = self.log_base(points)
        # Some of SciPy's log-densities underflow, and hold only to about -700.
        is_far = log_densities < (
            -800 if np.isfinite(log_densities[log_densities < -800][:1]).all() else -400
        )
        return points[is_far.argmax() if is_far.any() else -1]


def build_model(name, response, frame, link=None):
    family = FAMILIES[name]
    values = choose_values(family)
    response = response.format(y="p(y, n)" if family.support.has_trials else "y")
    model = build_quiet_model(f"{response} ~ 1", frame.assign(n=TRIALS), family=name, link=link)
    intercept = LINKS[link or family.links[0]].forward(values[family.parent])
    return model, sample_point(model, Intercept=intercept, **values)


def evaluate_graph(graph, values, has_gradient=False):
    """Each row's log-likelihood, and if `has_gradient` the gradient of their sum."""
    graph = pm.model.transform.conditioning.remove_value_transforms(graph)
    (rows,) = graph.logp(graph.observed_RVs, sum=False)
    outputs = [rows, *(pytensor.grad(rows.sum(), graph.value_vars) if has_gradient else [])]
    function = pytensor.function(graph.value_vars, outputs, mode=UNCOMPILED)
    rows, *gradient = function(*(values[variable.name] for variable in graph.free_RVs))
    return rows, dict(zip((variable.name for variable in graph.free_RVs), gradient, strict=has_gradient))


def assert_gradient_matches(model, values, gradient, rtol):
    for name, actual in gradient.items():
        above, below = (
            compute_log_likelihood_at(model, values | {name: values[name] + step}) for step in (1e-5, -1e-5)
        )
        assert actual == pytest.approx((above - below).sum() / 2e-5, rel=rtol, abs=1e-5), name


def assert_kernel_matches(model, values):
    """The native kernel drops constants, so this compares a difference of two values, and the gradient."""
    density = PosteriorDensity(model.resolved)

    def compute_values(x):
        return density.split_parameters(density.parameter_program.run(x)[1].copy())

    def compute_residuals(x):
        return np.concatenate([np.ravel(value - values[name]) for name, value in compute_values(x).items()])

    def compute_expected(x):
        return compute_log_likelihood_at(model, compute_values(x)).sum()

    x = optimize.least_squares(compute_residuals, np.zeros(density.layout.size)).x
    with density.reweight(1.0, 0.0) as program:
        other_value, (value, gradient) = program.run(x + 0.05)[0], program.run(x)
    assert other_value - value == pytest.approx(compute_expected(x + 0.05) - compute_expected(x), rel=1e-6)
    expected = [
        (compute_expected(x + step) - compute_expected(x - step)) / 2e-5 for step in 1e-5 * np.eye(len(x))
    ]
    np.testing.assert_allclose(gradient, expected, rtol=1e-4, atol=1e-5 + 1e-10 * abs(value))


def get_tolerance(family):
    """Tails by quadrature are good to five digits."""
    return 1e-4 if "is_past_mode" in family.distribution.definitions else 1e-7


@pytest.mark.parametrize("name", SCALAR_FAMILIES)
def test_density_mean_and_draws_match_scipy_and_pymc(name):
    family, rng = FAMILIES[name], np.random.default_rng(0)
    parameters = {key: np.array(float(value)) for key, value in choose_values(family).items()}
    draws = family.bind_parameters(**parameters).sample((20_000,), rng)
    model, values = build_model(name, "{y}", pd.DataFrame({"y": draws[:25]}))
    actual = compute_log_likelihood_at(model, values)
    np.testing.assert_allclose(evaluate_graph(model.to_pymc(), values)[0], actual, rtol=1e-6)
    assert_kernel_matches(model, values)
    if family.support != "angle":
        assert abs(draws.mean() - family.mean(**parameters)) < 4.5 * stats.sem(draws)
    if family.distribution.scipy is None and "psi" not in parameters:
        return  # SciPy lacks it, and its test has a hand-written reference.
    reference = Reference(family, choose_values(family))
    np.testing.assert_allclose(actual, reference.compute_log_density(draws[:25]), rtol=1e-9)
    for y in np.quantile(draws, [0.3, 0.8], method="lower"):
        assert np.mean(draws <= y) == pytest.approx(np.exp(reference.compute_log_mass(-np.inf, y)), abs=0.015)


@pytest.mark.parametrize("name", CENSORABLE_FAMILIES)
def test_far_tails_match_scipy_in_prediction_export_and_the_kernel(name, tmp_path):
    family = FAMILIES[name]
    reference = Reference(family, choose_values(family))
    left, right = reference.find_far_point(-1), reference.find_far_point(1)
    low, high = np.maximum(reference.frozen.ppf([0.3, 0.9]), 1 if reference.is_discrete else -np.inf)
    beyond = right + 1 if reference.maximum > 1 else (right + 1) / 2
    beyond = beyond if reference.is_discrete or reference.maximum == 1 else 1.5 * right
    rows = [
        (low, np.nan, "left"), (high, np.nan, "right"), (low, high, "interval"),
        (left, np.nan, "left"), (right, np.nan, "right"), (right, beyond, "interval"),
    ]  # fmt: skip
    frame = pd.DataFrame(rows, columns=["y", "end", "status"])
    model, values = build_model(name, "censored({y}, end, status)", frame)
    ends = [
        (-np.inf, y) if kind == "left" else (y, np.inf if kind == "right" else end) for y, end, kind in rows
    ]
    expected = [reference.compute_log_mass(*pair) for pair in ends]
    np.testing.assert_allclose(compute_log_likelihood_at(model, values), expected, rtol=get_tolerance(family))
    script, _ = write_script(model.resolved, tmp_path / "model.py")
    exported, gradient = evaluate_graph(runpy.run_path(str(script))["model"], values, has_gradient=True)
    np.testing.assert_allclose(exported, expected, rtol=max(get_tolerance(family), 1e-6))
    assert_gradient_matches(model, values, gradient, rtol=1e-4)
    assert_kernel_matches(model, values)


@pytest.mark.parametrize("name", CENSORABLE_FAMILIES)
def test_truncated_means_and_draws_match_scipy(name):
    family = FAMILIES[name]
    reference = Reference(family, choose_values(family))
    distribution = family.bind_parameters(
        **{key: np.array(float(value)) for key, value in choose_values(family).items()}
    )
    middle, high = reference.frozen.ppf([0.7, 1 - 1e-5])
    for lower, upper in [(0.0, middle), (middle, high), (high, np.inf)]:
        log_moment = reference.compute_log_mass(lower, upper, np.log)
        expected = np.exp(log_moment - reference.compute_log_mass(lower, upper))
        bounds = np.array([lower]), np.array([upper])
        np.testing.assert_allclose(distribution.compute_mean_within(*bounds), expected, rtol=1e-4)
        draws = distribution.sample_within(*bounds, (300,), np.random.default_rng(1))
        assert lower <= draws.min() <= draws.max() <= upper
        assert abs(draws.mean() - expected) < 4.5 * stats.sem(draws)


@pytest.mark.parametrize(
    ("name", "link"),
    [(name, link) for name in SCALAR_FAMILIES for link in FAMILIES[name].links if LINKS[link].bounds[0] == 0],
)
def test_extreme_predictors_give_finite_log_likelihoods(name, link):
    family = FAMILIES[name]
    y = [0, 1, 1] if family.support.has_mass_at_zero else [0.2, 0.5, 0.7]
    model, values = build_model(name, "{y}", pd.DataFrame({"y": y}), link)
    # A shape of 1 keeps the true value within the range of a float.
    values |= {
        auxiliary.name: np.array(1.0) for auxiliary in family.auxiliaries if auxiliary.bounds[1] == np.inf
    }
    for intercept in [300.0] if link == "inverse_squared" else [-300.0, 300.0]:
        assert np.isfinite(
            compute_log_likelihood_at(model, values | {"Intercept": np.array(intercept)})
        ).all()


@pytest.mark.parametrize(
    ("name", "link"),
    [
        (name, link)
        for name, family in FAMILIES.items()
        if family.support == "ordinal"
        for link in family.links
    ],
)
def test_ordinal_likelihood_matches_predicted_probabilities_and_export(name, link, tmp_path):
    frame = pd.DataFrame({"y": np.arange(12) % 4, "x": np.linspace(-2, 2, 12)})
    model = build_quiet_model("y ~ x", frame, family=name, link=link)
    values = sample_point(model, x=0.6)
    actual = compute_log_likelihood_at(model, values)
    np.testing.assert_allclose(actual, np.log(predict_at(model, values)[frame.index, frame.y]), rtol=1e-8)
    graph = runpy.run_path(str(model.export(tmp_path / "model.py")))["model"]
    for slope in (0.6, 150.0):
        values["x"] = np.array(slope)
        expected = compute_log_likelihood_at(model, values)
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(evaluate_graph(graph, values)[0], expected, rtol=1e-8, atol=1e-12)
        assert_kernel_matches(model, values)


@pytest.mark.parametrize("name", PROPER_PRIORS)
def test_prior_density_and_draws_match_pymc_and_scipy(name):
    definition = DISTRIBUTIONS[name]
    arguments = {
        key: {"lower": 0.5, "upper": 4.0}.get(key, 2.5 + index)
        for index, key in enumerate(definition.arguments)
    }
    prior = BoundPrior(name, list(arguments.values()))
    draws = prior.sample((4000,), np.random.default_rng(0))
    y = draws[:20]
    expected = pm.logp(getattr(pm, name).dist(**{k: np.float64(v) for k, v in arguments.items()}), y)
    expected = pytensor.function([], expected, mode=UNCOMPILED)()
    nodes = {key: make_number(value) for key, value in arguments.items()}
    for density in (
        evaluate_expression(build_prior_log_density(name, nodes, make_name("x")), {"x": y}),
        evaluate_expression(
            build_prior_log_density(name, {key: make_name(key) for key in arguments}, make_name("x")),
            arguments | {"x": y},
        ),
        prior.log_density(y),
    ):
        np.testing.assert_allclose(density, expected, rtol=1e-7)
    if definition.distribution.scipy and not definition.is_truncated:
        counterpart, positional, keywords = prior.bound.get_scipy_arguments()
        np.testing.assert_allclose(counterpart.logpdf(y, *positional, **keywords), expected, rtol=1e-7)
    grid = np.quantile(draws, np.linspace(0.1, 0.9, 400))
    assert np.trapezoid(np.exp(prior.log_density(grid)), grid) == pytest.approx(0.8, abs=0.025)


@pytest.mark.parametrize("name", PROPER_PRIORS)
def test_the_kernel_samples_each_prior(name):
    arguments = [{"lower": 0.5, "upper": 4.0}.get(key, 2.5) for key in DISTRIBUTIONS[name].arguments]
    priors = {"x": f"{name}({', '.join(map(str, arguments))})", "sigma": 1}
    density = PosteriorDensity(
        build_quiet_model("y ~ 0 + x", {"y": [1.0, 2.5], "x": [1.0, 2.0]}, priors=priors).resolved
    )
    differences = []
    for x in np.array([[-0.7], [0.1], [0.9]]):
        below, value, above = (density.parameter_program.run(x + step)[1].copy() for step in (-1e-5, 0, 1e-5))
        log_jacobian = np.log(np.abs(above - below).max())
        expected = (
            BoundPrior(name, arguments).log_density(density.split_parameters(value)["x"]) + log_jacobian
        )
        with density.reweight(0.0, 1.0) as program:
            differences.append(program.run(x)[0] - expected)
    assert np.ptp(differences) < 1e-6


@pytest.mark.parametrize(
    ("name", "conversions"),
    [(name, conversions) for name, prior in DISTRIBUTIONS.items() for conversions in prior.alternatives],
)
def test_alternative_prior_arguments_mean_what_they_do_in_pymc(name, conversions):
    names = [key for text in conversions.values() for key in parse_template(text).names()]
    keywords = {key: 0.1 if key == "sigma" else 0.3 for key in names}
    keywords |= {key: 3.0 for key in DISTRIBUTIONS[name].arguments if key == "nu"}
    keywords |= {"lower": 0.1} if DISTRIBUTIONS[name].is_truncated else {}
    prior = read_prior(f"{name}({', '.join(f'{key}={value}' for key, value in keywords.items())})")
    y = np.array([0.2, 0.6])
    expected = pytensor.function([], pm.logp(getattr(pm, name).dist(**keywords), y), mode=UNCOMPILED)()
    np.testing.assert_allclose(BoundPrior(name, prior.numbers).log_density(y), expected, rtol=1e-6)
