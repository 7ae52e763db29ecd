"""The term protocol, and the linear predictor that sums terms."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product
from math import prod
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypedDict

import numpy as np
import pandas as pd

from bayesform.errors import BayesformError, FormulaError
from bayesform.formula.algebra import Product
from bayesform.formula.node import Node
from bayesform.terms.block import Block
from bayesform.terms.context import EvaluationContext
from bayesform.terms.factor_schema import FactorJson, encode_factor
from bayesform.terms.factors import Categorical, Factor, Grouping, Membership, Numeric
from bayesform.terms.latent import LatentColumn
from bayesform.terms.parameter_builder import Axis, ParameterBuilder
from bayesform.terms.structure import Array, ArrayNamespace, PriorStructure, Values, ZeroSum

__all__ = [
    "PRIOR_WIDTH", "ROW_DIMENSION", "Axis", "BaseTermJson", "ColumnScales", "Factor", "Index",
    "LevelSampler", "NonlinearForm", "Predictor", "PriorContext", "Term", "TermSource",
]  # fmt: skip

ROW_DIMENSION = "__obs__"
PRIOR_WIDTH = 2.5
"""A default prior's scale, in units of the predictor's scale."""


class Index(Protocol):
    """What the last axis of a term's coefficients runs over: a group's levels, or a basis."""

    @property
    def labels(self) -> tuple[str, ...]: ...
    @property
    def nodes(self) -> tuple[Node, ...]: ...
    def build_block(self, rows: EvaluationContext) -> Block: ...


class TermSource(NamedTuple):
    """A term of a formula. `factors` are those of `product`, with contrasts. A term function has none."""

    product: Product
    factors: tuple[Factor, ...]
    rows: EvaluationContext
    tables: Mapping[str, pd.DataFrame] = {}
    siblings: Sequence[Product] = ()
    """Every term of the same predictor, `product` included."""

    def get_table(self, node: Node) -> pd.DataFrame:
        """The table of `extra_data` that an argument names."""
        if node.kind != "table":
            raise FormulaError(
                f"In {self.product.name}, '{node}' must name a table. "
                f"Pass extra_data={{'{node}': frame_or_path}}."
            )
        return self.tables[node.value]


class ColumnScales(NamedTuple):
    """`conditional` sets the prior. `marginal` sets a sampler's first steps, which move one coefficient."""

    conditional: np.ndarray
    marginal: np.ndarray


@dataclass(frozen=True)
class PriorContext:
    """What the default priors of one predictor's terms are scaled by.

    `scale` is how much the predictor may vary on the link's scale. By term name, `prior_means` holds the
    means that are not 0, and `column_scales` the scales of numeric columns. `output_axes` lead
    every coefficient of a response that has a predictor for each category.
    """

    scale: float
    prior_means: Mapping[str, np.ndarray]
    column_scales: Mapping[str, ColumnScales]
    output_axes: tuple[Axis, ...]
    terms: tuple[Term, ...]
    rows: EvaluationContext
    weights: np.ndarray

    def compute_factor_moments(self, factor: Numeric) -> tuple[float, float]:
        """A numeric factor's distance from zero and its standard deviation, pooled over its columns."""
        values, fractions = factor.build_block(self.rows).weights, self.weights / self.weights.sum()
        means = fractions @ values
        distance, sd = np.sqrt([np.mean(means**2), np.mean(fractions @ (values - means) ** 2)]).tolist()
        return distance, sd if sd > 1e-14 * distance else distance or 1.0

    def compute_effect_scale(self, term: Term) -> float:
        """The scale of the product of the term's factors. A categorical counts as 1, however rare a level."""
        return prod(self.compute_factor_moments(factor)[1] for factor in term.numeric_factors)


class LevelSampler(Protocol):
    """What prediction offers a term that meets levels outside the training data."""

    @property
    def values(self) -> Mapping[str, np.ndarray]:
        """The posterior draws by parameter, with samples on the first axis."""

    def create_generator(self, name: str, level: str) -> np.random.Generator:
        """A generator that is the same for this name and level in every row, chunk and call."""

    def sample_exchangeable(self, term: Term, level: str) -> np.ndarray:
        """Samples x effects for one level, from the prior that the term's levels share."""


