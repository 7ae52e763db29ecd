"""The joint distribution of a match's two scores: exact for each draw, and then averaged."""

from collections.abc import Iterator
from itertools import count, islice

import numpy as np

from bayesform.distributions.family import Family
from bayesform.distributions.paired import PairedFamily
from bayesform.outputs.sports.fixtures import Goals

TOLERANCE = 1e-10
MAX_GOALS = 1000
# NumPy cannot draw from a larger Poisson mean, which only a barely rated team reaches.
MAX_MEAN = 1e9


def _iterate_poisson_masses(rate: np.ndarray) -> Iterator[np.ndarray]:
    mass = np.exp(-rate)
    for scored in count(1):
        yield mass
        mass = mass * rate / scored


def _iterate_masses(family: Family, goals: Goals) -> Iterator[np.ndarray]:
    """P(0), P(1), ... for each side's independent component."""
    if family.name == "poisson" or isinstance(family, PairedFamily):
        return _iterate_poisson_masses(goals["mu"])
    distribution = family.bind_parameters(**goals)
    return (np.exp(distribution.log_density(np.array(scored))) for scored in count())


def _collect_masses(masses: Iterator[np.ndarray], max_goals: int | None) -> np.ndarray:
    """The last entry holds the tail: from `max_goals`, or by default from where it is negligible."""
    collected, tail = [], np.ones(())
    for mass in islice(masses, max_goals or MAX_GOALS):
        collected.append(mass)
        tail = tail - mass
        if max_goals is None and tail.mean() < TOLERANCE:
            break
    return np.array([*collected, tail.clip(0)])


def _get_low_score_correlation(family: Family, goals: Goals) -> np.ndarray | None:
    """Matches x samples, within the range in which each of a fixture's four low scores has a probability."""
    if not isinstance(family, PairedFamily) or family.low_score_correlation is None:
        return None
    home, away = goals["mu"][::2], goals["mu"][1::2]
    with np.errstate(divide="ignore", over="ignore"):
        return goals[family.low_score_correlation][::2].clip(
            -1 / np.maximum(home, away), np.minimum(1 / (home * away), 1)
        )


def _compute_low_score_shift(family: Family, goals: Goals) -> np.ndarray:
    """By match, the mass that 0-0 and 1-1 each lose, and that 1-0 and 0-1 each gain."""
    home, away = goals[family.parent][::2], goals[family.parent][1::2]
    if (rho := _get_low_score_correlation(family, goals)) is None:
        return np.zeros(len(home))
    return (rho * (home * np.exp(-home)) * (away * np.exp(-away))).mean(axis=1)


def select_matches(goals: Goals, start: int, stop: int) -> Goals:
    return {name: values[2 * start : 2 * stop] for name, values in goals.items()}


def compute_outcome_probabilities(family: Family, goals: Goals) -> np.ndarray:
    """Matches x (home win, draw, away win). A count that both sides share does not change the outcome."""
    tail = np.ones(goals[family.parent].shape)
    probabilities = np.zeros((len(tail) // 2, 3))
    for mass in islice(_iterate_masses(family, goals), MAX_GOALS):
        tail -= mass
        for outcome, (home, away) in enumerate([(tail, mass), (mass, mass), (mass, tail)]):
            probabilities[:, outcome] += np.einsum("ms,ms->m", home[::2], away[1::2]) / tail.shape[1]
        if probabilities.sum(axis=1).min() > 1 - TOLERANCE:
            break
    probabilities = (probabilities + np.outer(_compute_low_score_shift(family, goals), [1, -2, 1])).clip(0)
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def compute_score_grid(family: Family, goals: Goals, max_goals: int | None = None) -> np.ndarray:
    """Home goals x away goals for one match. The last row and column hold `max_goals` or more.

    Without `max_goals`, the grid extends until the remaining mass is below `TOLERANCE`.
    """
    home, away = _collect_masses(_iterate_masses(family, goals), max_goals).swapaxes(0, 1)
    shared = np.ones((1, home.shape[1]))
    if isinstance(family, PairedFamily) and family.shared_rate:
        shared = _collect_masses(_iterate_poisson_masses(goals[family.shared_rate][0]), max_goals)
    last = max_goals or len(home) + len(shared) - 2
    grid = np.zeros((last + 1, last + 1))
    for shared_goals, mass in enumerate(shared):
        if mass.any():
            cells = np.minimum(np.arange(len(home)) + shared_goals, last)
            np.add.at(grid, np.ix_(cells, cells), (home * mass) @ away.T / len(mass))
    grid[:2, :2] += _compute_low_score_shift(family, goals)[0] * np.array([[-1, 1], [1, -1]])
    return grid.clip(0)


def sample_scores(family: Family, goals: Goals, rng: np.random.Generator) -> np.ndarray:
    """Sides x samples."""
    rate = goals[family.parent].clip(max=MAX_MEAN)
    if not isinstance(family, PairedFamily):
        return family.bind_parameters(**goals | {family.parent: rate}).sample(rate.shape, rng)
    scores = rng.poisson(rate)
    if family.shared_rate:
        scores += np.repeat(rng.poisson(goals[family.shared_rate][::2]), 2, axis=0)
    if (rho := _get_low_score_correlation(family, goals)) is not None:
        # The correction keeps the mass of each row of the low 2 x 2 block, so only the away score is redrawn.
        home, away = scores[::2], scores[1::2]
        one_goal = rate[1::2] / (1 + rate[1::2]) * np.where(home == 0, 1 + rho * rate[::2], 1 - rho)
        scores[1::2] = np.where((home < 2) & (away < 2), rng.random(away.shape) < one_goal, away)
    return scores
