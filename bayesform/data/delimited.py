"""Delimited text, parsed by Arrow's CSV reader."""

import codecs
import json
import mmap
import re
from collections import Counter
from collections.abc import Collection
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bayesform.data.grid import (
    HEAD_ROWS,
    Grid,
    Row,
    count_known_names,
    find_header,
    get_extent,
    get_max_keys,
)
from bayesform.data.options import ReadOptions
from bayesform.data.text import Cells, convert_to_mask, match_cells, trim_cells
from bayesform.errors import DataError

COMPRESSION = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
SEPARATORS = ",;\t| "
NO_SEPARATOR = "\x1f"
MAX_TRAILING_SEPARATORS = 100
MIN_BLOCK_BYTES = 1 << 20
QUOTED = rb'"[^"]*+(?:""[^"]*+)*+"'
WHITESPACE_FIELD = re.compile(QUOTED + rb"\S*|\S+")
LINE = re.compile(rb"[^\n]*\n|[^\n]+")


def read_delimited(path: Path, options: ReadOptions, used: Collection[str] | None) -> Grid:
    """The table in a CSV, TSV or whitespace-separated file."""
    content = _read_utf8(path, options)
    lines = [line[0] for line in islice(LINE.finditer(content), (options.skip or 0) + HEAD_ROWS)]
    separator, head = _select_separator(lines, options, used)
    names, first_index = find_header(head, options, used)
    rows = [row.cells for row in head[first_index:] if get_extent(row.cells)]
    if not rows:
        raise DataError("The file has a header but no rows of data.")
    first_line = head[first_index].number
    # R quotes all text, so its bare NA is missing.
    header_line = lines[head[first_index - 1].number - 1].strip() if first_index else b""
    is_quoted = bool(re.fullmatch(rb'(?:"[^"]*"[^"]?)+', header_line))
    if _has_row_names(names, rows, separator, is_quoted):
        names = ["", *names]
    offset = sum(map(len, lines[: first_line - 1]))
    width = max(len(names), *map(len, rows[:5]))
    marks_missing = is_quoted and content.find(b'"', offset) >= 0
    columns, row_numbers = _parse_rows(content, offset, first_line, separator, width, marks_missing)
    short_rows = None
    if separator == " " and columns[len(names) - 1].null_count:
        unmarked, _ = _parse_rows(content, offset, first_line, separator, width, False)
        short_rows = row_numbers[convert_to_mask(pc.is_null(unmarked[len(names) - 1]))]
    _check_row_lengths(names, columns, row_numbers, separator)
    _check_alignment(names, columns, rows, used)
    columns = columns[: len(names)]
    return Grid(names, columns, row_numbers, separator if len(names) > 1 else None, short_rows=short_rows)


def _read_utf8(path: Path, options: ReadOptions) -> bytes | mmap.mmap:
    """The file as UTF-8, with each line ended by LF."""
    compression = COMPRESSION.get(path.suffix.lower())
    if not (compression or options.encoding) and path.stat().st_size > MIN_BLOCK_BYTES:
        with path.open("rb") as file:
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        # A large ASCII file that needs no conversion is parsed in place, without a copy.
        if np.frombuffer(mapped, np.int8).min() > 0 and mapped.find(b"\r") < 0 and mapped[-1:] != b"\x1a":
            return mapped
    content = path.read_bytes()
    if compression:
        content = pa.input_stream(pa.py_buffer(content), compression=compression).read()
    encoding: str = json.detect_encoding(content)  # Reads the byte-order mark.
    is_overridden = options.is_inherited("encoding") and (
        encoding != "utf-8" or content.decode(errors="ignore").encode() == content
    )
    if options.encoding and not is_overridden:
        encoding = options.encoding
    if encoding != "utf-8" or not content.isascii():
        # Undecodable bytes matter only if a used column has them.
        content = content.decode(encoding, errors="replace").encode().removeprefix(codecs.BOM_UTF8)
    if content[:100].count(b"\0") > 2:
        raise DataError(
            "This is not UTF-8 text. Give the file its format's extension, such as .xlsx, or set encoding:."
        )
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content.removesuffix(b"\x1a")


