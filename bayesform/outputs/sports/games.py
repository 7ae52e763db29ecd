"""Games under a pair(a, b) model, whose response is a win, an ordered result or a margin."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesform.data.files import read_table
from bayesform.data.levels import convert_to_levels, format_level
from bayesform.data.matches import find_latest_value
from bayesform.distributions.links import LINKS
from bayesform.errors import SpecError, build_unknown_error
from bayesform.formula.node import Node
from bayesform.models.definition import ResolvedModel
from bayesform.models.table import require_columns
from bayesform.prediction.linear import LinearPredictor
from bayesform.prediction.new_rows import get_read_options, match_training_levels, read_new_rows
from bayesform.prediction.population import Population
from bayesform.prediction.posterior import Posterior
from bayesform.terms.base import Term
from bayesform.terms.context import EvaluationContext
from bayesform.terms.factors import Grouping, Membership
from bayesform.terms.response import read_response
from bayesform.terms.temporal import TemporalTerm


def _find_pair_calls(term: Term) -> list[Node]:
    return [part for node in term.nodes for part in node.walk() if part.calls("pair")]


def get_grouping(term: Term) -> Grouping | Membership | None:
    """The levels that the term rates, whether constant or moving."""
    return term.index.grouping if isinstance(term, TemporalTerm) else term.grouping


def list_pair_terms(model: ResolvedModel) -> list[Term]:
    """The terms whose sum is the difference between two ratings."""
    return [term for term in model.predictors[0].terms if _find_pair_calls(term)]


def find_pair_columns(model: ResolvedModel) -> list[str] | None:
    """The columns of the two sides, or None unless this is a ratings model of a game's result."""
    if (
        len(model.likelihoods) > 1
        or not model.is_linear
        or model.family.support not in ("binary", "trials", "ordinal", "real")
    ):
        return None
    sides = {call.positional for term in list_pair_terms(model) for call in _find_pair_calls(term)}
    return [node.names()[0] for node in sides.pop()] if len(sides) == 1 else None


def get_pair_columns(model: ResolvedModel) -> list[str]:
    if (columns := find_pair_columns(model)) is None:
        raise SpecError(
            "Win probabilities need a model of wins, ordered results or margins with one pair(a, b) of "
            "columns, such as team_ratings. For a model of goals, use match_probabilities() or the key "
            "`fixtures`."
        )
    return columns


def select_terms(posterior: Posterior, terms: Sequence[Term]) -> Posterior:
    """The same draws, with only `terms` in the main predictor."""
    likelihood = posterior.model.likelihood
    main = replace(likelihood.predictors[0], terms=tuple(terms), offsets=())
    likelihoods = (replace(likelihood, predictors=(main, *likelihood.predictors[1:])),)
    return replace(posterior, model=replace(posterior.model, likelihoods=likelihoods))


def list_predictor_columns(model: ResolvedModel) -> list[str]:
    return list(dict.fromkeys(name for predictor in model.predictors for name in predictor.columns()))


def read_games(model: ResolvedModel, data: object, read: Mapping[str, object] | None = None) -> pd.DataFrame:
    """A table or (a, b) pairs. A time or season that the ratings need is by default the latest fitted."""
    sides = get_pair_columns(model)
    if isinstance(data, list | tuple):
        pairs = [data] if data and isinstance(data[0], str) else list(data)
        if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
            raise SpecError("Give the pairs as a list such as [('Ajax', 'PSV')], or as a table.")
        games = pd.DataFrame(pairs, columns=sides)
    else:
        used = {*list_predictor_columns(model), *model.response.columns()}
        games = read_table(data, get_read_options(model, read), used=used, text=set(model.text_columns))
        require_columns(games, sides)
    rating_columns = replace(model.predictors[0], terms=tuple(list_pair_terms(model)), offsets=()).columns()
    absent = [name for name in rating_columns if name not in games.columns]
    return games.assign(**{name: find_latest_value(model.rows().frame, name, model.spec) for name in absent})


def get_rated_teams(model: ResolvedModel) -> list[str]:
    return list(next(filter(None, map(get_grouping, list_pair_terms(model)))).labels)


def get_game_pairs(model: ResolvedModel, games: pd.DataFrame) -> np.ndarray:
    """Games x (a, b), as labels."""
    sides = match_training_levels(model, games[get_pair_columns(model)])
    return np.column_stack([np.asarray(convert_to_levels(side), dtype=object) for _, side in sides.items()])


