"""Declaring an output. `spec.output_index` finds each declaration in a subpackage of this one."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Concatenate, Literal, TypedDict, Unpack

import pandas as pd
from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, create_model

from bayesform.outputs.context import OutputContext
from bayesform.outputs.options import Role, convert_to_list, is_model_file
from bayesform.outputs.signature import Option, OptionSignature
from bayesform.prediction.posterior import Posterior
from bayesform.spec.fields import STRICT_CONFIG
from bayesform.spec.output_index import Options


class Declaration(TypedDict, total=False):
    """The arguments of `register_output`. Write `key`, `owner` and `enabled_by` as literals."""

    key: str
    """The YAML key. Without one, the output is a method alone."""
    owner: Literal["fit", "model"] | None
    """The class that has the function as a method: Fit by default, or neither for None."""
    enabled_by: str
    """A field of the spec that requests this output, with its default options, when it is set."""
    shorthand: tuple[str, ...]
    """The options that a YAML value other than a mapping stands for."""
    repeatable: bool
    """The key takes a list of requests."""
    inherits_key: bool
    """The method's defaults are the options under the model's key."""
    uses_holdout: bool
    """`data` defaults to the holdout rows, if there are any."""
    table_name: Callable[[Options], str]
    """By default, the key."""
    tabulate: Callable[[Any], pd.DataFrame | Mapping[str, pd.DataFrame]]
    """The result as a table or as tables by name. By default it is one of those, or has `table()`."""
    encode_files: Callable[[Any], Mapping[str, bytes]]
    """Further files, by name, that a run writes beside the tables."""
    dry_run: bool | Callable[..., object]
    """False if placeholder draws cannot serve, or a check that takes the function's arguments."""
    refits: bool
    """It samples many times, so a report includes it only in a run."""
    per_row: bool | Callable[[Options], bool]
    """The table has a row for each row of the data, so reports omit it."""
    has_row_labels: bool
    """The table's index holds row labels, which reports drop."""


