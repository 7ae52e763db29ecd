"""The report's tables, as text."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesform.diagnostics.convergence import ConvergenceDiagnostics
from bayesform.outputs.summary import build_summary_table, format_summary_row
from bayesform.outputs.tables import PROBABILITY_COLUMNS, get_note
from bayesform.prediction.posterior import Posterior
from bayesform.report.privacy import remove_row_labels
from bayesform.utils.writing import move_index_to_columns

OPEN_LEVELS = 12
MAX_LEVELS = 2000
MAX_ROWS = 60
# In em. The last is wider than the page.
TABLE_WIDTHS = (20, 24, 30, 36, 44, 52, 60, 70, 999)
CHARACTER_WIDTH, CELL_PADDING = 0.64, 0.8
MAX_WORD_LENGTH = 24
PROBABILITY_NAME = re.compile(
    r"probability|p_(increase|positive|negative|greater)|title|top_\d+|relegation|a_wins|a_is_better"
    r"|above_average|home_win|draw|away_win|(over|under)_[\d.]+"
)
# These describe the column before them, and so take its unit.
DEPENDENT_COLUMNS = ("sd", "lower", "upper")


class Grid(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[bool]
    note: str = ""

    @property
    def min_width(self) -> int:
        """The first of TABLE_WIDTHS at which the columns fit side by side, with no word broken."""
        width = 0.0
        for name, *cells in zip(self.header, *self.rows, strict=True):
            # Headers are bold, and never break within a word.
            header_length = 1.1 * max(map(len, name.split()), default=0)
            word_length = max((len(word) for cell in cells for word in cell.split()), default=0)
            width += CHARACTER_WIDTH * max(header_length, min(word_length, MAX_WORD_LENGTH)) + CELL_PADDING
        return next((limit for limit in TABLE_WIDTHS if width <= limit), TABLE_WIDTHS[-1])


def _format_truncation(displayed_count: int, total: int) -> str:
    return f"The first {displayed_count:,} of {total:,} rows." if displayed_count < total else ""


def build_estimate_grids(
    posterior: Posterior, diagnostics: ConvergenceDiagnostics
) -> tuple[Grid, dict[str, Grid]]:
    """The main table, and one for each term that is too long for it."""
    table = build_summary_table(posterior, diagnostics)
    header, numeric = ["parameter", *table.columns], [False, *(True for _ in table.columns)]
    curves = {term.name for term in posterior.model.terms if term.is_curve}
    main: list[list[str]] = []
    long_terms, start = {}, 0
    for parameter in posterior.model.reported:
        parameter_rows = table.iloc[start : start + min(parameter.size, MAX_LEVELS)]
        start += parameter.size
        records: list[Any] = parameter_rows.to_dict("records")
        rows = [
            [label, *format_summary_row(record)]
            for label, record in zip(parameter_rows.index, records, strict=True)
        ]
        max_size = OPEN_LEVELS if parameter.role == "effect" and parameter.hyperparameters else MAX_ROWS
        if parameter.size > max_size or parameter.role == "weights" or parameter.name in curves:
            name = f"{parameter.name}: {parameter.size:,} values"
            long_terms[name] = Grid(header, rows, numeric, _format_truncation(len(rows), parameter.size))
        else:
            main += rows
    return Grid(header, main, numeric), long_terms


def build_grid(frame: pd.DataFrame, max_rows: int = MAX_ROWS) -> Grid:
    probabilities = _find_probability_columns(frame)
    if "warning" in frame.columns:
        frame = frame.assign(warning=[remove_row_labels(str(text)) for text in frame["warning"]])
    flat = move_index_to_columns(frame.head(max_rows))
    columns = [flat.iloc[:, position] for position in range(flat.shape[1])]
    are_probabilities = [False] * (flat.shape[1] - frame.shape[1]) + probabilities
    cells = [
        list(map(format_percentage, column.to_numpy(float, na_value=np.nan)))
        if is_probability
        else _format_column(column)
        for column, is_probability in zip(columns, are_probabilities, strict=True)
    ]
    header = [str(name).replace("_", " ") for name in flat.columns]
    rows = list(zip(*cells, strict=True))
    return Grid(
        header,
        rows,
        [column.dtype.kind in "iuf" for column in columns],
        f"{get_note(frame)} {_format_truncation(len(flat), len(frame))}".strip(),
    )


def _find_probability_columns(frame: pd.DataFrame) -> list[bool]:
    declared, result = frame.attrs.get(PROBABILITY_COLUMNS, ()), [False]
    for name, column in frame.items():
        is_named = name in declared or bool(PROBABILITY_NAME.fullmatch(str(name)))
        is_candidate = is_named or (name in DEPENDENT_COLUMNS and result[-1])
        result.append(is_candidate and column.dtype.kind == "f" and bool(column.dropna().between(0, 1).all()))
    return result[1:]


def format_percentage(probability: float) -> str:
    """Draws cannot show that anything is certain, so nothing is written as 0% or 100%."""
    if np.isnan(probability):
        return ""
    return "<0.1%" if probability < 0.001 else ">99.9%" if probability > 0.999 else f"{probability:.1%}"


def _format_column(column: pd.Series) -> list[str]:
    if column.dtype.kind == "b":
        return ["" if pd.isna(cell) else "yes" if cell else "no" for cell in column]
    if column.dtype.kind != "f":
        return ["" if pd.isna(cell) is True else str(cell) for cell in column]
    values = column.to_numpy(float, na_value=np.nan)
    sizes = np.abs(values[np.isfinite(values)])
    # Fractions read best with a fixed number of decimals.
    decimals = 0 if (sizes % 1 == 0).all() else 4 if 0.1 <= sizes.max() <= 1 else None
    return [_format_number(value, decimals) for value in values.tolist()]


def _format_number(value: float, decimals: int | None) -> str:
    size = abs(value)
    if np.isnan(value):
        return ""
    if size >= 1e12 or 0 < size < 1e-4:
        return f"{value:.2e}"
    if decimals is None:
        decimals = max(2 + (size >= 1) - int(np.floor(np.log10(size))), 0) if size else 0
    return f"{value:,.{decimals}f}"
