"""Cross-validation by refitting. Each fold learns its transforms and default priors without its own rows."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from bayesform.diagnostics.inference import sample_posterior
from bayesform.errors import BayesformError, BayesformWarning, SpecError, build_located_error, format_list
from bayesform.models.columns import read_training_levels
from bayesform.models.definition import ResolvedModel
from bayesform.models.imputations import MARKER_COLUMN
from bayesform.models.resolve import resolve_model
from bayesform.models.table import Table
from bayesform.outputs.context import OutputContext
from bayesform.outputs.general import scores
from bayesform.outputs.general.elpd import Elpd
from bayesform.outputs.options import (
    Column,
    Integer,
    InYaml,
    Seed,
)
from bayesform.outputs.registry import register_output
from bayesform.prediction.imputation import split_pooled_posterior
from bayesform.prediction.likelihood import RowLikelihood, compute_log_mean_exp, read_observed_rows
from bayesform.prediction.population import Population
from bayesform.prediction.posterior import DrawsError, Posterior, build_dry_run_posterior, validate_integer
from bayesform.spec.request import Layer, Request
from bayesform.terms.factors import Categorical, Monotonic
from bayesform.terms.temporal import TemporalTerm
from bayesform.utils.parallel import run_jobs

TRAINING_ONLY = -1
"""The fold of the earliest rows. If there are any, each fold is predicted from the lower folds alone."""


def assign_folds(models: Sequence[ResolvedModel], k: int, by: str | None, seed: int) -> np.ndarray:
    """Each row's fold. Groups and matches stay whole, and a rare level's rows go to different folds.

    Without `by`, a process in time gets blocks of time instead, after rows whose fold is TRAINING_ONLY.
    """
    model, k = models[0], validate_integer(k, "k", 2)
    frame = model.rows().frame
    for variant in () if by else models:
        if term := find_temporal_term(variant):
            return _assign_time_blocks(term.index.read_times(variant.rows()), k)
    if by:
        units = read_training_levels(model, by).codes
    elif model.spec.matches:
        is_home = frame.index.get_level_values(-1) == "home"
        units = np.cumsum(is_home | np.append(True, ~is_home[:-1])) - 1
    else:
        units = np.arange(len(frame))
    units = np.unique(units, return_inverse=True)[1]
    count = int(units.max()) + 1
    if count < (2 if by else k):
        raise SpecError(f"There are {count:,} {'groups' if by else 'rows'}, too few for {k} folds. Lower k.")
    rarity, stratum = np.full(count, np.inf), np.zeros(count, dtype=int)
    for number, codes in enumerate(codes for variant in models for codes in _list_unpooled_codes(variant)):
        sizes = np.bincount(codes)[codes]
        rarer = np.flatnonzero(sizes < rarity[units])
        rarer = rarer[np.argsort(-sizes[rarer], kind="stable")]
        rarity[units[rarer]], stratum[units[rarer]] = sizes[rarer], number * len(units) + codes[rarer]
    order = np.lexsort((np.random.default_rng(validate_integer(seed, "seed", 0)).random(count), stratum))
    return (np.argsort(order) % k)[units]


def find_temporal_term(model: ResolvedModel) -> TemporalTerm | None:
    processes = (*(each.autoregression for each in model.likelihoods), *model.terms)
    return next((term for term in processes if isinstance(term, TemporalTerm)), None)


def _assign_time_blocks(times: np.ndarray, k: int) -> np.ndarray:
    """The later half of the distinct times, as at most `k` consecutive blocks."""
    distinct, ranks = np.unique(times, return_inverse=True)
    count = len(distinct) // 2
    blocks = (ranks - (len(distinct) - count)) * min(k, count) // count
    return np.maximum(blocks, TRAINING_ONLY)


def _list_unpooled_codes(model: ResolvedModel) -> list[np.ndarray]:
    """Codes of the factors whose every level must be in every training part."""
    nodes = [f.node for term in model.terms for f in term.factors if isinstance(f, Categorical | Monotonic)]
    rows = model.rows()
    codes = [np.asarray(rows.evaluate_factor(node).codes, dtype=int) for node in dict.fromkeys(nodes)]
    return codes + [
        data.response_data.y.astype(int)
        for likelihood, data in zip(model.likelihoods, model.design_data, strict=True)
        if likelihood.family.support in ("binary", "ordinal", "categorical")
    ]


@dataclass(frozen=True)
class _Fold:
    request: Request
    training: Table
    holdout_rows: pd.DataFrame

    def resolve(self) -> ResolvedModel:
        # The full fit has said all that there is to say about these data.
        with warnings.catch_warnings(action="ignore", category=BayesformWarning):
            return resolve_model(self.request, self.training)


def _fit_and_score(fold: _Fold) -> tuple[pd.DataFrame, bool]:
    model = fold.resolve()
    trace, sampling, verdict = sample_posterior(model)
    posterior = Posterior(model, trace.draws, sampling.seed)
    population = Population(posterior, "sample", confirm_new=True)
    rows = read_observed_rows(model, fold.holdout_rows)
    if len(model.likelihoods) == 1:
        return scores.score_rows(posterior, rows, population), verdict.converged
    parts = [
        part for _, part in RowLikelihood(posterior, rows, population).iterate_weighted(compute_log_mean_exp)
    ]
    return pd.DataFrame(
        {"log_score": np.concatenate(parts), "weight": 1.0}, rows.frame.index
    ), verdict.converged


def _build_folds(model: ResolvedModel, request: Request, numbers: np.ndarray, seed: int) -> list[_Fold]:
    """Made from the fit's own rows, which are already filtered, reshaped and free of any hold-out."""
    frame, spec = model.rows().frame.drop(columns=MARKER_COLUMN, errors="ignore"), model.spec
    # A later layer lets a fold leave out the priors of levels that it lacks.
    request = replace(request, frame=None, layers=(*request.layers, Layer({"filter": spec.filter})))
    levels = {name: order for name, order in spec.levels.items() if name in frame.columns}
    overrides = {"matches": None, "filter": None, "na": None, "levels": levels}
    folds = []
    for number in range(numbers.max() + 1):
        sampler = spec.sampler.model_copy(
            update={"seed": seed + 10 * number, "cores": None, "progress": False}
        )
        variant = replace(request, spec=spec.model_copy(update=overrides | {"sampler": sampler}))
        is_training = numbers < number if TRAINING_ONLY in numbers else numbers != number
        folds.append(_Fold(variant, Table(frame[is_training], model.source), frame[numbers == number]))
    return folds


