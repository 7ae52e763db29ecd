import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import bayesform as bf
from bayesform.distributions.families import FAMILIES
from bayesform.distributions.paired import PairedFamily
from bayesform.outputs.general.checks import predictive_check
from bayesform.outputs.general.effects import contrasts
from bayesform.outputs.general.predictions import predict, predict_draws
from bayesform.outputs.general.scores import score
from bayesform.outputs.summary import compute_estimates
from bayesform.prediction import api, linear, response
from bayesform.prediction.api import compute_prediction_draws, iterate_prediction_chunks
from bayesform.prediction.fuzzy_matching import LevelMatcher
from bayesform.prediction.prior import sample_prior

RESPONSES = {
    "real": "y", "angle": "angle", "positive": "z", "nonnegative": "count", "unit": "share", "count": "count",
    "binary": "won", "trials": "p(won, n)", "ordinal": "grade", "categorical": "area",
    "counts": "counts(won, n)",
}  # fmt: skip


@pytest.fixture(scope="module")
def wide(rows):
    return rows.assign(
        angle=np.sin(rows["y"]),
        share=rows["z"] / 4,
        won=(rows["y"] > 1).astype(int),
        n=5,
        grade=rows["count"] % 3,
    )


def test_the_table_summarizes_hand_computed_draws(poisson):
    new = pd.DataFrame({"x": [0.5, 3, 0.5], "area": ["C", "A", "C"], "team": "Leeds"}, index=["b", "a", "b"])
    s = poisson.idata.posterior.to_dataset().stack(sample=("chain", "draw"))
    base = s["Intercept"].values + s["1|team"].sel(team__factor_dim="Leeds").values
    in_c = base + 0.5 * s["x"].values + s["area"].sel(area_dim="C").values
    expected = np.exp([in_c, base + 3 * s["x"].values, in_c])
    table = poisson.predict(new, prob=0.9)
    assert table.index.equals(new.index)
    assert list(table) == ["mean", "sd", "lower", "upper"]
    summary = [expected.mean(1), expected.std(1, ddof=1), *np.quantile(expected, [0.05, 0.95], axis=1)]
    np.testing.assert_allclose(table.T, summary)
    draws = poisson.predict_draws(new, kind="link")
    assert draws.dims == ("chain", "draw", "__obs__")
    np.testing.assert_allclose(draws.values.reshape(-1, 3).T, np.log(expected))


@pytest.mark.parametrize("name", [name for name in FAMILIES if not isinstance(FAMILIES[name], PairedFamily)])
def test_every_family_predicts_the_mean_of_its_new_responses(name, wide, build_fixed_posterior):
    family = FAMILIES[name]
    model = bf.model(f"{RESPONSES[family.support]} ~ x + (1|team)", wide, family=name)
    posterior, new = build_fixed_posterior(model, {"x": 0.1}, 20_000), wide.head(2)
    mean, simulated = (predict(posterior, new, kind=kind) for kind in ("mean", "response"))
    if name == "vonmises":
        angles = compute_prediction_draws(posterior, new, kind="response")[1]
        np.testing.assert_allclose(np.angle(np.exp(1j * angles).mean(axis=1)), mean["mean"], atol=0.03)
    else:
        assert np.all(np.abs(mean["mean"] - simulated["mean"]) <= 4.5 * simulated["sd"] / np.sqrt(20_000))
    few = build_fixed_posterior(model, {"x": 0.1}, 50)
    for kind in ("link", "response", family.parent, *(aux.name for aux in family.auxiliaries)):
        assert predict_draws(few, new, kind=kind).shape[:3] == (1, 50, 2)
    assert np.isfinite(predictive_check(few, "area")["p_value"]).all()
    assert np.isfinite(score(few, wide.head(20))["value"]).all()
    assert np.isfinite(contrasts(few, "x", average=True)["mean"]).all()


def test_category_probabilities_are_a_table(wide, build_fixed_posterior):
    posterior = build_fixed_posterior(
        bf.model("area ~ x", wide, family="categorical"), {"Intercept": [1, -1], "x": [0.5, 2]}, 4
    )
    probabilities = predict(posterior, {"x": [1.0]})["mean"]
    assert list(probabilities) == ["A", "B", "C"]
    np.testing.assert_allclose(probabilities.iloc[0], np.exp([0, 1.5, 1]) / np.exp([0, 1.5, 1]).sum())


