"""How well a premium ranks and fits policies: lift, the Gini index and the deviance."""

from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import special

from bayesform.errors import DataError, SpecError
from bayesform.outputs.bands import assign_bands
from bayesform.outputs.context import OutputContext
from bayesform.outputs.insurance.benchmark import Benchmark, PremiumBasis, read_experience
from bayesform.outputs.insurance.experience import Premium, divide_or_zero, rank_values
from bayesform.outputs.insurance.one_way import Bins
from bayesform.outputs.insurance.pairing import LevelOptions, is_claim_count
from bayesform.outputs.options import (
    Column,
    Data,
    FitOrColumn,
    Names,
    NewLevels,
    OptionalFit,
    Probability,
    ReadSettings,
)
from bayesform.outputs.registry import register_output
from bayesform.outputs.summary import ESTIMATES, PROBABILITY, compute_estimates
from bayesform.outputs.tables import annotate_table
from bayesform.prediction.posterior import DrawsError

BOOTSTRAP_REPLICATES = 200
COST_POWER = 1.5
"""The Tweedie power for costs that may be zero, unless the model has its own."""


@register_output(key="lift", uses_holdout=True)
def lift(
    context: OutputContext,
    data: Data = None,
    *,
    severity: OptionalFit = None,
    cost: Column = None,
    against: FitOrColumn = None,
    against_severity: OptionalFit = None,
    against_per: PremiumBasis = None,
    bins: Bins = 10,
    new_levels: NewLevels = "error",
    confirm_new: bool | Names = False,
    prob: Probability = PROBABILITY,
    read: ReadSettings = None,
) -> pd.DataFrame:
    """Actual and expected rates in bands of predicted risk, lowest first.

    With `against` it is a double lift: the bands are of the model's premium divided by the other.

    Args:
        data: By default the holdout, or else the policies fitted.
        severity: A severity model, to validate frequency times severity.
        cost: The column of a policy's total cost, if the severity's response does not give it.
        against: The column of the current premium, or another fit (in YAML, its file or keys).
        against_severity: The other fit's severity model, if it differs from `severity`.
        against_per: Whether the column is per unit of `exposure` or per `policy`. By default it is inferred.
        bins: The number of bands, which have about equal exposure.
    """
    benchmark, options = (
        Benchmark(against, against_severity, against_per),
        LevelOptions(new_levels, confirm_new),
    )
    experience, other = read_experience(Premium(context, severity), benchmark, data, cost, options, read)
    ranks = rank_values(experience.rates if other is None else divide_or_zero(experience.expected, other))
    bands = assign_bands(ranks, experience.exposure, bins)
    table, amounts = experience.build_table([bands], prob), ["actual", "expected", "lower", "upper"]
    if other is not None:
        table["against"] = np.bincount(bands, other)
        table["against_ratio"] = table["actual"] / table["against"]
        amounts.append("against")
    table[amounts] = table[amounts].div(table["exposure"], axis=0)
    return annotate_table(table.set_axis(pd.RangeIndex(1, len(table) + 1, name="band")), experience.note)


@register_output(key="gini", uses_holdout=True)
def compute_gini(
    context: OutputContext,
    data: Data = None,
    *,
    severity: OptionalFit = None,
    cost: Column = None,
    against: FitOrColumn = None,
    against_severity: OptionalFit = None,
    against_per: PremiumBasis = None,
    new_levels: NewLevels = "error",
    confirm_new: bool | Names = False,
    prob: Probability = PROBABILITY,
    read: ReadSettings = None,
) -> pd.DataFrame:
    """The Gini index of the actual amounts, with the policies ordered by their predicted rate.

    It is 0 for a random order. The normalized index is 1 for the order of the actual rates.

    Args:
        data: By default the holdout, or else the policies fitted.
        severity: A severity model, to validate frequency times severity.
        cost: The column of a policy's total cost, if the severity's response does not give it.
        against: The column of the current premium, or another fit (in YAML, its file or keys).
        against_severity: The other fit's severity model, if it differs from `severity`.
        against_per: Whether the column is per unit of `exposure` or per `policy`. By default it is inferred.
    """
    benchmark, options = (
        Benchmark(against, against_severity, against_per),
        LevelOptions(new_levels, confirm_new),
    )
    experience, other = read_experience(Premium(context, severity), benchmark, data, cost, options, read)
    exposure, actual = experience.exposure, experience.actual
    if (actual < 0).any() or not actual.any():
        raise DataError("The Gini index needs actual amounts that are not negative, and not all zero.")
    amounts = [experience.expected, actual, *([] if other is None else [other])]
    rankings = [rank_values(divide_or_zero(values, exposure)) for values in amounts]
    rng = np.random.default_rng(context.posterior.seed)

    def compute_indices(weights: np.ndarray | float) -> list[float]:
        gini, maximum, *others = (
            _compute_index(ranks, weights * exposure, weights * actual) for ranks in rankings
        )
        return [gini, gini / maximum if maximum > 0 else np.nan, *others, *(gini - index for index in others)]

    # Exponential weights are the Bayesian bootstrap, in which no replicate is without claims.
    count = 2 if context.is_dry_run else BOOTSTRAP_REPLICATES
    replicates = np.array([compute_indices(rng.standard_exponential(len(actual))) for _ in range(count)])
    names = ["gini", "normalized", "against", "difference"][: replicates.shape[1]]
    table = pd.DataFrame(
        compute_estimates(replicates.T, prob), pd.Index(names, name="index"), list(ESTIMATES)
    )
    table["mean"] = compute_indices(1.0)
    return annotate_table(table, f"{experience.note} Intervals are from a bootstrap of the policies.")


