"""Substitution and algebraic simplification of numeric expressions.

Simplification is for accuracy as much as for speed: it keeps a log-density on the log scale, so that
`log(1 - expit(eta))` becomes `-softplus(eta)`, which is exact for any `eta`. The constructors below take
simplified nodes and return one. A sum has its like terms collected. A product is a coefficient and powers of
distinct factors, of which at most one is an `exp`.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from math import isfinite, log

import numpy as np

from bayesform.errors import BayesformError
from bayesform.formula.node import Node
from bayesform.formula.numeric import COMPARISONS, ELEMENTARY_FUNCTIONS, NumericFunctions

type Factors = dict[Node, float]

POSITIVE_FUNCTIONS = ("exp", "expit", "softplus")


def substitute(node: Node, replacements: Mapping[str, Node]) -> Node:
    """Replace names, all at once: a name inside a replacement is left alone."""
    if node.kind == "name":
        return replacements.get(node.value, node)
    if not node.args:
        return node
    return Node(node.kind, node.value, tuple(substitute(argument, replacements) for argument in node.args))


def simplify(node: Node, functions: NumericFunctions = ELEMENTARY_FUNCTIONS) -> Node:
    """An equivalent expression. Calls to `functions` with constant arguments are folded."""
    cache: dict[int, Node] = {}

    def visit(current: Node) -> Node:
        # Substitution shares subtrees, and identity is much cheaper than a structural hash.
        if id(current) not in cache:
            cache[id(current)] = _simplify_node(current, [visit(item) for item in current.args], functions)
        return cache[id(current)]

    with np.errstate(all="ignore"):
        return visit(node)


def _simplify_node(node: Node, arguments: list[Node], functions: NumericFunctions) -> Node:
    match node.kind, node.value:
        case "name", _:
            return node
        case "number", _:
            return make_number(float(node.value))
        case ("sum", _) | ("unary", "-" | "+"):
            return add_terms(
                zip((-1.0 if sign == "-" else 1.0 for sign in node.value), arguments, strict=True)
            )
        case "binary", "*" | "/":
            return multiply_powers([(arguments[0], 1.0), (arguments[1], 1.0 if node.value == "*" else -1.0)])
        case "binary", "**":
            return _build_power(*arguments)
        case "binary", operator if operator in COMPARISONS:
            left, right = map(get_constant, arguments)
            if left is None or right is None:
                return Node("binary", operator, tuple(arguments))
            return make_number(float(COMPARISONS[operator](left, right)))
        case "call", name:
            return _build_call(name, arguments, functions)
    raise BayesformError(f"'{node}' is not arithmetic. Use numbers, names, + - * / ** and functions.")


def make_name(name: str) -> Node:
    return Node("name", name)


def make_number(value: float) -> Node:
    magnitude = abs(float(value))
    node = Node("number", repr(magnitude).removesuffix(".0"))
    return Node("unary", "-", (node,)) if value < 0 else node


def make_call(name: str, *arguments: Node) -> Node:
    return Node("call", name, arguments)


def make_sum(nodes: Iterable[Node]) -> Node:
    """Unsimplified, unlike `add_terms`."""
    terms = tuple(nodes)
    return Node("sum", "+" * len(terms), terms) if terms else ZERO


ZERO, ONE = make_number(0), make_number(1)


def get_constant(node: Node) -> float | None:
    if node.kind == "unary" and node.value == "-" and node.args[0].kind == "number":
        return -float(node.args[0].value)
    return float(node.value) if node.kind == "number" else None


def is_positive(node: Node) -> bool:
    """Whether a simplified expression is positive wherever it is defined."""
    coefficient, factors = _split_product(node)
    for base, exponent in factors.items():
        if base.calls("expm1") and exponent == 1 and is_positive(negate(base.args[0])):
            coefficient = -coefficient
        elif not _is_positive_factor(base):
            return False
    return coefficient > 0


def _is_positive_factor(node: Node) -> bool:
    if node.kind == "sum":
        return "-" not in node.value and all(map(is_positive, node.args))
    return node.calls(*POSITIVE_FUNCTIONS)


def negate(node: Node) -> Node:
    return add_terms([(-1.0, node)])


def add_terms(terms: Iterable[tuple[float, Node]]) -> Node:
    """The sum of weight * node."""
    coefficients: dict[Node, float] = {}

    def collect(weight: float, node: Node) -> None:
        if node.kind in ("sum", "unary"):
            for sign, argument in zip(node.value, node.args, strict=True):
                collect(-weight if sign == "-" else weight, argument)
            return
        coefficient, factors = _split_product(node)
        key = node if coefficient == 1 else _join_product(1.0, factors)
        coefficients[key] = coefficients.get(key, 0.0) + weight * coefficient

    for weight, node in terms:
        collect(weight, node)
    coefficients = {node: value for node, value in coefficients.items() if value != 0}
    if len(coefficients) == 2 and ONE in coefficients:
        constant = coefficients[ONE]
        node, coefficient = next(item for item in coefficients.items() if item[0] != ONE)
        if (closed_form := _add_one(coefficient / constant, node)) is not None:
            return add_terms([(constant, closed_form)])
    signs = "".join("-" if value < 0 else "+" for value in coefficients.values())
    parts = tuple(
        node if abs(value) == 1 else _join_product(abs(value), _split_product(node)[1])
        for node, value in coefficients.items()
    )
    if len(parts) > 1 and signs[0] == "-":
        # The parser's form: the first sign of a sum is always +.
        if (first := signs.find("+")) < 0:
            return Node("sum", "+" + signs[1:], (Node("unary", "-", parts[:1]), *parts[1:]))
        signs = "+" + signs[:first] + signs[first + 1 :]
        parts = (parts[first], *parts[:first], *parts[first + 1 :])
    if len(parts) > 1:
        return Node("sum", signs, parts)
    return ZERO if not parts else parts[0] if signs == "+" else Node("unary", "-", parts)


def _add_one(coefficient: float, node: Node) -> Node | None:
    """1 + coefficient * node without cancellation, where there is a closed form."""
    if coefficient == 1 and node.calls("expm1"):
        return _build_exp(node.args[0])
    if coefficient == -1 and node.calls("expit"):
        return make_call("expit", negate(node.args[0]))
    if coefficient == -1 and node.calls("exp"):
        if node.args[0].calls("log_ndtr"):
            return make_call("exp", _build_log1mexp(node.args[0]))
        return Node("unary", "-", (make_call("expm1", node.args[0]),))
    return None


def _split_product(node: Node) -> tuple[float, Factors]:
    """The coefficient, and each factor's exponent."""
    if node.kind == "number":
        return float(node.value), {}
    if node.kind == "unary":
        coefficient, factors = _split_product(node.args[0])
        return -coefficient, factors
    if node.calls("sqrt"):
        return 1.0, {node.args[0]: 0.5}
    if node.kind == "binary" and node.value in ("*", "/"):
        (coefficient, factors), (other, more) = map(_split_product, node.args)
        sign = 1.0 if node.value == "*" else -1.0
        return coefficient * other**sign, factors | {base: sign * power for base, power in more.items()}
    if node.is_binary("**") and (exponent := get_constant(node.args[1])) is not None:
        return 1.0, {node.args[0]: exponent}
    return 1.0, {node: 1.0}


