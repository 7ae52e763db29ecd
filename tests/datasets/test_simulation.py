"""Each simulation follows the parameters that `truth` states, judged by likelihood theory alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

from bayesform import datasets
from bayesform.datasets import premier_league, team_games
from bayesform.errors import BayesformError
from tests.reference import REFERENCE

SEEDS = st.integers(0, 2**32)


def build_indicators(labels, term):
    return pd.get_dummies(labels, dtype=float).rename(columns=lambda level: f"{term}[{level}]")


def compute_linear_predictor(columns, truth):
    """The true predictor. Every true coefficient must name a column."""
    coefficients = pd.Series({k: v for k, v in truth.items() if k != "lam" and not k.endswith("_sigma")})
    return columns[coefficients.index] @ coefficients


def assert_scores_vanish(columns, score, information):
    """At the true parameters each column's score is about Normal(0, its information)."""
    z = (columns.T @ score) / np.sqrt(columns.T**2 @ information)
    assert z.abs().max() < 4, z


def build_rating_columns(policies):
    factors = {"C(agecat)": "agecat", "gender": "gender", "area": "area"}
    blocks = [build_indicators(policies[column], term) for term, column in factors.items()]
    return pd.concat(blocks, axis=1).assign(Intercept=1.0)


def test_claim_costs_are_wald():
    claims = datasets.load("car_insurance", simulated=True).query("claimcst0 > 0")
    truth, columns, cost = datasets.truth("car_insurance"), build_rating_columns(claims), claims["claimcst0"]
    mean, lam = np.exp(compute_linear_predictor(columns, truth)), truth["lam"]
    assert_scores_vanish(columns, lam * (cost - mean) / mean**2, lam / mean)
    assert stats.kstest(stats.invgauss.cdf(cost, mean / lam, scale=lam), "uniform").pvalue > 0.001


def test_claim_counts_are_poisson_in_exposure():
    policies = datasets.load("car_insurance", simulated=True)
    columns = build_rating_columns(policies)
    mean = policies["exposure"] * np.exp(
        compute_linear_predictor(columns, datasets.truth("car_insurance", "frequency"))
    )
    assert_scores_vanish(
        columns.assign(exposure=np.log(policies["exposure"])), policies["numclaims"] - mean, mean
    )
    assert (policies["claimcst0"] > 0).equals(policies["numclaims"] > 0)


@pytest.mark.parametrize("part", ["skills", "late_game"])
def test_foul_calls_follow_both_models(part):
    plays, truth = datasets.load("nba_fouls", simulated=True), datasets.truth("nba_fouls", part)
    columns = build_indicators(plays["season"], "season")
    if part == "late_game":
        columns["trailing_committing"] = plays["trailing_committing"]
        columns["log1p(seconds_left)"] = np.log1p(plays["seconds_left"])
        columns["trailing_committing:log1p(seconds_left)"] = columns.iloc[:, -2] * columns.iloc[:, -1]
    log_odds = columns @ pd.Series(truth)[columns.columns]
    for role in ("disadvantaged_player", "committing_player"):
        columns[role] = [truth[f"1|{role}[{player}]"] for player in plays[role]]
        log_odds += columns[role]
        effects = [value for name, value in truth.items() if name.startswith(f"1|{role}[")]
        assert len(effects) == plays[role].nunique()
        assert np.std(effects) == pytest.approx(truth[f"1|{role}_sigma"], rel=0.12)
    probability = special.expit(log_odds)
    assert_scores_vanish(columns, plays["foul_called"] - probability, probability * (1 - probability))


@pytest.mark.parametrize(("side", "opponent"), [("home", "away"), ("away", "home")])
def test_goals_follow_own_attack_and_opposing_defence(side, opponent):
    matches, truth = datasets.load("premier_league", simulated=True), datasets.truth("premier_league")
    attack = matches[f"{side}_team"].map(lambda team: truth[f"1|attack[{team}]"])
    defence = matches[f"{opponent}_team"].map(lambda team: truth[f"1|defence[{team}]"])
    mean = np.exp(truth["home"] * (side == "home") + attack + defence)
    columns = pd.DataFrame({"level": 1.0, "attack": attack, "defence": defence})
    assert_scores_vanish(columns, matches[f"{side}_goals"] - mean, mean)


@settings(max_examples=20)
@given(SEEDS, st.integers(1, 380))
def test_any_league_is_a_part_played_double_round_robin_with_zero_sum_effects(seed, rows):
    specified = datasets.describe("premier_league").specified_truths
    matches, truths = premier_league.simulate_dataset(np.random.default_rng(seed), rows, specified)
    assert len(matches.drop_duplicates(["home_team", "away_team"])) == rows
    assert (matches["home_team"] != matches["away_team"]).all()
    for term in ("1|attack[", "1|defence["):
        effects = pd.Series(truths["goals"]).filter(like=term)
        assert (len(effects), effects.sum()) == (20, pytest.approx(0, abs=1e-12))


@settings(max_examples=10)
@given(SEEDS)
def test_any_long_season_follows_the_ratings(seed):
    truth = datasets.truth("team_games_100")
    games = team_games.simulate_dataset(np.random.default_rng(seed), 5_000, {"ratings": truth}).table
    columns = build_indicators(games["team_a"], "rating") - build_indicators(games["team_b"], "rating")
    probability = special.expit(compute_linear_predictor(columns, truth))
    assert_scores_vanish(columns, games["a_wins"] - probability, probability * (1 - probability))


@pytest.mark.parametrize("length", [5, 20, 100])
def test_each_season_starts_the_longest_and_has_every_team_and_outcome(length):
    games = datasets.load(f"team_games_{length}")
    pd.testing.assert_frame_equal(games, datasets.load("team_games_100").head(length))
    assert len(games) == length
    assert {*games["team_a"], *games["team_b"]} == {"All Stars", "Average", "Just Having Fun"}
    assert set(games["a_wins"]) == {0, 1}
    assert list(datasets.truth(f"team_games_{length}").values()) == [2.0, 0.0, -1.2]


def test_all_stars_lead_the_head_to_head_nine_to_one():
    games = datasets.load("team_games_head_to_head")
    winners = games["team_a"].where(games["a_wins"] == 1, games["team_b"])
    assert winners.value_counts().to_dict() == {"All Stars": 9, "Just Having Fun": 1}


@pytest.mark.parametrize("name", datasets.names())
def test_a_simulation_is_the_same_every_time_and_matches_its_record(name):
    simulation, record = datasets.load(name, simulated=True), datasets.describe(name)
    pd.testing.assert_frame_equal(simulation, datasets.load(name, simulated=True))
    assert len(simulation) == record.rows
    assert (
        record.always_simulated == (record.url is None) == name.startswith(("team_games", "league_seasons"))
    )


def test_an_unknown_part_lists_the_parts():
    with pytest.raises(BayesformError, match="severity, frequency"):
        datasets.truth("car_insurance", part="counts")


def test_the_head_to_head_gives_the_reference_posterior_by_quadrature():
    wins = datasets.load("team_games_head_to_head")["a_wins"]
    step = 0.001
    lead = np.arange(-12 + step / 2, 12, step)
    weight = stats.norm.pdf(lead, 0, np.sqrt(2)) * stats.binom.pmf(wins.sum(), len(wins), special.expit(lead))
    expected = REFERENCE["team_ratings"]
    assert np.average(lead > 0, weights=weight) == pytest.approx(
        expected["P(All Stars > Just Having Fun)"], abs=1e-4
    )
    assert np.average(lead, weights=weight) == pytest.approx(expected["rating difference"]["mean"], abs=1e-4)
