"""Simulation-based calibration: `python -m tests.engines.native.calibration [REPEATS [CASE ...]]`.

Parameters are drawn from the prior and data from the model by NumPy alone. If the sampler is exact, the
true value's rank among the posterior draws is uniform.
"""

import sys
import warnings
from contextlib import ExitStack
from unittest import mock

import numpy as np
import pandas as pd
from scipy import special, stats

import bayesform as bf
from tests.engines.native import calibration_designs

ROWS, GROUPS, BINS, THINNED = 40, 5, 10, 99
AUXILIARY_PRIORS = {
    "sigma": ("HalfNormal(1)", stats.halfnorm()),
    "b": ("Gamma(3, 3)", stats.gamma(3, scale=1 / 3)),
    "nu": ("Gamma(4, 0.5)", stats.gamma(4, scale=2)),
    "alpha": ("Gamma(5, 1)", stats.gamma(5)),
    "lam": ("Gamma(5, 1)", stats.gamma(5)),
    "kappa": ("Gamma(20, 1)", stats.gamma(20)),
    "phi": ("Gamma(5, 5)", stats.gamma(5, scale=0.2)),
    "power": ("Uniform(1.2, 1.8)", stats.uniform(1.2, 0.6)),
    "psi": ("Beta(6, 3)", stats.beta(6, 3)),
    "zoi": ("Beta(3, 6)", stats.beta(3, 6)),
    "coi": ("Beta(3, 3)", stats.beta(3, 3)),
    "xi": ("Uniform(-0.2, 0.6)", stats.uniform(-0.2, 0.8)),
}


def simulate_negative_binomial(rng, eta, alpha):
    return rng.poisson(rng.gamma(alpha, np.exp(eta) / alpha))


def simulate_tweedie(rng, eta, phi, power):
    claims = rng.poisson(np.exp((2 - power) * eta) / (phi * (2 - power)))
    return rng.gamma(claims * (2 - power) / (power - 1), phi * (power - 1) * np.exp((power - 1) * eta))


def redraw_zeros(draw):
    values = draw()
    while (zero := values == 0).any():
        values[zero] = draw()[zero]
    return values


def add_zeros(rng, psi, values):
    return values * (rng.random(len(values)) < psi)


def simulate_skew_normal(rng, eta, sigma, alpha):
    standard = stats.skewnorm(alpha)
    return eta + sigma * (standard.rvs(len(eta), random_state=rng) - standard.mean()) / standard.std()


def simulate_zero_one_inflated_beta(rng, eta, kappa, zoi, coi):
    inside = rng.beta(kappa * special.expit(eta), kappa * special.expit(-eta))
    return np.where(rng.random(len(eta)) < zoi, rng.random(len(eta)) < coi, inside)