def _select_separator(
    lines: list[bytes], options: ReadOptions, used: Collection[str] | None
) -> tuple[str, list[Row]]:
    """The separator that yields the most expected names, then the most rows of one width; and those rows."""
    content = b"".join(lines)
    if not content.strip():
        raise DataError("The file is empty.")
    candidates = [separator for separator in SEPARATORS if separator.encode() in content]
    if options.separator:
        candidates = [options.separator, *(candidates if options.is_inherited("separator") else ())]
    elif candidates in ([], [" "]) or (used and re.fullmatch(rb"[^\n,;\t|]+(?:\n[-+\d.]*,?\d*)+", content)):
        # Perhaps one column, with spaces or decimal commas in its cells.
        candidates = [NO_SEPARATOR, *candidates]
    heads = {separator: _parse_head(lines, separator) for separator in dict.fromkeys(candidates)}
    if len(heads) == 1:
        return heads.popitem()
    best = get_max_keys(
        {separator: _score_separator(separator, head, options, used) for separator, head in heads.items()}
    )
    if len(best) > 1 and options.separator not in best and best[0] != NO_SEPARATOR:
        raise DataError(
            f"The cells could be separated by {' or '.join(map(repr, best))}. Set separator: to one of them."
        )
    return best[0], heads[best[0]]


def _score_separator(
    separator: str, head: list[Row], options: ReadOptions, used: Collection[str] | None
) -> tuple[int, ...]:
    rows = [row.cells for row in head if get_extent(row.cells)] or [[]]
    known_counts = [count_known_names(cells, used) for cells in rows]
    widths = Counter(len(cells) for cells in rows)
    if max(known_counts):
        width = len(rows[int(np.argmax(known_counts))])
    else:
        width = len(options.columns) if options.columns else max(widths, key=lambda n: (n > 1, widths[n]))
    row_count = widths[width] if width > 1 or max(known_counts) or options.columns else 0
    # Spaces also occur within cells, so they separate only where no other character does as well.
    if separator == " " and 2 * (widths[width] + widths[width + 1]) <= len(rows):
        return (-1,)
    is_plausible = 2 * row_count > len(rows)
    return max(known_counts), is_plausible, separator != " ", row_count


def _parse_head(lines: list[bytes], separator: str) -> list[Row]:
    content = _normalize_spacing(b"".join(lines), separator)
    width = max(line.count(separator.encode()) for line in content.split(b"\n")) + 1
    columns = _parse_cells(pa.py_buffer(content), separator, width, 1)
    rows, number = [], 1
    for padded in zip(*(cells.to_pylist() for cells in columns), strict=True):
        cells = [cell for cell in padded if cell is not None]
        rows.append(Row(number, cells if any(cells) else []))
        number += 1 + "".join(cells).count("\n")
    return rows


def _normalize_spacing(content: bytes, separator: str) -> bytes:
    """Reduce whitespace separators to one space, and remove padding before an opening quote."""
    if separator == " ":
        fields = (
            WHITESPACE_FIELD.findall(line) if b'"' in line else line.split() for line in content.split(b"\n")
        )
        return b"\n".join(map(b" ".join, fields))
    if b'"' in content and b' "' in content:
        return re.sub(rb"(?m)(^|%b) *(%b)" % (re.escape(separator.encode()), QUOTED), rb"\1\2", content)
    return content


def _parse_cells(
    buffer: pa.Buffer,
    separator: str,
    width: int,
    first_line: int,
    marks_missing: bool = False,
    block_bytes: int | None = None,
) -> list[Cells]:
    """At least `width` columns of text, in which the cells that a short row lacks are null."""
    long_rows: list[pyarrow.csv.InvalidRow] = []

    def record_long_row(row: pyarrow.csv.InvalidRow) -> str:
        long_rows.append(row)
        return "error"

    try:
        return pyarrow.csv.read_csv(
            pa.BufferReader(buffer),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(width))),
                use_threads=False,
                block_size=block_bytes or MIN_BLOCK_BYTES,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                pad_short_rows=True,
                invalid_row_handler=record_long_row,
            ),
            pyarrow.csv.ConvertOptions(
                default_column_type=pa.string(),
                check_utf8=False,
                null_values=["NA"],
                strings_can_be_null=marks_missing,
                quoted_strings_can_be_null=False,
            ),
        ).columns
    except pa.ArrowInvalid:
        if long_rows and long_rows[0].actual_columns > 2 * width + MAX_TRAILING_SEPARATORS:
            raise _build_long_row_error(
                first_line + long_rows[0].number - 1, long_rows[0].actual_columns, width, separator
            ) from None
        if long_rows:  # The caller decides whether the surplus cells are empty.
            width = long_rows[0].actual_columns
        elif block_bytes is None:  # A row spans several blocks.
            block_bytes = min(buffer.size + 1, 2**31 - 1)
        else:
            raise
    return _parse_cells(buffer, separator, width, first_line, marks_missing, block_bytes)


