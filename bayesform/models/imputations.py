"""A list of imputed data sets. The first sets the levels, transforms and default priors of them all."""

from dataclasses import replace
from numbers import Integral

import pandas as pd

from bayesform.errors import BayesformError, DataError, SpecError, build_located_error
from bayesform.formula.formula import Formula
from bayesform.models.definition import ResolvedModel
from bayesform.models.table import build_model_frame, load_table
from bayesform.spec.request import Request

MARKER_COLUMN = "__first_imputation__"
NOTE = (
    "The draws are pooled over {} imputed data sets, and convergence is checked in each. "
    "Outputs on the fitted data use the first."
)


def list_table_names(imputation_count: int) -> list[str]:
    """The keys in `extra_tables` of the data sets after the first."""
    return [f"imputation {number}" for number in range(2, imputation_count + 1)]


def attach_imputations(model: ResolvedModel, request: Request, formula: Formula) -> ResolvedModel:
    """`model` is resolved on the first item of `request.frame`."""
    if request.spec.holdout or request.spec.by or model.latent_columns:
        raise SpecError("A list of imputed data sets cannot be combined with `holdout`, `by`, mi() or me().")
    tables, count = dict(model.extra_tables), len(request.frame)
    for name, source in zip(list_table_names(count), request.frame[1:], strict=True):
        try:
            table = load_table(replace(request, frame=source), formula)
            tables[name] = build_model_frame(table, request.spec, formula, model.list_optional_columns())[0]
            _check_same_design(model, tables[name])
        except BayesformError as error:
            raise build_located_error(f"In {name}", error) from None
    frame, notes = model.rows().frame.assign(**{MARKER_COLUMN: True}), (*model.notes, NOTE.format(count))
    return replace(model, frame=frame, extra_tables=tables, imputation_count=count, notes=notes)


def _check_same_design(model: ResolvedModel, frame: pd.DataFrame) -> None:
    if len(frame) != model.row_count:
        raise DataError(
            f"There are {len(frame):,} rows, but the first has {model.row_count:,}. Give each the same rows."
        )
    for first, other in zip(model.design_data, replace(model, frame=frame).design_data, strict=True):
        for name, block in other.blocks.items():
            if block.width != first.blocks[name].width:
                raise DataError(
                    f"{name} has a level that the first data set lacks. Put one with every level first."
                )


def split_imputations(model: ResolvedModel) -> list[ResolvedModel]:
    frames = [
        model.rows().frame.drop(columns=MARKER_COLUMN),
        *(model.extra_tables[name] for name in list_table_names(model.imputation_count)),
    ]
    return [replace(model, frame=frame, imputation_count=1) for frame in frames]


def select_imputation(model: ResolvedModel, number: int | None) -> ResolvedModel:
    """The model on one data set, counted from 1, or `model` if `number` is None."""
    if number is None:
        return model
    if model.imputation_count == 1:
        raise SpecError("`imputation` needs a model of a list of imputed data sets. Leave it out.")
    if not isinstance(number, Integral) or not 1 <= number <= model.imputation_count:
        raise SpecError(
            f"`imputation` must be an integer from 1 to {model.imputation_count}, not {number!r}."
        )
    return split_imputations(model)[number - 1]


def reject_pooled_rows(frame: pd.DataFrame) -> None:
    """The pooled draws are not the posterior given any one data set, so its rows cannot reweight them."""
    if MARKER_COLUMN in frame:
        raise SpecError(
            "This output needs the likelihood of one data set, but the fit pools several imputed ones. "
            "Use loo() or kfold(), which average over them, or score new rows."
        )
