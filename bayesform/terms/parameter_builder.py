"""A parameter whose priors may still change."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from bayesform.distributions.prior import POSITIVE, REAL, Prior

DEFAULT = "default"


class Axis(NamedTuple):
    dim: str
    labels: tuple[str, ...]


class Role(StrEnum):
    COEFFICIENT = "coefficient"
    EFFECT = "effect"
    """The levels of a group, or the penalized coefficients of a spline."""
    WEIGHTS = "weights"
    """The basis weights of a Gaussian process."""
    HYPERPARAMETER = "hyper"
    AUXILIARY = "auxiliary"
    THRESHOLD = "threshold"
    CORRELATION = "correlation"
    SIMPLEX = "simplex"


@dataclass
class ParameterBuilder:
    """The fields of a `Parameter`, with hyperpriors still nested inside the priors.

    `aliases` are other names that a key of `priors` may use. `collective_prefix` is the prefix of the keys
    `common` and `group_specific` that cover it, or None. `hyperprior_sources` is by argument and row.
    """

    name: str
    role: Role
    axes: tuple[Axis, ...]
    priors: list[Prior]
    initial_value: np.ndarray
    initial_scale: np.ndarray
    bounds: tuple[float, float] = REAL
    aliases: list[str] = field(default_factory=list)
    collective_prefix: str | None = None
    prior_centering: dict[str, np.ndarray] = field(default_factory=dict)
    centers_user_priors: bool = False
    sources: list[str] = field(init=False)
    hyperprior_sources: dict[tuple[str, int], str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.sources = [DEFAULT] * len(self.priors)

    @classmethod
    def from_priors(
        cls,
        name: str,
        role: Role,
        axes: tuple[Axis, ...],
        priors: Sequence[Prior],
        initial_value: ArrayLike = 0.0,
        initial_scale: ArrayLike = 1.0,
    ) -> ParameterBuilder:
        """`priors`, `initial_value` and `initial_scale` repeat over the leading axes."""
        size = prod(len(axis.labels) for axis in axes)
        values, scales = (_repeat_to_size(pattern, size) for pattern in (initial_value, initial_scale))
        return cls(name, role, axes, list(priors) * (size // len(priors)), values, scales)

    @classmethod
    def from_positive_prior(
        cls, name: str, role: Role, axes: tuple[Axis, ...], prior: Prior, typical_value: float
    ) -> ParameterBuilder:
        builder = cls.from_priors(name, role, axes, [prior], typical_value, typical_value)
        builder.bounds = POSITIVE
        return builder

    @property
    def level_count(self) -> int:
        """The length of the last axis, along which a hyperparameter is shared."""
        return len(self.axes[-1].labels) if self.axes else 1

    @property
    def default_mask(self) -> np.ndarray:
        if (count := self.sources.count(DEFAULT)) in (0, len(self.sources)):
            return np.full(len(self.sources), bool(count))
        return np.array([source == DEFAULT for source in self.sources])

    @property
    def centered_mask(self) -> np.ndarray:
        """The elements to which `prior_centering` applies. A user's prior is on the reported parameter."""
        if self.centers_user_priors:
            return np.array([not prior.is_improper for prior in self.priors])
        return self.default_mask

    def has_default_scale(self, index: int) -> bool:
        """Whether the user specified neither the prior of element `index` nor that of its scale."""
        scale_source = self.hyperprior_sources.get(("sigma", index // self.level_count), DEFAULT)
        return self.sources[index] == scale_source == DEFAULT

    def widen_default_priors(self, multiplier: float) -> None:
        widened = {key: _widen_prior(prior, multiplier) for key, prior in index_priors(self.priors).items()}
        self.priors = [
            widened[id(prior)] if self.has_default_scale(index) else prior
            for index, prior in enumerate(self.priors)
        ]


def index_priors(priors: Sequence[Prior]) -> dict[int, Prior]:
    """The distinct objects by `id`: thousands of levels share one, and hashing each would be slow."""
    return dict(zip(map(id, priors), priors, strict=True))


def _widen_prior(prior: Prior, multiplier: float) -> Prior:
    """The last argument of every default prior is its scale, its rate, or the prior of its scale."""
    if not prior.args or isinstance(last := prior.args[-1], str):
        return prior
    if isinstance(last, Prior):
        return replace(prior, args=(*prior.args[:-1], _widen_prior(last, multiplier)))
    scale = last / multiplier if prior.name == "Exponential" else last * multiplier
    return replace(prior, args=(*prior.args[:-1], scale))


def _repeat_to_size(pattern: ArrayLike, size: int) -> np.ndarray:
    values = np.asarray(pattern, dtype=float).ravel()
    return np.full((size // len(values), len(values)), values).ravel()
