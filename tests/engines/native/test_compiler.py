"""Programs against NumPy, and their gradients against finite differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg

from bayesform.distributions.expressions import evaluate_expression
from bayesform.engines.native.compiler.expressions import Translator
from bayesform.engines.native.compiler.graph import as_vector, create_input, gather, sum_all
from bayesform.engines.native.compiler.matrices import factorize
from bayesform.engines.native.compiler.program import Program
from bayesform.engines.native.compiler.sparsity import analyze_pattern
from bayesform.engines.native.compiler.tracer import TENSORS, Tensor
from bayesform.engines.native.density.chunks import RowChunks
from bayesform.engines.native.density.statistics import separate_expression
from bayesform.formula.parser import parse_expression


def assert_matches(variable, scalar, reference, x):
    value, gradient = Program.from_log_density(variable, scalar).run(x)
    assert value == pytest.approx(reference(x), rel=1e-10, abs=1e-9)
    direction = np.random.default_rng(0).standard_normal(len(x))
    expected = (reference(x + 1e-6 * direction) - reference(x - 1e-6 * direction)) / 2e-6
    assert gradient @ direction == pytest.approx(expected, rel=1e-5, abs=1e-8 * (100 + abs(value)))


UNARY = [
    "-{}",
    "exp(tanh({}))",
    "softplus({})",
    "expit({})",
    "log1p(({})**2)",
    "sqrt(1 + ({})**2)",
    "sin({})",
]
UNARY += [
    "lgamma(1 + softplus({}))",
    "log1mexp(-1 - softplus({}))",
    "expm1(cos({}))",
    "2.5 * {}",
    "arctan({})**3",
]
BINARY = ["({} + {})", "({} - {})", "({} * {})", "({} / (2 + tanh({})))", "logaddexp({}, {})"]
BINARY += ["where(y > 0.1, {}, {})", "maximum({}, 0.37 + {})"]
EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "eta", "y", "1.5"]),
    lambda inner: (
        st.builds(str.format, st.sampled_from(UNARY), inner)
        | st.builds(str.format, st.sampled_from(BINARY), inner, inner)
    ),
    max_leaves=6,
)


@settings(max_examples=150)
@given(EXPRESSIONS, st.sampled_from([1, 7, 1300]))
def test_random_expressions_over_rows(text, row_count):
    rng, node = np.random.default_rng(1), parse_expression(text)
    y, weights, codes = rng.normal(size=row_count), rng.random(row_count), rng.integers(5, size=row_count)
    x, chunks = create_input(7), RowChunks(row_count, interleave=True)
    eta = gather(x[2:], chunks.arrange(codes), chunks.loop)
    translator = Translator(
        {"a": x[:1], "b": x[1:2], "eta": eta, "y": chunks.create_column(y)}, as_vector(0.0)
    )

    def compute_total(point):
        values = {"a": point[0], "b": point[1], "eta": point[2:][codes], "y": y}
        return np.sum(weights * evaluate_expression(node, values))

    assert_matches(
        x,
        sum_all(chunks.create_weights(weights) * translator.translate(node)),
        compute_total,
        rng.normal(size=7),
    )


@pytest.mark.parametrize(
    ("text", "is_separable"),
    [
        ("-((y - eta) / exp(a))**2 / 2 - a", True),
        ("y * (eta + w) - exp(eta + w) - lgamma(y + 1)", True),
        ("-exp(a) * (y / exp(eta) - 1)**2 / (2 * y)", True),
        ("-(y * softplus(-eta)) - (w - y) * softplus(eta)", True),
        ("(y + exp(a)) * softplus(eta + w - a)", False),
    ],
)
def test_monomials_add_up_to_the_expression(text, is_separable):
    rng, node = np.random.default_rng(2), parse_expression(text)
    monomials, data = separate_expression(node, frozenset("yw")), {"y": 1.7, "w": 0.4}
    differences = []
    for a, eta in rng.normal(size=(3, 2)):
        values, total = data | {"a": a, "eta": eta}, 0.0
        for monomial in monomials:
            term = np.prod([evaluate_expression(part, values) for part in (monomial.data, *monomial.factors)])
            target, slope, intercept = [evaluate_expression(p, values) for p in monomial.square or ()] or (
                0,
                0,
                1,
            )
            total += term * (slope * target + intercept) ** 2
        differences.append(total - evaluate_expression(node, values))
    np.testing.assert_allclose(differences, differences[0], atol=1e-12)
    names = {name for monomial in monomials for part in monomial.parameter_nodes for name in part.names()}
    assert names.isdisjoint(data) == is_separable


def build_edges(kind, size, rng):
    vertices = np.arange(size)
    if kind == "clique":
        return np.triu_indices(size, 1)
    if count := {"random": 2 * size, "crossed": 4 * size}.get(kind):
        return np.unique(np.sort([rng.choice(size, 2, replace=False) for _ in range(count)]), axis=0).T
    return np.array([vertices[1:], vertices[:-1] if kind == "chain" else vertices[1:] // 12])


@pytest.mark.parametrize("kind", ["chain", "tree", "random", "crossed", "clique", "dense"])
@pytest.mark.parametrize("size", [3, 60])
def test_factors_and_solves(kind, size):
    rng = np.random.default_rng(size)
    pattern = (
        None
        if kind == "dense"
        else analyze_pattern(size, *build_edges(kind, size, rng), np.arange(size), np.inf)
    )
    if pattern is None:
        rows, columns = np.divmod(np.arange(size**2), size)[::-1]
    else:
        rows, columns = np.argsort(pattern.order)[[pattern.rows, pattern.columns]]
    count, weights = len(rows), rng.normal(size=2 * size)
    x = create_input(count + 2 * size)
    factor = factorize(x[:count], size, as_vector(1.0), pattern)
    solved = factor.solve(factor.solve(x[count:]) * weights, transpose=True)

    def compute_total(point):
        matrix = np.zeros((size, size))
        matrix[rows, columns] = point[:count]
        lower = np.linalg.cholesky(np.tril(matrix) + np.tril(matrix, -1).T)
        half = (
            linalg.solve_triangular(lower, point[count:].reshape(2, size).T, lower=True)
            * weights.reshape(2, size).T
        )
        return (linalg.solve_triangular(lower.T, half) ** 2).sum() * size + np.log(np.diag(lower)).sum()

    point = np.append(np.where(rows == columns, size, rng.uniform(-1, 1, count)), rng.normal(size=2 * size))
    assert_matches(
        x, sum_all(solved * solved) * float(size) + factor.compute_log_determinant(), compute_total, point
    )


def test_a_chain_factorizes_in_linear_work_and_a_dense_matrix_is_declined():
    edges = build_edges("chain", 20_000, None)
    assert analyze_pattern(20_000, *edges, np.arange(20_000), np.inf).operation_count < 8 * 20_000
    assert analyze_pattern(200, *np.triu_indices(200, 1), np.arange(200), 1e5) is None


def test_a_lattice_factorizes_with_the_fill_of_nested_dissection():
    grid = np.arange(60**2).reshape(60, 60)
    first, second = np.append(grid[1:], grid[:, 1:]), np.append(grid[:-1], grid[:, :-1])
    pattern = analyze_pattern(grid.size, first, second, grid.ravel(), np.inf)
    # That takes about 10 k**3 operations on a k x k grid, and a banded order takes k**4 / 2.
    assert pattern.operation_count < 10 * 60**3
    assert pattern.description.size < len(pattern.rows)


def test_the_guard_reveals_a_matrix_that_is_not_positive_definite():
    x = create_input(4)
    values = [
        Program(x, factorize(x, 2, as_vector(guard)).compute_log_determinant()).run(np.array([1, 2, 2, 1.0]))[
            0
        ]
        for guard in (1.0, np.nan)
    ]
    assert values == [pytest.approx(np.log(3) / 2), -np.inf]


def test_traced_array_code_matches_numpy():
    def compute_total(a, xp):
        scaled = xp.exp(a[..., None, 1:] * np.arange(2.0)[:, None] / 3) ** 1.5 / (1 + a[:, :1, None] ** 2)
        joined = xp.concatenate([scaled.sum(-2), a[:, np.array([0, 0])]], axis=-1)
        return xp.sqrt(1 + (joined @ np.arange(10.0).reshape(5, 2)) ** 2).reshape(-1).sum(0)

    x = create_input(12)
    total = compute_total(Tensor(x, (3, 4)), TENSORS).vector
    assert_matches(x, total, lambda point: compute_total(point.reshape(3, 4), np), np.linspace(-1, 1, 12))
