"""Goals from attack and defence that take a random step every four weeks, in plain PyMC."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

PERIOD_DAYS = 28


def build(data: pd.DataFrame) -> pm.Model:
    teams = pd.Index(sorted({*data["home_team"], *data["away_team"]}))
    period = (pd.to_datetime(data["date"]) - pd.Timestamp("1970-01-01")).dt.days // PERIOD_DAYS
    sides = pd.MultiIndex.from_arrays([[*data["home_team"], *data["away_team"]], [*period, *period]])
    # A state for each team in each period in which it played.
    states = sides.unique().sort_values()
    host, visitor = states.get_indexer(sides).reshape(2, -1)
    team = teams.get_indexer(states.get_level_values(0))
    gaps = pd.Series(states.get_level_values(1)).groupby(team).diff()
    is_first, step_sizes = gaps.isna().to_numpy(), np.sqrt(gaps.fillna(0).to_numpy())
    first_state = np.searchsorted(team, team)

    coords = {"state": [f"{name}, {time}" for name, time in states]}
    with pm.Model(coords=coords) as model:
        intercept = pm.Normal("Intercept", 0, 2)
        home = pm.Normal("home", 0, 0.5)
        strengths = []
        for skill in ("attack", "defence"):
            start_sd = pm.HalfNormal(f"{skill}_walk_start_sigma", 1)
            step_sd = pm.HalfNormal(f"{skill}_walk_sigma", 0.05)
            steps = (start_sd * is_first + step_sd * step_sizes) * pm.Normal(f"{skill}_steps", dims="state")
            totals = pt.cumsum(steps)
            walk = pm.Deterministic(f"{skill}_walk", totals - (totals - steps)[first_state], dims="state")
            strengths.append(walk)

        attack, defence = strengths
        home_rate = pm.math.exp(intercept + home + attack[host] + defence[visitor])
        away_rate = pm.math.exp(intercept + attack[visitor] + defence[host])
        pm.Poisson("home_goals", home_rate, observed=data["home_goals"].to_numpy())
        pm.Poisson("away_goals", away_rate, observed=data["away_goals"].to_numpy())
    return model
