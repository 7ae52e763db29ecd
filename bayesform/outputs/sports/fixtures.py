"""Matches to forecast, and each side's distribution of goals under each draw."""

from collections.abc import Mapping, Sequence
from math import lcm

import numpy as np
import pandas as pd

from bayesform.data.files import read_table
from bayesform.data.levels import convert_to_levels, format_level
from bayesform.data.matches import (
    DERIVED_COLUMNS,
    find_latest_value,
    list_source_columns,
    read_match_times,
    reshape_by_side,
)
from bayesform.data.options import Matches
from bayesform.distributions.links import LINKS
from bayesform.errors import (
    DataError,
    build_unknown_error,
    format_rows,
)
from bayesform.models.definition import ResolvedModel
from bayesform.prediction.api import compute_prediction_draws
from bayesform.prediction.new_rows import get_read_options, match_training_levels, read_new_rows
from bayesform.prediction.posterior import Posterior

type Promoted = Sequence[str] | Mapping[str, Sequence[str]]
type Goals = dict[str, np.ndarray]
"""The family's parameters, each sides x samples. Each home side is followed by its opponent."""


def get_match_columns(model: ResolvedModel) -> Matches:
    if model.spec.matches is None or model.family.support != "count" or model.response.name != "goals":
        raise DataError(
            "This needs a count model of `goals` in a match table. Start from the premier_league_forecast "
            "entry, and name your columns in `matches`."
        )
    if len(model.predictors) > 1 or model.response.is_truncated:
        raise DataError("Match forecasts take one formula, with no truncation. Use predict() for this model.")
    return model.spec.matches


def get_fitted_sides(model: ResolvedModel) -> pd.DataFrame:
    get_match_columns(model)
    if model.table is None:
        raise DataError("This fit was saved without its data, so its results are unknown. Fit it again.")
    return model.table.assign(**{str(name): column.array for name, column in model.rows().frame.items()})


def get_fitted_teams(model: ResolvedModel) -> list[str]:
    if model.table is not None:
        return sorted(set(model.table["attack"]))
    parts = [part for term in model.terms for part in (*term.factors, term.index)]
    named = (part for part in parts if str(getattr(part, "name", getattr(part, "node", ""))) == "attack")
    return sorted({team for part in named for team in getattr(part, "levels", None) or part.labels})  # type: ignore[union-attr]


def get_team_pairs(sides: pd.DataFrame) -> np.ndarray:
    """Matches x (home, away)."""
    return sides["attack"].to_numpy(dtype=object).reshape(-1, 2)


def read_sides(
    model: ResolvedModel,
    data: object,
    *,
    needs_goals: bool = False,
    neutral: bool | None = None,
    read: Mapping[str, object] | None = None,
) -> pd.DataFrame:
    """A file, a frame or (home, away) pairs, as a row for each side.

    `neutral` sets every match's venue. By default a table's column does, and a pair is at its home ground.
    `read` holds read options for a file.
    """
    matches, options = get_match_columns(model), get_read_options(model, read)
    teams = [matches.home, matches.away]
    if isinstance(data, list | tuple):
        pairs = [data] if data and isinstance(data[0], str) else data
        if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
            raise DataError("Give fixtures as a table, a file, or a list of (home, away) pairs.")
        data, neutral = pd.DataFrame(list(pairs), columns=teams), bool(neutral)
    predictors = set(model.predictors[0].columns()).difference(DERIVED_COLUMNS)
    # Dates that only weight the fitted matches need not be readable in fixtures.
    needs_dates = needs_goals or "period" in predictors
    used = set(matches.columns()).difference([] if needs_dates else [matches.date]) | predictors
    table = read_table(data, options, used=used, text={*teams, *model.text_columns})
    if not needs_goals:
        table = table.drop(columns=[matches.home_goals, matches.away_goals], errors="ignore")
    reshaping = matches if "period" in predictors else matches.model_copy(update={"period": None})
    sides = reshape_by_side(table, reshaping, options, needs_goals=needs_goals, decays=False, neutral=neutral)
    if not needs_goals:
        absent = predictors.intersection(_list_time_columns(matches)).difference(sides.columns)
        sides = sides.assign(**{name: _find_current_value(model, name) for name in absent})
    for name in sorted(predictors.difference(sides.columns)) if len(sides) else ():
        sources = " and ".join(f"'{source}'" for source in list_source_columns(matches, name))
        raise DataError(
            f"The matches need a value of {sources}. Pass them as `fixtures`, in a table that has it "
            "(for the league table, `season.fixtures`). For score_grid, give them in `at`."
        )
    if (is_missing := pd.isna(get_team_pairs(sides)).any(axis=1)).any():
        raise DataError(
            f"A team is missing in {format_rows(get_match_index(sides)[is_missing])}. Fill it in."
        )
    teams_by_side = match_training_levels(model, sides[["attack", "defence"]])
    return sides.assign(
        **{str(role): column.to_numpy(dtype=object) for role, column in teams_by_side.items()}
    )


