"""Parameter values as functions of the unconstrained point, with the log Jacobians of their constraints."""

from collections.abc import Iterator, Mapping
from math import inf, isqrt, log, sqrt

import numpy as np

from bayesform.engines.native.compiler import functions
from bayesform.engines.native.compiler.graph import (
    Vector,
    as_vector,
    concatenate,
    gather,
    scatter,
    sum_all,
)
from bayesform.engines.native.compiler.matrices import Factor, combine_rows
from bayesform.engines.native.compiler.tracer import Tensor
from bayesform.engines.native.density.layout import Layout, is_ordered
from bayesform.models.definition import Parameter
from bayesform.models.mixtures import find_lower_neighbor
from bayesform.terms.parameter_builder import Role
from bayesform.terms.structure import Stationary, ZeroSum


class ParameterValues(Mapping[str, Tensor]):
    """Builds each value on first use, so `point` may hold the hyperparameters alone.

    `log_jacobians` gains a term for each. Those of correlations and simplexes include their priors, which are
    simplest on the unconstrained scale.
    """

    def __init__(self, layout: Layout, point: Vector) -> None:
        self.layout, self.point = layout, point
        self.parameters = layout.model.parameters
        self.log_jacobians: list[Vector] = []
        self._values: dict[str, Tensor] = {}
        self._correlation_factors: dict[str, Factor] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self.parameters)

    def __len__(self) -> int:
        return len(self.parameters)

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._values:
            parameter = self.parameters[name]
            self._values[name] = Tensor(self._constrain(parameter), parameter.shape)
        return self._values[name]

    def get_unconstrained(self, name: str, elements: np.ndarray | slice = slice(None)) -> Vector:
        slots = self.layout.slots[name][elements]
        return gather(self.point, slots[slots >= 0])

    def get_uncorrelated(self, name: str, elements: np.ndarray | slice) -> Vector:
        """One row of a parameter, in the basis where its levels are independent."""
        raw, covariance = self.get_unconstrained(name, elements), self.parameters[name].known_covariance
        if covariance is None or name not in self.layout.centered_names:
            return raw
        return combine_rows(raw, as_vector(covariance.inverse_root.T), raw.size)

    def get_correlation_factor(self, name: str) -> Factor:
        """The Cholesky factor of a correlation matrix."""
        self[name]
        return self._correlation_factors[name]

    def _constrain(self, parameter: Parameter) -> Vector:
        if parameter.role == Role.CORRELATION:
            return self._constrain_correlations(parameter)
        if parameter.role == Role.SIMPLEX:
            return self._constrain_simplex(parameter)
        if covariance := parameter.known_covariance:
            if parameter.name in self.layout.centered_names:
                return self.get_unconstrained(parameter.name)
            root = as_vector(covariance.root_array.T)
            return combine_rows(self.get_unconstrained(parameter.name), root, parameter.levels)
        if isinstance(parameter.structure, Stationary):
            partials = self._bound(self.get_unconstrained(parameter.name), -1.0, 1.0)
            return Stationary.compute_coefficients(Tensor(partials, parameter.shape)).vector
        if isinstance(parameter.structure, ZeroSum):
            rows = np.arange(parameter.size).reshape(-1, parameter.levels)
            return concatenate(_append_zero_sum(self.get_unconstrained(parameter.name, row)) for row in rows)
        if is_ordered(self.layout.model, parameter) and parameter.size > 1:
            raw = self.get_unconstrained(parameter.name)
            self.log_jacobians.append(sum_all(raw[1:]))
            steps = concatenate([raw[:1], functions.exp(raw[1:])])
            return combine_rows(steps, as_vector(np.triu(np.ones((raw.size, raw.size)))), raw.size)
        if neighbor := find_lower_neighbor(self.layout.model, parameter.name):
            return self[neighbor].vector + self._bound(self.get_unconstrained(parameter.name), 0.0, inf)
        by_support: dict[tuple[float, float], list[np.ndarray]] = {}
        for prior, elements in parameter.distinct_priors.items():
            by_support.setdefault(prior.support, []).append(elements)
        parts = []
        for (lower, upper), groups in by_support.items():
            elements = np.sort(np.concatenate(groups)) if len(groups) > 1 else groups[0]
            if lower == upper:
                parts.append((elements, as_vector(np.full(len(elements), lower))))
            else:
                parts.append(
                    (elements, self._bound(self.get_unconstrained(parameter.name, elements), lower, upper))
                )
        return parts[0][1] if len(parts) == 1 else scatter(parts, parameter.size)

    def _bound(self, raw: Vector, lower: float, upper: float) -> Vector:
        if lower == -inf and upper == inf:
            return raw
        if lower == -inf or upper == inf:
            self.log_jacobians.append(sum_all(raw))
            return functions.exp(raw) + lower if upper == inf else upper - functions.exp(raw)
        softplus, fraction = functions.compute_softplus_and_expit(raw)
        self.log_jacobians.append(sum_all(raw - softplus * 2.0))
        return fraction * (upper - lower) + lower

    def _constrain_simplex(self, parameter: Parameter) -> Vector:
        """Stick-breaking, under which each element vanishes along one axis. Its Jacobian is their product."""
        if (size := parameter.size) == 1:
            return as_vector(1.0)
        logits = self.get_unconstrained(parameter.name) - np.log(np.arange(size - 1, 0, -1))
        softplus, _ = functions.compute_softplus_and_expit(logits)
        cumulative = combine_rows(softplus, as_vector(np.triu(np.ones((size - 1, size)))), size - 1)
        log_values = concatenate([logits, as_vector(0.0)]) - cumulative
        self.log_jacobians.append(
            sum_all(log_values * np.array([prior.numbers[0] for prior in parameter.priors]))
        )
        return functions.exp(log_values)

    def _constrain_correlations(self, parameter: Parameter) -> Vector:
        """From atanh of the partial correlations of a C-vine, which LKJ makes independent Betas."""
        raw, dimension = self.get_unconstrained(parameter.name), (1 + isqrt(1 + 8 * parameter.size)) // 2
        earlier, later = np.triu_indices(dimension, 1)
        upper, size = earlier * dimension + later, dimension**2
        softplus, fraction = functions.compute_softplus_and_expit(raw * 2.0)
        log_cosh = softplus - raw - log(2)
        exponents = 2 * parameter.priors[0].numbers[0] + dimension - 2.0 - earlier
        self.log_jacobians.append(-sum_all(log_cosh * exponents))
        preceding = as_vector(-np.tri(dimension, k=-1))
        remaining = functions.exp(combine_rows(preceding, scatter([(upper, log_cosh)], size), dimension))
        entries = (scatter([(upper, fraction * 2.0 - 1.0)], size) + np.eye(dimension)) * remaining
        self._correlation_factors[parameter.name] = Factor(entries, dimension)
        return gather(combine_rows(entries, entries, dimension, transpose=True), upper)


def _append_zero_sum(raw: Vector) -> Vector:
    """A Householder reflection of (raw, 0). It keeps lengths, so a spherical prior stays spherical."""
    root, total = sqrt(raw.size + 1), sum_all(raw)
    return concatenate([raw - total * (1 / (root * (root + 1))), total * (-1 / root)])
