"""Group effects with a known covariance between the levels, `(1 | gr(g, cov=A))`."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from bayesform.errors import DataError, FormulaError
from bayesform.formula.algebra import Product
from bayesform.formula.arguments import bind_arguments
from bayesform.formula.serialization import NodeJson, decode_node, encode_node
from bayesform.terms.base import BaseTermJson, PriorContext, Term, TermSource
from bayesform.terms.block import Block
from bayesform.terms.factor_schema import decode_factors
from bayesform.terms.group import GroupTerm
from bayesform.terms.matrices import MatrixGrouping, read_labeled_matrix
from bayesform.terms.parameter_builder import ParameterBuilder
from bayesform.terms.structure import KnownCovariance, PriorStructure
from bayesform.utils import limits

MAX_LEVELS = 3000
MIN_RELATIVE_EIGENVALUE = 1e-12


class KnownCovarianceTermJson(BaseTermJson):
    kind: Literal["known_covariance"]
    expression: NodeJson
    levels: list[str]
    covariance_root: list[list[float]]


@dataclass(frozen=True)
class KnownCovarianceTerm(GroupTerm):
    kind = "known_covariance"
    bambi_limitation = "a known covariance, gr(cov=)"

    index: MatrixGrouping = field(kw_only=True)
    covariance: KnownCovariance = field(kw_only=True)

    @classmethod
    def from_data(cls, source: TermSource) -> list[Term]:
        product, rows = source.product, source.rows
        if len(product.group) > 1:
            raise FormulaError(f"In {product.name}, gr() must be the only grouping factor.")
        arguments = bind_arguments(product.group[0], ("g", "cov"), 2)
        description = f"The covariance {arguments['cov']}"
        labels, matrix = read_labeled_matrix(source.get_table(arguments["cov"]), description)
        hint = "Keep only the levels that you fit or predict."
        limits.check_limit(len(labels), MAX_LEVELS, "levels in a covariance matrix", hint)
        index = MatrixGrouping((arguments["g"],), tuple(labels))
        index.check_levels(rows, description, "Correct the spelling, or add their rows and columns.")
        eigenvalues, eigenvectors = np.linalg.eigh(matrix)
        if eigenvalues[0] <= MIN_RELATIVE_EIGENVALUE * abs(eigenvalues[-1]):
            raise DataError(
                f"{description} is not positive definite: its smallest eigenvalue is {eigenvalues[0]:.3g}. "
                "Correct its entries, or if it is singular add a small number to its diagonal."
            )
        # In this rotation the data's information is nearly diagonal too, which the sampler relies on.
        root = eigenvectors * np.sqrt(eigenvalues)
        counts = np.bincount(index.build_block(rows).codes[:, 0], minlength=len(labels))
        root = root @ np.linalg.eigh(root.T * counts @ root)[1]
        name = _choose_name(source, replace(product, group=index.nodes))
        covariance = KnownCovariance(tuple(map(tuple, root.tolist())))
        return [cls(name, name, source.factors, index=index, covariance=covariance)]

    @property
    def typical_scale(self) -> float:
        """The effects' root mean square when sigma is 1."""
        return float(np.linalg.norm(self.covariance.root_array) / np.sqrt(len(self.index.labels)))

    def declare_parameters(self, context: PriorContext) -> list[ParameterBuilder]:
        return super().declare_parameters(replace(context, scale=context.scale / self.typical_scale))

    def get_prior_structures(self) -> dict[str, PriorStructure]:
        if self.zero_sum:
            raise FormulaError(f"{self.name} has a known covariance. Remove it from `zero_sum`.")
        return {self.name: self.covariance}

    def build_working_block(self, block: Block) -> Block:
        return Block(block.codes, block.weights * self.typical_scale, block.width)

    def to_json(self) -> KnownCovarianceTermJson:  # type: ignore[override]
        return {
            "kind": "known_covariance",
            "expression": encode_node(self.index.nodes[0]),
            "levels": list(self.index.labels),
            "covariance_root": [list(row) for row in self.covariance.root],
            **self.encode_base_fields(),
        }

    @classmethod
    def from_json(cls, stored: KnownCovarianceTermJson) -> Self:  # type: ignore[override]
        index = MatrixGrouping((decode_node(stored["expression"]),), tuple(stored["levels"]))
        covariance = KnownCovariance(tuple(map(tuple, stored["covariance_root"])))
        factors = decode_factors(stored["factors"])
        return cls(stored["name"], stored["text"], factors, index=index, covariance=covariance)


def _choose_name(source: TermSource, short: Product) -> str:
    """`1|g`, unless another term of the predictor would have that name too."""
    groups = (
        tuple(node.args[0] if node.calls("gr") and node.args else node for node in other.group)
        for other in source.siblings
        if other != source.product and other.factors == short.factors
    )
    return source.product.name if short.group in groups else short.name
