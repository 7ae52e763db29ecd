"""The interpreter: one C function that runs any program. It holds no state, so threads share programs."""

import math

import numpy as np

from bayesform.engines.native.compiler.instructions import INSTRUCTION_WORDS, SCRATCH, Header, Opcode, Word
from bayesform.engines.native.compiler.memory import (
    as_floats,
    as_indices,
    as_words,
    call_kernel,
    prefetch_line,
)
from bayesform.utils.elementary import exp, ln, ln1p, one_minus_exp
from bayesform.utils.jit import compiled, inlined

# nutpie treats a positive code as a point to step away from, and a negative one as fatal.
OK, NOT_FINITE = 0, 4
INSTRUCTION_BYTES = 8 * INSTRUCTION_WORDS
# Plain integers: Numba types an enum member far more slowly.
(
    COPY, FILL, ACCUMULATE, ADD, SHIFT, MULTIPLY, SCALE, MULTIPLY_ADD, SCALE_ADD, SCALE_SHIFT, RECIPROCAL,
    SQRT, EXP, EXPM1, LOG, LOG1P, SOFTPLUS, SOFTPLUS_SUM, SOFTPLUS_COLUMNS, SELECT, GATHER, GATHER_ADD,
    TILE, TILE_ADD, REPEAT, SUM_GROUPS, PICK,
    COMBINE_ROWS, COMBINE_ROWS_TRANSPOSED, SUM, DOT, SCATTER, DOT_ROWS, LOOP, END_LOOP, PREFETCH, CALL,
    CALL_PROGRAM, *_,
) = map(int, Opcode)  # fmt: skip
OPCODE, SIZE, OUT, A, B, C, M, K, FUNCTION = map(int, Word)
(
    INTERPRETER, CODE_START, CODE_END, SCRATCH_SIZE, INPUT_COUNT, INPUT_SIZE, SCALAR_OFFSET, VECTOR_OFFSET,
    VECTOR_COUNT, SEGMENT, SEGMENT_COUNT, LIMIT_COUNT, LIMITS, FALLBACK,
) = map(int, Header)  # fmt: skip


@compiled
def _run_arithmetic(opcode: int, size: int, out_at: int, a_at: int, b_at: int, c_at: int) -> None:
    out, a, b, c = as_floats(out_at), as_floats(a_at), as_floats(b_at), as_floats(c_at)
    scalar = a[0]
    if opcode == COPY:
        for i in range(size):
            out[i] = a[i]
    elif opcode == FILL:
        for i in range(size):
            out[i] = scalar
    elif opcode == ACCUMULATE:
        for i in range(size):
            out[i] += a[i]
    elif opcode == ADD:
        for i in range(size):
            out[i] = a[i] + b[i]
    elif opcode == SHIFT:
        for i in range(size):
            out[i] = scalar + b[i]
    elif opcode == MULTIPLY:
        for i in range(size):
            out[i] = a[i] * b[i]
    elif opcode == SCALE:
        for i in range(size):
            out[i] = scalar * b[i]
    elif opcode == MULTIPLY_ADD:
        for i in range(size):
            out[i] = a[i] * b[i] + c[i]
    elif opcode == SCALE_ADD:
        for i in range(size):
            out[i] = scalar * b[i] + c[i]
    else:
        shift = c[0]
        for i in range(size):
            out[i] = scalar * b[i] + shift


@compiled
def _run_function(opcode: int, size: int, out_at: int, a_at: int) -> None:
    out, a = as_floats(out_at), as_floats(a_at)
    if opcode == RECIPROCAL:
        for i in range(size):
            out[i] = 1.0 / a[i]
    elif opcode == SQRT:
        for i in range(size):
            out[i] = math.sqrt(a[i])
    elif opcode == EXP:
        for i in range(size):
            out[i] = exp(a[i])
    elif opcode == EXPM1:
        for i in range(size):
            out[i] = -one_minus_exp(a[i])
    elif opcode == LOG:
        for i in range(size):
            out[i] = ln(a[i])
    elif opcode == LOG1P:
        for i in range(size):
            out[i] = ln1p(a[i])
    elif opcode == SOFTPLUS:
        # Two short loops take little over half the time of one long one.
        probability = as_floats(out_at + 8 * size)
        for i in range(size):
            x = a[i]
            small = out[i] = exp(-abs(x))
            probability[i] = (1.0 if x > 0 else small) / (1.0 + small)
        for i in range(size):
            out[i] = ln1p(out[i]) + 0.5 * (a[i] + abs(a[i]))
    else:
        product, total = 1.0, 0.0
        for i in range(size):
            x = a[i]
            small = exp(-abs(x))
            product, total = product * (1.0 + small), total + (x + abs(x))
            out[i] = (1.0 if x > 0 else small) / (1.0 + small)
        out[size] = 0.5 * total + ln(product)


