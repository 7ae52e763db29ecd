"""All of a saved fit but its arrays, as JSON. The keys here and in `model_schema` are the file format."""

import json
from functools import cache
from importlib.metadata import version
from typing import Any, TypedDict

import numpy as np
from pydantic import TypeAdapter

from bayesform import __version__
from bayesform.diagnostics.inference import Sampling
from bayesform.engines.protocol import Settings
from bayesform.spec.schema import Spec
from bayesform.storage.functions import FunctionCallJson
from bayesform.storage.migrations import migrate_record
from bayesform.storage.model_schema import ModelJson

SAMPLING_PACKAGES = {"native": ("numpy", "numba", "nutpie"), "bambi": ("numpy", "nutpie", "bambi", "pymc")}


class SettingsJson(TypedDict):
    draws: int
    tune: int
    chains: int
    cores: int
    seed: int
    target_accept: float
    robust_adaptation: bool


class SamplingJson(TypedDict):
    engine: str
    engine_reason: str
    seed: int
    settings: SettingsJson
    retries: list[str]
    elapsed_seconds: float


class RecordJson(TypedDict):
    """`draw_paths` gives each parameter's HDF5 path. A run compares `cache_key` before it reuses the fit."""

    model: ModelJson
    spec: dict[str, Any]
    sampling: SamplingJson
    versions: dict[str, str]
    draw_paths: dict[str, str]
    functions: list[str]
    function_calls: dict[str, FunctionCallJson]
    model_columns: list[str]
    cache_key: str


def encode_sampling(sampling: Sampling) -> SamplingJson:
    settings = sampling.settings
    return {
        "engine": sampling.engine,
        "engine_reason": sampling.reason,
        "seed": sampling.seed,
        "settings": {
            "draws": settings.draws,
            "tune": settings.tune,
            "chains": settings.chains,
            "cores": settings.cores,
            "seed": settings.seed,
            "target_accept": settings.target_accept,
            "robust_adaptation": settings.is_robust,
        },
        "retries": list(sampling.retries),
        "elapsed_seconds": sampling.seconds,
    }


def decode_sampling(stored: SamplingJson) -> Sampling:
    settings = stored["settings"]
    return Sampling(
        engine=stored["engine"],
        reason=stored["engine_reason"],
        seed=stored["seed"],
        settings=Settings(
            draws=settings["draws"],
            tune=settings["tune"],
            chains=settings["chains"],
            cores=settings["cores"],
            seed=settings["seed"],
            target_accept=settings["target_accept"],
            is_robust=settings["robust_adaptation"],
        ),
        retries=tuple(stored["retries"]),
        seconds=stored["elapsed_seconds"],
    )


@cache
def get_versions(engine: str) -> dict[str, str]:
    """The package versions that determine an engine's draws."""
    return {"bayesform": __version__} | {name: version(name) for name in SAMPLING_PACKAGES[engine]}


def dump_spec(spec: Spec) -> dict[str, Any]:
    """The keys that differ from their defaults, as a YAML file would give them."""
    values = spec.model_dump(mode="json", exclude_defaults=True)
    first = ("description", "formula", "family", "link", "data", "dataset", "simulated", "filter")
    return {key: values[key] for key in (*first, *values) if key in values}


def format_json(value: object) -> str:
    """Unbounded priors are written with Infinity, as Python's json reads it."""
    return json.dumps(value, default=np.generic.item, separators=(",", ":"))


@cache
def _build_validator() -> TypeAdapter[RecordJson]:
    return TypeAdapter(RecordJson)


def parse_record(text: str, format_version: int) -> RecordJson:
    """Migrate and validate a record. An unknown key is an error: ignoring it could change the model."""
    record = migrate_record(json.loads(text), format_version)
    return _build_validator().validate_python(record, extra="forbid")
