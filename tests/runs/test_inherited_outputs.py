"""A built-in entry's outputs, under a formula or data for which they cannot be computed."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesform as bf
from bayesform import datasets
from bayesform.runs.jobs import build_jobs
from bayesform.spec.bambi_keywords import build_call_request

SPEC = """
extends: premier_league
data: played.csv
matches: {sides: {shots: [home_shots, away_shots]}}
formula: goals ~ home + shots + (1|attack) + (1|defence)
seed: 1
markets: {data: next.csv, totals: [2.5]}
score_grid: {home: Team 01, away: Team 02, at: {home_shots: 8, away_shots: 1}}
"""


@pytest.fixture
def spec_path(tmp_path):
    """Half a season, so that the league table needs shots that are not known yet."""
    rng, matches = np.random.default_rng(2), datasets.load("premier_league", simulated=True)[:190]
    for side in ("home", "away"):
        matches = matches.assign(**{f"{side}_shots": matches[f"{side}_goals"] + rng.poisson(3, len(matches))})
    matches.assign(half=np.arange(len(matches)) % 2).to_csv(tmp_path / "played.csv", index=False)
    (tmp_path / "next.csv").write_text("home_team,away_team,home_shots,away_shots\nTeam 01,Team 02,8,1\n")
    (path := tmp_path / "model.yaml").write_text(SPEC)
    return path


def build_file_jobs(path, **settings):
    return build_jobs(build_call_request(path, None, settings, None))[0]


def test_a_run_omits_the_league_table_and_forecasts_with_each_side_s_covariate(spec_path, tmp_path):
    fit = bf.run(spec_path, out=tmp_path / "out")
    tables = tmp_path / "out" / "tables"
    assert not (tables / "season.csv").exists()
    draws = fit.posterior.samples
    home, away = (
        np.exp(
            draws["Intercept"].ravel()
            + draws["home"].ravel() * (index == 0)
            + draws["shots"].ravel() * shots
            + draws["1|attack"][:, index]
            + draws["1|defence"][:, 1 - index]
        )
        for index, shots in enumerate([8, 1])
    )
    markets, grid = pd.read_csv(tables / "markets.csv"), pd.read_csv(tables / "score_grid.csv", index_col=0)
    assert markets["under_2.5"].item() == pytest.approx(stats.poisson.cdf(2, home + away).mean(), rel=1e-5)
    assert grid.iloc[2, 0] == pytest.approx((stats.poisson.pmf(2, home) * np.exp(-away)).mean(), rel=1e-5)
    [job] = build_file_jobs(tmp_path / "out" / "spec.yaml")
    assert job.model.resolved.spec.plots == ["attack_defence", "goals"]


@pytest.mark.parametrize("settings", [{"season": True}, {"season": {"top": 6}}, {"plots": ["season"]}])
def test_a_user_specified_league_table_fails_before_sampling(spec_path, settings):
    with pytest.raises(bf.BayesformError, match=r"'home_shots' and 'away_shots'.*`season\.fixtures`"):
        build_file_jobs(spec_path, **settings)


def test_a_batch_omits_the_table_only_where_it_cannot_be_computed(spec_path):
    models = {"shots": {}, "plain": {"formula": "goals ~ home + (1|attack)", "score_grid": False}}
    jobs = build_file_jobs(spec_path, models=models)
    assert {job.name: list(job.omitted_outputs) for job in jobs} == {"shots": ["season"], "plain": []}
    assert "season" in dict(jobs[1].model.resolved.spec.list_output_requests())


def test_segments_keep_their_filters(spec_path):
    jobs = build_file_jobs(spec_path, by="half")
    assert [job.model.resolved.spec.filter for job in jobs] == ["half == '0'", "half == '1'"]
    assert all("home_shots" in job.omitted_outputs["season"] for job in jobs)
