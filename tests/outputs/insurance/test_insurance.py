import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesform as bf
from bayesform.outputs.bands import assign_bands
from bayesform.outputs.insurance.relativities import relativities
from bayesform.prediction.api import compute_prediction_draws
from bayesform.prediction.posterior import Posterior
from tests.outputs.support import compute_tables

FACTORS = {"agecat": "C(agecat)", "gender": "gender", "area": "area"}


def compute_log_means(fit, table):
    """Rows x samples, from the parameters alone."""
    samples, total = fit.posterior.samples, 0
    for column, term in FACTORS.items():
        effects = np.column_stack([np.zeros(len(samples[term])), samples[term]])
        levels = sorted(fit.posterior.model.table[column].unique())
        total = total + effects[:, [levels.index(level) for level in table[column]]].T
    return total + samples["Intercept"]


@pytest.fixture(scope="module")
def severity(policies):
    return bf.fit("insurance_severity", policies, seed=1, draws=400)


def test_relativities_summarize_the_exponentiated_draws(frequency, policies):
    table = frequency.relativities()
    area_f = np.exp(frequency.posterior.samples["area"][:, -1])
    expected = [area_f.mean(), *np.quantile(area_f, [0.025, 0.975])]
    assert table.loc[("area", "F"), ["mean", "lower", "upper"]].tolist() == pytest.approx(expected)
    assert table[table["base"]].index.tolist() == [("agecat", "1"), ("gender", "F"), ("area", "A")]
    assert (table.loc[table["base"], ["mean", "lower", "upper"]] == 1).all(axis=None)
    np.testing.assert_allclose(table.loc["area", "exposure"], policies.groupby("area")["exposure"].sum())


@pytest.mark.parametrize("base", ["reference", "largest", {"area": "D", "agecat": 3}])
@pytest.mark.parametrize(
    "terms",
    [
        "C(agecat) + area",
        "0 + area + C(agecat)",
        "S(area) + C(agecat)",
        "area * C(agecat)",
        "C(agecat) + (1|area)",
    ],
)
def test_any_tariff_multiplies_back_to_the_prediction(policies, terms, base):
    model = bf.model(
        f"numclaims ~ {terms} + veh_value + offset(log(exposure))", policies, family="poisson"
    ).resolved
    rng = np.random.default_rng(0)
    draws = {
        name: np.tile(rng.normal(size=p.shape), (1, 2) + (1,) * len(p.shape))
        for name, p in model.parameters.items()
    }
    posterior = Posterior(model, draws, 0)
    tariff = relativities(posterior, base)["mean"]
    rows = policies.iloc[:30].assign(exposure=1.0)
    for row, mean in zip(rows.itertuples(), compute_prediction_draws(posterior, rows)[1][:, 0], strict=True):
        rate = tariff.iloc[0] * tariff["area", row.area] * tariff["agecat", str(row.agecat)]
        rate *= tariff["veh_value", "per unit"] ** row.veh_value
        rate *= tariff.get(("area:agecat", f"{row.area}, {row.agecat}"), 1)
        assert rate == pytest.approx(mean)


@pytest.mark.parametrize("curve", ["bs(veh_value, df=4)", "s(veh_value)"])
def test_a_curve_is_listed_at_quantiles_against_its_median(policies, curve):
    fit = bf.fit(f"numclaims ~ {curve} + offset(log(exposure))", policies, family="poisson", seed=1)
    table = fit.relativities()
    assert len(table) == 6
    median = float(table[table["base"]].index[0][1])
    assert median == pytest.approx(policies["veh_value"].median(), abs=0.01)
    predicted = fit.predict(pd.DataFrame({"veh_value": [median], "exposure": 1.0}))
    assert table["mean"].iloc[0] == pytest.approx(predicted["mean"].iloc[0])


def test_a_lognormal_base_rate_is_a_mean(policies):
    fit = bf.fit("claimcst0 ~ gender", policies, family="lognormal", filter="claimcst0 > 0", seed=1)
    assert fit.relativities()["mean"].iloc[0] == pytest.approx(fit.predict({"gender": ["F"]})["mean"].iloc[0])


def test_actual_against_expected(frequency, policies):
    table = frequency.actual_vs_expected(["veh_body", "veh_value"], bins=4)
    expected = np.exp(compute_log_means(frequency, policies)).mean(axis=1) * policies["exposure"]
    np.testing.assert_allclose(
        table.loc["veh_body", "expected"], expected.groupby(policies["veh_body"]).sum()
    )
    np.testing.assert_allclose(
        table.loc["veh_body", "actual"], policies.groupby("veh_body")["numclaims"].sum()
    )
    np.testing.assert_allclose(table.loc["veh_value", "exposure"], policies["exposure"].sum() / 4, rtol=0.05)
    total = table.iloc[-1]
    # Chance and the uncertain rate each give the total a variance of its mean.
    assert total["upper"] - total["lower"] == pytest.approx(2 * 1.96 * np.sqrt(2 * total["actual"]), rel=0.15)


def test_a_file_can_be_split_by_a_column_outside_the_formula(frequency, policies, tmp_path):
    path = tmp_path / "policies.parquet"
    policies.to_parquet(path)
    fit = bf.fit("insurance_frequency", path, seed=1, draws=400)
    pd.testing.assert_frame_equal(
        fit.actual_vs_expected("veh_body"), frequency.actual_vs_expected("veh_body")
    )
    policies.iloc[::-1].to_parquet(path)
    with pytest.raises(bf.BayesformError, match="has changed since the fit"):
        fit.actual_vs_expected("veh_body")


