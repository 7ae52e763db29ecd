"""Names to YAML files (the built-in entries and a user's directories), and a target to a request."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from bayesform.errors import SpecError, build_located_error, build_unknown_error
from bayesform.spec.extra_data import wrap_frames
from bayesform.spec.output_keys import resolve_output_paths
from bayesform.spec.request import CLEARED, Layer, Request, convert_to_builtin, merge_layers
from bayesform.spec.yaml_text import read_yaml
from bayesform.utils import limits
from bayesform.utils.arguments import convert_to_path, validate_functions
from bayesform.utils.resources import get_builtin_directory

if TYPE_CHECKING:
    import pandas as pd


class ArrowTable(Protocol):
    """A Polars or Arrow table."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


type Target = str | os.PathLike[str] | Sequence[str]
type Data = pd.DataFrame | Sequence[pd.DataFrame] | ArrowTable | Mapping[str, Any] | str | os.PathLike[str]

SUFFIXES = (".yaml", ".yml")
_user_directories: list[Path] = []


def add_folder(folder: str | os.PathLike[str]) -> None:
    """Make each YAML file in `folder` available by its name, as BAYESFORM_FORMULAS does."""
    _user_directories.append(_require_directory(folder).resolve())


def _require_directory(path: str | os.PathLike[str]) -> Path:
    if not (directory := convert_to_path(path, "A registry directory")).is_dir():
        raise SpecError(f"The registry directory {path} does not exist. Check the path.")
    return directory


def _list_files() -> list[Path]:
    from_environment = filter(None, os.environ.get("BAYESFORM_FORMULAS", "").split(os.pathsep))
    directories = [get_builtin_directory("formulas"), *map(_require_directory, from_environment)]
    try:
        files = [file for path in (*directories, *_user_directories) for file in sorted(path.iterdir())]
    except OSError as error:
        raise SpecError(f"Cannot read the registry directory {error.filename}: {error.strerror}.") from None
    return [file for file in files if file.suffix.lower() in SUFFIXES and not file.name.startswith(".")]


def entries() -> dict[str, Path]:
    """Each name's file. A user's entry shadows a built-in one of the same name."""
    return {file.stem: file for file in _list_files()}


def _locate_file(target: str, directory: Path, source_location: str, descendants: tuple[Path, ...]) -> Path:
    if target.lower().endswith(SUFFIXES):
        if not (path := directory / convert_to_path(target, "A YAML file")).exists():
            raise build_located_error(source_location, f"There is no file {path}. Check the path.")
        return path
    # An entry may extend the one that it shadows.
    matches = [file for file in _list_files() if file.stem == target]
    if directory == get_builtin_directory("formulas"):
        # A user's entry must not change the built-in ones that extend an entry of the same name.
        matches = matches[:1]
    candidates = [file for file in matches if file.resolve() not in descendants] or matches
    if not candidates:
        error = build_unknown_error("registry name", target, entries(), source_location)
        raise SpecError(f"{error} A formula needs a ~, and a file's name ends in .yaml.")
    return candidates[-1]


def load_layers(
    target: str, directory: Path = Path(), source_location: str = "", descendants: tuple[Path, ...] = ()
) -> list[Layer]:
    """The file that `target` names, after those that it extends. `descendants` are the files extending it."""
    path = _locate_file(target, directory, source_location, descendants)
    if path.resolve() in descendants:
        cycle = " -> ".join(file.name for file in (*descendants, path))
        raise build_located_error(source_location, f"`extends` forms a cycle: {cycle}. Remove one of them.")
    limits.check_limit(
        len(descendants), limits.EXTENDS_DEPTH, "files in a chain of `extends`", "Merge some of them."
    )
    values, lines = read_yaml(path)
    is_builtin = path.parent == get_builtin_directory("formulas")
    layer = Layer(values, f"formulas/{path.name}" if is_builtin else str(path), lines, is_builtin)
    return _prepend_parents(layer, path.parent, (*descendants, path.resolve()))


def resolve_file_paths(values: dict[str, Any], directory: Path) -> None:
    """Make the files that a layer names independent of the working directory."""

    def resolve_path(text: str) -> str:
        return text if "://" in text else str((directory / convert_to_path(text, "A file")).absolute())

    map_file_paths(values, resolve_path)


def map_file_paths(values: dict[str, Any], resolve_path: Callable[[str], str]) -> None:
    """Apply `resolve_path`, in place, to each file that a layer's `values` name."""
    if isinstance(data := values.get("data"), str) and data:
        values["data"] = resolve_path(data)
    if isinstance(extra_data := values.get("extra_data"), dict):
        values["extra_data"] = {
            name: resolve_path(value) if isinstance(value, str) else value
            for name, value in extra_data.items()
        }
    resolve_output_paths(values, resolve_path)


def _prepend_parents(layer: Layer, directory: Path, descendants: tuple[Path, ...]) -> list[Layer]:
    parent, source_location = layer.values.pop("extends", None), layer.locate_line(("extends",))
    resolve_file_paths(layer.values, directory)
    if parent is None:
        return [layer]
    if isinstance(parent, dict):
        lines = {key[1:]: line for key, line in layer.lines.items() if key[0] == "extends" and key[1:]}
        # Without a formula, this is how a run's spec.yaml records the priors that it inherited and validated.
        inline = Layer(parent, layer.origin, lines, is_validated="formula" not in parent)
        return [*_prepend_parents(inline, directory, descendants), layer]
    if not isinstance(parent, str):
        raise build_located_error(source_location, "`extends` takes one registry name or YAML file.")
    return [*load_layers(parent, directory, source_location, descendants), layer]


def _is_formula(target: str) -> bool:
    """As opposed to a registry name or a file."""
    return not target.lower().endswith(SUFFIXES) and any(symbol in target for symbol in "~+(")


def build_request(
    target: Target | None,
    data: Data | None = None,
    settings: Mapping[str, object] | None = None,
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> Request:
    """`target` is a formula, a list of formulas, a registry name or a YAML file. `settings` override it."""
    validate_functions(functions)
    keywords = {key: value for key, value in (settings or {}).items() if value is not None}
    if "extra_data" in keywords:
        keywords["extra_data"] = wrap_frames(keywords["extra_data"])
    values = convert_to_builtin({key: None if value is CLEARED else value for key, value in keywords.items()})
    is_path = isinstance(data, str | os.PathLike)
    if data is not None:
        values["data"] = os.fsdecode(data) if isinstance(data, str | os.PathLike) else None
    target = values.pop("formula", None) if target is None else target
    target = os.fsdecode(target) if isinstance(target, os.PathLike) else target
    layers = []
    if isinstance(target, str) and not _is_formula(target):
        layers = load_layers(target)
    elif target is not None:
        if hasattr(target, "columns") or isinstance(target, Mapping):
            raise SpecError(
                "The first argument is a formula, a registry name or a YAML file, and the data come second."
            )
        if "formula" in values:
            raise SpecError("The first argument is a formula, and `formula` is set too. Keep one.")
        values["formula"] = convert_to_builtin(target)
    layers += _prepend_parents(Layer(values), Path(), ())
    return merge_layers(layers, None if is_path else data, functions)
