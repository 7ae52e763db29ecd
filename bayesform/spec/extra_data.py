"""The values of the `extra_data` key: tables, lists and numbers that a formula names."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from math import isfinite
from typing import TYPE_CHECKING, Annotated

from pydantic import PlainSerializer, PlainValidator

if TYPE_CHECKING:
    import pandas as pd

IN_MEMORY = "<data frame>"
"""What a dumped spec holds instead of a path, for a table that was passed as a frame."""


@dataclass(frozen=True, eq=False)
class ExtraTable:
    """A table in memory. A spec holds it, so that a refit needs no file, and dumps it as `path`."""

    frame: pd.DataFrame
    path: str = IN_MEMORY


def _validate_value(value: object) -> object:
    def is_number(item: object) -> bool:
        return isinstance(item, int | float) and not isinstance(item, bool) and isfinite(item)

    is_list = isinstance(value, list) and all(is_number(item) or isinstance(item, str) for item in value)
    if not (is_list or is_number(value) or isinstance(value, str | ExtraTable)):
        raise ValueError(
            "each value should be a data frame, a file, a number, or a flat list of numbers or labels. "
            "A matrix needs labels: pass pd.DataFrame(matrix, index=labels, columns=labels)"
        )
    return value


def _dump_value(value: object) -> object:
    return value.path if isinstance(value, ExtraTable) else value


type ExtraValue = Annotated[
    object,
    PlainValidator(_validate_value, json_schema_input_type=str | float | list[float | str]),
    PlainSerializer(_dump_value),
]


def wrap_frames(extra_data: object) -> object:
    """The keyword's value with each frame as an `ExtraTable`, and each series as a list."""
    if not isinstance(extra_data, Mapping):
        return extra_data
    return {name: _wrap_frame(value) for name, value in extra_data.items()}


def _wrap_frame(value: object) -> object:
    if isinstance(value, str | os.PathLike):
        return value
    if isinstance(value, Mapping) or hasattr(value, "columns"):
        from bayesform.data.files import read_table

        return ExtraTable(read_table(value).copy(deep=False))
    if isinstance(value, range):
        return list(value)
    return value.tolist() if hasattr(value, "tolist") else value


def select_tables(extra_data: Mapping[str, object]) -> dict[str, pd.DataFrame]:
    return {name: value.frame for name, value in extra_data.items() if isinstance(value, ExtraTable)}
