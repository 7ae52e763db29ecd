"""Is drawing or avoiding a foul a skill? An item-response model of NBA plays, in plain PyMC."""

import pandas as pd
import pymc as pm


def build(data: pd.DataFrame) -> pm.Model:
    season, seasons = pd.factorize(data["season"], sort=True)
    drawer, drawers = pd.factorize(data["disadvantaged_player"], sort=True)
    committer, committers = pd.factorize(data["committing_player"], sort=True)
    coords = {"season_name": list(seasons), "drawer": list(drawers), "committer": list(committers)}
    with pm.Model(coords=coords) as model:
        baseline = pm.Normal("season", 0, 2.5, dims="season_name")

        # Most players have few plays, so both sets of effects are non-centred.
        drawing_sd = pm.HalfNormal("1|disadvantaged_player_sigma", 5)
        drawing_z = pm.Normal("drawing_z", dims="drawer")
        drawing = pm.Deterministic("1|disadvantaged_player", drawing_sd * drawing_z, dims="drawer")

        committing_sd = pm.HalfNormal("1|committing_player_sigma", 5)
        committing_z = pm.Normal("committing_z", dims="committer")
        committing = pm.Deterministic("1|committing_player", committing_sd * committing_z, dims="committer")

        log_odds = baseline[season] + drawing[drawer] + committing[committer]
        pm.Bernoulli("foul_called", logit_p=log_odds, observed=data["foul_called"].to_numpy())
    return model
