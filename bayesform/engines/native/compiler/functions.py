"""Elementwise functions of graph vectors."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from bayesform.distributions.special import SPECIAL_FUNCTIONS
from bayesform.engines.native.compiler.graph import (
    Rule,
    Vector,
    apply_function,
    as_vector,
    broadcast,
    concatenate,
    create_constant,
    create_view,
    invert,
    sum_all,
)
from bayesform.engines.native.compiler.instructions import Opcode
from bayesform.engines.native.compiler.kernels import load_special_kernel
from bayesform.formula.numeric import ELEMENTARY_FUNCTIONS


def exp(a: Vector) -> Vector:
    return apply_function(Opcode.EXP, np.exp, a, lambda node, adjoint: adjoint * node)


def expm1(a: Vector) -> Vector:
    return apply_function(Opcode.EXPM1, np.expm1, a, lambda _, adjoint: adjoint * exp(a))


def log(a: Vector) -> Vector:
    if a.opcode is Opcode.EXP:
        return a.operands[0]
    return apply_function(Opcode.LOG, np.log, a, lambda _, adjoint: adjoint / a)


def log1p(a: Vector) -> Vector:
    return apply_function(Opcode.LOG1P, np.log1p, a, lambda _, adjoint: adjoint / (a + 1.0))


def sqrt(a: Vector) -> Vector:
    return apply_function(Opcode.SQRT, np.sqrt, a, lambda node, adjoint: adjoint * 0.5 / node)


def log1mexp(a: Vector) -> Vector:
    """log(1 - exp(a)). Near 0 the second form would round 1 - exp(a), so it gets a safe argument there."""
    is_near_zero = a + 0.5
    return select(is_near_zero, log(-expm1(a)), log1p(-exp(select(is_near_zero, as_vector(-0.5), a))))


def compute_softplus_and_expit(a: Vector) -> tuple[Vector, Vector]:
    if a.is_constant:
        return create_constant(np.logaddexp(0, a.value), a.loop), create_constant(
            special.expit(a.value), a.loop
        )
    both = Vector(Opcode.SOFTPLUS, (a,), 2 * a.size, a.loop, words=(a.size,))
    # 1 - expit(a) is exp(-softplus(a)), which keeps its precision for a large a.
    probability = create_view(both, a.size, a.size, [(a, lambda node, adjoint: adjoint * node * exp(-value))])
    value = create_view(both, 0, a.size, [(a, lambda _, adjoint: adjoint * probability)])
    return value, probability


def get_softplus_argument(a: Vector) -> Vector | None:
    is_softplus = a.opcode is Opcode.VIEW and a.operands[0].opcode is Opcode.SOFTPLUS and a.words == (0,)
    return a.operands[0].operands[0] if is_softplus else None


def sum_elements(a: Vector) -> Vector:
    """`sum_all`, with one logarithm for a whole chunk of a softplus."""
    if not (a.loop and (argument := get_softplus_argument(a))):
        return sum_all(a)
    both = Vector(Opcode.SOFTPLUS_SUM, (argument,), a.size + 1, a.loop, words=(a.size,))
    rules = [(argument, lambda _, adjoint: adjoint * both[: a.size])]
    return Vector(Opcode.SUM, (both[a.size :],), 1, None, rules, (1,))


def softplus(a: Vector) -> Vector:
    return compute_softplus_and_expit(a)[0]


def expit(a: Vector) -> Vector:
    return compute_softplus_and_expit(a)[1]


def tanh(a: Vector) -> Vector:
    return expit(a * 2.0) * 2.0 - 1.0


def raise_to_power(base: Vector, exponent: Vector) -> Vector:
    power = exponent.number
    if power is None or (base.opcode is Opcode.EXP and power < 0):
        return exp(exponent * log(base))
    if power < 0:
        return invert(raise_to_power(base, -exponent))
    if power in (0, 0.5, 1):
        return sqrt(base) if power == 0.5 else base if power else as_vector(1.0)
    if not power.is_integer():
        return exp(exponent * log(base))
    half = raise_to_power(base, as_vector(power // 2))
    return half * half * base if power % 2 else half * half


def _broadcast_together(vectors: Sequence[Vector]) -> tuple[Vector, ...]:
    largest = max(vectors, key=lambda vector: vector.size)
    return tuple(broadcast(vector, largest.size, largest.loop) for vector in vectors)


def select(condition: Vector, if_positive: Vector, otherwise: Vector) -> Vector:
    operands = _broadcast_together([condition, if_positive, otherwise])
    zero = as_vector(0.0)
    rules: list[tuple[Vector, Rule]] = [
        (operands[1], lambda _, adjoint: select(operands[0], adjoint, zero)),
        (operands[2], lambda _, adjoint: select(operands[0], zero, adjoint)),
    ]
    return Vector(Opcode.SELECT, operands, operands[0].size, operands[0].loop, rules)


def maximum(a: Vector, b: Vector) -> Vector:
    return select(a - b, a, b)


def minimum(a: Vector, b: Vector) -> Vector:
    return select(a - b, b, a)


def logaddexp(a: Vector, b: Vector) -> Vector:
    difference = a - b
    return select(difference, a, b) + softplus(select(difference, -difference, difference))


def apply_special_function(name: str, arguments: Sequence[Vector]) -> Vector:
    """A function with a kernel of its own, which returns the value and then each partial derivative."""
    if all(argument.is_constant for argument in arguments):
        reference = (
            SPECIAL_FUNCTIONS[name].evaluate if name in SPECIAL_FUNCTIONS else ELEMENTARY_FUNCTIONS[name]
        )
        loop = max(arguments, key=lambda argument: argument.size).loop
        return create_constant(reference(*(argument.value for argument in arguments)), loop)
    stacked = _broadcast_together(arguments)
    size, loop, count = stacked[0].size, stacked[0].loop, len(arguments)
    words = (size, count, 0, load_special_kernel(name).address)
    results = Vector(Opcode.CALL, (concatenate(stacked),), (1 + count) * size, loop, words=words)

    def build_rule(position: int) -> Rule:
        def backpropagate(_node: Vector, adjoint: Vector) -> Vector:
            contribution = adjoint * create_view(results, (1 + position) * size, size)
            return sum_all(contribution) if arguments[position].size < size else contribution

        return backpropagate

    return create_view(results, 0, size, [(argument, build_rule(i)) for i, argument in enumerate(arguments)])
