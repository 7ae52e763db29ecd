"""The grid of text cells that text files and sheets share, and the search for its header."""

import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import median_low
from typing import NamedTuple

import numpy as np

from bayesform.data.levels import NUMBER, PADDING
from bayesform.data.options import ReadOptions
from bayesform.data.text import Cells
from bayesform.errors import DataError, format_list

HEAD_ROWS = 100


class Row(NamedTuple):
    number: int  # The line or row number, from 1.
    cells: list[str]


@dataclass(frozen=True)
class Grid:
    """The cells below a header, as text. `separator` is None for a sheet or a single column.

    `numeric_masks` marks, by column index, the cells that a sheet stores as numbers.
    `short_rows` holds the numbers of the rows that lack a cell in an unknown column.
    """

    names: list[str]
    columns: list[Cells]
    row_numbers: np.ndarray
    separator: str | None = None
    numeric_masks: dict[int, np.ndarray] = field(default_factory=dict)
    short_rows: np.ndarray | None = None

    def select_rows(self, rows: np.ndarray | slice) -> Grid:
        columns = [cells[rows] if isinstance(rows, slice) else cells.take(rows) for cells in self.columns]
        masks = {index: mask[rows] for index, mask in self.numeric_masks.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[rows], numeric_masks=masks)

    def get_row(self, index: int) -> list[str]:
        return [(cells[index].as_py() or "").strip(PADDING) for cells in self.columns]


def normalize_name(name: str, *, ignore_case: bool = True) -> str:
    name = unicodedata.normalize("NFC", name.strip(PADDING))
    return name.casefold() if ignore_case else name


def match_names(
    header: Iterable[object], used: Collection[str] | None, *, ignore_case: bool = True
) -> list[str]:
    """The trimmed header, in which a used name replaces its spelling in another case or Unicode form."""
    used = used or ()
    names = [name if name in used else name.strip(PADDING) for name in map(str, header)]
    if not (absent := set(used).difference(names)):
        return names
    keys = [normalize_name(name, ignore_case=ignore_case) for name in names]
    for used_name in sorted(absent):
        key = normalize_name(used_name, ignore_case=ignore_case)
        spellings = {name for name, other in zip(names, keys, strict=True) if other == key} - set(used)
        if len(spellings) == 1:
            names = [used_name if name in spellings else name for name in names]
    return names


def count_known_names(cells: Sequence[str], names: Collection[str] | None) -> int:
    return len(set(map(normalize_name, cells)).intersection(map(normalize_name, names or ())))


def get_extent(cells: Sequence[str]) -> int:
    """The number of cells up to the last non-empty one."""
    return next((count for count in range(len(cells), 0, -1) if cells[count - 1].strip(PADDING)), 0)


def get_max_keys[Key, Score: (int, tuple[int, ...])](scores: dict[Key, Score]) -> list[Key]:
    return [key for key, score in scores.items() if score == max(scores.values())]


def find_header(head: list[Row], options: ReadOptions, used: Collection[str] | None) -> tuple[list[str], int]:
    """The column names, and the index in `head` of the first row below them."""
    filled = [index for index, row in enumerate(head) if get_extent(row.cells)]
    retained = [index for index in filled if head[index].number > (options.skip or 0)]
    if not filled or not (retained or options.is_inherited("skip")):
        raise DataError("No rows are left after skip." if options.skip else "The file is empty.")
    width = median_low(get_extent(head[index].cells) for index in filled)
    candidates = retained[:1]
    if options.skip is None or options.is_inherited("skip"):
        # Ties go to the first candidate, so an inherited `skip` holds where it finds the header.
        candidates += filled
    expected = {*(options.columns or ()), *(used or ())}
    header_index = max(candidates, key=lambda index: _score_header(head[index].cells, expected, width))
    cells = head[header_index].cells
    if options.columns is None:
        _require_known_names(head[header_index], used)
        return match_names(cells, used), header_index + 1
    if count_known_names(cells, options.columns) == len(set(options.columns)) or (
        options.is_inherited("columns") and used and count_known_names(cells, used) >= min(2, len(used))
    ):
        return match_names(cells, expected), header_index + 1
    return list(options.columns), _find_first_row(head, filled, retained, options)


def _score_header(cells: Sequence[str], expected: Collection[str], width: int) -> tuple[int, bool]:
    """The number of expected names in a row, and whether it spans the table, as a title does not."""
    known_count = count_known_names(cells, expected)
    filled_count = sum(bool(cell.strip(PADDING)) for cell in cells)
    spans_table = filled_count > width / 2 or (width <= 2 and get_extent(cells) >= width)
    # One match may be chance: a level y, or a title.
    if known_count == 1 and not (len(expected) == 1 and spans_table):
        known_count = 0
    return known_count, spans_table


def _require_known_names(header: Row, used: Collection[str] | None) -> None:
    if not used or count_known_names(header.cells, used):
        return
    names = match_names(header.cells, used)
    parts = "".join(letter if letter.isalnum() or letter in "_." else " " for letter in names[0]).split()
    if len(names) == 1 and count_known_names(parts, used) > 1:
        raise DataError(
            f"The header, {names[0][:80]!r}, was read as one column. "
            "Set separator: to the character between the names, and remove any quotes around whole lines."
        )
    if any(map(NUMBER.fullmatch, names)):
        raise DataError(
            f"Row {header.number} ({format_list(names)}) looks like data, and no row names the model's "
            f"columns ({format_list(sorted(used))}). If the file has no header, set columns: to "
            f"its {len(names)} names."
        )


def _find_first_row(head: list[Row], filled: list[int], retained: list[int], options: ReadOptions) -> int:
    """The index of the first data row of a file with no header."""
    assert options.columns is not None

    def get_layout(index: int) -> tuple[bool, ...]:
        cells = head[index].cells
        return tuple(any(map(str.isdigit, cell)) for cell in cells[: get_extent(cells)])

    if options.skip and options.is_inherited("skip"):
        layouts = set(map(get_layout, retained))
        for index in filled[: len(filled) - len(retained)]:
            if not retained or get_layout(index) in layouts:
                raise DataError(
                    f"The training file's skip: {options.skip} would drop row {head[index].number}, which "
                    "looks like data. Set skip: to the number of rows above this file's data."
                )
    extent = max(get_extent(head[index].cells) for index in retained)
    if not extent <= len(options.columns) <= max(len(head[index].cells) for index in retained):
        raise DataError(
            f"columns: gives {len(options.columns)} names, but the file has {extent} columns. Name each one."
        )
    if options.skip is not None:
        return retained[0]
    return max(retained, key=lambda index: not _is_title(head[index].cells))


def _is_title(cells: Sequence[str]) -> bool:
    return get_extent(cells) == 1 and not NUMBER.fullmatch(cells[0].strip().replace(",", "."))
