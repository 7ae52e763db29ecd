"""What a key of `priors` names, and which priors it can take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import inf, prod

import numpy as np

from bayesform.distributions.prior import REAL, Prior
from bayesform.errors import BayesformError, SpecError
from bayesform.formula.node import normalize_name
from bayesform.terms.parameter_builder import Axis, ParameterBuilder, Role, index_priors

REQUIRED_DISTRIBUTIONS = {Role.CORRELATION: "LKJ", Role.SIMPLEX: "Dirichlet"}


@dataclass(frozen=True)
class Target:
    """What a key names: a builder, or one argument of its prior (`1|g_sigma`)."""

    builder: ParameterBuilder
    argument: str | None = None

    @property
    def name(self) -> str:
        return self.builder.name + (f"_{self.argument}" if self.argument else "")

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.builder.axes[:-1] if self.argument else self.builder.axes

    @property
    def size(self) -> int:
        return prod(len(axis.labels) for axis in self.axes)

    def find_elements(self, level: str) -> list[int]:
        """The flat positions that a level names: along one axis, or a full label such as `B, 3`."""
        positions = np.arange(self.size).reshape([len(axis.labels) for axis in self.axes])
        for number, axis in reversed(list(enumerate(self.axes))):
            if level in axis.labels:
                return np.take(positions, axis.labels.index(level), axis=number).ravel().tolist()
        cells = product(*(axis.labels for axis in self.axes))
        return [
            index
            for index, cell in enumerate(cells)
            if normalize_name(",".join(cell)) == normalize_name(level)
        ]

    def set_prior(self, elements: Sequence[int], prior: Prior, source: str) -> None:
        if self.argument is None:
            self._set_priors(elements, prior, source)
        else:
            self._set_argument(self.argument, elements, prior, source)

    def _set_priors(self, elements: Sequence[int], prior: Prior, source: str) -> None:
        builder = self.builder
        _check_role(builder, prior)
        _check_bounds(builder, prior)
        for index in elements:
            builder.priors[index], builder.sources[index] = prior, source
        rows = {index // builder.level_count for index in elements}
        builder.hyperprior_sources |= dict.fromkeys(product(prior.nested, rows), source)

    def _set_argument(self, argument: str, rows: Sequence[int], prior: Prior, source: str) -> None:
        builder = self.builder
        if not any(argument in old.arguments for old in builder.priors):
            raise SpecError(f"The prior of {builder.name} has no {argument}.")
        if argument != "mu" and (prior.support[0] < 0 or prior.support[1] <= 0):
            raise SpecError(f"{self.name} is a scale, so it must be positive. Use, say, HalfNormal(1).")
        if prior.name in REQUIRED_DISTRIBUTIONS.values():
            raise _build_role_error(prior, self.name)
        value = prior.numbers[0] if prior.is_fixed else prior
        changed = {
            id(old): replace(old, args=tuple((old.arguments | {argument: value}).values()))
            for old in index_priors(builder.priors).values()
            if argument in old.arguments
        }
        for row in rows:
            builder.hyperprior_sources[argument, row] = source
            for index in range(row * builder.level_count, (row + 1) * builder.level_count):
                if new := changed.get(id(builder.priors[index])):
                    builder.priors[index] = new
                    # A user-specified scale, like a user-specified prior, is about the coefficient itself.
                    if prior.is_fixed or builder.role == Role.COEFFICIENT:
                        builder.sources[index] = source


def _build_role_error(prior: Prior, name: str) -> BayesformError:
    return SpecError(f"{prior.name} is a prior for correlations or the steps of mo(), not for {name}.")


def _check_role(builder: ParameterBuilder, prior: Prior) -> None:
    name, role = builder.name, builder.role
    if role in REQUIRED_DISTRIBUTIONS and prior.name != REQUIRED_DISTRIBUTIONS[role]:
        raise SpecError(f"{name} takes the prior {REQUIRED_DISTRIBUTIONS[role]}(...), not {prior}.")
    if role not in REQUIRED_DISTRIBUTIONS and prior.name in REQUIRED_DISTRIBUTIONS.values():
        raise _build_role_error(prior, name)
    if role == Role.WEIGHTS:
        raise SpecError(f"{name} follows from its term's other parameters, such as _sigma. Set their priors.")
    if role == Role.EFFECT and prior.support[0] >= 0 and not prior.is_fixed:
        raise SpecError(
            f"{prior} would make every effect of {name} positive. For their scale, set '{name}_sigma'."
        )
    if role == Role.THRESHOLD and (prior.is_fixed or prior.support != REAL):
        raise SpecError(f"{name} takes a prior on the entire real line, such as Normal(0, 2).")


def _check_bounds(builder: ParameterBuilder, prior: Prior) -> None:
    (lower, upper), (min_value, max_value) = prior.support, builder.bounds
    if lower < min_value or upper > max_value or (prior.is_fixed and lower in builder.bounds):
        hint = (
            "HalfNormal, Gamma or TruncatedNormal(lower=0)"
            if max_value == inf
            else f"Uniform({min_value:g}, {max_value:g})"
        )
        raise SpecError(
            f"{builder.name} lies strictly between {min_value:g} and {max_value:g}, but {prior} goes "
            f"outside that. Use a prior such as {hint}."
        )
