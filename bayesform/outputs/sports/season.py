"""The rest of a league season, simulated. Each simulated season keeps one posterior draw throughout."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field, FiniteFloat
from scipy import sparse

from bayesform.data.levels import format_level
from bayesform.errors import SpecError, build_unknown_error
from bayesform.outputs.context import OutputContext
from bayesform.outputs.options import AS_BUILTIN, Column, Integer, Names, PairsOrData, Probability
from bayesform.outputs.registry import register_output
from bayesform.outputs.sports.games import find_pair_columns
from bayesform.outputs.sports.league import build_goals_league, build_ratings_league
from bayesform.outputs.sports.options import PromotedTeams
from bayesform.outputs.sports.schedule import ScheduleOptions, check_meetings
from bayesform.outputs.summary import PROBABILITY, compute_estimates
from bayesform.utils import limits


def _compute_standings(
    teams: pd.Index, pairs: np.ndarray, goals: np.ndarray, win: float, draw: float
) -> np.ndarray:
    """(Points, goal difference, goals) x teams x seasons, from sides x seasons."""
    codes = teams.get_indexer(pd.Index(pairs.ravel(), dtype=object))
    add = sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))), (len(teams), len(codes)))
    lead = goals - goals[np.arange(len(goals)) ^ 1]
    return np.array([add @ (win * (lead > 0) + draw * (lead == 0)), add @ lead, add @ goals])


@register_output(key="season", inherits_key=True)
def season(
    context: OutputContext,
    fixtures: PairsOrData = None,
    *,
    round_robin: bool = True,
    teams: Names = (),
    promoted: PromotedTeams = (),
    season_column: Column = None,
    meetings: Annotated[Integer, Field(ge=1, le=100)] = 2,
    top: Annotated[Integer, Field(ge=1)] = 4,
    relegated: Annotated[Integer, Field(ge=0)] = 3,
    win: FiniteFloat = 3,
    draw: FiniteFloat = 1,
    adjustments: Annotated[Mapping[str, FiniteFloat] | None, AS_BUILTIN] = None,
    simulations: Annotated[Integer, Field(ge=10, le=1_000_000)] = 10_000,
    prob: Probability = PROBABILITY,
) -> pd.DataFrame:
    """The final league table, simulated: expected points, and title, top and relegation probabilities.

    Teams level on points are split by goal difference, then goals scored, then at random. Options that a
    call omits follow the model's `season` key.

    Args:
        fixtures: A table, or (home, away) pairs. By default the unplayed matches and the round robin's.
        round_robin: False if the data list every remaining match, and not all teams meet equally often.
        teams: The teams of a new season, which starts from no points.
        season_column: For a pair(a, b) model, the column that tells seasons apart. The last one is counted.
        meetings: How often two teams meet in a season.
        top: The number of positions that count as the top.
        relegated: The number of positions that are relegated.
        win: Points for a win.
        draw: Points for a draw.
        adjustments: Points added to a team's total. A deduction is negative.
        simulations: The number of seasons to simulate.
    """
    model, posterior = context.model, context.posterior
    if fixtures is None:
        fixtures = model.spec.get_output_options("season").get("fixtures")
    options = ScheduleOptions(teams=teams, promoted=promoted, meetings=meetings, round_robin=round_robin)
    rng = np.random.default_rng(posterior.seed)
    if find_pair_columns(model):
        league = build_ratings_league(posterior, options, fixtures, simulations, rng, season_column)
    elif season_column:
        raise SpecError("`season_column` is for pair(a, b) models. Name the column in `matches.season`.")
    else:
        league = build_goals_league(posterior, options, fixtures, simulations, rng)
    pairs = np.vstack([league.played, league.remaining])
    check_meetings(pairs, meetings)
    index = pd.Index(sorted(set(pairs.ravel())), name="team")
    current = _compute_standings(index, league.played, league.scores[:, None], win, draw)
    for team, change in (adjustments or {}).items():
        if format_level(team) not in index:
            raise build_unknown_error("team in `adjustments`", team, index)
        current[0, index.get_loc(format_level(team))] += change
    limits.check_memory(3 * len(index) * simulations, "The simulated tables", "Take fewer `simulations`.")
    totals, positions = [], []
    for scores in league.simulated_scores:
        final = current + _compute_standings(index, league.remaining, scores, win, draw)
        order = np.lexsort([rng.random(final[0].shape), *-final[::-1]], axis=0)
        totals.append(final[0])
        positions.append(order.argsort(axis=0) + 1)
    position, points = np.hstack(positions), compute_estimates(np.hstack(totals), prob)
    table = {
        "played": pd.Series(league.played.ravel()).value_counts().reindex(index, fill_value=0),
        "remaining": pd.Series(league.remaining.ravel()).value_counts().reindex(index, fill_value=0),
        "points": pd.to_numeric(current[0, :, 0], downcast="integer"),
        "expected_points": points[:, 0],
        "lower": points[:, 2],
        "upper": points[:, 3],
        "position": position.mean(axis=1),
        "title": (position == 1).mean(axis=1),
        f"top_{top}": (position <= top).mean(axis=1),
        "relegation": (position > len(index) - relegated).mean(axis=1),
    }
    return (
        pd.DataFrame(table, index)
        .sort_values("position")
        .astype({"points": np.result_type(table["points"], int)})
    )
