"""The map from a standard normal to the hyperparameters: a Gaussian copula, then a monotone curve for each.

A curve is a line whose slope changes smoothly at each knot. It can give a scale near zero, whose logarithm
has an exponential left tail and a steep right one, the tails of a normal.
"""

from typing import Protocol

import numpy as np
from scipy import special

from bayesform.engines.native.compiler import functions
from bayesform.engines.native.compiler.graph import Vector, create_buffer, gather, sum_all
from bayesform.engines.native.compiler.matrices import combine_rows

KNOTS = np.linspace(-3.5, 3.5, 8)
SHARPNESS = 2.0
QUANTILES = np.linspace(-3.8, 3.8, 39)
# Multiples of a hyperparameter's sd at which its profile is evaluated: dense near the mode, and out to 30.
GRID = 1.5 * np.sinh(np.linspace(-3.7, 3.7, 41))
# A hyperparameter with a smaller sd has a nearly normal profile.
NARROW_SD = 0.1
MAX_DROP = 40.0
MAX_MOVE = 3.0
MIN_CURVATURE = 0.25
NEWTON_STEPS = 12
DIFFERENCE_STEP = 1e-3


class Profile(Protocol):
    """A log-density in the hyperparameters, with its gradient."""

    input_size: int

    def run(self, x: np.ndarray, /) -> tuple[float, np.ndarray]: ...

    def run_batch(self, inputs: np.ndarray, /) -> tuple[np.ndarray, np.ndarray]: ...


def _build_slope_basis() -> np.ndarray:
    """Quantiles x (1 + segments): the curve for a unit intercept, and for a unit slope in each segment."""
    hinges = np.column_stack(
        [QUANTILES, np.logaddexp(0, SHARPNESS * (QUANTILES[:, None] - KNOTS)) / SHARPNESS]
    )
    return np.column_stack([np.ones(len(QUANTILES)), -np.diff(hinges, append=0.0)])


SLOPE_BASIS = _build_slope_basis()
# Slopes beyond the outer quantiles are barely determined, so neighbors are held together.
SMOOTHNESS_PENALTY = 0.02 * np.diff(np.eye(len(KNOTS) + 2)[1:], axis=0)


class Warps:
    """`value` and `log_jacobian` are nodes of `x`, whose numbers `set_linear` and `fit` overwrite."""

    def __init__(self, x: Vector) -> None:
        self.count = count = x.size
        self.mixing, self.intercepts, self.slopes = np.eye(count), np.zeros(count), np.ones(count)
        self.slope_changes = np.zeros((len(KNOTS), count))
        mixed = self.scores = combine_rows(x, create_buffer(self.mixing), count)
        repeated = gather(mixed, np.tile(np.arange(count), len(KNOTS)))
        hinges, steps = functions.compute_softplus_and_expit(
            repeated * SHARPNESS - SHARPNESS * KNOTS.repeat(count)
        )
        changes, slopes = create_buffer(self.slope_changes), create_buffer(self.slopes)
        ones = create_buffer(np.ones(len(KNOTS)))
        bend = combine_rows(ones, hinges * changes, len(KNOTS)) * (1 / SHARPNESS)
        self.value = mixed * slopes + create_buffer(self.intercepts) + bend
        self._log_mixing = np.zeros(1)
        slope = slopes + combine_rows(ones, steps * changes, len(KNOTS))
        self.log_jacobian = sum_all(functions.log(slope)) + create_buffer(self._log_mixing)

    def set_linear(self, centers: np.ndarray, scale: float = 1.0) -> None:
        self.mixing[:], self._log_mixing[:] = np.eye(self.count), 0.0
        self.intercepts[:], self.slopes[:], self.slope_changes[:] = centers, scale, 0.0

    def compute_sds(self) -> np.ndarray:
        """Half the width of each hyperparameter's central 68% interval."""
        slopes = self.slopes + np.vstack([np.zeros(self.count), self.slope_changes.cumsum(axis=0)])
        curves = SLOPE_BASIS @ np.vstack([self.intercepts, slopes])
        lower, upper = curves[np.abs(QUANTILES[:, None] - [-1, 1]).argmin(axis=0)]
        return (upper - lower) / 2

    def fit(
        self, profile: Profile, mode: np.ndarray, covariance: np.ndarray, *, is_costly: bool = False
    ) -> None:
        """Match the quantiles of each hyperparameter's profile.

        `profile` is under the present linear warps.
        """
        sds = np.sqrt(np.diag(covariance))
        grids = (GRID[:: 1 if not is_costly else 4 if sd < NARROW_SD else 2] for sd in sds)
        fits = np.array(
            [
                _fit_curve(sds[index] * grid, _evaluate_profile(profile, mode, covariance, index, grid))
                for index, grid in enumerate(grids)
            ]
        )
        self.intercepts += mode + fits[:, 0]
        self.slopes[:], self.slope_changes[:] = fits[:, 1], np.diff(fits[:, 1:]).T
        self.mixing[:] = np.linalg.cholesky(covariance / np.outer(sds, sds)).T
        self._log_mixing[:] = np.log(np.diag(self.mixing)).sum()


