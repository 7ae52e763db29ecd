"""The distribution of a book's total loss, with parameter and process uncertainty."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, inf
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, StrictStr

from bayesform.errors import SpecError
from bayesform.formula.node import Node
from bayesform.outputs.context import OutputContext
from bayesform.outputs.insurance.claims import simulate_claims
from bayesform.outputs.insurance.pairing import (
    LevelOptions,
    align_samples,
    build_severity_predictand,
    read_book,
    require_frequency_and_severity,
)
from bayesform.outputs.insurance.portfolio import Cells, compute_weights
from bayesform.outputs.options import (
    Data,
    Integer,
    Names,
    NewLevels,
    OtherFit,
    Probability,
    ReadSettings,
    Role,
    Seed,
    convert_to_list,
)
from bayesform.outputs.registry import register_output
from bayesform.outputs.summary import ESTIMATES, PROBABILITY, compute_estimates
from bayesform.outputs.tables import annotate_table
from bayesform.prediction.api import Predictand
from bayesform.terms.context import EvaluationContext
from bayesform.utils import limits

MAX_YEARS = 1_000_000
MAX_CLAIMS = 5_000_000_000
MAX_LAYERS = 20
MIN_SAMPLES = 1_000
PREDICTED_VALUES = 50_000_000
"""Policies x samples. A larger book uses fewer of the posterior's samples, down to MIN_SAMPLES."""

type Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
type PositiveAmount = Annotated[float, Field(gt=0)]
type Layers = Annotated[Sequence[tuple[Amount, PositiveAmount | None]], Field(max_length=MAX_LAYERS)]
type Quantiles = Annotated[
    Sequence[Probability], BeforeValidator(convert_to_list, json_schema_input_type=list[float] | float)
]


@dataclass(frozen=True, eq=False, repr=False)
class Losses:
    """`draws` is the book's total in each simulated year. `layer_draws` has a column for each layer."""

    draws: np.ndarray
    layer_draws: pd.DataFrame
    quantiles: tuple[float, ...]
    prob: float
    note: str

    def table(self) -> pd.DataFrame:
        """The total and each layer, with the value at risk (VaR) and the mean loss beyond it (TVaR)."""
        draws = np.vstack([self.draws, self.layer_draws.to_numpy().T])
        index = pd.Index(["total", *self.layer_draws.columns], name="loss")
        table = pd.DataFrame(compute_estimates(draws, self.prob), index, list(ESTIMATES))
        for quantile in self.quantiles:
            value_at_risk = np.quantile(draws, quantile, axis=1, method="inverted_cdf")
            # This form is also right where many years tie at the quantile, as in a layer that is rarely hit.
            excess = np.maximum(draws - value_at_risk[:, None], 0).mean(axis=1) / (1 - quantile)
            table[f"VaR_{100 * quantile:g}"] = value_at_risk
            table[f"TVaR_{100 * quantile:g}"] = value_at_risk + excess
        return annotate_table(table, self.note)

    def __repr__(self) -> str:
        decimals = 0 if self.draws.mean() >= 1000 else 2
        return f"{self.table().to_string(float_format=lambda value: f'{value:,.{decimals}f}')}\n{self.note}"


