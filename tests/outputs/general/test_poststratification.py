import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from bayesform.outputs.general.poststratification import poststratify
from tests.outputs.support import build_posterior, compute_tables


@pytest.fixture(scope="module")
def census(rows):
    cells = rows[["area", "team"]].head(60).assign(x=np.resize([1.0, 2.0], 60), n=np.arange(60) % 7)
    return cells.assign(team=cells["team"].replace("Leeds", "Norwich"), region=np.resize(["s", "n", "n"], 60))


def test_draws_are_weighted_means_of_the_cells_predictions(poisson, census):
    cells = poisson.predict_draws(census, new_levels="sample").values.reshape(-1, len(census))
    draws = poisson.poststratify(census, by=["region", "team"], return_draws=True)
    assert list(draws.index) == sorted(set(zip(census["region"], census["team"], strict=True)))
    for (region, team), actual in draws.iterrows():
        weights = census["n"] * (census["region"] == region) * (census["team"] == team)
        np.testing.assert_allclose(actual, np.average(cells, axis=1, weights=weights))
    total = poisson.poststratify(census)
    assert total["mean"][0] == pytest.approx(np.average(cells.mean(axis=0), weights=census["n"]))
    assert "New levels of team are drawn from their population: Norwich" in total.attrs["note"]


def test_a_binomial_model_gives_a_proportion_from_a_file(rows, census, tmp_path):
    census.to_csv(tmp_path / "census.csv", index=False)
    key = {"table": str(tmp_path / "census.csv"), "by": "area"}
    model = bf.model("p(count, size) ~ area", rows.assign(size=99), family="binomial", poststratification=key)
    table = compute_tables(build_posterior(model, {"area": np.log([3, 4])}))["poststratification by area"]
    np.testing.assert_allclose(table["mean"], [0.5, 0.75, 0.8])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"n": -1}, "negative"),
        ({"n": "many"}, "not a number"),
        ({"n": 0}, "No cell"),
        ({"team": "Liverpol"}, "looks like 'Liverpool'"),
    ],
)
def test_a_bad_table_names_its_cause(poisson, census, columns, message):
    with pytest.raises(bf.BayesformError, match=message):
        poststratify(poisson.posterior, census.assign(**columns))


def test_groups_follow_the_order_of_numeric_levels(poisson, census):
    table = poisson.poststratify(pd.concat([census.assign(year=10), census.assign(year=9)]), by="year")
    assert list(table["year"]) == ["9", "10"]


def test_summing_the_columns_first_equals_summing_each_cell(monkeypatch):
    monkeypatch.setattr("bayesform.prediction.api.BATCH_ROWS", 70)
    rng = np.random.default_rng(8)
    cells = pd.DataFrame(
        {"x": rng.normal(size=300), "base": rng.normal(size=300), "town": rng.integers(70, size=300)}
    ).assign(n=rng.integers(1, 90, 300), zone=rng.choice(list("abc"), 300))
    sample = cells[cells.town < 60].assign(y=lambda rows: rows.x + rng.normal(size=len(rows)))
    fit = bf.fit("y ~ x + zone + offset(base) + (x|town)", sample, seed=1)
    draws = fit.predict_draws(cells, new_levels="sample", confirm_new=True).to_numpy().reshape(-1, 300)
    expected = [np.average(draws[:, cells.zone == z], 1, cells.n[cells.zone == z]) for z in "abc"]
    actual = fit.poststratify(cells, by="zone", confirm_new=True, return_draws=True)
    np.testing.assert_allclose(actual, expected, atol=1e-10)
