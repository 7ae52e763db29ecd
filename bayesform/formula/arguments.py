"""Reading the arguments of a call."""

from collections.abc import Sequence
from typing import Any, cast

from bayesform.errors import FormulaError, build_unknown_error
from bayesform.formula.node import CONSTANTS, Node


def bind_arguments(call: Node, parameters: Sequence[str], required: int) -> dict[str, Node]:
    """Match a call's arguments to parameter names, as Python would. `None` counts as not given."""
    usage = f"Write {call.value}({', '.join(parameters)})."
    if len(call.positional) > len(parameters):
        raise FormulaError(f"{call} has too many arguments. {usage}")
    bound = dict(zip(parameters, call.positional, strict=False))
    for name, node in call.keywords.items():
        if name not in parameters:
            raise build_unknown_error(f"argument of {call.value}()", name, parameters)
        if name in bound:
            raise FormulaError(f"{call} gives '{name}' twice. {usage}")
        bound[name] = node
    bound = {name: node for name, node in bound.items() if node != Node("constant", "None")}
    for name in parameters[:required]:
        if name not in bound:
            raise FormulaError(f"{call} lacks its '{name}' argument. {usage}")
    return bound


def read_literal(node: Node) -> Any:
    """The Python value of a number, string, constant or list of them."""
    match node.kind:
        case "number":
            is_integer = node.value.isdigit() and len(node.value) < 19
            return int(node.value) if is_integer else float(node.value)
        case "string":
            return node.value[1:-1]
        case "constant":
            return CONSTANTS[node.value]
        case "list":
            return [read_literal(item) for item in node.args]
        case "unary" if node.value != "not" and node.args[0].kind == "number":
            return read_literal(node.args[0]) * (-1 if node.value == "-" else 1)
    raise FormulaError(f"'{node}' must be a number, quoted text, True, False or a [list] of them.")


def read_option[T](call: Node, bound: dict[str, Node], name: str, default: T, kind: type | None = None) -> T:
    """An optional literal argument, of the default's type unless `kind` says otherwise."""
    if name not in bound:
        return default
    value, kind = read_literal(bound[name]), kind or type(default)
    if kind is float and type(value) is int:
        value = float(value)
    if type(value) is not kind:
        descriptions = {int: "a whole number", float: "a number", bool: "True or False", list: "a [list]"}
        raise FormulaError(f"In {call}, '{name}' must be {descriptions.get(kind, 'quoted text')}.")
    return cast(T, value)


def read_numbers(call: Node, node: Node) -> list[float]:
    """An argument that is one number or a list of them."""
    value = read_literal(node)
    values = value if isinstance(value, list) else [value]
    if not all(type(item) in (int, float) for item in values):
        raise FormulaError(f"In {call}, '{node}' must be a number or a [list] of numbers.")
    return [float(item) for item in values]
