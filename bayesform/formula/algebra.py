"""The right side of a formula, expanded into terms by Wilkinson's rules."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product

from bayesform.errors import BayesformError
from bayesform.formula.node import Node
from bayesform.formula.parser import build_syntax_error
from bayesform.utils import limits


@dataclass(frozen=True)
class Product:
    """One term: its factors multiplied together (none: an intercept), varying by `group` if it has one.

    `is_uncorrelated` says that it was written with `||`. `correlation_id` is the id in (1 | id | g), and
    `bracket` the position of its group term in the formula.
    """

    factors: tuple[Node, ...] = ()
    group: tuple[Node, ...] = ()
    is_uncorrelated: bool = field(default=False, compare=False)
    correlation_id: str | None = field(default=None, compare=False)
    bracket: int = field(default=0, compare=False)

    @property
    def key(self) -> tuple[frozenset[Node], frozenset[Node]]:
        return frozenset(self.factors), frozenset(self.group)

    @property
    def name(self) -> str:
        effect = ":".join(map(str, self.factors))
        if self.group:
            return f"{effect or 1}|{':'.join(map(str, self.group))}"
        return effect or "Intercept"


INTERCEPT = Product()


def expand_terms(text: str, side: Node) -> list[Product]:
    """The terms of `side`, with the implied intercept first."""
    terms = _Expander(text).expand_sum(side, [INTERCEPT])
    return sorted(terms, key=lambda term: (bool(term.group), bool(term.factors) and not term.group))


def _remove_duplicates(terms: Iterable[Product]) -> list[Product]:
    by_key: dict[object, Product] = {}
    for term in terms:
        by_key.setdefault(term.key, term)
        _check_count(len(by_key))
    return list(by_key.values())


def _check_count(count: int) -> None:
    hint = "List the interactions that you need instead of expanding them all."
    limits.check_limit(count, limits.FORMULA_TERMS, "terms in a formula", hint)


class _Expander:
    def __init__(self, text: str) -> None:
        self.text = text

    def build_error(self, node: Node, message: str) -> BayesformError:
        return build_syntax_error(self.text, node.position, message)

    def build_removal_error(self, node: Node) -> BayesformError:
        message = f"A minus removes a term, but '{node}' is not among those before it."
        for word in re.finditer(r"[\w.]+(?:-[\w.]+)+", self.text):
            if word.start() < node.position < word.end():
                return self.build_error(
                    node, f"{message} For a column, write `{word[0]}`; for a difference, I({word[0]})."
                )
        return self.build_error(node, f"{message} For a difference, write I(a - b).")

    def expand_sum(self, node: Node, initial_terms: list[Product]) -> list[Product]:
        """Add and remove the parts of a sum in order, so that the last word on the intercept holds."""
        terms = {term.key: term for term in initial_terms}
        parts = zip(node.value, node.args, strict=True) if node.kind == "sum" else [("+", node)]
        for sign, part in parts:
            adding = sign == "+"
            if part.kind == "unary" and part.value != "not":
                adding, part = adding == (part.value == "+"), part.args[0]
            if part == Node("number", "0"):
                adding, part = not adding, Node("number", "1")
            if adding and part.kind == "sum":
                terms = {term.key: term for term in self.expand_sum(part, list(terms.values()))}
                continue
            part_terms = self.expand_node(part)
            if not adding and part_terms != [INTERCEPT] and not any(term.key in terms for term in part_terms):
                raise self.build_removal_error(part)
            for term in part_terms:
                if adding:
                    terms.setdefault(term.key, term)
                else:
                    terms.pop(term.key, None)
            _check_count(len(terms))
        return list(terms.values())

    def expand_node(self, node: Node) -> list[Product]:
        if node.kind in ("name", "call"):
            return [Product((node,))]
        if node == Node("number", "1"):
            return [INTERCEPT]
        if node.kind == "sum":
            return self.expand_sum(node, [])
        if node.kind == "binary" and node.value in ("|", ":", "*", "/", "**"):
            return self.expand_operator(node)
        raise self.build_error(node, f"'{node}' is not a term. To compute a predictor, wrap it: I({node}).")

    def expand_ungrouped(self, node: Node, initial_terms: list[Product] | None = None) -> list[Product]:
        terms = self.expand_node(node) if initial_terms is None else self.expand_sum(node, initial_terms)
        if any(term.group for term in terms):
            raise self.build_error(
                node, "A group term such as (1|g) can only be added. Write (x|g) for a slope."
            )
        return terms

    def expand_operator(self, node: Node) -> list[Product]:
        if node.value == "**":
            return self.expand_power(node)
        right = self.expand_ungrouped(node.args[1])
        if node.value == "|":
            left_side, identifier = node.args[0], None
            if left_side.is_binary("|") and left_side.args[1].kind in ("name", "number"):
                if any(self.text.startswith("||", bar.position) for bar in (node, left_side)):
                    raise self.build_error(node, "An id correlates effects, so write (x | id | g), not ||.")
                left_side, identifier = left_side.args[0], left_side.args[1].value
            effects = self.expand_ungrouped(left_side, [INTERCEPT])
            if not effects or not right or INTERCEPT in right:
                raise self.build_error(
                    node, "A group term needs an effect and a grouping factor, as in (1|g)."
                )
            _check_count(len(effects) * len(right))
            is_uncorrelated = self.text.startswith("||", node.position)
            return [
                Product(e.factors, group.factors, is_uncorrelated, identifier, node.position)
                for group in right
                for e in effects
            ]
        left = self.expand_ungrouped(node.args[0])
        if node.value == ":":
            return self.cross_terms(left, right)
        if node.value == "*":
            return _remove_duplicates([*left, *right, *self.cross_terms(left, right)])
        outer = Product(tuple(dict.fromkeys(factor for term in left for factor in term.factors)))
        return _remove_duplicates([*left, *self.cross_terms([outer], right)])

    def expand_power(self, node: Node) -> list[Product]:
        base, exponent = self.expand_ungrouped(node.args[0]), node.args[1]
        if len(base) < 2:
            raise self.build_error(node, f"In a formula, ** crosses terms. For a power, write I({node}).")
        if exponent.kind != "number" or not exponent.value.isdigit() or float(exponent.value) < 1:
            raise self.build_error(exponent, "The order of an interaction must be a whole number from 1 up.")
        terms = base
        for _ in range(int(min(float(exponent.value), len(base))) - 1):
            terms = _remove_duplicates([*terms, *self.cross_terms(terms, base)])
        return terms

    def cross_terms(self, left: list[Product], right: list[Product]) -> list[Product]:
        _check_count(len(left) * len(right) // 50)
        terms = _remove_duplicates(
            Product(tuple(dict.fromkeys(a.factors + b.factors))) for a, b in product(left, right)
        )
        order = max((len(term.factors) for term in terms), default=0)
        limits.check_limit(
            order, limits.INTERACTION_ORDER, "factors in one interaction", "Use a lower order."
        )
        return terms
