"""What we assume of nutpie and Numba that they do not document, and of our own start-up."""

import os
import signal
import subprocess
import sys
import textwrap
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special

import bayesform as bf
from bayesform.engines.native.bridge import build_nutpie_model
from bayesform.engines.native.compiler.graph import create_input
from bayesform.engines.native.compiler.program import Program
from bayesform.engines.native.engine import NativeEngine
from bayesform.engines.nutpie_import import nutpie
from bayesform.engines.nuts import run_nutpie
from bayesform.engines.protocol import Settings
from bayesform.utils.progress import Progress

QUIET = Progress(False)
# nutpie refuses to start where a gradient is exactly zero, as it is at the mode.
START = np.array([0.3])
SETTINGS = Settings(draws=4000, tune=100, chains=2, cores=2, seed=1, target_accept=0.8)
SHORT_CHECK = (
    "import numpy as np; from bayesform.diagnostics.statistics import compute_diagnostics; "
    "print(compute_diagnostics(np.eye(9)))"
)


def start_python(code, **env):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, env=os.environ | env, **pipes)


@pytest.fixture(scope="module")
def whitening():
    """Three counts and a flat prior: the rate's posterior is Gamma(2, 3), which is far from normal."""
    model = bf.model("y ~ 1", pd.DataFrame({"y": [0, 1, 1]}), family="poisson", priors={"Intercept": "Flat"})
    return NativeEngine(model.resolved, QUIET).modes[0].whitening


EXACT_NORMAL = {"exact_normal_trajectory": True, "max_step_size": 1.1}


def compute_z_scores(whitening, options):
    """Of the mean, the variance and the lower tail, from the spread between many long chains."""
    compiled = build_nutpie_model(whitening.program, lambda seed: START)
    chains, stats = run_nutpie(compiled, replace(SETTINGS, chains=30), QUIET, **options)
    assert stats["step_size"].max() <= 1.1 * options.get("max_step_size", np.pi)
    assert stats["tree_depth"].max() <= options.get("maxdepth", 10)
    rate = np.exp([whitening.forward.run_batch(chain["position"])[1][:, 0] for chain in chains])
    errors = np.mean(
        [rate - 2 / 3, (rate - 2 / 3) ** 2 - 2 / 9, (rate < 0.05) - special.gammainc(2, 0.15)], axis=2
    )
    return np.abs(errors.mean(axis=1)) / errors.std(axis=1, ddof=1) * np.sqrt(30)


@pytest.mark.parametrize("options", [{}, EXACT_NORMAL, EXACT_NORMAL | {"maxdepth": 2}])
def test_each_integrator_that_we_use_is_unbiased(whitening, options):
    assert compute_z_scores(whitening, options).max() < 4


def test_a_set_integration_time_is_biased_which_is_why_we_avoid_it(whitening):
    assert compute_z_scores(whitening, EXACT_NORMAL | {"target_integration_time": 2.6}).max() > 6


def test_the_raw_trace_starts_with_exactly_the_tuning_draws(whitening):
    compiled = build_nutpie_model(whitening.program, lambda seed: START)
    trace = nutpie.sample(compiled, draws=20, tune=30, chains=1, progress_bar=False, return_raw_trace=True)
    assert trace.get_arrow_trace()[1][0].column("tuning").to_pylist() == [True] * 30 + [False] * 20


def test_nutpie_retries_a_start_with_no_density_and_we_explain_its_failure(whitening):
    starts = iter([np.array([1e9]), np.array([np.nan])])
    recovering = build_nutpie_model(whitening.program, lambda seed: next(starts, START))
    assert run_nutpie(recovering, SETTINGS, QUIET)[1]["diverging"].shape == (2, 4000)
    broken = Program.from_log_density(x := create_input(1), x * np.nan)
    with pytest.raises(bf.BayesformError, match="no point with a finite density"):
        run_nutpie(build_nutpie_model(broken, lambda seed: START), SETTINGS, QUIET)


def test_ctrl_c_raises_instead_of_returning_a_short_trace():
    child = start_python("""
        import bayesform as bf
        from bayesform.utils.progress import Progress

        Progress.update = lambda self, stage, *_: stage == "Sampling" and print("sampling", flush=True)
        try:
            bf.fit("foul_calls", simulated=True, draws=20_000, chains=2)
        except KeyboardInterrupt:
            print("interrupted")
    """)
    assert child.stdout.readline() == "sampling\n"
    child.send_signal(signal.SIGINT)
    assert child.communicate()[0].endswith("interrupted\n")


def test_a_native_fit_compiles_nothing_new_and_imports_nothing_heavy(whitening):
    engine_is_cached = bf.fit("team_ratings", seed=1).converged
    output, errors = start_python("""
        import sys
        import bayesform as bf

        bf.fit("premier_league", simulated=True, seed=1).summary()
        bf.fit("insurance_claims", simulated=True, seed=1).summary()
        print(sorted({"pymc", "pytensor", "bambi", "arviz", "matplotlib"} & set(sys.modules)))
        import nutpie
        print(sys.modules["nutpie.sample"].arviz.from_dict is __import__("arviz").from_dict)
    """).communicate()
    assert engine_is_cached
    assert (output, errors) == ("[]\nTrue\n", "")


def test_two_processes_may_fill_an_empty_cache_at_once(tmp_path):
    racers = [start_python(SHORT_CHECK, BAYESFORM_CACHE=str(tmp_path)) for _ in range(2)]
    results = [racer.communicate() for racer in racers]
    later = start_python(SHORT_CHECK, BAYESFORM_CACHE=str(tmp_path)).communicate()
    assert any("once for this install" in errors for _, errors in results)
    assert results[0][0] == results[1][0] == later[0] != ""
    assert later[1] == ""


def test_it_works_with_nowhere_to_write(tmp_path):
    (tmp_path / "file").touch()
    child = start_python(SHORT_CHECK, BAYESFORM_CACHE=str(tmp_path / "file"))
    assert "set BAYESFORM_CACHE to a writable directory" in child.communicate()[1]
    assert child.returncode == 0


def test_progress_shows_when_asked_and_not_otherwise(capsys):
    bf.fit("team_ratings", seed=1, progress=False)
    assert "Checking" not in capsys.readouterr().err
    bf.fit("team_ratings", seed=1, progress=True)
    assert "Checking convergence" in capsys.readouterr().err
