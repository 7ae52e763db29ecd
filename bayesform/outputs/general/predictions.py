"""Predictions as a table or as labeled draws."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field

from bayesform.data.files import read_table
from bayesform.models.columns import get_training_table
from bayesform.models.definition import ResolvedModel
from bayesform.models.idata import ROW_DIMENSION, build_dataset, build_parameter_dataset
from bayesform.models.table import require_columns
from bayesform.outputs.context import OutputContext
from bayesform.outputs.options import (
    Data,
    Integer,
    Names,
    NewLevels,
    NewRows,
    Probability,
    ReadSettings,
    Seed,
)
from bayesform.outputs.registry import register_output
from bayesform.outputs.summary import ESTIMATES, PROBABILITY, compute_estimates
from bayesform.prediction.api import Predictand
from bayesform.prediction.imputation import split_pooled_posterior
from bayesform.prediction.likelihood import RowLikelihood, read_observed_rows
from bayesform.prediction.new_rows import get_read_options
from bayesform.prediction.population import Population
from bayesform.prediction.posterior import Posterior
from bayesform.prediction.prior import sample_prior
from bayesform.utils import limits

if TYPE_CHECKING:
    import xarray as xr


PRIOR_DRAWS = 4000

type DrawCount = Annotated[Integer, Field(ge=2)]


@register_output(key="predictions", shorthand=("data",), per_row=True)
def predict(
    context: OutputContext,
    new: NewRows = None,
    *,
    kind: str = "mean",
    new_levels: NewLevels = "error",
    confirm_new: bool | Names = False,
    groups: bool | Names = True,
    seed: Seed | None = None,
    prob: Probability = PROBABILITY,
    keep: Names = (),
    read: ReadSettings = None,
) -> pd.DataFrame:
    """The prediction's mean, sd and interval for each row. For categories, `["mean"]` has the probabilities.

    Args:
        new: A frame or file. By default, the rows fitted.
        kind: mean (E[y]), link, response (a new observation), score (if ordinal), or a family parameter.
        keep: Columns to copy beside the predictions, such as an ID.
    """
    return _summarize_predictions(
        Predictand(
            context.posterior,
            kind=kind,
            new_levels=new_levels,
            confirm_new=confirm_new,
            groups=groups,
            seed=seed,
        ),
        new,
        prob,
        keep,
        read or {},
    )


@register_output()
def predict_draws(
    context: OutputContext,
    new: Data = None,
    *,
    kind: str = "mean",
    new_levels: NewLevels = "error",
    confirm_new: bool | Names = False,
    groups: bool | Names = True,
    seed: Seed | None = None,
    read: ReadSettings = None,
) -> xr.DataArray:
    """The draws that `predict` summarizes, as chain x draw x row."""
    return _compute_labeled_draws(
        Predictand(
            context.posterior,
            kind=kind,
            new_levels=new_levels,
            confirm_new=confirm_new,
            groups=groups,
            seed=seed,
        ),
        new,
        read,
    )


@register_output(key="prior_predictions", owner="model", shorthand=("data",), per_row=True)
def prior_predict(
    context: OutputContext,
    new: NewRows = None,
    *,
    draws: DrawCount = PRIOR_DRAWS,
    kind: str = "mean",
    new_levels: NewLevels = "error",
    confirm_new: bool | Names = False,
    groups: bool | Names = True,
    seed: Seed | None = None,
    prob: Probability = PROBABILITY,
    keep: Names = (),
    read: ReadSettings = None,
) -> pd.DataFrame:
    """Predictions from the priors alone. The options are those of `Fit.predict`.

    Args:
        new: A frame or file. By default, the training rows.
        draws: The number of prior draws.
        kind: mean (E[y]), link, response (a new observation), score (if ordinal), or a family parameter.
        keep: Columns to copy beside the predictions, such as an ID.
    """
    return _summarize_predictions(
        Predictand(
            _sample_prior(context, draws, seed),
            kind=kind,
            new_levels=new_levels,
            confirm_new=confirm_new,
            groups=groups,
            seed=seed,
        ),
        new,
        prob,
        keep,
        read or {},
    )


@register_output(owner="model")
def prior_predict_draws(
    context: OutputContext,
    new: Data = None,
    *,
    draws: DrawCount = PRIOR_DRAWS,
    kind: str = "mean",
    new_levels: NewLevels = "error",
    confirm_new: bool | Names = False,
    groups: bool | Names = True,
    seed: Seed | None = None,
    read: ReadSettings = None,
) -> xr.DataArray:
    """`Fit.predict_draws` from the priors alone. Pass `kind="response"` for prior predictive data."""
    return _compute_labeled_draws(
        Predictand(
            _sample_prior(context, draws, seed),
            kind=kind,
            new_levels=new_levels,
            confirm_new=confirm_new,
            groups=groups,
            seed=seed,
        ),
        new,
        read,
    )


@register_output(owner="model")
def prior_draws(
    context: OutputContext, draws: Annotated[Integer, Field(ge=1)] = PRIOR_DRAWS, seed: Seed | None = None
) -> xr.Dataset:
    """Independent draws of every parameter from its prior."""
    return build_parameter_dataset(context.model, _sample_prior(context, draws, seed).draws)


def _sample_prior(context: OutputContext, draws: int, seed: int | None) -> Posterior:
    return sample_prior(
        context.model, 2 if context.is_dry_run else draws, context.posterior.resolve_seed(seed)
    )


def _summarize_predictions(
    predictand: Predictand, data: Data, prob: float, keep: Names, read: Mapping[str, Any]
) -> pd.DataFrame:
    """ESTIMATES for each row, after the data's `keep` columns. Categories are a second column level."""
    model = predictand.model
    rows = predictand.rows(data, read)
    copied = _read_copied_columns(model, data, keep, read, rows.frame.index)
    are_codes = _predicts_category_codes(predictand)
    categories = model.response.levels if are_codes else predictand.categories

    def summarize_draws(values: np.ndarray) -> np.ndarray:
        if not categories:
            return compute_estimates(values, prob)
        values = values[..., None] == np.arange(len(categories)) if are_codes else values
        return np.stack([compute_estimates(values[..., at], prob) for at in range(len(categories))], axis=-1)

    columns = pd.Index(ESTIMATES)
    if categories:
        columns = pd.MultiIndex.from_product([ESTIMATES, categories], names=[None, model.response.name])
    values = predictand.reduce_rows(rows, summarize_draws).reshape(len(rows), len(columns))
    table = pd.DataFrame(values, rows.frame.index, columns)
    for position, (name, cells) in enumerate(copied.items()):
        table.insert(position, f"`{name}`" if name in ESTIMATES else name, cells)
    return table


