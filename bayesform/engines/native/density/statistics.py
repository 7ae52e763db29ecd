"""A log-likelihood as a sum of data factors times parameter factors.

Over rows that share their predictors, the sums of the data factors are sufficient statistics.
"""

from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import product
from typing import NamedTuple

from bayesform.formula.node import Node
from bayesform.formula.simplification import (
    ONE,
    get_constant,
    make_call,
    make_number,
    make_sum,
    negate,
    simplify,
)

MAX_MONOMIALS = 1000


class Square(NamedTuple):
    """(`slope` * `target` + `intercept`)**2, where only `target` reads data.

    Its statistics are a mean and a sum of squares about it, which lose no precision far from zero.
    """

    target: Node
    slope: Node
    intercept: Node


@dataclass(frozen=True)
class Monomial:
    """The product of `data`, `factors` and `square`.

    A factor reads data only where it cannot be separated.
    """

    data: Node = ONE
    factors: tuple[Node, ...] = ()
    square: Square | None = None

    @property
    def parameter_nodes(self) -> tuple[Node, ...]:
        return (*self.factors, *(self.square[1:] if self.square else ()))


def _multiply(*nodes: Node) -> Node:
    return reduce(lambda left, right: Node("binary", "*", (left, right)), nodes) if nodes else ONE


def _raise(node: Node, power: float) -> Node:
    return Node("binary", "**", (node, make_number(power)))


@lru_cache(maxsize=256)
def separate_expression(expression: Node, data_names: frozenset[str]) -> tuple[Monomial, ...]:
    """One monomial for each distinct parameter part. Those that are constants are left out."""
    expander = _Expander(data_names)
    data_parts: dict[tuple[tuple[Node, ...], Square | None], list[Node]] = {}
    for monomial in expander.share_softplus(expander.expand(expression)):
        if monomial.parameter_nodes:
            factors = tuple(sorted(monomial.factors, key=str))
            data_parts.setdefault((factors, monomial.square), []).append(monomial.data)
    return tuple(Monomial(simplify(make_sum(parts)), *key) for key, parts in data_parts.items())


class _Expander:
    def __init__(self, data_names: frozenset[str]) -> None:
        self.data_names = data_names

    def reads_data(self, node: Node) -> bool:
        return not self.data_names.isdisjoint(node.names())

    def expand(self, node: Node) -> list[Monomial]:
        if self.data_names.issuperset(node.names()):
            return [Monomial(node)]
        expanded = None
        match node.kind, node.value:
            case ("sum", _) | ("unary", "-" | "+"):
                expanded = [
                    Monomial(negate(term.data), term.factors, term.square) if sign == "-" else term
                    for sign, argument in zip(node.value, node.args, strict=True)
                    for term in self.expand(argument)
                ]
            case "binary", "*":
                expanded = self._expand_product(*node.args)
            case "binary", "/":
                expanded = self._expand_product(node.args[0], _raise(node.args[1], -1))
            case "binary", "**" if self.reads_data(node):
                expanded = self._expand_power(*node.args)
            case "call", "exp" if self.reads_data(node):
                expanded = self._expand_exponential(node.args[0])
        return expanded or [Monomial(factors=(node,))]

    def _expand_product(self, left: Node, right: Node) -> list[Monomial] | None:
        sides = [self.expand(left), self.expand(right)]
        if all(any(term.parameter_nodes for term in side) for side in sides):
            # Multiplying out a sum of parameters would separate nothing.
            sides = [
                side if len(side) == 1 or self.reads_data(node) else [Monomial(factors=(node,))]
                for side, node in zip(sides, (left, right), strict=True)
            ]
        pairs = list(product(*sides))
        if len(pairs) > MAX_MONOMIALS or any(a.square and b.square for a, b in pairs):
            return None
        return [
            Monomial(_multiply(a.data, b.data), a.factors + b.factors, a.square or b.square) for a, b in pairs
        ]

    def _expand_power(self, base: Node, exponent: Node) -> list[Monomial] | None:
        power, terms = get_constant(exponent), self.expand(base)
        if power is None or not power.is_integer() or any(term.square for term in terms):
            return None
        if len(terms) == 1:
            return [
                Monomial(
                    _raise(terms[0].data, power), tuple(_raise(node, power) for node in terms[0].factors)
                )
            ]
        with_data = [term for term in terms if self.reads_data(term.data)]
        slopes = {term.factors for term in with_data}
        if power != 2 or len(slopes) != 1 or any(self.reads_data(node) for t in terms for node in t.factors):
            return None
        target = make_sum(term.data for term in with_data)
        intercept = make_sum(_multiply(term.data, *term.factors) for term in terms if term not in with_data)
        return [Monomial(square=Square(*map(simplify, (target, _multiply(*slopes.pop()), intercept))))]

    def _expand_exponential(self, exponent: Node) -> list[Monomial] | None:
        terms = self.expand(exponent)
        data = [term.data for term in terms if not term.parameter_nodes]
        rest = [_multiply(term.data, *term.factors) for term in terms if term.parameter_nodes]
        if any(term.square for term in terms) or any(map(self.reads_data, rest)):
            return None
        return [Monomial(make_call("exp", make_sum(data)), (make_call("exp", simplify(make_sum(rest))),))]

    def share_softplus(self, terms: list[Monomial]) -> list[Monomial]:
        """softplus(-x) is softplus(x) - x, which saves a transcendental function where both occur."""
        arguments = {node.args[0] for term in terms for node in term.factors if node.calls("softplus")}
        shared = []
        for term in terms:
            match term:
                case Monomial(factors=(node,), square=None) if node.calls("softplus"):
                    opposite = negate(node.args[0])
                    if opposite in arguments and str(opposite) > str(node.args[0]):
                        replacement = make_sum([make_call("softplus", opposite), node.args[0]])
                        shared += self.expand(_multiply(term.data, replacement))
                        continue
            shared.append(term)
        return shared
