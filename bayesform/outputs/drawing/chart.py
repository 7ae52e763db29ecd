"""A plot as plain data. Matplotlib draws it for `fit.plot`; the report draws it so that it reflows."""

from collections.abc import Sequence
from colorsys import hls_to_rgb
from dataclasses import dataclass, field

import numpy as np

INK, GRAY, PALE = "#1f2933", "#8a949e", "#9ecae6"
# Okabe and Ito's palette, which stays distinct under color blindness.
COLORS = BLUE, ORANGE, *_ = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
MAX_LABEL_LENGTH = 34
MARGIN = 0.04
LABEL_SIZE = 8


@dataclass(frozen=True)
class Lines:
    """`x` and `y` broadcast to lines x points. Sizes here and below are in points."""

    x: np.ndarray
    y: np.ndarray
    color: str = BLUE
    width: float = 1.5
    opacity: float = 1.0

    @property
    def points(self) -> np.ndarray:
        return np.stack(np.broadcast_arrays(np.atleast_2d(self.x), np.atleast_2d(self.y)), axis=-1)


@dataclass(frozen=True)
class Dots:
    x: np.ndarray
    y: np.ndarray
    color: str = BLUE
    width: float = 5.0
    opacity: float = 1.0


@dataclass(frozen=True)
class Area:
    """A filled polygon."""

    x: np.ndarray
    y: np.ndarray
    color: str = BLUE
    opacity: float = 0.25


@dataclass(frozen=True)
class Labels:
    """Text to the right of each point or, if `avoids_overlap`, at the nearest free position."""

    x: np.ndarray
    y: np.ndarray
    texts: Sequence[str]
    avoids_overlap: bool = False


type Mark = Lines | Dots | Area | Labels


@dataclass(frozen=True)
class Scale:
    """`ticks` names positions, in place of round numbers; if it is empty, the axis is bare."""

    label: str = ""
    ticks: dict[float, str] | None = None
    limits: tuple[float, float] | None = None


BARE = Scale(ticks={})


@dataclass(frozen=True)
class Panel:
    """`height` is the plotting area's, in inches."""

    title: str
    marks: Sequence[Mark]
    x: Scale = Scale()
    y: Scale = Scale()
    height: float = 1.9
    legend: dict[str, str] = field(default_factory=dict)

    @property
    def x_limits(self) -> tuple[float, float]:
        return self.x.limits or compute_limits([mark.x for mark in self.marks])

    @property
    def y_limits(self) -> tuple[float, float]:
        return self.y.limits or compute_limits([mark.y for mark in self.marks])

    def compute_fractions(self, mark: Labels) -> np.ndarray:
        """Points x 2: the mark's positions as fractions of the axes."""
        low, high = np.transpose([self.x_limits, self.y_limits])
        return (np.column_stack([mark.x, mark.y]) - low) / (high - low)


@dataclass(frozen=True)
class Chart:
    """`caption` says how to read it, and what was left out. A legend maps names to colors.

    `widths` gives the relative widths of columns that share their rows, and so stay side by side on a phone.
    """

    title: str
    caption: str
    panels: Sequence[Panel]
    columns: int = 1
    legend: dict[str, str] = field(default_factory=dict)
    widths: tuple[float, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def heading(self) -> str:
        return f"{self.title} ({'; '.join(self.warnings)})" if self.warnings else self.title


def compute_limits(arrays: Sequence[np.ndarray]) -> tuple[float, float]:
    values = np.concatenate([np.ravel(array) for array in arrays])
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 1.0)
    margin = MARGIN * (high - low or abs(high) or 1.0)
    return low - margin, high + margin


def get_color(index: int) -> str:
    """Past the palette, hues a golden angle apart, so that none comes twice."""
    if index < len(COLORS):
        return COLORS[index]
    parts = hls_to_rgb(index * 0.382 % 1, 0.3 + 0.1 * (index % 2), 0.6)
    return "#" + bytes(round(255 * part) for part in parts).hex()


def build_band(
    x: np.ndarray, lower: np.ndarray, upper: np.ndarray, color: str = BLUE, opacity: float = 0.25
) -> Area:
    lower, upper = np.broadcast_to(lower, len(x)), np.broadcast_to(upper, len(x))
    return Area(np.concatenate([x, x[::-1]]), np.concatenate([lower, upper[::-1]]), color, opacity)


def build_steps(edges: np.ndarray, *heights: np.ndarray) -> list[np.ndarray]:
    """The corners of histograms: x, then y for each."""
    return [np.repeat(edges, 2)[1:-1], *(np.repeat(each, 2) for each in heights)]


def build_vertical_lines(
    x: np.ndarray, lower: np.ndarray, upper: np.ndarray, color: str = BLUE, width: float = 1.5
) -> Lines:
    return Lines(np.asarray(x)[:, None], np.column_stack([lower, upper]), color, width)


def build_row_bars(lengths: np.ndarray, color: str = BLUE) -> Lines:
    """Horizontal bars from zero, on a row scale."""
    return Lines(np.outer(lengths, [0, 1]), -np.arange(len(lengths))[:, None], color, 9)


def select_extremes(count: int, max_count: int) -> np.ndarray:
    """Every index below `count`, or the first and last `max_count // 2`."""
    return np.arange(count) if count <= max_count else np.r_[: max_count // 2, count - max_count // 2 : count]


def build_row_scale(names: Sequence[str], label: str = "") -> Scale:
    """A vertical scale on which row i, from the top, lies at -i."""
    ticks = {-float(row): shorten_text(name) for row, name in enumerate(names)}
    return Scale(label, ticks, (0.4 - len(names), 0.6))


def choose_ticks(low: float, high: float, max_count: int = 5) -> dict[float, str]:
    """Two to `max_count` evenly spaced values, each written with the digits that tell it from the next."""
    unit = 10 ** np.floor(np.log10((high - low) / max_count))
    step = next(unit * size for size in (1, 2, 5, 10) if unit * size * max_count > high - low)
    values = (step * np.arange(np.ceil(low / step), np.floor(high / step) + 1) + 0.0).tolist()
    power, largest = int(np.floor(np.log10(step) + 1e-9)), max(abs(low), abs(high))
    if power >= -5 and largest < 1e7:
        return {value: f"{value:,.{max(-power, 0)}f}" for value in values}
    digits = int(np.floor(np.log10(largest))) - power + 1
    return {value: f"{value:.{digits}g}" for value in values}


def build_log_scale(label: str, low: float, high: float) -> Scale:
    """For values that are base-10 logarithms."""
    if high - low < 0.8:
        return Scale(label, {np.log10(at): text for at, text in choose_ticks(10**low, 10**high, 8).items()})
    powers = np.arange(np.floor(low), np.ceil(high) + 1)
    ticks = (powers[:, None] + np.log10([1, 2, 5] if high - low < 2 else [1])).ravel()
    ticks = ticks[(low <= ticks) & (ticks <= high)]
    labeled = ticks[:: len(ticks) // 6 + 1] if len(ticks) > 1 else np.array([low, high])
    return Scale(label, {tick: f"{float(f'{10**tick:.3g}'):,g}" for tick in labeled})


def remove_control_characters(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def shorten_text(text: str, max_length: int = MAX_LABEL_LENGTH) -> str:
    """Cut from the middle, since names that differ often do so at the end."""
    return (
        text if len(text) <= max_length else f"{text[: max_length // 2]}…{text[1 - (max_length + 1) // 2 :]}"
    )
