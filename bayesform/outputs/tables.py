"""Result tables that state their conditions, and flat tables for files."""

from html import escape
from textwrap import fill

import pandas as pd

NOTE = "note"
# The key of `DataFrame.attrs` that lists the columns that a report prints as percentages.
PROBABILITY_COLUMNS = "probability_columns"
HEADINGS = {
    "prior_posterior": "prior against posterior", "icc": "intraclass correlation (ICC)",
    "loo": "leave-one-out cross-validation", "kfold": "k-fold cross-validation",
}  # fmt: skip


class AnnotatedTable(pd.DataFrame):
    """A data frame that prints `attrs["note"]` under its rows."""

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n{fill(get_note(self), 100)}"

    def _repr_html_(self) -> str | None:
        html = super()._repr_html_()  # type: ignore[misc]
        return html and f"{html}<p>{escape(get_note(self))}</p>"


def annotate_table(table: pd.DataFrame, note: str) -> pd.DataFrame:
    """`note` says what was held, averaged over or conditioned on. Runs and reports show it too."""
    annotated = AnnotatedTable(table)
    annotated.attrs[NOTE] = note
    return annotated


def format_heading(name: str) -> str:
    """A key as words. A phrase may hold a column's name, whose underscores stay."""
    words = name if " " in name else HEADINGS.get(name, name.replace("_", " "))
    return words[:1].upper() + words[1:]


def get_note(table: pd.DataFrame) -> str:
    return str(table.attrs.get(NOTE, ""))


def move_note_to_column(table: pd.DataFrame) -> pd.DataFrame:
    """For a file, or for stacking tables whose notes differ."""
    if not (note := get_note(table)):
        return table
    extended = table.assign(**{f"`{NOTE}`" if NOTE in table.columns else NOTE: note})
    extended.attrs = {}
    return extended


def flatten_columns(table: pd.DataFrame) -> pd.DataFrame:
    """For a file: each category's columns as `mean[low]`."""
    if table.columns.nlevels == 1:
        return table
    pairs = zip(table.columns.get_level_values(0), table.columns.get_level_values(1), strict=True)
    return table.set_axis([f"{name}[{category}]" if category else name for name, category in pairs], axis=1)
