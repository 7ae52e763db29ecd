"""Columns whose values are parameters in some rows: the gaps of mi(x), and the true values of me(x, sd)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesform.errors import DataError
from bayesform.formula.arguments import bind_arguments
from bayesform.formula.node import Node
from bayesform.terms.block import Block
from bayesform.terms.context import EvaluationContext

LATENT_FUNCTIONS = ("mi", "me")


def has_latent_call(node: Node) -> bool:
    return any(inner.calls(*LATENT_FUNCTIONS) for inner in node.walk())


@dataclass(frozen=True)
class LatentColumn:
    """`error` is the standard deviation of the measurement, or None for a column with missing values."""

    value: Node
    error: Node | None = None

    @classmethod
    def from_call(cls, node: Node) -> LatentColumn:
        parameters = ("x", "sd") if node.calls("me") else ("x",)
        return cls(*map(bind_arguments(node, parameters, len(parameters)).__getitem__, parameters))

    @property
    def name(self) -> str:
        """The parameter that holds the values."""
        return f"{self.value}_{'missing' if self.error is None else 'true'}"

    def find_rows(self, rows: EvaluationContext) -> np.ndarray:
        """The mask of the training rows whose value is a parameter."""
        if self.error is None:
            return np.isnan(rows.evaluate_unchecked(self.value))
        return np.ones(len(rows), dtype=bool)

    def read_measurements(self, rows: EvaluationContext) -> tuple[np.ndarray, np.ndarray]:
        """The measured values and their standard deviations. A gap has 0 and infinity."""
        assert self.error is not None
        values, errors = rows.evaluate_unchecked(self.value), rows.evaluate_unchecked(self.error)
        is_missing, problem = (
            np.isnan(values),
            f"The measurement error '{self.error}' is not positive and finite",
        )
        rows.check_rows(~(is_missing | ((errors > 0) & (errors < np.inf))), problem, "Correct it.")
        return np.where(is_missing, 0.0, values), np.where(is_missing, np.inf, errors)

    def build_marker_columns(self, rows: EvaluationContext) -> dict[str, np.ndarray]:
        """Columns for the training frame, by which any selection of its rows finds their parameters."""
        mask = self.find_rows(rows)
        return {
            f"__{self.name}_index__": np.where(mask, mask.cumsum() - 1, -1),
            f"__{self.name}_recorded__": rows.evaluate_unchecked(self.value),
        }

    def is_marked(self, rows: EvaluationContext) -> bool:
        return f"__{self.name}_index__" in rows.frame

    def split_values(self, rows: EvaluationContext) -> tuple[np.ndarray, np.ndarray]:
        """Each row's index in the parameter or -1, and its known value or 0.

        A new row has no parameter, nor has a training row whose value was replaced.
        """
        values, indices = rows.evaluate_unchecked(self.value), np.full(len(rows), -1)
        if (marked := rows.frame.get(f"__{self.name}_index__")) is not None:
            recorded = rows.frame[f"__{self.name}_recorded__"].to_numpy()
            is_same = (values == recorded) | (np.isnan(values) & np.isnan(recorded))
            indices = np.where(is_same, marked.to_numpy(dtype=int), -1)
        known = np.where(indices < 0, values, 0.0)
        rows.check_rows(~np.isfinite(known), f"'{self.value}' is not finite", "Fill in or drop them.")
        return indices, known

    def build_block(self, rows: EvaluationContext) -> Block:
        """What multiplies the parameter in the training rows."""
        indices = self.split_values(rows)[0][:, None]
        return Block(np.maximum(indices, 0).astype(np.int32), (indices >= 0) * 1.0, int(indices.max()) + 1)


def fill_missing_values(values: np.ndarray, name: str) -> np.ndarray:
    """Each gap takes the median of the others, which is a value that the column can hold."""
    if (is_missing := np.isnan(values)).all():
        raise DataError(f"'{name}' is missing in every row. mi() needs some observed values.")
    return np.where(is_missing, np.quantile(values[~is_missing], 0.5, method="lower"), values)


class PlugInContext(EvaluationContext):
    """Training rows in which mi() and me() are plain numbers, for default priors and checks of the design."""

    def call(self, node: Node) -> Any:
        if not node.calls(*LATENT_FUNCTIONS) or node.value in self.functions:
            return super().call(node)
        value = LatentColumn.from_call(node).value
        if isinstance(self(value), pd.Categorical):
            raise DataError(f"{node} needs numbers. For a factor, pass a list of imputed data frames.")
        return fill_missing_values(self.evaluate_unchecked(value), str(value))
