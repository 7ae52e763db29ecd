"""Independence Metropolis on a whitened log-density that is nearly a standard normal.

It is exact, and takes one density and no gradient for each draw. The proposals do not depend on each other,
so many are scored on each part of the data while that part is in the cache.
"""

import numpy as np
from scipy import special

from bayesform.engines.native.geometry.whitening import Whitening
from bayesform.engines.native.proposals import FittedProposal, Proposal, StandardProposal
from bayesform.engines.native.sample_stats import build_sample_stats
from bayesform.engines.protocol import SampleStats, Settings
from bayesform.utils.progress import Progress
from bayesform.utils.thread_pool import ThreadPool

# Hyperparameters alone are the less normal, and the cheaper to propose.
HEAVY_FRACTION, COLLAPSED_HEAVY_FRACTION = 0.02, 0.2
TRIAL_COUNT = 48
# In the rough nanoseconds of `Program.cost`.
CHEAP_GRADIENT, EXPENSIVE_GRADIENT = 4_000.0, 50_000.0
MAX_REPEATED_FRACTION, MAX_THINNING = 0.08, 3
MIN_ACCEPTANCE = 0.5
# No proposal may have this many times the mean weight: a chain would stay there for as many steps.
MAX_RELATIVE_WEIGHT = 25.0
WARMUP = 20
# A few cheap hyperparameters get a fitted proposal, if the sd of their log weights is above this.
MAX_UNFITTED_SD, MAX_FITTED_SIZE, MAX_FITTED_COST = 0.45, 8, 100_000.0
FITTING_ROUNDS, FITTING_DRAWS = 3, 1500
MIN_BATCH, BATCH_NANOSECONDS = 128, 4e6
CACHE_BYTES = 500_000


