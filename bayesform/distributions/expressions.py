"""The expression language of distributions: the formula language with special functions and a few macros."""

from collections.abc import Mapping
from functools import lru_cache
from math import pi

from numpy import ndarray
from numpy.typing import ArrayLike

from bayesform.distributions.quadrature import unroll_summations
from bayesform.distributions.special import SPECIAL_FUNCTIONS
from bayesform.formula.node import Node
from bayesform.formula.numeric import ELEMENTARY_FUNCTIONS, NumericExpression
from bayesform.formula.parser import parse_expression
from bayesform.formula.simplification import make_number, simplify, substitute

FUNCTIONS = ELEMENTARY_FUNCTIONS | {name: function.evaluate for name, function in SPECIAL_FUNCTIONS.items()}
# Each macro's parameters and body.
MACROS = {
    "logit": ("p", "log(p) - log1p(-p)"),
    "log_beta": ("a b", "lgamma(a) + lgamma(b) - lgamma(a + b)"),
    "log_choose": ("n k", "lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)"),
    # The rising factorial for an integer n, where a may underflow.
    "log_rising": ("a n", "minimum(n, 1) * log(a) + log_rising_factorial(1 + a, maximum(n - 1, 0))"),
    # log(1 - exp(x)) for a difference x that may have rounded to 0 or above.
    "log_remainder": ("x", "log1mexp(minimum(x, -1e-300))"),
    # log(1 - exp(-exp(x))), where exp(x) may underflow or overflow.
    "log_gumbel_cdf": ("x", "minimum(x + 40, 0) + log1mexp(-exp(minimum(maximum(x, -40), 40)))"),
    # log(F(upper) - F(lower)) from the logs of F and of S = 1 - F, by the tail that keeps the precision.
    "log_interval": (
        "F_lower F_upper S_lower S_upper",
        "minimum(F_upper, S_lower)"
        " + log_remainder(where(F_upper < S_lower, F_lower - F_upper, S_upper - S_lower))",
    ),
}


@lru_cache(maxsize=1024)
def parse_template(text: str) -> Node:
    """With its macros and `pi` expanded."""
    return _expand_macros(parse_expression(text))


def _expand_macros(node: Node) -> Node:
    if not node.args:
        return make_number(pi) if node == Node("name", "pi") else node
    arguments = tuple(map(_expand_macros, node.args))
    if node.calls(*MACROS):
        parameters, body = MACROS[node.value]
        return substitute(parse_template(body), dict(zip(parameters.split(), arguments, strict=True)))
    return Node(node.kind, node.value, arguments)


def fill_template(text: str, **replacements: Node) -> Node:
    return substitute(parse_template(text), replacements)


@lru_cache(maxsize=1024)
def simplify_expression(node: Node, *, unroll: bool = True) -> Node:
    """`unroll=False` keeps the summation rules of quadrature.py, for a backend that vectorizes them."""
    simplified = simplify(node, FUNCTIONS)
    unrolled = unroll_summations(simplified) if unroll else simplified
    return simplified if unrolled is simplified else simplify(unrolled, FUNCTIONS)


@lru_cache(maxsize=1024)
def compile_expression(node: Node) -> NumericExpression:
    return NumericExpression(simplify_expression(node), FUNCTIONS)


def evaluate_expression(node: Node, values: Mapping[str, ArrayLike]) -> ndarray:
    return compile_expression(node).evaluate(values)
