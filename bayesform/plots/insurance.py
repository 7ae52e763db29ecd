"""The plot of relativities."""

from dataclasses import replace

import numpy as np

from bayesform.errors import SpecError
from bayesform.outputs.context import OutputContext
from bayesform.outputs.drawing.chart import (
    BARE,
    GRAY,
    Chart,
    Lines,
    Panel,
    build_log_scale,
    build_row_bars,
)
from bayesform.outputs.insurance.relativities import relativities
from bayesform.outputs.registry import register_plot
from bayesform.plots.forest import COLUMNS, build_table_panel

MAX_LEVELS = 20


@register_plot(name="relativities")
def plot_relativities(context: OutputContext) -> Chart:
    base = context.model.spec.get_output_options("relativities").get("base", "reference")
    table = relativities(context, base)
    base_rate, levels = table.iloc[0]["mean"], table.iloc[1:]
    if levels.empty:
        raise SpecError("The model has no rating factors, so there are no relativities to draw.")
    exposure = levels["exposure"].fillna(0)
    is_plotted = exposure.groupby("factor").rank(method="first", ascending=False) <= MAX_LEVELS
    plotted = levels[is_plotted]
    names = [
        f"{factor}: {level}" + " (base)" * is_base
        for (factor, level), is_base in zip(plotted.index, plotted["base"], strict=True)
    ]
    panel = build_table_panel(plotted[COLUMNS].apply(np.log10).set_axis(names), "", "")
    factors = plotted.index.get_level_values("factor")
    boundaries = -0.5 - np.flatnonzero(factors[1:] != factors[:-1])
    dividers = [Lines(np.array(panel.x_limits), boundaries[:, None], GRAY, 0.4)] * bool(len(boundaries))
    x_scale = replace(build_log_scale("multiplier (log axis)", *panel.x_limits), limits=panel.x_limits)
    bars = Panel(
        "", [build_row_bars(exposure[is_plotted].to_numpy(), GRAY)],
        replace(BARE, label="exposure", limits=(0, exposure.max() or 1.0)),
        replace(BARE, limits=panel.y_limits), panel.height,
    )  # fmt: skip
    caption = f"Posterior means with 95% intervals. The base rate is {base_rate:,.4g}."
    caption += f" Showing the {MAX_LEVELS} largest levels of each factor." * (len(plotted) < len(levels))
    panels = [replace(panel, marks=[*dividers, *panel.marks], x=x_scale), bars]
    return Chart("Relativities", caption, panels, 2, widths=(4, 1))