@pytest.mark.parametrize(
    "terms",
    ["s(x)", "hsgp(x, m=6, c=2, by=area)", "mo(grade)", "bs(x, df=4) * area", "(area + x|team)",
     "(1|team:area)", "S(area) + scale(x) + offset(z)", "(1|mm(team, area))", "(x|pair(team, area))"],
)  # fmt: skip
def test_one_row_alone_is_predicted_as_in_training(terms, wide, monkeypatch):
    prior = sample_prior(bf.model(f"y ~ {terms}", wide).resolved, 20, 1)
    model = prior.model
    expected = model.training_data.offsets["mu"][:, None] + sum(
        model.training_data.blocks[t.name].to_dense() @ model.coefficients(t, prior.samples).reshape(20, -1).T
        for t in model.terms
    )
    monkeypatch.setattr(linear, "CHUNK_VALUES", 100)
    monkeypatch.setattr(api, "BATCH_ROWS", 100)
    np.testing.assert_allclose(
        np.vstack([part for _, part in iterate_prediction_chunks(prior)]), expected, atol=1e-9
    )
    np.testing.assert_allclose(compute_prediction_draws(prior, wide.iloc[[7]])[1], expected[[7]], atol=1e-9)


BOUNDED = {
    "gaussian": {"mu": 1.0, "sigma": 2.0}, "t": {"mu": 1.0, "sigma": 2.0, "nu": 4.0},
    "laplace": {"mu": 1.0, "b": 2.0}, "exgaussian": {"mu": 1.0, "sigma": 2.0, "nu": 1.5},
    "lognormal": {"mu": 0.5, "sigma": 0.7}, "gamma": {"mu": 2.0, "alpha": 3.0}, "exponential": {"mu": 2.0},
    "wald": {"mu": 2.0, "lam": 3.0}, "weibull": {"mu": 2.0, "alpha": 1.5}, "beta": {"mu": 0.3, "kappa": 5.0},
    "poisson": {"mu": 2.0}, "negativebinomial": {"mu": 2.0, "alpha": 3.0},
    "binomial": {"p": 0.3, "trials": 9.0},
    "zero_inflated_poisson": {"mu": 2.0, "psi": 0.7},
    "zero_inflated_negativebinomial": {"mu": 2.0, "alpha": 3.0, "psi": 0.7},
    "zero_inflated_binomial": {"p": 0.3, "trials": 9.0, "psi": 0.7},
}  # fmt: skip


@pytest.mark.parametrize("name", BOUNDED)
@pytest.mark.parametrize("ends", [(0.0, 3.0), (0.6, np.inf), (8.0, np.inf)])
def test_bounded_means_and_draws_match_quadrature(name, ends):
    family, (lower, upper) = FAMILIES[name], ends if name != "beta" else (ends[0] / 10, min(ends[1] / 4, 1))
    distribution = family.bind_parameters(**{key: np.array(value) for key, value in BOUNDED[name].items()})
    if distribution.is_discrete:
        y = np.arange(np.ceil(lower), min(upper, BOUNDED[name].get("trials", 200)) + 1)
        expected = np.average(y, weights=np.exp(distribution.log_density(y)))
    else:
        moments = integrate.tanhsinh(
            lambda y, power: y**power * np.exp(distribution.log_density(y)),
            lower,
            min(upper, 3000),
            args=(np.arange(2),),
        ).integral
        expected = moments[1] / moments[0]
    parameters = {key: np.full((1, 1000), value) for key, value in BOUNDED[name].items()}
    bounds = np.array([[lower]]), np.array([[upper]])
    first = {key: values[:, :1] for key, values in parameters.items()}
    np.testing.assert_allclose(response.compute_mean(family, first, bounds), expected, rtol=1e-3)
    drawn = response.sample_response(family, parameters, np.random.default_rng(0), bounds)
    assert lower <= drawn.min() <= drawn.max() <= upper
    assert abs(drawn.mean() - expected) < 4.5 * drawn.std() / np.sqrt(1000)


def test_constrained_is_predicted_within_its_bounds_and_truncated_is_not(wide, build_fixed_posterior):
    def mean(wrapper):
        model = bf.model(f"{wrapper}(z, lb=1) ~ 1", wide)
        return predict(build_fixed_posterior(model, {"Intercept": 0, "sigma": 1}, 4), {"z": [0]})[
            "mean"
        ].item()

    assert mean("constrained") == pytest.approx(stats.truncnorm.mean(1, np.inf))
    assert mean("truncated") == 0


