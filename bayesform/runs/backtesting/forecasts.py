"""One window of a back-test: a fit to the earlier rows, and its forecasts."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesform.diagnostics.inference import sample_posterior
from bayesform.errors import BayesformWarning
from bayesform.models.definition import ResolvedModel
from bayesform.models.resolve import resolve_model
from bayesform.models.table import Table
from bayesform.outputs.general.scores import score_rows
from bayesform.outputs.sports import games, outcomes
from bayesform.outputs.sports.fixtures import get_fitted_teams, read_sides
from bayesform.outputs.summary import compute_estimates
from bayesform.prediction.api import Predictand
from bayesform.prediction.likelihood import read_observed_rows
from bayesform.prediction.population import Population
from bayesform.prediction.posterior import Posterior
from bayesform.spec.request import Request
from bayesform.terms.response import read_response

BASE_RATES = [f"base_{outcome}" for outcome in outcomes.OUTCOMES]


@dataclass(frozen=True)
class WindowJob:
    """`request` has no data. The model is resolved from `training` alone, so nothing later can affect it."""

    request: Request
    training: Table
    forecast_rows: pd.DataFrame

    def resolve_model(self) -> ResolvedModel:
        with warnings.catch_warnings(action="ignore", category=BayesformWarning):
            return resolve_model(self.request, self.training)


def has_match_results(model: ResolvedModel) -> bool:
    """Whether each row is a match with a winner or a draw."""
    if model.spec.matches:
        return (
            model.response.name == "goals" and model.family.support == "count" and len(model.predictors) == 1
        )
    return games.find_pair_columns(model) is not None and model.family.support != "trials"


def forecast_window(job: WindowJob) -> pd.DataFrame:
    model = job.resolve_model()
    trace, sampling, diagnostics = sample_posterior(model)
    table = forecast_rows(Posterior(model, trace.draws, sampling.seed), job.forecast_rows)
    return table.assign(training_rows=len(job.training.rows), converged=diagnostics.converged)


def forecast_rows(posterior: Posterior, rows: pd.DataFrame) -> pd.DataFrame:
    """An unseen team or level is drawn from its population."""
    model = posterior.model
    if not has_match_results(model):
        return _forecast_responses(posterior, rows)
    if model.spec.matches:
        sides = read_sides(model, rows, needs_goals=True)
        new_teams = sorted(set(sides["attack"]).difference(get_fitted_teams(model)))
        table = outcomes.build_outcome_table(posterior, sides, new_teams, allows_new_levels=True)
        leads = outcomes.read_match_leads(sides)
        table[["home_goals", "away_goals"]] = sides["goals"].to_numpy().reshape(-1, 2)
    else:
        observed = read_observed_rows(model, rows)
        table = pd.DataFrame(
            games.get_game_pairs(model, observed.frame), observed.frame.index, ["home", "away"]
        )
        table[outcomes.OUTCOMES] = outcomes.forecast_games(posterior, observed, allows_new=True)
        leads = games.read_leads(model, observed)
    table["result"] = np.array(outcomes.OUTCOMES)[outcomes.encode_results(leads).argmax(axis=1)]
    return table.assign(**dict(zip(BASE_RATES, outcomes.compute_base_rates(model), strict=True)))


def _forecast_responses(posterior: Posterior, data: pd.DataFrame) -> pd.DataFrame:
    model = posterior.model
    rows = read_observed_rows(model, data)
    scores = score_rows(posterior, rows, Population(posterior, "sample", confirm_new=True))
    observed = read_response(model.response, model.family, rows)
    predictand = Predictand(posterior, new_levels="sample", confirm_new=True, as_sampled=True)
    if categories := predictand.categories:
        means = predictand.reduce_rows(rows, lambda draws: draws.mean(axis=1))
        actual = observed.y if observed.y.ndim > 1 else np.eye(len(categories))[observed.y.astype(int)]
        columns = [f"{kind}[{category}]" for kind in ("observed", "mean") for category in categories]
        table = pd.DataFrame(np.hstack([actual, means]), scores.index, columns)
    else:
        estimates = predictand.reduce_rows(rows, compute_estimates)
        table = pd.DataFrame(estimates, scores.index, ["mean", "sd", "lower", "upper"])
        is_censored = False if observed.censored is None else observed.censored
        table.insert(0, "observed", np.where(is_censored, np.nan, observed.y))
    scores = scores.rename(columns={"rmse": "squared_error", "mae": "absolute_error"})
    return table.join(scores.drop(columns="expected_coverage", errors="ignore"))
