"""The log-logistic family: log(y) is logistic, with median log(mu) and scale 1 / alpha."""

from bayesform.distributions.base import Distribution
from bayesform.distributions.family import POSITIVE_LINKS, SHAPE, Family
from bayesform.distributions.support import Support

LOG_LOGISTIC = Distribution(
    Support.POSITIVE,
    log_density="log(alpha) - log(y) + z - 2 * softplus(z)",
    log_cdf="-softplus(-z)",
    log_survival="-softplus(z)",
    mean="mu * pi / alpha / where(alpha > 1, sin(pi / alpha), 0)",
    scipy="fisk(alpha, scale=mu)",
    definitions={"z": "alpha * (log(y) - log(mu))"},
)
FAMILIES = (Family("loglogistic", LOG_LOGISTIC, POSITIVE_LINKS, (SHAPE,)),)