@register_output(key="losses", shorthand=("severity",))
def simulate_losses(
    context: OutputContext,
    severity: OtherFit,
    book: Data = None,
    *,
    years: Annotated[Integer, Field(ge=2, le=MAX_YEARS)] = 10_000,
    deductible: Annotated[Amount | StrictStr, Role.COLUMNS] = 0.0,
    limit: Annotated[PositiveAmount | StrictStr | None, Role.COLUMNS] = None,
    layers: Layers = (),
    aggregate_layers: Layers = (),
    quantiles: Quantiles = (0.95, 0.99, 0.995),
    new_levels: NewLevels = "error",
    confirm_new: bool | Names = False,
    prob: Probability = PROBABILITY,
    seed: Seed | None = None,
    read: ReadSettings = None,
) -> Losses:
    """The book's total loss in many simulated years, claim by claim, with its VaR, TVaR and layer costs.

    Args:
        severity: The model of the cost of one claim. In YAML, its registry name, file or keys.
        book: The policies. By default, those fitted.
        years: The number of simulated years.
        deductible: What is subtracted from each claim: a number or a column.
        limit: The maximum payment for each claim, after the deductible: a number or a column.
        layers: Pairs of attachment and width (null for no limit) that apply to each claim's payment.
        aggregate_layers: Pairs of attachment and width that apply to a year's total.
        quantiles: The probabilities of the VaR and TVaR.
    """
    model, options = context.model, LevelOptions(new_levels, confirm_new)
    require_frequency_and_severity(model, severity.model)
    columns = [amount for amount in (deductible, limit) if isinstance(amount, str)]
    rows = read_book(model, severity.model, book, columns, read)
    deductibles, max_payments = (_read_amounts(rows, amount) for amount in (deductible, limit))
    years = 2 if context.is_dry_run else years
    posterior = context.posterior.thin_draws(min(years, max(PREDICTED_VALUES // len(rows), MIN_SAMPLES)))
    counts = Predictand(posterior, new_levels=new_levels, confirm_new=confirm_new)
    costs = build_severity_predictand(align_samples(severity.posterior, posterior), model, options)
    claim_count = compute_weights(model, rows) @ Cells([counts.thin(10)], rows).compute_means()
    limits.check_limit(ceil(claim_count * years), MAX_CLAIMS, "claims to simulate", "Use fewer `years`.")

    repeats = ceil(years / posterior.sample_count)
    totals = np.zeros((1 + len(layers), repeats * posterior.sample_count))
    for claims in simulate_claims(counts, costs, rows, repeats, posterior.resolve_seed(seed)):
        payments = claims.costs
        if deductible or limit:
            payments = _apply_layer(payments, deductibles[claims.policies], max_payments[claims.policies])
        np.add.at(totals[0], claims.years, payments)
        for layer_totals, layer in zip(totals[1:], layers, strict=True):
            np.add.at(layer_totals, claims.years, _apply_layer(payments, *layer))
    draws, *by_claim = totals[:, :years]
    if not np.isfinite(draws).all():
        raise SpecError("The severity model's tail overflows. Give a `limit` for each claim.")
    layer_draws = {
        f"{_format_layer(*layer)} per claim": values for layer, values in zip(layers, by_claim, strict=True)
    } | {f"{_format_layer(*layer)} in aggregate": _apply_layer(draws, *layer) for layer in aggregate_layers}
    conditions = [
        f"{name} {amount if isinstance(amount, str) else f'{amount:,.10g}'}"
        for name, amount in (("deductible", deductible), ("limit", limit))
        if amount
    ]
    note = (
        f"{years:,} years of the {len(rows):,} {context.describe_rows(book)} rows, from "
        f"{posterior.sample_count:,} posterior draws."
    ) + f" Each claim has {' and '.join(conditions)}." * bool(conditions)
    return Losses(draws, pd.DataFrame(layer_draws, pd.RangeIndex(years)), tuple(quantiles), prob, note)


def _read_amounts(rows: EvaluationContext, amount: float | str | None) -> np.ndarray:
    """For each policy. None is unlimited, and so is `inf` in a column."""
    if not isinstance(amount, str):
        return np.full(len(rows), inf if amount is None else amount)
    values = rows.evaluate_unchecked(Node("name", amount))
    rows.check_rows(~(values >= 0), f"'{amount}' is missing or negative", "Correct those rows.")
    return values


def _apply_layer(
    amounts: np.ndarray, attachment: float | np.ndarray, width: float | np.ndarray | None
) -> np.ndarray:
    return np.clip(amounts - attachment, 0, width)


def _format_layer(attachment: float, width: float | None) -> str:
    return f"{'unlimited' if width in (None, inf) else f'{width:,.10g}'} xs {attachment:,.10g}"
