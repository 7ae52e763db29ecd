"""The `models` and `grid` keys as one plain request for each combination."""

import re
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from bayesform.data.options import Matches
from bayesform.errors import SpecError, build_located_error
from bayesform.spec.batch_keys import BATCH_KEYS
from bayesform.spec.registry import SUFFIXES, load_layers, resolve_file_paths
from bayesform.spec.request import Layer, Request, merge_layers
from bayesform.spec.validation import list_keys
from bayesform.utils import limits

MAX_FITS = 100_000
DATA_KEYS = ("data", "dataset")

type Choice = tuple[str, list[Layer]]


def check_fit_count(count: int) -> None:
    limits.check_limit(count, MAX_FITS, "fits in one run", "Shorten `grid`, or split `by` a coarser column.")


def expand_variants(request: Request) -> Iterator[tuple[tuple[str, ...], Request]]:
    """The parts of each variant's name, and its request."""
    spec = request.spec
    axes = [_list_grid_choices(request, name) for name in spec.grid]
    if spec.models:
        axes.insert(0, [(name, _load_model_layers(request, name)) for name in spec.models])
    check_fit_count(prod(map(len, axes)))
    shared = [_remove_keys(layer, BATCH_KEYS) for layer in request.layers]
    for choices in product(*axes):
        layers = shared + [layer for _, entry in choices for layer in entry]
        yield tuple(name for name, _ in choices), merge_layers(layers, request.frame, request.functions)


def _remove_keys(layer: Layer, keys: tuple[str, ...]) -> Layer:
    return replace(layer, values={key: value for key, value in layer.values.items() if key not in keys})


def _relocate_layer(
    request: Request, values: dict[str, Any], old: tuple[str, ...], new: tuple[str, ...]
) -> Layer:
    """A layer of `values` that were written at `old`, so that an error still gives their file and line."""
    source = request.layers[request.locate(*old[:2]).rank]
    lines = {(*new, *key[len(old) :]): line for key, line in source.lines.items() if key[: len(old)] == old}
    if old[:2] in source.lines:
        lines.setdefault(new, source.lines[old[:2]])
    return Layer(values, source.origin, lines)


def _resolve_grid_key(request: Request, name: str) -> tuple[str, ...]:
    """The key path that `name` in `grid` varies. A name that is no key is a term, and varies its prior."""
    head, _, rest = name.partition(".")
    if head in BATCH_KEYS and head not in _list_formula_words(request):
        source_location = request.locate("grid", name).where
        raise build_located_error(
            source_location, f"`grid` cannot vary `{head}`. Use one run for each value."
        )
    is_match_key = name in Matches.model_fields and (name not in list_keys(()))
    is_key = head in list_keys(()) or is_match_key
    if not is_key or name in _list_formula_words(request):
        return "priors", name
    if is_match_key:
        return "matches", name
    if head == "priors" or not rest:
        return (head, rest) if rest else (head,)
    return head, *rest.split(".")


def _list_formula_words(request: Request) -> set[str]:
    """A term such as `home` or `season` takes precedence over the key of that name."""
    formulas = list(request.spec.formula)
    for entry in request.spec.models.values():
        formulas.append(str(entry.get("formula") if isinstance(entry, dict) else entry))
    words = {
        word for text in formulas if "~" in text for word in re.findall(r"[\w.]+", text.partition("~")[2])
    }
    return words.union(request.spec.priors, ["home"])


def _list_grid_choices(request: Request, name: str) -> list[Choice]:
    path, choices = _resolve_grid_key(request, name), []
    for index, value in enumerate(request.spec.grid[name]):
        values = deepcopy(value)
        for key in reversed(path):
            values = {key: values}
        layer = _relocate_layer(request, values, ("grid", name, str(index)), path)
        resolve_file_paths(layer.values, Path(layer.origin).parent)
        if layer.values.keys() & set(DATA_KEYS) and request.frame is not None:
            raise SpecError(f"`grid` varies `{name}`, and a data frame was passed. Keep one.")
        choices.append((f"{name}={value}", [layer]))
    return choices


def build_model_layer(request: Request, name: str) -> Layer:
    """An entry of `models` as keys, with the files that it names independent of the working directory."""
    value = request.spec.models[name]
    if isinstance(value, dict):
        entry = _relocate_layer(request, deepcopy(value), ("models", name), ())
    else:
        key = "extends" if isinstance(value, str) and "~" not in value else "formula"
        entry = _relocate_layer(request, {key: value}, ("models", name), (key,))
    directory = Path(entry.origin).parent
    resolve_file_paths(entry.values, directory)
    if str(parent := entry.values.get("extends")).lower().endswith(SUFFIXES):
        entry.values["extends"] = str((directory / Path(str(parent)).expanduser()).absolute())
    return entry


def _load_model_layers(request: Request, name: str) -> list[Layer]:
    entry, source_location = build_model_layer(request, name), request.locate("models", name).where
    if request.frame is not None and entry.values.keys() & set(DATA_KEYS):
        raise build_located_error(
            source_location, f"The model '{name}' names its own data, and a data frame was passed. Keep one."
        )
    parent = entry.values.pop("extends", None)
    inherited = [] if parent is None else load_layers(str(parent), source_location=source_location)
    if request.frame is not None or request.spec.data or request.spec.dataset:
        # The run's own data replace those of an entry that it names.
        inherited = [_remove_keys(layer, DATA_KEYS) for layer in inherited]
    for layer in (*inherited, entry):
        if nested := layer.values.keys() & set(BATCH_KEYS):
            raise build_located_error(
                source_location,
                f"`{min(nested)}` is not valid inside the model '{name}'. Move it to the top.",
            )
    # The run's sampler settings, such as its seed, override those of an entry.
    overrides: dict[str, Any] = {"sampler": request.spec.sampler.model_dump(exclude_unset=True)}
    if request.spec.matches and (request.frame is not None or request.spec.data):
        # So do the columns of the run's own match table.
        overrides["matches"] = request.spec.matches.model_dump(
            mode="json", exclude_unset=True, exclude={"half_life", "period"}
        )
    return [*inherited, Layer(overrides), entry]