@compiled
def _sum_softplus_columns(size: int, row_count: int, out_at: int, a_at: int) -> None:
    totals, products = (
        as_floats(out_at + 8 * row_count * size),
        as_floats(out_at + 8 * (row_count + 1) * size),
    )
    for i in range(size):
        totals[i], products[i] = 0.0, 1.0
    for row in range(row_count):
        out, a = as_floats(out_at + 8 * row * size), as_floats(a_at + 8 * row * size)
        for i in range(size):
            x = a[i]
            small = exp(-abs(x))
            totals[i], products[i] = totals[i] + (x + abs(x)), products[i] * (1.0 + small)
            out[i] = (1.0 if x > 0 else small) / (1.0 + small)
    for i in range(size):
        totals[i] = 0.5 * totals[i] + ln(products[i])


@compiled
def _run_indexed(opcode: int, size: int, out_at: int, a_at: int, b_at: int, c_at: int) -> None:
    out, a, indices, c = as_floats(out_at), as_floats(a_at), as_indices(b_at), as_floats(c_at)
    if opcode == GATHER:
        for i in range(size):
            out[i] = a[indices[i]]
    elif opcode == GATHER_ADD:
        for i in range(size):
            out[i] = a[indices[i]] + c[i]
    elif opcode == SCATTER:
        for i in range(size):
            out[indices[i]] += a[i]
    else:
        b = as_floats(b_at)
        for i in range(size):
            if_positive, otherwise = b[i], c[i]
            out[i] = if_positive if a[i] > 0 else otherwise


@compiled
def _run_grouped(opcode: int, size: int, count: int, out_at: int, a_at: int, b_at: int, c_at: int) -> None:
    for group in range(count):
        if opcode == REPEAT:
            out, value = as_floats(out_at + 8 * group * size), as_floats(a_at)[group]
            for i in range(size):
                out[i] = value
            continue
        a, total = as_floats(a_at + 8 * group * size), 0.0
        for i in range(size):
            total += a[i]
        if opcode == PICK:
            remaining, picked = total * as_floats(c_at)[group], 0
            for i in range(size - 1):
                remaining -= a[i]
                picked += remaining > 0
            total = as_floats(b_at)[group * size + picked]
        as_floats(out_at)[group] = total


@compiled
def _combine_rows(size: int, out_at: int, weights_at: int, stride: int, rows_at: int, row_count: int) -> None:
    """out = the sum over k of weights[k * stride] * rows[k], four rows to a pass."""
    out, weights, step = as_floats(out_at), as_floats(weights_at), 8 * size
    for i in range(size):
        out[i] = 0.0
    k = 0
    while k + 4 <= row_count:
        at = rows_at + k * step
        r0, r1, r2, r3 = (
            as_floats(at),
            as_floats(at + step),
            as_floats(at + 2 * step),
            as_floats(at + 3 * step),
        )
        w0, w1 = weights[k * stride], weights[(k + 1) * stride]
        w2, w3 = weights[(k + 2) * stride], weights[(k + 3) * stride]
        for i in range(size):
            out[i] += w0 * r0[i] + w1 * r1[i] + w2 * r2[i] + w3 * r3[i]
        k += 4
    while k < row_count:
        r0, w0 = as_floats(rows_at + k * step), weights[k * stride]
        for i in range(size):
            out[i] += w0 * r0[i]
        k += 1


@compiled
def _dot_rows(size: int, out_at: int, vector_at: int, rows_at: int, row_count: int) -> None:
    """out[k] += vector . rows[k], four rows to a pass."""
    out, vector, step = as_floats(out_at), as_floats(vector_at), 8 * size
    k = 0
    while k + 4 <= row_count:
        at = rows_at + k * step
        r0, r1, r2, r3 = (
            as_floats(at),
            as_floats(at + step),
            as_floats(at + 2 * step),
            as_floats(at + 3 * step),
        )
        t0 = t1 = t2 = t3 = 0.0
        for i in range(size):
            t0 += vector[i] * r0[i]
            t1 += vector[i] * r1[i]
            t2 += vector[i] * r2[i]
            t3 += vector[i] * r3[i]
        out[k] += t0
        out[k + 1] += t1
        out[k + 2] += t2
        out[k + 3] += t3
        k += 4
    while k < row_count:
        r0, t0 = as_floats(rows_at + k * step), 0.0
        for i in range(size):
            t0 += vector[i] * r0[i]
        out[k] += t0
        k += 1


@inlined
def _get_address(instruction_at: int, operand: int, scratch_at: int, chunk: int) -> int:
    word = as_words(instruction_at)
    stride = word[operand + 1]
    return word[operand] + (scratch_at if stride == SCRATCH else chunk * stride)


