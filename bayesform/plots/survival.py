"""The model's survival curves over the Kaplan-Meier estimate."""

import numpy as np

from bayesform.models.columns import get_training_table
from bayesform.models.definition import ResolvedModel
from bayesform.outputs.context import OutputContext
from bayesform.outputs.drawing.chart import Chart, Lines, Mark, Panel, Scale, build_band, get_color
from bayesform.outputs.general.subgroups import split_rows
from bayesform.outputs.general.survival import choose_times, find_last_time, predict_survival
from bayesform.outputs.options import Columns, Probability
from bayesform.outputs.registry import register_plot
from bayesform.outputs.summary import PROBABILITY
from bayesform.plots.kaplan_meier import compute_kaplan_meier
from bayesform.terms.response import ResponseData
from bayesform.utils import limits

PLOT_TIME_COUNT = 41
MAX_CURVES = 8
MAX_STEPS = 1000


def _has_kaplan_meier(observed: ResponseData) -> bool:
    """Whether all censoring is on the right, and all truncation on the left."""
    if observed.truncation is not None and np.isfinite(observed.truncation[1]).any():
        return False
    if observed.censored is None or observed.interval is None:
        return True
    return bool(np.isposinf(observed.interval[1][observed.censored]).all())


def _build_step_line(model: ResolvedModel, mask: np.ndarray, color: str) -> Lines:
    observed = model.training_data.response_data
    is_event = np.ones(len(mask), dtype=bool) if observed.censored is None else ~observed.censored
    entries = np.full(len(mask), -np.inf) if observed.truncation is None else observed.truncation[0]
    times, survival = compute_kaplan_meier(
        observed.y[mask], is_event[mask], model.training_data.weights[mask], entries[mask]
    )
    shown = np.unique(np.linspace(0, len(times) - 1, MAX_STEPS).round().astype(int))
    x, y = np.r_[0.0, times[shown].repeat(2)], np.r_[1.0, survival[shown]].repeat(2)[:-1]
    return Lines(x, y, color, 0.9)


@register_plot(name="survival")
def plot_survival(context: OutputContext, *, by: Columns = (), prob: Probability = PROBABILITY) -> Chart:
    """The fitted rows' average survival curve over their Kaplan-Meier estimate, for each level of `by`."""
    model = context.model
    choose_times(model, "survival", ())
    labels, codes = split_rows(get_training_table(model, by), by, model.spec)
    limits.check_limit(len(labels), MAX_CURVES, "curves", "Use a column with fewer levels in `by`.")
    # Curves are steepest near zero.
    times = np.linspace(0, 1, PLOT_TIME_COUNT) ** 1.5 * (last := find_last_time(model))
    table = predict_survival(context, times=times.tolist(), by=by, prob=prob)
    mean, lower, upper = table[["mean", "lower", "upper"]].to_numpy().T.reshape(3, len(labels), -1)
    has_steps = _has_kaplan_meier(model.training_data.response_data)
    marks: list[Mark] = []
    for index in range(len(labels)):
        color = get_color(index)
        marks += [
            build_band(times, lower[index], upper[index], color, 0.2),
            Lines(times, mean[index], color, 2.0),
        ]
        if has_steps:
            marks.append(_build_step_line(model, codes == index, color))
    caption = f"Thick lines are the model's average curves, with {100 * prob:g}% intervals. " + (
        "Steps are Kaplan-Meier estimates, which they should follow."
        if has_steps
        else "There is no Kaplan-Meier estimate, which needs right censoring and no upper bound."
    )
    names = [", ".join(f"{name} = {level}" for name, level in row.items()) for _, row in labels.iterrows()]
    legend = {name: get_color(index) for index, name in enumerate(names) if name}
    x, y = Scale(model.response.name, limits=(0.0, last)), Scale("Survival", limits=(0.0, 1.02))
    return Chart("Survival", caption, [Panel("", marks, x, y, height=3.0)], legend=legend)
