"""A frequency table as the observations that it counts, for checks that simulate each observation."""

from dataclasses import replace

import numpy as np

from bayesform.prediction.posterior import Posterior

MAX_OBSERVATIONS = 200_000


def expand_counted_rows(posterior: Posterior) -> Posterior:
    """Each row repeated by its weight, if the weights are whole numbers and the response is a category.

    Any other response may be an average over its weight, so its row stays one observation.
    """
    model, response = posterior.model, posterior.model.response
    is_category = model.family.support in ("binary", "ordinal", "categorical")
    if response.weights is None or not is_category or model.latent_columns or model.frame is None:
        return posterior
    weights = model.training_data.weights
    if (weights % 1).any() or weights.sum() > MAX_OBSERVATIONS:
        return posterior
    rows = np.arange(len(weights)).repeat(weights.astype(np.int64))
    expanded = replace(
        model,
        likelihoods=(replace(model.likelihood, response=replace(response, weights=None)),),
        frame=model.frame.iloc[rows],
        table=None if model.table is None else model.table.iloc[rows],
        row_count=len(rows),
    )
    return replace(posterior, model=expanded)