def find_mode(profile: Profile) -> tuple[np.ndarray, np.ndarray]:
    """By Newton's method from 0, within MAX_MOVE of it: the mode, and the inverse curvature there."""
    x, identity = np.zeros(profile.input_size), np.eye(profile.input_size)
    for _ in range(NEWTON_STEPS):
        values, gradients = profile.run_batch(x + DIFFERENCE_STEP * np.vstack([0 * x, identity]))
        if not np.isfinite(values).all():
            return x, identity
        hessian = (gradients[0] - gradients[1:]) / DIFFERENCE_STEP
        curvatures, directions = np.linalg.eigh((hessian + hessian.T) / 2)
        covariance = directions / np.maximum(np.abs(curvatures), MIN_CURVATURE) @ directions.T
        step = covariance @ gradients[0]
        if step @ gradients[0] < 0.003:
            break
        step /= max(1.0, np.abs(step).max() / 1.5)
        trials = (np.clip(x + step * 0.4**halvings, -MAX_MOVE, MAX_MOVE) for halvings in range(6))
        if (better := next((t for t in trials if profile.run(t)[0] > values[0] + 1e-4), None)) is None:
            break
        x = better
    return x, covariance


def _evaluate_profile(
    profile: Profile, mode: np.ndarray, covariance: np.ndarray, index: int, grid: np.ndarray
) -> np.ndarray:
    """The log-density on `grid`, roughly maximized over the other hyperparameters.

    They follow their regression on this one, but in a tail, such as that of a vanishing scale, they level
    off.
    """
    direction = covariance[index] / np.sqrt(covariance[index, index])
    if (np.abs(direction) > 0.15 * np.sqrt(np.diag(covariance))).sum() == 1:
        paths = [np.clip(grid, -2, 2)]
    else:
        paths = (
            [grid]
            if np.diag(covariance).max() < NARROW_SD**2
            else [grid, 1.2 * np.tanh(grid / 1.2), 0 * grid]
        )
    points = mode + np.concatenate(paths)[:, None] * direction
    points[:, index] = mode[index] + np.tile(grid, len(paths)) * direction[index]
    return profile.run_batch(points)[0].reshape(len(paths), -1).max(axis=0)


def _fit_curve(grid: np.ndarray, log_density: np.ndarray) -> np.ndarray:
    """The intercept, then the slope in each segment."""
    # The signed root of the drop is nearly linear between grid points, as the log-density is not.
    peak, drop = log_density.argmax(), np.minimum(log_density.max() - log_density, MAX_DROP)
    fine = np.interp(np.linspace(0, len(grid) - 1, 16 * len(grid)), np.arange(len(grid)), grid)
    root = np.interp((fine[1:] + fine[:-1]) / 2, grid, np.sqrt(drop) * np.sign(np.arange(len(grid)) - peak))
    mass = np.exp(-(root**2)) * np.diff(fine)
    targets = np.interp(special.ndtr(QUANTILES), np.append(0, mass.cumsum()) / mass.sum(), fine)
    slopes = np.gradient(targets, QUANTILES)
    emphasis = np.exp(-(QUANTILES**2) / 8) / slopes
    design = np.vstack([SLOPE_BASIS * emphasis[:, None], SMOOTHNESS_PENALTY / np.median(slopes)])
    fit = np.linalg.lstsq(design, np.append(targets * emphasis, np.zeros(len(KNOTS))))[0]
    fit[1:] = np.maximum(fit[1:], slopes.min() / 2)
    fit[0] += np.average(targets - SLOPE_BASIS @ fit, weights=emphasis**2)
    return fit
