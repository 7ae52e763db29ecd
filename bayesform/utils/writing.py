"""Atomic file writes that replace a file only on request."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from bayesform.errors import StorageError, format_option
from bayesform.utils.arguments import convert_to_path, validate_flag

if TYPE_CHECKING:
    import pandas as pd

type PathArgument = str | os.PathLike[str]

PARTIAL_PREFIX = ".bayesform-partial-"
SPREADSHEET_FORMULA = re.compile(r"[\t\r]|\s*[=@]|\s*[+-](?![0-9.]*$)")
SHEET_TITLE_SYMBOLS = re.compile(r"[\\/*?:\[\]'\x00-\x1f]")
OTHER_TABLE_FORMATS = (".xlsx", ".xls", ".ods", ".rds", ".rda", ".json", ".feather")


def build_write_error(path: Path, error: OSError) -> StorageError:
    return StorageError(
        f"Cannot write {path}: {error.strerror or error}. Choose a writable path with free space."
    )


def _build_exists_error(path: Path) -> StorageError:
    return StorageError(
        f"{path} already exists. Choose another name, or replace it with {format_option('overwrite', True)}."
    )


@contextmanager
def write_atomically(path: PathArgument, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield an empty file that becomes `path` if the block succeeds. An invalid `path` raises on entry."""
    target = convert_to_path(path, "The file to write")
    validate_flag(overwrite, "overwrite")
    temporary = target.parent / f"{PARTIAL_PREFIX}{secrets.token_hex(6)}{target.suffix}"
    try:
        if target.exists() and not target.is_file():
            raise StorageError(f"{target} is a directory or a device. Give the name of a file.")
        if os.path.lexists(target) and not overwrite:
            raise _build_exists_error(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, temporary)  # A private file stays private.
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        if overwrite:
            temporary.replace(target)
        else:
            _publish_new(temporary, target)
    except OSError as error:
        raise build_write_error(target, error) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def _publish_new(temporary: Path, target: Path) -> None:
    """A link, unlike a rename, fails if another process took the name meanwhile."""
    try:
        target.hardlink_to(temporary)
    except OSError:
        if os.path.lexists(target):
            raise _build_exists_error(target) from None
        temporary.replace(target)  # This file system has no links.


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and SPREADSHEET_FORMULA.match(cell) else cell


def move_index_to_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """An index that only counts the rows from 0 is left out."""
    import pandas as pd

    is_default_index = frame.index.names == [None] and frame.index.equals(pd.RangeIndex(len(frame)))
    names = ["row" if name is None else name for name in frame.index.names]
    return frame.rename_axis(names).reset_index(drop=is_default_index, allow_duplicates=True)


def format_csv(frame: pd.DataFrame, separator: str = ",") -> str:
    """Text that a spreadsheet would run as a formula gains a leading apostrophe."""
    flat = move_index_to_columns(frame).rename(columns=_escape_formula)
    for position, dtype in enumerate(flat.dtypes):
        if dtype.kind not in "biufM":
            flat.isetitem(position, flat.iloc[:, position].astype(object).map(_escape_formula).to_numpy())
    return flat.to_csv(index=False, sep=separator, lineterminator="\r\n")


def write_table(frame: pd.DataFrame, path: PathArgument, *, overwrite: bool = False) -> None:
    """CSV, or TSV or Parquet if the name says so."""
    suffix = convert_to_path(path, "The file to write").suffix.lower()
    if suffix in OTHER_TABLE_FORMATS:
        raise StorageError(f"Cannot write {suffix} files. End the name in .csv, .tsv or .parquet.")
    with write_atomically(path, overwrite=overwrite) as temporary:
        if suffix == ".parquet":
            frame.to_parquet(temporary)
        else:
            temporary.write_bytes(encode_spreadsheet(frame, "\t" if suffix == ".tsv" else ","))


def encode_spreadsheet(frame: pd.DataFrame, separator: str = ",") -> bytes:
    """Excel reads non-ASCII text correctly only after a byte-order mark."""
    text = format_csv(frame, separator)
    return text.encode("ascii" if text.isascii() else "utf-8-sig")


def encode_workbook(sheets: Iterable[tuple[str, pd.DataFrame]]) -> bytes:
    """An xlsx file in which text stays text: `007` is no number, and `=A1` no formula."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
    from openpyxl.styles import Font

    workbook, content = Workbook(), BytesIO()
    workbook.remove(workbook.worksheets[0])
    for name, frame in sheets:
        # openpyxl appends a number to a repeated title, so 3 of the 31 characters stay free.
        sheet, flat = (
            workbook.create_sheet(SHEET_TITLE_SYMBOLS.sub("_", name)[:28]),
            move_index_to_columns(frame),
        )
        for row, values in enumerate([tuple(flat.columns), *flat.itertuples(index=False, name=None)], 1):
            for column, value in enumerate(values, 1):
                if isinstance(value, str):
                    cell = sheet.cell(row, column, ILLEGAL_CHARACTERS_RE.sub("\ufffd", value))
                    cell.data_type, cell.number_format = "s", "@"
                else:
                    sheet.cell(row, column, value)
        for position, header in enumerate(sheet[1]):
            header.font, cells = Font(bold=True), flat.iloc[:, position]
            length = 0 if cells.dtype.kind in "biuf" else max(map(len, map(str, cells)), default=0)
            sheet.column_dimensions[header.column_letter].width = min(
                max(length, len(header.value), 10) + 2, 120
            )
        sheet.freeze_panes = "A2"
    workbook.save(content)
    return content.getvalue()
