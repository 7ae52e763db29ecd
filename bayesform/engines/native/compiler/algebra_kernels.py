"""Cholesky factorization, triangular solves and their adjoints, dense and sparse.

A pivot that is not positive is replaced by its magnitude times a guard. With a guard of 1 every matrix has an
invertible factor, which is all that a change of variables needs; a guard of NaN reveals the failure.
"""

import math

from bayesform.engines.native.compiler.instructions import BATCH_WORDS, Algebra, Batch, Pattern, Stage, Word
from bayesform.engines.native.compiler.memory import as_floats, as_indices, as_words, call_kernel
from bayesform.utils.jit import compiled, inlined

MIN_RELATIVE_PIVOT = 1e-14
BATCH_BYTES, STAGE_BYTES = 8 * BATCH_WORDS, 8 * len(Stage)
FACTORIZE, BACKPROPAGATE_FACTOR, SOLVE_LOWER, SOLVE_UPPER, OUTER_PRODUCT = map(int, Algebra)
DIMENSION, ENTRY_COUNT, STAGE_COUNT, STAGES, *_, SUPERNODE_KERNEL = map(int, Pattern)
FIRST_COLUMN, COLUMN_COUNT, ENTRIES_START, ENTRIES_END, UPDATES_START, UPDATES_END = map(int, Stage)
COUNT, FIRST, SECOND, THIRD = map(int, Batch)
ROW, ENTRY, COLUMN = TARGET, LEFT, RIGHT = FIRST, SECOND, THIRD
SIZE, M, K = int(Word.SIZE), int(Word.M), int(Word.K)


@inlined
def compute_pivot_root(pivot: float, original: float, guard: float) -> float:
    floor = MIN_RELATIVE_PIVOT * abs(original)
    return math.sqrt(pivot if pivot > floor else (abs(pivot) + floor) * guard)


def run_dense_algebra(instruction_at: int, out_at: int, a_at: int, b_at: int, _c_at: int) -> int:
    """The factor is U in U'U, size x size in C order. Only upper triangles are read.

    FACTORIZE takes the matrix and the guard. The others take U, then its adjoint or M right-hand sides.
    """
    word = as_words(instruction_at)
    operation, size = word[K], word[SIZE]
    out, a, b = as_floats(out_at), as_floats(a_at), as_floats(b_at)
    if operation <= BACKPROPAGATE_FACTOR:
        source = a if operation == FACTORIZE else b
        for k in range(size):
            for j in range(size):
                out[k * size + j] = source[k * size + j] if j >= k else 0.0
    if operation == FACTORIZE:
        for k in range(size):
            row = as_floats(out_at + 8 * k * size)
            row[k] = compute_pivot_root(row[k], a[k * size + k], b[0])
            inverse = 1.0 / row[k]
            for j in range(k + 1, size):
                row[j] *= inverse
            for j in range(k + 1, size):
                later, weight = as_floats(out_at + 8 * j * size), row[j]
                for i in range(j, size):
                    later[i] -= weight * row[i]
    elif operation == BACKPROPAGATE_FACTOR:
        for k in range(size - 1, -1, -1):
            row, adjoint = as_floats(a_at + 8 * k * size), as_floats(out_at + 8 * k * size)
            for j in range(k + 1, size):
                later, weight, total = as_floats(out_at + 8 * j * size), row[j], 0.0
                for i in range(j, size):
                    total += later[i] * row[i]
                    adjoint[i] -= later[i] * weight
                adjoint[j] -= total
            inverse, total = 1.0 / row[k], 0.0
            for j in range(k + 1, size):
                adjoint[j] *= inverse
                total += adjoint[j] * row[j]
            adjoint[k] = 0.5 * inverse * (adjoint[k] - total)
    else:
        for i in range(word[M] * size):
            out[i] = b[i]
        for m in range(word[M]):
            x = as_floats(out_at + 8 * m * size)
            for step in range(size):
                if operation == SOLVE_LOWER:
                    row = as_floats(a_at + 8 * step * size)
                    weight = x[step] = x[step] / row[step]
                    for j in range(step + 1, size):
                        x[j] -= weight * row[j]
                else:
                    k = size - 1 - step
                    row, total = as_floats(a_at + 8 * k * size), 0.0
                    for j in range(k + 1, size):
                        total += row[j] * x[j]
                    x[k] = (x[k] - total) / row[k]
    return 0


@compiled
def _subtract_products(
    start: int, end: int, out_at: int, out_index: int, a_at: int, a_index: int, b_at: int, b_index: int
) -> None:
    """out[i] -= a[j] * b[k] for the triples of each batch. `*_index` says which of its indices each takes."""
    for batch_at in range(start, end, BATCH_BYTES):
        batch = as_words(batch_at)
        out = as_floats(out_at + 8 * batch[out_index])
        a, b = as_floats(a_at + 8 * batch[a_index]), as_floats(b_at + 8 * batch[b_index])
        i, j, k = (
            as_indices(batch[out_index + 1]),
            as_indices(batch[a_index + 1]),
            as_indices(batch[b_index + 1]),
        )
        if batch[b_index + 1]:
            for n in range(batch[COUNT]):
                out[i[n]] -= a[j[n]] * b[k[n]]
        elif batch[out_index + 1]:
            for n in range(batch[COUNT]):
                out[i[n]] -= a[n] * b[n]
        elif batch[a_index + 1]:
            for n in range(batch[COUNT]):
                out[n] -= a[j[n]] * b[n]
        else:
            for n in range(batch[COUNT]):
                out[n] -= a[n] * b[n]


