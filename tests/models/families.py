"""Every family, written by hand in PyMC or SciPy from its linear predictor, with true values to simulate
from.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from scipy import special, stats

from tests.models.support import evaluate_graph

TRIALS = 12
THRESHOLDS = np.array([-1.0, 0.3, 1.4])
exp, expit = np.exp, special.expit


def softmax(eta):
    return special.softmax(np.column_stack([np.zeros(len(eta)), eta]), axis=1)


def stopping(eta, threshold):
    stop = np.column_stack([expit(threshold - eta[:, None]), np.ones(len(eta))])
    reach = np.column_stack([np.ones(len(eta)), np.cumprod(1 - stop[:, :-1], axis=1)])
    return pm.Categorical.dist(p=stop * reach)


class Case(NamedTuple):
    dist: object
    auxiliaries: dict
    intercept: object = 0.8
    slope: object = 0.5
    response: str = "y"


def weibull(eta, alpha):
    return pm.Weibull.dist(alpha, exp(eta) / special.gamma(1 + 1 / alpha))


def skew_normal(eta, sigma, alpha):
    scale = sigma / stats.skewnorm.std(alpha)
    return stats.skewnorm(alpha, eta - scale * stats.skewnorm.mean(alpha), scale)


def beta_binomial(eta, kappa):
    return pm.BetaBinomial.dist(n=TRIALS, alpha=expit(eta) * kappa, beta=expit(-eta) * kappa)


OUT_OF = {"response": "p(y, n)"}
TWO = {"intercept": [0.3, -0.2], "slope": [0.5, -0.6]}
CASES = {
    "gaussian": Case(lambda eta, sigma: pm.Normal.dist(eta, sigma), {"sigma": 0.7}),
    "t": Case(lambda eta, sigma, nu: pm.StudentT.dist(nu, mu=eta, sigma=sigma), {"sigma": 0.7, "nu": 5}),
    "laplace": Case(lambda eta, b: pm.Laplace.dist(eta, b), {"b": 0.7}),
    "asymmetriclaplace": Case(
        lambda eta, b, kappa: pm.AsymmetricLaplace.dist(kappa=kappa, mu=eta, b=b), {"b": 2, "kappa": 0.6}
    ),
    "exgaussian": Case(lambda eta, sigma, nu: pm.ExGaussian.dist(eta, sigma, nu=nu), {"sigma": 0.5, "nu": 1}),
    "vonmises": Case(lambda eta, kappa: pm.VonMises.dist(eta, kappa), {"kappa": 4}),
    "lognormal": Case(lambda eta, sigma: pm.LogNormal.dist(eta, sigma), {"sigma": 0.7}),
    "gamma": Case(lambda eta, alpha: pm.Gamma.dist(alpha, alpha / exp(eta)), {"alpha": 3}),
    "exponential": Case(lambda eta: pm.Exponential.dist(exp(-eta)), {}),
    "wald": Case(lambda eta, lam: pm.Wald.dist(mu=exp(eta), lam=lam), {"lam": 4}),
    "weibull": Case(weibull, {"alpha": 1.6}),
    "loglogistic": Case(lambda eta, alpha: stats.fisk(alpha, scale=exp(eta)), {"alpha": 4}),
    "lomax": Case(lambda eta, alpha: stats.lomax(alpha, scale=exp(eta)), {"alpha": 4}),
    "generalized_pareto": Case(lambda eta, xi: stats.genpareto(xi, scale=exp(eta)), {"xi": 0.2}),
    "skew_normal": Case(skew_normal, {"sigma": 0.7, "alpha": 3}),
    "tweedie": Case(None, {"phi": 2, "power": 1.4}),
    "beta": Case(lambda eta, kappa: pm.Beta.dist(mu=expit(eta), nu=kappa), {"kappa": 9}),
    "bernoulli": Case(lambda eta: pm.Bernoulli.dist(expit(eta)), {}),
    "binomial": Case(lambda eta: pm.Binomial.dist(TRIALS, expit(eta)), {}, **OUT_OF),
    "beta_binomial": Case(beta_binomial, {"kappa": 6}, **OUT_OF),
    "poisson": Case(lambda eta: pm.Poisson.dist(exp(eta)), {}),
    "negativebinomial": Case(lambda eta, alpha: pm.NegativeBinomial.dist(exp(eta), alpha), {"alpha": 2}),
    "hurdle_gamma": Case(
        lambda eta, alpha, psi: pm.HurdleGamma.dist(psi, alpha, alpha / exp(eta)), {"alpha": 3, "psi": 0.7}
    ),
    "hurdle_lognormal": Case(
        lambda eta, sigma, psi: pm.HurdleLogNormal.dist(psi, eta, sigma), {"sigma": 0.7, "psi": 0.7}
    ),
    "hurdle_poisson": Case(lambda eta, psi: pm.HurdlePoisson.dist(psi, exp(eta)), {"psi": 0.7}),
    "hurdle_negativebinomial": Case(
        lambda eta, alpha, psi: pm.HurdleNegativeBinomial.dist(psi, exp(eta), alpha), {"alpha": 2, "psi": 0.7}
    ),
    "zero_inflated_binomial": Case(
        lambda eta, psi: pm.ZeroInflatedBinomial.dist(psi, TRIALS, expit(eta)), {"psi": 0.7}, **OUT_OF
    ),
    "zero_inflated_poisson": Case(lambda eta, psi: pm.ZeroInflatedPoisson.dist(psi, exp(eta)), {"psi": 0.7}),
    "zero_inflated_negativebinomial": Case(
        lambda eta, alpha, psi: pm.ZeroInflatedNegativeBinomial.dist(psi, exp(eta), alpha),
        {"alpha": 2, "psi": 0.7}, intercept=1.5,
    ),
    "categorical": Case(lambda eta: pm.Categorical.dist(p=softmax(eta)), {}, **TWO),
    "cumulative": Case(
        lambda eta, threshold: pm.OrderedLogistic.dist(eta, threshold), {"threshold": THRESHOLDS}, intercept=0
    ),
    "sratio": Case(stopping, {"threshold": THRESHOLDS}, intercept=0),
    "multinomial": Case(
        lambda eta: pm.Multinomial.dist(TRIALS, softmax(eta)), {}, **TWO, response="counts(y0, y1, y2)"
    ),
    "dirichlet_multinomial": Case(
        lambda eta: pm.DirichletMultinomial.dist(TRIALS, exp(eta)), {}, [1.0, 0.5, 1.5], [0.5, -0.3, 0.0],
        "counts(y0, y1, y2)",
    ),
}  # fmt: skip


def true_values(family):
    case = CASES[family]
    values = {"Intercept": case.intercept, "x": case.slope, **case.auxiliaries}
    if "threshold" in values:
        del values["Intercept"]
    return {name: np.asarray(value, dtype=float) for name, value in values.items()}


def linear_predictor(family, x):
    return np.multiply.outer(x, CASES[family].slope) + CASES[family].intercept


def _claims(eta, phi, power):
    """A Tweedie's claim rate, and the shape and scale of one claim."""
    mu = exp(eta)
    return (
        mu ** (2 - power) / (phi * (2 - power)),
        (2 - power) / (power - 1),
        phi * (power - 1) * mu ** (power - 1),
    )


