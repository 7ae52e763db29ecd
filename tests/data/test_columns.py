"""Columns become NumPy numbers or canonical levels, and ambiguous ones are named."""

from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayesform.data.columns import coerce_columns
from bayesform.data.levels import convert_to_levels, format_level
from bayesform.data.options import ReadOptions
from bayesform.errors import BayesformError


def coerce_values(values, text=False, **options):
    frame = pd.DataFrame({"x": values})
    return coerce_columns(frame, ["x"], text=["x"] if text else [], options=ReadOptions(**options))["x"]


@pytest.mark.parametrize(
    ("values", "label"),
    [
        ([2, 2.0, "2", " 2.0", np.int8(2), np.float32(2), Decimal("2.00")], "2"),
        ([0.1, np.float32(0.1), "0.1", Decimal("0.10")], "0.1"),
        ([True, np.True_, "TRUE", "true"], "True"),
        (
            [date(2024, 1, 5), pd.Timestamp("2024-01-05"), np.datetime64("2024-01-05T00:00:00.000")],
            "2024-01-05",
        ),
        ([pd.Timestamp("2024-01-05 10:30"), "2024-01-05 10:30"], "2024-01-05T10:30:00"),
        (["e\u0301", "é\u00a0"], "é"),
        (["007"], "007"),
    ],
)
def test_labels_are_canonical(values, label):
    assert {format_level(value) for value in values} == {label}
    assert {convert_to_levels(pd.Series([value]))[0] for value in values} == {label}


@pytest.mark.parametrize(
    ("values", "levels", "ordered"),
    [
        (np.array([10, 2, np.nan, -1.5]), ["-1.5", "2", "10"], False),
        (np.array(["10", "2", "007"]), ["2", "007", "10"], False),
        (pd.Series(["b", "10", "B2", "2", " ", None]), ["10", "2", "B2", "b"], False),
        (pd.Series(pd.Categorical(["a", "z"], ["z", "m", "a"])), ["a", "z"], False),
        (pd.Series(pd.Categorical(["a", "z", None], ["z", "m", "a"], ordered=True)), ["z", "a"], True),
        (np.array(["2024-02-01", "2023-05-06"], dtype="datetime64[ns]"), ["2023-05-06", "2024-02-01"], True),
    ],
)
def test_order_of_levels(values, levels, ordered):
    factor = convert_to_levels(values)
    assert (list(factor.categories), factor.ordered) == (levels, ordered)


@pytest.mark.parametrize(
    "values",
    [
        pd.array([1, None, 3], dtype="Int16"),
        pd.array([1, None, 3], dtype="double[pyarrow]"),
        np.array([1, np.nan, 3], dtype=np.float32),
        [Decimal(1), None, Decimal(3)],
        [1, "NA", " 3.0 "],
        ["1", "", "3"],
    ],
)
def test_numbers_become_float64(values):
    np.testing.assert_array_equal(coerce_values(values).to_numpy(), [1, np.nan, 3], strict=True)


def test_narrow_integers_cannot_wrap_around():
    assert list(-coerce_values(np.array([200], dtype=np.uint8))) == [-200]


def test_missing_codes():
    np.testing.assert_array_equal(coerce_values([1, -999], na=-999), [1, np.nan])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1", "2", "soon", "4"], "'soon' in row 2"),
        (["None"] * 9 + ["1", "2", "3"], "'None' in 9 rows"),
        (["1,200", "950"], "'1,200' in row 0.*thousands"),
        (["0.7", "1.2", "<1"], "'<1' in row 2"),
        (["$5", "6"], r"'\$5' in row 0"),
        ([f"{weight} kg" for weight in range(40, 90)], "Remove the units"),
    ],
)
def test_nearly_numeric_text_is_a_factor_only_on_request(values, message):
    with pytest.raises(BayesformError, match=message):
        coerce_values(values)
    assert list(coerce_values(values, text=True)) == values
    assert list(coerce_values(pd.Categorical(values))) == values


@pytest.mark.parametrize(
    "values",
    [
        ["007", "12"],
        ["18-25", "65+"],
        ["$", "$$"],
        ["36 months", "60 months"],
        ["0", "1", "2", "3+"],
        ["<1", "1", "2", "3 or more"],
    ],
)
def test_codes_and_bands_are_levels(values):
    assert list(coerce_values(values)) == values


@pytest.mark.parametrize(
    ("values", "difference"),
    [
        (["North", "north"], "case"),
        (["A", "Ａ"], "Unicode form"),
        (["Ltd", "Ltd."], "a final period"),
        (["Mc Coy", "McCoy"], "spacing"),
        (["a b", "a\u00a0b"], "spacing"),
        (["250.0", "250.00"], "trailing zeros"),
    ],
)
def test_similar_levels_are_named(values, difference):
    for form in (values, pd.Categorical(values)):
        with pytest.raises(BayesformError, match=f"only in {difference}: .* in row . and .* in row ."):
            coerce_values(form, text=True)


def test_canonically_equivalent_levels_are_one():
    assert list(coerce_values(["é", "e\u0301", "é\0"])) == ["é"] * 3


def test_factors_keep_their_labels_when_a_value_is_missing():
    assert convert_to_levels(coerce_values(pd.array([True, None], dtype="boolean"), text=True))[0] == "True"
    identifiers = pd.array([2**60, 2**60 + 1, None], dtype="Int64")
    assert list(coerce_values(identifiers, text=True).cat.categories) == [str(2**60), str(2**60 + 1)]
    assert coerce_values([1, 2], text=True).dtype == np.int64


CELLS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.dates(),
    st.text("019.,-+$%( )eNAaé\u0301٣²", max_size=6),
    st.sampled_from(["NA", "TRUE", "inf", "1,200", "2024-01-05"]),
)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(CELLS, max_size=4), st.booleans(), st.sampled_from([None, ","]))
def test_any_column_raises_or_is_coerced_idempotently(values, text, decimal):
    try:
        once = coerce_values(pd.Series(values, dtype=object), text, decimal=decimal)
    except BayesformError as error:
        assert "'x'" in str(error)
        return
    assert once.dtype.kind in "bif" or set(once.cat.categories) == set(once.dropna())
    pd.testing.assert_series_equal(coerce_values(once, text, decimal=decimal), once)