def _join_product(coefficient: float, factors: Factors) -> Node:
    def raise_to(base: Node, exponent: float) -> Node:
        if exponent == 0.5:
            return make_call("sqrt", base)
        return base if exponent == 1 else Node("binary", "**", (base, make_number(exponent)))

    numerator = [raise_to(base, exponent) for base, exponent in factors.items() if exponent > 0]
    if abs(coefficient) != 1 or not numerator:
        numerator.insert(0, make_number(abs(coefficient)))
    node = reduce(lambda left, right: Node("binary", "*", (left, right)), numerator)
    for base, exponent in factors.items():
        if exponent < 0:
            node = Node("binary", "/", (node, raise_to(base, -exponent)))
    return Node("unary", "-", (node,)) if coefficient < 0 else node


def multiply_powers(powers: Iterable[tuple[Node, float]]) -> Node:
    """The product of node ** exponent."""
    coefficient, factors = 1.0, dict[Node, float]()
    logarithms: list[tuple[float, Node]] = []
    for node, exponent in powers:
        scale, parts = _split_product(node)
        if exponent % 1 and parts and not (scale > 0 and all(map(_is_positive_factor, parts))):
            scale, parts = 1.0, {node: 1.0}
        coefficient *= float(np.float64(scale) ** exponent)
        for base, power in parts.items():
            if base.calls("exp"):
                logarithms.append((power * exponent, base.args[0]))
            else:
                factors[base] = factors.get(base, 0.0) + power * exponent
    if coefficient == 0:
        return ZERO
    if logarithms:
        scale, parts = _split_product(_build_exp(add_terms(logarithms)))
        coefficient *= scale
        for base, power in parts.items():
            factors[base] = factors.get(base, 0.0) + power
    factors = {base: power for base, power in factors.items() if power != 0}
    if list(factors.values()) == [1.0] and isfinite(coefficient):
        return add_terms([(coefficient, next(iter(factors)))])
    return _join_product(coefficient, factors)


