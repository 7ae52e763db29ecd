"""Areal effects, `car(region, adjacency=W)`: the scaled BYM2 model of Riebler and others (2016)."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Self

import numpy as np
from scipy import sparse

from bayesform.distributions.prior import UNIT, Prior
from bayesform.errors import DataError
from bayesform.formula.arguments import bind_arguments
from bayesform.formula.serialization import NodeJson, decode_node, encode_node
from bayesform.terms.base import PRIOR_WIDTH, BaseTermJson, PriorContext, Term, TermSource
from bayesform.terms.graph import Graph
from bayesform.terms.matrices import MatrixGrouping, read_adjacency
from bayesform.terms.naming import choose_short_name
from bayesform.terms.parameter_builder import Axis, ParameterBuilder, Role
from bayesform.terms.structure import Array, ArrayNamespace, PriorStructure, SparsePrecision, Values


class ArealTermJson(BaseTermJson):
    kind: Literal["areal"]
    expression: NodeJson
    levels: list[str]
    edges: list[list[int]]
    edge_weights: list[float]
    traversal: list[int]


@dataclass(frozen=True)
class ArealPrecision(SparsePrecision):
    """Each region's effect is sigma * (sqrt(rho) * u + sqrt(1 - rho) * v), and sigma * v on an island.

    v is standard normal. u is an intrinsic autoregression that sums to zero in each connected component.
    The second member holds its partial sums, in which that constraint is exact and the precision sparse.
    """

    name: str
    graph: Graph

    @property
    def members(self) -> tuple[str, ...]:
        return self.name, f"{self.name}_partial_sums"

    @cached_property
    def indices(self) -> np.ndarray:
        count = self.graph.vertex_count
        regions, sums = np.arange(count)[:, None], count + self.graph.difference_indices
        sums = np.where(self.graph.is_island[:, None], regions, sums)
        return np.vstack([np.hstack([regions, regions, sums]), sums[self.graph.edge_array].reshape(-1, 4)])

    def compute_root(self, values: Values, xp: ArrayNamespace = np) -> tuple[Array, Array]:
        graph, sigma, rho = self.graph, values[f"{self.name}_sigma"], values[f"{self.name}_rho"]
        signs, is_island = graph.difference_signs, graph.is_island[:, None]
        inverse_scale = 1 / xp.sqrt(1 - rho * ~is_island) / sigma
        region_weights = inverse_scale * (
            np.eye(4)[0] - sigma * xp.sqrt(rho) * np.hstack([np.zeros_like(signs), signs])
        )
        weights = xp.concatenate([region_weights, graph.edge_weights], axis=0)
        return weights, xp.log(inverse_scale).sum(0).sum(0) * 2.0

    def sample(self, values: Values, shape: tuple[int, ...], rng: np.random.Generator) -> list[np.ndarray]:
        graph, axes = self.graph, tuple(range(1, len(shape) + 1))
        sigma, rho = (np.expand_dims(values[f"{self.name}_{label}"], axes) for label in ("sigma", "rho"))
        spatial = graph.sample_field(int(np.prod(shape)), rng).reshape(*shape, -1)
        noise = np.sqrt(1 - rho * ~graph.is_island) * rng.standard_normal(spatial.shape)
        return [sigma * (np.sqrt(rho) * spatial + noise), graph.compute_partial_sums(spatial)]


@dataclass(frozen=True)
class ArealTerm(Term):
    kind = "areal"
    function_name = "car"
    bambi_limitation = "an areal effect, car()"
    label_arguments = (0, "region")

    index: MatrixGrouping = field(kw_only=True)
    graph: Graph = field(kw_only=True)

    @classmethod
    def from_data(cls, source: TermSource) -> list[Term]:
        (call,), rows = source.product.factors, source.rows
        arguments = bind_arguments(call, ("region", "adjacency"), 2)
        description = f"The adjacency {arguments['adjacency']}"
        labels, adjacency = read_adjacency(source.get_table(arguments["adjacency"]), description)
        index = MatrixGrouping((arguments["region"],), tuple(labels))
        hint = "Correct the spelling. In an edge list, give an island a row whose neighbor is empty."
        index.check_levels(rows, description, hint)
        if not adjacency.nnz:
            raise DataError(f"{description} has no pair of neighbors. Use (1|{index.name}) instead.")
        name = choose_short_name(source)
        return [cls(name, name, index=index, graph=Graph.from_adjacency(sparse.csr_array(adjacency)))]

    @property
    def grouping(self) -> MatrixGrouping:
        return self.index

    @property
    def dimension_names(self) -> tuple[str, str]:
        return f"{self.name}_by", f"{self.index.name}__factor_dim"

    def declare_parameters(self, context: PriorContext) -> list[ParameterBuilder]:
        role, scale, outputs = Role.HYPERPARAMETER, PRIOR_WIDTH * context.scale, context.output_axes
        prior = Prior("HalfNormal", (scale,))
        sigma = ParameterBuilder.from_positive_prior(f"{self.name}_sigma", role, (), prior, scale)
        sigma.initial_value = np.array([context.scale / 2])
        rho = ParameterBuilder.from_priors(f"{self.name}_rho", role, (), [Prior("Uniform", UNIT)], 0.5)
        rho.bounds = UNIT
        priors, sums_name = [Prior("BYM2", (sigma.name, rho.name))], f"{self.name}_partial_sums"
        sums_axis = Axis(f"{sums_name}_dim", tuple(map(str, range(self.graph.rank))))
        return [
            sigma,
            rho,
            ParameterBuilder.from_priors(self.name, Role.WEIGHTS, outputs + self.axes, priors, 0.0, scale),
            ParameterBuilder.from_priors(sums_name, Role.WEIGHTS, (*outputs, sums_axis), priors),
        ]

    def get_prior_structures(self) -> dict[str, PriorStructure]:
        structure = ArealPrecision(self.name, self.graph)
        return dict.fromkeys(structure.members, structure)

    def to_json(self) -> ArealTermJson:
        return {
            "kind": "areal",
            "expression": encode_node(self.index.nodes[0]),
            "levels": list(self.index.labels),
            "edges": [list(edge) for edge in self.graph.edges],
            "edge_weights": list(self.graph.weights),
            "traversal": list(self.graph.traversal),
            **self.encode_base_fields(),
        }

    @classmethod
    def from_json(cls, stored: ArealTermJson) -> Self:
        index = MatrixGrouping((decode_node(stored["expression"]),), tuple(stored["levels"]))
        edges = tuple((first, second) for first, second in stored["edges"])
        graph = Graph(edges, tuple(stored["edge_weights"]), tuple(stored["traversal"]))
        return cls(stored["name"], stored["text"], index=index, graph=graph)
