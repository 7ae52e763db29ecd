import re
import subprocess
import sys
from itertools import combinations

import matplotlib.figure
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayesform as bf
from bayesform.outputs.context import OutputContext
from bayesform.outputs.drawing.chart import Dots, Lines, shorten_text
from bayesform.outputs.drawing.density import estimate_density
from bayesform.outputs.drawing.style import render_png
from bayesform.plots.catalog import build_plot, draw_plot
from bayesform.plots.chains import compute_rank_frequencies
from bayesform.plots.forest import side_by_side
from bayesform.prediction.posterior import Posterior


def list_texts(figure):
    render_png(figure)
    texts = figure.findobj(matplotlib.text.Text)
    return [text for text in texts if text.get_visible() and text.get_text()]


def list_words(figure):
    return " ".join(text.get_text() for text in list_texts(figure))


def select_marks(panel, kind):
    return [mark for mark in panel.marks if isinstance(mark, kind)]


@pytest.mark.parametrize(
    "name", ("forest", "trace", "rank", "prior_posterior", "predictive_check", "effects")
)
def test_each_plot_shows_in_a_notebook_and_leaves_matplotlib_alone(line, name):
    before = matplotlib.rcParams.copy()
    figure = line.plot(name)
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert dict(dict.items(matplotlib.rcParams)) == dict(dict.items(before))
    assert figure.canvas.manager is None


