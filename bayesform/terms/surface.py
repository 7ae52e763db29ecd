"""Smooths beyond one open curve: `te(x, z)`, `s(x, z)` and `s(x, cyclic=True)`."""

from dataclasses import dataclass, field
from math import prod
from typing import Literal, Self

import numpy as np

from bayesform.distributions.prior import SPECTRAL, Prior, build_fixed_prior
from bayesform.errors import FormulaError
from bayesform.formula.arguments import bind_arguments, read_numbers, read_option
from bayesform.formula.node import Node
from bayesform.formula.serialization import NodeJson, decode_nodes, encode_nodes
from bayesform.terms.base import PRIOR_WIDTH, BaseTermJson, PriorContext, Term, TermSource
from bayesform.terms.block import Block
from bayesform.terms.context import EvaluationContext
from bayesform.terms.factor_schema import decode_factors
from bayesform.terms.factors import build_by_factors
from bayesform.terms.parameter_builder import Axis, ParameterBuilder, Role
from bayesform.terms.structure import Array, ArrayNamespace, PriorStructure, Spectral, Values
from bayesform.terms.surface_bases import (
    Basis,
    BasisJson,
    FourierBasis,
    Matrix,
    TensorProductBasis,
    ThinPlateBasis,
    convert_to_tuples,
    decode_basis,
)
from bayesform.terms.transforms import require_distinct
from bayesform.utils import limits

MIN_SIZE = 4
CYCLIC_SIZE, THIN_PLATE_SIZE = 20, 50
MARGIN_SIZES = {2: 8, 3: 5}
"""By the number of inputs of `te()`."""
CALENDAR_PERIODS = (4, 7, 12, 24, 52, 53, 60, 360, 365, 366)


class SurfaceTermJson(BaseTermJson):
    kind: Literal["surface"]
    expressions: list[NodeJson]
    basis: BasisJson
    column_means: list[float]
    penalties: list[list[float]]


@dataclass(frozen=True)
class Surface:
    """The columns of `basis`, centered on the training rows. `penalties` is columns x scales."""

    nodes: tuple[Node, ...]
    basis: Basis
    column_means: tuple[float, ...]
    penalties: Matrix

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(str, range(len(self.penalties))))

    @property
    def is_linear(self) -> np.ndarray:
        """By column."""
        return ~np.array(self.penalties).any(axis=1)

    def build_block(self, rows: EvaluationContext) -> Block:
        limits.check_memory(2 * len(rows) * len(self.penalties), "A smooth's basis", "Use a smaller k.")
        x = np.column_stack([rows.evaluate_vector(node) for node in self.nodes])
        return Block.from_dense(self.basis.evaluate(x) - self.column_means)


@dataclass(frozen=True)
class PenaltySpectrum(Spectral):
    term: SurfaceTerm

    def compute_scales(self, values: Values, xp: ArrayNamespace = np) -> Array:
        term = self.term
        sigma, penalties = values[f"{term.name}_sigma"], np.array(term.index.penalties)
        sigma = sigma[..., None] if penalties.shape[1] == 1 else sigma
        precisions = (1 / (sigma * sigma)) @ penalties.T
        if (is_linear := term.index.is_linear).any():
            linear_sigma = values[f"{term.name}_linear_sigma"][..., *(None,) * len(term.axes)]
            precisions = precisions + is_linear.astype(float) / (linear_sigma * linear_sigma)
        return 1 / xp.sqrt(precisions)


