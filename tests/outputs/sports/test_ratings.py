"""Forecasts with team-by-season terms, covariates by side, draws and margins, at known parameter values."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesform as bf
from bayesform import datasets
from bayesform.outputs.context import OutputContext
from bayesform.outputs.sports.outcomes import match_probabilities, ranked_probability_score, score_grid
from bayesform.outputs.sports.paths import compute_rating_paths, plot_rating_paths
from bayesform.outputs.sports.ratings import skills, win_probabilities
from bayesform.outputs.sports.season import season
from tests.outputs.support import build_posterior

PAIR = ("Team 01", "Team 02")
RATING = "1|pair(home_team, away_team)"
LEVELS = {"result": ["loss", "draw", "win"]}


@pytest.fixture(scope="module")
def seasons():
    table = datasets.load("league_seasons")
    return table.assign(margin=table["home_goals"] - table["away_goals"])


def build_context(model, values):
    return OutputContext(build_posterior(model, values))


def build_ratings(model, name=RATING):
    return {name: np.r_[0.8, np.zeros(model.resolved.parameters[name].size - 1)]}


def test_team_by_season_terms_default_to_the_current_season(seasons):
    model = bf.model(
        "goals ~ home + (1|attack:season)", seasons[:-10], family="poisson",
        matches={"season": "season", "date": "date"},
    )  # fmt: skip
    labels = model.resolved.parameters["1|attack:season"].axes[0].labels
    effects = [0.5 * ("2023-2024" in label) for label in labels]
    context = build_context(model, {"1|attack:season": effects, "1|attack:season_sigma": 1e-9})
    pair = tuple(seasons.iloc[-1][["home_team", "away_team"]])
    assert match_probabilities(context, [pair])["home_expected"].item() == pytest.approx(np.exp(0.5))
    assert season(context, simulations=10)["remaining"].sum() == 20
    # In a new season every team's effect is new, and so near 0: a match yields 3 points less P(draw).
    table = season(context, teams=pair, simulations=20_000)
    assert table["expected_points"].sum() == pytest.approx(2 * (3 - stats.skellam.pmf(0, 1, 1)), abs=0.02)


def test_a_covariate_by_side_reaches_each_side(seasons):
    rng = np.random.default_rng(0)
    table = seasons.assign(hr=rng.normal(size=len(seasons)), ar=rng.normal(size=len(seasons)))
    model = bf.model(
        "goals ~ rest + opponent_rest", table, family="poisson", matches={"sides": {"rest": ["hr", "ar"]}}
    )
    assert model.resolved.frame["opponent_rest"].iloc[:2].tolist() == table.loc[0, ["ar", "hr"]].tolist()
    context = build_context(model, {"rest": 0.3, "opponent_rest": -0.1})
    fixture = pd.DataFrame({"home_team": [PAIR[0]], "away_team": PAIR[1], "hr": 2.0, "ar": 1.0})
    actual = match_probabilities(context, fixture).iloc[0]
    assert [actual["home_expected"], actual["away_expected"]] == pytest.approx(np.exp([0.5, 0.1]))
    assert score_grid(context, *PAIR, at={"hr": 2, "ar": 1}).equals(score_grid(context, *PAIR, hr=2, ar=1))
    assert score_grid(context, *PAIR, hr=2, ar=1).iloc[0, 0] == pytest.approx(
        np.exp(-np.exp([0.5, 0.1]).sum())
    )
    with pytest.raises(bf.DataError, match="'hr' and 'ar'"):
        match_probabilities(context, [PAIR])


def test_an_unseen_level_of_another_factor_is_an_error(seasons):
    table = seasons.assign(referee=np.resize(["Ames", "Boyd", "Cole"], len(seasons)))
    context = build_context(bf.model("goals ~ (1|referee)", table, family="poisson", matches={}), {})
    with pytest.raises(bf.BayesformError, match="Boyd"):
        score_grid(context, *PAIR, referee="Boid")


def test_ordered_results_have_draws(seasons):
    model = bf.model(f"result ~ ({RATING})", seasons, family="cumulative", levels=LEVELS)
    context = build_context(model, build_ratings(model) | {"threshold": [-0.9, 0.3]})
    columns = ["b_wins", "draw", "a_wins"]
    for pairs, thresholds in (
        ([PAIR], [-0.6, 0.6]),
        (pd.DataFrame([PAIR], columns=["home_team", "away_team"]), [-0.9, 0.3]),
    ):
        expected = np.diff([0, *special.expit(np.array(thresholds) - 0.8), 1])
        assert win_probabilities(context, pairs)[columns].iloc[0].tolist() == pytest.approx(expected)
    game = pd.DataFrame([(*PAIR, "draw")], columns=["home_team", "away_team", "result"])
    score = ranked_probability_score(context, game).loc["model", "rps"]
    assert score == pytest.approx((expected[0] ** 2 + expected[2] ** 2) / 2)


@pytest.mark.parametrize(("shift", "edge"), [(0, 0.5), (0.5, 0)])
def test_margins_have_draws_only_if_the_data_do(seasons, shift, edge):
    model = bf.model(f"margin ~ ({RATING})", seasons.assign(margin=seasons["margin"] + shift))
    context = build_context(model, build_ratings(model) | {"Intercept": 0.3, "sigma": 1.5})
    actual = win_probabilities(context, [PAIR]).iloc[0]
    assert actual["a_wins"] == pytest.approx(stats.norm.sf(edge, 0.8, 1.5))
    assert ("draw" in actual) == bool(edge)
    table = season(context, [PAIR], teams=PAIR, simulations=2000)
    wins, losses = stats.norm.sf(edge, 1.1, 1.5), stats.norm.cdf(-edge, 1.1, 1.5)
    assert table.loc[PAIR[0], "expected_points"] == pytest.approx(3 * wins + 1 - wins - losses, abs=0.08)


def test_a_ratings_season_counts_the_last_season(seasons):
    model = bf.model(f"result ~ ({RATING})", seasons, family="cumulative", levels=LEVELS)
    table = season(build_context(model, {"threshold": [-1, 1]}), season_column="season", simulations=10)
    last = seasons[-56:]
    home_points = last["result"].map({"win": 3, "draw": 1, "loss": 0}).groupby(last["home_team"]).sum()
    away_points = last["result"].map({"win": 0, "draw": 1, "loss": 3}).groupby(last["away_team"]).sum()
    assert table["expected_points"].to_dict() == (home_points + away_points).to_dict()


def build_walks(model, name, slopes):
    """States that rise from 0 at each team's slope for each step."""
    labels = pd.Series(model.resolved.parameters[name].axes[0].labels).str.split(", ").str[0]
    return {name: labels.groupby(labels).cumcount() * labels.map(slopes).fillna(0), f"{name}_sigma": 1e-9}


