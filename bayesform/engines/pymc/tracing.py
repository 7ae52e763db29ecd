"""Source code from a method that is written for any array namespace, such as `Term.compute_coefficients`."""

import operator
from collections.abc import Callable, Sequence
from types import EllipsisType

import numpy as np

from bayesform.engines.pymc.code import format_literal

type Operand = TracedArray | np.ndarray | float
type IndexItem = slice | EllipsisType | np.ndarray | int | None


def _define_operator(
    symbol: str, function: Callable[..., np.ndarray], *, is_reflected: bool = False
) -> Callable[[TracedArray, Operand], TracedArray]:
    def apply(self: TracedArray, other: Operand) -> TracedArray:
        left, right = (_trace(other), self) if is_reflected else (self, _trace(other))
        return TracedArray(
            f"({left.code} {symbol} {right.code})", function(left.example, right.example).shape
        )

    return apply


class TracedArray:
    """The code of a tensor, and its shape."""

    # NumPy then defers to the reflected operators.
    __array_ufunc__ = None

    def __init__(self, code: str, shape: tuple[int, ...]) -> None:
        self.code, self.shape, self.ndim = code, shape, len(shape)

    @property
    def example(self) -> np.ndarray:
        return np.broadcast_to(1.0, self.shape)

    __add__, __radd__ = (_define_operator("+", operator.add, is_reflected=flag) for flag in (False, True))
    __sub__, __rsub__ = (_define_operator("-", operator.sub, is_reflected=flag) for flag in (False, True))
    __mul__, __rmul__ = (_define_operator("*", operator.mul, is_reflected=flag) for flag in (False, True))
    __truediv__, __rtruediv__ = (
        _define_operator("/", operator.truediv, is_reflected=flag) for flag in (False, True)
    )
    __pow__, __rpow__ = (_define_operator("**", operator.pow, is_reflected=flag) for flag in (False, True))
    __matmul__, __rmatmul__ = (
        _define_operator("@", operator.matmul, is_reflected=flag) for flag in (False, True)
    )

    def __neg__(self) -> TracedArray:
        return TracedArray(f"(-{self.code})", self.shape)

    def __getitem__(self, index: IndexItem | tuple[IndexItem, ...]) -> TracedArray:
        items = index if isinstance(index, tuple) else (index,)
        return TracedArray(f"{self.code}[{', '.join(map(_format_index, items))}]", self.example[items].shape)

    def sum(self, axis: int) -> TracedArray:
        return TracedArray(f"{self.code}.sum(axis={axis:d})", self.example.sum(axis).shape)

    def reshape(self, *shape: int | tuple[int, ...]) -> TracedArray:
        result = self.example.reshape(tuple(np.ravel(np.array(shape, dtype=int)))).shape
        return TracedArray(f"{self.code}.reshape({result})", result)


def _trace(value: Operand) -> TracedArray:
    if isinstance(value, TracedArray):
        return value
    code = format_literal(value)
    return TracedArray(
        f"np.array({code})" if np.ndim(value) else f"({code})" if value < 0 else code, np.shape(value)
    )


def _format_index(item: IndexItem) -> str:
    if isinstance(item, slice):
        parts = (item.start, item.stop) if item.step is None else (item.start, item.stop, item.step)
        return ":".join("" if part is None else format_literal(part) for part in parts)
    if isinstance(item, np.ndarray):
        return f"np.array({format_literal(item)})"
    return "..." if item is Ellipsis else format_literal(item)


def _define_function(name: str) -> Callable[[TracingNamespace, Operand], TracedArray]:
    return lambda _, values: TracedArray(f"pt.{name}({_trace(values).code})", _trace(values).shape)


class TracingNamespace:
    """An `ArrayNamespace` whose functions return code."""

    exp, log, log1p, sqrt = map(_define_function, ("exp", "log", "log1p", "sqrt"))

    def concatenate(self, arrays: Sequence[Operand], /, axis: int) -> TracedArray:
        traced = list(map(_trace, arrays))
        shape = np.concatenate([array.example for array in traced], axis).shape
        return TracedArray(
            f"pt.concatenate([{', '.join(array.code for array in traced)}], axis={axis:d})", shape
        )
