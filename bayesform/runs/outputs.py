"""What a run makes from its draws. Each piece fails alone, and `problems` says which did."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import cached_property, partial

import pandas as pd

from bayesform.errors import BayesformError, format_failure
from bayesform.outputs.drawing.chart import Chart
from bayesform.outputs.executor import OutputResults, compute_requested_outputs
from bayesform.outputs.summary import build_summary_table
from bayesform.outputs.tables import move_note_to_column
from bayesform.results.display import format_sections
from bayesform.results.fit import Fit
from bayesform.runs import directory as layout
from bayesform.runs.batch import Batch, stack_tables
from bayesform.runs.jobs import Job
from bayesform.runs.printing import build_table_sections
from bayesform.runs.spec_file import format_spec_file
from bayesform.spec.request import Request
from bayesform.utils.progress import log_message
from bayesform.utils.writing import encode_spreadsheet, move_index_to_columns


class Outputs:
    """`unsaved` says that some draws exist only in `result`."""

    def __init__(self, request: Request, jobs: list[Job], result: Fit | Batch, unsaved: list[str]) -> None:
        self.request, self.result, self.unsaved = request, result, unsaved
        self.fits = dict(result) if isinstance(result, Batch) else {"": result}
        self.contexts = {
            job.name: replace(self.fits[job.name]._context, known_holdout_rows=job.holdout_rows)
            for job in jobs
            if job.name in self.fits
        }
        self.is_simulated = any(fit.model.resolved.simulated for fit in self.fits.values())
        self.omitted_outputs = {job.name: job.omitted_outputs for job in jobs}
        self.problems: list[str] = []

    @contextmanager
    def _attempt(self, what: str, name: str = "", *, inherited: bool = False) -> Iterator[None]:
        """What an entry asked for may not suit a later formula or data. That is said, but is no failure."""
        try:
            yield
        except Exception as error:
            subject = what + f" for '{name}'" * bool(name)
            if inherited and isinstance(error, BayesformError):
                log_message(f"Left out {subject}, which was inherited. {error}")
            else:
                self.problems.append(f"Could not make {subject}. {format_failure(error)}")

    @cached_property
    def results(self) -> dict[str, OutputResults]:
        """By fit."""

        def handle_errors(name: str, table_name: str) -> AbstractContextManager[None]:
            return self._attempt(f"the table '{table_name}'", name)

        return {
            name: compute_requested_outputs(context, partial(handle_errors, name))
            for name, context in self.contexts.items()
        }

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables that the spec requests. In a batch, each holds every fit's rows."""
        each = {name: results.tables for name, results in self.results.items()}
        if "" in each:
            return each[""]
        titles = dict.fromkeys(title for tables in each.values() for title in tables)
        return {
            title: stack_tables(
                {
                    name: move_index_to_columns(move_note_to_column(fit_tables[title]))
                    for name, fit_tables in each.items()
                    if title in fit_tables
                }
            ).droplevel(1)
            for title in titles
        }

    @cached_property
    def text(self) -> str:
        """The fit and its tables."""
        sections = [
            part for title, table in self.tables.items() for part in build_table_sections(title, table)
        ]
        if sections and self.is_simulated:
            sections.append("These results come from simulated data.")
        return "\n\n".join(filter(None, (repr(self.result), format_sections(sections))))

    def write(self, directory: layout.OutputDirectory, seed: int) -> None:
        """The quick and essential first, in case the run is stopped."""
        result = self.result
        if isinstance(result, Batch):
            directory.record_batch(result.segments, result.failures)
        with self._attempt(layout.SPEC):
            omitted_keys = {key for keys in self.omitted_outputs.values() for key in keys}
            text = format_spec_file(self.request, seed, list(self.fits.values()), omitted_keys)
            directory.write(layout.SPEC, text.encode())
        with self._attempt(layout.SUMMARY):
            summary = (
                result.summary()
                if isinstance(result, Batch)
                else build_summary_table(result.posterior, result.verdict)
            )
            self._write_table(directory, layout.SUMMARY, summary)
        for title, stem in layout.build_file_stems(list(self.tables)).items():
            with self._attempt(f"the table '{title}'"):
                self._write_table(directory, f"{layout.TABLES}/{stem}.csv", self.tables[title])
        for name, results in self.results.items():
            prefix = f"{layout.TABLES}/{directory.stems[name]}" if name else layout.TABLES
            for file_name, content in results.files.items():
                with self._attempt(f"the file '{file_name}'", name):
                    directory.write(f"{prefix}/{file_name}", content)
        if key := self.request.spec.estimates_table:
            with self._attempt("the table of estimates"):
                from bayesform.results.publication import encode_requested_tables

                for file_name, content in encode_requested_tables(self.contexts, key).items():
                    directory.write(f"{layout.TABLES}/{file_name}", content)
        with self._attempt(layout.COMPARISON):
            if isinstance(result, Batch) and result.comparison is not None:
                self._write_table(directory, layout.COMPARISON, result.comparison)
        with self._attempt(layout.PRINTOUT):
            directory.write(layout.PRINTOUT, f"{self.text}\n".encode())
        charts = {name: self._write_plots(directory, name, fit) for name, fit in self.fits.items()}
        with self._attempt(layout.REPORT):
            directory.write(layout.REPORT, self._render_report(charts).encode())

    def _render_report(self, charts: dict[str, dict[str, Chart]]) -> str:
        """`charts` is by fit, then by plot."""
        from bayesform.report.page import build_fit_page, render_report

        if isinstance(self.result, Fit):
            return render_report(self.contexts[""], self.result.sampling, self.results[""], charts[""])
        return self.result._render_report(
            lambda name: build_fit_page(
                self.contexts[name], self.fits[name].sampling, self.results[name], charts[name]
            )
        )

    def _write_table(self, directory: layout.OutputDirectory, name: str, table: pd.DataFrame) -> None:
        table = move_note_to_column(table)
        directory.write(
            name, encode_spreadsheet(table.assign(data="simulated") if self.is_simulated else table)
        )

    def _write_plots(self, directory: layout.OutputDirectory, name: str, fit: Fit) -> dict[str, Chart]:
        charts, inherited = {}, fit.model.request.locate("plots").is_adaptable
        plot_directory = f"{layout.PLOTS}/{directory.stems[name]}" if name else layout.PLOTS
        for plot in dict.fromkeys(fit.model.resolved.spec.plots):
            if plot in self.omitted_outputs[name]:
                continue
            with self._attempt(f"the plot '{plot}'", name, inherited=inherited):
                from bayesform.plots.catalog import build_plot

                charts[plot] = build_plot(self.contexts[name], plot)
        for plot, chart in charts.items():
            with self._attempt(f"the plot '{plot}'", name):
                from bayesform.outputs.drawing.canvas import draw_chart
                from bayesform.outputs.drawing.style import render_png

                directory.write(f"{plot_directory}/{plot}.png", render_png(draw_chart(chart)))
        return charts
