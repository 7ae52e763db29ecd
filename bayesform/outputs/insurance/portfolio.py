"""Policies with their exposure, and a model's totals over groups of them, draw by draw."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd
from scipy import sparse

from bayesform.data.columns import coerce_columns
from bayesform.data.files import read_table
from bayesform.errors import DataError, format_list
from bayesform.formula.node import Node
from bayesform.models.definition import ResolvedModel
from bayesform.models.table import find_complete_rows, require_columns
from bayesform.outputs.options import Data, ReadSettings
from bayesform.prediction.api import Predictand
from bayesform.prediction.new_rows import get_read_options, match_training_levels
from bayesform.prediction.posterior import Posterior
from bayesform.terms.context import EvaluationContext

BLOCK_VALUES = 4_000_000


def is_multiplicative(model: ResolvedModel) -> bool:
    """Whether adding to the main predictor multiplies the response's mean, and nothing else moves it."""
    family, link = model.family, model.predictors[0].link
    if model.response.is_truncated or family.has_categories or (family.hurdle and family.support == "count"):
        return False
    if not (family.scales_response and model.is_linear):
        return False
    return link == ("identity" if family.models_log else "log") and (
        family.is_mean_parent or len(model.predictors) == 1
    )


def list_factor_columns(model: ResolvedModel) -> list[str]:
    """The columns that the main predictor reads, but for its offsets."""
    return replace(model.predictors[0], offsets=()).columns()


def read_policies(
    model: ResolvedModel,
    data: Data,
    columns: Sequence[str],
    *,
    optional: Sequence[str] = (),
    text: Sequence[str] = (),
    read: ReadSettings = None,
) -> EvaluationContext:
    """These columns of the fitted policies, or of others. An `optional` column that is absent is 1."""
    options, text = (
        model.spec if data is None else get_read_options(model, read),
        [*model.text_columns, *text],
    )
    columns = list(dict.fromkeys(columns))
    if model.family.has_categories:
        raise DataError(f"Insurance tables need a numeric response, not the {model.family.name} family.")
    if data is None:
        table = _read_fitted_policies(model, columns, text)
    else:
        table = read_table(data, options, used=set(columns), text=text)
    if not len(table):
        raise DataError("There are no policies. Pass a table with rows.")
    table = table.assign(**{name: 1.0 for name in optional if name not in table.columns})
    require_columns(table, columns)
    return model.rows(
        match_training_levels(model, coerce_columns(table, columns, text=text, options=options))
    )


def _read_fitted_policies(model: ResolvedModel, columns: list[str], text: Sequence[str]) -> pd.DataFrame:
    frame, spec = model.rows().frame, model.spec
    others = [name for name in columns if name not in frame.columns]
    table = frame if model.table is None else model.table
    is_read = set(spec.list_output_columns()) & set(table.columns)
    if spec.data and not spec.matches and set(others) - is_read:
        # Only the columns that the run named were read with care.
        response_columns = model.response.value.names()
        table = read_table(spec.data, spec, used={*others, *response_columns}, text=text).reindex(frame.index)
        require_columns(table, [*others, *response_columns])
        if not np.array_equal(
            coerce_columns(table, response_columns, options=spec)[list(response_columns)],
            frame[list(response_columns)],
        ):
            raise DataError(f"{spec.data} has changed since the fit. Pass the policies as `data`.")
    require_columns(table, others)
    return frame.assign(**{name: table[name].array for name in others})


def complete_holdout(
    model: ResolvedModel, rows: pd.DataFrame, columns: Sequence[str], text: Sequence[str]
) -> pd.DataFrame:
    """Of a Parquet file, only the columns that the fit uses were read. This reads the other `columns`."""
    spec = model.spec
    unread = [name for name in dict.fromkeys(columns) if name in rows.columns and rows[name].isna().all()]
    source = (spec.holdout and spec.holdout.data) or spec.data
    if not (unread and source):
        return rows
    table = read_table(source, spec, used=set(unread), text=text).reindex(rows.index)
    return rows.assign(**{name: table[name].array for name in unread})


def _get_weight_nodes(model: ResolvedModel) -> tuple[Node | None, tuple[Node, ...]]:
    """The response's weights, and the offsets that divide a Tweedie's dispersion by a weight."""
    offsets = [node for p in model.predictors if p.parameter == "phi" for node in p.offsets]
    return model.response.weights, tuple(offsets)


def list_exposure_columns(model: ResolvedModel) -> list[str]:
    weights, dispersion = _get_weight_nodes(model)
    nodes = (weights, model.response.trials, *dispersion)
    names = [name for node in nodes if node for name in node.names()]
    if model.spec.exposure:
        return [*names, model.spec.exposure]
    return [*names, *(name for node in _get_exposure_offsets(model) for name in node.names())]


