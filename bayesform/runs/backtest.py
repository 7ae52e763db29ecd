"""A walk-forward back-test: refit before each window, forecast it, and score the forecasts."""

import datetime
import hashlib
import warnings
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import pandas as pd

from bayesform.errors import (
    BayesformError,
    BayesformWarning,
    SpecError,
    build_located_error,
    format_failure,
    format_list,
)
from bayesform.formula.evaluate import Functions
from bayesform.models.definition import ResolvedModel
from bayesform.models.inherited_priors import validate_skipped_priors
from bayesform.models.resolve import resolve_model
from bayesform.outputs.sports.outcomes import OUTCOMES
from bayesform.outputs.tables import move_note_to_column
from bayesform.prediction.posterior import DrawsError, build_dry_run_posterior
from bayesform.results.fit import Model
from bayesform.runs import directory as layout
from bayesform.runs.backtesting.forecasts import WindowJob, forecast_rows, forecast_window, has_match_results
from bayesform.runs.backtesting.result import BASE_RATE_FORECAST, BOOKMAKER, BacktestResult
from bayesform.runs.backtesting.windows import (
    Timeline,
    Window,
    build_timeline,
    format_time,
    read_implied_probabilities,
)
from bayesform.runs.key import compute_cache_key
from bayesform.runs.variants import check_fit_count, expand_variants
from bayesform.spec.batch_keys import Backtest
from bayesform.spec.keyword_types import RunKeywords
from bayesform.spec.keywords import document_keywords
from bayesform.spec.registry import Data, Target, build_request
from bayesform.spec.request import Layer, Request
from bayesform.utils.arguments import convert_to_path, validate_flag
from bayesform.utils.parallel import run_jobs
from bayesform.utils.progress import log_message
from bayesform.utils.writing import PathArgument, encode_spreadsheet, write_atomically

WINDOWS_DIRECTORY = "windows"
DEFAULT_SEED = 0

type Time = str | float | datetime.date


@document_keywords("RunKeywords")
def run_backtest(
    target: Target | None = None,
    data: Data | None = None,
    *,
    start: Time | None = None,
    every: str | float | None = None,
    end: Time | None = None,
    date: str | None = None,
    odds: Sequence[str] | None = None,
    formula: str | Sequence[str] | None = None,
    out: PathArgument | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    functions: Functions | None = None,
    **settings: Unpack[RunKeywords],
) -> BacktestResult:
    """Forecast each window of dates from a fit to the rows before it. `models` and `grid` add models.

    Parameters
    ----------
    target
        A formula, a list of formulas, a registry name or a YAML file. Keywords override its keys.
    data
        A data frame, a mapping of columns, or the path of a data file.
    start
        The first date to forecast.
    every
        The length of a window: a duration such as "7D" (the default), months such as "3M", or a number.
    end
        The last date to forecast.
    date
        The column of dates. By default `matches.date`, or the column named date.
    odds
        Columns of decimal odds for a home win, a draw and an away win, to score beside the models.
    formula
        Replaces the formula of a registry entry or YAML file.
    out
        A directory for the results. A back-test that finds its own windows there reuses them.
    overwrite
        Replace another run's results in `out`.
    scheduler
        A Dask scheduler's address, to fit on its cluster.
    functions
        Your own functions that the formula calls, by name.
    """
    options = {"start": start, "every": every, "end": end, "date": date, "odds": odds}
    backtest = {**(settings.get("backtest") or {})} | {k: v for k, v in options.items() if v is not None}
    request = build_request(target, data, {"formula": formula, **settings, "backtest": backtest}, functions)
    return warn_of_problems(execute_backtest(request, out, overwrite, scheduler))


def warn_of_problems(result: BacktestResult) -> BacktestResult:
    messages = []
    if result.failures:
        messages.append(f"These fits failed, and `failures` says why: {format_list(result.failures)}.")
    if not result.converged:
        messages.append(
            "NOT CONVERGED: some fits of the back-test. See the `converged` column of `predictions`."
        )
    for message in messages:
        warnings.warn(message, BayesformWarning, stacklevel=3)
    return result


