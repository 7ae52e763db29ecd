"""A pydantic ValidationError as one message, with the file, the line and the nearest valid name."""

import re
from collections.abc import Callable, Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from bayesform.errors import BayesformError, build_located_error, build_unknown_error, find_nearest
from bayesform.spec.output_keys import list_output_keys
from bayesform.spec.schema import Sampler, Spec
from bayesform.spec.yaml_text import Key

MAPPING_ERROR_TYPES = ("dict_type", "model_type")
# Keywords of glm, lme4, brms and Bambi, and arguments of a run.
KEYWORD_HINTS = {
    "weights": "Weights go in the formula: weighted(y, w) ~ x.",
    "offset": "An offset goes in the formula: y ~ x + offset(log(exposure)).",
    "subset": "Use `filter`.",
    "dropna": 'Use missing="drop".',
    "iter": "Use `draws`, which does not count the tuning steps.",
    "warmup": "Use `tune`.",
    "random_seed": "Use `seed`.",
    "inference_method": "Use `method`.",
    "REML": "Leave it out: a posterior needs no such choice.",
    "out": "It is an argument of bf.run and an option of `bayesform run`, not a key.",
    "overwrite": "It is an argument of bf.run and an option of `bayesform run`, not a key.",
    "scheduler": "It is an argument of bf.run and an option of `bayesform run`, not a key.",
}


def list_keys(path: Key) -> list[str]:
    """The keys that are valid in the mapping at `path`."""
    if path and (options := list_output_keys(path[0])):
        return options
    model: type[BaseModel] = Spec
    for part in path:
        if part in model.model_fields:
            model = next(_find_models(model.model_fields[part].annotation), model)
    return [
        *model.model_fields,
        *(["extends", *Sampler.model_fields, *list_output_keys()] if model is Spec else []),
    ]


def _find_models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from _find_models(inner)


def convert_validation_error(
    error: ValidationError, locate_key: Callable[[Key], tuple[Key, str]]
) -> BayesformError:
    detail = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    kind, value = detail["type"], detail["input"]
    key, source_location = locate_key(tuple(map(str, detail["loc"])))
    if kind == "extra_forbidden" and len(key) == 1 and key[0] in KEYWORD_HINTS:
        return build_located_error(source_location, f"Unknown key '{key[0]}'. {KEYWORD_HINTS[key[0]]}")
    if kind == "extra_forbidden":
        return build_unknown_error("key", key[-1], list_keys(key[:-1]), source_location)
    if kind == "missing":
        return build_located_error(source_location, f"The key '{'.'.join(key)}' is missing. Add it.")
    reason = detail["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    if not key:
        return build_located_error(source_location, f"Invalid settings: {reason}.")
    # Past the keys, pydantic's path goes on with the names of types.
    name = ".".join(key[: 2 if key[1:] and _is_key(key) else 1])
    if key[0] == "priors" and key[1:]:
        return build_located_error(
            source_location, f"'{name}' must be text such as 'Normal(0, 1)', a number, or a mapping by level."
        )
    if kind in MAPPING_ERROR_TYPES:
        reason = "it should be keys with values, indented below it, with a space after each colon"
    elif value is None:
        reason += ". If null is meant as text, put it in quotes"
    elif kind == "literal_error" and (nearest := find_nearest(str(value), re.findall("'(.*?)'", reason))):
        return build_located_error(
            source_location, f"Invalid value {value!r:.60} for '{name}': {reason}. Did you mean '{nearest}'?"
        )
    return build_located_error(source_location, f"Invalid value {value!r:.60} for '{name}': {reason}.")


def _is_key(key: Key) -> bool:
    return key[0] in ("priors", "levels", "reference", "names", "grid", "models") or key[1] in list_keys(
        key[:1]
    )
