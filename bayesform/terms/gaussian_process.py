"""Approximate Gaussian processes, `hsgp(x, m=, c=)`: sines weighted by the kernel's spectral density."""

from dataclasses import dataclass, field
from math import gamma, pi, prod
from typing import Literal, Self

import numpy as np

from bayesform.distributions.prior import SPECTRAL, Prior
from bayesform.errors import FormulaError, build_unknown_error
from bayesform.formula.arguments import bind_arguments, read_numbers, read_option
from bayesform.formula.node import Node
from bayesform.formula.serialization import NodeJson, decode_nodes, encode_nodes
from bayesform.terms.base import BaseTermJson, PriorContext, Term, TermSource
from bayesform.terms.block import Block
from bayesform.terms.context import EvaluationContext
from bayesform.terms.factor_schema import decode_factors
from bayesform.terms.factors import build_by_factors
from bayesform.terms.parameter_builder import Axis, ParameterBuilder, Role
from bayesform.terms.structure import Array, ArrayNamespace, PriorStructure, Spectral, Values
from bayesform.terms.transforms import require_distinct
from bayesform.utils import limits

OPTIONS = ("m", "L", "c", "by", "cov", "share_cov", "scale", "iso", "drop_first", "centered")
MAX_BOX_RATIO = 1e6
SMOOTHNESS = {"ExpQuad": None, "Matern32": 1.5, "Matern52": 2.5}


class GaussianProcessTermJson(BaseTermJson):
    kind: Literal["gaussian_process"]
    expressions: list[NodeJson]
    center: list[float]
    half_width: list[float]
    basis_counts: list[int]
    max_distance: float
    length_unit: float
    kernel: str
    isotropic: bool
    share_covariance: bool
    drop_first: bool


@dataclass(frozen=True)
class GaussianProcess:
    """The basis on a box around the data. All levels of `by` share one box."""

    nodes: tuple[Node, ...]
    center: tuple[float, ...]
    half_width: tuple[float, ...]
    basis_counts: tuple[int, ...]
    max_distance: float
    length_unit: float
    kernel: str
    isotropic: bool
    share_covariance: bool
    drop_first: bool

    @classmethod
    def from_data(cls, call: Node, rows: EvaluationContext) -> GaussianProcess:
        keywords = tuple(item for item in call.args if item.kind == "keyword")
        options, nodes = bind_arguments(Node("call", "hsgp", keywords), OPTIONS, 1), call.positional
        if not nodes or ("L" in options) == ("c" in options):
            raise FormulaError(f"{call} needs a column and one of c and L, as in hsgp(x, m=20, c=1.5).")

        def read_per_input(name: str) -> np.ndarray:
            values = np.array(read_numbers(call, options[name]))
            if len(values) not in (1, len(nodes)) or (values <= 0).any():
                raise FormulaError(f"In {call}, '{name}' must be positive: one number, or one per column.")
            return np.broadcast_to(values, len(nodes))

        x = np.column_stack([rows.evaluate_vector(node) for node in nodes])
        for column in x.T:
            require_distinct(call, column, 3)
        center, radius = x.mean(axis=0), np.abs(x - x.mean(axis=0)).max(axis=0)
        max_distance, counts = float(np.linalg.norm(np.ptp(x, axis=0))), np.ceil(read_per_input("m")).tolist()
        limits.check_limit(prod(counts), limits.BASIS_COLUMNS, "columns in a basis", "Use a smaller m.")
        length_unit = max_distance if read_option(call, options, "scale", False) else 1.0
        extent, unit = (read_per_input("c"), radius) if "c" in options else (read_per_input("L"), length_unit)
        if (extent > MAX_BOX_RATIO * radius / unit).any():
            raise FormulaError(f"In {call}, the box is too wide for the data. Use a c between 1.2 and 5.")
        kernel = read_option(call, options, "cov", "ExpQuad")
        if kernel not in SMOOTHNESS:
            raise build_unknown_error("covariance function", kernel, SMOOTHNESS)
        return cls(
            nodes=nodes,
            center=tuple(center.tolist()),
            half_width=tuple((extent * unit).tolist()),
            basis_counts=tuple(map(int, counts)),
            max_distance=max_distance,
            length_unit=length_unit,
            kernel=kernel,
            isotropic=read_option(call, options, "iso", True),
            share_covariance=read_option(call, options, "share_cov", True),
            drop_first=read_option(call, options, "drop_first", False),
        )

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(str, range(prod(self.basis_counts) - self.drop_first)))

    @property
    def has_one_length_scale(self) -> bool:
        return self.isotropic or len(self.nodes) == 1

    @property
    def typical_length_scale(self) -> float:
        return self.max_distance / self.length_unit / 4

    @property
    def frequencies(self) -> np.ndarray:
        """Basis functions x inputs, in PyMC's order."""
        grids = np.meshgrid(*(np.arange(1, count + 1) for count in self.basis_counts))
        orders = np.column_stack([grid.ravel() for grid in grids])[int(self.drop_first) :]
        return pi * orders / (2 * np.array(self.half_width))

    def build_block(self, rows: EvaluationContext) -> Block:
        limits.check_memory(len(rows) * len(self.labels), "An hsgp() basis", "Use a smaller m.")
        basis = np.ones((len(rows), len(self.labels)))
        for node, center, half_width, frequencies in zip(
            self.nodes, self.center, self.half_width, self.frequencies.T, strict=True
        ):
            x = rows.evaluate_vector(node) - center
            problem = f"'{node}' is outside the box of its hsgp()"
            rows.check_rows(np.abs(x) > half_width, problem, "Use a larger c or L.")
            basis *= np.sin(np.outer(x + half_width, frequencies)) * np.sqrt(self.length_unit / half_width)
        return Block.from_dense(basis)

    def compute_weight_scales(self, sigma: Array, length: Array, xp: ArrayNamespace = np) -> Array:
        """Each weight's prior sd, on a new last axis. `length` has a last axis unless there is only one."""
        input_count, nu = len(self.nodes), SMOOTHNESS[self.kernel]
        if self.has_one_length_scale:
            length = length[..., None] * np.ones(input_count)
        squared = ((length[..., None, :] * (self.frequencies * self.length_unit)) ** 2).sum(-1)
        amplitude = (sigma * xp.exp(xp.log(length).sum(-1) / 2))[..., None]
        if nu is None:
            return amplitude * (2 * pi) ** (input_count / 4) * xp.exp(squared * -0.25)
        constant = (4 * pi) ** (input_count / 2) * gamma(nu + input_count / 2) * (2 * nu) ** nu / gamma(nu)
        return amplitude * constant**0.5 * (squared + 2 * nu) ** (-nu / 2 - input_count / 4)


