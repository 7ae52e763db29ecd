"""Intraclass correlations: each grouping factor's fraction of the variance that fixed effects leave."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesform.errors import SpecError
from bayesform.outputs.context import OutputContext
from bayesform.outputs.general.draw_tables import (
    MaxDraws,
    describe_thinning,
    limit_draws,
    returns_draws,
    tabulate_draws,
)
from bayesform.outputs.general.group_distribution import GroupDistribution
from bayesform.outputs.general.variance import compute_variance
from bayesform.outputs.options import Probability
from bayesform.outputs.registry import register_output
from bayesform.outputs.summary import PROBABILITY
from bayesform.outputs.tables import annotate_table
from bayesform.prediction.api import Predictand
from bayesform.prediction.posterior import Posterior
from bayesform.prediction.response import Parameters
from bayesform.terms.base import Term
from bayesform.terms.known_covariance import KnownCovarianceTerm

LATENT_VARIANCES = {"logit": np.pi**2 / 3, "probit": 1.0, "cloglog": np.pi**2 / 6}
MAX_VALUES = 20_000_000
MIN_DRAWS = 400


@register_output(key="icc", per_row=returns_draws)
def compute_icc(
    context: OutputContext,
    *,
    prob: Probability = PROBABILITY,
    max_draws: MaxDraws = None,
    return_draws: bool = False,
) -> pd.DataFrame:
    """Each grouping factor's variance, as a fraction of that of all groups plus the residual variance."""
    model = context.model
    model.require_linear("The ICC")
    terms_by_grouping: dict[str, list[Term]] = {}
    groupings = [
        (term, term.grouping) for term in model.predictors[0].terms if term.is_group and term.grouping
    ]
    independent = {each.name for term, each in groupings if not isinstance(term, KnownCovarianceTerm)}
    for term, grouping in groupings:
        is_ambiguous = isinstance(term, KnownCovarianceTerm) and grouping.name in independent
        terms_by_grouping.setdefault(f"gr({grouping.name})" if is_ambiguous else grouping.name, []).append(
            term
        )
    if not terms_by_grouping:
        raise SpecError("The ICC needs a group term, such as (1|school), but the main formula has none.")
    posterior, residual, method = _compute_residual_variance(context.posterior, max_draws)
    variances = np.array([_compute_group_variance(posterior, terms) for terms in terms_by_grouping.values()])
    labels = pd.Index(list(terms_by_grouping), name="group")
    table = tabulate_draws(labels, variances / (variances.sum(axis=0) + residual), prob, return_draws)
    note = f"Adjusted for the fixed effects, on the link scale. The residual variance is {method}."
    return annotate_table(table, note + describe_thinning(posterior, context.posterior))


def _compute_group_variance(posterior: Posterior, terms: list[Term]) -> np.ndarray:
    """The variance that one grouping adds to a row's predictor, averaged over rows, as slopes require."""
    rows, weights = posterior.model.rows(), posterior.model.training_data.weights
    columns = []
    for term in terms:
        assert term.grouping is not None
        levels = term.grouping.build_block(rows)
        variances = np.square(levels.weights)
        if isinstance(term, KnownCovarianceTerm):
            variances = variances * np.square(term.covariance.root_array).sum(axis=1)[levels.codes]
        columns.append(term.build_effect_block(rows).to_dense() * np.sqrt(variances.sum(axis=1))[:, None])
    design = np.hstack(columns)
    moments = (design.T * (weights / weights.sum())) @ design
    return (GroupDistribution(posterior, terms).covariance * moments).sum(axis=(1, 2))


def _compute_residual_variance(
    posterior: Posterior, max_draws: int | None
) -> tuple[Posterior, np.ndarray | float, str]:
    """The posterior that was used, the variance on the link scale in each sample, and its definition."""
    model = posterior.model
    family, link = model.family, model.predictors[0].link
    is_latent = family.support in ("binary", "trials", "ordinal") and not family.auxiliaries
    if family.models_hazard:  # The log cumulative hazard has the cloglog link's latent distribution.
        is_latent, link = True, "cloglog"
    if is_latent and link in LATENT_VARIANCES:
        text = f"that of the latent {link} distribution, {LATENT_VARIANCES[link]:.3g}"
        return limit_draws(posterior, max_draws, posterior.sample_count, 0), LATENT_VARIANCES[link], text
    is_additive = link == "identity" and family.support == "real"
    is_lognormal = family.models_log and "sigma" in family.parameter_names
    error = SpecError(
        f"The {family.name} family with the {link} link has no residual variance on the link scale, so it "
        'has no ICC. Compare the groups\' scales with summary(kind="scale").'
    )
    if family.has_categories or family.support.has_trials:
        raise error
    if not (is_additive or is_lognormal or link == "log" or (link, family.support) == ("logit", "unit")):
        raise error
    predictand = Predictand(posterior, kind="response")
    if (is_additive or is_lognormal) and len(model.predictors) == 1:
        rows, weights = model.rows(model.rows().frame.iloc[:1]), np.ones(1)
    else:
        rows, inverse = predictand.merge_rows(model.rows(), for_parameters=True)
        weights = np.bincount(inverse, model.training_data.weights) / model.training_data.weights.sum()
    posterior = limit_draws(posterior, max_draws, MAX_VALUES / len(rows), MIN_DRAWS)

    def sum_chunk(chunk: slice, parameters: Parameters) -> Parameters:
        if is_additive or is_lognormal:
            variance = parameters["sigma"] ** 2 if is_lognormal else compute_variance(family, parameters)
            if variance is None:
                raise error
            parameters = {"variance": variance}
        shape = (chunk.stop - chunk.start, posterior.sample_count)
        return {name: weights[chunk] @ np.broadcast_to(value, shape) for name, value in parameters.items()}

    means: Parameters = {}
    for _, sums in Predictand(replace(posterior, uses_residuals=False), kind="response").map_parameters(
        rows, sum_chunk
    ):
        means = {name: means.get(name, 0.0) + value for name, value in sums.items()}
    if is_additive or is_lognormal:
        return posterior, means["variance"], "its mean over the rows"
    if (variance := compute_variance(family, means)) is None:
        raise error
    mean = family.mean(**means)
    if link == "log":
        return posterior, np.log1p(variance / mean**2), "log(1 + variance / mean^2), at the rows' average"
    return posterior, variance / (mean * (1 - mean)) ** 2, "from the delta method, at the rows' average"
