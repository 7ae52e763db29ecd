from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import bayesform as bf
from bayesform.outputs.general.effects import effects, slopes
from bayesform.outputs.general.hypothesis import hypothesis
from bayesform.outputs.general.ranking import ranking
from bayesform.prediction.prior import sample_prior


def get_level_draws(fit, name, label):
    return fit.posterior.samples[name][:, fit.model.resolved.parameters[name].axes[0].labels.index(label)]


def test_the_case_study_probability_is_exact():
    answer = bf.fit("team_ratings_head_to_head", seed=1, draws=5000).hypothesis(
        "rating[All Stars] > rating[Just Having Fun]"
    )
    assert answer.probability == pytest.approx(0.9931, abs=0.003)
    assert 0 < answer.lower < answer.estimate < answer.upper


def test_statements_are_computed_draw_by_draw(gaussian):
    x, b = gaussian.posterior.samples["x"], get_level_draws(gaussian, "area", "B")
    united, spurs = (get_level_draws(gaussian, "1|team", name) for name in ("Man [U]", "Spurs, N17"))
    cases = {
        "1|team[Man [U]] < 1|team[Spurs, N17]": united < spurs,
        "1 | team['Spurs, N17']-1|team[ Man [U] ]>0.2": spurs - united > 0.2,
        "exp(area[B]) > 1.8 and not x < 0.5": (np.exp(b) > 1.8) & (x >= 0.5),
        "0.48 < x < area[B]": (x > 0.48) & (x < b),
        "`area[B]` - area[A] > `x`": b > x,
        "abs(x - 0.5) < 0.02": abs(x - 0.5) < 0.02,
    }
    assert gaussian.hypotheses(cases)["probability"].tolist() == [holds.mean() for holds in cases.values()]
    ratio = gaussian.hypothesis("area[B] / x", prob=0.8)
    assert np.isnan(ratio.probability)
    assert (ratio.mean, ratio.upper) == pytest.approx(((b / x).mean(), np.quantile(b / x, 0.9)))
    assert gaussian.hypothesis("area[B] > x").estimate == pytest.approx((b - x).mean())


def test_every_printed_name_can_be_used_in_a_hypothesis(rows):
    frame = rows.assign(
        **{"my col": np.sin(9 * rows["z"]), "sigma": rows["x"] ** 3, "log": np.cos(9 * rows["x"])}
    )
    formula = (
        "y ~ x * area + `my col` + sigma + log + log(count + 1) + bs(z, df=4) + I(x > 2) + (area + x|team)"
    )
    prior = sample_prior(bf.model(formula, frame, correlate="team").resolved, 5, 1)
    for parameter in prior.model.reported:
        for label, draws in zip(
            parameter.labels, prior.samples[parameter.name].reshape(5, -1).T, strict=True
        ):
            np.testing.assert_array_equal(hypothesis(prior, f"2*{label}").draws, 2 * draws)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1|team[Liverpol] > 0", "Did you mean 'Liverpool'"),
        ("aera[B] > 0", "Did you mean 'area'"),
        ("area > 0", r"Name one level of area: area\[A\]"),
        ("x == 0", "exact equality"),
        ("x = 0", "exact equality"),
        ("1 > 0", "names no parameter"),
        ("log(-x) > 0", "not finite in 4,000"),
        ("x and sigma", "needs comparisons"),
        ("open(x) > 0", "Unknown function"),
        ("x >", "ends too soon"),
        (3, "valid string"),
    ],
)
def test_bad_hypotheses_are_explained(gaussian, text, message):
    with pytest.raises(bf.BayesformError, match=message):
        gaussian.hypothesis(text)


PIECES = [
    "x", "sigma", "area[B]", "area", "1|team[Leeds]", "1|team_sigma", "1|team[Man [U]]",
    "exp(", "I(", "maximum(",
    "0", "1e308", "2.5", "True", "None", "'a'", " and ", " or ", "not ", " in ", "**", "==", ">=",
    *"+-*/<>()[]{},`'|&~:=^ ",
]  # fmt: skip
TERMS = st.recursive(
    st.sampled_from(["x", "area[B]", "0", "1e308", "True", "None", "'a'", "[x]", "`q`", "x[1]"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from([*"+-*/<>|&:~", "**", "or", "in"]), inner),
        st.builds("{}({})".format, st.sampled_from(["log", "exp", "I", "not ", "-", "maximum"]), inner),
    ),
)


@settings(max_examples=1200)
@given(st.one_of(st.lists(st.sampled_from(PIECES), max_size=9).map("".join), TERMS, st.text(max_size=20)))
def test_any_text_is_evaluated_or_rejected(gaussian, text):
    with suppress(bf.BayesformError):
        answer = gaussian.hypothesis(text)
        assert np.isfinite(answer.draws).all()
        assert np.isnan(answer.probability) or 0 <= answer.probability <= 1
        assert repr(answer)


def test_a_conditional_effect_is_the_prediction_for_a_typical_row(poisson, rows):
    table = poisson.effects("area")
    typical = pd.DataFrame({"area": list("ABC"), "x": rows["x"].mean()})
    assert table["area"].tolist() == list("ABC")
    np.testing.assert_allclose(table.drop(columns="area"), poisson.predict(typical, groups=False))
    assert poisson.effects(["x", "area"], points=5).shape == (15, 6)
    assert poisson.effects("team")["mean"].nunique() == 8


