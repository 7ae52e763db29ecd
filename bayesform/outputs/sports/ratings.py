"""Who beats whom under a Bradley-Terry model, and players or teams from best to worst."""

from itertools import combinations
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from bayesform.errors import SpecError, build_unknown_error
from bayesform.models.definition import ResolvedModel
from bayesform.outputs.context import OutputContext
from bayesform.outputs.options import (
    Integer,
    Names,
    PairsOrData,
    Probability,
    ReadSettings,
)
from bayesform.outputs.registry import register_output
from bayesform.outputs.sports import games
from bayesform.outputs.summary import ESTIMATES, PROBABILITY, compute_estimates
from bayesform.prediction.api import iterate_prediction_chunks
from bayesform.prediction.posterior import Posterior
from bayesform.terms.base import Term
from bayesform.terms.temporal import TemporalTerm
from bayesform.utils import limits

MAX_PAIRS = 200_000


class Ratings(NamedTuple):
    """One number for each player or team: `draws` is levels x samples, and higher is better."""

    term: Term
    levels: tuple[str, ...]
    draws: np.ndarray


def _find_rating_terms(model: ResolvedModel) -> dict[str, Term]:
    terms = [t for t in model.predictors[0].terms if t.grouping and len(model.parameters[t.name].shape) == 1]
    return {
        term.grouping.name if term.grouping and term.name == term.text else term.name: term
        for term in terms
        if not (term.index and term.factors)
    }


def find_moving_terms(model: ResolvedModel) -> dict[str, TemporalTerm]:
    """The processes in time by team, under the name of the constant rating that they add to, if any."""
    constant = {term.grouping: name for name, term in _find_rating_terms(model).items()}
    return {
        constant.get(grouping, grouping.name): term
        for term in model.predictors[0].terms
        if isinstance(term, TemporalTerm)
        and (grouping := term.index.grouping)
        and len(model.parameters[term.name].shape) == 1
    }


def list_lower_is_better(model: ResolvedModel) -> list[str]:
    """The factors in the `skills` key, and a match table's `defence`, alone or by season."""
    requested = model.spec.get_output_options("skills").get("lower_is_better", ())
    names = [*_find_rating_terms(model), *find_moving_terms(model)] if model.spec.matches else []
    return [*requested, *(name for name in names if "defence" in name.split(":"))]


def get_ratings(posterior: Posterior, lower_is_better: Names | None = None) -> dict[str, Ratings]:
    """Each group intercept and pair() term, by factor. By default, signs follow the `skills` key.

    A rating that moves is taken at each team's last fitted time.
    """
    model, samples = posterior.model, posterior.samples
    model.require_linear("A rating")
    ratings = {
        name: Ratings(term, model.parameters[term.name].axes[0].labels, samples[term.name].T)
        for name, term in _find_rating_terms(model).items()
    }
    for name, term in find_moving_terms(model).items():
        assert term.index.grouping is not None
        latest = samples[term.name].T[np.roll(term.index.is_first, -1)]
        constant = ratings.get(name) or Ratings(term, term.index.grouping.labels, np.zeros(()))
        ratings[name] = constant._replace(draws=constant.draws + latest)
    if not ratings:
        raise SpecError(
            "This model rates no players or teams. It needs a term like (1|player) or pair(a, b)."
        )
    for name in set(lower_is_better or ()).difference(ratings):
        raise build_unknown_error("factor in `lower_is_better`", name, ratings)
    negated = list_lower_is_better(model) if lower_is_better is None else lower_is_better
    return {
        name: each._replace(draws=-each.draws) if name in negated else each for name, each in ratings.items()
    }


@register_output(key="skills")
def skills(
    context: OutputContext,
    lower_is_better: Names | None = None,
    *,
    top: Annotated[Integer, Field(ge=1)] | None = None,
    prob: Probability = PROBABILITY,
) -> pd.DataFrame:
    """Players or teams from best to worst.

    Args:
        lower_is_better: Factors whose skill is minus their effect, such as a defence.
        top: List only this many of each factor.
    """
    posterior = context.posterior
    model, tables = posterior.model, {}
    for name, (term, levels, draws) in get_ratings(posterior, lower_is_better).items():
        table = pd.DataFrame(compute_estimates(draws, prob), pd.Index(levels), list(ESTIMATES))
        table["above_average"] = (draws > draws.mean(axis=0)).mean(axis=1)
        if model.frame is not None and (grouping := games.get_grouping(term)):
            table["rows"] = np.bincount(
                grouping.build_block(model.rows()).codes.ravel(), minlength=len(levels)
            )
        tables[name] = table.sort_values("mean", ascending=False).iloc[:top]
    return pd.concat(tables, names=["skill", "name"])


def get_pair_ratings(posterior: Posterior) -> Ratings:
    """The one pair() term of a model of wins."""
    games.get_pair_columns(posterior.model)
    pair_terms = games.list_pair_terms(posterior.model)
    candidates = [each for each in get_ratings(posterior, []).values() if each.term in pair_terms]
    if len(candidates) != 1:
        raise SpecError("This needs one pair(a, b) term with a rating for each team, as in team_ratings.")
    return candidates[0]


@register_output(key="win_probabilities", shorthand=("pairs",))
def win_probabilities(
    context: OutputContext,
    pairs: PairsOrData = None,
    *,
    prob: Probability = PROBABILITY,
    read: ReadSettings = None,
) -> pd.DataFrame:
    """For a pair(a, b) model: the probability that `a` wins one game, and that it is the better side.

    For ordered results or margins that can be drawn, the table also has `draw` and `b_wins`.

    Args:
        pairs: Pairs of names, compared by rating alone, or a table, whose rows go through the whole
            formula. By default, every pair.
    """
    posterior, model = context.posterior, context.model
    is_table = not (pairs is None or isinstance(pairs, list | tuple))
    rated = games.select_terms(posterior, games.list_pair_terms(model))
    fixtures = games.read_games(model, _list_all_pairs(rated) if pairs is None else pairs, read)
    if not len(fixtures):
        raise SpecError("Each pair needs two names. Fill them in.")
    games.check_teams(model, fixtures)
    estimates, results = [], []
    for chunk in games.iterate_result_probabilities(posterior, fixtures, is_neutral=not is_table):
        estimates.append(compute_estimates(chunk[..., 0], prob))
        results.append(chunk[..., 1:].mean(axis=1))
    index = pd.MultiIndex.from_arrays(list(games.get_game_pairs(model, fixtures).T), names=["a", "b"])
    table = pd.DataFrame(np.vstack(estimates), index, list(ESTIMATES)).rename(columns={"mean": "a_wins"})
    if games.has_draws(model):
        table[["draw", "b_wins"]] = np.vstack(results)
    leads = iterate_prediction_chunks(rated, fixtures, kind="link")
    return table.assign(a_is_better=np.concatenate([(lead > 0).mean(axis=1) for _, lead in leads]))


def _list_all_pairs(rated: Posterior) -> list[tuple[str, str]]:
    """Every pair, best first. `rated` has only the rating terms."""
    games.get_pair_columns(rated.model)
    teams = games.get_rated_teams(rated.model)
    limits.check_limit(len(teams) * (len(teams) - 1) // 2, MAX_PAIRS, "pairs", "Name those that you want.")
    against_first = games.read_games(rated.model, [(team, teams[0]) for team in teams[1:]])
    leads = iterate_prediction_chunks(rated, against_first, kind="link")
    ratings = np.concatenate([[0.0], *(lead.mean(axis=1) for _, lead in leads)])
    return list(combinations([teams[index] for index in np.argsort(-ratings)], 2))
