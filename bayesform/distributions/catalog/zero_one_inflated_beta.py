"""Proportions that include 0 and 1, as in brms: zoi is P(y is 0 or 1), and coi is P(y = 1 | y is 0 or 1)."""

from dataclasses import replace

import numpy as np

from bayesform.distributions.base import Distribution
from bayesform.distributions.catalog.proportions import BETA
from bayesform.distributions.family import PRECISION, PSI, Family
from bayesform.distributions.links import PROBABILITY_LINKS
from bayesform.distributions.support import Support


def _sample_inflated_beta(
    rng: np.random.Generator,
    size: tuple[int, ...],
    mu: np.ndarray,
    kappa: np.ndarray,
    zoi: np.ndarray,
    coi: np.ndarray,
) -> np.ndarray:
    uniform = rng.random(size)
    return np.where(uniform < zoi, uniform < zoi * coi, rng.beta(mu * kappa, (1 - mu) * kappa, size))


ZERO_ONE_INFLATED_BETA = Distribution(
    Support.UNIT,
    # The indicators depend on the data alone, so the engine still finds sufficient statistics.
    log_density="is_zero * log1p(-coi) + is_one * log(coi) + (is_zero + is_one) * log(zoi)"
    " + is_inside * (log1p(-zoi) + base.log_density(where(is_inside > 0, y, 0.5)))",
    mean="zoi * coi + (1 - zoi) * mu",
    sampler=_sample_inflated_beta,
    definitions={
        "is_zero": "where(y > 0, 0, 1)",
        "is_one": "where(y < 1, 0, 1)",
        "is_inside": "where(y * (1 - y) > 0, 1, 0)",
    },
    components={"base": BETA.reparameterize(alpha="mu * kappa", beta="(1 - mu) * kappa", total="kappa")},
)
FAMILIES = (
    Family(
        "zero_one_inflated_beta",
        ZERO_ONE_INFLATED_BETA,
        PROBABILITY_LINKS,
        (PRECISION, *(replace(PSI, name=name, prior="Beta(1, 1)") for name in ("zoi", "coi"))),
        includes_bounds=True,
    ),
)
