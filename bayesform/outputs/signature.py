"""An output's options, read from its function's signature and docstring."""

import inspect
import re
from annotationlib import Format
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, TypeAliasType, get_origin

from pydantic import ConfigDict, SkipValidation, TypeAdapter, ValidationError

from bayesform.data.options import ReadOptions
from bayesform.errors import SpecError, build_unknown_error, find_nearest
from bayesform.outputs.options import InYaml

DOCUMENTED_OPTION = re.compile(r"^    (\w+): (.+(?:\n        .+)*)", re.MULTILINE)
SHARED_DESCRIPTIONS = {
    "prob": "The probability of the equal-tailed interval.",
    "seed": "The random seed. By default, the fit's.",
    "new_levels": "What to do with a group's level that the fit lacks.",
    "confirm_new": "Levels that are new although they resemble known ones, or true for all.",
    "groups": "False for the population level, or the grouping factors to keep.",
    "return_draws": "Give a column for each draw, in place of their summary.",
    "max_draws": "The number of draws to use, evenly spaced. By default all, or fewer on a large table.",
    "read": "Read options for a file, where they differ from the training file's.",
}


def _iterate_metadata(annotation: Any) -> Iterator[object]:
    if isinstance(annotation, TypeAliasType):
        yield from _iterate_metadata(annotation.__value__)
    elif get_origin(annotation) is Annotated:
        yield from _iterate_metadata(annotation.__origin__)
        yield from annotation.__metadata__


@dataclass(frozen=True)
class Option:
    parameter: inspect.Parameter
    description: str | None

    @cached_property
    def metadata(self) -> list[object]:
        return list(_iterate_metadata(self.parameter.annotation))

    @property
    def yaml_name(self) -> str:
        names = [item.name for item in self.metadata if isinstance(item, InYaml) and item.name]
        return names[-1] if names else self.parameter.name

    @property
    def yaml_annotation(self) -> Any:
        overrides = [
            item.annotation for item in self.metadata if isinstance(item, InYaml) and item.annotation
        ]
        return overrides[-1] if overrides else self.parameter.annotation

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.parameter.annotation, config=ConfigDict(coerce_numbers_to_str=True))

    def validate_value(self, value: object) -> Any:
        if any(item is SkipValidation for item in self.metadata):
            return value
        try:
            return self._adapter.validate_python(value)
        except ValidationError as error:
            problem = error.errors()[0]
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        match = find_nearest(value, re.findall("'(.*?)'", reason)) if isinstance(value, str) else None
        hint = f" Did you mean '{match}'?" if match else ""
        raise SpecError(f"Bad value {value!r:.60} for '{self.parameter.name}': {reason}.{hint}")


class OptionSignature:
    """The parameters of `function` after the first, which is the context."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.name = function.__name__
        signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
        parameters = list(signature.parameters.values())[1:]
        self._signature = signature.replace(parameters=parameters)
        documented = DOCUMENTED_OPTION.findall(inspect.getdoc(function) or "")
        descriptions = SHARED_DESCRIPTIONS | {name: " ".join(text.split()) for name, text in documented}
        self.options = {
            parameter.name: Option(parameter, descriptions.get(parameter.name))
            for parameter in parameters
            if parameter.kind is not parameter.VAR_KEYWORD
        }
        self._takes_any_keyword = len(self.options) < len(parameters)

    def bind(self, args: tuple[object, ...], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The user-specified arguments by name, validated. Defaults are left to the function."""
        read_names = ReadOptions.model_fields if "read" in self.options else {}
        read = {
            name: value for name, value in kwargs.items() if name in read_names and name not in self.options
        }
        keywords = {name: value for name, value in kwargs.items() if name not in read}
        extra = {name: keywords.pop(name) for name in list(keywords) if name not in self.options}
        # The executor applies `response`, which every output takes.
        if (unknown := [name for name in extra if name != "response"]) and not self._takes_any_keyword:
            raise build_unknown_error("option", unknown[0], [*self.options, *read_names])
        try:
            bound = self._signature.bind(*args, **keywords).arguments
        except TypeError as error:
            raise SpecError(
                f"In {self.name}(): {error}. Its options are {', '.join(self.options)}."
            ) from None
        arguments = {name: self.options[name].validate_value(value) for name, value in bound.items()}
        if read:
            arguments["read"] = (arguments.get("read") or {}) | read
        return arguments | extra