def test_only_the_columns_in_use_are_needed_even_without_training_data(wide, build_fixed_posterior):
    posterior = build_fixed_posterior(
        bf.model(["y ~ x + (1|team)", "sigma ~ z"], wide), {"Intercept": 1, "x": 2}, 4
    )
    bare = replace(posterior, model=replace(posterior.model, frame=None, table=None))
    assert predict(bare, {"x": [3]}, groups=False)["mean"].item() == 7
    assert len(predict(bare, {"z": [3]}, kind="sigma")) == 1
    with pytest.raises(bf.BayesformError, match="column 'z'"):
        predict(bare, {"x": [3]}, groups=False, kind="response")
    with pytest.raises(bf.BayesformError, match="saved without its data"):
        predict(bare)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"x": [1, "two"]}, {}, "'x'.*row 1"),
        ({"x": ["low", "high"]}, {}, "'x' holds text such as 'low'"),
        ({"x": [1, np.inf]}, {}, "'x' is infinite in row 1"),
        ({"x": [None, 1]}, {}, "'x' is missing in row 0"),
        ({"x": [1, 1e6]}, {}, "positive and finite.*row 1"),
        ({"area": ["A", "D"]}, {"new_levels": "sample"}, "level of area 'D'"),
        ({"team": ["Leeds", "Liverpol"]}, {}, "'Liverpol' .nearest: 'Liverpool'"),
        ({"team": ["Leeds", "Liverpol"]}, {"new_levels": "average"}, "looks like 'Liverpool'.*confirm_new"),
        ({}, {"kind": "means"}, "Did you mean 'mean'"),
        ({}, {"new_level": "sample"}, "Did you mean 'new_levels'"),
        ({}, {"groups": ["teams"]}, "Did you mean 'team'"),
        ({}, {"prob": 95}, "between 0 and 1"),
        ({}, {"seed": -1}, "for 'seed'.*equal to 0"),
    ],
)
def test_bad_input_is_named(poisson, change, options, message):
    with pytest.raises(bf.BayesformError, match=message):
        poisson.predict(pd.DataFrame({"x": [1, 2], "area": "A", "team": "Leeds"} | change), **options)


def test_a_mean_that_leaves_its_range_is_rejected(wide, build_fixed_posterior):
    posterior = build_fixed_posterior(
        bf.model("count ~ x", wide, family="poisson", link="identity"), {"Intercept": 1, "x": 1}
    )
    with pytest.raises(bf.BayesformError, match="positive.*identity link.*row 1"):
        predict(posterior, {"x": [0, -5]})


def test_no_rows_give_an_empty_table(poisson, rows):
    assert poisson.predict(rows.head(0)).shape == (0, 4)


def test_read_options_are_inherited_but_for_the_footer_and_can_be_overridden(
    rows, tmp_path, build_fixed_posterior
):
    (tmp_path / "old.csv").write_text("Title\n" + rows[["x", "y"]].to_csv(index=False) + "Total,9\n")
    posterior = build_fixed_posterior(
        bf.model("y ~ 0 + x", tmp_path / "old.csv", skip=1, skip_footer=1), {"x": 2}, 4
    )
    (tmp_path / "same.csv").write_text("Title\nx,id\n1,007\n2,008\n")
    (tmp_path / "other.csv").write_text("x;id\n1,5;a\n2,5;b\n")
    table = predict(posterior, tmp_path / "same.csv", keep="id")
    assert table[["id", "mean"]].to_numpy().tolist() == [["007", 2], ["008", 4]]
    assert predict(posterior, tmp_path / "other.csv", skip=0, decimal=",")["mean"].tolist() == [3, 5]


def test_new_levels_are_independent_draws_that_depend_on_their_names_alone(
    rows, build_fixed_posterior, monkeypatch
):
    model = bf.model("y ~ 0 + (1|team)", rows, priors={"1|team": "Normal(5, HalfNormal(1))"})
    posterior = build_fixed_posterior(model, {"1|team_sigma": 2, "1|team": 1})

    def draws(*teams, **options):
        return compute_prediction_draws(posterior, {"team": teams}, **{"new_levels": "sample"} | options)[1]

    luton, known, derby = draws("Luton", "Leeds ", "Derby")
    assert (known == 1).all()
    assert stats.kstest(luton, stats.norm(5, 2).cdf).pvalue > 0.001
    assert abs(np.corrcoef(luton, derby)[0, 1]) < 0.06
    monkeypatch.setattr(linear, "CHUNK_VALUES", 1)
    many = iterate_prediction_chunks(posterior, {"team": ["Luton", "Aston"] * 5}, new_levels="sample")
    assert all((part[0] == luton).all() for chunk, part in many if chunk.start % 2 == 0)
    assert (draws("Luton", seed=9) != luton).all()
    assert (draws("Luton", new_levels="average") == 5).all()
    assert (draws("Leeds", groups=False) == 5).all()
    assert draws("Liverpol", confirm_new=["Liverpol"]).std() > 1
    with pytest.raises(bf.BayesformError, match="Luton"):
        compute_prediction_draws(posterior, {"team": ["Luton"]})


