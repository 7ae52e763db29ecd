"""Fixed effects: the intercept, and products of numbers, categories and memberships."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from bayesform.distributions.prior import Prior
from bayesform.formula.formula import CODINGS
from bayesform.terms.base import PRIOR_WIDTH, BaseTermJson, PriorContext, Term, TermSource
from bayesform.terms.factor_schema import decode_factors
from bayesform.terms.factors import Categorical, Membership, Numeric
from bayesform.terms.parameter_builder import ParameterBuilder, Role


class FixedTermJson(BaseTermJson):
    kind: Literal["fixed"]


@dataclass(frozen=True)
class FixedTerm(Term):
    kind = "fixed"

    @classmethod
    def from_data(cls, source: TermSource) -> list[Term]:
        return [cls(source.product.name, source.product.name, source.factors)]

    @property
    def is_ordinary(self) -> bool:
        return not self.zero_sum and all(isinstance(factor, Numeric | Categorical) for factor in self.factors)

    @property
    def grouping(self) -> Membership | None:
        match self.factors:
            case (Membership() as membership,):
                return membership
        return None

    def declare_parameters(self, context: PriorContext) -> list[ParameterBuilder]:
        column_scales = context.column_scales.get(self.name) or [[context.compute_effect_scale(self)]] * 2
        sds, steps = PRIOR_WIDTH * context.scale / np.array(column_scales)
        means = context.prior_means.get(self.name, np.zeros(1))
        priors = [Prior("Normal", (float(mean) + 0.0, float(sd))) for mean, sd in np.broadcast(means, sds)]
        axes = context.output_axes + self.axes
        builder = ParameterBuilder.from_priors(self.name, Role.COEFFICIENT, axes, priors, means, steps)
        match self.factors:
            case (Categorical(node=node),) if node.calls(*CODINGS):
                # The key `age` also sets the prior of C(age).
                builder.aliases.append(self.text.replace(str(node), str(node.args[0])))
        return [builder]

    def to_json(self) -> FixedTermJson:
        return {"kind": "fixed", **self.encode_base_fields()}

    @classmethod
    def from_json(cls, stored: FixedTermJson) -> Self:
        return cls(
            stored["name"], stored["text"], decode_factors(stored["factors"]), None, stored["zero_sum"]
        )
