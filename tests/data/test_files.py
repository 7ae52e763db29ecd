"""Files as users save them give the clean file's table, or a message that names the cause."""

import gzip
import subprocess
import sys
from datetime import date
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pydantic import ValidationError

from bayesform.data.columns import coerce_columns
from bayesform.data.files import read_table
from bayesform.data.options import ReadOptions
from bayesform.errors import BayesformError

CLEAN = "y,g\n1.5,Köln\n-2.25,None\n1200,Köln\n"
EXPECTED = {"y": [1.5, -2.25, 1200.0], "g": ["Köln", "None", "Köln"]}
FIXTURES = Path(__file__).parent


def read_columns(source, used=("y", "g"), text=(), **options):
    options = ReadOptions(**options)
    return coerce_columns(read_table(source, options, used=used, text=text), used, text=text, options=options)


def list_values(frame):
    return {name: [None if pd.isna(value) else value for value in frame[name]] for name in frame}


@pytest.fixture
def write_file(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def write_workbook(tmp_path):
    def write(**sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return write


EQUIVALENT_FILES = {
    "bom": (CLEAN.encode("utf-8-sig"), {}),
    "utf-16": (CLEAN.replace(",", "\t").encode("utf-16"), {}),
    "cp1252": (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
    "crlf": (CLEAN.replace("\n", "\r\n"), {}),
    "cr": (CLEAN.replace("\n", "\r"), {}),
    "decomposed": (CLEAN.replace("ö", "o\u0308"), {}),
    "full-width digits": (CLEAN.replace("1.5", "１．５"), {}),
    "pipes": (CLEAN.replace(",", "|"), {}),
    "spaces": (CLEAN.replace(",", "   "), {"separator": "space"}),
    "semicolons": ("y;g\n1,5;Köln\n-2,25;None\n1.200,0;Köln\n", {}),
    "unused decimal commas": ("y\tg\tz\n1.500\tKöln\t0,5\n-2.250\tNone\t1\n1200\tKöln\t2\n", {}),
    "whitespace": (" " + CLEAN.replace(",", " \t  ").replace("None", '"None"'), {}),
    "last column never filled": (CLEAN.replace("y,g", "y,g,note"), {}),
    "one space": (CLEAN.replace(",", " "), {}),
    "header case": (CLEAN.replace("y,g", "Y,G"), {}),
    "qualtrics": ('y,g\nHow much?,Where?\n"{""ImportId"":""Q1""}","{""ImportId"":""Q2""}"' + CLEAN[3:], {}),
    "stacked with a byte-order mark": ("y,g,a\n1.5,Köln,1\n\ufeffY,G,b\n-2.25,None,2\n1200,Köln,3", {}),
    "unquoted row names": ("y g\n1 1.5 Köln\n2 -2.25 None\n3 1200 Köln\n", {}),
    "title": ("Claims, 2024; draft\n\n" + CLEAN, {}),
    "metadata": ("Exported by,finance\nRows,3\n" + CLEAN, {}),
    "sep line": ("sep=;\n" + CLEAN.replace(",", ";"), {}),
    "skip": ("y,g\n" + CLEAN, {"skip": 1}),
    "empty rows": ("\n" + CLEAN.replace("\n", "\n\n,\n  \n"), {}),
    "padding": (' y , g \n 1.5 ,\u00a0Köln \n-2.25, "None"\n1200,Köln\t\n', {}),
    "trailing separators": ("y,g\n1.5,Köln,\n-2.25,None,,\n1200,Köln\n", {}),
    "repeated header": ("y,g\n1.5,Köln\ny,g\n-2.25,None\n1200,Köln", {}),
    "notes": (CLEAN + "\nSource: simulated\nAll amounts are in euros\n", {}),
    "totals": (CLEAN + "1199.25,Total\n", {"skip_footer": 1}),
    "no header": (CLEAN[4:], {"columns": ["y", "g"]}),
    "no header, semicolons": ("Title\n1,5;Köln\n-2,25;None\n1200;Köln\n", {"columns": ["y", "g"]}),
    "columns and a header": (CLEAN, {"columns": ["g", "y"]}),
    "ledger": ('y,g\n$1.50,Köln\n($2.25),None\n"$1,200.00",Köln\n', {}),
    "thousands": ('y,g\n1.5,Köln\n\u22122.25,None\n"1,200",Köln\n', {"thousands": ","}),
    "r row names": ('"y"\t"g"\n"1"\t1.5\t"Köln"\n"2"\t-2.25\t"None"\n"3"\t1200\t"Köln"\n', {}),
    "bad unused columns": (
        b'y,g,z,z,\xe9\n1.5,K\xc3\xb6ln,007,a,\xff\n-2.25,None,NA,A,"x\ny"\n1200,K\xc3\xb6ln,$5,1/2/24,\n',
        {},
    ),
    "long unused cell": (f"y,g,z\n1.5,Köln,{'x' * 200_000}\n-2.25,None\n1200,Köln\n", {}),
}


@pytest.mark.parametrize(("content", "options"), EQUIVALENT_FILES.values(), ids=EQUIVALENT_FILES)
def test_saved_forms_give_the_clean_table(write_file, content, options):
    assert list_values(read_columns(write_file(content), **options)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message", "fix", "column", "values"),
    [
        ("y,g\n1,café\n".encode("cp1252"), "row 2.*encoding", {"encoding": "cp1252"}, "g", ["café"]),
        ('y,g\n"1,200",a\n950,b', "'1,200' in row 2.*thousands", {"thousands": ","}, "y", [1200, 950]),
        ("y;g\n1,200;a\n950;b", "'1,200' in row 2.*decimal: ','", {"decimal": ","}, "y", [1.2, 950]),
        ("y;g\n1.200;a\n950;b", "'1.200' in row 2.*thousands: '.'", {"thousands": "."}, "y", [1200, 950]),
        ("y,g\n$5,a\n9,b", r"'\$5' in row 2", {"types": {"y": "number"}}, "y", [5, 9]),
        ("y,g\n5%,a\n50%,b", "'5%' in row 2", {"types": {"y": "number"}}, "y", [0.05, 0.5]),
        ("y,g\n1,a\n\n?,b\n3,b", r"'\?' in row 4.*na:", {"na": "?"}, "y", [1, None, 3]),
        ("y,g\n1,007\n2,12", "'007' in row 2.*C.g.", {"types": {"g": "text"}}, "g", ["007", "12"]),
        ("y,g\n1,007\n2,12", "g: number", {"types": {"g": "number"}}, "g", [7, 12]),
        ("y,g\nNA,NA\n2,Asia", r"na: \[\]", {"na": []}, "g", ["NA", "Asia"]),
        ("y,g\n1,NA\n2,M", r"na: \['NA'\]", {"na": {"g": "NA"}}, "g", [None, "M"]),
        ("y,g\n1,01/02/2024", "day first or month", {"date_format": "%d/%m/%Y"}, "g", ["2024-02-01"]),
        ("g,y\na,1\nb,2\nTotal,3", "Row 4.*skip_footer: 1", {"skip_footer": 1}, "y", [1, 2]),
        ("g,y\na,1\nb,2\nTotal,9", "skip_footer: 0", {"skip_footer": 0}, "y", [1, 2, 9]),
        ("1,\n2,b", "no header, set columns:", {"columns": ["y", "g"]}, "y", [1, 2]),
        ("y:g\n1:a", "separator", {"separator": ":"}, "g", ["a"]),
    ],
)
def test_an_ambiguity_is_named_and_its_fix_works(write_file, content, message, fix, column, values):
    with pytest.raises(BayesformError, match=message):
        read_columns(write_file(content))
    assert list_values(read_columns(write_file(content), **fix))[column] == values


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "empty"),
        ("y,g\n", "a.csv", "no rows"),
        ("y,g,g\n1,a,b", "a.csv", "2 columns are named 'g'"),
        ("y,g\n1,a\n2,b,c\n3,d", "a.csv", "Row 3 has 3 cells"),
        ("y\t\tg\tz\n1\ta\t5\n2\tb\t6", "a.txt", "names may be shifted"),
        (",y,g,z\n1,2,3\n4,5,6", "a.csv", "names may be shifted"),
        ("cost, net,y,g,z\n1,2,3,4\n4,5,6,7", "a.csv", "names may be shifted"),
        ("y g z\n1 a 5\n2 6\n3 b 7", "a.txt", "Row 3 has fewer cells"),
        ("y,g,z\n1,a,b\nz,g,y\nc,d,2", "a.csv", "Row 3 repeats the header"),
        ("y,g\nDo you agree?,Which site?\n" + "Yes,a\nNo,b\n" * 6, "a.csv", "Row 2 .* second header"),
        ('y,g,z\n1,a,"\n2,b,c\n3,c,"\n', "a.csv", "Row 2 opens a quote"),
        ('y,g\n1,"a\n2,b\n3,c', "a.csv", "Row 2 opens a quote"),
        ('y,g\n1,"a\n2,b\n3,"c\n4,d', "a.csv", "Row 2 opens a quote"),
        ('y,g\n1,"a\nb"\n2,c\nsoon,c', "a.csv", "'soon' in row 5"),
        (b"PK\x03\x04\x14\0\0\0\x08\0", "a.csv", "not UTF-8 text"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "a.csv.gz", "Cannot read"),
        (CLEAN, "a.xlsx", "Cannot read"),
        (CLEAN, "a.parquet", "Cannot read"),
        (CLEAN, "a.rds", "Cannot read"),
        (CLEAN, "a.pkl", "Save the table as"),
    ],
)
def test_a_broken_file_raises(write_file, content, name, message):
    with pytest.raises(BayesformError, match=message):
        read_columns(write_file(content, name))


