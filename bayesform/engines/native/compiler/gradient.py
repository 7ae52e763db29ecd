"""Reverse-mode differentiation of a graph, into more nodes of the same graph."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from operator import attrgetter

from bayesform.engines.native.compiler.graph import (
    Vector,
    add_all,
    as_vector,
    assemble,
    broadcast,
    pad_adjoint,
)


def sort_topologically(
    roots: Iterable[Vector], get_inputs: Callable[[Vector], Iterable[Vector]]
) -> list[Vector]:
    """Every node that the roots depend on, inputs first."""
    visited = set(roots)
    pending = list(visited)
    while pending:
        for node in get_inputs(pending.pop()):
            if node not in visited:
                visited.add(node)
                pending.append(node)
    return sorted(visited, key=attrgetter("serial"))


def differentiate(scalar: Vector, variable: Vector) -> Vector:
    """The gradient of `scalar` in `variable`. On the way, an adjoint of one element stands for all."""
    contributions: dict[Vector, list[Vector]] = defaultdict(list, {scalar: [as_vector(1.0)]})
    # The adjoints of views are assembled together, so that k views cost one pass and not k.
    partial: dict[Vector, list[tuple[int, Vector]]] = defaultdict(list)
    for node in reversed(sort_topologically([scalar], lambda node: [source for source, _ in node.rules])):
        terms = contributions.pop(node, [])
        if parts := partial.pop(node, None):
            terms.append(assemble(sorted(parts, key=lambda part: part[0]), node.size))
        adjoint = add_all(terms)
        if node is variable:
            return broadcast(adjoint, node.size)
        for source, rule in node.rules:
            if rule is pad_adjoint:
                partial[source].append((node.words[0], broadcast(adjoint, node.size, node.loop)))
            else:
                contributions[source].append(rule(node, adjoint))
    return broadcast(as_vector(0.0), variable.size)
