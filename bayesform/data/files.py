"""The entry point for every source of data: a file of any supported format, or a frame."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from bayesform.data.arrow import convert_arrow_frame, read_parquet
from bayesform.data.cells import convert_grid
from bayesform.data.delimited import read_delimited
from bayesform.data.grid import match_names
from bayesform.data.options import DEFAULT_OPTIONS, PredictionOptions, ReadOptions
from bayesform.data.r_files import read_r_file
from bayesform.data.rows import select_data_rows
from bayesform.data.statistical_files import READERS, read_statistical_file
from bayesform.data.totals import check_summary_rows
from bayesform.data.workbooks import read_workbook
from bayesform.errors import BayesformError, DataError, build_located_error

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
PARQUET = {".parquet", ".pq"}
R_DATA = {".rds", ".rda", ".rdata"}
UNSUPPORTED = {".json", ".jsonl", ".pkl", ".pickle", ".zip", ".xz", ".feather", ".yaml"}


class SourceTable(NamedTuple):
    """`inferred_options` are the read options that the file's content determined."""

    rows: pd.DataFrame
    inferred_options: Mapping[str, str] = {}
    may_have_totals: bool = False


def read_table(
    source: object,
    options: ReadOptions = DEFAULT_OPTIONS,
    *,
    used: Collection[str] | None = None,
    text: Collection[str] = (),
) -> pd.DataFrame:
    """A path or frame as a pandas frame, with every column's name.

    Only the `used` columns (None: all) are parsed and validated; the others are raw text, or empty.
    The `text` columns hold labels. Rows of a text file or sheet are indexed by their line or row number.
    """
    table = read_source(source, options, used=used, text=text)
    if table.may_have_totals:
        try:
            check_summary_rows(table.rows, used)
        except BayesformError as error:
            raise build_located_error(str(source), error) from None
    return table.rows


def read_source(
    source: object,
    options: ReadOptions,
    *,
    used: Collection[str] | None,
    text: Collection[str],
    unordered: Collection[str] = (),
) -> SourceTable:
    """As `read_table`, but the caller checks for totals. See `read_parquet` for `unordered`."""
    if not isinstance(source, str | os.PathLike):
        # A frame's names are typed in the same program as the formula, so their case counts when fitting.
        return SourceTable(_convert_frame(source, used, isinstance(options, PredictionOptions)))
    path = Path(os.path.expanduser(source))  # noqa: PTH111 (Path.expanduser raises on Excel's "~$" files)
    try:
        return _read_file(path, options, used, text, unordered)
    except BayesformError as error:
        raise build_located_error(str(source), error) from None
    except FileNotFoundError:
        hint = "Download it first." if "://" in str(source) else f"Looked in {path.absolute().parent}."
        raise DataError(f"There is no data file '{source}'. {hint}") from None
    except Exception as error:  # Each library has its own errors for a damaged file.
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise build_located_error(
            str(source),
            f"Cannot read the file ({reason}). Check that it is complete and that its extension is right.",
        ) from error


def _read_file(
    path: Path,
    options: ReadOptions,
    used: Collection[str] | None,
    text: Collection[str],
    unordered: Collection[str],
) -> SourceTable:
    suffix = path.suffix.lower()
    path.stat()  # So that a missing file is the same error for every format.
    if suffix in UNSUPPORTED:
        raise DataError(f"Cannot read {suffix} files. Save the table as CSV, xlsx, Parquet or rds.")
    if suffix in PARQUET:
        return SourceTable(read_parquet(path, options, used, unordered))
    if suffix in R_DATA:
        return SourceTable(_rename_columns(read_r_file(path, options), used, True))
    if suffix in READERS:
        return SourceTable(_rename_columns(read_statistical_file(path, options, used, text), used, True))
    grid = (read_workbook if suffix in WORKBOOKS else read_delimited)(path, options, used)
    rows, inferred_options = convert_grid(select_data_rows(grid, options, used), options, used, text)
    return SourceTable(rows, inferred_options, may_have_totals=options.skip_footer is None)


def _convert_frame(source: object, used: Collection[str] | None, ignore_case: bool) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return _rename_columns(source, used, ignore_case)
    if isinstance(source, Mapping):
        try:
            return _rename_columns(pd.DataFrame(dict(source)), used, ignore_case)
        except (ValueError, TypeError) as error:
            raise DataError(
                f"The data must be columns of one length, each a list or array: {error}."
            ) from None
    if hasattr(source, "collect_schema") and hasattr(source, "collect"):  # A lazy Polars frame.
        source = source.collect()
    if all(hasattr(source, name) for name in ("__arrow_c_stream__", "schema", "select")):
        return convert_arrow_frame(source, used, ignore_case=ignore_case)
    raise DataError(
        f"The data must be a file's path or a pandas, Polars or Arrow frame, not {type(source).__name__}."
    )


def _rename_columns(frame: pd.DataFrame, used: Collection[str] | None, ignore_case: bool) -> pd.DataFrame:
    header = frame.columns.tolist()
    names = match_names(header, used, ignore_case=ignore_case)
    return frame if names == header and frame.columns.dtype == "str" else frame.set_axis(names, axis=1)
