"""Rows split by the levels of some columns."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesform.data.options import ReadOptions
from bayesform.models.columns import find_distinct_rows, read_levels


def split_rows(
    table: pd.DataFrame, by: Sequence[str], options: ReadOptions
) -> tuple[pd.DataFrame, np.ndarray]:
    """The combinations of `by` that occur, in the order of their levels, and each row's index among them."""
    if not by:
        return pd.DataFrame(index=range(1)), np.zeros(len(table), dtype=np.int64)
    levels = pd.DataFrame({name: read_levels(table, name, options) for name in by})
    first, inverse = find_distinct_rows(levels)
    labels = levels.iloc[first].reset_index(drop=True).sort_values(list(levels.columns))
    return labels.astype(str).reset_index(drop=True), np.argsort(labels.index)[inverse]
