"""The columns that a model uses, each as NumPy numbers or a factor."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesform.data.levels import (
    BOOLEANS,
    ISO_DATE,
    NUMBER,
    PADDING,
    build_factor,
    factorize_values,
    format_level,
    has_order,
)
from bayesform.data.numbers import (
    MISSING_NUMBER_MARKERS,
    check_mostly_numeric,
    parse_numbers,
    resolve_decimal,
)
from bayesform.data.options import DEFAULT_OPTIONS, ReadOptions
from bayesform.errors import DataError, format_rows

type Column = np.ndarray | pd.Categorical

# Neither a boolean, a missing number nor an amount after a currency code.
STARTS_WITH_WORD = re.compile(r"(?!(?i:true|false|nan|null|inf)|[A-Z]{3} ?-?\d)[A-Za-z]{3}")
SPACED_DIGITS = re.compile(r"\d\s+\d")


def coerce_columns(
    frame: pd.DataFrame,
    used: Collection[str],
    *,
    text: Collection[str] = (),
    options: ReadOptions = DEFAULT_OPTIONS,
) -> pd.DataFrame:
    """The `used` columns as NumPy numbers or categoricals. Text in `text` columns stays text."""
    names = frame.columns.tolist()
    columns = {}
    for name in sorted(set(used), key=names.index):
        if names.count(name) > 1:
            raise DataError(f"{names.count(name)} columns are named '{name}'. Rename all but one.")
        columns[name] = _coerce_column(frame[name], name in text, options)
    return pd.DataFrame(columns, index=frame.index, copy=False)


def _coerce_column(column: pd.Series, is_text: bool, options: ReadOptions) -> Column:
    name, kind = str(column.name), column.dtype.kind
    is_text = is_text or options.get_column_type(name) == "text"
    missing = options.get_missing_markers(name) or ()
    if kind in "cm":
        content = "complex numbers" if kind == "c" else "durations"
        raise DataError(f"Column '{name}' holds {content}. Convert it to real numbers first.")
    if kind in "iuf" or (kind == "b" and not column.hasnans):
        numbers = _convert_to_numpy(column, is_text)
        if not (is_text and _is_rounded(numbers)):
            return _mask_missing_codes(numbers, missing)

    codes, distinct = factorize_values(column)
    if missing:
        absent = {format_level(word) for word in missing}
        distinct = ["" if format_level(value) in absent else value for value in distinct]
    is_categorical = (
        isinstance(column.dtype, pd.CategoricalDtype) and options.get_column_type(name) != "number"
    )
    if (
        not is_categorical
        and (values := _convert_to_numbers(codes, distinct, column, is_text, options)) is not None
    ):
        numbers = _expand_codes(values, codes)
        if not (is_text and _is_rounded(numbers)):
            return _mask_missing_codes(numbers, missing)
    labels = [format_level(value) for value in distinct]
    _check_similar_levels(codes, distinct, labels, column)
    return build_factor(codes, labels, keep_order=has_order(column))


def _convert_to_numpy(column: pd.Series, is_text: bool) -> np.ndarray:
    if not isinstance(column.dtype, np.dtype) and column.hasnans:
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    values = column.to_numpy()
    if is_text or values.dtype.kind == "b":  # Widening would change a float32's label.
        return values
    # Narrow and unsigned integers would wrap around in a formula's arithmetic.
    return values.astype(np.int64 if np.can_cast(values.dtype, np.int64) else np.float64, copy=False)


def _is_rounded(numbers: np.ndarray) -> bool:
    """Whether floats are too large to keep long identifiers apart."""
    return numbers.dtype.kind == "f" and bool((np.abs(numbers) >= np.float64(2**53)).any())


def _mask_missing_codes(numbers: np.ndarray, missing: Sequence[str]) -> np.ndarray:
    """Make codes such as -999 missing."""
    if not missing or numbers.dtype.kind == "b":
        return numbers
    absent = np.isin(numbers, pd.to_numeric(list(missing), errors="coerce"))
    return np.where(absent, np.nan, numbers) if absent.any() else numbers


def _expand_codes(distinct: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return (np.append(distinct, np.nan) if (codes < 0).any() else distinct)[codes]


def _convert_to_numbers(
    codes: np.ndarray, distinct: Sequence[object], column: pd.Series, is_text: bool, options: ReadOptions
) -> np.ndarray | None:
    """The distinct values as numbers or booleans; None if they are levels."""
    if all(isinstance(value, Real | Decimal) and not isinstance(value, bool) for value in distinct):
        are_integers = all(
            isinstance(value, int | np.integer) and abs(int(value)) < 2**63 for value in distinct
        )
        return np.array(distinct, dtype=np.int64 if are_integers else np.float64)
    if is_text:
        return None
    is_declared = options.get_column_type(str(column.name)) == "number"
    if not is_declared and all(
        isinstance(value, str) and STARTS_WITH_WORD.match(value) for value in distinct
    ):
        return None
    words = [_format_cell(value, options) for value in distinct]
    filled = [word for word in words if word and word not in MISSING_NUMBER_MARKERS]
    if filled and all(word in BOOLEANS for word in filled):
        return np.array([BOOLEANS[word] == "True" if word in BOOLEANS else np.nan for word in words])
    name = str(column.name)
    if not is_declared and _are_labels(words, filled):
        return None
    cells = pa.array([word or None for word in words], pa.string())
    if options.is_inherited("decimal") and all(isinstance(value, str) for value in distinct):
        first_rows = column.index[np.unique(codes, return_index=True)[1][-len(distinct) :]]
        options = resolve_decimal({name: cells}, first_rows, None, options)
    numbers = parse_numbers(cells, name, options)
    if numbers is None:
        check_mostly_numeric(cells, codes, column, options)
    return numbers


def _format_cell(value: object, options: ReadOptions) -> str:
    if isinstance(value, str):
        return value.strip(PADDING)
    return format_level(value).replace(".", options.get_decimal_separator() or ".")


def _are_labels(words: list[str], filled: list[str]) -> bool:
    """Whether the words have no digits at all, or are codes such as 007."""
    if not any(map(str.isdigit, "".join(filled))):
        return bool(filled)
    return all(map(str.isdigit, filled)) and any(len(word) > 1 and word[0] == "0" for word in words)


def _check_similar_levels(
    codes: np.ndarray, distinct: Sequence[object], labels: list[str], column: pd.Series
) -> None:
    """Raise if two spellings might be one level or two. TRUE and true are one, as are a date's forms."""
    keys = list(map(_normalize_label, labels))
    if len(set(keys)) == len(keys):
        return
    spellings = [
        unicodedata.normalize("NFC", value.strip(PADDING))
        if isinstance(value, str) and not (label in BOOLEANS or ISO_DATE.match(label))
        else label
        for value, label in zip(distinct, labels, strict=True)
    ]
    seen: dict[str, str] = {}
    for key, label, spelling in zip(keys, labels, spellings, strict=True):
        first = seen.setdefault(key, spelling)
        if first == spelling:
            continue
        if first.casefold() == spelling.casefold():
            difference, format_value = "case", repr
        elif "".join(first.casefold().split()) == "".join(spelling.casefold().split()):
            difference, format_value = "spacing", repr
        elif first.isascii() and spelling.isascii() and NUMBER.fullmatch(label):
            difference, format_value = "trailing zeros", repr
        elif first.isascii() and spelling.isascii():
            difference, format_value = "a final period", repr
        else:
            difference, format_value = "Unicode form", ascii
        locations = []
        for form in (first, spelling):
            rows = column.index[np.isin(codes, np.flatnonzero(np.equal(spellings, form)))]
            locations.append(f"{format_value(form)} in {format_rows(rows)}")
        raise DataError(
            f"Column '{column.name}' has levels that differ only in {difference}: {' and '.join(locations)}. "
            "Spell them alike if they are one level, or rename one if they are two."
        )


def _normalize_label(label: str) -> str:
    if not label.isascii():
        visible = "".join(letter for letter in label if unicodedata.category(letter) != "Cf")
        label = unicodedata.normalize("NFKC", visible)
    # Only between digits does a space matter: it separates two numbers.
    return (" " if SPACED_DIGITS.search(label) else "").join(
        (label.removesuffix(".") or label).casefold().split()
    )
