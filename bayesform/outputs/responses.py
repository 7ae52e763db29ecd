"""Outputs of a model with several responses. One that is defined for a single response runs for each."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from bayesform.errors import SpecError
from bayesform.models.definition import SeveralResponsesError
from bayesform.outputs.context import OutputContext
from bayesform.outputs.drawing.chart import Chart
from bayesform.outputs.tables import annotate_table, get_note


class MissingPredictorError(SpecError):
    """A response's formula lacks the column to vary. That of another response may have it."""


def compute_by_response(compute: Callable[[OutputContext], Any], context: OutputContext, name: object) -> Any:
    """For the response `name`; else for the entire model if that is defined; else for each response."""
    if name is not None:
        return compute(_select_response(context, str(name)))
    try:
        return compute(context)
    except SeveralResponsesError:
        names = [likelihood.response.name for likelihood in context.model.likelihoods]
        if len(names) == 1:
            raise
    results, errors = {}, dict[str, MissingPredictorError]()
    for name in names:
        try:
            results[name] = compute(_select_response(context, name))
        except MissingPredictorError as error:
            errors[name] = error
    if not results:
        raise errors[names[0]]
    omission = f"Omitted, since the formula lacks a predictor: {', '.join(errors)}." * bool(errors)
    if all(isinstance(result, Chart) for result in results.values()):
        return _stack_charts(results, omission)
    if all(isinstance(result, pd.DataFrame) for result in results.values()):
        if len({result.columns.nlevels for result in results.values()}) == 1:
            table, note = pd.concat(results, names=["response"]), _join_notes(results, get_note, omission)
            return annotate_table(table, note) if note else table
    elif all(hasattr(result, "dims") for result in results.values()):
        import xarray as xr

        return xr.Dataset(results)
    raise SeveralResponsesError(
        f"The model has several responses ({', '.join(names)}). Choose one, as in response='{names[0]}'."
    )


def _select_response(context: OutputContext, name: str) -> OutputContext:
    return replace(context, posterior=context.posterior.select_response(name), cache={})


def _join_notes[T](results: Mapping[str, T], get_text: Callable[[T], str], omission: str) -> str:
    """Once if the responses share it, and else for each."""
    texts = {name: get_text(result) for name, result in results.items()}
    distinct = set(texts.values())
    parts = (
        distinct if len(distinct) == 1 else (f"For {name}: {text}" for name, text in texts.items() if text)
    )
    return " ".join([*parts, omission]).strip()


def _stack_charts(charts: Mapping[str, Chart], omission: str) -> Chart:
    first, *others = charts.values()
    legend = first.legend if all(other.legend == first.legend for other in others) else {}
    panels = [
        replace(
            panel,
            title=f"{name}: {panel.title}" if panel.title else name,
            legend=panel.legend if legend else panel.legend or chart.legend,
        )
        for name, chart in charts.items()
        for panel in chart.panels
    ]
    caption = _join_notes(charts, lambda chart: chart.caption, omission)
    return replace(first, caption=caption, panels=panels, legend=legend)
