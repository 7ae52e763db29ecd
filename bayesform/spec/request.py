"""Layers of settings (an entry, a file that extends it, keywords) merged into one validated request."""

import os
from collections.abc import Callable, KeysView, Mapping, Sequence, ValuesView
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic import ValidationError

from bayesform.errors import SpecError, build_located_error, build_unknown_error
from bayesform.spec.schema import Sampler, Spec
from bayesform.spec.validation import convert_validation_error, list_keys
from bayesform.spec.yaml_text import Key
from bayesform.utils import limits

# The key of `priors` that covers what Bambi's `common` does.
COMMON_WITH_INTERCEPT = "common_with_intercept"
OTHER_LEVELS = "*"
CLEARED = ...
"""A keyword's value that removes an inherited key, as null does in YAML. None means not given."""
TERM_KEYS = {"formula", "family"}
LEVEL_KEYS = {"filter", "reference", "zero_sum"}
DATA_KEYS = {"data", "dataset", "simulated", "levels"}


@dataclass(frozen=True)
class Layer:
    """Settings from one source. `origin` is a file, or empty for Python keywords.

    A layer that `is_validated`, such as a built-in entry, is known to hold no misspelled term or level.
    """

    values: dict[str, Any]
    origin: str = ""
    lines: dict[Key, int] = field(default_factory=dict)
    is_validated: bool = False

    def locate_line(self, key: Key) -> str:
        for length in range(len(key), 0, -1):
            if key[:length] in self.lines:
                return f"{self.origin}:{self.lines[key[:length]]}"
        return self.origin


class SourceLocation(NamedTuple):
    """`is_adaptable` says that a later layer changed the formula or data, so this value may not apply."""

    where: str = ""
    rank: int = 0
    is_adaptable: bool = False


@dataclass(frozen=True)
class Request:
    """`frame` is data passed in memory. `functions` are those that a Python caller offers the formula."""

    spec: Spec
    layers: tuple[Layer, ...] = ()
    frame: Any = None  # Any table that the data reader accepts.
    functions: Mapping[str, Callable[..., Any]] = field(default_factory=dict)

    def locate(self, *key: str) -> SourceLocation:
        """Where the value at `key`, or else the nearest value around it, was last set."""
        for length in range(len(key), 0, -1):
            for rank, layer in reversed(list(enumerate(self.layers))):
                if _contains_key(layer.values, key[:length]):
                    adapting_keys = _get_adapting_keys(layer, key)
                    later = (other.values.keys() & adapting_keys for other in self.layers[rank + 1 :])
                    return SourceLocation(layer.locate_line(key), rank, any(later))
        return SourceLocation()

    def locate_key(self, key: Key) -> tuple[Key, str]:
        """A key of the spec as it was written, since a sampler's keys may be top-level, and its location."""
        if key[:1] == ("sampler",) and key[1:]:
            for layer in reversed(self.layers):
                if key[1] in layer.values:
                    return key[1:], layer.locate_line(key[1:])
                if _contains_key(layer.values, key[:2]):
                    break
        last_file = next((layer.origin for layer in reversed(self.layers) if layer.origin), "")
        is_written = bool(key) and any(key[0] in layer.values for layer in self.layers)
        return key, self.locate(*key).where if is_written else last_file

    def with_layer(self, layer: Layer) -> Request:
        return merge_layers((*self.layers, layer), self.frame, self.functions)


def _get_adapting_keys(layer: Layer, key: Key) -> set[str]:
    """The keys with which a later layer can remove the term or level that `key` names."""
    if layer.is_validated:
        return TERM_KEYS | LEVEL_KEYS | DATA_KEYS
    names_a_term = key[0] == "priors" and len(key) == 2 and not key[1].endswith("]")
    return TERM_KEYS if names_a_term else TERM_KEYS | LEVEL_KEYS


def _contains_key(values: Any, key: Key) -> bool:
    for position, part in enumerate(key):
        if not isinstance(values, dict):
            return key[position:] == (OTHER_LEVELS,)
        if part not in values:
            return False
        values = values[part]
    return True


