import numpy as np
import openpyxl
import pandas as pd
import pytest

import bayesform as bf
from bayesform.outputs.insurance.tariff import build_tariff
from bayesform.prediction.api import compute_prediction_draws
from bayesform.prediction.posterior import Posterior


@pytest.fixture(scope="module")
def tariff(claim_frequency, claim_severity):
    return claim_frequency.build_tariff(claim_severity)


def build_random_posterior(formula, data, **options):
    """Independent draws around arbitrary values, so that no sampling is needed."""
    model, rng = bf.model(formula, data, **{"family": "poisson"} | options).resolved, np.random.default_rng(0)
    draws = {
        name: rng.uniform(0.05, 0.2, p.shape) + rng.normal(0, 1e-4, (1, 20, *p.shape))
        for name, p in model.parameters.items()
    }
    return Posterior(model, draws, 0)


def test_terms_share_a_table_with_those_that_they_determine(tariff):
    assert list(tariff.factors) == ["age:sex", "district", "value"]
    assert len(tariff.factors["age:sex"]) == 2 * 62
    for table in tariff.factors.values():
        assert table["exposure"].sum() == pytest.approx(tariff.base["exposure"])
        assert table.loc[table["base"], "mean"].tolist() == [1]
        np.testing.assert_allclose(table["mean"], table["frequency"] * table["severity"])


def test_prices_are_the_pure_premium(tariff, claim_frequency, claim_severity, book):
    rows = book.iloc[::8].drop(columns=["claims", "amount", "years"])
    rows = pd.concat([rows, book.tail(1)[rows.columns].assign(age=85, value=7.0)])
    expected = claim_frequency.pure_premium(claim_severity, rows)["mean"]
    np.testing.assert_allclose(tariff.price_policies(rows), expected, rtol=0.02)
    assert not tariff.warnings


def test_the_workbook_alone_prices_the_book(tariff, book, tmp_path):
    tariff.to_excel(path := tmp_path / "tariff.xlsx")
    workbook = openpyxl.load_workbook(path)
    sheets = {sheet.title: list(sheet.values) for sheet in workbook}
    by_age, by_district = (
        {row[:2]: row[2] for row in sheets["age_sex"]},
        dict(row[:2] for row in sheets["district"]),
    )
    by_value = np.interp(book["value"], *np.array([row[:2] for row in sheets["value"][1:]]).T)
    cells = [by_age[row.age, row.sex] * by_district[row.district] for row in book.itertuples()]
    np.testing.assert_allclose(
        sheets["Tariff"][1][2] * by_value * cells, tariff.price_policies(book), rtol=5e-3
    )
    assert {cell.data_type for cell in workbook["district"]["A"]} == {"s"}
    with pytest.raises(bf.BayesformError, match="already exists"):
        tariff.to_excel(path)


def test_a_new_base_level_changes_no_price(tariff, claim_frequency, claim_severity):
    rebased = claim_frequency.build_tariff(claim_severity, base={"district": "007"})
    old, new = tariff.factors["district"]["mean"], rebased.factors["district"]["mean"]
    assert new["007"] == 1
    np.testing.assert_allclose(rebased.base_rate * new, tariff.base_rate * old)


def test_an_unknown_level_raises_unless_it_is_allowed(tariff, book):
    rows = book.head(2).assign(district="overseas")
    with pytest.raises(bf.BayesformError, match="overseas"):
        tariff.price_policies(rows)
    assert (tariff.price_policies(rows, new_levels="sample") > 0).all()


@pytest.mark.parametrize(
    ("terms", "factors"),
    [
        ("1", []),
        ("0 + sex + cut(age, [30, 50])", ["sex", "cut(age, [30, 50])"]),
        ("cut(age, [30, 50]) * sex + I(value > 1)", ["cut(age, [30, 50]):sex", "I(value > 1)"]),
        ("cut(age, [30]) * cut(value, [1])", ["cut(age, [30]):cut(value, [1])"]),
        ("C(age) + (1|district:sex)", ["age", "district:sex"]),
        ("poly(age, 2) + (scale(age)|district)", ["age:district"]),
        ("hsgp(east, north, m=4, c=1.5)", ["east:north"]),
        ("s(east, north, k=5) + mo(age)", ["east:north", "age"]),
        ("rw(age) + sex", ["age", "sex"]),
        ("sex + offset(log(value))", ["sex", "value"]),
    ],
)
def test_the_tables_multiply_to_the_model_s_rate(book, terms, factors):
    data = book.head(400)
    posterior = build_random_posterior(f"claims ~ {terms} + offset(log(years))", data, exposure="years")
    tariff = build_tariff(posterior)
    assert list(tariff.factors) == factors
    expected = compute_prediction_draws(posterior, data.assign(years=1))[1].mean(axis=1)
    np.testing.assert_allclose(tariff.price_policies(data), expected, rtol=1e-5)


