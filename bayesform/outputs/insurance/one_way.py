"""Actual against expected totals, by one rating factor at a time."""

from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from bayesform.data.levels import convert_to_levels
from bayesform.outputs.bands import assign_bands
from bayesform.outputs.context import OutputContext
from bayesform.outputs.insurance.experience import Experience, Premium
from bayesform.outputs.insurance.pairing import LevelOptions
from bayesform.outputs.insurance.portfolio import list_factor_columns
from bayesform.outputs.options import (
    Column,
    Columns,
    Data,
    Integer,
    Names,
    NewLevels,
    OptionalFit,
    Probability,
    ReadSettings,
)
from bayesform.outputs.registry import register_output
from bayesform.outputs.summary import PROBABILITY
from bayesform.outputs.tables import annotate_table

type Bins = Annotated[Integer, Field(ge=2, le=1000)]


@register_output(key="actual_vs_expected", shorthand=("by",), uses_holdout=True)
def actual_vs_expected(
    context: OutputContext,
    by: Columns = (),
    data: Data = None,
    *,
    severity: OptionalFit = None,
    cost: Column = None,
    bins: Bins = 10,
    new_levels: NewLevels = "error",
    confirm_new: bool | Names = False,
    prob: Probability = PROBABILITY,
    read: ReadSettings = None,
) -> pd.DataFrame:
    """Actual and expected totals for each level of some columns.

    If the model is right, the actual falls between `lower` and `upper`.

    Args:
        by: Columns to split by, one at a time. By default, the model's factors.
        data: By default the holdout, or else the policies fitted.
        severity: A severity model, to validate frequency times severity.
        cost: The column of a policy's total cost, if the severity's response does not give it.
        bins: The number of bands for a numeric column.
    """
    premium = Premium(context, severity)
    by = list(
        dict.fromkeys(by or (name for fit in premium if fit for name in list_factor_columns(fit.model)))
    )
    experience = Experience(premium, data, LevelOptions(new_levels, confirm_new), read, columns=by, cost=cost)
    splits, labels = [], []
    for name in by:
        is_factor = name in premium.text_columns
        codes, levels = _split_column(experience.rows.frame[name], experience.exposure, bins, is_factor)
        splits.append(codes)
        labels += [(name, level) for level in levels]
    table = experience.build_table([*splits, np.zeros(len(experience.rows), dtype=int)], prob)
    index = pd.MultiIndex.from_tuples([*labels, ("(total)", "all")], names=["factor", "level"])
    return annotate_table(table.set_axis(index), experience.note)


def _split_column(
    column: pd.Series, exposure: np.ndarray, bins: int, is_factor: bool
) -> tuple[np.ndarray, list[str]]:
    known = column.notna().to_numpy()
    if is_factor or column.dtype.kind not in "iuf" or column.nunique() <= bins:
        levels = convert_to_levels(column)
        codes, labels = levels.codes.astype(int), list(levels.categories)
    else:
        codes = np.zeros(len(column), dtype=int)
        codes[known] = assign_bands(column.to_numpy()[known], exposure[known], bins)
        ends = column[known].groupby(codes[known]).agg(["min", "max"])
        labels = [f"{low:g}" + f" to {high:g}" * (low < high) for low, high in ends.itertuples(index=False)]
    return np.where(known, codes, len(labels)), labels + ["(missing)"] * (not known.all())
