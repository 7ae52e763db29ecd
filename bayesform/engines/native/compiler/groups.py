"""Operations on equal groups of consecutive elements."""

import numpy as np

from bayesform.engines.native.compiler.functions import get_softplus_argument
from bayesform.engines.native.compiler.graph import Vector, broadcast, create_buffer, create_view
from bayesform.engines.native.compiler.instructions import Opcode
from bayesform.engines.native.compiler.matrices import combine_rows


def repeat_elements(a: Vector, count: int) -> Vector:
    def backpropagate(node: Vector, adjoint: Vector) -> Vector:
        return sum_groups(broadcast(adjoint, node.size, node.loop), count)

    return Vector(Opcode.REPEAT, (a,), a.size * count, a.loop, ((a, backpropagate),), (count, a.size))


def sum_groups(a: Vector, count: int) -> Vector:
    def backpropagate(_node: Vector, adjoint: Vector) -> Vector:
        return adjoint if adjoint.size == 1 else repeat_elements(adjoint, count)

    size = a.size // count
    return Vector(Opcode.SUM_GROUPS, (a,), size, a.loop, ((a, backpropagate),), (count, size))


def tile_vector(a: Vector, count: int) -> Vector:
    """`count` copies, one after another."""

    def backpropagate(node: Vector, adjoint: Vector) -> Vector:
        return sum_tiles(broadcast(adjoint, node.size, node.loop), count)

    return Vector(Opcode.TILE, (a,), a.size * count, a.loop, ((a, backpropagate),), (a.size, count))


def sum_tiles(a: Vector, count: int) -> Vector:
    """The sum of `count` equal consecutive parts. Those of a softplus, up to 1,000, share one logarithm."""
    if a.opcode is Opcode.SCALE:
        return a.operands[0] * sum_tiles(a.operands[1], count)
    if count > 1 and (argument := get_softplus_argument(a)):
        size = a.size // count
        both = Vector(Opcode.SOFTPLUS_COLUMNS, (argument,), a.size + 2 * size, a.loop, words=(size, count))

        def backpropagate(_node: Vector, adjoint: Vector) -> Vector:
            return tile_vector(broadcast(adjoint, size, a.loop), count) * both[: a.size]

        return create_view(both, a.size, size, [(argument, backpropagate)])
    return combine_rows(create_buffer(np.ones(count)), a, count)


def pick_by_weight(weights: Vector, values: Vector, uniforms: Vector) -> Vector:
    """One of the values of each group, with probabilities proportional to the weights."""
    words = (weights.size // uniforms.size, uniforms.size)
    return Vector(Opcode.PICK, (weights, values, uniforms), uniforms.size, weights.loop, words=words)


def store_chunks(a: Vector, indices: np.ndarray, size: int) -> Vector:
    """A vector outside the loop, with each chunk's elements added at its row of `indices`."""
    operands = a, create_buffer(np.ascontiguousarray(indices, np.uint32), a.loop)
    return Vector(Opcode.SCATTER, operands, size, words=(a.size,))
