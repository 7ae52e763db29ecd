"""Text dates are parsed in any layout, and compared chronologically."""

import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from bayesform.utils.dates import parse_dates

DAYS = pd.date_range("2022-11-20", periods=30, freq="3D")
ROWS = pd.DataFrame({"y": np.random.default_rng(0).normal(size=30), "day": DAYS, "due": DAYS[::-1]})


def test_layouts_may_differ_within_a_column():
    values = [
        "25/03/21",
        "4/3/2021",
        "2021-03-05",
        "6 Mar 2021",
        "March 7, 2021",
        "08MAR2021",
        "9/3/21 2:30 PM",
    ]
    expected = [f"2021-03-{day}" for day in ("25", "04", "05", "06", "07", "08", "09 14:30")]
    assert list(parse_dates(values, None, "day").dates) == list(map(pd.Timestamp, expected))
    assert parse_dates(["25/03/21", "03/25/21"], None, "day") is None
    assert list(parse_dates(["25/11/68", "25/11/69", "25/11/30"], None, "day").dates.year) == [
        1968,
        1969,
        2030,
    ]


@pytest.mark.parametrize("date_format", ["%d/%m/%Y", "%m/%d/%y", "%d %b %Y"])
@pytest.mark.parametrize("is_file", [True, False])
def test_filters_are_chronological(tmp_path, date_format, is_file):
    data = ROWS.assign(day=ROWS.day.dt.strftime(date_format), due=ROWS.due.dt.strftime(date_format))
    if is_file:
        data.to_csv(tmp_path / "days.csv", index=False)
        data = tmp_path / "days.csv"
    cutoff = pd.Timestamp("2023-01-04")
    quoted = repr(cutoff.strftime(date_format))
    expected = {
        f"day >= {quoted}": cutoff <= DAYS,
        f"{quoted} > day": cutoff > DAYS,
        f"day != {quoted}": cutoff != DAYS,
        "day not in ['2023-01-04']": cutoff != DAYS,
        f"'2022-12' <= day < {quoted}": (DAYS >= "2022-12-01") & (cutoff > DAYS),
        "day < due": ROWS.day < ROWS.due,
    }
    for condition, mask in expected.items():
        frame = bf.model("y ~ 1", data, filter=condition).resolved.frame
        assert frame["y"].tolist() == ROWS.y[mask].tolist(), condition


@pytest.mark.parametrize(
    ("days", "bound", "message"),
    [
        (DAYS, "04/01/2023", "day first or month first"),
        (DAYS, "spring", "'spring' is not a date"),
        ([*DAYS[1:].strftime("%d/%m/%Y"), "TBC"], "2023-01-04", "'TBC' is not a date"),
        (DAYS.strftime("%b %Y"), "Jan 2023", "as text"),
    ],
)
def test_an_unreadable_comparison_raises(days, bound, message):
    with pytest.raises(bf.BayesformError, match=message):
        bf.model("y ~ 1", ROWS.assign(day=days), filter=f"day > '{bound}'")
