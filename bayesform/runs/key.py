"""A digest of all that determines a fit, so that a saved one is reused only if it would be identical."""

import hashlib
import secrets
from typing import Any

import pandas as pd

from bayesform.results.fit import Model
from bayesform.storage.functions import find_called_functions
from bayesform.storage.model_codec import encode_model
from bayesform.storage.record import format_json, get_versions
from bayesform.storage.rows import select_retained_rows

# Paths, parallelism and message text do not affect the draws.
IGNORED_KEYS: dict[str, Any] = {
    "data": True,
    "estimates_table": True,
    "versions": True,
    "sampler": {"cores", "progress"},
}
IGNORED_FIELDS = ("data_source", "notes", "parameters")


def compute_cache_key(model: Model) -> str:
    resolved = model.resolved
    if find_called_functions(resolved):
        return secrets.token_hex(32)  # Python code can change undetected.
    rows = select_retained_rows(resolved)
    content = (
        resolved.spec.model_dump(mode="json", exclude=IGNORED_KEYS),
        {name: value for name, value in encode_model(resolved).items() if name not in IGNORED_FIELDS},
        [
            (p.name, [(repr(prior), indices.tolist()) for prior, indices in p.distinct_priors.items()])
            for p in resolved.parameters.values()
        ],
        model.engine,
        get_versions(model.engine),
    )
    digest = hashlib.sha256(format_json(content).encode())
    for table in (rows, *resolved.extra_tables.values()):
        digest.update(repr(list(table.columns)).encode())
        digest.update(pd.util.hash_pandas_object(table).to_numpy().tobytes())
    return digest.hexdigest()
