"""Correlated group effects: which effects `correlate` covers, and what that requires of their priors."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from bayesform.distributions.prior import Prior
from bayesform.errors import SpecError, build_unknown_error, format_list
from bayesform.formula.algebra import Product
from bayesform.formula.node import normalize_name
from bayesform.models.definition import Likelihood, Parameter
from bayesform.terms.base import Term
from bayesform.terms.parameter_builder import Axis, ParameterBuilder, Role
from bayesform.utils import limits


class EffectSet(NamedTuple):
    """Terms of one grouping factor that may be correlated: those of one bracket, or of one id.

    `has_id` says that they were written (x | id | g), which correlates them without `correlate`.
    """

    group: str
    correlation_name: str
    terms: list[Term]
    labels: list[str]
    has_output_axis: bool
    has_id: bool = False

    def declare_correlation(self) -> ParameterBuilder:
        axis = Axis(f"{self.correlation_name}_dim", tuple(map(", ".join, combinations(self.labels, 2))))
        prior = Prior("LKJ", (2.0,))
        return ParameterBuilder.from_priors(self.correlation_name, Role.CORRELATION, (axis,), [prior])


def find_effect_sets(likelihoods: Sequence[Likelihood], products: Mapping[str, Product]) -> list[EffectSet]:
    """`products` has the formula's term for each term name. Effects written with `||` are in no set."""
    by_id: dict[tuple[str, str], EffectSet] = {}
    sets: list[EffectSet] = []
    for likelihood in likelihoods:
        for predictor in likelihood.linear_predictors:
            has_output_axis = likelihood.get_output_axis(predictor) is not None
            prefix = likelihood.get_predictor_prefix(predictor)
            brackets: dict[str, dict[int, list[Term]]] = {}
            for term in predictor.terms:
                if not (term.is_group and term.grouping):
                    continue
                group, product = term.grouping.name, products[term.name]
                by_bracket = brackets.setdefault(group, {})
                if product.correlation_id is not None:
                    empty = EffectSet(group, f"{group}_corr", [], [], has_output_axis, has_id=True)
                    effects = by_id.setdefault((product.correlation_id, group), empty)
                    effects.terms.append(term)
                    effects.labels.extend(prefix + label for label in _format_effect_labels(term))
                    if has_output_axis:
                        raise SpecError(
                            f"In {term.text}, remove the id: the family has a predictor for each category."
                        )
                elif not product.is_uncorrelated:
                    by_bracket.setdefault(product.bracket, []).append(term)
            for group, by_bracket in brackets.items():
                for terms in _select_blocks(list(by_bracket.values())):
                    labels = [label for term in terms for label in _format_effect_labels(term)]
                    sets.append(EffectSet(group, f"{prefix}{group}_corr", terms, labels, has_output_axis))
    _check_ids(by_id)
    return list(_number_repeated_names([*by_id.values(), *sets]))


def _select_blocks(brackets: list[list[Term]]) -> list[list[Term]]:
    """As in lme4, brackets are independent. If each has one effect, `correlate` can only mean them all."""
    blocks = [terms for terms in brackets if sum(len(_format_effect_labels(term)) for term in terms) > 1]
    return blocks or [[term for terms in brackets for term in terms]]


def _check_ids(by_id: Mapping[tuple[str, str], EffectSet]) -> None:
    for (identifier, group), effects in by_id.items():
        if len(effects.labels) < 2:
            raise SpecError(
                f"Only {effects.terms[0].text} has the id '{identifier}' for {group}, so there is nothing to "
                f"correlate. Write (1 | {identifier} | {group}) in another formula too, or remove the id."
            )


def _number_repeated_names(sets: list[EffectSet]) -> Iterator[EffectSet]:
    counts: Counter[str] = Counter()
    for effects in sets:
        counts[name := effects.correlation_name] += len(effects.labels) > 1
        yield effects._replace(correlation_name=f"{name}_{counts[name]}") if counts[name] > 1 else effects


def select_correlated(sets: Sequence[EffectSet], correlate: Sequence[str]) -> list[EffectSet]:
    groups = {normalize_name(effects.group): effects.group for effects in sets}
    selected = {effects.correlation_name: effects for effects in sets if effects.has_id}
    for name in correlate:
        if normalize_name(name) not in groups:
            raise build_unknown_error("grouping factor in `correlate`", name, groups.values())
        matches = [s for s in sets if s.group == groups[normalize_name(name)] and len(s.labels) > 1]
        if not matches:
            raise SpecError(
                f"'{name}' has one effect, so nothing to correlate; effects written with || stay "
                f"uncorrelated. Write (1 + x | {name}), or remove it from `correlate`."
            )
        for effects in matches:
            if effects.has_output_axis:
                raise SpecError(
                    "`correlate` does not cover families with a predictor for each category. Leave it out."
                )
            selected[effects.correlation_name] = effects
    for effects in selected.values():
        description, hint = "correlated effects for one factor", "Give it fewer slopes."
        limits.check_limit(len(effects.labels), limits.CORRELATED_EFFECTS, description, hint)
    return list(selected.values())


def describe_independent_effects(sets: Sequence[EffectSet], correlations: Collection[str]) -> Iterator[str]:
    """In lme4 and brms, (x | g) is correlated, so the printout says where it is not."""
    for effects in sets:
        if effects.correlation_name not in correlations and len(effects.labels) > 1:
            names = format_list(term.name for term in effects.terms)
            hint = (
                ""
                if effects.has_output_axis
                else f" To correlate them, add '{effects.group}' to `correlate`."
            )
            yield f"The effects of {effects.group} ({names}) are independent (uncorrelated).{hint}"


def _format_effect_labels(term: Term) -> list[str]:
    effect = ":".join(str(factor.node) for factor in term.factors) or "Intercept"
    return [f"{effect}[{label}]" for label in term.axes[0].labels] if len(term.axes) > 1 else [effect]


def check_correlated_priors(
    parameters: Mapping[str, Parameter], correlations: Mapping[str, tuple[str, ...]]
) -> None:
    for name, members in correlations.items():
        if len(parameters[name].distinct_priors) > 1:
            raise SpecError(f"{name} takes one prior for all its correlations, such as LKJ(2).")
        for member in map(parameters.__getitem__, members):
            if member.known_covariance != parameters[members[0]].known_covariance:
                raise SpecError(
                    f"{members[0]} and {member.name} differ in gr(cov=), so they cannot be correlated. "
                    "Give both the same covariance, or write one with ||."
                )
            is_normal = all(prior.name == "Normal" for prior in member.distinct_priors)
            if member.zero_sum or not (is_normal and member.shares_prior_by_row):
                raise SpecError(
                    f"{member.name} is correlated, so it takes one Normal prior for all levels, "
                    "and no zero_sum."
                )
