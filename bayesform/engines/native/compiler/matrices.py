"""Matrix operations on graph vectors. A matrix is a vector in C order, and a plain vector is one row."""

from dataclasses import dataclass

import numpy as np

from bayesform.engines.native.compiler.functions import log
from bayesform.engines.native.compiler.graph import Rule, Vector, broadcast, gather, sum_all
from bayesform.engines.native.compiler.instructions import Algebra, Opcode
from bayesform.engines.native.compiler.kernels import load_kernel
from bayesform.engines.native.compiler.sparsity import SparsePattern


def combine_rows(weights: Vector, rows: Vector, row_count: int, *, transpose: bool = False) -> Vector:
    """weights @ rows, where `rows` has `row_count` rows. With `transpose`, weights' @ rows."""
    width, output_count = rows.size // row_count, weights.size // row_count
    if row_count == output_count == 1:
        return weights * rows

    def backpropagate_weights(node: Vector, adjoint: Vector) -> Vector:
        adjoint = broadcast(adjoint, node.size, node.loop)
        return dot_rows(rows, adjoint, width) if transpose else dot_rows(adjoint, rows, width)

    def backpropagate_rows(node: Vector, adjoint: Vector) -> Vector:
        return combine_rows(
            weights, broadcast(adjoint, node.size, node.loop), output_count, transpose=not transpose
        )

    opcode = Opcode.COMBINE_ROWS_TRANSPOSED if transpose else Opcode.COMBINE_ROWS
    rules = (weights, backpropagate_weights), (rows, backpropagate_rows)
    return Vector(
        opcode, (weights, rows), output_count * width, rows.loop, rules, (width, output_count, row_count)
    )


def dot_rows(a: Vector, b: Vector, width: int) -> Vector:
    """a @ b', where both have `width` columns."""
    a_count, b_count = a.size // width, b.size // width
    if a_count == b_count == 1:
        return sum_all(a * b)
    if a.opcode is Opcode.SCALE and a.loop:
        return a.operands[0] * dot_rows(a.operands[1], b, width)
    size = a_count * b_count
    rules: list[tuple[Vector, Rule]] = [
        (a, lambda _, adjoint: combine_rows(broadcast(adjoint, size), b, b_count)),
        (b, lambda _, adjoint: combine_rows(broadcast(adjoint, size), a, a_count, transpose=True)),
    ]
    if a is b:
        transposed = np.arange(size).reshape(a_count, a_count).T.ravel()

        def backpropagate(_node: Vector, adjoint: Vector) -> Vector:
            adjoint = broadcast(adjoint, size)
            return combine_rows(adjoint + gather(adjoint, transposed), a, a_count)

        rules = [(a, backpropagate)]
    return Vector(Opcode.DOT_ROWS, (a, b), size, None, rules, (width, a_count, b_count))


@dataclass(frozen=True)
class Factor:
    """A lower triangular L. Without a `pattern`, `entries` is the dense matrix L'."""

    entries: Vector
    dimension: int
    pattern: SparsePattern | None = None

    def _call(self, operation: Algebra, a: Vector, b: Vector, size: int, row_count: int = 1) -> Vector:
        kernel = load_kernel("run_sparse_algebra" if self.pattern else "run_dense_algebra")
        operands = (a, b, self.pattern.description) if self.pattern else (a, b)
        return Vector(
            Opcode.CALL, operands, size, words=(self.dimension, row_count, operation, kernel.address)
        )

    def solve(self, rows: Vector, *, transpose: bool = False) -> Vector:
        """L^-1, or with `transpose` L'^-1, applied to each row."""
        row_count = rows.size // self.dimension
        operation = Algebra.SOLVE_UPPER if transpose else Algebra.SOLVE_LOWER
        solved_adjoints: dict[Vector, Vector] = {}

        def backpropagate_rows(node: Vector, adjoint: Vector) -> Vector:
            if adjoint not in solved_adjoints:
                solved_adjoints[adjoint] = self.solve(broadcast(adjoint, node.size), transpose=not transpose)
            return solved_adjoints[adjoint]

        def backpropagate_entries(node: Vector, adjoint: Vector) -> Vector:
            solved = backpropagate_rows(node, adjoint)
            left, right = (node, solved) if transpose else (solved, node)
            if self.pattern:
                return self._call(Algebra.OUTER_PRODUCT, left, right, self.entries.size, row_count)
            return combine_rows(-right, left, row_count, transpose=True)

        call = self._call(operation, self.entries, rows, rows.size, row_count)
        return _attach_rules(call, [(rows, backpropagate_rows), (self.entries, backpropagate_entries)])

    def compute_log_determinant(self) -> Vector:
        stride = 1 if self.pattern else self.dimension + 1
        return sum_all(log(gather(self.entries, np.arange(self.dimension) * stride)))


def _attach_rules(call: Vector, rules: list[tuple[Vector, Rule]]) -> Vector:
    return Vector(call.opcode, call.operands, call.size, None, rules, call.words)


def factorize(matrix: Vector, dimension: int, guard: Vector, pattern: SparsePattern | None = None) -> Factor:
    """The Cholesky factor. `guard` is 1 to tolerate a pivot that is not positive, or NaN to reveal it."""
    unfactored = Factor(matrix, dimension, pattern)

    def backpropagate(node: Vector, adjoint: Vector) -> Vector:
        return unfactored._call(Algebra.BACKPROPAGATE_FACTOR, node, broadcast(adjoint, node.size), node.size)

    call = unfactored._call(Algebra.FACTORIZE, matrix, guard, matrix.size)
    return Factor(_attach_rules(call, [(matrix, backpropagate)]), dimension, pattern)
