"""A table as a formula sees it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, cast

import numpy as np
import pandas as pd

from bayesform.data.levels import convert_to_levels, format_level
from bayesform.errors import DataError, FormulaError, build_unknown_error, format_list, format_rows
from bayesform.formula.arguments import bind_arguments, read_literal, read_numbers
from bayesform.formula.evaluate import ORDER, Evaluator, Functions
from bayesform.formula.formula import CODINGS, FUNCTIONS, MATH, TRANSFORMS
from bayesform.formula.node import Node
from bayesform.terms.transforms import STATEFUL, State
from bayesform.utils.dates import convert_to_days

type Column = np.ndarray | pd.Categorical

CODING_PARAMETERS = {
    "C": ("data", "contrast", "levels"),
    "T": ("data", "ref", "levels"),
    "S": ("data", "omit", "levels"),
}


class EvaluationContext(Evaluator):
    """Evaluates expressions on a coerced frame.

    With no `transform_state` these are training rows, and transforms are fitted to them. For new rows,
    `unseen` collects the levels that each grouping factor did not have in training.
    """

    def __init__(
        self, frame: pd.DataFrame, learned: dict[str, State] | None = None, functions: Functions | None = None
    ) -> None:
        super().__init__(self.column, functions)
        self.frame = frame
        self.is_training = learned is None
        self.transform_state = {} if learned is None else learned
        self.unseen: dict[str, list[str]] = {}
        self._factors: dict[Node, pd.Categorical] = {}
        self._columns: dict[str, Column] = {}

    def __len__(self) -> int:
        return len(self.frame)

    def column(self, name: str) -> Column:
        if name not in self._columns:
            if name not in self.frame.columns:
                raise build_unknown_error("column", name, self.frame.columns)
            array = (column := self.frame[name]).array
            self._columns[name] = array if isinstance(array, pd.Categorical) else column.to_numpy()
        return self._columns[name]

    def check_rows(self, invalid_mask: np.ndarray, problem: str, hint: str) -> None:
        """Raise, naming the rows, if there are any."""
        if invalid_mask.any():
            is_invalid = invalid_mask.reshape(len(self), -1).any(axis=1)
            raise DataError(f"{problem} in {format_rows(self.frame.index[is_invalid])}. {hint}")

    def evaluate_unchecked(self, node: Node) -> np.ndarray:
        """One number, or one row of numbers, for each row. They may be infinite or missing."""
        with np.errstate(all="ignore"):
            values = self.number(node)
        if values.ndim == 0:
            return np.broadcast_to(values, len(self))
        if len(values) != len(self) or values.ndim > 2:
            raise DataError(f"'{node}' must give one value for each row, but has shape {values.shape}.")
        return values

    def evaluate_numbers(self, node: Node) -> np.ndarray:
        values = self.evaluate_unchecked(node)
        hint = "Correct or filter out those rows" + (
            "; for zeros under a logarithm, log1p() may suit." if "log" in str(node) else "."
        )
        self.check_rows(~np.isfinite(values), f"'{node}' is not finite", hint)
        return values

    def evaluate_vector(self, node: Node) -> np.ndarray:
        values = self.evaluate_numbers(node)
        if values.ndim > 1:
            raise DataError(f"'{node}' gives several columns where one is needed.")
        return values

    def is_text(self, node: Node) -> bool:
        return isinstance(self(node), pd.Categorical)

    def evaluate_factor(self, node: Node) -> pd.Categorical:
        """The values of `node` as levels."""
        if node not in self._factors:
            values = self(node)
            if not isinstance(values, pd.Categorical):
                checked = self.evaluate_vector(node)
                is_flag = isinstance(values, np.ndarray) and values.ndim == 1 and values.dtype.kind in "biu"
                values = convert_to_levels(values if is_flag else checked)
            self._factors[node] = values
        return self._factors[node]

    def call(self, node: Node) -> Any:
        if node.value in self.functions:
            return self._call_row_wise_function(node)
        if node.calls("cut"):
            return self._cut_into_bands(node)
        if node.calls("gr"):
            raise FormulaError(f"{node} belongs after the bar of a group term, as in (1|{node}).")
        if node.value in MATH or node.value not in FUNCTIONS or node.calls("I"):
            return super().call(node)
        if node.value in CODINGS:
            return self._apply_coding(node)
        if node.value in STATEFUL:
            return self._apply_transform(node)
        if node.calls("days"):
            return self._count_days(node)
        if node.value in TRANSFORMS:
            return self._build_indicator(node)
        raise DataError(f"{node.value}() cannot stand here: '{node}'. See docs/formulas.md for its use.")

    def order(self, node: Node) -> np.ndarray:
        """`grade >= 'fair'` follows the order of the training levels, which new rows may not carry."""
        left, right = node.args
        if right.kind != "string" or not self.is_text(left):
            return super().order(node)
        values, bound, key = self.evaluate_factor(left), read_literal(right), f"{node} at "
        levels = list(values.categories)
        if self.is_training and values.ordered and levels != sorted(levels):
            if bound not in levels:
                raise build_unknown_error(f"level of {left}", bound, levels)
            holds = ORDER[node.value](np.arange(len(levels)), levels.index(bound))
            self.transform_state.update(
                {key + level: (float(it),) for level, it in zip(levels, holds, strict=True)}
            )
        known = [name.removeprefix(key) for name in self.transform_state if name.startswith(key)]
        if not known:
            holds = ORDER[node.value](np.array(levels, dtype=str), bound)
        elif unknown := [level for level in levels if level not in known]:
            raise build_unknown_error(f"level of {left}", unknown[0], known)
        else:
            holds = np.array([self.transform_state[key + level][0] for level in levels], dtype=bool)
        return np.append(holds, False)[values.codes]

    def _call_row_wise_function(self, node: Node) -> Any:
        """A caller's function has no state, so each row's value must not depend on the other rows."""
        values = super().call(node)
        if self.is_training and len(self) > 1 and np.shape(values)[:1] == (len(self),):
            half = len(self) // 2
            from_all_rows, from_subset = (
                np.asarray(values)[half:],
                EvaluationContext(self.frame[half:], self.transform_state, self.functions)(node),
            )
            if not _are_equal(from_all_rows, np.asarray(from_subset)):
                raise DataError(
                    f"The value of '{node}' in a row depends on the other rows, so new data would be "
                    "transformed differently. Use center() or scale(), or compute it as a column first."
                )
        return values

    def _apply_coding(self, node: Node) -> pd.Categorical:
        bound = bind_arguments(node, CODING_PARAMETERS[node.value], 1)
        values = self.evaluate_factor(bound["data"])
        if "levels" not in bound or not self.is_training:
            return values
        order = read_literal(bound["levels"])
        return reorder_levels(values, order if isinstance(order, list) else [order], str(node))

    def _apply_transform(self, node: Node) -> np.ndarray:
        transform = STATEFUL[node.value]
        bound = bind_arguments(node, transform.parameters, 1)
        x = self.evaluate_vector(bound["x"])
        if str(node) not in self.transform_state:
            self.transform_state[str(node)] = transform.compute_state(node, bound, x)
        return transform.apply(self.transform_state[str(node)], x)

    def _cut_into_bands(self, node: Node) -> pd.Categorical:
        """An ordered factor. Each band includes its lower break."""
        bound = bind_arguments(node, ("x", "breaks"), 2)
        breaks = read_numbers(node, bound["breaks"]) if bound["breaks"].kind == "list" else []
        if not breaks or (np.diff(breaks) <= 0).any():
            raise FormulaError(f"In {node}, breaks must be a list of increasing numbers, such as [30, 50].")
        texts = [f"{value:.12g}" for value in breaks]
        labels = [f"<{texts[0]}", *(f"{low} to <{high}" for low, high in pairwise(texts)), f">={texts[-1]}"]
        codes = np.searchsorted(breaks, self.evaluate_vector(bound["x"]), side="right")
        counts = np.bincount(codes, minlength=len(labels))
        if self.is_training and not counts.all():
            raise DataError(f"No row is in the band '{labels[counts.argmin()]}' of {node}. Remove a break.")
        bands = cast("pd.Categorical", pd.Categorical.from_codes(codes, pd.Index(labels), ordered=True))
        return bands if counts.all() else bands.remove_unused_categories()

    def _count_days(self, node: Node) -> np.ndarray:
        """Days since the first training date."""
        column = bind_arguments(node, ("x",), 1)["x"]
        days = (
            convert_to_days(self.evaluate_factor(column), self.date_format, f"'{column}'")
            if self.is_text(column)
            else None
        )
        if days is None:
            raise DataError(f"{node} needs dates, such as 2024-03-15, but '{column}' holds other values.")
        return days - self.transform_state.setdefault(str(node), (float(np.nanmin(days)),))[0]

    def _build_indicator(self, node: Node) -> np.ndarray:
        bound = bind_arguments(node, ("x", "success"), 2)
        values, success = self.evaluate_factor(bound["x"]), format_level(read_literal(bound["success"]))
        if self.is_training and success not in values.categories:
            raise build_unknown_error(f"level of {bound['x']}", success, values.categories)
        return np.asarray(values == success, dtype=float)


def _are_equal(first: np.ndarray, second: np.ndarray) -> bool:
    if first.shape == second.shape and first.dtype.kind == second.dtype.kind == "f":
        return np.allclose(first, second, rtol=1e-6, atol=0, equal_nan=True)
    return np.array_equal(first, second)


def reorder_levels(values: pd.Categorical, order: Sequence[object], name: str) -> pd.Categorical:
    """The factor with its levels in a specified order. Specified levels that do not occur are left out."""
    labels = list(dict.fromkeys(format_level(level) for level in order))
    if missing := [level for level in values.categories if level not in labels]:
        raise DataError(f"The levels stated for {name} leave out {format_list(missing)}. List them all.")
    return values.reorder_categories([level for level in labels if level in values.categories], ordered=True)