def _compute_index(ranks: np.ndarray, exposure: np.ndarray, actual: np.ndarray) -> float:
    """One minus twice the area under the Lorenz curve, which is straight across policies of equal rank."""
    widths, heights = np.bincount(ranks, exposure), np.bincount(ranks, actual)
    return float(1 - widths @ (2 * np.cumsum(heights) - heights) / (widths.sum() * heights.sum()))


@register_output(key="deviance", uses_holdout=True)
def compute_deviance(
    context: OutputContext,
    data: Data = None,
    *,
    severity: OptionalFit = None,
    cost: Column = None,
    against: FitOrColumn = None,
    against_severity: OptionalFit = None,
    against_per: PremiumBasis = None,
    power: Annotated[float, Field(ge=0, le=3)] | None = None,
    new_levels: NewLevels = "error",
    confirm_new: bool | Names = False,
    read: ReadSettings = None,
) -> pd.DataFrame:
    """The mean deviance per unit of exposure, beside that of a constant rate. Lower is better.

    Args:
        data: By default the holdout, or else the policies fitted.
        severity: A severity model, to validate frequency times severity.
        cost: The column of a policy's total cost, if the severity's response does not give it.
        against: The column of the current premium, or another fit (in YAML, its file or keys).
        against_severity: The other fit's severity model, if it differs from `severity`.
        against_per: Whether the column is per unit of `exposure` or per `policy`. By default it is inferred.
        power: The Tweedie deviance's power: 0 is Gaussian, 1 Poisson and 2 gamma. By default it suits the
        model.
    """
    if power is not None and 0 < power < 1:
        raise SpecError(f"No Tweedie distribution has the power {power:g}. Use 0, or from 1 to 3.")
    benchmark, options = (
        Benchmark(against, against_severity, against_per),
        LevelOptions(new_levels, confirm_new),
    )
    experience, other = read_experience(Premium(context, severity), benchmark, data, cost, options, read)
    power = _choose_power(experience.premium) if power is None else power
    is_exposed = experience.exposure > 0
    exposure, actual = experience.exposure[is_exposed], experience.actual[is_exposed]
    if power and (actual.min() < 0 or not actual.any() or (power >= 2 and actual.min() == 0)):
        raise DataError(
            f"The deviance with power {power:g} is undefined for these actual amounts. It needs positive "
            "amounts from power 2, and allows some zeros from power 1. Pass a lower `power`."
        )
    amounts = {"model": experience.expected[is_exposed], "constant": exposure * actual.sum() / exposure.sum()}
    if other is not None:
        amounts["against"] = other[is_exposed]
    expected = np.array(list(amounts.values()))
    if power and expected.min() <= 0:
        raise DrawsError(f"The deviance with power {power:g} needs positive predictions. Pass `power` 0.")
    deviances = exposure * _compute_unit_deviances(actual / exposure, expected / exposure, power)
    means, differences = deviances.sum(axis=1) / exposure.sum(), deviances - deviances[0]
    with np.errstate(all="ignore"):
        explained = 1 - means / means[1]
    columns = {
        "deviance": means,
        "explained": explained,
        "difference": means - means[0],
        "difference_se": np.sqrt(len(exposure)) * differences.std(axis=1) / exposure.sum(),
    }
    table = pd.DataFrame(columns, pd.Index(list(amounts), name="premium"))
    return annotate_table(table, f"{experience.note} Tweedie deviance with power {power:.3g}.")


def _choose_power(premium: Premium) -> float:
    model, samples = premium.context.model, premium.context.posterior.samples
    if premium.severity is None and is_claim_count(model):
        return 1.0
    if model.family.name == "tweedie":
        return float(samples["power"].mean())
    if premium.severity or model.family.support == "nonnegative":
        return COST_POWER
    return 3.0 if model.family.name == "wald" else 2.0 if model.family.support == "positive" else 0.0


def _compute_unit_deviances(y: np.ndarray, mu: np.ndarray, power: float) -> np.ndarray:
    if power == 0:
        return (y - mu) ** 2
    if power == 1:
        return 2 * special.kl_div(y, mu)
    if power == 2:
        return 2 * (y / mu - 1 - np.log(y / mu))
    one, two = 1 - power, 2 - power
    return 2 * (y**two / (one * two) - y * mu**one / one + mu**two / two)
