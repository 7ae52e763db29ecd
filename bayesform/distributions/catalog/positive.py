"""Continuous distributions of positive values."""

from bayesform.distributions.base import Distribution
from bayesform.distributions.catalog.real import BY_PRECISION
from bayesform.distributions.family import (
    POSITIVE_LINKS,
    REAL_LINKS,
    SHAPE,
    SIGMA,
    Auxiliary,
    Family,
    PriorDistribution,
    add_zeros_to_family,
)
from bayesform.distributions.support import Support

LOGNORMAL = Distribution(
    Support.POSITIVE,
    log_density="-(log(y) - mu)**2 / (2 * sigma**2) - log(sigma) - log(y) - log(2 * pi) / 2",
    log_cdf="log_ndtr(z)",
    log_survival="log_ndtr(-z)",
    mean="exp(mu + sigma**2 / 2)",
    tail_moment="mean() * exp(log_interval(log_ndtr(z - sigma), log_ndtr(z), log_ndtr(sigma"
    " - z), log_ndtr(-z)))",
    scipy="lognorm(sigma, scale=exp(mu))",
    pymc="LogNormal(mu=mu, sigma=sigma)",
    sampler=lambda rng, size, mu, sigma, **_: rng.lognormal(mu, sigma, size),
    definitions={"z": "(log(y) - mu) / sigma"},
)
GAMMA = Distribution(
    Support.POSITIVE,
    log_density="alpha * log(beta) - lgamma(alpha) + (alpha - 1) * log(y) - beta * y",
    log_cdf="log_gamma_lower(alpha, log(beta) + log(y))",
    log_survival="log_gamma_upper(alpha, log(beta) + log(y))",
    mean="alpha / beta",
    tail_moment="y / beta * exp(log_density(y))",
    scipy="gamma(alpha, scale=1 / beta)",
    pymc="Gamma(alpha=alpha, beta=beta)",
    sampler=lambda rng, size, alpha, beta, **_: rng.standard_gamma(alpha, size) / beta,
)
INVERSE_GAMMA = Distribution(
    Support.POSITIVE,
    log_density="alpha * log(beta) - lgamma(alpha) - (alpha + 1) * log(y) - beta / y",
    log_cdf="log_gamma_upper(alpha, log(beta) - log(y))",
    log_survival="log_gamma_lower(alpha, log(beta) - log(y))",
    mean="beta / maximum(alpha - 1, 0)",
    scipy="invgamma(alpha, scale=beta)",
    pymc="InverseGamma(alpha=alpha, beta=beta)",
    sampler=lambda rng, size, alpha, beta, **_: beta / rng.standard_gamma(alpha, size),
)
EXPONENTIAL = Distribution(
    Support.POSITIVE,
    log_density="log(lam) - lam * y",
    log_survival="-lam * y",
    mean="1 / lam",
    tail_moment="y * exp(-lam * y)",
    scipy="expon(scale=1 / lam)",
    pymc="Exponential(lam=lam)",
    sampler=lambda rng, size, lam, **_: rng.standard_exponential(size) / lam,
)
WALD = Distribution(
    Support.POSITIVE,
    log_density="(log(lam) - log(2 * pi) - 3 * log(y)) / 2 - lam * (y - mu)**2 / (2 * y * mu**2)",
    log_cdf="logaddexp(log_ndtr(a), log_reflection)",
    log_survival="log_ndtr(-a) + log_remainder(log_scaled_ndtr(-b) - log_scaled_ndtr(-a))",
    mean="mu",
    tail_moment="2 * mu * exp(log_reflection)",
    scipy="invgauss(mu / lam, scale=lam)",
    pymc="Wald(mu=mu, lam=lam)",
    sampler=lambda rng, size, mu, lam, **_: lam * rng.wald(mu / lam, 1.0, size),
    definitions={
        "a": "sqrt(lam) / sqrt(y) * (y / mu - 1)",
        "b": "sqrt(lam) / sqrt(y) * (y / mu + 1)",
        "log_reflection": "log_scaled_ndtr(-b) - a**2 / 2",
    },
)
WEIBULL = Distribution(
    Support.POSITIVE,
    log_density="log(alpha) - log(y) + t - exp(t)",
    log_cdf="log_gumbel_cdf(t)",
    log_survival="-exp(t)",
    mean="beta * exp(lgamma(1 + 1 / alpha))",
    tail_moment="mean() * exp(log_interval(log_gamma_lower(1 + 1 / alpha, t), log_cdf(y),"
    " log_gamma_upper(1 + 1 / alpha, t), log_survival(y)))",
    scipy="weibull_min(alpha, scale=beta)",
    pymc="Weibull(alpha=alpha, beta=beta)",
    sampler=lambda rng, size, alpha, beta, **_: beta * rng.weibull(alpha, size),
    definitions={"t": "alpha * (log(y) - log(beta))"},
)

_LOGNORMAL = Family("lognormal", LOGNORMAL, REAL_LINKS, (SIGMA,), models_log=True)
_GAMMA = Family("gamma", GAMMA.reparameterize(beta="alpha / mu"), POSITIVE_LINKS, (SHAPE,))
FAMILIES = (
    _LOGNORMAL,
    _GAMMA,
    Family("exponential", EXPONENTIAL.reparameterize(lam="1 / mu"), POSITIVE_LINKS),
    Family(
        "wald", WALD, (*POSITIVE_LINKS, "inverse_squared"), (Auxiliary("lam", "HalfCauchy({})", units=1),),
        aliases=("inverse_gaussian",),
    ),
    Family(
        "weibull", WEIBULL.reparameterize(beta="mu / exp(lgamma(1 + 1 / alpha))"), POSITIVE_LINKS, (SHAPE,)
    ),
    add_zeros_to_family(_GAMMA, hurdle=True, pymc="HurdleGamma(psi=psi, alpha=alpha, beta=alpha / mu)"),
    add_zeros_to_family(_LOGNORMAL, hurdle=True, pymc="HurdleLogNormal(psi=psi, mu=mu, sigma=sigma)"),
)  # fmt: skip
PRIORS = (
    PriorDistribution("Exponential", EXPONENTIAL, {"lam": 1.0}, alternatives=({"lam": "1 / scale"},)),
    PriorDistribution(
        "Gamma",
        GAMMA,
        {"alpha": None, "beta": None},
        alternatives=({"alpha": "(mu / sigma)**2", "beta": "mu / sigma**2"},),
    ),
    PriorDistribution(
        "InverseGamma",
        INVERSE_GAMMA,
        {"alpha": None, "beta": None},
        alternatives=({"alpha": "2 + (mu / sigma)**2", "beta": "mu * (1 + (mu / sigma)**2)"},),
    ),
    PriorDistribution("LogNormal", LOGNORMAL, {"mu": 0.0, "sigma": 1.0}, "mu", alternatives=BY_PRECISION),
    PriorDistribution("Weibull", WEIBULL, {"alpha": None, "beta": None}),
)