def _parse_rows(
    content: bytes | mmap.mmap, offset: int, first_line: int, separator: str, width: int, marks_missing: bool
) -> tuple[list[Cells], np.ndarray]:
    """The columns of `content[offset:]`, and the line number of each row."""
    has_quotes = content.find(b'"', offset) >= 0
    body = _normalize_spacing(content[offset:], separator) if has_quotes or separator == " " else b""
    buffer = pa.py_buffer(body) if body else pa.py_buffer(content)[offset:]
    columns = _parse_cells(buffer, separator, width, first_line, marks_missing)
    row_numbers = np.arange(first_line, first_line + len(columns[0]))
    if has_quotes and body.count(b"\n") + (not body.endswith(b"\n")) != len(row_numbers):
        line_breaks = np.sum([pc.count_substring(c, "\n").fill_null(0).to_numpy() for c in columns], axis=0)
        row_numbers += np.cumsum(line_breaks) - line_breaks
        lines = body.split(b"\n")
        for index in np.flatnonzero(line_breaks):
            start = row_numbers[index] - first_line
            _check_quotes(lines[start : start + line_breaks[index] + 1], row_numbers[index], separator, width)
    return columns, row_numbers


def _check_quotes(lines: list[bytes], row_number: int, separator: str, width: int) -> None:
    """Raise if a row spans `lines` because of a stray quote, which would swallow the rows after it."""
    escaped = re.escape(separator.encode())
    field = rb'(?:%b *|(?!")[^\n%b]*)' % (QUOTED, escaped)
    are_complete_rows = width > 2 and all(line.count(separator.encode()) == width - 1 for line in lines)
    if are_complete_rows or not re.fullmatch(rb"%b(?:%b%b)*" % (field, escaped, field), b"\n".join(lines)):
        raise DataError(f'Row {row_number} opens a quote (") that its cell does not close. Remove it.')


def _has_row_names(names: list[str], rows: list[list[str]], separator: str, is_quoted: bool) -> bool:
    """Whether the header lacks a cell above the row names, as R's write.table leaves it."""
    if any(len(cells) != len(names) + 1 for cells in rows[:-1] or rows) or not any(c[-1] for c in rows):
        return False
    is_numbered = [cells[0] for cells in rows] == [str(index + 1) for index in range(len(rows))]
    return is_quoted or (is_numbered and separator != ",")


def _build_long_row_error(row_number: int, cell_count: int, width: int, separator: str) -> DataError:
    return DataError(
        f"Row {row_number} has {cell_count} cells, but the header has {width}. "
        f"Quote any cell that contains {separator!r}, or check the header, separator: and skip:."
    )


def _check_row_lengths(
    names: list[str], columns: list[Cells], row_numbers: np.ndarray, separator: str
) -> None:
    if len(columns) == len(names):
        return
    is_filled = np.array([match_cells(trim_cells(cells), ".") for cells in columns[len(names) :]])
    for index in np.flatnonzero(is_filled.any(axis=0))[:1]:
        cell_count = len(names) + int(np.flatnonzero(is_filled[:, index])[-1]) + 1
        raise _build_long_row_error(row_numbers[index], cell_count, len(names), separator)


def _check_alignment(
    names: list[str], columns: list[Cells], rows: list[list[str]], used: Collection[str] | None
) -> None:
    """Raise if no row reaches the last name, since a surplus header cell would shift the names after it."""
    last = get_extent(names) - 1
    if any(get_extent(cells) > last for cells in rows) or match_cells(columns[last], r"\S").any():
        return
    reach = max(map(get_extent, rows))
    is_short = 2 * sum(len(cells) <= last for cells in rows) > len(rows)
    has_unnamed_data = any(
        not names[index] and any(cell.strip() for cells in rows for cell in cells[index : index + 1])
        for index in range(0 if is_short else 1, reach)
    )
    # A used name is not surplus. Without values it is reported as missing, or is a future match's score.
    is_used = [name in (used or ()) for name in names]
    may_be_shifted = is_used != sorted(is_used, reverse=True) and not any(is_used[reach:])
    if has_unnamed_data or (is_short and may_be_shifted):
        raise DataError(
            f"The header has {last + 1} cells ({', '.join(map(repr, names[:12]))}), but no row has more than "
            f"{reach}, so the names may be shifted. Remove the surplus separator or name from the header."
        )
