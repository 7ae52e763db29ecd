"""The commands that sample."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from bayesform.cli import BAD_INPUT, NOT_CONVERGED
from bayesform.cli.options import Assignments, Data, Overwrite, Seed, Simulated, Target, parse_assignments
from bayesform.errors import BayesformError

if TYPE_CHECKING:
    from bayesform.spec.request import Request


Out = Annotated[Path | None, Parameter(help="A directory for the results. Without it, nothing is written.")]
Scheduler = Annotated[str | None, Parameter(help="A Dask scheduler's address, to fit on its cluster.")]


def run(
    target: Target,
    /,
    *,
    data: Data = None,
    simulated: Simulated = False,
    assignments: Assignments = None,
    seed: Seed = None,
    out: Out = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> int:
    """Fit a registry entry or YAML file, print it with its outputs, and write the results to a directory."""
    return _execute_and_print(
        target, data, {"seed": seed} | parse_assignments(assignments, simulated), out, overwrite, scheduler
    )


def fit(
    formula: str,
    file: Path,
    /,
    *,
    family: str | None = None,
    link: str | None = None,
    engine: Literal["auto", "native", "bambi"] | None = None,
    draws: int | None = None,
    tune: int | None = None,
    chains: int | None = None,
    seed: Seed = None,
    assignments: Assignments = None,
    out: Out = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> int:
    """Fit a formula to a data file.

    Parameters
    ----------
    formula
        Such as "y ~ x + (1|g)", in quotes.
    file
        A CSV, TSV, xlsx, Parquet, rds or rda file.
    family
        The response's distribution: gaussian unless stated.
    link
        The link function: the family's own unless stated.
    engine
        `auto` takes the native engine where it covers the model.
    draws
        Draws kept from each chain.
    tune
        Tuning steps in each chain.
    chains
        Independent chains.
    """
    keywords = {
        "family": family,
        "link": link,
        "engine": engine,
        "draws": draws,
        "tune": tune,
        "chains": chains,
    }
    return _execute_and_print(
        formula,
        file,
        keywords | {"seed": seed} | parse_assignments(assignments, False),
        out,
        overwrite,
        scheduler,
    )


def backtest(
    target: Target,
    /,
    *,
    data: Data = None,
    start: str | None = None,
    every: str | None = None,
    end: str | None = None,
    date: str | None = None,
    odds: str | None = None,
    simulated: Simulated = False,
    assignments: Assignments = None,
    seed: Seed = None,
    out: Out = None,
    overwrite: Overwrite = False,
    scheduler: Scheduler = None,
) -> int:
    """Refit at successive dates, and score the forecasts. Options override the file's `backtest` key.

    Parameters
    ----------
    start
        The first date to forecast, such as 2018-08-01.
    every
        The length of a window, such as 7D (the default) or 3M.
    end
        The last date to forecast.
    date
        The column of dates.
    odds
        The columns of decimal odds for home, draw and away, separated by commas.
    """
    options = {"start": start, "every": every, "end": end, "date": date, "odds": odds and odds.split(",")}
    keywords: dict[str, Any] = {"seed": seed} | parse_assignments(assignments, simulated)
    keywords["backtest"] = {name: value for name, value in options.items() if value} | keywords.get(
        "backtest", {}
    )
    return _execute_and_print(target, data, keywords, out, overwrite, scheduler)


def _print_backtest(request: Request, out: Path | None, overwrite: bool, scheduler: str | None) -> int:
    from bayesform.runs.backtest import execute_backtest

    result = execute_backtest(request, out, overwrite, scheduler)
    print(repr(result) + f"\n\nThe results are in {out}" * bool(out), flush=True)
    if result.failures:
        return BAD_INPUT
    return 0 if result.converged else NOT_CONVERGED


def _execute_and_print(
    target: str,
    data: Path | None,
    keywords: dict[str, Any],
    out: Path | None,
    overwrite: bool,
    scheduler: str | None,
) -> int:
    from bayesform.runs.run import execute_run
    from bayesform.spec.registry import build_request

    request = build_request(target, data, keywords)
    if request.spec.backtest:
        return _print_backtest(request, out, overwrite, scheduler)
    outputs = execute_run(request, out, overwrite, scheduler)
    print(outputs.text, flush=True)
    if outputs.unsaved:
        raise BayesformError(f"The draws were not saved. {outputs.unsaved[0]}")
    for problem in outputs.problems:
        print(f"Error: {problem}", file=sys.stderr)
    if out and outputs.fits:
        print(f"\nThe draws {'and all else are' if outputs.problems else 'and results are'} in {out}")
    if outputs.problems or getattr(outputs.result, "failures", None):
        return BAD_INPUT
    return 0 if outputs.result.converged else NOT_CONVERGED
