"""Canonical labels for the levels of a factor, so that any source of the same data gives the same levels."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd

from bayesform.errors import DataError

# Unicode white space, with the zero-width space, byte-order mark and NUL that exports and pasted text bring.
PADDING = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\ufeff\0"
BOOLEANS = {form: word for word in ("True", "False") for form in (word, word.upper(), word.lower())}
INTEGER_WITH_POINT = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
NUMBER = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
ISO_DATE = re.compile(
    r"([0-9]{4}-[0-9]{2}-[0-9]{2})(?:[T ]([0-9]{2}:[0-9]{2})(:[0-9]{2})?(\.[0-9]+)?(Z|[+-][0-9:]+)?)?"
)


def format_level(value: object) -> str:
    """One value's label. It depends on no other value, so one new row reads as the training rows did."""
    if isinstance(value, str):
        return _format_text(str.strip(value, PADDING))
    if isinstance(value, float | np.floating | Decimal):
        number = float(str(value))  # Through text, so that a float32 0.1 is "0.1".
        if not number.is_integer():
            return repr(number)
        return str(int(value))
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    if isinstance(value, date | datetime):
        return _format_text(value.isoformat())
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    return _format_text(str(value).strip(PADDING))


def _format_text(text: str) -> str:
    if text[:1].isalpha() and text.isascii():
        return BOOLEANS.get(text, text)
    if integer := INTEGER_WITH_POINT.fullmatch(text):
        return integer[1]
    if timestamp := ISO_DATE.fullmatch(text):
        day, minute, second, fraction, zone = timestamp.groups("")
        clock = f"{minute or '00:00'}{second or ':00'}{fraction.rstrip('0').rstrip('.')}"
        return day if clock == "00:00:00" else f"{day}T{clock}{zone.replace('Z', '+00:00')}"
    return BOOLEANS.get(text) or unicodedata.normalize("NFC", text)


def convert_to_levels(values: pd.Series | np.ndarray) -> pd.Categorical:
    """A factor of the labels that occur. Blank text is missing."""
    codes, distinct = factorize_values(values)
    return build_factor(codes, [format_level(value) for value in distinct], keep_order=has_order(values))


def has_order(values: pd.Series | np.ndarray) -> bool:
    """Whether `values` is an ordered categorical."""
    return isinstance(values.dtype, pd.CategoricalDtype) and bool(values.dtype.ordered)


def factorize_values(values: pd.Series | np.ndarray) -> tuple[np.ndarray, Sequence[object]]:
    """Codes (-1 for missing) and the values that occur, a categorical's in the order of its categories."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        categorical = pd.Categorical(values, copy=False)
        occurs = np.zeros(len(categorical.categories) + 1, dtype=bool)
        occurs[categorical.codes] = True
        codes = np.append(np.cumsum(occurs[:-1]) - 1, -1).astype(categorical.codes.dtype)[categorical.codes]
        return codes, _list_scalars(categorical.categories[occurs[:-1]])
    try:
        codes, distinct = pd.factorize(values)
    except TypeError, NotImplementedError:
        name = getattr(values, "name", None)
        subject = "A factor" if name is None else f"Column '{name}'"
        raise DataError(f"{subject} holds lists or records. Give each cell one value.") from None
    return codes, _list_scalars(distinct)


def _list_scalars(distinct: pd.Index | np.ndarray) -> Sequence[object]:
    # tolist() would widen a float32 and turn NumPy's dates into integers.
    if distinct.dtype.kind == "f":
        return list(np.asarray(distinct))
    if distinct.dtype == "str":
        return np.asarray(distinct, dtype=object).tolist()
    return pd.Index(distinct).tolist()


def build_factor(codes: np.ndarray, labels: Sequence[str], *, keep_order: bool = False) -> pd.Categorical:
    """The factor whose row i is labels[codes[i]]. Equal labels merge, and an empty one is missing."""
    levels = [label for label in dict.fromkeys(labels) if label]
    if not keep_order:
        levels.sort(key=_get_sort_key(levels))
    level_index = {label: index for index, label in enumerate(levels)}
    recode = np.array([level_index.get(label, -1) for label in labels] + [-1], dtype=np.int32)
    are_dates = bool(levels) and all(map(ISO_DATE.fullmatch, levels))
    dtype = pd.CategoricalDtype(pd.Index(levels, dtype="str"), ordered=keep_order or are_dates)
    return pd.Categorical.from_codes(recode[codes], dtype=dtype, validate=False)


def _get_sort_key(levels: list[str]) -> Callable[[str], tuple[float, str]] | None:
    return (lambda label: (float(label), label)) if all(map(NUMBER.fullmatch, levels)) else None
