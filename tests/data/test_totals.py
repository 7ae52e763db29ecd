"""Total rows are found by their sums, and ordinary rows are not mistaken for them."""

import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from bayesform.data.totals import check_summary_rows


def simulate_sales(seed, row_count=24):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"units": rng.integers(5, 60, row_count), "revenue": rng.lognormal(4, 1, row_count)})


def append_total(rows):
    return pd.concat([rows, rows.sum().to_frame().T], ignore_index=True)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("used", [["units"], ["revenue"]])
@pytest.mark.parametrize("position", [0, 9, 24])
def test_a_total_of_rounded_values_is_found_in_any_row(seed, used, position):
    order = np.insert(np.arange(24), position, 24)
    table = append_total(simulate_sales(seed)).round(1).iloc[order].reset_index(drop=True)
    with pytest.raises(bf.BayesformError, match=f"Row {position} looks like a total"):
        check_summary_rows(table, used)


def test_subtotals_are_found():
    blocks = [append_total(simulate_sales(seed, 4)) for seed in range(3)]
    with pytest.raises(bf.BayesformError, match="Row 4 looks like a total"):
        check_summary_rows(pd.concat(blocks, ignore_index=True), None)


def test_a_total_of_signed_values_is_found():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)).round(3), columns=["a", "b"])
    with pytest.raises(bf.BayesformError, match="skip_footer: 1"):
        check_summary_rows(append_total(table), None)


@pytest.mark.parametrize(
    "values", [[1, 2, 3] * 8, [10, 20, 30, 60], 2 ** np.arange(12), [1, 1, 2, 4, 8, 16], [-1, 1] * 9 + [1, 1]]
)
def test_designs_are_not_totals(values):
    assert check_summary_rows(pd.DataFrame({"dose": values}), None) is None


def test_random_tables_have_no_totals():
    rng = np.random.default_rng(1)
    for row_count in rng.integers(4, 60, 300):
        columns = {
            "count": rng.poisson(1, row_count),
            "loss": np.sort(rng.pareto(1.5, row_count)).round(2),
            "change": rng.normal(size=row_count).round(1),
        }
        assert check_summary_rows(pd.DataFrame(columns), None) is None


def test_a_filter_can_remove_the_total(tmp_path):
    table = append_total(simulate_sales(0)).assign(shop=[*"abcdefghijklmnopqrstuvwx", "Everywhere"])
    table.to_csv(tmp_path / "sales.csv", index=False)
    with pytest.raises(bf.BayesformError, match="Row 26"):
        bf.model("revenue ~ units", tmp_path / "sales.csv", filter="units > 10")
    model = bf.model("revenue ~ units", tmp_path / "sales.csv", filter="shop != 'Everywhere'")
    assert len(model.resolved.frame) == 24
