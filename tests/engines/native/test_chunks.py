"""Rows in runs, cells and prefetched chunks, against NumPy on the rows as they were given."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from bayesform.engines.native.compiler import functions, program
from bayesform.engines.native.compiler.graph import add_all, create_input
from bayesform.engines.native.compiler.instructions import Opcode, Word
from bayesform.engines.native.density.chunks import iterate_chunks, join_into_cells
from bayesform.engines.native.density.predictors import DenseTerm, IndexedTerm, LinearPredictor


def assert_logistic_sum(row_count, level_count, skew, is_weighted):
    """A slope, a group with its own slope, its parent, and a crossed group. Returns the opcodes."""
    rng = np.random.default_rng(row_count)
    levels = (level_count * rng.random(row_count) ** skew).astype(int)
    codes = [levels, levels, levels // 4, rng.integers(900, size=row_count)]
    x, weights = rng.normal(size=row_count), rng.random(row_count) if is_weighted else np.ones(row_count)
    ends = np.cumsum([2, *(each.max() + 1 for each in codes)])
    variable, point = create_input(ends[-1]), rng.normal(size=ends[-1])
    terms = [DenseTerm(variable[1:2], x[:, None])] + [
        IndexedTerm(variable[ends[k] : ends[k + 1]], codes[k], x if k == 1 else None) for k in range(4)
    ]
    predictor = join_into_cells(LinearPredictor(variable[:1], terms), row_count)
    total = add_all(
        chunks.sum_weighted(weights[rows], functions.softplus(chunks.build_predictor(predictor.take(rows))))
        for rows, chunks in iterate_chunks([predictor], row_count)
    )
    compiled = program.Program.from_log_density(variable, total)
    value, gradient = compiled.run(point)

    positions = np.array([np.zeros_like(levels), np.ones_like(levels), *(codes + ends[:-1, None])])
    columns = np.array([x**0, x, x**0, x, x**0, x**0])
    eta = (point[positions] * columns).sum(axis=0)
    assert value == pytest.approx(weights @ np.logaddexp(0, eta), rel=1e-12)
    expected = np.bincount(positions.ravel(), (columns * weights * special.expit(eta)).ravel())
    np.testing.assert_allclose(gradient, expected, rtol=1e-9, atol=1e-9)
    return set(compiled.code[:, Word.OPCODE])


@settings(max_examples=40, deadline=None)
@given(
    st.integers(3000, 20_000) | st.sampled_from([4096, 8192]),
    st.sampled_from([1, 3, 70, 600, 5000]),
    st.sampled_from([1, 4]),
    st.booleans(),
)
def test_every_row_counts_once(row_count, level_count, skew, is_weighted):
    assert_logistic_sum(row_count, level_count, skew, is_weighted)


def test_large_data_take_runs_and_prefetches():
    assert {Opcode.TILE_ADD, Opcode.PREFETCH} <= assert_logistic_sum(250_001, 3000, 1, False)