# Each takes the generator, the linear predictor and the auxiliaries that its arguments name.
SIMULATORS = {
    "gaussian": lambda rng, eta, sigma: rng.normal(eta, sigma),
    "t": lambda rng, eta, sigma, nu: eta + sigma * rng.standard_t(nu, len(eta)),
    "lognormal": lambda rng, eta, sigma: rng.lognormal(eta, sigma),
    "bernoulli": lambda rng, eta: rng.binomial(1, special.expit(eta)),
    "bernoulli/probit": lambda rng, eta: rng.binomial(1, special.ndtr(eta)),
    "binomial/cloglog": lambda rng, eta: rng.binomial(5, 1 - np.exp(-np.exp(eta))),
    "binomial": lambda rng, eta: rng.binomial(5, special.expit(eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "negativebinomial": simulate_negative_binomial,
    "gamma": lambda rng, eta, alpha: rng.gamma(alpha, np.exp(eta) / alpha),
    "exponential": lambda rng, eta: rng.exponential(np.exp(eta)),
    "wald": lambda rng, eta, lam: rng.wald(np.exp(eta), lam),
    "beta": lambda rng, eta, kappa: rng.beta(kappa * special.expit(eta), kappa * special.expit(-eta)),
    "cumulative": lambda rng, eta, threshold: np.searchsorted(threshold, rng.logistic(eta)),
    "zero_inflated_poisson": lambda rng, eta, psi: add_zeros(rng, psi, rng.poisson(np.exp(eta))),
    "zero_inflated_binomial": lambda rng, eta, psi: add_zeros(rng, psi, rng.binomial(5, special.expit(eta))),
    "zero_inflated_negativebinomial": lambda rng, eta, alpha, psi: add_zeros(
        rng, psi, simulate_negative_binomial(rng, eta, alpha)
    ),
    "hurdle_poisson": lambda rng, eta, psi: add_zeros(
        rng, psi, redraw_zeros(lambda: rng.poisson(np.exp(eta)))
    ),
    "hurdle_negativebinomial": lambda rng, eta, alpha, psi: add_zeros(
        rng, psi, redraw_zeros(lambda: simulate_negative_binomial(rng, eta, alpha))
    ),
    "tweedie": simulate_tweedie,
    "hurdle_gamma": lambda rng, eta, alpha, psi: add_zeros(rng, psi, rng.gamma(alpha, np.exp(eta) / alpha)),
    "laplace": lambda rng, eta, b: rng.laplace(eta, b),
    "exgaussian": lambda rng, eta, sigma, nu: rng.normal(eta, sigma) + rng.exponential(nu, len(eta)),
    "weibull": lambda rng, eta, alpha: (
        np.exp(eta) / special.gamma(1 + 1 / alpha) * rng.weibull(alpha, len(eta))
    ),
    "beta_binomial": lambda rng, eta, kappa: rng.binomial(
        5, rng.beta(kappa * special.expit(eta), kappa * special.expit(-eta))
    ),
    "hurdle_lognormal": lambda rng, eta, sigma, psi: add_zeros(rng, psi, rng.lognormal(eta, sigma)),
    "skew_normal": simulate_skew_normal,
    "zero_one_inflated_beta": simulate_zero_one_inflated_beta,
    "lomax": lambda rng, eta, alpha: np.exp(eta) * rng.pareto(alpha, len(eta)),
    "generalized_pareto": lambda rng, eta, xi: stats.genpareto.rvs(xi, scale=np.exp(eta), random_state=rng),
}


# Designs that take the sampler's other paths, as (simulator, rows, groups, prior sd of the scale).
DESIGNS = {
    "quadrature": ("bernoulli", 200, 100, 3.0),
    "metropolis": ("bernoulli", 6000, GROUPS, 0.5),
    "fixed paths": ("negativebinomial",),
    "fitted proposal": ("gaussian",),
    "interpolation": ("poisson", 400, 40, 1.0),
    "runs": ("poisson", 5000, 150, 0.5),
}
# The limits that make a small design take a path that is meant for large or hard ones.
LIMITS = {
    "fixed paths": {"metropolis.MIN_ACCEPTANCE": 2.0},
    "fitted proposal": {"metropolis.MAX_UNFITTED_SD": 0.0},
    "careers": {
        "geometry.partition.BUDGET_FRACTION": 0.0,
        "geometry.partition.MAX_PARENTS_PER_LEVEL": 1.0,
    },
    "interpolation": {
        "geometry.whitening.MIN_INTERPOLATED_ENTRIES": 0,
        "geometry.interpolation.MIN_COST": 0.0,
        "geometry.interpolation.MAX_COST_FRACTION": 9.0,
        "geometry.interpolation.REACHES": (1.7,),
    },
}


def simulate(case, rng, row_count=ROWS, group_count=GROUPS, scale=0.5):
    """The true parameters by printed name, their priors, and data."""
    code = SIMULATORS[case].__code__
    auxiliaries = code.co_varnames[2 : code.co_argcount]
    priors = {"x": "Normal(0, 0.5)", "1|g": f"Normal(0, HalfNormal({scale}))"}
    truth = {"x": rng.normal(0, 0.5), "1|g_sigma": abs(rng.normal(0, scale))}
    effects, x, g = (
        rng.normal(0, truth["1|g_sigma"], group_count),
        rng.uniform(-1, 1, row_count),
        np.arange(row_count) % group_count,
    )
    truth["1|g[0]"] = effects[0]
    if auxiliaries == ("threshold",):
        priors["threshold"], arguments = "Normal(0, 1.5)", {"threshold": np.sort(rng.normal(0, 1.5, 2))}
        truth["threshold[0]"], truth["threshold[1]"] = arguments["threshold"]
    else:
        arguments = {name: AUXILIARY_PRIORS[name][1].rvs(random_state=rng) for name in auxiliaries}
        priors |= {"Intercept": "Normal(0.3, 0.5)"} | {
            name: AUXILIARY_PRIORS[name][0] for name in auxiliaries
        }
        truth |= {"Intercept": rng.normal(0.3, 0.5)} | arguments
    y = SIMULATORS[case](rng, truth.get("Intercept", 0) + truth["x"] * x + effects[g], **arguments)
    # Selecting on the data alone leaves the ranks uniform.
    if (auxiliaries == ("threshold",) and len(set(y)) < 3) or (
        case == "beta" and not ((y > 0) & (y < 1)).all()
    ):
        return simulate(case, rng)
    return truth, priors, pd.DataFrame({"y": y, "x": x, "g": g})


def simulate_case(case, rng):
    """The true parameters by printed name, and the arguments of `bf.fit`."""
    if design := calibration_designs.DESIGNS.get(case):
        while (result := design(truth := calibration_designs.Truth(rng), rng)) is None:
            pass
        formula, data, options = result
        return truth.values, formula, data, options | {"priors": truth.priors}
    case, *sizes = DESIGNS.get(case, (case,))
    family, _, link = case.partition("/")
    response = "p(y, 5)" if family in ("binomial", "zero_inflated_binomial", "beta_binomial") else "y"
    values, priors, data = simulate(case, rng, *sizes)
    return values, f"{response} ~ x + (1|g)", data, {"family": family, "link": link or None, "priors": priors}


def compute_uniformity_p_value(ranks):
    """A chi-squared test, and tests of the mean and the variance, which detect a bias sooner."""
    scores = stats.zscore(np.arange(THINNED + 1))
    z = [values[ranks].sum() / np.sqrt(len(ranks)) for values in (scores, stats.zscore(scores**2))]
    chi_squared = stats.chisquare(np.bincount(ranks * BINS // (THINNED + 1), minlength=BINS))
    return min(1, 3 * chi_squared.pvalue, *(3 * 2 * special.ndtr(-np.abs(z))))


def compute_p_values(case, repeats, wrong_priors=None):
    """A test of uniform ranks for each parameter. `wrong_priors` go to the fit only."""
    rng, ranks = np.random.default_rng(list(case.encode())), []
    thinning = 10 if case in calibration_designs.DESIGNS else 4
    for seed in range(repeats):
        truth, formula, data, options = simulate_case(case, rng)
        options["priors"] |= wrong_priors or {}
        with warnings.catch_warnings(action="ignore", category=bf.BayesformWarning), ExitStack() as stack:
            if case in DESIGNS or case in LIMITS:
                # One short chain often fails the checks, and a retry would replace the path's draws with
                # NUTS's.
                stack.enter_context(mock.patch("bayesform.diagnostics.inference.RETRIES", 0))
            for name, value in LIMITS.get(case, {}).items():
                stack.enter_context(mock.patch(f"bayesform.engines.native.{name}", value))
            fit = bf.fit(formula, data, seed=seed, chains=1, draws=thinning * THINNED, **options)
        samples = fit.posterior.thin_draws(THINNED).samples
        draws = {
            label: values
            for p in fit.model.resolved.reported
            for label, values in zip(p.labels, samples[p.name].reshape(-1, p.size).T, strict=True)
        }
        ranks.append({name: (draws[name] < value).sum() for name, value in truth.items()})
    return pd.DataFrame(ranks).apply(compute_uniformity_p_value)


def main(repeats=500, *cases):
    results = {}
    for case in cases or (*SIMULATORS, *DESIGNS, *calibration_designs.DESIGNS):
        results[case] = compute_p_values(case, int(repeats))
        print(f"{case:32} minimum p {results[case].min():.4f} ({results[case].idxmin()})", flush=True)
    every = pd.concat(results)
    print(f"{len(every)} tests of {repeats} fits each; the minimum p is {every.min():.4f}.")
    return int(every.min() < 0.01 / len(every))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
