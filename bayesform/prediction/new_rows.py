"""New data, read as the training data were."""

from annotationlib import Format
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from inspect import signature

import numpy as np
import pandas as pd
from pydantic import ValidationError

from bayesform.data.columns import coerce_columns
from bayesform.data.files import read_table
from bayesform.data.levels import build_factor, convert_to_levels, format_level
from bayesform.data.matches import reshape_by_side
from bayesform.data.options import PredictionOptions, ReadOptions
from bayesform.errors import (
    DataError,
    SpecError,
    build_unknown_error,
    format_rows,
)
from bayesform.models.definition import ResolvedModel
from bayesform.models.table import require_columns
from bayesform.terms.context import EvaluationContext
from bayesform.utils.dates import parse_dates


def split_read_options[Value](
    options: Mapping[str, Value], *consumers: Callable[..., object]
) -> tuple[dict[str, Value], dict[str, object]]:
    """Split keywords into those that the `consumers` accept, and read options."""
    known = [
        parameter.name
        for consumer in consumers
        for parameter in signature(consumer, annotation_format=Format.STRING).parameters.values()
        if parameter.default is not parameter.empty
    ]
    for name in options:
        if name not in (*known, *ReadOptions.model_fields, "read"):
            raise build_unknown_error("option", name, dict.fromkeys([*known, *ReadOptions.model_fields]))
    nested = options.get("read")
    read_options: dict[str, object] = dict(nested) if isinstance(nested, Mapping) else {}
    read_options |= {name: value for name, value in options.items() if name in ReadOptions.model_fields}
    return {name: options[name] for name in known if name in options}, read_options


def get_read_options(model: ResolvedModel, specified: Mapping[str, object] | None) -> PredictionOptions:
    """The `specified` options over those of the training file. None clears one.

    `skip_footer` is not inherited: on another file it would silently drop real rows.
    """
    specified = specified or {}
    for name in specified:
        if name not in ReadOptions.model_fields:
            raise build_unknown_error("option", name, ReadOptions.model_fields)
    inherited = ReadOptions.model_fields.keys() - {"skip_footer", *specified}
    if specified.keys() & {"decimal", "thousands"}:  # Each implies the other.
        inherited -= {"decimal", "thousands"}
    values = {name: getattr(model.spec, name) for name in inherited} | dict(specified)
    try:
        return PredictionOptions.model_validate(
            values | {"inherited": inherited, "training_separator": model.spec.separator}
        )
    except ValidationError as error:
        problem = error.errors()[0]
        raise SpecError(
            f"Bad read option {''.join(map(str, problem['loc'][:1]))}: {problem['msg']}."
        ) from None


def _read_new_table(
    model: ResolvedModel, data: object, columns: Sequence[str], options: ReadOptions
) -> pd.DataFrame:
    """A frame or file with the training table's shape: a match table gets a row for each side."""
    matches = model.spec.matches
    sides, teams = (matches.columns(), [matches.home, matches.away]) if matches else ((), ())
    used = {*columns, *sides}
    table = read_table(data, options, used=used, text={*model.text_columns, *teams})
    if not matches or {"attack", "defence"} <= set(table.columns) or set(columns) <= set(table.columns):
        return table
    return reshape_by_side(table, matches, options, needs_goals="goals" in columns, decays=False)


def read_new_rows(
    model: ResolvedModel,
    data: object,
    columns: Sequence[str],
    read: Mapping[str, object] | None = None,
    *,
    may_drop: bool = False,
) -> EvaluationContext:
    """The `columns` of a frame or file, or the training rows if `data` is None."""
    options = get_read_options(model, read)
    if data is None:
        return model.rows()
    table = _read_new_table(model, data, columns, options)
    require_columns(table, columns)
    table = match_training_levels(model, table)
    frame = coerce_columns(table, columns, text=model.text_columns, options=options)
    if may_drop:
        complete = (
            frame.drop(columns=_list_optional_columns(model), errors="ignore").notna().all(axis=1).to_numpy()
        )
        frame = (
            frame
            if complete.all()
            else coerce_columns(frame[complete], columns, text=model.text_columns, options=options)
        )
    for name in frame.columns:
        _validate_column(model, name, frame[name])
        if name in model.text_columns:
            frame[name] = _restore_level_order(model, name, frame[name])
    return model.rows(frame)


