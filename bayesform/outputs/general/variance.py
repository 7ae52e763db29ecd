"""The response's variance given its parameters."""

import numpy as np

from bayesform.distributions.bound import BoundDistribution
from bayesform.distributions.family import Family
from bayesform.prediction.response import Parameters


def compute_variance(family: Family, parameters: Parameters) -> np.ndarray | None:
    """None if it has no closed form. It is infinite where the tails are too heavy for it to exist."""
    if family.name == "gaussian":  # It spares the commonest family the import of scipy.stats.
        return parameters["sigma"] ** 2
    if family.name == "tweedie":
        return parameters["phi"] * parameters["mu"] ** parameters["power"]
    with np.errstate(all="ignore"):
        variance = _compute_distribution_variance(BoundDistribution(family.distribution, parameters))
    return None if variance is None else np.where(np.isnan(variance), np.inf, variance)


def _compute_distribution_variance(bound: BoundDistribution) -> np.ndarray | None:
    distribution = bound.distribution
    if distribution.scipy is not None:
        counterpart, positional, keywords = bound.get_scipy_arguments()
        return np.asarray(counterpart.var(*positional, **keywords))
    if not (distribution.separates_zero and distribution.mean and "base" in distribution.components):
        return None
    base = BoundDistribution(distribution.components["base"], bound.parameters)
    if (base_variance := _compute_distribution_variance(base)) is None:
        return None
    # Extra zeros scale every moment of the base distribution by the same factor.
    mean, base_mean = bound.compute_mean(), base.compute_mean()
    return mean * (base_variance / base_mean + base_mean - mean)
