from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesform as bf
from bayesform.outputs.sports.season import season
from bayesform.prediction.posterior import Posterior
from bayesform.spec.request import Request
from tests.outputs.support import compute_tables

OUTCOMES = ["home_win", "draw", "away_win"]
PAIR = ("Team 03", "Team 11")


def compute_rates(fit, home, away, advantage=1):
    samples, (host, visitor) = fit.posterior.samples, (int(team[-2:]) - 1 for team in (home, away))
    attack, defence = samples["1|attack"], samples["1|defence"]
    return (
        np.exp(samples["Intercept"] + advantage * samples["home"] + attack[:, host] + defence[:, visitor]),
        np.exp(samples["Intercept"] + attack[:, visitor] + defence[:, host]),
    )


def compute_skellam(home, away):
    lead = stats.skellam(home, away)
    return [lead.sf(0).mean(), lead.pmf(0).mean(), lead.cdf(-1).mean()]


def test_outcomes_are_the_skellam_distribution_averaged_over_draws(league):
    actual = league.match_probabilities([PAIR]).iloc[0]
    assert actual[OUTCOMES].tolist() == pytest.approx(
        compute_skellam(*compute_rates(league, *PAIR)), abs=1e-8
    )
    assert actual["home_expected"] == pytest.approx(compute_rates(league, *PAIR)[0].mean())


def test_the_score_grid_is_a_mixture_of_poisson_products(league):
    grid, (home, away) = league.score_grid(*PAIR, neutral=True), compute_rates(league, *PAIR, advantage=0)
    assert grid.loc["2", "1"] == pytest.approx(
        (stats.poisson.pmf(2, home) * stats.poisson.pmf(1, away)).mean()
    )
    assert grid.loc["6+"].sum() == pytest.approx(stats.poisson.sf(5, home).mean())
    assert grid.sum(axis=None) == pytest.approx(1)


def test_a_neutral_fixture_is_symmetric(matches):
    table = matches.assign(cup=matches.index % 10 == 0)
    fit = bf.fit("premier_league_forecast", table, matches={"neutral": "cup"}, seed=1)
    both = fit.match_probabilities(pd.DataFrame({"home_team": PAIR, "away_team": PAIR[::-1], "cup": True}))
    assert both["home_win"].iloc[0] == pytest.approx(both["away_win"].iloc[1])
    assert fit.match_probabilities([PAIR])["home_win"].iloc[0] > both["home_win"].iloc[0]


def test_other_count_families_use_their_distribution(matches):
    fit = bf.fit("premier_league_forecast", matches, family="negativebinomial", priors={"alpha": 2}, seed=1)
    home, away = (
        stats.nbinom.pmf(np.arange(80)[:, None], 2, 2 / (2 + mu)) for mu in compute_rates(fit, *PAIR)
    )
    assert fit.match_probabilities([PAIR])["draw"].iloc[0] == pytest.approx((home * away).sum(axis=0).mean())


def test_time_decay_gives_the_weighted_average(matches):
    table = matches.assign(
        round=matches.index // 10, away_goals=matches["away_goals"] + 2 * (matches.index > 230)
    )
    decay = {"date": "round", "half_life": 5}
    fit = bf.fit(
        "goals ~ home",
        table,
        family="poisson",
        matches=decay,
        priors={"Intercept": "Flat", "home": "Flat"},
        seed=1,
    )
    average = np.average(table["away_goals"], weights=2 ** (table["round"] / 5))
    assert fit.match_probabilities([PAIR])["away_expected"].iloc[0] == pytest.approx(average, rel=0.01)
    assert average > 1.3 * table["away_goals"].mean()


def test_expected_points_follow_from_the_match_probabilities(league, matches):
    table, rest = league.season(), league.match_probabilities()
    assert len(rest) == 380 - len(matches)
    lead = matches["home_goals"] - matches["away_goals"]
    earned = sum(
        (3 * (sign * lead > 0) + (lead == 0)).groupby(matches[f"{side}_team"]).sum()
        for side, sign in (("home", 1), ("away", -1))
    )
    assert table["points"].to_dict() == earned.to_dict()
    for side in ("home", "away"):
        earned = earned.add((3 * rest[f"{side}_win"] + rest["draw"]).groupby(rest[side]).sum(), fill_value=0)
    np.testing.assert_allclose(table["expected_points"], earned[table.index], atol=0.15)
    assert table[["title", "top_4", "relegation"]].sum().tolist() == pytest.approx([1, 4, 3])


