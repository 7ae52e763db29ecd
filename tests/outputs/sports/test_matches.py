import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from bayesform.outputs.sports.fixtures import read_sides

GAMES = pd.DataFrame(
    {
        "home_team": ["A", "B", "C", "A"],
        "away_team": ["B", "C", "A", "C"],
        "home_goals": [1, 2, 0, None],
        "away_goals": [0, 2, 3, None],
    }
)


def resolve_matches(table, date_format=None, **matches):
    return bf.model("premier_league_forecast", table, matches=matches, date_format=date_format).resolved


def test_an_unplayed_match_is_a_fixture_and_not_a_row(tmp_path):
    GAMES.to_csv(tmp_path / "games.csv", index=False)
    for source in (GAMES, tmp_path / "games.csv"):
        model = resolve_matches(source)
        assert model.frame["goals"].tolist() == [1, 0, 2, 2, 0, 3]
        assert model.unobserved_rows == {"home_team": ["A"], "away_team": ["C"]}


@pytest.mark.parametrize("flags", [[0, 1, 0, 0], [False, True, False, False], ["no", "Yes", None, "N"]])
def test_no_side_is_at_home_on_neutral_ground(flags):
    assert resolve_matches(GAMES.assign(n=flags), neutral="n").frame["home"].tolist() == [1, 0, 0, 0, 1, 0]


@pytest.mark.parametrize(
    ("dates", "options"),
    [
        (["2020-01-01", "2020-01-11", "2020-01-21", "2020-05-01"], {}),
        (pd.to_datetime(["2020-01-01", "2020-01-11", "2020-01-21", None]), {}),
        (["01/01/2020", "11/01/2020", "21/01/2020", "TBC"], {"date_format": "%d/%m/%Y"}),
        (["21/12/19", "31/12/19", "10/01/2020", "2020-05-01"], {}),
        ([20200122, 20200201, 20200211, 20200501], {}),
        ([1, 11, 21, 40], {}),
    ],
)
def test_weights_halve_back_from_the_last_played_match(dates, options):
    model = resolve_matches(GAMES.assign(day=dates), date="day", half_life=10, **options)
    np.testing.assert_allclose(model.training_data.weights, np.repeat([0.25, 0.5, 1], 2))


@pytest.mark.parametrize(
    ("columns", "matches", "message"),
    [
        ({"away_goals": [0, 2, 3, 1]}, {}, "Only one side's goals are given in row 3"),
        ({"home_goals": np.nan, "away_goals": np.nan}, {}, "No match has a score"),
        ({"n": "Wembley"}, {"neutral": "n"}, "must say yes or no"),
        ({}, {"neutral": "n"}, "Unknown column 'n'"),
        ({}, {"half_life": 10}, "matches.date"),
        ({"day": "01/02/2020"}, {"date": "day", "half_life": 10}, "date_format"),
        ({"day": 1, "weight": 2}, {"date": "day", "half_life": 10}, "Rename it"),
    ],
)
def test_invalid_match_tables_raise(columns, matches, message):
    with pytest.raises(bf.BayesformError, match=message):
        resolve_matches(GAMES.assign(**columns), **matches)


@pytest.mark.parametrize(
    "dates", [["2020-01-01", None, "2020-01-11", None], [20200101, None, 20200111, None]]
)
def test_a_match_with_no_date_raises_or_is_dropped(dates):
    games, matches = GAMES.assign(day=dates), {"date": "day", "half_life": 10}
    with pytest.raises(bf.BayesformError, match=r"missing in 2 rows.*\(day: 2\)"):
        bf.model("premier_league_forecast", games, matches=matches)
    with pytest.warns(bf.BayesformWarning, match="Dropped"):
        model = bf.model("premier_league_forecast", games, matches=matches, missing="drop")
    assert model.resolved.frame["weight"].tolist() == [0.5, 0.5, 1, 1]


def test_fixtures_need_the_neutral_column_unless_the_venue_is_given():
    model = resolve_matches(GAMES.assign(cup=[0, 1, 0, 0]), neutral="cup")
    fixtures = pd.DataFrame({"home_team": ["a"], "away_team": ["B"]})
    with pytest.raises(bf.BayesformError, match="'cup'"):
        read_sides(model, fixtures)
    assert read_sides(model, fixtures.assign(cup="yes"))["home"].tolist() == [0, 0]
    assert read_sides(model, fixtures, neutral=True)["home"].tolist() == [0, 0]
    assert read_sides(model, [("A", "B")])["home"].tolist() == [1, 0]
    assert read_sides(model, fixtures, neutral=False)["attack"].tolist() == ["A", "B"]
