"""Parsing of dates that are written as text."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesform.errors import DataError

ISO_FORMAT = "ISO8601"
MAX_TWO_DIGIT_YEAR = 2049
MONTH_NAME = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}"
YEAR = r"(?:\d{4}|\d\d)"
CLOCK = r"(?P<clock>\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AaPp][Mm])?)"
DATE = re.compile(
    r"(?P<iso>\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]*)?)(?:Z|[+-][\d:]+)?"
    rf"|(?:(?P<year_first>\d{{4}}[-/.]\d\d?[-/.]\d\d?)|(?P<unordered>\d\d?(?:/\d\d?/|-\d\d?-){YEAR})"
    rf"|(?P<day_first>\d\d?\.\d\d?\.\d{{4}}|\d\d?[- ]?{MONTH_NAME}(?:[- ]{YEAR}|\d{{4}}))"
    rf"|(?P<month_first>{MONTH_NAME} \d\d?,? \d{{4}}))(?: {CLOCK})?"
)
FIELD = re.compile(r"\d+|[A-Za-z]+")
DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)


class ParsedDates(NamedTuple):
    """`date_format` is set where the values, or the caller, determined the order of day and month."""

    dates: pd.DatetimeIndex
    date_format: str | None = None


def parse_dates(values: Sequence[str], date_format: str | None, subject: str) -> ParsedDates | None:
    """Parse `values`, whose layouts may differ. Return None unless all are dates.

    `date_format` sets the order of day and month for the values in other layouts too. If both orders are
    valid and differ, raise an error that begins with `subject`.
    """
    if not values:
        return None
    if date_format:
        try:
            dates = _parse_format(values, date_format)
        except (ValueError, re.error) as error:
            raise DataError(f"date_format: '{date_format}' is invalid: {error}.") from None
        if not dates.hasnans:
            return ParsedDates(dates, date_format)
    if not all(map(DATE.fullmatch, values)):
        return None
    orders = [True, False]
    if date_format and (fields := re.match(r"%([dm])\W%[dm]", date_format)):
        orders = [fields[1] == "d"]
    candidates = [parsed for is_day_first in orders if (parsed := _parse_layouts(values, is_day_first))]
    if len(candidates) < 2:
        return candidates[0] if candidates else None
    day_first, month_first = candidates
    if (differs := day_first.dates != month_first.dates).any():
        raise DataError(
            f"{subject} has {values[int(differs.argmax())]!r}, which could be day first or month first. "
            f"Set date_format: '{day_first.date_format}' or date_format: '{month_first.date_format}', "
            "or write dates as 2024-01-25."
        )
    return ParsedDates(day_first.dates)


def _parse_layouts(values: Sequence[str], is_day_first: bool) -> ParsedDates | None:
    """Parse the values of each layout in one call."""
    layouts = defaultdict(list)
    for index, value in enumerate(values):
        layouts[value.translate(DIGITS_TO_ZERO)].append(index)
    dates, ordering_format = np.empty(len(values), "datetime64[us]"), None
    for indices in layouts.values():
        match = DATE.fullmatch(values[indices[0]])
        assert match is not None
        date_format = _build_format(match, is_day_first)
        # A UTC offset is cut off, so that a time keeps its local date.
        texts = [values[index][: match.end("iso") if match["iso"] else None] for index in indices]
        dates[indices] = parsed = _parse_format(texts, date_format)
        if parsed.hasnans:
            return None
        if match["unordered"]:
            ordering_format = date_format
    return ParsedDates(pd.DatetimeIndex(dates), ordering_format)


def _parse_format(values: Sequence[str], date_format: str) -> pd.DatetimeIndex:
    """The dates, with NaT for each value that does not match `date_format`."""
    dates = pd.DatetimeIndex(pd.to_datetime(list(values), format=date_format, errors="coerce"))
    if "%y" in date_format:  # strptime would put 1963 in 2063.
        return dates.where(dates.year <= MAX_TWO_DIGIT_YEAR, dates - pd.DateOffset(years=100))
    return dates


def _build_format(match: re.Match[str], is_day_first: bool) -> str:
    """The strptime format of a match of DATE."""
    if match["iso"]:
        return ISO_FORMAT
    layout = next(name for name in ("year_first", "unordered", "day_first", "month_first") if match[name])
    is_month_first = layout == "month_first" or (layout == "unordered" and not is_day_first)
    order = iter("ymd" if layout == "year_first" else "mdy" if is_month_first else "dmy")

    def format_field(field: re.Match[str]) -> str:
        directive, text = next(order), field[0]
        if text.isalpha():
            return "%b" if len(text) == 3 else "%B"
        return "%Y" if len(text) == 4 else f"%{directive}"

    date_format = FIELD.sub(format_field, match[layout])
    if not (clock := match["clock"]):
        return date_format
    directives = iter(("%I" if clock[-1].isalpha() else "%H", "%M", "%S", "%f"))
    return date_format + " " + FIELD.sub(lambda part: "%p" if part[0].isalpha() else next(directives), clock)


def convert_to_days(
    factor: pd.Categorical, date_format: str | None = None, subject: str = "A date column"
) -> np.ndarray | None:
    """Days since 1970-01-01 for each row, NaN where missing. Return None unless all levels are dates."""
    parsed = parse_dates(factor.categories.tolist(), date_format, subject)
    if parsed is None:
        return None
    days = (parsed.dates.tz_localize(None).to_numpy() - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
    return np.append(days, np.nan)[factor.codes]
