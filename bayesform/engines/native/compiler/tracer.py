"""Graph vectors with NumPy's shapes, so that a term's array code also builds instructions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from types import EllipsisType

import numpy as np

from bayesform.engines.native.compiler import functions
from bayesform.engines.native.compiler.graph import Vector, as_vector, concatenate, gather, scatter, sum_all
from bayesform.engines.native.compiler.matrices import combine_rows

type ArrayLike = Tensor | float | np.ndarray
type Index = int | slice | EllipsisType | np.ndarray | None


@dataclass(frozen=True, eq=False)
class Tensor:
    vector: Vector
    shape: tuple[int, ...]
    __array_ufunc__ = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def _get_positions(self) -> np.ndarray:
        return np.arange(self.vector.size).reshape(self.shape)

    def _take(self, positions: np.ndarray) -> Tensor:
        return Tensor(gather(self.vector, positions.ravel()), positions.shape)

    def broadcast_to(self, shape: tuple[int, ...]) -> Vector:
        """A single element stays one, since the graph broadcasts it."""
        if self.vector.size in (1, prod(shape)):
            return self.vector
        return self._take(np.broadcast_to(self._get_positions(), shape)).vector

    def __getitem__(self, index: Index | tuple[Index, ...]) -> Tensor:
        return self._take(np.asarray(self._get_positions()[index]))

    def reshape(self, *shape: int | tuple[int, ...]) -> Tensor:
        return Tensor(self.vector, self._get_positions().reshape(*shape).shape)  # type: ignore[arg-type]

    def sum(self, axis: int | None = None) -> Tensor:
        shape = self._get_positions().sum(axis).shape
        if prod(shape) == 1:
            return Tensor(sum_all(self.vector), shape)
        targets = np.arange(prod(shape)).reshape(self._get_positions().sum(axis, keepdims=True).shape)
        return Tensor(
            scatter([(np.broadcast_to(targets, self.shape).ravel(), self.vector)], prod(shape)), shape
        )

    def __add__(self, other: ArrayLike) -> Tensor:
        return _combine(Vector.__add__, self, other)

    def __mul__(self, other: ArrayLike) -> Tensor:
        return _combine(Vector.__mul__, self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Tensor:
        return self * -1.0

    def __sub__(self, other: ArrayLike) -> Tensor:
        return self + -other

    def __rsub__(self, other: ArrayLike) -> Tensor:
        return -self + other

    def __truediv__(self, other: ArrayLike) -> Tensor:
        return _combine(Vector.__truediv__, self, other)

    def __rtruediv__(self, other: ArrayLike) -> Tensor:
        return _combine(Vector.__truediv__, other, self)

    def __pow__(self, other: ArrayLike) -> Tensor:
        return _combine(functions.raise_to_power, self, other)

    def __rpow__(self, other: ArrayLike) -> Tensor:
        return _combine(functions.raise_to_power, other, self)

    def __matmul__(self, other: ArrayLike) -> Tensor:
        """`other` has one or two axes."""
        right = as_tensor(other)
        return Tensor(
            combine_rows(self.vector, right.vector, right.shape[0]), self.shape[:-1] + right.shape[1:]
        )

    def __rmatmul__(self, other: ArrayLike) -> Tensor:
        return as_tensor(other) @ self


def as_tensor(value: ArrayLike) -> Tensor:
    return (
        value if isinstance(value, Tensor) else Tensor(as_vector(np.asarray(value, float)), np.shape(value))
    )


def _combine(operation: Callable[[Vector, Vector], Vector], left: ArrayLike, right: ArrayLike) -> Tensor:
    first, second = as_tensor(left), as_tensor(right)
    shape = np.broadcast_shapes(first.shape, second.shape)
    return Tensor(operation(first.broadcast_to(shape), second.broadcast_to(shape)), shape)


def _lift(function: Callable[[Vector], Vector]) -> Callable[[ArrayLike], Tensor]:
    return lambda value: Tensor(function(as_tensor(value).vector), as_tensor(value).shape)


class TensorNamespace:
    """The `xp` of terms and prior structures."""

    exp, log = staticmethod(_lift(functions.exp)), staticmethod(_lift(functions.log))
    log1p, sqrt = staticmethod(_lift(functions.log1p)), staticmethod(_lift(functions.sqrt))

    def concatenate(self, arrays: Sequence[ArrayLike], /, axis: int) -> Tensor:
        tensors = [as_tensor(array) for array in arrays]
        starts = np.cumsum([0, *(tensor.vector.size for tensor in tensors)])
        positions = [start + tensor._get_positions() for start, tensor in zip(starts, tensors, strict=False)]
        joined = concatenate(tensor.vector for tensor in tensors)
        return Tensor(joined, (joined.size,))._take(np.concatenate(positions, axis))


TENSORS = TensorNamespace()
