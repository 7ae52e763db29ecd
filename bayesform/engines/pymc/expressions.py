"""A distribution's expressions as PyTensor code."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from bayesform.distributions.quadrature import SUMMATION_RULES
from bayesform.distributions.special import SPECIAL_FUNCTIONS
from bayesform.engines.pymc.code import format_call, format_literal, indent_code
from bayesform.formula.node import Node
from bayesform.formula.numeric import ELEMENTARY_FUNCTIONS
from bayesform.formula.simplification import make_name, substitute

MAX_INLINE_LENGTH = 60
# A special function is the helper of the same name.
FUNCTIONS = (
    {name: f"pt.{name}" for name in ELEMENTARY_FUNCTIONS}
    | {"expit": "pt.sigmoid", "lgamma": "pt.gammaln"}
    | {name: name for name in SPECIAL_FUNCTIONS}
)


def _translate(node: Node, arguments: tuple[Node, ...], names: Mapping[str, str]) -> Node:
    """The same node in Python's terms, given its translated arguments. Python's precedence is ours."""
    if node.kind == "name":
        return make_name(names[node.value])
    if node.kind == "number":
        return Node("number", format_literal(float(node.value)))
    if node.calls(*SUMMATION_RULES):
        return Node("call", "pt.logsumexp", (*arguments, Node("keyword", "axis", (Node("number", "0"),))))
    return Node(node.kind, FUNCTIONS[node.value] if node.kind == "call" else node.value, arguments)


def format_expression(node: Node, names: Mapping[str, str]) -> str:
    """`names` has the code of each name."""

    def visit(current: Node) -> Node:
        return _translate(current, tuple(map(visit, current.args)), names)

    return str(visit(node))


def format_function(identifier: str, node: Node, names: Mapping[str, str], parameters: list[str]) -> str:
    """A `def` that returns `node`, with a local variable for each repeated or long subexpression."""
    counts: Counter[Node] = Counter()
    translated: dict[Node, Node] = {}
    statements: list[str] = []
    names = dict(names)

    def bind_steps(current: Node) -> Node:
        arguments = tuple(map(bind_steps, current.args))
        if current.calls(*SUMMATION_RULES):
            if (name := f"_{current.value}") not in names:
                names[name] = name
                statements.append(f"{name} = {_format_steps(SUMMATION_RULES[current.value])}[:, None]")
            arguments = (substitute(arguments[0], {"step": make_name(name)}),)
        return Node(current.kind, current.value, arguments)

    def count_uses(current: Node) -> None:
        counts[current] += 1
        if counts[current] == 1:
            for argument in current.args:
                count_uses(argument)

    def visit(current: Node) -> Node:
        if current not in translated:
            result = _translate(current, tuple(map(visit, current.args)), names)
            length = len(str(result))
            if (
                current.args
                and current is not root
                and length > (12 if counts[current] > 1 else MAX_INLINE_LENGTH)
            ):
                statements.append(f"_{len(statements) + 1} = {result}")
                result = make_name(f"_{len(statements)}")
            translated[current] = result
        return translated[current]

    count_uses(root := bind_steps(node))
    returned = visit(root)
    body = "\n".join([*statements, f"return {returned}"])
    return f"def {format_call(identifier, *parameters, '**_')}:\n{indent_code(body)}\n"


def _format_steps(steps: np.ndarray) -> str:
    function = "np.linspace" if np.ptp(np.diff(steps)) == 0 else "np.geomspace"
    return f"{function}({format_literal(steps[0])}, {format_literal(steps[-1])}, {len(steps)})"
