"""What random walks and autoregressions share: a Markov process, and its draws at new times."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from bayesform.distributions.prior import Prior
from bayesform.terms.base import LevelSampler, PriorContext, Term
from bayesform.terms.parameter_builder import ParameterBuilder, Role
from bayesform.terms.structure import Array, ArrayNamespace, PriorStructure, SparsePrecision, Values
from bayesform.terms.timeline import NewStates, Timeline


@dataclass(frozen=True)
class MarkovPrecision(SparsePrecision):
    """One innovation for each state: slot 0 is that state, and the other slots are earlier ones."""

    term: TemporalTerm

    @property
    def members(self) -> tuple[str, ...]:
        return (self.term.name,)

    @property
    def indices(self) -> np.ndarray:
        return self.term.index.find_previous_states(self.term.order)

    def compute_root(self, values: Values, xp: ArrayNamespace = np) -> tuple[Array, Array]:
        return self.term.compute_root(values, xp)

    def sample(self, values: Values, shape: tuple[int, ...], rng: np.random.Generator) -> list[np.ndarray]:
        weights, indices = self.compute_root(values)[0][:, None], self.indices
        innovations = rng.standard_normal((shape[0], int(np.prod(shape[1:])), len(indices)))
        states = np.zeros_like(innovations)
        for index, slots in enumerate(indices):
            expected = (weights[..., index, 1:] * states[..., slots[1:]]).sum(axis=-1)
            states[..., index] = (innovations[..., index] - expected) / weights[..., index, 0]
        return [states.reshape(*shape, -1)]


@dataclass(frozen=True)
class TemporalTerm(Term):
    """A Gaussian Markov process on `index`, with the scale `{name}_sigma`.

    A *state vector* is samples x outputs x `order` x 1: the value, then for order 2 the slope.
    """

    label_arguments = (1, "by")

    index: Timeline = field(kw_only=True)
    order: int = field(default=1, kw_only=True)

    @abstractmethod
    def compute_root(self, values: Values, xp: ArrayNamespace) -> tuple[Array, Array]:
        """As `SparsePrecision.compute_root`, for the slots of `MarkovPrecision`."""

    @abstractmethod
    def compute_transition(self, values: Values, gap: float) -> tuple[np.ndarray, np.ndarray]:
        """The state vector's transition matrix over `gap`, and its noise covariance over sigma squared."""

    @abstractmethod
    def compute_start_scales(self, values: Values) -> np.ndarray:
        """Samples x `order`: the sds of a path's first state vector."""

    def sample_state(
        self, values: Values, path: np.ndarray, times: np.ndarray, index: int, rng: np.random.Generator
    ) -> np.ndarray:
        """The state vector at `times[index]`, given `path` (samples x outputs x times)."""
        return path[..., index, None, None]

    def round_times(self, times: np.ndarray, origin: float | np.ndarray) -> np.ndarray:
        """The nearest times at which the process is defined, on a path that has a state at `origin`."""
        return times

    def declare_states(self, context: PriorContext, prior: Prior) -> ParameterBuilder:
        axes = context.output_axes + self.axes
        return ParameterBuilder.from_priors(self.name, Role.WEIGHTS, axes, [prior], 0.0, context.scale)

    def get_prior_structures(self) -> dict[str, PriorStructure]:
        return {self.name: MarkovPrecision(self)}

    def sample_interval(self, path: PathSampler, index: int, new_times: list[float]) -> list[np.ndarray]:
        """Samples x outputs at `new_times`, which lie between `path.times[index - 1]` and the next time."""
        return [state[..., 0, 0] for state in path.sample_state_vectors(index, new_times)]

    def sample_new_states(
        self,
        states: NewStates,
        levels: Sequence[str],
        sampler: LevelSampler,
        values: Values,
        nu: np.ndarray | None = None,
    ) -> Iterator[np.ndarray]:
        """Samples x outputs for each of `states`, jointly given the fitted ones in `values`.

        `levels` has unseen ones too. With `nu`, the innovations are Student t.
        """
        fitted = values[self.name]
        fitted = fitted.reshape(len(fitted), -1, fitted.shape[-1])
        codes, times = self.index.states
        for code in np.unique(states.level_codes).tolist():
            known = slice(*np.searchsorted(codes, [code, code + 1]))
            new_times = states.times[slice(*np.searchsorted(states.level_codes, [code, code + 1]))]
            new_times = self.round_times(new_times, np.append(times[known], new_times)[0])
            path = PathSampler(self, sampler, values, nu, levels[code], fitted[..., known], times[known])
            for index, group in groupby(new_times.tolist(), key=path.times.searchsorted):
                yield from self.sample_interval(path, int(index), list(group))


