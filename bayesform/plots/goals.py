"""Plots of attack against defence, of predicted against actual goals, and of a season."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesform.errors import SpecError
from bayesform.outputs.bands import assign_bands
from bayesform.outputs.context import OutputContext
from bayesform.outputs.drawing.chart import (
    BARE,
    BLUE,
    COLORS,
    GRAY,
    ORANGE,
    Chart,
    Dots,
    Labels,
    Lines,
    Mark,
    Panel,
    Scale,
    build_row_bars,
    build_vertical_lines,
    compute_limits,
    select_extremes,
    shorten_text,
)
from bayesform.outputs.options import Data, ReadSettings
from bayesform.outputs.registry import register_plot
from bayesform.outputs.sports.fixtures import compute_goal_parameters, get_fitted_sides, read_sides
from bayesform.outputs.sports.ratings import skills
from bayesform.outputs.sports.season import season
from bayesform.outputs.summary import compute_estimates
from bayesform.plots.forest import build_table_panel

MAX_TEAMS = 30
MAX_POINTS = 3000


@register_plot(name="attack_defence")
def plot_attack_defence(context: OutputContext) -> Chart:
    table = skills(context)
    if not {"attack", "defence"} <= set(table.index.get_level_values("skill")):
        raise SpecError("The attack_defence plot needs the terms (1|attack) and (1|defence).")
    attack, defence = table.loc["attack"].align(table.loc["defence"], join="inner", axis=0)
    x, y, x_sd, y_sd = (side[name].to_numpy() for name in ("mean", "sd") for side in (attack, defence))
    x_limits, y_limits = compute_limits([x - x_sd, x + x_sd]), compute_limits([y - y_sd, y + y_sd])
    opacity = 0.25 if len(x) <= MAX_TEAMS else 0.08
    # The labels in the dense middle are positioned first.
    named = np.argsort(np.hypot(x - x.mean(), y - y.mean()))[-MAX_TEAMS:]
    marks: list[Mark] = [
        Lines(np.zeros(1), np.array(y_limits), GRAY, 0.8),
        Lines(np.array(x_limits), np.zeros(1), GRAY, 0.8),
        Lines(np.column_stack([x - x_sd, x + x_sd]), y[:, None], BLUE, 1, opacity),
        replace(build_vertical_lines(x, y - y_sd, y + y_sd, BLUE, 1), opacity=opacity),
        Dots(x, y),
        Labels(x[named], y[named], [shorten_text(str(name), 26) for name in attack.index[named]], True),
    ]
    x_scale = Scale("attack (log goals; right scores more)", limits=x_limits)
    y_scale = Scale("defence (log goals; higher concedes fewer)", limits=y_limits)
    omission = f" The {MAX_TEAMS} farthest from average are named." * (len(named) < len(x))
    caption = f"Posterior means. Bars reach one sd each way.{omission}"
    return Chart("Attack and defence", caption, [Panel("", marks, x_scale, y_scale, 5.4)])


@register_plot(name="goals")
def plot_goals(context: OutputContext, data: Data = None, *, read: ReadSettings = None) -> Chart:
    """Predicted against actual goals, in the fitted matches or in others: by match, and by team."""
    posterior = context.posterior
    model, rng = posterior.model, np.random.default_rng(posterior.seed)
    sides = get_fitted_sides(model) if data is None else read_sides(model, data, needs_goals=True, read=read)
    parameters, actual = compute_goal_parameters(posterior, sides), sides["goals"].to_numpy(dtype=float)
    expected = model.family.mean(**parameters).mean(axis=1)
    simulated = model.family.bind_parameters(**parameters).sample((len(sides), posterior.sample_count), rng)
    teams = sides["attack"].to_numpy(dtype=object)
    totals = pd.DataFrame(simulated).groupby(teams).sum()
    table = pd.DataFrame(compute_estimates(totals.to_numpy()), totals.index, ["mean", "sd", "lower", "upper"])
    table = table.assign(actual=pd.Series(actual).groupby(teams).sum()).sort_values("mean", ascending=False)
    plotted = table.iloc[select_extremes(len(table), MAX_TEAMS)]
    origin = "fitted" if data is None else "given"
    by_team = build_table_panel(plotted, "By team", "goals scored")
    marks = [*by_team.marks, Dots(plotted["actual"].to_numpy(), -np.arange(len(plotted)), ORANGE)]
    by_team = replace(by_team, marks=marks, x=Scale(by_team.x.label))
    caption = (
        "By match, each blue dot is one side, and the orange dots average similar forecasts. "
        "By team, the predictions have 95% intervals."
    ) + f" Showing the highest and lowest of {len(table)} teams." * (len(plotted) < len(table))
    return Chart(
        f"Predicted and actual goals in the {origin} matches",
        caption,
        [
            _build_match_panel(expected, actual, rng),
            replace(by_team, legend={"predicted": BLUE, "actual": ORANGE}),
        ],
        2,
    )


def _build_match_panel(expected: np.ndarray, actual: np.ndarray, rng: np.random.Generator) -> Panel:
    bands = assign_bands(expected, np.ones(len(actual)), 8)
    averages = pd.DataFrame({"x": expected, "y": actual}).groupby(bands).mean()
    drawn = rng.permutation(len(actual))[:MAX_POINTS]
    ends = np.array([expected.min(), expected.max()])
    marks: list[Mark] = [
        Dots(expected[drawn], actual[drawn] + rng.uniform(-0.2, 0.2, len(drawn)), BLUE, 3, 0.25),
        Lines(ends, ends, GRAY, 0.8),
        Dots(averages["x"].to_numpy(), averages["y"].to_numpy(), ORANGE, 6),
    ]
    title = f"By match: RMSE {np.sqrt(np.mean((actual - expected) ** 2)):.3f}"
    return Panel(title, marks, Scale("predicted goals"), Scale("actual goals (jittered)"), 2.8)


@register_plot(name="season")
def plot_season(context: OutputContext) -> Chart:
    table = season(context)
    rows = -np.arange(len(table))
    points = build_table_panel(table.rename(columns={"expected_points": "mean"}), "Points", "")
    marks = [*points.marks, Dots(table["points"].to_numpy(float), rows, ORANGE, 4)]
    panels = [replace(points, marks=marks, x=Scale())]
    for column, color in zip(table.columns[-3:], (BLUE, COLORS[2], ORANGE), strict=True):
        values = table[column].to_numpy(float)
        marks = [build_row_bars(values, color), Labels(values, rows, list(map(_format_percent, values)))]
        x_scale, y_scale = replace(BARE, limits=(0, 2.6)), replace(BARE, limits=points.y_limits)
        panels.append(Panel(column.replace("_", " ").capitalize(), marks, x_scale, y_scale, points.height))
    legend = {"so far": ORANGE, "at the end (95%)": BLUE}
    return Chart("The final table", "From simulated seasons.", panels, 4, legend, (3, 1, 1, 1))


def _format_percent(probability: float) -> str:
    """A simulation cannot show that anything is certain."""
    if probability < 0.01:
        return "<1%" if probability else ""
    return ">99%" if probability > 0.99 else f"{probability:.0%}"