def check_folds(model: ResolvedModel, request: Request, numbers: np.ndarray, seed: int = 0) -> list[_Fold]:
    """The folds, once it is known that each can be fitted and scored."""
    folds = _build_folds(model, request, numbers, seed)
    for number, fold in enumerate(folds, 1):
        try:
            with suppress(DrawsError):
                scores.score(build_dry_run_posterior(fold.resolve()), fold.holdout_rows, confirm_new=True)
        except BayesformError as error:
            raise SpecError(
                f"Fold {number} cannot be left out. {error} If a level lies in one fold alone, "
                "pool its factor, as in (1|g), or merge the level with another."
            ) from None
    return folds


def _check_kfold(
    context: OutputContext, k: int = 10, by: str | None = None, seed: int = 0, **_: object
) -> None:
    check_folds(context.model, context.request, assign_folds([context.model], k, by, seed))


@register_output(key="kfold", shorthand=("k",), dry_run=_check_kfold, refits=True)
def kfold(
    context: OutputContext,
    k: Annotated[Integer, Field(ge=2)] = 10,
    by: Column = None,
    *,
    seed: Seed = 0,
    cores: Annotated[Integer, Field(ge=1)] | None = None,
    scheduler: Annotated[str | None, InYaml(type(None))] = None,
) -> Elpd:
    """Cross-validation by refitting.

    Args:
        k: The number of folds.
        by: A column whose groups stay whole, as matches always do. Without it, a model with rw() or ar()
            forecasts `k` blocks of its later times, each from the rows before it.
        seed: For the assignment of rows to folds.
        cores: The number of processes.
        scheduler: A Dask cluster's address. Python only.
    """
    folds = assign_folds([context.model], k, by, seed)
    return cross_validate(context.posterior, context.request, folds, cores=cores, scheduler=scheduler)


def cross_validate(
    posterior: Posterior,
    request: Request,
    numbers: np.ndarray,
    *,
    cores: int | None = None,
    scheduler: str | None = None,
) -> Elpd:
    """`numbers` is each row's fold."""
    if len(imputations := split_pooled_posterior(posterior)) > 1:
        return Elpd.from_imputations(
            [cross_validate(each, request, numbers, cores=cores, scheduler=scheduler) for each in imputations]
        )
    model = posterior.model
    folds = check_folds(model, request, numbers, posterior.seed % 2**62 + 10)
    cores = 1 if model.functions else cores or model.spec.sampler.cores
    results = run_jobs(
        _fit_and_score, folds, cores=cores, scheduler=scheduler, progress=model.spec.sampler.progress
    )
    parts, unconverged = [], []
    for number, result in enumerate(results, 1):
        if isinstance(result, Exception):
            raise build_located_error(f"In fold {number}", result) from result
        parts.append(result[0])
        unconverged += [] if result[1] else [number]
    method = f"{len(folds)}-fold cross-validation" + ", forward in time," * (TRAINING_ONLY in numbers)
    numbers = numbers[numbers != TRAINING_ONLY]
    rows = pd.concat(parts).iloc[np.argsort(np.argsort(numbers, kind="stable"))]
    message = (
        f"The fits without fold {format_list(unconverged)} did not converge, so this estimate may be off."
    )
    return Elpd.from_scores(method, rows, (message,) if unconverged else (), fold=numbers + 1)
