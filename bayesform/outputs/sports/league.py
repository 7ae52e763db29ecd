"""A league's played and remaining matches, with simulated scores, under a model of goals or of ratings."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesform.data.levels import convert_to_levels, format_level
from bayesform.data.matches import find_latest_value
from bayesform.errors import DataError, build_unknown_error
from bayesform.models.table import require_columns
from bayesform.outputs.sports import games
from bayesform.outputs.sports.fixtures import compute_goal_parameters, get_team_pairs
from bayesform.outputs.sports.schedule import ScheduleOptions, build_schedule, list_remaining_pairs
from bayesform.outputs.sports.scores import sample_scores
from bayesform.prediction.api import compute_prediction_draws
from bayesform.prediction.posterior import Posterior

BLOCK_VALUES = 1_000_000


class League(NamedTuple):
    """`played` and `remaining` are matches x (home, away).

    `scores` has one value for each played side, and each block of `simulated_scores` is sides x seasons.
    """

    played: np.ndarray
    scores: np.ndarray
    remaining: np.ndarray
    simulated_scores: Iterator[np.ndarray]


def build_goals_league(
    posterior: Posterior,
    options: ScheduleOptions,
    fixtures: object,
    simulations: int,
    rng: np.random.Generator,
) -> League:
    played, remaining = build_schedule(posterior.model, options, fixtures)
    goals = compute_goal_parameters(posterior, remaining, options.promoted)
    draws = np.resize(rng.permutation(posterior.sample_count), simulations)
    simulated = (
        sample_scores(posterior.model.family, {name: values[:, block] for name, values in goals.items()}, rng)
        for block in np.array_split(draws, simulations * len(remaining) // BLOCK_VALUES + 1)
    )
    return League(
        get_team_pairs(played), played["goals"].to_numpy(dtype=float), get_team_pairs(remaining), simulated
    )


def _convert_to_scores(leads: np.ndarray) -> np.ndarray:
    """Half of the lead for each side, with opposite signs, so that the difference of scores is the lead."""
    return np.stack([leads / 2, -leads / 2], axis=1).reshape(2 * len(leads), *leads.shape[1:])


def build_ratings_league(
    posterior: Posterior,
    options: ScheduleOptions,
    fixtures: object,
    simulations: int,
    rng: np.random.Generator,
    season_column: str | None,
) -> League:
    model = posterior.model
    played, leads = games.get_game_pairs(model, model.rows().frame), games.read_leads(model, model.rows())
    is_current = np.full(len(played), not options.teams)
    if season_column:
        table = model.rows().frame if model.table is None else model.table
        require_columns(table, [season_column])
        latest = format_level(find_latest_value(table, season_column, model.spec))
        is_current &= convert_to_levels(table[season_column]) == latest
    played, leads, teams = played[is_current], leads[is_current], list(map(format_level, options.teams))
    if fixtures is None:
        teams = sorted(set(teams or [*played.ravel(), *map(format_level, options.promoted)]))
        fixtures = list_remaining_pairs(teams, played, options.meetings) if options.round_robin else []
    remaining = games.read_games(model, fixtures)
    games.check_teams(model, remaining, options.promoted)
    pairs = games.get_game_pairs(model, remaining)
    for team in sorted(set(pairs.ravel()).difference(teams)) if teams else ():
        raise build_unknown_error("team of the new season", team, teams)
    for name in games.list_predictor_columns(model) if len(remaining) else ():
        if name not in remaining.columns:
            raise DataError(
                f"The games to come need a value of '{name}'. Pass them as `fixtures`, with that column."
            )

    def simulate_scores() -> Iterator[np.ndarray]:
        for start in range(0, simulations, posterior.sample_count):
            selected = posterior.thin_draws(simulations - start)
            responses = np.empty((0, selected.sample_count))
            if len(remaining):
                responses = compute_prediction_draws(
                    selected, remaining, kind="response", seed=int(rng.integers(2**32)),
                    new_levels="sample" if options.promoted else "error", confirm_new=True,
                )[1]  # fmt: skip
            yield _convert_to_scores(games.convert_to_leads(model, responses))

    return League(played, _convert_to_scores(leads), pairs, simulate_scores())
