"""Choosing whether a sparse factor is computed at every gradient, or interpolated in the hyperparameters.

Many latents pin their hyperparameters down, so the factor varies little, and factorizing is what costs most.
"""

import numpy as np

from bayesform.engines.native.geometry.interpolant import list_monomials
from bayesform.engines.native.geometry.whitening import Whitening

# In the rough nanoseconds of `Program.cost`.
MIN_COST = 200_000.0
MAX_COST_FRACTION, MAX_HYPERPARAMETERS = 0.8, 12
# Each in turn is the smallest monomial, times the root of the number of latents.
MONOMIAL_THRESHOLDS = (6.0, 0.6)
# The sds at which the interpolation is checked. If it passes all, it reaches this far on the unconstrained
# scale.
REACHES, MIN_DISTANCE = (1.1, 1.5, 1.9, 2.3, 2.8, 3.5), 0.15
# The largest distance between the two maps' gradients, and the most draws that may lie beyond the reach.
MAX_GRADIENT_ERROR, MAX_JUMP_PROBABILITY = 5.0, 0.12


def _find_reaches(
    exact: Whitening, interpolated: Whitening, directions: np.ndarray, sds: np.ndarray
) -> np.ndarray:
    """How far along each of `directions` the interpolation is accurate, or 0."""
    reaches, normals = np.zeros(len(directions)), np.random.default_rng(0).standard_normal(exact.layout.size)
    pending = np.arange(len(directions))
    # Outward, since an interpolated pivot may pass through zero and look sound again beyond.
    for reach in REACHES:
        positions = np.tile(normals, (len(pending), 1))
        positions[:, : directions.shape[1]] = directions[pending] * reach
        errors = interpolated.program.run_batch(positions)[1] - exact.program.run_batch(positions)[1]
        pending = pending[np.linalg.norm(errors, axis=1) < MAX_GRADIENT_ERROR]
        reaches[pending] = reach
    reaches[pending] = np.maximum(reaches[pending], MIN_DISTANCE / sds[pending])
    return reaches


def interpolate_factors(exact: Whitening, max_cost: float) -> Whitening:
    """The cheapest accurate interpolation, if a gradient then costs under `max_cost`, or else `exact`."""
    best, max_cost = exact, min(max_cost, MAX_COST_FRACTION * exact.program.cost)
    is_costly = max_cost > MIN_COST and exact.density.program.cost < max_cost
    if not (is_costly and exact.warps and exact.warps.count <= MAX_HYPERPARAMETERS):
        return exact
    # Each hyperparameter's normal score, upward and downward.
    sds, directions = exact.warps.compute_sds(), np.vstack([exact.warps.mixing.T, -exact.warps.mixing.T])
    candidates = (list_monomials(sds, each / exact.layout.latent_count**0.5) for each in MONOMIAL_THRESHOLDS)
    for monomials in {len(monomials): monomials for monomials in candidates}.values():
        whitening, interpolant = exact.interpolate(monomials)
        if whitening.program.cost > max_cost:
            break
        with np.errstate(all="ignore"):
            interpolant.fit()
            reaches = _find_reaches(exact, whitening, directions, np.tile(sds, 2))
            limits = directions / reaches[:, None]
            scores = np.random.default_rng(0).standard_normal((2000, len(sds))) @ limits.T
        whitening.jump_probability = 1 - np.mean(np.linalg.norm(np.maximum(scores, 0), axis=1) <= 1)
        cost = whitening.program.cost + whitening.jump_probability * exact.program.cost
        if whitening.jump_probability < MAX_JUMP_PROBABILITY and cost < max_cost:
            # Each value of the hyperparameters has a valid map of the latents, so a jump between the two maps
            # leaves the posterior exact.
            whitening.forward = whitening.forward.restrict_domain(limits, exact.forward)
            whitening.program = whitening.program.restrict_domain(limits, exact.program)
            best, max_cost = whitening, cost
    return best
