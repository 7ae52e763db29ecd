import arviz as az
import numpy as np
import openpyxl
import pytest

import bayesform as bf
from bayesform.results.publication import write_estimates

TITLE = "=1+1 <b>50%_|\\x"


def test_selection_by_kind_and_name_keeps_each_row(gaussian):
    whole = gaussian.summary()
    selections = [
        ({"kind": "fixed"}, ["Intercept", "x", "area[B]", "area[C]"]),
        ({"kind": "scale"}, ["1|team_sigma", "sigma"]),
        ({"kind": "level"}, [name for name in whole.index if name.startswith("1|team[")]),
        ({"parameters": ["area", "1|team[Man [U]]"]}, ["area[B]", "area[C]", "1|team[Man [U]]"]),
    ]
    for options, names in selections:
        table = gaussian.summary(**options)
        assert sorted(table.index) == sorted(names)
        np.testing.assert_allclose(table, whole.loc[table.index])
    with pytest.raises(bf.BayesformError, match="The model has: "):
        gaussian.summary(kind="correlation")


def test_exponentiation_applies_to_draws_and_spares_scales(poisson):
    table, samples = poisson.summary(0.9, interval="hdi", exponentiate=True), poisson.posterior.samples
    for name, draws in (
        ("Intercept", np.exp(samples["Intercept"])),
        ("1|team_sigma", samples["1|team_sigma"]),
    ):
        expected = [draws.mean(), *az.hdi(draws, prob=0.9)]
        np.testing.assert_allclose(table.loc[name, ["mean", "lower", "upper"]], expected)
    np.testing.assert_array_equal(poisson.summary(parameters="x", return_draws=True).loc["x"], samples["x"])


@pytest.mark.parametrize(
    ("suffix", "escaped"),
    [
        ("md", r"=1+1 \<b\>50%\_\|\\x"),
        ("tex", r"=1+1 \textless{}b\textgreater{}50\%\_\textbar{}\textbackslash{}x"),
        ("html", "=1+1 &lt;b&gt;50%_|\\x"),
    ],
)
def test_text_formats_escape_titles_and_labels(gaussian, poisson, tmp_path, suffix, escaped):
    path = write_estimates(
        {TITLE: gaussian, "b": poisson}, tmp_path / f"t.{suffix}", labels={"x": TITLE}, digits=3
    )
    text, row = path.read_text(encoding="utf-8"), poisson.summary().loc["x"]
    assert text.count(escaped) == 2 and TITLE not in text
    assert f"{row['mean']:.3f} [{row['lower']:.3f}, {row['upper']:.3f}]" in text


def test_a_workbook_aligns_fits_and_holds_no_formula(gaussian, poisson, tmp_path):
    path = write_estimates({TITLE: gaussian, "b": poisson}, tmp_path / "t.xlsx", parameters=["sigma", "x"])
    sheet = openpyxl.load_workbook(path).active
    assert (sheet["B1"].value, sheet["B1"].data_type) == (TITLE, "s")
    assert [cell.value for cell in sheet["A"]][:4] == ["Parameter", "x", "sigma", "Observations"]
    assert sheet["B3"].value.startswith("0.") and not sheet["C3"].value
    with pytest.raises(bf.StorageError, match="overwrite"):
        write_estimates(gaussian, path)
    with pytest.raises(bf.BayesformError, match="Did you mean 'sigma'"):
        write_estimates(gaussian, tmp_path / "u.md", parameters="sigmma")
