from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from bayesform.spec import registry


def test_long_team_names_stay_apart_and_stay_text(matches):
    names = {team: f"Borussia $\\x$ Wanderers {team[-2:]}" for team in matches["home_team"]}
    fit = bf.fit("premier_league", matches.replace(names), seed=1)
    figure = fit.plot("attack_defence")
    figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    assert len(boxes) == 20
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


def test_the_lift_chart_shows_the_lift_table(frequency):
    lines = [line.get_ydata() for line in frequency.plot("lift").axes[0].lines]
    np.testing.assert_allclose(lines, frequency.lift()[["expected", "actual"]].T)


def test_relativities_are_drawn_on_a_log_scale(frequency):
    axes = frequency.plot("relativities").axes[0]
    np.testing.assert_allclose(10 ** axes.lines[0].get_xdata(), frequency.relativities()["mean"].iloc[1:])
    np.testing.assert_allclose(
        10 ** axes.get_xticks(), [float(tick.get_text()) for tick in axes.get_xticklabels()]
    )


@pytest.mark.parametrize("plot", ["ratings", "ratings_by_games", "skills"])
def test_many_players_are_cut_to_the_best_and_worst(plot):
    rng = np.random.default_rng(1)
    first = rng.integers(60, size=600)
    second = (first + rng.integers(1, 60, size=600)) % 60
    games = pd.DataFrame({"team_a": first, "team_b": second}).map("Player {:03}".format)
    fit = bf.fit("team_ratings", games.assign(a_wins=first > second), seed=1)
    named = [tick.get_text() for axes in fit.plot(plot).axes for tick in axes.get_yticklabels()]
    order = fit.skills().loc["rating"].index
    assert {name for name in named if name.startswith("Player")} == {*order[:10], *order[-10:]}


@pytest.mark.parametrize("name", ["team_ratings", "premier_league"])
def test_an_entry_draws_its_plots(name):
    fit = bf.fit(name, simulated=True, seed=1)
    for plot in fit.posterior.model.spec.plots:
        assert fit.plot(plot).axes[0].has_data()


@pytest.mark.parametrize(
    "name", [n for n in registry.entries() if n.startswith(("insurance", "foul", "team", "premier"))]
)
def test_every_entry_passes_its_checks_on_simulated_data(name):
    bf.model(name, simulated=True).check_outputs()
