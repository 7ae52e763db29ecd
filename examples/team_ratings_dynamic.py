"""Bradley-Terry ratings with draws, which move as random walks between games, in plain PyMC."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt


def build(data: pd.DataFrame) -> pm.Model:
    date = pd.to_datetime(data["date"].astype(str))
    sides = pd.MultiIndex.from_arrays([[*data["home_team"], *data["away_team"]], [*date, *date]])
    # A state for each team on each day on which it played.
    states = sides.unique().sort_values()
    host, visitor = states.get_indexer(sides).reshape(2, -1)
    team = pd.factorize(states.get_level_values(0))[0]
    gaps = pd.Series(states.get_level_values(1)).groupby(team).diff().dt.days.fillna(0).to_numpy()
    first_state = np.searchsorted(team, team)
    result = pd.Index(["loss", "draw", "win"]).get_indexer(data["result"])

    coords = {"state": [f"{name}, {day:%Y-%m-%d}" for name, day in states], "cut": [0, 1]}
    with pm.Model(coords=coords) as model:
        start_sd = pm.HalfNormal("rating_start_sigma", 1)
        daily_sd = pm.HalfNormal("rating_sigma", 0.03)
        steps = (start_sd * (gaps == 0) + daily_sd * np.sqrt(gaps)) * pm.Normal("steps", dims="state")
        totals = pt.cumsum(steps)
        rating = pm.Deterministic("rating", totals - (totals - steps)[first_state], dims="state")

        threshold = pm.Normal(
            "threshold", 0, 2, dims="cut", transform=pm.distributions.transforms.ordered, initval=[-1, 1]
        )
        pm.OrderedLogistic(
            "result", rating[host] - rating[visitor], threshold, observed=result, compute_p=False
        )
    return model
