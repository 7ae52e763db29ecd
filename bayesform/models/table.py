"""From a request's data to the rows that the model is fitted on."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from bayesform.data.columns import coerce_columns
from bayesform.data.files import SourceTable, read_source
from bayesform.data.levels import NUMBER, convert_to_levels
from bayesform.data.matches import DERIVED_COLUMNS, find_unplayed, reshape_by_side
from bayesform.data.totals import check_summary_rows
from bayesform.errors import (
    BayesformError,
    DataError,
    build_located_error,
    build_unknown_error,
    format_list,
    format_rows,
)
from bayesform.formula.formula import Formula
from bayesform.formula.node import CONSTANTS, Node, quote_name
from bayesform.formula.parser import parse_expression
from bayesform.spec.request import Request
from bayesform.spec.schema import Spec
from bayesform.terms.context import EvaluationContext, reorder_levels

QUOTED = re.compile(r"""`[^`]*`|'[^']*'|"[^"]*\"""")


@dataclass(frozen=True)
class Table:
    """Every column of the rows that passed the filter, before any reshaping."""

    rows: pd.DataFrame
    source: str
    simulated: bool = False
    notes: tuple[str, ...] = ()
    inferred_options: Mapping[str, str] = field(default_factory=dict)

    def apply_inferred_options(self, spec: Spec) -> Spec:
        """`spec` with the read options that the file's content determined, for new rows to inherit."""
        return spec.model_copy(update=self.inferred_options) if self.inferred_options else spec


def load_table(request: Request, formula: Formula) -> Table:
    spec = request.spec
    with _locate_filter_errors(request):
        condition = parse_expression(spec.filter) if spec.filter else None
    used, text = set(formula.columns()), formula.factor_columns() | {*spec.levels, *spec.categorical}
    used.update(spec.list_output_columns(), spec.categorical)
    if spec.matches:
        used = used.difference(DERIVED_COLUMNS).union(spec.matches.columns())
        text.update([spec.matches.home, spec.matches.away])
    if condition:
        used.update(condition.names())
        text = text.difference(condition.names()) | _find_text_operands(condition)
    source, name, simulated = _read_data(request, used, text)
    table = Table(source.rows, name, simulated, inferred_options=source.inferred_options)
    if not len(table.rows):
        raise DataError(f"There are no rows in {name}.")
    is_retained, notes = None, table.notes
    if condition:
        with _locate_filter_errors(request):
            is_retained, notes = _evaluate_filter(table.rows, condition, table.apply_inferred_options(spec))
    if source.may_have_totals:
        try:
            check_summary_rows(table.rows, used, is_retained)
        except BayesformError as error:
            raise build_located_error(name, error) from None
    return table if is_retained is None else replace(table, rows=table.rows[is_retained], notes=notes)


@contextmanager
def _locate_filter_errors(request: Request) -> Iterator[None]:
    try:
        yield
    except BayesformError as error:
        raise build_located_error(
            request.locate("filter").where, type(error)(f"In the filter: {error}")
        ) from None


def _evaluate_filter(rows: pd.DataFrame, condition: Node, spec: Spec) -> tuple[np.ndarray, tuple[str, ...]]:
    """The mask of the rows to retain, and notes."""
    require_columns(rows, condition.names(), spec.filter or "")
    frame = coerce_columns(rows, condition.names(), text=_find_text_operands(condition), options=spec)
    _check_label_comparisons(frame, condition)
    is_complete, notes = find_complete_rows(frame, spec.missing)
    context = EvaluationContext(frame)
    context.date_format = spec.date_format
    is_retained = np.asarray(context(condition))
    if is_retained.dtype != bool or is_retained.shape != is_complete.shape:
        raise DataError("It must be true or false for each row. Use a comparison, as in cost > 0.")
    if not (is_retained := is_retained & is_complete).any():
        raise DataError(f"'{spec.filter}' keeps none of the {len(frame):,} rows. Check its values.")
    return is_retained, notes


def _list_comparisons(condition: Node) -> Iterator[tuple[str, set[str]]]:
    """Each column that is an operand, with the kinds of node in the other operand."""
    for node in condition.walk():
        for operand, other in (node.args, node.args[::-1]) if node.kind == "binary" else ():
            if operand.kind == "name" and not other.names():
                yield operand.value, {part.kind for part in other.walk()}


def _find_text_operands(condition: Node) -> set[str]:
    """Columns that are compared with quoted text, so that `code == '007'` sees the zeros."""
    return {name for name, kinds in _list_comparisons(condition) if "string" in kinds}


def _check_label_comparisons(frame: pd.DataFrame, condition: Node) -> None:
    """`sex != 1` would retain every row of a column whose codes were replaced by value labels."""
    for name, kinds in _list_comparisons(condition):
        if "number" in kinds and "string" not in kinds and isinstance(frame[name].dtype, pd.CategoricalDtype):
            levels = frame[name].cat.categories
            if not any(map(NUMBER.fullmatch, levels)):
                raise DataError(
                    f"'{name}' has the levels {format_list(levels)}, but is compared with a number. "
                    "Compare it with a quoted level."
                )


def _read_data(request: Request, used: set[str], text: set[str]) -> tuple[SourceTable, str, bool]:
    """The data, their description, and whether they are simulated."""
    spec = request.spec
    if (source := request.frame) is not None:
        if isinstance(source, list | tuple):
            if len(source) < 2 or not all(hasattr(item, "columns") for item in source):
                raise DataError(
                    "A list as `data` must hold two or more imputed data frames. Or pass one frame."
                )
            source = source[0]
        return read_source(source, spec, used=used, text=text), "a data frame", spec.simulated
    if spec.data:
        unordered = used.difference(spec.levels)
        return read_source(spec.data, spec, used=used, text=text, unordered=unordered), spec.data, False
    if not spec.dataset:
        raise DataError("There are no data. Pass a data frame or a file, or set `data` in the YAML file.")
    from bayesform import datasets

    try:
        simulated = datasets.describe(spec.dataset).always_simulated or spec.simulated
    except BayesformError as error:
        raise build_located_error(request.locate("dataset").where, error) from None
    rows = datasets.load(spec.dataset, simulated=spec.simulated)
    return SourceTable(rows), spec.dataset + " (simulated)" * simulated, simulated


def find_unobserved_rows(table: Table, spec: Spec, columns: Collection[str]) -> dict[str, list[str]]:
    """The rows whose response is yet to be observed, as text by column."""
    return find_unplayed(table.rows, spec.matches, spec, columns) if spec.matches else {}


def require_columns(table: pd.DataFrame, required: Collection[str], text: str = "") -> None:
    """`text` is the formula or filter that uses them, where age-band would read as age minus band."""
    present = [str(name) for name in table.columns]
    unquoted = QUOTED.sub("", text)
    for name in present:
        if (
            name in unquoted
            and quote_name(name) != name
            and _occurs_unquoted(name, unquoted, set(required) - set(present))
        ):
            raise DataError(
                f"The column '{name}' needs backticks: write {quote_name(name)}. "
                "If you mean an operation on other columns, rename this one."
            )
    for name in required:
        if name not in present:
            raise build_unknown_error("column", name, map(quote_name, present))


def _occurs_unquoted(name: str, text: str, absent: set[str]) -> bool:
    """A name such as `1` or `log(x)` is also formula text, so it counts only if a column is absent."""
    is_formula_syntax = not name[:1].isalpha() or "(" in name or name in CONSTANTS
    if is_formula_syntax:
        return any(part in name for part in absent)
    return bool(re.search(rf"(?<![\w.]){re.escape(name)}(?![\w.])", text))


def find_complete_rows(frame: pd.DataFrame, missing: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """Which rows have every value. Others are an error, unless `missing` is "drop"."""
    missing_masks = {name: mask for name, column in frame.items() if (mask := pd.isna(column.array)).any()}
    if not missing_masks:
        return np.ones(len(frame), dtype=bool), ()
    incomplete = np.logical_or.reduce(list(missing_masks.values()))
    counts = format_list(f"{name}: {mask.sum():,}" for name, mask in missing_masks.items())
    description = f"{format_rows(frame.index[incomplete])} of {len(frame):,} ({counts})"
    if missing == "drop" and not incomplete.all():
        return ~incomplete, (f"Dropped for missing values: {description}.",)
    hint = (
        'Fill them in, or set missing="drop".'
        if missing == "error" and not incomplete.all()
        else "Fill them in."
    )
    raise DataError(f"Values are missing in {description}. {hint}")


def build_model_frame(
    table: Table, spec: Spec, formula: Formula, may_be_missing: Collection[str]
) -> tuple[pd.DataFrame, pd.DataFrame, tuple[str, ...]]:
    """The coerced, complete columns that the formulas use; every column of the same rows; notes."""
    spec = table.apply_inferred_options(spec)
    rows = reshape_by_side(table.rows, spec.matches, spec) if spec.matches else table.rows
    used, text = formula.columns(), formula.factor_columns() | {*spec.levels, *spec.categorical}
    require_columns(rows, used, " ".join(spec.formula))
    frame = coerce_columns(rows, used, text=text, options=spec)
    needed = frame.drop(columns=list(may_be_missing), errors="ignore") if may_be_missing else frame
    if spec.matches and spec.matches.half_life and spec.matches.date not in used:
        # A match's weight is missing because its date is, and the date is what a user can correct.
        needed = needed.rename(columns={"weight": spec.matches.date})
    complete, notes = find_complete_rows(needed, spec.missing)
    if notes:
        rows, frame = rows[complete], coerce_columns(frame[complete], used, text=text, options=spec)
    require_columns(rows, spec.categorical)
    for name in spec.categorical:
        if name in used:
            frame[name] = convert_to_levels(frame[name])
    for name, order in spec.levels.items():
        if name in used:
            frame[name] = reorder_levels(convert_to_levels(frame[name]), order, f"'{name}'")
    return frame, rows, notes
