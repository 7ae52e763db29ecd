"""The index of a process in time: one state for each level of `by` and each time at which it is observed."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from bayesform.errors import DataError
from bayesform.formula.formula import MEMBERSHIPS
from bayesform.formula.node import Node
from bayesform.formula.serialization import NodeJson, decode_node, encode_node
from bayesform.terms.block import Block
from bayesform.terms.context import EvaluationContext
from bayesform.terms.factor_schema import GroupingJson, MembershipJson, decode_grouping, encode_grouping
from bayesform.terms.factors import Grouping, Membership
from bayesform.utils import limits
from bayesform.utils.dates import convert_to_days, parse_dates

SECONDS_PER_DAY = 86_400
SIGNIFICANT_DIGITS = 13


class TimelineJson(TypedDict):
    expression: NodeJson
    grouping: GroupingJson | MembershipJson | None
    is_date: bool
    date_format: str | None
    level_codes: list[int]
    times: list[float]
    is_monthly: NotRequired[bool]


class NewStates(NamedTuple):
    """States sorted by level and time. Unseen levels follow the known ones."""

    level_codes: np.ndarray
    times: np.ndarray


@dataclass(frozen=True)
class Timeline:
    """State i is at `times[i]` (days since 1970 if `is_date`) on the path of
    `grouping.labels[level_codes[i]]`.

    The states are sorted by level, then by time.
    """

    node: Node
    grouping: Grouping | Membership | None
    is_date: bool
    level_codes: tuple[int, ...]
    times: tuple[float, ...]
    date_format: str | None = None
    """The order of day and month in the training dates, which new rows may be too few to show."""
    is_monthly: bool = False
    """Whether `times` counts calendar months since 1970 instead of days."""

    @classmethod
    def from_data(cls, node: Node, by: Node | None, rows: EvaluationContext) -> Timeline:
        grouping: Grouping | Membership | None = None
        if by is not None:
            is_membership = by.calls(*MEMBERSHIPS)
            grouping = (
                Membership.from_data(by, rows) if is_membership else Grouping.from_data(split_by(by), rows)
            )
        is_date = rows.is_text(node)
        date_format = rows.date_format
        if is_date and (parsed := parse_dates(rows(node).categories.tolist(), date_format, f"'{node}'")):
            date_format = parsed.date_format or date_format
        codes, times = cls(node, grouping, is_date, (), (), date_format).locate_states(rows)[1]
        timeline = cls(node, grouping, is_date, tuple(codes.tolist()), tuple(times.tolist()), date_format)
        if timeline.is_first.all():
            within = f" within each level of {grouping.name}" if grouping else ""
            raise DataError(f"'{node}' has a single value{within}. A process in time needs two or more.")
        return timeline

    def convert_to_months(self) -> Timeline:
        """Dates that all have one day of the month, or all end one, are equally spaced in months."""
        if not self.is_date:
            return self
        days = self.states.times
        months = _count_months(days)
        starts, ends = (
            (months + k).astype(int).astype("datetime64[M]").astype("datetime64[D]") for k in (0, 1)
        )
        is_monthly = not np.ptp(days - starts.astype(float)) or not np.ptp(days - ends.astype(float))
        return replace(self, times=tuple(months.tolist()), is_monthly=True) if is_monthly else self

    def fill_grid(self, step: float) -> Timeline:
        """With a state at every `step` within each path. The gaps must be multiples of it."""
        counts = np.rint(np.append(np.nan_to_num(self.gaps[1:] / step, nan=1.0), 1)).astype(int)
        hint = f"Check '{self.node}' for a time far from the others."
        limits.check_limit(int(counts.sum()), limits.TERM_COEFFICIENTS, "time steps", hint)
        codes, times = (np.repeat(values, counts) for values in self.states)
        times += step * (np.arange(len(times)) - np.repeat(counts.cumsum() - counts, counts))
        times = times if self.is_date else _round_times(times)
        return replace(self, level_codes=tuple(codes.tolist()), times=tuple(times.tolist()))

    @cached_property
    def states(self) -> NewStates:
        return NewStates(np.array(self.level_codes, dtype=np.int64), np.array(self.times))

    @cached_property
    def positions(self) -> np.ndarray:
        """How many states precede each on its path."""
        indices = np.arange(len(self.times))
        return indices - np.maximum.accumulate(indices * self.is_first)

    def find_previous_states(self, order: int) -> np.ndarray:
        """Each state, then the `order` before it. A path's first state stands for those that it lacks."""
        return np.arange(len(self.times))[:, None] - np.minimum(np.arange(order + 1), self.positions[:, None])

    @property
    def nodes(self) -> tuple[Node, ...]:
        return (self.node, *(self.grouping.nodes if self.grouping else ()))

    @cached_property
    def labels(self) -> tuple[str, ...]:
        times = self.format_times(np.array(self.times))
        if self.grouping is None:
            return tuple(times)
        levels = self.grouping.labels
        return tuple(f"{levels[code]}, {time}" for code, time in zip(self.level_codes, times, strict=True))

    @cached_property
    def is_first(self) -> np.ndarray:
        """Whether each state starts its path."""
        return np.diff(self.level_codes, prepend=-1) > 0

    @cached_property
    def gaps(self) -> np.ndarray:
        """The time since the previous state, or NaN at the start of a path."""
        return np.where(self.is_first, np.nan, np.diff(self.times, prepend=0.0))

    @cached_property
    def median_gap(self) -> float:
        return float(np.nanmedian(self.gaps))

    @cached_property
    def span(self) -> float:
        return max(self.times) - min(self.times)

    def format_times(self, times: np.ndarray) -> list[str]:
        if not self.is_date:
            return [f"{time:.15g}" for time in times.tolist()]
        if self.is_monthly:
            return np.datetime_as_string(times.astype(int).astype("datetime64[M]")).tolist()
        instants = np.rint(times * SECONDS_PER_DAY * 1000).astype("datetime64[ms]")
        return np.datetime_as_string(instants, "auto").tolist()

    def read_times(self, rows: EvaluationContext) -> np.ndarray:
        if not self.is_date:
            return _round_times(rows.evaluate_vector(self.node))
        days = convert_to_days(
            rows.evaluate_factor(self.node), rows.date_format or self.date_format, f"'{self.node}'"
        )
        if days is None:
            raise DataError(
                f"The time '{self.node}' is text, but not dates. Use numbers, or dates like 2024-03-15."
            )
        return _count_months(days) if self.is_monthly else days

    def locate_states(self, rows: EvaluationContext) -> tuple[Block, NewStates]:
        """The columns of `rows` over the known states followed by the new ones."""
        levels = self.grouping.build_block(rows) if self.grouping else Block.ones(len(rows))
        known_count = len(self.times)
        times, ranks = np.unique(np.append(self.states.times, self.read_times(rows)), return_inverse=True)
        known = self.states.level_codes * len(times) + ranks[:known_count]
        keys = levels.codes.astype(np.int64) * len(times) + ranks[known_count:, None]
        codes = np.searchsorted(known, keys)
        is_new = np.append(known, -1)[codes] != keys
        new_keys, inverse = np.unique(keys[is_new], return_inverse=True)
        codes[is_new] = known_count + inverse
        states = NewStates(new_keys // max(len(times), 1), times[new_keys % max(len(times), 1)])
        return Block(codes.astype(np.int32), levels.weights, known_count + len(new_keys)), states

    def build_block(self, rows: EvaluationContext) -> Block:
        block, _ = self.locate_states(rows)
        problem = f"The fit has no coefficient for the value of '{self.node}'"
        rows.check_rows(block.codes >= len(self.times), problem, "Use predict() for new times.")
        return block

    def to_json(self) -> TimelineJson:
        stored: TimelineJson = {
            "expression": encode_node(self.node),
            "grouping": encode_grouping(self.grouping) if self.grouping else None,
            "is_date": self.is_date,
            "date_format": self.date_format,
            "level_codes": list(self.level_codes),
            "times": list(self.times),
        }
        if self.is_monthly:
            stored["is_monthly"] = True
        return stored

    @classmethod
    def from_json(cls, stored: TimelineJson) -> Timeline:
        grouping = decode_grouping(stored["grouping"]) if stored["grouping"] else None
        states = tuple(stored["level_codes"]), tuple(stored["times"])
        return cls(
            decode_node(stored["expression"]),
            grouping,
            stored["is_date"],
            *states,
            stored["date_format"],
            stored.get("is_monthly", False),
        )


def _round_times(times: np.ndarray) -> np.ndarray:
    """So that 0.1 + 0.2 and 0.3 are one state, rather than two with a gap of 1e-17."""
    distinct, inverse = np.unique(times, return_inverse=True)
    rounded = [x if x.is_integer() else float(f"{x:.{SIGNIFICANT_DIGITS}g}") for x in distinct.tolist()]
    return np.array(rounded)[inverse]


def _count_months(days: np.ndarray) -> np.ndarray:
    return np.floor(days).astype(int).astype("datetime64[D]").astype("datetime64[M]").astype(float)


def split_by(node: Node) -> tuple[Node, ...]:
    """The factors of `by=a:b`."""
    return (*split_by(node.args[0]), *split_by(node.args[1])) if node.is_binary(":") else (node,)
