"""The factors that a term multiplies together: numbers, categories, groups and memberships."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, cast

import numpy as np
import pandas as pd

from bayesform.data.levels import convert_to_levels, format_level
from bayesform.errors import DataError, build_unknown_error, format_list
from bayesform.formula.arguments import bind_arguments, read_literal, read_option
from bayesform.formula.formula import CODINGS
from bayesform.formula.node import Node
from bayesform.terms.block import Block
from bayesform.terms.context import CODING_PARAMETERS, EvaluationContext
from bayesform.utils import limits

type Contrast = Literal["treatment", "sum", "helmert", "diff"]

CONTRAST_NAMES: dict[str, Contrast] = {
    "Treatment": "treatment",
    "Sum": "sum",
    "Helmert": "helmert",
    "Diff": "diff",
}
BOOLEAN_SYNONYMS: dict[tuple[str, ...], tuple[str, ...]] = {
    ("False", "True"): ("0", "1"),
    ("0", "1"): ("False", "True"),
}


@dataclass(frozen=True)
class Numeric:
    node: Node
    width: int

    @classmethod
    def from_data(cls, node: Node, rows: EvaluationContext) -> Numeric:
        return cls(node, Block.from_dense(rows.evaluate_numbers(node)).width)

    @property
    def labels(self) -> tuple[str, ...] | None:
        return tuple(map(str, range(self.width))) if self.width > 1 else None

    def build_block(self, rows: EvaluationContext) -> Block:
        return Block.from_dense(rows.evaluate_numbers(self.node))


@dataclass(frozen=True)
class Categorical:
    """A factor under a contrast coding. `full` gives it a column for every level."""

    node: Node
    levels: tuple[str, ...]
    contrast: Contrast = "treatment"
    base: int = 0
    full: bool = False

    @classmethod
    def from_data(cls, node: Node, rows: EvaluationContext, reference: str | None = None) -> Categorical:
        levels = tuple(rows.evaluate_factor(node).categories)
        require_two_levels(str(node), levels)
        contrast, specified = _read_contrast(node)
        if reference is not None and contrast in ("helmert", "diff"):
            raise DataError(
                f"{node} has no base level. Remove it from `reference`, and order it with `levels`."
            )
        if reference is not None and specified is not None:
            raise DataError(f"{node} names its base level, and so does `reference`. Keep one.")
        base = reference if specified is None else specified
        if base is not None and base not in levels:
            raise build_unknown_error(f"base level of {node}", base, levels)
        index = levels.index(base) if base is not None else (len(levels) - 1) * (contrast == "sum")
        return cls(node, levels, contrast, index)

    @property
    def labels(self) -> tuple[str, ...]:
        others = self.levels[: self.base] + self.levels[self.base + 1 :]
        if self.contrast == "helmert":
            others = tuple(f"{level} vs earlier" for level in others)
        elif self.contrast == "diff":
            others = tuple(f"{later} - {earlier}" for earlier, later in pairwise(self.levels))
        if not self.full:
            return others
        return self.levels if self.contrast == "treatment" else ("mean", *others)

    def build_contrast_matrix(self) -> np.ndarray:
        """Levels x columns. Helmert's is R's `contr.helmert`, and successive differences are `contr.sdif`."""
        count = len(self.levels)
        level, column = np.arange(count)[:, None], np.arange(1, count)
        match self.contrast:
            case "treatment":
                return np.eye(count) if self.full else np.delete(np.eye(count), self.base, axis=1)
            case "sum":
                matrix = np.insert(np.eye(count - 1), self.base, -1.0, axis=0)
            case "helmert":
                matrix = (level == column) * column - 1.0 * (level < column)
            case "diff":
                matrix = (level >= column) - (count - column) / count
        return np.insert(matrix, 0, 1.0, axis=1) if self.full else matrix

    def compute_codes(self, rows: EvaluationContext) -> np.ndarray:
        return encode_levels(rows.evaluate_factor(self.node), self.levels, str(self.node))

    def build_block(self, rows: EvaluationContext) -> Block:
        codes, count = self.compute_codes(rows), len(self.levels)
        if self.contrast != "treatment":
            limits.check_memory((len(rows) + count) * count, f"The columns of {self.node}", "Use zero_sum.")
            return Block.from_dense(self.build_contrast_matrix()[codes])
        if self.full:
            return Block.from_indicators(codes, count)
        columns = np.where(codes == self.base, 0, codes - (codes > self.base))
        return Block(columns[:, None], (codes != self.base).astype(float)[:, None], count - 1)


@dataclass(frozen=True)
class Monotonic:
    """A column for each step up the ordered levels, which is 1 in the rows at or above that step."""

    node: Node
    levels: tuple[str, ...]

    @property
    def labels(self) -> tuple[str, ...]:
        return self.levels[1:]

    def build_block(self, rows: EvaluationContext) -> Block:
        codes = encode_levels(rows.evaluate_factor(self.node), self.levels, str(self.node))
        limits.check_memory(len(rows) * len(self.levels), f"mo({self.node})", "Merge some levels.")
        return Block.from_dense((codes[:, None] >= np.arange(1, len(self.levels))).astype(float))


@dataclass(frozen=True)
class Grouping:
    """The right side of `(1|g)` or `(1|a:b)`. Only combinations that occur are levels."""

    nodes: tuple[Node, ...]
    labels: tuple[str, ...]

    @classmethod
    def from_data(cls, nodes: tuple[Node, ...], rows: EvaluationContext) -> Grouping:
        grouping = cls(nodes, tuple(_combine_factors(nodes, rows).categories))
        require_two_levels(grouping.name, grouping.labels)
        return grouping

    @property
    def name(self) -> str:
        return ":".join(map(str, self.nodes))

    @property
    def is_pair(self) -> bool:
        return False

    @property
    def has_unscaled_weights(self) -> bool:
        return False

    def build_block(self, rows: EvaluationContext) -> Block:
        (codes,), width = _encode_with_unseen(
            [_combine_factors(self.nodes, rows)], self.labels, self.name, rows
        )
        return Block.from_indicators(codes, width)


@dataclass(frozen=True)
class Membership:
    """Several columns over one set of levels: `pair(a, b)` is a - b, and `mm(a, b)` a weighted mean."""

    node: Node
    labels: tuple[str, ...]

    @classmethod
    def from_data(cls, node: Node, rows: EvaluationContext) -> Membership:
        if node.calls("pair"):
            bind_arguments(Node("call", "pair", node.positional), ("a", "b"), 2)
        elif len(node.positional) < 2:
            raise DataError(f"{node} needs two or more columns, as in mm(a, b).")
        bind_arguments(_get_keyword_call(node), ("weights", "scale") if node.calls("mm") else (), 0)
        members = [level for member in node.positional for level in rows.evaluate_factor(member).categories]
        labels = tuple(convert_to_levels(np.array(members, dtype=object)).categories)
        require_two_levels(str(node), labels)
        return cls(node, labels)

    @property
    def name(self) -> str:
        return str(self.node)

    @property
    def nodes(self) -> tuple[Node, ...]:
        return (self.node,)

    @property
    def is_pair(self) -> bool:
        return self.node.calls("pair")

    @property
    def has_unscaled_weights(self) -> bool:
        return str(self.node.keywords.get("scale")) == "False"

    def build_block(self, rows: EvaluationContext) -> Block:
        members = [rows.evaluate_factor(member) for member in self.node.positional]
        columns, width = _encode_with_unseen(members, self.labels, self.name, rows)
        codes = np.column_stack(columns)
        if self.node.calls("mm"):
            return Block(codes, self._compute_weights(rows), width)
        rows.check_rows(
            codes[:, 0] == codes[:, 1], f"In {self.node}, a side plays itself", "Correct those names."
        )
        return Block(codes, np.broadcast_to([1.0, -1.0], codes.shape), width)

    def _compute_weights(self, rows: EvaluationContext) -> np.ndarray:
        count, options = (
            len(self.node.positional),
            bind_arguments(_get_keyword_call(self.node), ("weights", "scale"), 0),
        )
        weights = np.ones((len(rows), count))
        if specified := options.get("weights"):
            if not (specified.kind == "list" or specified.calls("c")) or len(specified.args) != count:
                raise DataError(f"In {self.node}, give one weight for each member: weights=[w1, w2].")
            weights = np.column_stack([rows.evaluate_vector(weight) for weight in specified.args])
        if not read_option(self.node, options, "scale", True):
            return weights
        total = weights.sum(axis=1, keepdims=True)
        problem = f"The weights of {self.node} are negative or all zero"
        rows.check_rows((weights < 0) | (total <= 0), problem, "Correct them, or pass scale=False.")
        return weights / total


type Factor = Numeric | Categorical | Membership | Monotonic


def build_by_factors(node: Node | None, rows: EvaluationContext) -> tuple[Categorical, ...]:
    """The factors for an optional `by=` argument, with a column for every level."""
    return (replace(Categorical.from_data(node, rows), full=True),) if node else ()


def get_ordered_levels(node: Node, rows: EvaluationContext, required_by: str) -> tuple[str, ...]:
    """The levels of a factor whose order is meaningful. Alphabetical order is not."""
    values = rows.evaluate_factor(node)
    levels = tuple(values.categories)
    require_two_levels(str(node), levels)
    are_numbers = all(level.lstrip("-").replace(".", "", 1).isdigit() for level in levels)
    if rows.is_text(node) and not (values.ordered or are_numbers):
        raise DataError(
            f"{required_by} needs the order of the levels of '{node}' ({format_list(levels)}). "
            f"State it, lowest first, with levels={{'{node}': [...]}}, or pass an ordered Categorical."
        )
    return levels


def require_two_levels(name: str, levels: tuple[str, ...]) -> None:
    if len(levels) < 2:
        raise DataError(
            f"The factor '{name}' has only one level, '{levels[0]}'. Remove it from the formula, "
            "or add rows with other levels."
        )


def encode_levels(values: pd.Categorical, levels: tuple[str, ...], name: str) -> np.ndarray:
    """Each value's position among `levels`, which must hold them all."""
    positions = _find_positions(values, levels)
    if (positions < 0).any() and levels in BOOLEAN_SYNONYMS and set(values.categories).isdisjoint(levels):
        positions = _find_positions(values, BOOLEAN_SYNONYMS[levels])
    if (positions < 0).any():
        first, *others = values.categories[positions < 0]
        also = f" Also unknown: {format_list(others)}." if others else ""
        raise DataError(f"{build_unknown_error(f'level of {name}', first, levels)}{also}")
    return positions[values.codes]