def test_a_path_is_only_a_path(write_file, tmp_path):
    assert (
        list_values(read_columns(write_file(gzip.compress(CLEAN.encode(), mtime=0), "a [1]*.CSV.GZ")))
        == EXPECTED
    )
    with pytest.raises(BayesformError, match="no data file"):
        read_columns(tmp_path / "*.GZ")


def test_every_name_is_kept_and_rows_are_line_numbers(write_file):
    frame = read_table(write_file("Title\n\ny;g;other\n1,5;a;x\n\n2,5;b;z\n"))
    assert list(frame.columns) == ["y", "g", "other"]
    assert frame["y"].to_dict() == {4: 1.5, 6: 2.5}
    assert list(read_table(write_file("Y,G\n1,y\n2,n"), used=["y", "g"]).columns) == ["y", "g"]


def test_a_used_column_determines_the_decimal_separator(write_file):
    path = write_file("y;g\n1.200;0,5\n950;2\n")
    assert list_values(read_columns(path)) == {"y": [1200, 950], "g": [0.5, 2]}
    with pytest.raises(BayesformError, match="'1.200' in row 2"):
        read_columns(path, ["y"])
    assert list_values(read_columns(write_file("y\n1,5\n2\n"), ["y"])) == {"y": [1.5, 2]}


