"""Bivariate Poisson goals: each side's own count plus a count that both share, in plain PyMC."""

import numpy as np
import pandas as pd
import pymc as pm


def build(data: pd.DataFrame) -> pm.Model:
    teams = pd.Index(sorted({*data["home_team"], *data["away_team"]}))
    host, visitor = teams.get_indexer(data["home_team"]), teams.get_indexer(data["away_team"])
    home_goals, away_goals = data["home_goals"].to_numpy(), data["away_goals"].to_numpy()
    with pm.Model(coords={"team": list(teams)}) as model:
        intercept = pm.Normal("Intercept", 0, 2)
        home = pm.Normal("home", 0, 0.5)

        attack_sd = pm.HalfNormal("1|attack_sigma", 1)
        attack_z = pm.ZeroSumNormal("attack_z", dims="team")
        attack = pm.Deterministic("1|attack", attack_sd * attack_z, dims="team")

        defence_sd = pm.HalfNormal("1|defence_sigma", 1)
        defence_z = pm.ZeroSumNormal("defence_z", dims="team")
        defence = pm.Deterministic("1|defence", defence_sd * defence_z, dims="team")

        home_rate = pm.math.exp(intercept + home + attack[host] + defence[visitor])
        away_rate = pm.math.exp(intercept + attack[visitor] + defence[host])
        shared_rate = pm.HalfNormal("lambda3", 0.25)

        # The shared count is summed out. A value above either score has no weight.
        smaller = np.minimum(home_goals, away_goals)
        candidates = np.arange(smaller.max() + 1)[:, None]
        shared = np.minimum(candidates, smaller)
        terms = (
            pm.logp(pm.Poisson.dist(home_rate), home_goals - shared)
            + pm.logp(pm.Poisson.dist(away_rate), away_goals - shared)
            + pm.logp(pm.Poisson.dist(shared_rate), shared)
        )
        pm.Potential("scores", pm.math.log((pm.math.exp(terms) * (candidates <= smaller)).sum(axis=0)).sum())
    return model