def convert_to_builtin(value: Any, depth: int = 0) -> Any:
    """Python keywords as YAML would give them: text keys, lists and built-in numbers."""
    limits.check_limit(depth, limits.YAML_DEPTH, "levels of nesting in a setting", "Flatten it.")
    if isinstance(value, Mapping):
        return {str(key): convert_to_builtin(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple | KeysView | ValuesView):
        return [convert_to_builtin(item, depth + 1) for item in value]
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, str):
        return value if value.isascii() else _require_unicode(value)
    if isinstance(value, type):
        return value
    if type(value).__name__ in ("NAType", "NaTType"):
        raise SpecError(f"A setting is the missing value {value}. Give a value, or None to leave it out.")
    if hasattr(value, "to_dict"):
        return convert_to_builtin(value.to_dict(), depth + 1)
    return value.tolist() if hasattr(value, "tolist") else value


def _require_unicode(text: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise SpecError(f"The setting {text!r:.60} is not valid Unicode. Check its encoding.") from None
    return str(text)


def merge_layers(
    layers: Sequence[Layer], frame: Any = None, functions: Mapping[str, Callable[..., Any]] | None = None
) -> Request:
    merged: dict[str, Any] = {}
    has_data = False
    for layer in layers:
        values = _nest_sampler_keys(layer)
        if "dataset" in values and "data" not in values:
            merged.pop("data", None)
        if "family" in values and values["family"] != merged.get("family"):
            merged.pop("link", None)
        if isinstance(values.get("family"), dict) and "formula" in values:
            merged.pop("family", None)
        if "description" not in values and _changes_subject(merged, values, has_data):
            merged.pop("description", None)
        has_data = has_data or "data" in values or "dataset" in values
        merged = _merge_values(merged, values, layer)
    try:
        spec = Spec.model_validate(merged)
    except ValidationError as error:
        raise convert_validation_error(
            error, Request(Spec.model_construct(), tuple(layers)).locate_key
        ) from None
    return Request(spec, tuple(layers), frame, functions or {})


def _changes_subject(inherited: dict[str, Any], values: dict[str, Any], has_data: bool) -> bool:
    """Whether `values` replace the model or data that `inherited` describes, not just supply missing ones."""
    if "description" not in inherited:
        return False
    keys = ["formula", "family", "filter"] * ("formula" in inherited) + ["data", "dataset"] * has_data
    # A data frame is passed as `data: None`.
    if has_data and "data" in values and values["data"] is None:
        return True
    return any(
        key in values and _normalize_value(values[key]) != _normalize_value(inherited.get(key))
        for key in keys
    )


def _normalize_value(value: object) -> list[str]:
    return ["".join(str(item).split()) for item in (value if isinstance(value, list) else [value])]


def _nest_sampler_keys(layer: Layer) -> dict[str, Any]:
    values = {key: value for key, value in layer.values.items() if key not in Sampler.model_fields}
    flat = {key: value for key, value in layer.values.items() if key in Sampler.model_fields}
    nested = values.get("sampler") or {}
    if not flat or not isinstance(nested, dict):
        return values
    for key in flat.keys() & nested.keys():
        if layer.origin and flat[key] != nested[key]:
            raise build_located_error(
                layer.locate_line((key,)), f"'{key}' is also set under `sampler`. Keep one."
            )
    return values | {"sampler": nested | flat}


def _merge_values(
    base: dict[str, Any], update: dict[str, Any], layer: Layer, path: Key = ()
) -> dict[str, Any]:
    """Mappings merge key by key, and null removes a key. A term-wide prior stays for the levels not named."""
    merged, is_prior = dict(base), path[:1] == ("priors",)
    for key, value in update.items():
        inherited = merged.pop(key, None)
        if isinstance(value, dict):
            if is_prior and inherited is not None and not isinstance(inherited, dict):
                inherited = {OTHER_LEVELS: inherited}
            if not isinstance(inherited, dict) or OTHER_LEVELS in value:
                inherited = {}
            merged[key] = _merge_values(inherited, value, layer, (*path, key))
        elif value is not None:
            merged[key] = value
        elif is_prior and base and inherited is None:
            # Ignoring the key would retain the prior that it was meant to remove.
            raise build_unknown_error("inherited prior to remove", key, base, layer.locate_line((*path, key)))
        elif not path and key not in list_keys(()):
            raise build_unknown_error("key", key, list_keys(()), layer.locate_line((key,)))
    return merged