@dataclass(frozen=True)
class SurfaceTerm(Term):
    kind = "surface"
    function_name = "te"
    label_arguments = ("by",)
    is_curve = True

    index: Surface = field(kw_only=True)

    @staticmethod
    def handles_spline_call(call: Node) -> bool:
        """Whether a call of `s()` is cyclic or has a second column."""
        is_cyclic = str(call.keywords.get("cyclic", False)) != "False" or "period" in call.keywords
        return is_cyclic or any(node.names() for node in call.positional[1:2])

    @classmethod
    def from_data(cls, source: TermSource) -> list[Term]:
        (call,), rows = source.product.factors, source.rows
        nodes, keywords = call.positional, tuple(node for node in call.args if node.kind == "keyword")
        is_cyclic = call.calls("s") and len(nodes) == 1
        names = ("k", "by", "cyclic", "period") if is_cyclic else ("k", "by")
        options = bind_arguments(Node("call", call.value, keywords), names, 0)
        if not is_cyclic and (len(nodes) not in (MARGIN_SIZES if call.calls("te") else (2,))):
            raise FormulaError(f"{call} has the wrong number of columns: s() takes 1 or 2, and te() 2 or 3.")
        x = np.column_stack([rows.evaluate_vector(node) for node in nodes])
        for column in x.T:
            require_distinct(call, column, MIN_SIZE)
        basis: Basis
        if is_cyclic:
            (size,) = _read_sizes(call, options, CYCLIC_SIZE, 1)
            size = min(size, len(np.unique(x)))
            basis, penalties = FourierBasis.from_period(_choose_period(call, options, x[:, 0]), size)
        elif call.calls("te"):
            sizes = _read_sizes(call, options, MARGIN_SIZES[len(nodes)], len(nodes))
            basis, penalties = TensorProductBasis.from_data(nodes, x, sizes)
        else:
            basis, penalties = ThinPlateBasis.from_data(
                call, x, *_read_sizes(call, options, THIN_PLATE_SIZE, 1)
            )
        means = tuple(basis.evaluate(x).mean(axis=0).tolist())
        surface = Surface(nodes, basis, means, convert_to_tuples(penalties))
        return [cls(str(call), str(call), build_by_factors(options.get("by"), rows), index=surface)]

    @property
    def coefficient_name(self) -> str:
        return f"{self.name}_weights"

    def declare_parameters(self, context: PriorContext) -> list[ParameterBuilder]:
        role, scale, axes = Role.HYPERPARAMETER, context.scale, self.axes[:-1]
        if len(self.index.penalties[0]) > 1:
            axes += (Axis(f"{self.name}_var", tuple(map(str, self.index.nodes))),)
        prior = Prior("HalfStudentT", (3.0, scale))
        builders = [ParameterBuilder.from_positive_prior(f"{self.name}_sigma", role, axes, prior, scale)]
        if self.index.is_linear.any():
            name, width = f"{self.name}_linear_sigma", 2 * PRIOR_WIDTH * scale
            builders.append(
                ParameterBuilder.from_positive_prior(name, role, (), build_fixed_prior(width), width)
            )
        priors, axes = [Prior(SPECTRAL, (builders[0].name,))], context.output_axes + self.axes
        return [
            *builders,
            ParameterBuilder.from_priors(self.coefficient_name, Role.WEIGHTS, axes, priors, 0, scale),
        ]

    def get_prior_structures(self) -> dict[str, PriorStructure]:
        return {self.coefficient_name: PenaltySpectrum(self)}

    def build_working_block(self, block: Block) -> Block:
        scales = (np.sum(self.index.penalties, axis=1) + self.index.is_linear) ** -0.5
        return Block(block.codes, block.weights * scales[block.codes % len(scales)], block.width)

    def to_json(self) -> SurfaceTermJson:
        return {
            "kind": "surface",
            "expressions": encode_nodes(self.index.nodes),
            "basis": self.index.basis.to_json(),
            "column_means": list(self.index.column_means),
            "penalties": list(map(list, self.index.penalties)),
            **self.encode_base_fields(),
        }

    @classmethod
    def from_json(cls, stored: SurfaceTermJson) -> Self:
        nodes, means = decode_nodes(stored["expressions"]), tuple(stored["column_means"])
        basis = decode_basis(stored["basis"], nodes)
        surface = Surface(nodes, basis, means, convert_to_tuples(stored["penalties"]))
        return cls(stored["name"], stored["text"], decode_factors(stored["factors"]), index=surface)


def _read_sizes(call: Node, options: dict[str, Node], default: int, count: int) -> list[int]:
    sizes = read_numbers(call, options["k"]) if "k" in options else [float(default)]
    if len(sizes) not in (1, count) or not all(size >= MIN_SIZE and size.is_integer() for size in sizes):
        per_column = ", or a list with one for each column" if count > 1 else ""
        raise FormulaError(f"In {call}, k must be an integer of {MIN_SIZE} or more{per_column}.")
    sizes *= count // len(sizes)
    limits.check_limit(prod(sizes), limits.BASIS_COLUMNS // 4, "columns in a smooth", "Use a smaller k.")
    return list(map(int, sizes))


def _choose_period(call: Node, options: dict[str, Node], x: np.ndarray) -> float:
    """The range of `x`, or one more for integers such as months, whose last value is not their first."""
    extent = float(np.ptp(x))
    is_calendar = extent + 1 in CALENDAR_PERIODS and x.min() in (0, 1) and (x == np.rint(x)).all()
    period = read_option(call, options, "period", extent + bool(is_calendar))
    if period <= 0 or not read_option(call, options, "cyclic", True):
        raise FormulaError(f"In {call}, period must be positive, and needs cyclic=True.")
    return period