def test_one_column_may_contain_spaces(write_file):
    assert list_values(read_columns(write_file("g\nNew York\nRome\n"), ["g"])) == {"g": ["New York", "Rome"]}


def test_numeric_cells_of_a_sheet_ignore_the_decimal_comma_of_its_text(write_workbook):
    path = write_workbook(Data=[["y", "g"], [1.125, "0,5"], ["2.250", 1.375]])
    assert list_values(read_columns(path)) == {"y": [1.125, 2250], "g": [0.5, 1.375]}


def test_values_beyond_the_first_block_are_checked(write_file):
    rows = "y,g\n" + "1,7\n" * 300_000
    assert list_values(read_columns(write_file(rows + " 2.5,NA,,\n")).tail(1)) == {"y": [2.5], "g": [None]}
    for last_row, message in (
        ("1,007", "'007' in row 300002"),
        ("1,2,3", "Row 300002 has 3"),
        ("0x1F,2", "0x1F"),
    ):
        with pytest.raises(BayesformError, match=message):
            read_columns(write_file(rows + last_row))
    assert len(read_columns(write_file(f"y,g,z\n1,a,{'x' * 3_000_000}\n2,b,c"))) == 2


def test_na_among_codes_is_a_level_unless_r_left_it_unquoted(write_file):
    assert list_values(read_columns(write_file("y,g\nNA,NA\n2,NO\n3,EU"))) == {
        "y": [None, 2, 3],
        "g": ["NA", "NO", "EU"],
    }
    assert list_values(read_columns(write_file('"y","g"\n1,NA\n2,"NA"\n3,"EU"')))["g"] == [None, "NA", "EU"]


