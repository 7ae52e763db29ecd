"""Labeled draws as a result table: their summary, or the draws themselves."""

from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from bayesform.models.columns import find_distinct_rows
from bayesform.models.definition import ResolvedModel
from bayesform.outputs.options import Integer
from bayesform.outputs.summary import ESTIMATES, compute_estimates
from bayesform.outputs.tables import PROBABILITY_COLUMNS
from bayesform.prediction.api import Predictand
from bayesform.prediction.posterior import Posterior
from bayesform.spec.output_index import Options
from bayesform.terms.context import EvaluationContext

type MaxDraws = Annotated[Integer, Field(ge=2)] | None


def returns_draws(options: Options) -> bool:
    """For `per_row`: a report omits a table of draws."""
    return bool(options.get("return_draws"))


def limit_draws(posterior: Posterior, max_draws: int | None, affordable: float, min_draws: int) -> Posterior:
    """Thinned to the user's `max_draws`, or else to the `affordable` count but not below `min_draws`."""
    count = max_draws or max(int(affordable), min_draws)
    return posterior if count >= posterior.sample_count else posterior.thin_draws(count)


def describe_thinning(thinned: Posterior, posterior: Posterior) -> str:
    if thinned is posterior:
        return ""
    return f" From {thinned.sample_count:,} of the {posterior.sample_count:,} draws."


def expand_categories(
    labels: pd.DataFrame, draws: np.ndarray, predictand: Predictand
) -> tuple[pd.DataFrame, np.ndarray]:
    """Rows x samples x categories as a row for each category, which a further column of `labels` names."""
    if not (categories := predictand.categories):
        return labels, draws
    labels = labels.iloc[np.arange(len(labels)).repeat(len(categories))].reset_index(drop=True)
    labels[predictand.model.response.name] = np.resize(categories, len(labels))
    return labels, np.moveaxis(draws, 2, 1).reshape(len(labels), -1)


def tabulate_draws(
    labels: pd.DataFrame | pd.Index,
    draws: np.ndarray,
    prob: float,
    return_draws: bool = False,
    *,
    null_value: float | None = None,
) -> pd.DataFrame:
    """`draws` is rows x samples. `null_value` adds `p_increase`, the probability of exceeding it."""
    if return_draws:
        return label_draws(labels, draws)
    table = pd.DataFrame(compute_estimates(draws, prob), columns=list(ESTIMATES))
    if null_value is not None:
        table["p_increase"] = (draws > null_value).mean(axis=1)
    return label_estimates(labels, table)


def mark_probabilities(table: pd.DataFrame, is_probability: bool) -> pd.DataFrame:
    """A report prints these estimates as percentages."""
    if is_probability and "mean" in table.columns and table["upper"].max() <= 1:
        table.attrs[PROBABILITY_COLUMNS] = ["mean"]
    return table


def label_estimates(labels: pd.DataFrame | pd.Index, table: pd.DataFrame) -> pd.DataFrame:
    if isinstance(labels, pd.Index):
        return table.set_axis(labels)
    labels = labels.rename(columns={name: f"`{name}`" for name in table.columns})
    return pd.concat([labels.reset_index(drop=True), table], axis=1)


def label_draws(labels: pd.DataFrame | pd.Index, draws: np.ndarray) -> pd.DataFrame:
    """The labels become the index, so that the values are the draws alone."""
    if isinstance(labels, pd.DataFrame):
        labels = (
            labels.set_index(list(labels.columns)).index if labels.shape[1] else pd.RangeIndex(len(labels))
        )
    return pd.DataFrame(draws, labels, pd.RangeIndex(draws.shape[1], name="draw"), copy=False)


def merge_training_rows(model: ResolvedModel) -> tuple[EvaluationContext, np.ndarray]:
    """The training rows that differ in a predictor or the response, and each row's index among them."""
    frame = model.rows().frame
    first, inverse = (np.arange(len(frame)),) * 2 if model.functions else find_distinct_rows(frame)
    return model.rows(frame.iloc[first]), inverse
