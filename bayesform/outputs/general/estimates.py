"""The table of parameters: selected by name or kind, with either interval, and optionally exponentiated."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from bayesform.diagnostics.statistics import DIAGNOSTIC_NAMES
from bayesform.errors import SpecError, format_list
from bayesform.models.definition import Parameter, ResolvedModel
from bayesform.outputs.context import OutputContext
from bayesform.outputs.general.draw_tables import label_draws, returns_draws
from bayesform.outputs.general.names import find_parameter
from bayesform.outputs.options import Names, Probability, convert_to_list
from bayesform.outputs.registry import register_output
from bayesform.outputs.summary import ESTIMATES, PROBABILITY, compute_estimates
from bayesform.outputs.tables import annotate_table
from bayesform.terms.parameter_builder import Role

type ParameterKind = Literal["fixed", "scale", "correlation", "level", "basis"]
type ParameterKinds = Annotated[
    Sequence[ParameterKind],
    BeforeValidator(convert_to_list, json_schema_input_type=list[ParameterKind] | ParameterKind),
]
type IntervalKind = Literal["eti", "hdi"]

KINDS: dict[Role, ParameterKind] = {
    Role.COEFFICIENT: "fixed", Role.THRESHOLD: "fixed", Role.SIMPLEX: "basis", Role.WEIGHTS: "basis",
    Role.HYPERPARAMETER: "scale", Role.AUXILIARY: "scale", Role.CORRELATION: "correlation",
    Role.EFFECT: "level",
}  # fmt: skip


def classify_parameter(model: ResolvedModel, parameter: Parameter) -> ParameterKind:
    kind = KINDS[parameter.role]
    if kind == "level" and any(t.is_curve and t.coefficient_name == parameter.name for t in model.terms):
        return "basis"
    return "correlation" if kind == "scale" and parameter.name.endswith("_rho") else kind


def compute_highest_density_intervals(samples: np.ndarray, prob: float) -> np.ndarray:
    """Rows x 2: the shortest interval that spans the fraction `prob` of each row's sorted draws."""
    ordered, count = np.sort(samples, axis=1), samples.shape[1]
    span = min(int(prob * count), count - 1)
    starts = np.argmin(ordered[:, span:] - ordered[:, : count - span], axis=1)
    return np.take_along_axis(ordered, starts[:, None] + [0, span], axis=1)


def select_elements(model: ResolvedModel, names: Sequence[str]) -> dict[str, np.ndarray]:
    """By parameter, a mask of the elements that `names` select. Without names, all are selected."""
    masks = {parameter.name: np.full(parameter.size, not names) for parameter in model.reported}
    for name in names:
        owner = next((p for p in model.reported if name.startswith(p.name) and name in p.labels), None)
        if owner is not None:
            masks[owner.name][owner.labels.index(name)] = True
        elif (parameter_name := find_parameter(model, name)) in masks:
            masks[parameter_name][:] = True
        else:
            raise SpecError(f"'{name}' is fixed by its prior, so it has no estimate. Leave it out.")
    return masks


@register_output(key="estimates", shorthand=("parameters",), per_row=returns_draws)
def summary(
    context: OutputContext,
    prob: Probability = PROBABILITY,
    *,
    parameters: Names = (),
    kind: ParameterKinds = (),
    interval: IntervalKind = "eti",
    exponentiate: bool = False,
    return_draws: bool = False,
) -> pd.DataFrame:
    """Mean, sd, interval, effective sample sizes and R-hat for each parameter.

    Args:
        prob: The probability of the interval.
        parameters: Names to select: of parameters, of their elements, or of factors.
        kind: Kinds to select: fixed, scale (and shape), correlation, level or basis.
        interval: eti (equal-tailed) or hdi (highest-density).
        exponentiate: Summarize exp() of the fixed effects and levels, such as odds or rate ratios.
    """
    model, posterior = context.model, context.posterior
    masks, labels, blocks = select_elements(model, parameters), list[str](), []
    for parameter in model.reported:
        mask, parameter_kind = masks[parameter.name], classify_parameter(model, parameter)
        mask &= not kind or parameter_kind in kind
        if not mask.any():
            continue
        samples = posterior.samples[parameter.name].reshape(posterior.sample_count, -1).T
        samples = samples if mask.all() else samples[mask]
        if exponentiate and parameter_kind in ("fixed", "level"):
            with np.errstate(over="ignore"):
                samples = np.exp(samples)
        labels += [label for label, is_selected in zip(parameter.labels, mask, strict=True) if is_selected]
        blocks.append(samples if return_draws else _summarize_samples(samples, prob, interval))
    if not blocks:
        available = dict.fromkeys(classify_parameter(model, parameter) for parameter in model.reported)
        among = " among `parameters`" * bool(parameters)
        raise SpecError(
            f"No parameter{among} is of the kind {format_list(kind)}. "
            f"The model has: {format_list(available)}."
        )
    index, values = pd.Index(labels, name="parameter"), np.concatenate(blocks)
    if return_draws:
        table = label_draws(index, values)
    elif context.diagnostics is None:
        table = pd.DataFrame(values, index, list(ESTIMATES))
    else:
        diagnostics = np.asarray(context.diagnostics.table)[np.concatenate(list(masks.values()))]
        table = pd.DataFrame(np.hstack([values, diagnostics]), index, [*ESTIMATES, *DIAGNOSTIC_NAMES])
    notes = ["Fixed effects and levels are exponentiated."] * exponentiate
    notes += [f"{100 * prob:g}% highest-density intervals."] * (interval == "hdi" and not return_draws)
    return annotate_table(table, " ".join(notes)) if notes else table


def _summarize_samples(samples: np.ndarray, prob: float, interval: IntervalKind) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        estimates = compute_estimates(samples, prob)
        if interval == "hdi":
            estimates[:, 2:] = compute_highest_density_intervals(samples, prob)
    return estimates
