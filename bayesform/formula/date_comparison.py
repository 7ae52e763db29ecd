"""Comparisons whose operands are dates, which are stored and quoted as text."""

import operator
import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from bayesform.errors import FormulaError
from bayesform.formula.node import Node
from bayesform.utils.dates import DATE, MONTH_NAME, parse_dates

ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
EQUALITIES = ("==", "!=", "in", "not in")
ISO_PREFIX = re.compile(r"\d{4}(?:-\d\d)?")
PARTIAL_DATE = re.compile(rf"\d\d?[-/]\d{{4}}|\d\d?\.\d\d?\.\d\d|{MONTH_NAME}[- ](?:\d\d)?\d\d")

type Operand = pd.Categorical | list[str]


def compare_dates(
    node: Node, evaluate: Callable[[Node], object], date_format: str | None
) -> np.ndarray | None:
    """The chronological result of the binary `node`; None if it is not a comparison of dates."""
    is_ordering = node.value in ORDERINGS
    if not is_ordering and node.value not in EQUALITIES:
        return None
    left, right = (_get_operand(argument, evaluate) for argument in node.args)
    if (
        left is None
        or right is None
        or not (isinstance(left, pd.Categorical) or isinstance(right, pd.Categorical))
    ):
        return None
    if (node.args[1].kind == "list") != node.value.endswith("in"):
        return None
    texts = [
        operand if isinstance(operand, list) else operand.categories.tolist() for operand in (left, right)
    ]
    has_dates = [any(map(DATE.fullmatch, values)) for values in texts]
    if not (any(has_dates) if is_ordering else all(all(map(DATE.fullmatch, values)) for values in texts)):
        is_unordered = not any(isinstance(each, pd.Categorical) and each.ordered for each in (left, right))
        if is_ordering and is_unordered and all(map(PARTIAL_DATE.fullmatch, texts[0] + texts[1])):
            raise FormulaError(f"'{node}' would compare dates as text. Write the dates as 2024-01-25.")
        return None
    if is_ordering:  # '2005' and '2005-03' stand for their first day.
        texts = [[f"{v}-01-01"[:10] if ISO_PREFIX.fullmatch(v) else v for v in values] for values in texts]
    # The operands are parsed together, so that either can determine the order of day and month.
    values = texts[0] + texts[1]
    if not is_ordering and len({re.sub(r"\d", "0", value) for value in values}) == 1:
        return None  # Dates in one layout are equal when their text is.
    parsed = parse_dates(values, date_format, f"'{node}'")
    if parsed is None:
        invalid = next((value for value in values if not DATE.fullmatch(value)), None)
        problem = f"{invalid!r} is not a date" if invalid else "they are invalid or differ in format"
        raise FormulaError(f"'{node}' compares dates, but {problem}. Write dates as 2024-01-25.")
    left_dates, right_dates = (
        dates if isinstance(operand, list) else np.append(dates, np.datetime64("NaT", "us"))[operand.codes]
        for operand, dates in zip(
            (left, right), np.split(parsed.dates.to_numpy(), [len(texts[0])]), strict=True
        )
    )
    if is_ordering:
        return ORDERINGS[node.value](left_dates, right_dates)
    is_equal = np.isin(left_dates, right_dates) if node.value.endswith("in") else left_dates == right_dates
    return is_equal if node.value in ("==", "in") else ~is_equal


def _get_operand(node: Node, evaluate: Callable[[Node], object]) -> Operand | None:
    if node.kind not in ("name", "string", "list"):
        return None
    value = evaluate(node)
    if isinstance(value, pd.Categorical):
        return value
    values = value if isinstance(value, list) else [value]
    texts = [item for item in values if isinstance(item, str)]
    return texts if len(texts) == len(values) else None
