"""The case studies against their reference posteriors on both engines, and their twins against the truth."""

from functools import cache

import arviz as az
import numpy as np
import pytest

import bayesform as bf
from bayesform import datasets
from tests.reference import FOOTBALL_HOLDOUT, FOOTBALL_TRAINING, REFERENCE

ENGINES = ["native", "bambi"]
FOOTBALL = {"hierarchical": "premier_league", "independent": "premier_league_independent"}
DATASETS = {"insurance_claims": "car_insurance", "foul_calls": "nba_fouls"} | dict.fromkeys(
    FOOTBALL.values(), "premier_league"
)
# A cautious guess at the effective size of the reference's 16,000 or more draws.
REFERENCE_ESS = 3000
STANDARD_ERRORS = 4


@pytest.fixture(scope="module")
def fitted(real_data):
    @cache
    def fit(name, engine):
        data = real_data(DATASETS[name]) if name in DATASETS else None
        if name in FOOTBALL.values():
            data = data.iloc[FOOTBALL_TRAINING]
        return bf.fit(name, data, engine=engine, seed=1)

    return fit


def get_draws(fit, name, level=None):
    """Chains x draws."""
    values = fit.idata.posterior[name]
    return (values if level is None else values.sel({values.dims[-1]: level})).to_numpy()


def assert_agrees(values, reference):
    spread = reference["sd"] / np.sqrt(REFERENCE_ESS)
    for method, actual in (("mean", values.mean()), ("sd", values.std(ddof=1))):
        error = np.hypot(float(az.mcse(values, method=method)), spread)
        assert actual == pytest.approx(reference[method], abs=STANDARD_ERRORS * error), method


def assert_each_agrees(fit, references):
    for label, reference in references.items():
        name, _, level = label.removesuffix("]").partition("[")
        assert_agrees(get_draws(fit, name, level or None), reference)


@pytest.mark.parametrize("engine", ENGINES)
def test_insurance_claims(fitted, engine):
    fit = fitted("insurance_claims", engine)
    assert set(fit.summary().index) == set(REFERENCE["insurance_claims"])
    assert_each_agrees(fit, REFERENCE["insurance_claims"])


@pytest.mark.parametrize("engine", ENGINES)
def test_foul_calls(fitted, engine):
    fit, reference = fitted("foul_calls", engine), REFERENCE["foul_calls"]
    assert_each_agrees(fit, {name: value for name, value in reference.items() if name.startswith("season")})
    roles = (
        ("disadvantaged_player", 1, "sd of drawing skill", "top three drawing skills"),
        (
            "committing_player",
            -1,
            "sd of committing skill",
            "top three committing skills (higher: fewer fouls)",
        ),
    )
    for role, sign, scale, best in roles:
        assert_agrees(get_draws(fit, f"1|{role}_sigma"), reference[scale])
        for player, skill in reference[best].items():
            assert_agrees(sign * get_draws(fit, f"1|{role}", player), skill)
        assert set(reference[best]) <= set(fit.skills(top=5).loc[role].index)


@pytest.mark.parametrize("engine", ENGINES)
def test_team_ratings(fitted, engine):
    fit, reference = fitted("team_ratings_head_to_head", engine), REFERENCE["team_ratings"]
    difference = get_draws(fit, "rating", "All Stars") - get_draws(fit, "rating", "Just Having Fun")
    assert_agrees(difference, reference["rating difference"])
    exact = reference["P(All Stars > Just Having Fun)"]
    error = np.sqrt(exact * (1 - exact) / float(az.ess((difference > 0).astype(float), method="mean")))
    actual = fit.hypothesis("rating[All Stars] > rating[Just Having Fun]").probability
    assert actual == pytest.approx(exact, abs=STANDARD_ERRORS * error)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("pooling", FOOTBALL)
def test_premier_league_on_the_published_split(fitted, real_data, pooling, engine):
    fit, reference = fitted(FOOTBALL[pooling], engine), REFERENCE["premier_league"][pooling]
    assert_agrees(get_draws(fit, "home"), reference["home"])
    if pooling == "hierarchical":
        for role in ("attack", "defence"):
            assert_agrees(get_draws(fit, f"1|{role}_sigma"), reference[f"sd of {role}"])
    later = real_data("premier_league").iloc[FOOTBALL_HOLDOUT]
    actual = later[["home_goals", "away_goals"]].to_numpy().ravel()
    squared_error = np.mean((fit.predict(later)["mean"].to_numpy() - actual) ** 2)
    assert squared_error == pytest.approx(reference["holdout_mse"], abs=0.015)
    assert np.sqrt(squared_error) == pytest.approx(reference["holdout_rmse"], abs=0.006)


@pytest.mark.parametrize("name", [*DATASETS, "team_ratings_head_to_head"])
def test_engines_converge_and_share_names_and_dims(fitted, name):
    native, bambi = (fitted(name, engine) for engine in ENGINES)
    for engine, fit in zip(ENGINES, (native, bambi), strict=True):
        assert fit.engine == engine
        assert fit.converged
        assert not fit.idata.sample_stats["diverging"].any()
    assert list(native.summary().index) == list(bambi.summary().index)
    assert set(native.idata.posterior.data_vars) == set(bambi.idata.posterior.data_vars)
    for variable, values in native.idata.posterior.data_vars.items():
        other = bambi.idata.posterior[variable]
        assert values.dims == other.dims
        assert all(list(values[dim].values) == list(other[dim].values) for dim in values.dims[2:])


@pytest.mark.parametrize(
    ("name", "dataset", "part"),
    [
        ("insurance_claims", "car_insurance", "severity"),
        ("insurance_frequency", "car_insurance", "frequency"),
        ("foul_calls", "nba_fouls", None),
        ("foul_calls_late_game", "nba_fouls", "late_game"),
        ("team_ratings", "team_games_100", None),
        ("premier_league", "premier_league", None),
    ],
)
def test_simulated_datasets_recover_their_truth(name, dataset, part):
    fit, truth = bf.fit(name, simulated=True, seed=1), datasets.truth(dataset, part)
    summary = fit.summary()
    assert fit.converged
    assert set(summary.index) == set(truth)
    true = summary.index.map(truth).to_numpy()
    distance = ((summary["mean"] - true) / summary["sd"]).abs()
    is_level = summary.index.str.match(r"1\|.*\[")
    assert distance[~is_level].max() < 3.3
    if is_level.any():
        covered = (summary["lower"] < true) & (true < summary["upper"])
        assert covered[is_level].mean() == pytest.approx(
            0.95, abs=3.3 * np.sqrt(0.95 * 0.05 / is_level.sum())
        )
        assert np.corrcoef(summary["mean"][is_level], true[is_level])[0, 1] > 0.4


def test_ratings_tighten_as_the_season_grows():
    seasons = [
        bf.fit(name, seed=1).summary() for name in ("team_ratings_5", "team_ratings_20", "team_ratings")
    ]
    assert (np.diff([season["sd"] for season in seasons], axis=0) < 0).all()
    assert list(seasons[-1]["mean"].sort_values().index.str.removeprefix("rating")) == [
        "[Just Having Fun]", "[Average]", "[All Stars]",
    ]  # fmt: skip
