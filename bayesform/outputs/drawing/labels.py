"""Positions for point labels that cover no point and no other label."""

import numpy as np

# Diagonals come first, since error bars are horizontal and vertical.
ANGLES = np.radians([25, 155, 335, 205, 60, 120, 240, 300, 0, 180, 90, 270])
DISTANCES = np.arange(5, 150, 6)
POINT_RADIUS = 3


def position_labels(fractions: np.ndarray, sizes: np.ndarray, frame: tuple[float, float]) -> np.ndarray:
    """Each label's center, nearest to its point. Earlier labels take precedence.

    `fractions` and the result are labels x 2, as fractions of the axes. `sizes` and `frame` are in points.
    """
    points = fractions * frame
    occupied = np.hstack([points - POINT_RADIUS, points + POINT_RADIUS])
    distances = np.repeat(DISTANCES, len(ANGLES))[:, None]
    directions = np.resize(np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]), (len(distances), 2))
    result = np.empty_like(points)
    for index, (point, half_size) in enumerate(zip(points, sizes / 2 + 1, strict=True)):
        to_edge = 1 / np.abs(directions / half_size).max(axis=1, keepdims=True)
        centers = point + directions * (to_edge + distances)
        low, high = centers - half_size, centers + half_size
        overlap = np.minimum(high[:, None], occupied[:, 2:]) - np.maximum(low[:, None], occupied[:, :2])
        is_outside = (low < 0).any(axis=1) | (high > frame).any(axis=1)
        best = int(np.argmin(overlap.clip(0).prod(axis=2).sum(axis=1) + 1e6 * is_outside))
        occupied = np.vstack([occupied, np.append(low[best], high[best])])
        result[index] = centers[best]
    return result / frame
