"""A saved fit holds no code, so it records fingerprints of its Python functions' values for `load`.

With the rows saved, a function is evaluated on them. Without, it is evaluated on a grid that reveals only
each column's rounded range and those levels that the model saves anyway.
"""

import hashlib
import json
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from bayesform.errors import BayesformError
from bayesform.formula.evaluate import Functions
from bayesform.formula.node import Node
from bayesform.models.definition import ResolvedModel
from bayesform.models.formulas import read_spec_formula

GRID_SIZE = 101
PROJECTION_COUNT = 3
RELATIVE_TOLERANCE = 1e-7


class FingerprintJson(TypedDict):
    """`digest` covers shape, labels and non-finite values. `projections` are weighted sums of the rest."""

    digest: str
    projections: list[float]
    norm: float


class FunctionCallJson(TypedDict):
    """`grid` has the inputs by column (None: the saved rows). `fingerprint` is None if it raised."""

    grid: dict[str, list[float] | list[str]] | None
    fingerprint: FingerprintJson | None


class FingerprintedFunctions(dict[str, Callable[..., Any]]):
    """The functions of a model without rows, from which `calls` could not be computed again."""

    def __init__(self, functions: Functions, calls: dict[str, FunctionCallJson]) -> None:
        super().__init__(functions)
        self.calls = calls


def find_function_calls(model: ResolvedModel) -> dict[str, Node]:
    """The formulas' calls of the caller's Python functions, by their text."""
    if not model.functions:
        return {}
    roots = read_spec_formula(model.spec, model.functions).nodes()
    return {str(node): node for root in roots for node in root.walk() if node.calls(*model.functions)}


def find_called_functions(model: ResolvedModel) -> tuple[str, ...]:
    return tuple(sorted({node.value for node in find_function_calls(model).values()}))


def select_called_functions(model: ResolvedModel) -> Functions:
    functions = {name: model.functions[name] for name in find_called_functions(model)}
    return FingerprintedFunctions(functions, record_calls(model)) if model.frame is None else functions


def record_calls(model: ResolvedModel, *, include_data: bool = True) -> dict[str, FunctionCallJson]:
    if model.frame is None:
        return model.functions.calls if isinstance(model.functions, FingerprintedFunctions) else {}
    calls: dict[str, FunctionCallJson] = {}
    for text, node in find_function_calls(model).items():
        grid = None if include_data else _build_grid(model, model.frame, node.names())
        calls[text] = {"grid": grid, "fingerprint": _compute_fingerprint(model, node, grid)}
    return calls


def compare_calls(model: ResolvedModel, calls: dict[str, FunctionCallJson]) -> Iterator[tuple[str, bool]]:
    """Each call that has a fingerprint, and whether `model.functions` reproduce it."""
    for text, node in find_function_calls(model).items():
        if text in calls and (expected := calls[text]["fingerprint"]):
            actual = _compute_fingerprint(model, node, calls[text]["grid"])
            yield text, actual is not None and _is_close(actual, expected)


def _is_close(actual: FingerprintJson, expected: FingerprintJson) -> bool:
    """The tolerance allows for another platform's rounding."""
    values = [[*fingerprint["projections"], fingerprint["norm"]] for fingerprint in (actual, expected)]
    return actual["digest"] == expected["digest"] and np.allclose(
        values[0], values[1], rtol=0, atol=RELATIVE_TOLERANCE * expected["norm"]
    )


def _compute_fingerprint(
    model: ResolvedModel, node: Node, grid: dict[str, list[float] | list[str]] | None
) -> FingerprintJson | None:
    """None if the function raises on these inputs."""
    frame = None if grid is None else pd.DataFrame({name: _build_column(grid[name]) for name in grid})
    try:
        with warnings.catch_warnings(action="ignore"):
            values = np.asarray(model.rows(frame)(node))
    except BayesformError:
        return None
    if values.dtype.kind in "biuf":
        numbers = values.astype(float).ravel()
        is_finite = np.isfinite(numbers)
        exact_part = [f"{index}={numbers[index]}" for index in np.flatnonzero(~is_finite)]
        numbers[~is_finite] = 0
    else:
        numbers, exact_part = np.zeros(0), [str(label) for label in values.ravel()]
    digest = hashlib.sha256(json.dumps([values.shape, exact_part]).encode()).hexdigest()
    # Weights from a formula, since a random generator's stream may change between NumPy versions.
    indices = np.arange(1, len(numbers) + 1)
    projections = [float(numbers @ np.sin(indices * np.sqrt(k + 2))) for k in range(PROJECTION_COUNT)]
    return {"digest": digest, "projections": projections, "norm": float(np.linalg.norm(numbers))}


def _build_column(values: list[float] | list[str]) -> np.ndarray | pd.Categorical[str]:
    return pd.Categorical(values) if values and isinstance(values[0], str) else np.array(values, dtype=float)


def _build_grid(
    model: ResolvedModel, frame: pd.DataFrame, names: Collection[str]
) -> dict[str, list[float] | list[str]]:
    saved_levels = {label for p in model.parameters.values() for axis in p.axes for label in axis.labels}
    grid: dict[str, list[float] | list[str]] = {}
    for position, name in enumerate(names):
        column = frame[name]
        if pd.api.types.is_numeric_dtype(column):
            values = _build_numeric_grid(column.to_numpy(dtype=float))
        else:
            values = np.array(sorted(saved_levels.intersection(map(str, column.unique()))) or [""])
        # GRID_SIZE is prime, so each stride permutes the grid, and no two columns are equal.
        grid[name] = np.resize(values, GRID_SIZE)[np.arange(GRID_SIZE) * (position + 1) % GRID_SIZE].tolist()
    return grid


def _build_numeric_grid(values: np.ndarray) -> np.ndarray:
    """Within the range of `values`, where the function is defined, rounded inward so as to reveal no row."""
    values = values[np.isfinite(values)]
    if not len(values) or not (span := np.ptp(values)):
        return np.ones(1)
    step = 10 ** np.floor(np.log10(span / 4))
    grid = np.linspace(np.ceil(values.min() / step) * step, np.floor(values.max() / step) * step, GRID_SIZE)
    return grid.round() if (values % 1 == 0).all() else grid
