"""Model to draws: compile the log-density, whiten it at each mode, then sample it exactly."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from bayesform.engines.native.density.posterior import PosteriorDensity
from bayesform.engines.native.geometry.interpolation import interpolate_factors
from bayesform.engines.native.geometry.laplace import Mode
from bayesform.engines.native.geometry.marginalization import marginalize_levels
from bayesform.engines.native.geometry.modes import find_modes
from bayesform.engines.native.geometry.whitening import Whitening
from bayesform.engines.native.hamiltonian import sample_with_fixed_paths
from bayesform.engines.native.metropolis import sample_with_metropolis
from bayesform.engines.native.recentering import recenter_on_trial_run
from bayesform.engines.protocol import SampleStats, Settings, Trace
from bayesform.models.definition import ResolvedModel
from bayesform.utils.progress import Progress
from bayesform.utils.thread_pool import ThreadPool

# The largest error in the log-density at which the latents count as exactly normal given the hyperparameters.
MAX_COLLAPSE_ERROR = 1e-4
COLLAPSE_CHECKS = 6
BATCH_VALUES = 250_000


class NativeEngine:
    default_tune = 150
    default_target_accept = 0.8

    def __init__(self, model: ResolvedModel, progress: Progress) -> None:
        self.modes = [
            _choose_factorization(recenter_on_trial_run(mode, progress))
            for mode in find_modes(PosteriorDensity(model), progress)
        ]

    def sample(self, settings: Settings, progress: Progress) -> Trace:
        """The chains, or failing that the draws, are divided among the modes, so that R-hat compares them."""
        if len(self.modes) == 1:
            self.modes = [marginalize_levels(self.modes[0], progress, is_retry=settings.is_robust)]
        density = self.modes[0].whitening.density
        values = np.empty((settings.chains, settings.draws, density.parameter_program.vector_size))
        axis, all_stats = int(settings.chains < len(self.modes)), []
        parts = np.array_split(values, len(self.modes), axis)
        for number, (mode, out) in enumerate(zip(self.modes, parts, strict=True)):
            if out.size:
                mode_settings = replace(
                    settings, chains=len(out), draws=out.shape[1], seed=settings.seed + number
                )
                whitening, chains, stats = _sample_positions(mode.whitening, mode_settings, progress)
                _write_parameters(whitening, chains, mode_settings, out)
                all_stats.append(stats)
        stats = {name: np.concatenate([each[name] for each in all_stats], axis) for name in all_stats[0]}
        return Trace(density.split_parameters(values), stats)


def _choose_factorization(mode: Mode) -> Mode:
    """Latents that integrate out need no gradient, and only two factorizations for each draw."""
    exact = mode.whitening
    if mode.curvature is None:
        return mode
    is_collapsed = count_sampled_dimensions(exact) < exact.layout.size
    return replace(mode, whitening=interpolate_factors(exact, exact.forward.cost if is_collapsed else np.inf))


def count_sampled_dimensions(whitening: Whitening) -> int:
    """The hyperparameters alone if the latents are exactly normal given them, which integrates those out."""
    density, layout = whitening.density, whitening.layout
    count = layout.hyperparameter_count
    if not (count and density.is_quadratic and density.has_gaussian_prior) or whitening.exact:
        return layout.size
    positions = np.random.default_rng(0).standard_normal((COLLAPSE_CHECKS, layout.size))
    positions[:, :count] *= 1.5
    joint = whitening.program.run_batch(positions)[0] + (positions[:, count:] ** 2).sum(axis=1) / 2
    marginal = whitening.program.truncate(count).run_batch(positions[:, :count])[0]
    is_exact = np.isfinite(joint).all() and np.abs(joint - marginal).max() < MAX_COLLAPSE_ERROR
    return count if is_exact else layout.size


def _sample_positions(
    whitening: Whitening, settings: Settings, progress: Progress
) -> tuple[Whitening, Iterable[np.ndarray], SampleStats]:
    """The positions, and the map that they are under. An interpolation that samples poorly is given up."""
    size = count_sampled_dimensions(whitening)
    for sample in () if settings.is_robust else (sample_with_metropolis, sample_with_fixed_paths):
        if result := sample(whitening, size, settings, progress):
            return whitening, result[0], result[1]
    if whitening.exact:
        return _sample_positions(whitening.exact, settings, progress)
    from bayesform.engines.native.nuts import sample_with_nuts

    return whitening, *sample_with_nuts(whitening.program.truncate(size), settings, progress)


def _write_parameters(
    whitening: Whitening, chains: Iterable[np.ndarray], settings: Settings, out: np.ndarray
) -> None:
    """Latents that were integrated out are drawn here, from a stream for each batch."""
    density, size = whitening.density, whitening.layout.size
    step = max(BATCH_VALUES // (size + density.uniform_count), 1)

    def write_batch(task: tuple[int, int, np.ndarray]) -> None:
        chain, start, positions = task
        rng = np.random.Generator(np.random.SFC64([settings.seed, chain, start]))
        if (sampled := positions.shape[1]) < size:
            positions, sampled_positions = rng.standard_normal((len(positions), size)), positions
            positions[:, :sampled] = sampled_positions
        points = whitening.forward.run_batch(positions)[1]
        if density.uniform_count:
            points = np.hstack([points, rng.random((len(points), density.uniform_count))])
        density.parameter_program.run_batch(points, out[chain, start : start + step])

    def iterate_tasks() -> Iterator[tuple[int, int, np.ndarray]]:
        for chain, positions in enumerate(chains):
            yield from (
                (chain, start, positions[start : start + step]) for start in range(0, len(positions), step)
            )

    with ThreadPool(settings.cores) as pool:
        list(pool.map(write_batch, iterate_tasks()))