def match_training_levels(model: ResolvedModel, frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with the fitted label of each level that differs from it only in letter case or date format."""
    for name in model.text_columns:
        if not isinstance(column := frame.get(name), pd.Series) or column.dtype.kind in "biuf":
            continue
        values, trained = convert_to_levels(column), _get_training_levels(model, name)
        if trained and (unknown := [level for level in values.categories if level not in trained]):
            known_keys = _build_level_keys(model, list(trained), name)
            counts = Counter(known_keys)
            by_key = {key: level for key, level in zip(known_keys, trained, strict=True) if counts[key] == 1}
            keys = dict(zip(unknown, _build_level_keys(model, unknown, name), strict=True))
            labels = [by_key.get(keys.get(level), level) for level in values.categories]
            frame = frame.assign(**{name: build_factor(values.codes, labels)})
    return frame


def _get_training_levels(model: ResolvedModel, name: str) -> Collection[str]:
    if model.frame is not None and name in model.frame:
        dtype = model.frame[name].dtype
        return dict.fromkeys(dtype.categories.tolist() if isinstance(dtype, pd.CategoricalDtype) else ())
    # A fit saved without its data has the levels in its terms.
    return dict.fromkeys(
        level
        for term in model.terms
        for part in (*term.factors, term.index)
        for node in getattr(part, "nodes", None) or [getattr(part, "node", None)]
        if node is not None and name in node.names()
        for level in getattr(part, "levels", None) or getattr(part, "labels", ())
    )


def _build_level_keys(model: ResolvedModel, levels: list[str], name: str) -> list[object]:
    """The date that each level denotes or, unless all denote one, its case-folded text."""
    try:
        parsed = parse_dates(levels, model.spec.date_format, name)
    except DataError:  # Ambiguous dates can match as text only.
        parsed = None
    return list(parsed.dates) if parsed else [level.casefold() for level in levels]


def _list_optional_columns(model: ResolvedModel) -> list[str]:
    """Columns that only interval-censored rows need, and those whose gaps mi() imputes."""
    responses = (each.response for each in model.joint_likelihoods or model.likelihoods)
    return [*model.list_optional_columns(), *(each.value.value for each in responses if each.is_imputed)]


def _validate_column(model: ResolvedModel, name: str, column: pd.Series) -> None:
    def raise_if_any(invalid_mask: np.ndarray, problem: str, hint: str) -> None:
        if invalid_mask.any():
            raise DataError(f"'{name}' {problem} in {format_rows(column.index[invalid_mask])}. {hint}")

    if name not in _list_optional_columns(model):
        raise_if_any(column.isna().to_numpy(), "is missing", "Fill in or drop them.")
    bounds = [
        node
        for each in model.likelihoods
        for node in (each.response.lower, each.response.upper, each.response.interval_end)
    ]
    if column.dtype.kind == "f" and not any(name in node.names() for node in bounds if node):
        raise_if_any(np.isinf(column.to_numpy()), "is infinite", "Correct or drop them.")
    if name not in model.text_columns and isinstance(column.dtype, pd.CategoricalDtype):
        is_text = pd.to_numeric(column.astype(object), errors="coerce").isna().to_numpy()
        if len(column):
            problem = f"holds text such as '{column.iloc[is_text.argmax()]}'"
            hint = "The model was fitted on numbers there: correct those cells."
            raise_if_any(is_text if is_text.any() else ~is_text, problem, hint)


def _restore_level_order(model: ResolvedModel, name: str, column: pd.Series) -> pd.Series | pd.Categorical:
    """Text stays text, in its order, even if these rows hold only a few of its levels."""
    trained = model.frame[name].dtype if model.frame is not None and name in model.frame else None
    order = [format_level(level) for level in model.spec.levels.get(name, ())]
    if not order and not isinstance(trained, pd.CategoricalDtype):
        return column
    values = convert_to_levels(column)
    if isinstance(trained, pd.CategoricalDtype):
        order = list(trained.categories) if trained.ordered else []
    else:
        order = [level for level in dict.fromkeys(order) if level in values.categories]
    return values.set_categories(order, ordered=True) if set(values.categories) <= set(order) else values
