"""What a pickle of a model or fit holds: no more of the data than a saved fit."""

from dataclasses import replace

from bayesform.models.definition import ResolvedModel
from bayesform.spec.request import Request
from bayesform.storage.functions import select_called_functions
from bayesform.storage.rows import select_retained_rows


def remove_unused_data(model: ResolvedModel, request: Request) -> tuple[ResolvedModel, Request]:
    """Both without unused columns, filtered or held-out rows, and functions that no formula calls."""
    functions = select_called_functions(model)
    if model.frame is not None:
        rows = select_retained_rows(model)
        model = replace(model, frame=rows[list(model.frame.columns)], table=rows)
    return replace(model, functions=functions), replace(request, frame=None, functions=functions)
