"""One page for the fits of a batch: their comparison, their estimates side by side, then each fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import pandas as pd

from bayesform.outputs.context import OutputContext
from bayesform.outputs.drawing.chart import Chart
from bayesform.outputs.summary import compute_estimates
from bayesform.outputs.tables import PROBABILITY_COLUMNS
from bayesform.plots.forest import COLUMNS, build_comparison_chart, build_table_panel
from bayesform.plots.selection import limit_elements, select_elements
from bayesform.report.page import FitPage
from bayesform.report.privacy import remove_row_labels
from bayesform.report.reproduction import remove_directories
from bayesform.report.tables import Grid, build_grid
from bayesform.report.template import load_template

MAX_DETAILED_FITS = 20
MAX_COLORED_FITS = 4
MAX_PLOTTED_FITS = 40
MAX_PARAMETERS = 20
MAX_PANELS = 6


@dataclass(frozen=True)
class BatchPage:
    title: str
    is_converged: bool
    is_simulated: bool
    problems: list[str]
    failed_checks: list[str]
    comparison: Grid | None
    comparison_note: str
    chart: Chart
    overview: Grid
    fits: dict[str, FitPage]


def render_batch_report(
    contexts: Mapping[str, OutputContext],
    build_page: Callable[[str], FitPage],
    failures: Mapping[str, str],
    comparison: pd.DataFrame | None,
    comparison_note: str,
) -> str:
    """`build_page` takes a fit's name. It is called for the first MAX_DETAILED_FITS only."""
    unconverged = {
        name: " ".join(context.diagnostics.problems)
        for name, context in contexts.items()
        if context.diagnostics and not context.diagnostics.converged
    }
    problems = [f"{name}: {text}" for name, text in unconverged.items()]
    problems += [f"{name}: FAILED. {_remove_private_text(text)}" for name, text in failures.items()]
    pages = {name: build_page(name) for name in list(contexts)[:MAX_DETAILED_FITS]}
    failed_checks = [f"{name}: {text}" for name, page in pages.items() for text in page.failed_checks]
    grid = None
    if comparison is not None:
        failed_checks += [
            f"The comparison, for {name[-1] if isinstance(name, tuple) else name}: {text}."
            for name, text in comparison["warning"].items()
            if text
        ]
        comparison = comparison.copy()
        comparison.attrs[PROBABILITY_COLUMNS] = ["weight"]
        grid = build_grid(comparison, len(comparison))
    models = {name: context.model for name, context in contexts.items()}
    rows = [
        (name, "; ".join(model.spec.formula), f"{model.row_count:,}", "NO" if name in unconverged else "yes")
        for name, model in models.items()
    ]
    note = f"The first {len(pages)} follow in full." * (len(pages) < len(rows))
    titles = {page.title for page in pages.values()}
    page = BatchPage(
        title=f"{len(rows):,} fit{'s' * (len(rows) > 1)}" + (f": {titles.pop()}" if len(titles) == 1 else ""),
        is_converged=not unconverged,
        is_simulated=any(model.simulated for model in models.values()),
        problems=problems,
        failed_checks=failed_checks,
        comparison=grid,
        comparison_note=_remove_private_text(comparison_note),
        chart=_build_chart(contexts),
        overview=Grid(("fit", "formula", "rows", "converged"), rows, (False, False, True, False), note),
        fits=pages,
    )
    return load_template().render(page=page, is_batch=True)


def _remove_private_text(message: str) -> str:
    return remove_row_labels(remove_directories(message))


def _estimate_parameters(context: OutputContext) -> pd.DataFrame:
    """COLUMNS for at most MAX_PARAMETERS, without the levels of groups."""
    elements = select_elements(context.model)
    elements = limit_elements(
        [e for e in elements if e.parameter.role != "effect"] or elements, MAX_PARAMETERS
    )
    rows = [compute_estimates(e.get_draws(context.posterior).reshape(1, -1))[0, [0, 2, 3]] for e in elements]
    return pd.DataFrame(rows, [element.label for element in elements], COLUMNS)


def _build_chart(contexts: Mapping[str, OutputContext]) -> Chart:
    """A color for each of a few fits. For more, a panel for each parameter, with a row for each fit."""
    tables = {name: _estimate_parameters(contexts[name]) for name in list(contexts)[:MAX_PLOTTED_FITS]}
    if len(tables) <= MAX_COLORED_FITS:
        chart = build_comparison_chart(tables)
        return replace(chart, caption=f"{chart.caption} Each fit's own section lists all its parameters.")
    groups = pd.concat(tables).groupby(level=1, sort=False)
    panels = [build_table_panel(table.droplevel(1), str(name), "") for name, table in groups][:MAX_PANELS]
    caption = "Posterior means with intervals."
    caption += f" Showing the first {len(panels)} parameters." * (len(panels) < len(groups))
    caption += f" Showing the first {len(tables)} fits." * (len(tables) < len(contexts))
    return Chart("Estimates side by side", caption, panels, 2)
