"""Bradley-Terry ratings, and the skills of many players."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesform.data.levels import convert_to_levels
from bayesform.diagnostics.inference import sample_posterior
from bayesform.errors import BayesformError, BayesformWarning, SpecError
from bayesform.models.resolve import resolve_model
from bayesform.models.table import Table
from bayesform.outputs.context import OutputContext
from bayesform.outputs.drawing.chart import (
    BARE,
    COLORS,
    GRAY,
    INK,
    Chart,
    Lines,
    Mark,
    Panel,
    Scale,
    build_band,
    compute_limits,
    get_color,
    select_extremes,
    shorten_text,
)
from bayesform.outputs.drawing.density import estimate_density
from bayesform.outputs.options import (
    Names,
)
from bayesform.outputs.registry import register_plot
from bayesform.outputs.sports import ratings as tables
from bayesform.outputs.summary import compute_estimates
from bayesform.plots.forest import Group, build_interval_panel, build_ranked_panels
from bayesform.prediction.posterior import Posterior
from bayesform.spec.request import Request
from bayesform.terms.factors import encode_levels

MAX_LABELS = 20
GAME_FRACTIONS = (0.05, 0.2)


def _build_density_marks(draws: np.ndarray, color: str) -> list[Mark]:
    if np.ptp(draws) == 0:
        return [Lines(draws[:1], np.array([0.0, 1.0]), color)]
    grid, height = estimate_density(draws, -np.inf, np.inf)
    return [build_band(grid, np.zeros(1), height, color), Lines(grid, height, color)]


def _build_density_panel(title: str, marks: list[Mark], x_label: str) -> Panel:
    top = compute_limits([mark.y for mark in marks])[1]
    return Panel(title, marks, Scale(x_label), replace(BARE, limits=(0, top)), 2.4)


def _build_rating_panel(title: str, rated: tables.Ratings, teams: Sequence[str]) -> Panel:
    """Densities while colors can tell the teams apart, and intervals after that."""
    draws = dict(zip(rated.levels, rated.draws, strict=True))
    if len(teams) <= len(COLORS):
        colors = {team: color for team, color in _build_legend(teams).items() if team in draws}
        marks = [mark for team, color in colors.items() for mark in _build_density_marks(draws[team], color)]
        return _build_density_panel(title, marks, "rating")
    plotted = [teams[index] for index in select_extremes(len(teams), MAX_LABELS)]
    values = np.array(
        [compute_estimates(draws[team][None])[0] if team in draws else np.full(4, np.nan) for team in plotted]
    )
    panel = build_interval_panel(Group(plotted, values[None, :, [0, 2, 3]], title))
    return replace(panel, x=replace(panel.x, label="rating"))


def _sort_teams(rated: tables.Ratings) -> list[str]:
    return [rated.levels[index] for index in np.argsort(-rated.draws.mean(axis=1))]


def _build_legend(teams: Sequence[str]) -> dict[str, str]:
    return {team: get_color(index) for index, team in enumerate(teams)} if len(teams) <= len(COLORS) else {}


def _format_caption(teams: Sequence[str]) -> str:
    if len(teams) <= len(COLORS):
        return "Posterior densities."
    omission = f" Showing the best and worst of {len(teams):,}." * (len(teams) > MAX_LABELS)
    return f"Posterior means with 95% intervals.{omission}"


@register_plot(name="ratings")
def plot_ratings(context: OutputContext, pair: Names | None = None) -> Chart:
    """Each rating, beside the difference within one pair: by default the best two."""
    rated = tables.get_pair_ratings(context.posterior)
    teams = _sort_teams(rated)
    if pair is not None and not len(pair) == len(set(pair)) == 2:
        raise SpecError("`pair` takes two different names.")
    chosen = encode_levels(
        convert_to_levels(pd.Series(list(pair or teams[:2]))), rated.levels, rated.term.name
    )
    difference = rated.draws[chosen[0]] - rated.draws[chosen[1]]
    first, second = (shorten_text(rated.levels[code], 21) for code in chosen)
    better = (difference > 0).mean()
    probability = "over 99.9%" if better > 0.999 else "under 0.1%" if better < 0.001 else f"{better:.1%}"
    marks = _build_density_marks(difference, INK)
    marks.append(Lines(np.zeros(1), np.array([0, np.max(marks[-1].y)]), GRAY, 0.8))
    panels = [
        _build_rating_panel("Each side", rated, teams),
        _build_density_panel(f"Chance that it is positive: {probability}", marks, f"{first} minus {second}"),
    ]
    return Chart("Ratings", _format_caption(teams), panels, 2, _build_legend(teams))


@register_plot(name="ratings_by_games")
def plot_ratings_by_games(context: OutputContext) -> Chart:
    """The ratings refitted to the first twentieth and the first fifth of the games, beside the whole."""
    posterior = context.posterior
    model, rated = posterior.model, tables.get_pair_ratings(posterior)
    games, teams, stages = model.rows().frame, _sort_teams(rated), {}
    unconverged: list[str] = []
    sampler = model.spec.sampler.model_copy(update={"seed": posterior.seed, "progress": False})
    request = Request(model.spec.model_copy(update={"sampler": sampler}), functions=model.functions)
    for count in sorted({max(round(fraction * len(games)), 2) for fraction in GAME_FRACTIONS} - {len(games)}):
        try:
            with warnings.catch_warnings(action="ignore", category=BayesformWarning):
                early = resolve_model(request, Table(games.iloc[:count], model.source))
        except BayesformError:
            continue  # So few games can lack a level or an outcome that the formula needs.
        trace, _, diagnostics = sample_posterior(early)
        title = f"First {count:,} games"
        unconverged += [f"{count:,} games NOT CONVERGED"] * (not diagnostics.converged)
        stages[title] = tables.get_pair_ratings(Posterior(early, trace.draws, posterior.seed))
    stages[f"All {len(games):,} games"] = rated
    panels = [_build_rating_panel(title, stage, teams) for title, stage in stages.items()]
    x_scale = Scale("rating", limits=compute_limits([np.array(panel.x_limits) for panel in panels]))
    y_limits = panels[0].y_limits[0], max(panel.y_limits[1] for panel in panels)
    panels = [
        replace(panel, x=x_scale, y=replace(BARE if index else panel.y, limits=y_limits))
        for index, panel in enumerate(panels)
    ]
    return Chart(
        "Ratings as the games add up", _format_caption(teams), panels, len(panels), _build_legend(teams),
        widths=(1.0,) * len(panels), warnings=tuple(unconverged),
    )  # fmt: skip


@register_plot(name="skills")
def plot_skills(context: OutputContext) -> Chart:
    """For each factor, everyone in rank order, and under that the best and worst by name."""
    columns = []
    for factor, table in tables.skills(context).groupby("skill", sort=False):
        names = list(map(str, table.index.get_level_values("name")))
        group = Group(names, table[["mean", "lower", "upper"]].to_numpy(float)[None], str(factor))
        *overview, named = build_ranked_panels(group, MAX_LABELS)
        rank_scale = Scale(f"rank of {len(names):,}")
        overview = [replace(panel, title=group.title, x=rank_scale) for panel in overview]
        title = f"The best and worst {MAX_LABELS // 2}" if overview else named.title
        columns.append(
            [*overview, replace(named, title=title, x=replace(named.x, label="skill (higher is better)"))]
        )
    is_paired = len(columns) == 2 and len(columns[0]) == len(columns[1])
    panels = [panel for run in (zip(*columns, strict=True) if is_paired else columns) for panel in run]
    return Chart("Skills", "Posterior means with 95% intervals.", panels, 1 + is_paired)
