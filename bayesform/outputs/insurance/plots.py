"""Charts of the insurance tables. Each takes its table's options, by default those under its YAML key."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesform.errors import SpecError
from bayesform.outputs.context import OutputContext
from bayesform.outputs.drawing.chart import (
    BLUE,
    COLORS,
    GRAY,
    ORANGE,
    PALE,
    Area,
    Chart,
    Dots,
    Lines,
    Mark,
    Panel,
    Scale,
    build_band,
    build_vertical_lines,
    get_color,
    shorten_text,
)
from bayesform.outputs.executor import AnyOutput, OutputRequest
from bayesform.outputs.insurance.losses import simulate_losses
from bayesform.outputs.insurance.one_way import actual_vs_expected
from bayesform.outputs.insurance.tariff import build_tariff
from bayesform.outputs.insurance.validation import lift
from bayesform.outputs.registry import register_plot
from bayesform.outputs.summary import PROBABILITY
from bayesform.outputs.tables import get_note

MAX_PANELS = 12
MAX_LEVELS = 15
MAX_BARS = 100
MAX_BAND_RATIO = 1.5
"""An interval is cut off at this multiple of its curve's maximum, or a sparse tail would flatten it."""
AXIS_CHARACTERS = 100
GREEN = COLORS[2]
MAP_COLORS = (BLUE, PALE, "#f2b176", ORANGE)


def _compute_output(
    output: AnyOutput, context: OutputContext, overrides: Mapping[str, object]
) -> tuple[Any, dict[str, Any]]:
    """The output's result, and the options that gave it."""
    overrides = {name: value for name, value in overrides.items() if value is not None}
    options = output.signature.bind((), {**context.model.spec.get_output_options(output.key), **overrides})
    if not overrides and (cached := context.cache.get(f"plotted:{output.key}")) is not None:
        return cached, options
    # The request fits a model that the key names, and passes a Fit through.
    return OutputRequest(output, options).execute(context), options


def _build_bars(x: np.ndarray, heights: np.ndarray, bottom: float = 0.0, fraction: float = 0.7) -> Area:
    half_width = fraction / 2 * (np.diff(x).min() if len(x) > 1 else 1)
    corners = x[:, None] + half_width * np.array([-1, -1, 1, 1])
    return Area(corners.ravel(), bottom + np.outer(heights, [0, 1, 1, 0]).ravel(), GRAY, 0.35)


def _add_exposure(panel: Panel, x: np.ndarray, exposure: np.ndarray) -> Panel:
    """Bars in the bottom quarter, which is left free unless that would take the axis below zero."""
    low, high = panel.y_limits
    bottom = low - 0.4 * (high - low)
    if min(np.nanmin(mark.y) for mark in panel.marks) >= 0:
        bottom = max(bottom, 0.0)
    bars = _build_bars(x, 0.25 * (high - bottom) * exposure / (exposure.max() or 1), bottom)
    return replace(panel, marks=[bars, *panel.marks], y=replace(panel.y, limits=(bottom, high)))


