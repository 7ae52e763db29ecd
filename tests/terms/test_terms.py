"""Each kind of term, against its linear predictor and prior written out by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesform as bf
from tests.models.support import (
    assert_log_likelihood,
    assert_recovers,
    build_table,
    compute_pymc_log_densities,
    evaluate_graph,
    predict_at,
    sample_point,
)  # fmt: skip

FRAME = build_table(48)
G, H = pd.factorize(FRAME.g, sort=True)[0], pd.factorize(FRAME.h, sort=True)[0]


def assert_mean(model, values, mu, frame=FRAME):
    np.testing.assert_allclose(predict_at(model, values), mu, atol=1e-12)
    return assert_log_likelihood(model, values, stats.norm(mu, values["sigma"]).logpdf(frame.y))


def simulate_games(rows=60, teams=5, seed=0):
    rng = np.random.default_rng(seed)
    first = rng.integers(teams, size=rows)
    second = (first + rng.integers(1, teams, rows)) % teams
    names = np.array([f"Team {i:02}" for i in range(teams)])
    return build_table(rows, seed).assign(a=names[first], b=names[second]), first, second


def test_group_intercepts_and_slopes():
    model = bf.model("y ~ (1 + x + g|h)", FRAME, priors={"1|h_sigma": "HalfNormal(2)"})
    v = sample_point(model)
    by_g = np.vstack([np.zeros(4), v["g|h"]])
    priors = assert_mean(model, v, v["Intercept"] + v["1|h"][H] + v["x|h"][H] * FRAME.x + by_g[G, H])
    assert priors["1|h_sigma"] == pytest.approx(stats.halfnorm(scale=2).logpdf(v["1|h_sigma"]))
    assert priors["g|h"] == pytest.approx(stats.norm(0, v["g|h_sigma"][:, None]).logpdf(v["g|h"]).sum())


def test_correlated_effects_are_multivariate_normal_under_lkj():
    model = bf.model("y ~ (1 + x + z|h)", FRAME, correlate=["h"], priors={"h_corr": "LKJ(3)"})
    labels = ["h_corr[Intercept, x]", "h_corr[Intercept, z]", "h_corr[x, z]"]
    assert model.resolved.parameters["h_corr"].labels == labels
    v, names = sample_point(model, h_corr=[0.5, -0.3, 0.2]), ["1|h", "x|h", "z|h"]
    priors = assert_mean(
        model, v, v["Intercept"] + v["1|h"][H] + v["x|h"][H] * FRAME.x + v["z|h"][H] * FRAME.z
    )
    matrix = np.array([[1, 0.5, -0.3], [0.5, 1, 0.2], [-0.3, 0.2, 1]])
    scales = np.array([v[f"{name}_sigma"] for name in names])
    law = stats.multivariate_normal(cov=matrix * np.outer(scales, scales))
    assert sum(map(priors.get, names)) == pytest.approx(law.logpdf(np.transpose([v[n] for n in names])).sum())
    at_identity = compute_pymc_log_densities(model, v | {"h_corr": np.zeros(3)})[1]["h_corr"]
    assert priors["h_corr"] - at_identity == pytest.approx(2 * np.log(np.linalg.det(matrix)))


def test_correlation_is_recovered_and_summarized():
    rng, frame = np.random.default_rng(1), build_table(1500).assign(g=np.arange(1500) % 100)
    effects = rng.multivariate_normal([0, 0], [[1, 0.35], [0.35, 0.25]], 100)[frame.g]
    frame["y"] = effects[:, 0] + (2 + effects[:, 1]) * frame.x + rng.normal(0, 0.5, 1500)
    fit = bf.fit("y ~ x + (1 + x|g)", frame, correlate="g", seed=1)
    assert_recovers(fit, {"x": 2, "1|g_sigma": 1, "x|g_sigma": 0.5, "g_corr": 0.7})
    assert fit.summary().loc["g_corr[Intercept, x]", "lower"] > 0.3


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ("", lambda w: (0.5, 0.5)),
        (", weights=[w, 1]", lambda w: (w / (w + 1), 1 / (w + 1))),
        (", weights=[w, 1], scale=False", lambda w: (w, 1)),
    ],
)
def test_multi_membership(options, weights):
    frame, first, second = simulate_games()
    frame.loc[0, "b"], second[0] = frame.a[0], first[0]
    term = f"1|mm(a, b{options})"
    model = bf.model(f"y ~ ({term})", frame)
    v, (one, other) = sample_point(model), weights(frame.w)
    assert_mean(model, v, v["Intercept"] + one * v[term][first] + other * v[term][second], frame)


@pytest.mark.parametrize("term", ["pair(a, b)", "1|pair(a, b)"])
def test_pair_with_home_advantage_and_a_covariate(term):
    frame, first, second = simulate_games()
    model = bf.model(f"f ~ 1 + I(x - z) + ({term})", frame, family="bernoulli", names={term: "rating"})
    v = sample_point(model)
    eta = v["Intercept"] + v["I(x - z)"] * (frame.x - frame.z) + v["rating"][first] - v["rating"][second]
    assert_log_likelihood(model, v, stats.bernoulli(special.expit(eta)).logpmf(frame.f == "yes"))


def test_terms_that_are_the_same_in_every_row_reach_pymc():
    frame = FRAME.assign(a="North", b="South", one=1)
    model = bf.model("y ~ 0 + one + x + pair(a, b)", frame)
    v = sample_point(model)
    assert_mean(model, v, v["one"] + v["x"] * frame.x - np.diff(v["pair(a, b)"]))


def test_pair_with_draws_recovers_the_ratings():
    frame, first, second = simulate_games(1500, 8)
    ratings, order = np.linspace(-1, 1, 8), ["loss", "draw", "win"]
    margin = ratings[first] - ratings[second] + np.random.default_rng(2).logistic(size=1500)
    frame["result"] = np.array(order)[np.digitize(margin, [-0.9, 0.3])]
    fit = bf.fit(
        "result ~ pair(a, b)",
        frame,
        family="cumulative",
        levels={"result": order},
        zero_sum="pair(a, b)",
        seed=1,
    )
    assert_recovers(fit, {"pair(a, b)": ratings, "threshold": [-0.9, 0.3]})


def test_monotonic_effects_follow_the_specified_order():
    priors = {"mo(h)_simplex": "Dirichlet(2)"}
    model = bf.model("y ~ mo(h)", FRAME, levels={"h": list("srqp")}, priors=priors)
    v = sample_point(model)
    climbed = np.append(0, v["mo(h)_simplex"].cumsum())
    priors = assert_mean(model, v, v["Intercept"] + v["mo(h)"] * 3 * climbed[3 - H])
    assert priors["mo(h)_simplex"] == pytest.approx(stats.dirichlet([2, 2, 2]).logpdf(v["mo(h)_simplex"]))


def test_every_kind_of_term_has_a_copy_for_each_category():
    model = bf.model("g ~ mo(k) + f + (x|h) + (0 + f|k) + s(z, k=5)", FRAME, family="categorical")
    v, k, f = sample_point(model), FRAME.k.to_numpy() // 10 - 1, (FRAME.f == "yes").to_numpy(dtype=int)
    x, z = FRAME.x.to_numpy(), (FRAME.z - FRAME.z.mean()).to_numpy()
    eta = (
        v["Intercept"][:, None] + np.outer(v["mo(k)"], 2 * np.append(0, v["mo(k)_simplex"].cumsum())[k])
        + v["f"] * f + v["1|h"][:, H] + v["x|h"][:, H] * x + v["f|k"][:, f, k]
        + np.outer(v["s(z, k=5)_linear"], z)
        + v["s(z, k=5)"] @ model.resolved.training_data.blocks["s(z, k=5)"].to_dense().T
    )  # fmt: skip
    expected = special.log_softmax(np.vstack([np.zeros(48), eta]), axis=0)[G, np.arange(48)]
    assert_log_likelihood(model, v, expected)


def test_a_smooth_finds_each_curve_and_goes_on_straight():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.uniform(0, 6, 600), "f": np.resize(["wave", "line"], 600)})
    truth = np.where(frame.f == "wave", np.sin(frame.x), 0.2 * frame.x)
    fit = bf.fit("y ~ f + s(x, by=f)", frame.assign(y=truth + rng.normal(0, 0.2, 600)), seed=1)
    assert_recovers(fit, {"sigma": 0.2})
    assert np.sqrt(np.mean((fit.predict()["mean"] - truth) ** 2)) < 0.04
    line, wave = np.median(fit.posterior.samples["s(x, by=f)_sigma"], axis=0)
    assert line < wave / 3
    beyond = fit.predict(pd.DataFrame({"x": [7, 8, 9], "f": "wave"}))["mean"]
    assert np.diff(beyond, 2) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("columns", "options", "kernel"),
    [
        ("x", "m=6, c=2", "ExpQuad"),
        ("x", "m=6, L=8, cov='Matern52'", "Matern52"),
        ("xz", "m=[3, 4], c=2, cov='Matern32'", "Matern32"),
        ("xz", "m=[3, 4], c=2, iso=False", "ExpQuad"),
    ],
)
def test_hsgp_matches_pymcs_basis_and_spectrum(columns, options, kernel):
    import pymc as pm
    from pymc.gp.hsgp_approx import calc_eigenvalues, calc_eigenvectors

    term = f"hsgp({', '.join(columns)}, {options})"
    model = bf.model(f"y ~ {term}", FRAME, names={term: "gp"})
    v, x = sample_point(model), (FRAME[list(columns)] - FRAME[list(columns)].mean()).to_numpy()
    counts, box = (
        [6] if columns == "x" else [3, 4],
        np.array([8.0]) if "L=" in options else 2 * abs(x).max(axis=0),
    )
    eigenvalues = calc_eigenvalues(box, counts)
    covariance = v["gp_sigma"] ** 2 * getattr(pm.gp.cov, kernel)(len(columns), ls=v["gp_ell"])
    basis, spectrum = evaluate_graph(
        [calc_eigenvectors(x, box, eigenvalues, counts), covariance.power_spectral_density(eigenvalues**0.5)]
    )
    priors = assert_mean(model, v, v["Intercept"] + basis @ v["gp_weights"])
    assert priors["gp_weights"] == pytest.approx(stats.norm(0, spectrum**0.5).logpdf(v["gp_weights"]).sum())


@pytest.mark.parametrize("shared", [True, False])
def test_hsgp_by_a_factor_gives_each_level_separate_weights(shared):
    term = f"hsgp(x, m=4, c=2, by=g, share_cov={shared})"
    model = bf.model(f"y ~ 0 + {term}", FRAME, names={term: "gp"})
    basis = (
        bf.model("y ~ hsgp(x, m=4, c=2)", FRAME).resolved.training_data.blocks["hsgp(x, m=4, c=2)"].to_dense()
    )
    v = sample_point(model)
    assert v["gp_ell"].shape == (() if shared else (3,))
    assert_mean(model, v, (basis * v["gp_weights"][G]).sum(axis=1))


@pytest.mark.parametrize("term", ["h", "1|h"])
def test_zero_sum_is_a_normal_conditioned_on_its_sum(term):
    model = bf.model(f"y ~ ({term})", FRAME, zero_sum="h", priors={term: "Normal(0, 0.7)"})
    v = sample_point(model)
    law = stats.multivariate_normal(cov=0.49 * (np.eye(4) - 0.25), allow_singular=True)
    assert assert_mean(model, v, v["Intercept"] + v[term][H])[term] == pytest.approx(law.logpdf(v[term]))


def test_reference_names_bases_and_contrasts_reach_pymc():
    import formulae

    side = "C(k) + g:x + S(h) + bs(z, df=4) + poly(w, 2)"
    model = bf.model(
        f"y ~ {side}",
        FRAME,
        reference={"k": 20},
        names={"C(k)": "band"},
        priors={"band": {30: "Normal(1, 2)"}},
    )
    assert model.resolved.parameters["band"].labels == ["band[10]", "band[30]"]
    v = sample_point(model)
    columns = formulae.design_matrices(f"y ~ {side.replace('C(k)', 'T(k, 20)')}", FRAME).common
    mu = sum(columns[name] @ np.atleast_1d(v.get(name, v["band"])) for name in columns.terms)
    assert_mean(model, v, mu)


def test_a_renamed_smooth_renames_its_line_in_any_formula():
    model = bf.model(["y ~ s(x)", "sigma ~ s(x)"], FRAME, names={"s(x)": "trend", "sigma_s(x)": "noise"})
    assert {"trend_linear", "trend_sigma", "noise_linear", "noise_sigma"} <= set(model.resolved.parameters)