def _list_time_columns(matches: Matches) -> list[str]:
    return [name for name in (matches.date, matches.season, matches.period and "period") if name]


def _find_current_value(model: ResolvedModel, name: str) -> str | float:
    """The date, period or season of the last fitted match."""
    matches, fitted = get_match_columns(model), get_fitted_sides(model)
    if name == matches.season and matches.date:
        times = read_match_times(fitted, matches, model.spec, may_be_missing=True)
        return fitted[name].iloc[int(np.nanargmax(times))]
    return find_latest_value(fitted, name, model.spec)


def start_new_season(model: ResolvedModel, sides: pd.DataFrame) -> pd.DataFrame:
    """`sides`, with the current season, which `read_sides` fills in by default, replaced by the next."""
    name = get_match_columns(model).season
    if name is None or name not in model.predictors[0].columns() or not len(sides):
        return sides
    current = _find_current_value(model, name)
    if not (convert_to_levels(sides[name]) == format_level(current)).all():
        return sides
    following = current + 1 if isinstance(current, int | float | np.number) else f"after {current}"
    return sides.assign(**{name: following})


def get_match_index(sides: pd.DataFrame) -> pd.Index:
    return sides.iloc[::2].droplevel("side").index


def compute_goal_parameters(
    posterior: Posterior, sides: pd.DataFrame, promoted: Promoted = (), *, allows_new_levels: bool = False
) -> Goals:
    """A promoted team is drawn from the league's population, or cycles through its proxies' ratings."""
    model, sample_count = posterior.model, posterior.sample_count
    proxies = _resolve_proxies(get_fitted_teams(model), set(sides["attack"]), promoted)
    if len(sides) and not allows_new_levels:
        _check_other_levels(posterior, sides)
    with_proxies = {team: others for team, others in proxies.items() if others}
    cycle_length, eta = lcm(*map(len, with_proxies.values())), np.empty((len(sides), sample_count))
    for step in range(min(cycle_length, sample_count) if len(sides) else 0):
        names = {
            team: others[(step + offset) % len(others)]
            for offset, (team, others) in enumerate(with_proxies.items())
        }
        renamed = sides.assign(
            **{role: [names.get(t, t) for t in sides[role]] for role in ("attack", "defence")}
        )
        eta[:, step::cycle_length] = compute_prediction_draws(
            posterior, renamed, kind="link", new_levels="sample", confirm_new=True
        )[1][:, step::cycle_length]
    shared = {
        aux.name: np.broadcast_to(posterior.samples[aux.name], eta.shape) for aux in model.family.auxiliaries
    }
    return shared | {model.family.parent: LINKS[model.predictors[0].link].inverse(eta)}


def _check_other_levels(posterior: Posterior, sides: pd.DataFrame) -> None:
    """A team may be new to a season, but an unseen level of a factor such as the referee is an error."""
    model = posterior.model
    exempt = {"attack", "defence", *_list_time_columns(get_match_columns(model))}
    for term in model.predictors[0].terms:
        columns = list(dict.fromkeys(name for node in term.nodes for name in node.names()))
        if term.grouping and exempt.isdisjoint(name for node in term.grouping.nodes for name in node.names()):
            term.build_block(rows := read_new_rows(model, sides, columns))
            for level in rows.unseen.get(term.grouping.name, ()):
                raise build_unknown_error(f"level of {term.grouping.name}", level, term.grouping.labels)


def _resolve_proxies(known: list[str], playing: set[str], promoted: Promoted) -> dict[str, list[str]]:
    specified = promoted if isinstance(promoted, Mapping) else dict.fromkeys(promoted, ())
    proxies = {
        format_level(team): [format_level(other) for other in others] for team, others in specified.items()
    }
    for team, others in proxies.items():
        if team in known and not others:
            raise DataError(f"'{team}' has matches in the fit, so it is rated. Take it out of `promoted`.")
        for other in set(others).difference(known):
            raise build_unknown_error(f"team for {team} to resemble", other, known)
    for team in sorted(playing.difference(known, proxies)):
        raise DataError(
            f"{build_unknown_error('team', team, [*known, *proxies])} If it is new, list it in `promoted`."
        )
    return {team: others for team, others in proxies.items() if team in playing}
