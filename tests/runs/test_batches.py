import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from bayesform.cli import main
from bayesform.models.resolve import resolve_model
from bayesform.runs import run as pipeline
from bayesform.runs.directory import build_file_stems
from bayesform.spec.request import Request


def slope(fit):
    return fit.trace.draws["x"]


def test_a_segment_is_the_fit_of_its_own_rows(working_directory, rows):
    fits = bf.run("run.yaml", by="region", out="out")
    assert list(fits) == ["East", "North", "West"] and fits.comparison is None
    for truth, (region, fit) in enumerate(fits.items(), 1):
        np.testing.assert_array_equal(slope(fit), slope(bf.fit("run.yaml", rows[rows.region == region])))
        np.testing.assert_array_equal(slope(fit), slope(bf.load(f"out/fits/{region}.nc")))
        assert slope(fit).mean() == pytest.approx(truth, abs=0.3)
    pd.testing.assert_frame_equal(pd.read_csv("out/summary.csv", index_col=[0, 1]), fits.summary())
    with pytest.raises(bf.BayesformError, match="several fits.*North.nc"):
        bf.load("out")
    with pytest.raises(KeyError, match="Did you mean 'North'"):
        fits["north"]


@pytest.mark.parametrize(
    "levels", [["007", "7", "NA"], [2020, 2021, 2022.5], ["O'Hara", "../..", "=a, é"], [True, False]]
)
@pytest.mark.parametrize("in_memory", [False, True])
def test_any_segment_is_saved_inside_the_directory_and_knows_its_rows(
    working_directory, rows, levels, in_memory
):
    rows = rows.assign(region=np.resize(np.array(levels, dtype=object), len(rows))).infer_objects()
    rows.to_csv("rows.csv", index=False)
    data = rows if in_memory else None
    fits = bf.run("run.yaml", data, by="region", na=[], filter="x > -9", out="out")
    assert set(fits) == set(map(str, levels)) and len(
        list((working_directory / "out/fits").iterdir())
    ) == len(levels)
    for fit in fits.values():
        model = fit.model.resolved
        assert resolve_model(Request(model.spec, frame=data)).frame.index.equals(model.frame.index)


def test_names_that_a_file_system_would_confuse_get_their_own_files():
    stems = build_file_stems(["a", "A", "b/c", "b_c", "b?c", "北", "南", "x" * 300, "x" * 301])
    assert len({stem.casefold() for stem in stems.values()}) == len(stems)
    assert all(
        stem.isascii() and "/" not in stem and stem[0] != "." and len(stem) < 99 for stem in stems.values()
    )


def test_models_are_compared_and_the_written_spec_repeats_them(working_directory, monkeypatch, capsys):
    (working_directory / "parent.yaml").write_text("formula: y ~ x\n")
    (working_directory / "models.yaml").write_text(
        "data: rows.csv\nhypotheses: x > 0\nmodels:\n  one slope: parent.yaml\n  slopes: y ~ x * region\n"
        "  tight:\n    formula: y ~ x\n    priors: {x: 'Normal(0, 0.05)'}\n"
    )
    assert main(["run", "models.yaml", "--out", "out", "--seed", "1"]) == 0
    assert "Comparison" in capsys.readouterr().out
    assert pd.read_csv("out/comparison.csv", index_col=0).index.tolist() == ["slopes", "one slope", "tight"]
    assert pd.read_csv("out/tables/hypotheses.csv")["fit"].tolist() == ["one slope", "slopes", "tight"]
    monkeypatch.chdir(working_directory.parent)
    again = bf.run(working_directory / "out/spec.yaml")
    np.testing.assert_array_equal(
        slope(again["tight"]), slope(bf.load(working_directory / "out/fits/tight.nc"))
    )


def test_registry_entries_run_on_the_batchs_data():
    fits = bf.run(
        "premier_league", simulated=True, seed=1, models=["premier_league", "premier_league_independent"]
    )
    assert len(fits.comparison) == 2 and "simulated" in repr(fits)


def test_fits_of_different_rows_are_not_compared(working_directory):
    fits = bf.run("run.yaml", models={"all": {}, "some": {"filter": "x > 0"}})
    assert fits.comparison is None and "not compared" in repr(fits)


