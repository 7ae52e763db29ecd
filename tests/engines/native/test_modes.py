"""Posteriors with several modes, or with kinks, against quadrature."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesform as bf
from bayesform.engines.native.engine import NativeEngine
from bayesform.utils.progress import Progress


@pytest.mark.parametrize(("fraction", "distance"), [(0.3, 300), (0.25, -40), (0.35, 1e4), (0.2, 15)])
def test_a_contaminated_sample_gives_the_majority_location(fraction, distance):
    rng = np.random.default_rng(3)
    y = 7 + rng.normal(size=240) + distance * (np.arange(240) < 240 * fraction)
    fit = bf.fit("y ~ 1", {"y": y}, family="t", seed=1)
    assert fit.converged
    assert fit.summary().loc["Intercept", "mean"] == pytest.approx(7, abs=0.3)


@pytest.mark.parametrize("seed", range(3))
def test_a_cluster_of_leverage_points_does_not_capture_the_slope(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"x": np.r_[rng.normal(size=150), rng.normal(12, 0.3, 25)], "z": rng.normal(size=175)}
    )
    data["y"] = np.where(data.x < 8, 2 * data.x + data.z, -30) + rng.normal(0, 0.3, 175)
    assert bf.fit("y ~ x + z", data, family="t", seed=1).summary().loc["x", "mean"] == pytest.approx(
        2, abs=0.15
    )


@pytest.mark.filterwarnings("ignore::bayesform.BayesformWarning")
@pytest.mark.parametrize(("chains", "seed"), [(1, 1), (2, 2), (4, 3)])
def test_separate_modes_of_like_mass_are_all_visited(chains, seed):
    y = [-20.1, -20, -19.8, 39.9, 40, 40.2]
    priors = {"Intercept": "Normal(10, 100)", "nu": 3, "sigma": 0.2}
    fit = bf.fit("y ~ 1", {"y": y}, family="t", priors=priors, chains=chains, seed=seed, draws=400)
    assert 0.2 < float((fit.idata.posterior["Intercept"] > 10).mean()) < 0.8
    assert not fit.converged


def test_a_conflict_between_a_heavy_tailed_prior_and_the_data_finds_the_larger_mode():
    y = np.random.default_rng(0).normal(50, 1, 30)
    fit = bf.fit("y ~ 1", {"y": y}, priors={"Intercept": "Cauchy(0, 0.01)", "sigma": "HalfCauchy(1)"}, seed=1)
    assert fit.summary().loc["Intercept", "mean"] == pytest.approx(y.mean(), abs=0.05)


@pytest.mark.parametrize("scale", [0.003, 0.05, 1.0])
def test_a_laplace_prior_matches_quadrature(scale):
    y = np.random.default_rng(1).normal(0.2, 1, 50)
    fit = bf.fit("y ~ 1", {"y": y}, priors={"Intercept": f"Laplace(0, {scale})", "sigma": 1}, seed=1)
    grid = np.linspace(-1, 1, 40_001)
    weights = special.softmax(stats.norm.logpdf(y.mean(), grid, 50**-0.5) - np.abs(grid) / scale)
    row = fit.summary().loc["Intercept"]
    assert fit.converged
    assert row["mean"] == pytest.approx(weights @ grid, abs=4 * row["sd"] / np.sqrt(row["ess_bulk"]))


@pytest.mark.filterwarnings("ignore::bayesform.BayesformWarning")
@pytest.mark.parametrize("seed", [0, 2])
def test_a_scale_mixture_visits_both_labelings(seed):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=400) * np.where(rng.random(400) < 0.3, 5, 1)
    fit = bf.fit(
        "y ~ 1", {"y": y}, family="mixture(gaussian, gaussian)", seed=1, draws=200, target_accept=0.9
    )
    ratio = (fit.idata.posterior["sigma1"] / fit.idata.posterior["sigma2"]).median("draw")
    assert ratio.min() < 0.4 < 2.5 < ratio.max()
    assert not fit.converged


def test_the_mass_of_a_mode_counts_its_width():
    y, priors = np.array([699.9, 700.1]), {"Intercept": "StudentT(5, 0, 0.001)", "nu": 5, "sigma": 1}
    modes = NativeEngine(
        bf.model("y ~ 1", {"y": y}, family="t", priors=priors).resolved, Progress(False)
    ).modes
    narrow, wide = sorted(modes, key=lambda mode: mode.curvature.point[0])
    log_masses = [
        special.logsumexp(stats.t.logpdf(y[:, None], 5, grid).sum(axis=0) + stats.t.logpdf(grid, 5, 0, 0.001))
        + np.log(grid[1] - grid[0])
        for grid in (np.linspace(-0.1, 0.1, 4001), np.linspace(680, 720, 4001))
    ]
    assert wide.log_mass - narrow.log_mass == pytest.approx(log_masses[1] - log_masses[0], abs=0.3)
