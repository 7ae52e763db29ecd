"""Linear predictors as terms: coefficients of the graph, and the data that each row multiplies them by."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesform.engines.native.compiler.graph import Vector, add_all, concatenate, create_constant, sum_all
from bayesform.terms.block import Block


@dataclass(frozen=True)
class DenseTerm:
    """`matrix` (rows x k) @ `coefficients`."""

    coefficients: Vector
    matrix: np.ndarray

    @property
    def keys(self) -> list[np.ndarray]:
        return list(self.matrix.T)

    def sum_columns(self, weights: np.ndarray) -> np.ndarray:
        return weights @ self.matrix

    def take(self, rows: np.ndarray | slice) -> DenseTerm:
        return DenseTerm(self.coefficients, self.matrix[rows])


@dataclass(frozen=True)
class IndexedTerm:
    """`coefficients[codes] * weights`. `weights` is None if all are 1."""

    coefficients: Vector
    codes: np.ndarray
    weights: np.ndarray | None = None

    @property
    def keys(self) -> list[np.ndarray]:
        return [self.codes] if self.weights is None else [self.codes, self.weights]

    def sum_columns(self, weights: np.ndarray) -> np.ndarray:
        return np.bincount(
            self.codes, weights if self.weights is None else weights * self.weights, self.coefficients.size
        )

    def take(self, rows: np.ndarray | slice) -> IndexedTerm:
        return IndexedTerm(
            self.coefficients, self.codes[rows], None if self.weights is None else self.weights[rows]
        )

    def to_dense(self) -> DenseTerm:
        matrix = np.zeros((len(self.codes), self.coefficients.size))
        matrix[np.arange(len(matrix)), self.codes] = 1.0 if self.weights is None else self.weights
        return DenseTerm(self.coefficients, matrix)


type RowTerm = DenseTerm | IndexedTerm


@dataclass(frozen=True)
class LinearPredictor:
    """`constant` is the part that is the same in every row."""

    constant: Vector
    terms: list[RowTerm]

    @classmethod
    def from_blocks(cls, blocks: list[tuple[Vector, Block]], shift: float) -> LinearPredictor:
        parts = [part for coefficients, block in blocks for part in _split_block(coefficients, block)]
        constant = add_all(part for part in parts if isinstance(part, Vector)) + shift
        return cls(constant, [part for part in parts if not isinstance(part, Vector)])

    def sum_weighted(self, weights: np.ndarray) -> Vector:
        """The sum of weights * predictor, which needs no pass over the rows."""
        terms = (sum_all(term.coefficients * term.sum_columns(weights)) for term in self.terms)
        return add_all([self.constant * float(weights.sum()), *terms])

    def take(self, rows: np.ndarray | slice | None) -> LinearPredictor:
        return (
            self if rows is None else LinearPredictor(self.constant, [term.take(rows) for term in self.terms])
        )


def is_constant_column(column: np.ndarray) -> bool:
    return column.strides[0] == 0 or bool((column[:64] == column[0]).all() and (column == column[0]).all())


def _split_block(coefficients: Vector, block: Block) -> Iterator[Vector | RowTerm]:
    if block.is_dense:
        is_constant = block.width == 1 and is_constant_column(block.weights[:, 0])
        yield (
            coefficients * float(block.weights[0, 0])
            if is_constant
            else DenseTerm(coefficients, block.weights)
        )
        return
    for codes, weights in zip(block.codes.T, block.weights.T, strict=True):
        if is_constant_column(weights):
            yield IndexedTerm(coefficients * float(weights[0]), codes)
        elif ((weights == 0) | (weights == 1)).all():
            # Rows with weight 0, such as those of a reference level, look up a zero.
            padded = concatenate([coefficients, create_constant(0.0)])
            yield IndexedTerm(padded, np.where(weights == 1, codes, block.width))
        else:
            yield IndexedTerm(coefficients, codes, weights)