def draw(family, eta, seed=0, **auxiliaries):
    auxiliaries = CASES[family].auxiliaries | auxiliaries
    if family == "tweedie":
        rng, (rate, shape, scale) = np.random.default_rng(seed), _claims(eta, **auxiliaries)
        return np.array([rng.gamma(shape, s, n).sum() for n, s in zip(rng.poisson(rate), scale, strict=True)])
    distribution = CASES[family].dist(eta, **auxiliaries)
    if hasattr(distribution, "rvs"):
        return distribution.rvs(random_state=seed)
    return pm.draw(distribution, random_seed=seed, mode="FAST_COMPILE")


def log_density(family, y, eta, **auxiliaries):
    auxiliaries = CASES[family].auxiliaries | auxiliaries
    if family != "tweedie":
        distribution = CASES[family].dist(eta, **auxiliaries)
        return (
            distribution.logpdf(y)
            if hasattr(distribution, "logpdf")
            else evaluate_graph(pm.logp(distribution, y))
        )
    rate, shape, scale = _claims(eta, **auxiliaries)
    count = np.arange(1, 3000)[:, None]
    paid = stats.poisson.logpmf(count, rate) + stats.gamma.logpdf(
        np.where(y > 0, y, 1), count * shape, scale=scale
    )
    return np.where(y > 0, special.logsumexp(paid, axis=0), -rate)


def simulate(family, rows, seed=0):
    """The table, and its response as one array."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "w": rng.uniform(0.5, 2, rows), "n": TRIALS})
    y = draw(family, linear_predictor(family, frame.x.to_numpy()), seed)
    columns = {"y": y} if y.ndim == 1 else {f"y{i}": column for i, column in enumerate(y.T)}
    return frame.assign(**columns), y
