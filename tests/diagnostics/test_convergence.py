import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal

import bayesform as bf
from bayesform.diagnostics.statistics import compute_diagnostics
from bayesform.engines.native.engine import NativeEngine


@given(
    chains=st.integers(2, 5),
    draws=st.integers(10, 300).map(lambda half: 2 * half),
    autocorrelation=st.sampled_from([-0.7, 0.0, 0.6, 0.98]),
    digits=st.sampled_from([1, 12]),
    seed=st.integers(0, 999),
)
def test_diagnostics_equal_arviz(chains, draws, autocorrelation, digits, seed):
    rng = np.random.default_rng(seed)
    values = signal.lfilter([1], [1, -autocorrelation], rng.standard_t(4, (chains, draws, 2)), axis=1).round(
        digits
    )
    dataset = xr.Dataset({"v": (("chain", "draw", "k"), values)})
    expected = [az.ess(dataset).v, az.ess(dataset, method="tail", prob=(0.05, 0.95)).v, az.rhat(dataset).v]
    np.testing.assert_allclose(compute_diagnostics(values).T, expected, rtol=1e-9)


@pytest.fixture
def line():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"x": (x := rng.normal(size=50)), "y": x + rng.normal(size=50)})


@pytest.fixture
def corrupt_runs(monkeypatch):
    """Makes the first `runs` runs of the sampler go wrong, and records the settings of every run."""

    def install(runs, corrupt):
        all_settings, sample = [], NativeEngine.sample

        def corrupted_sample(self, settings, progress):
            trace = sample(self, settings, progress)
            all_settings.append(settings)
            if len(all_settings) <= runs:
                corrupt(trace)
            return trace

        monkeypatch.setattr(NativeEngine, "sample", corrupted_sample)
        return all_settings

    return install


def add_divergences(trace):
    trace.stats["diverging"] = trace.draws["sigma"] > np.quantile(trace.draws["sigma"], 0.99)


def shift_first_chain(sd_count):
    def corrupt(trace):
        trace.draws["x"][0] += sd_count * trace.draws["x"].std()

    return corrupt


def test_divergences_bring_smaller_steps(line, corrupt_runs):
    all_settings = corrupt_runs(1, add_divergences)
    fit = bf.fit("y ~ x", line, seed=1)
    assert [settings.target_accept for settings in all_settings] == [0.8, 0.95]
    assert fit.converged
    assert "After 40 divergence(s), sampled again with tune=300, target_accept=0.95" in str(fit)


def test_a_near_miss_keeps_its_draws_and_adds_more(line, corrupt_runs):
    def repeat_minimum(trace):
        trace.draws["x"][:, :27] = trace.draws["x"].min()

    all_settings = corrupt_runs(1, repeat_minimum)
    fit = bf.fit("y ~ x", line, seed=1)
    assert [settings.draws for settings in all_settings] == [1000, 1000]
    assert fit.idata.posterior["x"].shape == fit.idata.sample_stats["diverging"].shape == (4, 2000)
    assert "added 1,000 draws" in str(fit)


def test_the_budget_ends_and_the_fit_says_so_everywhere(line, corrupt_runs):
    all_settings = corrupt_runs(9, shift_first_chain(3))
    with pytest.warns(bf.BayesformWarning, match=r"NOT CONVERGED.*disagree on x \(R-hat"):
        fit = bf.fit("y ~ x", line, seed=1)
    assert [settings.draws for settings in all_settings] == [1000, 2000, 4000]
    assert "NOT CONVERGED" in str(fit)
    assert "NOT CONVERGED" in fit._repr_html_()
    assert fit.idata.attrs["verdict"].startswith("NOT CONVERGED")
    with pytest.warns(bf.BayesformWarning, match="NOT CONVERGED"):
        fit.summary()


def test_a_retry_keeps_the_evidence_of_a_region_that_it_missed(line, corrupt_runs):
    corrupt_runs(1, shift_first_chain(20))
    with pytest.warns(bf.BayesformWarning, match="disagree on x.*several modes"):
        fit = bf.fit("y ~ x", line, seed=1)
    assert fit.idata.posterior["x"].shape == (4, fit.sampling.settings.draws) == (4, 1000)
    assert "missed a region" in fit.sampling.retries[-1]


def test_a_retry_that_visits_every_earlier_region_is_accepted(line, corrupt_runs):
    corrupt_runs(1, shift_first_chain(2))
    assert bf.fit("y ~ x", line, seed=1).converged


def test_user_specified_settings_are_honored(line, corrupt_runs):
    all_settings = corrupt_runs(9, add_divergences)
    with pytest.warns(bf.BayesformWarning, match="diverged, most of all at extreme values of sigma"):
        fit = bf.fit("y ~ x", line, seed=1, draws=700, tune=90, chains=3, target_accept=0.7)
    assert [(s.draws, s.tune, s.chains, s.target_accept) for s in all_settings] == [(700, 90, 3, 0.7)]
    assert not fit.converged


def test_an_improper_posterior_is_rejected():
    data = pd.DataFrame({"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]})
    with pytest.raises(bf.BayesformError, match="improper under the flat prior on x"):
        bf.fit("y ~ x", data, family="bernoulli", priors={"x": "Flat"}, seed=1)


def test_a_recorded_seed_repeats_an_unseeded_fit(line):
    first = bf.fit("y ~ x", line)
    assert first.idata.posterior.equals(bf.fit("y ~ x", line, seed=first.seed).idata.posterior)
