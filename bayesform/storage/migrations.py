"""Upgrades of a saved fit's record and sampler statistics from earlier formats."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesform.storage.model_migration import migrate_model_from_format_1

type Json = dict[str, Any]

FORMAT_1_STATISTICS = {"depth": "tree_depth", "maxdepth_reached": "reached_max_treedepth"}
FORMAT_1_MAX_TREE_DEPTH = 10


def _migrate_from_format_1(old: Json) -> Json:
    sampling = old["sampling"]
    settings = sampling["settings"]
    return {
        "model": migrate_model_from_format_1(old["structure"], old["repeats"]),
        "spec": old["spec"],
        "sampling": {
            "engine": sampling["engine"],
            "engine_reason": sampling["reason"],
            "seed": sampling["seed"],
            "settings": {
                **{
                    key: settings[key]
                    for key in ("draws", "tune", "chains", "cores", "seed", "target_accept")
                },
                "robust_adaptation": settings["cautious"],
            },
            "retries": sampling["retries"],
            "elapsed_seconds": sampling["seconds"],
        },
        "versions": old["versions"],
        "draw_paths": old["draws"],
        "functions": old["functions"],
        "function_calls": {},
        "model_columns": old["model_columns"],
        "cache_key": old["key"],
    }


# By the format that each reads. Each returns the next format.
MIGRATIONS: dict[int, Callable[[Json], Json]] = {1: _migrate_from_format_1}


def migrate_record(record: Json, format_version: int) -> Json:
    """`record`, written in `format_version`, in the current format."""
    for version, migrate in MIGRATIONS.items():
        if version >= format_version:
            record = migrate(record)
    return record


def migrate_sample_stats(
    stats: dict[str, np.ndarray], format_version: int, engine: str
) -> dict[str, np.ndarray]:
    """`stats`, written in `format_version`, under ArviZ's names."""
    if format_version > 1:
        return stats
    stats = {FORMAT_1_STATISTICS.get(name, name): values for name, values in stats.items()}
    if engine == "native":
        # The native engine capped trajectories on purpose, and format 1 flagged each capped one.
        stats["reached_max_treedepth"] &= stats["tree_depth"] >= FORMAT_1_MAX_TREE_DEPTH
    return stats
