"""Home, draw and away probabilities and score grids. They are exact for each draw, and then averaged."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from bayesform.data.matches import list_source_columns
from bayesform.errors import SpecError, build_unknown_error
from bayesform.models.definition import ResolvedModel
from bayesform.outputs.context import OutputContext
from bayesform.outputs.options import (
    Data,
    Integer,
    InYaml,
    Label,
    PairsOrData,
    ReadSettings,
    Value,
)
from bayesform.outputs.registry import register_output
from bayesform.outputs.sports import games
from bayesform.outputs.sports.fixtures import (
    Promoted,
    compute_goal_parameters,
    get_fitted_sides,
    get_match_columns,
    get_match_index,
    get_team_pairs,
    read_sides,
)
from bayesform.outputs.sports.options import PromotedTeams
from bayesform.outputs.sports.schedule import ScheduleOptions, build_schedule
from bayesform.outputs.sports.scores import (
    MAX_GOALS,
    compute_outcome_probabilities,
    compute_score_grid,
    select_matches,
)
from bayesform.prediction.likelihood import read_observed_rows
from bayesform.prediction.posterior import Posterior
from bayesform.terms.context import EvaluationContext

OUTCOMES = ["home_win", "draw", "away_win"]
BLOCK_VALUES = 200_000


def build_outcome_table(
    posterior: Posterior, sides: pd.DataFrame, promoted: Promoted, *, allows_new_levels: bool = False
) -> pd.DataFrame:
    family = posterior.model.family
    goals = compute_goal_parameters(posterior, sides, promoted, allows_new_levels=allows_new_levels)
    values, step = np.empty((len(sides) // 2, 5)), max(BLOCK_VALUES // posterior.sample_count // 2, 1)
    for start in range(0, len(values), step):
        block = select_matches(goals, start, start + step)
        expected = family.mean(**block).mean(axis=1).reshape(-1, 2)
        values[start : start + step] = np.hstack([compute_outcome_probabilities(family, block), expected])
    table = pd.DataFrame(values, get_match_index(sides), [*OUTCOMES, "home_expected", "away_expected"])
    table.insert(0, "home", get_team_pairs(sides)[:, 0])
    table.insert(1, "away", get_team_pairs(sides)[:, 1])
    return table


def read_fixtures(
    model: ResolvedModel, fixtures: object, promoted: Promoted, neutral: bool | None, read: ReadSettings
) -> tuple[pd.DataFrame, Promoted]:
    """The sides to forecast and the promoted teams, with the defaults of the model's `season` key."""
    season = model.spec.get_output_options("season")
    if fixtures is None and model.unobserved_rows:
        fixtures = pd.DataFrame(model.unobserved_rows)
    if fixtures is None:
        options = ScheduleOptions(
            **{name: season[name] for name in ScheduleOptions._fields if name in season}
        )
        sides = build_schedule(model, options, season.get("fixtures"))[1]
        if neutral is not None:
            sides = sides.assign(home=np.resize([int(not neutral), 0], len(sides)))
    else:
        sides = read_sides(model, fixtures, neutral=neutral, read=read)
    return sides, promoted or season.get("promoted", ())


@register_output(key="fixtures", shorthand=("data",), has_row_labels=True)
def match_probabilities(
    context: OutputContext,
    fixtures: Annotated[PairsOrData, InYaml(name="data")] = None,
    *,
    promoted: PromotedTeams = (),
    neutral: bool | None = None,
    read: ReadSettings = None,
) -> pd.DataFrame:
    """Home, draw and away probabilities.

    Args:
        fixtures: A table, or (home, away) pairs. By default the unplayed matches, or else the rest of the
            season.
        neutral: Whether every fixture is on neutral ground. By default, the data say.
    """
    sides, promoted = read_fixtures(context.model, fixtures, promoted, neutral, read)
    return build_outcome_table(context.posterior, sides, promoted)


def _label_with_teams(grid: pd.DataFrame) -> pd.DataFrame:
    """A printout or a CSV file loses the axes' names, which tell the two sides apart."""
    labeled = grid.add_prefix(f"{grid.index.name} ", axis=0).add_prefix(f"{grid.columns.name} ", axis=1)
    return labeled.rename_axis(index="score", columns=None)


