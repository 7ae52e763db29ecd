"""The walk-forward back-test, and `grid` over keys."""

import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from bayesform import datasets
from bayesform.cli.app import dispatch_command
from bayesform.runs import backtest
from bayesform.runs.variants import expand_variants
from bayesform.spec.registry import build_request

OUTCOMES = ["home_win", "draw", "away_win"]
SAMPLER = {"cores": 1, "seed": 1}
SETTINGS = {"matches": {"date": "date"}, "start": "2023-08-01", "every": "4M", **SAMPLER}


@pytest.fixture(scope="module")
def seasons():
    return datasets.load("league_seasons").assign(h=2.0, d=3.2, a=4.0)


@pytest.fixture(scope="module")
def result(seasons):
    return bf.run_backtest("premier_league_forecast", seasons, odds=["h", "d", "a"], **SETTINGS)


def test_a_window_is_forecast_by_a_fit_to_the_rows_before_it(seasons, result):
    predictions = result.predictions
    assert predictions.index.tolist() == seasons.index[seasons["date"] >= "2023-08-01"].tolist()
    assert set(predictions["home"]) - set(seasons["home_team"][: predictions.index[0]]) == {"Team 10"}
    window = predictions[predictions["window"] == "2023-12-01"]
    fit = bf.fit("premier_league_forecast", seasons[seasons["date"] < "2023-12-01"], season=False, **SAMPLER)
    np.testing.assert_allclose(window[OUTCOMES], fit.match_probabilities(seasons.loc[window.index])[OUTCOMES])


def test_later_rows_and_row_order_change_no_forecast(seasons, result):
    altered = seasons.copy()
    altered.loc[altered["date"] >= "2023-08-01", "home_goals"] = 9
    shuffled = altered.sample(frac=1, random_state=1)
    actual = bf.run_backtest("premier_league_forecast", shuffled, end="2023-11-30", **SETTINGS).predictions
    np.testing.assert_array_equal(actual[OUTCOMES], result.predictions.loc[actual.index, OUTCOMES])


def test_scores_compare_with_the_odds_without_their_margin(seasons, result):
    predictions, implied = result.predictions, np.array([0.5, 0.3125, 0.25]) / 1.0625
    rows = seasons.loc[predictions.index]
    observed = 1 - np.sign(rows["home_goals"] - rows["away_goals"]).to_numpy()
    cumulative = np.arange(2) >= observed[:, None]
    model = ((predictions[OUTCOMES].to_numpy().cumsum(axis=1)[:, :2] - cumulative) ** 2).mean(axis=1)
    bookmaker = ((implied.cumsum()[:2] - cumulative) ** 2).mean(axis=1)
    assert result.scores.loc["bookmaker", "log_score"] == pytest.approx(np.log(implied[observed]).mean())
    expected = [model.mean(), (model - bookmaker).mean(), pd.Series(model - bookmaker).sem()]
    assert result.scores.loc["model", ["rps", "rps_diff", "rps_diff_se"]].tolist() == pytest.approx(expected)
    bins = result.calibration.loc["model"]
    assert np.average(bins["observed"], weights=bins["count"]) == pytest.approx(1 / 3)


def test_the_command_resumes_and_writes_its_results(tmp_path, monkeypatch, capsys):
    rng = np.random.default_rng(0)
    policies = pd.DataFrame(
        {"year": np.repeat([2019, 2020, 2021], 200), "exposure": rng.uniform(0.2, 1, 600)}
    )
    policies.assign(claims=rng.poisson(0.5 * policies["exposure"])).to_csv(tmp_path / "book.csv", index=False)
    (tmp_path / "test.yaml").write_text(
        "formula: claims ~ offset(log(exposure))\ndata: book.csv\ncores: 1\n"
        "grid: {family: [poisson, negativebinomial]}\nbacktest: {date: year, start: 2020, every: 1}\n"
    )
    arguments = ["run", str(tmp_path / "test.yaml"), "--out", str(tmp_path / "out")]
    assert dispatch_command(arguments) == 0
    printout, table = capsys.readouterr().out, pd.read_csv(tmp_path / "out/tables/predictions.csv")
    assert table["training_rows"].tolist() == ([200] * 200 + [400] * 200) * 2
    assert table["mean"].sum() == pytest.approx(policies["exposure"][200:].sum(), rel=0.25)
    assert (tmp_path / "out/plots/calibration.png").is_file()

    next((tmp_path / "out/windows").iterdir()).write_bytes(b"truncated")
    calls, forecast_window = [], backtest.forecast_window
    monkeypatch.setattr(backtest, "forecast_window", lambda job: calls.append(job) or forecast_window(job))
    assert dispatch_command(arguments) == 0
    assert (len(calls), capsys.readouterr().out) == (1, printout)
    with pytest.raises(bf.StorageError, match="another spec"):
        dispatch_command(["backtest", *arguments[1:], "--start", "2021"])


def test_a_ratings_model_is_scored_on_results(seasons):
    actual = bf.run_backtest(
        "result ~ (1|pair(home_team, away_team))", seasons, family="cumulative", start="2023-08-01",
        every="1Y",
        levels={"result": ["loss", "draw", "win"]}, **SAMPLER,
    ).predictions  # fmt: skip
    assert (actual["result"] == "home_win").tolist() == (seasons["result"][-56:] == "win").tolist()
    np.testing.assert_allclose(actual[OUTCOMES].sum(axis=1), 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "2030-01-01"}, "The data run from 2021-08-07"),
        ({"start": "01/08/2023"}, "`start` must be a date"),
        ({"every": "often"}, "`every` must be a duration"),
        ({"every": 0}, "`every` must be"),
        ({"odds": ["h"]}, "three columns"),
        ({"odds": ["h", "d", "home_goals"]}, "decimal odds above 1"),
        ({"holdout": {"last": 5}}, "its own splits"),
    ],
)
def test_invalid_options_raise_before_sampling(seasons, monkeypatch, options, message):
    monkeypatch.setattr(backtest, "run_jobs", None)
    with pytest.raises(bf.BayesformError, match=message):
        bf.run_backtest("premier_league_forecast", seasons, **SETTINGS | options)


def test_grid_varies_keys_and_priors(seasons):
    grid = {"half_life": [None, 90], "home": ["Normal(0, 3)"], "sampler.draws": [50]}
    request = build_request("premier_league_forecast", seasons, {"matches": {"date": "date"}, "grid": grid})
    specs = [variant.spec for _, variant in expand_variants(request)]
    assert [spec.matches.half_life for spec in specs] == [None, 90]
    assert {(spec.priors["home"], spec.sampler.draws) for spec in specs} == {("Normal(0, 3)", 50)}
