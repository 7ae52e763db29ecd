"""Finds registered outputs in the source text, so that only those in use are imported.

Outputs are plugins to this layer: it knows them through `OutputKey` alone.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

PACKAGE_DIRECTORY = Path(__file__).parents[1]
SOURCE_PATTERNS = ("outputs/*/*.py", "plots/*.py")
REGISTRATION = re.compile(r"\n@register_(output|plot)\((.*?)\)\ndef (\w+)", re.DOTALL)
LITERAL_ARGUMENT = re.compile(r'\b(key|name|owner|enabled_by)="(\w+)"')

type Namespace = Literal["fit", "model", "key", "enabled_by", "plot"]
type Options = Mapping[str, Any]


class OutputKey(Protocol):
    """What a spec needs of the output behind a key."""

    @property
    def description(self) -> str: ...
    @property
    def key_annotation(self) -> Any: ...
    @property
    def key_option_names(self) -> list[str]: ...
    def parse_key(self, value: object) -> list[Options]: ...
    def dump_key(self, requests: list[Options]) -> object: ...
    def list_columns(self, options: Options) -> list[str]: ...
    def resolve_paths(self, value: object, resolve_path: Callable[[str], str]) -> object: ...


class OutputLocation(NamedTuple):
    module: str
    function: str

    def load(self) -> Any:
        return getattr(import_module(self.module), self.function)


def _scan_registrations() -> Iterator[tuple[str, str, OutputLocation]]:
    for path in sorted(path for pattern in SOURCE_PATTERNS for path in PACKAGE_DIRECTORY.glob(pattern)):
        module = ".".join(path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts)
        for kind, text, function in REGISTRATION.findall(path.read_text(encoding="utf-8")):
            arguments, location = dict(LITERAL_ARGUMENT.findall(text)), OutputLocation(module, function)
            if kind == "plot":
                yield "plot", arguments["name"], location
                continue
            if "owner=None" not in text:
                yield arguments.get("owner", "fit"), function, location
            for namespace in ("key", "enabled_by"):
                if namespace in arguments:
                    yield namespace, arguments[namespace], location


@cache
def _build_index() -> dict[str, dict[str, OutputLocation]]:
    index: dict[str, dict[str, OutputLocation]] = {}
    for namespace, name, location in _scan_registrations():
        if (first := index.setdefault(namespace, {}).setdefault(name, location)) != location:
            raise RuntimeError(f"{first.module} and {location.module} both register {namespace} '{name}'.")
    return index


def locate_outputs(namespace: Namespace) -> dict[str, OutputLocation]:
    """By name: the methods of Fit or Model, the YAML keys, the enabling spec fields, or the plots."""
    return _build_index().get(namespace, {})


def load_output_key(key: str) -> OutputKey:
    output: OutputKey = locate_outputs("key")[key].load()
    return output
