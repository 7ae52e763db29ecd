"""The keys of registered outputs, which a spec validates on demand."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    PrivateAttr,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    create_model,
    model_serializer,
    model_validator,
)
from pydantic.json_schema import model_json_schema

from bayesform.errors import SpecError
from bayesform.spec.analysis_keys import Probability, is_file_path
from bayesform.spec.fields import STRICT_CONFIG, Names
from bayesform.spec.output_index import Options, load_output_key, locate_outputs

type TableFormat = Literal["md", "tex", "html", "xlsx"]


class EstimatesTable(BaseModel):
    """The options of `write_estimates`."""

    model_config = STRICT_CONFIG

    formats: Annotated[
        list[TableFormat],
        BeforeValidator(
            lambda value: [value] if isinstance(value, str) else value,
            json_schema_input_type=list[TableFormat] | TableFormat,
        ),
        Field(min_length=1),
    ] = ["md"]
    """The suffixes of the files to write."""
    parameters: Names = []
    """Parameters to include, by name."""
    kind: Names = []
    """Kinds of parameter to include. By default fixed, scale and correlation."""
    interval: Literal["eti", "hdi"] = "eti"
    """Equal-tailed or highest-density intervals."""
    prob: Probability = 0.95
    """The intervals' probability."""
    exponentiate: bool = False
    """Exponentiate the fixed effects and levels."""
    labels: dict[str, str] = {}
    """The rows' labels, by parameter."""
    digits: int | None = None
    """The number of decimals."""


def _expand_estimates_table(value: object) -> object:
    if isinstance(value, bool):
        return {} if value else None
    return {"formats": value} if isinstance(value, str | list) else value


class OutputKeys(BaseModel):
    """Accepts, dumps and describes each registered output's key as if it were a field."""

    model_config = STRICT_CONFIG

    plots: Names = []
    """Plots that a run draws."""
    estimates_table: Annotated[
        EstimatesTable | None,
        BeforeValidator(
            _expand_estimates_table,
            json_schema_input_type=EstimatesTable | list[TableFormat] | TableFormat | bool | None,
        ),
    ] = None
    """A run writes its fits' estimates side by side, for a paper: `tex`, or `{formats: [md], digits: 3}`."""
    exposure: str | None = None
    """The column of exposure, if the model's offset or weights do not determine it."""

    _requests: dict[str, list[Options]] = PrivateAttr(default_factory=dict)

    def list_output_requests(self) -> list[tuple[str, Options]]:
        """Each requested output's key and user-specified options, in the order written."""
        return [(key, options) for key, requests in self._requests.items() for options in requests]

    def get_output_options(self, key: str) -> Options:
        """The user-specified options under `key`. Empty if it is absent."""
        return self._requests.get(key, [{}])[0]

    def list_output_columns(self) -> list[str]:
        """Columns that the requested outputs read, which the formula may not use."""
        columns = [self.exposure] if self.exposure else []
        for key, options in self.list_output_requests():
            columns += load_output_key(key).list_columns(options)
        return columns

    @model_validator(mode="wrap")
    @classmethod
    def _parse_output_keys(cls, values: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(values, dict):
            return handler(values)
        keys = [key for key in values if key in locate_outputs("key")]
        spec = handler({key: value for key, value in values.items() if key not in keys})
        parsed = {key: load_output_key(key).parse_key(values[key]) for key in keys}
        spec._requests = {key: requests for key, requests in parsed.items() if requests}
        return spec

    @model_serializer(mode="wrap")
    def _dump_output_keys(self, handler: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        return handler(self) | {
            key: load_output_key(key).dump_key(requests)
            for key, requests in self._requests.items()
            if (info.include is None or key in info.include) and key not in (info.exclude or ())
        }

    @classmethod
    def model_json_schema(cls, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """It imports every output that has a key."""
        outputs = {key: load_output_key(key) for key in list_output_keys()}
        fields: dict[str, Any] = {
            key: (output.key_annotation, Field(None, description=output.description))
            for key, output in outputs.items()
        }
        complete = create_model(cls.__name__, __base__=cls, __doc__=cls.__doc__, **fields)
        return model_json_schema(complete, *args, **kwargs)

    @model_validator(mode="before")
    @classmethod
    def _apply_half_life(cls, values: Any) -> Any:
        """A half-life takes effect through the formula, so that the printout shows it."""
        matches = values.get("matches") if isinstance(values, dict) else None
        if not isinstance(matches, dict) or not matches.get("half_life"):
            return values
        formulas = values.get("formula")
        formulas = [formulas] if isinstance(formulas, str) else formulas
        if not (isinstance(formulas, list) and formulas and isinstance(formulas[0], str)):
            return values
        response, tilde, terms = formulas[0].partition("~")
        if re.search(r"\bweight\b", response):
            return values
        if "weighted" in response:
            raise SpecError(
                "`half_life` makes the column `weight`, which the formula's own weights leave out. "
                "Multiply them, as in weighted(goals, weight * importance)."
            )
        return values | {"formula": [f"weighted({response.strip()}, weight) {tilde}{terms}", *formulas[1:]]}


def list_output_keys(key: str | None = None) -> list[str]:
    """The registered outputs' keys, or the options of the output `key` (none if it is not an output's)."""
    keys = locate_outputs("key")
    if key is None:
        return sorted(keys)
    return load_output_key(key).key_option_names if key in keys else []


def resolve_output_paths(values: dict[str, Any], resolve_path: Callable[[str], str]) -> None:
    """Apply `resolve_path`, in place, to each file that `holdout` or an output's key names in a layer."""
    holdout = values.get("holdout")
    if is_file_path(holdout):
        values["holdout"] = resolve_path(values["holdout"])
    elif isinstance(holdout, dict) and isinstance(holdout.get("data"), str) and holdout["data"]:
        holdout["data"] = resolve_path(holdout["data"])
    for key in values.keys() & locate_outputs("key"):
        values[key] = load_output_key(key).resolve_paths(values[key], resolve_path)
