"""Where each parameter is in the unconstrained point: hyperparameters, the dense block, then runs.

Coefficients, effects and whatever else is not a hyperparameter are the *latents*.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bayesform.distributions.prior import DISTRIBUTIONS, REAL, Prior
from bayesform.engines.native.density.centering import find_centered_effects
from bayesform.models.definition import Parameter, ResolvedModel
from bayesform.models.mixtures import find_lower_neighbor
from bayesform.terms.parameter_builder import Role
from bayesform.terms.structure import Correlated, SparsePrecision, Spectral, ZeroSum

MAX_DENSE_BLOCK = 250
MAX_SMALL_PARAMETER = 6
MAX_DENSE_EFFECTS = 20
HYPERPARAMETER_ROLES = (Role.HYPERPARAMETER, Role.CORRELATION, Role.AUXILIARY)


@dataclass(frozen=True, eq=False)
class Run:
    """The free elements of one row of a parameter (its last axis), consecutive among the latents from
    `start`.

    It is `is_pooled` if its prior precision is a function of the hyperparameters.
    """

    parameter: Parameter
    row: int
    elements: np.ndarray
    start: int
    is_pooled: bool

    @property
    def positions(self) -> np.ndarray:
        return np.arange(self.start, self.start + len(self.elements))


class Layout:
    """`slots[name]` is each element's index in the point, or -1 if it is fixed or follows from the others."""

    def __init__(self, model: ResolvedModel, integrated: tuple[str, str] | None = None) -> None:
        """`integrated` names a parameter to integrate out, and its scale, which acts as a dispersion."""
        self.model, self.centered_names = model, find_centered_effects(model)
        self.integrated_name, scale_name = integrated or ("", "")
        self.slots = {name: np.full(parameter.size, -1) for name, parameter in model.parameters.items()}
        self.size = 0
        self._initial_values: list[np.ndarray] = []
        self._initial_scales: list[np.ndarray] = []
        free = [p for p in model.reported if p.name != self.integrated_name and len(get_free_elements(p))]
        for parameter in free:
            if parameter.role in HYPERPARAMETER_ROLES:
                self._append(parameter, get_free_elements(parameter))
        self.hyperparameter_count = self.size
        self.auxiliary_slots = [
            int(self.slots[p.name][0]) for p in free if p.role == Role.AUXILIARY or p.name == scale_name
        ]
        separate = []
        for parameter in (p for p in free if p.role not in HYPERPARAMETER_ROLES):
            is_small = (
                self.latent_count + parameter.size <= MAX_DENSE_BLOCK or parameter.size <= MAX_SMALL_PARAMETER
            )
            # A non-linear model's mode search averages over the runs, which must then hold its effects.
            is_small &= (
                model.is_linear or parameter.role != Role.EFFECT or parameter.size <= MAX_DENSE_EFFECTS
            )
            if not _is_pooled(parameter) and (is_small or parameter.role in (Role.THRESHOLD, Role.SIMPLEX)):
                self._append(parameter, get_free_elements(parameter))
            else:
                separate.append(parameter)
        self.dense_count = self.latent_count
        self.runs: list[Run] = []
        for parameter in separate:
            elements = get_free_elements(parameter)
            rows = elements // parameter.levels
            for row in np.unique(rows).tolist():
                self.runs.append(
                    Run(parameter, row, elements[rows == row], self.latent_count, _is_pooled(parameter))
                )
                self._append(parameter, self.runs[-1].elements)
        self.initial_value = np.concatenate([np.zeros(0), *self._initial_values])
        self.initial_scale = np.concatenate([np.zeros(0), *self._initial_scales])

    @property
    def latent_count(self) -> int:
        return self.size - self.hyperparameter_count

    def find_additive_slots(self, *, is_bounded: bool) -> list[int]:
        """The slots of the auxiliaries that add to the mean, with or without an upper bound."""
        names = (
            each.prefix + a.name
            for each in self.model.likelihoods
            for a in each.family.auxiliaries
            if (a.units == 1 or a.is_additive) and np.isfinite(a.bounds[1]) == is_bounded
        )
        return [int(self.slots[name][0]) for name in names if name in self.slots]

    def _append(self, parameter: Parameter, elements: np.ndarray) -> None:
        self.slots[parameter.name][elements] = self.size + np.arange(len(elements))
        self.size += len(elements)
        value, scale = _unconstrain_initial_values(self.model, parameter)
        self._initial_values.append(value[elements])
        self._initial_scales.append(scale[elements])


def get_free_elements(parameter: Parameter) -> np.ndarray:
    """The last element of a simplex, or of a row that sums to zero, follows from the others."""
    is_free = parameter.is_free
    if parameter.role == Role.SIMPLEX or isinstance(parameter.structure, ZeroSum):
        is_free = is_free & (np.arange(parameter.size) % parameter.levels < parameter.levels - 1)
    return np.flatnonzero(is_free)


def is_location_scale(prior: Prior) -> bool:
    return (
        prior.name in DISTRIBUTIONS and DISTRIBUTIONS[prior.name].scale is not None and prior.support == REAL
    )


def is_ordered(model: ResolvedModel, parameter: Parameter) -> bool:
    likelihoods = (each for each in model.likelihoods if parameter.name == f"{each.prefix}threshold")
    return any(likelihood.family.has_ordered_thresholds for likelihood in likelihoods)


def _is_pooled(parameter: Parameter) -> bool:
    if isinstance(parameter.structure, Correlated | Spectral | SparsePrecision):
        return True
    priors = (prior for prior in parameter.distinct_priors if not prior.is_fixed)
    return (
        bool(parameter.hyperparameters)
        and parameter.role != Role.THRESHOLD
        and all(map(is_location_scale, priors))
    )


def _unconstrain_initial_values(model: ResolvedModel, parameter: Parameter) -> tuple[np.ndarray, np.ndarray]:
    """A plausible value and step for each element, on the scale of `ParameterValues`'s input."""
    if parameter.role in (Role.CORRELATION, Role.SIMPLEX):
        return np.zeros(parameter.size), np.ones(parameter.size)
    value, scale = (
        np.array(parameter.initial_value, dtype=float),
        np.array(parameter.initial_scale, dtype=float),
    )
    if is_ordered(model, parameter):
        value[1:] = np.log(np.diff(value))
    if neighbor := find_lower_neighbor(model, parameter.name):
        return np.log(np.maximum(value - model.parameters[neighbor].initial_value, scale / 20)), np.ones(1)
    for prior, elements in parameter.distinct_priors.items():
        lower, upper = prior.support
        if prior.is_fixed or (lower, upper) == REAL:
            continue
        if np.isfinite(upper - lower):
            fraction = (value[elements] - lower) / (upper - lower)
            value[elements] = special.logit(np.clip(fraction, 0.05, 0.95))
        else:
            distance = value[elements] - lower if np.isfinite(lower) else upper - value[elements]
            value[elements] = np.log(np.maximum(distance, scale[elements] / 20))
        scale[elements] = 1.0
    return value, scale