@pytest.mark.parametrize(
    "levels",
    [
        ["007", "7", "12"],
        ["NA", "NO", "EU"],
        ["None", "1", "2"],
        ["TRUE", "FALSE", "maybe"],
        ["1.0", "2.0", "2.5"],
        ["1.1", "1.10", "1e5"],
        ["0,5", "1", "1,5"],
        ["2024-01-05 00:00:00", "2024-01-05 10:30:00"],
        ["13/01/2024", "25/02/2024"],
    ],
)
def test_one_new_row_reads_as_it_did_in_training(write_file, levels):
    def read_labels(values):
        return list(
            read_columns(write_file("y;g\n" + "".join(f"1;{value}\n" for value in values)), text=["g"])["g"]
        )

    trained = read_labels(levels)
    assert len(set(trained)) == len(levels)
    assert [read_labels([level])[0] for level in levels] == trained


@pytest.mark.parametrize(
    "date_format", ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y", "%Y-%m-%d", "%Y/%m/%d"]
)
def test_dates_are_ordered_iso_levels(write_file, date_format):
    days = [date(2024, 2, 1), date(2023, 12, 25)]
    levels = read_columns(write_file("y,g\n" + "".join(f"1,{day:{date_format}}\n" for day in days)))["g"].cat
    assert levels.ordered
    assert list(levels.categories) == ["2023-12-25", "2024-02-01"]


@pytest.mark.parametrize("seed", range(12))
def test_what_pandas_writes_is_read_back_exactly(tmp_path, seed):
    rng = np.random.default_rng(seed)
    levels = ["a, b", 'say "c"', "d;e", "two\nlines", "#f", "None", "é|ü", "g\th"]
    frame = pd.DataFrame(
        {"y": rng.normal(size=30) * 10.0 ** rng.integers(-8, 9), "g": rng.choice(levels, 30)}
    )
    frame.loc[rng.integers(30), "y"] = np.nan
    style = {"sep": ",;\t|"[seed % 4], "decimal": ".,"[seed % 3 == 1], "index": seed > 5}
    frame.to_csv(tmp_path / "a.csv", **style)
    assert list_values(read_columns(tmp_path / "a.csv")) == list_values(frame)
    assert list_values(read_table(tmp_path / "a.csv")[["y", "g"]]) == list_values(frame)


def test_a_sheet_is_found_by_its_columns_and_indexed_by_row(write_workbook):
    rows = [
        ["Claims"],
        [],
        [None, "y", "g", "day"],
        [None, 1.234, "007", date(2024, 1, 5)],
        [],
        [None, "2", 12],
    ]
    path = write_workbook(Notes=[["Read me"]], Data=rows)
    for options in ({}, {"decimal": ","}, {"sheet": "Data"}, {"sheet": 3}):
        frame = read_columns(path, ["y", "g", "day"], text=["g"], **options)
        assert list_values(frame) == {"y": [1.234, 2], "g": ["007", "12"], "day": ["2024-01-05", None]}
        assert list(frame.index) == [4, 6]


