"""Moving the change of variables from a joint mode that lies far from the posterior's mass.

That happens where latents multiply each other, as abilities and discriminations do.
"""

from dataclasses import replace

import numpy as np

from bayesform.engines.native.geometry.approximation import apply_curvature, count_coupled_directions
from bayesform.engines.native.geometry.curvature import Curvature, CurvatureError, measure_curvature
from bayesform.engines.native.geometry.laplace import Mode
from bayesform.engines.native.geometry.warps import find_mode
from bayesform.engines.native.geometry.whitening import Whitening, measure_roughness
from bayesform.engines.protocol import Settings
from bayesform.utils.progress import Progress

# The error in each coordinate of a standard normal's gradient, past which a trial run is worth its cost.
MAX_ROUGHNESS = 1.0
ROUNDS, CURVATURE_POINTS = 3, 12
TRIAL_RUN = Settings(draws=60, tune=80, chains=1, cores=1, seed=0, target_accept=0.8, is_robust=True)
TRIAL_DEPTH = 6


def _estimate_roughness(mode: Mode) -> float:
    program = mode.whitening.program
    roughness = np.nan_to_num(measure_roughness(program, 7), nan=np.inf)
    return float(np.median(roughness) / np.sqrt(program.input_size))


def recenter_on_trial_run(mode: Mode, progress: Progress) -> Mode:
    """`mode`, or the change of variables from the mean and curvature of short runs, if that is better."""
    roughness = _estimate_roughness(mode)
    for _ in range(ROUNDS):
        if roughness < MAX_ROUGHNESS or mode.curvature is None:
            break
        from bayesform.engines.native.nuts import sample_with_nuts

        [positions], _ = sample_with_nuts(mode.whitening.program, TRIAL_RUN, progress, maxdepth=TRIAL_DEPTH)
        try:
            with np.errstate(all="ignore"):
                moved = _center_on_points(
                    mode, mode.curvature, mode.whitening.forward.run_batch(positions)[1]
                )
        except CurvatureError, np.linalg.LinAlgError:
            break
        if not (new_roughness := _estimate_roughness(moved)) < roughness:
            break
        mode, roughness = moved, new_roughness
    return mode


def _center_on_points(mode: Mode, curvature: Curvature, points: np.ndarray) -> Mode:
    whitening, mean = Whitening(mode.whitening.density), points.mean(axis=0)
    for _ in range(2):
        curvature = measure_curvature(
            whitening.density,
            whitening.partition,
            mean,
            curvature.basis,
            points[:: len(points) // CURVATURE_POINTS],
        )
    # The posterior's mean gradient is zero.
    curvature = replace(curvature, likelihood_gradient=-curvature.prior_gradient)
    whitening.build(count_coupled_directions(whitening, curvature))
    apply_curvature(whitening, curvature)
    if whitening.warps:
        profile = whitening.program.truncate(whitening.warps.count)
        whitening.warps.fit(profile, *find_mode(profile))
    return Mode(whitening, curvature, mode.log_mass)
