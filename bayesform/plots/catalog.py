"""Draws any registered plot by name. Matplotlib is imported only when a figure is requested."""

from dataclasses import replace
from typing import TYPE_CHECKING

from bayesform.errors import SpecError, build_unknown_error
from bayesform.outputs.context import OutputContext
from bayesform.outputs.drawing.chart import Chart
from bayesform.spec.output_index import locate_outputs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PRIOR_PLOT = "prior_predictive"
FIT_WARNINGS = UNCONVERGED, SIMULATED = "NOT CONVERGED", "simulated data"


def build_plot(context: OutputContext, name: str, /, **options: object) -> Chart:
    """The chart says so if the fit has not converged, or if the data are simulated."""
    plots = locate_outputs("plot")
    if not isinstance(name, str) or name not in plots:
        raise build_unknown_error("plot", name, plots)
    if not context.posterior.draws and name != PRIOR_PLOT:
        raise SpecError(f"The plot '{name}' needs posterior draws. Call fit() first, or plot '{PRIOR_PLOT}'.")
    chart: Chart = plots[name].load()(context, **options)
    is_unconverged = context.diagnostics is not None and not context.diagnostics.converged
    warnings = (UNCONVERGED,) * is_unconverged + (SIMULATED,) * context.model.simulated
    return replace(chart, warnings=chart.warnings + warnings)


def draw_plot(context: OutputContext, name: str, /, *, ax: object = None, **options: object) -> Figure:
    """A new figure, or the figure of `ax`."""
    from bayesform.outputs.drawing.canvas import draw_chart

    return draw_chart(build_plot(context, name, **options), ax)