@dataclass(frozen=True)
class _Task:
    """One model in one window. `key` is a digest of all that determines its forecasts."""

    name: str
    window: Window
    job: WindowJob
    key: str


def execute_backtest(
    request: Request, out: PathArgument | None, overwrite: bool, scheduler: str | None
) -> BacktestResult:
    options = request.spec.backtest
    assert options is not None
    path = None if out is None else convert_to_path(out, "`out`")
    validate_flag(overwrite, "overwrite")
    tasks, timeline, implied = _plan_backtest(request, options)
    keys = {
        "backtest": hashlib.sha256(repr(([task.key for task in tasks], options.odds)).encode()).hexdigest()
    }
    with layout.lock_output_directory(path, keys, None, overwrite) if path else nullcontext() as directory:
        tables, failures = _run_tasks(tasks, request, path, scheduler)
        times = timeline.times
        dates = pd.Series(times.values, timeline.table.rows.index)
        parts: dict[str, list[pd.DataFrame]] = {}
        for index, task in enumerate(tasks):
            if (table := tables.get(index)) is not None:
                # A model of sides has two forecasts for each row of the data.
                values = dates[table.index.get_level_values(0) if dates.index.nlevels == 1 else table.index]
                labels = {value: format_time(value, times.are_dates) for value in values.unique().tolist()}
                table.insert(0, "date", values.map(labels).to_numpy())
                table.insert(1, "window", task.window.start)
                parts.setdefault(task.name, []).append(table)
        if not parts:
            raise BayesformError(f"Every fit of the back-test failed. {next(iter(failures.values()))}")
        forecasts = {name: pd.concat(tables) for name, tables in parts.items()}
        for table in forecasts.values() if times.are_dates else ():
            for name in ("date", "window"):
                table[name] = pd.to_datetime(table[name], format="ISO8601")
        result = BacktestResult(forecasts, implied, failures, timeline.table.simulated)
        if directory:
            _write_result(directory, result)
    return result


def _plan_backtest(request: Request, options: Backtest) -> tuple[list[_Task], Timeline, pd.DataFrame | None]:
    """The tasks, once every model is validated; the first model's timeline; the odds as probabilities."""
    if len(options.odds) not in (0, 2, 3):
        raise SpecError("`odds` takes three columns (home, draw, away), or two if there are no draws.")
    tasks: list[_Task] = []
    models: list[tuple[ResolvedModel, Request]] = []
    timelines, implied = [], None
    for parts, variant in expand_variants(request):
        name = ", ".join(parts) or "model"
        try:
            if request.spec.by or variant.spec.holdout:
                raise SpecError("A back-test makes its own splits. Remove `by` and `holdout`.")
            if name in (BOOKMAKER, BASE_RATE_FORECAST, *(task.name for task in tasks[-1:])):
                raise SpecError(f"The name '{name}' is already used in the scores. Choose another.")
            seed = DEFAULT_SEED if variant.spec.sampler.seed is None else variant.spec.sampler.seed
            variant = variant.with_layer(Layer({"seed": seed}))
            timelines.append(timeline := build_timeline(variant, options))
            check_fit_count(len(tasks) + len(timeline.windows))
            model_tasks, model = _build_tasks(name, variant, timeline)
            tasks, models = [*tasks, *model_tasks], [*models, (model.resolved, variant)]
        except BayesformError as error:
            raise build_located_error(f"In '{name}'" * bool(parts), error) from None
    validate_skipped_priors(models)
    _check_comparable(timelines, [has_match_results(model) for model, _ in models], options)
    if options.odds:
        index = timelines[0].table.rows.index[timelines[0].forecast_slice]
        implied = pd.DataFrame(
            read_implied_probabilities(models[0][1], timelines[0], options.odds), index, OUTCOMES
        )
    return tasks, timelines[0], implied


