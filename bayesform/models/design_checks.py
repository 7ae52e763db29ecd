"""Rejecting terms that can be fitted, but that cannot mean what the formula's author intended."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from bayesform.errors import FormulaError, SpecError
from bayesform.formula.formula import CODINGS
from bayesform.models.definition import DesignData, Likelihood, Parameter
from bayesform.terms.base import Predictor
from bayesform.terms.context import EvaluationContext
from bayesform.terms.known_covariance import KnownCovarianceTerm
from bayesform.terms.parameter_builder import DEFAULT
from bayesform.terms.structure import Stationary

MAX_ORIGIN_DISTANCE = 10.0
"""In standard deviations of the column."""
MAX_DATE_LEVELS = 12
MIN_IDENTIFIER_LEVELS = 10
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def check_group_origins(
    predictor: Predictor, data: DesignData, parameters: Mapping[str, Parameter], rows: EvaluationContext
) -> None:
    """A group's intercept is its value at zero. Pooling there is arbitrary if zero is far from the data."""
    groups = [term for term in predictor.terms if term.is_group]
    for term in groups:
        for factor in term.numeric_factors:
            other_nodes = {other.node for other in term.factors} - {factor.node}
            # With no simpler term beside it, the slope passes through zero by design.
            scales = [
                parameters.get(f"{simpler.name}_sigma")
                for simpler in groups
                if simpler.index == term.index and {f.node for f in simpler.factors} == other_nodes
            ]
            if not any(scale and DEFAULT in scale.sources for scale in scales):
                continue
            values, fractions = (
                rows.evaluate_numbers(factor.node).reshape(len(rows), -1)[:, 0],
                data.weights / data.weights.sum(),
            )
            mean = float(fractions @ values)
            if abs(mean) > MAX_ORIGIN_DISTANCE * np.sqrt(fractions @ (values - mean) ** 2) > 0:
                text = (factor.node.args[0] if factor.node.calls("poly") else factor.node).format(
                    backticks=True
                )
                raise FormulaError(
                    f"In {term.text}, the groups' intercepts would be pooled at {text} = 0, far from the "
                    f"data, so the result would depend on that origin. Replace {text} with center({text}) "
                    "in the formula."
                )


def check_structured_terms(likelihood: Likelihood, parameters: Mapping[str, Parameter]) -> None:
    for parameter in parameters.values():
        if isinstance(parameter.structure, Stationary) and set(parameter.sources) != {DEFAULT}:
            raise SpecError(
                f"{parameter.name} must stay stationary, so with p > 1 it takes no prior: its partial "
                "autocorrelations are uniform. Remove it from `priors`."
            )
    for term in likelihood.terms:
        if isinstance(term, KnownCovarianceTerm):
            parameter = parameters[term.name]
            is_normal = all(
                prior.name == "Normal" and prior.args[0] == 0 for prior in parameter.distinct_priors
            )
            if not (is_normal and parameter.shares_prior_by_row):
                raise SpecError(
                    f"{term.name} has a known covariance, so all its levels take one Normal(0, scale) prior."
                )


def check_factor_levels(
    likelihood: Likelihood, parameters: Mapping[str, Parameter], row_count: int
) -> Iterator[str]:
    """Raise for a date or an identifier with about one row in each level. Yields warnings for other dates."""
    family, response = likelihood.family, likelihood.response
    # One count or total in each level identifies its rate, as does one estimate with a known standard error.
    is_aggregated = (
        response.error
        or family.support in ("trials", "counts")
        or (family.support == "count" and not family.auxiliaries)
    )
    for term in likelihood.terms:
        if not term.is_ordinary or DEFAULT not in parameters[term.name].sources:
            continue
        for factor in term.categorical_factors:
            count, text = len(factor.levels), factor.node.format(backticks=True)
            is_date = not factor.node.calls(*CODINGS) and all(map(ISO_DATE.match, factor.levels))
            summary = f"{text} has {count:,} levels in {row_count:,} rows, each with a coefficient"
            has_single_rows = 2 * count > row_count > 4
            if is_date and (has_single_rows or count > MAX_DATE_LEVELS):
                message = (
                    f"The date {summary}. For a trend, write days({text}) or s(days({text})); for pooled "
                    f"effects, (1|{text}); and for the factor, C({text})."
                )
                if has_single_rows:
                    raise FormulaError(message)
                yield message
            elif count == row_count >= MIN_IDENTIFIER_LEVELS and not is_aggregated:
                raise FormulaError(
                    f"The factor {summary}, so the model would only repeat the data. Remove it, convert it "
                    "to a number, or state a prior for it."
                )
