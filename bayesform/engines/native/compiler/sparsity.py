"""Symbolic sparse Cholesky factorization, by eliminating independent sets of low-degree vertices.

The columns of one stage do not depend on each other, so the numeric kernel's loops run across them. Nested
groups give a few long stages with no fill, and a chain gives logarithmically many. The stages stop where they
would add edges, as on a map or between crossed groups, and the remaining vertices form supernodes.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from bayesform.engines.native.compiler.graph import Vector, create_buffer, is_consecutive
from bayesform.engines.native.compiler.instructions import BATCH_WORDS, Pattern, Stage, Supernode
from bayesform.engines.native.compiler.kernels import load_kernel
from bayesform.engines.native.compiler.supernodes import Supernodes, find_supernodes

MIN_VECTOR_LENGTH = 8
# A stage stores an index for each operation, which is quadratic in the degree.
MAX_STAGE_DEGREE = 32
# Each stage costs a pass over all edges, so few may eliminate less than this fraction of the vertices.
MIN_STAGE_FRACTION, MAX_SMALL_STAGES = 0.02, 6
# Knuth's multiplicative hash, which breaks ties so that a chain loses a third of its vertices in each round.
HASH_MULTIPLIER, HASH_RANGE = 2_654_435_761, 2**20

type Triples = tuple[np.ndarray, np.ndarray, np.ndarray]
type Bucket = tuple[np.ndarray, np.ndarray]
"""Vertices of one degree, and their neighbors when eliminated (degree x vertices)."""


@dataclass(frozen=True)
class SparsePattern:
    """Column j of the factor is vertex `order[j]`. Entry e is at (`rows[e]`, `columns[e]`), as vertices."""

    order: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    description: Vector
    operation_count: int

    def find_entries(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The entry for each pair of vertices, in either order, or -1 if the pattern lacks it."""
        return _find_pairs(self.rows, self.columns, rows, columns, len(self.order))


def _encode_pairs(first: np.ndarray, second: np.ndarray, size: int) -> np.ndarray:
    return np.minimum(first, second) * size + np.maximum(first, second)


def _find_pairs(
    rows: np.ndarray, columns: np.ndarray, first: np.ndarray, second: np.ndarray, size: int
) -> np.ndarray:
    keys, requested = _encode_pairs(rows, columns, size), _encode_pairs(first, second, size)
    order = np.argsort(keys)
    entries = order[np.minimum(np.searchsorted(keys[order], requested), len(keys) - 1)]
    return np.where(keys[entries] == requested, entries, -1)


@cache
def _get_pairs(degree: int, offset: int) -> tuple[np.ndarray, np.ndarray]:
    later, earlier = np.tril_indices(degree, offset)
    return later, earlier


def _eliminate_vertices(
    size: int, keys: np.ndarray, levels: np.ndarray
) -> tuple[list[list[Bucket]], np.ndarray, np.ndarray]:
    """The stages for the edges `keys`, then the vertices that they leave and the edges among those."""
    tie_breaks = (levels * HASH_MULTIPLIER >> 8) % HASH_RANGE
    is_remaining, rounds, small_stage_count = np.ones(size, dtype=bool), [], 0
    while is_remaining.any() and small_stage_count < MAX_SMALL_STAGES:
        low, high = np.divmod(keys, size)
        degrees = np.bincount(low, minlength=size) + np.bincount(high, minlength=size)
        priorities = degrees * HASH_RANGE + tie_breaks
        is_chosen = is_remaining & (degrees <= min(2 * degrees[is_remaining].min() + 2, MAX_STAGE_DEGREE))
        is_chosen[np.where(priorities[low] <= priorities[high], high, low)] = False
        from_low, from_high = is_chosen[low], is_chosen[high]
        directed = np.sort(np.concatenate([keys[from_low], high[from_high] * size + low[from_high]]))
        owners, neighbors = np.divmod(directed, size)
        vertices, buckets, parts = np.flatnonzero(is_chosen), [], [keys[~(from_low | from_high)]]
        for degree in np.unique(degrees[vertices]).tolist():
            members = vertices[degrees[vertices] == degree]
            adjacent = neighbors[degrees[owners] == degree].reshape(len(members), degree).T
            later, earlier = _get_pairs(degree, -1)
            parts.append((adjacent[earlier] * size + adjacent[later]).ravel())
            buckets.append((members, adjacent))
        remaining_keys = np.unique(np.concatenate(parts))
        if not buckets or len(remaining_keys) > len(keys):
            break
        small_stage_count += int(len(vertices) < MIN_STAGE_FRACTION * is_remaining.sum())
        rounds.append(buckets)
        is_remaining, keys = is_remaining & ~is_chosen, remaining_keys
    return rounds, np.flatnonzero(is_remaining), keys


