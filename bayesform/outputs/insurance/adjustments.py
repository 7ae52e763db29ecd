"""Two-way tables for what a product of posterior means omits: the covariance of two factors' draws."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesform.outputs.insurance.pairing import LevelOptions
from bayesform.outputs.insurance.portfolio import encode_groups
from bayesform.outputs.insurance.rating import BATCH_LEVELS, TABULATED, RatingModel
from bayesform.outputs.insurance.rating_factors import MAX_CELLS, Levels, RatingFactor

type FactorPair = tuple[RatingFactor, RatingFactor]

# More policies are checked only if the first ones are off by over NEGLIGIBLE_ERROR.
CHECKED_COUNTS = (500, 10_000)
NEGLIGIBLE_ERROR = 0.007
# Below the 2% that a tariff promises, since policies that are not checked can be further off.
TARGET_ERROR = 0.015
MIN_CONTRIBUTION = 0.001


class Accuracy(NamedTuple):
    """The pairs of tables, by index, that need an adjustment, and the largest relative error that remains."""

    pairs: list[tuple[int, int]]
    error: float
    policy_count: int


def compute_adjustments(
    models: Sequence[RatingModel],
    factors: Sequence[RatingFactor],
    frames: Sequence[pd.DataFrame],
    options: LevelOptions = TABULATED,
) -> np.ndarray:
    """Rows x models: the mean of the factors' product over the product of their means.

    `frames` has the rows' columns for each factor.
    """
    ratios = np.ones((len(frames[0]) if frames else 1, len(models)))
    for chunk in (slice(start, start + BATCH_LEVELS) for start in range(0, len(ratios), BATCH_LEVELS)):
        for index, rating in enumerate(models):
            product = np.ones((1, rating.posterior.sample_count))
            for factor, frame in zip(factors, frames, strict=True):
                if rating.has_factor(factor):
                    draws = rating.reduce_draws(factor, frame.iloc[chunk], options)
                    ratios[chunk, index] /= rating.average_draws(draws)
                    product = product * draws
            ratios[chunk, index] *= rating.average_draws(product)
    return ratios


def adjust_policies(
    models: Sequence[RatingModel],
    factors: Sequence[RatingFactor],
    policies: pd.DataFrame,
    options: LevelOptions = TABULATED,
) -> np.ndarray:
    """Each policy's adjustment for these factors, over all models."""
    columns = dict.fromkeys(name for factor in factors for name in factor.columns)
    codes, first = encode_groups(policies, list(columns))
    frames = [policies.iloc[first]] * len(factors)
    return compute_adjustments(models, factors, frames, options).prod(axis=1)[codes]


def choose_adjustments(
    models: Sequence[RatingModel],
    tables: Sequence[tuple[RatingFactor, Levels]],
    policies: pd.DataFrame,
    uncertainties: Sequence[np.ndarray],
) -> Accuracy:
    """`uncertainties` has, for each factor, the relative sd of each policy's multiplier.

    Half of the checked policies are evenly spaced, and half are those whose factors could covary the most.
    """
    factors = [factor for factor, _ in tables]
    bounds = sum((a * b for a, b in combinations(uncertainties, 2)), np.zeros(len(policies)))
    order = np.unique(bounds, return_index=True)[1]
    for count in CHECKED_COUNTS:
        spaced = np.linspace(0, len(policies) - 1, count // 2).astype(int)
        checked = policies.iloc[np.union1d(order[-count // 2 :], spaced)]
        residuals = np.log(adjust_policies(models, factors, checked))
        if np.abs(residuals).max() < NEGLIGIBLE_ERROR:
            break

    def compute_contributions(pair: tuple[int, int], rows: pd.DataFrame) -> np.ndarray:
        return np.log(adjust_policies(models, [factors[index] for index in pair], rows))

    candidates = [
        (i, j)
        for i, j in combinations(range(len(tables)), 2)
        if len(tables[i][1].frame) * len(tables[j][1].frame) <= MAX_CELLS
    ]
    pairs = []
    while candidates and abs(residuals[worst := int(np.abs(residuals).argmax())]) > TARGET_ERROR:
        contributions = [compute_contributions(pair, checked.iloc[[worst]])[0] for pair in candidates]
        gains = np.sign(residuals[worst]) * np.array(contributions)
        if gains.max() < MIN_CONTRIBUTION:
            break
        pairs.append(candidates.pop(gains.argmax()))
        residuals -= compute_contributions(pairs[-1], checked)
    return Accuracy(sorted(pairs), float(np.abs(np.expm1(-residuals)).max()), len(checked))


def cross_levels(first: Levels, second: Levels) -> tuple[pd.DataFrame, list[pd.DataFrame], np.ndarray]:
    """Each pair of levels that agrees on shared variables: its labels and each factor's columns.

    Also returns the index of each policy's pair.
    """
    left, right = np.divmod(np.arange(len(first.frame) * len(second.frame)), len(second.frame))
    is_possible = np.ones(len(left), dtype=bool)
    for name in (shared := first.labels.columns.intersection(second.labels.columns)):
        is_possible &= first.labels[name].to_numpy()[left] == second.labels[name].to_numpy()[right]
    left, right = left[is_possible], right[is_possible]
    parts = first.labels.iloc[left], second.labels.drop(columns=shared).iloc[right]
    labels = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
    codes = (np.cumsum(is_possible) - 1)[first.codes * len(second.frame) + second.codes]
    return labels, [first.frame.iloc[left], second.frame.iloc[right]], codes
