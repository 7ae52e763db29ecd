"""Distributions of unbounded counts."""

import numpy as np

from bayesform.distributions.base import Distribution
from bayesform.distributions.family import COUNT_LINKS, SHAPE, Family, add_zeros_to_family
from bayesform.distributions.support import Support

MAX_POISSON_RATE = 1e15
MIN_SPARSE_SIZE, MAX_SPARSE_RATE = 10_000, 0.3


def _sample_sparse_poisson(rng: np.random.Generator, size: tuple[int, ...], mu: np.ndarray) -> np.ndarray:
    """A count is 0 unless a unit-rate process's first event precedes `mu`, which is cheaper to draw."""
    remaining = (mu - rng.standard_exponential(size)).ravel()
    counts, indices = np.zeros(len(remaining), dtype=int), np.flatnonzero(remaining > 0)
    counts[indices] = 1 + rng.poisson(remaining[indices])
    return counts.reshape(size)


def sample_poisson(
    rng: np.random.Generator, size: tuple[int, ...], mu: np.ndarray, **_: np.ndarray
) -> np.ndarray:
    if np.max(mu, initial=0.0) <= MAX_POISSON_RATE:
        is_sparse = np.size(mu) >= MIN_SPARSE_SIZE and np.mean(mu) < MAX_SPARSE_RATE and np.min(mu) >= 0
        return _sample_sparse_poisson(rng, size, mu) if is_sparse else rng.poisson(mu, size)
    # Wide priors exceed what NumPy can draw. A count that large is its mean to 7 digits.
    return np.where(mu <= MAX_POISSON_RATE, rng.poisson(np.fmin(mu, MAX_POISSON_RATE), size), np.round(mu))


POISSON = Distribution(
    Support.COUNT,
    log_density="y * log(mu) - mu - lgamma(y + 1)",
    log_cdf="log_gamma_upper(y + 1, log(mu))",
    log_survival="log_gamma_lower(y + 1, log(mu))",
    mean="mu",
    tail_moment="mu * exp(log_density(y))",
    scipy="poisson(mu)",
    pymc="Poisson(mu=mu)",
    sampler=sample_poisson,
)
NEGATIVE_BINOMIAL = Distribution(
    Support.COUNT,
    log_density="log_rising_factorial(alpha, y) - lgamma(y + 1) + y * log_odds - (y"
    " + alpha) * log1p(mu / alpha)",
    log_zero="-alpha * log1p(mu / alpha)",
    log_cdf="log_beta_lower(alpha, y + 1, -log_odds)",
    log_survival="log_beta_lower(y + 1, alpha, log_odds)",
    mean="mu",
    tail_moment="mu * (1 + y / alpha) * exp(log_density(y))",
    scipy="nbinom(alpha, alpha / (mu + alpha))",
    pymc="NegativeBinomial(mu=mu, alpha=alpha)",
    sampler=lambda rng, size, mu, alpha, **_: sample_poisson(rng, size, rng.gamma(alpha, mu / alpha, size)),
    definitions={"log_odds": "log(mu) - log(alpha)"},
)

_POISSON = Family("poisson", POISSON, COUNT_LINKS)
_NEGATIVE_BINOMIAL = Family(
    "negativebinomial", NEGATIVE_BINOMIAL, COUNT_LINKS, (SHAPE,), aliases=("negbinomial", "negative_binomial")
)
FAMILIES = (
    _POISSON,
    _NEGATIVE_BINOMIAL,
    add_zeros_to_family(_POISSON, hurdle=True, pymc="HurdlePoisson(psi=psi, mu=mu)"),
    add_zeros_to_family(_POISSON, hurdle=False, pymc="ZeroInflatedPoisson(psi=psi, mu=mu)"),
    add_zeros_to_family(
        _NEGATIVE_BINOMIAL, hurdle=True, pymc="HurdleNegativeBinomial(psi=psi, mu=mu, alpha=alpha)"
    ),
    add_zeros_to_family(
        _NEGATIVE_BINOMIAL, hurdle=False, pymc="ZeroInflatedNegativeBinomial(psi=psi, mu=mu, alpha=alpha)"
    ),
)
