"""What autocorrelated residuals add to a prediction.

A row at a fitted time is predicted from the fitted residuals before it, so the training rows' densities
multiply to the likelihood. A row at any other time is predicted from all of them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bayesform.prediction.population import Population
from bayesform.terms.autoregression import AutoregressionTerm
from bayesform.terms.context import EvaluationContext
from bayesform.terms.timeline import NewStates
from bayesform.utils import limits

SAME_TIME_TOLERANCE = 1e-6
MAX_CACHED_REGRESSIONS = 8


@dataclass(frozen=True)
class SeriesRows:
    """Rows on the series of `term`. Unseen levels follow the fitted ones, and times are on the grid."""

    term: AutoregressionTerm
    levels: list[str]
    level_codes: np.ndarray
    times: np.ndarray
    _regressions: dict[bytes, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)

    @classmethod
    def from_rows(
        cls, term: AutoregressionTerm, rows: EvaluationContext, population: Population
    ) -> SeriesRows:
        timeline, grouping = term.index, term.index.grouping
        block, states = timeline.locate_states(rows)
        levels = list(grouping.labels) if grouping else [""]
        if grouping and states.level_codes.max(initial=0) >= len(levels):
            population.check_unseen_levels(grouping.name, grouping.labels, rows.unseen[grouping.name])
            levels += rows.unseen[grouping.name]
        all_codes, all_times = (np.append(*pair) for pair in zip(timeline.states, states, strict=True))
        codes, times = all_codes[block.codes[:, 0]], all_times[block.codes[:, 0]]
        distinct, first = np.unique(all_codes, return_index=True)
        return cls(
            term, levels, codes, term.round_times(times, all_times[first][distinct.searchsorted(codes)])
        )

    @cached_property
    def _location(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the first fitted state at or after it, and whether that has its level and time."""
        fitted, tolerance = self.term.index.states, SAME_TIME_TOLERANCE * (self.term.grid_step or 0.0)
        # Complex numbers sort by their real part, then by their imaginary part.
        keys = self.level_codes + 1j * (self.times - tolerance)
        following = np.searchsorted(fitted.level_codes + 1j * fitted.times, keys)
        is_same_level = np.append(fitted.level_codes, -1)[following] == self.level_codes
        return following, is_same_level & (np.append(fitted.times, 0)[following] <= self.times + tolerance)

    @property
    def states(self) -> np.ndarray:
        """Each row's fitted state, where it `is_fitted`."""
        return self._location[0]

    @property
    def is_fitted(self) -> np.ndarray:
        return self._location[1]

    @cached_property
    def neighbors(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows x slots: the fitted states that a row depends on, and their distance in steps (0: none)."""
        term, fitted, (following, is_fitted) = self.term, self.term.index.states, self._location
        offsets = np.arange(-term.order, 0 if is_fitted.all() else term.order)
        candidates = following[:, None] + offsets
        states = np.clip(candidates, 0, term.width - 1)
        is_used = (states == candidates) & (fitted.level_codes[states] == self.level_codes[:, None])
        is_used &= (offsets < 0) | ~is_fitted[:, None]
        return states, np.where(is_used, term.count_steps(fitted.times[states] - self.times[:, None]), 0.0)

    def compute_conditional(
        self,
        chunk: slice | np.ndarray,
        values: dict[str, np.ndarray],
        compute_residuals: Callable[[np.ndarray], np.ndarray],
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows x samples: the residual's conditional mean, and its scale over sigma.

        `compute_residuals` gives those of some fitted states, as states x samples.
        """
        states, steps = (array[chunk] for array in self.neighbors)
        patterns, codes = np.unique(steps, axis=0, return_inverse=True)
        if (regression := self._regressions.get(patterns.tobytes())) is None:
            regression = _regress_on_neighbors(self.term, values, patterns)
            if len(self._regressions) < MAX_CACHED_REGRESSIONS:
                self._regressions[patterns.tobytes()] = regression
        weights, scales = regression
        mean = np.zeros((len(steps), scales.shape[1]))
        if (is_used := steps != 0).any():
            residuals = compute_residuals(used := np.unique(states[is_used]))
            for slot in np.flatnonzero(is_used.any(axis=0)):
                indices = np.minimum(used.searchsorted(states[:, slot]), len(used) - 1)
                mean += weights[codes, slot] * residuals[indices]
        return mean, scales[codes]

    def sample_deviations(self, population: Population) -> tuple[np.ndarray, np.ndarray]:
        """Joint draws of the residuals about their conditional means, over sigma, as states x samples.

        Also each row's index among those states, or -1 if it is predicted one step ahead.
        """
        term, samples, count = self.term, population.values, population.posterior.sample_count
        uses_residuals = population.posterior.uses_residuals
        is_new = ~(self.is_fitted & uses_residuals)
        # Without the fitted residuals, every series is a new one.
        shift = 0 if uses_residuals else len(self.levels)
        keys, inverse = np.unique((self.level_codes + shift + 1j * self.times)[is_new], return_inverse=True)
        limits.check_memory(len(keys) * count, f"The draws of {term.name}", "Predict fewer times at once.")
        # A conditional covariance does not depend on the values conditioned on, so zeros stand for them.
        values = {
            term.name: np.broadcast_to(0.0, (count, term.width)),
            f"{term.name}_sigma": np.ones(count),
            term.rho_name: samples[term.rho_name],
        }
        nu = population.model.family.select_shared_values(samples).get("nu")
        states = NewStates(keys.real.astype(int), keys.imag)
        deviations, indices = np.empty((len(keys), count)), np.full(len(is_new), -1)
        for index, draws in enumerate(
            term.sample_new_states(states, self.levels * 2, population, values, nu)
        ):
            deviations[index] = draws[:, 0]
        indices[is_new] = inverse
        return deviations, indices


def _regress_on_neighbors(
    term: AutoregressionTerm, values: dict[str, np.ndarray], steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of `steps`: the neighbors' weights (slots x samples), and the residual sd over sigma."""
    is_used, points = steps != 0, np.column_stack([steps, np.zeros(len(steps))])
    lags, codes = np.unique(np.abs(points[:, :, None] - points[:, None, :]), return_inverse=True)
    covariances = term.compute_autocovariances(values, lags)[:, codes]
    among = np.where(
        is_used[:, :, None] & is_used[:, None, :], covariances[..., :-1, :-1], np.eye(steps.shape[1])
    )
    across = covariances[..., :-1, -1] * is_used
    weights = np.linalg.solve(among, across[..., None])[..., 0]
    variances = covariances[..., -1, -1] - np.vecdot(weights, across)
    return np.moveaxis(weights, 0, -1).copy(), np.sqrt(np.maximum(variances, np.finfo(float).tiny)).T.copy()
