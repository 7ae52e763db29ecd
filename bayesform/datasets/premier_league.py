"""Premier League results of 2019-20, and a simulation league with known attack and defence."""

from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd

from bayesform.datasets.record import Truths
from bayesform.datasets.simulation import SimulatedDataset, generate_labels, label_values

COLUMNS = ["home_team", "home_goals", "away_goals", "away_team"]
TEAMS = 20


def parse_file(path: Path) -> pd.DataFrame:
    matches = pd.read_csv(path, names=COLUMNS, skipinitialspace=True)
    return matches.assign(**{side: matches[side].str.strip() for side in ("home_team", "away_team")})


def simulate_dataset(rng: np.random.Generator, rows: int, truths: Truths) -> SimulatedDataset:
    """The first `rows` matches of a double round robin, played in random order."""
    specified, teams = truths["goals"], generate_labels("Team", TEAMS)
    attack = _draw_zero_sum(rng, specified["1|attack_sigma"])
    defence = _draw_zero_sum(rng, specified["1|defence_sigma"])
    host, visitor = rng.permutation(np.array(list(permutations(range(TEAMS), 2))))[:rows].T
    matches = pd.DataFrame(
        {
            "home_team": teams[host],
            "home_goals": rng.poisson(np.exp(specified["home"] + attack[host] + defence[visitor])),
            "away_goals": rng.poisson(np.exp(attack[visitor] + defence[host])),
            "away_team": teams[visitor],
        }
    )
    effects = label_values("1|attack", teams, attack) | label_values("1|defence", teams, defence)
    return SimulatedDataset(matches, {"goals": specified | effects})


def _draw_zero_sum(rng: np.random.Generator, scale: float) -> np.ndarray:
    """Effects whose sd is exactly `scale`: twenty raw draws can miss it too far for a fit to recover it."""
    effects = rng.standard_normal(TEAMS)
    return scale * (effects - effects.mean()) / effects.std(ddof=1)
