import csv
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayesform import BayesformError
from bayesform.utils.writing import format_csv, write_atomically, write_table


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (file := tmp_path / "a.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(file, overwrite=True) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert file.read_text() == "old"
    assert list(tmp_path.iterdir()) == [file]


def test_a_file_that_appears_during_the_write_is_kept(tmp_path):
    file = tmp_path / "a.txt"
    with pytest.raises(BayesformError, match="already exists"), write_atomically(file) as temporary:
        temporary.write_text("mine")
        file.write_text("theirs")
    assert file.read_text() == "theirs"


def test_a_private_file_stays_private(tmp_path):
    (file := tmp_path / "a.txt").touch(0o600)
    with write_atomically(file, overwrite=True) as temporary:
        temporary.write_text("new")
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize(("name", "cause"), [(".", "is a directory"), ("file/inner.txt", "Cannot write")])
def test_a_bad_path_is_rejected_on_entry(tmp_path, name, cause):
    (tmp_path / "file").touch()
    with pytest.raises(BayesformError, match=cause):
        write_atomically(tmp_path / name, overwrite=True).__enter__()


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    table = pd.DataFrame(
        {"=head": [-1.5, 2.0], "level": pd.Categorical(["-2+3", "-4"])},
        pd.Index(["@SUM(A1)", "é"], name="+x"),
    )
    write_table(table, tmp_path / "t.csv")
    lines = (tmp_path / "t.csv").read_text("utf-8-sig").splitlines()
    assert lines == ["'+x,'=head,level", "'@SUM(A1),-1.5,'-2+3", "é,2.0,-4"]


@given(st.lists(st.text('=+-@\t\r\n ,"aé1', min_size=1), min_size=1, max_size=4))
def test_any_text_survives_and_none_starts_a_formula(texts):
    _, *lines = csv.reader(io.StringIO(format_csv(pd.DataFrame({"text": texts})), newline=""))
    cells = [cell for (cell,) in lines]
    assert [cell.removeprefix("'") for cell in cells] == texts
    assert not any(cell.lstrip(" ").startswith(("=", "@", "+a", "-a")) for cell in cells)
