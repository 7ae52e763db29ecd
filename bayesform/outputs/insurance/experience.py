"""Policies with what they cost, and what a model, or a frequency and a severity model, expected."""

from collections.abc import Callable, Sequence
from functools import partial
from hashlib import sha256
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bayesform.errors import DataError, SpecError
from bayesform.formula.node import Node
from bayesform.models.definition import ResolvedModel
from bayesform.outputs.context import OutputContext
from bayesform.outputs.insurance.claims import simulate_claims
from bayesform.outputs.insurance.pairing import (
    LevelOptions,
    align_samples,
    build_severity_predictand,
    is_claim_count,
    require_frequency_and_severity,
)
from bayesform.outputs.insurance.portfolio import (
    Cells,
    build_sum_matrix,
    complete_holdout,
    compute_exposure,
    compute_weights,
    list_input_columns,
    list_mean_columns,
    read_policies,
)
from bayesform.outputs.options import Data, ReadSettings
from bayesform.outputs.summary import compute_estimates
from bayesform.prediction.api import Predictand
from bayesform.prediction.posterior import Posterior
from bayesform.terms.context import EvaluationContext
from bayesform.terms.response import read_response

REPLICATES = 400


class Premium(NamedTuple):
    """A fit's expected amount, times the expected cost of a claim if there is a `severity` fit."""

    context: OutputContext
    severity: OutputContext | None = None

    @property
    def is_cost(self) -> bool:
        return self.severity is not None or not is_claim_count(self.context.model)

    @property
    def columns(self) -> list[str]:
        costs = list_mean_columns(self.severity.model) if self.severity else []
        return [*list_input_columns(self.context.model), *costs]

    @property
    def text_columns(self) -> list[str]:
        return [name for fit in self if fit for name in fit.model.text_columns]


