"""Which levels one finite difference can move together, and still measure each entry of the information."""

import numpy as np
from scipy import sparse

from bayesform.engines.native.geometry.run_groups import Group


def color_parents(level_count: int, links: list[tuple[Group, np.ndarray]]) -> np.ndarray:
    """A greedy coloring in which the parents of any one child differ, so each entry is measured alone."""
    colors = np.zeros(level_count, dtype=int)
    conflicts = sparse.csr_array((level_count, level_count))
    for child, link in links:
        if link.shape[1] > child.level_count or np.bincount(link[0]).max() > 1:
            incidence = sparse.csr_array(
                (np.ones(link.shape[1]), tuple(link)), (child.level_count, level_count)
            )
            conflicts += sparse.tril(incidence.T @ incidence, -1, "csr")
    for level in np.flatnonzero(np.diff(conflicts.indptr)).tolist():
        used = colors[conflicts.indices[conflicts.indptr[level] : conflicts.indptr[level + 1]]]
        colors[level] = np.bincount(used, minlength=used.max() + 2).argmin()
    return colors


def color_levels(member_codes: np.ndarray, level_count: int) -> tuple[np.ndarray, np.ndarray]:
    """A greedy distance-2 coloring of the levels that share a row, and the pairs of them (2 x pairs).

    No level then has two neighbors of one color, so each entry of the information is measured alone.
    """
    row_count, member_count = member_codes.shape
    entries = np.ones(member_codes.size), member_codes.ravel(), member_count * np.arange(row_count + 1)
    incidence = sparse.csr_array(entries, shape=(row_count, level_count))
    adjacency = sparse.csr_array(incidence.T @ incidence)
    neighbors = [part.tolist() for part in np.split(adjacency.indices, adjacency.indptr[1:-1])]
    # Bit masks of the colors in each level's closed neighborhood.
    nearby_colors, colors = [0] * level_count, []
    for adjacent in neighbors:
        used = 0
        for level in adjacent:
            used |= nearby_colors[level]
        lowest_free = ~used & (used + 1)
        colors.append(lowest_free.bit_length() - 1)
        for level in adjacent:
            nearby_colors[level] |= lowest_free
    return np.array(colors), np.array(sparse.triu(adjacency, 1).nonzero())
