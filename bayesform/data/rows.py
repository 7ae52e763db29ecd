"""Selection of a grid's data rows: not empty rows, further header rows or footnotes."""

import re
from collections import Counter
from collections.abc import Collection

import numpy as np
import pyarrow.compute as pc

from bayesform.data.grid import Grid, normalize_name
from bayesform.data.numbers import MISSING_NUMBER_MARKERS
from bayesform.data.options import ReadOptions
from bayesform.data.text import PREVIEW_ROWS, convert_to_mask, find_cells_outside, match_cells, trim_cells
from bayesform.errors import DataError

MAX_FOOTNOTES = 20
MAX_HEADER_ROWS = 3
MIN_PROFILE_ROWS = 10
FOOTNOTE = re.compile(r"(?i)# |\* |```|©|\(\d+ rows?\b|(sources?|notes?|quelle):|(generated|exported) ")
NUMERIC_CELL = re.compile(r"\W{0,2}\d[\d\W]*(?:[eE][-+]?\d+)?")
QUALTRICS_METADATA = re.compile(r"""\{["']ImportId["']""")


def select_data_rows(grid: Grid, options: ReadOptions, used: Collection[str] | None) -> Grid:
    is_data = np.ones(len(grid.row_numbers), dtype=bool)
    is_data[_find_empty_rows(grid)] = False
    is_data[_find_repeated_headers(grid, used)] = False
    indices = np.flatnonzero(is_data)
    indices = indices[_count_metadata_rows(grid, indices) :]
    footer_count = _count_footnotes(grid, indices) if options.skip_footer is None else options.skip_footer
    indices = indices[: max(len(indices) - footer_count, 0)]
    if not len(indices):
        raise DataError("The file has a header but no rows of data.")
    is_contiguous = indices[-1] - indices[0] == len(indices) - 1
    grid = grid.select_rows(slice(indices[0], indices[-1] + 1) if is_contiguous else indices)
    if options.skip is None:
        _check_second_header(grid)
    if grid.short_rows is not None:
        for number in np.intersect1d(grid.short_rows, grid.row_numbers)[:1]:
            raise DataError(
                f"Row {number} has fewer cells than the header's {len(grid.names)}. Whitespace cannot mark "
                "an empty cell: write NA for a missing value, and quote a name that contains a space."
            )
    return grid


def _find_empty_rows(grid: Grid) -> np.ndarray:
    # Visible ASCII rules out most rows. A null in the first column is R's NA; elsewhere it pads a short row.
    indices = find_cells_outside(grid.columns[0], "!", "\x7f")
    for cells in grid.columns:
        if len(indices):
            indices = indices[convert_to_mask(pc.equal(trim_cells(cells.take(indices)), ""), null=True)]
    return indices


def _find_repeated_headers(grid: Grid, used: Collection[str] | None) -> np.ndarray:
    """The header rows of stacked files. Raise if one has the used columns in another order."""
    named = [index for index, name in enumerate(grid.names) if name]
    compared = [index for index in named if grid.names[index] in (used or ())]
    compared = compared if len(compared) > 1 else named
    if not compared:
        return np.array([], dtype=int)
    names = [normalize_name(grid.names[index]) for index in compared]
    header = "(?i)^(?:" + "|".join(re.escape(name) for name in map(normalize_name, grid.names) if name) + ")$"
    # Digits sort before letters, so a comparison rules out the cells of a numeric column.
    first = grid.columns[compared[0]]
    indices = find_cells_outside(first, "!", min("A", *names))
    if len(indices):
        candidates = first if len(indices) == len(first) else first.take(indices)
        distinct = pc.unique(candidates)
        spellings = distinct.filter(match_cells(trim_cells(distinct), header))
        indices = indices[convert_to_mask(pc.is_in(candidates, spellings))] if len(spellings) else indices[:0]
    repeats = []
    for index in indices.tolist():
        row = list(map(normalize_name, grid.get_row(index)))
        if [row[column] for column in compared] == names:
            repeats.append(index)
        elif len(names) > 1 and set(names) <= set(row):
            raise DataError(
                f"Row {grid.row_numbers[index]} repeats the header with its columns in another order. "
                "Give the stacked tables the same columns."
            )
    return np.array(repeats, dtype=int)


def _count_metadata_rows(grid: Grid, indices: np.ndarray) -> int:
    """A Qualtrics export has question texts and then import identifiers below its header."""
    for count, index in enumerate(indices[:MAX_HEADER_ROWS], 1):
        if any(map(QUALTRICS_METADATA.match, grid.get_row(index))):
            return count
    return 0


def _count_footnotes(grid: Grid, indices: np.ndarray) -> int:
    """The number of last rows that are a lone cell marked as a note, or prose after an empty row."""
    footnote_count = 0
    for count in range(1, min(len(indices), MAX_FOOTNOTES) if len(grid.columns) > 1 else 0):
        filled = list(filter(None, grid.get_row(indices[-count])))
        if len(filled) != 1:
            break
        is_detached = grid.row_numbers[indices[-count]] - grid.row_numbers[indices[-count - 1]] > 1
        if FOOTNOTE.match(filled[0]) or (is_detached and len(filled[0].split()) > 3):
            footnote_count = count
    return footnote_count


def _check_second_header(grid: Grid) -> None:
    """Raise if the first row is unique text above columns of numbers or of repeated levels."""
    first_row = grid.get_row(0)
    if len(grid.row_numbers) < MIN_PROFILE_ROWS or any(map(NUMERIC_CELL.fullmatch, first_row)):
        return
    outlier_count = 0
    for value, cells in zip(first_row, grid.columns, strict=True):
        if not value or value in MISSING_NUMBER_MARKERS:
            continue
        counts = Counter(filter(None, trim_cells(cells.slice(1, PREVIEW_ROWS)).to_pylist()))
        if value in counts:
            return
        outlier_count += all(map(NUMERIC_CELL.fullmatch, counts)) or 4 * len(counts) <= counts.total()
    if outlier_count > 1 and not any(
        pc.any(pc.equal(cells.slice(1), value)).as_py()
        for value, cells in zip(first_row, grid.columns, strict=True)
        if value
    ):
        raise DataError(
            f"Row {grid.row_numbers[0]} ({', '.join(map(repr, first_row[:4]))}) looks like a second header "
            "row, such as units or question texts. Delete it or, if it is data, set skip: to the number of "
            "rows above the header."
        )
