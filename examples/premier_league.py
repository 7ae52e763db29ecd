"""Goals from attack, defence and home advantage, with partial pooling over teams, in plain PyMC."""

import pandas as pd
import pymc as pm


def build(data: pd.DataFrame) -> pm.Model:
    teams = pd.Index(sorted({*data["home_team"], *data["away_team"]}))
    host, visitor = teams.get_indexer(data["home_team"]), teams.get_indexer(data["away_team"])
    with pm.Model(coords={"team": list(teams)}) as model:
        home = pm.Normal("home", 0, 10)

        # Non-centred: early in a season the scales can be near zero, where a centred model diverges.
        attack_sd = pm.HalfNormal("1|attack_sigma", 1)
        attack_z = pm.ZeroSumNormal("attack_z", dims="team")
        attack = pm.Deterministic("1|attack", attack_sd * attack_z, dims="team")

        defence_sd = pm.HalfNormal("1|defence_sigma", 1)
        defence_z = pm.ZeroSumNormal("defence_z", dims="team")
        defence = pm.Deterministic("1|defence", defence_sd * defence_z, dims="team")

        # Defence is added, so a team with a high value concedes more.
        home_rate = pm.math.exp(home + attack[host] + defence[visitor])
        away_rate = pm.math.exp(attack[visitor] + defence[host])
        pm.Poisson("home_goals", home_rate, observed=data["home_goals"].to_numpy())
        pm.Poisson("away_goals", away_rate, observed=data["away_goals"].to_numpy())
    return model
