import numpy as np
import pytest
from scipy import stats

import bayesform as bf


@pytest.fixture(scope="module")
def rows(book):
    return book.iloc[:600]


@pytest.fixture(scope="module")
def premiums(claim_frequency, claim_severity, rows):
    rates = claim_frequency.predict(rows.assign(years=1))["mean"]
    return (rates * claim_severity.predict(rows)["mean"]).to_numpy()


def compute_pairwise_gini(rates, exposure, actual):
    """The probability that a unit of loss outranks a unit of exposure, less that of the reverse."""
    signs = np.sign(np.subtract.outer(np.asarray(rates), np.asarray(rates)))
    return actual.to_numpy() @ signs @ exposure.to_numpy() / (actual.sum() * exposure.sum())


def test_the_gini_index_of_the_combined_premium(claim_frequency, claim_severity, rows, premiums):
    data = rows.assign(current=np.where(rows["sex"] == "M", 900, 700))
    table = claim_frequency.compute_gini(data, severity=claim_severity, against="current")
    gini, maximum, other = (
        compute_pairwise_gini(rates, rows["years"], rows["amount"])
        for rates in (premiums, rows["amount"] / rows["years"], data["current"])
    )
    np.testing.assert_allclose(table["mean"], [gini, gini / maximum, other, gini - other])
    assert table["mean"].between(table["lower"], table["upper"]).all()


def test_the_deviance_is_twice_the_log_likelihood_ratio(claim_frequency, claim_severity, rows):
    counts, means = rows["claims"], claim_frequency.predict(rows)["mean"]
    ratios = stats.poisson.logpmf(counts, counts) - stats.poisson.logpmf(counts, means)
    actual = claim_frequency.compute_deviance(rows).loc["model", "deviance"]
    assert actual == pytest.approx(2 * ratios.sum() / rows["years"].sum())
    claims = rows.query("claims > 0")
    costs, means = claims["amount"] / claims["claims"], claim_severity.predict(claims)["mean"]
    ratios = stats.expon.logpdf(costs, scale=costs) - stats.expon.logpdf(costs, scale=means)
    actual = claim_severity.compute_deviance(claims).loc["model", "deviance"]
    assert actual == pytest.approx(2 * np.average(ratios, weights=claims["claims"]))


def test_the_combined_premium_has_the_tweedie_deviance(claim_frequency, claim_severity, rows, premiums):
    y = rows["amount"] / rows["years"]
    expected = np.average(
        4 * (np.sqrt(y) - np.sqrt(premiums)) ** 2 / np.sqrt(premiums), weights=rows["years"]
    )
    table = claim_frequency.compute_deviance(rows, severity=claim_severity)
    assert table.loc["model", "deviance"] == pytest.approx(expected)
    assert table.loc["constant", "difference"] > 0


def test_a_double_lift_exposes_a_flat_premium_in_either_unit(claim_frequency, claim_severity, book):
    data = book.assign(rate=500.0, earned=500 * book["years"])
    by_rate, by_policy = (
        claim_frequency.lift(data, severity=claim_severity, against=name, bins=4)
        for name in ("rate", "earned")
    )
    np.testing.assert_allclose(by_rate, by_policy)
    assert by_rate["actual"] @ by_rate["exposure"] == pytest.approx(book["amount"].sum())
    np.testing.assert_allclose(
        by_rate["against"], np.average(by_rate["expected"], weights=by_rate["exposure"])
    )
    assert by_rate["against_ratio"].is_monotonic_increasing
    assert by_rate["actual"].between(by_rate["lower"], by_rate["upper"]).all()


def test_a_double_lift_against_another_fit(claim_frequency, rows):
    other = bf.fit("claims ~ 1 + offset(log(years))", rows, family="poisson", seed=1)
    table = claim_frequency.lift(rows, against=other, bins=3)
    np.testing.assert_allclose(table["against"], np.exp(other.posterior.samples["Intercept"]).mean())
    np.testing.assert_allclose(table["expected"], claim_frequency.lift(rows, bins=3)["expected"])


def test_one_way_totals_of_the_combined_premium(claim_frequency, claim_severity, rows, premiums):
    table = claim_frequency.actual_vs_expected("sex", rows, severity=claim_severity).loc["sex"]
    expected = rows.assign(expected=premiums * rows["years"]).groupby("sex")[["amount", "expected"]].sum()
    np.testing.assert_allclose(table[["actual", "expected"]], expected)


def test_a_severity_fitted_to_single_claims_needs_the_cost_column(claim_frequency, book, rows):
    claims = book.loc[book.index.repeat(book["claims"])].reset_index()
    claims = claims.assign(amount=claims["amount"] / claims["claims"]).drop(columns="claims")
    severity = bf.fit("amount ~ 1", claims, family="gamma", link="log", seed=1)
    with pytest.raises(bf.BayesformError, match="total cost in `cost`"):
        claim_frequency.lift(rows, severity=severity)
    table = claim_frequency.actual_vs_expected("sex", rows, severity=severity, cost="amount")
    assert table["actual"].iloc[-1] == pytest.approx(rows["amount"].sum())


def test_invalid_comparisons_raise(claim_frequency, claim_severity, rows):
    data = rows.assign(odd=np.sqrt(rows["years"]) * claim_frequency.predict(rows.assign(years=1))["mean"])
    cases = {
        "against_per": lambda: claim_frequency.lift(data, against="odd"),
        "not positive": lambda: claim_frequency.lift(data, against="amount"),
        "claim counts and the other costs": lambda: claim_frequency.lift(data, against=claim_severity),
        "not all zero": lambda: claim_frequency.compute_gini(data.assign(claims=0)),
        "lower `power`": lambda: claim_frequency.compute_deviance(data, power=2),
    }
    for message, call in cases.items():
        with pytest.raises(bf.BayesformError, match=message):
            call()


def test_the_holdout_of_a_parquet_file_gains_the_severity_s_columns(claim_severity, rows, tmp_path):
    rows.to_parquet(path := tmp_path / "book.parquet")
    fit = bf.fit("claims ~ 1 + offset(log(years))", path, family="poisson", holdout={"last": 200}, seed=1)
    expected = fit.compute_deviance(rows.tail(200), severity=claim_severity)
    np.testing.assert_allclose(fit.compute_deviance(severity=claim_severity), expected)