def test_a_merged_label_fills_its_rows(tmp_path):
    index = pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)], names=["g", "n"])
    pd.DataFrame({"y": [1, 2, 3]}, index=index).to_excel(tmp_path / "a.xlsx", merge_cells=True)
    assert list_values(read_columns(tmp_path / "a.xlsx")) == {"y": [1, 2, 3], "g": ["a", "a", "b"]}


def test_two_sheets_that_fit_need_a_choice(write_workbook):
    path = write_workbook(**{"2023": [["y", "g"], [1, "a"]], "2024": [["y", "g"], [2, "b"]]})
    with pytest.raises(BayesformError, match="sheet: to one of 2023, 2024"):
        read_columns(path)
    with pytest.raises(BayesformError, match="Unknown sheet"):
        read_columns(path, sheet="2025")
    assert list_values(read_columns(path, sheet=2024)) == {"y": [2], "g": ["b"]}


def test_frames_and_parquet(tmp_path):
    columns = {"unused": [[1], [2], []], **EXPECTED}
    polars = pl.DataFrame(columns).with_columns(pl.col("g").cast(pl.Categorical))
    polars.write_parquet(tmp_path / "a.parquet")
    for source in (columns, polars, polars.lazy(), pa.table(columns), tmp_path / "a.parquet"):
        assert list_values(read_columns(source)) == EXPECTED
        assert list(read_table(source, used=["absent"]).columns) == list(columns)
    with pytest.raises(BayesformError, match="not list"):
        read_table([1, 2])


def test_a_polars_enum_keeps_its_order():
    frame = pl.DataFrame({"g": pl.Series(["high", "low"], dtype=pl.Enum(["low", "high"]))})
    assert list(read_columns(frame, ["g"])["g"].cat.categories) == ["low", "high"]


def test_a_pandas_frame_keeps_its_index_and_content():
    frame = pd.DataFrame({" y": ["1", "2"], "g": [" a", "NA"]}, index=["p", "p"])
    before = frame.copy()
    result = read_columns(frame)
    assert list(result.index) == ["p", "p"]
    assert list_values(result) == {"y": [1, 2], "g": ["a", "NA"]}
    pd.testing.assert_frame_equal(frame, before)


def test_r_frame():
    frame = read_columns(FIXTURES / "kinds.rds", ["y", "n", "g", "size", "flag", "day", "time", "scaled"])
    assert list_values(frame) == {
        "y": [1.5, None, 3],
        "n": [1, None, 3],
        "g": ["NA", None, "Köln"],
        "size": ["low", "high", None],
        "flag": [1, None, 0],
        "day": ["2024-01-05", None, "1969-12-31"],
        "time": ["2024-01-05T10:30:00", None, "2024-07-01"],
        "scaled": [-1, 0, 1],
    }
    assert list(frame["size"].cat.categories) == ["low", "high"]
    for name, message in (("nested", "holds lists"), ("matrix", "holds lists"), ("twice", "2 columns")):
        with pytest.raises(BayesformError, match=message):
            read_columns(FIXTURES / "kinds.rds", [name])


def test_r_workspace():
    with pytest.raises(BayesformError, match="sheet: to one of first, second"):
        read_columns(FIXTURES / "two.rda")
    assert list_values(read_columns(FIXTURES / "two.rda", sheet="second")) == {"y": [2], "g": ["b"]}


@pytest.mark.parametrize(
    "options", [{"separator": ";;"}, {"encoding": "zip"}, {"decimal": ",", "thousands": ","}, {"sep": ";"}]
)
def test_bad_options(options):
    with pytest.raises(ValidationError):
        ReadOptions(**options)


def test_options_import_nothing_heavy():
    code = "import sys, bayesform.data.options; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=FIXTURES.parents[1]).returncode == 0
