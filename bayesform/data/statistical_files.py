"""Stata, SPSS and SAS files, read by pyreadstat."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from bayesform.data.grid import match_names
from bayesform.data.levels import format_level
from bayesform.data.options import ReadOptions
from bayesform.errors import DataError

READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
MISSING_CODE = re.compile(r"-\d+|[6-9]+")

type ValueLabels = Mapping[float | str, str]


def read_statistical_file(
    path: Path, options: ReadOptions, used: Collection[str] | None, text: Collection[str]
) -> pd.DataFrame:
    """The file's table, indexed by observation number. The missing values that it declares are missing."""
    import pyreadstat

    suffix = path.suffix.lower()
    encoding = {"encoding": options.encoding} if options.encoding and suffix != ".por" else {}
    frame, metadata = getattr(pyreadstat, READERS[suffix])(path, dates_as_pandas_datetime=True, **encoding)
    value_labels = metadata.variable_value_labels
    if suffix == ".sas7bdat":  # SAS keeps value labels in a separate catalog.
        catalogs = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
        if catalog := next(filter(Path.is_file, catalogs), None):
            formats = pyreadstat.read_sas7bcat(catalog, options.encoding)[1].value_labels
            value_labels = {name: formats.get(key, {}) for name, key in metadata.variable_to_label.items()}
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="observation")
    for variable, name in zip(frame.columns, match_names(frame.columns, used), strict=True):
        column = frame[variable].rename(name)
        if name in text and metadata.readstat_variable_types[variable] == "float" and column.dtype == float:
            frame[variable] = column = column.astype(np.float32)  # So that its 0.1 has the label 0.1.
        if (labels := value_labels.get(variable)) and options.get_column_type(name) != "number":
            is_text = name in text or options.get_column_type(name) == "text"
            frame[variable] = _apply_labels(column, labels, options, is_text, used is None or name in used)
    return frame


def _apply_labels(
    column: pd.Series, labels: ValueLabels, options: ReadOptions, is_text: bool, is_used: bool
) -> pd.Series:
    """A factor in the order of its codes; or numbers, if some values have no label."""
    name = str(column.name)
    markers = set(map(format_level, options.get_missing_markers(name) or ()))
    codes = sorted(set(column.dropna()) - {""})
    codes = [code for code in codes if not markers & {format_level(code), labels.get(code)}]
    unlabeled = [code for code in codes if code not in labels]
    if unlabeled and not is_text and column.dtype.kind in "if":
        # The labeled end of a scale adjoins the other values. A code such as 99 for "Refused" does not.
        lower, upper = unlabeled[0] - (unlabeled[0] != 0), unlabeled[-1] + 1
        for code in codes if is_used and options.get_missing_markers(name) is None else ():
            if code in labels and not lower <= code <= upper and MISSING_CODE.fullmatch(format_level(code)):
                raise DataError(
                    f"Column '{name}' has numbers, and the code {format_level(code)} for {labels[code]!r}. "
                    f"Set na: {{{name}: [{format_level(code)}]}} if it means missing, or "
                    f"types: {{{name}: number}} if it is a number."
                )
        return column.where(column.isin(codes))
    levels = {code: labels.get(code) or format_level(code) for code in codes}
    dtype = pd.CategoricalDtype(list(dict.fromkeys(levels.values())), ordered=True)
    return column.map(levels).astype(dtype)
