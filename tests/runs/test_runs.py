import json
import signal
import time

import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from bayesform.cli import main
from bayesform.runs import run as pipeline
from bayesform.runs.directory import lock_output_directory
from bayesform.spec.yaml_text import read_yaml

EVERY_RUN = {"fit.nc", "spec.yaml", "summary.csv", "summary.txt", "report.html", "run.json"}


def contents(directory):
    files = (file for file in directory.rglob("*") if file.is_file() and file.name != ".bayesform-lock")
    return {file.relative_to(directory).as_posix(): file.read_bytes() for file in files}


def assert_same_draws(first, second):
    assert first.trace.draws.keys() == second.trace.draws.keys()
    for name, values in first.trace.draws.items():
        np.testing.assert_array_equal(values, second.trace.draws[name])


@pytest.fixture
def brief_report(monkeypatch):
    monkeypatch.setattr("bayesform.report.page.render_report", lambda *_, **__: "A report.")


def forbid_sampling(monkeypatch):
    monkeypatch.setattr(pipeline, "sample_posterior", lambda _: pytest.fail("It sampled."))


def test_a_run_prints_and_writes_everything(working_directory, capsys):
    asked = ["--set", "hypotheses=x > 0", "--set", "plots=forest", "--set", "holdout=0.2"]
    assert main(["run", "run.yaml", "--out", "out", *asked]) == 0
    written, printed = contents(working_directory / "out"), capsys.readouterr().out
    assert set(written) == EVERY_RUN | {"plots/forest.png", "tables/hypotheses.csv", "tables/holdout.csv"}
    assert "x > 0" in printed and "Converged" in printed and written["summary.txt"].decode() in printed
    assert written["plots/forest.png"].startswith(b"\x89PNG")
    fit = bf.load("out")
    assert fit.model.resolved.row_count == 120
    pd.testing.assert_frame_equal(pd.read_csv("out/summary.csv", index_col=0), fit.summary())
    spec, _ = read_yaml(working_directory / "out/spec.yaml")
    assert (spec["sampler"]["seed"], spec["versions"]["bayesform"]) == (1, bf.__version__)


def test_without_out_nothing_is_written_drawn_or_compiled_by_pymc(working_directory, start_python):
    before = contents(working_directory)
    process = start_python(
        "import sys; from bayesform.cli import main\n"
        "code = main(['fit', 'y ~ x', 'rows.csv', '--seed', '1', '--set', 'plots=forest'])\n"
        "print(code, sorted({'bayesform.outputs.drawing.canvas', "
        "'pymc', 'distributed'} & sys.modules.keys()))"
    )
    assert process.communicate()[0].endswith("0 []\n")
    assert contents(working_directory) == before


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"priors": {"area": {"B": "Normal(1, 0.1)"}}},
        {"priors": {"common": "Normal(0, 0.01)"}},
        {"formula": "claimcst0 ~ gender"},
    ],
    ids=["as shipped", "merged by level", "wider key wins", "inherited priors unused"],
)
def test_the_written_spec_gives_the_same_draws(working_directory, brief_report, monkeypatch, settings):
    first = bf.run("insurance_claims", simulated=True, plots=[], out="out", **settings)
    monkeypatch.chdir(working_directory.parent)
    assert_same_draws(first, bf.run(working_directory / "out/spec.yaml"))


def test_a_spec_from_other_releases_says_so(working_directory):
    with pytest.warns(bf.BayesformWarning, match="written with nutpie 0.1 "):
        bf.run("run.yaml", versions={"nutpie": "0.1"})


def test_all_output_from_a_simulated_version_says_so(working_directory, capsys):
    assert (
        main(["run", "premier_league", "--simulated", "--seed", "1", "--set", "plots=[]", "--out", "out"])
        == 0
    )
    assert "simulated" in capsys.readouterr().out
    silent = [
        name
        for name, content in contents(working_directory / "out").items()
        if b"simulated" not in content.lower()
    ]
    assert silent == ["run.json"]


def test_the_same_run_is_reused_whole(working_directory, rows, brief_report, monkeypatch, capsys):
    first = bf.run("run.yaml", out="out")
    before = contents(working_directory / "out")
    (working_directory / "out/summary.csv").unlink()
    rows.assign(owner="unused").to_csv("rows.csv", index=False)
    forbid_sampling(monkeypatch)
    again = bf.run("run.yaml", out="out")
    assert "Reused the saved fit" in capsys.readouterr().err
    assert again.idata.identical(first.idata) and repr(again) == repr(first)
    assert contents(working_directory / "out") == before
    assert_same_draws(first, bf.run("run.yaml", out="out", cores=1, progress=False))
    assert_same_draws(first, bf.run("out/spec.yaml", out="out"))


