"""Distributions of proportions, and of successes in trials."""

import numpy as np

from bayesform.distributions.base import Distribution
from bayesform.distributions.family import PRECISION, Family, PriorDistribution, add_zeros_to_family
from bayesform.distributions.links import PROBABILITY_LINKS
from bayesform.distributions.support import Support

BETA = Distribution(
    Support.UNIT,
    # lgamma(a) is lgamma(1 + a) - log(a), which holds where a underflows.
    log_density="(alpha - 1) * log(y) + (beta - 1) * log1p(-y) + lgamma(total)"
    " - lgamma(1 + alpha) - lgamma(1 + beta) + log(alpha) + log(beta)",
    # A tail is proportional to a tiny shape, so the part of it below exp(-230) is a factor, in logs.
    log_cdf="log_beta_lower(safe_alpha, safe_beta, logit(y)) + minimum(log(beta) + 230, 0)",
    log_survival="log_beta_lower(safe_beta, safe_alpha, -logit(y)) + minimum(log(alpha) + 230, 0)",
    definitions={f"safe_{name}": f"exp(maximum(log({name}), -230))" for name in ("alpha", "beta")},
    mean="alpha / total",
    tail_moment="y * (1 - y) / total * exp(log_density(y))",
    scipy="beta(alpha, beta)",
    pymc="Beta(alpha=alpha, beta=beta)",
    sampler=lambda rng, size, alpha, beta, **_: rng.beta(alpha, beta, size),
)
BERNOULLI = Distribution(
    Support.BINARY,
    log_density="y * log(p) + (1 - y) * log1p(-p)",
    mean="p",
    scipy="bernoulli(p)",
    pymc="Bernoulli(p=p)",
    sampler=lambda rng, size, p, **_: (rng.random(size) < p).astype(np.int64),
)
BINOMIAL = Distribution(
    Support.TRIALS,
    log_density="log_choose(trials, y) + y * log(p) + (trials - y) * log1p(-p)",
    log_cdf="log_beta_lower(trials - y, y + 1, -logit(p))",
    log_survival="log_beta_lower(y + 1, trials - y, logit(p))",
    mean="trials * p",
    tail_moment="p * (trials - y) * exp(log_density(y))",
    scipy="binom(trials, p)",
    pymc="Binomial(n=trials, p=p)",
    sampler=lambda rng, size, p, trials, **_: rng.binomial(trials.astype(np.int64), p, size),
)
BETA_BINOMIAL = Distribution(
    Support.TRIALS,
    log_density="log_choose(trials, y) + log_rising(alpha, y) + log_rising(beta, trials - y)"
    " - log_rising_factorial(kappa, trials)",
    mean="trials * mu",
    scipy="betabinom(trials, alpha, beta)",
    pymc="BetaBinomial(n=trials, alpha=alpha, beta=beta)",
    sampler=lambda rng, size, alpha, beta, trials, **_: rng.binomial(
        trials.astype(np.int64), rng.beta(alpha, beta, size)
    ),
)
_SHAPES = {"alpha": "mu * kappa", "beta": "(1 - mu) * kappa"}

_BINOMIAL = Family("binomial", BINOMIAL, (*PROBABILITY_LINKS, "identity"), parent="p")
FAMILIES = (
    Family("beta", BETA.reparameterize(**_SHAPES, total="kappa"), PROBABILITY_LINKS, (PRECISION,)),
    Family("bernoulli", BERNOULLI, _BINOMIAL.links, parent="p"),
    _BINOMIAL,
    Family("beta_binomial", BETA_BINOMIAL.reparameterize(**_SHAPES), PROBABILITY_LINKS, (PRECISION,)),
    add_zeros_to_family(_BINOMIAL, hurdle=False, pymc="ZeroInflatedBinomial(psi=psi, n=trials, p=p)"),
)
PRIORS = (
    PriorDistribution(
        "Beta",
        BETA.reparameterize(total="alpha + beta"),
        {"alpha": None, "beta": None},
        alternatives=(
            {
                "alpha": "mu * (mu * (1 - mu) / sigma**2 - 1)",
                "beta": "(1 - mu) * (mu * (1 - mu) / sigma**2 - 1)",
            },
            {"alpha": "mu * nu", "beta": "(1 - mu) * nu"},
        ),
    ),
)
