"""Builders to final parameters, with each nested hyperprior as a separate parameter."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from bayesform.distributions.prior import FIXED, Prior
from bayesform.errors import SpecError
from bayesform.models.definition import Likelihood, Parameter
from bayesform.terms.base import PRIOR_WIDTH
from bayesform.terms.parameter_builder import DEFAULT, Axis, ParameterBuilder, Role, index_priors
from bayesform.terms.shrinkage import HORSESHOE_ELEMENT, R2D2_ELEMENT, Shrinkage
from bayesform.terms.structure import Correlated, KnownCovariance, PriorStructure

ROLE_ORDER = {Role.COEFFICIENT: 0, Role.EFFECT: 2, Role.WEIGHTS: 2}


def finalize_parameters(
    builders: Iterable[ParameterBuilder],
    likelihoods: Sequence[Likelihood],
    correlations: Mapping[str, tuple[str, ...]],
) -> dict[str, Parameter]:
    parameters = _sort_parameters(
        [parameter for builder in builders for parameter in _expand_hyperparameters(builder)]
    )
    parameters = assign_prior_structures(parameters, likelihoods, correlations)
    for parameter in parameters.values():
        if parameter.zero_sum:
            only, *others = parameter.distinct_priors
            if others or only.name != "Normal" or only.args[0] != 0:
                raise SpecError(
                    f"{parameter.name} sums to zero, so it takes one prior for all levels: Normal(0, scale)."
                )
    if all(parameter.is_fixed for parameter in parameters.values()):
        raise SpecError("The model has nothing to estimate. Add a term, or free a fixed parameter.")
    return parameters


def assign_prior_structures(
    parameters: Mapping[str, Parameter],
    likelihoods: Sequence[Likelihood],
    correlations: Mapping[str, tuple[str, ...]],
) -> dict[str, Parameter]:
    """The structures follow from the terms and `correlations`, so a saved fit does not store them."""
    structures: dict[str, PriorStructure] = {
        member: Correlated(name, members) for name, members in correlations.items() for member in members
    }
    for term in (
        term for likelihood in likelihoods for term in (*likelihood.terms, likelihood.autoregression) if term
    ):
        structures |= term.get_prior_structures()
    for name, members in correlations.items():
        for member in members:
            if isinstance(covariance := structures[member], KnownCovariance):
                structures[member] = Correlated(name, members, covariance)
    for name, parameter in parameters.items():
        if parameter.priors[0].name in (HORSESHOE_ELEMENT, R2D2_ELEMENT):
            structures[name] = Shrinkage(parameter.priors, parameter.shape)
    return {
        name: replace(parameter, structure=structures[name]) if name in structures else parameter
        for name, parameter in parameters.items()
    }


def _expand_hyperparameters(builder: ParameterBuilder) -> Iterator[Parameter]:
    """Its hyperparameters, then the parameter itself."""
    distinct = index_priors(builder.priors)
    for argument in dict.fromkeys(name for prior in distinct.values() for name in prior.nested):
        yield from _expand_hyperparameters(_build_hyperparameter(builder, argument))
    named = {key: _name_hyperparameters(prior, builder.name) for key, prior in distinct.items()}
    centering = {
        name: matrix * builder.centered_mask[:, None] for name, matrix in builder.prior_centering.items()
    }
    yield Parameter(
        name=builder.name,
        role=builder.role,
        axes=builder.axes,
        priors=tuple(map(named.__getitem__, map(id, builder.priors))),
        sources=tuple(builder.sources),
        initial_value=_convert_to_tuple(builder.initial_value),
        initial_scale=_convert_to_tuple(builder.initial_scale),
        prior_centering={
            name: tuple(map(tuple, matrix.tolist())) for name, matrix in centering.items() if matrix.any()
        },
    )


def _convert_to_tuple(values: np.ndarray) -> tuple[float, ...]:
    """Equal elements share one float object."""
    is_constant = len(values) > 1 and (values == values[0]).all()
    return (float(values[0]),) * len(values) if is_constant else tuple(values.tolist())


def _name_hyperparameters(prior: Prior, owner: str) -> Prior:
    args = (
        f"{owner}_{name}" if isinstance(value, Prior) else value for name, value in prior.arguments.items()
    )
    return Prior(prior.name, tuple(args))


def _build_hyperparameter(builder: ParameterBuilder, argument: str) -> ParameterBuilder:
    """One value for each row of `builder`, shared along its last axis."""
    name, level_count, priors, sources = f"{builder.name}_{argument}", builder.level_count, [], []
    for row, first in enumerate(range(0, len(builder.priors), level_count)):
        row_priors = index_priors(builder.priors[first : first + level_count]).values()
        values = [prior.arguments.get(argument, 1.0) for prior in row_priors]
        nested = {value for value in values if isinstance(value, Prior)}
        if len(nested) > 1:
            raise SpecError(
                f"The levels of {builder.name} share one {argument}. Set its prior once, as '{name}'."
            )
        priors.append(nested.pop() if nested else Prior(FIXED, (values[0],)))
        sources.append(builder.hyperprior_sources.get((argument, row), DEFAULT))
    scales = builder.initial_scale[::level_count]
    initial_value = scales / PRIOR_WIDTH / 2 * np.array([prior.support[0] >= 0 for prior in priors])
    result = ParameterBuilder(name, Role.HYPERPARAMETER, builder.axes[:-1], priors, initial_value, scales)
    result.sources = sources
    for row, (prior, source) in enumerate(zip(priors, sources, strict=True)):
        result.hyperprior_sources |= {(inner, row // result.level_count): source for inner in prior.nested}
    return result


def _sort_parameters(parameters: list[Parameter]) -> dict[str, Parameter]:
    """Coefficients first and group levels last. Each dimension gets one set of labels."""
    for name, count in Counter(parameter.name for parameter in parameters).items():
        if count > 1:
            raise SpecError(f"Two parameters are named '{name}'. Rename a column, or a term with `names`.")
    dimensions: dict[str, tuple[str, ...]] = {}

    def make_unique(axis: Axis) -> Axis:
        while dimensions.setdefault(axis.dim, axis.labels) != axis.labels:
            axis = Axis(axis.dim + "_", axis.labels)
        return axis

    ordered = sorted(parameters, key=lambda parameter: ROLE_ORDER.get(parameter.role, 1))
    return {p.name: replace(p, axes=tuple(map(make_unique, p.axes))) for p in ordered}
