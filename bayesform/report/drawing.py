"""A panel as SVG paths that stretch to any width, with positions for labels that stay HTML text."""

from typing import NamedTuple

import numpy as np

from bayesform.outputs.drawing.chart import (
    INK,
    LABEL_SIZE,
    Area,
    Dots,
    Labels,
    Lines,
    Panel,
    Scale,
    choose_ticks,
)
from bayesform.outputs.drawing.labels import position_labels

GRID = 1000
PIXELS_PER_POINT = 4 / 3
# The narrowest plotting area in points, by CSS class. Labels that are apart at that width stay apart.
LAYOUT_WIDTHS = {"wide": 360.0, "narrow": 210.0}
LETTER_WIDTH = 0.62 * LABEL_SIZE


class Tick(NamedTuple):
    percent: float
    text: str


class Path(NamedTuple):
    outline: str
    fill: str
    stroke: str
    width: float
    cap: str
    opacity: float
    layout: str = ""


class Label(NamedTuple):
    """`left` and `bottom` are percentages. `layout` is a key of LAYOUT_WIDTHS, or empty for any width."""

    left: float
    bottom: float
    text: str
    layout: str


class Drawing(NamedTuple):
    panel: Panel
    paths: list[Path]
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    labels: list[Label]

    @property
    def longest_name(self) -> int:
        return max((len(tick.text) for tick in self.y_ticks), default=0)


def build_drawing(panel: Panel) -> Drawing:
    x, y = panel.x_limits, panel.y_limits
    paths: list[Path] = []
    labels: list[Label] = []
    for mark in panel.marks:
        if not isinstance(mark, Labels):
            paths.append(_build_path(mark, x, y))
            continue
        points = centers = panel.compute_fractions(mark)
        for layout, width in LAYOUT_WIDTHS.items() if mark.avoids_overlap else [("", 0.0)]:
            if layout:
                sizes = np.array([(LETTER_WIDTH * len(text), LABEL_SIZE + 2) for text in mark.texts])
                centers = position_labels(points, sizes, (width, 72 * panel.height))
                ends = np.stack([points.T, centers.T], axis=-1)
                leaders = Lines(ends[0], ends[1], INK, 0.5)
                paths.append(_build_path(leaders, (0, 1), (0, 1))._replace(layout=layout))
            positions = (100 * centers).round(2).tolist()
            labels += [
                Label(at[0], at[1], text, layout) for at, text in zip(positions, mark.texts, strict=True)
            ]
    return Drawing(panel, paths, _build_ticks(panel.x, *x), _build_ticks(panel.y, *y), labels)


def _build_path(mark: Lines | Dots | Area, x: tuple[float, float], y: tuple[float, float]) -> Path:
    points = np.column_stack([mark.x, mark.y])[None] if isinstance(mark, Dots | Area) else mark.points
    positions = np.clip(GRID * (points - [x[0], y[1]]) / [x[1] - x[0], y[0] - y[1]], -GRID, 2 * GRID)
    lines = [line[np.isfinite(line).all(axis=1)].round().astype(int) for line in positions]
    if isinstance(mark, Dots):
        # A stroke of no length with round ends stays a circle however the plot is stretched.
        outline = "".join(f"M{across} {down}h.01" for across, down in lines[0].tolist())
        return Path(
            outline, "none", mark.color, round(mark.width * PIXELS_PER_POINT, 1), "round", mark.opacity
        )
    outline = "".join("M" + " ".join(map(str, line.ravel().tolist())) for line in lines if len(line))
    if isinstance(mark, Area):
        return Path(outline, mark.color, "none", 0, "butt", mark.opacity)
    return Path(outline, "none", mark.color, round(mark.width * PIXELS_PER_POINT, 1), "butt", mark.opacity)


def _build_ticks(scale: Scale, low: float, high: float) -> list[Tick]:
    named = choose_ticks(low, high) if scale.ticks is None else scale.ticks
    return [
        Tick(round(100 * (at - low) / (high - low), 2), text)
        for at, text in named.items()
        if low <= at <= high
    ]
