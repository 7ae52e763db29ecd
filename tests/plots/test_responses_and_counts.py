"""Plots and checks of several responses, and of a frequency table."""

import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from bayesform.plots.catalog import build_plot


@pytest.fixture(scope="module")
def joint():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.normal(size=80), "week": rng.choice([0, 1, 2, 8], 80)})
    data = data.assign(u=data.x + rng.normal(size=80), v=rng.poisson(np.exp(0.1 * data.week)))
    return bf.fit(["u ~ x + week", "v ~ week"], data, family={"u": "gaussian", "v": "poisson"}, seed=1)


@pytest.mark.parametrize("name", ["effects", "predictive_check", "prior_predictive", "residuals"])
def test_each_response_has_the_panels_that_it_has_alone(joint, name):
    expected = [
        (response, panel.y_limits)
        for response in "uv"
        for panel in build_plot(joint._context, name, response=response).panels
    ]
    assert [(p.title[0], p.y_limits) for p in build_plot(joint._context, name).panels] == expected


def test_an_effect_is_given_for_the_responses_that_have_the_predictor(joint):
    table = joint.effects("x")
    np.testing.assert_array_equal(table, joint.effects("x", response="u"))
    assert "lacks a predictor: v" in repr(table).replace("\n", " ")
    with pytest.raises(bf.BayesformError, match="Unknown predictor 'z'"):
        joint.effects("z")


def test_a_number_with_few_values_keeps_its_spacing(joint):
    (panel,) = build_plot(joint._context, "effects", by="week", response="v").panels
    assert panel.marks[-1].x.tolist() == [0, 1, 2, 8]


def test_arviz_gets_the_mean_of_each_response(joint):
    means = joint.to_arviz().posterior["v_mean"].mean(["chain", "draw"])
    np.testing.assert_allclose(means, joint.predict(response="v")["mean"])


def test_a_frequency_table_is_checked_as_its_observations():
    table = pd.DataFrame({"dose": [0, 0, 1, 1, 2, 2], "y": [0, 1] * 3, "n": [300, 100, 100, 300, 300, 100]})
    fit = bf.fit("y | weights(n) ~ 1", table, family="bernoulli", seed=1)
    check = fit.predictive_check(by="dose").xs("share of events", level="statistic")
    assert check["verdict"].tolist() == ["model too high", "model too low", "model too high"]
    # The variance of the mean of 400 new observations, plus that of a probability estimated from 1,200.
    expected_width = 2 * 1.96 * np.sqrt(5 / 12 * 7 / 12 * (1 / 400 + 1 / 1200))
    np.testing.assert_allclose(check["upper"] - check["lower"], expected_width, rtol=0.15)
    band = build_plot(fit._context, "predictive_check").panels[0].marks[0]
    assert np.ptp(band.x) < 0.1
    assert len(build_plot(fit._context, "residuals", against="dose").panels[0].marks[-1].x) == 1200
