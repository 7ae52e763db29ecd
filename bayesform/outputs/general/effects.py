"""Effects, contrasts and slopes."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field, SkipValidation

from bayesform.data.levels import format_level
from bayesform.errors import SpecError
from bayesform.models.definition import ResolvedModel
from bayesform.outputs.context import OutputContext
from bayesform.outputs.general.differences import STENCIL, choose_steps
from bayesform.outputs.general.draw_tables import expand_categories, mark_probabilities, tabulate_draws
from bayesform.outputs.general.scenarios import Scenarios
from bayesform.outputs.options import (
    AS_BUILTIN,
    Data,
    Integer,
    InYaml,
    Names,
    NewLevels,
    Probability,
    ReadSettings,
    Seed,
    Value,
)
from bayesform.outputs.registry import register_output
from bayesform.outputs.summary import PROBABILITY
from bayesform.outputs.tables import annotate_table
from bayesform.prediction.posterior import DrawsError
from bayesform.spec.output_index import Options

SCALES = {"difference": (np.subtract, 0.0, " - "), "ratio": (np.divide, 1.0, " / ")}
PROBE_DRAWS = 3
SELF_PLAY = "With these values a side of pair() meets itself. Choose its opponent with `at`."

type At = Annotated[Mapping[str, Any] | None, AS_BUILTIN, InYaml(dict[str, Value | list[Value]] | None)]
type Values = Annotated[Sequence[object] | None, SkipValidation, InYaml(list[Value] | None)]
type Points = Annotated[Integer, Field(ge=2, le=100_000)]


def _format_table_name(options: Options) -> str:
    columns = dict.fromkeys([*options.get("by", ()), *(options.get("at") or ())])
    return f"effects of {', '.join(columns) or 'a typical row'}"


@register_output(key="effects", shorthand=("by",), repeatable=True, table_name=_format_table_name)
def effects(
    context: OutputContext,
    by: Names = (),
    *,
    at: At = None,
    average: bool = False,
    data: Data = None,
    points: Points = 50,
    kind: str = "mean",
    groups: bool | Names | None = None,
    new_levels: NewLevels | None = None,
    confirm_new: bool | Names = False,
    seed: Seed | None = None,
    prob: Probability = PROBABILITY,
    read: ReadSettings = None,
) -> pd.DataFrame:
    """The prediction at each value of these columns, per unit of exposure.

    Args:
        by: Columns that take each of their values in turn.
        at: Chosen values, by column.
        average: Average over the rows of `data`, rather than take a typical row.
        data: By default, the rows fitted.
        points: How many values span a numeric column.
        kind: mean, link, score (of an ordinal response), or a parameter of the family.
    """
    scenarios = Scenarios(
        context.posterior,
        by,
        at=at,
        average=average,
        data=data,
        points=points,
        kind=kind,
        groups=groups,
        new_levels=new_levels,
        confirm_new=confirm_new,
        seed=seed,
        read=read,
    )
    table = annotate_table(_summarize_draws(scenarios, scenarios.compute_draws(), prob), scenarios.describe())
    return mark_probabilities(table, scenarios.predictand.is_probability)


@register_output(
    key="contrasts",
    shorthand=("of",),
    repeatable=True,
    table_name=lambda options: f"contrasts of {', '.join(options['of'])}",
)
def contrasts(
    context: OutputContext,
    of: Names,
    values: Values = None,
    *,
    by: Names = (),
    scale: Literal["difference", "ratio"] = "difference",
    pairs: bool = False,
    at: At = None,
    average: bool = False,
    data: Data = None,
    points: Points = 50,
    kind: str = "mean",
    groups: bool | Names | None = None,
    new_levels: NewLevels | None = None,
    confirm_new: bool | Names = False,
    seed: Seed | None = None,
    prob: Probability = PROBABILITY,
    read: ReadSettings = None,
) -> pd.DataFrame:
    """How the prediction differs between the values of a column, per unit of exposure.

    Args:
        of: The column that changes, or several to take in turn.
        values: The values to compare with the first of them. By default, a factor's levels against its
            base, or a number against one unit more.
        by: Columns at each of whose values the contrast is taken.
        scale: Subtract or divide the predictions.
        pairs: Compare every pair of values.
        at: Chosen values, by column.
        average: Average over the rows of `data`, rather than take a typical row.
        data: By default, the rows fitted.
        points: How many values span a numeric column.
        kind: mean, link, score (of an ordinal response), or a parameter of the family.
    """
    if values is not None and len(of) > 1:
        raise SpecError("`values` belong to one column. Name one in `of`, or omit `values`.")
    results = {}
    for name in of:
        scenarios = Scenarios(
            context.posterior,
            by,
            varied=name,
            at=at,
            average=average,
            data=data,
            points=points,
            kind=kind,
            groups=groups,
            new_levels=new_levels,
            confirm_new=confirm_new,
            seed=seed,
            read=read,
        )
        results[name] = _compute_contrasts(scenarios, name, values, scale, pairs, prob)
    return _stack_terms(results)


@register_output(
    key="slopes",
    shorthand=("of",),
    repeatable=True,
    table_name=lambda options: f"slope of {', '.join(options['of'])}",
)
def slopes(
    context: OutputContext,
    of: Names,
    *,
    by: Names = (),
    at: At = None,
    average: bool = False,
    data: Data = None,
    points: Points = 50,
    kind: str = "mean",
    groups: bool | Names | None = None,
    new_levels: NewLevels | None = None,
    confirm_new: bool | Names = False,
    seed: Seed | None = None,
    prob: Probability = PROBABILITY,
    read: ReadSettings = None,
) -> pd.DataFrame:
    """The prediction's derivative with respect to a numeric column. Jumps, as in I(x >= 40), add nothing.

    Args:
        of: The column that changes, or several to take in turn.
        by: Columns at each of whose values the slope is taken.
        at: Chosen values, by column.
        average: Average over the rows of `data`, rather than take a typical row.
        data: By default, the rows fitted.
        points: How many values span a numeric column.
        kind: mean, link, score (of an ordinal response), or a parameter of the family.
    """
    results = {}
    for name in of:
        scenarios = Scenarios(
            context.posterior,
            by,
            varied=name,
            at=at,
            average=average,
            data=data,
            points=points,
            kind=kind,
            groups=groups,
            new_levels=new_levels,
            confirm_new=confirm_new,
            seed=seed,
            read=read,
        )
        results[name] = (
            _summarize_draws(scenarios, _compute_slopes(scenarios, name), prob, 0.0),
            scenarios.describe(),
        )
    return _stack_terms(results)


def _stack_terms(results: dict[str, tuple[pd.DataFrame, str]]) -> pd.DataFrame:
    """`results` has each column's table and note."""
    if not results:
        raise SpecError("`of` is empty. Name a predictor.")
    if len(results) == 1:
        return annotate_table(*next(iter(results.values())))
    stacked = pd.concat([table for table, _ in results.values()], ignore_index=True)
    terms = [name for name, (table, _) in results.items() for _ in range(len(table))]
    stacked.insert(0, "term", terms)
    return annotate_table(stacked, " ".join(f"For {name}: {note}" for name, (_, note) in results.items()))


