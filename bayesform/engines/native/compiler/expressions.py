"""Expressions of the formula language as graph vectors."""

from collections.abc import Callable, Mapping

from bayesform.engines.native.compiler import functions
from bayesform.engines.native.compiler.graph import Vector, add_all, as_vector
from bayesform.formula.node import Node

FUNCTIONS: dict[str, Callable[..., Vector]] = {
    "exp": functions.exp, "expm1": functions.expm1, "log": functions.log, "log1p": functions.log1p,
    "sqrt": functions.sqrt, "tanh": functions.tanh, "log1mexp": functions.log1mexp,
    "logaddexp": functions.logaddexp, "minimum": functions.minimum, "maximum": functions.maximum,
}  # fmt: skip
# Keeps the derivative of abs finite at 0.
MIN_SMOOTHING = 1e-300


class Translator:
    """Translates each distinct subexpression once.

    abs(x) is sqrt(x**2 + `smoothing`), which is exact at 0.
    """

    def __init__(self, variables: Mapping[str, Vector], smoothing: Vector) -> None:
        self.variables = variables
        self.smoothing = smoothing
        self.cache: dict[Node, Vector] = {}
        self.logistic_cache: dict[Node, tuple[Vector, Vector]] = {}

    def translate(self, node: Node) -> Vector:
        if node.kind == "name":
            return self.variables[node.value]
        if node.kind == "number":
            return as_vector(float(node.value))
        if (vector := self.cache.get(node)) is None:
            vector = self.cache[node] = self._translate_operation(node)
        return vector

    def _translate_operation(self, node: Node) -> Vector:
        if node.kind == "call" and node.value == "where":
            return self._translate_where(*node.args)
        operands = [self.translate(argument) for argument in node.args]
        match node.kind, node.value:
            case ("sum", _) | ("unary", "-" | "+"):
                return add_all(
                    -term if sign == "-" else term for sign, term in zip(node.value, operands, strict=True)
                )
            case "binary", "*":
                return operands[0] * operands[1]
            case "binary", "/":
                return operands[0] / operands[1]
            case "binary", "**":
                return functions.raise_to_power(*operands)
            case "binary", _:
                return self._translate_where(node, Node("number", "1"), Node("number", "0"))
            case "call", "abs":
                return functions.sqrt(operands[0] * operands[0] + (self.smoothing + MIN_SMOOTHING))
            case "call", "softplus" | "expit":
                if node.args[0] not in self.logistic_cache:
                    self.logistic_cache[node.args[0]] = functions.compute_softplus_and_expit(operands[0])
                return self.logistic_cache[node.args[0]][node.value == "expit"]
            case "call", name if name in FUNCTIONS:
                return FUNCTIONS[name](*operands)
            case "call", name:
                return functions.apply_special_function(name, operands)
        raise ValueError(f"The native engine has no instruction for '{node}'.")

    def _translate_where(self, condition: Node, *branches: Node) -> Vector:
        if_true, if_false = map(self.translate, branches)
        if condition.kind != "binary" or condition.value not in ("<", "<=", ">", ">=", "==", "!="):
            value = self.translate(condition)
            return functions.select(value * value, if_true, if_false)
        left, right = map(self.translate, condition.args)
        difference = right - left if condition.value in ("<", ">=") else left - right
        if condition.value in ("==", "!="):
            difference = difference * difference
        if condition.value in ("<=", ">=", "=="):
            if_true, if_false = if_false, if_true
        return functions.select(difference, if_true, if_false)
