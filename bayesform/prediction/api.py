"""Predictions on any rows: as chunks, as one array, or reduced row by row without holding the draws."""

from collections.abc import Callable, Collection, Iterator, Mapping
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesform.errors import SpecError, build_unknown_error
from bayesform.formula.node import normalize_name
from bayesform.models.columns import find_distinct_rows
from bayesform.prediction import response
from bayesform.prediction.autocorrelation import SeriesRows
from bayesform.prediction.linear import LinearPredictor, has_nonzero_population_mean
from bayesform.prediction.new_rows import read_new_rows
from bayesform.prediction.population import Population
from bayesform.prediction.posterior import Posterior
from bayesform.prediction.threads import map_in_threads
from bayesform.terms.context import EvaluationContext
from bayesform.utils import limits

BATCH_ROWS = 20_000


def list_scores(levels: tuple[str, ...]) -> np.ndarray:
    """Each ordinal level's score: its label if all are numbers, or else its position from 1."""
    numbers = np.asarray(pd.to_numeric(list(levels), errors="coerce"), dtype=float)
    return numbers if np.isfinite(numbers).all() else np.arange(1.0, len(levels) + 1)


class Predictand:
    """What to predict, before any rows are given.

    `kind` is "mean", "link", "response", a family parameter, or "score" for an ordinal response. `groups` is
    True, False or the grouping factors to keep; the others take their population's mean. `as_sampled`
    applies the bounds of truncated(). Autocorrelated residuals count only if `groups` is True.
    """

    def __init__(
        self,
        posterior: Posterior,
        *,
        kind: str = "mean",
        new_levels: str = "error",
        groups: bool | str | Collection[str] = True,
        confirm_new: bool | str | Collection[str] = False,
        seed: int | None = None,
        as_sampled: bool = False,
    ) -> None:
        term = posterior.model.likelihood.autoregression
        if term and groups is not True:
            posterior = replace(posterior, uses_residuals=False)
        self.posterior, self.model, self.kind = posterior, posterior.model, kind
        family, observed = self.model.family, self.model.response
        parameter_names = list(family.parameter_names)
        self.scores = list_scores(observed.levels) if family.support == "ordinal" else None
        kinds = ["mean", "link", "response", *["score"] * (self.scores is not None), *parameter_names]
        if kind not in kinds:
            raise build_unknown_error("kind of prediction", kind, kinds)
        self.population = Population(posterior, new_levels, confirm_new, seed)
        self.averaged = self._list_averaged_terms(groups)
        self.reads_series = bool(term) and (
            groups is True if kind == "response" else posterior.uses_residuals and kind in ("mean", "mu")
        )
        self.is_of_response = kind in ("mean", "response")
        self.is_bounded = (
            self.is_of_response and observed.is_truncated and (observed.constrained or as_sampled)
        )
        if kind == "response" or self.is_bounded:
            self.needed = parameter_names
        elif kind == "mean" or self.is_score or (kind == family.parent and family.support == "ordinal"):
            self.needed = list(family.mean_parameter_names)
        else:
            self.needed = [family.parent if kind == "link" else kind]

    @property
    def is_score(self) -> bool:
        return self.kind == "score" and self.scores is not None

    @property
    def is_probability(self) -> bool:
        """For one trial, where the family has trials."""
        family = self.model.family
        return self.kind in ("mean", "p") and (
            family.support in ("binary", "trials") or family.has_categories
        )

    @property
    def is_linear(self) -> bool:
        """Whether it is the sum of the main predictor's terms and offsets."""
        model = self.model
        is_identity = model.predictors[0].link == "identity" and not model.family.has_categories
        is_sum = self.kind == "link" or (self.kind == "mean" and is_identity and model.family.is_mean_parent)
        return is_sum and model.is_linear and not (self.is_bounded or self.reads_series)

    def replace_population(self, population: Population) -> Predictand:
        replaced = copy(self)
        replaced.population = population
        return replaced

    def thin(self, max_samples: int) -> Predictand:
        """The same prediction from fewer samples."""
        thinned, population = copy(self), self.population
        thinned.posterior = self.posterior.thin_draws(max_samples)
        thinned.population = Population(
            thinned.posterior, population.new_levels, population.confirmed, population.seed
        )
        return thinned

    def _list_averaged_terms(self, groups: bool | str | Collection[str]) -> list[str]:
        names = {t.name: t.grouping.name for t in self.model.terms if t.is_group and t.grouping}
        if isinstance(groups, bool):
            return [] if groups else list(names)
        if not isinstance(groups, Collection):
            raise SpecError(f"groups must be True, False or the grouping factors to keep, not {groups!r}.")
        retained = [normalize_name(str(name)) for name in ([groups] if isinstance(groups, str) else groups)]
        for name in retained:
            if name not in map(normalize_name, names.values()):
                raise build_unknown_error("grouping factor", name, dict.fromkeys(names.values()))
        return [term for term, name in names.items() if normalize_name(name) not in retained]

    @property
    def columns(self) -> list[str]:
        """The data columns that it reads."""
        result, observed = [], self.model.response
        for predictor in self.model.predictors:
            if predictor.parameter in self.needed:
                terms = [
                    replace(term, index=None) if term.name in self.averaged else term
                    for term in predictor.terms
                    if term.name not in self.averaged or has_nonzero_population_mean(self.population, term)
                ]
                result += replace(predictor, terms=tuple(terms)).columns()
        result += self.model.likelihood.list_series_columns() if self.reads_series else []
        nodes = [observed.lower, observed.upper] if self.is_bounded else []
        if self.is_of_response and self.model.family.support.has_trials:
            nodes.append(observed.trials or observed.value)
        return list(dict.fromkeys(result + [name for node in nodes if node for name in node.names()]))

    @property
    def categories(self) -> tuple[str, ...]:
        """The labels of the third axis, if there is one."""
        family = self.model.family
        if self.kind == "link":
            outputs = self.model.get_output_axis(self.model.predictors[0])
            return outputs.labels if outputs else ()
        is_scalar = (
            family.support != "counts"
            if self.kind == "response"
            else self.kind not in ("mean", family.parent)
        )
        return self.model.response.levels if family.has_categories and not is_scalar else ()

    def rows(self, data: object, read: Mapping[str, object] | None = None) -> EvaluationContext:
        return read_new_rows(self.model, data, self.columns, read)

    def chunks[T](
        self, rows: EvaluationContext, transform: Callable[[np.ndarray], T]
    ) -> Iterator[tuple[slice, T]]:
        """`transform` of each chunk's draws. Columns are built a batch at a time, so memory stays level."""
        deviations = None
        if (term := self.model.likelihood.autoregression) and self.reads_series and self.kind == "response":
            series = SeriesRows.from_rows(term, rows, self.population)
            deviations = series.sample_deviations(self.population)
        for start, batch in self._iterate_batches(rows):
            for chunk, result in self._predict_batch(batch, start, transform, deviations):
                yield slice(start + chunk.start, start + chunk.stop), result

    def _iterate_batches(self, rows: EvaluationContext) -> Iterator[tuple[int, EvaluationContext]]:
        # A caller's function may look across rows, so it sees them all at once.
        step = max(len(rows), 1) if self.model.functions else BATCH_ROWS
        for start in range(0, len(rows), step):
            yield start, self.model.rows(rows.frame.iloc[start : start + step])

    def _predict_batch[T](
        self,
        rows: EvaluationContext,
        start: int,
        transform: Callable[[np.ndarray], T],
        deviations: tuple[np.ndarray, np.ndarray] | None,
    ) -> Iterator[tuple[slice, T]]:
        model, family = self.model, self.model.family
        linear = LinearPredictor(self.posterior, rows, self.population, self.needed, self.averaged)
        trials = model.response.compute_trials(rows) if self.is_of_response else None
        bounds = model.response.compute_truncation(rows) if self.is_bounded else None
        if bounds:
            rows.check_rows(
                ~(bounds[0] < bounds[1]), "The lower bound is not below the upper", "Correct them."
            )

        def compute_values(chunk: slice) -> np.ndarray:
            if self.kind == "link":
                return linear.eta(model.predictors[0], chunk)
            result = linear.compute_checked_parameters(chunk, trials)
            if self.is_score:
                return result[family.parent] @ self.scores
            if not self.is_of_response:
                value = result[self.kind]
                return np.tile(value, (chunk.stop - chunk.start, 1)) if value.ndim == 1 else value
            within = response.slice_bounds(bounds, chunk)
            if self.kind == "mean":
                value = response.compute_mean(family, result, within)
            else:
                seed = [self.population.seed, 1, start + chunk.start]
                with np.errstate(all="ignore"):
                    value = response.sample_joint_response(self.posterior, result, seed, within)
                if deviations and (is_joint := (indices := deviations[1][start:][chunk]) >= 0).any():
                    sigma = np.broadcast_to(linear.compute_formula_parameters(chunk)["sigma"], value.shape)
                    value[is_joint] = (
                        result["mu"][is_joint] + sigma[is_joint] * deviations[0][indices[is_joint]]
                    )
            if value is not result[family.parent]:
                linear.check_rows(~np.isfinite(value), chunk, f"The predicted {self.kind} is not finite")
            return value

        return map_in_threads(lambda chunk: transform(compute_values(chunk)), linear.chunks())

    def map_parameters[T](
        self, rows: EvaluationContext, transform: Callable[[slice, response.Parameters], T]
    ) -> Iterator[tuple[slice, T]]:
        """`transform` of each chunk and its family parameters: all of them if `kind` is "response"."""
        linear = LinearPredictor(self.posterior, rows, self.population, self.needed, self.averaged)
        trials = self.model.response.compute_trials(rows)
        return map_in_threads(
            lambda chunk: transform(chunk, linear.compute_checked_parameters(chunk, trials)), linear.chunks()
        )

    def sum_rows(
        self, rows: EvaluationContext, cells: np.ndarray, weights: np.ndarray, sums: np.ndarray
    ) -> None:
        """Add each row's draws, times its weight, to its cell's row of `sums`: cells x flattened draws."""
        if self.is_linear and (self.kind == "link" or self.model.family.support == "real"):
            # With no range to check in each row, the columns can be summed before they meet the draws.
            for start, batch in self._iterate_batches(rows):
                indices = np.arange(len(batch))
                distinct, inverse = np.unique(cells[start + indices], return_inverse=True)
                linear = LinearPredictor(self.posterior, batch, self.population, self.needed, self.averaged)
                matrix = sparse.csr_array((weights[start + indices], (inverse, indices)))
                sums[distinct] += linear.combine_eta(self.model.predictors[0], matrix)
            return
        for chunk, values in self.chunks(rows, np.asarray):
            flat, chunk_cells = values.reshape(len(values), -1), cells[chunk]
            if (chunk_cells == chunk_cells[0]).all():
                sums[chunk_cells[0]] += weights[chunk] @ flat
                continue
            distinct, inverse = np.unique(chunk_cells, return_inverse=True)
            sums[distinct] += sparse.csr_array((weights[chunk], (inverse, np.arange(len(flat))))) @ flat

    def merge_rows(
        self, rows: EvaluationContext, *, for_parameters: bool = False
    ) -> tuple[EvaluationContext, np.ndarray]:
        """Rows that differ in what is read, and each row's index among them.

        New responses never merge, but their parameters do.
        """
        if (
            (self.kind == "response" and not for_parameters)
            or self.model.functions
            or self.model.latent_columns
        ):
            return rows, np.arange(len(rows))
        first, inverse = find_distinct_rows(rows.frame[self.columns])
        return self.model.rows(rows.frame.iloc[first]), inverse

    def reduce_rows(
        self, rows: EvaluationContext, transform: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """`transform` maps rows x samples [x categories] to an array with the same rows."""
        distinct, inverse = self.merge_rows(rows)
        shape = (self.posterior.sample_count, *([len(self.categories)] if self.categories else []))
        out = np.empty((len(distinct), *transform(np.empty((0, *shape))).shape[1:]))
        for chunk, values in self.chunks(distinct, transform):
            out[chunk] = values
        return out if len(distinct) == len(rows) else out[inverse]

    def draws(self, rows: EvaluationContext) -> np.ndarray:
        count = self.posterior.sample_count
        what, hint = f"{count:,} draws for {len(rows):,} rows", "Ask for the summary, or for fewer rows."
        limits.check_memory(len(rows) * count * max(len(self.categories), 1), what, hint)
        return self.reduce_rows(rows, np.asarray)


def iterate_prediction_chunks(
    posterior: Posterior, data: object = None, *, read: Mapping[str, object] | None = None, **options: Any
) -> Iterator[tuple[slice, np.ndarray]]:
    """Chunks of rows x samples [x categories]. `options` are those of `Predictand`."""
    predictand = Predictand(posterior, **options)
    return predictand.chunks(predictand.rows(data, read), np.asarray)


def compute_prediction_draws(
    posterior: Posterior, data: object = None, *, read: Mapping[str, object] | None = None, **options: Any
) -> tuple[pd.Index, np.ndarray]:
    """The rows' index, and all of `iterate_prediction_chunks` as one array."""
    predictand = Predictand(posterior, **options)
    rows = predictand.rows(data, read)
    return rows.frame.index, predictand.draws(rows)