def _find_positions(values: pd.Categorical, levels: tuple[str, ...] | list[str]) -> np.ndarray:
    position = {level: index for index, level in enumerate(levels)}
    return np.array([position.get(level, -1) for level in values.categories.tolist()], dtype=np.int32)


def _encode_with_unseen(
    members: list[pd.Categorical], levels: tuple[str, ...], name: str, rows: EvaluationContext
) -> tuple[list[np.ndarray], int]:
    """Codes among `levels` followed by the unseen ones, which are recorded in `rows`."""
    present = {level for member in members for level in member.categories.tolist()}
    if unseen := sorted(present.difference(levels)):
        rows.unseen[name] = unseen
    extended = [*levels, *unseen]
    return [_find_positions(member, extended)[member.codes] for member in members], len(extended)


def _combine_factors(nodes: tuple[Node, ...], rows: EvaluationContext) -> pd.Categorical:
    combined = rows.evaluate_factor(nodes[0])
    for node in nodes[1:]:
        outer, inner = combined.categories.tolist(), rows.evaluate_factor(node).categories.tolist()
        joint = combined.codes.astype(np.int64) * len(inner) + rows.evaluate_factor(node).codes
        codes, cells = pd.factorize(joint, sort=True)
        labels = [f"{outer[cell // len(inner)]}:{inner[cell % len(inner)]}" for cell in cells]
        if len(set(labels)) < len(labels):
            raise DataError(f"Colons in the levels of '{node}' make two groups read alike. Remove them.")
        combined = cast("pd.Categorical", pd.Categorical.from_codes(codes, pd.Index(labels)))
    return combined


def _get_keyword_call(node: Node) -> Node:
    return Node("call", node.value, tuple(item for item in node.args if item.kind == "keyword"))


def _read_contrast(node: Node) -> tuple[Contrast, str | None]:
    """The contrast that `node` specifies, and the base level that it names."""
    if not node.calls(*CODINGS):
        return "treatment", None
    parameters = CODING_PARAMETERS[node.value]
    option = bind_arguments(node, parameters, 1).get(parameters[1])
    contrast: Contrast = "sum" if node.calls("S") else "treatment"
    if node.calls("C") and option is not None:
        if option.kind != "contrast" and not option.calls(*CONTRAST_NAMES):
            raise DataError(
                f"In {node}, the contrast must be Treatment, Treatment('level'), Sum, Helmert or Diff."
            )
        contrast = CONTRAST_NAMES[option.value]
        names = {"sum": ("omit",), "treatment": ("reference",)}.get(contrast, ())
        option = next(iter(bind_arguments(option, names, 0).values()), None)
    return contrast, None if option is None else format_level(read_literal(option))