def _get_exposure_offsets(model: ResolvedModel) -> tuple[Node, ...]:
    main = model.predictors[0]
    if len(main.offsets) > 1:
        raise DataError(
            f"There are several offsets ({format_list(main.offsets)}). Name the "
            f"exposure's column in `exposure`."
        )
    return main.offsets if main.link == "log" else ()


def compute_weights(model: ResolvedModel, rows: EvaluationContext) -> np.ndarray:
    """What turns the response into an amount: 1 for a total, the exposure or claims for an average."""
    weights, dispersion = _get_weight_nodes(model)
    explicit = np.ones(len(rows)) if weights is None else rows.evaluate_vector(weights)
    return explicit * np.exp(-sum(rows.evaluate_vector(node) for node in dispersion))


def compute_exposure(model: ResolvedModel, rows: EvaluationContext) -> np.ndarray:
    if model.spec.exposure:
        exposure = rows.evaluate_vector(Node("name", model.spec.exposure))
    else:
        trials = model.response.compute_trials(rows)
        offset = sum(rows.evaluate_vector(node) for node in _get_exposure_offsets(model))
        exposure = compute_weights(model, rows) * np.exp(offset) * (1 if trials is None else trials)
    rows.check_rows(exposure < 0, "The exposure is negative", "Correct or filter out those rows.")
    return exposure


def list_mean_columns(model: ResolvedModel, *, as_sampled: bool = True) -> list[str]:
    """The columns that the response's mean depends on. `as_sampled` includes the bounds of truncated()."""
    response = model.response
    nodes = [response.trials, *([response.lower, response.upper] * (as_sampled or response.constrained))]
    predictors = (name for predictor in model.predictors for name in predictor.columns())
    return [*predictors, *(name for node in nodes if node for name in node.names())]


def list_input_columns(model: ResolvedModel, *, as_sampled: bool = True) -> list[str]:
    """All that a policy's expected amount and exposure depend on."""
    return [*list_mean_columns(model, as_sampled=as_sampled), *list_exposure_columns(model)]


def encode_groups(frame: pd.DataFrame, columns: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each row's combination of `columns`, numbered in order, and the first row of each combination."""
    if not columns:
        return np.zeros(len(frame), dtype=int), np.zeros(1, dtype=int)
    groups = frame[list(columns)].reset_index(drop=True).groupby(list(columns), observed=True, dropna=False)
    codes = groups.ngroup().to_numpy()
    return codes, np.unique(codes, return_index=True)[1]


def build_sum_matrix(groups: np.ndarray, indices: np.ndarray, weights: np.ndarray) -> sparse.csc_array:
    """The groups x members matrix that takes weighted sums."""
    return sparse.csc_array((weights, (groups, indices)))


class Cells:
    """Policies that share their rating factors share a rate, so each such cell is predicted once.

    A policy's mean is the product, over the `factors`, of its cell's mean times its `scale`.
    """

    def __init__(self, factors: Sequence[Predictand], rows: EvaluationContext) -> None:
        self.factors, models = factors, [factor.model for factor in factors]
        columns = [
            name
            for factor in factors
            for name in (
                list_factor_columns(factor.model) if is_multiplicative(factor.model) else factor.columns
            )
        ]
        find_complete_rows(rows.frame[list(dict.fromkeys(columns))], "refuse")
        self.codes, first = encode_groups(rows.frame, list(dict.fromkeys(columns)))
        self.frame, self.count, self.scale = rows.frame.iloc[first], len(first), np.ones(len(rows))
        for model in filter(is_multiplicative, models):
            offset = model.predictors[0].compute_offset(model.rows(rows.frame))
            self.scale *= np.exp(offset - offset[first][self.codes])

    def iterate_chunks(self) -> Iterator[tuple[slice, np.ndarray]]:
        step = max(BLOCK_VALUES // self.factors[0].posterior.sample_count, 1)
        for chunk in (slice(start, start + step) for start in range(0, self.count, step)):
            means = (
                factor.draws(factor.rows(self.frame.iloc[chunk], {"na": None})) for factor in self.factors
            )
            yield chunk, reduce(np.multiply, means)

    def compute_means(self) -> np.ndarray:
        """Each policy's posterior mean. The factors are independent, so their means multiply."""
        means = (
            factor.reduce_rows(factor.rows(self.frame, {"na": None}), lambda draws: draws.mean(axis=1))
            for factor in self.factors
        )
        return reduce(np.multiply, means)[self.codes] * self.scale

    def compute_totals(self, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Groups x samples: the weighted sum of the policies' means."""
        add = build_sum_matrix(groups, self.codes, weights * self.scale)
        return sum(add[:, chunk] @ part for chunk, part in self.iterate_chunks())  # type: ignore[return-value]


def select_samples(posterior: Posterior, chosen: np.ndarray) -> Posterior:
    """These samples of the posterior, as one chain."""
    draws = {name: values[chosen][None] for name, values in posterior.samples.items()}
    return Posterior(posterior.model, draws, posterior.seed)
