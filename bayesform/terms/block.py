"""The one matrix type: a few (column, weight) slots in each row."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesform.utils import limits


@dataclass(frozen=True)
class Block:
    """A rows x `width` matrix whose row i holds `weights[i, s]` in column `codes[i, s]`.

    A factor has one slot whatever its number of levels, and a pair has two, so cost is linear in the rows.
    Constant codes and weights are broadcast views, which take no memory.
    """

    codes: np.ndarray
    weights: np.ndarray
    width: int

    @classmethod
    def from_dense(cls, values: np.ndarray) -> Block:
        values = values[:, None] if values.ndim == 1 else values
        columns = np.arange(values.shape[1], dtype=np.int32)
        return cls(np.broadcast_to(columns, values.shape), values, values.shape[1])

    @classmethod
    def ones(cls, rows: int) -> Block:
        return cls.from_dense(np.broadcast_to(1.0, (rows, 1)))

    @classmethod
    def from_indicators(cls, codes: np.ndarray, width: int) -> Block:
        return cls(codes[:, None], np.broadcast_to(1.0, (len(codes), 1)), width)

    @property
    def is_dense(self) -> bool:
        return self.codes.shape[1] == self.width and (self.codes.strides[0] == 0 or self.width == 1)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice | np.ndarray) -> Block:
        if self.is_dense:
            return Block.from_dense(self.weights[rows])
        return Block(self.codes[rows], self.weights[rows], self.width)

    def cross(self, other: Block) -> Block:
        """The interaction: each column of this block times each of the other, which varies fastest."""
        rows, slots = len(self), self.codes.shape[1] * other.codes.shape[1]
        limits.check_memory(rows * slots * 1.5, "An interaction's columns", "Use a smaller interaction.")
        weights = (self.weights[:, :, None] * other.weights[:, None, :]).reshape(rows, slots)
        if self.is_dense and other.is_dense:
            return Block.from_dense(weights)
        codes = self.codes[:, :, None] * np.int32(other.width) + other.codes[:, None, :]
        return Block(codes.reshape(rows, slots), weights, self.width * other.width)

    def to_sparse(self) -> sparse.csr_array:
        rows, slots = self.codes.shape
        entries = (self.weights.flatten(), self.codes.flatten(), np.arange(rows + 1) * slots)
        return sparse.csr_array(entries, shape=(rows, self.width))

    def to_dense(self) -> np.ndarray:
        if self.is_dense:
            return self.weights
        matrix, rows = np.zeros((len(self), self.width)), np.arange(len(self))
        for codes, weights in zip(self.codes.T, self.weights.T, strict=True):
            matrix[rows, codes] += weights
        return matrix
