"""Penalized splines, `s(x)`: a straight line as a fixed effect, and the pooled deviation from it."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from bayesform.distributions.prior import Prior
from bayesform.errors import FormulaError
from bayesform.formula.algebra import Product
from bayesform.formula.arguments import bind_arguments, read_option
from bayesform.formula.node import Node
from bayesform.formula.serialization import NodeJson, decode_node, encode_node
from bayesform.terms.base import BaseTermJson, PriorContext, Term, TermSource
from bayesform.terms.block import Block
from bayesform.terms.context import EvaluationContext
from bayesform.terms.factor_schema import decode_factors
from bayesform.terms.factors import Numeric, build_by_factors
from bayesform.terms.fixed import FixedTerm
from bayesform.terms.parameter_builder import ParameterBuilder, Role
from bayesform.terms.transforms import evaluate_spline_basis, require_distinct
from bayesform.utils import limits

PARAMETERS = ("x", "k", "by", "cyclic")
DEGREE = 3
DEFAULT_BASIS_SIZES = (10, 25)
VALUES_PER_BASIS_FUNCTION = 4


class SplineTermJson(BaseTermJson):
    kind: Literal["smooth"]
    expression: NodeJson
    knots: list[float]
    projection: list[list[float]]


@dataclass(frozen=True)
class Smooth:
    """A cubic B-spline basis with a second-difference penalty, as columns with independent coefficients.

    `knots` run from the smallest training value to the largest. The columns are orthogonal to each other, to
    a constant and to x on the training rows, and scaled so that the term's sigma is the curve's typical
    distance from a straight line. Outside the training range the curve continues straight.
    """

    node: Node
    knots: tuple[float, ...]
    projection: tuple[tuple[float, ...], ...]

    @classmethod
    def from_data(cls, node: Node, x: np.ndarray, knots: np.ndarray) -> Smooth:
        basis = _evaluate_basis(x, knots)
        gram = basis.T @ basis / len(x)
        # A straight line's coefficients are its values at these abscissae.
        abscissae = np.convolve(_extend_knots(knots)[1:-1], np.ones(DEGREE) / DEGREE, "valid")
        gaps = np.diff(abscissae)
        slopes = np.diff(np.eye(len(abscissae)), axis=0) / gaps[:, None]
        # Changes of slope, weighted by the knot spacing, so that a sparse tail may not swing far beyond the
        # rest. For even knots this is the usual second-difference penalty.
        penalized = np.linalg.pinv(np.diff(slopes, axis=0) * np.sqrt(gaps[1:] + gaps[:-1])[:, None])
        line = np.vander(abscissae, 2)
        penalized -= line @ np.linalg.solve(line.T @ gram @ line, line.T @ gram @ penalized)
        variances, rotation = np.linalg.eigh(penalized.T @ gram @ penalized)
        projection = penalized @ rotation[:, ::-1] / np.sqrt(variances.sum())
        projection *= np.where(projection[0] < 0, -1, 1)
        return cls(node, tuple(knots.tolist()), tuple(map(tuple, projection.tolist())))

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(str, range(len(self.projection[0]))))

    @property
    def nodes(self) -> tuple[Node, ...]:
        return (self.node,)

    def evaluate(self, x: np.ndarray) -> np.ndarray:
        return _evaluate_basis(x, np.array(self.knots)) @ np.array(self.projection)

    def build_block(self, rows: EvaluationContext) -> Block:
        return Block.from_dense(self.evaluate(rows.evaluate_vector(self.node)))


def choose_knots(distinct_values: np.ndarray, basis_size: int) -> np.ndarray:
    """Mostly at quantiles, to resolve where the data are dense, and partly even, to cover a long tail."""
    rank = np.linspace(0, 1, len(distinct_values))
    position = (distinct_values - distinct_values[0]) / np.ptp(distinct_values)
    return np.interp(np.linspace(0, 1, basis_size - 2), 0.7 * rank + 0.3 * position, distinct_values)


def _extend_knots(knots: np.ndarray) -> np.ndarray:
    """The knots scaled to [0, 1], with the first and last interval repeated past the bounds."""
    scaled, steps = (knots - knots[0]) / (knots[-1] - knots[0]), np.arange(1, DEGREE + 1)
    return np.concatenate([-steps[::-1] * scaled[1], scaled, 1 + steps * (1 - scaled[-2])])


def _evaluate_basis(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    extended, position = _extend_knots(knots), (x - knots[0]) / (knots[-1] - knots[0])
    inside = np.clip(position, 0, 1)
    basis = evaluate_spline_basis(extended, DEGREE, inside)
    if len(outside := np.flatnonzero(position != inside)):
        slopes = evaluate_spline_basis(extended, DEGREE, inside[outside], derivative=1)
        basis[outside] += (position - inside)[outside, None] * slopes
    return basis


def _is_shared_spline(product: Product, x: Node) -> bool:
    """Whether `product` is `s(x)` without `by`."""
    if not (product.factors and product.factors[0].calls("s")):
        return False
    call = product.factors[0]
    is_plain = call.keywords.keys() <= {"x", "k"} and not any(node.names() for node in call.positional[1:])
    return is_plain and bind_arguments(call, PARAMETERS, 1)["x"] == x


@dataclass(frozen=True)
class SplineTerm(Term):
    kind = "smooth"
    function_name = "s"
    label_arguments = (2, "by")
    is_curve = True

    index: Smooth = field(kw_only=True)

    @classmethod
    def from_data(cls, source: TermSource) -> list[Term]:
        (call,), rows = source.product.factors, source.rows
        arguments = bind_arguments(call, PARAMETERS, 1)
        node, by_factors = arguments["x"], build_by_factors(arguments.get("by"), rows)
        x = rows.evaluate_vector(node)
        distinct_values = require_distinct(call, x, DEGREE + 1)
        default_size = int(np.clip(len(distinct_values) // VALUES_PER_BASIS_FUNCTION, *DEFAULT_BASIS_SIZES))
        basis_size = read_option(call, arguments, "k", default_size)
        limits.check_limit(basis_size, limits.BASIS_COLUMNS // 10, "for k in s()", "Use a smaller k.")
        if basis_size <= DEGREE:
            raise FormulaError(f"In {call}, k must be {DEGREE + 1} or more.")
        basis = Smooth.from_data(node, x, choose_knots(distinct_values, basis_size))
        line = Numeric.from_data(Node("call", "center", (node,)), rows)
        slope_factors = by_factors
        if by_factors and any(_is_shared_spline(product, node) for product in source.siblings):
            # The shared curve holds the mean slope, so the levels' slopes are deviations from it.
            (by,) = by_factors
            slope_factors = (replace(by, contrast="sum", base=len(by.levels) - 1, full=False),)
        return [
            FixedTerm(f"{call}_linear", f"{call}_linear", (line, *slope_factors)),
            cls(str(call), str(call), by_factors, index=basis),
        ]

    @property
    def linear_term_name(self) -> str:
        return f"{self.name}_linear"

    def declare_parameters(self, context: PriorContext) -> list[ParameterBuilder]:
        prior = Prior("Normal", (0.0, Prior("HalfStudentT", (3.0, context.scale))))
        axes = context.output_axes + self.axes
        return [ParameterBuilder.from_priors(self.name, Role.EFFECT, axes, [prior], 0.0, context.scale)]

    def to_json(self) -> SplineTermJson:
        return {
            "kind": "smooth",
            "expression": encode_node(self.index.node),
            "knots": list(self.index.knots),
            "projection": [list(row) for row in self.index.projection],
            **self.encode_base_fields(),
        }

    @classmethod
    def from_json(cls, stored: SplineTermJson) -> Self:
        projection = tuple(map(tuple, stored["projection"]))
        basis = Smooth(decode_node(stored["expression"]), tuple(stored["knots"]), projection)
        return cls(stored["name"], stored["text"], decode_factors(stored["factors"]), index=basis)