@dataclass(frozen=True)
class PathSampler:
    """Draws for one level, whose `fitted` values are at `times`. Both are empty for an unseen level."""

    term: TemporalTerm
    sampler: LevelSampler
    values: Values
    nu: np.ndarray | None
    level: str
    fitted: np.ndarray
    times: np.ndarray

    def create_generator(self, index: int) -> np.random.Generator:
        return self.sampler.create_generator(f"{self.term.name} interval {index}", self.level)

    def sample_noise(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """The first axis is the samples'."""
        if self.nu is None:
            return rng.standard_normal(shape)
        return rng.standard_t(np.expand_dims(self.nu, tuple(range(1, len(shape)))), shape)

    def sample_state_vectors(self, index: int, new_times: list[float]) -> list[np.ndarray]:
        term, rng = self.term, self.create_generator(index)
        if not len(self.times):
            scales = term.compute_start_scales(self.values)[:, None, :, None]
            start = scales * self.sample_noise((*self.fitted.shape[:2], term.order, 1), rng)
            return [start, *self._sample_forward(start, new_times[0], new_times[1:], rng)]
        if index == 0:
            # The processes are reversible, with the sign of the slope changed.
            start = self._sample_fitted_state(0) * np.array([[1.0], [-1.0]])[: term.order]
            reversed_times = [-time for time in reversed(new_times)]
            return list(self._sample_forward(start, -self.times[0], reversed_times, rng))[::-1]
        end = (self._sample_fitted_state(index), self.times[index]) if index < len(self.times) else None
        start = self._sample_fitted_state(index - 1)
        return list(self._sample_forward(start, self.times[index - 1], new_times, rng, end))

    def _sample_fitted_state(self, index: int) -> np.ndarray:
        rng = self.sampler.create_generator(f"{self.term.name} state {index}", self.level)
        return self.term.sample_state(self.values, self.fitted, self.times, index, rng)

    def _sample_forward(
        self,
        state: np.ndarray,
        time: float,
        new_times: list[float],
        rng: np.random.Generator,
        end: tuple[np.ndarray, float] | None = None,
    ) -> Iterator[np.ndarray]:
        """Each step is conditioned on `end`, a later state vector and its time, by a Kalman update."""
        term, values = self.term, self.values
        sigma = values[f"{term.name}_sigma"][:, None, None, None]
        for new_time in new_times:
            transition, covariance = term.compute_transition(values, new_time - time)
            state = transition @ state + sigma * (
                np.linalg.cholesky(covariance) @ self.sample_noise(state.shape, rng)
            )
            if end is not None:
                # Correcting an unconditional draw avoids a difference of nearly equal covariances.
                onward, onward_covariance = term.compute_transition(values, end[1] - new_time)
                noise = np.linalg.cholesky(onward_covariance) @ self.sample_noise(state.shape, rng)
                simulated = onward @ state + sigma * noise
                total = onward @ covariance @ onward.mT + onward_covariance
                state = state + np.linalg.solve(total, onward @ covariance).mT @ (end[0] - simulated)
            time = new_time
            yield state
