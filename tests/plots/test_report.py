import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayesform as bf
from bayesform.cli.app import dispatch_command
from bayesform.outputs.drawing.chart import Dots, Panel, Scale, choose_ticks
from bayesform.outputs.executor import OutputResults
from bayesform.report.drawing import build_drawing
from bayesform.report.page import render_report
from bayesform.report.tables import build_grid


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.pieces = [], [], []
        self.feed(html[html.index("<body>") :])
        self.text = " ".join(self.pieces)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.pieces += filter(None, [data.strip()])


def render_page(fit, tables=None):
    return Page(render_report(fit._context, fit.sampling, tables and OutputResults(tables)))


def test_the_page_is_self_contained_and_in_order(line, tmp_path):
    html = line.report(tmp_path / "new" / "page.html").read_text(encoding="utf-8")
    page = Page(html)
    assert page.text.startswith("Converged.") and "Left out" not in page.pieces
    assert re.findall('<h2 id="(.*?)"', html) == [
        "answers",
        "estimates",
        "model",
        "priors",
        "checks",
        "reproduce",
    ]
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert not re.search(r"https?:|url\(|@import", html)


def test_the_estimates_are_the_fits(line):
    pieces = render_page(line).pieces
    at = pieces.index("x", pieces.index("r_hat"))
    draws = line.posterior.samples["x"]
    expected = [draws.mean(), draws.std(), *np.quantile(draws, [0.025, 0.975])]
    assert list(map(float, pieces[at + 1 : at + 5])) == pytest.approx(expected, abs=0.001)


def test_users_text_stays_text(line):
    table = pd.DataFrame({"<b>": ["<img src=x>"]})
    page = render_page(line, tables={"<u>": table})
    assert not {"script", "b", "u", "img"} & set(page.tags)
    assert {"g[<script>alert(1)</script>]", r"g[$\frac$ {{ 7 * 7 }}]", "<img src=x>"} <= set(page.pieces)


def test_an_unconverged_fit_says_so_first(unconverged):
    assert render_page(unconverged).text.startswith("NOT CONVERGED")


def test_a_simulated_dataset_says_simulated_and_shows_what_its_entry_requests():
    fit = bf.fit("premier_league", simulated=True, seed=1, hypotheses=["home > 0"])
    page = render_page(fit)
    assert "The data are simulated." in page.pieces and "home > 0" in page.pieces
    headings = ["The final table", "Attack and defence", "Estimates and intervals", "Trace and rank"]
    assert [piece for piece in page.pieces if piece in headings] == headings


def test_a_fit_without_data_says_what_is_left_out(line, tmp_path):
    page = render_page(bf.load(line.save(tmp_path / "shared.fit", include_data=False)))
    assert "FILE must hold the same 400 rows" in page.text
    assert re.search("Left out .*Predictive check .*saved without its data", page.text)
    assert {"Trace and rank", "Prior against posterior"} <= set(page.pieces)


def test_flat_priors_are_left_out_with_the_reason(rows):
    fit = bf.fit("y ~ x", rows, priors={"Intercept": "Flat", "x": "Flat", "sigma": "HalfFlat"}, seed=1)
    assert "Left out Prior against posterior A flat prior cannot be drawn" in render_page(fit).text


def test_the_reproduction_steps_repeat_the_fit_and_names_no_directory_or_row(rows, tmp_path):
    directory = tmp_path / "private client"
    directory.mkdir()
    rows.to_csv(directory / "rows.csv", index=False)
    (directory / "first.yaml").write_text("formula: y ~ x\ndata: rows.csv\npriors:\n  x: Normal(0, 3)\n")
    fit = bf.fit(directory / "first.yaml", predictions={"keep": list(rows.columns)})
    page = render_page(fit)
    for hidden in ("private client", str(tmp_path), "policy-"):
        assert hidden not in page.text
    assert "first.yaml:4" in page.pieces
    (directory / "model.yaml").write_text(next(piece for piece in page.pieces if "sampler:" in piece))
    assert np.array_equal(bf.fit(directory / "model.yaml").posterior.draws["x"], fit.posterior.draws["x"])


def test_the_report_names_no_directory_of_an_outputs_file_or_of_extra_data(rows, tmp_path):
    cells = tmp_path / "cells.csv"
    pd.DataFrame({"x": [0.0, 1.0], "n": [3, 1]}).to_csv(cells, index=False)
    fit = bf.fit("y ~ x", rows, extra_data={"cells": cells}, poststratification=[{"table": cells}], seed=1)
    text = render_page(fit).text
    assert "table: cells.csv" in text and "cells: cells.csv" in text and tmp_path.name not in text


