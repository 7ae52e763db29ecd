"""Density curves from draws."""

import numpy as np

GRID_POINTS = 80


def estimate_density(values: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """A smoothed histogram on a grid of its own, so that a narrow peak keeps its shape on a wide axis."""
    low, high = max(low, values.min()), min(high, values.max())
    counts, edges = np.histogram(values, GRID_POINTS, (low, high))
    quartiles = np.quantile(values, [0.25, 0.75], method="nearest")
    bandwidth = np.ptp(quartiles) * len(values) ** -0.2 / (edges[1] - edges[0])
    radius = GRID_POINTS // 4
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / np.clip(bandwidth, 0.5, radius / 3)) ** 2)
    # Mirrored ends keep the height at a bound, such as a scale's at zero.
    smooth = np.convolve(np.pad(counts, radius, "symmetric"), kernel / kernel.sum(), "valid")
    return (edges[1:] + edges[:-1]) / 2, smooth / (len(values) * (edges[1] - edges[0]))
