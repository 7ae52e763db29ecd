"""`load` compares the Python functions that it is given with those of the fit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayesform as bf

pytestmark = pytest.mark.filterwarnings("ignore:NOT CONVERGED")
FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format_1" / "terms.nc"
ORIGINAL = {
    "cap": lambda age: np.minimum(age, 60),
    "band": lambda age: np.where(age < 40, "young", "old"),
    "per": lambda a, b: a / b,
    "rate": lambda g: np.array([{"a": 1.0, "b": 2.0, "c": 5.0}[level] for level in g]),
    "root": np.sqrt,
}
CHANGED = {
    "cap": lambda age: np.minimum(age, 65),
    "band": lambda age: np.where(age < 45, "young", "old"),
    "per": lambda a, b: b / a,
    "rate": lambda g: np.array([{"a": 1.0, "b": 2.0, "c": 4.0}[level] for level in g]),
    "root": lambda y: 1 / 0,
}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(5)
    columns = {name: rng.uniform(1, 2, 80) for name in "uvy"}
    return pd.DataFrame(columns | {"age": rng.integers(18, 90, 80), "g": rng.choice(list("abc"), 80)})


@pytest.fixture(scope="module", params=[True, False], ids=["with_data", "without_data"])
def path(request, rows, tmp_path_factory):
    formula = "root(y) ~ cap(age) + band(age) + per(u, v) + rate(g) + (1|g)"
    fit = bf.fit(formula, rows, functions=ORIGINAL, seed=1, draws=10, tune=30, chains=1)
    directory = tmp_path_factory.mktemp("functions")
    first = fit.save(directory / "first.fit", include_data=request.param)
    # The fingerprints must survive a second save, which may have no rows to compute them from.
    return bf.load(first, functions=ORIGINAL).save(directory / "second.fit")


@pytest.mark.parametrize("name", CHANGED)
def test_changed_function_is_rejected(path, name):
    with pytest.raises(bf.SpecError, match=rf"`functions`, {name}\([^)]*\) no longer gives"):
        bf.load(path, functions=ORIGINAL | {name: CHANGED[name]})


@pytest.mark.filterwarnings("error::bayesform.BayesformWarning")
def test_equivalent_function_is_accepted(path):
    fit = bf.load(path, functions=ORIGINAL | {"per": lambda a, b: np.exp(np.log(a) - np.log(b))})
    assert set(fit.model.resolved.functions) == set(ORIGINAL)


def test_fingerprints_reveal_no_row(rows, tmp_path):
    rows = rows.assign(owner=[f"SECRET{index}" for index in range(len(rows))])
    functions = {"f": lambda u, owner: u * np.array([len(name) for name in owner])}
    fit = bf.fit("y ~ f(u, owner)", rows, functions=functions, seed=1, draws=10, tune=30, chains=1)
    content = fit.save(tmp_path / "a.fit", include_data=False).read_bytes()
    assert b"SECRET" not in content
    assert not [value for value in rows.u if str(value).encode() in content]


@pytest.mark.parametrize("function", [lambda x: x / 3, lambda x: x / 2 + 1, lambda x: 1 / 0])
def test_changed_function_of_a_format_1_fit_is_rejected(function):
    with pytest.raises(bf.SpecError, match=r"halved\(v\) no longer gives"):
        bf.load(FORMAT_1, functions={"halved": function})
