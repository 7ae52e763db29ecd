"""Each path of the sampler against algebra or quadrature, the drawn latents included."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesform as bf
from bayesform.engines.native import hamiltonian, metropolis
from bayesform.engines.native.engine import NativeEngine, count_sampled_dimensions
from bayesform.engines.native.geometry import marginalization
from bayesform.utils.progress import Progress
from tests.engines.native.differences import compute_differences

QUIET = Progress(False)


def assert_moments(fit, name, mean, sd):
    row = fit.summary().loc[name]
    assert fit.converged
    assert row["mean"] == pytest.approx(mean, abs=4.5 * sd / np.sqrt(row["ess_bulk"]))
    assert row["sd"] == pytest.approx(sd, rel=6 / np.sqrt(row["ess_tail"]))


def identify_sampler(fit):
    statistics = fit.idata.sample_stats
    if statistics["tree_depth"].any():
        return "nuts"
    return "metropolis" if (statistics["step_size"] == np.pi / 2).all() else "fixed paths"


def force_sampler(monkeypatch, sampler):
    if sampler == "fitted metropolis":
        monkeypatch.setattr(metropolis, "MAX_UNFITTED_SD", 0.0)
    elif sampler != "metropolis":
        monkeypatch.setattr(metropolis, "MIN_ACCEPTANCE", 2.0)
    if sampler == "nuts":
        monkeypatch.setattr(hamiltonian, "MAX_AUTOCORRELATION", -1.0)


def simulate_nested(row_count):
    rng = np.random.default_rng(row_count)
    inner = rng.permutation(np.arange(row_count) % 60)
    data = pd.DataFrame({"inner": inner, "outer": inner // 5, "x": rng.normal(size=row_count)})
    effects = rng.normal(0, 0.4, 60)[inner] + rng.normal(0, 0.8, 12)[inner // 5]
    return data.assign(y=2 + data.x + effects + rng.normal(size=row_count))


@pytest.mark.parametrize("row_count", [100, 600])
@pytest.mark.parametrize("sampler", ["metropolis", "fitted metropolis", "fixed paths", "nuts"])
def test_integrated_gaussian_latents_match_generalized_least_squares(monkeypatch, row_count, sampler):
    force_sampler(monkeypatch, sampler)
    data = simulate_nested(row_count)
    priors = {
        "Intercept": "Normal(0, 3)",
        "x": "Normal(0, 3)",
        "sigma": 1,
        "1|outer_sigma": 0.8,
        "1|inner_sigma": "HalfNormal(1)",
    }
    model = bf.model("y ~ x + (1|inner) + (1|outer)", data, priors=priors)
    assert count_sampled_dimensions(NativeEngine(model.resolved, QUIET).modes[0].whitening) == 1
    design = np.column_stack([np.ones(row_count), data.x, np.eye(60)[data.inner], np.eye(12)[data.outer]])
    scales, log_masses, moments = np.arange(0.005, 1.6, 0.01), [], []
    for scale in scales:
        precision = np.repeat([3, scale, 0.8], [2, 60, 12]) ** -2.0
        covariance = np.linalg.inv(design.T @ design + np.diag(precision))
        mean = covariance @ design.T @ data.y
        log_masses.append(
            (data.y @ design @ mean + np.linalg.slogdet(covariance * precision)[1] - scale**2) / 2
        )
        moments.append([np.append(mean, scale), np.append(mean**2 + np.diag(covariance), scale**2)])
    first, second = np.tensordot(special.softmax(log_masses), moments, 1)
    fit = model.fit(seed=1)
    assert identify_sampler(fit) == sampler.removeprefix("fitted ")
    for index, name in {
        0: "Intercept",
        1: "x",
        9: "1|inner[7]",
        65: "1|outer[3]",
        -1: "1|inner_sigma",
    }.items():
        assert_moments(fit, name, first[index], np.sqrt(second[index] - first[index] ** 2))


def test_latents_with_a_prior_that_is_not_normal_are_sampled():
    model = bf.model(
        "y ~ x + (1|inner)", simulate_nested(100), priors={"1|inner": "StudentT(4, 0, HalfNormal(1))"}
    )
    whitening = NativeEngine(model.resolved, QUIET).modes[0].whitening
    assert count_sampled_dimensions(whitening) == whitening.layout.size


def test_metropolis_over_segments_of_a_large_table_matches_quadrature(monkeypatch):
    monkeypatch.setattr(metropolis, "CACHE_BYTES", 20_000)
    rng = np.random.default_rng(1)
    x = rng.normal(size=6000)
    y = rng.random(6000) < special.expit(0.5 * x - 6)
    fit = bf.fit(
        "y ~ x", {"x": x, "y": y}, family="bernoulli", priors={"Intercept": "Flat", "x": 0.5}, seed=1
    )
    grid = np.linspace(-8, -4.5, 400)
    weights = special.softmax(special.log_expit(np.where(y, 1, -1) * (grid[:, None] + 0.5 * x)).sum(axis=1))
    assert identify_sampler(fit) == "metropolis"
    assert_moments(fit, "Intercept", weights @ grid, np.sqrt(weights @ grid**2 - (weights @ grid) ** 2))


def simulate_sparse_binary(level_count=150):
    rng = np.random.default_rng(5)
    g = np.repeat(np.arange(level_count), rng.integers(1, 4, level_count))
    x = rng.integers(0, 2, len(g))
    return pd.DataFrame(
        {
            "g": g,
            "x": x,
            "y": rng.random(len(g)) < special.expit(x - 0.5 + rng.normal(0, 2.5, level_count)[g]),
        }
    )


SPARSE_PRIORS = {"Intercept": -0.5, "x": 1, "1|g_sigma": "HalfNormal(3)"}


def test_a_group_integrated_by_quadrature_matches_gauss_hermite():
    data = simulate_sparse_binary()
    model = bf.model("y ~ x + (1|g)", data, family="bernoulli", priors=SPARSE_PRIORS)
    mode = marginalization.marginalize_levels(NativeEngine(model.resolved, QUIET).modes[0], QUIET)
    assert mode.whitening.layout.size == 1
    nodes, node_weights = special.roots_hermitenorm(200)
    scales, signs = np.arange(0.025, 9, 0.05), np.where(data.y, 1, -1)
    effects = scales[:, None, None] * nodes[:, None]
    by_level = (
        np.exp(special.log_expit(signs * (data.x.to_numpy() - 0.5 + effects)) @ np.eye(150)[data.g])
        * node_weights[:, None]
    )
    log_marginal = np.log(by_level.sum(axis=1)).sum(axis=1) + stats.halfnorm.logpdf(scales, scale=3)
    weights = special.softmax(log_marginal)
    likely = weights > 1e-3 * weights.max()
    actual = mode.whitening.density.value_program.run_batch(np.log(scales[likely, None]))[0] - np.log(
        scales[likely]
    )
    assert np.ptp(actual - log_marginal[likely]) < marginalization.MAX_ERROR
    fit = model.fit(seed=1)
    assert_moments(fit, "1|g_sigma", weights @ scales, np.sqrt(weights @ scales**2 - (weights @ scales) ** 2))
    first, second = (
        weights @ ((by_level * effects**power).sum(axis=1) / by_level.sum(axis=1)) for power in (1, 2)
    )
    for level in (0, 1, 77, 149):
        assert_moments(fit, f"1|g[{level}]", first[level], np.sqrt(second[level] - first[level] ** 2))


@pytest.mark.parametrize(
    ("formula", "data", "options"),
    [
        ("y ~ x + (1|inner) + (1|outer)", simulate_nested(200), {}),
        ("y ~ x + (1|g)", simulate_sparse_binary(), {"family": "bernoulli"}),
        ("y ~ x + (1|inner)", simulate_nested(200), {"family": "t"}),
    ],
    ids=["integrated", "quadrature", "fixed paths"],
)
@pytest.mark.filterwarnings("ignore::bayesform.BayesformWarning")
def test_a_seed_gives_the_same_draws_on_any_number_of_cores(formula, data, options):
    first, second = (bf.fit(formula, data, seed=3, cores=cores, draws=300, **options) for cores in (1, 3))
    assert first.idata.posterior.equals(second.idata.posterior)


def test_a_product_of_latents_is_recentered_away_from_its_degenerate_mode():
    rng = np.random.default_rng(4)
    person, item = np.divmod(np.arange(1000), 10)
    ability, slope = rng.normal(size=100), rng.lognormal(0.2, 0.3, 10)
    data = {"y": rng.logistic(slope[item] * ability[person]) > 0, "person": person, "item": item}
    priors = {
        "ability_1|person_sigma": 1,
        "slope_Intercept": "Normal(0, 0.5)",
        "slope_1|item_sigma": "HalfNormal(0.5)",
    }
    formula = ["y ~ exp(slope) * ability", "ability ~ 0 + (1|person)", "slope ~ (1|item)"]
    fit = bf.fit(formula, data, family="bernoulli", nonlinear=True, priors=priors, seed=1)
    assert fit.converged
    assert fit.idata.sample_stats["n_steps"].mean() < 16
    assert abs(fit.summary().loc["slope_Intercept", "mean"] - np.log(slope).mean()) < 0.35


def test_a_discrimination_does_not_collapse_the_scale_of_weakly_measured_effects():
    """The joint mode has one discrimination in the thousands, and a scale near zero."""
    rng = np.random.default_rng(5)
    player, kind = rng.integers(200, size=2000), rng.choice(3, 2000, p=[0.02, 0.49, 0.49])
    data = {"y": rng.logistic(rng.normal(0, 0.7, 200)[player]) > 0, "player": player, "kind": kind}
    fit = bf.fit(
        ["y ~ exp(slope) * skill", "skill ~ 0 + (1|player)", "slope ~ 0 + (1|kind)"],
        data,
        family="bernoulli",
        nonlinear=True,
        zero_sum=["kind"],
        priors={"slope_1|kind": "Normal(0, 0.5)", "skill_1|player_sigma": "HalfNormal(2)"},
        seed=1,
    )
    assert fit.converged
    assert fit.idata.sample_stats["n_steps"].mean() < 16
    assert fit.summary().loc["skill_1|player_sigma", "lower"] < 0.7
    assert fit.summary().loc["skill_1|player_sigma", "upper"] > 0.7


@pytest.mark.parametrize(("response", "family"), [("y", "bernoulli"), ("p(y, n)", "binomial")])
def test_the_gradient_under_quadrature_matches_differences(response, family):
    data = simulate_sparse_binary().assign(y=lambda frame: 1 * frame.y, n=lambda frame: 1 + frame.index % 2)
    model = bf.model(f"{response} ~ x + (1|g)", data, family=family)
    mode = marginalization.marginalize_levels(
        NativeEngine(model.resolved, QUIET).modes[0], QUIET, is_retry=True
    )
    program, point = mode.whitening.density.program, np.array([0.7, -0.4, 0.9])
    expected = compute_differences(program, point, 0)
    np.testing.assert_allclose(program.run(point)[1], expected, rtol=1e-6)
