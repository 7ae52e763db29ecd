"""A neighborhood graph, and the intrinsic autoregression on it that sums to zero in each component."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

if TYPE_CHECKING:
    from scipy.sparse.linalg import SuperLU


@dataclass(frozen=True)
class Graph:
    """The field's precision is the Laplacian of `edges` and `weights`.

    `traversal` lists the vertices, component by component. The field at a vertex is the difference of two
    successive partial sums along it. Each component's last partial sum is 0, and is omitted.
    """

    edges: tuple[tuple[int, int], ...]
    weights: tuple[float, ...]
    traversal: tuple[int, ...]

    @classmethod
    def from_adjacency(cls, adjacency: sparse.csr_array) -> Graph:
        """The weights are scaled so that the geometric mean of each component's variances is 1."""
        upper = sparse.triu(adjacency, 1, format="csr").sorted_indices().tocoo()
        edges = tuple(zip(upper.row.tolist(), upper.col.tolist(), strict=True))
        graph = cls(edges, tuple(upper.data.tolist()), _traverse_depth_first(adjacency))
        variances = np.where(graph.is_island, 1.0, graph._compute_variances())
        scales = np.exp(graph._average_by_component(np.log(variances)))
        return replace(graph, weights=tuple((upper.data * scales[upper.row]).tolist()))

    @property
    def vertex_count(self) -> int:
        return len(self.traversal)

    @cached_property
    def edge_array(self) -> np.ndarray:
        return np.array(self.edges)

    @cached_property
    def _incidence(self) -> sparse.csr_array:
        """Edges x vertices, whose Gram matrix is the Laplacian."""
        entries = np.outer(np.sqrt(self.weights), [1.0, -1.0]).ravel()
        shape = len(self.edges), self.vertex_count
        return sparse.csr_array((entries, self.edge_array.ravel(), 2 * np.arange(shape[0] + 1)), shape=shape)

    @cached_property
    def _components(self) -> np.ndarray:
        from scipy.sparse.csgraph import connected_components

        return connected_components(self._incidence.T @ self._incidence, directed=False)[1]

    @cached_property
    def _component_sizes(self) -> np.ndarray:
        """By vertex."""
        return np.bincount(self._components)[self._components]

    @property
    def is_island(self) -> np.ndarray:
        return self._component_sizes == 1

    @cached_property
    def _has_partial_sum(self) -> np.ndarray:
        """Along `traversal`, False at the last vertex of each component."""
        return np.diff(self._components[list(self.traversal)], append=-1) == 0

    @property
    def rank(self) -> int:
        return int(self._has_partial_sum.sum())

    @property
    def difference_signs(self) -> np.ndarray:
        """Vertices x 2: the weights of the partial sums at `difference_indices`. An omitted one has 0."""
        present = np.column_stack([self._has_partial_sum, np.roll(self._has_partial_sum, 1)])
        return (present * np.array([1.0, -1.0]))[np.argsort(self.traversal)]

    @property
    def difference_indices(self) -> np.ndarray:
        """Vertices x 2. The slot of an omitted partial sum repeats the other slot."""
        current = np.cumsum(self._has_partial_sum) - 1
        previous = np.where(np.roll(self._has_partial_sum, 1), np.roll(current, 1), current)
        return np.column_stack([current, previous])[np.argsort(self.traversal)]

    @property
    def edge_weights(self) -> np.ndarray:
        """Edges x 4: the weights of both ends' partial sums in an edge's innovation."""
        signs = (self.difference_signs[self.edge_array] * np.array([[1.0], [-1.0]])).reshape(-1, 4)
        return signs * np.sqrt(self.weights)[:, None]

    def compute_partial_sums(self, field: np.ndarray) -> np.ndarray:
        return np.cumsum(field[..., list(self.traversal)], axis=-1)[..., self._has_partial_sum]

    def sample_field(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """`count` x vertices."""
        noise = self._incidence.T @ rng.standard_normal((len(self.edges), count))
        field = self._factorize_laplacian().solve(noise)
        return (field - self._average_by_component(field)).T

    def _average_by_component(self, values: np.ndarray) -> np.ndarray:
        """For each vertex, on the first axis, the mean over its component."""
        vertices = np.arange(self.vertex_count)
        averaging = sparse.csr_array((1 / self._component_sizes, (self._components, vertices)))
        return (averaging @ values)[self._components]

    def _factorize_laplacian(self) -> SuperLU:
        """Anchoring one vertex in each component changes a solution only by constants."""
        from scipy.sparse.linalg import splu

        laplacian = self._incidence.T @ self._incidence
        is_anchor = ~self._has_partial_sum[np.argsort(self.traversal)]
        anchored = laplacian + sparse.diags_array(is_anchor * max(self.weights))
        options = {"SymmetricMode": True}
        return splu(sparse.csc_array(anchored), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options)

    def _compute_variances(self) -> np.ndarray:
        """The diagonal of the Laplacian's pseudoinverse."""
        factor = self._factorize_laplacian()
        row_means = factor.solve(1 / self._component_sizes)
        return _compute_inverse_diagonal(factor) - 2 * row_means + self._average_by_component(row_means)


def _compute_inverse_diagonal(factor: SuperLU) -> np.ndarray:
    """Takahashi's recursion for a symmetric matrix, which costs as much as its factorization.

    A column needs the inverse on its own rows only, which is part of that on its parent's rows.
    """
    lower, pivots = sparse.csc_array(sparse.tril(factor.L, -1)), factor.U.diagonal()
    lower.eliminate_zeros()
    lower.sort_indices()
    rows, starts = lower.indices, lower.indptr
    child_counts = np.bincount(rows[starts[:-1][np.diff(starts) > 0]], minlength=len(pivots))
    diagonal, blocks = np.empty(len(pivots)), dict[int, tuple[np.ndarray, np.ndarray]]()
    for column in reversed(range(len(pivots))):
        span = slice(starts[column], starts[column + 1])
        below, entries = rows[span], lower.data[span]
        block = np.zeros((len(below) + 1,) * 2)
        if len(below):
            child_counts[parent := below[0]] -= 1
            parent_rows, parent_block = blocks[parent] if child_counts[parent] else blocks.pop(parent)
            positions = parent_rows.searchsorted(below)
            block[1:, 1:] = parent_block[positions[:, None], positions]
            block[0, 1:] = block[1:, 0] = -block[1:, 1:] @ entries
        diagonal[column] = block[0, 0] = 1 / pivots[column] - block[0, 1:] @ entries
        if child_counts[column]:
            blocks[column] = np.append(column, below), block
    return diagonal[factor.perm_c]


def _traverse_depth_first(adjacency: sparse.csr_array) -> tuple[int, ...]:
    """Successive vertices are mostly neighbors, which keeps the precision of the partial sums sparse."""
    neighbors = [
        part.tolist() for part in np.split(adjacency.sorted_indices().indices, adjacency.indptr[1:-1])
    ]
    visited: dict[int, None] = {}
    stack = list(reversed(range(len(neighbors))))
    while stack:
        if (vertex := stack.pop()) not in visited:
            visited[vertex] = None
            stack += reversed(neighbors[vertex])
    return tuple(visited)