def test_a_grid_fits_every_combination(working_directory):
    fits = bf.run("run.yaml", grid={"x": ["Normal(0, 0.01)", "Normal(0, 5)"], "area": [0, "Normal(0, 1)"]})
    assert len(fits) == len(fits.comparison) == 4
    assert (
        slope(fits["x=Normal(0, 0.01), area=0"]).mean()
        < 0.1
        < 1.5
        < slope(fits["x=Normal(0, 5), area=0"]).mean()
    )


def test_models_are_compared_within_each_segment(working_directory):
    fits = bf.run("run.yaml", by="region", models={"flat": "y ~ 1", "line": "y ~ x"}, holdout=0.2)
    assert fits.comparison.loc["North"].index.tolist() == ["line, North", "flat, North"]
    assert fits["line, North"].model.resolved.row_count == 40


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("by: regoin", "run.yaml:4.*Did you mean 'region'"),
        ("by: owner", "No segment can be fitted"),
        ("by: region\npriors: {area: {Z: 1}}", "run.yaml:5.*level of area"),
        ("grid:\n  x:\n    - Normal(0, 1)\n    - Normal(0, -1)", "run.yaml:[57]"),
        ("grid: {x: [1, 1]}", "both be named 'x=1'"),
        ("grid: {x: []}", "run.yaml:4"),
        ("models:\n  a:\n    famly: t", "run.yaml:6.*Did you mean 'family'"),
        ("models:\n  a: y ~ x\n  b: y ~ z", "In 'b'.*run.yaml:6.*column 'z'"),
        ("models:\n  a: {by: region}", "is not valid inside"),
        ("models:\n  '': y ~ x", "run.yaml"),
        ("grid: {" + ", ".join(f"t{i}: [1, 2, 3]" for i in range(30)) + "}", "past the limit"),
    ],
)
def test_an_error_in_the_request_stops_it_before_sampling(working_directory, monkeypatch, text, cause):
    monkeypatch.setattr(pipeline, "run_jobs", lambda *_, **__: pytest.fail("It sampled."))
    (working_directory / "run.yaml").write_text((working_directory / "run.yaml").read_text() + text)
    with pytest.raises(bf.BayesformError, match=cause):
        bf.run("run.yaml")


def test_fit_does_not_ignore_batch_keys(working_directory):
    with pytest.raises(bf.BayesformError, match="bf.run"):
        bf.fit("run.yaml", by="region")


def test_rows_with_no_segment_are_not_dropped_without_overwrite(working_directory, rows):
    rows.loc[3, "region"] = None
    with pytest.raises(bf.BayesformError, match="missing in row 3"):
        bf.run("run.yaml", rows, by="region")


def test_a_segment_may_lack_a_level_that_has_a_prior(working_directory, rows):
    rows = rows[(rows.region != "East") | (rows.area != "C")]
    fits = bf.run("run.yaml", rows, by="region", priors={"area": {"C": "Normal(0, 1)"}})
    assert len(fits) == 3 and "area[C]" in " ".join(fits["East"].model.notes)


def test_a_failed_segment_loses_no_other_and_only_it_is_fitted_once_fixed(working_directory, rows, capsys):
    rows.assign(x=rows.x.mask(rows.index == 1)).to_csv("rows.csv", index=False)
    command = ["run", "run.yaml", "--set", "by=region", "--out", "out"]
    assert main(command) == 2
    assert "North: FAILED. " in capsys.readouterr().out
    assert set(pd.read_csv("out/summary.csv")["fit"]) == {"East", "West"}
    rows.to_csv("rows.csv", index=False)
    assert main(command) == 0
    assert "Reused 2 of 3 fits" in capsys.readouterr().err
    assert set(pd.read_csv("out/summary.csv")["fit"]) == {"East", "North", "West"}


@pytest.mark.parametrize("stop", [KeyboardInterrupt, MemoryError])
def test_a_rerun_resumes(working_directory, monkeypatch, capsys, stop):
    infer, sampled = pipeline.sample_posterior, []

    def failing_second(model):
        sampled.append(model.spec.filter)
        if len(sampled) == 2:
            raise stop
        return infer(model)

    monkeypatch.setattr(pipeline, "sample_posterior", failing_second)
    command = ["fit", "y ~ x", "rows.csv", "--set", "by=region", "--set", "cores=1", "--out", "out"]
    assert main(command) == (130 if stop is KeyboardInterrupt else 2)
    assert main(command) == 0
    assert len(sampled) == 4 and sampled.count("region == 'North'") == 2
    assert set(pd.read_csv("out/summary.csv")["fit"]) == {"East", "North", "West"}
