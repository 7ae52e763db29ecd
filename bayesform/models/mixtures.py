"""The order of a mixture's intercepts, which identifies its components."""

import numpy as np

from bayesform.distributions.prior import REAL
from bayesform.errors import FormulaError
from bayesform.models.definition import ModelDefinition, ResolvedModel

MIN_REFUSED_DISTANCE = 6.0


def find_ordered_intercepts(model: ModelDefinition) -> list[list[str]]:
    """Each sequence of parameters that must increase: the intercepts of components of the same family.

    One that is fixed or has a bounded prior is identified by that, and is left out.
    """
    sequences: dict[tuple[str, str], list[str]] = {}
    for likelihood in model.likelihoods:
        family, predictors = likelihood.family, {each.parameter: each for each in likelihood.predictors}
        for component, name in zip(family.components, family.location_names, strict=False):
            for term in predictors[name].terms:
                if term.is_intercept and model.parameters[term.name].priors[0].support == REAL:
                    sequences.setdefault((likelihood.prefix, component.name), []).append(term.name)
    return [names for names in sequences.values() if len(names) > 1]


def find_lower_neighbor(model: ModelDefinition, name: str) -> str | None:
    """The parameter that this one must exceed, if any."""
    sequences = find_ordered_intercepts(model)
    return next((names[names.index(name) - 1] for names in sequences if name in names[1:]), None)


def check_mixture_origin(model: ResolvedModel) -> None:
    """Far from the data, an intercept's standard error exceeds the noise, so its rank identifies nothing."""
    ordered = {name for names in find_ordered_intercepts(model) for name in names}
    for likelihood, data in zip(model.likelihoods, model.design_data, strict=True) if ordered else ():
        predictors = (
            each for each in likelihood.predictors if any(term.name in ordered for term in each.terms)
        )
        for term in (
            term for each in predictors for term in each.terms if term.is_ordinary and term.numeric_factors
        ):
            columns = data.blocks[term.name].to_dense()
            limit = max(MIN_REFUSED_DISTANCE, np.sqrt(len(columns)) / 2)
            if (np.abs(columns.mean(axis=0)) > limit * columns.std(axis=0)).any():
                column = term.numeric_factors[0].node.format(backticks=True)
                raise FormulaError(
                    f"A mixture's components are ordered by their intercepts, but zero is far outside the"
                    " values "
                    f"of {column}, so that order cannot tell them apart. Write center({column})."
                )
