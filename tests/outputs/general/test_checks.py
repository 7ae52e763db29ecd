import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesform as bf
from bayesform.models.holdout import split_holdout
from bayesform.outputs.general import kfold
from bayesform.outputs.general.checks import predictive_check
from bayesform.outputs.general.predictions import log_likelihood
from bayesform.outputs.general.scores import score
from bayesform.spec.registry import build_request


@pytest.fixture(scope="module")
def plain(rows):
    return bf.fit("y ~ x", rows, seed=1)


@pytest.fixture(scope="module")
def durations():
    y = np.random.default_rng(2).normal(1, 2, 600)
    return pd.DataFrame(
        {"y": np.minimum(y, 2), "status": np.where(y > 2, "right", "none"), "w": np.arange(600) % 3}
    )


def test_the_log_likelihood_has_weights_censoring_and_truncation(durations, build_fixed_posterior):
    model = bf.model("weighted(censored(truncated(y, lb=-9), status), w) ~ 1", durations)
    actual = log_likelihood(build_fixed_posterior(model, {"Intercept": -7, "sigma": 3}, 2))[0, 0]
    distribution = stats.truncnorm(-2 / 3, np.inf, -7, 3)
    expected = np.where(
        durations["status"] == "right", distribution.logsf(2), distribution.logpdf(durations["y"])
    )
    np.testing.assert_allclose(actual, durations["w"] * expected)


def test_a_predictive_check_passes_the_true_model_and_catches_a_wrong_one(gaussian, rows):
    table = gaussian.predictive_check()
    assert (table["verdict"] == "ok").all()
    assert table["observed"][["mean", "sd", "maximum"]].tolist() == pytest.approx(
        [rows["y"].mean(), rows["y"].std(ddof=0), rows["y"].max()]
    )
    too_simple = bf.fit("count ~ 1", rows, family="poisson", seed=1)
    assert set(too_simple.predictive_check()["verdict"][["dispersion", "share of zeros"]]) == {
        "model too low"
    }
    by_team = too_simple.predictive_check("team").xs("mean", level="statistic")
    np.testing.assert_allclose(by_team["observed"], rows.groupby("team")["count"].mean())
    assert by_team["verdict"]["Arsenal"] == "model too high"


def test_censored_and_truncated_data_are_checked_like_for_like(durations, build_fixed_posterior):
    cut = durations[durations["status"] == "none"]
    for model in (bf.model("censored(y, status) ~ 1", durations), bf.model("truncated(y, ub=2) ~ 1", cut)):
        assert (
            predictive_check(build_fixed_posterior(model, {"Intercept": 1, "sigma": 2}, 300))["verdict"]
            == "ok"
        ).all()
        assert (
            predictive_check(build_fixed_posterior(model, {"Intercept": 2, "sigma": 2}, 300))["verdict"][
                "mean"
            ]
            != "ok"
        )


def test_loo_is_arviz_s(poisson):
    from arviz_stats import loo

    actual, reference = poisson.loo(), loo(poisson.to_arviz(), pointwise=True, reff=1.0)
    np.testing.assert_allclose(actual.pointwise["elpd"], reference.elpd_i, rtol=1e-9)
    np.testing.assert_allclose(actual.pointwise["pareto_k"], reference.pareto_k, atol=1e-7)
    assert (actual.elpd, actual.se, actual.p_loo) == pytest.approx(
        (reference.elpd, reference.se, reference.p)
    )


def test_loo_is_the_exact_answer_for_a_normal_mean_and_ignores_weightless_rows(durations):
    frame = durations.head(30).assign(w=[0] + [1] * 29)
    fit = bf.fit("weighted(y, w) ~ 1", frame, priors={"Intercept": "Flat", "sigma": 2}, seed=1)
    y = frame["y"].to_numpy()[1:]
    exact = stats.norm.logpdf(y, (y.sum() - y) / 28, 2 * np.sqrt(1 + 1 / 28))
    np.testing.assert_allclose(fit.loo().pointwise["elpd"], [0, *exact], atol=0.03)


def test_an_outlier_is_named_and_explained(rows):
    fit = bf.fit("y ~ x", rows.head(30).assign(y=lambda f: f["y"].mask(f.index == 4, 40)), seed=1)
    with pytest.warns(bf.BayesformWarning, match="heavier tails.*Pareto k is above 0.70 in row 4"):
        fit.loo()


def test_kfold_agrees_with_loo_and_new_groups_are_harder(gaussian):
    by_row, by_team = gaussian.kfold(6, cores=1), gaussian.kfold(4, by="team", cores=1)
    assert by_row.elpd == pytest.approx(gaussian.loo().elpd, abs=6)
    assert np.corrcoef(by_row.pointwise["elpd"], gaussian.loo().pointwise["elpd"])[0, 1] > 0.97
    assert by_team.elpd < by_row.elpd - 50
    assert by_team.pointwise["fold"].groupby(gaussian.model.resolved.frame["team"]).nunique().max() == 1