class BaseTermJson(TypedDict):
    name: str
    text: str
    factors: list[FactorJson]
    zero_sum: bool


@dataclass(frozen=True)
class Term(ABC):
    """The product of `factors` (none: an intercept), with a coefficient for each label of `index`, if any.

    `name` is what the fit calls it; `text` is the formula's text, which `names` may have replaced.
    """

    kind: ClassVar[str]
    """The `kind` of its saved form."""
    function_name: ClassVar[str | None] = None
    """The formula function that creates it, which must be a term by itself."""
    label_arguments: ClassVar[tuple[int | str, ...]] = ()
    """The positions and keywords of that function whose columns are labels, where `007` is not 7."""
    is_group: ClassVar[bool] = False
    """Whether `groups=False` replaces it by its population mean."""
    is_curve: ClassVar[bool] = False
    """Whether its coefficients weight a basis, and mean nothing one by one."""
    is_monotonic: ClassVar[bool] = False
    bambi_limitation: ClassVar[str | None] = None
    """The feature's description, if Bambi cannot express it."""

    name: str
    text: str
    factors: tuple[Factor, ...] = ()
    index: Index | None = None
    zero_sum: bool = False

    @classmethod
    @abstractmethod
    def from_data(cls, source: TermSource) -> list[Term]:
        """The terms that one term of a formula stands for, with their state from the training rows."""

    @abstractmethod
    def declare_parameters(self, context: PriorContext) -> list[ParameterBuilder]:
        """Its parameters, with their default priors. The first holds the scale of the term's effect."""

    @abstractmethod
    def to_json(self) -> BaseTermJson:
        """Its saved form: a TypedDict that extends `BaseTermJson` with `kind` and its state."""

    @classmethod
    @abstractmethod
    def from_json(cls, stored: Any) -> Self:
        """`stored` has the type that the subclass's `to_json` returns."""

    def build_block(self, rows: EvaluationContext) -> Block:
        """The term's columns on `rows`."""
        if self.index is None:
            return self.build_effect_block(rows)
        levels = self.index.build_block(rows)
        return self.build_effect_block(rows).cross(levels) if self.factors else levels

    def compute_coefficients(self, values: Values, xp: ArrayNamespace = np) -> Array:
        """What multiplies the term's columns: any leading axes of `values`, output axes, then `axes`."""
        return values[self.coefficient_name]

    def sample_new_levels(self, levels: Iterable[str], sampler: LevelSampler) -> list[np.ndarray]:
        """For each level of `grouping` that training lacked, its coefficients as samples x effects."""
        if self.grouping is None:
            raise BayesformError(f"{self.name} has no coefficient for a level outside the training data.")
        effects = (sampler.sample_exchangeable(self, level) for level in levels)
        return [self.expand_effects(values, sampler.values) for values in effects]

    def expand_effects(self, effects: np.ndarray, values: Values) -> np.ndarray:
        """From one level's parameter values, samples x effects, to the coefficients of its columns."""
        return effects

    def get_prior_structures(self) -> dict[str, PriorStructure]:
        """By parameter name, the structures other than `Independent` and `Correlated`."""
        return {self.name: ZeroSum()} if self.zero_sum else {}

    def build_working_block(self, block: Block) -> Block:
        """The columns that stand for `block` when the defaults are checked against the likelihood's mode.

        Without an index, they multiply the first declared parameter. With one, their coefficients are
        independent normals under that parameter's scale.
        """
        return block

    def build_effect_block(self, rows: EvaluationContext) -> Block:
        """The columns before any index multiplies them."""
        blocks = [factor.build_block(rows) for factor in self.factors]
        return reduce(Block.cross, blocks) if blocks else Block.ones(len(rows))

    def encode_base_fields(self) -> BaseTermJson:
        factors = [encode_factor(factor) for factor in self.factors]
        return {"name": self.name, "text": self.text, "factors": factors, "zero_sum": self.zero_sum}

    @property
    def coefficient_name(self) -> str:
        """The parameter that holds its coefficients, or for `mo()` their size."""
        return self.name

    @property
    def linear_term_name(self) -> str | None:
        """The separate term that holds the straight-line part of this curve."""
        return None

    @property
    def is_intercept(self) -> bool:
        return not self.factors and self.index is None

    @property
    def is_ordinary(self) -> bool:
        """Whether it is an unconstrained fixed effect, so that the data must identify each coefficient."""
        return False

    @property
    def grouping(self) -> Grouping | Membership | None:
        """What the last axis runs over, if that can gain levels in new data."""
        return None

    @property
    def numeric_factors(self) -> list[Numeric]:
        return [factor for factor in self.factors if isinstance(factor, Numeric)]

    @property
    def categorical_factors(self) -> list[Categorical]:
        return [factor for factor in self.factors if isinstance(factor, Categorical)]

    @property
    def nodes(self) -> tuple[Node, ...]:
        """The expressions that it evaluates on the data."""
        return (*(factor.node for factor in self.factors), *(self.index.nodes if self.index else ()))

    @cached_property
    def width(self) -> int:
        effect_count = prod(len(factor.labels or ("",)) for factor in self.factors)
        return effect_count * (len(self.index.labels) if self.index else 1)

    @property
    def dimension_names(self) -> tuple[str, str]:
        """Bambi's names for the axis of the factors' columns, and for that of the index."""
        return f"{self.name}_{'by' if self.index else 'dim'}", f"{self.name}_weights_dim"

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        """The factors' columns, if they have labels, then the index's labels."""
        labeled = [factor.labels for factor in self.factors if factor.labels]
        effects = tuple(", ".join(cell) for cell in product(*labeled)) if labeled else ()
        all_labels = effects, self.index.labels if self.index else ()
        return tuple(Axis(*pair) for pair in zip(self.dimension_names, all_labels, strict=True) if pair[1])


