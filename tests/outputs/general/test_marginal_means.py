"""Reference figures are from R's emmeans, on lm(y ~ a*b + c + x) and glm(k ~ a*b + c + x, poisson)."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import bayesform as bf
from bayesform.outputs.general.marginal_means import compute_marginal_means
from tests.outputs.support import build_posterior, compute_tables

GLM_COEFFICIENTS = {
    "Intercept": 1.227302298, "a": [0.335954175, 0.584674527], "b": -0.269235571,
    "c": [0.098945314, 0.165244105], "x": 0.205794628, "a:b": [-0.085096097, -0.150630731],
}  # fmt: skip


@pytest.fixture(scope="module")
def unbalanced():
    i = np.arange(90)
    a, is_u, c, x = (
        (i * i + i // 7) % 3,
        i * 7 % 10 < 3,
        np.array([0, 1, 1, 2, 2, 2, 2])[i % 7],
        i * 37 % 23 / 10,
    )
    y = 1 + (a + 1) * (1 + is_u) + 0.5 * (c + 1) + x + np.sin(i)
    factors = {"a": np.array(list("ABC"))[a], "b": np.where(is_u, "u", "v"), "c": np.array(list("pqr"))[c]}
    return pd.DataFrame(factors | {"x": x, "y": y, "k": np.floor(y), "dose": c})


def build_least_squares(frame, formula="y ~ a*b + c + x", **keys):
    a, b, c = (pd.get_dummies(frame[name], drop_first=True).to_numpy(float) for name in "abc")
    design = np.column_stack([np.ones(len(frame)), a, b, c, frame["x"], a * b])
    values = np.split(np.linalg.lstsq(design, frame["y"])[0], [1, 3, 4, 6, 7])
    names = ["Intercept", "a", "b", "C(dose)" if "dose" in formula else "c", "x", "a:b"]
    return build_posterior(
        bf.model(formula, frame, **keys), dict(zip(names, map(np.squeeze, values), strict=True))
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [4.6875111, 6.0994219, 7.6540661]),
        ({"weights": "proportional"}, [4.6227406, 5.8867061, 7.2258048]),
        ({"weights": "outer"}, [4.6227406, 5.8867061, 7.2258048]),
        ({"weights": "cells"}, [4.6154863, 5.8331147, 7.2901641]),
        (
            {"within": "b", "weights": {"c": {"p": 5, "q": 3, "r": 2}}},
            [5.1187788, 4.0344195, 6.9005528, 5.0764671, 8.9940609, 6.0922474],
        ),
        ({"at": {"x": 2}}, [5.5959126, 7.0078234, 8.5624677]),
        ({"contrast": "pairwise"}, [1.4119108, 2.966555, 1.5546442]),
        ({"contrast": "reference"}, [1.4119108, 2.966555]),
        ({"contrast": "consecutive", "within": "b"}, [1.781774, 1.0420476, 2.0935081, 1.0157803]),
        ({"by": ["a", "b"], "contrast": "interaction"}, [-0.7397264, -1.8174542, -1.0777278]),
        ({"contrast": {"z": [1, -0.5, -0.5], "w": {"B": 1, "A": -1}}}, [-2.1892329, 1.4119108]),
    ],
)
def test_linear_model_matches_emmeans(unbalanced, options, expected):
    table = compute_marginal_means(build_least_squares(unbalanced), **{"by": "a"} | options)
    np.testing.assert_allclose(table["mean"], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"kind": "link"}, [1.4059784, 1.6993846, 1.9153376]),
        ({}, [4.0795163, 5.4705796, 6.7892305]),
        ({"average_on": "response"}, [4.1259802, 5.5694063, 6.9553074]),
        ({"contrast": "pairwise", "scale": "ratio"}, [1.3409873, 1.6642244, 1.2410441]),
    ],
)
def test_poisson_model_matches_emmeans(unbalanced, options, expected):
    posterior = build_posterior(bf.model("k ~ a*b + c + x", unbalanced, family="poisson"), GLM_COEFFICIENTS)
    np.testing.assert_allclose(compute_marginal_means(posterior, "a", **options)["mean"], expected, atol=1e-6)


def test_a_numeric_factor_is_averaged_over_and_the_key_labels_contrasts(unbalanced):
    keys = {"marginal_means": ["a", {"by": "a", "within": "b", "contrast": "reference"}]}
    tables = compute_tables(build_least_squares(unbalanced, "y ~ a*b + C(dose) + x", **keys))
    np.testing.assert_allclose(tables["marginal means of a"]["mean"], [4.6875111, 6.0994219, 7.6540661])
    labels = tables["marginal contrasts of a"][["contrast", "b"]].to_numpy().tolist()
    assert labels == [["B - A", "u"], ["B - A", "v"], ["C - A", "u"], ["C - A", "v"]]


def test_group_effects_are_held_averaged_or_integrated(rows):
    model = bf.model("hit ~ area + (1|team)", rows.assign(hit=rows["y"] > 1), family="bernoulli")
    effects = np.linspace(-2, 1, 8)
    posterior = build_posterior(model, {"Intercept": 1, "1|team": effects, "1|team_sigma": 1.5})
    integral = integrate.quad(lambda u: special.expit(1 + u) * stats.norm.pdf(u, 0, 1.5), -20, 20)[0]
    expected = {"mean": special.expit(1), "fitted": special.expit(1 + effects).mean(), "population": integral}
    for choice, value in expected.items():
        table = compute_marginal_means(posterior, "area", group_effects=choice)
        np.testing.assert_allclose(table["mean"], value, rtol=1e-5)


@pytest.mark.parametrize(("extra", "tolerance"), [("", 1e-6), (" + (1|area) + (1|h) + (1|j)", 1e-2)])
def test_integration_over_correlated_slopes_gives_the_lognormal_mean(rows, extra, tolerance):
    frame = rows.assign(h=rows.index % 5, j=rows.index % 7)
    model = bf.model(f"count ~ 1 + (1 + x|team){extra}", frame, family="poisson", correlate=["team"])
    scales = {"1|team_sigma": 0.6, "x|team_sigma": 0.3, "team_corr": -0.5}
    scales |= {f"1|{name}_sigma": 0.2 for name in ("area", "h", "j")}
    table = compute_marginal_means(
        build_posterior(model, scales), at={"x": [0, 3]}, group_effects="population"
    )
    x = np.array([0, 3])
    variance = 0.36 + 0.09 * x**2 - 0.18 * x + 0.12 * bool(extra)
    np.testing.assert_allclose(table["mean"], np.exp(variance / 2), rtol=tolerance)


def test_draws_are_the_linear_combination_of_the_coefficients(gaussian):
    draws = gaussian.compute_marginal_means("area", contrast="reference", return_draws=True)
    np.testing.assert_allclose(draws.loc["B - A"], gaussian.posterior.samples["area"][:, 0], atol=1e-10)


def test_an_ordinal_response_has_probabilities_and_an_expected_score(rows):
    model = bf.model("grade ~ area", rows.assign(grade=np.resize([0, 2, 10], len(rows))), family="cumulative")
    posterior = build_posterior(model, {"threshold": [-1, 1], "area": [1, 2]})
    probabilities = np.diff(special.expit(np.array([-np.inf, -1, 1, np.inf]) - np.arange(3)[:, None]))
    np.testing.assert_allclose(compute_marginal_means(posterior, "area")["mean"], probabilities.ravel())
    scores = compute_marginal_means(posterior, "area", kind="score")["mean"]
    np.testing.assert_allclose(scores, probabilities @ [0, 2, 10])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": {"c": {"p": 1}}}, "lacks these levels of c: q, r"),
        ({"weights": {"a": {"A": 1}}}, "factor to average over"),
        ({"contrast": {"z": [1, -1]}}, "2 coefficients for 3 means"),
        ({"contrast": {"z": {"D": 1}}}, "level in the contrast"),
        ({"contrast": "interaction"}, "two or more columns"),
        ({"contrast": "pairwise", "scale": "odds_ratio"}, "between 0 and 1"),
        ({"scale": "ratio"}, "is for contrasts"),
    ],
)
def test_bad_options_name_their_cause(unbalanced, options, message):
    with pytest.raises(bf.BayesformError, match=message):
        compute_marginal_means(build_least_squares(unbalanced), "a", **options)
