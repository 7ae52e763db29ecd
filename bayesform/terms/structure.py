"""Prior structures: how the elements of a parameter depend on each other along its last axis.

NumPy, PyTensor and the native engine's tracer all run the methods that take `values` and `xp`. They may use
only + - * / ** @, basic and integer-array indexing, None and Ellipsis, broadcasting, `.reshape`,
`.sum(axis)` and the functions of `ArrayNamespace`. The arrays in `values` may have any leading axes.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np

type Array = Any
"""An array of the namespace in use. The three libraries share no base class."""

type Values = Mapping[str, Array]


class ArrayNamespace(Protocol):
    def exp(self, values: Array, /) -> Array: ...
    def log(self, values: Array, /) -> Array: ...
    def log1p(self, values: Array, /) -> Array: ...
    def sqrt(self, values: Array, /) -> Array: ...
    def concatenate(self, arrays: Sequence[Array], /, axis: int) -> Array: ...


@dataclass(frozen=True)
class Independent:
    """Each element follows its own prior, given the hyperparameters."""


@dataclass(frozen=True)
class ZeroSum:
    """Independent normals, conditioned on a zero sum along the last axis."""


@dataclass(frozen=True)
class Correlated:
    """At each level, the rows of `members` are jointly normal. `correlation` names their LKJ parameter.

    With `covariance` between the levels, the whole covariance is the Kronecker product of the two.
    """

    correlation: str
    members: tuple[str, ...]
    covariance: KnownCovariance | None = field(default=None, compare=False)


class Spectral(ABC):
    """Independent zero-mean normals whose standard deviations are a function of the hyperparameters."""

    @abstractmethod
    def compute_scales(self, values: Values, xp: ArrayNamespace = np) -> Array:
        """The standard deviations: the hyperparameters' leading axes, then the parameter's last axis."""


@dataclass(frozen=True)
class KnownCovariance:
    """`root` times independent elements, each with the parameter's prior."""

    root: tuple[tuple[float, ...], ...]

    @cached_property
    def root_array(self) -> np.ndarray:
        return np.array(self.root)

    @cached_property
    def inverse_root(self) -> np.ndarray:
        return np.linalg.inv(self.root_array)


@dataclass(frozen=True)
class Stationary:
    """The coefficients of a stationary autoregression, whose partial autocorrelations are uniform on (-1, 1).

    The Durbin-Levinson recursion maps one to the other.
    """

    @staticmethod
    def _reverse_lags(coefficients: Array, count: int) -> Array:
        """The first `count` in reverse order, then zeros."""
        lags = np.arange(coefficients.shape[-1])
        return coefficients[..., np.maximum(count - 1 - lags, 0)] * (lags < count).astype(float)

    @classmethod
    def compute_coefficients(cls, partials: Array) -> Array:
        order = partials.shape[-1]
        coefficients = partials * np.eye(order)[0]
        for lag in range(1, order):
            update = np.eye(order)[lag] - cls._reverse_lags(coefficients, lag)
            coefficients = coefficients + partials[..., lag : lag + 1] * update
        return coefficients

    @classmethod
    def compute_regressions(cls, coefficients: Array, xp: ArrayNamespace) -> tuple[Array, Array]:
        """Row k regresses a state on the k before it: its coefficients, and its sd over the innovations'."""
        order = coefficients.shape[-1]
        rows, variances = [coefficients], [coefficients[..., :1] * 0.0 + 1.0]
        for lag in reversed(range(order)):
            partial = rows[0][..., lag : lag + 1]
            retained = rows[0] * (np.arange(order) < lag).astype(float)
            rows.insert(0, (retained + partial * cls._reverse_lags(retained, lag)) / (1 - partial * partial))
            variances.insert(0, variances[0] / (1 - partial * partial))
        stacked = xp.concatenate([row[..., None, :] for row in rows], axis=-2)
        return stacked, xp.sqrt(xp.concatenate(variances, axis=-1))


class SparsePrecision(ABC):
    """A zero-mean multivariate normal with precision R'R, where each row of R, an *innovation*, is sparse.

    Its vector is the last axes of `members`, end to end. The data read only the first member.
    The hyperparameters are scalars.
    """

    @property
    @abstractmethod
    def members(self) -> tuple[str, ...]:
        """The parameters that share this structure."""

    @property
    @abstractmethod
    def indices(self) -> np.ndarray:
        """Innovations x slots: the columns of R's entries. Entries in the same column add up."""

    @abstractmethod
    def compute_root(self, values: Values, xp: ArrayNamespace = np) -> tuple[Array, Array]:
        """R's entries, shaped as `indices`, and the log-determinant of R'R up to a constant."""

    @abstractmethod
    def sample(self, values: Values, shape: tuple[int, ...], rng: np.random.Generator) -> list[np.ndarray]:
        """Each member's draws, with the leading axes `shape`. The first axis is that of `values`."""


type PriorStructure = (
    Independent | ZeroSum | Correlated | KnownCovariance | Spectral | SparsePrecision | Stationary
)