@register_output(key="score_grid", shorthand=("home", "away"), tabulate=_label_with_teams)
def score_grid(
    context: OutputContext,
    home: Label,
    away: Label,
    *,
    neutral: bool = False,
    most: Annotated[Integer, Field(ge=1, le=MAX_GOALS)] = 6,
    promoted: PromotedTeams = (),
    at: Mapping[str, Value] | None = None,
    **columns: object,
) -> pd.DataFrame:
    """The probability of each score in one fixture, with home goals down the rows.

    Args:
        neutral: Neither side is at home.
        most: The last row and column hold this many goals or more.
        at: The fixture's values of other predictors, by column. In Python they can be keywords too.
    """
    posterior, matches = context.posterior, get_match_columns(context.model)
    columns = {**(at or {}), **columns}
    predictors = [
        source
        for name in context.model.predictors[0].columns()
        for source in list_source_columns(matches, name)
    ]
    for name, value in columns.items():
        if name not in predictors:
            raise build_unknown_error("option", name, [*score_grid.signature.options, *predictors])
        if not pd.api.types.is_scalar(value):
            raise SpecError(f"'{name}' takes one value, not {value!r:.60}.")
    fixture = {matches.home: home, matches.away: away} | columns
    sides = read_sides(context.model, pd.DataFrame([fixture]), neutral=neutral)
    goals = compute_goal_parameters(posterior, sides, promoted)
    labels = [*map(str, range(most)), f"{most}+"]
    index, header = (pd.Index(labels, name=team) for team in get_team_pairs(sides)[0])
    return pd.DataFrame(compute_score_grid(context.model.family, goals, most), index, header)


def read_match_leads(sides: pd.DataFrame) -> np.ndarray:
    """Home goals minus away goals."""
    if sides["goals"].dtype.kind not in "iuf":
        raise SpecError("The scores hold text. Give numbers, and leave an unplayed match's score blank.")
    return -np.diff(sides["goals"].to_numpy(dtype=float).reshape(-1, 2))[:, 0]


def encode_results(leads: np.ndarray) -> np.ndarray:
    """Matches x OUTCOMES: 1 for the observed one."""
    return np.column_stack([leads > 0, leads == 0, leads < 0]).astype(float)


def compute_ranked_scores(probabilities: np.ndarray, results: np.ndarray) -> np.ndarray:
    return (np.cumsum(probabilities - results, axis=1) ** 2).sum(axis=1) / 2


def compute_base_rates(model: ResolvedModel) -> np.ndarray:
    """The frequencies of OUTCOMES in the fitted matches."""
    is_ratings = games.find_pair_columns(model) is not None
    leads = games.read_leads(model, model.rows()) if is_ratings else read_match_leads(get_fitted_sides(model))
    return encode_results(leads).mean(axis=0)


def forecast_games(posterior: Posterior, rows: EvaluationContext, *, allows_new: bool = False) -> np.ndarray:
    """Games x OUTCOMES, under a ratings model."""
    chunks = games.iterate_result_probabilities(posterior, rows.frame, allows_new=allows_new)
    return np.vstack([chunk.mean(axis=1) for chunk in chunks])


@register_output(key="ranked_probability_score", shorthand=("data",), uses_holdout=True)
def ranked_probability_score(
    context: OutputContext, data: Data = None, *, promoted: PromotedTeams = (), read: ReadSettings = None
) -> pd.DataFrame:
    """The mean score of the home, draw and away probabilities, beside the base rates'. Lower is better.

    Args:
        data: Matches with their scores. By default the holdout, or else the matches fitted.
    """
    posterior, model = context.posterior, context.model
    if games.find_pair_columns(model):
        rows = read_observed_rows(model, data, read)
        games.check_teams(model, rows.frame, promoted)
        leads, probabilities = (
            games.read_leads(model, rows),
            forecast_games(posterior, rows, allows_new=bool(promoted)),
        )
    else:
        sides = (
            get_fitted_sides(model) if data is None else read_sides(model, data, needs_goals=True, read=read)
        )
        leads = read_match_leads(sides)
        probabilities = build_outcome_table(posterior, sides, promoted)[OUTCOMES].to_numpy()
    forecasts = {"model": probabilities, "base rates": compute_base_rates(model)}
    scores = pd.DataFrame(
        {name: compute_ranked_scores(values, encode_results(leads)) for name, values in forecasts.items()}
    )
    table = pd.DataFrame({"rps": scores.mean(), "se": scores.sem(), "matches": len(scores)})
    return table.assign(scored_on="fitted matches" if data is None else "given matches").rename_axis(
        "forecast"
    )
