"""Distributions on the real line and on the circle, and those folded at zero."""

from dataclasses import replace
from math import inf

import numpy as np

from bayesform.distributions.base import Distribution
from bayesform.distributions.bound import BoundDistribution
from bayesform.distributions.family import PRECISION, REAL_LINKS, SIGMA, Auxiliary, Family, PriorDistribution
from bayesform.distributions.support import Support

NORMAL = Distribution(
    Support.REAL,
    log_density="-(y - mu)**2 / (2 * sigma**2) - log(sigma) - log(2 * pi) / 2",
    log_cdf="log_ndtr((y - mu) / sigma)",
    log_survival="log_ndtr((mu - y) / sigma)",
    mean="mu",
    tail_moment="sigma**2 * exp(log_density(y))",
    scipy="norm(loc=mu, scale=sigma)",
    pymc="Normal(mu=mu, sigma=sigma)",
    sampler=lambda rng, size, mu, sigma, **_: mu + sigma * rng.standard_normal(size),
)
STUDENT_T = Distribution(
    Support.REAL,
    log_density="log_rising_factorial(nu / 2, 0.5) - (log(nu) + log(pi)) / 2 - log(sigma)"
    " - (nu + 1) / 2 * log1p(z**2 / nu)",
    log_cdf="log_student_t_cdf(nu, z)",
    log_survival="log_student_t_cdf(nu, -z)",
    mean="mu",
    tail_moment="sigma**2 * (nu + z**2) / (nu - 1) * exp(log_density(y))",
    scipy="t(nu, loc=mu, scale=sigma)",
    pymc="StudentT(nu=nu, mu=mu, sigma=sigma)",
    sampler=lambda rng, size, nu, mu, sigma, **_: mu + sigma * rng.standard_t(nu, size),
    definitions={"z": "(y - mu) / sigma"},
)
CAUCHY = Distribution(
    Support.REAL,
    log_density="-log(pi) - log(beta) - log1p(((y - alpha) / beta)**2)",
    log_cdf="log_student_t_cdf(1, (y - alpha) / beta)",
    log_survival="log_student_t_cdf(1, (alpha - y) / beta)",
    mean="alpha",
    scipy="cauchy(loc=alpha, scale=beta)",
    pymc="Cauchy(alpha=alpha, beta=beta)",
)
LAPLACE = Distribution(
    Support.REAL,
    log_density="-log(2) - log(b) - distance",
    log_cdf="where(y < mu, near, far)",
    log_survival="where(y < mu, far, near)",
    mean="mu",
    tail_moment="b * (abs(y - mu) + b) * exp(log_density(y))",
    scipy="laplace(loc=mu, scale=b)",
    pymc="Laplace(mu=mu, b=b)",
    sampler=lambda rng, size, mu, b, **_: rng.laplace(mu, b, size),
    definitions={"distance": "abs(y - mu) / b", "near": "-distance - log(2)", "far": "log1mexp(near)"},
)
ASYMMETRIC_LAPLACE = Distribution(
    Support.REAL,
    log_density="log(b) + log(kappa) - log1p(kappa**2) - distance",
    log_cdf="where(y < mu, near, log_remainder(near))",
    log_survival="where(y < mu, log_remainder(near), near)",
    mean="mu - (kappa - 1 / kappa) / b",
    tail_moment="(abs(y - mu) + where(y < mu, 1 / kappa, kappa) / b) * exp(near)",
    scipy="laplace_asymmetric(kappa, loc=mu, scale=1 / b)",
    pymc="AsymmetricLaplace(mu=mu, b=b, kappa=kappa)",
    definitions={
        "distance": "b / 2 * ((abs(y - mu) + (y - mu)) * kappa + (abs(y - mu) - (y - mu)) / kappa)",
        "near": "-distance - where(y < mu, log1p(1 / kappa**2), log1p(kappa**2))",
    },
)
LOGISTIC = Distribution(
    Support.REAL,
    log_density="-softplus(z) - softplus(-z) - log(s)",
    log_cdf="-softplus(-z)",
    log_survival="-softplus(z)",
    mean="mu",
    scipy="logistic(loc=mu, scale=s)",
    pymc="Logistic(mu=mu, s=s)",
    definitions={"z": "(y - mu) / s"},
)
EXGAUSSIAN = Distribution(
    Support.REAL,
    log_density="log_shortfall - log(nu)",
    log_cdf="log_ndtr(z)"
    " + log_remainder(where(z < 0, log_scaled_ndtr(z - r) - log_scaled_ndtr(z), log_shortfall"
    " - log_ndtr(z)))",
    log_survival="logaddexp(log_ndtr(-z), log_shortfall)",
    mean="mu + nu",
    tail_moment="exp(peak) * ((y - mu) * exp(log_shortfall - peak) + sigma * exp(log_normal - peak))",
    scipy="exponnorm(nu / sigma, loc=mu, scale=sigma)",
    pymc="ExGaussian(mu=mu, sigma=sigma, nu=nu)",
    # PyMC switches to a normal at nu <= 0.05 * sigma.
    is_pymc_exact=False,
    sampler=lambda rng, size, mu, sigma, nu, **_: rng.normal(mu, sigma, size) + rng.exponential(nu, size),
    definitions={
        "z": "(y - mu) / sigma",
        "r": "sigma / nu",
        "log_normal": "-z**2 / 2 - log(2 * pi) / 2",
        "peak": "maximum(log_shortfall, log_normal)",
        # log(Phi(z) - F(y)), in whichever form does not cancel.
        "log_shortfall": "where(z < r, log_scaled_ndtr(z - r) - z**2 / 2, r * (r / 2 - z) + log_ndtr(z - r))",
    },
)
VON_MISES = Distribution(
    Support.ANGLE,
    log_density="kappa * (cos(y) * cos(mu) + sin(y) * sin(mu) - 1) - log_scaled_bessel_i0(kappa)"
    " - log(2 * pi)",
    mean="mu",
    scipy="vonmises(kappa, loc=mu)",
    pymc="VonMises(mu=mu, kappa=kappa)",
    sampler=lambda rng, size, mu, kappa, **_: rng.vonmises(mu, kappa, size),
)
UNIFORM = Distribution(
    Support.REAL,
    log_density="-log(upper - lower)",
    mean="(lower + upper) / 2",
    scipy="uniform(loc=lower, scale=upper - lower)",
    pymc="Uniform(lower=lower, upper=upper)",
    sampler=lambda rng, size, lower, upper, **_: rng.uniform(lower, upper, size),
)
FLAT = Distribution(Support.REAL, log_density="0", pymc="Flat()")


