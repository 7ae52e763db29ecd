"""Roughly how much the data say about each pooled effect. It steers the sampler, never the posterior."""

import numpy as np

from bayesform.distributions.links import LINKS
from bayesform.models.definition import DesignData, Likelihood, Parameter, ResolvedModel
from bayesform.terms.base import Predictor

INFORMATION_PER_TRIAL = 0.15


def estimate_information(model: ResolvedModel, parameter: Parameter) -> np.ndarray:
    """The diagonal of the Fisher information, in the parameter's shape."""
    total = np.zeros(parameter.shape)
    for likelihood, data in zip(model.likelihoods, model.design_data, strict=True):
        for predictor in likelihood.linear_predictors:
            for term in predictor.terms:
                if term.coefficient_name == parameter.name:
                    block, by_row = data.blocks[term.name], _estimate_by_row(likelihood, data, predictor)
                    squares = block.weights**2 * (data.weights * by_row)[:, None]
                    total += np.resize(
                        np.bincount(block.codes.ravel(), squares.ravel(), block.width), total.shape
                    )
    return total


def _estimate_by_row(likelihood: Likelihood, data: DesignData, predictor: Predictor) -> np.ndarray | float:
    family, observed = likelihood.family, data.response_data
    if LINKS[predictor.link].bounds == (0, 1):
        return INFORMATION_PER_TRIAL * (1 if observed.trials is None else np.sqrt(observed.trials))
    if predictor.parameter != family.parent:
        return 0.5
    if likelihood.response.error is not None:
        return np.exp(-2 * data.offsets["sigma"])
    if predictor.link == "log":
        # Zeros say little, and overdispersion caps what a large count says.
        return float(np.mean(observed.y != 0))
    if predictor.link != "identity":
        return 0.0
    y = np.log(observed.y[observed.y > 0]) if family.models_log else observed.y
    return 2 / float(y.var()) if len(y) and np.ptp(y) else 0.0
