"""Estimates with their intervals, from one fit or from several side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesform.errors import SpecError, format_list
from bayesform.outputs.context import OutputContext
from bayesform.outputs.drawing.chart import (
    GRAY,
    Chart,
    Dots,
    Lines,
    Mark,
    Panel,
    Scale,
    build_row_scale,
    build_vertical_lines,
    compute_limits,
    get_color,
    select_extremes,
)
from bayesform.outputs.options import (
    Probability,
)
from bayesform.outputs.registry import register_plot
from bayesform.outputs.summary import PROBABILITY, compute_estimates
from bayesform.plots.selection import (
    Count,
    Element,
    Selection,
    format_omission,
    limit_elements,
    select_elements,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLUMNS = ["mean", "lower", "upper"]
MAX_LEVELS = 30
NAMED_EXTREMES = 20
COMPACT_EXTREMES = 10
MAX_LINES = 1000
# In inches. With the title and caption, the panels fit on A4.
MAX_PAGE_HEIGHT = 10.1
ROW_HEIGHT = 0.19
# Terms share an axis while each one's typical interval still covers this much of it.
MIN_AXIS_FRACTION = 0.07


@dataclass(frozen=True)
class Group:
    """Rows that share an axis. `values` is fits x rows x COLUMNS, and NaN where a fit lacks the row."""

    labels: list[str]
    values: np.ndarray
    title: str = ""

    @property
    def typical_width(self) -> float:
        return float(np.nanmedian(self.values[..., 2] - self.values[..., 1]))

    def select_rows(self, indices: np.ndarray, title: str) -> Group:
        return Group([self.labels[row] for row in indices], self.values[:, indices], title)

    def strip_prefix(self, name: str) -> Group:
        """With the term's name as a title, and not repeated on each row."""
        return Group([label[len(name) + 1 : -1] for label in self.labels], self.values, name)


@register_plot(name="forest")
def plot_forest(
    context: OutputContext,
    *,
    parameters: Selection = None,
    prob: Probability = PROBABILITY,
    most: Count | None = None,
) -> Chart:
    """A term with over `most` levels is drawn in rank order, and only its extremes are named.

    Without `parameters` and `most`, detail is removed until the chart fits on a page.
    """
    elements = select_elements(context.model, parameters)
    fits_page, most = parameters is None and most is None, most or MAX_LEVELS
    estimates: dict[str, np.ndarray] = {}
    scalars: list[Element] = []
    ranked: list[Group] = []
    for name, members in groupby(elements, lambda element: element.parameter.name):
        term = list(members)
        samples = context.posterior.samples[name].reshape(context.posterior.sample_count, -1).T
        estimates[name] = compute_estimates(samples, prob)[None, :, [0, 2, 3]]
        if len(term) > most or (len(term) > 1 and term[0].parameter.role == "effect"):
            group = _build_group(term, estimates).strip_prefix(name)
            ranked.append(group.select_rows(np.argsort(-group.values[0, :, 0], kind="stable"), name))
        else:
            scalars += term
    max_height = MAX_PAGE_HEIGHT if fits_page else np.inf
    panels, omission = _build_scalar_panels(scalars, estimates, max_height)
    levels = [panel for group in ranked for panel in build_ranked_panels(group, most)]
    if _compute_height(panels + levels) > max_height:
        levels = [_build_extreme_panel(group, COMPACT_EXTREMES) for group in ranked]
    if _compute_height(panels + levels) > max_height:
        levels, names = [], format_list((group.title for group in ranked), 4)
        omission += f" To see the levels of {names}, name them in `parameters`."
    caption = f"Posterior means with {100 * prob:g}% intervals."
    caption += " Each panel has its own scale." * (len(panels + levels) > 1)
    return Chart("Estimates and intervals", caption + omission, panels + levels)


def _build_group(elements: Sequence[Element], estimates: dict[str, np.ndarray]) -> Group:
    """The rows for `elements` of one parameter."""
    values = estimates[elements[0].parameter.name][:, [element.position for element in elements]]
    return Group([element.label for element in elements], values)


def _compute_height(panels: Sequence[Panel]) -> float:
    """In inches, with an allowance for each panel's title and axis."""
    return sum(p.height + 0.38 + 0.28 * bool(p.title) + 0.17 * bool(p.x.label) for p in panels)


def _build_scalar_panels(
    elements: list[Element], estimates: dict[str, np.ndarray], max_height: float
) -> tuple[list[Panel], str]:
    """As many of `elements` as `max_height` allows, and a sentence on the rest."""
    count = int(min(len(elements), max_height / ROW_HEIGHT))
    while True:
        terms = groupby(limit_elements(elements, count), lambda element: element.parameter.name)
        groups = _group_by_scale([_build_group(list(members), estimates) for _, members in terms])
        panels = list(map(build_interval_panel, groups))
        if _compute_height(panels) <= max_height:
            return panels, format_omission(count, len(elements))
        count -= 1


def side_by_side(tables: dict[str, pd.DataFrame], *, simulated: bool = False, ax: object = None) -> Figure:
    """Several fits' estimates. Each table is indexed by parameter, with mean, lower and upper."""
    from bayesform.outputs.drawing.canvas import draw_chart

    return draw_chart(replace(build_comparison_chart(tables), warnings=("simulated data",) * simulated), ax)