def test_lift_ranks_by_rate_and_keeps_the_totals(frequency, policies):
    table = frequency.lift(bins=5)
    assert table["expected"].is_monotonic_increasing
    assert table["actual"] @ table["exposure"] == pytest.approx(policies["numclaims"].sum())
    assert table["expected"].iloc[-1] < np.exp(compute_log_means(frequency, policies)).mean(axis=1).max()


def test_lift_never_splits_a_tariff_cell(policies):
    fit = bf.fit("numclaims ~ gender + offset(log(exposure))", policies, family="poisson", seed=1)
    assert sorted(fit.lift()["exposure"]) == pytest.approx(
        sorted(policies.groupby("gender")["exposure"].sum())
    )


def test_a_tweedie_rate_is_weighted_by_its_exposure(policies):
    model = bf.model("insurance_tweedie", policies).resolved
    draws = {name: np.zeros((1, 2, *p.shape)) for name, p in model.parameters.items()}
    draws |= {"Intercept": np.full((1, 2), np.log(300)), "power": np.full((1, 2), 1.5)}
    (band,) = compute_tables(Posterior(model, draws, 0))["lift"].itertuples()
    assert band.exposure == pytest.approx(policies["exposure"].sum())
    assert band.actual == pytest.approx(policies["claimcst0"].sum() / band.exposure)
    assert band.expected == pytest.approx(300)


@given(st.lists(st.tuples(st.integers(0, 9), st.floats(0.1, 5)), min_size=1, max_size=40), st.integers(2, 12))
def test_bands_rise_with_the_value_and_leave_no_gap(rows, count):
    values, exposure = np.array(rows).T
    codes = assign_bands(values, exposure, count)
    assert set(codes) == set(range(codes.max() + 1))
    assert codes.max() < count
    assert (np.less_equal.outer(codes, codes) >= np.less_equal.outer(values, values)).all()


def test_pure_premium_has_the_moments_of_an_independent_product(frequency, severity, policies):
    rows = policies[list(FACTORS)].iloc[:20]
    table = frequency.pure_premium(severity, rows)
    claims, costs = np.exp(compute_log_means(frequency, rows)), np.exp(compute_log_means(severity, rows))
    mean = claims.mean(axis=1) * costs.mean(axis=1)
    np.testing.assert_allclose(table["mean"], mean, rtol=0.005)
    np.testing.assert_allclose(
        table["sd"], np.sqrt((claims**2).mean(axis=1) * (costs**2).mean(axis=1) - mean**2), rtol=0.08
    )
    shorter = frequency.pure_premium(severity, rows.assign(exposure=0.25))
    np.testing.assert_allclose(shorter["mean"], table["mean"])


def test_a_group_premium_sums_draws_not_bounds(frequency, severity, policies):
    each, grouped = frequency.pure_premium(severity), frequency.pure_premium(severity, by="gender")
    women = each[policies["gender"] == "F"]
    assert grouped.loc["F", "mean"] == pytest.approx(np.average(women["mean"], weights=women["exposure"]))
    assert grouped.loc["F", "sd"] < 0.7 * women["sd"].mean()


def test_yaml_keys_give_the_same_tables(frequency, policies):
    tables = compute_tables(frequency)
    pd.testing.assert_frame_equal(tables["lift"], frequency.lift())
    direct = frequency.pure_premium(bf.fit("insurance_severity", policies, seed=1), by="agecat")
    np.testing.assert_allclose(tables["pure_premium"]["mean"], direct["mean"])


def test_severity_is_fitted_to_the_frequency_models_rows_of_a_file(policies, tmp_path):
    policies.to_csv(tmp_path / "policies.csv", index=False)
    premiums = []
    for source in (policies, tmp_path / "policies.csv"):
        fit = bf.fit("insurance_frequency", source, filter="veh_age > 2", seed=1)
        premiums.append(compute_tables(fit)["pure_premium"])
    np.testing.assert_allclose(premiums[0]["mean"], premiums[1]["mean"], rtol=0.03)


def test_invalid_requests_raise(frequency, severity, policies):
    cases = {
        "Did you mean 'area'": lambda: frequency.relativities({"areas": "B"}),
        "Unknown level of area 'Z'": lambda: frequency.relativities({"area": "Z"}),
        "Did you mean 'veh_body'": lambda: frequency.actual_vs_expected("vehbody"),
        "for 'bins'": lambda: frequency.lift(bins=0),
        "no policies": lambda: frequency.lift(policies.iloc[:0]),
        "missing": lambda: frequency.lift(policies.assign(area=policies["area"].where(policies.index > 3))),
        "Call it on the frequency fit": lambda: severity.pure_premium(frequency),
        "multiply the mean": lambda: bf.fit("veh_value ~ area", policies, seed=1).relativities(),
    }
    for message, call in cases.items():
        with pytest.raises(bf.BayesformError, match=message):
            call()


def test_a_bad_key_is_rejected_without_sampling(policies):
    model = bf.model("insurance_frequency", policies, pure_premium={"severity": "insurance_severty"})
    with pytest.raises(bf.BayesformError, match="In `pure_premium`.*insurance_severity"):
        model.check_outputs()
