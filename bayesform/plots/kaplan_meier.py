"""The weighted Kaplan-Meier estimate."""

import numpy as np


def compute_kaplan_meier(
    times: np.ndarray, is_event: np.ndarray, weights: np.ndarray, entries: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The distinct `times`, and the survival just after each. A row is at risk from its entry on."""
    distinct, inverse = np.unique(times, return_inverse=True)
    exits, events = np.bincount(inverse, weights), np.bincount(inverse, weights * is_event)
    starts = np.minimum(np.searchsorted(distinct, entries, side="right"), inverse)
    at_risk = np.cumsum(np.bincount(starts, weights, len(distinct)) - exits) + exits
    return distinct, np.cumprod(1 - np.divide(events, at_risk, out=np.zeros(len(events)), where=events > 0))


def evaluate_kaplan_meier(
    times: np.ndarray, is_event: np.ndarray, weights: np.ndarray, grid: np.ndarray
) -> np.ndarray:
    """The survival at each time in `grid`, with every row at risk from the start."""
    distinct, survival = compute_kaplan_meier(times, is_event, weights, np.full(len(times), -np.inf))
    return np.r_[1.0, survival][np.searchsorted(distinct, grid, side="right")]