def test_a_fold_learns_from_its_training_rows_alone(rows):
    model = bf.model("y ~ scale(x)", rows)
    numbers = kfold.assign_folds([model.resolved], 3, None, 0)
    fold = kfold.check_folds(model.resolved, model.request, numbers)[0].resolve()
    alone = bf.model("y ~ scale(x)", rows[numbers != 0]).resolved
    assert (fold.transform_state, fold.parameters) == (alone.transform_state, alone.parameters)
    assert fold.transform_state != model.resolved.transform_state


def test_rare_levels_are_spread_over_folds_and_a_lone_one_is_rejected(rows):
    twice = bf.model("y ~ area", rows.assign(area=["Y", "Y", "Z", "Z", *rows["area"][4:]])).resolved
    for seed in range(20):
        numbers = kfold.assign_folds([twice], 2, None, seed)
        assert (numbers[0] != numbers[1]) and (numbers[2] != numbers[3])
    with pytest.raises(bf.BayesformError, match="cannot be left out.*'Z'"):
        bf.fit("y ~ area", rows.assign(area=["Z", *rows["area"][1:]]), seed=1).kfold(3)


def test_matches_stay_whole():
    model = bf.model("premier_league", simulated=True, holdout=0.3).resolved
    assert (model.frame.groupby(level=0).size() == 2).all()
    numbers = kfold.assign_folds([model], 5, None, 0)
    np.testing.assert_array_equal(numbers[::2], numbers[1::2])


@pytest.mark.parametrize(
    ("holdout", "is_held"),
    [
        ("z > 2.5 and area != 'A'", lambda f: (f["z"] > 2.5) & (f["area"] != "A")),
        ({"last": 50}, lambda f: f.index >= 190),
        ({"last": 50, "order": "z"}, lambda f: f["z"].rank(ascending=False) <= 50),
        ({"last": 2, "by": "team"}, lambda f: f["team"].isin(["Wolves", "Everton"])),
    ],
)
@pytest.mark.parametrize("suffix", ["", ".csv", ".parquet"])
def test_held_out_rows_leave_no_trace_in_the_model(rows, holdout, is_held, suffix, tmp_path):
    data = tmp_path / f"rows{suffix}" if suffix else rows
    if suffix:
        (rows.to_csv if suffix == ".csv" else rows.to_parquet)(data, index=False)
    actual = bf.model("y ~ scale(x)", data, holdout=holdout).resolved
    alone = bf.model("y ~ scale(x)", rows[~is_held(rows)]).resolved
    np.testing.assert_allclose(
        actual.training_data.blocks["scale(x)"].weights, alone.training_data.blocks["scale(x)"].weights
    )
    assert actual.parameters["Intercept"].priors[0].args == pytest.approx(
        alone.parameters["Intercept"].priors[0].args
    )


def test_a_fraction_is_the_same_for_rival_models(rows):
    first, second = (
        split_holdout(build_request(f, rows, {"holdout": 0.25, "seed": s}))
        for f, s in [("y~x", 1), ("y~z", 2)]
    )
    assert len(first[1]) == 60
    assert first[1].index.equals(second[1].index)
    assert first[0].rows.index.union(first[1].index).equals(rows.index)


def test_a_file_is_scored_and_rows_that_it_repeats_are_not_fitted(rows, tmp_path):
    rows.tail(40).to_csv(tmp_path / "test.csv", index=False)
    for training in (rows.head(200), rows):
        fit = bf.fit("y ~ x", training, holdout=str(tmp_path / "test.csv"), seed=1)
        assert fit.model.resolved.row_count == 200
    pd.testing.assert_frame_equal(fit.score(), fit.score(rows.tail(40)))


@pytest.mark.parametrize(
    ("holdout", "message"),
    [
        ("z > 99", "In `holdout`.*none of the 240"),
        ("zz > 2", "In `holdout`.*Did you mean 'z'"),
        ({"last": 240}, "leaves nothing to fit"),
        (250, "last: 250"),
        (1.5, "less than 1"),
        ({"last": 5, "fraction": 0.1}, "exactly one"),
        ({"last": 5, "order": "team"}, "has no order"),
        ("area == 'C'", "In `holdout`.*level of area 'C'"),
    ],
)
def test_a_bad_holdout_is_rejected_before_sampling(rows, holdout, message):
    with pytest.raises(bf.BayesformError, match=message):
        bf.model("y ~ area", rows, holdout=holdout)


def test_scores_match_their_definitions(rows, build_fixed_posterior):
    table = score(build_fixed_posterior(bf.model("y ~ 0 + x", rows), {"x": 0.5, "sigma": 0.6}), rows)["value"]
    error = rows["y"] - 0.5 * rows["x"]
    expected = [stats.norm.logpdf(error, 0, 0.6).mean(), np.sqrt((error**2).mean()), error.abs().mean()]
    assert table[["log_score", "rmse", "mae"]].tolist() == pytest.approx(expected)
    assert table["coverage"] == pytest.approx((error.abs() < 1.96 * 0.6).mean(), abs=0.02)


def test_the_log_score_averages_densities_over_draws(plain, rows):
    expected = special.logsumexp(plain.log_likelihood(rows.tail(9)), axis=(0, 1), b=1 / 4000).mean()
    assert plain.score(rows.tail(9))["value"]["log_score"] == pytest.approx(expected)


