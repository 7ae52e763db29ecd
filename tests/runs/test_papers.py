"""Tables and reports of several fits, from YAML and the command line."""

import pytest

import bayesform as bf
from bayesform.cli import main
from bayesform.runs import run as pipeline

MODELS = "data: rows.csv\nseed: 1\nmodels: {'No area & more': y ~ x, Full: y ~ x + area}\n"


def test_the_key_the_command_and_python_write_the_same_table(working_directory):
    key = "estimates_table: {formats: [tex, md], kind: fixed, labels: {x: 'a=b'}, digits: 3}"
    (working_directory / "models.yaml").write_text(MODELS + key)
    fits = bf.run("models.yaml", out="out")
    expected = bf.write_estimates(fits, "python.tex", kind="fixed", labels={"x": "a=b"}, digits=3).read_text()
    assert r"No area \& more & Full" in expected and "sigma" not in expected
    assert (working_directory / "out/tables/estimates_table.tex").read_text() == expected
    assert (
        main(["table", "out", "--out", "command.tex", "--kind", "fixed", "--label", "x=a=b", "--digits", "3"])
        == 0
    )
    assert (working_directory / "command.tex").read_text() == expected
    bf.run("models.yaml", out="out", estimates_table={"formats": "html"})
    assert [path.name for path in (working_directory / "out/tables").iterdir()] == ["estimates_table.html"]


def test_a_misspelled_label_fails_before_sampling(working_directory, monkeypatch):
    monkeypatch.delattr(pipeline, "sample_posterior")
    with pytest.raises(bf.BayesformError, match="Did you mean 'sigma'"):
        bf.run("run.yaml", estimates_table={"labels": {"sigm": "Noise"}})


def test_the_report_command_restores_the_segments_and_failures_of_a_batch(working_directory, rows):
    rows.assign(y=rows.y.where(rows.region != "West", 1.0)).to_csv("rows.csv", index=False)
    (working_directory / "models.yaml").write_text(MODELS + "by: region")
    with pytest.warns(UserWarning, match="failed"):
        bf.run("models.yaml", out="out")
    assert main(["report", "out", "--out", "again.html"]) == 0
    expected, actual = (
        (working_directory / name).read_text().partition("Estimates side by side")[0]
        for name in ("out/report.html", "again.html")
    )
    assert "Full, West: FAILED" in actual and "elpd" in actual
    assert actual == expected


def test_the_report_command_compares_saved_fits(working_directory, rows):
    for name, formula in {"small": "y ~ x", "large": "y ~ x * region"}.items():
        bf.fit(formula, rows, seed=1).save(f"{name}.fit")
    assert main(["report", "small.fit", "large.fit"]) == 2
    assert main(["report", "small.fit", "large.fit", "--out", "large.fit", "--overwrite"]) == 2
    assert main(["report", "small.fit", "large.fit", "--out", "both.html"]) == 0
    assert "elpd" in (working_directory / "both.html").read_text()


def test_latex_has_no_character_that_pdflatex_rejects(working_directory):
    bf.run("run.yaml", out="out", estimates_table={"formats": "tex", "labels": {"x": "β₁ for x ≥ 5"}})
    text = (working_directory / "out/tables/estimates_table.tex").read_text()
    assert r"$\beta$$_1$ for x $\geq$ 5 &" in text
