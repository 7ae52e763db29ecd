"""The prediction against each predictor, with the others at typical values."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bayesform.data.levels import format_level
from bayesform.errors import SpecError
from bayesform.models.definition import ResolvedModel
from bayesform.outputs.context import OutputContext
from bayesform.outputs.drawing.chart import Chart, Lines, Mark, Panel, Scale, build_band, get_color
from bayesform.outputs.general.scenarios import Scenarios
from bayesform.outputs.options import Probability
from bayesform.outputs.registry import register_plot
from bayesform.outputs.responses import MissingPredictorError
from bayesform.outputs.summary import PROBABILITY, compute_estimates
from bayesform.plots.forest import MAX_LEVELS, Group, build_interval_panel
from bayesform.plots.observations import MAX_POINTS, add_observations
from bayesform.plots.selection import Selection, require_data
from bayesform.prediction.posterior import Posterior

MAX_PREDICTORS = 8
MAX_DRAWS = 1000
MAX_SERIES = 6


@register_plot(name="effects")
def plot_effects(
    context: OutputContext,
    *,
    by: Selection = None,
    kind: str | None = None,
    prob: Probability = PROBABILITY,
    show_data: bool = False,
) -> Chart:
    """By default, a panel for each predictor of the mean, and of every other parameter with a formula."""
    posterior = context.posterior
    require_data(posterior)
    if by is None:
        requested = [([name], item) for name, item in _iterate_predictors(posterior.model, kind)]
    else:
        requested = [(list(by), kind or "mean")]
        if len(requested[0][0]) > 2:
            raise SpecError(f"by takes one column, or two, not {by!r}.")
    if not requested:
        raise MissingPredictorError(
            "The model has no predictors to vary. The forest plot shows its estimates."
        )
    if show_data and (posterior.model.family.has_categories or all(item != "mean" for _, item in requested)):
        raise SpecError("show_data=True needs kind='mean' and a numeric or binary response. Remove it.")
    thinned = posterior.thin_draws(MAX_DRAWS)
    panels = [
        panel
        for names, item in requested[:MAX_PREDICTORS]
        for panel in _iterate_panels(thinned, names, item, prob, show_data and item == "mean")
    ]
    caption = (
        f"Posterior means with {100 * prob:g}% intervals. Interacting factors are averaged with "
        "equal weights. "
        "Other predictors are held at their mean or most frequent level, exposure at one unit, and other "
        "groups at their population's mean."
    )
    if show_data:
        caption += " Dots are the observed responses, which the other predictors affect too."
        caption += f" At most {MAX_POINTS:,} are drawn." * (posterior.model.row_count > MAX_POINTS)
        censored = posterior.model.training_data.response_data.censored
        caption += " Censored rows are omitted." * bool(censored is not None and censored.any())
    if len(requested) > MAX_PREDICTORS:
        caption += f" Showing the first {MAX_PREDICTORS} of {len(requested)} predictors."
    # Panels with the same series share one legend.
    legend = panels[0].legend if all(panel.legend == panels[0].legend for panel in panels) else {}
    return Chart("Effects", caption, [replace(p, legend={}) if legend else p for p in panels], 2, legend)


def _iterate_predictors(model: ResolvedModel, kind: str | None) -> Iterator[tuple[str, str]]:
    main, *others = model.predictors
    kinds = [(main, kind or "mean")] if kind not in [other.parameter for other in others] else []
    kinds += [(other, other.parameter) for other in others if kind in (None, other.parameter)]
    for predictor, item in kinds:
        terms = replace(predictor, offsets=())
        yield from ((name, item) for name in terms.columns(groups=False) or terms.columns())


def _iterate_panels(
    posterior: Posterior, by: list[str], kind: str, prob: float, show_data: bool
) -> Iterator[Panel]:
    """A series for each category of the response, or else for each value of the second column."""
    scenarios = Scenarios(posterior, by, kind=kind)
    first, *second = scenarios.grid.columns
    x, categories = scenarios.grid[first].drop_duplicates(), scenarios.predictand.categories
    draws = np.moveaxis(scenarios.compute_draws(), 1, -1)
    values = compute_estimates(draws.reshape(-1, draws.shape[-1]), prob)[:, [0, 2, 3]]
    values = values.reshape(len(x), -1, max(len(categories), 1), 3).transpose(1, 2, 0, 3)
    splits = [
        f"{name} = {_format_value(value)}" for name in second for value in scenarios.grid[name].unique()
    ]
    if len(splits) > MAX_SERIES:
        raise SpecError(
            f"'{second[0]}' has {len(splits):,} values, too many to tell apart. Put it first in by."
        )
    label, is_curve = _format_axis_label(scenarios.model, kind), len(x) > 2 and not scenarios.is_factor(first)
    parts = zip(splits or [""], values, strict=True) if categories else [("", values[:, 0])]
    for split, series in parts:
        title = f"{first}, at {split}" if split else first
        if is_curve:
            panel = _build_curve_panel(split, x.to_numpy(float), series, Scale(first), Scale(label))
        else:
            panel = _build_level_panel(Group([format_level(value) for value in x], series, title), label)
        if show_data:
            panel = add_observations(panel, posterior, scenarios, is_curve)
        yield replace(panel, legend={name: get_color(at) for at, name in enumerate(categories or splits)})


def _format_value(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) and value % 1 else format_level(value)


def _format_axis_label(model: ResolvedModel, kind: str) -> str:
    response, support = model.response, model.family.support
    if kind != "mean":
        return f"{model.predictors[0].link} scale" if kind == "link" else kind
    if support == "binary":
        return f"P({response.name} = {response.event or 1})"
    if support == "trials":
        return f"{response.name} per trial"
    return f"P({response.name})" if support in ("ordinal", "categorical") else f"mean {response.name}"


def _build_curve_panel(
    title: str, x: np.ndarray, series: np.ndarray, x_scale: Scale, y_scale: Scale
) -> Panel:
    marks: list[Mark] = [
        build_band(x, item[:, 1], item[:, 2], get_color(at), 0.2) for at, item in enumerate(series)
    ]
    marks += [Lines(x, item[:, 0], get_color(at)) for at, item in enumerate(series)]
    return Panel(title, marks, x_scale, y_scale, 2.2)


def _build_level_panel(group: Group, label: str) -> Panel:
    if (is_rival := np.isnan(group.values).all(axis=(0, 2))).any():  # One side of a pair cannot meet itself.
        title = f"{group.title}, against {group.labels[is_rival.argmax()]}"
        group = group.select_rows(np.flatnonzero(~is_rival), title)
    count, half = len(group.labels), MAX_LEVELS // 3
    if count > MAX_LEVELS:
        order = np.argsort(-group.values[0, :, 0])
        group = group.select_rows(np.r_[order[:half], order[-half:]], f"{group.title}: top and bottom {half}")
    panel = build_interval_panel(group)
    return replace(panel, x=replace(panel.x, label=label))
