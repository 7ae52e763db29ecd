import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import bayesform as bf
from bayesform.distributions.catalog.counts import sample_poisson
from bayesform.outputs.context import OutputContext
from bayesform.outputs.insurance import claims
from bayesform.outputs.insurance.losses import Losses, simulate_losses
from bayesform.prediction.posterior import Posterior

POLICIES = pd.DataFrame(
    {"n": [0, 1, 1, 0] * 10, "years": [0.5, 1.0] * 20, "g": list("aabb") * 10, "y": np.arange(1.0, 41)}
)
COSTS = POLICIES[["y", "g"]].set_axis(range(100, 140))


def build_context(formula, data, values, **options):
    model = bf.model(formula, data, **options).resolved
    draws = {name: np.zeros((1, 300, *p.shape)) + values[name] for name, p in model.parameters.items()}
    return OutputContext(Posterior(model, draws, 0))


def build_frequency(family="poisson", **values):
    return build_context("n ~ 1 + offset(log(years))", POLICIES, {"Intercept": 0} | values, family=family)


@pytest.fixture(scope="module")
def severity():
    """Gamma with shape 2, and mean 100 for `a` and 300 for `b`."""
    values = {"Intercept": np.log(100), "g": np.log(3), "alpha": 2}
    return build_context("y ~ g", COSTS, values, family="gamma", link="log")


def test_the_total_has_the_moments_of_a_compound_poisson(severity):
    draws = simulate_losses(build_frequency(), severity, years=20_000).draws
    assert len(draws) == 20_000
    assert draws.mean() == pytest.approx(15 * 400, rel=0.006)
    assert draws.var() == pytest.approx(15 * 1.5 * (100**2 + 300**2), rel=0.04)


def test_parameter_uncertainty_is_shared_by_a_year_s_policies(severity):
    rates = np.tile([0.5, 1.5], 150)
    draws = simulate_losses(build_frequency(Intercept=np.log(rates)), severity).draws
    assert draws.var() == pytest.approx(15 * 1.5 * (100**2 + 300**2) + 0.25 * 6000**2, rel=0.04)


def test_overdispersed_counts_widen_the_total(severity):
    draws = simulate_losses(build_frequency("negativebinomial", alpha=0.5), severity).draws
    extra = 10 * (0.5**2 + 1) / 0.5 * (100**2 + 300**2)
    assert draws.var() == pytest.approx(15 * 1.5 * (100**2 + 300**2) + extra, rel=0.06)


def test_deductibles_limits_and_layers_match_the_integrated_survival_function(severity):
    def compute_cost(mean, lower, upper):
        return 15 * integrate.quad(stats.gamma(2, scale=mean / 2).sf, lower, upper)[0]

    book = POLICIES.assign(excess=np.where(POLICIES["g"] == "a", 20, 50))
    options = {"deductible": "excess", "limit": 400, "layers": [(0, 100), (100, None)]}
    losses = simulate_losses(build_frequency(), severity, book, aggregate_layers=[(5000, 1000)], **options)
    means = losses.table()["mean"]
    assert means["total"] == pytest.approx(compute_cost(100, 20, 420) + compute_cost(300, 50, 450), rel=0.01)
    expected = compute_cost(100, 120, 420) + compute_cost(300, 150, 450)
    assert means["unlimited xs 100 per claim"] == pytest.approx(expected, rel=0.015)
    np.testing.assert_allclose(losses.layer_draws.iloc[:, :2].sum(axis=1), losses.draws)
    assert means["1,000 xs 5,000 in aggregate"] == pytest.approx(np.clip(losses.draws - 5000, 0, 1000).mean())


def test_value_at_risk_and_its_tail_mean_hold_under_ties():
    rare = pd.DataFrame({"rare": [0.0] * 99 + [50.0]})
    table = Losses(np.arange(1.0, 101), rare, (0.95,), 0.95, "").table()
    np.testing.assert_allclose(table[["VaR_95", "TVaR_95"]], [[95, 98], [0, 10]])


def test_batches_hold_each_claim_once(monkeypatch):
    monkeypatch.setattr(claims, "BATCH_CLAIMS", 7)
    counts = np.random.default_rng(0).poisson([0.1, 3, 20] * 20)
    batches = list(claims._expand_counts(counts))
    assert max(map(len, batches)) == 7
    np.testing.assert_array_equal(np.concatenate(batches), np.repeat(np.arange(60), counts))


def test_memory_does_not_grow_with_the_claims(severity):
    frequency = build_frequency()
    tracemalloc.start()
    simulate_losses(frequency, severity, POLICIES.assign(years=20))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # One array of these 8 million claims takes 64 MB.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"deductible": -1}, "deductible"),
        ({"limit": 0}, "limit"),
        ({"layers": [5]}, "layers"),
        ({"deductible": "excess"}, "excess"),
        ({"book": POLICIES.assign(years=1e6)}, "fewer `years`"),
    ],
)
def test_invalid_options_raise(severity, options, message):
    with pytest.raises(bf.BayesformError, match=message):
        simulate_losses(build_frequency(), severity, **options)


def test_sparse_claim_counts_are_poisson():
    rates = np.array([[0.0], [0.05], [0.8]])
    counts = sample_poisson(np.random.default_rng(0), (3, 100_000), np.repeat(rates, 100_000, axis=1))
    frequencies = np.array([np.bincount(row, minlength=5)[:5] / len(row) for row in counts])
    np.testing.assert_allclose(frequencies, stats.poisson.pmf(np.arange(5), rates), atol=0.005)
