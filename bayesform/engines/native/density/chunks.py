"""Linear predictors as graph vectors over chunks of rows, with as few lookups as the data allow.

Terms with few joint values are summed once for each *cell*, and the rows look their cell up. Rows that share
a level of the widest term form *runs*, which look that level up once.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from bayesform.engines.native.compiler.functions import sum_elements
from bayesform.engines.native.compiler.graph import (
    Loop,
    Vector,
    add_all,
    allocate_aligned,
    broadcast,
    concatenate,
    create_constant,
    gather,
    sum_all,
)
from bayesform.engines.native.compiler.groups import tile_vector
from bayesform.engines.native.compiler.matrices import combine_rows
from bayesform.engines.native.density.merging import Partition, partition_rows
from bayesform.engines.native.density.predictors import (
    DenseTerm,
    IndexedTerm,
    LinearPredictor,
    RowTerm,
    is_constant_column,
)

CHUNK_ROWS = 512
# Four AVX-512 registers of float64, as the compiler unrolls the loops.
CHUNK_ALIGNMENT = 32
INTERLEAVED_STREAMS = 8
MIN_LOOP_ROWS, MIN_SPLIT_ROWS = 1024, 4096
# A lookup costs about as much as this many dense columns.
COLUMNS_PER_LOOKUP = 6
RUN_LENGTH, CACHED_LEVELS = 8, 512


class RowChunks:
    """Cuts rows into cache-sized chunks of equal size. Padding repeats the last row, with no weight."""

    def __init__(self, row_count: int, *, may_loop: bool = True, interleave: bool = False) -> None:
        self.row_count = row_count
        self.loop: Loop | None = None
        self.order: np.ndarray | None = None
        if may_loop and row_count > MIN_LOOP_ROWS:
            self.loop = Loop(-(-row_count // CHUNK_ROWS))
            size = -(-row_count // (CHUNK_ALIGNMENT * self.loop.chunk_count)) * CHUNK_ALIGNMENT
            self.loop = Loop(-(-row_count // size))
            order = np.arange(self.loop.chunk_count * size)
            self.order = (_interleave_rows(order) if interleave else order).reshape(
                self.loop.chunk_count, size
            )

    @classmethod
    def from_loop(cls, loop: Loop, row_count: int) -> RowChunks:
        """For rows that already fill the chunks in order."""
        chunks = cls(row_count, may_loop=False)
        chunks.loop, chunks.order = loop, np.arange(row_count).reshape(loop.chunk_count, -1)
        return chunks

    def arrange(self, column: np.ndarray) -> np.ndarray:
        return column if self.order is None else column.take(self.order, mode="clip")

    def create_column(self, column: np.ndarray) -> Vector:
        return create_constant(self.arrange(column), self.loop)

    def create_weights(self, weights: np.ndarray) -> Vector:
        if self.order is None:
            return create_constant(weights)
        return create_constant(self.arrange(weights) * (self.order < self.row_count), self.loop)

    def sum_weighted(self, weights: np.ndarray, values: Vector) -> Vector:
        """Equal weights are not stored, unless padding needs their zeros."""
        if self.order is None or self.order.size > self.row_count or not is_constant_column(weights):
            return sum_all(self.create_weights(weights) * values)
        return sum_elements(broadcast(values, self.order.shape[1], self.loop)) * float(weights[0])

    def build_predictor(self, predictor: LinearPredictor) -> Vector:
        indexed = [term for term in predictor.terms if isinstance(term, IndexedTerm)]
        dense = [term for term in predictor.terms if isinstance(term, DenseTerm)]
        parts = [predictor.constant]
        if dense:
            columns = [column for term in dense for column in term.keys]
            shape = (self.row_count,) if self.order is None else self.order.shape
            matrix = allocate_aligned((*shape[:-1], len(columns), shape[-1]))
            for position, column in enumerate(columns):
                matrix[..., position, :] = self.arrange(column)
            coefficients = concatenate(term.coefficients for term in dense)
            parts.append(combine_rows(coefficients, create_constant(matrix, self.loop), len(columns)))
        for term in indexed:
            coefficients = term.coefficients
            if term.weights is None and parts[0].size == 1 and coefficients.size < self.row_count:
                coefficients = coefficients + parts.pop(0)
            values = self._gather_levels(coefficients, self.arrange(term.codes))
            parts.append(values if term.weights is None else values * self.create_column(term.weights))
        return add_all(parts)

    def _gather_levels(self, coefficients: Vector, codes: np.ndarray) -> Vector:
        if self.loop and codes.shape[1] == CHUNK_ROWS:
            runs = codes.reshape(len(codes), RUN_LENGTH, -1)
            if (runs == runs[:, :1]).all():
                return tile_vector(gather(coefficients, runs[:, 0], self.loop), RUN_LENGTH)
        return gather(coefficients, codes, self.loop)


def _interleave_rows(order: np.ndarray) -> np.ndarray:
    """Neighbors come from distant rows, so that sorted data do not add to one cell many times running."""
    return order[np.arange(len(order)).reshape(INTERLEAVED_STREAMS, -1).T.ravel()]


def iterate_chunks(
    predictors: Iterable[LinearPredictor], row_count: int
) -> Iterator[tuple[np.ndarray | slice, RowChunks]]:
    """Every row once: whole chunks of runs, then other whole chunks, which need no padding, then the rest."""
    lookups = [term for each in predictors for term in each.terms if isinstance(term, IndexedTerm)]
    remaining = None
    if (in_runs := _find_runs(lookups, row_count)) is not None:
        yield in_runs, RowChunks.from_loop(Loop(len(in_runs) // CHUNK_ROWS), len(in_runs))
        remaining, row_count = np.delete(np.arange(row_count), in_runs), row_count - len(in_runs)
    whole = row_count - row_count % CHUNK_ROWS
    for part in [slice(whole), slice(whole, None)] if whole >= MIN_SPLIT_ROWS else [slice(None)]:
        if count := len(range(row_count)[part]):
            yield part if remaining is None else remaining[part], RowChunks(count, interleave=bool(lookups))


def _find_runs(lookups: list[IndexedTerm], row_count: int) -> np.ndarray | None:
    """The rows of whole chunks of runs, for the widest term that has most rows in them.

    A chunk is a matrix of RUN_LENGTH rows, and each of its columns has one code.
    """
    lookups = sorted(lookups, key=lambda term: -term.coefficients.size)
    for term in lookups:
        counts = np.bincount(term.codes)
        remainders = counts % RUN_LENGTH
        count = (row_count - remainders.sum()) // CHUNK_ROWS * CHUNK_ROWS
        if count < max(row_count / 2, MIN_SPLIT_ROWS):
            continue
        # Ordered by the widest other term too, a chunk reads few enough of its levels for the fastest cache.
        other = next((each.codes for each in lookups if each.codes is not term.codes), term.codes)
        order = np.argsort(term.codes.astype(np.int64) * (int(other.max()) + 1) + other, kind="stable")
        is_in_run = np.arange(row_count) < np.repeat(np.cumsum(counts) - remainders, counts)
        runs = _interleave_rows(order[is_in_run][:count].reshape(-1, RUN_LENGTH))
        runs = runs[np.argsort(other[runs[:, RUN_LENGTH // 2]] // CACHED_LEVELS, kind="stable")]
        return runs.reshape(-1, CHUNK_ROWS // RUN_LENGTH, RUN_LENGTH).swapaxes(1, 2).ravel()
    return None


def join_into_cells(predictor: LinearPredictor, row_count: int) -> LinearPredictor:
    if row_count <= MIN_LOOP_ROWS:
        return predictor
    candidates = [(term, partition_rows(term.keys, row_count, row_count / 4)) for term in predictor.terms]
    result = [term for term, cells in candidates if cells is None]
    groups: list[tuple[list[RowTerm], Partition]] = []
    for term, cells in sorted(((t, c) for t, c in candidates if c), key=lambda pair: pair[1].count):
        members, previous = groups[-1] if groups else ([], None)
        max_count = row_count / 2 / (len(members) + 1)
        if previous and (joint := partition_rows([previous.labels, cells.labels], row_count, max_count)):
            groups[-1] = [*members, term], joint
        else:
            groups.append(([term], cells))
    for members, cells in groups:
        costs = (
            len(t.keys) if isinstance(t, DenseTerm) else COLUMNS_PER_LOOKUP * len(t.keys) for t in members
        )
        if sum(costs) <= COLUMNS_PER_LOOKUP:
            result += members
        else:
            in_cells = LinearPredictor(create_constant(0.0), members).take(cells.members)
            result.append(
                IndexedTerm(RowChunks(cells.count, may_loop=False).build_predictor(in_cells), cells.labels)
            )
    return LinearPredictor(predictor.constant, result)
