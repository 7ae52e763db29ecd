"""Interpolated factors and jointly factorized crossed groups, against finite differences and algebra."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import bayesform as bf
from bayesform.engines.native import hamiltonian, metropolis
from bayesform.engines.native.density.posterior import PosteriorDensity
from bayesform.engines.native.engine import NativeEngine, count_sampled_dimensions
from bayesform.engines.native.geometry import interpolation, laplace, partition, whitening
from bayesform.engines.native.geometry.interpolant import list_monomials
from bayesform.utils.progress import Progress
from tests.engines.native.differences import compute_differences
from tests.engines.native.test_samplers import assert_moments, identify_sampler

QUIET = Progress(False)


def simulate_classes(school_count):
    """Each pupil has three teachers, nearly always in one school."""
    rng = np.random.default_rng(2)
    pupil = np.repeat(np.arange(30 * school_count), 3)
    school = np.where(rng.random(len(pupil)) < 0.03, rng.integers(school_count, size=len(pupil)), pupil // 30)
    teacher, x = 6 * school + rng.integers(6, size=len(pupil)), rng.normal(size=len(pupil))
    y = rng.normal(x + rng.normal(size=30 * school_count)[pupil] + rng.normal(size=6 * school_count)[teacher])
    return pd.DataFrame({"pupil": pupil, "teacher": teacher, "school": school, "x": x, "y": y})


def test_sparsely_crossed_groups_share_an_exact_factor():
    model = bf.model("y ~ x + (1|pupil) + (1 + x|teacher) + (1|school)", simulate_classes(70))
    exact = laplace.approximate_posterior(PosteriorDensity(model.resolved), QUIET).whitening
    assert count_sampled_dimensions(exact) == 5
    assert exact.partition.probe_count < 100


@pytest.mark.parametrize("component_count", [1, 2])
@pytest.mark.parametrize("min_monomial", [1.0, 0.001])
def test_an_interpolated_map_has_the_jacobian_that_it_reports(monkeypatch, component_count, min_monomial):
    monkeypatch.setattr(whitening, "MIN_INTERPOLATED_ENTRIES", 0)
    monkeypatch.setattr(partition, "estimate_border_cost", lambda *_: np.inf)
    monkeypatch.setattr(partition, "MIN_JOINED_LEVELS", 0)
    monkeypatch.setattr(partition, "MAX_CROSSINGS_PER_LEVEL", 8 * (component_count == 1))
    data = simulate_classes(2).assign(y=lambda frame: frame.y > 0)
    model = bf.model("y ~ x + (1|pupil) + (1|teacher)", data, family="bernoulli")
    exact = laplace.approximate_posterior(PosteriorDensity(model.resolved), QUIET).whitening
    assert len(exact.components) == component_count
    assert exact.border_size
    interpolated, interpolant = exact.interpolate(list_monomials(exact.warps.compute_sds(), min_monomial))
    interpolant.fit()
    position = np.random.default_rng(1).standard_normal(exact.layout.size)
    log_jacobian, point = interpolated.forward.run(position)
    assert not np.allclose(point, exact.forward.run(position)[1])
    expected = np.linalg.slogdet(compute_differences(interpolated.forward, position, 1))[1]
    expected -= np.linalg.slogdet(exact.basis)[1]
    assert log_jacobian == pytest.approx(expected, abs=1e-5)
    value, gradient = interpolated.program.run(position)
    assert value == pytest.approx(exact.density.program.run(point)[0] + expected, abs=1e-5)
    np.testing.assert_allclose(gradient, compute_differences(interpolated.program, position, 0), atol=1e-5)


@pytest.mark.parametrize("max_autocorrelation", [1.0, -1.0], ids=["across its boundary", "given up"])
def test_draws_under_an_interpolation_match_generalized_least_squares(monkeypatch, max_autocorrelation):
    monkeypatch.setattr(metropolis, "MIN_ACCEPTANCE", 2.0)
    for name, value in {
        "MIN_COST": 0.0,
        "MAX_COST_FRACTION": 9.0,
        "REACHES": (0.8,),
        "MIN_DISTANCE": 0.0,
        "MAX_JUMP_PROBABILITY": 0.6,
    }.items():
        monkeypatch.setattr(interpolation, name, value)
    monkeypatch.setattr(whitening, "MIN_INTERPOLATED_ENTRIES", 0)
    monkeypatch.setattr(partition, "estimate_border_cost", lambda *_: np.inf)
    monkeypatch.setattr(partition, "MIN_JOINED_LEVELS", 0)
    monkeypatch.setattr(
        "bayesform.engines.native.engine.count_sampled_dimensions", lambda each: each.layout.size
    )
    data = simulate_classes(3)
    priors = {
        "Intercept": "Flat",
        "x": "Flat",
        "sigma": 1,
        "1|pupil_sigma": 1,
        "1|teacher_sigma": "HalfNormal(2)",
    }
    model = bf.model("y ~ x + (1|pupil) + (1|teacher)", data, priors=priors)
    assert 0.3 < NativeEngine(model.resolved, QUIET).modes[0].whitening.jump_probability < 0.5
    design = np.column_stack([np.ones(len(data)), data.x, np.eye(90)[data.pupil], np.eye(18)[data.teacher]])
    log_masses, moments = [], []
    for scale in np.arange(0.2, 3.5, 0.02):
        covariance = np.linalg.inv(design.T @ design + np.diag(np.repeat([0, 1, scale**-2], [2, 90, 18])))
        mean = covariance @ design.T @ data.y
        log_masses.append(
            (data.y @ design @ mean + np.linalg.slogdet(covariance)[1] - scale**2 / 4) / 2
            - 18 * np.log(scale)
        )
        moments.append([np.append(mean, scale), np.append(mean**2 + np.diag(covariance), scale**2)])
    first, second = np.tensordot(special.softmax(log_masses), moments, 1)
    monkeypatch.setattr(hamiltonian, "MAX_AUTOCORRELATION", max_autocorrelation)
    fit = model.fit(seed=1, draws=4000)
    assert (identify_sampler(fit) == "nuts") == (max_autocorrelation < 0)
    for index, name in {0: "Intercept", 7: "1|pupil[5]", 95: "1|teacher[3]", -1: "1|teacher_sigma"}.items():
        assert_moments(fit, name, first[index], np.sqrt(second[index] - first[index] ** 2))


def test_the_years_of_a_panel_join_the_border():
    person, year = np.divmod(np.arange(4000), 8)
    rng = np.random.default_rng(1)
    y = rng.normal(rng.normal(size=500)[person] + 0.05 * year)
    model = bf.model("y ~ (1|person) + (1|year)", {"y": y, "person": person, "year": year})
    chosen = NativeEngine(model.resolved, QUIET).modes[0].whitening
    assert chosen.border_size == 9
    assert count_sampled_dimensions(chosen) == 3
