"""Draws to a table of means, sds and intervals."""

import numpy as np
import pandas as pd

from bayesform.diagnostics.convergence import ConvergenceDiagnostics
from bayesform.diagnostics.statistics import DIAGNOSTIC_NAMES
from bayesform.errors import SpecError
from bayesform.prediction.posterior import Posterior

PROBABILITY = 0.95
ESTIMATES = ("mean", "sd", "lower", "upper")
BLOCK_VALUES = 500_000


def compute_estimates(samples: np.ndarray, prob: float = PROBABILITY) -> np.ndarray:
    """ESTIMATES for each row of rows x samples. The interval is equal-tailed."""
    if not (isinstance(prob, int | float) and 0 < prob < 1):
        raise SpecError(f"prob must lie between 0 and 1, such as 0.95, not {prob!r}.")
    out, count = np.empty((len(samples), len(ESTIMATES))), samples.shape[1]
    below, fraction = np.divmod(np.array([1 - prob, 1 + prob]) / 2 * (count - 1), 1)
    below, step = below.astype(int), max(BLOCK_VALUES // count, 1)
    above = np.minimum(below + 1, count - 1)
    for start in range(0, len(samples), step):
        block, estimates = (
            np.array(samples[start : start + step], dtype=float, order="C"),
            out[start : start + step],
        )
        # The vectorized sort is quicker than np.partition, and by a factor of 10 on tied counts.
        block.sort(axis=1)
        estimates[:, 2:] = block[:, below] + fraction * (block[:, above] - block[:, below])
        estimates[:, 0] = block.mean(axis=1)
        block -= estimates[:, :1]
        estimates[:, 1] = np.sqrt(np.vecdot(block, block) / (count - 1))
    return out


def build_summary_table(
    posterior: Posterior, diagnostics: ConvergenceDiagnostics, prob: float = PROBABILITY
) -> pd.DataFrame:
    reported = posterior.model.reported
    samples = (posterior.samples[p.name].reshape(posterior.sample_count, -1).T for p in reported)
    values = np.hstack(
        [np.concatenate([compute_estimates(each, prob) for each in samples]), diagnostics.table]
    )
    index = pd.Index([label for parameter in reported for label in parameter.labels], name="parameter")
    return pd.DataFrame(values, index, [*ESTIMATES, *DIAGNOSTIC_NAMES])


def format_summary_row(row: pd.Series[float]) -> list[str]:
    """A summary row as text, with the estimates to the sd's second or third digit."""
    size = row["sd"] if row["sd"] > 1e-12 * abs(row["mean"]) else abs(row["mean"]) or 1.0
    decimals = int(np.clip(1 - np.floor(np.log10(size / 3)), 0, 20)) if np.isfinite(size) else 0
    cells = [
        f"{row[name]:,.{decimals}f}" if decimals < 8 and size < 1e9 else f"{row[name]:.5g}"
        for name in ESTIMATES
    ]
    if np.isnan(row["r_hat"]):
        return [*cells, "", "", ""]
    return [*cells, f"{row['ess_bulk']:,.0f}", f"{row['ess_tail']:,.0f}", f"{row['r_hat']:.3f}"]
