"""One year of Australian motor policies, and a simulation with Poisson claim counts and Wald costs."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from bayesform.datasets.record import Parameters, Truths
from bayesform.datasets.simulation import SimulatedDataset, get_row_effects

COLUMNS = {
    "veh_value": "float64",
    "exposure": "float64",
    "clm": "int64",
    "numclaims": "int64",
    "claimcst0": "float64",
    "veh_body": "str",
    "veh_age": "int64",
    "gender": "str",
    "area": "str",
    "agecat": "int64",
}
# The simulation's mix of policies, in percent, is close to the real portfolio's.
PERCENTAGES: dict[str, dict[str | int, float]] = {
    "veh_body": {
        "BUS": 0.1,
        "CONVT": 0.1,
        "COUPE": 1.1,
        "HBACK": 28,
        "HDTOP": 2.3,
        "MCARA": 0.2,
        "MIBUS": 1.1,
        "PANVN": 1.1,
        "RDSTR": 0.1,
        "SEDAN": 32.5,
        "STNWG": 24,
        "TRUCK": 2.6,
        "UTE": 6.8,
    },
    "veh_age": {1: 18, 2: 24, 3: 30, 4: 28},
    "gender": {"F": 57, "M": 43},
    "area": {"A": 24, "B": 20, "C": 30, "D": 12, "E": 9, "F": 5},
    "agecat": {1: 8, 2: 19, 3: 23, 4: 24, 5: 16, 6: 10},
}
RATING_FACTORS = {"C(agecat)": "agecat", "gender": "gender", "area": "area"}


def parse_file(path: Path) -> pd.DataFrame:
    import rdata

    constructors = {**rdata.conversion.DEFAULT_CLASS_MAP, "factor": _convert_factor}
    policies = rdata.read_rda(path, constructor_dict=constructors, default_encoding="ascii")["dataCar"]
    return pd.DataFrame({name: policies[name].array for name in COLUMNS}).astype(COLUMNS)


def _convert_factor(
    codes: np.ndarray, attributes: Mapping[str, np.ndarray]
) -> pd.api.extensions.ExtensionArray:
    """An R factor as text. rdata's own converter loops over rows in Python, which takes most of a load."""
    return pd.array(attributes["levels"], dtype="str").take(np.asarray(codes) - 1)


def simulate_dataset(rng: np.random.Generator, rows: int, truths: Truths) -> SimulatedDataset:
    policies = pd.DataFrame(
        {column: _draw_levels(rng, rows, percentages) for column, percentages in PERCENTAGES.items()}
    )
    policies["veh_value"] = rng.lognormal(0.4, 0.6, rows).round(2)
    policies["exposure"] = rng.integers(1, 365, rows, endpoint=True) / 365.25
    policies["numclaims"] = rng.poisson(policies["exposure"] * _compute_mean(policies, truths["frequency"]))
    policies["clm"] = policies["numclaims"] > 0
    # One cost for each policy that claims, however often: that is what the case study models.
    severity = truths["severity"]
    policies["claimcst0"] = policies["clm"] * rng.wald(_compute_mean(policies, severity), severity["lam"])
    return SimulatedDataset(policies[list(COLUMNS)].astype(COLUMNS), truths)


def _draw_levels(rng: np.random.Generator, rows: int, percentages: dict[str | int, float]) -> pd.Index:
    weights = np.array(list(percentages.values()))
    return pd.Index(list(percentages)).take(rng.choice(len(percentages), rows, p=weights / weights.sum()))


def _compute_mean(policies: pd.DataFrame, parameters: Parameters) -> np.ndarray:
    effects = (get_row_effects(term, policies[column], parameters) for term, column in RATING_FACTORS.items())
    return np.exp(parameters["Intercept"] + sum(effects))