def build_comparison_chart(tables: dict[str, pd.DataFrame]) -> Chart:
    if not tables or any(table.empty for table in tables.values()):
        raise SpecError("There is nothing to draw. Pass each fit's summary() by name.")
    for name, table in tables.items():
        if missing := [column for column in COLUMNS if column not in table]:
            raise SpecError(f"The table '{name}' lacks {format_list(missing)}. Pass a fit's summary().")
    labels = list(dict.fromkeys(label for table in tables.values() for label in table.index))
    values = np.stack([table[COLUMNS].reindex(labels).to_numpy(float) for table in tables.values()])
    all_rows = Group(list(map(str, labels)), values)
    terms: dict[str, list[int]] = {}
    for row, label in enumerate(all_rows.labels):
        terms.setdefault(label.partition("[")[0] if label.endswith("]") else label, []).append(row)
    groups = {name: all_rows.select_rows(np.array(rows), "") for name, rows in terms.items()}
    plotted = _group_by_scale([group for group in groups.values() if len(group.labels) <= MAX_LEVELS])
    plotted += [
        _select_largest_differences(g.strip_prefix(name))
        for name, g in groups.items()
        if len(g.labels) > MAX_LEVELS
    ]
    caption = "Posterior means with intervals." + " Each panel has its own scale." * (len(plotted) > 1)
    legend = {str(name): get_color(index) for index, name in enumerate(tables)}
    return Chart("Estimates side by side", caption, list(map(build_interval_panel, plotted)), legend=legend)


def _group_by_scale(groups: Sequence[Group]) -> list[Group]:
    shared: list[list[Group]] = []
    for group in groups:
        for members in shared:
            low, high = compute_limits([each.values for each in (*members, group)])
            if min(each.typical_width for each in (*members, group)) >= MIN_AXIS_FRACTION * (high - low):
                members.append(group)
                break
        else:
            shared.append([group])
    return [
        Group([label for g in members for label in g.labels], np.hstack([g.values for g in members]))
        for members in shared
    ]


def build_interval_panel(group: Group) -> Panel:
    fits, count = group.values.shape[:2]
    rows, (low, high) = build_row_scale(group.labels), compute_limits([group.values])
    marks: list[Mark] = []
    if low < 0 < high:
        marks.append(Lines(np.zeros(1), np.array(rows.limits), GRAY, 0.8))
    for index, values in enumerate(group.values):
        known = np.isfinite(values).all(axis=1)
        y = (0.6 * ((fits - 1) / 2 - index) / fits - np.arange(count))[known]
        marks += [
            Lines(values[known, 1:], y[:, None], get_color(index)),
            Dots(values[known, 0], y, get_color(index)),
        ]
    return Panel(
        group.title, marks, Scale(limits=(low, high)), rows, (count + 0.2) * (ROW_HEIGHT + 0.1 * (fits - 1))
    )


def build_table_panel(table: pd.DataFrame, title: str, x_label: str) -> Panel:
    """The intervals of a table with COLUMNS, named by its index."""
    group = Group(list(map(str, table.index)), table[COLUMNS].to_numpy(float)[None], title)
    panel = build_interval_panel(group)
    return replace(panel, x=replace(panel.x, label=x_label))


def build_ranked_panels(ranked: Group, most: int) -> list[Panel]:
    if (count := len(ranked.labels)) <= most:
        return [build_interval_panel(ranked)]
    ranks = np.linspace(1, count, min(count, MAX_LINES)).round().astype(int)
    mean, lower, upper = ranked.values[0, ranks - 1].T
    marks = [replace(build_vertical_lines(ranks, lower, upper, width=0.8), opacity=0.35), Lines(ranks, mean)]
    if lower.min() < 0 < upper.max():
        marks.insert(0, Lines(np.array([1, count]), np.zeros(1), GRAY, 0.8))
    overview = Panel(f"{ranked.title}: all {count:,} in order", marks, Scale("rank"), height=1.4)
    return [overview, _build_extreme_panel(ranked, max(min(most, NAMED_EXTREMES), 2))]


def _build_extreme_panel(ranked: Group, max_count: int) -> Panel:
    count, half = len(ranked.labels), max_count // 2
    if count <= max_count:
        return build_interval_panel(ranked)
    title = f"{ranked.title}: highest and lowest {half} of {count:,}"
    panel = build_interval_panel(ranked.select_rows(select_extremes(count, max_count), title))
    divider = Lines(np.array(panel.x_limits), np.array([0.5 - half]), GRAY, 0.5)
    return replace(panel, marks=[divider, *panel.marks])


def _select_largest_differences(group: Group) -> Group:
    means, widths = group.values[..., 0], group.values[..., 2] - group.values[..., 1]
    gaps = (np.fmax.reduce(means) - np.fmin.reduce(means)) / np.maximum(np.fmax.reduce(widths), 1e-300)
    title = f"{group.title}: the {NAMED_EXTREMES} of {len(gaps):,} that differ most"
    return group.select_rows(np.argsort(-gaps, kind="stable")[:NAMED_EXTREMES], title)
