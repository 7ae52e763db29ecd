"""Ranking fits of the same rows by how well they predict."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesform.errors import (
    BayesformError,
    BayesformWarning,
    SpecError,
    build_located_error,
    build_unknown_error,
    format_list,
    format_rows,
)
from bayesform.models.definition import ResolvedModel
from bayesform.outputs.general import kfold, scores
from bayesform.outputs.general.elpd import Elpd, compute_standard_error
from bayesform.outputs.general.loo import loo
from bayesform.outputs.options import Data
from bayesform.prediction.likelihood import read_observed_rows
from bayesform.prediction.population import Population
from bayesform.results.fit import Fit
from bayesform.terms.context import EvaluationContext
from bayesform.terms.response import read_response

METHODS = ("loo", "kfold", "holdout")
SMALL_DIFFERENCE = 4.0


def compare(
    fits: Mapping[str, Fit] | Iterable[Fit],
    method: str | None = None,
    *,
    data: Data = None,
    k: int | None = None,
    by: str | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Fits by expected log predictive density, best first, with each one's shortfall and stacking weight.

    `method` is "loo" (the default), "kfold" (with `k`, `by` and `seed`) or "holdout", which scores `data` or
    else the rows that `holdout` kept back. Fits of different rows or responses are rejected.
    """
    named = _name_fits(fits)
    options = kfold.kfold.signature.bind((), {"k": 10 if k is None else k, "by": by, "seed": seed})
    if not isinstance(method, str | None):
        raise build_unknown_error("method", method, METHODS)
    implied = "holdout" if data is not None else "kfold" if k or by else None
    method = method or implied or "loo"
    if method not in METHODS:
        raise build_unknown_error("method", method, METHODS)
    if implied not in (None, method) or (data is not None and (k or by)):
        raise SpecError('`data` goes with method="holdout", and `k` and `by` with method="kfold".')
    models = {name: fit.posterior.model for name, fit in named.items()}
    rows = {}
    for name, model in models.items():
        try:
            scored_rows = named[name]._context.holdout_rows if method == "holdout" and data is None else data
            rows[name] = read_observed_rows(model, scored_rows)
        except BayesformError as error:
            raise build_located_error(f"In '{name}'", error) from None
    orders = _align_rows(models, rows)
    if method == "kfold":
        first = next(iter(models.values()))
        in_step = [models[name] for name, order in orders.items() if (np.diff(order) == 1).all()]
        if by is None and (timed := [name for name in models if kfold.find_temporal_term(models[name])]):
            folds = kfold.assign_folds([models[timed[0]]], **options)[orders[timed[0]]]
        else:
            folds = kfold.assign_folds(in_step or [first], **options)
    results = {}
    for name, fit in named.items():
        fit.warn_unless_converged()
        if method == "kfold":
            results[name] = kfold.cross_validate(
                fit.posterior, fit.model.request, folds[np.argsort(orders[name])]
            )
        elif method == "holdout":
            population = Population(fit.posterior, "sample", confirm_new=data is None)
            results[name] = Elpd.from_scores(
                "Hold-out", scores.score_rows(fit.posterior, rows[name], population)
            )
        else:
            results[name] = loo(fit._context)
        for message in results[name].warnings:
            warnings.warn(f"In '{name}': {message}", BayesformWarning, stacklevel=2)
    if method == "kfold":
        is_scored = folds != kfold.TRAINING_ONLY
        orders = {name: np.argsort(np.argsort(order[is_scored])) for name, order in orders.items()}
    return _build_table(named, results, orders)


def _name_fits(fits: object) -> dict[str, Fit]:
    if isinstance(fits, list | tuple) and all(isinstance(fit, Fit) for fit in fits):
        formulas = [", ".join(fit.posterior.model.spec.formula) for fit in fits]
        is_clear = len(set(formulas)) == len(formulas)
        fits = {text if is_clear else f"{n}: {text}": fits[n - 1] for n, text in enumerate(formulas, 1)}
    if not isinstance(fits, Mapping) or len(fits) < 2 or not all(isinstance(f, Fit) for f in fits.values()):
        raise SpecError("compare takes two or more sampled fits, as in compare({'small': a, 'large': b}).")
    return dict(fits)


def _read_outcomes(model: ResolvedModel, rows: EvaluationContext) -> dict[str, np.ndarray]:
    """With several responses, each array has their columns side by side, in the order of their names."""
    likelihoods = sorted(model.likelihoods, key=lambda likelihood: likelihood.response.name)
    parts = [_read_response_outcomes(replace(model, likelihoods=(each,)), rows) for each in likelihoods]
    return (
        {key: np.column_stack([part[key] for part in parts]) for key in parts[0]} if parts[1:] else parts[0]
    )


def _read_response_outcomes(model: ResolvedModel, rows: EvaluationContext) -> dict[str, np.ndarray]:
    """What each row's likelihood is of. Truncation is the model's own affair, so it may differ."""
    observed, response = read_response(model.response, model.family, rows), model.response
    y = observed.y
    if model.family.support == "counts":
        y = y[:, np.argsort(response.levels)]
    elif model.family.has_categories or len(response.levels) == 2:
        labels = np.array(rows.evaluate_factor(response.value), dtype=object)
        numbers = pd.to_numeric(pd.Series(labels), errors="coerce").to_numpy(dtype=float)
        y = labels if np.isnan(numbers).any() else numbers
    weights = np.ones(len(y)) if observed.weights is None else observed.weights
    start, end = observed.interval or (np.zeros(len(y)),) * 2
    censored = np.zeros(len(y), dtype=bool) if observed.censored is None else observed.censored
    ends = np.where(censored, [start, end], 0.0).T
    return {"response": y, "weights": weights, "censoring": ends}


