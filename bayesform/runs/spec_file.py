"""A run's spec.yaml: one file, with the seed and versions, that gives the same draws again."""

import warnings
from collections.abc import Collection
from typing import Any

from bayesform.errors import BayesformError
from bayesform.models.holdout import split_holdout
from bayesform.models.resolve import resolve_model
from bayesform.report.reproduction import depends_on_layers, nest_in_layers
from bayesform.results.fit import Fit
from bayesform.runs.variants import build_model_layer
from bayesform.spec.request import Layer, Request, merge_layers
from bayesform.spec.yaml_text import format_yaml
from bayesform.storage.record import dump_spec


def format_spec_file(request: Request, seed: int, fits: list[Fit], omitted_keys: Collection[str] = ()) -> str:
    values = dump_spec(request.spec)
    # In a flat file an inherited output would be user-specified, and an error where it does not apply.
    for key in omitted_keys:
        values.pop(key, None)
        if key in values.get("plots", ()):
            values["plots"] = [plot for plot in values["plots"] if plot != key]
    values["sampler"] = {"seed": seed} | values.get("sampler", {})
    values["versions"] = {name: version for fit in fits for name, version in fit.versions.items()}
    for name in request.spec.models:
        values["models"][name] = build_model_layer(request, name).values
    if depends_on_layers(request) and not _is_equivalent_when_flat(request, values, fits[0]):
        values = nest_in_layers(request, values)
    comments = ["The settings of one run. `bayesform run` on this file makes the same draws."]
    if request.frame is not None:
        comments.append("Its data were a data frame: pass the same rows again.")
    if any(fit.model.resolved.simulated for fit in fits):
        comments.append("The data are simulated.")
    return "".join(f"# {comment}\n" for comment in comments) + format_yaml(values)


def _is_equivalent_when_flat(request: Request, values: dict[str, Any], fit: Fit) -> bool:
    """Whether the merged keys alone mean what the layers did."""
    if request.spec.is_batch or fit.select_hypotheses() != request.spec.hypotheses:
        return False
    flat = merge_layers([Layer(values)], request.frame, request.functions)
    try:
        with warnings.catch_warnings(action="ignore"):
            rebuilt = resolve_model(flat, split_holdout(flat)[0])
    except BayesformError:
        return False
    expected, actual = (
        {name: (p.priors, p.prior_centering) for name, p in model.parameters.items()}
        for model in (fit.model.resolved, rebuilt)
    )
    return expected == actual
