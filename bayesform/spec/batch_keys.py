"""Keys that turn one run into many fits."""

import datetime
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from bayesform.errors import SpecError
from bayesform.spec.fields import STRICT_CONFIG, Names

BATCH_KEYS = ("models", "grid", "by", "backtest")


def _index_by_name(value: object) -> object:
    """In a list, each formula or registry name is its own name."""
    if isinstance(value, dict | list) and "" in value:
        raise ValueError("each model needs a name")
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return {item: item for item in value}
    return value


def _format_date(value: object) -> object:
    return value.isoformat() if isinstance(value, datetime.date) else value


type Time = Annotated[float | str, BeforeValidator(_format_date)]
type Variants = dict[str, str | list[str] | dict[str, Any]]


class Backtest(BaseModel):
    """A walk-forward test: each window's rows are forecast by a fit to the rows before the window."""

    model_config = STRICT_CONFIG

    start: Time
    """The first date to forecast, such as 2018-08-01, or a number if the `date` column holds numbers."""
    every: float | str = "7D"
    """The length of a window: a duration such as 7D or 2W, months such as 3M, or a number."""
    end: Time | None = None
    """The last date to forecast. By default the last in the data."""
    date: str | None = None
    """The column of dates. By default `matches.date`, or the column named date."""
    odds: Names = []
    """Columns of decimal odds for a home win, a draw and an away win. Without draws, two columns."""


class BatchKeys(BaseModel):
    model_config = STRICT_CONFIG

    models: Annotated[
        Variants, BeforeValidator(_index_by_name, json_schema_input_type=Variants | list[str])
    ] = {}
    """Models to fit and compare, by name: a formula, a registry name, or keys that override this file's."""
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    """By key (such as `family` or `matches.half_life`) or by term, the values or priors to try in turn."""
    by: Names = []
    """Columns whose values split the rows into segments, each with a fit of its own."""
    backtest: Backtest | None = None
    """Score the forecasts of refits at successive dates."""
    versions: dict[str, str] = {}
    """The package versions that wrote a run's spec.yaml. A run with other versions warns."""

    @model_validator(mode="before")
    @classmethod
    def _default_formula_for_models(cls, values: object) -> object:
        return (
            {"formula": "see models"} | values
            if isinstance(values, dict) and values.get("models")
            else values
        )

    @property
    def is_batch(self) -> bool:
        return any(getattr(self, key) for key in BATCH_KEYS)

    def require_one_model(self) -> None:
        for key in BATCH_KEYS:
            if getattr(self, key):
                raise SpecError(f"`{key}` asks for several fits. Use bf.run or `bayesform run` for those.")
