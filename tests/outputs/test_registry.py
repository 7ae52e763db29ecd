import ast
import inspect
import pydoc
import subprocess
import sys
import warnings
from contextlib import suppress
from functools import partial
from importlib import import_module
from itertools import product
from pathlib import Path
from pkgutil import walk_packages

import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from bayesform import outputs, plots
from bayesform.outputs.general.r2 import compute_r2
from bayesform.outputs.registry import Output
from bayesform.plots.catalog import build_plot
from bayesform.results.publication import write_estimates
from bayesform.results.stub import STUB_PATH, render_stub
from bayesform.spec.output_index import locate_outputs

pytestmark = pytest.mark.filterwarnings("ignore::bayesform.BayesformWarning")

REQUIRED_ARGUMENTS = {"text": "x > 0", "of": "x", "term": "g", "home": "Team 01", "away": "Team 02"}
SPORTS_METHODS = ("match_probabilities", "ranked_probability_score", "score_grid", "season")
UNUSUAL_VALUES = [
    None,
    True,
    -1,
    2.5,
    np.nan,
    "",
    "nothing",
    b"x",
    [],
    [None],
    ["g", "g"],
    [["g"]],
    [(1, 2)],
    {},
    {"x": None},
    {"x": [[1]]},
    {"g": 3},
    {"g"},
    np.array(["g"]),
    pd.Series([1, 2]),
    pd.DataFrame(),
    object(),
    Path("nothing.csv"),
]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"x": rng.normal(size=48), "g": list("abcd") * 12, "h": list("uuv") * 16})
    return table.assign(n=rng.poisson(2, 48), cost=rng.gamma(3, 1, 48))


@pytest.fixture(scope="module")
def calls(data, matches):
    """For each method of Fit: an unconverged fit that suits it, and its required arguments."""
    short = {"draws": 25, "tune": 25, "seed": 1, "cores": 1}
    counts = bf.fit("n ~ x + h + (1|g)", data, family="poisson", holdout={"last": 6}, **short)
    league = bf.fit("premier_league_forecast", matches, **short)
    fits = dict.fromkeys(SPORTS_METHODS, league) | {"win_probabilities": bf.fit("team_ratings_5", **short)}
    fits |= {"price_markets": league, "compute_rating_paths": bf.fit("team_ratings_dynamic", **short)}
    required = REQUIRED_ARGUMENTS | {
        "table": data.head(),
        "severity": bf.fit(
            "cost ~ 1",
            data.query("n > 0").drop(columns="n").reset_index(),
            family="gamma",
            link="log",
            **short,
        ),
    }
    result = {}
    for name, location in locate_outputs("fit").items():
        parameters = inspect.signature(getattr(counts, name)).parameters.values()
        arguments = {
            p.name: required[p.name] for p in parameters if p.default is p.empty and p.kind != p.VAR_KEYWORD
        }
        result[name] = fits.get(name, counts), arguments | ({"k": 2} if location.function == "kfold" else {})
    return result


def test_the_source_scan_finds_every_registered_output():
    modules = [
        import_module(m.name) for p in (outputs, plots) for m in walk_packages(p.__path__, f"{p.__name__}.")
    ]
    registered = {value for module in modules for value in vars(module).values() if isinstance(value, Output)}
    scanned = {
        location.load()
        for kind in ("fit", "model", "key", "plot")
        for location in locate_outputs(kind).values()
    }
    assert scanned == registered
    assert set(locate_outputs("key")) == {o.declaration["key"] for o in registered if "key" in o.declaration}


def test_the_stub_is_current():
    assert STUB_PATH.read_text(encoding="utf-8") == render_stub(), "Run python -m bayesform.results.stub"
    methods = {node.name for node in ast.walk(ast.parse(render_stub())) if isinstance(node, ast.FunctionDef)}
    assert methods == {*locate_outputs("fit"), *locate_outputs("model")}


def test_help_shows_each_method_with_its_options():
    text = pydoc.render_doc(bf.Fit, renderer=pydoc.plaintext)
    assert all(f"{name}(" in text for name in locate_outputs("fit"))
    assert "The number of seasons to simulate" in text
    assert "bins" in inspect.signature(bf.Fit.lift).parameters


