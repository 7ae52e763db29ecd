"""The foul model with a base rate and a discrimination for each call type, in plain PyMC."""

import pandas as pd
import pymc as pm


def build(data: pd.DataFrame) -> pm.Model:
    season, seasons = pd.factorize(data["season"], sort=True)
    call, calls = pd.factorize(data["call_type"], sort=True)
    drawer, drawers = pd.factorize(data["disadvantaged_player"], sort=True)
    committer, committers = pd.factorize(data["committing_player"], sort=True)
    coords = {"season_name": seasons, "call": calls, "drawer": drawers, "committer": committers}
    with pm.Model(coords={name: list(levels) for name, levels in coords.items()}) as model:
        baseline = pm.Normal("baseline_season", 0, 2.5, dims="season_name")
        call_effect = pm.ZeroSumNormal("baseline_1|call_type", 1.5, dims="call")
        log_discrimination = pm.ZeroSumNormal("discrimination_1|call_type", 0.5, dims="call")

        drawing_sd = pm.HalfNormal("skill_1|disadvantaged_player_sigma", 5)
        drawing_z = pm.Normal("drawing_z", dims="drawer")
        drawing = pm.Deterministic("skill_1|disadvantaged_player", drawing_sd * drawing_z, dims="drawer")

        committing_sd = pm.HalfNormal("skill_1|committing_player_sigma", 5)
        committing_z = pm.Normal("committing_z", dims="committer")
        committing = pm.Deterministic(
            "skill_1|committing_player", committing_sd * committing_z, dims="committer"
        )

        skill = drawing[drawer] + committing[committer]
        log_odds = baseline[season] + call_effect[call] + pm.math.exp(log_discrimination)[call] * skill
        pm.Bernoulli("foul_called", logit_p=log_odds, observed=data["foul_called"].to_numpy())
    return model