@dataclass(frozen=True)
class KernelSpectrum(Spectral):
    basis: GaussianProcess
    sigma_name: str
    length_scale_name: str

    def compute_scales(self, values: Values, xp: ArrayNamespace = np) -> Array:
        return self.basis.compute_weight_scales(values[self.sigma_name], values[self.length_scale_name], xp)


@dataclass(frozen=True)
class GaussianProcessTerm(Term):
    kind = "gaussian_process"
    function_name = "hsgp"
    label_arguments = ("by",)
    is_curve = True

    index: GaussianProcess = field(kw_only=True)

    @classmethod
    def from_data(cls, source: TermSource) -> list[Term]:
        (call,), rows = source.product.factors, source.rows
        by_factors = build_by_factors(call.keywords.get("by"), rows)
        return [cls(str(call), str(call), by_factors, index=GaussianProcess.from_data(call, rows))]

    @property
    def coefficient_name(self) -> str:
        return f"{self.name}_weights"

    def declare_parameters(self, context: PriorContext) -> list[ParameterBuilder]:
        basis, role = self.index, Role.HYPERPARAMETER
        by_axes = () if basis.share_covariance else self.axes[:-1]
        input_axis = Axis(f"{self.name}_var", tuple(map(str, range(len(basis.nodes)))))
        sigma = ParameterBuilder.from_positive_prior(
            f"{self.name}_sigma", role, by_axes, Prior("Exponential", (1 / context.scale,)), context.scale
        )
        length_scale = ParameterBuilder.from_positive_prior(
            f"{self.name}_ell",
            role,
            by_axes if basis.has_one_length_scale else (*by_axes, input_axis),
            Prior("InverseGamma", (3.0, 2 * basis.typical_length_scale)),
            basis.typical_length_scale,
        )
        prior, axes = Prior(SPECTRAL, (sigma.name, length_scale.name)), context.output_axes + self.axes
        weights = ParameterBuilder.from_priors(self.coefficient_name, Role.WEIGHTS, axes, [prior])
        return [sigma, length_scale, weights]

    def get_prior_structures(self) -> dict[str, PriorStructure]:
        return {self.coefficient_name: KernelSpectrum(self.index, f"{self.name}_sigma", f"{self.name}_ell")}

    def build_working_block(self, block: Block) -> Block:
        """At a short length scale: at a long one, a sharp curve would need far too large a sigma."""
        basis = self.index
        length = np.full(
            () if basis.has_one_length_scale else len(basis.nodes), basis.typical_length_scale / 4
        )
        scales = basis.compute_weight_scales(np.ones(()), length)
        return Block(block.codes, block.weights * scales[block.codes % len(scales)], block.width)

    def to_json(self) -> GaussianProcessTermJson:
        basis = self.index
        return {
            "kind": "gaussian_process",
            "expressions": encode_nodes(basis.nodes),
            "center": list(basis.center),
            "half_width": list(basis.half_width),
            "basis_counts": list(basis.basis_counts),
            "max_distance": basis.max_distance,
            "length_unit": basis.length_unit,
            "kernel": basis.kernel,
            "isotropic": basis.isotropic,
            "share_covariance": basis.share_covariance,
            "drop_first": basis.drop_first,
            **self.encode_base_fields(),
        }

    @classmethod
    def from_json(cls, stored: GaussianProcessTermJson) -> Self:
        basis = GaussianProcess(
            nodes=decode_nodes(stored["expressions"]),
            center=tuple(stored["center"]),
            half_width=tuple(stored["half_width"]),
            basis_counts=tuple(stored["basis_counts"]),
            max_distance=stored["max_distance"],
            length_unit=stored["length_unit"],
            kernel=stored["kernel"],
            isotropic=stored["isotropic"],
            share_covariance=stored["share_covariance"],
            drop_first=stored["drop_first"],
        )
        return cls(stored["name"], stored["text"], decode_factors(stored["factors"]), index=basis)
