"""The average claim by age band, gender and area: a gamma quasi-likelihood, in plain PyMC."""

import numpy as np
import pandas as pd
import pymc as pm

COLUMNS = {"C(agecat)": "agecat", "gender": "gender", "area": "area"}


def estimate_shape(design: np.ndarray, cost: np.ndarray, counts: np.ndarray) -> float:
    """One over the squared Pearson residuals of a gamma GLM, averaged by leverage."""
    projection = np.linalg.solve(design.T * counts @ design, design.T * counts)
    log_mean = np.full(len(cost), np.log(cost.mean()))
    for _ in range(50):
        log_mean += design @ (projection @ (cost / np.exp(log_mean) - 1))
    leverage = np.sum(design * projection.T, axis=1)
    return float(leverage @ (1 - leverage) / (leverage @ (counts * (cost / np.exp(log_mean) - 1) ** 2)))


def build(data: pd.DataFrame) -> pm.Model:
    claims = data[data["numclaims"] > 0]
    counts = claims["numclaims"].to_numpy(float)
    cost = claims["claimcst0"].to_numpy() / counts
    indicators = {
        term: pd.get_dummies(claims[column].astype(str), drop_first=True, dtype=float)
        for term, column in COLUMNS.items()
    }
    shape = estimate_shape(np.column_stack([np.ones(len(cost)), *indicators.values()]), cost, counts)
    with pm.Model() as model:
        # The intercept's prior is on the log cost of the average claim.
        centered = pm.Normal("centered_intercept", np.log(np.average(cost, weights=counts)), 2.5)
        effects, shift = 0, 0
        for term, columns in indicators.items():
            model.add_coord(f"{COLUMNS[term]}_level", list(columns))
            effect = pm.Normal(term, 0, 1, dims=f"{COLUMNS[term]}_level")
            effects += pm.math.dot(columns.to_numpy(), effect)
            shift += pm.math.dot(np.average(columns, axis=0, weights=counts), effect)
        mean = pm.math.exp(pm.Deterministic("Intercept", centered - shift) + effects)
        pm.Potential("cost", (counts * pm.logp(pm.Gamma.dist(alpha=shape, beta=shape / mean), cost)).sum())
    return model
