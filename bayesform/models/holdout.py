"""The split into training and holdout rows. Transforms, levels and default priors use the former only."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesform.data.columns import coerce_columns
from bayesform.data.levels import convert_to_levels
from bayesform.data.matches import read_match_times
from bayesform.errors import BayesformError, BayesformWarning, DataError, build_located_error
from bayesform.formula.algebra import Product
from bayesform.formula.formula import Formula
from bayesform.formula.node import Node
from bayesform.formula.parser import parse_expression
from bayesform.models.columns import find_distinct_rows, read_levels
from bayesform.models.definition import ResolvedModel
from bayesform.models.resolve import parse_request_formula, resolve_model
from bayesform.models.table import Table, load_table, require_columns
from bayesform.spec.analysis_keys import Holdout
from bayesform.spec.request import Request
from bayesform.spec.schema import Spec

POSITION = "__position__"
MIN_DISTINCT_FRACTION = 0.95


def select_holdout_rows(model: ResolvedModel, request: Request) -> pd.DataFrame:
    """A fit does not keep them, so they are read rebuilt. The rest must still be the rows fitted."""
    if model.spec.holdout is None:
        raise DataError("No rows were held out. Pass the rows to score, or fit with `holdout`.")
    if request.frame is None and not (model.spec.data or model.spec.dataset):
        raise DataError("A saved fit does not keep its held-out rows. Pass the rows to score.")
    training, holdout_rows = split_holdout(request)
    with warnings.catch_warnings(action="ignore", category=BayesformWarning):
        rebuilt = resolve_model(request, training)
    is_same = rebuilt.row_count == model.row_count and (
        model.frame is None or rebuilt.rows().frame.astype(object).equals(model.frame.astype(object))
    )
    if holdout_rows is None or not is_same:
        raise DataError(
            f"The data ({training.source}) are no longer the rows that were fitted. Pass the rows to score."
        )
    return holdout_rows


def split_holdout(request: Request) -> tuple[Table, pd.DataFrame | None]:
    """The rows to fit, and those held out. Both are as read: a match table is not yet reshaped."""
    formula, holdout = parse_request_formula(request), request.spec.holdout
    if holdout is None:
        return load_table(request, formula), None
    source_location = request.locate("holdout").where
    try:
        columns = [
            *(parse_expression(holdout.where).names() if holdout.where else ()),
            holdout.by,
            holdout.order,
        ]
    except BayesformError as error:
        raise build_located_error(source_location, f"In `holdout`: {error}") from None
    table = load_table(request, _add_columns(formula, columns))
    try:
        if holdout.data:
            holdout_rows = _read_holdout_file(request, formula, holdout.data, table)
            is_held = _find_duplicates(table.rows, holdout_rows)
        else:
            is_held = _select_rows(request, formula, holdout, table.rows)
            holdout_rows = table.rows[is_held]
        if not len(holdout_rows) or not (_find_observed_rows(table.rows, request.spec) & ~is_held).any():
            problem = "leaves nothing to fit" if len(holdout_rows) else "holds out nothing"
            raise DataError(f"Of {len(table.rows):,} rows, this {problem}. Choose another split.")
    except BayesformError as error:
        raise build_located_error(
            source_location, f"In `holdout`: {str(error).rpartition('In the filter: ')[2]}"
        ) from None
    source = (
        f"{table.source}, with {len(holdout_rows):,} {'matches' if request.spec.matches else 'rows'} held out"
    )
    return replace(table, rows=table.rows[~is_held], source=source), holdout_rows


def _add_columns(formula: Formula, names: list[str | None]) -> Formula:
    """As grouping factors, further columns are parsed strictly and keep their labels."""
    others = tuple(Node("name", name) for name in names if name and name not in formula.columns())
    return replace(formula, terms=[*formula.terms, Product(group=others)]) if others else formula


def _find_observed_rows(rows: pd.DataFrame, spec: Spec) -> np.ndarray:
    """A match that is yet to be played can be neither fitted nor scored. It stays a fixture."""
    if spec.matches is None:
        return np.ones(len(rows), dtype=bool)
    goals = [spec.matches.home_goals, spec.matches.away_goals]
    require_columns(rows, goals)
    return coerce_columns(rows, goals, options=spec).notna().any(axis=1).to_numpy()


def _select_rows(request: Request, formula: Formula, holdout: Holdout, rows: pd.DataFrame) -> np.ndarray:
    spec, is_held = request.spec, np.zeros(len(rows), dtype=bool)
    indices = np.flatnonzero(_find_observed_rows(rows, spec))
    rows = rows.iloc[indices]
    if holdout.where:
        # A row with a missing condition is an error: in the training rows it could leak.
        condition = spec.model_copy(update={"filter": holdout.where, "missing": "error"})
        marked = replace(request, spec=condition, frame=rows.assign(**{POSITION: indices}))
        try:
            is_held[load_table(marked, formula).rows[POSITION]] = True
        except BayesformError as error:
            raise DataError(str(error).replace(', or set missing="drop"', ", or filter them out")) from None
        return is_held
    units = read_levels(rows, holdout.by, spec).codes if holdout.by else np.arange(len(rows))
    if holdout.last:
        latest_first = pd.unique(units[np.argsort(_read_order(rows, holdout, spec), kind="stable")[::-1]])
        chosen = latest_first[: holdout.last]
    else:
        shuffled = np.random.default_rng(holdout.seed).permutation(np.unique(units))
        chosen = shuffled[: max(round(len(shuffled) * (holdout.fraction or 0)), 1)]
    is_held[indices] = np.isin(units, chosen)
    return is_held


def _read_order(rows: pd.DataFrame, holdout: Holdout, spec: Spec) -> np.ndarray:
    if holdout.order is None:
        is_dated = spec.matches and spec.matches.date
        return (
            read_match_times(rows, spec.matches, spec) if spec.matches and is_dated else np.zeros(len(rows))
        )
    levels = read_levels(rows, holdout.order, spec)
    if levels.ordered:
        return np.asarray(levels.codes)
    numbers = coerce_columns(rows, [holdout.order], options=spec)[holdout.order]
    if numbers.dtype.kind not in "iuf":
        raise DataError(f"'{holdout.order}' has no order. Use numbers, or dates written as 2020-03-09.")
    return numbers.to_numpy()


def _read_holdout_file(request: Request, formula: Formula, path: str, training: Table) -> pd.DataFrame:
    spec = request.spec
    file_spec = spec.model_copy(update={"data": path, "skip_footer": None})
    rows = load_table(replace(request, spec=file_spec, frame=None), _add_columns(formula, [*spec.by])).rows
    for name in spec.by:  # A segment is scored on its own rows.
        rows = rows[read_levels(rows, name, spec).isin(read_levels(training.rows, name, spec).categories)]
    return rows


def _find_duplicates(training: pd.DataFrame, holdout_rows: pd.DataFrame) -> np.ndarray:
    """Rows of the data that the hold-out file repeats, if it was cut from them and rows can be told apart."""
    columns = {}
    for name in training.columns.drop_duplicates(keep=False).intersection(
        holdout_rows.columns.drop_duplicates(keep=False)
    ):
        parts = [table[name] for table in (training, holdout_rows)]
        if all(part.notna().any() for part in parts):
            if all(part.dtype.kind in "iuf" for part in parts):
                columns[name] = np.concatenate([part.to_numpy(float, na_value=np.nan) for part in parts])
            else:
                columns[name] = np.concatenate(
                    [np.asarray(convert_to_levels(part), dtype=object) for part in parts]
                )
    indices = find_distinct_rows(pd.DataFrame(columns, range(len(training) + len(holdout_rows))))[1]
    training_codes, holdout_codes = indices[: len(training)], indices[len(training) :]
    is_subset = len(np.unique(training_codes)) >= MIN_DISTINCT_FRACTION * len(training_codes) and 2 * np.isin(
        holdout_codes, training_codes
    ).sum() > len(holdout_codes)
    return np.isin(training_codes, holdout_codes) & is_subset
