from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import signal

import bayesform as bf
from bayesform.cli import main
from bayesform.utils.resources import list_examples
from bayesform.verification import check, sampling
from bayesform.verification.differences import compute_differences, compute_threshold
from bayesform.verification.matching import match_parameters
from bayesform.verification.source import count_code_lines
from tests.cli.catalog import table

pytestmark = pytest.mark.filterwarnings("ignore")
TEAMS = ["All Stars", "Average", "Just Having Fun"]


@pytest.mark.parametrize(
    ("name", "dataset", "parameters"),
    [
        ("insurance_claims", "car_insurance", 13),
        ("foul_calls", "nba_fouls", 899),
        ("team_ratings", "team_games_100", 3),
        ("premier_league", "premier_league", 43),
    ],
)
def test_each_case_study_agrees_with_hand_written_pymc(name, dataset, parameters, real_data):
    real_data(dataset)
    result = bf.verify(name, seed=1, draws=1000 if name == "foul_calls" else 2000)
    assert result.passed, result
    assert len(result.table) == parameters
    assert len(str(result).splitlines()) < 70


def test_swapping_two_priors_of_the_hand_written_model_fails(real_data, tmp_path, capsys):
    real_data("car_insurance")
    source = list_examples()["insurance_claims"].read_text()
    swapped = source.replace('"C": 0.25', '"C": 5.33').replace('"F": 5.33', '"F": 0.25')
    (tmp_path / "swapped.py").write_text(swapped)
    options = ["--against", str(tmp_path / "swapped.py"), "--out", str(tmp_path / "out")]
    assert main(["verify", "insurance_claims", "--seed", "1", "--set", "draws=1000", *options]) == 1
    assert "FAILED" in capsys.readouterr().out
    written = pd.read_csv(tmp_path / "out" / "differences.csv", index_col="parameter")
    assert written["z_mean"].abs().idxmax() == "area[F]"
    assert written["agrees"]["lam"]
    assert (tmp_path / "out" / "forest.png").read_bytes().startswith(b"\x89PNG")


def ratings(data, teams=TEAMS[::-1], name="rating"):
    index = pd.Index(teams)
    with pm.Model(coords={"team": teams}) as model:
        rating = pm.Normal(name, 0, 1, dims="team")
        lead = rating[index.get_indexer(data["team_a"])] - rating[index.get_indexer(data["team_b"])]
        pm.Bernoulli("a_wins", logit_p=lead, observed=data["a_wins"])
    return model


@pytest.fixture(scope="module")
def fit():
    return bf.fit("team_ratings", seed=1)


@pytest.fixture(scope="module")
def result(fit):
    return bf.verify(fit, against=ratings)


def test_levels_are_matched_by_label_not_by_position(result, fit):
    assert result
    assert list(result.table["mean"]) == pytest.approx(list(fit.summary()["mean"]))
    assert result.theirs.lines == 7
    assert {text.get_text() for text in result.plot().legends[0].texts} == {"bayesform", "hand-written PyMC"}


@pytest.mark.parametrize("fault", ["unmatched", "unconverged"])
def test_agreement_in_what_was_compared_is_not_enough(result, fault):
    spoiled = replace(result, **{fault: ("The reason.",)})
    assert not spoiled
    assert "The reason." in str(spoiled)
    assert "PASSED" not in str(spoiled)


def test_a_partial_match_fails():
    rows = table()
    with pm.Model() as theirs:
        pm.Normal("y", pm.Normal("Intercept", 0, 9), pm.HalfNormal("noise", 9), observed=rows["y"])
    result = bf.verify(
        "y ~ 1", rows, priors={"Intercept": "Normal(0, 9)", "sigma": "HalfNormal(9)"}, against=theirs, seed=1
    )
    assert result.table["agrees"].all()
    assert not result.passed
    assert result.unmatched == ("The hand-written model lacks sigma.",)


def test_too_few_draws_are_inconclusive_and_the_hand_written_model_runs_longer(capsys):
    assert main(["verify", "team_ratings", "--set", "draws=30", "--set", "seed=1"]) == 3
    printed = " ".join(capsys.readouterr().out.split())
    assert "INCONCLUSIVE: Our fit has not converged" in printed
    assert "The hand-written model has not converged" in printed
    assert " 480 " in printed