def _read_copied_columns(
    model: ResolvedModel, data: Data, names: Sequence[str], read: Mapping[str, Any], index: pd.Index
) -> dict[str, Any]:
    if not names:
        return {}
    if data is None:
        table = get_training_table(model, names)
    else:
        table = read_table(data, get_read_options(model, read), used=names, text=names)
    require_columns(table, names)
    # A match gives a row for each side.
    return {name: table[name].repeat(len(index) // max(len(table), 1)).array for name in names}


def _compute_labeled_draws(predictand: Predictand, data: Data, read: ReadSettings) -> xr.DataArray:
    rows = predictand.rows(data, read)
    name = predictand.model.response.name if predictand.kind == "response" else predictand.kind
    return label_predictions(predictand, name, rows.frame.index, predictand.draws(rows))


def label_predictions(predictand: Predictand, name: str, index: pd.Index, values: np.ndarray) -> xr.DataArray:
    """`values` as chain x draw x row [x category]. Category codes get their `levels` as an attribute."""
    draws = _label_draws(predictand.posterior, name, index, values, predictand.categories)
    if _predicts_category_codes(predictand):
        return draws.assign_attrs(levels=list(predictand.model.response.levels))
    return draws


def _predicts_category_codes(predictand: Predictand) -> bool:
    has_categories = predictand.model.family.has_categories
    return has_categories and predictand.kind == "response" and not predictand.categories


@register_output()
def log_likelihood(
    context: OutputContext,
    new: Data = None,
    *,
    new_levels: NewLevels = "error",
    confirm_new: bool | Names = False,
    seed: Seed | None = None,
    read: ReadSettings = None,
) -> xr.DataArray:
    """Each row's log-likelihood under each draw, with its weight, censoring and truncation."""
    posterior = context.posterior
    rows = read_observed_rows(posterior.model, new, read)
    limits.check_memory(
        len(rows) * posterior.sample_count, "The log-likelihood", "loo() does not hold it all."
    )
    values = np.empty((len(rows), posterior.sample_count))
    # In a pooled fit, each chain is evaluated on its own imputed data set.
    parts = split_pooled_posterior(posterior) if new is None else [posterior]
    for each, columns in zip(parts, np.hsplit(values, len(parts)), strict=True):
        population = Population(each, new_levels, confirm_new, seed)
        likelihood = RowLikelihood(each, rows if each is posterior else each.model.rows(), population)
        for chunk, part in likelihood.iterate_weighted():
            columns[chunk] = part
    name = "_".join(likelihood.response.name for likelihood in posterior.model.likelihoods)
    return _label_draws(posterior, name, rows.frame.index, values)


def _label_draws(
    posterior: Posterior, name: str, index: pd.Index, values: np.ndarray, categories: tuple[str, ...] = ()
) -> xr.DataArray:
    """Rows x samples [x categories] as chain x draw x row [x category]."""
    coords: dict[str, object] = {ROW_DIMENSION: index.to_flat_index().to_numpy()}
    if categories:
        coords[f"{posterior.model.response.name}_dim"] = list(categories)
    shaped = np.moveaxis(values.reshape(len(values), *posterior.shape, *values.shape[2:]), 0, 2)
    (variable,) = build_dataset({name: (tuple(coords), shaped)}, coords).data_vars.values()
    return variable
