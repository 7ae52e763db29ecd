"""A density's mass, mean and random values without closed forms, from a grid of cells around its mode."""

from collections.abc import Callable, Iterator

import numpy as np

# The log-density at `y` for the elements at `index`. `y` has those elements on its last axis.
type LogDensity = Callable[[np.ndarray, np.ndarray], np.ndarray]

CELL_COUNTS = (96, 768, 6144)
TOLERANCE = 2e-3
MAX_GRID_VALUES = 200_000
GOLDEN_FRACTION = (3 - 5**0.5) / 2


class DensityGrid:
    """For a vector of distributions, each within its own closed bounds, which may be infinite.

    The cells are in an unbounded coordinate. They are narrow at the mode and widen toward the tails, and an
    element's grid is refined until its odd and even cells hold the same mass.
    """

    def __init__(
        self, log_density: LogDensity, lower: np.ndarray, upper: np.ndarray, is_discrete: bool
    ) -> None:
        self.log_density, self.is_discrete = log_density, is_discrete
        # The integer k stands for the interval from k - 0.5 to k + 0.5.
        self.lower: np.ndarray
        self.upper: np.ndarray
        self.lower, self.upper = (
            (np.ceil(lower) - 0.5, np.floor(upper) + 0.5) if is_discrete else (lower, upper)
        )
        with np.errstate(all="ignore"):
            self.mode, self.scale = self._locate_peak(np.arange(len(lower)))

    def _transform(self, u: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        """The value at the coordinate `u`, and the log of its derivative."""
        lower, upper = self.lower[index], self.upper[index]
        has_lower, has_upper = np.isfinite(lower), np.isfinite(upper)
        y, log_slope = u, np.zeros(())
        if (has_lower ^ has_upper).any():
            y = np.where(has_lower, lower + np.exp(u), np.where(has_upper, upper - np.exp(-u), u))
            log_slope = np.where(has_lower, u, np.where(has_upper, -u, 0.0))
        if (has_both := has_lower & has_upper).any():
            y = np.where(has_both, lower + (upper - lower) / (1 + np.exp(-u)), y)
            logistic = np.log(upper - lower) - np.abs(u) - 2 * np.log1p(np.exp(-np.abs(u)))
            log_slope = np.where(has_both, logistic, log_slope)
        return y, log_slope

    def _evaluate(self, u: np.ndarray, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The value at `u`, and the log-density of the coordinate."""
        y, log_slope = self._transform(u, index)
        if self.is_discrete:
            y = np.clip(y, self.lower[index] + 0.5, self.upper[index] - 0.5)
        values = self.log_density(y, index) + log_slope
        # Beyond these, a count's log-density is rounding error, and a real value's square overflows.
        return y, np.where(
            (values < np.inf) & (np.abs(y) < (1e12 if self.is_discrete else 1e150)), values, -np.inf
        )

    def _locate_peak(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mode, by a scan and golden-section search, and the distance that halves the density."""
        scan = np.sinh(np.linspace(-4.0, 4.0, 21))
        heights = np.array([self._evaluate(np.full(len(index), np.sinh(w)), index)[1] for w in scan])
        best = heights.argmax(axis=0)
        middle, height = scan[best], heights.max(axis=0)
        low, high = scan[np.maximum(best - 1, 0)], scan[np.minimum(best + 1, len(scan) - 1)]
        for _ in range(80):
            is_right = high - middle > middle - low
            trial = middle + GOLDEN_FRACTION * (np.where(is_right, high, low) - middle)
            trial_height = self._evaluate(np.sinh(trial), index)[1]
            is_settled = np.abs(trial_height - height) < 1e-4
            is_better = trial_height > height
            discarded = np.where(is_better, middle, trial)
            low, high = np.where(is_better == is_right, (discarded, high), (low, discarded))
            middle, height = np.where(is_better, trial, middle), np.maximum(trial_height, height)
            if is_settled.all():
                break
        mode, log_scale = np.sinh(middle), np.zeros(len(index))
        for step in 16 / 2 ** np.arange(7):
            sides = [self._evaluate(mode + sign * np.exp(log_scale), index)[1] for sign in (-1, 1)]
            log_scale += np.where(np.minimum(*sides) > height - 0.7, step, -step)
        return mode, np.exp(log_scale)

    def _get_coordinate(self, t: np.ndarray, index: np.ndarray) -> np.ndarray:
        return self.mode[index] + self.scale[index] * np.sinh(t + t**3 / 40)

    def _build_cells(self, cell_count: int, index: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Cells x elements: the edges (in y for counts, else in t), middle values and log-masses."""
        edges = np.linspace(-7.0, 7.0, cell_count + 1)[:, None]
        if not self.is_discrete:
            t = (edges[1:] + edges[:-1]) / 2
            y, log_density = self._evaluate(self._get_coordinate(t, index), index)
            width = np.cosh(t + t**3 / 40) * (1 + 3 * t**2 / 40) * 14 / cell_count
            return edges, y, log_density + np.log(width) + np.log(self.scale[index])
        edges = np.ceil(
            np.clip(self._transform(self._get_coordinate(edges, index), index)[0] - 1e-9, -1e12, 1e12)
        )
        edges = np.clip(edges, self.lower[index] + 0.5, self.upper[index] + 0.5)
        y = (edges[1:] + edges[:-1] - 1) / 2
        log_mass = self.log_density(y, index) + np.log(np.diff(edges, axis=0))
        return edges, y, np.where(log_mass < np.inf, log_mass, -np.inf)

    def _iterate(self, cell_counts: tuple[int, ...]) -> Iterator[tuple[np.ndarray, ...]]:
        """Batches of element indices, with their edges, middle values, relative masses and total log-mass."""
        pending = np.arange(len(self.mode))
        for cell_count in cell_counts:
            unresolved = []
            for index in np.array_split(pending, 1 + len(pending) * cell_count // MAX_GRID_VALUES):
                edges, y, log_mass = self._build_cells(cell_count, index)
                peak = log_mass.max(axis=0)
                mass = np.exp(log_mass - peak)
                total = mass.sum(axis=0)
                yield index, edges, y, mass / total, peak + np.log(total)
                if not self.is_discrete:
                    unresolved.append(index[np.abs(2 * mass[::2].sum(axis=0) / total - 1) > TOLERANCE])
            if not unresolved or not len(pending := np.concatenate(unresolved)):
                return

    def compute_mass_and_mean(self, *, is_precise: bool = False) -> tuple[np.ndarray, np.ndarray]:
        masses, means = np.empty(len(self.mode)), np.empty(len(self.mode))
        with np.errstate(all="ignore"):
            for index, _, y, fractions, log_total in self._iterate(self._choose_cell_counts(is_precise)):
                masses[index] = np.exp(log_total)
                means[index] = np.where(fractions == 0, 0.0, fractions * y).sum(axis=0)
        return masses, means

    def _choose_cell_counts(self, is_precise: bool) -> tuple[int, ...]:
        # Rounded edges make the midpoint rule second-order only, so counts start on a finer grid.
        return CELL_COUNTS[-1:] if is_precise else (384,) if self.is_discrete else CELL_COUNTS

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        values, (quantiles, offsets) = np.empty(len(self.mode)), rng.random((2, len(self.mode)))
        with np.errstate(all="ignore"):
            for index, edges, _, fractions, _ in self._iterate(self._choose_cell_counts(False)):
                cells = (fractions.cumsum(axis=0)[:-1] < quantiles[index]).sum(axis=0)
                edges, columns = np.broadcast_to(edges, (len(edges), len(index))), np.arange(len(index))
                start, end = edges[cells, columns], edges[cells + 1, columns]
                point = start + offsets[index] * (end - start)
                if self.is_discrete:
                    values[index] = np.floor(point)
                else:
                    values[index] = self._transform(self._get_coordinate(point, index), index)[0]
                values[index[np.isnan(fractions[0])]] = np.nan
        return values
