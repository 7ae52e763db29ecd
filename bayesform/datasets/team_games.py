"""Games between teams with known Bradley-Terry ratings."""

from itertools import permutations

import numpy as np
import pandas as pd

from bayesform.datasets.record import Parameters, Truths
from bayesform.datasets.simulation import SimulatedDataset, convert_to_outcomes, get_row_effects


def simulate_dataset(rng: np.random.Generator, rows: int, truths: Truths) -> SimulatedDataset:
    """A season of games between random pairs."""
    ratings = truths["ratings"]
    pairs = np.array(list(permutations(_list_teams(ratings), 2)))
    # Drawn game by game, so that a short season is the start of a longer one with the same seed.
    pairing, uniform = rng.random((rows, 2)).T
    games = pd.DataFrame(pairs[(pairing * len(pairs)).astype(int)], columns=["team_a", "team_b"])
    lead = get_row_effects("rating", games["team_a"], ratings) - get_row_effects(
        "rating", games["team_b"], ratings
    )
    return SimulatedDataset(games.assign(a_wins=convert_to_outcomes(uniform, lead)), truths)


def simulate_head_to_head(rng: np.random.Generator, rows: int, truths: Truths) -> SimulatedDataset:
    """A series in which the first team wins every game but one."""
    favorite, underdog = _list_teams(truths["ratings"])
    wins = np.ones(rows, dtype=np.int64)
    wins[rng.integers(rows)] = 0
    return SimulatedDataset(pd.DataFrame({"team_a": favorite, "team_b": underdog, "a_wins": wins}), truths)


def _list_teams(ratings: Parameters) -> list[str]:
    return [name.removeprefix("rating[").removesuffix("]") for name in ratings]