def run_program(_dimension: int, input_at: int, vector_at: int, scalar_at: int, header_at: int) -> int:
    """Write a program's two results. The signature is that of nutpie's log-density callback."""
    header = as_words(header_at)
    limit_count, squares = header[LIMIT_COUNT], 0.0
    for row in range(2 * limit_count):
        total, weights = 0.0, as_floats(header[LIMITS] + 8 * row * limit_count)
        for i in range(limit_count):
            total += weights[i] * as_floats(input_at)[i]
        squares += total * total if total > 0 else 0.0
    if squares > 1:
        header = as_words(header[FALLBACK])
    scratch = np.empty(header[SCRATCH_SIZE])
    base: int = (np.int64(scratch.ctypes.data) + 63) & -64  # type: ignore[assignment]
    source, target = as_floats(input_at), as_floats(base)
    input_count = header[INPUT_COUNT]
    for i in range(input_count):
        target[i] = source[i]
    for i in range(input_count, header[INPUT_SIZE]):
        target[i] = 0.0
    at, end = header[CODE_START], header[CODE_END]
    chunk = end_chunk = loop_at = 0
    while at < end:
        word = as_words(at)
        opcode, size = word[OPCODE], word[SIZE]
        out, a = _get_address(at, OUT, base, chunk), _get_address(at, A, base, chunk)
        b, c = _get_address(at, B, base, chunk), _get_address(at, C, base, chunk)
        if opcode <= SCALE_SHIFT:
            _run_arithmetic(opcode, size, out, a, b, c)
        elif opcode <= SOFTPLUS_SUM:
            _run_function(opcode, size, out, a)
        elif opcode == SOFTPLUS_COLUMNS:
            _sum_softplus_columns(size, word[M], out, a)
        elif opcode <= GATHER_ADD or opcode == SCATTER:
            _run_indexed(opcode, size, out, a, b, c)
        elif opcode <= TILE_ADD:
            for m in range(word[M]):
                _run_arithmetic(
                    COPY if opcode == TILE else ADD, size, out + 8 * m * size, a, b + 8 * m * size, c
                )
        elif opcode <= PICK:
            _run_grouped(opcode, size, word[M], out, a, b, c)
        elif opcode <= COMBINE_ROWS_TRANSPOSED:
            row_step, stride = (word[K], 1) if opcode == COMBINE_ROWS else (1, word[M])
            for m in range(word[M]):
                _combine_rows(size, out + 8 * m * size, a + 8 * m * row_step, stride, b, word[K])
        elif opcode == SUM:
            total, source = 0.0, as_floats(a)
            for i in range(size):
                total += source[i]
            as_floats(out)[0] += total
        elif opcode <= DOT_ROWS:
            for m in range(word[M]):
                _dot_rows(size, out + 8 * m * word[K], a + 8 * m * size, b, word[K])
        elif opcode == LOOP:
            chunk = size * header[SEGMENT] // header[SEGMENT_COUNT]
            end_chunk, loop_at = size * (header[SEGMENT] + 1) // header[SEGMENT_COUNT], at
            if chunk < 0 or chunk == end_chunk:
                at += (word[M] + 1) * INSTRUCTION_BYTES
        elif opcode == END_LOOP:
            chunk += 1
            if chunk < end_chunk:
                at = loop_at
        elif opcode == PREFETCH:
            # A caller that selects a segment holds it in the cache already.
            for address in range(a, a + size if header[SEGMENT_COUNT] == 1 else a, 64):
                prefetch_line(address)
        elif opcode == CALL:
            call_kernel(word[FUNCTION], at, out, a, b, c)
        else:
            call_kernel(header[INTERPRETER], size, a, out, out + 8 * size, b)
        at += INSTRUCTION_BYTES
    source, target = as_floats(base + header[VECTOR_OFFSET]), as_floats(vector_at)
    total = as_floats(base + header[SCALAR_OFFSET])[0]
    as_floats(scalar_at)[0] = total
    for i in range(header[VECTOR_COUNT]):
        target[i] = source[i]
        total += source[i]
    # Numba frees an array after its last use, and the pointers above do not count as uses.
    scratch[0] = total
    return OK if math.isfinite(scratch[0]) else NOT_FINITE


def run_batch(count: int, inputs_at: int, vectors_at: int, scalars_at: int, header_at: int) -> int:
    """Run a program on each row of a matrix. A result that is not finite gets the scalar -inf."""
    header = as_words(header_at)
    for row in range(count):
        input_at = inputs_at + 8 * row * header[INPUT_COUNT]
        vector_at = vectors_at + 8 * row * header[VECTOR_COUNT]
        if call_kernel(header[INTERPRETER], 0, input_at, vector_at, scalars_at + 8 * row, header_at):
            as_floats(scalars_at)[row] = -math.inf
    return OK


def copy_position(dimension: int, _count: int, position_at: int, out_at: int, _header_at: int) -> int:
    """nutpie's callback for what to store of a draw."""
    position, out = as_floats(position_at), as_floats(out_at)
    for i in range(dimension):
        out[i] = position[i]
    return OK
