"""Types for outputs' options. An annotation validates the Python argument and the YAML value alike."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import BeforeValidator, Field, SkipValidation

from bayesform.data.levels import format_level
from bayesform.outputs.context import OutputContext
from bayesform.spec.request import convert_to_builtin


class Role(Enum):
    """Annotation metadata that tells the executor what an option refers to."""

    FILE = auto()
    """In YAML, a path relative to the file that names it."""
    COLUMNS = auto()
    """Columns of the training data, which a run reads and saves even if the formula omits them."""
    FIT = auto()
    """Another fit. In YAML, a registry name, a YAML file or its keys in place, which the executor fits.

    Beside COLUMNS, text that does not name a YAML file is a column.
    """


@dataclass(frozen=True)
class InYaml:
    """Annotation metadata: the option's `annotation` or `name` in YAML, where it differs from Python's."""

    annotation: Any = None
    name: str | None = None


def convert_to_list(values: object) -> list[Any]:
    """None is empty, and a scalar is one item."""
    is_scalar = isinstance(values, str | bytes) or getattr(values, "ndim", 1) == 0
    if isinstance(values, Collection) and not is_scalar:
        return list(values)
    return [] if values is None else [values]


def is_model_file(value: object) -> bool:
    return isinstance(value, str) and value.lower().endswith((".yaml", ".yml"))


def _convert_to_label(value: object) -> object:
    return format_level(value) if pd.api.types.is_scalar(value) and value is not None else value


def _convert_to_sequence(value: object) -> object:
    if isinstance(value, Mapping):
        return value
    return list(value) if isinstance(value, Iterator) else convert_to_list(value)


def _reject_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it should be a whole number")
    return value


def _check_probability(value: object) -> object:
    if isinstance(value, int | float) and not 0 < value < 1:
        raise ValueError("it should lie between 0 and 1, such as 0.95")
    return value


AS_BUILTIN = BeforeValidator(convert_to_builtin)
"""For an option that takes a mapping: it admits a Series, and keys that are numbers."""

type Integer = Annotated[int, BeforeValidator(_reject_boolean)]
type Seed = Annotated[Integer, Field(ge=0)]
type Probability = Annotated[float, Field(gt=0, lt=1), BeforeValidator(_check_probability)]
type NewLevels = Literal["error", "sample", "average"]
type Label = Annotated[str, BeforeValidator(_convert_to_label, json_schema_input_type=str | float | bool)]
type Names = Annotated[
    Sequence[Label], BeforeValidator(_convert_to_sequence, json_schema_input_type=list[Label] | Label)
]
type Columns = Annotated[Names, Role.COLUMNS]
type Column = Annotated[str | None, Role.COLUMNS]
type Value = bool | float | str
type Table = pd.DataFrame | Mapping[str, Any] | str | os.PathLike[str]
type Data = Annotated[Table | None, SkipValidation, InYaml(str | None), Role.FILE]
type NewRows = Annotated[Data, InYaml(name="data")]
type Pairs = Sequence[tuple[str, str]]
type PairsOrData = Annotated[
    Pairs | Table | None, SkipValidation, InYaml(str | list[tuple[Label, Label]] | None), Role.FILE
]
type ReadSettings = dict[str, Any] | None
"""A parameter named `read` also collects keywords such as `separator`."""
type OtherFit = Annotated[OutputContext, SkipValidation, InYaml(str | dict[str, Any]), Role.FIT]
type OptionalFit = Annotated[
    OutputContext | None, SkipValidation, InYaml(str | dict[str, Any] | None), Role.FIT
]
type FitOrColumn = Annotated[
    OutputContext | str | None, SkipValidation, InYaml(str | dict[str, Any] | None), Role.FIT, Role.COLUMNS
]
