"""The fixed-path sampler's integrator and transitions, against algebra and SciPy."""

import numpy as np
import pytest
from scipy import stats

from bayesform.engines.native.compiler import functions
from bayesform.engines.native.compiler.graph import create_input, sum_all
from bayesform.engines.native.compiler.program import Program
from bayesform.engines.native.hamiltonian import STAGE_COUNTS
from bayesform.engines.native.trajectories import MarkovChain, build_splitting


def start_chain(build_log_density, center, scale):
    x = create_input(len(center))
    program = Program.from_log_density(x, sum_all(build_log_density(x)))
    return MarkovChain(program, np.full(len(center), 0.5), center, scale, np.random.default_rng(1))


@pytest.mark.parametrize("stage_count", STAGE_COUNTS)
def test_a_splitting_is_reversible_and_integrates_cubics(stage_count):
    rotations, kicks = build_splitting(stage_count)
    assert len(rotations) == stage_count
    np.testing.assert_allclose(rotations, rotations[::-1], rtol=1e-13)
    np.testing.assert_allclose(kicks, kicks[::-1], rtol=1e-13)
    nodes = np.append(0, rotations.cumsum())
    np.testing.assert_allclose([kicks @ nodes**power for power in range(4)], 1 / np.arange(1, 5))


def test_the_chains_own_normal_has_no_energy_error():
    center, scale = np.array([3.0, -1.0]), np.array([0.5, 2.0])
    chain = start_chain(lambda x: (x - center) * (x - center) * (-0.5 / scale**2), center, scale)
    assert np.abs(chain.advance(np.empty((20, 2)), 2)[1]).max() < 1e-12


@pytest.mark.parametrize(("stage_count", "long_fraction"), [(2, 0.0), (3, 0.5), (6, 0.0)])
def test_a_skewed_target_is_exact_under_the_wrong_normal(stage_count, long_fraction):
    shapes = np.array([2.0, 5.0, 9.0])
    chain = start_chain(lambda x: x * shapes - functions.exp(x), np.ones(3), np.array([0.7, 0.7, 0.6]))
    draws = np.empty((200_000, 3))
    errors = chain.advance(draws, stage_count, long_fraction)[1]
    assert (np.abs(errors) > 0.01).mean() > 0.1
    for column, shape in zip(draws[::20].T, shapes, strict=True):
        assert stats.kstest(column, stats.loggamma(shape).cdf).pvalue > 0.001


def test_delayed_rejection_is_exact_where_most_first_trajectories_fail():
    chain = start_chain(lambda x: x * 0.7 - functions.exp(x), np.zeros(1), np.full(1, 7.0))
    draws = np.empty((400_000, 1))
    _, errors, last_errors = chain.advance(draws, 2)
    is_refined, has_moved = errors[1:] != last_errors[1:], np.diff(draws[:, 0]) != 0
    assert (is_refined & has_moved).sum() > 0.3 * has_moved.sum()
    assert stats.kstest(draws[::20, 0], stats.loggamma(0.7).cdf).pvalue > 0.001


def test_a_trajectory_that_leaves_the_support_is_rejected():
    chain = start_chain(lambda x: functions.log(x) - x, np.ones(1), np.ones(1))
    draws = np.empty((2000, 1))
    errors = chain.advance(draws, 3)[1]
    assert np.isinf(errors).any()
    assert draws.min() > 0
