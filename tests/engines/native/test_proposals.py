"""A proposal's density is that of its draws."""

import numpy as np
import pytest
from scipy import stats

from bayesform.engines.native.proposals import FittedProposal, StandardProposal


def compute_curved_log_density(positions):
    return stats.norm.logpdf(positions[:, 0]) + stats.norm.logpdf(
        positions[:, 1], positions[:, 0] ** 2 / 2, 0.5
    )


@pytest.mark.parametrize("fit_count", [0, 1, 2])
def test_importance_weights_recover_a_curved_density(fit_count):
    rng, proposal = np.random.default_rng(1), StandardProposal(2, 0.5)
    for _ in range(fit_count):
        positions = proposal.draw_positions(rng, 1500)
        log_weights = compute_curved_log_density(positions) - proposal.compute_log_density(positions)
        proposal = FittedProposal.from_weighted_draws(proposal, positions, log_weights, rng)
    positions = proposal.draw_positions(rng, 200_000)
    weights = (
        2 * np.pi * np.exp(compute_curved_log_density(positions) - proposal.compute_log_density(positions))
    )
    assert weights.mean() == pytest.approx(1, abs=0.012)
    assert np.average(positions[:, 1], weights=weights) == pytest.approx(0.5, abs=0.03)
    assert (weights.var() < 0.5) == (fit_count > 0)
