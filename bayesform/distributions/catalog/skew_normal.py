"""The skew normal: as a prior with PyMC's location and scale, and as a family with brms's mean and sd."""

from math import inf

import numpy as np

from bayesform.distributions.base import Distribution
from bayesform.distributions.family import REAL_LINKS, SIGMA, Auxiliary, Family, PriorDistribution
from bayesform.distributions.support import Support
from bayesform.distributions.wrappers import add_numerical_tails


def _sample_skew_normal(
    rng: np.random.Generator, size: tuple[int, ...], mu: np.ndarray, sigma: np.ndarray, alpha: np.ndarray
) -> np.ndarray:
    folded, noise = np.abs(rng.standard_normal(size)), rng.standard_normal(size)
    return mu + sigma * (alpha * folded + noise) / np.hypot(1, alpha)


# The mean of the standardized distribution.
_SHIFT = "(sqrt(2 / pi) * alpha / sqrt(1 + alpha**2))"
_SCALE = f"(sigma / sqrt(1 - {_SHIFT}**2))"
SKEW_NORMAL = Distribution(
    Support.REAL,
    log_density="log(2 / pi) / 2 - log(sigma) - z**2 / 2 + log_ndtr(alpha * z)",
    mean=f"mu + sigma * {_SHIFT}",
    scipy="skewnorm(alpha, loc=mu, scale=sigma)",
    pymc="SkewNormal(mu=mu, sigma=sigma, alpha=alpha)",
    # PyMC takes log(1 + erf(.)), which is -inf in the short tail.
    is_pymc_exact=False,
    sampler=_sample_skew_normal,
    definitions={"z": "(y - mu) / sigma"},
)
FAMILIES = (
    Family(
        "skew_normal",
        add_numerical_tails(SKEW_NORMAL).reparameterize(mu=f"mu - {_SCALE} * {_SHIFT}", sigma=_SCALE),
        REAL_LINKS,
        (SIGMA, Auxiliary("alpha", "Normal(0, 4)", size=0.5, bounds=(-inf, inf), links=("identity",))),
    ),
)
PRIORS = (
    PriorDistribution(
        "SkewNormal", SKEW_NORMAL, {"alpha": 1.0, "mu": 0.0, "sigma": 1.0}, "mu", signed=("alpha",)
    ),
)
