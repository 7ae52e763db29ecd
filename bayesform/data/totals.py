"""Detection of total and subtotal rows, which would be fitted as huge observations."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from math import sqrt

import numpy as np
import pandas as pd

from bayesform.errors import DataError, format_list

FOOTER_ROWS = 5
BLOCK_ROWS = 4096
MAX_COINCIDENCE_PROBABILITY = 1e-4
OUTLIER_PROBABILITY = 1e-3
OUTLIER_RATIO = 2.5  # Above 2, the ratio at which each term of a geometric series is the sum of the others.
MAX_ROUNDING_ERROR = 0.005
SUMMARY_LABEL = re.compile(r"(?i)(grand |sub-?)?(totals?|sum|summe|gesamt|totaal|totale|average|mean):?")


def check_summary_rows(
    table: pd.DataFrame, used: Collection[str] | None, is_retained: np.ndarray | None = None
) -> None:
    """Raise if a retained row of a file's `table` summarizes other rows."""
    for index, evidence in _find_summary_rows(table, used):
        if is_retained is None or is_retained[index]:
            count = len(table) - index
            hint = (
                f"Set skip_footer: {count} to drop it" if count <= FOOTER_ROWS else "Delete or filter it out"
            )
            raise DataError(
                f"Row {table.index[index]} looks like a total: {evidence}. "
                f"{hint}, or set skip_footer: 0 if it is data."
            )


def _find_summary_rows(table: pd.DataFrame, used: Collection[str] | None) -> Iterator[tuple[int, str]]:
    matches: dict[int, dict[str, float]] = defaultdict(dict)
    labels = []
    for name, column in table.items():
        if column.dtype.kind not in "if":
            labels.append(column)
        elif used is None or name in used:
            values = column.to_numpy(dtype=float)
            if not np.isfinite(values.sum()):
                values = np.where(np.isfinite(values), values, 0)
            for index, probability in (*_match_totals(values), *_match_subtotals(values)):
                matches[index][str(name)] = min(probability, matches[index].get(str(name), 1))
    for index, probabilities in sorted(matches.items()):
        if np.prod(list(probabilities.values())) < MAX_COINCIDENCE_PROBABILITY:
            yield index, f"it holds the sum of other rows in {format_list(map(repr, probabilities))}"
    # An average, or the total of a sheet's visible rows, shows only in its label.
    for index in range(max(len(table) - FOOTER_ROWS, 2), len(table)):
        for column in labels:
            if isinstance(label := column.iloc[index], str) and label.strip():
                if SUMMARY_LABEL.fullmatch(label.strip()) and (column == label).sum() == 1:
                    yield index, f"it starts with {label!r}"
                break


def _match_totals(values: np.ndarray) -> Iterator[tuple[int, float]]:
    """Rows that equal the sum of those above, or of all others; with the probability of a coincidence."""
    total = values.sum()
    for index in range(max(len(values) - FOOTER_ROWS, 3), len(values)):
        is_last_large = abs(values[index]) >= np.abs(values[index:]).max()
        if is_last_large and _is_close(values[index], total - values[index:].sum(), index):
            yield index, _estimate_coincidence(values[index], values[:index])
    for index in {0, int(values.argmax())}:
        if _is_close(values[index], total - values[index], len(values)):
            yield index, _estimate_coincidence(values[index], np.delete(values, index))


def _match_subtotals(values: np.ndarray) -> Iterator[tuple[int, float]]:
    """Rows that equal the sum of the positive values since the previous such row."""
    max_value, running_sum, start = values.max(), 0.0, 0
    subtotals: dict[int, float] = {}
    term_count = long_block_count = 0
    blocks = range(0, len(values), BLOCK_ROWS)  # Lazily, since the running sum soon exceeds every value.
    for index in (
        row for first in blocks for row in first + np.flatnonzero(values[first : first + BLOCK_ROWS])
    ):
        value = values[index]
        if term_count > 1 and _is_close(value, running_sum, term_count):
            # Any row of the block could have matched by chance.
            subtotals[int(index)] = min(term_count * _estimate_coincidence(value, values[start:index]), 1)
            long_block_count += term_count > 2
            running_sum, start, term_count = 0.0, int(index) + 1, 0
        elif value < 0 or (running_sum := running_sum + value) > 2 * max_value:
            return
        else:
            term_count += 1
    # The blocks must cover the table and differ, as the 1, 2, 3, 1, 2, 3 of a design do not.
    if term_count <= 1 and len(set(values[list(subtotals)])) > 1:
        probability = float(np.prod(list({values[i]: p for i, p in subtotals.items()}.values())))
        if long_block_count < 2:  # Sums of two values are common, so a second column must agree.
            probability = max(probability, sqrt(MAX_COINCIDENCE_PROBABILITY) / 2)
        yield from ((index, probability) for index in subtotals)


def _is_close(value: float, total: float, term_count: int) -> bool:
    """Whether `value` is `total`, but for the rounding of each term."""
    error = abs(value - total)
    if not value or error > MAX_ROUNDING_ERROR * abs(total):
        return False
    return error <= min(_get_resolution(value), 1) * sqrt(term_count) + 1e-9 * abs(total)


def _get_resolution(value: float) -> float:
    """The place value of the last non-zero digit."""
    mantissa, exponent = f"{abs(value):.11e}".split("e")
    return 10.0 ** (int(exponent) - len(mantissa.rstrip("0")) + 2)


def _estimate_coincidence(value: float, terms: np.ndarray) -> float:
    """Roughly, the probability that an ordinary row is as close as `value` to the sum of `terms`."""
    total = terms.sum()
    window = max(_get_resolution(value), 2 * abs(value - total))
    probability = min(window / max(abs(total), float(np.linalg.norm(terms))), 1)
    term_count = np.count_nonzero(terms)
    if term_count > 5 and abs(value) > OUTLIER_RATIO * np.abs(terms).max():
        return min(probability, 1 / term_count) * OUTLIER_PROBABILITY
    return probability if term_count > 2 else sqrt(probability)
