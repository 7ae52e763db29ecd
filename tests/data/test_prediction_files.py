"""A prediction file inherits the training file's read options only where they suit it."""

from dataclasses import replace

import pytest

import bayesform as bf
from bayesform.prediction.new_rows import read_new_rows

ROWS = [(f"{index},25", "Köln" if index % 2 else "Bonn", f"{index * 7 % 5}") for index in range(12)]
BODY = "".join(";".join(row) + "\n" for row in ROWS)
TRAINING_FILES = {
    "decimal": ("x;g;y\n" + BODY, {"decimal": ","}),
    "inferred": ("x;g;y\n" + BODY, {}),
    "separator": ("x;g;y\n" + BODY, {"separator": ";"}),
    "encoding": ("x;g;y\n" + BODY, {"encoding": "cp1252"}),
    "skip": ("Title\nx;g;y\n" + BODY, {"skip": 1}),
    "columns": ("Title\n" + BODY, {"skip": 1, "columns": ["x", "g", "y"]}),
}


@pytest.fixture
def read_rows(tmp_path):
    def read(training, content, **options):
        text, training_options = TRAINING_FILES[training]
        (tmp_path / "old.csv").write_text(text, training_options.get("encoding", "utf-8"))
        model = bf.model("y ~ x + g", tmp_path / "old.csv", **training_options).resolved
        if not isinstance(content, dict):
            (tmp_path / "new.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
            content = tmp_path / "new.csv"
        return read_new_rows(model, content, ["x", "g"], options).frame.to_numpy().tolist()

    return read


@pytest.mark.parametrize(
    ("training", "content", "options", "expected"),
    [
        ("decimal", "x;g\n1.250;Köln", {}, 1250),
        ("decimal", "x,g\n1.5,Köln", {}, 1.5),
        ("decimal", "x,g\n1.250,Köln", {"decimal": "."}, 1.25),
        ("decimal", "x,g\n1.250,Köln", {"thousands": "."}, 1250),
        ("inferred", "x;g\n1,250;Köln", {}, 1.25),
        ("separator", "X\tG\n2\tKÖLN", {}, 2),
        ("encoding", "x;g\n2;Köln", {}, 2),
        ("encoding", "x;g\n2;Köln".encode("cp1252"), {}, 2),
        ("skip", "x;g\n2;Köln", {}, 2),
        ("columns", "Another title\n2;Köln;0", {}, 2),
        ("columns", "g;x\nKöln;2", {}, 2),
        ("inferred", {"X": [2], "G": ["köln"]}, {}, 2),
    ],
)
def test_a_new_row_is_read_correctly(read_rows, training, content, options, expected):
    assert [set(row) for row in read_rows(training, content, **options)] == [{expected, "Köln"}]


@pytest.mark.parametrize(
    ("training", "content", "message"),
    [
        ("decimal", "x,g\n1.250,Köln", "decimal"),
        ("decimal", "x\tg\n1.250\tKöln", "decimal"),
        ("decimal", {"x": ["1.250"], "g": ["Köln"]}, "decimal"),
        ("decimal", 'x,g\n"1,250",Köln', "thousands"),
        ("columns", "1;Köln;0\n2;Bonn;0", "skip: 1 would drop row 1"),
    ],
)
def test_a_conflict_raises(read_rows, training, content, message):
    with pytest.raises(bf.BayesformError, match=message):
        read_rows(training, content)


def test_the_inferred_date_order_is_inherited(tmp_path):
    days = ["25/03/2021", "04/05/2021", "05/04/2021"] * 4
    (tmp_path / "old.csv").write_text("day,y\n" + "".join(f"{day},{y}\n" for y, day in enumerate(days)))
    (tmp_path / "new.csv").write_text("day\n04/05/21\n")
    model = bf.model("y ~ C(day)", tmp_path / "old.csv").resolved
    for fitted in (model, replace(model, frame=None, table=None)):
        for data in (tmp_path / "new.csv", {"day": ["04/05/2021"]}):
            assert list(read_new_rows(fitted, data, ["day"]).frame["day"]) == ["2021-05-04"]
