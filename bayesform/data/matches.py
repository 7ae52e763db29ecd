"""A table of matches as a row for each side's goals."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from bayesform.data.columns import coerce_columns
from bayesform.data.levels import convert_to_levels
from bayesform.data.options import Matches, ReadOptions
from bayesform.errors import (
    DataError,
    build_unknown_error,
    format_rows,
)
from bayesform.utils.dates import DATE, convert_to_days

DERIVED_COLUMNS = ("goals", "home", "attack", "defence", "weight")
SIDES = ("home", "away")
YES, NO = ("1", "true", "t", "yes", "y"), ("0", "false", "f", "no", "n")


def reshape_by_side(
    table: pd.DataFrame,
    matches: Matches,
    options: ReadOptions,
    *,
    needs_goals: bool = True,
    decays: bool = True,
    neutral: bool | None = None,
) -> pd.DataFrame:
    """Each match twice, home side first, with `goals`, `home` (1 or 0), `attack` and `defence`.

    The index gains a level, `side`. Other columns are repeated. If goals are needed, unplayed matches are
    left out. A half-life adds `weight`, which is 1 unless it `decays`: new matches all count alike.
    `neutral` sets the venue of every match, in place of the column that `matches.neutral` names.
    """
    teams, goals = [matches.home, matches.away], [matches.home_goals, matches.away_goals]
    has_goals = needs_goals or all(name in table.columns for name in goals)
    used = teams + goals * has_goals
    _require_columns(table, used)
    if needs_goals:
        table = table[_is_played(table, matches, options)]
        if not len(table):
            raise DataError(f"No match has a score. Fill in '{goals[0]}' and '{goals[1]}'.")
    coerced = coerce_columns(table, used, text=teams, options=options)
    # Labels, so that a team's number is never taken for a quantity.
    names = np.column_stack([np.asarray(convert_to_levels(coerced[side]), dtype=object) for side in teams])
    if (is_same_team := names[:, 0] == names[:, 1]).any():
        raise DataError(
            f"A team plays itself in {format_rows(table.index[is_same_team])}. Correct those names."
        )
    at_home = ~_is_neutral(table, matches.neutral) if neutral is None else np.full(len(table), not neutral)
    sides = table.iloc[np.repeat(np.arange(len(table)), 2)].drop(columns=used)
    sides = sides.assign(
        home=np.outer(at_home, [1, 0]).ravel(), attack=names.ravel(), defence=names[:, ::-1].ravel()
    )
    if has_goals:
        sides["goals"] = coerced[goals].to_numpy().ravel()
    sides = sides.assign(**_build_side_covariates(table, matches))
    if matches.period and (matches.date is None or needs_goals or matches.date in table.columns):
        if "period" in table.columns and matches.date != "period":
            raise DataError("`matches.period` makes the column `period`, and the data have one. Rename it.")
        times = read_match_times(table, matches, options, may_be_missing=True)
        sides["period"] = np.repeat(times // matches.period, 2)
    if matches.half_life:
        if "weight" in table.columns:
            raise DataError("`half_life` makes the column `weight`, and the data have one. Rename it.")
        is_dated = needs_goals and decays
        times = (
            read_match_times(table, matches, options, may_be_missing=True)
            if is_dated
            else np.zeros(len(table))
        )
        sides["weight"] = np.repeat(0.5 ** ((pd.Series(times).max() - times) / matches.half_life), 2)
    return sides.set_index(pd.Index(np.tile(SIDES, len(table)), name="side"), append=True)


def _build_side_covariates(table: pd.DataFrame, matches: Matches) -> dict[str, ExtensionArray]:
    """Those of `matches.sides` whose columns the table has: fixtures need only those that the model uses."""
    columns: dict[str, ExtensionArray] = {}
    order = np.arange(2 * len(table)).reshape(2, -1).T
    for name, pair in matches.sides.items():
        if not set(pair).isdisjoint(table.columns):
            _require_columns(table, list(pair))
            stacked = pd.concat([table[column] for column in pair]).array
            columns |= {name: stacked[order.ravel()], f"opponent_{name}": stacked[order[:, ::-1].ravel()]}
    for name in columns.keys() & {*DERIVED_COLUMNS, *table.columns}:
        raise DataError(
            f"`matches.sides` makes the column `{name}`, which already exists. Choose another name."
        )
    return columns


def list_source_columns(matches: Matches, name: str) -> Sequence[str]:
    """The columns of a match table that the model's column `name` is read from."""
    if name == "period" and matches.period and matches.date:
        return [matches.date]
    return matches.sides.get(name) or matches.sides.get(name.removeprefix("opponent_")) or [name]