def check_teams(model: ResolvedModel, games: pd.DataFrame, promoted: Collection[str] = ()) -> None:
    if isinstance(promoted, Mapping) and any(promoted.values()):
        raise SpecError(
            "A ratings model draws a promoted team from the population. Give `promoted` as a list."
        )
    pairs, known = get_game_pairs(model, games), [*get_rated_teams(model), *map(format_level, promoted)]
    if pd.isna(pairs).any():
        raise SpecError("Each pair needs two names. Fill them in.")
    for team in sorted(set(pairs.ravel()).difference(known)):
        raise build_unknown_error("team", team, known)
    for team in pairs[pairs[:, 0] == pairs[:, 1], 0]:
        raise SpecError(f"'{team}' cannot play itself. Name two sides.")


def _has_drawn_margins(model: ResolvedModel) -> bool:
    """Whether the fitted margins are integers that include 0, so that a margin within 0.5 is a draw."""
    margins = model.training_data.response_data.y
    return bool((margins % 1 == 0).all() and (margins == 0).any())


def has_draws(model: ResolvedModel) -> bool:
    if model.family.support == "ordinal":
        return len(model.response.levels) % 2 == 1
    return model.family.support == "real" and _has_drawn_margins(model)


def convert_to_leads(model: ResolvedModel, responses: np.ndarray) -> np.ndarray:
    """Positive where `a` wins, 0 for a draw, and negative where `b` wins."""
    if model.family.support == "trials":
        raise SpecError(
            "This needs one game in each row, but a binomial model counts several. Use bernoulli."
        )
    if model.family.support == "real":
        return np.round(responses) if has_draws(model) else responses
    category_count = len(model.response.levels) if model.family.support == "ordinal" else 2
    return np.sign(responses - (category_count - 1) / 2)


def read_leads(model: ResolvedModel, rows: EvaluationContext) -> np.ndarray:
    return convert_to_leads(model, read_response(model.response, model.family, rows).y)


def _compute_results(model: ResolvedModel, parameters: dict[str, np.ndarray]) -> np.ndarray:
    family = model.family
    value = parameters[family.parent]
    if family.support == "ordinal":
        leads = convert_to_leads(model, np.arange(value.shape[-1]))
        return value @ np.column_stack([leads > 0, leads == 0, leads < 0]).astype(float)
    if family.support != "real":
        return np.stack([value, np.zeros(value.shape), 1 - value], axis=-1)
    distribution, edge = family.bind_parameters(**parameters), np.array(0.5 * has_draws(model))
    wins = np.exp(distribution.compute_log_mass(edge, np.array(np.inf)))
    losses = np.exp(distribution.compute_log_mass(np.array(-np.inf), -edge))
    return np.stack([wins, (1 - wins - losses).clip(0) * (edge > 0), losses], axis=-1)


def iterate_result_probabilities(
    posterior: Posterior, games: pd.DataFrame, *, is_neutral: bool = False, allows_new: bool = False
) -> Iterator[np.ndarray]:
    """Chunks of games x samples x (a wins, draw, b wins).

    With `is_neutral`, only the ratings count. With `allows_new`, an unseen team is drawn from the population.
    """
    if is_neutral:
        posterior = select_terms(posterior, list_pair_terms(posterior.model))
        if "threshold" in posterior.draws:  # Their mean is the first side's advantage.
            thresholds = posterior.draws["threshold"]
            centered = thresholds - thresholds.mean(axis=-1, keepdims=True)
            posterior = replace(posterior, draws=posterior.draws | {"threshold": centered})
    model = posterior.model
    population = Population(posterior, "sample" if allows_new else "error", confirm_new=True)
    linear = LinearPredictor(
        posterior, read_new_rows(model, games, list_predictor_columns(model)), population
    )
    for chunk in linear.chunks():
        results = _compute_results(model, linear.compute_checked_parameters(chunk))
        if is_neutral and model.family.probabilities is not None:
            # Thresholds need not be symmetric, so both orders of the two sides are averaged.
            margins = posterior.samples["threshold"] + linear.eta(model.predictors[0], chunk)[..., None]
            swapped = model.family.probabilities(LINKS[model.predictors[0].link].inverse, margins)
            results = (results + _compute_results(model, {model.family.parent: swapped})[..., ::-1]) / 2
        yield results
