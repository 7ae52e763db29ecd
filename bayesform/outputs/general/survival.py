"""Survival curves, hazards, medians and restricted means."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, FiniteFloat

from bayesform.data.files import read_table
from bayesform.distributions.bound import BoundDistribution
from bayesform.errors import SpecError
from bayesform.models.columns import get_training_table
from bayesform.models.definition import ResolvedModel
from bayesform.outputs.context import OutputContext
from bayesform.outputs.general.draw_tables import (
    MaxDraws,
    describe_thinning,
    label_draws,
    label_estimates,
    limit_draws,
    mark_probabilities,
    tabulate_draws,
)
from bayesform.outputs.general.subgroups import split_rows
from bayesform.outputs.general.survival_functions import SurvivalKind, evaluate_mixture, evaluate_rows
from bayesform.outputs.options import (
    Columns,
    Names,
    NewLevels,
    NewRows,
    Probability,
    ReadSettings,
    Seed,
    convert_to_list,
)
from bayesform.outputs.registry import register_output
from bayesform.outputs.summary import ESTIMATES, PROBABILITY, compute_estimates
from bayesform.outputs.tables import annotate_table
from bayesform.prediction.api import Predictand
from bayesform.prediction.new_rows import get_read_options
from bayesform.prediction.response import Parameters
from bayesform.spec.output_index import Options
from bayesform.terms.context import EvaluationContext
from bayesform.utils import limits

DEFAULT_TIME_COUNT = 11
MAX_VALUES = 5_000_000
MIN_DRAWS = 400
MAX_MIXTURE_ROWS = 500
# In evaluations of the survival function.
COSTS = {"median": 10, "restricted_mean": 20, "hazard": 2}
QUADRATURE_COST = 5
DESCRIPTIONS = {
    "survival": "The probability that {} exceeds each time",
    "hazard": "The hazard of {}",
    "cumulative_hazard": "The cumulative hazard of {}",
    "median": "The median of {}",
    "restricted_mean": "The mean of {}, restricted to each time",
}

type Time = Annotated[FiniteFloat, Field(ge=0)]
type Times = Annotated[
    Sequence[Time], BeforeValidator(convert_to_list, json_schema_input_type=list[Time] | Time)
]


def _format_table_name(options: Options) -> str:
    noun = {"median": "median survival"}.get(kind := options.get("kind", "survival"), kind.replace("_", " "))
    return f"{noun} by {', '.join(options['by'])}" if options.get("by") else noun


def _is_per_row(options: Options) -> bool:
    is_averaged = options.get("by") or options.get("average") or not options.get("data")
    return bool(options.get("return_draws") or options.get("average") is False or not is_averaged)


@register_output(
    key="survival", shorthand=("by",), repeatable=True, table_name=_format_table_name, per_row=_is_per_row
)
def predict_survival(
    context: OutputContext,
    rows: NewRows = None,
    times: Times = (),
    *,
    kind: SurvivalKind = "survival",
    by: Columns = (),
    average: bool | None = None,
    groups: bool | Names = True,
    new_levels: NewLevels = "error",
    confirm_new: bool | Names = False,
    seed: Seed | None = None,
    prob: Probability = PROBABILITY,
    max_draws: MaxDraws = None,
    return_draws: bool = False,
    read: ReadSettings = None,
) -> pd.DataFrame:
    """The survival function, hazard, median or restricted mean, for each row or for groups of rows.

    Args:
        rows: A frame or file. By default, the rows fitted.
        times: By default they span the fitted times, and a restricted mean takes the last.
        kind: survival, hazard, cumulative_hazard, median or restricted_mean.
        by: Columns for each of whose combinations the rows' survival curves are averaged.
        average: Average the rows' curves. By default, true if there is a `by` or there are no `rows`.
    """
    model = context.model
    if by and average is False:
        raise SpecError("`by` averages the rows of each group. Omit it, or omit average=False.")
    grid = choose_times(model, kind, times)
    is_averaged = bool(by) or (rows is None if average is None else average)
    posterior = limit_draws(context.posterior, max_draws, context.posterior.sample_count, 0)
    predictand = Predictand(
        posterior, kind="response", groups=groups, new_levels=new_levels, confirm_new=confirm_new, seed=seed
    )
    options = get_read_options(model, read)
    if rows is None:
        table = get_training_table(model, by)
    else:
        text = {*model.text_columns, *(set(by) - set(predictand.columns))}
        table = read_table(rows, options, used=[*predictand.columns, *by], text=text)
    requested = predictand.rows(None if rows is None else table, read)
    if not len(requested):
        raise SpecError("`rows` is empty. Pass some, or omit it for the rows fitted.")
    note = DESCRIPTIONS[kind].format(model.response.name)
    if not is_averaged:
        labels = _cross_times(pd.DataFrame({"row": requested.frame.index.to_flat_index()}), grid, kind)
        result = _tabulate_rows(predictand, requested, labels, kind, grid, prob, return_draws)
        return annotate_table(result, f"{note}.{describe_thinning(posterior, context.posterior)}")
    labels, codes = split_rows(table, by, options)
    weights = model.training_data.weights if rows is None else np.ones(len(requested))
    mixtures = list(_iterate_mixtures(predictand, requested, codes, weights))
    cost = sum(len(each) for each, _ in mixtures) * COSTS.get(kind, 1) * len(grid)
    if kind == "restricted_mean" and model.family.distribution.tail_moment is None:
        cost *= QUADRATURE_COST
    posterior = limit_draws(context.posterior, max_draws, MAX_VALUES / cost, MIN_DRAWS)
    predictand = predictand.thin(posterior.sample_count)
    limits.check_memory(
        len(labels) * len(grid) * posterior.sample_count, "These curves", "Use fewer `times`."
    )
    draws = np.vstack([_evaluate_group(predictand, *mixture, kind, grid) for mixture in mixtures])
    note += f", from the average curve of the {'fitted' if rows is None else 'given'} rows"
    note += f"{' in each group' * bool(by)}.{describe_thinning(posterior, context.posterior)}"
    result = tabulate_draws(_cross_times(labels, grid, kind), draws, prob, return_draws)
    return mark_probabilities(annotate_table(result, note), kind == "survival")


def choose_times(model: ResolvedModel, kind: SurvivalKind, times: Sequence[float]) -> np.ndarray:
    family = model.family
    if not family.can_censor or family.support.has_trials:
        raise SpecError(
            f"Survival needs a family for times, such as weibull, lognormal or gamma, not {family.name}."
        )
    if model.response.constrained:
        raise SpecError(
            "Survival does not apply the bounds of constrained(). For late entry use truncated()."
        )
    if kind == "median":
        if times:
            raise SpecError('kind="median" takes no `times`. Omit them.')
        return np.zeros(1)
    if times:
        if kind == "hazard" and family.support.is_discrete and any(time % 1 for time in times):
            raise SpecError(f"The {family.name} family has a hazard only at whole `times`.")
        return np.array(times, dtype=float)
    last = find_last_time(model)
    grid = np.array([last]) if kind == "restricted_mean" else np.linspace(0, last, DEFAULT_TIME_COUNT)[1:]
    return np.unique(np.round(grid)) if family.support.is_discrete else grid


def find_last_time(model: ResolvedModel) -> float:
    if (last := float(model.training_data.response_data.y.max())) <= 0:
        raise SpecError(f"Survival needs positive times, but '{model.response.name}' has none.")
    return last


def _cross_times(labels: pd.DataFrame, times: np.ndarray, kind: SurvivalKind) -> pd.DataFrame:
    if kind == "median":
        return labels
    repeated = labels.iloc[np.arange(len(labels)).repeat(len(times))].rename(columns={"time": "`time`"})
    return repeated.assign(time=np.tile(times, len(labels)))


def _tabulate_rows(
    predictand: Predictand,
    rows: EvaluationContext,
    labels: pd.DataFrame,
    kind: SurvivalKind,
    times: np.ndarray,
    prob: float,
    return_draws: bool,
) -> pd.DataFrame:
    distinct, inverse = predictand.merge_rows(rows, for_parameters=True)
    width = predictand.posterior.sample_count if return_draws else len(ESTIMATES)
    limits.check_memory(2 * len(labels) * width, "These curves", "Use fewer `rows` or `times`.")

    def reduce_chunk(_: slice, parameters: Parameters) -> np.ndarray:
        bound = BoundDistribution(predictand.model.family.distribution, parameters)
        with np.errstate(all="ignore"):
            draws = (evaluate_rows(bound, kind, np.asarray(time)) for time in times)
            return np.stack([each if return_draws else compute_estimates(each, prob) for each in draws], 1)

    values = np.concatenate([part for _, part in predictand.map_parameters(distinct, reduce_chunk)])
    values = values[inverse].reshape(len(labels), width)
    if return_draws:
        return label_draws(labels, values)
    return label_estimates(labels, pd.DataFrame(values, columns=list(ESTIMATES)))


def _iterate_mixtures(
    predictand: Predictand, rows: EvaluationContext, codes: np.ndarray, weights: np.ndarray
) -> Iterator[tuple[EvaluationContext, np.ndarray]]:
    """Each group's distinct rows, with weights that sum to 1."""
    model = predictand.model
    for indices in np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1]):
        distinct, inverse = predictand.merge_rows(model.rows(rows.frame.iloc[indices]), for_parameters=True)
        totals = np.bincount(inverse, weights[indices])
        if not totals.any():
            raise SpecError("Every row in one group of `by` has a weight of zero. Use other columns.")
        if len(distinct) > MAX_MIXTURE_ROWS and len(model.predictors) == 1 and not model.functions:
            # Rows differ through one predictor alone, so its quantiles can stand for them.
            parts = predictand.thin(16).map_parameters(distinct, lambda _, p: p[model.family.parent].mean(1))
            order = np.argsort(np.concatenate([part for _, part in parts]))
            targets = (np.arange(MAX_MIXTURE_ROWS) + 0.5) / MAX_MIXTURE_ROWS * totals.sum()
            chosen = order[np.searchsorted(np.cumsum(totals[order]), targets)]
            distinct, totals = model.rows(distinct.frame.iloc[chosen]), np.ones(MAX_MIXTURE_ROWS)
        yield distinct, totals / totals.sum()


def _evaluate_group(
    predictand: Predictand,
    rows: EvaluationContext,
    weights: np.ndarray,
    kind: SurvivalKind,
    times: np.ndarray,
) -> np.ndarray:
    """Times x samples."""
    count, family = predictand.posterior.sample_count, predictand.model.family
    limits.check_memory(10 * len(rows) * count, "The average curve", "Lower `max_draws`.")
    parts = [part for _, part in predictand.map_parameters(rows, lambda _, parameters: parameters)]
    parameters = {
        name: np.concatenate([part[name] for part in parts]) if value.ndim == 2 else value
        for name, value in parts[0].items()
    }
    bound = BoundDistribution(family.distribution, parameters)
    with np.errstate(all="ignore"):
        return np.array([evaluate_mixture(bound, weights, kind, np.asarray(time)) for time in times])
