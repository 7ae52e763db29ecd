"""A chart as a Matplotlib figure. Margins are worked out beforehand, so no layout pass is needed."""

import textwrap
from collections.abc import Iterable
from dataclasses import replace
from itertools import batched
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Patch, Polygon
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from bayesform.errors import SpecError
from bayesform.outputs.drawing.chart import (
    INK,
    LABEL_SIZE,
    Area,
    Chart,
    Dots,
    Labels,
    Panel,
    Scale,
    remove_control_characters,
    shorten_text,
)
from bayesform.outputs.drawing.labels import position_labels
from bayesform.outputs.drawing.style import TEXT_SIZE, create_figure, escape_text, style_axes

# In inches.
WIDTH, EDGE, LINE, HEADING, TICKS, NUMBERS = 8.0, 0.15, 0.17, 0.28, 0.3, 0.55
LETTERS_PER_INCH = 13
LEGEND_COLUMNS = 4


def draw_chart(chart: Chart, ax: object = None) -> Figure:
    """`ax` is one Axes, which is divided among the panels, or an Axes for each panel."""
    return _draw_new_figure(chart) if ax is None else _draw_on_axes(chart, ax)


def _draw_on_axes(chart: Chart, ax: object) -> Figure:
    """The caller's figure has its own title and caption, so only the legend and warnings are drawn."""
    targets = list(np.ravel(np.asarray(ax, dtype=object)))
    if not targets or not all(isinstance(axes, Axes) for axes in targets):
        raise SpecError(f"`ax` must be a Matplotlib Axes, or a sequence of them, not {ax!r:.60}.")
    if len(chart.panels) > 1 and len(targets) == 1 and targets[0].get_subplotspec() is not None:
        targets = _divide_axes(targets[0], chart)
    if len(targets) < len(chart.panels):
        raise SpecError(
            f"This plot has {len(chart.panels)} panels, but `ax` has {len(targets)} Axes. "
            "Pass one for each panel, or a single subplot to divide."
        )
    for index, (axes, panel) in enumerate(zip(targets, chart.panels, strict=False)):
        _draw_panel(axes, replace(panel, legend={}), axes.bbox.width / axes.figure.dpi)
        if legend := panel.legend if index else chart.legend | panel.legend:
            labels = [escape_text(shorten_text(name)) for name in legend]
            handles = [Patch(color=color) for color in legend.values()]
            axes.legend(handles, labels, frameon=False, fontsize=LABEL_SIZE, handlelength=0.8)
    if chart.warnings:
        _set_title(targets[0], f"({'; '.join(chart.warnings)}) {targets[0].get_title('left')}".strip(), {})
    return cast("Figure", targets[0].get_figure(root=True))


def _divide_axes(axes: Axes, chart: Chart) -> list[Axes]:
    """`axes` becomes the first panel."""
    columns, region = min(chart.columns, len(chart.panels)), axes.get_subplotspec()
    assert region is not None
    heights = [max(panel.height for panel in row) for row in batched(chart.panels, columns, strict=False)]
    # A layout engine adds the room for the labels itself.
    has_layout = axes.figure.get_figure(root=True).get_constrained_layout()
    spacing = {} if has_layout else {"hspace": 0.7, "wspace": 0.1 if chart.widths else 0.5}
    grid = region.subgridspec(
        len(heights), columns, height_ratios=heights, width_ratios=chart.widths or None, **spacing
    )
    axes.set_subplotspec(grid[0])
    return [axes, *(axes.figure.add_subplot(grid[index]) for index in range(1, len(chart.panels)))]


def _draw_new_figure(chart: Chart) -> Figure:
    columns = min(chart.columns, len(chart.panels))
    rows = list(batched(chart.panels, columns, strict=False))
    caption = textwrap.wrap(remove_control_characters(chart.caption), int(WIDTH * (LETTERS_PER_INCH + 1)))
    header = EDGE + HEADING + LINE * len(caption)
    top = header + _compute_legend_height(chart.legend) + 0.1
    above = [
        HEADING * any(p.title for p in row) + max(_compute_legend_height(p.legend) for p in row)
        for row in rows
    ]
    below = [TICKS + 0.08 + LINE * any(panel.x.label for panel in row) for row in rows]
    heights = [max(panel.height for panel in row) for row in rows]
    height = top + sum(above) + sum(heights) + sum(below)
    figure = create_figure(WIDTH, height)
    figure.suptitle(
        escape_text(chart.heading),
        x=EDGE / WIDTH,
        y=1 - EDGE / height,
        ha="left",
        size=12,
        weight="bold",
        color=INK,
    )
    words = "\n".join(map(escape_text, caption))
    figure.text(EDGE / WIDTH, 1 - (EDGE + HEADING) / height, words, va="top", size=TEXT_SIZE, color=INK)
    _draw_legend(figure, chart.legend, "upper left", (EDGE / WIDTH, 1 - (header + 0.05) / height))
    margins = [_compute_left_margin(chart.panels[column::columns]) for column in range(columns)]
    ratios = np.array(chart.widths or [1.0] * columns)
    widths = (WIDTH - EDGE * (columns + 1) - sum(margins)) * ratios / ratios.sum()
    lefts = np.cumsum(widths + margins + EDGE) - widths - EDGE
    for row, over, panel_height, under in zip(rows, above, heights, below, strict=True):
        top += over + panel_height
        for panel, left, panel_width in zip(row, lefts, widths, strict=False):
            box = (left / WIDTH, 1 - top / height, panel_width / WIDTH, panel_height / height)
            _draw_panel(figure.add_axes(box), panel, panel_width)
        top += under
    return figure