def _summarize_draws(
    scenarios: Scenarios, draws: np.ndarray, prob: float, null_value: float | None = None
) -> pd.DataFrame:
    """A row for each combination, and for each category of the response if it has them."""
    if np.isnan(draws).all():
        raise SpecError(SELF_PLAY)
    grid, draws = expand_categories(scenarios.grid, draws, scenarios.predictand)
    is_defined = ~np.isnan(draws).all(axis=1)
    grid = grid.rename(
        columns={name: f"`{name}`" for name in ["contrast", *["term"] * (null_value is not None)]}
    )
    return tabulate_draws(grid[is_defined], draws[is_defined], prob, null_value=null_value)


def _compute_contrasts(
    scenarios: Scenarios, name: str, values: Values, scale: str, pairs: bool, prob: float
) -> tuple[pd.DataFrame, str]:
    combine, null_value, symbol = SCALES[scale]
    if values is None and not (scenarios.is_factor(name) or scenarios.is_binary(name)):
        shifted = scenarios.compute_draws(lambda frame: [(frame.assign(**{name: frame[name] + 1}), 1.0)])
        arms, note = [(name, scenarios.compute_draws()), (f"({name} + 1)", shifted)], scenarios.describe()
    else:
        levels = scenarios.list_values(name, values)
        if len(levels) < 2 or name in scenarios.grid.columns:
            raise SpecError(f"A contrast needs two or more `values` of '{name}', and not in `by` or `at`.")
        if values is None:
            levels.sort(key=lambda value: format_level(value) not in _list_base_levels(scenarios.model, name))
        arms = [(format_level(value), _compute_draws_at(scenarios, name, value)) for value in levels]
        note = scenarios.describe(omit=name)
    if len(arms := [arm for arm in arms if not np.isnan(arm[1]).all()]) < 2:
        raise SpecError(SELF_PLAY)
    tables = []
    comparisons = combinations(arms, 2) if pairs else ((arms[0], arm) for arm in arms[1:])
    for (base_label, base), (label, draws) in comparisons:
        if scale == "ratio" and (base <= 0).any():
            raise DrawsError(f"A ratio needs positive predictions, but some at {base_label} are not.")
        tables.append(_summarize_draws(scenarios, combine(draws, base), prob, null_value))
        tables[-1].insert(0, "contrast", label + symbol + base_label)
    return pd.concat(tables, ignore_index=True), note


def _compute_draws_at(scenarios: Scenarios, name: str, value: Value) -> np.ndarray:
    return scenarios.compute_draws(lambda frame: [(frame.assign(**{name: value}), 1.0)])


def _list_base_levels(model: ResolvedModel, name: str) -> list[str]:
    factors = (f for term in model.terms for f in term.categorical_factors)
    return [f.levels[f.base] for f in factors if f.node.names() == (name,) and f.contrast == "treatment"]


def _compute_slopes(scenarios: Scenarios, name: str) -> np.ndarray:
    if scenarios.is_factor(name):
        raise SpecError(f"'{name}' is a factor, so it has no slope. Use contrasts.")
    column = scenarios.get_training_column(name)
    probe = scenarios.predictand.thin(PROBE_DRAWS)

    def build_differences(frame: pd.DataFrame) -> list[tuple[pd.DataFrame, np.ndarray]]:
        frame = probe.rows(frame, {"na": None}).frame

        def predict_at(indices: np.ndarray, values: np.ndarray) -> np.ndarray:
            rows = probe.model.rows(frame.iloc[indices].assign(**{name: values}))
            return np.concatenate([part.reshape(len(part), -1) for _, part in probe.chunks(rows, np.asarray)])

        x = frame[name].to_numpy(dtype=float)
        step = choose_steps(predict_at, x, (float(column.min()), float(column.max())))
        return [
            (frame.assign(**{name: x + count * step}), weight / step) for count, weight in STENCIL.items()
        ]

    return scenarios.compute_draws(build_differences)
