"""What every group of keys shares."""

from typing import Annotated

from pydantic import BeforeValidator, ConfigDict

STRICT_CONFIG = ConfigDict(
    frozen=True, extra="forbid", coerce_numbers_to_str=True, use_attribute_docstrings=True, defer_build=True
)


def _wrap_in_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _convert_to_label(value: object) -> object:
    return str(value) if isinstance(value, bool) else value


type Names = Annotated[list[str], BeforeValidator(_wrap_in_list, json_schema_input_type=list[str] | str)]
type Label = Annotated[str, BeforeValidator(_convert_to_label, json_schema_input_type=str | float | bool)]
