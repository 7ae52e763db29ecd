"""A graph of flat float64 vectors. Each operation folds constants and states its own derivative.

A vector of one element broadcasts. A vector with a `loop` has one value for each chunk of data rows, and only
reductions of it leave the loop.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from math import prod

import numpy as np

from bayesform.engines.native.compiler.instructions import Opcode

type Operand = Vector | float | np.ndarray
type Rule = Callable[[Vector, Vector], Vector]
"""From a node and its adjoint to an input's adjoint."""

_serial_numbers = count()


@dataclass(frozen=True, eq=False)
class Loop:
    """A pass over `chunk_count` chunks of data rows."""

    chunk_count: int


class Vector:
    """A node. `rules` pairs each differentiable input with its rule, and is empty for data.

    `value` is a DATA node's array, chunks x size in a loop; it may be folded only if `is_constant`.
    `words` are an instruction's SIZE, M, K and FUNCTION; a VIEW's offset; or the offsets of an ASSEMBLE.
    """

    __slots__ = (
        "is_constant",
        "loop",
        "number",
        "opcode",
        "operands",
        "rules",
        "serial",
        "size",
        "value",
        "words",
    )
    __array_ufunc__ = None

    def __init__(
        self,
        opcode: Opcode,
        operands: tuple[Vector, ...],
        size: int,
        loop: Loop | None = None,
        rules: Iterable[tuple[Vector, Rule]] = (),
        words: tuple[int, ...] = (),
    ) -> None:
        self.opcode, self.operands, self.size, self.loop, self.words = opcode, operands, size, loop, words
        self.rules: list[tuple[Vector, Rule]] = [
            pair for pair in rules if pair[0].rules or pair[0].opcode is Opcode.INPUT
        ]
        self.serial = next(_serial_numbers)
        self.is_constant = False
        self.number: float | None = None
        self.value: np.ndarray

    def __add__(self, other: Operand) -> Vector:
        return add(self, as_vector(other))

    def __mul__(self, other: Operand) -> Vector:
        return multiply(self, as_vector(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Vector:
        return self * -1.0

    def __sub__(self, other: Operand) -> Vector:
        return self + -other

    def __rsub__(self, other: Operand) -> Vector:
        return -self + other

    def __truediv__(self, other: Operand) -> Vector:
        return self * invert(as_vector(other))

    def __rtruediv__(self, other: Operand) -> Vector:
        return invert(self) * other

    def __getitem__(self, span: slice) -> Vector:
        start, stop, _ = span.indices(self.size)
        return create_view(self, start, stop - start)


def create_input(size: int) -> Vector:
    return Vector(Opcode.INPUT, (), size)


def create_buffer(value: np.ndarray, loop: Loop | None = None) -> Vector:
    """Data that a program reads in place, so that the caller may overwrite them between runs."""
    node = Vector(Opcode.DATA, (), value.size // (loop.chunk_count if loop else 1), loop)
    node.value = value
    return node


def allocate_aligned(shape: tuple[int, ...]) -> np.ndarray:
    """Uninitialized float64 from the start of a cache line, so that no vector load straddles two."""
    memory = np.empty(prod(shape) + 7)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + prod(shape)].reshape(shape)


def create_constant(value: float | np.ndarray, loop: Loop | None = None) -> Vector:
    shape = (loop.chunk_count, -1) if loop else (-1,)
    node = create_buffer(np.ascontiguousarray(value, np.float64).reshape(shape), loop)
    if loop and node.value.ctypes.data % 64:
        source, node.value = node.value, allocate_aligned(node.value.shape)
        node.value[:] = source
    node.is_constant = True
    if node.value.size == 1:
        node.number = node.value.item()
    return node


_COMMON_CONSTANTS = {number: create_constant(number) for number in (0.0, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5)}


def as_vector(operand: Operand) -> Vector:
    if isinstance(operand, Vector):
        return operand
    return (isinstance(operand, float) and _COMMON_CONSTANTS.get(operand)) or create_constant(operand)


def _pass_adjoint(_node: Vector, adjoint: Vector) -> Vector:
    return adjoint


def add(a: Vector, b: Vector) -> Vector:
    if a.number is not None and b.number is not None:
        return as_vector(a.number + b.number)
    if a.is_constant and b.is_constant:
        return create_constant(a.value + b.value, a.loop or b.loop)
    if a.number == 0 or b.number == 0:
        return b if a.number == 0 else a
    if b.size < a.size:
        a, b = b, a
    if a.size == b.size:
        return Vector(Opcode.ADD, (a, b), b.size, b.loop, ((a, _pass_adjoint), (b, _pass_adjoint)))
    rules = (a, lambda node, adjoint: sum_all(broadcast(adjoint, node.size, node.loop))), (b, _pass_adjoint)
    return Vector(Opcode.SHIFT, (a, b), b.size, b.loop, rules)


def add_all(vectors: Iterable[Vector]) -> Vector:
    """Scalars are added first, so that they cost one vector instruction in all."""
    return sum(sorted(vectors, key=lambda vector: vector.size), _COMMON_CONSTANTS[0.0])


def multiply(a: Vector, b: Vector) -> Vector:
    """Scalar factors move outward, where they combine with each other and leave sums."""
    if a.number is not None and b.number is not None:
        return as_vector(a.number * b.number)
    if a.is_constant and b.is_constant:
        return create_constant(a.value * b.value, a.loop or b.loop)
    if b.size < a.size or (b.number is not None):
        a, b = b, a
    if a.number == 1:
        return b
    if a.size < b.size or a.number is not None:
        if b.opcode is Opcode.SCALE and (b.size > 1 or b.operands[0].number is not None):
            return multiply(multiply(a, b.operands[0]), b.operands[1])
        rules = (a, lambda _, adjoint: sum_all(adjoint * b)), (b, lambda _, adjoint: a * adjoint)
        return Vector(Opcode.SCALE, (a, b), b.size, b.loop, rules)
    if a.opcode is Opcode.SCALE:
        if a is b:
            scalar, vector = a.operands
            return multiply(multiply(scalar, scalar), multiply(vector, vector))
        return multiply(a.operands[0], multiply(a.operands[1], b))
    if b.opcode is Opcode.SCALE:
        return multiply(b, a)
    if a is b:
        return Vector(Opcode.MULTIPLY, (a, a), a.size, a.loop, ((a, lambda _, adjoint: adjoint * 2.0 * a),))
    rules = (a, lambda _, adjoint: adjoint * b), (b, lambda _, adjoint: adjoint * a)
    return Vector(Opcode.MULTIPLY, (a, b), a.size, a.loop, rules)


def apply_function(opcode: Opcode, reference: Callable[..., np.ndarray], a: Vector, rule: Rule) -> Vector:
    """An elementwise instruction. `reference` is its NumPy form, for constants."""
    if a.is_constant:
        with np.errstate(all="ignore"):
            return create_constant(reference(a.value), a.loop)
    return Vector(opcode, (a,), a.size, a.loop, ((a, rule),))


def invert(a: Vector) -> Vector:
    return apply_function(Opcode.RECIPROCAL, np.reciprocal, a, lambda node, adjoint: -adjoint * node * node)


def broadcast(a: Vector, size: int, loop: Loop | None = None) -> Vector:
    if a.size == size:
        return a
    return Vector(
        Opcode.FILL, (a,), size, loop, ((a, lambda _, adjoint: sum_all(broadcast(adjoint, size, loop))),)
    )


def _count_elements(a: Vector) -> float:
    return float(a.size * (a.loop.chunk_count if a.loop else 1))


def sum_all(a: Vector) -> Vector:
    """The sum of the elements, over all chunks."""
    if a.size == 1:
        return a
    if a.is_constant:
        return as_vector(float(a.value.sum()))
    match a.opcode:
        case Opcode.SCALE:
            return a.operands[0] * sum_all(a.operands[1])
        case Opcode.FILL:
            return a.operands[0] * _count_elements(a)
        case Opcode.SHIFT:
            return a.operands[0] * _count_elements(a) + sum_all(a.operands[1])
        case Opcode.MULTIPLY:
            # A product's rules hold for its sum too, since an adjoint broadcasts.
            return Vector(Opcode.DOT, a.operands, 1, None, a.rules, (a.size, 1, 1))
    return Vector(Opcode.SUM, (a,), 1, None, ((a, _pass_adjoint),), (a.size,))


def create_view(
    a: Vector, start: int, size: int, rules: Iterable[tuple[Vector, Rule]] | None = None
) -> Vector:
    """Consecutive elements, without a copy. `rules` replaces the derivative through `a`."""
    if rules is None:
        if size == a.size:
            return a
        if a.is_constant:
            return create_constant(a.value[..., start : start + size], a.loop)
        if a.opcode is Opcode.VIEW and a.rules and a.rules[0][1] is pad_adjoint:
            return create_view(a.operands[0], a.words[0] + start, size)
        rules = ((a, pad_adjoint),)
    return Vector(Opcode.VIEW, (a,), size, a.loop, rules, (start,))


def pad_adjoint(view: Vector, adjoint: Vector) -> Vector:
    return assemble([(view.words[0], broadcast(adjoint, view.size, view.loop))], view.operands[0].size)


def assemble(parts: Sequence[tuple[int, Vector]], size: int) -> Vector:
    """Zeros, with each vector added from its offset on."""
    if len(parts) == 1 and parts[0][1].size == size:
        return parts[0][1]
    if not parts:
        return create_constant(np.zeros(size))

    def build_rule(start: int, length: int) -> Rule:
        return lambda _, adjoint: adjoint if adjoint.size < size else create_view(adjoint, start, length)

    offsets, vectors = zip(*parts, strict=True)
    rules = [(vector, build_rule(offset, vector.size)) for offset, vector in parts]
    return Vector(Opcode.ASSEMBLE, vectors, size, vectors[0].loop, rules, offsets)


def concatenate(vectors: Iterable[Vector]) -> Vector:
    """Adjacent views of one vector merge, which keeps a coefficient vector of many terms free."""
    parts: list[tuple[int, Vector]] = []
    size = 0
    for vector in vectors:
        if parts and _are_adjacent(last := parts[-1][1], vector):
            parts[-1] = parts[-1][0], create_view(last.operands[0], last.words[0], last.size + vector.size)
        elif vector.size:
            parts.append((size, vector))
        size += vector.size
    if len(parts) > 1 and all(vector.is_constant for _, vector in parts):
        return create_constant(np.concatenate([vector.value for _, vector in parts], -1), parts[0][1].loop)
    return assemble(parts, size)


def _are_adjacent(first: Vector, second: Vector) -> bool:
    return (
        all(vector.rules and vector.rules[0][1] is pad_adjoint for vector in (first, second))
        and first.operands[0] is second.operands[0]
        and first.words[0] + first.size == second.words[0]
    )


def is_consecutive(indices: np.ndarray) -> bool:
    if len(indices) < 2:
        return len(indices) == 1
    return bool(indices[-1] - indices[0] == len(indices) - 1 and (indices[1:] - indices[:-1] == 1).all())


def _create_indices(indices: np.ndarray, loop: Loop | None) -> Vector:
    return create_buffer(np.ascontiguousarray(indices, np.uint32), loop)


def gather(a: Vector, indices: np.ndarray, loop: Loop | None = None) -> Vector:
    """a[indices]. In a loop, `indices` is chunks x size."""
    if a.is_constant:
        return create_constant(a.value[indices], loop)
    if loop is None and is_consecutive(indices):
        return create_view(a, int(indices[0]), len(indices))
    return _gather(a, _create_indices(indices, loop))


def _gather(a: Vector, indices: Vector) -> Vector:
    def backpropagate(node: Vector, adjoint: Vector) -> Vector:
        return _scatter(broadcast(adjoint, node.size, node.loop), indices, a.size)

    return Vector(Opcode.GATHER, (a, indices), indices.size, indices.loop, ((a, backpropagate),))


def _scatter(a: Vector, indices: Vector, size: int) -> Vector:
    if a.opcode is Opcode.SCALE and size < _count_elements(a):
        return a.operands[0] * _scatter(a.operands[1], indices, size)
    rules = ((a, lambda _, adjoint: adjoint if adjoint.size == 1 else _gather(adjoint, indices)),)
    return Vector(Opcode.SCATTER, (a, indices), size, None, rules, (a.size,))


def scatter(parts: Iterable[tuple[np.ndarray, Vector]], size: int) -> Vector:
    """Zeros, with each vector (or scalar) added at its indices."""
    placed = []
    for indices, vector in parts:
        indices = np.sort(indices) if vector.size == 1 else indices
        vector = broadcast(vector, len(indices))
        if is_consecutive(indices):
            placed.append((int(indices[0]), vector))
        elif len(indices):
            placed.append((0, _scatter(vector, _create_indices(indices, None), size)))
    return assemble(placed, size)
