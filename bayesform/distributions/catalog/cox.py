"""Proportional hazards with a spline baseline, as in brms: the hazard is mu times a mixture of M-splines.

The splines are cubic between 0 and the last knot, and each integrates to 1 there, so mu is the cumulative
hazard at that knot. Beyond it, the hazard is the average over the last interval.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from bayesform.distributions.base import Distribution
from bayesform.distributions.family import Auxiliary, Family, ResponseLike
from bayesform.distributions.support import Support
from bayesform.errors import SpecError
from bayesform.formula.node import Node
from bayesform.formula.simplification import get_constant

KNOT_QUANTILES = (0.05, 0.25, 0.5, 0.75)
MAX_KNOTS = 12
TABLE_STEPS = 128


def _choose_knots(response: ResponseLike) -> str:
    """At quantiles of the event times, and at the largest time."""
    ends = response.y if response.interval is None else response.interval[1]
    events = ends[np.isfinite(ends)]
    last = max(float(response.y.max()), float(events.max(initial=0.0))) or 1.0
    quantiles = np.quantile(events, KNOT_QUANTILES) if len(events) else events
    inner = sorted({float(f"{value:.3g}") for value in quantiles if value < 0.99 * last})
    return f"cox(knots={[*inner, last]})"


def build_cox(call: Node, _: Callable[[str], Family]) -> Family:
    if not call.args:
        return replace(_build_family((1.0,)), name="cox", adapt=_choose_knots)
    node = call.keywords.get("knots")
    knots = [get_constant(item) or 0.0 for item in node.args] if node and node.kind == "list" else []
    if len(call.args) > 1 or not 1 <= len(knots) <= MAX_KNOTS or (np.diff([0.0, *knots]) <= 0).any():
        raise SpecError(
            f"{call} takes 1 to {MAX_KNOTS} increasing positive times, as in cox(knots=[30, 90, 365]), or"
            " nothing."
        )
    return _build_family(tuple(knots))


def _build_family(knots: tuple[float, ...]) -> Family:
    baseline = Auxiliary("baseline", "Dirichlet(1)", bounds=(0.0, 1.0), links=(), simplex_size=len(knots) + 3)
    return Family(
        f"cox(knots={list(knots)})", _Baseline(knots, baseline.element_names).build_distribution(), ("log",),
        (baseline,), models_hazard=True, is_bambi_expressible=False,
    )  # fmt: skip


def _format_combination(coefficients: np.ndarray, names: tuple[str, ...]) -> str:
    return (
        " + ".join(
            f"{value!r} * {name}" for value, name in zip(coefficients.tolist(), names, strict=True) if value
        )
        or "0"
    )


class _Baseline:
    """`integrals` gives every spline's integral from 0, as a function of time / the last knot."""

    def __init__(self, knots: tuple[float, ...], weight_names: tuple[str, ...]) -> None:
        from scipy.interpolate import BSpline

        self.end, self.weight_names = knots[-1], weight_names
        self.edges = np.append(0.0, knots) / self.end
        padded = np.pad(self.edges, 3, mode="edge")
        self.integrals = BSpline(padded, np.diag(4 / (padded[4:] - padded[:-4])), 3).antiderivative()
        self.final_rates = np.maximum(1 - self.integrals(self.edges[-2]), 0) / (1 - self.edges[-2])

    def _format_spline(self, index: int, order: int) -> str:
        """The integral (`order` 0) or the spline (`order` 1) in `x`: a Taylor polynomial on each interval."""
        rate = float(self.final_rates[index])
        text = repr(rate) if order else f"1 + {rate!r} * (x - 1)"
        for interval, (start, stop) in reversed(list(enumerate(pairwise(self.edges.tolist())))):
            if interval > index:
                piece = "0" if order else "1"
            elif interval < index - 3:
                piece = "0"
            else:
                piece = "0"
                for power in range(4 - order, -1, -1):
                    derivative = float(self.integrals(start, power + order)[index])
                    piece = f"{derivative!r} + (x - {start!r}) * ({piece}) / {power + 1}"
            text = f"where(x <= {stop!r}, {piece}, {text})"
        return text

    def _define_mean(self) -> dict[str, str]:
        """The survival function's integral: Gauss-Legendre up to the last knot, and exact beyond."""
        edges = np.concatenate([[0.0], self.edges[1] / 4.0 ** np.arange(4, 0, -1), self.edges[1:-1]])
        edges = np.concatenate([edges, edges[-1] + (1 - edges[-1]) / 4.0 ** np.arange(2, -1, -1)])
        nodes, weights = np.polynomial.legendre.leggauss(5)
        half_widths = np.diff(edges)[:, None] / 2
        points, weights = (
            (edges[:-1, None] + half_widths * (1 + nodes)).ravel(),
            (half_widths * weights).ravel(),
        )
        areas = {
            f"area{index}": f"{weight!r} * exp(-mu * ({_format_combination(values, self.weight_names)}))"
            for index, (weight, values) in enumerate(
                zip(weights.tolist(), self.integrals(points), strict=True)
            )
        }
        tail = f"exp(-mu) / mu / ({_format_combination(self.final_rates, self.weight_names)})"
        return areas | {"total_area": " + ".join([*areas, tail])}

    def sample(self, rng: np.random.Generator, size: tuple[int, ...], **parameters: np.ndarray) -> np.ndarray:
        """Inverts the cumulative hazard, by bisection and interpolation in a table."""
        grid = np.interp(
            np.arange(0, len(self.edges) - 1 + 1e-9, 1 / TABLE_STEPS), range(len(self.edges)), self.edges
        )
        table, weights = self.integrals(grid).T, [parameters[name] for name in self.weight_names]

        def compute_cumulative(index: np.ndarray) -> np.ndarray:
            return np.asarray(
                sum(weight * column[index] for weight, column in zip(weights, table, strict=True))
            )

        target = rng.standard_exponential(size) / parameters["mu"]
        low, high = np.zeros(size, dtype=np.int64), np.full(size, len(grid) - 1)
        for _ in range(len(grid).bit_length()):
            middle = (low + high) // 2
            is_above = compute_cumulative(middle) > target
            low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
        start, stop = compute_cumulative(low), compute_cumulative(high)
        inside = grid[low] + (grid[high] - grid[low]) * (target - start) / np.maximum(stop - start, 1e-300)
        final_rate = sum(weight * rate for weight, rate in zip(weights, self.final_rates, strict=True))
        return self.end * np.where(target < 1, inside, 1 + (target - 1) / final_rate)

    def build_distribution(self) -> Distribution:
        definitions = {"x": f"y / {self.end!r}", **self._define_mean()}
        for order, name in enumerate(("integral", "spline")):
            pieces = {
                f"{name}{index}": self._format_spline(index, order) for index in range(len(self.weight_names))
            }
            terms = (f"{weight} * {piece}" for weight, piece in zip(self.weight_names, pieces, strict=True))
            definitions |= pieces | {f"{name}_sum": " + ".join(terms)}
        return Distribution(
            Support.POSITIVE,
            log_density=f"log(mu) + log(spline_sum) - log({self.end!r}) - mu * integral_sum",
            log_survival="-mu * integral_sum",
            mean=f"{self.end!r} * total_area",
            sampler=self.sample,
            definitions=definitions,
        )


FAMILY_BUILDERS = {"cox": build_cox}
