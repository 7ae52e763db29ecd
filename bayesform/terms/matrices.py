"""Matrices and neighbor lists from `extra_data`, matched to a factor by label."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from bayesform.data.levels import format_level
from bayesform.errors import DataError, format_list
from bayesform.terms.block import Block
from bayesform.terms.context import EvaluationContext
from bayesform.terms.factors import Grouping, encode_levels

SYMMETRY_TOLERANCE = 1e-6


@dataclass(frozen=True)
class MatrixGrouping(Grouping):
    """The labels of a matrix. Those without training rows can be predicted, and no others can."""

    def build_block(self, rows: EvaluationContext) -> Block:
        codes = encode_levels(rows.evaluate_factor(self.nodes[0]), self.labels, self.name)
        return Block.from_indicators(codes, len(self.labels))

    def check_levels(self, rows: EvaluationContext, matrix_name: str, hint: str) -> None:
        known = set(self.labels)
        if unknown := [x for x in rows.evaluate_factor(self.nodes[0]).categories if x not in known]:
            raise DataError(
                f"{matrix_name} lacks these levels of {self.name}: {format_list(unknown)}. "
                f"Its labels are {format_list(self.labels)}. {hint}"
            )


def read_labeled_matrix(table: pd.DataFrame, name: str) -> tuple[list[str], np.ndarray]:
    """The labels and values of a symmetric matrix. Row labels are the index, or the first column."""
    if table.shape[1] - len(table) not in (0, 1):
        raise DataError(
            f"{name} must be a square table with labels on its rows and columns, such as "
            "pd.DataFrame(matrix, index=labels, columns=labels). It is matched by label, not by position."
        )
    if table.shape[1] > len(table):
        table = table.set_index(table.columns[0])
    row_labels, labels = ([_format_label(label) for label in axis] for axis in table.axes)
    if repeated := [label for label, count in Counter(labels).items() if count > 1]:
        raise DataError(f"{name} has repeated labels: {format_list(repeated)}. Give each level one column.")
    if unmatched := sorted(set(row_labels) ^ set(labels)):
        raise DataError(
            f"The row and column labels of {name} differ in {format_list(unmatched)}. Label both axes with "
            "the same levels."
        )
    try:
        values = table.to_numpy(dtype=float)[pd.Index(row_labels).get_indexer(pd.Index(labels))]
    except TypeError, ValueError:
        raise DataError(f"{name} holds text. Apart from its labels, it must hold numbers.") from None
    if len(invalid := np.argwhere(~np.isfinite(values))):
        row, column = invalid[0]
        raise DataError(f"{name}[{labels[row]}, {labels[column]}] is missing or infinite. Give a number.")
    if len(invalid := np.argwhere(np.abs(values - values.T) > SYMMETRY_TOLERANCE * np.abs(values).max())):
        row, column = invalid[0]
        raise DataError(
            f"{name} is not symmetric: [{labels[row]}, {labels[column]}] is {values[row, column]:g}, but "
            f"[{labels[column]}, {labels[row]}] is {values[column, row]:g}. Make them equal."
        )
    return labels, (values + values.T) / 2


def read_adjacency(table: pd.DataFrame, name: str) -> tuple[list[str], sparse.csr_array]:
    """Sorted labels and symmetric weights, from a labeled matrix or an edge list."""
    if table.shape[1] == 2 and not _has_square_labels(table):
        return _read_edges(table.itertuples(index=False), name)
    if table.shape[1] - len(table) not in (0, 1):
        raise DataError(f"{name} must be a square matrix with labels, or an edge list with two columns.")
    labels, values = read_labeled_matrix(table, name)
    if (values < 0).any():
        raise DataError(f"{name} has negative entries. Use 1 for neighbors and 0 for other pairs.")
    np.fill_diagonal(values, 0.0)
    order = sorted(range(len(labels)), key=lambda index: _get_sort_key(labels[index]))
    return [labels[index] for index in order], sparse.csr_array(values[np.ix_(order, order)])


def _read_edges(edges: Iterable[Iterable[object]], name: str) -> tuple[list[str], sparse.csr_array]:
    """A region that is paired with a missing value or with itself is listed, but gains no neighbor."""
    pairs = {tuple(map(_format_label, edge)) for edge in edges}
    labels = sorted({label for pair in pairs for label in pair} - {""}, key=_get_sort_key)
    pairs = {(first, second) for first, second in pairs if first and second and first != second}
    one_way = sorted(pair for pair in pairs if pair[::-1] not in pairs)
    if one_way and 3 * len(one_way) <= len(pairs):
        raise DataError(
            f"{name} is not symmetric: it lists most pairs in both directions, but '{one_way[0][0]}' to "
            f"'{one_way[0][1]}' in one only. List every pair once, or every pair in both directions."
        )
    index = {label: position for position, label in enumerate(labels)}
    codes = np.array([(index[first], index[second]) for first, second in pairs], dtype=int).reshape(-1, 2)
    matrix = sparse.csr_array((np.ones(len(codes)), tuple(codes.T)), shape=(len(labels),) * 2)
    return labels, matrix.maximum(matrix.T)


def _has_square_labels(table: pd.DataFrame) -> bool:
    return len(table) == 2 and list(map(str, table.index)) == list(table.columns) != ["0", "1"]


def _format_label(value: object) -> str:
    return "" if pd.isna(value) else format_level(value).strip()


def _get_sort_key(label: str) -> tuple[int, str]:
    """Integers sort by value."""
    return len(label) if label.isdecimal() else 0, label
