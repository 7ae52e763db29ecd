"""Files that each format's first release wrote. If these fail, fix the migration: the files never change."""

import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import bayesform as bf
from bayesform.storage.container import FORMAT
from tests.fixtures.generate import MODELS, predict_first_response

FIXTURES = Path(__file__).parents[1] / "fixtures"
DIRECTORY = FIXTURES / "format_1"
NAMES = ("terms", "curves", "pairs", "trials", "censored", "ordinal", "categories", "league", "shared")
KINDS = ("numeric", "categorical", "membership", "monotonic", "grouping", "smooth", "process")


@pytest.mark.filterwarnings("ignore::bayesform.BayesformWarning")
@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.nc")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_it_opens_and_gives_the_results_that_it_gave(path):
    fit = bf.load(path, functions={"halved": lambda x: x / 2})
    new = pd.DataFrame(json.loads(path.with_name("new_rows.json").read_text("utf-8")))
    actual = [*fit.summary()["mean"], *predict_first_response(fit, new)]
    np.testing.assert_allclose(
        actual, json.loads(path.with_suffix(".json").read_text()), rtol=1e-7, atol=1e-10
    )
    assert "Formula" in repr(fit)


def test_the_files_cover_every_kind_of_term():
    records = ""
    for name in NAMES:
        with h5py.File(DIRECTORY / f"{name}.nc") as file:
            records += file["bayesform"].attrs["record"]
    assert [kind for kind in KINDS if f'"kind":"{kind}"' not in records] == []
    assert "Infinity" in records


def test_the_current_format_has_a_file_for_each_model():
    assert {path.stem for path in (FIXTURES / f"format_{FORMAT}").glob("*.nc")} == set(MODELS)
