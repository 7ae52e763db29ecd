"""The Gumbel prior, for a parameter that is skewed to the right on the whole real line."""

from bayesform.distributions.base import Distribution
from bayesform.distributions.family import PriorDistribution
from bayesform.distributions.support import Support

GUMBEL = Distribution(
    Support.REAL,
    log_density="-z - exp(-z) - log(beta)",
    mean="mu + 0.5772156649015329 * beta",
    scipy="gumbel_r(loc=mu, scale=beta)",
    definitions={"z": "(y - mu) / beta"},
)
PRIORS = (PriorDistribution("Gumbel", GUMBEL, {"mu": None, "beta": None}, location="mu", scale="beta"),)
