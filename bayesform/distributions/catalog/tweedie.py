"""Tweedie's compound Poisson-gamma distribution: mean mu and variance phi * mu**power, 1 < power < 2."""

import numpy as np

from bayesform.distributions.base import Distribution
from bayesform.distributions.catalog.counts import sample_poisson
from bayesform.distributions.family import Auxiliary, Family
from bayesform.distributions.support import Support


def _sample_tweedie(
    rng: np.random.Generator,
    size: tuple[int, ...],
    mu: np.ndarray,
    phi: np.ndarray,
    power: np.ndarray,
    **_: np.ndarray,
) -> np.ndarray:
    claim_rate = np.maximum(np.exp((2 - power) * np.log(mu)) / (phi * (2 - power)), 1e-300)
    counts, totals = sample_poisson(rng, size, claim_rate), np.zeros(size)
    # Most counts of an insurance book are 0, and their totals need no gamma draw.
    is_positive = counts != 0
    shape, mu, claim_rate = (
        np.broadcast_to(values, size)[is_positive] for values in ((2 - power) / (power - 1), mu, claim_rate)
    )
    totals[is_positive] = rng.standard_gamma(counts[is_positive] * shape) * mu / (claim_rate * shape)
    return totals


TWEEDIE = Distribution(
    Support.NONNEGATIVE,
    log_density="log_tweedie_series(shape, shape * (log(y) - log(power - 1)) - (1 + shape) * log(phi) - log(2"
    " - power))"
    " - log(y) - claim_rate - y * mu**(1 - power) / (phi * (power - 1))",
    log_zero="-claim_rate",
    separates_zero=True,
    mean="mu",
    sampler=_sample_tweedie,
    definitions={"shape": "(2 - power) / (power - 1)", "claim_rate": "mu**(2 - power) / (phi * (2 - power))"},
)
FAMILIES = (
    Family(
        "tweedie", TWEEDIE, ("log",),
        (
            Auxiliary("phi", "LogNormal(0, 2.5)"),
            Auxiliary("power", "Uniform(1.1, 1.9)", size=1.5, bounds=(1.0, 2.0), links=()),
        ),
    ),
)  # fmt: skip
