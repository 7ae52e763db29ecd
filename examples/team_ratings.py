"""Team ratings from wins and losses: the Bradley-Terry model, in plain PyMC."""

import pandas as pd
import pymc as pm


def build(data: pd.DataFrame) -> pm.Model:
    teams = pd.Index(sorted({*data["team_a"], *data["team_b"]}))
    team_a, team_b = teams.get_indexer(data["team_a"]), teams.get_indexer(data["team_b"])
    with pm.Model(coords={"team": list(teams)}) as model:
        rating = pm.Normal("rating", 0, 1, dims="team")
        pm.Bernoulli("a_wins", logit_p=rating[team_a] - rating[team_b], observed=data["a_wins"].to_numpy())
    return model