class _BatchWriter:
    """Encodes `Batch` rows. Index arrays go into one pool, whose address is known only at the end."""

    def __init__(self) -> None:
        self.rows: list[list[int]] = []
        self.pool: list[np.ndarray] = [np.zeros(1, np.uint32)]
        self.pool_size = 1

    def store_indices(self, indices: np.ndarray) -> list[int]:
        self.pool.append(indices.ravel())
        self.pool_size += indices.size
        return [0, 4 * (self.pool_size - indices.size)]

    def write(self, groups: list[Triples]) -> list[int]:
        """Each of `groups` is three arrays of batches x vertices. Returns the range of rows written."""
        start, short = len(self.rows), []
        for triples in groups:
            if triples[0].shape[1] < MIN_VECTOR_LENGTH:
                short.append(triples)
                continue
            for first, second, third in zip(*triples, strict=True):
                index = [int(first[0]), 0] if is_consecutive(first) else self.store_indices(first)
                self.rows.append([len(first), *index, int(second[0]), 0, int(third[0]), 0])
        flat = [np.concatenate([array.ravel() for array in arrays]) for arrays in zip(*short, strict=True)]
        if flat and len(flat[0]):
            self.rows.append(
                [len(flat[0]), *(word for indices in flat for word in self.store_indices(indices))]
            )
        return [start, len(self.rows)]


