"""The arguments of `bambi.Model` and of its `fit`, translated to this package's keys."""

import inspect
import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

from bayesform.errors import SpecError
from bayesform.spec.bambi_priors import has_centered_intercept, is_bambi_object, translate_priors
from bayesform.spec.registry import Data, Target, build_request
from bayesform.spec.request import Request
from bayesform.utils.arguments import validate_flag

SAMPLER_ALIASES = {
    "random_seed": "seed",
    "progressbar": "progress",
    "num_chains": "chains",
    "num_draws": "draws",
}
# These choose how NUTS runs or what a trace stores. None changes the posterior.
IGNORED_SAMPLER_KEYWORDS = (
    "init", "n_init", "max_treedepth", "chain_method", "discard_tuned_samples", "omit_offsets",
    "include_mean", "include_response_params", "idata_kwargs", "compute_convergence_checks",
)  # fmt: skip
KNOTS_VARIABLE = re.compile(r"\bknots\s*=\s*([^\W\d]\w*)\s*[,)]")
NUTS_IMPLEMENTATIONS = ("pymc", "mcmc", "nutpie", "numpyro", "blackjax")


def translate_sampler_keywords(keywords: Mapping[str, object]) -> dict[str, Any]:
    """`keywords` with those of `bambi.Model.fit` renamed or removed. All others are unchanged."""
    result: dict[str, Any] = dict(keywords)
    for group in ("nuts", "nuts_sampler_kwargs"):
        if not isinstance(options := result.pop(group, None) or {}, Mapping):
            raise SpecError(f"`{group}` must be a mapping such as {{'target_accept': 0.9}}.")
        for key, value in options.items():
            _set_key(result, key, value, f"{group}['{key}']")
    for alias, key in SAMPLER_ALIASES.items():
        _set_key(result, key, result.pop(alias, None), alias)
    for key in ("inference_method", "nuts_sampler"):
        method = result.pop(key, None)
        if method is not None and str(method).replace("nuts", "").strip("_") not in NUTS_IMPLEMENTATIONS:
            raise SpecError(f"{key}={method!r} is not supported: every fit uses MCMC. Remove `{key}`.")
    return {key: value for key, value in result.items() if key not in IGNORED_SAMPLER_KEYWORDS}


def build_call_request(
    target: Target | None,
    data: Data | None,
    keywords: Mapping[str, object],
    functions: Mapping[str, Any] | None,
) -> Request:
    """`build_request` for a Python call, which may use Bambi's objects and keywords."""
    settings = translate_sampler_keywords(keywords)
    settings["formula"] = _translate_formula(settings.get("formula"))
    if "priors" in settings:
        if settings.get("center_predictors") is None and has_centered_intercept(settings["priors"]):
            settings["center_predictors"] = True
        settings["priors"] = translate_priors(settings["priors"])
    if "link" in settings:
        settings["link"] = _translate_link(settings["link"])
    _remove_unsupported(settings)
    if (dropna := settings.pop("dropna", None)) is not None:
        validate_flag(dropna, "dropna")
        _set_key(settings, "missing", "drop" if dropna else "error", "dropna")
    if (namespace := settings.pop("extra_namespace", None)) is not None:
        if not isinstance(namespace, Mapping):
            raise SpecError(f"`extra_namespace` must map names to values, not {namespace!r:.60}.")
        functions = {name: item for name, item in namespace.items() if callable(item)} | dict(functions or {})
        if values := {name: item for name, item in namespace.items() if not callable(item)}:
            settings["extra_data"] = values | dict(settings.get("extra_data") or {})
    target = _translate_formula(target)
    extra_data, formulas = settings.get("extra_data") or {}, [target, settings["formula"]]
    if isinstance(extra_data, Mapping) and (knots := _read_caller_knots(formulas, extra_data)):
        settings["extra_data"] = knots | dict(extra_data)
    return build_request(target, data, settings, functions)


def _read_caller_knots(formulas: list[object], known: Mapping[str, object]) -> dict[str, object]:
    """The caller's lists of numbers that `knots=name` names in the call's own formulas, as in Bambi."""
    texts = (text for item in formulas for text in (item if isinstance(item, list | tuple) else [item]))
    names = {name for text in texts if isinstance(text, str) for name in KNOTS_VARIABLE.findall(text)}
    frame = inspect.currentframe() if names - known.keys() else None
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "bayesform":
        frame = frame.f_back
    if frame is None:
        return {}
    values = {name: frame.f_locals.get(name, frame.f_globals.get(name)) for name in sorted(names)}
    return {name: value for name, value in values.items() if _is_list_of_numbers(value)}


def _is_list_of_numbers(value: object) -> bool:
    items = value.tolist() if hasattr(value, "tolist") else value
    return isinstance(items, list | tuple) and all(isinstance(item, Real) for item in items)


def _set_key(settings: dict[str, Any], key: str, value: object, alias: str) -> None:
    if value is None:
        return
    if settings.get(key) is not None and settings[key] != value:
        raise SpecError(f"`{alias}` conflicts with {key}={settings[key]!r}. Keep one.")
    settings[key] = value


def _translate_formula(formula: Any) -> Any:
    return [formula.main, *formula.additionals] if is_bambi_object(formula, "Formula") else formula


def _translate_link(link: Any) -> Any:
    if isinstance(link, Mapping):
        return {name: _translate_link(item) for name, item in link.items()}
    if not is_bambi_object(link, "Link"):
        return link
    if link.linkinv_backend is not None:
        raise SpecError("A bambi.Link with functions of its own is not supported. Start from to_pymc().")
    return link.name


def _remove_unsupported(settings: dict[str, Any]) -> None:
    """Remove the keywords that have no counterpart, and raise for those that would change the model."""
    settings.pop("noncentered", None)
    if settings.pop("potentials", None):
        raise SpecError("`potentials` is not supported. Use a truncated prior, or add them to to_pymc().")
    if is_bambi_object(settings.get("family"), "Family"):
        raise SpecError("`family` takes a name. Define a family of your own under `custom_families`.")
