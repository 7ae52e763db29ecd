"""Pareto tails that start at zero: Lomax, and the generalized Pareto, whose tail ends if xi < 0."""

import numpy as np
from scipy import special

from bayesform.distributions.base import Distribution
from bayesform.distributions.family import POSITIVE_LINKS, SHAPE, Auxiliary, Family
from bayesform.distributions.support import Support

LOMAX = Distribution(
    Support.POSITIVE,
    log_density="log(alpha) - log(scale) - (alpha + 1) * log1p(y / scale)",
    log_survival="-alpha * log1p(y / scale)",
    mean="scale / maximum(alpha - 1, 0)",
    tail_moment="mean() * alpha * y / scale * exp(log_survival(y))",
    scipy="lomax(alpha, scale=scale)",
    sampler=lambda rng, size, scale, alpha, **_: scale * rng.pareto(alpha, size),
)


def _sample_generalized_pareto(
    rng: np.random.Generator, size: tuple[int, ...], scale: np.ndarray, xi: np.ndarray, **_: np.ndarray
) -> np.ndarray:
    hazards = rng.standard_exponential(size)
    return scale * hazards * special.exprel(xi * hazards)


GENERALIZED_PARETO = Distribution(
    Support.POSITIVE,
    log_density="log_inside - log(scale) - (1 + xi) * hazard",
    log_survival="log_inside - hazard",
    mean="scale / maximum(1 - xi, 0)",
    tail_moment="y / maximum(1 - xi, 0) * exp(log_survival(y))",
    scipy="genpareto(xi, scale=scale)",
    sampler=_sample_generalized_pareto,
    definitions={
        "product": "xi * y / scale",
        "log_inside": "log(where(product > -1, 1, 0))",
        # log1p(product) / xi, by its series near xi = 0. Both branches of where() must be finite.
        "hazard": "y / scale * where(abs(product) < 1e-5, series, log1p(safe) / safe)",
        "series": "1 - product / 2 + product**2 / 3",
        "safe": "where(abs(product) < 1e-5, 1, where(product > -1, product, 1))",
    },
)
# Below -1 the density is infinite at the end of the tail.
XI = Auxiliary(
    "xi", "TruncatedNormal(0, 1, lower=-1)", size=0.2, bounds=(-np.inf, np.inf), links=("identity",)
)
FAMILIES = (
    Family("lomax", LOMAX, POSITIVE_LINKS, (SHAPE,), parent="scale"),
    Family("generalized_pareto", GENERALIZED_PARETO, POSITIVE_LINKS, (XI,), parent="scale"),
)
