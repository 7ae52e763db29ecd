"""A result table as lines for a terminal or notebook."""

import pandas as pd

from bayesform.outputs.tables import format_heading, get_note
from bayesform.results.display import Section
from bayesform.utils.writing import move_index_to_columns

PRINTED_ROWS = 30


def build_table_sections(name: str, table: pd.DataFrame) -> list[Section]:
    flat = move_index_to_columns(table.head(PRINTED_ROWS))
    title = format_heading(name)
    title += f" (the first {len(flat)} of {len(table):,} rows)" * (len(table) > len(flat))
    # An empty corner has the numbers aligned on the right.
    header = (
        ["", *map(str, flat.columns[1:])] if flat.shape[1] > table.shape[1] else list(map(str, flat.columns))
    )
    columns = [_format_column(column) for _, column in flat.items()]
    return [title, [header, *zip(*columns, strict=True)], get_note(table)]


def _format_column(column: pd.Series) -> list[str]:
    """Counts and sums such as exposure lose their decimals; a column of certainties keeps them."""
    if column.dtype.kind == "f" and (column % 1 == 0).all() and column.abs().between(2, 1e15).any():
        return [f"{value:,.0f}" for value in column]
    return list(map(_format_cell, column))


def _format_cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    if pd.isna(value):
        return ""
    if 1000 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:.3f}" if 0.0005 <= abs(value) < 1000 or not value else f"{value:.2g}"
