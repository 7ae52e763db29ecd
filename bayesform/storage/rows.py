"""The training rows that go with a saved fit, as the bytes of an Arrow stream."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from bayesform.errors import build_unknown_error
from bayesform.models.definition import ResolvedModel

MATCH_COLUMNS = ("home", "attack", "defence", "goals")


def select_retained_rows(model: ResolvedModel, keep: Iterable[str] = ()) -> pd.DataFrame:
    """The model's own columns, those that the spec's tables read, and `keep`."""
    frame, spec = model.rows().frame, model.spec
    table = frame if model.table is None else model.table
    for name in (requested := list(keep)):
        if name not in table.columns:
            raise build_unknown_error("column", name, map(str, table.columns))
    candidates = [*requested, *spec.list_output_columns()]
    if spec.matches:
        candidates += [*MATCH_COLUMNS, *spec.matches.columns()]
    extra_columns = [
        name for name in dict.fromkeys(candidates) if name in table.columns and name not in frame.columns
    ]
    rows = frame.copy(deep=False)
    for name in extra_columns:
        rows[name] = _coerce_to_one_type(table[name]).array
    rows.attrs = {}
    return rows


def _coerce_to_one_type[Values: (pd.Series, pd.Index)](values: Values) -> Values:
    """Arrow cannot hold mixed types, such as numbers among strings."""
    try:
        pa.array(values)
    except pa.ArrowException, OverflowError:
        return values.astype("str")
    return values


def encode_rows(rows: pd.DataFrame) -> np.ndarray:
    levels = [_coerce_to_one_type(rows.index.get_level_values(level)) for level in range(rows.index.nlevels)]
    table, sink = pa.Table.from_pandas(rows.set_index(levels)), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return np.frombuffer(sink.getvalue(), dtype=np.uint8)


def decode_rows(content: np.ndarray) -> pd.DataFrame:
    table = pa.ipc.open_stream(pa.py_buffer(content)).read_all()
    table.validate(full=True)
    return table.to_pandas()


def encode_table(frame: pd.DataFrame) -> np.ndarray:
    """A table of `extra_data`, whose columns were never coerced."""
    return encode_rows(
        frame.apply(_coerce_to_one_type) if "object" in frame.dtypes.astype(str).array else frame
    )
