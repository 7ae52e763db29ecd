"""Parsing of numbers with locale-specific separators, and errors for columns that are mostly numbers."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesform.data.options import PredictionOptions, ReadOptions
from bayesform.data.text import (
    PREVIEW_ROWS,
    Cells,
    find_match,
    mask_values,
    match_all,
    match_any,
    match_cells,
    may_contain_letters,
)
from bayesform.errors import DataError, format_rows

# Among numbers these can only mean "missing". None and - are absent because they often mean zero.
MISSING_NUMBER_MARKERS = (
    "NA", "N/A", "n/a", "na", "NaN", "nan", "NAN", "NULL", "null", "<NA>", "\\N", "#N/A", ".",
)  # fmt: skip
CURRENCY = "[$£€¥₹]"
SPACES = " \u00a0\u202f\u2009"
APOSTROPHES = "'\u2019"
THOUSANDS_BY_DECIMAL = {".": ",", ",": "."}
DECIMAL_BY_SEPARATOR = {",": ".", ";": ","}
AFFIX = rf"[-+()%\x{{2212}}{CURRENCY[1:-1]}{SPACES}]*"
# Anything that a user would read as one number, whether or not it can be parsed.
NUMBER_LIKE = (
    rf"^[-+(\x{{2212}}]?(?:[A-Z]{{0,2}}{CURRENCY})?[{SPACES}]*[-+(]?"
    rf"(?:[.,]?\d+|\d+(?:[.,{SPACES}{APOSTROPHES}]\d{{2,3}})*[.,]\d*|\d{{1,3}}(?:[{SPACES}{APOSTROPHES}]\d{{3}})+)"
    rf"(?:[eE][-+]?\d+)?[{SPACES}]*(?:%|{CURRENCY})?[-)]?$"
)
WITH_UNIT = r"^-?\d[\d.,]* ?[\pL°/]{1,8}$|^(?:USD|EUR|GBP|CHF|AUD|CAD|JPY) ?-?\d[\d.,]*$"
BAND = (
    r"(?i)^(?:\d+ ?(?:\+|plus|(?:or|and) \w+|(?:-|\x{2013}|to) ?\d+)"
    r"|(?:[<>]=?|[≤≥]|\w+ than|over|under) ?\d+)$"
)
MAX_BANDS = 20  # "36 months" and "60 months" are levels; more such values than this are measurements.


def build_number_pattern(decimal: str, thousands: str = "") -> str:
    """The pattern of a number with these separators. Spaces and apostrophes may always group digits."""
    group = f"[{SPACES}{APOSTROPHES}{thousands}]"
    integer = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}})"
    return rf"^[-+]?(?:(?:{integer}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))$"


def find_valid_decimals(cells: Cells) -> list[str]:
    """The decimal separators under which every cell is a number."""
    pairs = THOUSANDS_BY_DECIMAL.items()
    return [decimal for decimal, other in pairs if match_all(cells, build_number_pattern(decimal, other))]


def _shows_decimal(cells: Cells, decimal: str) -> bool:
    """Whether a cell is a number only if `decimal` is the decimal separator."""
    point, group = f"[{decimal}]", f"[{THOUSANDS_BY_DECIMAL[decimal]}]"
    forms = (
        rf"\d*{point}(?:\d\d?|\d{{4,}})|(?:0?|\d{{4,}}){point}\d{{3}}|\d{{1,3}}(?:{group}\d{{3}}){{2,}}"
        rf"|\d{{1,3}}(?:(?:{group}|[{SPACES}{APOSTROPHES}])\d{{3}})+{point}\d+"
    )
    return match_any(cells, rf"^{AFFIX}(?:{forms})(?:[eE][-+]?\d+)?{AFFIX}$")


def resolve_decimal[Options: ReadOptions](
    columns: Mapping[str, Cells], index: pd.Index, separator: str | None, options: Options
) -> Options:
    """`options` with the decimal separator that the used numeric `columns` show, if the user gave none.

    A value such as 1.200 has two readings. Raise if the other values and `separator` suggest both.
    """
    inherited = options.get_decimal_separator()
    if inherited and not options.is_inherited("decimal"):
        return options
    shown = [mark for mark in ".," if any(_shows_decimal(cells, mark) for cells in columns.values())]
    conventional = DECIMAL_BY_SEPARATOR.get(separator or "")
    if inherited and isinstance(options, PredictionOptions):
        is_same_format = separator == options.training_separator or inherited == conventional
        if shown == [inherited] or (not shown and (is_same_format or (options.thousands and not separator))):
            return options
        options = options.model_copy(update={"decimal": None, "thousands": None})
    if (shown == [","] and separator != ",") or (shown == ["."] and separator == ";"):
        return options.model_copy(update={"decimal": shown[0]})
    # 1,200 needs no check here: parse_numbers never guesses it.
    if "," in shown or (not shown and "," in (inherited, conventional)):
        for name, cells in columns.items():
            row = find_match(cells, rf"^{AFFIX}[1-9]\d{{0,2}}\.\d{{3}}{AFFIX}$")
            if row is not None and not any(_shows_decimal(cells, mark) for mark in ".,"):
                reason = " The training data have decimal commas." if inherited == "," else ""
                raise DataError(
                    f"Column '{name}' has {cells[row].as_py()!r} in row {index[row]}, which could be a "
                    f"fraction or an integer.{reason} Set decimal: '.' or, if points group digits, "
                    "thousands: '.'."
                )
    return options


def parse_numbers(cells: Cells, name: str, options: ReadOptions) -> np.ndarray | None:
    """Trimmed cells as numbers; None unless they have exactly one reading."""
    cells = mask_values(cells, MISSING_NUMBER_MARKERS)
    if options.get_decimal_separator() != "," and (numbers := cast_numbers(cells)) is not None:
        return numbers
    if not match_any(cells.drop_null().slice(0, PREVIEW_ROWS), r"\p{Nd}"):
        return cast_numbers(cells)
    if match_any(cells, "[\uff10-\uff19]"):  # Full-width digits, as East Asian keyboards type them.
        cells = pc.utf8_normalize(cells, "NFKC")
    # A currency sign is ignored only if every cell has the same one.
    is_declared = options.get_column_type(name) == "number"
    if is_declared or any(match_all(cells, re.escape(sign)) for sign in CURRENCY[1:-1]):
        cells = pc.replace_substring_regex(cells, f"[{SPACES}]*{CURRENCY}[{SPACES}]*", "", max_replacements=1)
    is_percentage = is_declared and match_all(cells, "%$")
    if is_percentage:
        cells = pc.utf8_rtrim(cells, "%" + SPACES)
    numbers = _parse_formatted(cells, options)
    return numbers / 100 if is_percentage and numbers is not None else numbers


def _parse_formatted(cells: Cells, options: ReadOptions) -> np.ndarray | None:
    cells = pc.replace_substring(cells, "\u2212", "-")
    if match_any(cells, r"[-)]$"):  # Ledgers write -5 as (5) or 5-.
        cells = pc.replace_substring_regex(cells, r"^\((.+)\)$|^(.+)-$", r"-\1\2")
    decimal = _select_decimal(cells, options)
    if decimal is None:
        return None
    ignored = f"[{SPACES}{APOSTROPHES}+{THOUSANDS_BY_DECIMAL[decimal]}]"
    if match_any(cells, ignored):
        cells = pc.replace_substring_regex(cells, ignored, "")
    return cast_numbers(pc.replace_substring(cells, decimal, "."))


def _select_decimal(cells: Cells, options: ReadOptions) -> str | None:
    valid = find_valid_decimals(cells)
    if specified := options.get_decimal_separator():
        return specified if specified in valid else None
    if len(valid) == 2:
        return None if match_any(cells, ",") else "."
    for decimal in valid:
        # A lone 1,200 among 3.5s may be a typo; 1,200.50 and 1,200,000 are unambiguous.
        thousands = THOUSANDS_BY_DECIMAL[decimal]
        if not match_any(cells, f"[{thousands}]") or match_any(cells, rf"[{thousands}]\d+[.,]"):
            return decimal
    return None


def cast_numbers(cells: Cells) -> np.ndarray | None:
    """Cells in the C locale's syntax as numbers. Integers with no missing value stay integers."""
    preview = cells.slice(0, PREVIEW_ROWS)
    are_integers = not cells.null_count and match_all(preview, r"^-?\d+$")
    for number_type in (pa.int64(), pa.float64())[not are_integers :]:
        try:
            pc.cast(preview, number_type)  # A cast fails slowly, cell by cell.
            numbers = pc.cast(cells, number_type).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            continue
        if number_type == pa.int64() and may_contain_letters(cells) and match_any(cells, "[xX]"):
            return None  # Arrow reads 0x1F as an integer.
        return numbers
    return None


