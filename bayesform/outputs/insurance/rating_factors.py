"""The terms of multiplicative models, gathered into one table for each set of rating variables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesform.data.levels import convert_to_levels, format_level
from bayesform.errors import SpecError, format_list
from bayesform.formula.formula import CODINGS, MEMBERSHIPS
from bayesform.formula.node import Node
from bayesform.models.definition import ResolvedModel
from bayesform.outputs.insurance.portfolio import encode_groups
from bayesform.terms.base import Term
from bayesform.terms.context import EvaluationContext
from bayesform.terms.factors import Categorical

MAX_CELLS = 50_000
MAX_VALUES = 500
"""A number with more values than this is tabulated on a grid."""
GRID_POINTS = 100
MIN_ROWS_PER_LOCATION = 2


@dataclass(frozen=True)
class Variable:
    """What a table is looked up by: a column, or an expression with levels, such as a band.

    `model_index` is that of the model that evaluates the expression, and is 0 for a column.
    """

    node: Node
    model_index: int = 0

    @property
    def is_column(self) -> bool:
        return self.node.kind == "name"

    @property
    def name(self) -> str:
        return self.node.value if self.is_column else str(self.node)


class Component(NamedTuple):
    """A term or an offset of the model at `model_index`."""

    model_index: int
    source: Term | Node

    @property
    def name(self) -> str:
        return self.source.name if isinstance(self.source, Term) else f"offset({self.source})"

    @property
    def nodes(self) -> tuple[Node, ...]:
        return self.source.nodes if isinstance(self.source, Term) else (self.source,)


class Levels(NamedTuple):
    """A table's rows. `labels` has a column for each variable, and `frame` the data columns that give it.

    `codes` is the index of each policy's row.
    """

    labels: pd.DataFrame
    frame: pd.DataFrame
    codes: np.ndarray
    exposure: np.ndarray
    is_interpolated: bool = False


@dataclass
class RatingFactor:
    variables: list[Variable]
    components: list[Component]

    @property
    def name(self) -> str:
        return ":".join(variable.name for variable in self.variables)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for variable in self.variables for name in variable.node.names()))

    def can_determine(self, variable: Variable) -> bool:
        columns = {other.name for other in self.variables if other.is_column}
        return variable.name in (other.name for other in self.variables) or columns >= set(
            variable.node.names()
        )

    def restrict_model(self, model: ResolvedModel, model_index: int) -> ResolvedModel | None:
        """`model` with only this factor's terms and offsets, or None if it has none of them."""
        sources = [component.source for component in self.components if component.model_index == model_index]
        if not sources:
            return None
        terms = tuple(source for source in sources if isinstance(source, Term))
        offsets = tuple(source for source in sources if isinstance(source, Node))
        predictor = replace(model.predictors[0], terms=terms, offsets=offsets)
        return replace(model, likelihoods=(replace(model.likelihood, predictors=(predictor,)),))


def gather_factors(components: Sequence[Component], rows: Sequence[EvaluationContext]) -> list[RatingFactor]:
    """`rows` holds the policies as each model reads them.

    A term joins a table that determines it, so that main effects and their interaction, whose draws are
    strongly correlated, are averaged together.
    """
    candidates = []
    for component in components:
        variables = [
            variable
            for node in component.nodes
            for variable in _list_variables(node, component.model_index, rows[component.model_index])
        ]
        columns = RatingFactor([variable for variable in variables if variable.is_column], [])
        variables = [v for v in dict.fromkeys(variables) if v.is_column or not columns.can_determine(v)]
        candidates.append(RatingFactor(variables, [component]))
    factors: list[RatingFactor] = []
    for candidate in sorted(candidates, key=_measure_generality, reverse=True):
        if wider := [factor for factor in factors if all(map(factor.can_determine, candidate.variables))]:
            wider[-1].components += candidate.components
        else:
            factors.append(candidate)
    order = {(component.model_index, component.name): index for index, component in enumerate(components)}
    return sorted(factors, key=lambda factor: min(order[c.model_index, c.name] for c in factor.components))


def _measure_generality(factor: RatingFactor) -> tuple[int, int, int]:
    return len(factor.columns), sum(v.is_column for v in factor.variables), len(factor.variables)


def _list_variables(node: Node, model_index: int, rows: EvaluationContext) -> Iterator[Variable]:
    is_column = node.kind == "name" or (node.calls(*CODINGS) and node.args[0].kind == "name")
    if not is_column and not node.calls(*MEMBERSHIPS):
        values = rows(node)
        if isinstance(values, pd.Categorical) or np.asarray(values).dtype == bool:
            yield Variable(node, model_index)
            return
    yield from (Variable(Node("name", name)) for name in node.names())


