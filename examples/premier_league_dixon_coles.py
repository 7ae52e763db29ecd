"""Poisson goals with Dixon and Coles's correction to the four lowest scores, in plain PyMC."""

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
        pm.Poisson("home_goals", home_rate, observed=home_goals)
        pm.Poisson("away_goals", away_rate, observed=away_goals)

        rho = pm.TruncatedNormal("rho", 0, 0.1, lower=-1, upper=1)
        slopes = {(0, 0): -home_rate * away_rate, (0, 1): home_rate, (1, 0): away_rate, (1, 1): -1}
        slope = sum(((home_goals == x) & (away_goals == y)) * value for (x, y), value in slopes.items())
        pm.Potential("low_scores", pm.math.log(1 + rho * slope).sum())
    return model
