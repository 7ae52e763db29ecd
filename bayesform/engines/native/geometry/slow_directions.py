"""A low-rank correction for the directions in which an approximate factor leaves the posterior far too wide.

Where players overlap in a few seasons each, a drift of the seasons that the players offset changes few rows.
So does a smooth shift of all paths in `rw(t, by=pair(a, b))`. A factor without those couplings takes such a
direction to be well determined.
"""

import numpy as np

from bayesform.engines.native.geometry.whitening import SlowDirections, Whitening, measure_roughness

TRIAL_STEPS, LANCZOS_STEPS = 12, 120
DIFFERENCE_STEP = 1e-2
# A direction with a curvature under SLOW_CURVATURE calls for the correction.
MIN_CURVATURE, SLOW_CURVATURE, MAX_CURVATURE = 1e-4, 0.35, 0.5
MAX_DIRECTIONS = 24
ROUGHNESS_POINTS = 6


def stretch_slow_directions(whitening: Whitening) -> Whitening:
    """With the smallest eigenvalues of the whitened latents' Hessian raised to 1, if that is more normal."""
    if not whitening.partition.omits_couplings or not (directions := _find_slow_directions(whitening)):
        return whitening
    stretched = whitening.apply_slow_directions(directions)
    before, after = (
        np.median(measure_roughness(each.program, ROUGHNESS_POINTS)) for each in (whitening, stretched)
    )
    return stretched if after < 1.05 * before else whitening


def _find_slow_directions(whitening: Whitening) -> SlowDirections | None:
    first, size = whitening.layout.hyperparameter_count, whitening.layout.latent_count
    position = np.zeros(first + size)
    gradient, step_count = whitening.program.run(position)[1], min(LANCZOS_STEPS, size)
    basis, products = np.zeros((step_count, size)), np.zeros((step_count, first + size))
    vector = np.random.default_rng(0).standard_normal(size)
    for count in range(1, step_count + 1):
        # Twice, since one pass of Gram-Schmidt loses orthogonality as the eigenvectors converge.
        for _ in range(2):
            vector = vector - basis[: count - 1] @ vector @ basis[: count - 1]
        basis[count - 1] = vector / np.linalg.norm(vector)
        position[first:] = DIFFERENCE_STEP * basis[count - 1]
        products[count - 1] = (gradient - whitening.program.run(position)[1]) / DIFFERENCE_STEP
        if not np.isfinite(vector := products[count - 1, first:]).all():
            return None
        if count in (TRIAL_STEPS, step_count):
            projected = basis[:count] @ products[:count, first:].T
            curvatures, vectors = np.linalg.eigh((projected + projected.T) / 2)
            if curvatures[0] > SLOW_CURVATURE:
                return None
    vectors = vectors[:, curvatures < MAX_CURVATURE][:, :MAX_DIRECTIONS]
    curvatures = np.maximum(np.abs(curvatures[: vectors.shape[1]]), MIN_CURVATURE)
    # A Newton step along each direction, and its change with each hyperparameter.
    slopes = np.vstack([basis @ gradient[first:], -products[:, :first].T]) @ vectors
    return SlowDirections(vectors.T @ basis, curvatures**-0.5 - 1, slopes / curvatures)
