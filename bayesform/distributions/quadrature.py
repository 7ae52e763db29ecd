"""Tail probabilities of a density that has no CDF, as expressions that every engine can differentiate.

From `y`, the density is integrated away from its mode by the trapezoid rule in the log of the distance, which
needs no knowledge of its scale. The other tail is the complement. For a unimodal density the relative error
is about 1e-5, however small the tail.
"""

import numpy as np

from bayesform.formula.node import Node
from bayesform.formula.parser import parse_expression
from bayesform.formula.simplification import make_call, make_number, make_sum, substitute

LOG_SPACING = 0.4
EXACT_TERM_COUNT = 32
# `rule(body)` is the log of the sum of exp(body) over these values of the name `step`.
SUMMATION_RULES = {
    "log_sum_wide": np.exp(np.arange(-24.0, 20.0, LOG_SPACING)),
    "log_sum_narrow": np.exp(np.arange(-22.0, 4.5, LOG_SPACING)),
    "log_sum_integers": np.arange(float(EXACT_TERM_COUNT)),
}
_LOG_WEIGHT = f"log({LOG_SPACING} * step)"


def _format_continuous_tails(rule: str, coordinate: str, log_integrand: str) -> dict[str, str]:
    """`log_integrand` has `{u}` for the unbounded coordinate, and includes the Jacobian."""

    def format_at(offset: str) -> str:
        return log_integrand.format(u=f"({coordinate} + ({offset}) * distance_unit)")

    return {
        "log_left": f"{rule}({format_at('-step')} + {_LOG_WEIGHT} + log(distance_unit))",
        "log_right": f"{rule}({format_at('step')} + {_LOG_WEIGHT} + log(distance_unit))",
        "is_past_mode": f"{format_at('1e-7')} < {format_at('-1e-7')}",
        "distance_unit": "1",
    }


# Counts are summed exactly near y. Farther out the density is smooth, and its integral stands for the sum.
_COUNT_TAILS = {
    "log_left": "logaddexp(log_sum_integers(base.log_density(maximum(y - step, 0)) - 1e4 * maximum(step"
    " - y, 0)),"
    " log_sum_narrow(base.log_density(maximum(left_end * exp(-step) - 0.5, 0))"
    f" + log(left_end) - step + {_LOG_WEIGHT}))",
    "log_right": "logaddexp(log_sum_integers(base.log_density(y + 1 + step)),"
    f" log_sum_wide(base.log_density(right_end + step) + {_LOG_WEIGHT}))",
    "is_past_mode": "base.log_density(y + 1) < base.log_density(y)",
    "left_end": f"maximum(y + 1 - {EXACT_TERM_COUNT}, 1e-300)",
    "right_end": f"y + 0.5 + {EXACT_TERM_COUNT}",
}
# By support: the definitions that the two expressions below read.
NUMERICAL_TAILS = {
    "real": _format_continuous_tails("log_sum_wide", "y", "base.log_density({u})")
    | {"distance_unit": "sqrt(1 + y**2)"},
    "positive": _format_continuous_tails("log_sum_narrow", "log(y)", "base.log_density(exp({u})) + {u}"),
    "unit": _format_continuous_tails(
        "log_sum_narrow", "logit(y)", "base.log_density(expit({u})) - softplus({u}) - softplus(-{u})"
    ),
    "count": _COUNT_TAILS,
}
# The unused sum may exceed 1, so its complement is taken of a constant.
NUMERICAL_LOG_CDF = "where(is_past_mode, log_remainder(where(is_past_mode, log_right, -1)), log_left)"
NUMERICAL_LOG_SURVIVAL = "where(is_past_mode, log_right, log_remainder(where(is_past_mode, -1, log_left)))"


def cap_exponentials(log_density: Node) -> Node:
    """A log-density that stays finite, with its derivatives, at the farthest quadrature nodes.

    Where a cap applies the expression is no longer the density, so a penalty removes that node from the sum.
    """
    penalties: dict[Node, None] = {}

    def apply_template(text: str, **replacements: Node) -> Node:
        return substitute(parse_expression(text), replacements)

    def cap_node(node: Node) -> Node:
        arguments = tuple(map(cap_node, node.args))
        if node.calls("exp", "expm1") and "y" in node.names():
            function, exponent = node.value, arguments[0]
        elif node.is_binary("**") and node.args[1].names() and "y" in node.names():
            function, exponent = (
                "exp",
                apply_template("b * log(maximum(a, 1e-300))", a=arguments[0], b=arguments[1]),
            )
        else:
            return Node(node.kind, node.value, arguments)
        penalties[apply_template("-1e100 * maximum(a - 300, 0)", a=exponent)] = None
        return make_call(function, apply_template("minimum(a, 300)", a=exponent))

    capped = cap_node(log_density)
    return make_sum([capped, *penalties]) if penalties else capped


def build_logsumexp(nodes: list[Node]) -> Node:
    """As a balanced tree, so that many terms stay shallow."""
    if len(nodes) == 1:
        return nodes[0]
    middle = len(nodes) // 2
    return make_call("logaddexp", build_logsumexp(nodes[:middle]), build_logsumexp(nodes[middle:]))


def unroll_summations(node: Node) -> Node:
    """The expression with each summation rule written out. It is `node` itself if there is none."""
    unrolled: dict[Node, Node] = {}

    def visit(current: Node) -> Node:
        if current.calls(*SUMMATION_RULES):
            if current not in unrolled:
                steps = map(make_number, SUMMATION_RULES[current.value])
                unrolled[current] = build_logsumexp([substitute(current.args[0], {"step": s}) for s in steps])
            return unrolled[current]
        return Node(current.kind, current.value, tuple(map(visit, current.args))) if current.args else current

    result = visit(node)
    return result if unrolled else node