def _fold(base: Distribution, pymc: str, scipy: str | None = None, mean: str | None = None) -> Distribution:
    """The absolute value of a distribution that is symmetric about zero."""
    return Distribution(
        Support.POSITIVE,
        log_density="log(2) + base.log_density(y)",
        log_survival="log(2) + base.log_survival(y)",
        mean=mean,
        scipy=scipy,
        pymc=pymc,
        sampler=lambda rng, size, **values: np.abs(BoundDistribution(base, values).sample(size, rng)),
        components={"base": base},
    )


FAMILIES = (
    Family("gaussian", NORMAL, REAL_LINKS, (SIGMA,), aliases=("normal",)),
    Family(
        "t", STUDENT_T, REAL_LINKS, (SIGMA, Auxiliary("nu", "Gamma(2, 0.1)", size=10.0)),
        aliases=("student", "student_t"),
    ),
    Family("laplace", LAPLACE, REAL_LINKS, (replace(SIGMA, name="b"),)),
    Family(
        "asymmetriclaplace", ASYMMETRIC_LAPLACE, REAL_LINKS,
        (Auxiliary("b", "HalfCauchy({})", size=2.0, units=-1), Auxiliary("kappa", "LogNormal(0, 1)")),
    ),
    Family("exgaussian", EXGAUSSIAN, REAL_LINKS, (SIGMA, replace(SIGMA, name="nu"))),
    Family("vonmises", VON_MISES, ("identity",), (PRECISION,)),
)  # fmt: skip
BY_PRECISION = ({"sigma": "tau**-0.5"},)
_BY_LAMBDA = ({"sigma": "lam**-0.5"},)
PRIORS = (
    PriorDistribution("Normal", NORMAL, {"mu": 0.0, "sigma": 1.0}, "mu", "sigma", alternatives=BY_PRECISION),
    PriorDistribution(
        "StudentT", STUDENT_T, {"nu": None, "mu": 0.0, "sigma": 1.0}, "mu", "sigma", alternatives=_BY_LAMBDA
    ),
    PriorDistribution("Cauchy", CAUCHY, {"alpha": None, "beta": None}, "alpha", "beta"),
    PriorDistribution("Laplace", LAPLACE, {"mu": None, "b": None}, "mu", "b"),
    PriorDistribution("Logistic", LOGISTIC, {"mu": 0.0, "s": 1.0}, "mu", "s"),
    PriorDistribution(
        "TruncatedNormal",
        NORMAL,
        {"mu": 0.0, "sigma": 1.0, "lower": -inf, "upper": inf},
        "mu",
        is_truncated=True,
        alternatives=BY_PRECISION,
    ),
    PriorDistribution("Uniform", UNIFORM, {"lower": 0.0, "upper": 1.0}),
    PriorDistribution("Flat", FLAT, {}, is_proper=False),
    PriorDistribution("HalfFlat", Distribution(Support.POSITIVE, "0"), {}, is_proper=False),
    PriorDistribution(
        "HalfNormal",
        _fold(
            NORMAL.reparameterize(mu="0"),
            "HalfNormal(sigma=sigma)",
            "halfnorm(scale=sigma)",
            mean="sigma * sqrt(2 / pi)",
        ),
        {"sigma": 1.0},
        alternatives=BY_PRECISION,
    ),
    PriorDistribution(
        "HalfStudentT",
        _fold(STUDENT_T.reparameterize(mu="0"), "HalfStudentT(nu=nu, sigma=sigma)"),
        {"nu": None, "sigma": 1.0},
        alternatives=_BY_LAMBDA,
    ),
    PriorDistribution(
        "HalfCauchy",
        _fold(CAUCHY.reparameterize(alpha="0"), "HalfCauchy(beta=beta)", "halfcauchy(scale=beta)"),
        {"beta": None},
    ),
)
