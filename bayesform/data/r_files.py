"""Data frames in R's .rds and .rda files."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from bayesform.data.options import ReadOptions
from bayesform.data.workbooks import select_sheet
from bayesform.errors import DataError, format_list

type Attributes = Mapping[str, np.ndarray]
type Constructor = Callable[..., object]


def read_r_file(path: Path, options: ReadOptions) -> pd.DataFrame:
    """The file's data frame, on R's row names."""
    import rdata

    classes: dict[str | bytes, Constructor] = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "data.frame": _build_frame,
        "factor": _build_factor,
        "ordered": partial(_build_factor, is_ordered=True),
        "Date": _build_dates,
        "POSIXct": _build_times,
        "integer64": _build_long_integers,
    }
    # rdata warns of each class that it reads as its parent, such as a tibble.
    with warnings.catch_warnings(action="ignore"):
        content = rdata.read_rda(path, constructor_dict=classes, default_encoding=options.encoding or "utf-8")
    objects = content if isinstance(content, dict) else {path.stem: content}
    frames = {str(name): value for name, value in objects.items() if isinstance(value, pd.DataFrame)}
    if not frames:
        raise DataError("The file holds no data frame. In R, save as.data.frame(x).")
    if options.sheet is None and len(frames) > 1:
        raise DataError(f"The file holds several data frames. Set sheet: to one of {format_list(frames)}.")
    return frames[select_sheet(options.sheet or 1, list(frames))]


def _build_frame(columns: Mapping[str, object], attributes: Attributes) -> pd.DataFrame:
    """As rdata's, but a matrix or list column fails only if used, and a repeated name stays repeated."""
    from rdata.conversion import dataframe_constructor

    index = dataframe_constructor({}, attributes).index
    vectors = {name: _convert_to_vector(cells, len(index)) for name, cells in columns.items()}
    frame = dataframe_constructor(vectors, attributes)
    return frame[list(attributes.get("names", ()))]


def _convert_to_vector(cells: object, row_count: int) -> object:
    shape = getattr(cells, "shape", None)
    if shape == (row_count, 1):  # What scale() gives.
        return np.asarray(cells).ravel()
    return cells if shape == (row_count,) else [[]] * row_count


def _build_factor(codes: np.ndarray, attributes: Attributes, *, is_ordered: bool = False) -> pd.Categorical:
    """As rdata's, without its Python loop over the rows. R counts levels from 1."""
    levels = pd.CategoricalDtype(pd.Index(attributes["levels"]), is_ordered)
    return pd.Categorical.from_codes(np.ma.filled(codes, 0) - 1, dtype=levels)


def _convert_to_floats(numbers: np.ndarray) -> np.ndarray:
    floats = np.ma.filled(numbers.astype(np.float64), np.nan)
    return np.where(np.isfinite(floats), floats, np.nan)


def _build_dates(days: np.ndarray, _attributes: Attributes) -> pd.DatetimeIndex:
    return pd.DatetimeIndex((_convert_to_floats(days) * 86_400).astype("datetime64[s]"))


def _build_times(seconds: np.ndarray, attributes: Attributes) -> pd.DatetimeIndex:
    """Times on the clock that R shows them on, or in UTC if the file names no zone."""
    times = pd.DatetimeIndex(np.round(_convert_to_floats(seconds) * 1e6).astype("datetime64[us]"), tz="UTC")
    with suppress(LookupError, ValueError):
        times = times.tz_convert(str(attributes["tzone"][0]))
    return times.tz_localize(None)


def _build_long_integers(bits: np.ndarray, _attributes: Attributes) -> pd.arrays.IntegerArray:
    """bit64, which data.table uses for long identifiers, keeps integers in the bits of doubles."""
    integers = np.asarray(bits, dtype=np.float64).view(np.int64)
    return pd.arrays.IntegerArray(integers, integers == np.iinfo(np.int64).min)
