"""Goals from attack, defence and home advantage, with no pooling over teams, in plain PyMC."""

import pandas as pd
import pymc as pm


def build(data: pd.DataFrame) -> pm.Model:
    # One row for each side of each match: the home sides, then the away sides.
    scorer, teams = pd.factorize(pd.concat([data["home_team"], data["away_team"]]), sort=True)
    conceder = teams.get_indexer(pd.concat([data["away_team"], data["home_team"]]))
    goals = pd.concat([data["home_goals"], data["away_goals"]]).to_numpy()
    at_home = [1] * len(data) + [0] * len(data)
    with pm.Model(coords={"team": list(teams)}) as model:
        home = pm.Normal("home", 0, 10)
        attack = pm.ZeroSumNormal("1|attack", sigma=2, dims="team")
        defence = pm.ZeroSumNormal("1|defence", sigma=2, dims="team")
        pm.Poisson("goals", pm.math.exp(home * at_home + attack[scorer] + defence[conceder]), observed=goals)
    return model