def test_the_published_premier_league_split(real_data):
    fit = bf.fit("premier_league", real_data("premier_league").iloc[1:], holdout={"last": 250}, seed=1)
    assert fit.model.resolved.row_count == 2 * 78
    assert fit.score()["value"][["rows", "rmse"]].tolist() == pytest.approx([500, 1.145], abs=0.005)


def test_changed_data_are_not_scored_as_held_out(rows, tmp_path):
    rows.to_csv(tmp_path / "rows.csv")
    fit = bf.fit("y ~ x", tmp_path / "rows.csv", holdout={"last": 40}, seed=1)
    rows[::-1].to_csv(tmp_path / "rows.csv")
    with pytest.raises(bf.BayesformError, match="no longer the rows"):
        fit.score()


def test_compare_is_arviz_s(plain, gaussian, rows):
    from arviz_stats import compare

    fits = {"small": plain, "large": gaussian, "other": bf.fit("y ~ (1|team)", rows, seed=1)}
    actual, reference = (
        bf.compare(fits),
        compare({name: fit.to_arviz() for name, fit in fits.items()}, round_to="none"),
    )
    assert actual.index.tolist() == reference.index.tolist()
    assert actual["verdict"].tolist() == ["best", "worse", "worse"]
    # ArviZ divides by n for the error of a difference, and by n - 1 elsewhere.
    np.testing.assert_allclose(
        actual[["elpd", "se_diff", "weight"]], reference[["elpd", "dse", "weight"]], rtol=0.003, atol=0.002
    )


def test_compare_lines_up_shuffled_rows(plain, rows):
    table = bf.compare([plain, bf.fit("y ~ x", rows.sample(frac=1, random_state=1), seed=2)])
    assert table["verdict"].tolist() == ["best", "too close to call"]
    assert table["se_diff"].max() < 0.2


@pytest.mark.parametrize(
    ("formula", "part", "message"),
    [
        ("y ~ x", lambda f: f.head(200), "different rows: 240 and 200"),
        ("z ~ x", lambda f: f, r"differ in their response \(y, z\)"),
        ("y ~ x", lambda f: f.assign(y=2 * f["y"]), "differ in their response"),
        ("weighted(y, z) ~ x", lambda f: f, "differ in their weights"),
        ("y ~ x", lambda f: f.assign(x=f["z"]).set_axis(f.index + 500), "different rows"),
    ],
)
def test_compare_rejects_other_rows_and_responses(plain, rows, formula, part, message):
    with pytest.raises(bf.BayesformError, match=message):
        bf.compare({"a": plain, "b": bf.fit(formula, part(rows), seed=1)})


def test_compare_by_folds_and_on_held_out_rows(rows):
    fits = {text: bf.fit(text, rows, holdout=0.25, seed=1, cores=1) for text in ("y ~ 1", "y ~ x + area")}
    held = bf.compare(fits, "holdout")
    assert held["elpd"]["y ~ 1"] == pytest.approx(60 * fits["y ~ 1"].score()["value"]["log_score"])
    assert bf.compare(fits, k=3).index[0] == held.index[0] == "y ~ x + area"


def test_sensitivity_tells_a_weak_prior_from_a_conflicting_and_a_deciding_one(plain, rows):
    assert (plain.sensitivity()["diagnosis"] == "ok").all()
    conflict = bf.fit("y ~ x", rows, priors={"x": "Normal(0, 0.05)"}, seed=1)
    assert conflict.sensitivity("x")["diagnosis"].item() == "prior and data disagree"
    assert conflict.sensitivity("x", priors="sigma")["diagnosis"].item() == "ok"
    idle = bf.fit("y ~ tiny", rows.assign(tiny=rows["z"] * 1e-6), priors={"tiny": "Normal(0, 1)"}, seed=1)
    assert idle.sensitivity()["diagnosis"]["tiny"] == "the prior decides"


def test_sensitivity_is_arviz_s(rows):
    import xarray as xr
    from arviz_stats import psense

    fit = bf.fit("y ~ 0 + x", rows, priors={"x": "Normal(0, 0.05)", "sigma": 1}, seed=1)
    tree = fit.to_arviz()
    tree["log_prior"] = xr.Dataset({"x": -0.5 * (tree.posterior["x"] / 0.05) ** 2})
    reference = [psense(tree, group=group)["x"].item() for group in ("prior", "likelihood")]
    assert fit.sensitivity().loc["x", ["prior", "likelihood"]].tolist() == pytest.approx(reference, rel=0.02)


def test_thinning_for_coverage_leaves_the_other_scores(gaussian, rows, monkeypatch):
    expected = gaussian.score(rows)["value"]
    monkeypatch.setattr("bayesform.outputs.general.scores.MAX_REPLICATES", 1)
    actual = gaussian.score(rows)["value"]
    np.testing.assert_allclose(actual[["log_score", "rmse", "mae"]], expected[["log_score", "rmse", "mae"]])
    assert actual["coverage"] == pytest.approx(expected["coverage"], abs=0.02)
