"""Stata, SPSS, SAS and Parquet files keep their labels, order of levels and missing values."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import bayesform as bf
from tests.data.test_files import list_values, read_columns

SURVEY = pd.DataFrame({"rating": [3.0, 1, 2, 9], "age": [30.0, 99, 41, 52], "pain": [0.0, 4, 9, 10]})
LABELS = {
    "rating": {1: "poor", 2: "fair", 3: "good", 9: "Unsure"},
    "age": {99: "Refused"},
    "pain": {0: "none", 10: "worst"},
}


@pytest.mark.parametrize(
    ("write", "name"), [(pyreadstat.write_sav, "a.sav"), (pyreadstat.write_dta, "a.dta")]
)
def test_value_labels(tmp_path, write, name):
    write(SURVEY, path := tmp_path / name, variable_value_labels=LABELS)
    frame = read_columns(path, ["rating", "pain"])
    assert list_values(frame) == {"rating": ["good", "poor", "fair", "Unsure"], "pain": [0, 4, 9, 10]}
    assert list(frame["rating"].cat.categories) == ["poor", "fair", "good", "Unsure"]
    assert list(read_columns(path, ["rating"], types={"rating": "number"})["rating"]) == [3, 1, 2, 9]
    with pytest.raises(bf.BayesformError, match="code 99 for 'Refused'"):
        read_columns(path, ["age"])
    frame = read_columns(path, ["rating", "age"], na={"age": 99, "rating": 9})
    assert list_values(frame) == {"rating": ["good", "poor", "fair", None], "age": [30, None, 41, 52]}
    with pytest.raises(bf.BayesformError, match="compared with a number"):
        bf.model("pain ~ 1", path, filter="rating != 9")


def test_declared_missing_values(tmp_path):
    ranges = {"rating": [9], "age": [{"lo": 97, "hi": 99}]}
    pyreadstat.write_sav(SURVEY, tmp_path / "a.sav", variable_value_labels=LABELS, missing_ranges=ranges)
    frame = read_columns(tmp_path / "a.sav", ["rating", "age"])
    assert list_values(frame) == {"rating": ["good", "poor", "fair", None], "age": [30, None, 41, 52]}
    tagged = pd.DataFrame({"age": [30.0, "a"]})
    pyreadstat.write_dta(tagged, tmp_path / "a.dta", missing_user_values={"age": ["a"]})
    assert list_values(read_columns(tmp_path / "a.dta", ["age"])) == {"age": [30, None]}


def test_sas_transport_file(tmp_path):
    frame = pd.DataFrame({"Y": [1.5, np.nan], "G": ["a", ""], "DAY": pd.to_datetime(["2021-03-04", None])})
    pyreadstat.write_xport(frame, tmp_path / "a.xpt")
    expected = {"y": [1.5, None], "g": ["a", None], "day": ["2021-03-04", None]}
    assert list_values(read_columns(tmp_path / "a.xpt", ["y", "g", "day"])) == expected


def test_numeric_categories_in_parquet(tmp_path):
    codes = np.resize([10, 30, 20], 30)
    columns = {"site": pd.Categorical(codes), "rank": pd.Categorical(codes, [30, 20, 10], ordered=True)}
    pd.DataFrame({"y": np.sin(np.arange(30)), **columns}).to_parquet(path := tmp_path / "a.parquet")
    assert list(bf.model("y ~ site", path).resolved.frame["site"].cat.categories) == ["10", "20", "30"]
    with pytest.raises(bf.BayesformError, match="levels"):
        bf.model("y ~ rank", path)
    frame = bf.model("y ~ rank", path, levels={"rank": [30, 20, 10]}).resolved.frame
    assert list(frame["rank"].cat.categories) == ["30", "20", "10"]