@pytest.mark.filterwarnings("ignore::bayesform.errors.BayesformWarning")
def test_the_reproduction_steps_repeat_an_entry_whose_formula_was_changed(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: insurance_claims\nformula: claimcst0 ~ gender\n")
    fit = bf.fit(tmp_path / "mine.yaml", simulated=True, plots=[])
    page = Page(fit.report(tmp_path / "page.html").read_text(encoding="utf-8"))
    (tmp_path / "model.yaml").write_text(next(piece for piece in page.pieces if "sampler:" in piece))
    assert bf.fit(tmp_path / "model.yaml").summary().equals(fit.summary())


def test_a_report_replaces_nothing_without_overwrite(line, tmp_path):
    path = tmp_path / "page.html"
    path.write_text("mine")
    with pytest.raises(bf.BayesformError, match="already exists"):
        line.report(path)
    assert path.read_text() == "mine"
    assert "Converged" in line.report(path, overwrite=True).read_text(encoding="utf-8")


@pytest.mark.filterwarnings("ignore::bayesform.errors.BayesformWarning")
def test_the_command_reports_a_saved_fit(line, unconverged, tmp_path):
    for name, fit, code in (("good", line, 0), ("bad", unconverged, 3)):
        saved = tmp_path / f"{name}.fit"
        fit.save(saved)
        assert dispatch_command(["report", str(saved)]) == code
        assert "Trace and rank" in saved.with_suffix(".html").read_text(encoding="utf-8")
    with pytest.raises(bf.BayesformError, match="would replace the fit"):
        dispatch_command(["report", str(saved), "--out", str(saved), "--overwrite"])


def test_marks_and_ticks_share_their_scale():
    dot = Dots(np.array([2.0]), np.array([30.0]))
    drawn = build_drawing(Panel("", [dot], Scale(limits=(0, 8)), Scale(limits=(0, 40))))
    assert drawn.paths[0].outline.startswith("M250 250h")
    assert (25, "2") in drawn.x_ticks and (75, "30") in drawn.y_ticks


@given(st.floats(-1000, 1000), st.floats(0.01, 1000), st.integers(-12, 12))
def test_tick_labels_are_few_and_true(start, span, power):
    low, high = start * 10.0**power, (start + span) * 10.0**power
    ticks = choose_ticks(low, high)
    assert 2 <= len(ticks) <= 6
    for value, text in ticks.items():
        assert float(text.replace(",", "")) == pytest.approx(value, rel=0, abs=(high - low) / 1000)


def test_probabilities_are_percentages_and_other_fractions_are_not():
    columns = {"a_wins": [0.8123, 1.0], "sd": [0.05, 0.0], "mean": [0.25, 0.5], "lower": [0.125, 0.5]}
    grid = build_grid(pd.DataFrame(columns, pd.Index([0.5, 0.75], name="draw")))
    assert grid.rows == [
        ("0.5000", "81.2%", "5.0%", "0.2500", "0.1250"),
        ("0.7500", ">99.9%", "<0.1%", "0.5000", "0.5000"),
    ]


def test_a_wider_table_is_stacked_at_a_greater_width():
    narrow, wide = (build_grid(pd.DataFrame(np.full((1, count), 1234.5))).min_width for count in (2, 30))
    assert narrow <= 24 and wide > 70


def test_a_failed_check_comes_before_the_answers(rows):
    fit = bf.fit("y ~ x", rows, priors={"x": "Normal(0, 0.05)"}, sensitivity=True, seed=1)
    assert re.match(r"These checks failed\. Sensitivity: prior and data disagree \(", render_page(fit).text)


def test_a_batch_has_one_report_with_its_comparison(rows, tmp_path):
    models = {"slope": {"formula": "y ~ x"}, "<b>full": {"formula": "y ~ x + g"}}
    batch = bf.run("y ~ x", rows, models=models, seed=1, cores=1, out=tmp_path / "out")
    for path in (tmp_path / "out" / "report.html", batch.report(tmp_path / "page.html")):
        html = path.read_text(encoding="utf-8")
        page, ids = Page(html), re.findall(' id="(.*?)"', html)
        at = page.pieces.index("<b>full")
        assert float(page.pieces[at + 1]) == pytest.approx(batch.comparison["elpd"].iloc[0], abs=0.1)
        assert "b" not in page.tags and page.pieces.count("Priors") == 4
        assert len(ids) == len(set(ids)) and {link[1:] for link in page.links} <= set(ids)


@pytest.mark.filterwarnings("ignore::bayesform.errors.BayesformWarning")
def test_a_batch_report_leads_with_failed_segments_and_has_no_row_labels(rows, tmp_path):
    data = rows.assign(part=np.arange(400) % 6, x=rows.x.where(rows.index != 0)).set_index("secret")
    batch = bf.run("y ~ x", data, by="part", seed=1, cores=1)
    page = Page(batch.report(tmp_path / "page.html").read_text(encoding="utf-8"))
    assert "policy-0" in batch.failures["0"] and "policy-" not in page.text
    assert page.text.startswith("Some fits FAILED. 0: FAILED.")
