"""Proposals for independence Metropolis: mixtures of multivariate Student t's."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

HEAVY_DEGREES, FITTED_DEGREES = 4.0, 8.0
COMPONENT_COUNT, EM_STEPS = 10, 6
# A component's covariance is shrunk toward the identity by this many effective draws.
PRIOR_DRAWS = 3.0
# The share of a fitted proposal that stays with the one it was fitted from, which covers what the fit misses.
DEFENSIVE_FRACTION = 0.2


class Proposal(Protocol):
    def draw_positions(self, rng: np.random.Generator, count: int) -> np.ndarray: ...

    def compute_log_density(self, positions: np.ndarray) -> np.ndarray:
        """Less that of a standard normal at zero."""


def _compute_log_student(squares: np.ndarray, size: int, degrees: float) -> np.ndarray:
    half, shape = size / 2, degrees / 2
    constant = special.gammaln(shape + half) - special.gammaln(shape) - half * np.log(shape)
    return constant - (shape + half) * np.log1p(squares / degrees)


def _draw_divisors(rng: np.random.Generator, count: int, degrees: float) -> np.ndarray:
    return np.sqrt(rng.chisquare(degrees, (count, 1)) / degrees)


@dataclass(frozen=True)
class StandardProposal:
    """A standard normal. A fraction comes from a t, whose heavy tails bound the importance weights."""

    size: int
    heavy_fraction: float

    def draw_positions(self, rng: np.random.Generator, count: int) -> np.ndarray:
        positions = rng.standard_normal((count, self.size))
        is_heavy = rng.random(count) < self.heavy_fraction
        positions[is_heavy] /= _draw_divisors(rng, int(is_heavy.sum()), HEAVY_DEGREES)
        return positions

    def compute_log_density(self, positions: np.ndarray) -> np.ndarray:
        squares = np.einsum("ij,ij->i", positions, positions)
        heavy = np.log(self.heavy_fraction) + _compute_log_student(squares, self.size, HEAVY_DEGREES)
        return np.logaddexp(np.log1p(-self.heavy_fraction) - squares / 2, heavy)


@dataclass(frozen=True)
class FittedProposal:
    """`base`, and k components in n dimensions: `weights` k, `means` k x n, Cholesky `roots` k x n x n."""

    base: Proposal
    weights: np.ndarray
    means: np.ndarray
    roots: np.ndarray

    @classmethod
    def from_weighted_draws(
        cls, base: Proposal, positions: np.ndarray, log_weights: np.ndarray, rng: np.random.Generator
    ) -> FittedProposal:
        """By expectation-maximization, from centers that favor the draws with large weights."""
        weights, identity = special.softmax(log_weights), np.eye(positions.shape[1])
        effective_count = 1 / (weights @ weights)
        emphasis = special.softmax(1.5 * log_weights)
        means = positions[rng.choice(len(positions), COMPONENT_COUNT, p=emphasis)]
        proposal = cls(base, np.full(len(means), 1 / len(means)), means, np.stack([identity] * len(means)))
        for _ in range(EM_STEPS):
            shares = special.softmax(proposal._compute_components(positions), axis=0) * weights
            totals = shares.sum(axis=1) + 1e-12
            means = shares @ positions / totals[:, None]
            deviations = positions - means[:, None]
            scatter = (deviations * shares[..., None]).mT @ deviations * effective_count
            counts = totals[:, None, None] * effective_count + PRIOR_DRAWS
            proposal = cls(
                base,
                totals / totals.sum(),
                means,
                np.linalg.cholesky((scatter + PRIOR_DRAWS * identity) / counts),
            )
        return proposal

    def _compute_components(self, positions: np.ndarray) -> np.ndarray:
        """Components x positions: the log of each one's weight times its density."""
        scores = np.linalg.inv(self.roots) @ (positions.T - self.means[..., None])
        constants = np.log(self.weights) - np.log(np.linalg.diagonal(self.roots)).sum(axis=1)
        squares = np.einsum("knp,knp->kp", scores, scores)
        return constants[:, None] + _compute_log_student(squares, positions.shape[1], FITTED_DEGREES)

    def draw_positions(self, rng: np.random.Generator, count: int) -> np.ndarray:
        labels = rng.choice(len(self.weights), count, p=self.weights)
        scores = rng.standard_normal((count, self.means.shape[1])) / _draw_divisors(
            rng, count, FITTED_DEGREES
        )
        positions = self.means[labels] + np.matvec(self.roots[labels], scores)
        is_defensive = rng.random(count) < DEFENSIVE_FRACTION
        positions[is_defensive] = self.base.draw_positions(rng, int(is_defensive.sum()))
        return positions

    def compute_log_density(self, positions: np.ndarray) -> np.ndarray:
        fitted = np.log(
            (1 - DEFENSIVE_FRACTION) * np.exp(self._compute_components(positions)).sum(axis=0) + 1e-300
        )
        return np.logaddexp(fitted, np.log(DEFENSIVE_FRACTION) + self.base.compute_log_density(positions))
