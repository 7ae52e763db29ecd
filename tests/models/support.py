"""Tables, and ways to read a model's densities without sampling it."""

import warnings

import numpy as np
import pandas as pd

import bayesform as bf
from bayesform.prediction.api import compute_prediction_draws
from bayesform.prediction.likelihood import compute_log_likelihood
from bayesform.prediction.linear import LinearPredictor
from bayesform.prediction.posterior import Posterior

ENGINES = ("native", "bambi")


def build_table(rows=120, seed=0):
    """Numbers x, z and w (positive); factors f, g and h with every cell filled; a response y."""
    rng = np.random.default_rng(seed)
    cell = rng.permutation(rows)
    frame = pd.DataFrame({"x": rng.normal(1, 1, rows), "z": rng.normal(-2, 0.5, rows)})
    frame["w"] = rng.uniform(0.5, 2, rows)
    frame["f"] = np.array(["no", "yes"])[cell % 2]
    frame["g"] = np.array(list("abc"))[cell // 2 % 3]
    frame["h"] = np.array(list("pqrs"))[cell // 6 % 4]
    frame["k"] = rng.choice([10, 20, 30], rows)
    frame["y"] = 1 + frame.x + (frame.g == "b") + rng.normal(size=rows)
    return frame


def build_quiet_model(*args, **settings):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", bf.BayesformWarning)
        return bf.model(*args, **settings)


def sample_point(model, seed=0, **chosen):
    """A valid value for every parameter."""
    rng, values = np.random.default_rng(seed), {}
    for name, parameter in model.resolved.parameters.items():
        value = rng.uniform(-0.3, 0.3, parameter.shape)
        if parameter.is_fixed:
            value = np.reshape([prior.args[0] for prior in parameter.priors], parameter.shape)
        elif parameter.role in ("hyper", "auxiliary"):
            value = value + (1.5 if name == "power" else 0.6)
        elif parameter.role == "threshold":
            value = value + np.arange(parameter.size) - 1
        elif parameter.role == "simplex":
            value = rng.dirichlet(np.ones(parameter.size))
        elif parameter.zero_sum:
            value = value - value.mean(axis=-1, keepdims=True)
        values[name] = np.asarray(chosen.get(name, value), dtype=float)
    return values


def build_posterior_at(model, values, draws=1):
    repeated = {name: np.broadcast_to(value, (1, draws, *value.shape)) for name, value in values.items()}
    return Posterior(model.resolved, repeated, seed=0)


def predict_at(model, values, data=None, **options):
    return compute_prediction_draws(build_posterior_at(model, values), data, **options)[1][:, 0]


def compute_log_likelihood_at(model, values):
    chunks = compute_log_likelihood(LinearPredictor(build_posterior_at(model, values), model.resolved.rows()))
    return np.concatenate([chunk for _, chunk in chunks])[:, 0]


def evaluate_graph(expression):
    import pytensor

    return pytensor.function([], expression, mode="FAST_COMPILE")()


def compute_pymc_log_densities(model, values):
    """From to_pymc(): each row's log-likelihood, and the log prior by variable, without Jacobians."""
    import pytensor.tensor as pt
    from pymc.logprob import conditional_logp

    graph = model.to_pymc()
    (observed,) = graph.observed_RVs
    given = {rv: pt.as_tensor(values[rv.name]) for rv in graph.free_RVs}
    given[observed] = graph.rvs_to_values[observed]
    terms = conditional_logp(given)
    *priors, likelihood = evaluate_graph([terms[value] for value in given.values()])
    return likelihood, {rv.name: prior.sum() for rv, prior in zip(graph.free_RVs, priors, strict=True)}


def assert_log_likelihood(model, values, expected):
    """Both what is sampled and what is reported after the fit."""
    np.testing.assert_allclose(compute_log_likelihood_at(model, values), expected, rtol=1e-6, atol=1e-9)
    likelihood, priors = compute_pymc_log_densities(model, values)
    np.testing.assert_allclose(likelihood, expected, rtol=1e-6, atol=1e-9)
    return priors


def assert_recovers(fit, truth):
    """No divergences, and every true value within four posterior sds."""
    assert fit.converged and not fit.verdict.divergences, fit.verdict
    for name, value in truth.items():
        draws = fit.posterior.samples[name]
        assert (np.abs(draws.mean(axis=0) - value) < 4 * draws.std(axis=0)).all(), name