def test_a_season_keeps_one_draw_throughout(league):
    """Team 01 is unbeatable in one draw and hopeless in the other, so it never finishes mid-table."""
    model = league.posterior.model
    draws = {name: np.zeros((1, 2, *p.shape)) for name, p in model.parameters.items()}
    draws["1|attack"][0, :, 0], draws["1|defence"][0, :, 0] = [4, -9], [-9, 4]
    teams = [f"Team {number:02}" for number in range(1, 9)]
    row = season(Posterior(model, draws, 0), teams=teams, relegated=1).loc["Team 01"]
    assert (row["title"], row["relegation"], row["lower"], row["upper"]) == (0.5, 0.5, 0, 42)


def test_ties_go_to_goal_difference_then_goals_then_lot():
    table = pd.DataFrame(permutations("ABCD", 2), columns=["home_team", "away_team"]).assign(
        home_goals=0, away_goals=0
    )
    # Every side wins at home: A and B by the same margins, but B with more goals; C and D alike.
    scores = {"AC": (3, 0), "AD": (3, 0), "BC": (4, 1), "BD": (4, 1)}
    for row, pair in enumerate(table["home_team"] + table["away_team"]):
        table.loc[row, ["home_goals", "away_goals"]] = scores.get(pair, (1, 0))
    fit = bf.fit("premier_league_forecast", table, seed=1)
    final = fit.season(relegated=1)
    assert final["position"].iloc[:2].to_dict() == {"B": 1, "A": 2}
    assert final.loc["C", "relegation"] == pytest.approx(0.5, abs=0.02)
    assert fit.season(adjustments={"B": -1}).loc["B", "position"] == 4


def test_unplayed_rows_are_the_fixtures_and_survive_saving(matches, tmp_path):
    table = matches.astype({"home_goals": float, "away_goals": float})
    table.loc[320:, ["home_goals", "away_goals"]] = np.nan
    fit = bf.fit("premier_league_forecast", table, seed=1)
    assert fit.match_probabilities()["home"].tolist() == matches["home_team"][320:].tolist()
    assert (fit.season().eval("played + remaining") == 38).all()
    assert fit.season(round_robin=False)["remaining"].sum() == 2 * 9
    fit.save(tmp_path / "league.fit")
    pd.testing.assert_frame_equal(bf.load(tmp_path / "league.fit").season(), fit.season())


def test_only_the_current_season_counts(matches):
    both = pd.concat(
        [matches.assign(year="2018-19"), matches.iloc[:200].assign(year="2019-20")], ignore_index=True
    )
    assert (
        bf.fit("premier_league_forecast", both, matches={"season": "year"}, seed=1).season()["played"].sum()
        == 400
    )
    model = bf.model("premier_league_forecast", both).resolved
    with pytest.raises(bf.BayesformError, match="matches.season"):
        bf.Model(model, Request(model.spec)).check_outputs()


def test_a_promoted_team_takes_the_ratings_of_its_proxies(league):
    def home_win(team, **options):
        return league.match_probabilities([(team, PAIR[1])], **options)["home_win"].iloc[0]

    assert home_win("Newcomers", promoted={"Newcomers": PAIR[0]}) == pytest.approx(home_win(PAIR[0]))
    mixed = home_win("Newcomers", promoted={"Newcomers": ["Team 01", "Team 02"]})
    assert mixed == pytest.approx((home_win("Team 01") + home_win("Team 02")) / 2, abs=0.01)


def test_two_promoted_teams_are_drawn_apart(league):
    promoted = ["Newcomers", "Upstarts"]
    table = league.season(
        teams=[*(f"Team {number:02}" for number in range(1, 11)), *promoted], promoted=promoted
    )
    width = table["upper"] - table["lower"]
    assert (table["played"] == 0).all()
    assert width[promoted].min() > width.drop(promoted).max()


def test_ranked_probability_score(league, matches):
    sample = matches.iloc[:12]
    scores = []
    for match in sample.itertuples():
        home_win, _, away_win = compute_skellam(*compute_rates(league, match.home_team, match.away_team))
        lead = match.home_goals - match.away_goals
        scores.append(((home_win - (lead > 0)) ** 2 + (away_win - (lead < 0)) ** 2) / 2)
    assert league.ranked_probability_score(sample).loc["model", "rps"] == pytest.approx(np.mean(scores))
    overall = league.ranked_probability_score()["rps"]
    assert overall["model"] < overall["base rates"]