def find_unplayed(
    table: pd.DataFrame, matches: Matches, options: ReadOptions, columns: Collection[str]
) -> dict[str, list[str]]:
    """The matches with no score, as text by column, with those of `columns` that the table has."""
    rows = table[~_is_played(table, matches, options)]
    rows = rows[rows[[matches.home, matches.away]].notna().any(axis=1)]
    retained = {*matches.columns(), *columns} - {matches.home_goals, matches.away_goals}
    return {
        name: [label if isinstance(label, str) else "" for label in convert_to_levels(rows[name])]
        for name in rows.columns
        if name in retained and len(rows)
    }


def read_match_times(
    table: pd.DataFrame, matches: Matches, options: ReadOptions, *, may_be_missing: bool = False
) -> np.ndarray:
    """When each match was played, as `read_times` gives it."""
    if matches.date is None:
        key = "half_life" if matches.half_life else "period"
        raise DataError(f"`{key}` needs the matches' dates. Name their column in `matches.date`.")
    _require_columns(table, [matches.date])
    return read_times(table, matches.date, options, may_be_missing=may_be_missing).values


def find_latest_value(table: pd.DataFrame, name: str, options: ReadOptions) -> str | float:
    """The column's latest date, largest number or last level."""
    try:
        return table[name].iloc[
            int(np.nanargmax(read_times(table, name, options, may_be_missing=True).values))
        ]
    except DataError:
        return convert_to_levels(table[name]).remove_unused_categories().categories[-1]


class Times(NamedTuple):
    """`values` are days since 1970-01-01 if `are_dates`, and else the numbers of a numeric column."""

    values: np.ndarray
    are_dates: bool


def read_times(
    table: pd.DataFrame, name: str, options: ReadOptions, *, may_be_missing: bool = False
) -> Times:
    column = table[name]
    if column.dtype.kind != "M":
        column = coerce_columns(table, [name], options=options)[name]
    is_numeric = column.dtype.kind in "iuf" and not column.dropna().between(19e6, 21e6).all()
    if is_numeric:
        times = column.to_numpy(dtype=float)
    else:
        labels = convert_to_levels(column)
        days = convert_to_days(labels, options.date_format, f"Column '{name}'")
        if days is None:  # Compact dates such as 20200309, or invalid ones.
            dates = pd.to_datetime(
                pd.Series(labels.astype(object)), format="ISO8601", errors="coerce", utc=True
            )
            days = ((dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy(dtype=float)
        times = days
    if (is_missing := column.isna().to_numpy()).any() and not may_be_missing:
        rows = format_rows(table.index[is_missing].unique())
        raise DataError(f"'{name}' is missing in {rows}. Fill it in, or remove those rows.")
    if (is_unparsed := np.isnan(times) & ~is_missing).any():
        is_invalid = is_unparsed & np.array([DATE.fullmatch(str(value)) is None for value in column])
        is_unparsed = is_invalid if is_invalid.any() else is_unparsed
        raise DataError(
            f"'{name}' is not a date in {format_rows(table.index[is_unparsed].unique())}, such as "
            f"'{column[is_unparsed].iloc[0]}'. Write dates as 2020-03-09, or state `date_format`, "
            "such as '%d/%m/%Y'."
        )
    return Times(times, not is_numeric)


def _require_columns(table: pd.DataFrame, names: list[str]) -> None:
    for name in names:
        if name not in table.columns:
            error = build_unknown_error("column", name, map(str, table.columns))
            raise DataError(
                f"{error} `matches` names the columns; `columns` names those of a headerless file."
            )


def _is_played(table: pd.DataFrame, matches: Matches, options: ReadOptions) -> np.ndarray:
    goals = [matches.home_goals, matches.away_goals]
    home, away = coerce_columns(table, goals, options=options)[goals].notna().to_numpy().T
    if (is_partial := home != away).any():
        raise DataError(
            f"Only one side's goals are given in {format_rows(table.index[is_partial])}. Give both, or "
            "neither for a match that is yet to be played."
        )
    return home


def _is_neutral(table: pd.DataFrame, name: str | None) -> np.ndarray:
    """An empty cell means the home side's ground."""
    if name is None:
        return np.zeros(len(table), dtype=bool)
    if name not in table.columns:
        raise DataError(
            f"{build_unknown_error('column', name, map(str, table.columns))} `matches.neutral` names it: "
            "add it, with yes for a match on neutral ground and no for the others."
        )
    flags = pd.Series(convert_to_levels(table[name]).astype(object)).fillna("no").astype(str).str.lower()
    if (is_invalid := ~flags.isin(YES + NO).to_numpy()).any():
        raise DataError(
            f"'{name}' must say yes or no, but holds '{flags[is_invalid].iloc[0]}' in "
            f"{format_rows(table.index[is_invalid])}. Use true and false, yes and no, or 1 and 0."
        )
    return flags.isin(YES).to_numpy()