def _build_level_scale(levels: Sequence[object], label: str = "") -> Scale:
    labeled = list(enumerate(levels))[:: len(levels) // 21 + 1]
    length = AXIS_CHARACTERS // len(labeled)
    ticks = {float(index): shorten_text(str(level), length) for index, level in labeled}
    return Scale(label, ticks, (-0.6, len(levels) - 0.4))


def _select_largest(table: pd.DataFrame, name: str) -> tuple[pd.DataFrame, str]:
    """The levels with the most exposure, and the panel's title."""
    is_selected = table["exposure"].rank(method="first", ascending=False) <= MAX_LEVELS
    suffix = f" (the {MAX_LEVELS} largest of {len(table):,} levels)" * (len(table) > MAX_LEVELS)
    return table[is_selected], name + suffix


def _build_experience_panel(title: str, rates: pd.DataFrame, x_label: str, height: float) -> Panel:
    x, expected = np.arange(len(rates), dtype=float), rates["expected"].to_numpy()
    marks: list[Mark] = [
        build_vertical_lines(x, rates["lower"].to_numpy(), rates["upper"].to_numpy(), PALE, 8),
        Lines(x, expected),
        Dots(x, expected, width=4),
    ]
    if "against" in rates:
        against = rates["against"].to_numpy()
        marks += [Lines(x, against, GREEN), Dots(x, against, GREEN, 4)]
    marks.append(Dots(x, rates["actual"].to_numpy(), ORANGE, 6))
    panel = Panel(title, marks, _build_level_scale(list(rates.index), x_label), height=height)
    return _add_exposure(panel, x, rates["exposure"].to_numpy())


def _build_experience_chart(
    title: str,
    panels: Sequence[Panel],
    context: OutputContext,
    table: pd.DataFrame,
    options: Mapping[str, Any],
) -> Chart:
    amount = "Cost" if options.get("severity") else context.model.response.name
    legend = {
        "Actual": ORANGE,
        "Expected": BLUE,
        f"{options.get('prob', PROBABILITY):.0%} range of actual": PALE,
    }
    if "against" in table:
        legend["Other premium"] = GREEN
    caption = f"{amount} per unit of exposure, over bars of exposure. {get_note(table)}"
    return Chart(title, caption + _describe_omitted(panels), panels[:MAX_PANELS], legend=legend)


def _describe_omitted(panels: Sequence[Panel]) -> str:
    return f" The first {MAX_PANELS} of {len(panels)} factors." * (len(panels) > MAX_PANELS)


@register_plot(name="lift")
def plot_lift(context: OutputContext, **overrides: object) -> Chart:
    table, options = _compute_output(lift, context, overrides)
    order = "model / other premium" if "against" in table else "predicted risk"
    panel = _build_experience_panel("", table, f"Band of {order}, lowest first", 3.2)
    return _build_experience_chart(
        "Double lift" if "against" in table else "Lift", [panel], context, table, options
    )


@register_plot(name="actual_vs_expected")
def plot_actual_vs_expected(context: OutputContext, **overrides: object) -> Chart:
    table, options = _compute_output(actual_vs_expected, context, overrides)
    amounts, rates = ["actual", "expected", "lower", "upper"], table.copy()
    rates[amounts] = rates[amounts].div(rates["exposure"], axis=0)
    *factors, total = rates.groupby("factor", sort=False)
    selections = (_select_largest(levels.droplevel("factor"), name) for name, levels in factors or [total])
    panels = [_build_experience_panel(title, levels, "", 1.7) for levels, title in selections]
    return _build_experience_chart("Actual against expected", panels, context, table, options)


@register_plot(name="tariff")
def plot_tariff(context: OutputContext, **overrides: object) -> Chart:
    tariff, options = _compute_output(build_tariff, context, overrides)
    if not tariff.factors:
        raise SpecError("The tariff has only a base rate, so there is nothing to plot. Add a term.")
    panels, flat = [], tariff.table()
    for name, table in tariff.factors.items():
        variables = table.index.to_frame(index=False)
        numbers, groups = variables.select_dtypes("number"), variables.select_dtypes(exclude="number")
        if numbers.shape[1] == 2 and not numbers.duplicated().any():
            panels.append(_build_map_panel(name, table["mean"].to_numpy(), numbers))
        elif numbers.shape[1] == 1 and len(table) <= len(COLORS) * len(numbers.drop_duplicates()):
            panels.append(_build_curve_panel(name, table, numbers.to_numpy(float)[:, 0], groups))
        else:
            panels.append(_build_level_panel(*_select_largest(flat.loc[name], name)))
    caption = (
        f"Multipliers of the base rate, {tariff.base_rate:,.4g}, with {options.get('prob', PROBABILITY):.0%} "
        f"intervals (cut off far above a curve), over bars of exposure.{_describe_omitted(panels)}"
    )
    return Chart("Tariff", caption, panels[:MAX_PANELS])


def _build_map_panel(name: str, means: np.ndarray, coordinates: pd.DataFrame) -> Panel:
    edges = np.quantile(means, np.linspace(0, 1, len(MAP_COLORS) + 1))
    bands, marks, legend = np.searchsorted(edges[1:-1], means), [], {}
    for band in np.unique(bands):
        x, y = coordinates.to_numpy(float)[bands == band].T
        marks.append(Dots(x, y, MAP_COLORS[band], 6))
        legend[f"{edges[band]:.3g} to {edges[band + 1]:.3g}"] = MAP_COLORS[band]
    return Panel(name, marks, Scale(coordinates.columns[0]), Scale(coordinates.columns[1]), 4.5, legend)


def _build_curve_panel(name: str, table: pd.DataFrame, x: np.ndarray, groups: pd.DataFrame) -> Panel:
    keys = np.array([", ".join(row) for row in groups.to_numpy()])
    colors = {str(key): get_color(index) for index, key in enumerate(dict.fromkeys(keys))}
    marks: list[Mark] = []
    for key, color in colors.items():
        mean, lower, upper = table[["mean", "lower", "upper"]].to_numpy()[keys == key].T
        upper = np.minimum(upper, MAX_BAND_RATIO * table["mean"].max())
        marks += [build_band(x[keys == key], lower, upper, color, 0.2), Lines(x[keys == key], mean, color)]
    # A grid's points are unevenly spaced, so their exposure is binned.
    count = min(len(np.unique(x)), MAX_BARS)
    centers = np.linspace(x.min(), x.max(), count)
    bins = np.searchsorted((centers[1:] + centers[:-1]) / 2, x)
    panel = Panel(name, marks, height=1.7, legend=colors if groups.shape[1] else {})
    return _add_exposure(panel, centers, np.bincount(bins, table["exposure"], count))


def _build_level_panel(table: pd.DataFrame, title: str) -> Panel:
    x = np.arange(len(table), dtype=float)
    mean, lower, upper, exposure = table[["mean", "lower", "upper", "exposure"]].to_numpy().T
    marks = build_vertical_lines(x, lower, upper), Dots(x, mean)
    return _add_exposure(Panel(title, marks, _build_level_scale(list(table.index)), height=1.2), x, exposure)


@register_plot(name="losses")
def plot_losses(context: OutputContext, **overrides: object) -> Chart:
    losses, _ = _compute_output(simulate_losses, context, overrides)
    total = losses.table().loc["total"]
    values = total[["mean", *total.filter(regex="^VaR").index]]
    counts, edges = np.histogram(
        np.minimum(losses.draws, max(np.quantile(losses.draws, 0.999), values.max())), 60
    )
    height = 1.05 * counts.max()
    marks: list[Mark] = [_build_bars((edges[1:] + edges[:-1]) / 2, counts, fraction=1)]
    legend = {}
    for index, (name, value) in enumerate(values.items()):
        marks.append(Lines(np.full(2, value), np.array([0, height]), get_color(index)))
        legend[f"{name} {value:,.{0 if value >= 1000 else 2}f}".replace("_", " ")] = get_color(index)
    panel = Panel("", marks, Scale("Total loss in a year"), Scale("Years", limits=(0, height)), 2.8)
    return Chart(
        "Total loss", f"{losses.note} The last bar includes all larger losses.", [panel], legend=legend
    )
