"""Which matches of the current season have been played, and which are to come."""

from collections import Counter
from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesform.data.levels import convert_to_levels, format_level
from bayesform.data.matches import read_match_times
from bayesform.errors import DataError, build_unknown_error
from bayesform.models.definition import ResolvedModel
from bayesform.outputs.sports.fixtures import (
    Promoted,
    get_fitted_sides,
    get_match_columns,
    get_team_pairs,
    read_sides,
    start_new_season,
)


class ScheduleOptions(NamedTuple):
    """`teams` starts a new season. `meetings` is the number of matches between two teams in a season."""

    teams: Sequence[str] = ()
    promoted: Promoted = ()
    meetings: int = 2
    round_robin: bool = True


def build_schedule(
    model: ResolvedModel, options: ScheduleOptions, fixtures: object = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The sides of this season's played matches, and of those to come.

    Data often list only the next round, so the round robin completes them. Specified ones stand alone.
    """
    played, is_specified = get_fitted_sides(model), fixtures is not None
    if not is_specified:
        fixtures = pd.DataFrame(model.unobserved_rows) if model.unobserved_rows and not options.teams else []
    upcoming = read_sides(model, fixtures)
    if options.teams:
        upcoming = start_new_season(model, upcoming)
    played = played.iloc[:0] if options.teams else _select_current_season(model, played, upcoming)
    teams = [format_level(team) for team in options.teams]
    for team in sorted(set(upcoming["attack"]).difference(teams)) if teams else ():
        raise build_unknown_error("team of the new season", team, teams)
    if is_specified or not options.round_robin or (len(upcoming) and options.meetings % 2):
        return played, upcoming
    known = pd.concat([played, upcoming])
    teams = sorted(set(teams or [*known["attack"], *map(format_level, options.promoted)]))
    rest = _complete_round_robin(model, teams, known, options.meetings)
    if options.teams:
        rest = start_new_season(model, rest)
    return played, pd.concat([part for part in (upcoming, rest) if len(part)] or [rest])


def _select_current_season(
    model: ResolvedModel, played: pd.DataFrame, upcoming: pd.DataFrame
) -> pd.DataFrame:
    matches = get_match_columns(model)
    if matches.season is None:
        return played
    if matches.season not in played.columns:
        raise build_unknown_error("column in `matches.season`", matches.season, map(str, played.columns))
    seasons = convert_to_levels(played[matches.season])
    if seasons.isna().any():
        raise DataError(f"Some matches have no '{matches.season}'. Fill it in.")
    named = list(convert_to_levels(upcoming[matches.season]).categories) if matches.season in upcoming else []
    if len(named) > 1:
        raise DataError(f"The fixtures span the seasons {', '.join(named)}. Pass one season's as `fixtures`.")
    if len(named):
        return played[seasons == named[0]]
    latest = (
        seasons[read_match_times(played, matches, model.spec).argmax()]
        if matches.date
        else seasons.categories[-1]
    )
    return played[seasons == latest]


def list_remaining_pairs(teams: Sequence[str], known: np.ndarray, meetings: int) -> list[tuple[str, str]]:
    """The (home, away) pairs that complete a round robin, after the `known` ones."""
    if meetings % 2:
        raise DataError("With an odd number of `meetings`, the venues are unknown. Pass the `fixtures`.")
    check_meetings(known, meetings)
    hosted, pairs = Counter(map(tuple, known)), []
    for home, away in permutations(teams, 2):
        remaining_count = meetings - hosted[home, away] - hosted[away, home]
        pairs += [(home, away)] * min(meetings // 2 - hosted[home, away], remaining_count)
    return pairs


def _complete_round_robin(
    model: ResolvedModel, teams: list[str], known: pd.DataFrame, meetings: int
) -> pd.DataFrame:
    sides = read_sides(model, list_remaining_pairs(teams, get_team_pairs(known), meetings))
    if (season := get_match_columns(model).season) and len(known):
        sides[season] = known[season].iloc[0]
    return sides


def check_meetings(pairs: np.ndarray, meetings: int) -> None:
    for (first, second), count in Counter(tuple(sorted(pair)) for pair in pairs).most_common(1):
        if count > meetings:
            raise DataError(
                f"{first} and {second} meet {count} times, but a season has {meetings} `meetings`. If "
                "the data hold several seasons, name that column in `matches.season` (for ratings, in "
                "`season_column`). Otherwise raise "
                "`meetings`, or remove the repeats. To run without a league table, set `season: false`."
            )
