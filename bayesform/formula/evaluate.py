"""Computing an expression over named arrays, with listed functions only."""

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from bayesform.errors import FormulaError, build_unknown_error
from bayesform.formula.arguments import read_literal
from bayesform.formula.date_comparison import compare_dates
from bayesform.formula.node import Node

type Functions = Mapping[str, Callable[..., Any]]

_NUMPY_FUNCTION_NAMES = (
    "abs ceil cos exp exp2 expm1 floor log log10 log1p log2 maximum minimum power sign sin sqrt square tan "
    "tanh"
)
_ELEMENTWISE = {name: getattr(np, name) for name in _NUMPY_FUNCTION_NAMES.split()}
MATH: dict[str, np.ufunc] = _ELEMENTWISE | {f"np.{name}": f for name, f in _ELEMENTWISE.items()}
ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power}
ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
LOGIC = {"and": np.logical_and, "or": np.logical_or, "|": np.logical_or}


class Evaluator:
    """Values are NumPy arrays, pandas Categoricals (text columns) or literals.

    `lookup` gives the value of a name. `functions` are those that a Python caller passed explicitly.
    `date_format` resolves the order of day and month in text dates.
    """

    date_format: str | None = None

    def __init__(self, lookup: Callable[[str], object], functions: Functions | None = None) -> None:
        self.lookup = lookup
        self.functions = functions or {}

    def __call__(self, node: Node) -> Any:
        with np.errstate(all="ignore"):
            return self._evaluate_node(node)

    def _evaluate_node(self, node: Node) -> Any:
        match node.kind:
            case "name":
                return self.lookup(node.value)
            case "level":
                return self._test_membership(node.args[0], [node.value])
            case "call":
                return self.call(node)
            case "unary" if node.value == "not":
                return np.logical_not(self.number(node.args[0]))
            case "unary":
                return ARITHMETIC[node.value](0.0, self.number(node.args[0]))
            case "sum":
                signed = zip(node.value, node.args, strict=True)
                return reduce(
                    lambda total, part: ARITHMETIC[part[0]](total, self.number(part[1])), signed, 0.0
                )
            case "binary":
                return self._evaluate_binary(node)
        return read_literal(node)

    def number(self, node: Node) -> np.ndarray:
        value = self._evaluate_node(node)
        if isinstance(value, pd.Categorical | str | list) or value is None:
            raise FormulaError(f"'{node}' is not a number, but is used as one. Use a numeric column.")
        return np.asarray(value, dtype=float)

    def _evaluate_binary(self, node: Node) -> np.ndarray:
        left, right = node.args
        if node.value in ARITHMETIC:
            return ARITHMETIC[node.value](self.number(left), self.number(right))
        if node.value in LOGIC:
            return LOGIC[node.value](self.number(left), self.number(right))
        if node.value in ORDER and left.kind == "binary" and left.value in ORDER:
            # a < b < c means what it does in Python.
            return self._evaluate_binary(left) & self._evaluate_binary(
                Node("binary", node.value, (left.args[1], right))
            )
        if (result := compare_dates(node, self._evaluate_node, self.date_format)) is not None:
            return result
        if node.value in ("in", "not in"):
            if right.kind != "list":
                raise FormulaError(f"In '{node}', put the choices in a [list].")
            is_match = self._test_membership(left, read_literal(right))
            return is_match if node.value == "in" else ~is_match
        if node.value in ("==", "!="):
            is_match = self._test_equality(left, right)
            return is_match if node.value == "==" else ~is_match
        if node.value in ORDER:
            return self.order(node)
        raise FormulaError(f"'{node.value}' has no meaning in '{node}'. Use + - * / ** or a comparison.")

    def _test_equality(self, left: Node, right: Node) -> np.ndarray:
        if not left.names():
            left, right = right, left
        other = self._evaluate_node(right)
        if isinstance(other, pd.Categorical):
            return np.asarray(self._evaluate_node(left), dtype=object) == np.asarray(other, dtype=object)
        if np.ndim(other) == 0 and not isinstance(other, np.generic | np.ndarray):
            return self._test_membership(left, [other])
        return np.equal(self.number(left), self.number(right))

    def _test_membership(self, node: Node, choices: list[Any]) -> np.ndarray:
        value = self._evaluate_node(node)
        if isinstance(value, pd.Categorical):
            return value.isin([str(choice) for choice in choices])
        try:
            numbers = [float({"True": 1, "False": 0}.get(choice, choice)) for choice in choices]
        except TypeError, ValueError:
            raise FormulaError(f"'{node}' holds numbers, but is compared with {choices}.") from None
        return np.isin(self.number(node), numbers)

    def order(self, node: Node) -> np.ndarray:
        left, right = node.args
        value = self._evaluate_node(left)
        if isinstance(value, pd.Categorical) and right.kind == "string":
            bound, levels = read_literal(right), list(value.categories)
            if value.ordered and bound in levels:
                is_satisfied = ORDER[node.value](np.arange(len(levels)), levels.index(bound))
            else:
                is_satisfied = ORDER[node.value](np.array(levels, dtype=str), bound)
            return np.append(is_satisfied, False)[value.codes]
        return ORDER[node.value](self.number(left), self.number(right))

    def call(self, node: Node) -> Any:
        if node.value in self.functions:
            return self._call_user_function(node)
        if node.value != "I" and node.value not in MATH:
            raise build_unknown_error("function", node.value, [*self.functions, "I", *_ELEMENTWISE])
        count = 1 if node.value == "I" else MATH[node.value].nin
        if node.keywords or len(node.args) != count:
            raise FormulaError(f"In '{node}', {node.value}() takes {count} plain argument(s).")
        if node.value == "I":
            return self._evaluate_node(node.args[0])
        return MATH[node.value](*map(self.number, node.args))

    def _call_user_function(self, node: Node) -> np.ndarray | pd.Categorical:
        def evaluate_argument(item: Node) -> object:
            value = self._evaluate_node(item)
            return np.array(value) if isinstance(value, pd.Categorical | np.ndarray) else value

        positional = [evaluate_argument(item) for item in node.positional]
        keywords = {name: evaluate_argument(item) for name, item in node.keywords.items()}
        try:
            result = np.asarray(self.functions[node.value](*positional, **keywords))
        except Exception as error:
            raise FormulaError(f"Your function failed in '{node}': {error!r}") from error
        return result if result.dtype.kind in "biuf" else pd.Categorical(result)
