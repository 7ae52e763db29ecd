"""Whether the chains agree: their paths, and the ranks of their draws."""

import numpy as np

from bayesform.outputs.context import OutputContext
from bayesform.outputs.drawing.chart import (
    BARE,
    GRAY,
    Chart,
    Lines,
    Mark,
    Panel,
    Scale,
    build_band,
    build_row_scale,
    build_steps,
    get_color,
)
from bayesform.outputs.registry import register_plot
from bayesform.plots.selection import (
    Count,
    Element,
    Selection,
    format_omission,
    limit_elements,
    select_elements,
)

MAX_PARAMETERS = 6
MAX_POINTS = 250
RANK_BINS = 20
NAMED_CHAINS = 8
HEIGHT = 0.85
RANK_CAPTION = "If the chains agree, each one's ranks among all the draws are level with its gray line."


@register_plot(name="trace")
def plot_trace(context: OutputContext, *, parameters: Selection = None, most: Count | None = None) -> Chart:
    posterior = context.posterior
    plotted, omission = _select_parameters(context, parameters, most)
    step = -(-posterior.shape[1] // MAX_POINTS)
    panels = []
    for element in plotted:
        draws = element.get_draws(posterior)
        panels += [_build_trace_panel(element.label, draws, step), _build_rank_panel("ranks by chain", draws)]
    caption = "The paths should overlap, with no drift" + f" (one draw in {step} is drawn)" * (step > 1)
    return Chart("Trace and rank", f"{caption}. {RANK_CAPTION}{omission}", panels, 2)


@register_plot(name="rank")
def plot_rank(context: OutputContext, *, parameters: Selection = None, most: Count | None = None) -> Chart:
    posterior = context.posterior
    plotted, omission = _select_parameters(context, parameters, most)
    panels = [_build_rank_panel(element.label, element.get_draws(posterior)) for element in plotted]
    return Chart("Ranks by chain", RANK_CAPTION + omission, panels, 2)


def _select_parameters(
    context: OutputContext, parameters: Selection, most: int | None
) -> tuple[list[Element], str]:
    """By default, the parameters that failed to converge, if any did."""
    if parameters is None and context.diagnostics and context.diagnostics.unconverged:
        parameters, most = context.diagnostics.unconverged, most or MAX_PARAMETERS
    candidates = select_elements(context.model, parameters)
    plotted = limit_elements(
        candidates, (MAX_PARAMETERS * (4 if parameters else 1)) if most is None else most
    )
    return plotted, format_omission(len(plotted), len(candidates))


def _build_trace_panel(title: str, draws: np.ndarray, step: int) -> Panel:
    x = np.arange(0, draws.shape[1], step)
    marks = [Lines(x, chain[::step], get_color(index), 0.6, 0.7) for index, chain in enumerate(draws)]
    return Panel(title, marks, Scale(limits=(0, draws.shape[1])), height=HEIGHT)


def compute_rank_frequencies(draws: np.ndarray) -> np.ndarray:
    """Chains x bins: each chain's count of pooled ranks, over the count expected if the chains agree."""
    bins = np.empty(draws.size, dtype=int)
    bins[np.argsort(draws, axis=None)] = np.arange(draws.size) * min(RANK_BINS, draws.shape[1]) // draws.size
    counts = np.array([np.bincount(chain, minlength=bins.max() + 1) for chain in bins.reshape(draws.shape)])
    return counts / counts.mean(axis=0)


def _build_rank_panel(title: str, draws: np.ndarray) -> Panel:
    frequencies = compute_rank_frequencies(draws)
    frequencies, level = 0.9 * frequencies / frequencies.max(), 0.9 / frequencies.max()
    floors, edges = -np.arange(len(draws)) - 0.4, np.linspace(0, 1, frequencies.shape[1] + 1)
    marks: list[Mark] = []
    for index, (floor, chain_frequencies) in enumerate(zip(floors, frequencies, strict=True)):
        x, tops = build_steps(edges, floor + chain_frequencies)
        marks.append(build_band(x, floor, tops, get_color(index), 0.7))
    marks.append(Lines(edges[[0, -1]], floors[:, None] + level, GRAY, 0.8))
    chains = build_row_scale([str(chain + 1) for chain in range(len(draws))])
    x_scale = Scale(ticks={0.03: "low", 0.97: "high"}, limits=(0, 1))
    return Panel(title, marks, x_scale, chains if len(draws) <= NAMED_CHAINS else BARE, HEIGHT)
