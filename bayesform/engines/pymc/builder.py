"""A model's PyMC statements as they are written, with the columns, dims and names that they use."""

import ast
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from bayesform.engines.pymc.code import Identifiers, format_literal
from bayesform.models.definition import ResolvedModel
from bayesform.models.idata import escape_netcdf_name
from bayesform.terms.base import Axis

RESERVED_IDENTIFIERS = (
    "Path", "az", "coords", "data", "idata", "model", "np", "pd", "pm", "pt", "row_count", "size", "table",
    "y", "trials", "lower", "upper", "truncation_lower", "truncation_upper",
)  # fmt: skip
MAX_LISTED_LEVELS = 30


@cache
def read_helper_sources() -> dict[str, str]:
    """The functions and classes that the statements may call, by name. Each calls only earlier ones."""
    text = Path(__file__).with_name("helpers.txt").read_text(encoding="utf-8")
    definitions = (node for node in ast.parse(text).body if isinstance(node, ast.FunctionDef | ast.ClassDef))
    return {node.name: ast.get_source_segment(text, node) or "" for node in definitions}


class DescriptionBuilder:
    """`is_standalone` omits what a script cannot hold or need not show, none of which changes the density:
    step sizes for the sampler, and NumPy samplers for families that PyMC lacks.

    `foreign_dims` are dims that another library defines in the same PyMC model, with their labels.
    """

    def __init__(
        self, model: ResolvedModel, *, is_standalone: bool, foreign_dims: Mapping[str, Sequence[object]]
    ) -> None:
        self.model, self.rows = model, model.rows()
        self.is_standalone, self.foreign_dims = is_standalone, foreign_dims
        self.statements: list[str] = []
        self.columns: dict[str, np.ndarray] = {}
        self.samplers: dict[str, Callable[..., np.ndarray]] = {}
        self.identifiers = Identifiers([*RESERVED_IDENTIFIERS, *read_helper_sources()])
        self.dims: dict[Axis, str] = {}
        self._level_columns: dict[str, list[str]] = {}
        self._variable_names = set(map(escape_netcdf_name, model.parameters))

    def assign(self, name: str, code: str) -> str:
        """Add `identifier = code`, and return the identifier."""
        identifier = self.identifiers.create_identifier(name)
        self.statements.append(f"{identifier} = {code}")
        return identifier

    def take_statements(self) -> str:
        """Those written since the last call."""
        code, self.statements = "\n".join(self.statements), []
        return code

    def create_variable_name(self, requested: str) -> str:
        """The quoted name for a PyMC variable that is not one of the model's parameters."""
        name = escape_netcdf_name(requested)
        while name in self._variable_names or name in self.dims.values():
            name += "_"
        self._variable_names.add(name)
        return format_literal(name)

    def _store(self, name: str, values: np.ndarray) -> str:
        while self._holds_other_values(name, values):
            name += "_"
        self.columns[name] = np.array(values)
        return name

    def _holds_other_values(self, name: str, values: np.ndarray) -> bool:
        stored = self.columns.get(name)
        return stored is not None and not (stored.dtype == values.dtype and np.array_equal(stored, values))

    def store_column(self, name: str, values: np.ndarray) -> str:
        """Add a column to the data, and return the code that reads it."""
        return f"data[{format_literal(self._store(name, values))}]"

    def store_levels(
        self, name: str, levels: Sequence[str], codes: np.ndarray, axis: Axis | None = None
    ) -> str:
        """Add a factor to the data as text, and return its quoted name. It may label `axis`."""
        stored = self._store(name, np.array(levels, dtype=object)[codes])
        if axis is not None:
            self._level_columns.setdefault(self.get_dim(axis), []).append(stored)
        return format_literal(stored)

    def store_basis(self, name: str, matrix: np.ndarray) -> str:
        """Add a rows x columns matrix to the data, and return the code of its transpose."""
        while any(
            self._holds_other_values(f"{name}[{index}]", values) for index, values in enumerate(matrix.T)
        ):
            name += "_"
        self.columns |= {f"{name}[{index}]": np.array(values) for index, values in enumerate(matrix.T)}
        return f"read_basis({format_literal(name)}, {matrix.shape[1]})"

    def get_dim(self, axis: Axis) -> str:
        if axis not in self.dims:
            # nutpie splits dimension names at commas.
            name = escape_netcdf_name(axis.dim).replace(",", "")
            if tuple(map(str, self.foreign_dims.get(name, axis.labels))) != axis.labels:
                name = name.removesuffix("_dim") + "_level"
            while name in self.dims.values() or name in self._variable_names:
                name += "_"
            self.dims[axis] = name
        return self.dims[axis]

    def format_dims(self, axes: Sequence[Axis]) -> str | None:
        names = [self.get_dim(axis) for axis in axes]
        return format_literal(names[0] if len(names) == 1 else names) if names else None

    def format_labels(self, axis: Axis) -> str:
        """An axis's labels: listed, or if there are many, taken from the data."""
        columns = list(dict.fromkeys(self._level_columns.get(self.dims[axis], ())))
        observed = {level for name in columns for level in self.columns[name]}
        if len(axis.labels) > MAX_LISTED_LEVELS and observed == set(axis.labels):
            levels = "{" + ", ".join(f"*data[{format_literal(name)}]" for name in columns) + "}"
            if sorted(observed) == list(axis.labels):
                return f"sorted({levels})"
            if all(map(str.isdecimal, observed)) and (np.diff(list(map(float, axis.labels))) > 0).all():
                return f"sorted({levels}, key=float)"
        return format_literal(axis.labels)