@dataclass(eq=False)
class Output[**P, R]:
    """Calling it validates the options and applies the holdout. Its method also warns."""

    function: Callable[Concatenate[OutputContext, P], R]
    declaration: Declaration

    def __call__(self, source: OutputContext | Posterior, /, *args: P.args, **kwargs: P.kwargs) -> R:
        from bayesform.outputs.executor import execute_output

        context = OutputContext(source) if isinstance(source, Posterior) else source
        return execute_output(self, context, self.signature.bind(args, kwargs))

    @cached_property
    def signature(self) -> OptionSignature:
        return OptionSignature(self.function)

    @property
    def key(self) -> str:
        return self.declaration.get("key") or self.declaration.get("enabled_by") or self.function.__name__

    @property
    def description(self) -> str:
        return " ".join((inspect.getdoc(self.function) or "").split("\n\n")[0].split())

    def select_options(self, role: Role) -> list[Option]:
        return [option for option in self.signature.options.values() if role in option.metadata]

    @cached_property
    def _key_options(self) -> dict[str, Option]:
        return {option.yaml_name: option for option in self.signature.options.values()}

    @property
    def key_option_names(self) -> list[str]:
        return list(self._key_options)

    def convert_key_options(self, options: Options) -> dict[str, Any]:
        """YAML options under their parameters' names."""
        return {self._key_options[name].parameter.name: value for name, value in options.items()}

    @cached_property
    def _key_model(self) -> type[BaseModel]:
        fields: dict[str, Any] = {}
        for name, option in self._key_options.items():
            default = ... if option.parameter.default is inspect.Parameter.empty else option.parameter.default
            fields[name] = (option.yaml_annotation, Field(default, description=option.description))
        return create_model(self.key.title().replace("_", ""), __config__=STRICT_CONFIG, **fields)

    @cached_property
    def key_annotation(self) -> Any:
        model: Any = self._key_model
        shorthand = self.declaration.get("shorthand", ())
        written = model | bool | None
        if shorthand:
            first = self._key_options[shorthand[0]].yaml_annotation
            written |= first if len(shorthand) == 1 else list[first]  # type: ignore[valid-type]
        if self.declaration.get("repeatable"):
            expand = BeforeValidator(self._expand_requests, json_schema_input_type=written | list[written])  # type: ignore[valid-type]
            return Annotated[list[model], expand]
        return Annotated[model | None, BeforeValidator(self._expand_request, json_schema_input_type=written)]

    def _expand_request(self, value: object) -> object:
        """True takes the defaults, false requests nothing, and a bare value fills the `shorthand`."""
        if isinstance(value, bool):
            return {} if value else None
        shorthand = self.declaration.get("shorthand", ())
        if not shorthand or value is None or isinstance(value, dict):
            return value
        if len(shorthand) == 1:
            return {shorthand[0]: value}
        if isinstance(value, list) and len(value) == len(shorthand):
            return dict(zip(shorthand, value, strict=True))
        return value

    def _expand_requests(self, value: object) -> list[object]:
        requests = map(self._expand_request, value if isinstance(value, list) else [value])
        return [request for request in requests if request is not None]

    @cached_property
    def _key_adapter(self) -> TypeAdapter[dict[str, Any]]:
        # The dictionary puts the key at the start of each error's location.
        return TypeAdapter(dict[str, self.key_annotation])  # type: ignore[name-defined]

    def parse_key(self, value: object) -> list[Options]:
        if value is False:
            return []
        parsed = self._key_adapter.validate_python({self.key: value})[self.key]
        requests = parsed if isinstance(parsed, list) else [parsed] * (parsed is not None)
        return [request.model_dump(mode="json", exclude_unset=True) for request in requests]

    def dump_key(self, requests: list[Options]) -> object:
        dumped = [dict(options) or True for options in requests]
        return dumped if self.declaration.get("repeatable") else dumped[0]

    def list_columns(self, options: Options) -> list[str]:
        values = (options.get(option.yaml_name) for option in self.select_options(Role.COLUMNS))
        return [name for value in values for name in convert_to_list(value) if isinstance(name, str)]

    def resolve_paths(self, value: object, resolve_path: Callable[[str], str]) -> object:
        """The key's unvalidated value, in the form in which it was written, with its paths resolved."""

        def resolve_option(name: str, text: object) -> object:
            metadata = self._key_options[name].metadata if name in self._key_options else []
            if Role.FIT in metadata and isinstance(text, dict):
                return {
                    key: resolve_path(item)
                    if is_model_file(item) or (key == "data" and isinstance(item, str))
                    else item
                    for key, item in text.items()
                }
            if not (isinstance(text, str) and text):
                return text
            is_path = Role.FILE in metadata or (Role.FIT in metadata and is_model_file(text))
            return resolve_path(text) if is_path else text

        if isinstance(value, dict):
            return {name: resolve_option(name, item) for name, item in value.items()}
        if isinstance(value, list) and self.declaration.get("repeatable"):
            return [self.resolve_paths(item, resolve_path) for item in value]
        return resolve_option(self.declaration.get("shorthand", ("",))[0], value)


class _Decorator:
    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration

    def __call__[**P, R](self, function: Callable[Concatenate[OutputContext, P], R]) -> Output[P, R]:
        return Output(function, self.declaration)


def register_output(**declaration: Unpack[Declaration]) -> _Decorator:
    """Make a function a method of the same name, whose annotated parameters are its options."""
    if unknown := declaration.keys() - Declaration.__optional_keys__:
        raise TypeError(f"register_output() got unknown arguments: {sorted(unknown)}")
    return _Decorator(declaration)


def register_plot(*, name: str, uses_holdout: bool = False) -> _Decorator:
    """Make a function that returns a Chart available as `fit.plot(name)` and under `plots`."""
    return _Decorator({"uses_holdout": uses_holdout})
