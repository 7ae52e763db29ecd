"""The response given the family's parameters: its mean and new values, within bounds if it has any."""

import numpy as np

from bayesform.distributions.bound import BoundDistribution
from bayesform.distributions.families import Family
from bayesform.models.definition import RESIDUAL_CORRELATION
from bayesform.prediction.posterior import Posterior
from bayesform.prediction.prior_distributions import compute_correlation_roots

type Parameters = dict[str, np.ndarray]
type Bounds = tuple[np.ndarray, np.ndarray]


def slice_bounds(bounds: Bounds | None, chunk: slice) -> Bounds | None:
    return (bounds[0][chunk, None], bounds[1][chunk, None]) if bounds else None


def compute_mean(family: Family, parameters: Parameters, bounds: Bounds | None = None) -> np.ndarray:
    """E[y]. Without `bounds`, `parameters` may lack those that it does not depend on."""
    if bounds is None:
        return family.mean(**parameters)
    return BoundDistribution(family.distribution, parameters).compute_mean_within(*bounds)


def sample_response(
    family: Family, parameters: Parameters, rng: np.random.Generator, bounds: Bounds | None = None
) -> np.ndarray:
    """New responses, rows x samples, as floats. Categories are their indices."""
    distribution, shape = (
        BoundDistribution(family.distribution, parameters),
        parameters[family.parent].shape[:2],
    )
    if bounds is None:
        return np.asarray(distribution.sample(shape, rng), dtype=float)
    return distribution.sample_within(*bounds, shape, rng)


def sample_joint_response(
    posterior: Posterior, parameters: Parameters, seed: list[int], bounds: Bounds | None = None
) -> np.ndarray:
    """`sample_response`, such that the calls for a model's responses with one `seed` make a joint draw."""
    model = posterior.model
    if not model.joint_likelihoods:
        return sample_response(model.family, parameters, np.random.default_rng(seed), bounds)
    index = [each.response.name for each in model.joint_likelihoods].index(model.response.name)
    if not model.spec.residual_correlation:
        return sample_response(model.family, parameters, np.random.default_rng([*seed, index]), bounds)
    weights = compute_correlation_roots(posterior.samples[RESIDUAL_CORRELATION])[:, index]
    rng, shape = np.random.default_rng(seed), parameters["mu"].shape
    noise = np.vecdot(rng.standard_normal((*shape, weights.shape[1])), weights)
    if (nu := parameters.get("nu")) is not None:
        noise *= np.sqrt(nu / rng.chisquare(nu, shape))
    return parameters["mu"] + parameters["sigma"] * noise
