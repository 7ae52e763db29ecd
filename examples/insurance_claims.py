"""Claim cost by age band, gender and area: a Wald regression with a log link, in plain PyMC."""

import numpy as np
import pandas as pd
import pymc as pm

# The prior sd of each level's effect against the reference level: age band 1, women, area A.
PRIOR_SD = {
    "C(agecat)": {"2": 0.32, "3": 6.94, "4": 1.13, "5": 5.44, "6": 9.01},
    "gender": {"M": 5.0},
    "area": {"B": 0.86, "C": 0.25, "D": 1.3, "E": 0.76, "F": 5.33},
}
COLUMN = {"C(agecat)": "agecat", "gender": "gender", "area": "area"}


def build(data: pd.DataFrame) -> pm.Model:
    claims = data[data["claimcst0"] > 0]
    with pm.Model() as model:
        log_mean = pm.Normal("Intercept", 0, 5)
        for term, prior_sd in PRIOR_SD.items():
            column = COLUMN[term]
            model.add_coord(f"{column}_level", list(prior_sd))
            effect = pm.Normal(term, 0, list(prior_sd.values()), dims=f"{column}_level")
            # The reference level has no prior, so it gets index -1: the zero appended to the effects.
            level = pd.Index(prior_sd).get_indexer(claims[column].astype(str))
            log_mean = log_mean + pm.math.concatenate([effect, np.zeros(1)])[level]
        lam = pm.HalfCauchy("lam", 1)
        pm.Wald("claimcst0", mu=pm.math.exp(log_mean), lam=lam, observed=claims["claimcst0"].to_numpy())
    return model
