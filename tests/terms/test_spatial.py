"""Areal effects and known covariances, against dense covariance matrices."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, stats

import bayesform as bf
from bayesform.engines.native.density import centering
from bayesform.engines.native.density.posterior import PosteriorDensity
from bayesform.prediction.prior import sample_prior
from tests.terms.support import (
    assert_posterior_matches,
    assert_predictions_match,
    condition_normal,
    fit_quietly,
    integrate_posterior,
)

CELLS = np.array(list(product(range(4), range(3))))
COMPONENTS = [1.0 * (np.abs(CELLS[:, None] - CELLS).sum(axis=-1) == 1), 1 - np.eye(3), np.zeros((1, 1))]
LABELS = [f"r{index:02}" for index in np.random.default_rng(0).permutation(16)]
ADJACENCY = pd.DataFrame(linalg.block_diag(*COMPONENTS), LABELS, LABELS)
KINSHIP = pd.DataFrame(2 * 0.8 ** np.abs(np.subtract.outer(range(16), range(16))), LABELS, LABELS)
CODES = np.append(np.tile(np.arange(1, 16), 2), [3, 3, 3])
FRAME = pd.DataFrame({"region": np.array(LABELS)[CODES], "y": CODES / 5 - 1 + np.sin(np.arange(33)) / 2})


def build_areal_covariance(sigma, rho):
    inverses = [np.linalg.pinv(np.diag(part.sum(axis=1)) - part) for part in COMPONENTS[:2]]
    scaled = (inverse / stats.gmean(np.diag(inverse)) for inverse in inverses)
    return sigma**2 * (rho * linalg.block_diag(*scaled, 1) + (1 - rho) * np.eye(16))


def select_rows(covariance, codes):
    return covariance[np.ix_(codes, codes)]


def test_areal_hyperparameters_have_the_exact_posterior():
    priors = {"sigma": 0.4, "car(region)_sigma": "HalfNormal(1)"}
    fit = fit_quietly("y ~ 0 + car(region, adjacency=W)", FRAME, extra_data={"W": ADJACENCY}, priors=priors)
    moments = integrate_posterior(
        np.array(list(product(np.linspace(0.1, 2.5, 25), np.linspace(0.025, 0.975, 20)))),
        lambda sigma, _: -(sigma**2) / 2,
        lambda *point: select_rows(build_areal_covariance(*point), CODES) + 0.16 * np.eye(33),
        FRAME.y,
    )
    assert_posterior_matches(fit, ["car(region)_sigma", "car(region)_rho"], *moments)


@pytest.mark.parametrize(
    ("term", "name", "priors", "covariance"),
    [
        (
            "car(region, adjacency=W)",
            "car(region)",
            {"car(region)_rho": 0.7},
            build_areal_covariance(0.8, 0.7),
        ),
        ("(1|gr(region, cov=A))", "1|region", {}, 0.64 * KINSHIP.to_numpy()),
    ],
)
def test_prior_and_predictions_follow_the_covariance(term, name, priors, covariance, tmp_path):
    priors = priors | {f"{name}_sigma": 0.8, "sigma": 0.4}
    tables = {"W": ADJACENCY.iloc[::-1]} if "car" in term else {"A": KINSHIP.iloc[::-1]}
    fit = fit_quietly(f"y ~ 0 + {term}", FRAME, extra_data=tables, priors=priors)
    resolved = fit.model.resolved
    order = [resolved.parameters[name].axes[0].labels.index(label) for label in LABELS]
    draws = sample_prior(resolved, 20_000).samples[name][:, order]
    np.testing.assert_allclose(np.cov(draws.T), covariance, atol=0.05)
    fit.save(tmp_path / "fit.bf")
    codes = np.append(CODES, 0)
    predicted = bf.load(tmp_path / "fit.bf").predict({"region": np.array(LABELS)[codes]})
    assert_predictions_match(predicted, *condition_normal(select_rows(covariance, codes), FRAME.y, 0.4))
    with pytest.raises(bf.BayesformError, match="to_pymc"):
        fit.model.to_bambi()


def test_edge_list_and_matrix_files_give_the_same_term(tmp_path):
    edges = [(LABELS[i], LABELS[j]) for i, j in np.argwhere(np.triu(ADJACENCY))] + [(LABELS[-1], None)]
    pd.DataFrame(edges, columns=["from", "to"]).to_csv(tmp_path / "edges.csv", index=False)
    ADJACENCY.to_csv(tmp_path / "matrix.csv")
    first, *others = (
        bf.model("y ~ car(region, adjacency=W)", FRAME, extra_data={"W": source}).resolved.terms
        for source in (ADJACENCY, tmp_path / "edges.csv", tmp_path / "matrix.csv")
    )
    assert others == [first, first]


@pytest.mark.parametrize(
    ("term", "table", "message"),
    [
        ("car(region, adjacency=W)", ADJACENCY.iloc[:-1, :-1], f"lacks these levels of region: {LABELS[-1]}"),
        ("car(region, adjacency=W)", ADJACENCY * np.tri(16), "not symmetric"),
        ("car(region, adjacency=W)", ADJACENCY * 0, "no pair of neighbors"),
        ("(1|gr(region, cov=W))", KINSHIP - np.eye(16), "not positive definite"),
        ("(1|gr(region, cov=W))", KINSHIP.reset_index(drop=True), "labels of .* differ"),
        ("(1|gr(region, cov=W))", KINSHIP.mask(KINSHIP == 2), "missing"),
    ],
)
def test_invalid_matrix_raises(term, table, message):
    with pytest.raises(bf.BayesformError, match=message):
        bf.model(f"y ~ {term}", FRAME, extra_data={"W": table})


def build_slope_model(formula="y ~ (1 + x | gr(region, cov=A))"):
    frame, priors = FRAME.assign(x=np.cos(np.arange(33))), {"1|region_sigma": 0.5, "x|region_sigma": 2}
    return bf.model(formula, frame, extra_data={"A": KINSHIP}, correlate=["region"], priors=priors)


@pytest.mark.parametrize("max_dense_latents", [0, 100])
def test_correlated_slopes_have_the_kronecker_covariance(max_dense_latents, monkeypatch):
    monkeypatch.setattr(centering, "MAX_DENSE_LATENTS", max_dense_latents)
    density, rng = PosteriorDensity(build_slope_model().resolved), np.random.default_rng(0)
    slots, differences = density.layout.slots, []
    changed = np.concatenate([slots[name] for name in ("region_corr", "1|region", "x|region")])
    for _ in range(3):
        point = density.layout.initial_value.copy()
        point[changed] = rng.normal(0, 0.7, len(changed))
        values = density.split_parameters(density.parameter_program.run(point)[1])
        r, effects = values["region_corr"].item(), np.append(values["1|region"], values["x|region"])
        expected = stats.multivariate_normal.logpdf(effects, cov=np.kron([[0.25, r], [r, 4]], KINSHIP))
        with density.reweight(0.0, 1.0) as program:
            # LKJ(2) and the Jacobian of tanh each give 1 - r**2.
            differences.append(program.run(point)[0] - expected - 2 * np.log1p(-(r**2)))
    np.testing.assert_allclose(differences, differences[0], atol=1e-8)


def test_prior_draws_of_correlated_slopes_follow_the_covariance():
    samples = sample_prior(build_slope_model().resolved, 40_000).samples
    # Under LKJ(2), the mean of r**2 is 1 / 5.
    cross = (samples["1|region"] * samples["region_corr"]).T @ samples["x|region"] / 40_000
    np.testing.assert_allclose(cross, KINSHIP / 5, atol=0.04)
    with pytest.raises(bf.BayesformError, match=r"differ in gr\(cov=\)"):
        build_slope_model("y ~ (1 | gr(region, cov=A)) + (0 + x | region)")


def test_repeated_measures_beside_a_known_covariance_have_the_exact_posterior():
    formula, names = "y ~ 0 + (1|gr(region, cov=A)) + (1|copy)", ["1|region_sigma", "1|copy_sigma"]
    priors = dict.fromkeys(names, "HalfNormal(1)") | {"sigma": 0.4}
    fit = fit_quietly(formula, FRAME.assign(copy=FRAME.region), extra_data={"A": KINSHIP}, priors=priors)
    grid = np.stack(np.meshgrid(*[np.arange(0.04, 3, 0.08)] * 2), -1).reshape(-1, 2)
    moments = integrate_posterior(
        grid,
        lambda a, b: -(a**2 + b**2) / 2,
        lambda a, b: select_rows(a**2 * KINSHIP.to_numpy() + b**2 * np.eye(16), CODES) + 0.16 * np.eye(33),
        FRAME.y.to_numpy(),
    )
    assert_posterior_matches(fit, names, *moments)
