import numpy as np
import pytest

import bayesform as bf
from bayesform.outputs.general.r2 import compute_r2
from tests.outputs.support import build_posterior, compute_tables


def test_r2_at_the_least_squares_solution_is_the_squared_correlation(rows):
    slope, intercept = np.polyfit(rows["x"], rows["y"], 1)
    posterior = build_posterior(bf.model("y ~ x", rows, r2=True), {"Intercept": intercept, "x": slope})
    np.testing.assert_allclose(compute_tables(posterior)["r2"]["mean"], [rows["x"].corr(rows["y"]) ** 2] * 2)


def test_marginal_r2_omits_the_group_variance():
    # Orthogonal components with variances 9, 4 and 1.
    x, group, noise = (np.resize(np.repeat([1.0, -1.0], run), 16) for run in (1, 2, 4))
    data = {"x": x, "g": np.where(group > 0, "a", "b"), "y": 1e6 + 3 * x + 2 * group + noise}
    posterior = build_posterior(bf.model("y ~ x + (1|g)", data), {"Intercept": 1e6, "x": 3, "1|g": [2, -2]})
    assert compute_r2(posterior)["mean"].to_dict() == pytest.approx(
        {"conditional": 13 / 14, "marginal": 9 / 14}
    )


def test_weights_count_as_repeated_rows(rows):
    counts = 1 + rows.index % 3
    weighted = bf.model("weighted(y, w) ~ x", rows.assign(w=counts))
    repeated = bf.model("y ~ x", rows.loc[rows.index.repeat(counts)].reset_index())
    actual, expected = (compute_r2(build_posterior(model, {"x": 0.4})) for model in (weighted, repeated))
    np.testing.assert_allclose(actual["mean"], expected["mean"])


@pytest.mark.parametrize(("name", "response"), [("gaussian", "y"), ("poisson", "count")])
def test_the_method_summarizes_draws(request, rows, name, response):
    fit = request.getfixturevalue(name)
    means, fixed = (fit.predict_draws(groups=g).values.reshape(-1, len(rows)) for g in (True, False))
    total = means.var(axis=1) + (rows[response].to_numpy() - means).var(axis=1)
    draws = np.array([means.var(axis=1), fixed.var(axis=1)]) / total
    actual = fit.compute_r2(prob=0.5)[["mean", "upper"]].T
    np.testing.assert_allclose(actual, [draws.mean(axis=1), np.quantile(draws, 0.75, axis=1)])


def test_categories_are_an_error_before_sampling(rows):
    with pytest.raises(bf.BayesformError, match="In `r2`.*categorical"):
        bf.model("area ~ x", rows, family="categorical", r2=True).check_outputs()


def test_merged_rows_keep_their_residual_variance(rows):
    means = rows.groupby("area")["y"].mean()
    posterior = build_posterior(bf.model("y ~ 0 + area", rows, link="log"), {"area": np.log(means)})
    expected = rows["area"].map(means).var() / rows["y"].var()
    np.testing.assert_allclose(compute_r2(posterior, return_draws=True), expected)


def test_loo_r2_matches_the_closed_form_of_least_squares(rows):
    few = rows.head(60)
    design, y = np.column_stack([np.ones(60), few[["x", "z"]]]), few["y"].to_numpy()
    hat = design @ np.linalg.pinv(design)
    errors = (y - hat @ y) / (1 - np.diag(hat))
    draws = bf.fit("y ~ x + z", few, seed=1).compute_r2(loo=True, return_draws=True).loc["loo"]
    weights = np.random.default_rng(0).dirichlet(np.ones(60), 20_000)
    expected = 1 - np.divide(*(weights @ values**2 - (weights @ values) ** 2 for values in (errors, y)))
    assert (draws.mean(), draws.std()) == pytest.approx((expected.mean(), expected.std()), abs=0.01)