def test_a_holdout_is_what_gets_scored(matches):
    fit = bf.fit(
        "premier_league_forecast", matches, holdout=0.2, ranked_probability_score=True, season=False, seed=1
    )
    direct = fit.ranked_probability_score()
    assert direct.loc["model", "matches"] == len(matches) - fit.posterior.model.row_count // 2
    tables = compute_tables(fit)
    pd.testing.assert_frame_equal(tables["ranked_probability_score"], direct)


def test_win_probabilities_average_over_draws():
    fit = bf.fit("team_ratings_5", seed=1)
    lead = fit.posterior.samples["rating"][:, 0] - fit.posterior.samples["rating"][:, 2]
    row = fit.win_probabilities([("All Stars", "Just Having Fun")]).iloc[0]
    assert (row["a_wins"], row["a_is_better"]) == pytest.approx(
        (special.expit(lead).mean(), (lead > 0).mean())
    )
    table = fit.win_probabilities(pd.DataFrame({"team_b": ["All Stars"], "team_a": ["Just Having Fun"]}))
    assert table["a_wins"].iloc[0] == pytest.approx(1 - row["a_wins"])
    assert len(fit.win_probabilities()) == 3


def test_a_good_defence_has_a_negative_effect(league, matches):
    table = league.skills()
    effects = league.posterior.samples["1|defence"].mean(axis=0)
    assert table.loc["defence", "mean"].tolist() == pytest.approx(-np.sort(effects))
    assert table.loc["attack", "rows"].sum() == 2 * len(matches)
    assert league.skills([], top=1).loc["defence", "mean"].tolist() == pytest.approx([effects.max()])


def test_numbered_teams_are_names(matches):
    numbered = matches.assign(
        **{side: matches[side].str[-2:].astype(int) for side in ("home_team", "away_team")}
    )
    fit = bf.fit("premier_league_forecast", numbered, seed=1)
    draw = fit.match_probabilities([(3, 11)])["draw"].iloc[0]
    assert np.trace(fit.score_grid(3, 11, most=30)) == pytest.approx(draw)
    assert draw == pytest.approx(compute_skellam(*compute_rates(fit, *PAIR))[1])


def test_short_yaml_forms(league, matches):
    keys = {"fixtures": [list(PAIR)], "score_grid": list(PAIR), "season": {"top": 6}, "skills": True}
    model = bf.model("premier_league_forecast", matches, **keys).resolved
    tables = compute_tables(Posterior(model, league.posterior.draws, league.seed))
    assert set(tables) == set(keys)
    assert tables["score_grid"].loc["Team 03 2", "Team 11 0"] == league.score_grid(*PAIR).loc["2", "0"]
    pd.testing.assert_frame_equal(tables["fixtures"], league.match_probabilities([PAIR]))
    assert tables["season"]["top_6"].sum() == pytest.approx(6)


def test_invalid_requests_raise(league, frequency):
    cases = {
        "Did you mean 'Team 03'.*promoted": lambda: league.score_grid("Taem 03", "Team 04"),
        "plays itself": lambda: league.match_probabilities([("Team 01", "Team 01")]),
        "list of \\(home, away\\) pairs": lambda: league.match_probabilities([("Team 01",)]),
        "A team is missing": lambda: league.match_probabilities([("Team 01", None)]),
        "Did you mean 'relegated'": lambda: league.season(relegate=2),
        "Did you mean 'neutral'": lambda: league.score_grid(*PAIR, nuetral=True),
        "has matches in the fit": lambda: league.season(promoted="Team 01"),
        "to resemble": lambda: league.season(promoted={"Newcomers": "Nobody"}),
        "odd number": lambda: league.season(meetings=3),
        "in `adjustments`": lambda: league.season(adjustments={"Nobody": -9}),
        "match table": frequency.season,
        "one pair": league.win_probabilities,
        "rates no players": frequency.skills,
        "Did you mean 'defence'": lambda: league.skills("defense"),
    }
    for message, call in cases.items():
        with pytest.raises(bf.BayesformError, match=message):
            call()


def test_neutral_ground_removes_the_home_advantage(league):
    there, back = league.match_probabilities([PAIR, PAIR[::-1]], neutral=True).to_dict("records")
    assert there["home_win"] == pytest.approx(back["away_win"])
    assert there["home_win"] < league.match_probabilities([PAIR])["home_win"].item()
    rest = league.match_probabilities(neutral=True)
    pairs = list(zip(rest["home"], rest["away"], strict=True))
    np.testing.assert_allclose(rest["draw"], league.match_probabilities(pairs, neutral=True)["draw"])
