"""Crossed groups that are poorly connected, against finite differences and algebra."""

import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from bayesform.engines.native.density.posterior import PosteriorDensity
from bayesform.engines.native.engine import count_sampled_dimensions
from bayesform.engines.native.geometry import laplace, partition, slow_directions
from bayesform.utils.progress import Progress
from tests.engines.native.differences import compute_differences
from tests.engines.native.test_samplers import assert_moments

FORMULA = "y ~ (1|player) + (1|season)"


def simulate_careers(player_count=90, season_count=40, length=6):
    """Each player appears in `length` consecutive seasons."""
    rng = np.random.default_rng(1)
    player, age = np.divmod(np.arange(player_count * length), length)
    season = player * (season_count - length + 1) // player_count + age
    y = rng.normal(rng.normal(size=player_count)[player] + rng.normal(size=season_count)[season], 0.3)
    return pd.DataFrame({"player": player, "season": season, "y": y})


def build_whitening(model):
    return laplace.approximate_posterior(PosteriorDensity(model.resolved), Progress(False)).whitening


def find_smallest_curvature(whitening):
    count = whitening.layout.hyperparameter_count
    hessian = compute_differences(whitening.program, np.zeros(whitening.layout.size), 1)
    return np.linalg.eigvalsh(-hessian[count:, count:])[0]


@pytest.fixture
def separate_factors(monkeypatch):
    monkeypatch.setattr(partition, "estimate_border_cost", lambda *_: np.inf)
    monkeypatch.setattr(partition, "MAX_CROSSINGS_PER_LEVEL", 0)


@pytest.mark.usefixtures("separate_factors")
def test_the_correction_removes_slow_directions_with_a_constant_jacobian(monkeypatch):
    model = bf.model(FORMULA, simulate_careers())
    whitening = build_whitening(model)
    assert find_smallest_curvature(whitening) > 0.4
    differences = []
    for position in np.random.default_rng(0).standard_normal((3, whitening.layout.size)):
        log_volume = np.linalg.slogdet(compute_differences(whitening.forward, position, 1))[1]
        value, gradient = whitening.program.run(position)
        point = whitening.forward.run(position)[1]
        differences.append(value - whitening.density.program.run(point)[0] - log_volume)
        np.testing.assert_allclose(gradient, compute_differences(whitening.program, position, 0), atol=1e-5)
    np.testing.assert_allclose(differences, differences[0], rtol=0, atol=1e-5)
    monkeypatch.setattr(slow_directions, "SLOW_CURVATURE", 0.0)
    assert find_smallest_curvature(build_whitening(model)) < 0.1


@pytest.mark.usefixtures("separate_factors")
def test_draws_under_the_correction_match_generalized_least_squares():
    data = simulate_careers()
    priors = {"Intercept": "Flat", "sigma": 0.3, "1|player_sigma": 1, "1|season_sigma": 1}
    fit = bf.fit(FORMULA, data, priors=priors, seed=1)
    assert not fit.sampling.retries
    design = np.column_stack([np.ones(len(data)), np.eye(90)[data.player], np.eye(40)[data.season]])
    covariance = np.linalg.inv(design.T @ design / 0.09 + np.diag(np.repeat([0, 1], [1, 130])))
    mean = covariance @ design.T @ data.y / 0.09
    for index, name in {0: "Intercept", 1: "1|player[0]", 91: "1|season[0]", 130: "1|season[39]"}.items():
        assert_moments(fit, name, mean[index], np.sqrt(covariance[index, index]))


def test_sparsely_crossed_groups_share_a_factor_beside_a_wider_one():
    rng = np.random.default_rng(1)
    user, movie = rng.integers(400, size=30_000), rng.integers(1500, size=30_000)
    month = user // 2 + rng.integers(3, size=len(user))
    y = rng.normal(rng.normal(size=400)[user] + rng.normal(size=1500)[movie])
    data = {"y": y, "user": user, "movie": movie, "month": month}
    whitening = build_whitening(bf.model("y ~ (1|user) + (1|movie) + (1|month)", data))
    assert [len(each.positions) for each in whitening.partition.components] == [1500, 400 + 202]


def test_a_small_group_joins_the_border_of_two_that_share_a_factor():
    rng = np.random.default_rng(1)
    person, year = np.divmod(np.arange(18_000), 6)
    age = rng.integers(30, size=3000)[person] + year
    y = rng.normal(rng.normal(size=3000)[person] + 0.02 * age)
    data = {"y": y, "person": person, "year": year, "age": age}
    whitening = build_whitening(bf.model("y ~ (1|person) + (1|year) + (1|age)", data))
    assert count_sampled_dimensions(whitening) == 4
