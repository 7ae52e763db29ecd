"""A back-test's rows in date order, and its windows. A window's training rows all precede its start."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesform.data.columns import coerce_columns
from bayesform.data.levels import convert_to_levels
from bayesform.data.matches import Times, read_times
from bayesform.errors import DataError, SpecError, format_rows
from bayesform.formula.algebra import Product
from bayesform.formula.node import Node
from bayesform.models.resolve import parse_request_formula
from bayesform.models.table import Table, load_table, require_columns
from bayesform.spec.batch_keys import Backtest
from bayesform.spec.request import Request
from bayesform.utils import limits
from bayesform.utils.dates import parse_dates

EPOCH, DAY = pd.Timestamp(0), pd.Timedelta(days=1)
MAX_WINDOWS = 100_000
CALENDAR_STEP = re.compile(r"(\d*) ?(M|MS|ME|months?|Q|Y|YS|YE|years?)")
MONTHS_IN_UNIT = {"m": 1, "q": 3, "y": 12}


@dataclass(frozen=True)
class Window:
    """It forecasts the rows from `first_row` up to `stop_row`. `start` is a date as text, or a number."""

    start: str | float
    first_row: int
    stop_row: int


@dataclass(frozen=True)
class Timeline:
    """`table` and `times` are in date order, without unplayed matches."""

    table: Table
    times: Times
    windows: list[Window]

    @property
    def forecast_slice(self) -> slice:
        return slice(self.windows[0].first_row, self.windows[-1].stop_row)


def build_timeline(request: Request, options: Backtest) -> Timeline:
    formula, matches = parse_request_formula(request), request.spec.matches
    date = options.date or (matches and matches.date)
    # As factors of a term, further columns are read as strictly as the model's own.
    extra = [Product((Node("name", name),)) for name in (date, *options.odds) if name]
    table = load_table(request, replace(formula, terms=[*formula.terms, *extra]))
    rows = table.rows if table.rows.index.is_unique else table.rows.reset_index(drop=True)
    date = date or _find_date_column(rows)
    require_columns(rows, [date, *options.odds])
    spec = table.apply_inferred_options(request.spec)
    if matches:
        require_columns(rows, goals := [matches.home_goals, matches.away_goals])
        rows = rows[coerce_columns(rows, goals, options=spec).notna().any(axis=1).to_numpy()]
    times = read_times(rows, date, spec)
    if times.are_dates and rows[date].dtype.kind != "M":
        # One window's dates alone may not show whether the day or the month comes first.
        parsed = parse_dates(convert_to_levels(rows[date]).categories.tolist(), spec.date_format, date)
        if parsed and parsed.date_format:
            table = replace(
                table, inferred_options={**table.inferred_options, "date_format": parsed.date_format}
            )
    order = np.argsort(times.values, kind="stable")
    times = times._replace(values=times.values[order])
    return Timeline(replace(table, rows=rows.iloc[order]), times, _build_windows(times, options))


def _find_date_column(rows: pd.DataFrame) -> str:
    named = [name for name in rows.columns if str(name).casefold() == "date"]
    candidates = named or [str(name) for name, dtype in rows.dtypes.items() if dtype.kind == "M"]
    if len(candidates) != 1:
        raise SpecError("A back-test needs each row's date. Name that column in `date`.")
    return str(candidates[0])


def format_time(value: float, are_dates: bool) -> str | float:
    return (EPOCH + value * DAY).round("s").isoformat(" ").removesuffix(" 00:00:00") if are_dates else value


def _parse_time(value: str | float, name: str, are_dates: bool) -> float:
    with suppress(ValueError):
        if not are_dates and np.isfinite(float(value)):
            return float(value)
        text = value if isinstance(value, str) else f"{value:.0f}"
        if are_dates and (date := pd.to_datetime(text, format="ISO8601")) is not pd.NaT:
            return (date.tz_localize(None) - EPOCH) / DAY
    expected = "a date such as 2018-08-01" if are_dates else "a number, as the `date` column holds numbers"
    raise SpecError(f"`{name}` must be {expected}, not {value!r}.")


def _list_boundaries(start: float, last: float, every: str | float, are_dates: bool) -> np.ndarray:
    """From `start` to beyond `last`."""
    if are_dates and (calendar := CALENDAR_STEP.fullmatch(str(every))) and int(calendar[1] or 1):
        months = int(calendar[1] or 1) * MONTHS_IN_UNIT[calendar[2][0].lower()]
        steps = range(int((last - start) / (28 * months)) + 2)
        return np.array(
            [(EPOCH + start * DAY + pd.DateOffset(months=months * k) - EPOCH) / DAY for k in steps]
        )
    step = np.nan
    try:
        step = float(every)
    except ValueError:
        with suppress(ValueError):
            step = pd.Timedelta(every) / DAY if are_dates else step
    if not 0 < step < np.inf:
        expected = "a duration such as 7D or 3M" if are_dates else "a positive number, in the units of `date`"
        raise SpecError(f"`every` must be {expected}, not {every!r}.")
    window_count = int((last - start) / step) + 1
    limits.check_limit(window_count, MAX_WINDOWS, "back-test windows", "Lengthen `every`.")
    return start + step * np.arange(window_count + 2)


def _build_windows(times: Times, options: Backtest) -> list[Window]:
    values, are_dates = times
    start = _parse_time(options.start, "start", are_dates)
    if options.end is not None:
        end = _parse_time(options.end, "end", are_dates)
        values = values[values < end + 1] if are_dates and end % 1 == 0 else values[values <= end]
    if not len(values) or not values[0] < start <= values[-1]:
        first, last = (format_time(value, are_dates) for value in times.values[[0, -1]].tolist())
        raise DataError(
            f"The data run from {first} to {last}. Choose a `start` with rows before it to fit, and rows "
            "from it (up to `end`) to forecast."
        )
    boundaries = _list_boundaries(start, values[-1], options.every, are_dates)
    edges = np.searchsorted(values, boundaries).tolist()
    return [
        Window(format_time(boundary, are_dates), first_row, stop_row)
        for boundary, first_row, stop_row in zip(boundaries.tolist(), edges, edges[1:], strict=False)
        if first_row < stop_row
    ]


def read_implied_probabilities(request: Request, timeline: Timeline, columns: list[str]) -> np.ndarray:
    """Forecast rows x (home, draw, away): inverse odds, scaled to sum to 1. NaN where any is missing."""
    rows = timeline.table.rows.iloc[timeline.forecast_slice]
    table = coerce_columns(rows, columns, options=timeline.table.apply_inferred_options(request.spec))
    odds = np.column_stack([pd.to_numeric(table[name].astype(object), errors="coerce") for name in columns])
    is_invalid = table[columns].notna().to_numpy() & ~((odds > 1) & np.isfinite(odds))
    if is_invalid.any():
        raise DataError(
            f"`odds` must be decimal odds above 1, such as 2.5, but are not in "
            f"{format_rows(rows.index[is_invalid.any(axis=1)])}. Correct those cells, or leave them empty."
        )
    if np.isnan(odds).any(axis=1).all():
        raise DataError("No row to forecast has all of its `odds`. Name other columns, or leave `odds` out.")
    inverse = 1 / odds if len(columns) == 3 else np.insert(1 / odds, 1, 0.0, axis=1)
    return inverse / inverse.sum(axis=1, keepdims=True)