def test_forecasts_and_paths_end_at_the_latest_state(seasons):
    formula = "goals ~ home + (1|attack) + rw(period, by=attack) + rw(period, by=defence)"
    model = bf.model("premier_league_dynamic", formula=formula)
    pair = tuple(seasons.iloc[-1][["home_team", "away_team"]])
    values = build_walks(model, "attack_walk", {pair[0]: 0.01}) | build_walks(
        model, "defence_walk", {pair[1]: 0.02}
    )
    attack, defence = values["attack_walk"].max(), values["defence_walk"].max()
    context = build_context(model, values | {"1|attack": 0.1})
    assert match_probabilities(context, [pair])["home_expected"].item() == pytest.approx(
        np.exp(0.1 + attack + defence)
    )
    assert skills(context).loc[("defence", pair[1]), "mean"] == pytest.approx(-defence)
    paths = compute_rating_paths(context, pair)["mean"]
    assert paths["attack", pair[0]].iloc[[0, -1]].tolist() == pytest.approx([0.1, 0.1 + attack])
    assert paths["defence", pair[1]].iloc[[0, -1]].tolist() == pytest.approx([0, -defence])
    assert 0 <= (pd.Timestamp(seasons["date"].max()) - paths["attack", pair[0]].index[-1]).days < 28
    assert [panel.title for panel in plot_rating_paths(context, pair).panels] == list(pair)
    table = season(context, teams=[*pair, "Team 11"], promoted=["Team 11"], simulations=10)
    assert table["remaining"].tolist() == [4, 4, 4]


def test_a_later_fixture_is_less_certain():
    model = bf.model("team_ratings_dynamic")
    context = OutputContext(
        build_posterior(model, {"rating": 0, "rating_sigma": 0.02, "threshold": [-1, 1]}, 4000)
    )
    last = datasets.load("league_seasons").iloc[[-1]]
    later = last.assign(date=str((pd.Timestamp(last["date"].item()) + pd.Timedelta(days=400)).date()))
    assert win_probabilities(context, last)["sd"].item() == pytest.approx(0)
    expected = special.expit(stats.norm.ppf(0.975, -1, 0.02 * np.sqrt(2 * 400)))
    assert win_probabilities(context, later)["upper"].item() == pytest.approx(expected, abs=0.02)
    assert len(win_probabilities(context)) == 45
