"""The set of values that a distribution can produce."""

from enum import StrEnum
from math import inf, pi


class Support(StrEnum):
    REAL = "real"
    ANGLE = "angle"
    POSITIVE = "positive"
    NONNEGATIVE = "nonnegative"  # Continuous, with a point mass at zero.
    UNIT = "unit"
    COUNT = "count"
    BINARY = "binary"
    TRIALS = "trials"
    ORDINAL = "ordinal"
    CATEGORICAL = "categorical"
    COUNTS = "counts"

    @property
    def bounds(self) -> tuple[float, float]:
        """The number of trials or of categories, where there is one, lowers the upper bound."""
        match self:
            case Support.REAL:
                return -inf, inf
            case Support.ANGLE:
                return -pi, pi
            case Support.UNIT | Support.BINARY:
                return 0.0, 1.0
        return 0.0, inf

    @property
    def is_discrete(self) -> bool:
        return self in (Support.COUNT, Support.BINARY, Support.TRIALS) or self.has_categories

    @property
    def has_mass_at_zero(self) -> bool:
        return self.is_discrete or self is Support.NONNEGATIVE

    @property
    def has_trials(self) -> bool:
        return self in (Support.TRIALS, Support.COUNTS)

    @property
    def has_categories(self) -> bool:
        return self in (Support.ORDINAL, Support.CATEGORICAL, Support.COUNTS)