def build_levels(
    factor: RatingFactor,
    policies: pd.DataFrame,
    rows: Sequence[EvaluationContext],
    exposure: np.ndarray,
    label_columns: Sequence[str],
) -> Levels:
    """Every combination of the variables' values. For nested groups and coordinates, those that occur."""
    observed = pd.DataFrame(
        {
            v.name: policies[v.name].array if v.is_column else rows[v.model_index].evaluate_factor(v.node)
            for v in factor.variables
        }
    )
    terms = [component.source for component in factor.components if isinstance(component.source, Term)]
    coded = _list_coded_columns(terms)
    continuous = [name for name, column in observed.items() if name not in coded and _is_continuous(column)]
    is_nested = any(t.grouping and sum(len(n.names()) for n in t.grouping.nodes) > 1 for t in terms)
    shares_columns = sum(len(v.node.names()) for v in factor.variables) > len(factor.columns)
    if len(continuous) < 2 and not (is_nested or shares_columns):
        axes = [_build_axis(v, observed[v.name], policies, terms) for v in factor.variables]
        if prod(len(axis.frame) for axis in axes) <= MAX_CELLS:
            return _cross_axes(axes, exposure)
    for name in label_columns if len(observed.columns) > 1 else ():
        labeled = observed.assign(**{name: convert_to_levels(policies[name])})
        if len(labeled.drop_duplicates()) == labeled[name].nunique():
            observed = labeled[[name, *observed.columns.drop(name, errors="ignore")]]
    codes, first = encode_groups(observed, list(observed.columns))
    if len(first) > (min(MAX_CELLS, len(policies) / MIN_ROWS_PER_LOCATION) if continuous else MAX_CELLS):
        names = format_list(dict.fromkeys(component.name for component in factor.components))
        raise SpecError(
            f"Cannot tabulate {names}: {format_list(factor.columns)} have {len(first):,} combinations in "
            f"{len(policies):,} policies. Band the numbers with cut(), or remove the term."
        )
    frame = policies[factor.columns].iloc[first].reset_index(drop=True)
    return Levels(observed.iloc[first].reset_index(drop=True), frame, codes, np.bincount(codes, exposure))


def _list_coded_columns(terms: Sequence[Term]) -> set[str]:
    """The columns whose values are levels even if they are numbers, such as a postcode in (1|postcode)."""
    nodes = [node for term in terms if term.grouping for node in term.grouping.nodes]
    nodes += [f.node for term in terms for f in term.factors if isinstance(f, Categorical)]
    arguments = (node.args[0] if node.calls(*CODINGS) else node for node in nodes)
    return {node.value for node in arguments if node.kind == "name"}


def _is_continuous(column: pd.Series) -> bool:
    """Whether it is a number whose range is not a short run of integers."""
    if column.dtype.kind not in "iuf":
        return False
    values = column.to_numpy(float)
    return bool(np.ptp(values) >= MAX_VALUES or (values != np.round(values)).any())


class _Axis(NamedTuple):
    """A variable's values, the data columns that give each, and each policy's index among them."""

    labels: pd.Series
    frame: pd.DataFrame
    codes: np.ndarray
    is_interpolated: bool = False


def _build_axis(
    variable: Variable, column: pd.Series, policies: pd.DataFrame, terms: Sequence[Term]
) -> _Axis:
    if column.dtype.kind in "iuf" and variable.name not in _list_coded_columns(terms):
        values = column.to_numpy(float)
        points = (
            _choose_points(values) if _is_continuous(column) else np.arange(values.min(), values.max() + 1)
        )
        labels = pd.Series(points, name=variable.name)
        codes = np.searchsorted((points[1:] + points[:-1]) / 2, values)
        return _Axis(labels, labels.to_frame(), codes, _is_continuous(column))
    codes, first = encode_groups(column.to_frame(), [variable.name])
    labels, frame = column.iloc[first], policies[list(variable.node.names())].iloc[first]
    # A term can have levels without policies, such as the regions of a map.
    indices = [term.index for term in terms if term.index and term.index.nodes == (variable.node,)]
    if variable.is_column and len(indices) == len(terms):
        known = set.intersection(*(set(index.labels) for index in indices))
        levels = dict.fromkeys(
            [*map(format_level, labels), *(name for name in indices[0].labels if name in known)]
        )
        labels = pd.Series(pd.Categorical(list(levels), list(levels)), name=variable.name)
        frame = labels.to_frame()
    return _Axis(labels, frame, codes)


def _choose_points(values: np.ndarray) -> np.ndarray:
    """The values that occur or, if they are many, their quantiles and an even grid for the tails."""
    if len(distinct := np.unique(values)) <= MAX_VALUES:
        return distinct
    step = 10 ** np.floor(np.log10(np.ptp(values) / GRID_POINTS))
    even = np.round(np.linspace(distinct[0], distinct[-1], GRID_POINTS + 1)[1:-1] / step) * step
    quantiles = np.quantile(values, np.linspace(0, 1, GRID_POINTS + 1), method="nearest")
    return np.union1d(quantiles, even.round(max(-int(np.log10(step).round()), 0)))


def _cross_axes(axes: Sequence[_Axis], exposure: np.ndarray) -> Levels:
    shape = [len(axis.frame) for axis in axes]
    grid = list(zip(axes, np.indices(shape).reshape(len(axes), -1), strict=True))
    labels = pd.concat([axis.labels.iloc[index].reset_index(drop=True) for axis, index in grid], axis=1)
    frame = pd.concat([axis.frame.iloc[index].reset_index(drop=True) for axis, index in grid], axis=1)
    codes = np.ravel_multi_index([axis.codes for axis in axes], shape)
    is_interpolated = any(axis.is_interpolated for axis in axes)
    return Levels(labels, frame, codes, np.bincount(codes, exposure, prod(shape)), is_interpolated)
