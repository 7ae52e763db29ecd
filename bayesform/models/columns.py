"""A column of the training rows as levels, whether or not the model uses it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesform.data.columns import coerce_columns
from bayesform.data.levels import convert_to_levels
from bayesform.data.options import ReadOptions
from bayesform.errors import DataError, format_rows
from bayesform.models.definition import ResolvedModel
from bayesform.models.table import require_columns


def get_training_table(model: ResolvedModel, names: Sequence[str]) -> pd.DataFrame:
    """The training rows with these columns. Of a Parquet file, only the columns in use were read."""
    table = model.rows().frame if model.table is None else model.table
    require_columns(table, names)
    for name in names:
        if table[name].isna().to_numpy().all():
            raise DataError(
                f"The fit has no values for '{name}'. Fit from a data frame, which keeps every column."
            )
    return table


def read_training_levels(model: ResolvedModel, name: str) -> pd.Categorical:
    return read_levels(get_training_table(model, [name]), name, model.spec)


def read_levels(table: pd.DataFrame, name: str, options: ReadOptions) -> pd.Categorical:
    require_columns(table, [name])
    levels = convert_to_levels(coerce_columns(table, [name], text=[name], options=options)[name])
    if (is_missing := levels.isna()).any():
        raise DataError(f"'{name}' is missing in {format_rows(table.index[is_missing])}. Fill it in.")
    return levels


def find_distinct_rows(frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The index of each distinct row's first occurrence, and each row's index among the distinct rows."""
    inverse = np.zeros(len(frame), dtype=np.int64)
    for _, column in frame.items():
        codes, values = pd.factorize(column, use_na_sentinel=False)
        inverse = pd.factorize(inverse * len(values) + codes)[0]
    return np.unique(inverse, return_index=True)[1], inverse
