"""How to make the fit again, without directory names."""

import re
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from bayesform.diagnostics.inference import Sampling
from bayesform.models.definition import ResolvedModel
from bayesform.spec.registry import map_file_paths
from bayesform.spec.request import Request
from bayesform.spec.yaml_text import format_yaml
from bayesform.storage.record import dump_spec

# What these mean depends on the layer that set them: an inherited one may not apply to new data.
LAYERED_KEYS = ("priors", "reference", "zero_sum", "names", "hypotheses", "plots")
DIRECTORIES = re.compile(r"""(?<![^\s'"(])(?:[A-Za-z]:|~)?[/\\](?:[^/\\\n:'"]*[/\\])+""")


class ReproductionSteps(NamedTuple):
    yaml: str
    command: str
    advice: str


def get_file_name(path: str) -> str:
    """The last part of a path from any system. Windows paths take either kind of slash."""
    return PureWindowsPath(path).name or path


def remove_directories(message: str) -> str:
    return DIRECTORIES.sub("", message)


def depends_on_layers(request: Request) -> bool:
    setters = [layer for layer in request.layers if layer.values.keys() & set(LAYERED_KEYS)]
    return len(setters) > 1 or any(request.locate(key).is_adaptable for key in LAYERED_KEYS)


def nest_in_layers(request: Request, values: dict[str, Any]) -> dict[str, Any]:
    """`values`, with the layered keys nested under `extends` as they were specified."""
    inherited: dict[str, Any] = {}
    for layer in request.layers:
        if specified := {key: layer.values[key] for key in LAYERED_KEYS if key in layer.values}:
            inherited = ({"extends": inherited} if inherited else {}) | specified
    return {key: values[key] for key in values if key not in LAYERED_KEYS} | {"extends": inherited}


def build_reproduction_steps(
    model: ResolvedModel, sampling: Sampling, request: Request | None
) -> ReproductionSteps:
    values = dump_spec(model.spec)
    map_file_paths(values, get_file_name)
    values.pop("versions", None)
    if request and depends_on_layers(request):
        values = nest_in_layers(request, values)
    values["sampler"] = values.get("sampler", {}) | {"engine": sampling.engine, "seed": sampling.seed}
    command, advice = "bayesform run model.yaml", ""
    if model.source == model.spec.data:
        advice = f"Keep {values['data']} in the same directory."
    elif model.spec.data or not model.spec.dataset or not model.source.startswith(model.spec.dataset):
        values = {key: value for key, value in values.items() if key not in ("data", "dataset")}
        command += " --data FILE"
        advice = 'The data were passed in memory: save them as FILE, or call bf.fit("model.yaml", data).'
    if model.frame is None and not model.spec.data and not model.spec.dataset:
        advice = (
            f"This fit was saved without its data or any filter: FILE must hold the same {model.row_count:,} "
            "rows that were fitted."
        )
    if model.functions:
        advice += f" It must be run from Python, with your functions: {', '.join(model.functions)}."
    return ReproductionSteps(format_yaml(values), command, advice)
