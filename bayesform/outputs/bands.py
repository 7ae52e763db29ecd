"""Quantile bands under weights."""

import numpy as np


def assign_bands(values: np.ndarray, exposure: np.ndarray, count: int) -> np.ndarray:
    """Codes for at most `count` rising bands of about equal exposure. Equal values share a band."""
    codes = np.unique(values, return_inverse=True)[1]
    amounts = np.bincount(codes, exposure)
    middles = (np.cumsum(amounts) - amounts / 2) / amounts.sum()
    return np.unique(np.minimum(middles * count, count - 1).astype(int), return_inverse=True)[1][codes]
