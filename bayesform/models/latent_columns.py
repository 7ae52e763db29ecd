"""The parameters and densities of mi() and me()."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from bayesform.distributions.likelihood import LikelihoodPiece, split_log_likelihood
from bayesform.distributions.prior import Prior
from bayesform.errors import FormulaError, SpecError
from bayesform.formula.formula import Formula
from bayesform.formula.node import Node
from bayesform.formula.simplification import substitute
from bayesform.models.definition import DesignData, Likelihood
from bayesform.terms.base import PRIOR_WIDTH
from bayesform.terms.context import EvaluationContext
from bayesform.terms.latent import LatentColumn, fill_missing_values
from bayesform.terms.parameter_builder import Axis, ParameterBuilder, Role
from bayesform.terms.response import ResponseData

# By support: a prior that is constant on it, so that the column's own formula is the values' only prior.
UNIFORM_PRIORS = {"real": Prior("Flat"), "positive": Prior("HalfFlat"), "unit": Prior("Uniform", (0.0, 1.0))}


def list_imputed_columns(formula: Formula) -> set[str]:
    """The columns under mi(). Each must be a response, and may appear nowhere else."""
    nodes = [inner for node in formula.nodes() for inner in node.walk()]
    if not (calls := [node for node in nodes if node.calls("mi")]):
        return set()
    responses = [part.response.args[:1] for part in (formula, *formula.others) if part.response.calls("mi")]
    for call in calls:
        if call.args[:1] not in responses or [item.kind for item in call.args[:1]] != ["name"]:
            raise FormulaError(
                f"{call} takes one column, which needs a formula of its own with no other wrapper, as in "
                "['y ~ mi(x)', 'mi(x) ~ z']."
            )
    wrapped = {id(call.args[0]) for call in calls}
    names = {call.args[0].value for call in calls}
    for inner in nodes:
        if inner.kind == "name" and inner.value in names and id(inner) not in wrapped:
            raise FormulaError(f"'{inner}' is imputed, so write mi({inner}) wherever it is a predictor.")
    return names


def find_latent_columns(
    formula: Formula, likelihoods: Sequence[Likelihood], rows: EvaluationContext
) -> list[LatentColumn]:
    """Those with at least one parameter."""
    nodes = [inner for node in formula.nodes() for inner in node.walk()]
    columns = [
        LatentColumn.from_call(node) for node in nodes if node.calls("me") and "me" not in rows.functions
    ]
    if len({column.name for column in columns}) < len(set(columns)):
        raise FormulaError(
            "A column has two different standard deviations in me(). Give it the same in each."
        )
    for likelihood in (each for each in likelihoods if each.response.is_imputed):
        column = likelihood.response.latent_column
        if likelihood.family.support in UNIFORM_PRIORS:
            columns.append(column)
        elif column.error or sum(node.calls("mi") and node.args[0] == column.value for node in nodes) > 1:
            raise SpecError(
                f"mi({column.value}) is a predictor or has a measurement error, so it needs a continuous "
                f"family, not {likelihood.family_name}. Otherwise pass a list of imputed data frames."
            )
    return [column for column in dict.fromkeys(columns) if column.find_rows(rows).any()]


def declare_latent_values(
    column: LatentColumn, likelihoods: Sequence[Likelihood], rows: EvaluationContext
) -> ParameterBuilder:
    mask, values = column.find_rows(rows), rows.evaluate_unchecked(column.value)
    mean, sd = float(np.nanmean(values)), float(np.nanstd(values)) or 1.0
    labels = rows.frame.index if rows.frame.index.is_unique else np.arange(len(rows))
    axes = (Axis(f"{column.name}_dim", tuple(map(str, labels[mask]))),)
    errors = np.inf if column.error is None else column.read_measurements(rows)[1]
    for likelihood in likelihoods:
        if likelihood.response.latent_column == column:
            prior, initial = (
                UNIFORM_PRIORS[likelihood.family.support],
                fill_missing_values(values, column.name),
            )
            steps = np.minimum(errors, sd)
            return ParameterBuilder.from_priors(column.name, Role.EFFECT, axes, [prior], initial[mask], steps)
    scale = PRIOR_WIDTH * sd
    prior = Prior("Normal", (Prior("Normal", (mean, scale)), Prior("HalfNormal", (scale,))))
    return ParameterBuilder.from_priors(column.name, Role.EFFECT, axes, [prior], values, scale)


def build_imputation_piece(
    likelihood: Likelihood, data: DesignData, parameters: Mapping[str, Node | Sequence[Node]], value: Node
) -> LikelihoodPiece:
    """The density of a response's missing or true values, for which `value` stands, over their rows."""
    missing = np.flatnonzero((data.weights == 0) | (likelihood.response.measurement_error is not None))
    [piece] = split_log_likelihood(likelihood.family, parameters, ResponseData(data.response_data.y[missing]))
    return LikelihoodPiece(missing, substitute(piece.expression, {"y": value}), {})


def iterate_measurements(
    columns: Sequence[LatentColumn], rows: EvaluationContext
) -> Iterator[tuple[LatentColumn, np.ndarray, np.ndarray]]:
    """Each column of me() or mi(x, sd), with the result of `read_measurements`."""
    for column in columns:
        if column.error is not None:
            yield column, *column.read_measurements(rows)