def _find_differences(reference: np.ndarray, other: np.ndarray) -> np.ndarray:
    if reference.shape != other.shape:
        return np.ones(len(reference), dtype=bool)
    are_numbers = reference.dtype.kind == other.dtype.kind == "f"
    same = (
        np.isclose(reference, other, rtol=1e-9, atol=0, equal_nan=True) if are_numbers else reference == other
    )
    return ~same.reshape(len(reference), -1).all(axis=1)


def _align_rows(
    models: dict[str, ResolvedModel], rows: dict[str, EvaluationContext]
) -> dict[str, np.ndarray]:
    """For each fit, the positions of the first fit's rows among its own."""
    first, *others = models
    reference, expected = rows[first].frame, _read_outcomes(models[first], rows[first])
    orders = {first: np.arange(len(reference))}
    for name in others:
        other, outcomes, pair = (
            rows[name].frame,
            _read_outcomes(models[name], rows[name]),
            f"'{first}' and '{name}'",
        )
        hint = "Fit both to the same rows: look at `filter`, `holdout` and rows dropped for missing values."
        if len(other) != len(reference):
            raise SpecError(f"{pair} are of different rows: {len(reference):,} and {len(other):,}. {hint}")
        order = other.index.get_indexer(reference.index) if other.index.is_unique else np.array([-1])
        has_same_labels = reference.index.is_unique and (order >= 0).all()
        orders[name] = order = order if has_same_labels else np.arange(len(reference))
        # A file and a frame number the same rows differently, so labels alone prove nothing.
        if not has_same_labels and not reference.index.equals(other.index):
            shared = reference.columns.intersection(other.columns).difference(
                [column for each in models[first].likelihoods for column in each.response.columns()]
            )
            if any(
                _find_differences(reference[column].to_numpy(), other[column].to_numpy()).any()
                for column in shared
            ):
                raise SpecError(f"{pair} are of different rows. {hint}")
        for part, values in expected.items():
            if (differs := _find_differences(values, outcomes[part][order])).any():
                responses = format_list(
                    dict.fromkeys(
                        each.response.name for key in (first, name) for each in models[key].likelihoods
                    )
                )
                raise SpecError(
                    f"{pair} differ in their {part} "
                    f"({responses}) in {format_rows(reference.index[differs])}, "
                    "so their scores are not of one thing. Fit both to the same rows and response; for "
                    "log(y), use y with the lognormal family."
                )
    return orders


def _compute_stacking_weights(pointwise: np.ndarray) -> np.ndarray:
    """The weights of the mixture of fits that predicts best."""
    usable = pointwise[:, np.isfinite(pointwise.max(axis=0))]
    densities, weights = np.exp(usable - usable.max(axis=0)), np.full(len(usable), 1 / len(usable))
    if not usable.size:
        return weights * np.nan
    from scipy import optimize

    def compute_loss(candidate: np.ndarray) -> tuple[float, np.ndarray]:
        mixture = np.maximum(candidate @ densities, 1e-100)
        count = len(mixture)
        return count * candidate.sum() - np.log(mixture).sum(), count - densities @ (1 / mixture)

    # The first term of the loss makes the best weights sum to one.
    options = {"ftol": 1e-14, "gtol": 1e-8}
    best = optimize.minimize(
        compute_loss, weights, jac=True, bounds=[(0, None)] * len(weights), options=options
    ).x
    return best / best.sum()


def _build_table(
    fits: dict[str, Fit], results: dict[str, Elpd], orders: dict[str, np.ndarray]
) -> pd.DataFrame:
    names = sorted(results, key=lambda name: -results[name].elpd)
    pointwise = np.array([results[name].pointwise["elpd"].to_numpy()[orders[name]] for name in names])
    likelihoods = [each for fit in fits.values() for each in fit.posterior.model.likelihoods]
    supports = {(each.prefix, each.family.support in ("count", "binary", "trials")) for each in likelihoods}
    is_mixed = len(supports) > len(dict(supports)) and not any(
        each.family.has_categories for each in likelihoods
    )
    lines = []
    for name, values, weight in zip(names, pointwise, _compute_stacking_weights(pointwise), strict=True):
        result = results[name]
        with np.errstate(invalid="ignore"):
            difference, error = (
                float((values - pointwise[0]).sum()),
                compute_standard_error(values - pointwise[0]),
            )
        is_close = -difference < max(2 * error, SMALL_DIFFERENCE)
        conditions = {
            "not converged": not fits[name].converged,
            "unreliable estimate": bool(result.warnings),
            "a density beside probabilities of counts": is_mixed,
        }
        lines.append(
            {
                "elpd": result.elpd,
                "se": result.se,
                "elpd_diff": difference,
                "se_diff": error,
                **({"p_loo": result.p_loo} if result.scores is None else {}),
                "weight": weight,
                "verdict": "best" if name == names[0] else "too close to call" if is_close else "worse",
                "warning": "; ".join(text for text, holds in conditions.items() if holds),
            }
        )
    return pd.DataFrame(lines, pd.Index(names, name="model"))