CHANGES = {
    "value": lambda rows, _: {"data": rows.assign(y=rows.y.mask(rows.index == 5, 0.123))},
    "level name": lambda rows, _: {"data": rows.replace({"C": "D"})},
    "row": lambda rows, _: {"data": rows[:-1]},
    "seed": lambda *_: {"seed": 2},
    "prior": lambda *_: {"priors": {"x": "Normal(0, 1)"}},
    "draws": lambda *_: {"draws": 900},
    "version": lambda _, patch: (
        patch.setattr("bayesform.runs.key.get_versions", lambda _: {"bayesform": "9"}) or {}
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_is_neither_reused_nor_written_over(
    working_directory, rows, brief_report, monkeypatch, capsys, change
):
    bf.run("run.yaml", rows, out="out")
    before, changed = contents(working_directory / "out"), {"data": rows} | CHANGES[change](rows, monkeypatch)
    with pytest.raises(bf.BayesformError, match="another spec, data, seed or version"):
        bf.run("run.yaml", out="out", **changed)
    assert contents(working_directory / "out") == before
    fresh = bf.run("run.yaml", out="out", overwrite=True, **changed)
    assert "Reused" not in capsys.readouterr().err
    assert_same_draws(fresh, bf.load("out"))


def test_with_no_seed_a_directory_keeps_the_one_drawn_for_it(working_directory, brief_report, capsys):
    first, again, other = (bf.run("y ~ x", "rows.csv", out=out) for out in ("a", "a", "b"))
    assert first.seed == again.seed != other.seed
    assert capsys.readouterr().err.count("Reused") == 1


def test_a_fit_that_calls_python_is_not_reused(working_directory, brief_report):
    first, second = (
        bf.run("y ~ f(x)", "rows.csv", seed=1, functions={"f": f}, out="out", overwrite=True)
        for f in (np.positive, np.negative)
    )
    assert first.summary()["mean"]["f(x)"] > 1 > -1 > second.summary()["mean"]["f(x)"]


def test_a_damaged_fit_is_never_reused(working_directory, brief_report):
    first = bf.run("run.yaml", out="out")
    (file := working_directory / "out/fit.nc").write_bytes(file.read_bytes()[:-500])
    with pytest.raises(bf.BayesformError, match="truncated"):
        bf.run("run.yaml", out="out")
    bf.run("run.yaml", out="out", overwrite=True)
    assert_same_draws(first, bf.load("out"))


def test_a_users_files_are_kept(working_directory, brief_report):
    (working_directory / "out").mkdir()
    (summary := working_directory / "out/summary.csv").write_text("mine")
    with pytest.raises(bf.BayesformError, match="would replace: summary.csv"):
        bf.run("run.yaml", out="out")
    summary.rename(notes := working_directory / "out/notes.csv")
    bf.run("run.yaml", out="out", hypotheses="x > 0")
    summary.write_text("edited")
    bf.run("run.yaml", out="out", hypotheses="x > 0")
    assert summary.read_text() == "edited"
    (working_directory / "out/tables/own.csv").write_text("mine")
    bf.run("run.yaml", out="out", overwrite=True)
    assert set(contents(working_directory / "out")) == EVERY_RUN | {"notes.csv", "tables/own.csv"}
    assert notes.read_text() == "mine"


def test_a_manifest_cannot_have_files_outside_the_directory_deleted(working_directory, brief_report):
    (working_directory / "out").mkdir()
    listed = {"fits": {"../rows.csv": ""}, "files": {str(working_directory / "run.yaml"): ""}}
    (working_directory / "out/run.json").write_text(json.dumps(listed))
    bf.run("run.yaml", out="out", overwrite=True)
    assert (working_directory / "rows.csv").exists() and (working_directory / "run.yaml").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--out", "rows.csv"], "is a file"),
        (["--out", "rows.csv/out"], "Cannot write"),
        (["--out", "out", "--set", "plots=forrest"], "Did you mean 'forest'"),
        (["--out", "out", "--set", "hypotheses=area[Z] > 0"], "Z"),
        (["--out", "out", "--set", "season=true"], "season"),
        (["--out", "out", "--set", "priors.xx=1"], "Did you mean 'x'"),
    ],
)
def test_bad_input_is_found_before_sampling(working_directory, monkeypatch, capsys, arguments, cause):
    forbid_sampling(monkeypatch)
    assert main(["run", "run.yaml", *arguments]) == 2
    assert cause in capsys.readouterr().err
    assert not (working_directory / "out").exists()