@dataclass(frozen=True)
class NonlinearForm:
    """`expression` reads the parameters of `predictors`, `covariates` and `latent_columns` by name."""

    expression: Node
    predictors: tuple[Predictor, ...]
    covariates: tuple[tuple[str, Node], ...]
    latent_columns: tuple[LatentColumn, ...] = ()

    def compute_covariates(self, rows: EvaluationContext) -> dict[str, np.ndarray]:
        return {name: rows.evaluate_vector(node) for name, node in self.covariates}

    def build_predictor(self, parameter: str, link: str) -> Predictor:
        terms = tuple(term for predictor in self.predictors for term in predictor.terms)
        return Predictor(parameter, link, terms, nonlinear=self)


@dataclass(frozen=True)
class Predictor:
    """link(`parameter`) = the terms + the offsets, or else `nonlinear`, all of whose terms `terms` lists."""

    parameter: str
    link: str
    terms: tuple[Term, ...]
    offsets: tuple[Node, ...] = ()
    nonlinear: NonlinearForm | None = None

    @property
    def linear_predictors(self) -> tuple[Predictor, ...]:
        """The sums of terms that it is made of."""
        return self.nonlinear.predictors if self.nonlinear else (self,)

    def compute_offset(self, rows: EvaluationContext) -> np.ndarray:
        return sum((rows.evaluate_vector(node) for node in self.offsets), np.broadcast_to(0.0, len(rows)))

    def columns(self, *, groups: bool = True) -> list[str]:
        """The data columns that it reads, without those of the group terms unless `groups`."""
        term_nodes = (node for term in self.terms if groups or not term.is_group for node in term.nodes)
        nodes = [node for predictor in self.linear_predictors for node in predictor.offsets]
        if form := self.nonlinear:
            nodes += [*(node for _, node in form.covariates), *(each.value for each in form.latent_columns)]
        return list(dict.fromkeys(name for node in (*nodes, *term_nodes) for name in node.names()))
