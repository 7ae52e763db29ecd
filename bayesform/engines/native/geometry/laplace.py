"""The Laplace approximation at a mode: Newton steps for the latents and for the hyperparameters, in turns.

It only chooses the change of variables. A poor one costs time, never correctness.
"""

from dataclasses import dataclass

import numpy as np

from bayesform.engines.native.density.posterior import PosteriorDensity
from bayesform.engines.native.geometry.approximation import apply_curvature, count_coupled_directions
from bayesform.engines.native.geometry.averaging import AveragedProfile, draw_deviations, needs_averaging
from bayesform.engines.native.geometry.curvature import Curvature, CurvatureError, measure_curvature
from bayesform.engines.native.geometry.slow_directions import stretch_slow_directions
from bayesform.engines.native.geometry.warps import find_mode
from bayesform.engines.native.geometry.whitening import Whitening
from bayesform.utils.progress import Progress

ROUNDS = 12
NEWTON_STEPS = 60
CONVERGED_MOVE = 0.15
CONVERGED_GAIN = 0.01
FALLBACK_WARP_SCALE = 0.3
# In the rough nanoseconds of `Program.cost`.
COSTLY_GRADIENT = 300_000.0


@dataclass(frozen=True)
class Mode:
    """`log_mass` is the Laplace estimate of the posterior mass near it.

    `curvature` is None if that failed.
    """

    whitening: Whitening
    curvature: Curvature | None
    log_mass: float


def approximate_posterior(
    density: PosteriorDensity, progress: Progress, initial_point: np.ndarray | None = None
) -> Mode:
    """The mode uphill of `initial_point`, or the non-centered model if the search for one fails."""
    whitening = Whitening(density)
    uninformed = Curvature.from_initial_scales(density, whitening.partition)
    point = density.layout.initial_value if initial_point is None else initial_point
    with np.errstate(all="ignore"):
        try:
            curvature = _search(whitening, point, uninformed.basis, progress)
            if np.isfinite(log_mass := whitening.program.run(np.zeros(len(point)))[0]):
                # The program leaves out the constant Jacobian of the dense basis, which differs among modes.
                log_mass += np.linalg.slogdet(whitening.basis)[1]
                return Mode(stretch_slow_directions(whitening), curvature, log_mass)
        except CurvatureError, np.linalg.LinAlgError:
            pass
        whitening = Whitening(density)
        whitening.build(0)
        apply_curvature(whitening, uninformed)
    if whitening.warps:
        whitening.warps.set_linear(whitening.warps.intercepts, FALLBACK_WARP_SCALE)
    return Mode(whitening, None, -np.inf)


def _search(whitening: Whitening, point: np.ndarray, basis: np.ndarray, progress: Progress) -> Curvature:
    density, count = whitening.density, whitening.layout.hyperparameter_count
    # A kink is rounded over about as many residuals as there are latents, or over one prior scale.
    with density.smooth_kinks(min(0.5, 2 * np.sqrt(len(point) / density.row_count)), 1.0):
        curvature = measure_curvature(density, whitening.partition, point, basis)
        whitening.build(count_coupled_directions(whitening, curvature))
        for round_number in range(ROUNDS):
            progress.update("Finding the mode")
            curvature = _maximize_latents(whitening, curvature)
            if whitening.warps is None:
                return curvature
            profile = (
                AveragedProfile(whitening)
                if needs_averaging(whitening)
                else whitening.program.truncate(count)
            )
            move, covariance = find_mode(profile)
            is_exact = (
                round_number
                and density.is_quadratic
                and density.has_gaussian_prior
                and np.abs(move).max() < 1
            )
            if is_exact or np.abs(move).max() < CONVERGED_MOVE or round_number == ROUNDS - 1:
                break
            point = whitening.forward.run(np.append(move, np.zeros(len(point) - count)))[1]
            if not np.isfinite(density.program.run(point)[0]):
                point[count:] = curvature.point[count:]
            curvature = measure_curvature(density, whitening.partition, point, curvature.basis)
        assert whitening.warps is not None
        whitening.warps.fit(profile, move, covariance, is_costly=whitening.program.cost > COSTLY_GRADIENT)
    return curvature


def _maximize_latents(whitening: Whitening, curvature: Curvature) -> Curvature:
    """Newton's method with a line search. The change of variables is left centered on the result."""
    density, zeros = whitening.density, np.zeros(whitening.layout.size)
    deviations = zeros[None]

    def evaluate_point(point: np.ndarray) -> float:
        return float(density.program.run_batch(point + deviations)[0].mean())

    def measure_at(point: np.ndarray) -> Curvature:
        return measure_curvature(density, whitening.partition, point, curvature.basis, point + deviations)

    if needs_averaging(whitening):
        apply_curvature(whitening, curvature)
        deviations = draw_deviations(whitening, curvature.point)
        curvature = measure_at(curvature.point)
    value = evaluate_point(curvature.point)
    for _ in range(NEWTON_STEPS):
        apply_curvature(whitening, curvature)
        step = whitening.forward.run(zeros)[1] - curvature.point
        gain = step[whitening.layout.hyperparameter_count :] @ (
            curvature.likelihood_gradient + curvature.prior_gradient
        )
        if gain < CONVERGED_GAIN and curvature.is_well_scaled:
            return curvature
        for fraction in 0.5 ** np.arange(40):
            trial_value = evaluate_point(point := curvature.point + fraction * step)
            if trial_value >= value + 0.1 * fraction * gain or (
                gain < CONVERGED_GAIN and np.isfinite(trial_value)
            ):
                break
        else:
            return curvature
        value, curvature = trial_value, measure_at(point)
    apply_curvature(whitening, curvature)
    return curvature
