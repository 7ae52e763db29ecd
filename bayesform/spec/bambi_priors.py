"""`bambi.Prior` objects in the notation of `priors`. Bambi is never imported."""

from collections.abc import Callable, Iterator, Mapping
from typing import Protocol, TypeGuard

import numpy as np

from bayesform.errors import SpecError
from bayesform.spec.request import COMMON_WITH_INTERCEPT, OTHER_LEVELS
from bayesform.utils import limits

# These tell PyMC how to store or initialize a variable.
IGNORED_ARGUMENTS = ("initval", "shape", "dims")
# PyMC's other parameterizations: (distribution, argument) to our argument and its value.
CONVERSIONS: dict[tuple[str, str], tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
    **{
        (name, "tau"): ("sigma", lambda precision: precision**-0.5)
        for name in ("Normal", "HalfNormal", "LogNormal", "TruncatedNormal", "SkewNormal")
    },
    **{(name, "lam"): ("sigma", lambda precision: precision**-0.5) for name in ("StudentT", "HalfStudentT")},
    ("Exponential", "scale"): ("lam", np.reciprocal),
}
ALIASES = {"Lognormal": "LogNormal"}


class BambiPrior(Protocol):
    name: str
    args: dict[str, object]
    dist: object


def is_bambi_object(value: object, class_name: str) -> bool:
    return any(
        base.__name__ == class_name and base.__module__.partition(".")[0] == "bambi"
        for base in type(value).__mro__
    )


def is_bambi_prior(value: object) -> TypeGuard[BambiPrior]:
    return is_bambi_object(value, "Prior")


def has_centered_intercept(priors: object) -> bool:
    """Whether an intercept has a `bambi.Prior`, which Bambi puts on its value at the predictors' means."""
    is_from_bambi = set(_iterate_intercept_origins(priors, 0))
    if len(is_from_bambi) > 1:
        raise SpecError(
            "One intercept has a bambi.Prior, which is on its value at the predictors' means, and another "
            "has a prior in text, which is on the reported value. Set `center_predictors` to choose for both."
        )
    return True in is_from_bambi


def _iterate_intercept_origins(priors: object, depth: int) -> Iterator[bool]:
    """For each prior that reaches an intercept, whether it is a `bambi.Prior`."""
    if not isinstance(priors, Mapping) or depth > 2:
        return
    for key, value in priors.items():
        if str(key).rpartition("_")[2] == "Intercept":
            yield is_bambi_prior(value)
        elif key == "common" and is_bambi_prior(value) and "Intercept" not in priors:
            yield True
        else:
            yield from _iterate_intercept_origins(value, depth + 1)


def translate_priors(value: object, path: tuple[str, ...] = ()) -> object:
    """`value` with each `bambi.Prior` as text, or as a list of texts if its arguments are arrays."""
    limits.check_limit(len(path), limits.YAML_DEPTH, "levels of nesting in a setting", "Flatten it.")
    if isinstance(value, Mapping):
        return {
            COMMON_WITH_INTERCEPT if key == "common" and is_bambi_prior(item) else key: translate_priors(
                item, (*path, str(key))
            )
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [translate_priors(item, (*path, str(index))) for index, item in enumerate(value)]
    if not is_bambi_prior(value):
        return value
    try:
        texts = _format_prior(value, path[-1:] == ("threshold",))
    except SpecError as error:
        raise SpecError(f"In the prior for {'.'.join(path) or 'priors'}: {error}") from None
    if len(set(texts)) == 1:
        return texts[0]
    hyperpriors = {key: item for key, item in value.args.items() if is_bambi_prior(item)}
    others = [item for key, item in value.args.items() if key not in (*hyperpriors, *IGNORED_ARGUMENTS)]
    if all(np.asarray(item).size == 1 for item in others):
        # Only a hyperprior has arrays. They run over the term's columns, not over its levels.
        return {OTHER_LEVELS: texts[0], **{key: translate_priors(item) for key, item in hyperpriors.items()}}
    return texts


def _format_prior(prior: BambiPrior, is_threshold: bool = False) -> list[str]:
    """One text for each element of the broadcast arguments."""
    if prior.dist is not None:
        raise SpecError("A bambi.Prior with `dist` is Python code. Use a named distribution, or to_pymc().")
    name, arguments = ALIASES.get(prior.name, prior.name), {}
    for key, value in prior.args.items():
        if key in ("transform", "default_transform"):
            # Thresholds are ordered wherever the family requires it. Elsewhere it would change the prior.
            if value is not None and not (is_threshold and getattr(value, "name", None) == "ordered"):
                raise SpecError(f"`{key}` is supported only as the ordered transform of `threshold`.")
        elif key not in IGNORED_ARGUMENTS and value is not None:
            target, convert = CONVERSIONS.get((name, key), (key, None))
            if target != key and target in prior.args:
                raise SpecError(f"{name} takes `{key}` or `{target}`, not both.")
            if convert and is_bambi_prior(value):
                raise SpecError(f"`{key}` cannot have a hyperprior. Put the hyperprior on `{target}`.")
            arguments[target] = _format_argument(key, value, convert)
    sizes = {key: len(texts) for key, texts in arguments.items() if len(texts) != 1}
    if len(set(sizes.values())) > 1 or 0 in sizes.values():
        raise SpecError(f"The array arguments of {name} must have one non-zero length, not {sizes}.")
    return [
        f"{name}({', '.join(f'{key}={texts[index % len(texts)]}' for key, texts in arguments.items())})"
        for index in range(max(sizes.values(), default=1))
    ]


def _format_argument(
    key: str, value: object, convert: Callable[[np.ndarray], np.ndarray] | None
) -> list[str]:
    if is_bambi_prior(value):
        return _format_prior(value)
    try:
        numbers = np.asarray(value, dtype=float)
    except TypeError, ValueError:
        raise SpecError(f"`{key}` must be a number, an array or a bambi.Prior, not {value!r:.60}.") from None
    if numbers.squeeze().ndim > 1:
        raise SpecError(f"`{key}` has the shape {numbers.shape}. Key the priors by level instead.")
    if convert and not (numbers > 0).all():
        raise SpecError(f"`{key}` must be positive, not {value}.")
    return list(map(repr, np.ravel(convert(numbers) if convert else numbers).tolist()))
