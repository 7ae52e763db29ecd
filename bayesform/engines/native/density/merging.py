"""Finding the rows that agree on some columns."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

SAMPLE_ROWS = 4000


@dataclass(frozen=True)
class Partition:
    """Row i is in set `labels[i]`. `members` holds one row of each set."""

    labels: np.ndarray
    members: np.ndarray

    @property
    def count(self) -> int:
        return len(self.members)

    def sum_rows(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.labels, values, self.count)

    def average_rows(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        totals = self.sum_rows(weights)
        return self.sum_rows(weights * values) / np.where(totals == 0, 1, totals)


def partition_rows(keys: Iterable[np.ndarray], row_count: int, max_count: float) -> Partition | None:
    """The sets of rows that agree on every key, or None if there are more than `max_count`."""
    labels, members = np.zeros(row_count, dtype=np.int64), np.zeros(1, dtype=np.int64)
    keys = list(keys)
    samples = (key[:SAMPLE_ROWS] for key in keys if key.dtype.kind == "f" and row_count > SAMPLE_ROWS)
    if any(len(pd.unique(sample)) > 0.98 * SAMPLE_ROWS for sample in samples):
        return None
    for key in keys:
        # The columns of a basis follow from the first, and checking that is quicker than hashing.
        if (key[members][labels[:64]] == key[:64]).all() and (key[members][labels] == key).all():
            continue
        codes = pd.factorize(key)[0] if key.dtype.kind == "f" else key
        labels, distinct = pd.factorize(labels * (int(codes.max()) + 1) + codes)
        if len(distinct) > max_count:
            return None
        members = np.empty(len(distinct), dtype=np.int64)
        members[labels] = np.arange(row_count)
    return Partition(labels, members)