def _compute_log_densities(whitening: Whitening, positions: np.ndarray) -> np.ndarray:
    """`positions` may hold the hyperparameters alone, which leaves the latents at their conditional mean."""
    log_jacobians, points = whitening.forward.select_inputs(positions.shape[1]).run_batch(positions)
    program = whitening.density.value_program
    segment_count = min(program.data_bytes // CACHE_BYTES, int(program.cost / (200 + 20 * points.shape[1])))
    if segment_count < 2:
        return log_jacobians + program.run_batch(points)[0]
    base = program.select_segment(-1, 1).run_batch(points)[0]
    with np.errstate(invalid="ignore"):
        parts = (
            program.select_segment(i, segment_count).run_batch(points)[0] - base for i in range(segment_count)
        )
        return np.nan_to_num(sum(parts, log_jacobians + base), nan=-np.inf, neginf=-np.inf)


def _choose_thinning(whitening: Whitening, size: int, sd_limit: float) -> int:
    """The number of steps for each draw, or 0 if another method would be quicker."""
    cost, is_collapsed = whitening.program.cost, size < whitening.layout.size
    # Hamiltonian paths are antithetic, except in very few dimensions, and pay for that with several
    # gradients a draw.
    max_sd = (
        0.8
        if is_collapsed
        else 0.4
        if cost > EXPENSIVE_GRADIENT
        else 0.3 * (cost > CHEAP_GRADIENT or size < 3)
    )
    rng, max_sd = np.random.default_rng(0), min(max_sd, sd_limit)
    # The first few settle most cases at a fraction of the cost.
    for count, tolerance in ((6, 3.0), (TRIAL_COUNT, 1.0)):
        positions = rng.standard_normal((count, size))
        log_weights = (
            _compute_log_densities(whitening, positions) + (positions**2).sum(axis=1) / 2
            if max_sd
            else np.inf
        )
        if not (np.isfinite(log_weights).all() and (sd := np.std(log_weights)) < tolerance * max_sd):
            return 0
    rejection = 1 - (1 - HEAVY_FRACTION) * 2 * special.ndtr(-sd / np.sqrt(2))
    affordable = EXPENSIVE_GRADIENT / cost * (2 if is_collapsed else 0.2)
    return int(
        np.clip(min(np.ceil(np.log(MAX_REPEATED_FRACTION) / np.log(rejection)), affordable), 1, MAX_THINNING)
    )


def _score_proposals(
    whitening: Whitening, positions: np.ndarray, cores: int, progress: Progress
) -> np.ndarray:
    step = max(MIN_BATCH, int(BATCH_NANOSECONDS / whitening.program.cost))
    batches, parts = np.split(positions, range(step, len(positions), step)), []
    with ThreadPool(cores) as pool:
        for part in pool.map(lambda batch: _compute_log_densities(whitening, batch), batches):
            parts.append(part)
            progress.update("Sampling", len(parts), len(batches))
    return np.concatenate(parts)


def sample_with_metropolis(
    whitening: Whitening, size: int, settings: Settings, progress: Progress
) -> tuple[np.ndarray, SampleStats] | None:
    """Chains x draws x `size` positions, or None if the weights show that no proposal is good enough."""
    rng, is_collapsed = np.random.default_rng(settings.seed), size < whitening.layout.size
    proposal: Proposal = StandardProposal(size, COLLAPSED_HEAVY_FRACTION if is_collapsed else HEAVY_FRACTION)
    can_fit = is_collapsed and size <= MAX_FITTED_SIZE and whitening.program.cost < MAX_FITTED_COST
    thinning = _choose_thinning(whitening, size, MAX_UNFITTED_SD if can_fit else np.inf)
    if thinning and (result := _run_metropolis(whitening, proposal, thinning, settings, rng, progress)):
        return result
    for round_number in range(FITTING_ROUNDS * can_fit):
        positions = proposal.draw_positions(rng, FITTING_DRAWS)
        log_weights = _score_proposals(whitening, positions, settings.cores, progress)
        log_weights -= proposal.compute_log_density(positions)
        if not np.isfinite(log_weights.max()):
            break
        proposal = FittedProposal.from_weighted_draws(proposal, positions, log_weights, rng)
        if round_number and (
            result := _run_metropolis(whitening, proposal, MAX_THINNING, settings, rng, progress)
        ):
            return result
    return None


def _run_metropolis(
    whitening: Whitening,
    proposal: Proposal,
    thinning: int,
    settings: Settings,
    rng: np.random.Generator,
    progress: Progress,
) -> tuple[np.ndarray, SampleStats] | None:
    shape = settings.chains, WARMUP + thinning * settings.draws
    positions = proposal.draw_positions(rng, shape[0] * shape[1])
    log_densities = _score_proposals(whitening, positions, settings.cores, progress)
    log_proposals = proposal.compute_log_density(positions)
    log_weights = log_densities - log_proposals
    states = _run_chains(log_weights.reshape(shape), rng.standard_exponential(shape))
    proposed = np.arange(len(positions)).reshape(shape)[:, WARMUP::thinning]
    previous, states = states[:, WARMUP - 1 : -1 : thinning], states[:, WARMUP::thinning]
    acceptance = np.exp(np.minimum(log_weights[proposed] - log_weights[previous], 0.0))
    relative_weight = 1 / np.exp(log_weights - log_weights.max()).mean()
    if not (acceptance.mean() >= MIN_ACCEPTANCE and relative_weight <= MAX_RELATIVE_WEIGHT * thinning**0.5):
        return None
    # A step swaps the position with a fresh momentum, as a quarter turn of the normal's Hamiltonian flow
    # does.
    momenta = np.where(states == proposed, previous, proposed)
    energies = -log_densities[states] - log_proposals[momenta]
    # In place, since most draws are their own proposals, and a copy of many latents is slow.
    positions[proposed[states != proposed]] = positions[states[states != proposed]]
    chains = positions.reshape(*shape, -1)[:, WARMUP::thinning]
    return chains, build_sample_stats(energies, acceptance, thinning, np.pi / 2)


def _run_chains(log_weights: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """The flat index of the proposal that each chain holds after each step."""
    states = []
    for chain, (weights, margins) in enumerate(zip(log_weights.tolist(), thresholds.tolist(), strict=True)):
        state, current = 0, -np.inf
        for step, (weight, margin) in enumerate(zip(weights, margins, strict=True)):
            if weight + margin >= current:
                state, current = chain * len(weights) + step, weight
            states.append(state)
    return np.reshape(states, log_weights.shape)
