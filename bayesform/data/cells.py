"""Conversion of a grid's text cells to typed columns. An ambiguous cell is reported, never guessed."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesform.data.grid import Grid
from bayesform.data.levels import BOOLEANS, ISO_DATE
from bayesform.data.numbers import (
    MISSING_NUMBER_MARKERS,
    build_number_pattern,
    cast_numbers,
    find_valid_decimals,
    parse_numbers,
    resolve_decimal,
)
from bayesform.data.options import ReadOptions
from bayesform.data.text import (
    PREVIEW_ROWS,
    Cells,
    convert_to_mask,
    find_match,
    mask_values,
    match_all,
    match_any,
    trim_cells,
)
from bayesform.errors import DataError, format_rows
from bayesform.utils.dates import DATE, parse_dates

REPLACEMENT_CHARACTER = "\ufffd"
ENCODING_HINT = "Set encoding: (cp1252 for Western European Windows), or save the file as UTF-8."
MISSING_MARKERS = ("", "#N/A", "<NA>", "\\N")


def convert_grid(
    grid: Grid, options: ReadOptions, used: Collection[str] | None, text: Collection[str]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The grid as a frame, and the options inferred from its used columns.

    A used column that is not all numbers stays text, since a filter may yet drop its invalid cells.
    """
    _check_name_encoding(grid.names, used)
    index = pd.Index(grid.row_numbers, name="row")
    columns = {
        position: _Column(name, grid.columns[position], index, options, name in text)
        for position, name in enumerate(grid.names)
        if used is None or name in used
    }
    resolved = _resolve_number_format(grid, columns, index, options)
    values: dict[int, np.ndarray | pd.api.extensions.ExtensionArray] = {}
    for position, (name, cells) in enumerate(zip(grid.names, grid.columns, strict=True)):
        if name or match_any(cells, r"\S"):
            converted = columns[position].convert_cells(resolved) if position in columns else cells
            is_numeric = isinstance(converted, np.ndarray)
            values[position] = converted if is_numeric else pd.array(converted, dtype="str")
    frame = pd.DataFrame(values, index=index, copy=False)
    frame.columns = pd.Index([grid.names[position] for position in values])
    date_format = next((column.date_format for column in columns.values() if column.date_format), None)
    # A prediction file with the same separator is taken to share the number format.
    separator = grid.separator if resolved.get_decimal_separator() else None
    inferred = {"separator": separator, "decimal": resolved.decimal, "date_format": date_format}
    return frame, {name: value for name, value in inferred.items() if value and not getattr(options, name)}


def _check_name_encoding(names: list[str], used: Collection[str] | None) -> None:
    if used is None or any(not name.isascii() and name not in names for name in used):
        for name in names:
            if REPLACEMENT_CHARACTER in name:
                raise DataError(f"The column name {name!r} is in another encoding. {ENCODING_HINT}")


def _resolve_number_format(
    grid: Grid, columns: dict[int, _Column], index: pd.Index, options: ReadOptions
) -> ReadOptions:
    """Resolve the decimal separator, and rewrite a sheet's numeric cells with it."""
    numeric = {position: column for position, column in columns.items() if column.may_be_numeric}
    is_untranslated = all(column.numbers is not None for column in numeric.values())
    if is_untranslated and grid.separator != ";" and options.get_decimal_separator() != ",":
        return options
    masks = grid.numeric_masks
    # Only cells that were typed as text, and are not integers, say anything about separators.
    evidence = {
        column.name: pc.if_else(masks[position], None, column.cells) if masks else column.cells
        for position, column in numeric.items()
        if column.numbers is None or column.numbers.dtype.kind == "f"
    }
    options = resolve_decimal(evidence, index, grid.separator, options)
    if options.get_decimal_separator() == ",":
        for position, column in numeric.items() if masks else ():
            column.cells = pc.if_else(
                masks[position], pc.replace_substring(column.cells, ".", ","), column.cells
            )
    return options


