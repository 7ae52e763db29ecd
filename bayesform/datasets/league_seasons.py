"""Dated matches over several seasons, between teams whose attack and defence are random walks."""

from itertools import permutations

import numpy as np
import pandas as pd

from bayesform.datasets.record import Truths
from bayesform.datasets.simulation import SimulatedDataset, generate_labels

TEAM_COUNT = 8
FIRST_YEAR = 2021
INITIAL_SD, DAILY_SD = 0.25, 0.012
SEASON_DAYS = 280


def simulate_dataset(rng: np.random.Generator, rows: int, truths: Truths) -> SimulatedDataset:
    """Double round robins. After each, a new team replaces the one with the worst goal difference."""
    specified, season_rows = truths["goals"], TEAM_COUNT * (TEAM_COUNT - 1)
    season_count = -(-rows // season_rows)
    teams = generate_labels("Team", TEAM_COUNT + season_count - 1)
    steps = rng.normal(0, DAILY_SD, (2, len(teams), 365 * season_count))
    attack, defence = rng.normal(0, INITIAL_SD, (2, len(teams), 1)) + steps.cumsum(axis=-1)
    members, seasons = np.arange(TEAM_COUNT), []
    for season in range(season_count):
        host, visitor = rng.permutation(np.array(list(permutations(members, 2)))).T
        day = 365 * season + np.arange(season_rows) * SEASON_DAYS // season_rows
        home_goals = rng.poisson(
            np.exp(specified["Intercept"] + specified["home"] + attack[host, day] + defence[visitor, day])
        )
        away_goals = rng.poisson(np.exp(specified["Intercept"] + attack[visitor, day] + defence[host, day]))
        lead = home_goals - away_goals
        columns = {
            "season": f"{FIRST_YEAR + season}-{FIRST_YEAR + season + 1}",
            "date": (np.datetime64(f"{FIRST_YEAR}-08-07") + day).astype(str),
            "home_team": teams[host],
            "away_team": teams[visitor],
            "home_goals": home_goals,
            "away_goals": away_goals,
            "result": np.array(["loss", "draw", "win"])[np.sign(lead) + 1],
        }
        seasons.append(pd.DataFrame(columns))
        differences = np.bincount(host, lead) - np.bincount(visitor, lead)
        members[differences[members].argmin()] = TEAM_COUNT + season
    return SimulatedDataset(pd.concat(seasons, ignore_index=True).iloc[:rows], truths)