def test_a_report_makes_no_figure_and_a_plot_needs_no_pyplot(tmp_path):
    script = """
import sys, numpy as np, pandas as pd, bayesform as bf
fit = bf.fit("y ~ x", pd.DataFrame(np.random.default_rng(1).normal(size=(50, 2)), columns=["x", "y"]), seed=1)
sys.modules["matplotlib.pyplot"] = None  # Importing it now fails.
fit.report(sys.argv[1])
assert "bayesform.outputs.drawing.style" not in sys.modules
fit.plot("forest")._repr_png_()
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "page.html"], check=True)


def test_the_forest_draws_each_mean_and_interval_beside_its_name(line):
    actual = {}
    for panel in build_plot(OutputContext(line.posterior), "forest", prob=0.8).panels:
        (dots,), intervals = select_marks(panel, Dots), select_marks(panel, Lines)[-1]
        actual |= {
            panel.y.ticks[y]: [x, *ends] for x, y, ends in zip(dots.x, dots.y, intervals.x, strict=True)
        }
    for name in ("Intercept", "x", "sigma"):
        draws = line.posterior.samples[name]
        assert actual[name] == pytest.approx([draws.mean(), *np.quantile(draws, [0.1, 0.9])])


def test_level_names_are_not_read_as_mathematics(line):
    texts = list_texts(line.plot("forest"))
    shown = [text._preprocess_math(text.get_text()) for text in texts]
    assert ("g[$x$]", False) in shown
    assert not any(is_math for _, is_math in shown)


def test_473_players_stay_legible(build_posterior_at):
    players = [f"Player {number:03}" for number in range(473)]
    data = pd.DataFrame({"player": players * 2, "y": np.random.default_rng(1).normal(size=946)})
    values = {"Intercept": 1, "sigma": 1, "1|player_sigma": 1, "1|player": np.linspace(-2, 2, 473)}
    posterior = build_posterior_at("y ~ (1|player)", data, values)
    figure = draw_plot(OutputContext(posterior), "forest")
    names = [text for text in list_texts(figure) if text.get_text() in players]
    assert {"Player 000", "Player 472"} <= {text.get_text() for text in names}
    boxes = [text.get_window_extent() for text in names]
    assert figure.get_figheight() < 12 and min(box.x0 for box in boxes) > 0
    assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
    (panel,) = build_plot(OutputContext(posterior), "forest", parameters="1|player", most=473).panels
    assert sorted(panel.y.ticks.values()) == players


def test_side_by_side_gives_a_large_parameter_a_separate_axis():
    table = pd.DataFrame({"mean": [0.1, -0.1, 723.0]}, ["area[B]", "area[C]", "lam"])
    table = table.assign(lower=table["mean"] - [0.1, 0.1, 30], upper=table["mean"] + [0.1, 0.1, 30])
    figure = side_by_side({"ours": table, "_theirs": table.iloc[:0:-1]}, simulated=True)
    small, large = figure.axes
    assert [label.get_text() for label in small.get_yticklabels()] == ["area[B]", "area[C]"]
    assert np.ptp(small.get_xlim()) < 1 and large.get_xlim()[0] > 600
    assert [list(dots.get_xdata()) for dots in small.lines] == [[0.1, -0.1], [-0.1]]
    assert "simulated" in list_words(figure) and "_theirs" in list_words(figure)


def test_side_by_side_picks_out_the_level_that_disagrees():
    actual = pd.DataFrame({"mean": 0.0, "lower": -1.0, "upper": 1.0}, [f"1|p[{i}]" for i in range(473)])
    reference = actual.copy()
    reference.loc["1|p[300]"] += 2
    (axes,) = side_by_side({"ours": actual, "theirs": reference}).axes
    assert axes.get_yticklabels()[0].get_text() == "300"


def test_ranks_match_scipy_and_show_a_stray_chain():
    draws = np.random.default_rng(1).normal(size=(4, 500)) + np.array([[0], [0], [0], [2]])
    ranks = stats.rankdata(draws).reshape(draws.shape)
    expected = np.array([np.histogram(chain, 20, (0.5, 2000.5))[0] for chain in ranks]) / 25
    assert compute_rank_frequencies(draws) == pytest.approx(expected)
    assert compute_rank_frequencies(draws)[3, -1] > 3


def test_the_density_keeps_its_height_at_a_bound():
    x, y = estimate_density(np.abs(np.random.default_rng(1).normal(size=50_000)), -1, 3)
    assert y == pytest.approx(stats.halfnorm.pdf(x), abs=0.03)


def test_prior_and_posterior_peak_where_they_should(rows, build_posterior_at):
    priors = {"x": "Normal(-5, 1)", "Intercept": "Flat"}
    posterior = build_posterior_at("y ~ x", rows, {"Intercept": 1, "x": 2, "sigma": 1}, priors=priors)
    chart = build_plot(OutputContext(posterior), "prior_posterior")
    assert [panel.title for panel in chart.panels] == ["x", "sigma"]
    assert "flat prior: Intercept" in chart.caption
    peaks = [curve.x[curve.y.argmax()] for curve in select_marks(chart.panels[0], Lines)]
    assert peaks == pytest.approx([-5, 2], abs=0.4)


def test_effects_follow_the_true_line_and_levels(line):
    by_x, by_g = build_plot(OutputContext(line.posterior), "effects").panels
    (curve,), (dots,) = select_marks(by_x, Lines), select_marks(by_g, Dots)
    assert np.polyfit(curve.x, curve.y, 1)[0] == pytest.approx(2, abs=0.1)
    means = dict(zip(by_g.y.ticks.values(), dots.x, strict=True))
    assert means["$x$"] - means["base"] == pytest.approx(3, abs=0.25)


def test_a_plot_of_an_unconverged_fit_says_so(line, unconverged):
    assert "NOT CONVERGED" in list_words(unconverged.plot("forest"))
    assert "NOT CONVERGED" not in list_words(line.plot("forest"))


def test_plots_of_simulated_data_say_so(line):
    league = bf.fit("premier_league", simulated=True, seed=1)
    for name in {"forest", *league.model.resolved.spec.plots}:
        assert "simulated data" in list_words(league.plot(name)).lower()
    assert "simulated" not in list_words(line.plot("forest"))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("forrest", {}, "Did you mean 'forest'"),
        ("forest", {"parameter": "x"}, "Did you mean 'parameters'"),
        ("trace", {"parameters": "sigm"}, "Did you mean 'sigma'"),
        ("trace", {"parameters": []}, "at least 1 item"),
        ("rank", {"most": 0}, "equal to 1"),
        ("forest", {"prob": 95}, "between 0 and 1"),
        ("effects", {"by": "gg"}, "gg"),
        ("effects", {"by": ["x", "g", "x"]}, "one column, or two"),
    ],
)
def test_bad_requests_are_rejected_with_a_hint(line, name, options, message):
    with pytest.raises(bf.BayesformError, match=message):
        line.plot(name, **options)


@given(st.text(min_size=1), st.integers(3, 40))
def test_a_shortened_name_fits_and_keeps_both_ends(text, most):
    short = shorten_text(text, most)
    assert len(short) == min(len(text), most) and (short[0], short[-1]) == (text[0], text[-1])


@pytest.mark.parametrize("layout", ["constrained", None])
@pytest.mark.parametrize("name", ["forest", "trace", "predictive_check", "effects", "prior_predictive"])
def test_a_plot_on_one_axes_stays_within_its_subplot(line, name, layout):
    figure = matplotlib.figure.Figure((14, 12), layout=layout)
    other, target = figure.subplots(1, 2)
    assert line.plot(name, ax=target) is figure
    assert target.has_data() and not other.has_data()
    assert len(figure.axes) == 1 + len(build_plot(line._context, name).panels)
    assert all(axes.get_position().x0 > 0.5 for axes in figure.axes if axes is not other)


def test_each_panel_takes_one_of_the_axes_and_retains_the_warning(line, unconverged):
    figure = matplotlib.figure.Figure()
    axes = figure.subplots(1, 3)
    unconverged.plot("predictive_check", ax=axes[1:])
    assert [each.has_data() for each in axes] == [False, True, True]
    assert "NOT CONVERGED" in list_words(figure) and "observed" in list_words(figure)
    with pytest.raises(bf.BayesformError, match="panels, but `ax` has 2"):
        line.plot("trace", ax=axes[:2])
    with pytest.raises(bf.BayesformError, match="must be a Matplotlib Axes"):
        line.plot("trace", ax=figure)


@pytest.mark.parametrize("formula", ["y ~ a * b + (a * b | s) + (a * b | i)", "y ~ C(s) * a + C(i) * b"])
def test_the_default_forest_fits_a_page_and_says_what_it_omits(formula):
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(560, 3)), columns=["a", "b", "y"])
    model = bf.model(formula, data.assign(s=np.arange(560) % 28, i=np.arange(560) // 28)).resolved
    draws = {name: rng.normal(size=(2, 50, *p.shape)) for name, p in model.parameters.items()}
    context = OutputContext(Posterior(model, draws, 1))
    figure = draw_plot(context, "forest")
    assert figure.get_figheight() < 11.69
    assert {"Intercept", "a", "b", "sigma"} <= {text.get_text() for text in list_texts(figure)}
    assert re.search("To see the levels|Showing", build_plot(context, "forest").caption)
    row_count = sum(len(panel.y.ticks) for panel in build_plot(context, "forest", most=30).panels)
    assert row_count == sum(p.size for p in model.parameters.values())


def test_effects_show_each_row_in_the_color_of_its_series(line, rows):
    chart = build_plot(line._context, "effects", by=["x", "g"], show_data=True)
    dots = {mark.color: mark for mark in select_marks(chart.panels[0], Dots)}
    for level, expected in rows.groupby("g"):
        actual = dots[chart.legend[f"g = {level}"]]
        assert np.array_equal([actual.x, actual.y], expected[["x", "y"]].T)
    (panel,) = build_plot(line._context, "effects", by="g", show_data=True).panels
    observed = select_marks(panel, Dots)[0]
    assert [panel.y.ticks[round(y)] for y in observed.y] == list(rows.g)
    assert np.array_equal(observed.x, rows.y)


@pytest.mark.parametrize(
    ("formula", "family"), [("k ~ x + offset(log(n))", "poisson"), ("p(k, n) ~ x", "binomial")]
)
def test_the_data_under_a_curve_are_per_unit_of_exposure(build_posterior_at, formula, family):
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=40), "n": rng.integers(5, 50, 40), "k": rng.integers(0, 5, 40)})
    posterior = build_posterior_at(formula, data, {"Intercept": -2, "x": 0.3}, family=family)
    (panel,) = build_plot(OutputContext(posterior), "effects", show_data=True).panels
    assert select_marks(panel, Dots)[0].y == pytest.approx(data.k / data.n)


def test_the_prior_predictive_means_follow_the_prior(rows):
    context = bf.model("y ~ 1", rows, priors={"Intercept": "Normal(5, 4)", "sigma": 0.1})._context
    means, observed = select_marks(build_plot(context, "prior_predictive").panels[-1], Lines)
    assert stats.kstest(means.x, stats.norm(5, 4).cdf).pvalue > 0.01
    assert observed.x == pytest.approx(rows.y.mean())
    with pytest.raises(bf.BayesformError, match="needs posterior draws"):
        build_plot(context, "forest")