class _Column:
    """A used column. `numbers` is its reading in the C locale, if it has one."""

    def __init__(self, name: str, cells: Cells, index: pd.Index, options: ReadOptions, is_text: bool) -> None:
        self.name, self.cells, self.index = name, cells, index
        self.markers = MISSING_MARKERS + (options.get_missing_markers(name) or ())
        self.date_format: str | None = None
        self.numbers: np.ndarray | None = None
        self.may_be_numeric = not is_text and options.get_column_type(name) != "text"
        if not self.may_be_numeric:
            return
        if self.markers == MISSING_MARKERS:
            self.numbers = cast_numbers(cells)
        if self.numbers is not None:
            return
        preview = self._mask_missing(cells.slice(0, PREVIEW_ROWS))
        words = mask_values(preview, MISSING_NUMBER_MARKERS).drop_null()
        self.may_be_numeric = not len(words) or match_any(words, r"(?i)^[^\pL]*\p{Nd}(?:[^\pL]|e)*$|^\W?inf")
        if self.may_be_numeric:
            self.cells = self._mask_missing(cells)
            self.numbers = cast_numbers(mask_values(self.cells, MISSING_NUMBER_MARKERS))

    def _mask_missing(self, cells: Cells) -> Cells:
        return mask_values(trim_cells(cells), self.markers)

    def convert_cells(self, options: ReadOptions) -> np.ndarray | Cells:
        numbers = self.numbers
        is_integer = numbers is not None and numbers.dtype.kind == "i"
        if (
            self.may_be_numeric
            and not is_integer
            and (numbers is None or options.get_decimal_separator() == ",")
        ):
            numbers = parse_numbers(self.cells, self.name, options)
        if numbers is not None:
            if options.get_column_type(self.name) is None:
                self._check_leading_zeros()
            return numbers
        distinct = pc.unique(self.cells)
        labels = self._convert_labels(distinct, options)
        return self.cells if labels.equals(distinct) else labels.take(pc.index_in(self.cells, distinct))

    def _check_leading_zeros(self) -> None:
        integer = "^(?:\\d+|" + "|".join(map(re.escape, MISSING_NUMBER_MARKERS)) + ")$"
        if not match_all(self.cells.slice(0, PREVIEW_ROWS), integer):
            return
        is_padded = pc.and_(pc.starts_with(self.cells, "0"), pc.greater(pc.binary_length(self.cells), 1))
        if pc.any(is_padded).as_py() and match_all(self.cells, integer):
            raise self._build_ambiguity_error(
                self.cells,
                r"^0\d",
                f"a code or a number. For codes, write C({self.name}) or set types: {{{self.name}: text}}; "
                f"for numbers, set types: {{{self.name}: number}}.",
            )

    def _convert_labels(self, distinct: pa.Array, options: ReadOptions) -> pa.Array:
        """The label of each distinct cell."""
        labels = self._mask_missing(distinct)
        if match_any(labels, REPLACEMENT_CHARACTER):
            raise self._build_ambiguity_error(
                labels, REPLACEMENT_CHARACTER, f"text in another encoding. {ENCODING_HINT}"
            )
        masked = mask_values(labels, MISSING_NUMBER_MARKERS)
        words = masked.drop_null()
        if len(words) and (dates := self._convert_dates(words, options)) is not None:
            return dates.take(pc.index_in(masked, words))
        if len(words) and match_all(words, f"^(?:{'|'.join(BOOLEANS)})$"):
            return masked
        if masked.null_count > labels.null_count and options.get_missing_markers(self.name) is None:
            self._check_missing_markers(labels)
        # A factor's level 0,5 is the 0.5 of any other file, unless it could be 1,200.
        decimal = options.get_decimal_separator()
        has_decimal_commas = decimal != "." and match_all(words, build_number_pattern(","))
        if has_decimal_commas and (decimal or "." not in find_valid_decimals(words)):
            return pc.replace_substring(labels, ",", ".")
        return labels

    def _check_missing_markers(self, labels: pa.Array) -> None:
        marker = next(label for label in labels.to_pylist() if label in MISSING_NUMBER_MARKERS)
        # Among codes such as EU and APAC, NA is one more.
        are_codes = match_all(labels, "^[A-Z]{2,5}$") and not match_any(labels, "^(?:YES|MALE|HIGH|NULL)$")
        if marker != "NA" or not are_codes:
            raise self._build_ambiguity_error(
                labels,
                f"^{re.escape(marker)}$",
                f"a level or a missing value. Set na: [{marker!r}] if it is missing, "
                "or na: [] if it is a level.",
            )

    def _convert_dates(self, words: pa.Array, options: ReadOptions) -> pa.Array | None:
        """The words as ISO dates, if they are dates in another format."""
        if options.get_column_type(self.name) == "text":
            return None
        if not options.date_format and not DATE.fullmatch(words[0].as_py()):
            return None
        values = words.to_pylist()
        if not options.date_format and all(map(ISO_DATE.fullmatch, values)):
            return None
        subject = f"Column '{self.name}'"
        parsed = parse_dates(values, options.date_format, subject)
        if parsed is None and options.is_inherited("date_format") and options.date_format:
            parsed = parse_dates(values, None, subject)
        if parsed is None or (all(map(ISO_DATE.fullmatch, values)) and parsed.date_format is None):
            return None
        self.date_format = parsed.date_format
        return pa.array(parsed.dates.astype(str), pa.large_string())

    def _build_ambiguity_error(self, candidates: Cells, pattern: str, readings: str) -> DataError:
        value = candidates[find_match(candidates, pattern)]
        rows = self.index[convert_to_mask(pc.equal(trim_cells(self.cells), value))]
        return DataError(
            f"Column '{self.name}' has {value.as_py()!r} in {format_rows(rows)}, which could be {readings}"
        )
