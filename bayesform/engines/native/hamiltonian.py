"""Hamiltonian Monte Carlo with a path of fixed length. It takes about half the gradients of NUTS."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from bayesform.engines.native.geometry.whitening import Whitening, draw_initial_position
from bayesform.engines.native.sample_stats import build_sample_stats
from bayesform.engines.native.trajectories import LONG_REPEATS, TIMES, MarkovChain
from bayesform.engines.protocol import SampleStats, Settings
from bayesform.utils.progress import Progress
from bayesform.utils.thread_pool import ThreadPool

STAGE_COUNTS, INITIAL_STAGE_COUNT = (2, 3, 4, 5, 6, 8, 10, 12, 16, 20), 4
# The ends of the tuning windows, as fractions of `tune`. The first few only approach the posterior.
WINDOW_ENDS, EARLY_WINDOWS = np.array([0.04, 0.08, 0.14, 0.24, 0.4, 0.66, 1.0]), 3
MIN_TUNE = 50
BURN_IN_TOLERANCE = 20.0
# A rejection repeats every parameter, so R-hat needs fewer of them than the effective sample size would.
# One stage fewer rejects about AMPLE_RATIO times as often.
MAX_REJECTION, AMPLE_RATIO = 0.13, 5.0
# Lag-1 autocorrelations, and the fractions of long paths that they call for.
LONG_FRACTIONS, MAX_AUTOCORRELATION = ((0.25, 0.6), (0.0, 1.0)), 0.88
LONG_TAIL_SD, LONG_TAIL_FRACTION = 1.25, 0.4
MAX_STRETCH = 1.6
DIVERGENT_ERROR = 1000.0
BATCH_NANOSECONDS = 2e8


def _compute_acceptance(errors: np.ndarray) -> np.ndarray:
    return np.exp(-np.maximum(errors, 0.0))


def _compute_autocorrelations(draws: np.ndarray) -> np.ndarray:
    """At lag 1, for each element of chains x draws x elements."""
    jumps = np.mean(np.diff(draws, axis=1) ** 2, axis=(0, 1))
    return 1 - jumps / (2 * draws.var(axis=(0, 1)) + 1e-300)


class HamiltonianSampler:
    """The chains share their tuning between windows, so the draws do not depend on the number of cores."""

    def __init__(
        self,
        whitening: Whitening,
        size: int,
        settings: Settings,
        progress: Progress,
        pool: ThreadPool,
    ) -> None:
        self.whitening, self.settings, self.progress, self.pool = whitening, settings, progress, pool
        self.program = whitening.program.truncate(size)
        self.center, self.scale = np.zeros(size), np.ones(size)
        self.stage_count, self.long_fraction, self._finished_count = INITIAL_STAGE_COUNT, 0.0, 0
        self.chains = [
            MarkovChain(self.program, draw_initial_position(self.program, rng), self.center, self.scale, rng)
            for rng in np.random.Generator(np.random.SFC64(settings.seed)).spawn(settings.chains)
        ]

    @property
    def step_count(self) -> float:
        """The mean number of gradients in a first trajectory."""
        return self.stage_count * (1 + self.long_fraction * (LONG_REPEATS - 1))

    def _advance(self, count: int, tolerance: float = 0.0) -> tuple[list[np.ndarray], np.ndarray]:
        """Each chain's positions, then `MarkovChain.advance`'s three results as chains x draws."""
        settings = self.settings
        positions = [np.empty((count, len(self.center))) for _ in self.chains]
        results = np.empty((3, len(self.chains), count))

        def advance_chain(rows: slice, index: int) -> None:
            results[:, index, rows] = self.chains[index].advance(
                positions[index][rows], self.stage_count, self.long_fraction, tolerance
            )

        step = max(int(BATCH_NANOSECONDS / (self.program.cost * self.step_count)), 1)
        for rows in (slice(start, start + step) for start in range(0, count, step)):
            list(self.pool.map(partial(advance_chain, rows), range(settings.chains)))
            self._finished_count += results[0, :, rows].size
            total = settings.chains * (settings.tune + settings.draws)
            self.progress.update("Sampling", self._finished_count, total)
        return positions, results

    def run_tuning(self) -> bool:
        """Adapt the stage count, the hyperparameters' normal and the share of long paths.

        Returns whether they suffice.
        """
        max_rejection = min(MAX_REJECTION, 1 - self.settings.target_accept)
        # No number of stages removes the rejections at a jump in the density.
        max_rejection += self.whitening.jump_probability
        index, min_index = STAGE_COUNTS.index(self.stage_count), 0
        lengths = np.diff(np.rint(WINDOW_ENDS * self.settings.tune).astype(int), prepend=0).tolist()
        for number, length in enumerate(lengths):
            positions, (_, errors, last_errors) = self._advance(length, 0.0 if number else BURN_IN_TOLERANCE)
            # At equilibrium, this equals the mean rejection probability; away from it, it is not optimistic.
            rejection, is_last = np.tanh(np.abs(errors) / 2).mean(), number == len(lengths) - 1
            if rejection > max_rejection:
                index += 2 if rejection > 0.5 else 1
                min_index = index if number >= EARLY_WINDOWS else 0
            elif rejection < max_rejection / AMPLE_RATIO and not is_last:
                index = max(index - 1, min_index)
            if index >= len(STAGE_COUNTS):
                return False
            self.stage_count = STAGE_COUNTS[index]
            if not is_last:
                count = self.whitening.layout.hyperparameter_count
                self._adapt_hyperparameters(np.stack([each[:, :count] for each in positions]))
        forward = self.whitening.forward.select_inputs(len(self.center))
        points = np.stack(list(self.pool.map(lambda each: forward.run_batch(each)[1], positions)))
        autocorrelation = _compute_autocorrelations(points).max()
        layout = self.whitening.layout
        # Among a few coordinates, a wide spread is a long tail and not chance.
        leading = np.stack(
            [each[:, : layout.hyperparameter_count + layout.dense_count] for each in positions]
        )
        has_long_tail = (leading.std(axis=(0, 1)) > LONG_TAIL_SD).any()
        self.long_fraction = max(
            float(np.interp(autocorrelation, *LONG_FRACTIONS)), has_long_tail * LONG_TAIL_FRACTION
        )
        return bool(last_errors.max() < DIVERGENT_ERROR and autocorrelation < MAX_AUTOCORRELATION)

    def _adapt_hyperparameters(self, draws: np.ndarray) -> None:
        """Where effects are far from normal, the Laplace approximation shifts their scale and slows it."""
        count, standard_error = draws.shape[2], (draws.shape[0] * draws.shape[1]) ** -0.5
        shifts = draws.mean(axis=(0, 1)) - self.center[:count]
        self.center[:count] += np.where(np.abs(shifts) > 3 * standard_error, shifts, 0.0)
        # Without latents, what is slow is a tail, where a wider normal would overshoot.
        if standard_error < 0.15 and count < len(self.center):
            angles = np.arccos(np.clip(_compute_autocorrelations(draws) - 2 * standard_error, 0.0, 1.0))
            self.scale[:count] *= np.pi / 2 / np.maximum(angles, np.pi / 2 / MAX_STRETCH)

    def sample(self) -> tuple[Iterator[np.ndarray], SampleStats]:
        """Each chain's positions are freed as they are read."""
        positions, (energies, errors, last_errors) = self._advance(self.settings.draws)
        stats = build_sample_stats(
            energies, _compute_acceptance(errors), round(self.step_count), np.mean(TIMES) / self.stage_count
        )
        return (positions.pop(0) for _ in self.chains), stats | {"diverging": last_errors >= DIVERGENT_ERROR}


def sample_with_fixed_paths(
    whitening: Whitening, size: int, settings: Settings, progress: Progress
) -> tuple[Iterator[np.ndarray], SampleStats] | None:
    """Each chain's positions, or None if tuning is too short, or shows that the posterior needs NUTS."""
    if settings.tune < MIN_TUNE:
        return None
    with ThreadPool(settings.cores) as pool:
        sampler = HamiltonianSampler(whitening, size, settings, progress, pool)
        return sampler.sample() if sampler.run_tuning() else None
