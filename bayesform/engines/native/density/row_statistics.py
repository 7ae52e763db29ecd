"""The data that a likelihood's monomials read, row by row."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod

import numpy as np

from bayesform.distributions.expressions import evaluate_expression
from bayesform.engines.native.compiler.expressions import Translator
from bayesform.engines.native.compiler.graph import Vector, as_vector
from bayesform.engines.native.density.chunks import RowChunks
from bayesform.engines.native.density.merging import Partition
from bayesform.engines.native.density.predictors import LinearPredictor
from bayesform.engines.native.density.statistics import Monomial
from bayesform.formula.node import Node
from bayesform.formula.simplification import make_name, make_sum


@dataclass
class Symbols:
    """What the names in a likelihood's expression stand for. `smoothing` is `Translator`'s."""

    smoothing: Vector
    scalars: dict[str, Vector] = field(default_factory=dict)
    predictors: dict[str, LinearPredictor] = field(default_factory=dict)
    offsets: dict[str, np.ndarray] = field(default_factory=dict)

    def add_scalar(self, value: Vector) -> Node:
        self.scalars[name := f"scalar_{len(self.scalars)}"] = value
        return make_name(name)

    def add_predictor(self, predictor: LinearPredictor, offset: np.ndarray | None, varies: bool) -> Node:
        if varies:
            self.predictors[name := f"eta_{len(self.predictors)}"] = predictor
        node = make_name(name) if varies else self.add_scalar(predictor.constant)
        return node if offset is None else make_sum([node, self.add_column(offset)])

    def add_column(self, column: np.ndarray) -> Node:
        self.offsets[name := f"offset_{len(self.offsets)}"] = column
        return make_name(name)


@dataclass(frozen=True, eq=False)
class RowStatistics:
    """By row: a monomial's weighted data factor, its square's target, and the scatter about that target."""

    monomial: Monomial
    weights: np.ndarray
    target: np.ndarray
    scatter: np.ndarray | None = None

    @classmethod
    def from_data(
        cls, monomial: Monomial, data: Mapping[str, np.ndarray], weights: np.ndarray
    ) -> RowStatistics:
        target = evaluate_expression(monomial.square.target, data) if monomial.square else 0.0
        return cls(
            monomial,
            weights * evaluate_expression(monomial.data, data),
            np.broadcast_to(target, weights.shape),
        )

    @property
    def names(self) -> set[str]:
        return {name for node in self.monomial.parameter_nodes for name in node.names()}

    @property
    def signed_target(self) -> np.ndarray:
        """What the linear predictor of a least-squares monomial is compared with."""
        assert self.monomial.square is not None
        return -self.target if self.monomial.square.intercept.kind == "name" else self.target

    def get_linear_name(self) -> str | None:
        """The name that is this monomial's only factor, if there is one."""
        [factor, *others] = self.monomial.parameter_nodes
        return factor.value if factor.kind == "name" and not others else None

    def take(self, rows: np.ndarray | slice) -> RowStatistics:
        scatter = None if self.scatter is None else self.scatter[rows]
        return RowStatistics(self.monomial, self.weights[rows], self.target[rows], scatter)

    def merge(self, partition: Partition) -> RowStatistics:
        weights = partition.sum_rows(self.weights)
        if self.monomial.square is None:
            return RowStatistics(self.monomial, weights, weights)
        means = partition.average_rows(self.target, self.weights)
        scatter = partition.sum_rows(self.weights * (self.target - means[partition.labels]) ** 2)
        return RowStatistics(self.monomial, weights, means, scatter)

    def build_factor(self, translator: Translator) -> Vector:
        return prod(map(translator.translate, self.monomial.factors), start=as_vector(1.0))

    def build_sum(self, translator: Translator, chunks: RowChunks) -> Vector:
        factor = self.build_factor(translator)
        if (square := self.monomial.square) is None:
            return chunks.sum_weighted(self.weights, factor)
        slope = translator.translate(square.slope)
        residual = slope * chunks.create_column(self.target) + translator.translate(square.intercept)
        total = chunks.sum_weighted(self.weights, factor * (residual * residual))
        if self.scatter is None:
            return total
        return total + chunks.sum_weighted(self.scatter, factor * slope * slope)
