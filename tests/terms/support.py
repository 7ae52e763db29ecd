"""References for Gaussian models, by generalized least squares."""

import numpy as np

import bayesform as bf


def fit_quietly(formula, data, **options):
    return bf.fit(formula, data, seed=1, progress=False, **options)


def condition_normal(covariance, y, noise_sd):
    """The mean and sd of a zero-mean normal vector whose first elements are observed with noise."""
    count = len(y)
    gain = np.linalg.solve(covariance[:count, :count] + noise_sd**2 * np.eye(count), covariance[:count]).T
    return gain @ y, np.sqrt(np.diag(covariance - gain @ covariance[:count]))


def assert_predictions_match(predicted, mean, sd):
    np.testing.assert_allclose((predicted["mean"] - mean) / sd, 0, atol=0.12)
    np.testing.assert_allclose(predicted["sd"], sd, rtol=0.08)


def integrate_posterior(grid, log_prior, build_covariance, y):
    """The posterior mean and sd of each column of `grid`, whose rows are equally spaced hyperparameters."""
    log_weights = []
    for point in grid:
        covariance = build_covariance(*point)
        log_likelihood = -(np.linalg.slogdet(covariance)[1] + y @ np.linalg.solve(covariance, y)) / 2
        log_weights.append(log_likelihood + log_prior(*point))
    weights = np.exp(log_weights - np.max(log_weights))
    mean = np.average(grid, axis=0, weights=weights)
    return mean, np.sqrt(np.average((grid - mean) ** 2, axis=0, weights=weights))


def assert_posterior_matches(fit, names, mean, sd):
    draws = np.column_stack([fit.posterior.samples[name] for name in names])
    np.testing.assert_allclose((draws.mean(axis=0) - mean) / sd, 0, atol=0.15)
    np.testing.assert_allclose(draws.std(axis=0), sd, rtol=0.12)