def _check_comparable(timelines: list[Timeline], has_matches: list[bool], options: Backtest) -> None:
    if options.odds and not all(has_matches):
        raise SpecError("`odds` needs a model of matches: one with `matches`, or with a pair(a, b) term.")
    if len(set(has_matches)) > 1:
        raise SpecError("Some of the models forecast matches and others do not. Back-test them separately.")
    first, *others = (
        pd.Series(each.times.values, each.table.rows.index).iloc[each.forecast_slice] for each in timelines
    )
    if not all(first.equals(other) for other in others):
        raise SpecError(
            "The models forecast different rows. Give them the same data and `filter` from `start` on."
        )


def _build_tasks(name: str, request: Request, timeline: Timeline) -> tuple[list[_Task], Model]:
    """A task for each window, and the model of the last one."""
    table, spec = timeline.table, request.spec
    sampler = spec.sampler.model_copy(update={"cores": None, "progress": False})
    # A later layer lets a window leave out the priors of levels that it lacks.
    layers = (*request.layers, Layer({"filter": spec.filter}))
    shared = replace(request, spec=spec.model_copy(update={"sampler": sampler}), frame=None, layers=layers)
    jobs = [
        WindowJob(
            shared,
            replace(table, rows=table.rows.iloc[: window.first_row]),
            table.rows.iloc[window.first_row : window.stop_row],
        )
        for window in timeline.windows
    ]
    last = Model(resolve_model(request, jobs[-1].training), request)
    with suppress(DrawsError):
        forecast_rows(build_dry_run_posterior(last.resolved), jobs[-1].forecast_rows)
    try:
        first = Model(jobs[0].resolve_model(), shared)
    except BayesformError as error:
        raise build_located_error("In the rows before `start`", error) from None
    # Each digest extends the one before, so appending rows to the data leaves the earlier windows valid.
    digest, tasks = hashlib.sha256(compute_cache_key(first).encode()), []
    for window, job in zip(timeline.windows, jobs, strict=True):
        digest.update(
            pd.util.hash_pandas_object(job.forecast_rows.astype(str)).to_numpy().tobytes() + b"window"
        )
        tasks.append(_Task(name, window, job, digest.hexdigest()))
    return tasks, last


def _run_tasks(
    tasks: list[_Task], request: Request, path: Path | None, scheduler: str | None
) -> tuple[dict[int, pd.DataFrame], dict[str, str]]:
    """The forecasts by index of task, and why each other task failed. Each is saved as it arrives."""
    tables: dict[int, pd.DataFrame] = {}
    failures: dict[int, str] = {}
    files = [path / WINDOWS_DIRECTORY / f"{task.key}.parquet" for task in tasks] if path else []
    for index, file in enumerate(files):
        if file.is_file():
            with suppress(OSError, ValueError):  # A damaged file is computed again.
                tables[index] = pd.read_parquet(file)
    if tables:
        log_message(f"Reused {len(tables):,} of {len(tasks):,} fits in {path}.")
    pending = [index for index in range(len(tasks)) if index not in tables]

    def record_result(position: int, result: pd.DataFrame | Exception) -> None:
        index = pending[position]
        if isinstance(result, Exception):
            failures[index] = format_failure(result)
            return
        tables[index] = result
        if files:
            with write_atomically(files[index], overwrite=True) as temporary:
                result.to_parquet(temporary)

    sampler = request.spec.sampler
    run_jobs(
        forecast_window, [tasks[index].job for index in pending],
        cores=sampler.cores, scheduler=scheduler, progress=sampler.progress, on_result=record_result,
    )  # fmt: skip
    return tables, {f"{tasks[i].name}, {tasks[i].window.start}": failures[i] for i in sorted(failures)}


def _write_result(directory: layout.OutputDirectory, result: BacktestResult) -> None:
    from bayesform.outputs.drawing.style import render_png

    tables = {"predictions": result.predictions, "scores": result.scores, "calibration": result.calibration}
    for name, table in tables.items():
        table = move_note_to_column(table.assign(data="simulated") if result.is_simulated else table)
        directory.write(f"{layout.TABLES}/{name}.csv", encode_spreadsheet(table))
    directory.write(layout.PRINTOUT, f"{result!r}\n".encode())
    directory.write(f"{layout.PLOTS}/calibration.png", render_png(result.plot()))