def check_mostly_numeric(cells: Cells, codes: np.ndarray, column: pd.Series, options: ReadOptions) -> None:
    """Raise if a column that could not be parsed is mostly numbers. Row i holds cells[codes[i]]."""
    name = str(column.name)
    cells = mask_values(cells, MISSING_NUMBER_MARKERS)
    is_numeric, is_filled = match_cells(cells, NUMBER_LIKE), match_cells(cells, "")
    if (has_unit := match_cells(cells, WITH_UNIT)).sum() > MAX_BANDS:
        is_numeric = is_numeric | has_unit
    is_invalid = is_filled & ~is_numeric
    counts = np.bincount(codes[codes >= 0], minlength=len(cells))
    is_mostly_numeric = is_numeric.any() and (
        counts[is_numeric].sum() >= counts[is_invalid].sum() or is_numeric.sum() > 2 * is_invalid.sum()
    )
    # A few counts with bands among them, such as 0, 1, 2 and 3+, are levels.
    is_banded = is_invalid.any() and is_filled.sum() <= MAX_BANDS and match_all(cells, rf"{BAND}|^\d{{1,2}}$")
    if (is_banded or not is_mostly_numeric) and options.get_column_type(name) != "number":
        return
    if not is_invalid.any():
        decimal = options.get_decimal_separator() or "."
        is_invalid = is_filled & ~match_cells(cells, rf"^[-+]?\d*[{decimal}]?\d*(?:[eE][-+]?\d+)?$")
    code = int(np.argmax(is_invalid))
    value = cells[code].as_py()
    hint = f"Correct it, or set na: [{value!r}] if it means missing."
    raise DataError(
        f"Column '{name}' is mostly numbers but has {value!r} in {format_rows(column.index[codes == code])}. "
        f"{_build_format_hint(value, name, options) if is_numeric[code] else hint} "
        f"If the column is a factor, write C({name}) or set types: {{{name}: text}}."
    )


def _build_format_hint(value: str, name: str, options: ReadOptions) -> str:
    if any(map(str.isalpha, value)):
        return "Remove the units."
    if "%" in value:
        return f"Remove the % signs or, if all cells have one, set types: {{{name}: number}} (5% is 0.05)."
    if re.search(CURRENCY, value) and not re.search(r",\d{3}\b", value):
        return f"Remove the currency signs, or set types: {{{name}: number}} to ignore them."
    if decimal := options.get_decimal_separator():
        return f"It is not a number with decimal: '{decimal}'. Correct the cell or the setting."
    return "Set thousands: ',' if commas group digits, decimal: ',' if they mark decimals, or correct it."
