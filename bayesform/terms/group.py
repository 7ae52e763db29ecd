"""Group effects, `(x | g)`: a coefficient for each level, pooled under a shared scale."""

from dataclasses import dataclass, field
from math import hypot
from typing import Literal, Self

from bayesform.distributions.prior import Prior
from bayesform.formula.formula import MEMBERSHIPS
from bayesform.terms.base import PRIOR_WIDTH, BaseTermJson, PriorContext, Term, TermSource
from bayesform.terms.factor_schema import (
    GroupingJson,
    MembershipJson,
    decode_factors,
    decode_grouping,
    encode_grouping,
)
from bayesform.terms.factors import Grouping, Membership
from bayesform.terms.parameter_builder import ParameterBuilder, Role


class GroupTermJson(BaseTermJson):
    kind: Literal["group"]
    grouping: GroupingJson | MembershipJson


@dataclass(frozen=True)
class GroupTerm(Term):
    kind = "group"
    is_group = True

    index: Grouping | Membership = field(kw_only=True)

    @classmethod
    def from_data(cls, source: TermSource) -> list[Term]:
        name, nodes = source.product.name, source.product.group
        if len(nodes) == 1 and nodes[0].calls(*MEMBERSHIPS):
            return [cls(name, name, source.factors, index=Membership.from_data(nodes[0], source.rows))]
        return [cls(name, name, source.factors, index=Grouping.from_data(nodes, source.rows))]

    @property
    def grouping(self) -> Grouping | Membership:
        return self.index

    @property
    def dimension_names(self) -> tuple[str, str]:
        effect = self.text.removesuffix(f"|{self.index.name}")
        return f"{effect}__expr_dim", f"{self.index.name}__factor_dim"

    def declare_parameters(self, context: PriorContext) -> list[ParameterBuilder]:
        scale = PRIOR_WIDTH * context.scale / context.compute_effect_scale(self)
        if not self.factors:
            # A group's intercept is its line's value at zero, which may lie outside the data.
            siblings = (term for term in context.terms if term.index == self.index)
            moments = [context.compute_factor_moments(f) for term in siblings for f in term.numeric_factors]
            scale *= hypot(1, *(distance / sd for distance, sd in moments))
        prior = Prior("Normal", (0.0, Prior("HalfNormal", (scale,))))
        axes = context.output_axes + self.axes
        return [ParameterBuilder.from_priors(self.name, Role.EFFECT, axes, [prior], 0.0, scale)]

    def to_json(self) -> GroupTermJson:
        return {"kind": "group", "grouping": encode_grouping(self.index), **self.encode_base_fields()}

    @classmethod
    def from_json(cls, stored: GroupTermJson) -> Self:
        index = decode_grouping(stored["grouping"])
        factors = decode_factors(stored["factors"])
        return cls(stored["name"], stored["text"], factors, index=index, zero_sum=stored["zero_sum"])