def test_new_levels_keep_their_correlation(rows, build_fixed_posterior):
    model = bf.model("y ~ 0 + (1 + x|team)", rows, correlate="team")
    posterior = build_fixed_posterior(model, {"1|team_sigma": 2, "x|team_sigma": 0.5, "team_corr": -0.8})
    at_0, at_1 = compute_prediction_draws(
        posterior, {"team": ["Luton"] * 2, "x": [0, 1]}, new_levels="sample"
    )[1]
    np.testing.assert_allclose(np.cov(at_0, at_1 - at_0), [[4, -0.8], [-0.8, 0.25]], rtol=0.1)


def test_two_new_sides_of_a_pair_differ(rows, build_fixed_posterior):
    posterior = build_fixed_posterior(
        bf.model("y ~ 0 + pair(team, area)", rows, priors={"pair(team, area)": "Normal(0, 3)"})
    )
    margin = compute_prediction_draws(posterior, {"team": ["Luton"], "area": ["Derby"]}, new_levels="sample")[
        1
    ]
    assert margin.std() == pytest.approx(3 * np.sqrt(2), rel=0.05)


@pytest.mark.parametrize(
    ("known", "label", "meant"),
    [
        (["Liverpool", "Leeds"], "Liverpol", "Liverpool"),
        (["Liverpool", "Leeds"], "Liverpoool", "Liverpool"),
        (["Liverpool", "Leeds"], "Lievrpool", "Liverpool"),
        (["Liverpool", "Leeds"], "LIVERPOOL", "Liverpool"),
        (["Liverpool", "Leeds"], "Leds", "Leeds"),
        (["West Ham", "Leeds"], "Westham", "West Ham"),
        (["Málaga", "Leeds"], "Malaga", "Málaga"),
        (["Player 017", "Player 018"], "Playr 017", "Player 017"),
        (["Player 017", "Player 018"], "Player 019", None),
        (["g1", "g2"], "g11", None),
        (["Team A", "Team B"], "Team U", None),
        (["Team A", "Team B"], "Team AB", None),
        (["school_A", "school_AA"], "school_AB", None),
        (["schoolaa", "schoolac", "schoolad"], "schoolab", None),
        (["1", "11"], "-1", None),
        (["North Dakota", "Ohio"], "South Dakota", None),
        (["Manchester City", "Leeds"], "Manchester United", None),
    ],
)
def test_near_misses(known, label, meant):
    assert LevelMatcher(known).find_intended_level(label) == meant


def test_summaries_never_hold_all_the_draws(gaussian):
    new = pd.DataFrame({"x": np.linspace(0, 4, 10_000), "area": "A", "team": "Leeds"})
    tracemalloc.start()
    gaussian.predict(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 4000 * 8 / 4


def test_an_unconverged_fit_warns(rows):
    with pytest.warns(bf.BayesformWarning):
        fit = bf.fit("y ~ x + area", rows, draws=30, seed=1)
    for ask in (fit.predict, fit.loo, fit.predictive_check, fit.effects, lambda: fit.hypothesis("x > 0")):
        with pytest.warns(bf.BayesformWarning) as caught:
            ask()
        assert "NOT CONVERGED" in str(caught[0].message)


@pytest.mark.parametrize("count", [2, 3, 10, 1001])
@pytest.mark.parametrize("prob", [0.01, 0.5, 0.95, 0.9999])
def test_estimates_are_numpy_s(count, prob):
    values = np.random.default_rng(count).normal(1e6, 3, (5, count))
    values[0], values[1] = values[0].round(), 7
    ends = np.quantile(values, [(1 - prob) / 2, (1 + prob) / 2], axis=1)
    expected = [values.mean(axis=1), values.std(axis=1, ddof=1), *ends]
    np.testing.assert_allclose(compute_estimates(values, prob).T, expected, rtol=1e-12)


def test_draws_far_out_in_a_lower_tail():
    parameters, bounds = (
        {"mu": np.zeros((1, 1000)), "sigma": 1.0},
        (np.array([[-np.inf]]), np.array([[-12.0]])),
    )
    drawn = response.sample_response(FAMILIES["gaussian"], parameters, np.random.default_rng(0), bounds)
    assert stats.kstest(drawn[0], stats.truncnorm(-np.inf, -12).cdf).pvalue > 0.001
