import ast
import runpy
import subprocess
import sys

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import stats

import bayesform as bf
from bayesform.cli import main
from bayesform.engines.pymc.files import write_script
from tests.cli.catalog import MODELS, model_named, table

pytestmark = pytest.mark.filterwarnings("ignore")
UNCOMPILED = pytensor.compile.Mode("py", "None")


def exported(model, directory):
    script, _ = write_script(model.resolved, directory / "model.py")
    return runpy.run_path(str(script))["model"]


def random_point(graph, seed):
    """Values of the free variables, a little way from PyMC's first guess."""
    rng, start = np.random.default_rng(seed), pm.initial_point.make_initial_point_fn
    with pytensor.config.change_flags(mode=UNCOMPILED):
        first = start(model=graph)(0)
    moved = [first[v.name] + rng.normal(0, 0.1, first[v.name].shape) for v in graph.value_vars]
    values = evaluate(graph.value_vars, graph.replace_rvs_by_values(graph.free_RVs), moved)
    return {variable.name: value for variable, value in zip(graph.free_RVs, values, strict=True)}


def evaluate(inputs, outputs, values):
    return pytensor.function(inputs, outputs, mode=UNCOMPILED, on_unused_input="ignore")(*values)


def log_density(graph, point, *, likelihood_only=False):
    plain = pm.model.transform.conditioning.remove_value_transforms(graph)
    chosen = [*plain.observed_RVs, *plain.potentials] if likelihood_only else None
    values = [point[variable.name] for variable in plain.free_RVs]
    return evaluate(plain.value_vars, plain.logp(chosen), values)


def assert_same_density(model, directory):
    script, reference = exported(model, directory), model.to_pymc()
    assert {v.name for v in script.free_RVs} == {v.name for v in reference.free_RVs}
    point = random_point(script, 1)
    expected = log_density(reference, point)
    assert np.isfinite(expected)
    assert log_density(script, point) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_each_kind_of_term_has_one_log_density_in_pymc_bambi_and_the_script(name, tmp_path):
    model = model_named(name)
    assert_same_density(model, tmp_path)
    bambi_model, graph = model.to_bambi(), model.to_pymc()
    bambi_model.build()
    point = random_point(graph, 2)
    assert log_density(bambi_model.backend.model, point) == pytest.approx(log_density(graph, point), rel=1e-9)


HOSTILE = [
    '"); import os; os.abort() #', "'''\"\"\"", "line\nraise SystemExit", "back\\", "{0}{data}", "=SUM(A1)",
    "<script>$x$", "a, b", "Ünï\u2028code",
]  # fmt: skip


def test_hostile_names_stay_text(tmp_path):
    rows = table().assign(level=HOSTILE * 10)
    names = {
        "x": '"]); raise SystemExit #\nraise SystemExit',
        "z": "pm",
        "g": "class",
        "b": "data",
        "y": "{y}",
    }
    formula = f"`{{y}}` ~ `{names['x']}` + pm + data + level + (1 | class)"
    model = bf.model(formula, rows.rename(columns=names))
    script = exported(model, tmp_path)
    tree = ast.parse((tmp_path / "model.py").read_text(encoding="utf-8"))
    assert not [node for node in ast.walk(tree) if isinstance(node, ast.Raise)]
    assert list(script.coords["level_dim"]) == sorted(HOSTILE)[1:]
    assert set(pd.read_parquet(tmp_path / "model_data.parquet")["level"]) == set(HOSTILE)

    point = random_point(script, 0)
    by_level = dict(zip(script.coords["level_dim"], point["level"], strict=True))
    mean = (
        point["Intercept"]
        + point[names["x"]] * rows.x
        + point["pm"] * rows.z
        + point["data"] * (rows.b == "v")
    )
    mean += rows.level.map(by_level).fillna(0) + point["1|class"][rows.g.str[1].astype(int)]
    expected = stats.norm.logpdf(rows.y, mean, point["sigma"]).sum()
    assert log_density(script, point, likelihood_only=True) == pytest.approx(expected)


def test_the_script_samples_alone_from_any_directory_and_finds_our_posterior(tmp_path):
    fit = bf.fit("premier_league", simulated=True, seed=1)
    script = fit.export(tmp_path / "kept" / "league.py")
    blocked = "import runpy, sys; sys.modules['bayesform'] = None;"
    blocked += f"runpy.run_path({str(script)!r}, run_name='__main__')"
    done = subprocess.run([sys.executable, "-c", blocked], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    printed = {line.split()[0]: line.split()[1] for line in done.stdout.splitlines() if len(line.split()) > 1}
    for name in ("home", "1|attack_sigma"):
        ours = fit.summary().loc[name]
        assert float(printed[name]) == pytest.approx(ours["mean"], abs=0.25 * ours["sd"])


def test_a_script_passes_verify(tmp_path):
    rows = table().assign(income=lambda rows: 40_000 * rows.z)
    fit = bf.fit("size ~ income + b", rows, family="cumulative", seed=1)
    result = bf.verify(fit, against=fit.export(tmp_path / "model.py"))
    assert result.passed, result


def test_export_replaces_nothing_unasked_and_writes_both_files_or_neither(tmp_path, capsys):
    arguments = ["export", "team_ratings", "--out", str(tmp_path / "m.py")]
    (tmp_path / "m_data.parquet").write_text("mine")
    assert main(arguments) == 2
    assert "m_data.parquet already exists" in capsys.readouterr().err
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("m_data.parquet", "mine")]
    assert main([*arguments, "--overwrite"]) == 0
    assert len(pd.read_parquet(tmp_path / "m_data.parquet")) == 100


def test_a_saved_fit_exports_the_same_script(tmp_path):
    fit = model_named("factors").fit(seed=1)
    fit.save(tmp_path / "saved.fit")
    assert main(["export", str(tmp_path / "saved.fit"), "--out", str(tmp_path / "b" / "m.py")]) == 0
    assert (tmp_path / "b" / "m.py").read_text() == fit.export(tmp_path / "a" / "m.py").read_text()


@pytest.mark.parametrize(("name", "cause"), [("pymc.py", "would hide"), ("model.txt", "must end in .py")])
def test_a_name_under_which_the_script_would_not_run_is_refused(name, cause, tmp_path):
    with pytest.raises(bf.BayesformError, match=cause):
        write_script(model_named("ordinal").resolved, tmp_path / name)