class Experience:
    """Truncated responses are expected as they were sampled: within each row's bounds.

    `actual` and `expected` are each policy's amounts, for its `exposure`. `columns` are read as well, and so
    is all that the premium `other` needs. `cost` names the column of a policy's total cost.
    """

    def __init__(
        self,
        premium: Premium,
        data: Data,
        options: LevelOptions,
        read: ReadSettings,
        *,
        columns: Sequence[str] = (),
        cost: str | None = None,
        other: Premium | None = None,
    ) -> None:
        context, severity = self.premium = premium
        model, self.options, self.origin = context.model, options, context.describe_rows(data)
        columns = [*premium.columns, *model.response.columns(), *columns, *(other.columns if other else ())]
        if severity:
            require_frequency_and_severity(model, severity.model)
            columns += [cost] if cost else _list_cost_columns(model, severity.model)
        elif cost:
            raise SpecError("`cost` is compared with frequency times severity. Pass `severity` too.")
        text = [*premium.text_columns, *(other.text_columns if other else ())]
        if self.origin == "holdout":
            data = complete_holdout(model, context.holdout_rows, columns, text)
        self.rows = read_policies(model, data, columns, text=text, read=read)
        self.expected = self.compute_expected(premium)
        self.note = f"On the {len(self.rows):,} {self.origin} rows" + (
            ", conditional on each row's truncation bounds." if model.response.is_truncated else "."
        )
        self.note += " Amounts are claim costs: frequency times severity." * bool(severity)
        self.weights, self.exposure = compute_weights(model, self.rows), compute_exposure(model, self.rows)
        self.actual = self.weights * _read_uncensored(model, self.rows)
        if severity:
            self.actual = self._read_costs(severity.model, cost)

    @property
    def rates(self) -> np.ndarray:
        return divide_or_zero(self.expected, self.exposure)

    def compute_expected(self, premium: Premium) -> np.ndarray:
        """Each policy's posterior mean amount. The fits are independent, so their means multiply."""
        context, severity = premium
        expected = self._compute_means(context, self._build_predictand(context.posterior))
        if severity:
            costs = build_severity_predictand(severity.posterior, context.model, self.options)
            expected = expected * self._compute_means(severity, costs)
        return compute_weights(context.model, self.rows) * expected

    def _build_predictand(self, posterior: Posterior, kind: str = "mean") -> Predictand:
        new_levels, confirm_new = self.options
        return Predictand(
            posterior, kind=kind, new_levels=new_levels, confirm_new=confirm_new, as_sampled=True
        )

    def _compute_means(self, context: OutputContext, predictand: Predictand) -> np.ndarray:
        return self._get_cached("means", context, lambda: Cells([predictand], self.rows).compute_means())

    def _get_cached(self, name: str, fit: OutputContext, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """Results on the fitted or holdout rows are computed once, since tables and plots share them."""
        if self.origin == "given":
            return compute()
        # The entry holds the posterior, so that its id is not reused.
        key, cache = f"{name}:{id(fit.posterior)}:{self.origin}:{self.options}", self.premium.context.cache
        if not isinstance(entry := cache.get(key), tuple):
            entry = cache[key] = fit.posterior, compute()
        result: np.ndarray = entry[1]
        return result

    def _read_costs(self, severity: ResolvedModel, column: str | None) -> np.ndarray:
        has_claims, costs = self.actual > 0, np.zeros(len(self.rows))
        rows = severity.rows(self.rows.frame[has_claims])
        if column:
            costs[has_claims] = rows.evaluate_vector(Node("name", column))
        elif has_claims.any():
            costs[has_claims] = self.actual[has_claims] * _read_uncensored(severity, rows)
        return costs

    def build_table(self, splits: list[np.ndarray], prob: float) -> pd.DataFrame:
        """Totals for the groups of each split in turn, with the range in which the actual should fall."""
        starts = np.cumsum([0, *(codes.max() + 1 for codes in splits[:-1])])
        groups = np.stack([codes + start for codes, start in zip(splits, starts, strict=True)])
        row_indices = np.tile(np.arange(len(self.rows)), len(splits))
        add = build_sum_matrix(groups.ravel(), row_indices, np.ones(len(row_indices)))
        context, severity = self.premium
        posterior = context.posterior.thin_draws(REPLICATES)
        totals = self._get_cached(
            f"totals:{groups.shape}:{sha256(groups.tobytes()).hexdigest()}:{severity is None}",
            severity or context,
            partial(self._simulate_costs, posterior, severity.posterior, groups)
            if severity
            else partial(self._simulate_totals, posterior, add),
        )
        actual, expected, bounds = add @ self.actual, add @ self.expected, compute_estimates(totals, prob)
        columns = {"exposure": add @ self.exposure, "actual": actual, "expected": expected}
        with np.errstate(all="ignore"):
            return pd.DataFrame(
                columns | {"lower": bounds[:, 2], "upper": bounds[:, 3], "ratio": actual / expected}
            )

    def _simulate_totals(self, posterior: Posterior, add: sparse.csc_array) -> np.ndarray:
        """Simulated totals. A row of weight w stands for w responses: w times their mean and variance."""
        model = posterior.model

        def sum_predictions(kind: str, weights: np.ndarray) -> np.ndarray:
            chunks = self._build_predictand(posterior, kind).chunks(self.rows, np.asarray)
            return sum(add[:, chunk] @ (weights[chunk, None] * part) for chunk, part in chunks)  # type: ignore[return-value]

        if model.response.weights is None:
            return sum_predictions("response", self.weights)
        copies = self.rows.evaluate_vector(model.response.weights)
        noise = self.weights / np.sqrt(np.where(copies > 0, copies, 1))
        return sum_predictions("response", noise) + sum_predictions("mean", self.weights - noise)

    def _simulate_costs(self, frequency: Posterior, severity: Posterior, groups: np.ndarray) -> np.ndarray:
        costs = build_severity_predictand(align_samples(severity, frequency), frequency.model, self.options)
        totals = np.zeros((groups.max() + 1, frequency.sample_count))
        for claims in simulate_claims(self._build_predictand(frequency), costs, self.rows, 1, frequency.seed):
            for codes in groups:
                np.add.at(totals, (codes[claims.policies], claims.years), claims.costs)
        return totals


def _read_uncensored(model: ResolvedModel, rows: EvaluationContext) -> np.ndarray:
    observed = read_response(model.response, model.family, rows)
    if observed.censored is not None and observed.censored.any():
        raise DataError("Censored rows have no actual amount. Pass uncensored rows as `data`.")
    return observed.y


def _list_cost_columns(frequency: ResolvedModel, severity: ResolvedModel) -> list[str]:
    """The severity response's columns, if on a policy's row it is the average cost of its claims."""
    response, columns = severity.response, severity.response.columns()
    is_average = not set(frequency.response.value.names()).isdisjoint(columns)
    if not is_average and frequency.frame is not None and severity.frame is not None:
        # Otherwise the same column might hold a policy's total, and in the severity's table a claim's cost.
        claim_index = frequency.frame.index[frequency.training_data.response_data.y > 0]
        is_average = bool(claim_index.isin(severity.frame.index).all()) and (
            frequency.table is not None
            and set(columns) <= set(frequency.table.columns)
            and severity.row_count != frequency.training_data.response_data.y.sum()
        )
        is_average |= frequency.training_data.response_data.y.max() <= 1
    if not is_average:
        raise SpecError(
            f"It is not clear that '{response.name}' is a policy's average claim, so the actual cost is "
            "unknown. Name the column of each policy's total cost in `cost`."
        )
    return list(columns)


def divide_or_zero(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    return np.divide(numerators, denominators, out=np.zeros(len(numerators)), where=denominators > 0)


def rank_values(values: np.ndarray) -> np.ndarray:
    """Dense ranks from 0. Rounding error must not split a tariff cell by its policies' exposures."""
    distinct, codes = np.unique(values, return_inverse=True)
    return np.cumsum(np.append(False, ~np.isclose(distinct[1:], distinct[:-1], rtol=1e-12, atol=0)))[codes]
