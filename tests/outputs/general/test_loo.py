import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats

import bayesform as bf
from bayesform.outputs.general.loo import compute_loo
from bayesform.outputs.general.psis import compute_leave_one_out
from bayesform.prediction.posterior import Posterior


@pytest.mark.parametrize("sample_count", [100, 1000, 4000])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("precision", [np.float32, np.float64])
def test_smoothing_matches_arviz_from_light_tails_to_heavy(sample_count, is_weighted, precision):
    rng = np.random.default_rng(sample_count)
    scales = np.geomspace(1e-5, 30, 30)[:, None]
    noise = [
        rng.normal(size=(30, sample_count)),
        rng.exponential(size=(30, sample_count)),
        rng.random((30, sample_count)),
    ]
    log_density = -50 - np.vstack([scales * part for part in noise])
    weights = rng.uniform(0.2, 3, 90) if is_weighted else None
    actual = compute_leave_one_out(np.split(log_density, 2), weights, precision)
    log_ratios, pareto_k = array_stats.psislw(log_density * (weights[:, None] if is_weighted else 1), r_eff=1)
    np.testing.assert_allclose(actual.pareto_k, pareto_k, rtol=1e-4, atol=1e-3)
    np.testing.assert_allclose(
        actual.left_out, special.logsumexp(log_ratios + log_density, axis=1), atol=1e-4
    )
    np.testing.assert_allclose(actual.fitted, special.logsumexp(log_density, 1, 1 / sample_count), atol=1e-5)


def test_a_failed_pareto_fit_is_the_worst_row_and_a_constant_row_is_not():
    noise = np.random.default_rng(0).normal(size=1000)
    rows = np.array([1e5 * noise, np.r_[-9, np.zeros(999)], np.r_[-np.inf, noise[1:]], np.full(1000, -2.0)])
    result = compute_leave_one_out([rows])
    np.testing.assert_array_equal(result.pareto_k, [np.inf, np.inf, np.inf, np.nan])
    assert result.left_out[3] == pytest.approx(-2)
    assert result.left_out[0] == pytest.approx(rows[0].min() + np.log(1000))


def test_weighted_loo_matches_the_conjugate_refits():
    rng = np.random.default_rng(4)
    y, w = rng.normal(size=25), rng.uniform(0.3, 4, 25)
    model = bf.model("weighted(y, w) ~ 1", {"y": y, "w": w}, priors={"Intercept": "Flat", "sigma": 1})
    draws = {
        "Intercept": rng.normal(w @ y / w.sum(), w.sum() ** -0.5, (1, 40_000)),
        "sigma": np.ones((1, 40_000)),
    }
    remaining = w.sum() - w
    expected = w * stats.norm.logpdf(y, (w @ y - w * y) / remaining, np.sqrt(1 + 1 / remaining))
    np.testing.assert_allclose(
        compute_loo(Posterior(model.resolved, draws, 1)).pointwise["elpd"], expected, rtol=0.01
    )
