"""Score distributions and markets, against sums over SciPy's Poisson probabilities."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesform as bf
from bayesform.distributions.families import get_family
from bayesform.outputs.context import OutputContext
from bayesform.outputs.sports.markets import price_markets
from bayesform.outputs.sports.outcomes import OUTCOMES, match_probabilities, score_grid
from bayesform.outputs.sports.scores import sample_scores
from bayesform.prediction.likelihood import PointwiseLikelihood
from bayesform.prediction.linear import LinearPredictor
from tests.outputs.support import build_posterior, compute_tables

PAIR = ("Team 01", "Team 02")
RATES = 1.7, 0.9
VALUES = {"Intercept": np.log(0.9), "home": np.log(1.7 / 0.9), "rho": -0.2, "lambda3": 0.4}
ENTRIES = {
    "poisson": "premier_league_forecast",
    "dixon_coles": "premier_league_dixon_coles",
    "bivariate_poisson": "premier_league_bivariate",
}
GOALS = np.arange(30)


def build_expected_grid(family, home=RATES[0], away=RATES[1], rho=VALUES["rho"], shared=VALUES["lambda3"]):
    grid = np.outer(stats.poisson.pmf(GOALS, home), stats.poisson.pmf(GOALS, away))
    if family == "dixon_coles":
        grid[:2, :2] *= [[1 - home * away * rho, 1 + home * rho], [1 + away * rho, 1 - rho]]
    if family == "bivariate_poisson":
        grid = sum(stats.poisson.pmf(k, shared) * np.pad(grid, (k, 0))[:30, :30] for k in GOALS)
    return grid


@pytest.fixture(scope="module", params=ENTRIES)
def context(request, matches):
    return OutputContext(build_posterior(bf.model(ENTRIES[request.param], matches), VALUES))


def test_markets_are_sums_over_the_joint_distribution(context):
    grid = build_expected_grid(context.model.family_name)
    total, lead = np.add.outer(GOALS, GOALS), np.subtract.outer(GOALS, GOALS)
    expected = {
        "home_win": lead > 0,
        "draw": lead == 0,
        "both_score": np.minimum.outer(GOALS, GOALS) > 0,
        "over_2.5": total > 2,
        "under_3": total < 3,
        "total_push_3": total == 3,
        "under_2.25": (total < 2) + (total == 2) / 2,
        "home_-0.75": (lead > 1) + (lead == 1) / 2,
        "handicap_push_-0.75": (lead == 1) / 2,
        "away_+0.75": lead < 1,
        "home_+0.25": (lead > 0) + (lead == 0) / 2,
        "handicap_push_0": lead == 0,
        "away_+1.5": lead < 2,
    }
    table = price_markets(
        context, [PAIR, PAIR[::-1]], totals=[2.5, 3, 2.25], handicaps=[-0.75, 0.25, 0, -1.5]
    )
    for name, payoff in expected.items():
        assert table[name].tolist() == pytest.approx([(grid * payoff).sum()] * 2, abs=1e-9), name
    forecast = match_probabilities(context, [PAIR]).iloc[0]
    assert forecast[OUTCOMES].tolist() == pytest.approx(table[OUTCOMES].iloc[0].tolist(), abs=1e-9)
    assert forecast["away_expected"] == pytest.approx(grid.sum(axis=0) @ GOALS)


@pytest.mark.parametrize("most", [1, 4])
def test_the_score_grid_collects_each_tail(context, most):
    grid, starts = build_expected_grid(context.model.family_name), np.arange(most + 1)
    expected = np.add.reduceat(np.add.reduceat(grid, starts), starts, axis=1)
    np.testing.assert_allclose(score_grid(context, *PAIR, most=most), expected, atol=1e-12)


def test_the_rows_of_a_match_sum_to_its_joint_log_density(context, matches):
    model = context.model
    likelihood = PointwiseLikelihood(
        LinearPredictor(context.posterior, model.rows()), model.training_data.response_data
    )
    # A chunk may end between the two rows of a match.
    actual = np.vstack(
        [likelihood.compute_chunk(chunk) for chunk in (slice(0, 7), slice(7, model.row_count))]
    )
    expected = build_expected_grid(model.family_name)[matches["home_goals"], matches["away_goals"]]
    np.testing.assert_allclose(actual[:, 0].reshape(-1, 2).sum(axis=1), np.log(expected))


@pytest.mark.parametrize("family", ENTRIES)
def test_simulated_scores_follow_the_joint_distribution(family):
    shape = 2, 200_000
    goals = {name: np.full(shape, VALUES[name]) for name in get_family(family).parameter_names[1:]}
    goals["mu"] = np.broadcast_to(np.array(RATES)[:, None], shape)
    home, away = sample_scores(get_family(family), goals, np.random.default_rng(1))
    actual = np.histogram2d(home, away, np.arange(5) - 0.5)[0] / shape[1]
    np.testing.assert_allclose(actual, build_expected_grid(family)[:4, :4], atol=0.003)


def test_an_extreme_rho_gives_no_negative_probability(matches):
    posterior = build_posterior(bf.model("premier_league_dixon_coles", matches), VALUES | {"rho": 0.9})
    grid = score_grid(OutputContext(posterior), *PAIR).to_numpy()
    assert (grid[0, 0], grid.sum()) == pytest.approx((0, 1), abs=1e-12)


@pytest.mark.parametrize(("family", "auxiliary"), [("dixon_coles", "rho"), ("bivariate_poisson", "lambda3")])
def test_a_fit_recovers_the_dependence(family, auxiliary):
    rng, grid = np.random.default_rng(2), build_expected_grid(family)
    home_goals, away_goals = np.divmod(rng.choice(grid.size, 20_000, p=grid.ravel() / grid.sum()), len(grid))
    table = pd.DataFrame(
        {"home_team": "A", "away_team": "B", "home_goals": home_goals, "away_goals": away_goals}
    )
    summary = bf.fit("goals ~ home", table, matches={}, family=family, seed=1, draws=300).summary()
    for name in ("Intercept", "home", auxiliary):
        assert abs(summary.loc[name, "mean"] - VALUES[name]) < 3.5 * summary.loc[name, "sd"] < 0.08


def test_dependent_scores_need_both_sides_of_each_match(matches):
    table = matches.assign(home_rest=1.0, away_rest=np.where(matches.index < 2, np.nan, matches.index))
    with pytest.raises(bf.DataError, match="both sides of every match"):
        bf.model(
            "goals ~ rest", table, family="dixon_coles", missing="drop",
            matches={"sides": {"rest": ["home_rest", "away_rest"]}},
        )  # fmt: skip
    with pytest.raises(bf.SpecError, match="in a match table"):
        bf.model("home_goals ~ 1", matches, family="bivariate_poisson")


def test_the_markets_key_takes_lines(matches):
    model = bf.model(
        "premier_league_forecast", matches, season=False, markets={"data": [PAIR], "totals": 1.5}
    )
    table = compute_tables(build_posterior(model, VALUES))["markets"]
    assert table["under_1.5"].item() == pytest.approx(stats.poisson.cdf(1, sum(RATES)))
    with pytest.raises(bf.SpecError, match=r"multiple of 0\.25"):
        bf.model("premier_league_forecast", matches, markets={"handicaps": [0.3]})