def test_an_average_effect_averages_the_draws_and_not_the_bounds(poisson, rows):
    def average(area):
        return poisson.predict_draws(rows.assign(area=area)).mean("__obs__").values.ravel()

    table = poisson.effects("area", average=True).set_index("area")
    np.testing.assert_allclose(table.loc["B", ["lower", "upper"]], np.quantile(average("B"), [0.025, 0.975]))
    change = poisson.contrasts("area", average=True).set_index("contrast").loc["C - A"]
    assert change["sd"] == pytest.approx((average("C") - average("A")).std(ddof=1))
    assert change["p_increase"] == (average("C") > average("A")).mean()


def test_ratios_and_slopes_match_the_algebra_of_a_log_link(poisson):
    beta = poisson.posterior.samples["x"]
    assert poisson.contrasts("x", scale="ratio", average=True)["mean"].item() == pytest.approx(
        np.exp(beta).mean()
    )
    assert poisson.contrasts("x", [1, 3], kind="link")["mean"].item() == pytest.approx(2 * beta.mean())
    assert poisson.contrasts("area", pairs=True)["contrast"].tolist() == ["B - A", "C - A", "C - B"]
    means = poisson.predict_draws().mean("__obs__").values.ravel()
    assert poisson.slopes("x", average=True)["mean"].item() == pytest.approx((beta * means).mean())


def test_slopes_go_through_transforms_up_to_the_ends_of_the_range(rows, build_fixed_posterior):
    model = bf.model("y ~ 0 + I(z ** 2) + z:area", rows)
    table = slopes(
        build_fixed_posterior(model, {"I(z ** 2)": 3, "z:area": [1, 2, 3]}, 4), "z", by="z", at={"area": "B"}
    )
    np.testing.assert_allclose(table["mean"], 6 * table["z"] + 2, rtol=1e-5)


def test_effects_give_a_row_for_each_category(rows, build_fixed_posterior):
    table = effects(
        build_fixed_posterior(bf.model("area ~ x", rows, family="categorical"), {"x": [1, -1]}, 4),
        at={"x": [0, 9]},
    )
    assert table["area"].tolist() == list("ABCABC")
    assert table["mean"][4] > 0.99
    np.testing.assert_allclose(table.groupby("x")["mean"].sum(), 1)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.effects("aera"), "Did you mean 'area'"),
        (lambda fit: fit.effects(at={"team": "Liverpol"}), "Did you mean 'Liverpool'"),
        (lambda fit: fit.effects(at={"x": "high"}), "holds text"),
        (lambda fit: fit.effects("x", averag=True), "Did you mean 'average'"),
        (lambda fit: fit.slopes("area"), "Use contrasts"),
        (lambda fit: fit.contrasts("area", ["A"]), "two or more"),
        (lambda fit: fit.ranking("x"), "no levels to rank"),
        (lambda fit: fit.pairwise("team", ["Leds"]), "Did you mean 'Leeds'"),
    ],
)
def test_bad_requests_are_explained(poisson, ask, message):
    with pytest.raises(bf.BayesformError, match=message):
        ask(poisson)


def test_rankings_match_scipy(gaussian):
    table, teams = gaussian.ranking("team"), gaussian.model.resolved.parameters["1|team"].axes[0].labels
    ranks = pd.DataFrame(stats.rankdata(-gaussian.posterior.samples["1|team"], axis=1), columns=teams)[
        table.index
    ]
    assert table["mean"].is_monotonic_decreasing
    np.testing.assert_array_equal(table["p_first"], (ranks == 1).mean())
    np.testing.assert_array_equal(table["rank_upper"], ranks.quantile(0.975, interpolation="lower"))
    assert gaussian.ranking("1|team", ascending=True).index.equals(table.index[::-1])
    above = gaussian.pairwise("team")
    assert above.loc["Leeds", "Liverpool"] == (ranks["Leeds"] < ranks["Liverpool"]).mean()


def test_rankings_cover_base_levels_steps_and_categories(rows, build_fixed_posterior):
    model = bf.model(
        "y ~ S(area) + mo(grade) + C(half)", rows.assign(grade=rows["count"] % 3, half=rows.index % 2)
    )
    values = {"S(area)": [1, -3], "mo(grade)": 2, "mo(grade)_simplex": [0.25, 0.75], "C(half)": -1}
    posterior = build_fixed_posterior(model, values, 4)
    assert ranking(posterior, "area")["mean"].to_dict() == {"C": 2, "A": 1, "B": -3}
    assert ranking(posterior, "mo(grade)")["mean"].to_dict() == {"2": 4, "1": 1, "0": 0}
    assert ranking(posterior, "half")["rank"].to_dict() == {"0": 1, "1": 2}
    several = build_fixed_posterior(
        bf.model("area ~ (1|team)", rows, family="categorical"), {"1|team": [[0] * 8, range(8)]}, 4
    )
    assert ranking(several, "team", within="C").index[0] == "Wolves"
