"""The part of `run_sparse_algebra` for a factor's supernodes. Inner loops run over contiguous memory."""

from bayesform.engines.native.compiler.algebra_kernels import (
    BACKPROPAGATE_FACTOR,
    DIMENSION,
    FACTORIZE,
    SOLVE_LOWER,
    SOLVE_UPPER,
    compute_pivot_root,
)
from bayesform.engines.native.compiler.instructions import MAX_SUPERNODE_HEIGHT, Pattern, Supernode, Word
from bayesform.engines.native.compiler.memory import (
    Pointer,
    allocate_on_stack,
    as_floats,
    as_indices,
    as_words,
)
from bayesform.utils.jit import compiled, inlined

FIRST_COLUMN, WIDTH, HEIGHT, FIRST_ENTRY, ROWS = map(int, Supernode)
SUPERNODE_BYTES, BUFFER_BYTES = 8 * len(Supernode), 8 * MAX_SUPERNODE_HEIGHT
SUPERNODES, SUPERNODE_COUNT, OWNERS = (
    int(Pattern.SUPERNODES),
    int(Pattern.SUPERNODE_COUNT),
    int(Pattern.OWNERS),
)
M, K = int(Word.M), int(Word.K)


@inlined
def _get_column(entries_at: int, node: Pointer, index: int) -> Pointer:
    """Column `index` of a supernode, indexed by the supernode's rows.

    Only those after `index` are its own.
    """
    return as_floats(entries_at + 8 * (node[FIRST_ENTRY] + index * (2 * node[HEIGHT] - index - 3) // 2 - 1))


@compiled
def _map_rows(node: Pointer, target: Pointer, positions: Pointer) -> None:
    """For each row of `node`, its position among the rows of `target`, or 0 if it precedes them."""
    rows, target_rows, position = as_indices(node[ROWS]), as_indices(target[ROWS]), 0
    for i in range(node[HEIGHT]):
        while target_rows[position] < rows[i]:
            position += 1
        positions[i] = position


@compiled
def _factorize_supernode(
    pattern: Pointer, node: Pointer, out_at: int, a_at: int, guard: float, work: Pointer, positions: Pointer
) -> None:
    """For each row k, subtract the products of the earlier columns from the factor's column `rows[k]`."""
    out, rows, height, mapped = as_floats(out_at), as_indices(node[ROWS]), node[HEIGHT], -1
    for k in range(height):
        for i in range(k, height):
            work[i] = 0.0
        for index in range(min(k, node[WIDTH])):
            source = _get_column(out_at, node, index)
            weight = source[k]
            for i in range(k, height):
                work[i] += weight * source[i]
        row = rows[k]
        owner = as_indices(pattern[OWNERS])[row]
        target = as_words(pattern[SUPERNODES] + SUPERNODE_BYTES * owner)
        column = _get_column(out_at, target, row - target[FIRST_COLUMN])
        out[row] -= work[k]
        if k < node[WIDTH]:
            out[row] = compute_pivot_root(out[row], as_floats(a_at)[row], guard)
            inverse = 1.0 / out[row]
            for i in range(k + 1, height):
                column[i] = (column[i] - work[i]) * inverse
            continue
        if owner != mapped:
            _map_rows(node, target, positions)
            mapped = owner
        for i in range(k + 1, height):
            column[positions[i]] -= work[i]


@compiled
def _backpropagate_supernode(
    pattern: Pointer, node: Pointer, out_at: int, factor_at: int, work: Pointer, positions: Pointer
) -> None:
    """`_factorize_supernode` in reverse, from the factor's adjoint to the matrix's."""
    out, rows, height, mapped = as_floats(out_at), as_indices(node[ROWS]), node[HEIGHT], -1
    for k in range(height - 1, -1, -1):
        row = rows[k]
        owner = as_indices(pattern[OWNERS])[row]
        target = as_words(pattern[SUPERNODES] + SUPERNODE_BYTES * owner)
        column = _get_column(out_at, target, row - target[FIRST_COLUMN])
        if k < node[WIDTH]:
            source, inverse, total = _get_column(factor_at, node, k), 1.0 / as_floats(factor_at)[row], 0.0
            for i in range(k + 1, height):
                work[i] = column[i] = column[i] * inverse
                total += work[i] * source[i]
            out[row] = 0.5 * inverse * (out[row] - total)
        else:
            if owner != mapped:
                _map_rows(node, target, positions)
                mapped = owner
            for i in range(k + 1, height):
                work[i] = column[positions[i]]
        work[k] = out[row]
        for index in range(min(k, node[WIDTH])):
            source, adjoint = _get_column(factor_at, node, index), _get_column(out_at, node, index)
            weight, total = source[k], 0.0
            for i in range(k, height):
                total += work[i] * source[i]
                adjoint[i] -= work[i] * weight
            adjoint[k] -= total


@compiled
def _solve_supernode(node: Pointer, x: Pointer, factor_at: int, work: Pointer, is_lower: bool) -> None:
    rows, height, width = as_indices(node[ROWS]), node[HEIGHT], node[WIDTH]
    diagonal = as_floats(factor_at + 8 * node[FIRST_COLUMN])
    for i in range(height):
        work[i] = x[rows[i]]
    if is_lower:
        for k in range(width):
            column = _get_column(factor_at, node, k)
            weight = work[k] = work[k] / diagonal[k]
            for i in range(k + 1, height):
                work[i] -= weight * column[i]
    else:
        for k in range(width - 1, -1, -1):
            column, total = _get_column(factor_at, node, k), 0.0
            for i in range(k + 1, height):
                total += column[i] * work[i]
            work[k] = (work[k] - total) / diagonal[k]
    for i in range(height if is_lower else width):
        x[rows[i]] = work[i]


@compiled
def _subtract_outer_product(node: Pointer, out_at: int, left: Pointer, right: Pointer, work: Pointer) -> None:
    out, rows, height = as_floats(out_at), as_indices(node[ROWS]), node[HEIGHT]
    for i in range(height):
        work[i] = left[rows[i]]
    for k in range(node[WIDTH]):
        column, weight = _get_column(out_at, node, k), right[rows[k]]
        out[rows[k]] -= weight * work[k]
        for i in range(k + 1, height):
            column[i] -= weight * work[i]


def run_supernode_algebra(instruction_at: int, out_at: int, a_at: int, b_at: int, pattern_at: int) -> int:
    """It works in place on what `run_sparse_algebra`, with the same operands, has put in `out`."""
    word, pattern = as_words(instruction_at), as_words(pattern_at)
    operation, count = word[K], pattern[SUPERNODE_COUNT]
    work, positions = as_floats(allocate_on_stack(BUFFER_BYTES)), as_words(allocate_on_stack(BUFFER_BYTES))
    is_reversed = operation in (SOLVE_UPPER, BACKPROPAGATE_FACTOR)
    for step in range(count):
        node = as_words(pattern[SUPERNODES] + SUPERNODE_BYTES * (count - 1 - step if is_reversed else step))
        for m in range(word[M]):
            offset = 8 * m * pattern[DIMENSION]
            if operation == FACTORIZE:
                _factorize_supernode(pattern, node, out_at, a_at, as_floats(b_at)[0], work, positions)
            elif operation == BACKPROPAGATE_FACTOR:
                _backpropagate_supernode(pattern, node, out_at, a_at, work, positions)
            elif operation in (SOLVE_LOWER, SOLVE_UPPER):
                _solve_supernode(node, as_floats(out_at + offset), a_at, work, operation == SOLVE_LOWER)
            else:
                _subtract_outer_product(
                    node, out_at, as_floats(a_at + offset), as_floats(b_at + offset), work
                )
    return 0
