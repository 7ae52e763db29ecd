"""The groups that ArviZ's checks read, beyond the posterior draws."""

from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesform.models.idata import build_dataset, build_parameter_dataset
from bayesform.outputs.general.predictions import label_predictions, log_likelihood
from bayesform.prediction.api import Predictand
from bayesform.prediction.posterior import DrawsError, Posterior
from bayesform.prediction.prior import compute_log_prior, sample_prior
from bayesform.terms.base import ROW_DIMENSION

if TYPE_CHECKING:
    import xarray as xr

PRIOR_DRAWS = 1000


def add_arviz_groups(source: xr.DataTree, posterior: Posterior) -> xr.DataTree:
    """A copy of `source` with the further groups. Rows are numbered from 0, as in `observed_data`."""
    tree, model = source.copy(), posterior.model
    row_numbers = {ROW_DIMENSION: np.arange(model.row_count)}
    tree["log_likelihood"] = log_likelihood(posterior).assign_coords(row_numbers).to_dataset()
    tree["posterior_predictive"] = _build_response_dataset(posterior)
    draws = tree["posterior"].to_dataset()
    for likelihood in model.likelihoods:
        _add_row_parameters(draws, posterior.select_response(likelihood.response.name))
    tree["posterior"] = draws
    if log_priors := _compute_log_priors(posterior):
        tree["log_prior"] = build_dataset({name: ((), values) for name, values in log_priors.items()}, {})
    if not any(prior.is_improper for p in model.parameters.values() for prior in p.distinct_priors):
        prior = sample_prior(model, PRIOR_DRAWS, posterior.seed)
        tree["prior"] = build_parameter_dataset(model, prior.draws)
        # Wide priors can overflow the response.
        with suppress(DrawsError):
            tree["prior_predictive"] = _build_response_dataset(prior)
    return tree


def _add_row_parameters(draws: xr.Dataset, posterior: Posterior) -> None:
    """The mean, and each family parameter that has a formula, under Bambi's name for it."""
    mean = None
    for kind in ["mean", *(predictor.parameter for predictor in posterior.model.predictors)]:
        name = posterior.model.likelihood.prefix + kind
        # A mean may be infinite, as under a heavy tail.
        with suppress(DrawsError):
            dataset = _build_prediction_dataset(posterior, kind, f"`{name}`" if name in draws else name)
            ((key, values),) = dataset.data_vars.items()
            mean = values if kind == "mean" else mean
            # The parent parameter is often the mean, so the two share memory.
            draws[key] = mean if mean is not None and values.equals(mean) else values


def _compute_log_priors(posterior: Posterior) -> dict[str, np.ndarray]:
    """Chains x draws by parameter. As in `sensitivity`, a prior with hyperparameters is not scaled."""
    return {
        parameter.name: compute_log_prior(posterior, [parameter.name]).reshape(posterior.shape)
        for parameter in posterior.model.reported
        if not all(any(isinstance(arg, str) for arg in prior.args) for prior in parameter.distinct_priors)
    }


def _build_prediction_dataset(posterior: Posterior, kind: str, name: str) -> xr.Dataset:
    predictand = Predictand(posterior, kind=kind, as_sampled=True)
    values = predictand.draws(predictand.rows(None))
    return label_predictions(predictand, name, pd.RangeIndex(len(values)), values).to_dataset()


def _build_response_dataset(posterior: Posterior) -> xr.Dataset:
    import xarray as xr

    names = [likelihood.response.name for likelihood in posterior.model.likelihoods]
    return xr.merge(
        _build_prediction_dataset(posterior.select_response(name), "response", name) for name in names
    )
