"""A model with no rows, row labels or file paths."""

import re
from dataclasses import replace
from functools import cache

from bayesform.errors import SpecError
from bayesform.models.definition import ResolvedModel
from bayesform.spec.schema import Spec
from bayesform.storage.functions import FingerprintedFunctions, record_calls
from bayesform.storage.record import dump_spec
from bayesform.terms.parameter_builder import DEFAULT
from bayesform.utils.resources import get_builtin_directory

# An allowlist, so that a key added later is private by default.
SHAREABLE_KEYS = {
    "formula", "family", "link", "simulated", "matches", "missing", "levels", "priors", "correlate",
    "zero_sum", "reference", "names", "sampler", "hypotheses", "exposure", "decimal", "thousands", "na",
    "types", "date_format", "custom_families", "nonlinear", "residual_correlation",
}  # fmt: skip
ROW_REFERENCE = re.compile(r"\brows?\b")


def remove_data(model: ResolvedModel) -> ResolvedModel:
    if columns := model.latent_columns:
        raise SpecError(
            f"The draws of {columns[0].name} estimate the values of single rows, so this fit cannot be saved "
            "without its data. Share its summary, or leave out include_data=False."
        )
    values = dump_spec(model.spec)
    # The terms hold what prediction needs of a table.
    literals = {
        name: value for name, value in model.spec.extra_data.items() if isinstance(value, list | int | float)
    }
    parameters = {
        name: replace(parameter, sources=tuple(map(_remove_source_location, parameter.sources)))
        for name, parameter in model.parameters.items()
    }
    return replace(
        model,
        parameters=parameters,
        source="simulated data (not saved)" if model.simulated else "data that were not saved",
        notes=tuple(note for note in model.notes if not ROW_REFERENCE.search(note)),
        unobserved_rows={},
        spec=Spec.model_validate(
            {key: values[key] for key in values if key in SHAREABLE_KEYS} | {"extra_data": literals}
        ),
        functions=FingerprintedFunctions(model.functions, record_calls(model, include_data=False)),
        extra_tables={},
        frame=None,
        table=None,
    )


@cache
def _remove_source_location(source: str) -> str:
    entries = (f"formulas/{file.name}:" for file in get_builtin_directory("formulas").iterdir())
    return source if source == DEFAULT or source.startswith(tuple(entries)) else "stated"
