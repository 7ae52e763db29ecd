"""Whether a severity model gives the cost of one claim, as far as its formula and data show."""

import numpy as np
import pandas as pd

from bayesform.errors import SpecError
from bayesform.models.definition import ResolvedModel

MIN_Z_SCORE = 2.5


def require_per_claim(frequency: ResolvedModel, severity: ResolvedModel) -> None:
    if problem := _find_problem(frequency, severity):
        count = frequency.response.value
        raise SpecError(
            f"The severity model must give the cost of one claim, but {problem}. Fit it to a row for each "
            f"claim, or as weighted(cost / {count}, {count}) ~ ... with filter='{count} > 0'."
        )


def _find_problem(frequency: ResolvedModel, severity: ResolvedModel) -> str | None:
    name, count_columns = severity.response.name, set(frequency.response.value.names())
    if used := count_columns.intersection(severity.predictors[0].columns()):
        return f"its formula makes '{name}' depend on '{min(used)}'"
    exposures = {column for node in frequency.predictors[0].offsets for column in node.names()}
    offsets = {
        column for predictor in severity.predictors for node in predictor.offsets for column in node.names()
    }
    if used := exposures & {*offsets, *severity.response.columns()}:
        return f"'{name}' scales with the exposure '{min(used)}'"
    if severity.frame is None:
        return None
    costs, counts = severity.training_data.response_data.y, _find_claim_counts(frequency, severity)
    if (costs == 0).mean() > 0.5 if counts is None else ((counts == 0) & (costs == 0)).any():
        return "its rows include policies with no claim"
    is_divided = not count_columns.isdisjoint(severity.response.value.names())
    if counts is None or frequency.family.support == "binary" or is_divided or counts.max() <= 1:
        return None
    if _is_total(
        costs, counts, is_presumed=severity.response.weights is None and _is_by_policy(frequency, counts)
    ):
        return f"'{name}' appears to be a policy's total, and {(counts > 1).sum():,} rows have several claims"
    return None


def _find_claim_counts(frequency: ResolvedModel, severity: ResolvedModel) -> np.ndarray | None:
    """The claim count of each of the severity model's rows."""
    count, frame = frequency.response.value, severity.rows().frame
    if count.kind != "name":
        return None
    if severity.table is not None and count.value in severity.table.columns:
        counts = pd.to_numeric(severity.table[count.value], errors="coerce").to_numpy(float, na_value=np.nan)
        if not np.isnan(counts).any():
            return counts
    if frequency.frame is not None:
        policies = frequency.frame[count.value]
        if policies.dtype.kind in "iuf" and frame.index.equals((positive := policies[policies > 0]).index):
            return positive.to_numpy(float)
    return None


def _is_by_policy(frequency: ResolvedModel, counts: np.ndarray) -> bool:
    """Whether the rows are policies. A table of claims repeats a policy with n claims n times."""
    if frequency.frame is not None and counts.sum() == frequency.training_data.response_data.y.sum():
        return True
    values, row_counts = np.unique(counts, return_counts=True)
    return bool((row_counts % values).any()) and frequency.frame is None


def _is_total(costs: np.ndarray, counts: np.ndarray, *, is_presumed: bool) -> bool:
    """A total grows with the claim count, and an average does not. Weak evidence leaves the presumption."""
    single, multiple = costs[counts == 1], costs[counts > 1]
    if min(len(single), len(multiple)) < 2 or min(single.mean(), multiple.mean()) <= 0:
        return is_presumed
    log_ratio, expected = np.log(multiple.mean() / single.mean()), np.log(counts[counts > 1].mean())
    error = np.sqrt(sum(part.var(ddof=1) / part.mean() ** 2 / len(part) for part in (single, multiple)))
    if is_presumed:
        return bool(log_ratio > min(expected / 2, expected - MIN_Z_SCORE * error))
    return bool(log_ratio > max(expected / 2, MIN_Z_SCORE * error))
