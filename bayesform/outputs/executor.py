"""Runs every output, for a method, a YAML key or a report: holdout, dry run and warnings happen here."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesform.errors import BayesformError, SpecError, build_located_error, build_unknown_error
from bayesform.outputs.context import OutputContext, warn_caller
from bayesform.outputs.options import Role, is_model_file
from bayesform.outputs.registry import Output
from bayesform.outputs.responses import compute_by_response
from bayesform.outputs.tables import flatten_columns
from bayesform.prediction.posterior import DrawsError
from bayesform.spec.output_index import Options, locate_outputs
from bayesform.spec.schema import Spec

# Lower layers suggest these options without knowing which output called them.
SUGGESTED_OPTIONS = ("new_levels", "confirm_new")

type AnyOutput = Output[..., Any]


def execute_output[R](
    output: Output[..., R],
    context: OutputContext,
    arguments: Options,
    function: Callable[..., Any] | None = None,
) -> R:
    """`arguments` are validated. `function` replaces the output's own, for a dry run."""
    spec, accepted = context.model.spec, output.signature.options
    arguments = dict(arguments)
    if output.declaration.get("inherits_key"):
        arguments = output.convert_key_options(spec.get_output_options(output.key)) | arguments
    if output.declaration.get("uses_holdout") and spec.holdout and arguments.get("data") is None:
        # Levels split from the training table cannot be typos of its other levels.
        defaults = {"new_levels": "sample", "confirm_new": not spec.holdout.data}
        arguments = {name: value for name, value in defaults.items() if name in accepted} | arguments
        arguments["data"] = context.holdout_rows
    for option in output.select_options(Role.FIT):
        value = arguments.get(name := option.parameter.name)
        is_omitted = value is None and option.parameter.default is None
        if not (is_omitted or (isinstance(value, str) and Role.COLUMNS in option.metadata)):
            arguments[name] = _get_other_context(name, value)
    compute, response = (
        function or output.function,
        None if "response" in accepted else arguments.pop("response", None),
    )
    try:
        result: R = compute_by_response(lambda each: compute(each, **arguments), context, response)
    except BayesformError as error:
        error.args = (_remove_unavailable_hints(str(error), output),)
        raise
    return result


def _remove_unavailable_hints(message: str, output: AnyOutput) -> str:
    for name in SUGGESTED_OPTIONS:
        if name not in output.signature.options:
            message = re.sub(rf"(?<=[.?]) [^.?]*\b{name}=[^.]*\.", "", message)
    return message


def _get_other_context(name: str, fit: object) -> OutputContext:
    context = fit if isinstance(fit, OutputContext) else getattr(fit, "_context", None)
    if not isinstance(context, OutputContext) or not context.posterior.draws:
        raise SpecError(f"`{name}` must be a fit from bf.fit() or bf.load(), not a {type(fit).__name__}.")
    context.warn_unless_converged(f"The `{name}` model: ")
    return context


def call_method[R](
    output: Output[..., R], context: OutputContext, args: tuple[object, ...], kwargs: Options
) -> R:
    """Warns if the fit has not converged, and of each item in a result object's `warnings`."""
    arguments = output.signature.bind(args, kwargs)
    context.warn_unless_converged()
    result = execute_output(output, context, arguments)
    if isinstance(messages := getattr(result, "warnings", None), tuple):
        for message in messages:
            warn_caller(message)
    return result


@dataclass(frozen=True)
class OutputRequest:
    """An output that a spec requests, with the options under its key."""

    output: AnyOutput
    options: Options

    @property
    def is_per_row(self) -> bool:
        per_row = self.output.declaration.get("per_row", False)
        return per_row(self.options) if callable(per_row) else per_row

    @property
    def table_name(self) -> str:
        format_name = self.output.declaration.get("table_name")
        return format_name(self.options) if format_name else self.output.key

    def execute(self, context: OutputContext, function: Callable[..., Any] | None = None) -> Any:
        arguments = self.output.convert_key_options(self.options)
        try:
            for option in self.output.select_options(Role.FIT):
                target = arguments.get(option.parameter.name)
                is_column = Role.COLUMNS in option.metadata and not is_model_file(target)
                if isinstance(target, dict) or (isinstance(target, str) and not is_column):
                    from bayesform.outputs.related_fit import fit_related_model

                    arguments[option.parameter.name] = fit_related_model(context, target)
            return execute_output(self.output, context, arguments, function)
        except BayesformError as error:
            error.args = (f"In `{self.output.key}`: {error}",)
            raise

    def build_tables(self, result: Any) -> Mapping[str, pd.DataFrame]:
        if tabulate := self.output.declaration.get("tabulate"):
            result = tabulate(result)
        elif not isinstance(result, pd.DataFrame | Mapping):
            result = result.table()
        return {self.table_name: result} if isinstance(result, pd.DataFrame) else result


def iterate_requests(spec: Spec) -> Iterator[OutputRequest]:
    for name, location in sorted(locate_outputs("enabled_by").items(), reverse=True):
        if getattr(spec, name):
            yield OutputRequest(location.load(), {})
    for key, options in spec.list_output_requests():
        yield OutputRequest(locate_outputs("key")[key].load(), options)


@dataclass
class OutputResults:
    """`tables` and their `requests` are by table name, and `files` by file name."""

    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    requests: dict[str, OutputRequest] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)

    def add_result(self, request: OutputRequest, result: object) -> None:
        for name, table in request.build_tables(result).items():
            if count := sum(other == name or other.startswith(f"{name} (") for other in self.tables):
                name = f"{name} ({count + 1})"
            self.tables[name], self.requests[name] = flatten_columns(table), request
        if encode_files := request.output.declaration.get("encode_files"):
            self.files |= encode_files(result)


def compute_requested_outputs(
    context: OutputContext,
    handle_errors: Callable[[str], AbstractContextManager[object]] = nullcontext,
    select: Callable[[OutputRequest], bool] = lambda _: True,
) -> OutputResults:
    """Each selected request runs inside `handle_errors(table_name)`, so that it can fail alone."""
    results = OutputResults()
    for request in filter(select, iterate_requests(context.model.spec)):
        with handle_errors(request.table_name):
            results.add_result(request, result := request.execute(context))
            if request.output.key in context.model.spec.plots:
                context.cache.setdefault(f"plotted:{request.output.key}", result)
    return results


def check_requested_outputs(context: OutputContext, keys: tuple[str, ...] | None = None) -> None:
    """The dry run: raise before sampling whatever the outputs under `keys` (all) would raise after it."""
    spec, locate = context.model.spec, context.request.locate
    if keys is None and spec.plots:
        for name in spec.plots:
            if name not in (names := list_plots()):
                raise build_unknown_error("plot", name, names, locate("plots").where)
    for request in iterate_requests(spec):
        check, key = request.output.declaration.get("dry_run", True), request.output.key
        if check and (keys is None or key in keys):
            try:
                with suppress(DrawsError), np.errstate(all="ignore"):
                    request.execute(context, check if callable(check) else None)
            except BayesformError as error:
                raise build_located_error(locate(key).where, error) from None


def list_plots() -> list[str]:
    return list(locate_outputs("plot"))