def test_a_tweedie_model_is_a_tariff_alone_and_labels_name_locations(book):
    formula = ["I(amount / years) ~ hsgp(east, north, m=3, c=1.5)", "phi ~ 1 + offset(-log(years))"]
    posterior = build_random_posterior(formula, book, family="tweedie")
    tariff = build_tariff(posterior, labels="district")
    table = tariff.factors["east:north"].droplevel(["east", "north"])
    expected = compute_prediction_draws(posterior, book)[1].mean(axis=1)
    np.testing.assert_allclose(tariff.base_rate * table["mean"][book["district"]], expected, rtol=1e-5)
    np.testing.assert_allclose(table["exposure"].sort_index(), book.groupby("district")["years"].sum())


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("claims ~ sex + value:years", {}, "Cannot tabulate value:years"),
        ("claims ~ log(years)", {"exposure": "years"}, r"Cannot tabulate log\(years\)"),
        ("claims ~ sex", {"link": "identity"}, "identity link"),
    ],
)
def test_what_cannot_be_tabulated_is_named(book, formula, options, message):
    with pytest.raises(bf.BayesformError, match=message):
        build_tariff(build_random_posterior(formula, book.head(400), **options))


def test_one_file_gives_the_workbook_and_the_report(book, tmp_path):
    book.head(1500).to_csv(tmp_path / "book.csv", index=False)
    (tmp_path / "run.yaml").write_text(
        """
data: book.csv
formula: claims ~ cut(age, [30]) + offset(log(years))
family: poisson
holdout: {last: 500}
seed: 1
tariff:
  book: book.csv
  severity: &severity
    extends: insurance_severity
    formula: weighted(amount / claims, claims) ~ sex + log(value)
    filter: claims > 0
gini: {severity: *severity, against: true_premium}
deviance: {severity: *severity}
lift: {severity: *severity, against: {formula: claims ~ sex + offset(log(years)), family: poisson}}
actual_vs_expected: {severity: *severity}
losses: {severity: *severity, years: 200, deductible: 250, limit: 9000, layers: [[1000, null]]}
plots: [tariff, lift, actual_vs_expected, losses]
"""
    )
    bf.run(tmp_path / "run.yaml", out=tmp_path / "out")
    tables = tmp_path / "out" / "tables"
    assert openpyxl.load_workbook(tables / "tariff.xlsx").sheetnames[2:] == ["sex", "value", "Notes"]
    assert len(pd.read_csv(tables / "tariff_prices.csv")) == 1500
    assert "500 holdout rows" in pd.read_csv(tables / "gini.csv")["note"][0]
    assert len(list((tmp_path / "out" / "plots").iterdir())) == 4
    assert "normalized" in (tmp_path / "out" / "report.html").read_text()


def test_a_map_s_regions_are_listed_even_without_policies(book):
    regions = [*sorted(set(book["district"])), "uninsured"]
    edges = pd.DataFrame({"from": regions[:-1], "to": regions[1:]})
    formula, extra_data = "claims ~ car(district, adjacency=W) + cut(age, knots)", {"W": edges, "knots": [40]}
    posterior = build_random_posterior(formula, book, extra_data=extra_data)
    tariff, rows = build_tariff(posterior), pd.DataFrame({"district": regions, "age": 60})
    expected = compute_prediction_draws(posterior, rows)[1].mean(axis=1)
    np.testing.assert_allclose(
        tariff.base_rate * tariff.factors["district"]["mean"][regions], expected, rtol=1e-5
    )
    np.testing.assert_allclose(tariff.price_policies(rows), expected, rtol=1e-5)


@pytest.mark.parametrize("term", ["(1|code)", "C(code)"])
def test_numeric_codes_are_listed_as_levels(book, term):
    data = book.assign(code=1000 + 7 * (np.arange(len(book)) % 520))
    tariff = build_tariff(build_random_posterior(f"claims ~ {term}", data))
    assert sorted(map(int, tariff.factors["code"].index)) == sorted(set(data["code"]))
    assert "Interpolate" not in tariff.note


@pytest.mark.parametrize("terms", ["age + value", "age:sex + value:sex"])
def test_an_adjustment_prices_factors_whose_draws_covary(book, terms):
    data = book.head(300).assign(age=book["age"] // 20, value=book["value"].clip(upper=3).round())
    model = bf.model(f"claims ~ {terms}", data, family="poisson").resolved
    shared = np.random.default_rng(0).normal(0, 0.2, (1, 200))
    draws = {name: np.multiply.outer(shared, np.ones(p.shape)) for name, p in model.parameters.items()}
    posterior = Posterior(model, draws, 0)
    tariff, expected = build_tariff(posterior), compute_prediction_draws(posterior, data)[1].mean(axis=1)

    multipliers = [
        data.join(table["mean"], on=list(table.index.names))["mean"] for table in tariff.factors.values()
    ]
    assert list(tariff.factors)[2].startswith("adjustment age")
    assert np.abs(tariff.base_rate * np.prod(multipliers[:2], axis=0) / expected - 1).max() > 0.05
    np.testing.assert_allclose(tariff.base_rate * np.prod(multipliers, axis=0), expected, rtol=1e-9)
    np.testing.assert_allclose(tariff.price_policies(data), expected, rtol=1e-9)
    assert not tariff.warnings
    assert list(tariff.factors.values())[2]["exposure"].sum() == len(data)
