"""A distribution with values for its parameters, evaluated with NumPy. All arrays broadcast together."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesform.distributions.base import Distribution, Interval, Property
from bayesform.distributions.expressions import (
    compile_expression,
    evaluate_expression,
    fill_template,
    parse_template,
)
from bayesform.distributions.grid import DensityGrid
from bayesform.formula.node import Node
from bayesform.formula.simplification import make_name

REJECTION_ROUNDS = 30
BISECTION_STEPS = 50
INFINITY = np.array(np.inf)


class BoundDistribution:
    def __init__(self, distribution: Distribution, parameters: Mapping[str, ArrayLike]) -> None:
        self.distribution = distribution
        self.parameters = {name: np.asarray(value) for name, value in parameters.items()}
        self.is_discrete = distribution.support.is_discrete

    def evaluate(self, node: Node, **values: ArrayLike) -> np.ndarray:
        return evaluate_expression(node, {**self.parameters, **values})

    def compute_property(self, name: Property, **values: ArrayLike) -> np.ndarray:
        return self.evaluate(self.distribution.get_expression(name), **values)

    def select(self, shape: tuple[int, ...], index: np.ndarray | tuple[np.ndarray, ...]) -> BoundDistribution:
        """The elements at `index`, after broadcasting to `shape`."""
        selected = {name: np.broadcast_to(value, shape)[index] for name, value in self.parameters.items()}
        return BoundDistribution(self.distribution, selected)

    def broadcast_shape(self, *arrays: np.ndarray) -> tuple[int, ...]:
        return np.broadcast_shapes(*(np.shape(array) for array in (*arrays, *self.parameters.values())))

    def log_density(self, y: np.ndarray) -> np.ndarray:
        if not self.distribution.separates_zero:
            return self.compute_property("log_density", y=y)
        positive = self.compute_property("log_density", y=np.where(y > 0, y, 1.0))
        return np.where(y > 0, positive, self.compute_property("log_zero"))

    def compute_log_mass(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """log P(lower <= y <= upper)."""
        codes, lower, upper = self.distribution.classify_intervals(
            lower, upper, self.parameters.get("trials")
        )
        shape = self.broadcast_shape(codes)
        result = np.empty(shape)
        for code in np.unique(codes):
            node = self.distribution.build_log_mass(Interval(code), make_name("lower"), make_name("upper"))
            if (codes == code).all():
                result[...] = self.evaluate(node, lower=lower, upper=upper)
            else:
                mask = np.broadcast_to(codes == code, shape)
                ends = np.broadcast_to(lower, shape)[mask], np.broadcast_to(upper, shape)[mask]
                result[mask] = self.select(shape, mask).evaluate(node, lower=ends[0], upper=ends[1])
        return result

    def build_grid(
        self, shape: tuple[int, ...], lower: np.ndarray = -INFINITY, upper: np.ndarray = INFINITY
    ) -> DensityGrid:
        """For the elements of `shape`, flattened, within closed bounds."""
        flat = {name: np.broadcast_to(value, shape).ravel() for name, value in self.parameters.items()}
        minimum, maximum = self.distribution.support.bounds
        lower, upper = np.maximum(lower, minimum), np.minimum(upper, self.parameters.get("trials", maximum))
        expression = compile_expression(self.distribution.get_expression("log_density"))

        def compute_log_density(y: np.ndarray, index: np.ndarray) -> np.ndarray:
            return expression.evaluate({name: values[index] for name, values in flat.items()} | {"y": y})

        ends = np.broadcast_to(lower, shape).ravel(), np.broadcast_to(upper, shape).ravel()
        return DensityGrid(compute_log_density, *ends, self.is_discrete)

    def _integrate_mean(self, lower: np.ndarray = -INFINITY, upper: np.ndarray = INFINITY) -> np.ndarray:
        shape = self.broadcast_shape(lower, upper)
        return self.build_grid(shape, lower, upper).compute_mass_and_mean()[1].reshape(shape)

    def compute_mean(self) -> np.ndarray:
        if self.distribution.mean is None:
            return self._integrate_mean()
        return self.compute_property("mean")

    def compute_mean_within(self, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """E[y | lower <= y <= upper]."""
        if self.distribution.tail_moment is None:
            return self._integrate_mean(lower, upper)
        log_mass = self.compute_log_mass(lower, upper)
        codes, start, end = self.distribution.classify_intervals(lower, upper, self.parameters.get("trials"))
        moment = fill_template(
            "moment * exp(-log_mass)", moment=self.distribution.get_expression("tail_moment")
        )
        center = self.compute_property("center")
        with np.errstate(all="ignore"):
            offset = self.compute_mean() - center
            above_start = np.where(offset == 0, 0.0, offset * np.exp(-log_mass))
            if (has_lower := codes & Interval.LOWER > 0).any():
                above_start = np.where(
                    has_lower, self.evaluate(moment, y=start, log_mass=log_mass), above_start
                )
            above_end = np.zeros(())
            if (has_upper := codes & Interval.UPPER > 0).any():
                above_end = np.where(has_upper, self.evaluate(moment, y=end, log_mass=log_mass), 0.0)
            means = np.where(codes == Interval.ZERO, 0.0, center + above_start - above_end)
        # Far from the center the closed form cancels, and a heavy tail can make it infinite.
        is_inexact = ~((np.abs(center) <= 1e6 * np.abs(means)) & (lower <= means) & (means <= upper))
        is_inexact &= has_lower | has_upper
        if is_inexact.any() and not self.distribution.separates_zero:
            ends = (np.broadcast_to(end, means.shape)[is_inexact] for end in (lower, upper))
            means[is_inexact] = self.select(means.shape, is_inexact)._integrate_mean(*ends)
        return means

    def get_scipy_arguments(self) -> tuple[Any, list[np.ndarray], dict[str, np.ndarray]]:
        """The scipy.stats distribution, with its positional and keyword arguments."""
        # scipy.stats takes up to a second to import.
        from scipy import stats

        call = self.distribution.get_expression("scipy")
        keywords = {name: self.evaluate(node) for name, node in call.keywords.items()}
        return getattr(stats, call.value), [self.evaluate(node) for node in call.positional], keywords

    def sample(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        if (sampler := self.distribution.sampler) is not None:
            arguments = self.distribution.arguments
            values = {name: self.evaluate(parse_template(text)) for name, text in arguments.items()}
            return sampler(rng, shape, **self.parameters | values)
        if self.distribution.scipy is None:
            return self.build_grid(shape).sample(rng).reshape(shape)
        counterpart, positional, keywords = self.get_scipy_arguments()
        return counterpart.rvs(*positional, **keywords, size=shape, random_state=rng)

    def sample_within(
        self, lower: np.ndarray, upper: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator
    ) -> np.ndarray:
        """By rejection, and by inversion for the elements whose bounds hold little of the mass."""
        if self.distribution.sampler is None and self.distribution.scipy is None:
            return self.build_grid(shape, lower, upper).sample(rng).reshape(shape)
        values = np.array(self.sample(shape, rng), dtype=float)
        lower, upper = np.broadcast_to(lower, shape), np.broadcast_to(upper, shape)
        outside = np.nonzero((values < lower) | (values > upper))
        for _ in range(REJECTION_ROUNDS):
            if not len(outside[0]):
                return values
            values[outside] = draws = self.select(shape, outside).sample(outside[0].shape, rng)
            is_rejected = (draws < lower[outside]) | (draws > upper[outside])
            outside = tuple(axis[is_rejected] for axis in outside)
        if len(outside[0]):
            fractions = rng.random(len(outside[0]))
            values[outside] = self.select(shape, outside).invert_cdf(
                fractions, lower[outside], upper[outside]
            )
        return values

    def invert_cdf(self, fractions: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """Quantiles within bounds, by bisection in logs, which holds where probabilities round to 1."""
        minimum, maximum = self.distribution.support.bounds
        lower, upper = np.maximum(lower, minimum), np.minimum(upper, self.parameters.get("trials", maximum))
        target = self.compute_log_mass(lower, upper) + np.log(fractions)

        def is_reached(y: np.ndarray) -> np.ndarray:
            return self.compute_log_mass(lower, y) >= target

        # The bracket grows from a finite end, since distribution functions lose accuracy at extreme values.
        anchor = np.where(np.isfinite(lower), lower, np.where(np.isfinite(upper), upper, 0.0))
        width = 1e-3 * np.maximum(np.abs(anchor), 1e-6) + self.is_discrete
        for _ in range(BISECTION_STEPS):
            low, high = np.maximum(anchor - width, lower), np.minimum(anchor + width, upper)
            is_narrow = (high < upper) & ~is_reached(high)
            if (low > lower).any():
                is_narrow |= (low > lower) & is_reached(low)
            if not is_narrow.any():
                break
            width = np.where(is_narrow, 4 * width, width)
        for _ in range(BISECTION_STEPS):
            middle = (low + high) / 2
            is_above = is_reached(middle)
            low, high = np.where(is_above, low, middle), np.where(is_above, middle, high)
            if self.is_discrete and (high - low < 0.5).all():
                break
        if self.is_discrete:
            return np.maximum(np.floor(high), np.ceil(lower))
        return (
            np.where((lower == 0) & is_reached(lower), 0.0, high)
            if self.distribution.separates_zero
            else high
        )
