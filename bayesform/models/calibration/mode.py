"""Newton's method on a working likelihood, with the Fellner-Schall update for the pooled variances."""

from math import log
from typing import NamedTuple

import numpy as np

from bayesform.models.calibration.working_design import PooledColumns, WorkingDesign
from bayesform.models.calibration.working_likelihood import GaussianLikelihood, WorkingLikelihood

MAX_ITERATIONS = 60
MAX_VARIANCE_UPDATES = 15
MAX_HALVINGS = 20
ABSOLUTE_RIDGE, RELATIVE_RIDGE = 1e-10, 1e-13
VARIANCE_BOUNDS = (1e-4, 1e8)
VARIANCE_TOLERANCE = 0.4
PREDICTOR_TOLERANCE = 0.03
DECREMENT_TOLERANCE = 1e-7


class Mode(NamedTuple):
    """`information` is for the dense coefficients, with the sparse effects integrated out.

    Under separation the estimate is large along some direction, but its standard error is far larger.
    """

    coefficients: np.ndarray
    information: np.ndarray
    eta: np.ndarray


def estimate_mode(design: WorkingDesign, working: WorkingLikelihood) -> Mode | None:
    """None if the outcomes are completely separated, or the arithmetic overflows."""
    if not len(working.y):
        return None
    try:
        mode = _NewtonSolver(design, working).find_mode()
    except np.linalg.LinAlgError:
        return None
    is_finite = np.isfinite(mode.coefficients).all() and np.isfinite(mode.information).all()
    return mode if is_finite and not working.is_separated(mode.eta) else None


class _NewtonSolver:
    """`coefficients` holds the dense coefficients, then the sparse effects."""

    def __init__(self, design: WorkingDesign, working: WorkingLikelihood) -> None:
        self.design, self.working = design, working
        self.dense_count = design.matrix.shape[1]
        self.sparse = design.sparse_block.to_sparse() if design.sparse_block else None
        sparse_count = design.sparse_block.width if design.sparse_block else 0
        self.coefficients = np.zeros(self.dense_count + sparse_count)
        self.precisions = np.append(design.precisions, np.zeros(sparse_count)) + ABSOLUTE_RIDGE
        for columns in design.pooled:
            self.precisions[columns.span] = columns.prior_weight / columns.variance

    def find_mode(self) -> Mode:
        working, eta = self.working, self.design.offset
        is_quadratic, initial = isinstance(working, GaussianLikelihood), working.compute_initial_predictor()
        gradient, weights = working.compute_derivatives(initial)
        gradient = gradient + weights * (initial - eta)
        for iteration in range(MAX_ITERATIONS):
            step, decrement, information, variances = self._compute_step(gradient, weights)
            change = self.design.matrix @ step[: self.dense_count]
            if self.sparse is not None:
                change += self.sparse @ step[self.dense_count :]
            fraction = (
                self._search_line(eta, change, step, decrement) if iteration and not is_quadratic else 1
            )
            self.coefficients += fraction * step
            eta = eta + fraction * change
            is_stable = iteration >= MAX_VARIANCE_UPDATES or self._update_variances(eta, variances)
            is_small = decrement < DECREMENT_TOLERANCE or np.abs(change).max() < PREDICTOR_TOLERANCE
            if (is_stable and (is_quadratic or (iteration and is_small))) or not np.isfinite(decrement):
                break
            gradient, weights = working.compute_derivatives(eta)
        return Mode(self.coefficients[: self.dense_count], information, eta)

    def _compute_step(
        self, row_gradient: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
        """The step, the Newton decrement, the dense information, and every coefficient's variance."""
        matrix, count = self.design.matrix, self.dense_count
        weighted = matrix * weights[:, None]
        information = matrix.T @ weighted
        information.flat[:: count + 1] += RELATIVE_RIDGE * information.diagonal() + self.precisions[:count]
        gradient = -self.precisions * self.coefficients
        gradient[:count] += row_gradient @ matrix
        if self.sparse is None:
            covariance = np.linalg.inv(information)
            step = covariance @ gradient
            return step, float(step @ gradient), information, covariance.diagonal()
        # The sparse block's information is diagonal, so a Schur complement eliminates it.
        gradient[count:] += self.sparse.T @ row_gradient
        diagonal = self.sparse.power(2).T @ weights + self.precisions[count:]
        cross = self.sparse.T @ weighted
        slopes = cross / diagonal[:, None]
        information -= cross.T @ slopes
        covariance = np.linalg.inv(information)
        dense_step = covariance @ (gradient[:count] - gradient[count:] @ slopes)
        step = np.append(dense_step, gradient[count:] / diagonal - slopes @ dense_step)
        sparse_variances = 1 / diagonal + np.einsum("ij,ij->i", slopes @ covariance, slopes)
        return step, float(step @ gradient), information, np.append(covariance.diagonal(), sparse_variances)

    def _search_line(self, eta: np.ndarray, change: np.ndarray, step: np.ndarray, decrement: float) -> float:
        """Halve the step until it does not overshoot. A quasi-likelihood has a slope, but no handy value."""
        fraction = 1.0
        for _ in range(MAX_HALVINGS if np.abs(change).max() > 0.5 else 0):
            slope = self.working.compute_derivatives(eta + fraction * change)[0] @ change
            if slope - (self.precisions * (self.coefficients + fraction * step)) @ step >= -decrement / 2:
                break
            fraction /= 2
        return fraction

    def _update_variances(self, eta: np.ndarray, variances: np.ndarray) -> bool:
        """Update the dispersion and the pooled variances. Returns whether they all changed little."""
        ratios = [self._update_pooled(columns, variances) for columns in self.design.pooled]
        fixed_count = self.design.pooled[0].span.start if self.design.pooled else self.dense_count
        parameter_count = fixed_count + sum(columns.degrees_of_freedom for columns in self.design.pooled)
        # Two more, for the heavy tails of a posterior whose dispersion is uncertain.
        total = float(self.working.weights.sum())
        remaining = max(total - self.design.expansion * (parameter_count + 2), min(1.0, total / 2))
        ratios.append(self.working.update_dispersion(eta, remaining))
        return all(abs(log(ratio)) < VARIANCE_TOLERANCE for ratio in ratios)

    def _update_pooled(self, columns: PooledColumns, variances: np.ndarray) -> float:
        span, previous = columns.span, columns.variance
        columns.degrees_of_freedom = max(float((1 - self.precisions[span] * variances[span]).sum()), 1e-6)
        estimate = float(self.coefficients[span] @ self.coefficients[span]) / columns.degrees_of_freedom
        columns.variance = min(max(estimate, VARIANCE_BOUNDS[0]), VARIANCE_BOUNDS[1])
        self.precisions[span] = columns.prior_weight / columns.variance
        return columns.variance / previous