@compiled
def _divide(count: int, out_at: int, divisor_at: int) -> None:
    out, divisor = as_floats(out_at), as_floats(divisor_at)
    for i in range(count):
        out[i] /= divisor[i]


@compiled
def _divide_by_diagonal(start: int, end: int, out_at: int, factor_at: int) -> None:
    for batch_at in range(start, end, BATCH_BYTES):
        batch = as_words(batch_at)
        if batch[COLUMN + 1]:
            out, factor = as_floats(out_at), as_floats(factor_at)
            entries, columns = as_indices(batch[ENTRY + 1]), as_indices(batch[COLUMN + 1])
            for n in range(batch[COUNT]):
                out[entries[n]] /= factor[columns[n]]
        else:
            _divide(batch[COUNT], out_at + 8 * batch[ENTRY], factor_at + 8 * batch[COLUMN])


def run_sparse_algebra(instruction_at: int, out_at: int, a_at: int, b_at: int, pattern_at: int) -> int:
    """The factor is L in L L', stored as `Pattern` describes. Operands are as in `run_dense_algebra`.

    OUTER_PRODUCT gives minus the sum over M rows of a b', on the pattern.
    """
    word, pattern = as_words(instruction_at), as_words(pattern_at)
    operation, size, stage_count = word[K], pattern[DIMENSION], pattern[STAGE_COUNT]
    out, a, b = as_floats(out_at), as_floats(a_at), as_floats(b_at)
    is_solve = operation in (SOLVE_LOWER, SOLVE_UPPER)
    is_reversed = operation in (SOLVE_UPPER, BACKPROPAGATE_FACTOR)
    if operation == OUTER_PRODUCT:
        for i in range(pattern[ENTRY_COUNT]):
            out[i] = 0.0
    else:
        source = a if operation == FACTORIZE else b
        for i in range(word[M] * size if is_solve else pattern[ENTRY_COUNT]):
            out[i] = source[i]
    if is_reversed and pattern[SUPERNODE_KERNEL]:
        call_kernel(pattern[SUPERNODE_KERNEL], instruction_at, out_at, a_at, b_at, pattern_at)
    for m in range(word[M]):
        offset = 8 * m * size
        for step in range(stage_count):
            stage = as_words(
                pattern[STAGES] + STAGE_BYTES * (stage_count - 1 - step if is_reversed else step)
            )
            first, count = stage[FIRST_COLUMN], stage[COLUMN_COUNT]
            start, end, x_at = stage[ENTRIES_START], stage[ENTRIES_END], out_at + offset
            updates_start, updates_end = stage[UPDATES_START], stage[UPDATES_END]
            if operation == FACTORIZE:
                guard = b[0]
                for j in range(first, first + count):
                    out[j] = compute_pivot_root(out[j], a[j], guard)
                _divide_by_diagonal(start, end, out_at, out_at)
                _subtract_products(updates_start, updates_end, out_at, TARGET, out_at, LEFT, out_at, RIGHT)
            elif operation == BACKPROPAGATE_FACTOR:
                _subtract_products(updates_start, updates_end, out_at, LEFT, out_at, TARGET, a_at, RIGHT)
                _subtract_products(updates_start, updates_end, out_at, RIGHT, out_at, TARGET, a_at, LEFT)
                _divide_by_diagonal(start, end, out_at, a_at)
                _subtract_products(start, end, out_at, COLUMN, out_at, ENTRY, a_at, ENTRY)
                for j in range(first, first + count):
                    out[j] /= 2 * a[j]
            elif operation == SOLVE_LOWER:
                _divide(count, x_at + 8 * first, a_at + 8 * first)
                _subtract_products(start, end, x_at, ROW, a_at, ENTRY, x_at, COLUMN)
            elif operation == SOLVE_UPPER:
                _subtract_products(start, end, x_at, COLUMN, x_at, ROW, a_at, ENTRY)
                _divide(count, x_at + 8 * first, a_at + 8 * first)
            else:
                left, right = as_floats(a_at + offset), as_floats(b_at + offset)
                for j in range(first, first + count):
                    out[j] -= left[j] * right[j]
                _subtract_products(start, end, out_at, ENTRY, a_at + offset, ROW, b_at + offset, COLUMN)
    if not is_reversed and pattern[SUPERNODE_KERNEL]:
        call_kernel(pattern[SUPERNODE_KERNEL], instruction_at, out_at, a_at, b_at, pattern_at)
    return 0
