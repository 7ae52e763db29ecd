"""The diagnostic plot of quantile residuals."""

from dataclasses import replace

import numpy as np
from scipy import special

from bayesform.errors import SpecError
from bayesform.models.columns import get_training_table
from bayesform.outputs.context import OutputContext
from bayesform.outputs.drawing.chart import GRAY, ORANGE, Chart, Dots, Lines, Panel, Scale, build_band
from bayesform.outputs.general.counted_rows import expand_counted_rows
from bayesform.outputs.general.residuals import compute_residuals
from bayesform.outputs.options import Column, Seed
from bayesform.outputs.registry import register_plot

MAX_POINTS = 1500
MAX_BINS = 20


@register_plot(name="residuals")
def plot_residuals(context: OutputContext, *, against: Column = None, seed: Seed | None = None) -> Chart:
    """Quantile residuals against normal quantiles, and against the fitted mean or the column `against`."""
    context = replace(context, posterior=expand_counted_rows(context.posterior))
    table = compute_residuals(context, seed=seed)
    residuals, x = table["quantile"].to_numpy(), table["fitted"].to_numpy()
    if against is not None:
        column = get_training_table(context.model, [against])[against]
        if column.dtype.kind not in "iuf" or column.isna().any():
            raise SpecError(
                f"`against` must be a column of numbers with none missing, but '{against}' is not."
            )
        x = column.to_numpy(dtype=float)
    caption = (
        "If the model is right, quantile residuals are standard normal. Their distribution should follow the "
        "line, within its pointwise 95% band."
    )
    if has_trend := np.ptp(x) > 1e-12 * np.abs(x).max():
        caption += " Their 10%, 50% and 90% quantiles (orange) should be level, on the gray lines."
    if len(x) > MAX_POINTS:
        caption += f" The dots are {MAX_POINTS:,} of the {len(x):,} rows."
    panels = [_build_normal_panel(residuals)]
    if has_trend:
        panels.append(_build_trend_panel(x, residuals, against or "Fitted mean"))
    return Chart("Residuals", caption, panels, columns=2)


def _build_normal_panel(residuals: np.ndarray) -> Panel:
    count = len(residuals)
    ranks = np.arange(1, count + 1)
    if count > MAX_POINTS:  # Evenly spaced in the normal quantile, so that the tails are whole.
        extreme = -special.ndtri(0.5 / count)
        ranks = np.unique(np.ceil(special.ndtr(np.linspace(-extreme, extreme, MAX_POINTS)) * count)).astype(
            int
        )
    expected = special.ndtri((ranks - 0.5) / count)
    lower, upper = special.ndtri(special.betaincinv(ranks, count + 1 - ranks, [[0.025], [0.975]]))
    marks = (
        build_band(expected, lower, upper, GRAY),
        Lines(expected[[0, -1]], expected[[0, -1]], GRAY, 1.0),
        Dots(expected, np.sort(residuals)[ranks - 1], width=3.0),
    )
    return Panel("Distribution", marks, Scale("Normal quantile"), Scale("Quantile residual"), height=2.6)


def _build_trend_panel(x: np.ndarray, residuals: np.ndarray, label: str) -> Panel:
    levels = np.array([0.1, 0.5, 0.9])
    edges = np.quantile(x, np.linspace(0, 1, int(np.clip(len(x) // 50, 2, MAX_BINS)) + 1)[1:-1])
    bins = np.searchsorted(edges, x)
    masks = [bins == index for index in np.unique(bins)]
    centers = np.array([np.median(x[mask]) for mask in masks])
    quantiles = np.array([np.quantile(residuals[mask], levels) for mask in masks]).T
    plotted = np.random.default_rng(0).permutation(len(x))[:MAX_POINTS]
    marks = (
        Dots(x[plotted], residuals[plotted], width=2.5),
        Lines(np.array([x.min(), x.max()]), special.ndtri(levels)[:, None], GRAY, 1.0),
        Lines(centers, quantiles, ORANGE),
    )
    return Panel("Trend", marks, Scale(label), Scale("Quantile residual"), height=2.6)
