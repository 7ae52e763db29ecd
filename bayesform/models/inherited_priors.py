"""Tells a prior that a later layer made inapplicable from one that was misspelled all along."""

import re
import warnings
from collections.abc import Sequence

from bayesform.errors import BayesformError, build_located_error
from bayesform.models.definition import ResolvedModel
from bayesform.models.resolve import resolve_model
from bayesform.spec.request import Layer, Request, merge_layers
from bayesform.spec.yaml_text import Key

DATA_KEYS = ("data", "dataset", "simulated")
GENERIC_NAMES = ("Intercept", "common", "group", "specific", "sigma", "ell", "simplex", "linear", "corr")


def validate_skipped_priors(models: Sequence[tuple[ResolvedModel, Request]]) -> None:
    """Raise for a user's prior that applies neither to one of `models` nor to a model that they extend."""
    checked: set[tuple[Key, str]] = set()
    for model, request in models:
        for path, message in model.skipped_priors.items():
            location = request.locate(*path)
            if request.layers[location.rank].is_validated or (path, location.where) in checked:
                continue
            is_applied = any(
                _applies_prior(other, path) and other_request.locate(*path).where == location.where
                for other, other_request in models
            )
            # A file of priors alone also serves models of other columns.
            is_for_other_models = _is_library(request, location.rank) and all(
                _names_unused_column(other, path) for other, _ in models
            )
            if not (
                is_applied or is_for_other_models or _applies_to_ancestor(model, request, path, location.rank)
            ):
                raise build_located_error(location.where, message)
            checked.add((path, location.where))


def _applies_prior(model: ResolvedModel, path: Key) -> bool:
    is_skipped = any(path[: len(skipped)] == skipped for skipped in model.skipped_priors)
    return path[1] in model.spec.priors and not is_skipped


def _applies_to_ancestor(model: ResolvedModel, request: Request, path: Key, rank: int) -> bool:
    """Whether the prior applies to the model that the layers up to `rank`, or a later one, describe."""
    spec = request.spec
    data_layer = Layer({key: getattr(spec, key) for key in DATA_KEYS} | {"holdout": None})
    for end in range(rank + 1, len(request.layers)):
        layers = request.layers[:end]
        if not any("formula" in layer.values for layer in layers):
            layers = (Layer({"formula": spec.formula, "family": spec.family}), *layers)
        ancestor = merge_layers([*layers, data_layer], request.frame, request.functions)
        # Restating the formula makes every inapplicable prior a skipped one, and not an error.
        ancestor = ancestor.with_layer(Layer({"formula": ancestor.spec.formula}))
        try:
            with warnings.catch_warnings(action="ignore"):
                if _applies_prior(resolve_model(ancestor), path):
                    return True
        except BayesformError:
            # These data do not suit the ancestor, so only its text can be consulted.
            is_same_formula = ancestor.spec.formula == spec.formula and ancestor.spec.family == spec.family
            if not is_same_formula and _is_spelled_from(path[1], " ".join(ancestor.spec.formula)):
                return True
    return False


def _is_library(request: Request, rank: int) -> bool:
    """Whether the layer at `rank` is a file that neither has nor inherits a formula."""
    origin = request.layers[rank].origin
    layers = [layer for index, layer in enumerate(request.layers) if index <= rank or layer.origin == origin]
    return not any("formula" in layer.values for layer in layers)


def _names_unused_column(model: ResolvedModel, path: Key) -> bool:
    if model.table is None or model.frame is None:
        return False
    unused = model.table.columns.difference(model.frame.columns, sort=False)
    return bool(set(re.findall(r"[\w.]+", path[1].removesuffix("_sigma"))) & set(unused))


def _is_spelled_from(name: str, formula: str) -> bool:
    """Whether each word of the parameter `name`, up to its level, is in `formula` or is a generic name."""
    return set(_split_words(name.partition("[")[0])) <= {*_split_words(formula), *GENERIC_NAMES}


def _split_words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text)