def analyze_pattern(
    size: int, first: np.ndarray, second: np.ndarray, levels: np.ndarray, max_operations: float
) -> SparsePattern | None:
    """The factor of a matrix with off-diagonal entries at (`first`, `second`), or None if it costs too much.

    Vertices with equal `levels` are eliminated in index order, which keeps the effects of a group
    consecutive.
    """
    rounds, remaining, keys = _eliminate_vertices(size, np.unique(_encode_pairs(first, second, size)), levels)
    every_bucket = [bucket for buckets in rounds for bucket in buckets]
    budget = max_operations - sum(adjacent.size * (len(adjacent) + 1) // 2 for _, adjacent in every_bucket)
    low, high = np.searchsorted(remaining, np.divmod(keys, size))
    if budget < 0 or (supernodes := find_supernodes(len(remaining), low, high, budget)) is None:
        return None
    order = np.concatenate([*(members for members, _ in every_bucket), remaining[supernodes.order]])
    position = np.argsort(order)
    entries: list[list[Triples]] = []
    entry_count = size
    for buckets in rounds:
        entries.append([])
        for members, adjacent in buckets:
            numbers = entry_count + np.arange(adjacent.size).reshape(adjacent.shape)
            columns_of_bucket = np.broadcast_to(position[members], adjacent.shape)
            entries[-1].append((np.sort(position[adjacent], axis=0), numbers, columns_of_bucket))
            entry_count += adjacent.size
    every = [triples for stage in entries for triples in stage]
    last_rows, last_columns = (size - len(remaining) + indices for indices in supernodes.list_entries())
    rows = np.concatenate([np.arange(size), *(triples[0].ravel() for triples in every), last_rows])
    columns = np.concatenate([np.arange(size), *(triples[2].ravel() for triples in every), last_columns])
    ends = [
        np.concatenate([rows[:0], *(t[0][_get_pairs(len(t[0]), 0)[side]].ravel() for t in every)])
        for side in (0, 1)
    ]
    targets = _find_pairs(rows, columns, ends[0], ends[1], size)
    writer, stages, column, used = _BatchWriter(), [], 0, 0
    for stage in entries:
        updates: list[Triples] = []
        for _, numbers, _ in stage:
            left, right = (numbers[side] for side in _get_pairs(len(numbers), 0))
            updates.append((targets[used : used + left.size].reshape(left.shape), left, right))
            used += left.size
        count = sum(numbers.shape[1] for _, numbers, _ in stage)
        stages.append([column, count, *writer.write(stage), *writer.write(updates)])
        column += count
    description = _pack_pattern(size, len(rows), stages, writer, supernodes)
    operation_count = len(targets) + supernodes.operation_count + len(rows)
    return SparsePattern(order, order[rows], order[columns], description, operation_count)


def build_diagonal_pattern(size: int) -> SparsePattern:
    order = np.arange(size)
    description = _pack_pattern(
        size, size, [[0, size, 0, 0, 0, 0]], _BatchWriter(), Supernodes(order[:0], [], [], 0)
    )
    return SparsePattern(order, order, order, description, size)


def _encode_supernodes(
    size: int, entry_count: int, writer: _BatchWriter, supernodes: Supernodes
) -> tuple[np.ndarray, int]:
    """The `Supernode` words and `Pattern.OWNERS`, with offsets in the pool for addresses."""
    if not supernodes.widths:
        return np.zeros((0, len(Supernode)), dtype=np.int64), 0
    widths, heights = np.array(supernodes.widths), np.array([len(rows) for rows in supernodes.rows])
    first_column, counts = size - len(supernodes.order), widths * (2 * heights - widths - 1) // 2
    rows_at = writer.store_indices(first_column + np.concatenate(supernodes.rows))[1]
    owners = np.append(np.zeros(first_column, int), np.repeat(np.arange(len(widths)), widths))
    words = [
        first_column + widths.cumsum() - widths,
        widths,
        heights,
        entry_count - counts[::-1].cumsum()[::-1],
        rows_at + 4 * (heights.cumsum() - heights),
    ]
    return np.column_stack(words), writer.store_indices(owners)[1]


def _pack_pattern(
    size: int, entry_count: int, stage_rows: list[list[int]], writer: _BatchWriter, supernodes: Supernodes
) -> Vector:
    """The `Pattern` words, their tables and the index pool in one array, with offsets made into addresses."""
    nodes, owners_at = _encode_supernodes(size, entry_count, writer, supernodes)
    stages = np.array(stage_rows, dtype=np.int64).reshape(-1, len(Stage))
    batches = np.array(writer.rows, dtype=np.int64).reshape(-1, BATCH_WORDS)
    starts = np.cumsum([len(Pattern), stages.size, batches.size, nodes.size])
    words = np.zeros(starts[-1] + writer.pool_size // 2 + 1, dtype=np.int64)
    stages_at, batches_at, nodes_at, pool_at = words.ctypes.data + 8 * starts
    stages[:, 2:] = batches_at + 8 * BATCH_WORDS * stages[:, 2:]
    batches[:, 2::2] += pool_at * (batches[:, 2::2] > 0)
    nodes[:, Supernode.ROWS] += pool_at
    kernel = load_kernel("run_supernode_algebra").address if len(nodes) else 0
    header = [size, entry_count, len(stages), stages_at, len(nodes), nodes_at, pool_at + owners_at, kernel]
    words[: starts[-1]] = np.concatenate([header, stages.ravel(), batches.ravel(), nodes.ravel()])
    words[starts[-1] :].view(np.uint32)[: writer.pool_size] = np.concatenate(writer.pool)
    return create_buffer(words)
