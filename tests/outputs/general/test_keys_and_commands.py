import io

import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from bayesform.cli.app import dispatch_command
from tests.outputs.support import compute_tables

SPEC = """
formula: y ~ x + area + (1|team)
data: rows.csv
seed: 1
cores: 1
holdout: test.csv
hypotheses: area[B] > area[C]
predictions: {data: new.csv, new_levels: average, keep: id}
prior_predictions: true
effects: [area, {by: area, average: true}]
contrasts: {of: x, values: [0, 2]}
slopes: x
rankings: {term: team, pairwise: true}
predictive_check: area
loo: true
kfold: 2
sensitivity: true
"""


@pytest.fixture(scope="module")
def directory(tmp_path_factory, rows, gaussian):
    path = tmp_path_factory.mktemp("analysis")
    rows.head(200).to_csv(path / "rows.csv", index=False)
    rows.tail(40).to_csv(path / "test.csv", index=False)
    (path / "new.csv").write_text("id,x,area,team\n007,1,A,Leeds\n=1+1,2,B,Luton\n")
    (path / "spec.yaml").write_text(SPEC)
    gaussian.save(path / "large.fit")
    bf.fit("y ~ x", rows, seed=1).save(path / "small.fit")
    return path


def test_each_key_gives_its_method_s_table(directory):
    fit = bf.fit(directory / "spec.yaml")
    fit.model.check_outputs()
    expected = {
        "hypotheses": fit.hypotheses(),
        "holdout": fit.score(),
        "predictions": fit.predict(directory / "new.csv", new_levels="average", keep="id"),
        "prior_predictions": fit.model.prior_predict(),
        "effects of area": fit.effects("area"),
        "effects of area (2)": fit.effects("area", average=True),
        "contrasts of x": fit.contrasts("x", [0, 2]),
        "slope of x": fit.slopes("x"),
        "ranking of team": fit.ranking("team"),
        "pairs of team": fit.pairwise("team"),
        "predictive_check": fit.predictive_check("area"),
        "loo": fit.loo().table(),
        "kfold": fit.kfold(2).table(),
        "sensitivity": fit.sensitivity(),
    }
    tables = compute_tables(fit)
    assert list(tables) == list(expected)
    for name, table in expected.items():
        pd.testing.assert_frame_equal(tables[name], table)
    assert fit.score()["value"]["rows"] == 40


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("hypotheses", "area[D] > 0", "level of area 'D'"),
        ("effects", "aera", "Did you mean 'area'"),
        ("slopes", "area", "no slope"),
        ("rankings", "x", "no levels"),
        ("predictions", "nowhere.csv", "no data file"),
        ("predictive_check", "teams", "Did you mean 'team'"),
        ("kfold", {"by": "area"}, "cannot be left out"),
    ],
)
def test_a_bad_request_is_rejected_before_sampling(rows, key, value, message):
    model = bf.model("y ~ x + area", rows, **{key: value})
    with pytest.raises(bf.BayesformError, match=f"In `{key}`.*{message}"):
        model.check_outputs()


def test_a_question_that_only_real_draws_can_answer_passes_the_check(rows):
    fit = bf.fit("y ~ x + area", rows, hypotheses="log(x) / area[B] < 0", seed=1)
    fit.model.check_outputs()
    assert fit.hypotheses()["probability"].item() > 0.99


def test_predict_prints_csv_and_keeps_text_as_text(directory, gaussian, capsys):
    arguments = ["predict", str(directory / "large.fit"), str(directory / "new.csv")]
    with pytest.raises(bf.BayesformError, match="Luton"):
        dispatch_command(arguments)
    assert dispatch_command([*arguments, "--new-levels", "sample", "--keep", "id"]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out), dtype={"id": str})
    assert table["id"].tolist() == ["007", "'=1+1"]
    np.testing.assert_allclose(
        table["upper"], gaussian.predict(directory / "new.csv", new_levels="sample")["upper"]
    )


def test_predict_writes_a_file_but_replaces_nothing(directory, gaussian):
    (directory / "bare.csv").write_text("1;A\n2;B\n")
    arguments = ["predict", str(directory / "large.fit"), str(directory / "bare.csv"), "--population"]
    arguments += ["--set", "columns=[x, area]", "--out"]
    assert dispatch_command([*arguments, str(directory / "out.csv")]) == 0
    expected = gaussian.predict({"x": [1, 2], "area": ["A", "B"]}, groups=False)
    np.testing.assert_allclose(pd.read_csv(directory / "out.csv")["mean"], expected["mean"])
    with pytest.raises(bf.BayesformError, match="already exists"):
        dispatch_command([*arguments, str(directory / "out.csv")])
    with pytest.raises(bf.BayesformError, match="one of the inputs"):
        dispatch_command([*arguments, str(directory / "bare.csv"), "--overwrite"])


def test_compare_ranks_saved_fits(directory, gaussian, capsys):
    fits = [str(directory / "small.fit"), str(directory / "large.fit")]
    assert dispatch_command(["compare", *fits, "--out", str(directory / "ranked.csv")]) == 0
    printed = capsys.readouterr().out
    assert printed.index("large") < printed.index("small")
    assert pd.read_csv(directory / "ranked.csv")["elpd"][0] == pytest.approx(gaussian.loo().elpd)
    with pytest.raises(bf.BayesformError, match="different fits"):
        dispatch_command(["compare", fits[0], fits[0]])


def test_a_run_keeps_rows_out_and_its_saved_fit_gives_the_same_results(directory, capsys):
    (directory / "run.yaml").write_text(
        "formula: y ~ x + area\ndata: rows.csv\nseed: 1\ncores: 1\nholdout: {last: 50}"
    )
    fit = bf.run(directory / "run.yaml")
    fit.save(directory / "run.fit")
    loaded = bf.load(directory / "run.fit")
    assert loaded.model.resolved.row_count == 150
    pd.testing.assert_frame_equal(loaded.score(), fit.score())
    assert loaded.kfold(2).elpd == fit.kfold(2).elpd
    capsys.readouterr()
    assert dispatch_command(["predict", str(directory / "run.fit"), "--prior", "--keep", "area"]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    np.testing.assert_allclose(table["sd"], fit.model.prior_predict()["sd"])
