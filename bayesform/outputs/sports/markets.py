"""Betting markets, settled on each fixture's score grid."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat

from bayesform.outputs.context import OutputContext
from bayesform.outputs.options import InYaml, PairsOrData, ReadSettings, convert_to_list
from bayesform.outputs.registry import register_output
from bayesform.outputs.sports.fixtures import compute_goal_parameters, get_match_index, get_team_pairs
from bayesform.outputs.sports.options import PromotedTeams
from bayesform.outputs.sports.outcomes import OUTCOMES, read_fixtures
from bayesform.outputs.sports.scores import compute_score_grid, select_matches


def _validate_line(line: float) -> float:
    if line * 4 % 1:
        raise ValueError("each line should be a multiple of 0.25, such as 2.5 or -0.75")
    return line + 0.0  # Without a negative zero.


type Line = Annotated[FiniteFloat, AfterValidator(_validate_line)]
type Handicaps = Annotated[
    Sequence[Line], BeforeValidator(convert_to_list, json_schema_input_type=list[float] | float)
]
type Totals = Annotated[
    Sequence[Annotated[Line, Field(gt=0)]],
    BeforeValidator(convert_to_list, json_schema_input_type=list[float] | float),
]


def _settle_line(margins: np.ndarray, line: float, names: tuple[str, str, str]) -> dict[str, np.ndarray]:
    """The fractions of a stake that win, lose and are refunded, by `names`, for a bet on `margins` > 0."""
    # A quarter line is half a stake on each of the two neighboring lines.
    parts = margins + np.array([[-0.25], [0.25]] if line * 2 % 1 else [[0.0]])
    fractions = {names[0]: (parts > 0).mean(axis=0), names[1]: (parts < 0).mean(axis=0)}
    return fractions if line % 1 == 0.5 else fractions | {names[2]: (parts == 0).mean(axis=0)}


def _build_payoffs(size: int, totals: Sequence[float], handicaps: Sequence[float]) -> dict[str, np.ndarray]:
    """By column, its value in each cell of a flattened `size` x `size` grid."""
    home, away = np.divmod(np.arange(size * size), size)
    payoffs = dict(zip(OUTCOMES, (home > away, home == away, home < away), strict=True))
    payoffs["both_score"] = (home > 0) & (away > 0)
    for line in totals:
        names = f"over_{line:g}", f"under_{line:g}", f"total_push_{line:g}"
        payoffs |= _settle_line(home + away - line, line, names)
    for line in handicaps:
        home_line, away_line = (f"{value:+g}" if value else "0" for value in (line, -line))
        names = f"home_{home_line}", f"away_{away_line}", f"handicap_push_{home_line}"
        payoffs |= _settle_line(home - away + line, line, names)
    return payoffs


@register_output(key="markets", shorthand=("data",), has_row_labels=True)
def price_markets(
    context: OutputContext,
    fixtures: Annotated[PairsOrData, InYaml(name="data")] = None,
    *,
    totals: Totals = (2.5,),
    handicaps: Handicaps = (),
    promoted: PromotedTeams = (),
    neutral: bool | None = None,
    read: ReadSettings = None,
) -> pd.DataFrame:
    """Probabilities for the result, both teams to score, totals and Asian handicaps.

    A line's columns are the expected fractions of a stake that win on each side, and that are refunded.
    The fair decimal odds of a side are (1 - push) / its column.

    Args:
        fixtures: A table, or (home, away) pairs. By default the unplayed matches, or else the rest of the
            season.
        totals: Lines for the total goals, in multiples of 0.25.
        handicaps: Goals added to the home side's score, in multiples of 0.25.
        neutral: Whether every fixture is on neutral ground. By default, the data say.
    """
    model = context.model
    sides, promoted = read_fixtures(model, fixtures, promoted, neutral, read)
    columns = list(_build_payoffs(1, totals, handicaps))
    values, payoffs = np.empty((len(sides) // 2, len(columns))), dict[int, np.ndarray]()
    goals = compute_goal_parameters(context.posterior, sides, promoted)
    for index in range(len(values)):
        grid = compute_score_grid(model.family, select_matches(goals, index, index + 1))
        if (size := len(grid)) not in payoffs:
            payoffs[size] = np.array(list(_build_payoffs(size, totals, handicaps).values()), dtype=float)
        values[index] = payoffs[size] @ grid.ravel()
    table = pd.DataFrame(values.clip(0, 1), get_match_index(sides), columns)
    table.insert(0, "home", get_team_pairs(sides)[:, 0])
    table.insert(1, "away", get_team_pairs(sides)[:, 1])
    table.attrs["probability_columns"] = columns
    return table
