"""The report's content, in the order in which it is read."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesform.diagnostics.convergence import MAX_R_HAT, MIN_ESS_PER_CHAIN, ConvergenceDiagnostics
from bayesform.diagnostics.inference import Sampling
from bayesform.errors import BayesformError, format_list
from bayesform.models.description import format_prior_lines, get_metadata
from bayesform.outputs.context import OutputContext
from bayesform.outputs.drawing.chart import Chart
from bayesform.outputs.executor import OutputRequest, OutputResults, compute_requested_outputs
from bayesform.outputs.tables import format_heading
from bayesform.plots.catalog import FIT_WARNINGS, build_plot
from bayesform.report.privacy import remove_row_labels
from bayesform.report.reproduction import (
    ReproductionSteps,
    build_reproduction_steps,
    get_file_name,
    remove_directories,
)
from bayesform.report.tables import Grid, build_estimate_grids, build_grid
from bayesform.report.template import load_template
from bayesform.storage.record import get_versions

PER_ROW = "It has a line for each row of the data, which a report never holds."
STANDARD_CHARTS = ("effects", "forest", "trace", "predictive_check", "prior_posterior")
# The tables and plots that assess the model. All others are requested outputs.
CHECKS = (
    "trace", "rank", "predictive_check", "prior_posterior", "prior_predictive", "residuals", "loo", "kfold",
    "sensitivity",
)  # fmt: skip
# A cell in one of these columns reports a failed check, unless it has one of the values listed.
PASSING_VALUES = {"warning": ("",), "diagnosis": ("ok",), "verdict": ("ok",)}


class Section(NamedTuple):
    """A plot, a table, or a plot above the table of the same name."""

    heading: str
    chart: Chart | None
    grid: Grid | None


@dataclass(frozen=True)
class FitPage:
    title: str
    is_converged: bool
    is_simulated: bool
    problems: list[str]
    failed_checks: list[str]
    outputs: list[Section]
    forest: Chart | None
    estimates: Grid
    long_terms: dict[str, Grid]
    metadata: list[tuple[str, str]]
    priors: Grid
    sampling: list[tuple[str, str]]
    checks: list[Section]
    omissions: dict[str, str]
    reproduction: ReproductionSteps
    versions: dict[str, str]


@dataclass
class Omissions:
    """What could not be shown, and why."""

    reasons: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def record_error(self, name: str) -> Iterator[None]:
        try:
            yield
        except BayesformError as error:
            self.reasons[format_heading(name)] = remove_row_labels(remove_directories(str(error)))

    def is_included(self, request: OutputRequest) -> bool:
        """Whether to compute an output for the report alone."""
        if request.is_per_row:
            self.reasons[format_heading(request.table_name)] = PER_ROW
        elif request.output.declaration.get("refits"):
            self.reasons[format_heading(request.table_name)] = (
                "It refits the model, so only `bayesform run` reports it."
            )
        else:
            return True
        return False


def render_report(
    context: OutputContext,
    sampling: Sampling,
    results: OutputResults | None = None,
    charts: Mapping[str, Chart] | None = None,
    *,
    versions: dict[str, str] | None = None,
) -> str:
    page = build_fit_page(context, sampling, results, charts, versions)
    return load_template().render(page=page, is_batch=False)


def build_fit_page(
    context: OutputContext,
    sampling: Sampling,
    results: OutputResults | None = None,
    charts: Mapping[str, Chart] | None = None,
    versions: dict[str, str] | None = None,
) -> FitPage:
    """`results` and `charts` are by default those that the model's keys request."""
    model, diagnostics, omissions = context.model, context.diagnostics, Omissions()
    assert diagnostics is not None
    names = dict.fromkeys([*(model.spec.plots if charts is None else charts), *STANDARD_CHARTS])
    plotted: dict[str, Chart] = {}
    for name in names:
        with omissions.record_error(name):
            # The page states the warnings once, at the top.
            chart = charts[name] if charts and name in charts else build_plot(context, name)
            plotted[name] = replace(chart, warnings=tuple(w for w in chart.warnings if w not in FIT_WARNINGS))
    if results is None:
        results = compute_requested_outputs(context, omissions.record_error, omissions.is_included)
    tables = _select_tables(results, omissions)
    forest = plotted.pop("forest", None)
    sections = {
        name: Section(
            format_heading(name), plotted.get(name), build_grid(tables[name]) if name in tables else None
        )
        for name in dict.fromkeys([*tables, *plotted])
    }
    estimates, long_terms = build_estimate_grids(context.posterior, diagnostics)
    priors = [(line.parameter, line.prior, get_file_name(line.source)) for line in format_prior_lines(model)]
    return FitPage(
        title=model.spec.description
        or "; ".join(model.spec.formula[: 3 if len(model.likelihoods) > 1 else 1]),
        is_converged=diagnostics.converged,
        is_simulated=model.simulated,
        problems=list(diagnostics.problems),
        failed_checks=[text for name, table in tables.items() for text in _list_failed_checks(name, table)],
        outputs=[section for name, section in sections.items() if name not in CHECKS],
        forest=forest,
        estimates=estimates,
        long_terms=long_terms,
        metadata=[
            *get_metadata(replace(model, source=get_file_name(model.source))),
            *(("Note", remove_row_labels(note)) for note in model.notes),
        ],
        priors=Grid(("parameter", "prior", "from"), priors, [False] * 3),
        sampling=_describe_sampling(diagnostics, sampling),
        checks=[section for name, section in sections.items() if name in CHECKS],
        omissions=omissions.reasons,
        reproduction=build_reproduction_steps(model, sampling, context.source_request),
        versions=versions or get_versions(sampling.engine),
    )


