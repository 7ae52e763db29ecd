"""Reading the files under `extra_data`."""

import pandas as pd

from bayesform.data.files import read_table
from bayesform.errors import BayesformError, DataError, build_located_error
from bayesform.spec.extra_data import IN_MEMORY, ExtraTable
from bayesform.spec.request import Request


def load_extra_data(request: Request) -> dict[str, object]:
    """The key's values, with each path replaced by its table."""
    values = dict(request.spec.extra_data)
    for name, value in values.items():
        if isinstance(value, str):
            try:
                values[name] = ExtraTable(_read_labeled_table(value), value)
            except BayesformError as error:
                message = f"In `extra_data`, '{name}': {error}"
                raise build_located_error(request.locate("extra_data", name).where, message) from None
    return values


def _read_labeled_table(path: str) -> pd.DataFrame:
    """The first column of a matrix and the first two of an edge list are labels, where 007 is not 7."""
    if path.endswith(IN_MEMORY):
        raise DataError("It was passed as a data frame. Pass that frame again, or name a file.")
    names = list((table := read_table(path, used=())).columns)
    return read_table(path, text=names[: 1 if len(names) == len(table) + 1 else 2])
