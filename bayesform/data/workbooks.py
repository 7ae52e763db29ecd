"""Sheets of Excel and OpenDocument workbooks."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from bayesform.data.grid import HEAD_ROWS, Grid, Row, count_known_names, find_header, get_extent, get_max_keys
from bayesform.data.levels import format_level
from bayesform.data.options import ReadOptions
from bayesform.errors import (
    DataError,
    build_unknown_error,
    format_list,
)

if TYPE_CHECKING:
    from python_calamine import CalamineWorkbook

type SheetValues = list[list[object]]


def read_workbook(path: Path, options: ReadOptions, used: Collection[str] | None) -> Grid:
    """The table on the specified sheet, or on the sheet that has the used columns."""
    from python_calamine import CalamineWorkbook

    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        values = _load_sheet(book, _find_sheet(book, options, used), path.suffix.lower() != ".ods")
    names, first_index = find_header(_format_head(values, options), options, used)
    columns = list(zip(*values[first_index:], strict=True))[: len(names)]
    if not columns:
        raise DataError("The file has a header but no rows of data.")
    return Grid(
        names,
        [pa.array(list(map(_format_cell, cells)), pa.large_string()) for cells in columns],
        np.arange(first_index, len(values)) + 1,
        numeric_masks={
            index: np.array([isinstance(cell, float) for cell in cells])
            for index, cells in enumerate(columns)
        },
    )


def select_sheet(sheet: str | int, names: list[str]) -> str:
    """The name that `sheet` refers to. A sheet named 2024 takes precedence over that position."""
    if str(sheet) in names:
        return str(sheet)
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise build_unknown_error("sheet", sheet, names)


def _find_sheet(book: CalamineWorkbook, options: ReadOptions, used: Collection[str] | None) -> str:
    from python_calamine import SheetVisibleEnum

    if options.sheet is not None and not options.is_inherited("sheet"):
        return select_sheet(options.sheet, book.sheet_names)
    names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
    if len(names) == 1:
        return names[0]
    scores = {}
    for name in names:
        head = _format_head(_load_sheet(book, name, False, (options.skip or 0) + HEAD_ROWS), options)
        if any(get_extent(row.cells) for row in head):
            scores[name] = max(count_known_names(row.cells, used) for row in head)
    best = get_max_keys(scores) or names[:1]
    if len(best) == 1:
        return best[0]
    if options.sheet is not None and (inherited := select_sheet(options.sheet, book.sheet_names)) in best:
        return inherited
    raise DataError(f"The workbook has several sheets. Set sheet: to one of {format_list(best)}.")


def _load_sheet(
    book: CalamineWorkbook, name: str, has_merges: bool, max_rows: int | None = None
) -> SheetValues:
    sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    values: SheetValues = list(map(list, sheet.to_python(skip_empty_area=False, nrows=max_rows)))
    # A label merged down several rows belongs to each of them.
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if has_merges else ():
        for row in values[top + 1 : bottom + 1]:
            if left == right < len(row):
                row[left] = values[top][left]
    return values


def _format_head(values: SheetValues, options: ReadOptions) -> list[Row]:
    head = values[: (options.skip or 0) + HEAD_ROWS]
    return [Row(number, list(map(_format_cell, row))) for number, row in enumerate(head, 1)]


def _format_cell(cell: object) -> str:
    return cell if isinstance(cell, str) else format_level(cell)
