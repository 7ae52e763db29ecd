"""How far apart two sets of draws are, in Monte Carlo standard errors."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import stats

from bayesform.outputs.summary import ESTIMATES, compute_estimates

FALSE_POSITIVE_RATE = 0.001
# The standard errors are themselves estimates, good to about a tenth, as a t with this many degrees allows.
DEGREES_OF_FREEDOM = 60
STATISTICS = ("mean", "sd")


def compute_threshold(parameter_count: int) -> float:
    """The largest difference that chance explains, among the means and sds of this many parameters."""
    return float(
        stats.t.isf(FALSE_POSITIVE_RATE / (2 * len(STATISTICS) * parameter_count), DEGREES_OF_FREEDOM)
    )


def compute_differences(actual: np.ndarray, reference: np.ndarray, labels: Sequence[str]) -> pd.DataFrame:
    """Both sides' estimates and their differences, from draws of chain x draw x parameter."""
    table = pd.DataFrame(index=pd.Index(labels, name="parameter"))
    for suffix, draws in (("", actual), ("_pymc", reference)):
        table[[name + suffix for name in ESTIMATES]] = compute_estimates(draws.reshape(-1, len(labels)).T)
    for name in STATISTICS:
        table[f"mcse_{name}"] = np.hypot(
            _compute_standard_errors(actual, name), _compute_standard_errors(reference, name)
        )
        table[f"z_{name}"] = (table[name] - table[f"{name}_pymc"]) / table[f"mcse_{name}"]
    table["agrees"] = (table[["z_mean", "z_sd"]].abs() <= compute_threshold(len(labels))).all(axis=1)
    return table


def _compute_standard_errors(draws: np.ndarray, statistic: str) -> np.ndarray:
    # Standardized first, since ArviZ takes draws on a tiny scale for a constant.
    scale, errors = draws.std(axis=(0, 1)), np.zeros(draws.shape[2])
    varies = np.ptp(draws, axis=(0, 1)) > 0
    if varies.any():
        standardized = (draws - draws.mean(axis=(0, 1)))[..., varies] / scale[varies]
        errors[varies] = array_stats.mcse(np.moveaxis(standardized, 2, 0), method=statistic) * scale[varies]
    return errors
