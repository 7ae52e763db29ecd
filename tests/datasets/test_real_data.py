"""Preparation, against published counts and small made-up reports."""

import subprocess
import sys

import pandas as pd
import pytest
import rdata

from bayesform import datasets
from bayesform.datasets import car_insurance, nba_fouls
from bayesform.errors import BayesformError

PLAY = {
    "period": "Q4",
    "seconds_left": 12.5,
    "call_type": "Foul: Personal",
    "committing_player": "Player 1",
    "disadvantaged_player": "Player 2",
    "review_decision": "CC",
    "away": "BOS",
    "home": "NYK",
    "date": "20160101",
    "score_away": 99,
    "score_home": 101,
    "disadvantaged_team": "NYK",
    "committing_team": "BOS",
    "comment": None,
}


@pytest.fixture
def prepare_reports(tmp_path):
    """Prepare a file with one play for each set of changes to PLAY."""

    def prepare(*changes):
        pd.DataFrame([PLAY | change for change in changes]).to_csv(tmp_path / "reports.csv", index=False)
        return nba_fouls.prepare_plays(nba_fouls.parse_file(tmp_path / "reports.csv"))

    return prepare


def test_car_insurance_has_the_published_counts(real_data):
    policies = real_data("car_insurance")
    assert len(policies) == 67_856
    assert (policies["claimcst0"] > 0).sum() == policies["clm"].sum() == 4_624
    assert policies["area"].value_counts().idxmax() == "C"


def test_r_factors_keep_their_labels(tmp_path):
    policies = datasets.load("car_insurance", simulated=True).head(200)
    backwards = {
        column: pd.CategoricalDtype(sorted(set(policies[column]), reverse=True))
        for column in ("veh_body", "gender", "area")
    }
    rdata.write_rda(tmp_path / "cars.rda", {"dataCar": policies.astype(backwards)})
    pd.testing.assert_frame_equal(car_insurance.parse_file(tmp_path / "cars.rda"), policies)


def test_nba_fouls_has_the_published_counts(real_data):
    plays = real_data("nba_fouls")
    assert len(plays) == 8_992
    assert len({*plays["committing_player"], *plays["disadvantaged_player"]}) == 473
    assert plays["foul_called"].mean() == pytest.approx(0.3545, abs=5e-5)
    assert plays[["home", "away", "committing_team", "disadvantaged_team"]].stack().nunique() == 30


def test_premier_league_keeps_its_first_match_and_trims_names(real_data):
    matches = real_data("premier_league")
    assert len(matches) == 329
    assert len({*matches["home_team"], *matches["away_team"]}) == 20


@pytest.mark.parametrize("name", ["car_insurance", "nba_fouls", "premier_league"])
def test_a_simulation_has_the_shape_and_types_of_the_real_table(real_data, name):
    real, simulation = real_data(name), datasets.load(name, simulated=True)
    pd.testing.assert_series_equal(real.dtypes, simulation.dtypes)
    pd.testing.assert_index_equal(real.index, simulation.index)
    assert real.notna().all(axis=None)


def test_the_review_and_the_whistle_are_different_columns(prepare_reports):
    plays = prepare_reports(*({"review_decision": decision} for decision in ["CC", "INC", "IC", "CNC", None]))
    assert plays["foul_called"].tolist() == [1, 1, 0, 0, 1]
    assert plays["whistle"].tolist() == [1, 0, 1, 0, 0]


@pytest.mark.parametrize("form", ["%Y%m%d", "%Y-%m-%d"])
def test_seasons_include_their_end_dates_in_either_form(prepare_reports, form):
    ends = pd.to_datetime(["2015-10-27", "2016-05-30", "2016-10-25", "2017-04-12"])
    outside = pd.to_datetime(["2015-10-26", "2016-05-31", "2016-10-24", "2017-04-13"])
    plays = prepare_reports(*({"date": day.strftime(form)} for day in [*ends, *outside]))
    assert plays["season"].tolist() == ["2015-2016", "2015-2016", "2016-2017", "2016-2017"]


def test_other_periods_other_calls_and_incomplete_plays_are_dropped(prepare_reports):
    plays = prepare_reports(
        {"period": "Q5"},
        {"call_type": "Foul: Technical"},
        {"disadvantaged_player": None},
        {"call_type": "Foul: Loose Ball"},
    )
    assert plays["call_type"].tolist() == ["Loose Ball"]


def test_trailing_is_from_the_committing_side(prepare_reports):
    at_home = {"committing_team": "NYK", "disadvantaged_team": "BOS"}
    home_loses = {"score_home": 90}
    plays = prepare_reports(
        {},
        at_home,
        home_loses,
        at_home | home_loses,
        at_home | home_loses | {"committing_team": "NKY"},
        at_home | home_loses | {"committing_team": "LAC"},
    )
    assert plays["trailing_committing"].tolist() == [1, 0, 0, 1, 1, 1]
    assert plays["committing_team"][4] == "NYK"


@pytest.mark.parametrize("call", [datasets.load, datasets.truth, datasets.describe])
def test_a_misspelled_name_suggests_the_nearest(call):
    with pytest.raises(BayesformError, match="Did you mean 'nba_fouls'"):
        call("nba_foul")


def test_a_simulation_needs_neither_the_downloader_nor_the_r_reader():
    script = (
        "import sys; from bayesform import datasets; datasets.load('car_insurance', simulated=True);"
        "print({'pooch', 'rdata', 'requests'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
