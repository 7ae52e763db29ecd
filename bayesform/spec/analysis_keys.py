"""The `holdout` and `hypotheses` keys."""

from pathlib import PurePath
from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from bayesform.spec.fields import STRICT_CONFIG, Names

TABLE_SUFFIXES = ".csv .tsv .txt .gz .parquet .pq .xlsx .xlsm .xlsb .xls .ods .rds .rda .rdata"

type Probability = Annotated[float, Field(gt=0, lt=1)]


def is_file_path(value: object) -> bool:
    return isinstance(value, str) and PurePath(value).suffix.lower() in TABLE_SUFFIXES.split()


class Holdout(BaseModel):
    """Rows to keep out of the fit and score it on. Give one of `where`, `last`, `fraction` and `data`."""

    model_config = STRICT_CONFIG

    where: str | None = None
    """The rows where this holds, such as `year >= 2024`."""
    last: int | None = Field(None, ge=1)
    """This many rows, matches or `by` groups from the end."""
    fraction: Probability | None = None
    """This fraction of the rows, matches or `by` groups, at random."""
    data: str | None = None
    """A file of further rows."""
    by: str | None = None
    """For `last` and `fraction`: a column whose groups stay whole."""
    order: str | None = None
    """For `last`: a column of numbers or dates. By default the matches' date, or else the table's order."""
    seed: int = Field(0, ge=0)
    """For `fraction`. It is independent of the sampler's, so that competing models share a split."""

    @model_validator(mode="after")
    def _require_one_method(self) -> Self:
        if sum(method is not None for method in (self.where, self.last, self.fraction, self.data)) != 1:
            raise ValueError(
                "give exactly one of where, last, fraction and data (null clears an inherited one)"
            )
        if (self.by and not (self.last or self.fraction)) or (self.order and not self.last):
            raise ValueError("`by` goes with last or fraction, and `order` with last")
        return self


def _expand_holdout(value: object) -> object:
    if isinstance(value, str):
        return {"data" if is_file_path(value) else "where": value}
    if isinstance(value, int) and value is not False:
        raise ValueError("write {last: 250}, a fraction such as 0.2, a condition or a file")
    return {"fraction": value} if isinstance(value, float) else value or None


class AnalysisKeys(BaseModel):
    model_config = STRICT_CONFIG

    hypotheses: Names = []
    """Statements that a run evaluates, such as `area[F] > area[B]`."""
    holdout: Annotated[
        Holdout | None, BeforeValidator(_expand_holdout, json_schema_input_type=Holdout | str | float | None)
    ] = None
    """Rows to keep out of the fit and score it on: a condition, a fraction, a file, or `last: 250`."""
