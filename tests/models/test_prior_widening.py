"""Where the data determine a coefficient, its default posterior is within 0.25 sd of the flat-prior one."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import bayesform as bf
from bayesform.prediction.posterior import Posterior
from bayesform.prediction.prior import compute_log_prior
from tests.models.support import build_quiet_model

ROW_COUNT = 300


def simulate_design(name, rng):
    """The right side of a formula, its columns, and a standardized signal that is linear in its terms."""
    u, v = rng.normal(size=(2, ROW_COUNT))
    groups = np.arange(ROW_COUNT) % 15
    match name:
        case "collinear":
            return "a + b", {"a": 50 * v + u, "b": 50 * v}, u
        case "skewed":
            return "a", {"a": np.exp(2 * u)}, np.minimum(np.exp(2 * u), 4000) - 1
        case "outlier":
            return "a", {"a": np.r_[1e5, u[1:]]}, np.r_[1e5, u[1:]]
        case "interaction":
            return "a * b", {"a": u + 400, "b": v - 70}, u * v
        case "parabola":
            return "poly(a, 2, raw=True)", {"a": 1900 + 20 * u}, (u**2 - 1) / 2
        case "factor":
            return "a + b", {"a": np.array(list("pqr"))[groups % 3], "b": u}, groups % 3 - 1 + u / 3
        case "within_groups":
            return "a + (1|g)", {"a": 8 * v[groups] + u, "g": groups}, u
        case "large_groups":
            return "a + (1|g)", {"a": u, "g": groups}, v[groups]


def simulate_response(family, signal, rng):
    """The left side of a formula and its columns, with effects far outside the unwidened defaults."""
    mean, probability = np.exp(5 * np.clip(signal, -4, 4) + 4), special.expit(5 * signal)
    match family:
        case "gaussian":
            return "y", {"y": rng.normal(signal, 0.5)}
        case "bernoulli":
            return "y", {"y": rng.binomial(1, probability)}
        case "binomial":
            return "p(y, n)", {"y": rng.binomial(400, probability), "n": 400}
        case "gamma":
            return "y", {"y": rng.gamma(0.7, mean)}
        case "negativebinomial":
            return "y", {"y": rng.poisson(rng.gamma(1.0, np.sqrt(mean)))}
        case "hurdle_lognormal":
            return "y", {"y": rng.lognormal(np.log(mean)) * rng.binomial(1, 0.7, len(mean))}
        case "cumulative":
            return "y", {"y": np.digitize(7 * signal + rng.logistic(size=len(mean)), [-6, -3, 0, 3, 6])}


def compute_shifts(formula, data, **settings):
    """By parameter, the largest shift in sds, from flat-prior draws reweighted by the default priors."""
    default = build_quiet_model(formula, data, **settings).resolved
    flat = {
        name: "HalfFlat" if parameter.role == "hyper" else "Flat"
        for name, parameter in default.parameters.items()
        if parameter.role in ("coefficient", "threshold", "hyper")
    }
    fit = build_quiet_model(
        formula, data, priors=flat, seed=1, chains=2, draws=600, progress=False, **settings
    ).fit()
    posterior = Posterior(default, fit.posterior.draws, 0)
    weights = special.softmax(compute_log_prior(posterior, flat))
    draws = {name: posterior.samples[name].reshape(len(weights), -1) for name in flat}
    return {name: np.abs((weights @ x - x.mean(axis=0)) / x.std(axis=0)).max() for name, x in draws.items()}


UNBOUNDED_DESIGNS = ["skewed", "outlier"]
BOUNDED_DESIGNS = ["collinear", "interaction", "parabola", "factor", "within_groups", "large_groups"]
FAMILIES = [
    "gaussian",
    "bernoulli",
    "binomial",
    "gamma",
    "negativebinomial",
    "hurdle_lognormal",
    "cumulative",
]
CASES = [(design, family) for design in UNBOUNDED_DESIGNS for family in ("bernoulli", "cumulative")]
CASES += [(d, f) for i, d in enumerate(BOUNDED_DESIGNS) for j, f in enumerate(FAMILIES) if (i + j) % 2]


@pytest.mark.filterwarnings("ignore::bayesform.BayesformWarning")
@pytest.mark.parametrize(("design", "family"), CASES)
def test_defaults_do_not_shift_the_posterior(design, family):
    rng = np.random.default_rng(CASES.index((design, family)))
    right, columns, signal = simulate_design(design, rng)
    left, response = simulate_response(family, signal, rng)
    shifts = compute_shifts(f"{left} ~ {right}", pd.DataFrame(columns | response), family=family)
    assert max(shifts.values()) < 0.25, shifts


@pytest.mark.filterwarnings("ignore::bayesform.BayesformWarning")
@pytest.mark.parametrize("case", ["sigma", "psi", "alpha", "smooth"])
def test_defaults_do_not_shift_auxiliary_formulas_or_smooths(case):
    rng = np.random.default_rng(5)
    x, is_second = rng.normal(size=200), np.arange(200) % 10 == 0
    formula, family, y = {
        "sigma": (["y ~ x", "sigma ~ g"], "gaussian", rng.normal(x, np.where(is_second, 1e-5, 1))),
        "psi": (
            ["y ~ 1", "psi ~ x"],
            "hurdle_gamma",
            rng.gamma(2, size=200) * (9 * x > rng.logistic(size=200)),
        ),
        "alpha": (["y ~ 1", "alpha ~ g"], "gamma", rng.gamma(*np.where(is_second, [[1e5], [1e-5]], 1))),
        "smooth": ("y ~ s(x, k=10)", "gamma", rng.gamma(2, np.exp(9 * np.sin(2 * x)))),
    }[case]
    shifts = compute_shifts(formula, {"x": x, "g": np.where(is_second, "b", "a"), "y": y}, family=family)
    assert max(shifts.values()) < 0.25, shifts


def get_prior_sd(model, name):
    return model.resolved.parameters[name].priors[-1].args[1]


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_separation_leaves_the_defaults_unchanged(link):
    x, g = np.linspace(-1, 1, 60), np.resize(list("abc"), 60)
    complete = bf.model("y ~ x", {"x": x, "y": x > 0}, family="bernoulli", link=link)
    assert get_prior_sd(complete, "x") == pytest.approx(2.5 / x.std())
    y = (np.arange(60) % 2 == 0) & (g != "c")
    assert get_prior_sd(bf.model("y ~ g", {"g": g, "y": y}, family="bernoulli", link=link), "g") == 2.5


def test_moderate_effects_leave_the_defaults_unchanged():
    rng = np.random.default_rng(0)
    g = np.resize(list("ab"), 400)
    model = bf.model("y ~ g", {"g": g, "y": rng.poisson(np.where(g == "a", 2, 5))}, family="poisson")
    assert get_prior_sd(model, "g") == get_prior_sd(model, "Intercept") == 2.5


def test_user_priors_are_never_widened():
    data = {"g": list("aaabbb"), "h": list("pqpqpq"), "y": [1e9, 2e9, 3e9, 1, 3, 2]}
    priors = {"g": "Normal(0, 1)", "1|h_sigma": "HalfNormal(0.1)"}
    table = bf.model("y ~ g + (1|h)", data, family="gamma", priors=priors).priors.prior
    assert table[list(priors)].to_dict() == priors


def test_rare_level_in_a_large_table_is_widened():
    """log(1e6) with a standard error of 0.35 shifts by 0.25 sd under a prior sd of 4.4."""
    is_rare = np.arange(200_000) % 25_000 == 7
    y = np.random.default_rng(0).exponential(np.where(is_rare, 1e-6, 1))
    model = bf.model("y ~ g", {"g": np.where(is_rare, "b", "a"), "y": y}, family="exponential")
    assert 4.4 < get_prior_sd(model, "g") <= 40


def test_scale_of_many_groups_is_widened():
    rng, groups = np.random.default_rng(0), np.arange(1500) % 300
    data = {"g": groups, "y": rng.gamma(3, np.exp(rng.normal(0, 12, 300))[groups])}
    (scale,) = bf.model("y ~ (1|g)", data, family="gamma").resolved.parameters["1|g_sigma"].priors[0].args
    assert (12 / scale) ** 2 / np.sqrt(2 * 300) < 0.25
    assert scale <= 80


def test_each_category_of_a_response_is_checked():
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    y = (np.outer(x, [0, 0.5, 12]) + rng.gumbel(size=(600, 3))).argmax(axis=1)
    assert get_prior_sd(bf.model("y ~ x", {"x": x, "y": y}, family="categorical"), "x") >= 10


def test_contrast_is_checked_where_the_first_category_is_separated():
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(-30, 1, 100), rng.normal(size=300)]
    y = np.where(x < -15, "a", np.where(3 * x > rng.logistic(size=400), "c", "b"))
    assert get_prior_sd(bf.model("y ~ x", {"x": x, "y": y}, family="categorical"), "x") > 2


@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_widening_does_not_depend_on_units(factor):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    y = rng.gamma(2, np.exp(15 * x))
    first, second = (bf.model("y ~ x", {"x": x * c, "y": y / c}, family="gamma") for c in (1, factor))
    assert get_prior_sd(first, "x") > 2.5 / x.std()
    assert get_prior_sd(second, "x") * factor == pytest.approx(get_prior_sd(first, "x"))


def simulate_large_ratio(family, link, rng):
    """The left side and the columns, for two levels whose means differ by orders of magnitude."""
    is_second = np.arange(200) % 2
    scale, data = np.where(is_second, 4e4, 0.3), {"g": np.array(["a", "b"])[is_second]}
    if family == "weibull":
        lifetimes = scale * rng.weibull(0.8, 200)
        status = np.where(lifetimes > scale, "right", "none")
        return "censored(y, status)", data | {"y": np.minimum(lifetimes, scale), "status": status}
    if family == "beta":
        return "y", data | {"y": rng.beta(3, 10 * scale)}
    if link == "inverse" or family == "wald":
        return "y", data | {"y": rng.wald(scale, 1e5)}
    return "y", data | {"y": rng.poisson(rng.gamma(30, scale / 30)) * (rng.random(200) < 0.7)}


@pytest.mark.filterwarnings("ignore::bayesform.BayesformWarning")
@pytest.mark.parametrize(
    ("family", "link"),
    [
        ("zero_inflated_poisson", "log"),
        ("hurdle_negativebinomial", "log"),
        ("weibull", "log"),
        ("beta", "logit"),
        ("wald", "log"),
        ("gamma", "inverse"),
    ],
)
def test_defaults_do_not_shift_a_large_ratio(family, link):
    left, data = simulate_large_ratio(family, link, np.random.default_rng(0))
    shifts = compute_shifts(f"{left} ~ g", data, family=family, link=link)
    assert max(shifts.values()) < 0.25, shifts


def test_gaussian_process_scale_covers_a_large_curve():
    rng, name = np.random.default_rng(0), "hsgp(x, m=20, c=1.5)"
    x = rng.uniform(-3, 3, 200)
    model = bf.model(f"y ~ {name}", {"x": x, "y": rng.gamma(2, np.exp(10 * np.sin(x)))}, family="gamma")
    (rate,) = model.resolved.parameters[f"{name}_sigma"].priors[0].args
    assert 10 < 1 / rate < 200