def _build_power(base: Node, exponent: Node) -> Node:
    if (constant := get_constant(exponent)) is not None:
        return multiply_powers([(base, constant)])
    if is_positive(base):
        return _build_exp(multiply_powers([(exponent, 1.0), (_build_log(base), 1.0)]))
    return Node("binary", "**", (base, exponent))


def _build_call(name: str, arguments: list[Node], functions: NumericFunctions) -> Node:
    constants = [get_constant(argument) for argument in arguments]
    if name in functions and None not in constants:
        return make_number(float(functions[name](*constants)))
    if name == "where" and constants[0] is not None:
        return arguments[1 if constants[0] else 2]
    return _RULES[name](*arguments) if name in _RULES else make_call(name, *arguments)


def _build_exp(node: Node) -> Node:
    if (constant := get_constant(node)) is not None:
        return make_number(np.exp(constant))
    # Where the argument may be negative, the logarithm marks the domain, so it stays.
    return node.args[0] if node.calls("log") and is_positive(node.args[0]) else make_call("exp", node)


def _has_exponential_factor(node: Node) -> bool:
    return any(base.calls("exp", "expit", "expm1") for base in _split_product(node)[1])


def _build_log(node: Node) -> Node:
    coefficient, factors = _split_product(node)
    if not factors:
        return make_number(np.log(coefficient))
    terms, remainder = [(log(abs(coefficient)), ONE)], dict[Node, float]()
    for base, exponent in factors.items():
        if _is_positive_factor(base):
            terms.append((exponent, _build_positive_log(base)))
        elif base.calls("expm1") and exponent == 1 and coefficient < 0 and len(factors) == 1:
            return add_terms([*terms, (1.0, _build_log1mexp(base.args[0]))])
        elif base.calls("expm1") and exponent % 2 == 1 and is_positive(negate(base.args[0])):
            terms.append((exponent, _build_log1mexp(base.args[0])))
            coefficient = -coefficient
        else:
            remainder[base] = exponent
    if len(remainder) == 1 and coefficient > 0 and next(iter(remainder.values())) % 2:
        terms += [(exponent, make_call("log", base)) for base, exponent in remainder.items()]
    elif remainder or coefficient < 0:
        terms.append((1.0, make_call("log", _join_product(1.0 if coefficient > 0 else -1.0, remainder))))
    return add_terms(terms)


def _build_positive_log(node: Node) -> Node:
    if node.calls("exp"):
        return node.args[0]
    if node.calls("expit"):
        return negate(make_call("softplus", negate(node.args[0])))
    if node.kind == "sum" and any(map(_has_exponential_factor, node.args)):
        return reduce(_build_logaddexp, map(_build_log, node.args))
    return make_call("log", node)


def _build_log1p(node: Node) -> Node:
    total = add_terms([(1.0, ONE), (1.0, node)])
    if total.kind != "sum":
        return _build_log(total)
    if _has_exponential_factor(node) and is_positive(node):
        return make_call("softplus", _build_log(node))
    return make_call("log1p", node)


def _build_log1mexp(node: Node) -> Node:
    if node.calls("log_ndtr"):
        return make_call("log_ndtr", negate(node.args[0]))
    if node.calls("log1mexp"):
        return node.args[0]
    if node.kind == "unary" and node.args[0].calls("softplus"):
        return negate(make_call("softplus", negate(node.args[0].args[0])))
    return make_call("log1mexp", node)


def _build_logaddexp(left: Node, right: Node) -> Node:
    if ZERO in (left, right):
        return make_call("softplus", right if left == ZERO else left)
    return make_call("logaddexp", left, right)


_RULES: dict[str, Callable[..., Node]] = {
    "exp": _build_exp,
    "log": _build_log,
    "log1p": _build_log1p,
    "log1mexp": _build_log1mexp,
    "logaddexp": _build_logaddexp,
    "sqrt": lambda node: multiply_powers([(node, 0.5)]),
    "abs": lambda node: node if is_positive(node) else make_call("abs", node),
    "ndtr": lambda node: make_call("exp", make_call("log_ndtr", node)),
}
