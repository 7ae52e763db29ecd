"""Random walks, `rw(t, by=g, order=1)`, on irregular times or dates."""

from dataclasses import dataclass, field
from math import sqrt
from typing import Literal, Self

import numpy as np

from bayesform.distributions.prior import Prior, build_fixed_prior
from bayesform.errors import FormulaError
from bayesform.formula.algebra import INTERCEPT, Product
from bayesform.formula.arguments import bind_arguments, read_option
from bayesform.formula.formula import CODINGS
from bayesform.formula.node import Node
from bayesform.terms.base import PRIOR_WIDTH, BaseTermJson, PriorContext, Term, TermSource
from bayesform.terms.block import Block
from bayesform.terms.naming import choose_short_name
from bayesform.terms.parameter_builder import ParameterBuilder, Role
from bayesform.terms.structure import Array, ArrayNamespace, Values
from bayesform.terms.temporal import TemporalTerm
from bayesform.terms.timeline import Timeline, TimelineJson, split_by


class RandomWalkTermJson(BaseTermJson):
    kind: Literal["random_walk"]
    timeline: TimelineJson
    order: int
    has_free_start: bool


@dataclass(frozen=True)
class RandomWalkTerm(TemporalTerm):
    """Order 1: the value changes with variance sigma**2 times the gap.

    Order 2: the slope changes with variance sigma**2 times the distance between the midpoints of the gaps.
    If `has_free_start`, a path's first value has the sd `{name}_start_sigma`. Otherwise another term holds
    that level, and the path starts one median step from 0.
    """

    kind = "random_walk"
    function_name = "rw"
    bambi_limitation = "a random walk, rw()"

    has_free_start: bool = field(kw_only=True)

    @classmethod
    def from_data(cls, source: TermSource) -> list[Term]:
        (call,) = source.product.factors
        arguments = bind_arguments(call, ("t", "by", "order"), 1)
        if (order := read_option(call, arguments, "order", 1)) not in (1, 2):
            raise FormulaError(f"In {call}, order must be 1 or 2.")
        by = arguments.get("by")
        timeline = Timeline.from_data(arguments["t"], by, source.rows)
        has_free_start = not any(_holds_levels(product, by) for product in source.siblings)
        name = choose_short_name(source)
        return [cls(name, name, index=timeline, order=order, has_free_start=has_free_start)]

    @property
    def step_scale(self) -> float:
        """The sd of an innovation over the median gap, when sigma is 1."""
        return self.index.median_gap ** (self.order - 0.5)

    @property
    def path_scale(self) -> float:
        """Roughly how far a path moves in all, when sigma is 1."""
        return self.index.span ** (self.order - 0.5)

    def declare_parameters(self, context: PriorContext) -> list[ParameterBuilder]:
        role, scale = Role.HYPERPARAMETER, context.scale / self.step_scale
        prior = Prior("HalfNormal", (PRIOR_WIDTH * scale,))
        sigma = ParameterBuilder.from_positive_prior(f"{self.name}_sigma", role, (), prior, scale)
        sigma.initial_value = np.array([context.scale / self.path_scale])
        builders = [sigma]
        starts = {"start": context.scale} if self.has_free_start else {}
        starts |= {"slope": context.scale / self.index.span} if self.order == 2 else {}
        for label, size in starts.items():
            # A single path has no other start to estimate a spread from.
            width = PRIOR_WIDTH * size
            prior = Prior("HalfStudentT", (3.0, width)) if self.index.grouping else build_fixed_prior(width)
            name, initial_value = f"{self.name}_{label}_sigma", width if prior.is_fixed else size
            builders.append(ParameterBuilder.from_positive_prior(name, role, (), prior, initial_value))
        return [*builders, self.declare_states(context, Prior("RandomWalk", (sigma.name,)))]

    def _list_start_scales(self, values: Values, xp: ArrayNamespace) -> list[Array]:
        sigma = values[f"{self.name}_sigma"]
        scales = [values[f"{self.name}_start_sigma"] if self.has_free_start else sigma * self.step_scale]
        if self.order == 2:
            # The first slope is at least as uncertain as the slope varies along the path.
            slope_sigma = values[f"{self.name}_slope_sigma"]
            scales.append(xp.sqrt(slope_sigma * slope_sigma + sigma * sigma * self.index.span))
        return scales

    def compute_start_scales(self, values: Values) -> np.ndarray:
        return np.column_stack(self._list_start_scales(values, np))

    def compute_root(self, values: Values, xp: ArrayNamespace) -> tuple[Array, Array]:
        gaps, is_first = self.index.gaps[:, None], self.index.is_first
        if self.order == 1:
            parts = [(is_first, np.array([1.0, 0.0])), (~is_first, np.array([1.0, -1.0]) / np.sqrt(gaps))]
        else:
            is_second, previous = np.roll(is_first, 1) & ~is_first, np.roll(gaps, 1)
            slopes = np.array([1.0, -1.0, 0.0]) / gaps
            changes = (slopes - np.array([0.0, 1.0, -1.0]) / previous) / np.sqrt((gaps + previous) / 2)
            parts = [(is_first, np.eye(3)[0]), (is_second, slopes), (~is_first & ~is_second, changes)]
        scales = [*self._list_start_scales(values, xp), values[f"{self.name}_sigma"]]
        weights: Array = 0.0
        log_determinant: Array = 0.0
        for (mask, part), scale in zip(parts, scales, strict=True):
            weights = np.where(mask[:, None], part, 0.0) / scale[..., None, None] + weights
            log_determinant = xp.log(scale) * (-2.0 * int(mask.sum())) + log_determinant
        return weights, log_determinant

    def compute_transition(self, values: Values, gap: float) -> tuple[np.ndarray, np.ndarray]:
        if self.order == 1:
            return np.ones((1, 1)), np.full((1, 1), gap)
        # An integrated Wiener process, plus the noise that makes it the discrete walk at the median gap.
        variance = gap**3 / 3 + gap * self.index.median_gap**2 / 6
        return np.array([[1.0, gap], [0.0, 1.0]]), np.array([[variance, gap**2 / 2], [gap**2 / 2, gap]])

    def sample_state(
        self, values: Values, path: np.ndarray, times: np.ndarray, index: int, rng: np.random.Generator
    ) -> np.ndarray:
        """For order 2, the slope is a Brownian bridge between the slopes at the adjacent gaps' midpoints."""
        if self.order == 1:
            return super().sample_state(values, path, times, index, rng)
        noise, adjacent = rng.standard_normal(path.shape[:2]), slice(max(index - 1, 0), index + 2)
        if len(gaps := np.diff(times[adjacent])):
            precisions = 2 / gaps
            slope = (np.diff(path[..., adjacent]) / gaps) @ precisions / precisions.sum()
            slope += values[f"{self.name}_sigma"][:, None] * noise / sqrt(precisions.sum())
        else:
            slope = self.compute_start_scales(values)[:, 1:] * noise
        return np.stack([path[..., index], slope], axis=-1)[..., None]

    def build_working_block(self, block: Block) -> Block:
        return Block(block.codes, block.weights * self.path_scale, block.width)

    def to_json(self) -> RandomWalkTermJson:
        return {
            "kind": "random_walk",
            "timeline": self.index.to_json(),
            "order": self.order,
            "has_free_start": self.has_free_start,
            **self.encode_base_fields(),
        }

    @classmethod
    def from_json(cls, stored: RandomWalkTermJson) -> Self:
        return cls(
            stored["name"],
            stored["text"],
            index=Timeline.from_json(stored["timeline"]),
            order=stored["order"],
            has_free_start=stored["has_free_start"],
        )


def _holds_levels(product: Product, by: Node | None) -> bool:
    """Whether `product` gives each path a constant: the intercept, or for `by=g` the term `g` or `(1|g)`."""
    if by is None:
        return product == INTERCEPT
    if product.group:
        return not product.factors and set(product.group) == set(split_by(by))
    nodes = {node.args[0] if node.calls(*CODINGS) else node for node in product.factors}
    return nodes == set(split_by(by))
