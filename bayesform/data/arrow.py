"""Parquet files, and Arrow and Polars frames."""

from collections.abc import Collection
from pathlib import Path
from typing import Protocol

import pandas as pd
import pyarrow as pa

from bayesform.data.grid import match_names
from bayesform.data.options import ReadOptions
from bayesform.errors import DataError


class PolarsFrame(Protocol):
    columns: list[str]

    def __getitem__(self, key: tuple[slice, list[int]]) -> object: ...


def convert_arrow_frame(
    source: pa.Table | PolarsFrame, used: Collection[str] | None, *, ignore_case: bool
) -> pd.DataFrame:
    is_arrow = isinstance(source, pa.Table | pa.RecordBatch)
    names = match_names(source.column_names if is_arrow else source.columns, used, ignore_case=ignore_case)  # type: ignore[union-attr]
    indices = _find_used(names, used)
    selected = indices or [0][: len(names)]  # One column preserves the row count.
    table = pa.table(source.select(selected) if is_arrow else source[:, selected])  # type: ignore[union-attr]
    return _build_frame(
        dict(zip(indices, map(_convert_column, table.columns), strict=False)), names, len(table)
    )


def read_parquet(
    path: Path, options: ReadOptions, used: Collection[str] | None, unordered: Collection[str]
) -> pd.DataFrame:
    """`unordered` names the columns whose order of levels must come from the file."""
    import pyarrow.parquet as pq

    with path.open("rb") as stream:
        file = pq.ParquetFile(stream)
        schema = file.schema_arrow
        names = match_names(schema.names, used)
        indices = _find_used(names, used)
        table = file.read([schema.names[index] for index in indices])
    categoricals = {
        entry["field_name"]: entry["metadata"]["ordered"]
        for entry in (schema.pandas_metadata or {}).get("columns", ())
        if entry["pandas_type"] == "categorical"
    }
    columns = {}
    for index, cells in zip(indices, table.columns, strict=True):
        name, columns[index] = names[index], _convert_column(cells)
        # Parquet stores the categories of text only.
        is_decoded = schema.names[index] in categoricals and not pa.types.is_dictionary(cells.type)
        if is_decoded and options.get_column_type(name) != "number":
            columns[index] = columns[index].astype("category")
            if categoricals[schema.names[index]] and name in unordered:
                raise DataError(
                    f"Column '{name}' is an ordered categorical, but Parquet stores the order of text "
                    f"categories only. Set levels: {{{name}: [...]}} to its values from lowest to highest."
                )
    return _build_frame(columns, names, table.num_rows)


def _find_used(names: list[str], used: Collection[str] | None) -> list[int]:
    return [index for index, name in enumerate(names) if used is None or name in used]


def _build_frame(columns: dict[int, pd.Series], names: list[str], row_count: int) -> pd.DataFrame:
    """Unused columns are left empty, since pandas has no type for some of Arrow's."""
    padded = {index: columns.get(index, float("nan")) for index in range(len(names))}
    return pd.DataFrame(padded, index=pd.RangeIndex(row_count)).set_axis(names, axis=1)


def _convert_column(cells: pa.ChunkedArray) -> pd.Series:
    if pa.types.is_dictionary(cells.type) and pa.types.is_string_view(cells.type.value_type):
        # Arrow cannot convert Polars' categoricals to pandas directly.
        cells = cells.cast(pa.dictionary(pa.int32(), pa.large_string(), cells.type.ordered))
    # Long identifiers with a missing value among them would be rounded as floats.
    return cells.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get if cells.null_count else None)
