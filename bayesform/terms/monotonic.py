"""Monotonic effects, `mo(x)`: an average step, and a simplex of each step's fraction of the total."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from bayesform.distributions.prior import Prior
from bayesform.errors import FormulaError
from bayesform.formula.algebra import Product
from bayesform.formula.arguments import bind_arguments
from bayesform.terms.base import PRIOR_WIDTH, BaseTermJson, PriorContext, Term, TermSource
from bayesform.terms.block import Block
from bayesform.terms.factor_schema import GroupingJson, MembershipJson, decode_factors, encode_grouping
from bayesform.terms.factors import Monotonic, get_ordered_levels
from bayesform.terms.group import GroupTerm
from bayesform.terms.parameter_builder import Axis, ParameterBuilder, Role
from bayesform.terms.structure import Array, ArrayNamespace, Values
from bayesform.utils import limits


class MonotonicTermJson(BaseTermJson):
    kind: Literal["monotonic"]


class MonotonicSlopeTermJson(BaseTermJson):
    kind: Literal["monotonic_slope"]
    grouping: GroupingJson | MembershipJson


@dataclass(frozen=True)
class MonotonicTerm(Term):
    kind = "monotonic"
    function_name = "mo"
    label_arguments = (0, "x")
    is_monotonic = True

    @classmethod
    def from_data(cls, source: TermSource) -> list[Term]:
        """In an interaction, the steps are the last factor, and the other columns share their simplex."""
        name = source.product.name
        return [cls(name, name, (*source.factors, _build_steps(source)))]

    @property
    def step_labels(self) -> tuple[str, ...]:
        return self.factors[-1].labels or ()

    def declare_parameters(self, context: PriorContext) -> list[ParameterBuilder]:
        scale = PRIOR_WIDTH * context.scale / len(self.step_labels) / context.compute_effect_scale(self)
        step_prior, simplex_prior = Prior("Normal", (0.0, scale)), Prior("Dirichlet", (1.0,))
        size_axes = context.output_axes + replace(self, factors=self.factors[:-1]).axes
        step_axes = (Axis(self.dimension_names[0], self.step_labels),)
        return [
            ParameterBuilder.from_priors(self.name, Role.COEFFICIENT, size_axes, [step_prior], 0.0, scale),
            ParameterBuilder.from_priors(f"{self.name}_simplex", Role.SIMPLEX, step_axes, [simplex_prior]),
        ]

    def compute_coefficients(self, values: Values, xp: ArrayNamespace = np) -> Array:
        steps = _multiply_by_steps(values[self.name], values[f"{self.name}_simplex"], _count_steps(self))
        has_columns = any(factor.labels for factor in self.factors[:-1])
        return steps.reshape(*steps.shape[:-2], self.width) if has_columns else steps

    def build_working_block(self, block: Block) -> Block:
        """Equal steps."""
        step_count = len(self.step_labels)
        weights = block.weights.reshape(len(block), -1, step_count).sum(axis=-1)
        return Block(block.codes[:, ::step_count] // step_count, weights, block.width // step_count)

    def to_json(self) -> MonotonicTermJson:
        return {"kind": "monotonic", **self.encode_base_fields()}

    @classmethod
    def from_json(cls, stored: MonotonicTermJson) -> Self:
        return cls(stored["name"], stored["text"], decode_factors(stored["factors"]))


@dataclass(frozen=True)
class MonotonicSlopeTerm(GroupTerm):
    """`(mo(x) | g)`: each level's deviation from the average step of `mo(x)`, whose simplex it shares."""

    kind = "monotonic_slope"
    bambi_limitation = "a monotonic group slope"

    @classmethod
    def from_data(cls, source: TermSource) -> list[Term]:
        product = source.product
        if len(product.factors) > 1 or Product(product.factors) not in source.siblings:
            raise FormulaError(
                f"In {product.name}, the slope must be one mo() that is also a term of the formula, as in "
                "mo(x) + (mo(x) | g)."
            )
        return super().from_data(source._replace(factors=(_build_steps(source),)))

    @property
    def simplex_name(self) -> str:
        return self.text.removesuffix(f"|{self.index.name}") + "_simplex"

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        return (Axis(self.dimension_names[1], self.index.labels),)

    def declare_parameters(self, context: PriorContext) -> list[ParameterBuilder]:
        if not any(f"{term.name}_simplex" == self.simplex_name for term in context.terms):
            raise FormulaError(f"{self.text} shares the simplex of its mo() term. Remove that from `names`.")
        step_count = self.width // len(self.index.labels)
        return super().declare_parameters(replace(context, scale=context.scale / step_count))

    def compute_coefficients(self, values: Values, xp: ArrayNamespace = np) -> Array:
        sizes, fractions = values[self.name], values[self.simplex_name]
        output_axes = (None,) * (sizes.ndim - fractions.ndim)
        return sizes[..., None, :] * (fractions[..., *output_axes, :, None] * _count_steps(self))

    def expand_effects(self, effects: np.ndarray, values: Values) -> np.ndarray:
        return _multiply_by_steps(effects, values[self.simplex_name], _count_steps(self)).reshape(
            len(effects), -1
        )

    def build_working_block(self, block: Block) -> Block:
        """Equal steps."""
        level_count = len(self.index.labels)
        weights = block.weights.reshape(len(block), self.width // level_count, -1).sum(axis=1)
        return Block(block.codes[:, : weights.shape[1]], weights, level_count)

    def to_json(self) -> MonotonicSlopeTermJson:  # type: ignore[override]
        return {
            "kind": "monotonic_slope",
            "grouping": encode_grouping(self.index),
            **self.encode_base_fields(),
        }


def _build_steps(source: TermSource) -> Monotonic:
    call, *others = (node for node in source.product.factors if node.calls("mo"))
    if others:
        raise FormulaError(
            f"{source.product.name} has several mo() factors. Keep one, and use C() for the rest."
        )
    node = bind_arguments(call, ("x",), 1)["x"]
    levels = get_ordered_levels(node, source.rows, str(call))
    limits.check_limit(
        len(levels), limits.BASIS_COLUMNS, "levels in mo()", "Use s() for a continuous column."
    )
    return Monotonic(node, levels)


def _count_steps(term: Term) -> float:
    """From the labels, since a PyTensor variable's shape is symbolic."""
    return float(len(term.factors[-1].labels or ()))


def _multiply_by_steps(sizes: Array, fractions: Array, step_count: float) -> Array:
    """The steps of each average size, on a new last axis."""
    shared_axes = (None,) * (sizes.ndim + 1 - fractions.ndim)
    return sizes[..., None] * step_count * fractions[..., *shared_axes, :]
