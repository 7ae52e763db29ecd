"""Foul calls with the clock and the score, in plain PyMC: a trailing team fouls on purpose, late."""

import numpy as np
import pandas as pd
import pymc as pm


def build(data: pd.DataFrame) -> pm.Model:
    trailing = data["trailing_committing"].to_numpy(float)
    clock = np.log1p(data["seconds_left"].to_numpy(float))
    situation = {
        "trailing_committing": trailing,
        "log1p(seconds_left)": clock,
        "trailing_committing:log1p(seconds_left)": trailing * clock,
    }
    season, seasons = pd.factorize(data["season"], sort=True)
    with pm.Model(coords={"season_name": list(seasons)}) as model:
        log_odds = pm.Normal("season", 0, 2.5, dims="season_name")[season]
        for term, values in situation.items():
            log_odds = log_odds + pm.Normal(term, 0, 1) * values
        for role in ("disadvantaged_player", "committing_player"):
            player, players = pd.factorize(data[role], sort=True)
            model.add_coord(role, list(players))
            # Non-centred: most players have few plays.
            spread = pm.HalfNormal(f"1|{role}_sigma", 5)
            effect = pm.Deterministic(f"1|{role}", spread * pm.Normal(f"{role}_z", dims=role), dims=role)
            log_odds = log_odds + effect[player]
        pm.Bernoulli("foul_called", logit_p=log_odds, observed=data["foul_called"].to_numpy())
    return model