def _select_tables(results: OutputResults, omissions: Omissions) -> dict[str, pd.DataFrame]:
    """The tables that hold no rows of the data, without their row labels."""
    tables = {}
    for name, table in results.tables.items():
        request = results.requests.get(name)
        if request and request.is_per_row:
            omissions.reasons[format_heading(name)] = PER_ROW
        else:
            has_row_labels = request and request.output.declaration.get("has_row_labels")
            tables[name] = table.reset_index(drop=True) if has_row_labels else table
    return tables


def _list_failed_checks(name: str, table: pd.DataFrame) -> list[str]:
    """A line for each distinct failure in `table`."""
    lines = []
    for column in PASSING_VALUES if name in CHECKS else ["warning"]:
        cells = table[column].dropna() if column in table.columns else pd.Series()
        for text in cells[~cells.isin(PASSING_VALUES[column])].unique():
            rows = [" ".join(map(str, np.atleast_1d(row))) for row in cells.index[cells == text]]
            names = f" ({format_list(rows, 4)})" * (column != "warning")
            lines.append(f"{format_heading(name)}: {remove_row_labels(str(text))}{names}")
    return lines


def _describe_sampling(diagnostics: ConvergenceDiagnostics, sampling: Sampling) -> list[tuple[str, str]]:
    settings = sampling.settings
    bulk, tail, _ = np.fmin.reduce(diagnostics.table)
    min_ess = MIN_ESS_PER_CHAIN * settings.chains
    draws = f"{settings.chains} chains of {settings.draws:,} after {settings.tune:,} tuning steps"
    return [
        ("Draws", f"{draws}; seed {sampling.seed}; {sampling.engine} engine; {sampling.seconds:.2f} s"),
        *(("Retry", retry) for retry in sampling.retries),
        ("Divergences", f"{diagnostics.divergences:,} (there should be none)"),
        ("Largest R-hat", f"{np.fmax.reduce(diagnostics.table[:, 2]):.3f} (should be at most {MAX_R_HAT})"),
        (
            "Fewest effective draws",
            f"{bulk:,.0f} in the bulk, {tail:,.0f} in the tails (should be at least {min_ess})",
        ),
    ]
