"""Prior against posterior: how much the data had to say."""

from dataclasses import replace

import numpy as np

from bayesform.distributions.prior import Prior
from bayesform.errors import SpecError, format_list
from bayesform.models.definition import ResolvedModel
from bayesform.outputs.context import OutputContext
from bayesform.outputs.drawing.chart import (
    BARE,
    BLUE,
    GRAY,
    Chart,
    Lines,
    Mark,
    Panel,
    Scale,
    build_band,
    build_log_scale,
    compute_limits,
)
from bayesform.outputs.drawing.density import estimate_density
from bayesform.outputs.registry import register_plot
from bayesform.plots.selection import Count, Selection, format_omission, limit_elements, select_elements
from bayesform.prediction.prior import sample_prior

MAX_PARAMETERS = 15
PRIOR_DRAWS = 2000
# Positive values that span more than this factor get a logarithmic axis.
MAX_LINEAR_RATIO = 30


@register_plot(name="prior_posterior")
def plot_prior_posterior(
    context: OutputContext, *, parameters: Selection = None, most: Count | None = None
) -> Chart:
    posterior = context.posterior
    candidates = select_elements(posterior.model, parameters)
    unbounded = _find_improper(posterior.model)
    proper = [e for e in candidates if not unbounded[e.parameter.name][e.position]]
    flat = format_list(
        dict.fromkeys(e.parameter.name for e in candidates if unbounded[e.parameter.name][e.position])
    )
    if not proper:
        raise SpecError(
            f"A flat prior cannot be drawn, and each of these rests on one: {flat}. Set proper priors."
        )
    if most is None and parameters is None:
        proper = [element for element in proper if element.parameter.role != "effect"] or proper
    plotted = limit_elements(proper, (MAX_PARAMETERS * (2 if parameters else 1)) if most is None else most)
    prior = sample_prior(
        _make_proper(posterior.model, {e.parameter.name for e in plotted}), PRIOR_DRAWS, posterior.seed
    )
    panels = [
        _build_panel(e.label, e.get_draws(prior).ravel(), e.get_draws(posterior).ravel()) for e in plotted
    ]
    caption = (
        "Each curve is scaled to the same height. A posterior much like its prior has learned little from "
        "the data; one far out in its prior's tail disagrees with it."
    )
    caption += format_omission(len(plotted), len(candidates)) + f" Left out for a flat prior: {flat}." * bool(
        flat
    )
    return Chart("Prior against posterior", caption, panels, 3, {"prior": GRAY, "posterior": BLUE})


def _find_improper(model: ResolvedModel) -> dict[str, np.ndarray]:
    """The elements whose prior is flat, or rests on one through a hyperparameter or a shift."""
    masks = {name: p.build_mask(lambda prior: prior.is_improper) for name, p in model.parameters.items()}
    for _ in masks:
        if not any(mask.any() for mask in masks.values()):
            break
        for name, parameter in model.parameters.items():
            masks[name] |= any(masks[hyper].any() for hyper in parameter.hyperparameters)
            for other, matrix in parameter.prior_centering.items():
                masks[name] |= np.array(matrix)[:, masks[other]].any(axis=1)
    return masks


def _make_proper(model: ResolvedModel, plotted: set[str]) -> ResolvedModel:
    """The model less the group levels that no panel needs, with stand-ins, never shown, for flat priors."""
    placeholder = Prior("HalfNormal", (1.0,))
    needed = plotted.union(
        *model.correlations.values(), *(p.prior_centering for p in model.parameters.values())
    )
    parameters = {
        name: replace(p, priors=tuple(placeholder if prior.is_improper else prior for prior in p.priors))
        for name, p in model.parameters.items()
        if p.role != "effect" or name in needed
    }
    return replace(model, parameters=parameters)


def _build_panel(title: str, prior: np.ndarray, posterior: np.ndarray) -> Panel:
    def compute_spans() -> list[np.ndarray]:
        return [np.quantile(prior, [0.01, 0.99], method="nearest"), np.quantile(posterior, [0.001, 0.999])]

    typical = min(np.median(prior), np.median(posterior))
    is_log = min(prior.min(), posterior.min()) > 0 and np.max(compute_spans()) > MAX_LINEAR_RATIO * typical
    if is_log:
        prior, posterior = np.log10(prior), np.log10(posterior)
    low, high = compute_limits(compute_spans())
    marks: list[Mark] = []
    for values, color in ((prior, GRAY), (posterior, BLUE)):
        x, y = estimate_density(values, low, high)
        marks += [build_band(x, np.zeros(1), y / y.max(), color, 0.3), Lines(x, y / y.max(), color, 1.1)]
    scale = replace(build_log_scale("", low, high) if is_log else Scale(), limits=(low, high))
    return Panel(title, marks, scale, replace(BARE, limits=(0, 1.05)), 0.75)