def test_a_plain_fit_imports_no_output():
    code = (
        "import sys, bayesform as bf; repr(bf.fit('y ~ 1', {'y': [1.0, 2.5, 2.0, 4.0]}, seed=1))\n"
        "print([m for m in sys.modules if m.startswith('bayesform.outputs.') and m.count('.') > 2])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize("name", locate_outputs("fit"))
def test_every_method_warns_the_caller_of_an_unconverged_fit(calls, name):
    fit, arguments = calls[name]
    with warnings.catch_warnings(record=True, action="always") as caught:
        getattr(fit, name)(**arguments)
    assert [warning.filename for warning in caught if str(warning.message) == str(fit.verdict)] == [__file__]


@pytest.mark.parametrize("name", sorted(locate_outputs("fit").keys() - {"kfold"}))
def test_no_argument_raises_a_raw_exception(calls, name):
    fit, arguments = calls[name]
    arguments = arguments | ({"simulations": 10} if name == "season" else {})
    failures = []
    for option in [*locate_outputs("fit")[name].load().signature.options, "unknown"]:
        for value in UNUSUAL_VALUES:
            try:
                with suppress(bf.BayesformError):
                    getattr(fit, name)(**arguments | {option: value})
            except Exception as error:
                failures.append(f"{option}={value!r:.30}: {error!r:.100}")
    assert not failures, "\n".join(failures)


def test_a_wrong_argument_count_names_the_options(calls):
    fit = calls["ranking"][0]
    for arguments in ((), ("g", True)):
        with pytest.raises(bf.BayesformError, match="term, ascending"):
            fit.ranking(*arguments)


def test_a_message_suggests_only_options_that_the_call_takes(matches):
    officiated = matches.assign(referee=np.resize(["Ames", "Bell", "Cole"], len(matches)))
    fit = bf.fit(
        "premier_league_forecast", officiated, formula="goals ~ (1|attack) + (1|referee)", draws=25, seed=1
    )
    with pytest.raises(bf.BayesformError, match="Dunn") as caught:
        fit.score_grid("Team 01", "Team 02", referee="Dunn")
    assert "new_levels" not in str(caught.value)
    with pytest.raises(bf.BayesformError, match="new_levels"):
        fit.predict(officiated.head(1).assign(referee="Dunn"))


def test_holdout_rows_reach_the_method_the_plot_and_the_report(data, tmp_path):
    labeled = data.assign(x=data["x"].where(data.index != 2), n=data["n"].where(data.index != 5, 900))
    labeled.index = [f"Dr. Secret ({index})" for index in data.index]
    keys = {"holdout": {"last": 9}, "lift": {"bins": 2}, "loo": True, "predictions": True, "missing": "drop"}
    fit = bf.fit("n ~ x", labeled, family="poisson", seed=1, draws=200, **keys)
    table = fit.lift(bins=2)
    assert table["exposure"].sum() == 9
    np.testing.assert_allclose(fit.plot("lift").axes[0].lines[0].get_ydata(), table["expected"])
    page = fit.report(tmp_path / "page.html").read_text(encoding="utf-8")
    assert "On the 9 holdout rows" in page
    assert "Secret" in fit.loo().warnings[0] and "Pareto k is above" in page
    assert "Secret" not in page


def test_plots_priors_and_comparisons_raise_no_raw_exception(calls, tmp_path):
    fit, league = calls["lift"][0], calls["season"][0]
    targets = [
        (partial(bf.compare, [fit, fit]), ["method", "data", "k", "by", "seed"]),
        (
            partial(write_estimates, fits=fit, path=tmp_path / "table.md", overwrite=True),
            ["fits", "parameters", "kind", "interval", "prob", "exponentiate", "labels", "digits"],
        ),
    ]
    for name, location in locate_outputs("model").items():
        targets.append((partial(getattr(fit.model, name), draws=2), location.load().signature.options))
    for name in ("forest", "trace", "effects", "lift", "goals", "residuals", "survival"):
        plot = partial(build_plot, (league if name == "goals" else fit)._context, name)
        targets.append((plot, locate_outputs("plot")[name].load().signature.options))
    for function, options in targets:
        for option, value in product(options, UNUSUAL_VALUES[1:]):
            with suppress(bf.BayesformError):
                assert function(**{option: value}) is not None


def test_a_run_writes_an_output_s_note_and_files(data, tmp_path, monkeypatch):
    monkeypatch.setitem(
        compute_r2.declaration, "encode_files", lambda table: {"r2.txt": table.index[0].encode()}
    )
    for _ in range(2):
        bf.run("cost ~ x", data, r2={"prob": 0.5}, out=tmp_path / "out", seed=1, draws=200)
        assert (tmp_path / "out/tables/r2.txt").read_text() == "conditional"
    assert pd.read_csv(tmp_path / "out/tables/r2.csv")["note"][0].startswith("On the response scale")