def _compute_legend_height(legend: dict[str, str]) -> float:
    return 0.2 * -(-len(legend) // LEGEND_COLUMNS)


def _draw_legend(owner: Figure | Axes, legend: dict[str, str], corner: Any, at: tuple[float, float]) -> None:
    if legend:
        width = owner.bbox.width / owner.figure.dpi
        max_count = max(int(width * 12) // min(len(legend), LEGEND_COLUMNS), 8)
        owner.legend(
            [Patch(color=color) for color in legend.values()],
            [escape_text(shorten_text(name, max_count)) for name in legend],
            loc=corner, bbox_to_anchor=at, ncols=LEGEND_COLUMNS, frameon=False, fontsize=TEXT_SIZE,
            handlelength=0.8, handletextpad=0.4, columnspacing=1.0, borderpad=0, borderaxespad=0,
        )  # fmt: skip


def _measure_text(text: str, size: float) -> float:
    """Its width in points."""
    font = FontProperties(size=size)
    return text_to_path.get_text_width_height_descent(remove_control_characters(text), font, False)[0]


def _compute_left_margin(panels: Iterable[Panel]) -> float:
    def compute_width(scale: Scale) -> float:
        longest = sorted((scale.ticks or {}).values(), key=len)[-3:]
        widths = [_measure_text(text, TEXT_SIZE) / 68 for text in longest]
        return (NUMBERS if scale.ticks is None else max(widths, default=0.0)) + LINE * bool(scale.label)

    return EDGE + 0.1 + max(compute_width(panel.y) for panel in panels)


def _draw_panel(axes: Axes, panel: Panel, width: float) -> None:
    style_axes(axes)
    axes.set(xlim=panel.x_limits, ylim=panel.y_limits)
    for order, mark in enumerate(panel.marks):
        if isinstance(mark, Area):
            corners = np.column_stack([mark.x, mark.y])
            axes.add_artist(Polygon(corners, color=mark.color, alpha=mark.opacity, lw=0, zorder=order))
        elif isinstance(mark, Dots):
            axes.plot(
                mark.x, mark.y, "o", color=mark.color, ms=mark.width, mew=0, alpha=mark.opacity, zorder=order
            )
        elif isinstance(mark, Labels):
            _draw_labels(axes, panel, mark, order)
        else:
            style = {"colors": mark.color, "linewidths": mark.width, "alpha": mark.opacity, "zorder": order}
            axes.add_collection(LineCollection(list(mark.points), **style), autolim=False)  # type: ignore[arg-type]
    # Values in the thousands have labels that are twice as wide.
    tick_count = int(width / 0.55) + (max(map(abs, panel.x_limits)) < 1000)
    _configure_axis(axes.xaxis, panel.x, max(tick_count, 2))
    _configure_axis(axes.yaxis, panel.y, 4 + int(panel.height))
    axes.spines["left"].set_visible(panel.y.ticks != {})
    axes.spines["bottom"].set_visible(panel.x.ticks != {})
    title = escape_text(shorten_text(panel.title, int((width + EDGE) * LETTERS_PER_INCH)))
    _set_title(axes, title, panel.legend)
    _draw_legend(axes, panel.legend, "lower left", (0, 1.01))


def _set_title(axes: Axes, title: str, legend: dict[str, str]) -> None:
    # An explicit y spares Matplotlib from measuring every tick label to place the title.
    pad = 5 + 72 * _compute_legend_height(legend)
    axes.set_title(title, loc="left", y=1, pad=pad, size=TEXT_SIZE + 0.5, color=INK)


def _draw_labels(axes: Axes, panel: Panel, mark: Labels, order: int) -> None:
    points = panel.compute_fractions(mark)
    width, height = np.array(axes.bbox.size) * 72 / axes.figure.dpi
    centers = points + np.array([3 / width, 0])
    style: dict[str, Any] = {"size": LABEL_SIZE, "color": INK, "va": "center", "transform": axes.transAxes}
    if mark.avoids_overlap:
        sizes = np.array([(1.06 * _measure_text(text, LABEL_SIZE), LABEL_SIZE + 1) for text in mark.texts])
        centers = position_labels(points, sizes, (width, height))
        segments = list(np.stack([points, centers], axis=1))
        leaders = LineCollection(segments, colors=INK, linewidths=0.5, transform=axes.transAxes, zorder=order)
        axes.add_collection(leaders, autolim=False)
        style |= {"ha": "center", "bbox": {"facecolor": "white", "edgecolor": "none", "pad": 0.5}}
    for (x, y), text in zip(centers, mark.texts, strict=True):
        axes.text(x, y, escape_text(text), zorder=order + 0.5, in_layout=False, **style)


def _configure_axis(axis: Axis, scale: Scale, max_count: int) -> None:
    if scale.ticks is None:
        axis.set_major_locator(MaxNLocator(min(max_count, 8), steps=[1, 2, 5, 10]))
        axis.get_offset_text().set_fontsize(TEXT_SIZE - 1)
    else:
        axis.set_ticks(list(scale.ticks), [escape_text(name) for name in scale.ticks.values()])
    axis.set_label_text(escape_text(shorten_text(scale.label, 50)), size=TEXT_SIZE, color=INK)
