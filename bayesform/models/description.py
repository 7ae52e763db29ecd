"""A resolved model in words and rows, for the terminal, notebooks and reports."""

from collections.abc import Iterator
from math import exp
from typing import NamedTuple

from bayesform.errors import format_list
from bayesform.models.definition import Likelihood, Parameter, ResolvedModel
from bayesform.terms.parameter_builder import Role
from bayesform.terms.shrinkage import Shrinkage
from bayesform.terms.structure import Correlated, Spectral


class PriorLine(NamedTuple):
    parameter: str
    prior: str
    source: str


def get_metadata(model: ResolvedModel) -> list[tuple[str, str]]:
    """Labeled lines: formula, family, data and levels."""
    rows = f"{model.row_count:,} rows from {model.source}" + (
        f" where {model.spec.filter}" if model.spec.filter else ""
    )
    lines = [("Formula", " ".join(text.split())) for text in model.spec.formula]
    lines += [*(("Family", _format_family(likelihood)) for likelihood in model.likelihoods), ("Data", rows)]
    return lines + [("Levels", text) for text in dict.fromkeys(_format_levels(model))]


def _format_family(likelihood: Likelihood) -> str:
    links = ", ".join(
        f"{p.link} link" + f" for {p.parameter}" * bool(i)
        for i, p in enumerate(likelihood.predictors)
        if p.terms or not i
    )
    return f"{likelihood.response.name}: " * bool(likelihood.prefix) + f"{likelihood.family_name}, {links}"


def _format_levels(model: ResolvedModel) -> Iterator[str]:
    for likelihood in model.likelihoods:
        if likelihood.family.has_categories:
            yield f"{likelihood.response.name}: {format_list(likelihood.response.levels)}"
    for term in model.terms:
        if term.grouping:
            labels = term.grouping.labels
            yield f"{term.grouping.name}: {len(labels):,} ({format_list(labels, 3)})"
        for factor in term.categorical_factors:
            has_base = factor.contrast == "treatment" and not factor.full
            base = f" (base {factor.levels[factor.base]})" if has_base else ""
            yield f"{factor.node}: {format_list(factor.levels)}{base}"


def format_prior_lines(model: ResolvedModel) -> list[PriorLine]:
    """Every prior as numbers, with where it came from. Levels that share a prior share a line."""
    return [line for parameter in model.parameters.values() for line in _format_parameter(model, parameter)]


def _format_parameter(model: ResolvedModel, parameter: Parameter) -> Iterator[PriorLine]:
    if isinstance(parameter.structure, Shrinkage):
        yield PriorLine(parameter.name, str(parameter.structure), parameter.sources[0])
        return
    shared: dict[tuple[object, str], list[int]] = {}
    for prior, indices in parameter.distinct_priors.items():
        for index in indices.tolist():
            shared.setdefault((id(prior), parameter.sources[index]), []).append(index)
    for (_, source), elements in sorted(shared.items(), key=lambda item: item[1][0]):
        prior = parameter.priors[elements[0]]
        text = (
            f"Normal(0, spectral density of {', '.join(map(str, prior.args))})"
            if isinstance(parameter.structure, Spectral)
            else str(prior)
        )
        text += ", summing to zero" * parameter.zero_sum
        if isinstance(parameter.structure, Correlated):
            text += f", correlated by {parameter.structure.correlation}"
        text += ", in order" * model.has_ordered_values(parameter)
        text += _format_centering(model, parameter, elements)
        if len(shared) == 1:
            name = parameter.name
        else:
            levels = (parameter.labels[index][len(parameter.name) + 1 : -1] for index in elements)
            name = f"{parameter.name}[{format_list(levels, 6)}]"
        yield PriorLine(name, text, source)


def _format_centering(model: ResolvedModel, parameter: Parameter, elements: list[int]) -> str:
    """What a prior is on, if that is not the parameter as reported."""
    others = [
        name for name, matrix in parameter.prior_centering.items() if any(any(matrix[i]) for i in elements)
    ]
    text = ""
    powers = {f"{each.prefix}power" for each in model.likelihoods if each.family_name == "tweedie"}
    if power := next((name for name in others if name in powers), None):
        others.remove(power)
        log_mean = parameter.prior_centering[power][elements[0]][0]
        if parameter.role == Role.AUXILIARY:
            return f", on {parameter.name} * {exp(log_mean):.6g}^power"
        text = f", on {parameter.name} {'+' if log_mean > 0 else '-'} {abs(log_mean):.6g} * power"
    if not others:
        return text
    if parameter.role == Role.THRESHOLD or any(
        t.name == parameter.name and t.is_intercept for t in model.terms
    ):
        return f"{text}, at the mean of {format_list(others, 4)}"
    return f"{text}, with its share of {format_list(others, 4)}"
