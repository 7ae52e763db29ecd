"""A log-link model as a tariff: a base rate times a relativity for each rating factor."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import numpy as np
import pandas as pd

from bayesform.data.levels import format_level
from bayesform.errors import SpecError, build_unknown_error
from bayesform.outputs.context import OutputContext
from bayesform.outputs.insurance.portfolio import (
    compute_exposure,
    encode_groups,
    is_multiplicative,
    list_exposure_columns,
    list_factor_columns,
    read_policies,
)
from bayesform.outputs.options import (
    AS_BUILTIN,
    Label,
    Probability,
)
from bayesform.outputs.registry import register_output
from bayesform.outputs.summary import ESTIMATES, PROBABILITY, compute_estimates
from bayesform.prediction.posterior import Posterior
from bayesform.terms.base import Term
from bayesform.terms.context import EvaluationContext
from bayesform.terms.factors import Categorical, Grouping, Membership, Monotonic

if TYPE_CHECKING:
    pass

type Base = Annotated[Literal["reference", "largest"] | Mapping[str, Label], AS_BUILTIN]

BASE_RATE = "(base rate)"
CURVE_POINTS = (0.05, 0.25, 0.5, 0.75, 0.95)


class Factor(NamedTuple):
    """A term's log-effects, levels x samples. `base` is the level that the others are measured from."""

    name: str
    levels: list[str]
    effects: np.ndarray
    exposure: np.ndarray
    base: int | None = None


@register_output(key="relativities")
def relativities(
    context: OutputContext, base: Base = "reference", *, prob: Probability = PROBABILITY
) -> pd.DataFrame:
    """The base rate and each level's multiplier, with its interval and exposure.

    In every draw, the base rate times a policy's relativities is its rate.

    Args:
        base: Each factor's base level: the model's, the one with the largest exposure, or a level by factor.
    """
    model, posterior = context.model, context.posterior
    model.require_linear("relativities()")
    if not is_multiplicative(model):
        raise SpecError(
            f"Relativities need a model whose terms multiply the mean. This {model.family.name} model, with "
            f"the {model.predictors[0].link} link, is not one. Use link='log' and one formula, or effects()."
        )
    rows = read_policies(model, None, [*list_factor_columns(model), *list_exposure_columns(model)])
    exposure, log_rate = compute_exposure(model, rows), np.zeros(posterior.sample_count)
    terms = model.predictors[0].terms
    log_rate += sum(posterior.samples[term.name] for term in terms if term.is_intercept)
    linear_parts = {term.linear_term_name for term in terms}
    listed = [term for term in terms if not term.is_intercept and term.name not in linear_parts]
    tariff = []
    for factor in _rebase_factors([_build_factor(posterior, t, rows, exposure) for t in listed], base):
        shift = 0.0 if factor.base is None else factor.effects[factor.base]
        log_rate += shift
        tariff.append(_build_table(factor, np.exp(factor.effects - shift), prob))
    family, samples = model.family, posterior.samples
    auxiliaries = {aux.name: samples[aux.name] for aux in family.auxiliaries if aux.name in samples}
    rate = family.mean(**{family.parent: log_rate if family.models_log else np.exp(log_rate)}, **auxiliaries)
    overall = Factor(BASE_RATE, ["all"], log_rate[None], exposure.sum(keepdims=True))
    return pd.concat([_build_table(overall, rate[None], prob), *tariff])


def _build_table(factor: Factor, draws: np.ndarray, prob: float) -> pd.DataFrame:
    index = pd.MultiIndex.from_product([[factor.name], factor.levels], names=["factor", "level"])
    table = pd.DataFrame(compute_estimates(draws, prob), index, list(ESTIMATES))
    return table.assign(exposure=factor.exposure, base=[row == factor.base for row in range(len(table))])


def _rebase_factors(factors: list[Factor], base: Base) -> Iterator[Factor]:
    specified = base if isinstance(base, Mapping) else {}
    with_levels = [factor.name for factor in factors if np.isfinite(factor.exposure).all()]
    for name in specified:
        if name not in with_levels:
            raise build_unknown_error("rating factor", name, with_levels)
    for factor in factors:
        if factor.name in specified:
            if (level := format_level(specified[factor.name])) not in factor.levels:
                raise build_unknown_error(f"level of {factor.name}", level, factor.levels)
            yield factor._replace(base=factor.levels.index(level))
        elif base == "largest" and factor.name in with_levels:
            yield factor._replace(base=int(factor.exposure.argmax()))
        else:
            yield factor


def _build_factor(posterior: Posterior, term: Term, rows: EvaluationContext, exposure: np.ndarray) -> Factor:
    model = posterior.model
    # A smooth's straight-line part is a term of its own, but belongs to the same curve.
    curve_terms = [
        term,
        *(t for t in model.terms if t.name == term.linear_term_name),
    ]
    coefficients = [t.compute_coefficients(posterior.samples).reshape(-1, t.width).T for t in curve_terms]
    columns = replace(model.predictors[0], terms=(term,), offsets=()).columns()
    parts = [*term.factors, *filter(None, [term.index])]

    def compute_effects(chosen: np.ndarray) -> np.ndarray:
        at = model.rows(rows.frame.iloc[chosen])
        return np.sum(
            [
                t.build_block(at).to_sparse() @ term_draws
                for t, term_draws in zip(curve_terms, coefficients, strict=True)
            ],
            axis=0,
        )

    if all(isinstance(part, Categorical | Grouping | Monotonic) for part in parts):
        nodes = term.nodes
        levels = pd.DataFrame({str(node): rows.evaluate_factor(node) for node in nodes})
        codes, first = encode_groups(levels, list(levels.columns))
        labels = [", ".join(cell) for cell in levels.iloc[first].itertuples(index=False)]
        base = None if term.index else 0
        if len(parts) == 1 and isinstance(parts[0], Categorical):
            base = labels.index(parts[0].levels[parts[0].base])
        # C(agecat) is agecat to its reader, but I(age > 25) is not age.
        is_untransformed = all(
            n.kind == "name" or (n.calls("C", "T", "S", "mo") and n.args[0].kind == "name") for n in nodes
        )
        name = ":".join(columns) if is_untransformed and term.name == term.text else term.name
        return Factor(name, labels, compute_effects(first), np.bincount(codes, exposure), base)
    is_curve = term.is_curve or any(factor.width > 1 for factor in term.numeric_factors)
    if not is_curve:
        cells = [label.removeprefix(term.name).strip("[]") for label in model.parameters[term.name].labels]
        is_level = all(isinstance(part, Membership) for part in parts)
        labels = [cell if is_level else f"{cell} per unit".strip() for cell in cells]
        return Factor(term.name, labels, coefficients[0], np.full(len(labels), np.nan))
    if len(columns) > 1:
        raise SpecError(f"{term.name} is a surface, which has no list of relativities. Use effects().")
    values = rows.frame[columns[0]].to_numpy()
    points = np.quantile(values, CURVE_POINTS, method="nearest")
    distinct = np.unique(points)
    chosen = np.array([np.argmax(values == point) for point in distinct])
    labels, median = [format_level(point) for point in distinct], np.argmax(distinct == np.median(points))
    return Factor(term.name, labels, compute_effects(chosen), np.full(len(labels), np.nan), int(median))
