"""The Tweedie series over rows x draws, against direct sums in SciPy."""

import numpy as np
import pytest
from scipy import special, stats

from bayesform.distributions.bound import BoundDistribution
from bayesform.distributions.catalog.tweedie import TWEEDIE
from bayesform.distributions.special import SPECIAL_FUNCTIONS
from bayesform.distributions.special.tweedie_grid import sum_series_by_draw

COUNTS = np.arange(1.0, 3001)[:, None, None]


@pytest.mark.parametrize("center", [0.01, 0.11, 1.0, 9.0, 150.0])
@pytest.mark.parametrize("spread", [0.01, 0.5])
def test_short_and_long_rows_match_the_direct_sum(center, spread):
    rng = np.random.default_rng(3)
    shape = center * np.exp(spread * rng.standard_normal(9))
    log_peak = np.linspace(-12, 6, 25)[:, None] + spread * rng.uniform(-1, 1, (25, 9))
    log_z = (1 + shape) * log_peak + shape * np.log(shape)
    log_terms = COUNTS * log_z - special.gammaln(COUNTS + 1) - special.gammaln(COUNTS * shape)
    actual = SPECIAL_FUNCTIONS["log_tweedie_series"].evaluate(shape, log_z)
    np.testing.assert_allclose(actual, special.logsumexp(log_terms, axis=0), rtol=1e-9, atol=1e-10)
    needs_kernel = np.isnan(sum_series_by_draw(shape, log_z)[:, 0])
    assert (needs_kernel[0], needs_kernel[-1]) == (False, True)


@pytest.mark.parametrize("shape", [0.01, 0.11, 0.3, 1.0])
def test_the_kernel_is_accurate_where_its_stride_starts(shape):
    log_z = (1 + shape) * np.log(np.linspace(3, 20, 60)) + shape * np.log(shape)
    log_terms = COUNTS * log_z - special.gammaln(COUNTS + 1) - special.gammaln(COUNTS * shape)
    actual = SPECIAL_FUNCTIONS["log_tweedie_series"].run_kernel(np.array([np.full(60, shape), log_z]))
    np.testing.assert_allclose(actual[:1], special.logsumexp(log_terms, axis=0), rtol=0, atol=5e-8)


def test_the_density_by_draw_is_a_poisson_mixture_of_gamma_densities():
    rng = np.random.default_rng(4)
    y, mu = np.geomspace(0.01, 5000, 12)[:, None], rng.uniform(20, 300, (12, 7))
    phi, power = rng.uniform(5, 200, (12, 7)), rng.uniform(1.3, 1.7, 7)
    rate, shape = mu ** (2 - power) / (phi * (2 - power)), (2 - power) / (power - 1)
    log_terms = stats.poisson.logpmf(COUNTS, rate)
    log_terms += stats.gamma.logpdf(y, COUNTS * shape, scale=mu / (rate * shape))
    actual = BoundDistribution(TWEEDIE, {"mu": mu, "phi": phi, "power": power}).log_density(y)
    np.testing.assert_allclose(actual, special.logsumexp(log_terms, axis=0), rtol=1e-10)
