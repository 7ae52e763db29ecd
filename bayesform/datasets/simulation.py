"""What the simulators share."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesform.datasets.record import Parameters, Truths


class SimulatedDataset(NamedTuple):
    """Simulated rows, and every parameter behind them: the specified ones and those drawn on the way."""

    table: pd.DataFrame
    truths: Truths


def generate_labels(noun: str, count: int) -> np.ndarray:
    """Labels that sort in order: 'Team 01' to 'Team 20'."""
    return np.array([f"{noun} {number:0{len(str(count))}}" for number in range(1, count + 1)], dtype=object)


def label_values(term: str, levels: Iterable[object], values: Iterable[float]) -> Parameters:
    """A term's values under the names that a fit prints."""
    return {f"{term}[{level}]": value for level, value in zip(levels, values, strict=True)}


def get_row_effects(term: str, labels: pd.Series, parameters: Parameters) -> np.ndarray:
    """Each row's effect. A level with no parameter is the reference, at zero."""
    codes, levels = pd.factorize(labels)
    return np.array([parameters.get(f"{term}[{level}]", 0.0) for level in levels])[codes]


def convert_to_outcomes(uniform: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
    """Turn uniform draws into 0/1 outcomes with the given log-odds."""
    return (uniform < 1 / (1 + np.exp(-log_odds))).astype(np.int64)
