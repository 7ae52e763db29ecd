"""Numeric expressions evaluated with NumPy: each distinct subexpression once, at its own broadcast shape."""

from collections.abc import Callable, Mapping
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from bayesform.formula.node import Node

type NumericFunctions = Mapping[str, Callable[..., np.ndarray]]


def compute_expit(x: np.ndarray) -> np.ndarray:
    """NumPy's exp is vectorized, and SciPy's expit is not."""
    return 1 / (1 + np.exp(-x))


def compute_log1mexp(x: np.ndarray) -> np.ndarray:
    return np.where(x > -0.693, np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def _compute_softplus_excess(x: np.ndarray) -> np.ndarray:
    return np.log1p(np.exp(-np.abs(x)))


def _compute_logaddexp(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Several times faster than np.logaddexp. fmax covers two infinite arguments."""
    return np.maximum(left, right) + np.fmax(_compute_softplus_excess(left - right), 0.0)


def _compute_lgamma(x: np.ndarray) -> np.ndarray:
    from scipy.special import gammaln

    return gammaln(x)


ELEMENTARY_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "exp": np.exp, "log": np.log, "log1p": np.log1p, "expm1": np.expm1, "sqrt": np.sqrt, "abs": np.abs,
    "sin": np.sin, "cos": np.cos, "tanh": np.tanh, "arctan": np.arctan,
    "softplus": lambda x: np.maximum(x, 0.0) + _compute_softplus_excess(x),
    "expit": compute_expit, "log1mexp": compute_log1mexp, "logaddexp": _compute_logaddexp,
    "lgamma": _compute_lgamma, "minimum": np.minimum, "maximum": np.maximum, "where": np.where,
}  # fmt: skip
COMPARISONS: dict[str, np.ufunc] = {
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal,
    "==": np.equal, "!=": np.not_equal,
}  # fmt: skip


def _add(signs: str, *terms: np.ndarray) -> np.ndarray:
    """Smallest arrays first, so that what varies along one axis only is summed at that size."""
    (sign, total), *others = sorted(zip(signs, terms, strict=True), key=lambda item: item[1].size)
    for other_sign, term in others:
        if sign == other_sign:
            total = total + term
        else:
            total, sign = total - term if sign == "+" else term - total, "+"
    return total if sign == "+" else -total


def _multiply(*factors: np.ndarray) -> np.ndarray:
    return reduce(np.multiply, sorted(factors, key=np.size))


def _multiply_with_absorbing_zero(*factors: np.ndarray) -> np.ndarray:
    """0 * inf is 0, as `y * log(p)` needs at y = p = 0."""

    def multiply(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.where(((left == 0) & np.isinf(right)) | ((right == 0) & np.isinf(left)), 0.0, left * right)

    return reduce(multiply, factors)


class NumericExpression:
    """An expression as a list of steps, each a function of the results of earlier steps."""

    def __init__(self, node: Node, functions: NumericFunctions = ELEMENTARY_FUNCTIONS) -> None:
        self._functions = functions
        self._steps: dict[tuple[str, str, tuple[int, ...]], int] = {}
        self._indices_by_identity: dict[int, int] = {}
        self._result_index = self._compile(node)
        self._last_uses = {item: index for (_, _, inputs), index in self._steps.items() for item in inputs}
        self.names = tuple(value for kind, value, _ in self._steps if kind == "name")

    def _add_step(self, kind: str, value: str, *inputs: int) -> int:
        return self._steps.setdefault((kind, value, inputs), len(self._steps))

    def _compile(self, node: Node) -> int:
        if id(node) not in self._indices_by_identity:
            self._indices_by_identity[id(node)] = self._compile_uncached(node)
        return self._indices_by_identity[id(node)]

    def _compile_uncached(self, node: Node) -> int:
        if node.is_binary("*"):
            factors = []
            while node.is_binary("*"):
                node, factor = node.args
                factors.append(factor)
            return self._add_step("product", "", *map(self._compile, [node, *factors]))
        if node.calls("softplus"):
            # softplus(x) and softplus(-x) share their costly part.
            argument = node.args[0]
            unsigned = argument.args[0] if argument.kind == "unary" else argument
            excess = self._add_step("softplus_excess", "", self._compile(unsigned))
            ramp = self._add_step("call", "maximum", self._compile(argument), self._add_step("number", "0"))
            return self._add_step("sum", "++", ramp, excess)
        return self._add_step(node.kind, node.value, *map(self._compile, node.args))

    def evaluate(self, values: Mapping[str, ArrayLike]) -> np.ndarray:
        with np.errstate(all="ignore"):
            result = self._run(values, _multiply)
            return self._run(values, _multiply_with_absorbing_zero) if np.isnan(result).any() else result

    def _run(self, values: Mapping[str, ArrayLike], multiply: Callable[..., np.ndarray]) -> np.ndarray:
        results: dict[int, np.ndarray] = {}
        for (kind, value, inputs), index in self._steps.items():
            arguments = [results[item] for item in inputs]
            match kind, value:
                case "name", _:
                    result = np.asarray(values[value], dtype=float)
                case "number", _:
                    result = np.array(float(value))
                case "sum" | "unary", _:
                    result = _add(value, *arguments)
                case "product", _:
                    result = multiply(*arguments)
                case "softplus_excess", _:
                    result = _compute_softplus_excess(*arguments)
                case "binary", "/":
                    result = arguments[0] / arguments[1]
                case "binary", "**":
                    base, exponent = arguments
                    result = base ** (exponent if exponent.ndim else float(exponent))
                case "binary", _:
                    result = COMPARISONS[value](*arguments)
                case "call", _:
                    result = self._functions[value](*arguments)
                case _:
                    raise ValueError(f"A node of kind '{kind}' is not numeric.")
            results[index] = np.asarray(result)
            for item in inputs:
                if self._last_uses[item] == index:
                    results.pop(item, None)
        return results[self._result_index]
