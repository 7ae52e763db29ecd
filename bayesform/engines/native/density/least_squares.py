"""A weighted sum of squared residuals over fewer rows.

Rows that share their wide terms form a cell. The sum is that over the cell means, plus that over the
deviations from them, which the triangle of their QR decomposition replaces.
"""

import numpy as np

from bayesform.engines.native.compiler.graph import Vector, add_all, as_vector
from bayesform.engines.native.density.chunks import iterate_chunks, join_into_cells
from bayesform.engines.native.density.merging import partition_rows
from bayesform.engines.native.density.predictors import (
    DenseTerm,
    IndexedTerm,
    LinearPredictor,
    RowTerm,
)

MAX_NARROW_TERM = 16
MAX_TRIANGLE_WIDTH = 200
MIN_ROWS = 64
QR_VALUES = 2_000_000


def compress_least_squares(
    predictor: LinearPredictor, target: np.ndarray, weights: np.ndarray
) -> Vector | None:
    """The sum of weights * (target - predictor)**2, or None if the rows cannot be halved."""
    sign, row_count = float(np.sign(weights.sum())), len(target)
    weights = weights * sign
    wide = [
        t for t in predictor.terms if isinstance(t, IndexedTerm) and t.coefficients.size > MAX_NARROW_TERM
    ]
    narrow = [term for term in predictor.terms if not any(term is other for other in wide)]
    width = sum(term.coefficients.size for term in narrow)
    if row_count < MIN_ROWS or width > min(MAX_TRIANGLE_WIDTH, row_count / 4) or (weights < 0).any():
        return None
    cells = partition_rows([key for term in wide for key in term.keys], row_count, row_count / 2)
    if cells is None:
        return None
    totals, step = cells.sum_rows(weights), QR_VALUES // (width + 1)

    def build_matrix(rows: np.ndarray) -> np.ndarray:
        taken = (term.take(rows) for term in narrow)
        matrices = (term.matrix if isinstance(term, DenseTerm) else term.to_dense().matrix for term in taken)
        return np.column_stack([*matrices, target[rows]])

    batches = np.split(np.arange(row_count), range(step, row_count, step))
    means, triangle = np.zeros((cells.count, width + 1)), np.zeros((0, width + 1))
    for rows in batches:
        weighted = build_matrix(rows).T * weights[rows]
        means += np.transpose([np.bincount(cells.labels[rows], column, cells.count) for column in weighted])
    means /= np.where(totals == 0, 1, totals)[:, None]
    for rows in batches:
        deviations = (build_matrix(rows) - means[cells.labels[rows]]) * np.sqrt(weights[rows, None])
        triangle = np.linalg.qr(np.vstack([triangle, deviations]), mode="r")

    def split_columns(matrix: np.ndarray) -> list[DenseTerm]:
        ends = np.cumsum([term.coefficients.size for term in narrow], dtype=int)
        return [
            DenseTerm(t.coefficients, part)
            for t, part in zip(narrow, np.split(matrix, ends, 1), strict=False)
        ]

    between: list[RowTerm] = [*split_columns(means), *(term.take(cells.members) for term in wide)]
    total = _sum_squares(LinearPredictor(predictor.constant, between), means[:, -1], totals)
    within = LinearPredictor(as_vector(0.0), [*split_columns(triangle)])
    return (total + _sum_squares(within, triangle[:, -1], np.ones(len(triangle)))) * sign


def _sum_squares(predictor: LinearPredictor, target: np.ndarray, weights: np.ndarray) -> Vector:
    predictor, totals = join_into_cells(predictor, len(target)), []
    for rows, chunks in iterate_chunks([predictor], len(target)):
        residual = chunks.build_predictor(predictor.take(rows)) + chunks.create_column(-target[rows])
        totals.append(chunks.sum_weighted(weights[rows], residual * residual))
    return add_all(totals)