def test_what_cannot_be_compared_is_rejected_before_sampling(fit, monkeypatch, tmp_path):
    monkeypatch.setattr(sampling, "run_nutpie", None)
    monkeypatch.setattr(check, "_fit_model", None)
    (tmp_path / "broken.py").write_text("def build(data):\n    return data['nope']\n")
    (tmp_path / "exits.py").write_text("raise SystemExit(0)\n")
    (tmp_path / "empty.py").write_text("")
    (tmp_path / "forest.png").write_text("mine")
    for keywords, words in [
        ({"against": lambda data: ratings(data, name="skill")}, r"Nothing .* \(skill\) .* \(rating\)"),
        ({"against": tmp_path / "broken.py"}, "failed on line 2: KeyError: 'nope'"),
        ({"against": tmp_path / "exits.py"}, "SystemExit"),
        ({"against": tmp_path / "empty.py"}, "has no model"),
        ({"against": tmp_path / "absent.py"}, "no Python file"),
        ({"against": lambda data: None}, "returned NoneType"),
        ({"against": 3}, "takes a PyMC model"),
        ({"out": tmp_path}, "already exists"),
    ]:
        with pytest.raises(bf.BayesformError, match=words):
            bf.verify("team_ratings", **keywords)
    with pytest.raises(bf.BayesformError, match="no hand-written model"):
        bf.verify("y ~ x", table())


def test_a_yaml_file_cannot_choose_a_python_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text("open('ran', 'w')")
    for name in ("mine.py", "mine", str(tmp_path / "mine"), "../" * 20 + str(tmp_path / "mine")):
        (tmp_path / "run.yaml").write_text(f"extends: team_ratings\nagainst: {name}\n")
        assert main(["verify", "run.yaml"]) == 2
        assert "only a built-in example" in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def test_matching_follows_labels_through_any_order_of_dims():
    ours = bf.model("y ~ 0 + C(band) + (0 + b | a)", table(), priors={"b|a": "Normal(0, 1)"}).resolved
    coords = {"place": ["west", "north", "south"], "kind": ["v", "u"], "band": [10.0, 1.0, 2.0, 5.0]}
    with pm.Model(coords=coords) as theirs:
        pm.Normal("b | a", dims=("place", "kind"))
        pm.Normal("C(band)", dims="band")
        pm.HalfNormal("sigma", shape=2)
    matching = match_parameters(ours, theirs)
    places = {pair.label: pair.variable_position for pair in matching.pairs}
    assert (places["b|a[u, north]"], places["b|a[v, south]"], places["C(band)[10]"]) == (3, 4, 0)
    assert matching.unmatched == [
        "Only the hand-written model has C(band)[5].",
        "'sigma' has no labels in the hand-written model. Give it dims with coords.",
    ]


def chains(rng, parameters):
    """Autocorrelated draws with sd 1 and heavier tails than a normal's, as a group's effects have."""
    normal = signal.lfilter([0.75**0.5], [1, -0.5], rng.normal(size=(4, 1000, parameters)), axis=1)
    return normal * np.exp(0.3 * rng.normal(size=normal.shape) - 0.09)


def test_900_parameters_from_one_posterior_agree_and_a_small_change_in_one_does_not():
    rng, labels = np.random.default_rng(0), list(map(str, range(900)))
    ours, theirs = chains(rng, 900) * 1e-20, chains(rng, 900) * 1e-20
    same = compute_differences(ours, theirs, labels)
    assert same["agrees"].all()
    assert same[["z_mean", "z_sd"]].std().tolist() == pytest.approx([1, 1], abs=0.1)
    theirs[..., 0] += 0.35e-20
    theirs[..., 1] *= 1.3
    theirs[..., 2] = 0
    theirs[0, 0, 3] = np.nan
    assert list(same.index[~compute_differences(ours, theirs, labels)["agrees"]]) == ["0", "1", "2", "3"]
    assert 3.5 < compute_threshold(1) < compute_threshold(900) < 6


def test_lines_of_code_leave_out_what_is_not_code():
    assert count_code_lines(b'"""Two\nlines."""\n\n# why\nx = (1,\n  2)  # so\n') == 2
