"""Validation of the Python arguments that are not keys of the spec."""

import os
from collections.abc import Mapping
from pathlib import Path

from bayesform.errors import SpecError


def convert_to_path(value: object, name: str) -> Path:
    """`value` with `~` expanded. `name` is the argument's, for the error."""
    if not isinstance(value, str | os.PathLike):
        raise SpecError(f"{name} must be a path, not a {type(value).__name__}.")
    text = os.fsdecode(value)
    try:
        is_valid = b"\0" not in os.fsencode(text)
    except UnicodeError:
        is_valid = False
    if not is_valid:
        raise SpecError(f"The path {text!r} holds a null character or an invalid one. Check it.")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path.expanduser raises on names such as "~$book")


def validate_flag(value: object, name: str) -> None:
    """A string such as "no" is truthy, so it must not pass for a flag."""
    if isinstance(value, bool | None) or (getattr(value, "shape", None) == () and value in (0, 1)):
        return
    if not (isinstance(value, int) and value in (0, 1)):
        raise SpecError(f"`{name}` must be True or False, not {value!r:.60}.")


def validate_functions(functions: object) -> None:
    is_valid = functions is None or (
        isinstance(functions, Mapping)
        and all(isinstance(name, str) and callable(function) for name, function in functions.items())
    )
    if not is_valid:
        raise SpecError("`functions` must map names to functions, as in functions={'half': lambda x: x / 2}.")
