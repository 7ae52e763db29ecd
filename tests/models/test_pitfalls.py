"""Inputs on which Bambi 0.21 is silently wrong, each with its right answer.

The likelihood's pitfalls are in test_responses.py, and the response's mean in test_families.py.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesform as bf
from bayesform.prediction.api import compute_prediction_draws
from tests.models.support import ENGINES, build_table, predict_at, sample_point

FRAME = build_table(200)
on_both_engines = pytest.mark.parametrize("engine", ENGINES)


def fit_converged(formula, frame, engine="native", **settings):
    fitted = bf.fit(formula, frame, engine=engine, seed=1, **settings)
    assert fitted.converged and not fitted.verdict.divergences
    return fitted


@pytest.mark.parametrize(
    ("formula", "place", "message"),
    [("y ~ x + 1|g", "|", r"\(1\|g\)"), ("y ~ x z", "z", "operator"), ("y ~ x ) + z", ")", "Unexpected")],
)
def test_the_whole_formula_is_read(formula, place, message):
    with pytest.raises(bf.BayesformError, match=message) as error:
        bf.model(formula, FRAME)
    *_, shown, caret = str(error.value).splitlines()
    assert shown[caret.index("^")] == place


def test_a_formula_is_not_code(tmp_path):
    with pytest.raises(bf.BayesformError, match="Unknown function"):
        bf.model(f"y ~ np.savetxt('{tmp_path / 'out'}', x)", FRAME)
    assert not list(tmp_path.iterdir())
    log = np.square
    for functions, expected in [(None, np.log(FRAME.w)), ({"log": log}, FRAME.w**2)]:
        model = bf.model("y ~ 0 + log(w)", FRAME, functions=functions)
        np.testing.assert_allclose(
            model.to_bambi().parameters["mu"].design.common.design_matrix[:, 0], expected
        )


@on_both_engines
def test_a_group_priors_mean_is_used(engine):
    priors = {"1|g": "Normal(5, HalfNormal(0.1))", "sigma": 1000}
    fitted = bf.fit("y ~ 0 + (1|g)", FRAME, priors=priors, engine=engine, seed=1)
    assert fitted.posterior.samples["1|g"].mean() == pytest.approx(5, abs=0.02)


def test_a_misspelt_prior_key_is_an_error():
    with pytest.raises(bf.BayesformError, match="Did you mean 'age'"):
        bf.model("y ~ age", FRAME.assign(age=FRAME.x), priors={"agee": "Normal(0, 1)"})


@on_both_engines
@pytest.mark.parametrize("family", ["gamma", "wald"])
def test_costs_fit_by_default_in_any_units(family, engine):
    costs = np.random.default_rng(0).gamma(4, 325, 20)
    dollars = fit_converged("cost ~ 1", pd.DataFrame({"cost": costs}), engine, family=family).predict()[
        "mean"
    ][0]
    thousands = fit_converged("cost ~ 1", pd.DataFrame({"cost": costs / 1000}), family=family).predict()[
        "mean"
    ][0]
    assert dollars == pytest.approx(1000 * thousands, rel=0.015)
    assert dollars == pytest.approx(costs.mean(), rel=0.06)


@on_both_engines
def test_two_offsets_add_and_their_units_do_not_matter(engine):
    frame = FRAME[:60].assign(
        claims=np.random.default_rng(0).poisson(0.3 * FRAME.w[:60] * np.exp(FRAME.x[:60]))
    )
    seconds, formula = frame.assign(w=frame.w * 31_557_600), "claims ~ offset(log(w)) + offset(x)"
    exposure = frame.w * np.exp(frame.x)
    for fitted in (
        fit_converged(formula, frame, family="poisson"),
        fit_converged(formula, seconds, engine, family="poisson"),
    ):
        np.testing.assert_allclose(
            fitted.predict()["mean"] / exposure, frame.claims.sum() / exposure.sum(), rtol=0.01
        )


@on_both_engines
def test_bases_fit_a_yes_or_no_response_and_yes_is_the_event(engine):
    chance = special.expit(FRAME.x - 2)
    frame = FRAME.assign(r=np.where(np.random.default_rng(0).random(200) < chance, "yes", "no"))
    fitted = fit_converged("r ~ bs(x, df=4) + poly(z, 2)", frame, engine, family="bernoulli")
    assert fitted.predict()["mean"].mean() == pytest.approx((frame.r == "yes").mean(), abs=0.01)
    assert "probability that r is 'yes'" in repr(fitted)


@pytest.mark.parametrize(("event", "other"), [("Y", "N"), ("win", "loss"), ("Yes", "No"), ("TRUE", "FALSE")])
def test_the_event_is_the_expected_one(event, other):
    model = bf.model("r ~ x", FRAME.assign(r=np.where(FRAME.y > 3, event, other)), family="bernoulli")
    assert np.array_equal(model.resolved.training_data.response_data.y, FRAME.y > 3)


@pytest.mark.parametrize(
    ("response", "message"), [("r", r"cat, dog.*r\['dog'\]"), ("h", "p, q, r, s"), ("f['Yes']", "no, yes")]
)
def test_an_unclear_event_is_an_error_that_lists_the_levels(response, message):
    with pytest.raises(bf.BayesformError, match=message):
        bf.model(f"{response} ~ x", FRAME.assign(r=["cat", "dog"] * 100), family="bernoulli")


@on_both_engines
def test_columns_match_coefficients_and_any_name_works(engine):
    means = FRAME.h.map({"p": 1, "q": 6, "r": 11, "s": 16})
    odd = {"x_offset": FRAME.x, "sigma": FRAME.z, "mu": FRAME.f, "a, b/c": FRAME.g, "draw": FRAME.k}
    frame = FRAME.assign(y=means + np.random.default_rng(0).normal(0, 0.1, 200), **odd)
    fitted = fit_converged(
        "y ~ 0 + h + 1 + x_offset + sigma + mu + `a, b/c` + draw + poly(w, 2)", frame, engine
    )
    np.testing.assert_allclose(fitted.predict()["mean"], means, atol=0.1)
    assert {"x_offset", "`sigma`", "sigma", "a, b/c[b]", "poly(w, 2)[1]"} <= set(fitted.summary().index)
    assert len(fitted.idata.posterior.data_vars) == 9


@on_both_engines
def test_all_formulas_share_one_set_of_rows(engine):
    frame = FRAME.assign(y=FRAME.x + np.random.default_rng(0).normal(0, 0.2, 200))
    frame.loc[:9, "x"], frame.loc[190:, "z"] = np.nan, np.nan
    with pytest.warns(bf.BayesformWarning, match="20 rows"):
        fitted = fit_converged(["y ~ x", "sigma ~ z"], frame, engine, missing="drop")
    assert fitted.summary().loc["x", "mean"] == pytest.approx(1, abs=0.05)


def test_new_levels():
    teams = FRAME.h.map({"p": "Liverpool", "q": "Everton", "r": "Burnley", "s": "D"})
    fitted = fit_converged("y ~ 0 + (1|team)", FRAME.assign(team=teams), priors={"1|team": "Normal(0, 2)"})
    unseen = pd.DataFrame({"team": ["Leeds", "Fulham", "Leeds"]})
    first, second, again = compute_prediction_draws(fitted.posterior, unseen, new_levels="sample")[1]
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.1 and np.array_equal(first, again)
    assert stats.kstest(first, stats.norm(0, 2).cdf).pvalue > 1e-3
    padded = fitted.predict(pd.DataFrame({"team": ["D ", "D"]}), new_levels="sample")
    assert padded["mean"][0] == padded["mean"][1]
    with pytest.raises(bf.BayesformError, match="Liverpool"):
        fitted.predict(pd.DataFrame({"team": ["Liverpol"]}), new_levels="sample")
    # The failure above must leave no state behind.
    with pytest.raises(bf.BayesformError, match="Leeds"):
        fit_converged("y ~ (1|team)", FRAME.assign(team=teams)).predict(unseen)


def test_the_exported_graph_gives_the_fitted_log_likelihood():
    import pymc as pm

    frame = FRAME.assign(x=FRAME.x + 50)
    fitted = fit_converged("y ~ x", frame)
    tree = fitted.idata.isel(draw=slice(3))
    actual = pm.compute_log_likelihood(
        tree, model=fitted.model.to_pymc(), progressbar=False, extend_inferencedata=False,
        compile_kwargs={"mode": "FAST_COMPILE"},
    )  # fmt: skip
    intercept, slope, sigma = (tree.posterior[name].values[..., None] for name in ("Intercept", "x", "sigma"))
    np.testing.assert_allclose(
        actual["y"], stats.norm(intercept + slope * frame.x.values, sigma).logpdf(frame.y)
    )


def test_a_hurdles_mean_is_the_responses():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"cost": rng.gamma(4, 500, 2000) * (rng.random(2000) < 0.1)})
    assert fit_converged("cost ~ 1", frame, family="hurdle_gamma").predict()["mean"][0] == pytest.approx(
        frame.cost.mean(), rel=0.02
    )


def test_an_average_effect_averages_the_draws_not_the_bounds():
    from bayesform.outputs.general.effects import effects

    fitted = fit_converged("f ~ g + x + z", FRAME[:60], family="bernoulli")
    averages = compute_prediction_draws(fitted.posterior, FRAME[:60].assign(g="b"))[1].mean(axis=0)
    row = effects(fitted.posterior, "g", average=True, prob=0.9).set_index("g").loc["b"]
    np.testing.assert_allclose([row["lower"], row["upper"]], np.quantile(averages, [0.05, 0.95]), rtol=1e-3)


def test_a_saved_fit_carries_its_levels_and_transforms(tmp_path):
    fitted, new = fit_converged("y ~ scale(x) + g + bs(z, df=4)", FRAME), FRAME.query("g == 'c' and x > 2")
    fitted.save(tmp_path / "whole.fit", include_data=False)
    pd.testing.assert_frame_equal(
        bf.load(tmp_path / "whole.fit").predict(new), fitted.predict().loc[new.index]
    )


def test_bambi_itself_predicts_what_we_do():
    from bayesform.models.idata import build_parameter_dataset

    model = bf.model("y ~ 0 + g + 1 + offset(z) + offset(w) + bs(x, df=4) + (1|h)", FRAME)
    values, bambi = sample_point(model), model.to_bambi()
    bambi.build()
    import xarray as xr

    posterior = build_parameter_dataset(
        model.resolved, {name: value[None, None] for name, value in values.items()}
    )
    tree = xr.DataTree.from_dict({"posterior": posterior})
    actual = bambi.predict(tree, data=FRAME[:3], inplace=False).posterior["mu"]
    np.testing.assert_allclose(actual[0, 0], predict_at(model, values)[:3])
