"""A wrong argument gives a `BayesformError`, never an exception from deeper down."""

import numpy as np
import pandas as pd
import pytest

import bayesform as bf

ROWS = pd.DataFrame(np.random.default_rng(4).normal(size=(20, 2)), columns=["x", "y"])
CALLS = {
    "target": lambda value: bf.fit(value, ROWS),
    "data": lambda value: bf.fit("y ~ x", value),
    "functions": lambda value: bf.model("y ~ x", ROWS, functions=value),
    "sampler": lambda value: bf.model("y ~ x", ROWS, sampler=value),
    "out": lambda value: bf.run("y ~ x", ROWS, out=value),
    "overwrite": lambda value: bf.run("y ~ x", ROWS, overwrite=value),
    "load": bf.load,
    "add_folder": bf.add_folder,
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    "value",
    [2.5, object(), len, [3], {"f": 3}, "\0", "\ud800", pd.NA],
    ids=lambda value: ascii(value).split(" at 0x")[0],
)
def test_wrong_argument_raises_a_bayesform_error(name, value):
    with pytest.raises(bf.BayesformError):
        CALLS[name](value)


def test_swapped_arguments_are_named():
    with pytest.raises(bf.SpecError, match="the data come second"):
        bf.fit(ROWS, "y ~ x")


def test_argument_of_a_run_is_not_suggested_as_a_key():
    with pytest.raises(bf.SpecError, match="argument of bf.run"):
        bf.fit("y ~ x", ROWS, out="results")


def test_python_caller_is_not_told_to_use_a_command_line_flag(tmp_path):
    (tmp_path / "summary.csv").touch()
    with pytest.raises(bf.StorageError, match="overwrite=True") as caught:
        bf.run("y ~ x", ROWS, out=tmp_path)
    assert "--" not in str(caught.value).replace(str(tmp_path), "")
