"""Each team's rating over time, under a random walk or an autoregression by team."""

from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from bayesform.data.matches import read_times
from bayesform.errors import SpecError, build_unknown_error
from bayesform.models.definition import ResolvedModel
from bayesform.outputs.context import OutputContext
from bayesform.outputs.drawing.chart import (
    GRAY,
    Chart,
    Dots,
    Lines,
    Mark,
    Panel,
    Scale,
    build_band,
    compute_limits,
    get_color,
)
from bayesform.outputs.options import Names, Probability
from bayesform.outputs.registry import register_output, register_plot
from bayesform.outputs.sports.ratings import find_moving_terms, get_ratings, list_lower_is_better
from bayesform.outputs.summary import ESTIMATES, PROBABILITY, compute_estimates
from bayesform.terms.timeline import Timeline

MAX_PANELS = 36
MAX_TICKS = 4
# A line is not drawn across a gap of more than this many median gaps, such as a season in another league.
MAX_GAP_RATIO = 8

type Teams = Annotated[Names, Field(description="The teams to show. By default, all.")]


def _convert_times(model: ResolvedModel, timeline: Timeline) -> pd.Index:
    """Dates where the times stand for them. A period is shown at its start."""
    times, are_dates, matches = np.array(timeline.times), timeline.is_date, model.spec.matches
    is_period = str(timeline.node) == "period"
    if is_period and matches and matches.period and model.table is not None and matches.date in model.table:
        times = times * matches.period
        are_dates = read_times(model.table, str(matches.date), model.spec, may_be_missing=True).are_dates
    return pd.to_datetime(times, unit="D").round("s") if are_dates else pd.Index(times)


@register_output(key="rating_paths", shorthand=("teams",))
def compute_rating_paths(
    context: OutputContext, teams: Teams = (), *, prob: Probability = PROBABILITY
) -> pd.DataFrame:
    """Each team's rating at each time at which it played. Higher is better."""
    posterior, model = context.posterior, context.model
    if not (terms := find_moving_terms(model)):
        raise SpecError(
            "This model has no moving ratings. It needs a term like rw(date, by=team), as in "
            "premier_league_dynamic."
        )
    tables = {}
    for name, (_, levels, latest) in get_ratings(posterior).items():
        if (moving := terms.get(name)) is None:
            continue
        sign = -1 if name in list_lower_is_better(model) else 1
        codes, states = np.array(moving.index.level_codes), posterior.samples[moving.name].T
        # `latest` also holds each team's constant terms, so the path is taken relative to its last state.
        last_states = np.searchsorted(codes, codes, side="right") - 1
        estimates = [
            compute_estimates(latest[code] + sign * (states[mask] - states[last_states[mask]]), prob)
            for code in range(len(levels))
            if (mask := codes == code).any()
        ]
        index = pd.MultiIndex.from_arrays([np.array(levels)[codes], _convert_times(model, moving.index)])
        tables[name] = pd.DataFrame(np.vstack(estimates), index, list(ESTIMATES))
    table = pd.concat(tables, names=["skill", "name", "time"])
    names = table.index.get_level_values("name")
    for team in sorted(set(teams).difference(names)):
        raise build_unknown_error("team", team, names.unique())
    return table[names.isin(teams)] if teams else table


def _build_time_scale(times: pd.Index) -> tuple[np.ndarray, Scale]:
    if not isinstance(times, pd.DatetimeIndex):
        positions = times.to_numpy(dtype=float)
        return positions, Scale(limits=compute_limits([positions]))
    positions = times.to_numpy().astype("datetime64[s]").astype(float)
    ticks, label_format = pd.date_range(times.min(), times.max(), freq="YS"), "%Y"
    if len(ticks) < 2:
        ticks, label_format = pd.DatetimeIndex([times.min(), times.max()]), "%b %Y"
    labels = {tick.timestamp(): tick.strftime(label_format) for tick in ticks[:: -(-len(ticks) // MAX_TICKS)]}
    return positions, Scale("", labels, compute_limits([positions]))


@register_plot(name="rating_paths")
def plot_rating_paths(context: OutputContext, teams: Teams = (), *, prob: Probability = PROBABILITY) -> Chart:
    table = compute_rating_paths(context, teams, prob=prob).reset_index()
    table["x"], x_scale = _build_time_scale(pd.Index(table["time"]))
    y_scale = Scale(limits=compute_limits([table[["lower", "upper"]].to_numpy()]))
    colors = {skill: get_color(index) for index, skill in enumerate(table["skill"].unique())}
    paths = table.groupby(["name", "skill"], sort=False)
    max_gap = MAX_GAP_RATIO * paths["x"].diff().median()
    best_first = paths["mean"].last().groupby("name").sum().sort_values(ascending=False).index
    panels = []
    for team in best_first[:MAX_PANELS]:
        marks: list[Mark] = [Lines(np.array(x_scale.limits), np.zeros(2), GRAY, 0.6)]
        for skill, path in table[table["name"] == team].groupby("skill", sort=False):
            for _, segment in path.groupby((path["x"].diff() > max_gap).cumsum()):
                x, mean, lower, upper = segment[["x", "mean", "lower", "upper"]].to_numpy().T
                line = (Lines if len(x) > 1 else Dots)(x, mean, colors[skill])
                marks += [build_band(x, lower, upper, colors[skill], 0.18), line]
        panels.append(Panel(team, marks, x_scale, y_scale, 1.1))
    caption = (
        f"Means and {100 * prob:g}% intervals; higher is better. Teams are in order of their last rating."
    )
    caption += f" The best {MAX_PANELS} of {len(best_first):,} are shown." * (len(best_first) > MAX_PANELS)
    return Chart("Ratings over time", caption, panels, 4, colors if len(colors) > 1 else {})
