"""Options that resolve what a data file leaves ambiguous."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def _convert_to_strings(value: object) -> object:
    """YAML gives `na: NA` as one string and `na: [-999]` as numbers."""
    if isinstance(value, str | int | float):
        value = [value]
    if isinstance(value, list | tuple):
        return tuple(str(item).strip() if isinstance(item, str | int | float) else item for item in value)
    return value


Strings = Annotated[
    tuple[str, ...],
    BeforeValidator(_convert_to_strings, json_schema_input_type=list[str | float] | str | float),
]


class ReadOptions(BaseModel):
    """How to read a table. An ordinary file needs none of these."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    sheet: str | int | None = Field(
        default=None,
        description="The sheet, or the data frame in an .rda file: its name, or 1 for the first.",
    )
    columns: Strings | None = Field(
        default=None, description="Column names, in order, for a file with no header."
    )
    separator: str | None = Field(
        default=None, description="The character between cells, or 'tab' or 'space'."
    )
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark.")
    thousands: Literal[",", ".", " ", "'"] | None = Field(
        default=None, description="The mark that groups digits."
    )
    encoding: str | None = Field(
        default=None,
        description="The encoding, such as cp1252, of text that is not UTF-8 and has no byte-order mark.",
    )
    skip: int | None = Field(default=None, ge=0, description="How many rows above the table to leave out.")
    skip_footer: int | None = Field(
        default=None,
        ge=0,
        description="How many filled rows at the end, such as totals and notes, to leave out.",
    )
    na: Strings | dict[str, Strings] | None = Field(
        default=None,
        description="Words that mean a missing value, for all columns or by column. [] keeps NA as a level.",
    )
    types: dict[str, Literal["number", "text"]] | None = Field(
        default=None, description="By column, whether cells such as 007 are a 'number' or 'text'."
    )
    date_format: str | None = Field(default=None, description="How dates are written, such as '%d/%m/%Y'.")

    @field_validator("separator")
    @classmethod
    def _validate_separator(cls, separator: str | None) -> str | None:
        if separator is None:
            return None
        separator = SEPARATOR_NAMES.get(separator, separator)
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
            raise ValueError("separator must be one character, such as ';', or 'tab' or 'space'")
        return separator

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, encoding: str | None) -> str | None:
        try:
            b"text".decode(encoding or "utf-8", errors="replace")
        except LookupError, ValueError:
            raise ValueError(f"'{encoding}' is not an encoding; try utf-8, cp1252 or utf-16") from None
        return encoding

    @model_validator(mode="after")
    def _validate_number_format(self) -> Self:
        if self.decimal is not None and self.decimal == self.thousands:
            raise ValueError("decimal and thousands must be different characters")
        return self

    def get_missing_markers(self, column: str) -> tuple[str, ...] | None:
        """The values that `na` lists for `column`; None if `na` does not apply to it."""
        return self.na.get(column) if isinstance(self.na, dict) else self.na

    def get_column_type(self, column: str) -> str | None:
        """The entry of `types` for `column`."""
        return (self.types or {}).get(column)

    def get_decimal_separator(self) -> str | None:
        """The decimal separator that `decimal` specifies or `thousands` implies."""
        return self.decimal or {".": ",", ",": "."}.get(self.thousands or "")

    def is_inherited(self, name: str) -> bool:
        """Whether option `name` was specified for another file, so that it may not suit this one."""
        return False


class PredictionOptions(ReadOptions):
    """Options for new rows. `inherited` names those that come from the training data."""

    inherited: frozenset[str] = frozenset()
    training_separator: str | None = None

    def is_inherited(self, name: str) -> bool:
        return name in self.inherited


class Matches(BaseModel):
    """The columns of a table with one row for each match. A match with no score is yet to be played."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, use_attribute_docstrings=True
    )

    home: str = "home_team"
    away: str = "away_team"
    home_goals: str = "home_goals"
    away_goals: str = "away_goals"
    neutral: str | None = None
    """A yes-or-no column that marks the matches in which neither side is at home."""
    season: str | None = None
    """A column that tells seasons apart, so that a league table counts the current one only."""
    date: str | None = None
    """A column of dates, or of numbers such as the round."""
    half_life: float | None = Field(default=None, gt=0)
    """The age at which a match counts half: in days, or in the units of a numeric `date`."""
    period: float | None = Field(default=None, gt=0)
    """Makes the column `period`, which counts steps of this length: in days, or in a numeric `date`'s units.
    """
    sides: dict[str, tuple[str, str]] = {}
    """By name, the home and away columns of a covariate. It makes that column, and `opponent_` + the name."""

    def columns(self) -> list[str]:
        optional = (
            self.neutral,
            self.season,
            self.date,
            *(name for pair in self.sides.values() for name in pair),
        )
        return [self.home, self.away, self.home_goals, self.away_goals, *filter(None, optional)]


DEFAULT_OPTIONS = ReadOptions()
