"""Symbolic factorization of the vertices of high degree, as *supernodes*: dense trapezoids of the factor."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesform.engines.native.compiler.instructions import MAX_SUPERNODE_HEIGHT


@dataclass(frozen=True)
class Supernodes:
    """Column j is vertex `order[j]`. Supernode s has the rows `rows[s]`, ascending, of which the first
    `widths[s]` are its own columns.
    """

    order: np.ndarray
    widths: list[int]
    rows: list[np.ndarray]
    operation_count: int

    def list_entries(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of the entries below the diagonal, column by column."""
        columns = [
            rows[index + 1 :]
            for rows, width in zip(self.rows, self.widths, strict=True)
            for index in range(width)
        ]
        sizes = np.array([len(column) for column in columns], dtype=int)
        return np.concatenate([np.zeros(0, int), *columns]), np.repeat(np.arange(len(columns)), sizes)


def _order_by_minimum_degree(size: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """COLAMD's approximate minimum degree on a matrix with a row for each edge, which is SYMAMD.

    SciPy offers it only within a factorization of a square matrix, so an identity pads this one and every
    entry is dropped. Its exact minimum degree takes minutes on large crossed designs.
    """
    from scipy.sparse.linalg import spilu

    total, edge_rows = size + len(first), size + np.tile(np.arange(len(first)), 2)
    incidence = (np.full(len(edge_rows), 1e-9), (edge_rows, np.append(first, second)))
    matrix = sparse.csc_array(incidence, shape=(total, total)) + sparse.eye_array(total, format="csc")
    return np.argsort(spilu(matrix, 1.0, permc_spec="COLAMD", diag_pivot_thresh=0).perm_c[:size])


def find_supernodes(
    size: int, first: np.ndarray, second: np.ndarray, max_operations: float
) -> Supernodes | None:
    """For the distinct edges (`first`, `second`), or None if the factor costs more than `max_operations`."""
    if not size:
        return Supernodes(np.zeros(0, int), [], [], 0)
    # The cost is least if the edges are spread evenly over the columns.
    if len(first) ** 2 / (2 * size) > max_operations:
        return None
    order = _order_by_minimum_degree(size, first, second)
    ends = np.sort(np.argsort(order)[np.stack([first, second])], axis=0)
    later = sparse.csr_array((np.ones(len(first)), tuple(ends)), shape=(size, size))
    neighbors, starts = later.indices.tolist(), later.indptr.tolist()
    widths, rows, operation_count = list[int](), list[np.ndarray](), 0
    # By column: the rows that its children in the elimination tree pass to it.
    inherited: dict[int, set[int]] = {}
    previous_parent, previous_degree = -1, 0
    for column in range(size):
        below = inherited.pop(column, set())
        below.update(neighbors[starts[column] : starts[column + 1]])
        below.discard(column)
        degree = len(below)
        operation_count += degree * (degree + 1) // 2
        if operation_count > max_operations or degree >= MAX_SUPERNODE_HEIGHT:
            return None
        if previous_parent == column and previous_degree == degree + 1:
            widths[-1] += 1
        else:
            widths.append(1)
            rows.append(np.array([column, *sorted(below)]))
        previous_parent, previous_degree = int(rows[-1][widths[-1]]) if degree else -1, degree
        if degree and inherited.setdefault(previous_parent, below) is not below:
            inherited[previous_parent] |= below
    return Supernodes(order, widths, rows, operation_count)