def test_an_unconverged_fit_is_saved_and_exits_3_when_reused_too(working_directory, brief_report, capsys):
    for _ in range(2):
        assert main(["fit", "y ~ x", "rows.csv", "--draws", "20", "--out", "out"]) == 3
        assert "NOT CONVERGED" in capsys.readouterr().out
    assert not bf.load("out").converged


@pytest.mark.parametrize(
    ("broken", "lost"),
    [
        ("bayesform.report.page.render_report", "report.html"),
        ("bayesform.plots.catalog.build_plot", "plots/forest.png"),
        ("bayesform.outputs.executor.OutputResults.add_result", "tables/hypotheses.csv"),
    ],
)
def test_a_failing_output_loses_nothing_else(
    working_directory, brief_report, monkeypatch, capsys, broken, lost
):
    monkeypatch.setattr(broken, lambda *_, **__: 1 / 0)
    assert main(["run", "run.yaml", "--out", "out", "--set", "plots=forest", "--set", "hypotheses=x>0"]) == 2
    assert "ZeroDivisionError" in capsys.readouterr().err
    assert set(contents(working_directory / "out")) == (
        EVERY_RUN | {"plots/forest.png", "tables/hypotheses.csv"}
    ) - {lost}
    assert bf.load("out").converged


def test_a_full_disk_keeps_the_earlier_results_and_hands_back_the_draws(
    working_directory, brief_report, start_python
):
    bf.run("run.yaml", out="out")
    before = contents(working_directory / "out")
    output, errors = start_python(
        "import resource, bayesform as bf\n"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000))\n"
        "try: bf.run('run.yaml', seed=2, out='out', overwrite=True)\n"
        "except bf.BayesformError as error: print(error, error.result.seed)"
    ).communicate()
    assert "File too large" in output and output.endswith(" 2\n"), errors
    assert contents(working_directory / "out") == before


def test_a_second_run_is_turned_away_and_a_killed_one_leaves_no_obstacle(
    working_directory, brief_report, start_python
):
    process = start_python(
        "import os, time, bayesform as bf\n"
        "os.fsync = lambda _: (print('writing'), time.sleep(60))\n"
        "bf.run('run.yaml', seed=2, out='out')"
    )
    assert process.stdout.readline() == "writing\n"
    with pytest.raises(bf.BayesformError, match="Another run is writing"):
        bf.run("run.yaml", out="out", overwrite=True)
    process.kill()
    process.wait()
    with pytest.raises(bf.BayesformError, match="no saved fit"):
        bf.load("out")
    bf.run("run.yaml", out="out")
    assert set(contents(working_directory / "out")) == EVERY_RUN


def test_the_lock_holds_within_one_process_too(working_directory):
    with (
        lock_output_directory(working_directory / "out", {"": "key"}, None, False),
        pytest.raises(bf.BayesformError, match="Another run"),
    ):
        bf.run("run.yaml", out="out")


@pytest.mark.parametrize(
    ("setup", "function"),
    [("", "hamiltonian.MarkovChain.advance"), ("hamiltonian.MIN_TUNE = 1e9", "nutpie.sample")],
    ids=["fixed paths", "nuts"],
)
def test_ctrl_c_while_sampling_leaves_no_fit(working_directory, start_python, setup, function):
    process = start_python(
        "import sys, nutpie; from bayesform.cli import main\n"
        f"from bayesform.engines.native import hamiltonian\n{setup}\nsample = {function}\n"
        f"{function} = lambda *a, **k: (sample(*a, **k), print('sampling'))[0]\n"
        "settings = ['--set', 'family=t', '--set', 'tune=3000000', '--set', 'cores=1']\n"
        "sys.exit(main(['run', 'run.yaml', *settings, '--out', 'out']))"
    )
    assert process.stdout.readline() == "sampling\n"
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    assert process.wait(20) == 130
    assert contents(working_directory / "out") == {}
