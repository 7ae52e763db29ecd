import inspect
import pydoc

import numpy as np
import pytest

import bayesform as bf
from bayesform.spec import keyword_types
from bayesform.spec.codegen import generate_files
from bayesform.spec.registry import build_request
from bayesform.spec.schema import Sampler, build_json_schema

DATA = dict(zip("xyz", np.random.default_rng(0).normal(size=(3, 30)), strict=True))


def test_generated_files_are_current():
    stale = [path.name for path, content in generate_files().items() if path.read_text("utf-8") != content]
    assert not stale, "Run: python -m bayesform.spec.codegen"


@pytest.mark.parametrize("name", ["fit", "model", "run"])
def test_help_and_types_cover_every_key_of_the_schema(name):
    function, schema = getattr(bf, name), build_json_schema()["properties"]
    keys = schema.keys() - ({"models", "grid", "by", "backtest"} if name != "run" else set())
    assert keys <= inspect.signature(function).parameters.keys()
    typed = keyword_types.RunKeywords if name == "run" else keyword_types.ModelKeywords
    assert typed.__optional_keys__ == keys - {"data", "formula"}
    text = pydoc.plain(pydoc.render_doc(function))
    for key in typed.__optional_keys__:
        assert f"    {key} : " in text
        assert " ".join(schema[key]["description"].split()) in text, key
    assert "missing : Literal['error', 'drop'] | None" in text
    assert keyword_types.SamplerKeywords.__optional_keys__ == Sampler.model_fields.keys()


def test_help_of_model_fit_lists_the_sampler_keys():
    assert set(inspect.signature(bf.Model.fit).parameters) == {"self", *Sampler.model_fields}
    assert "chains : int | None\n    Independent chains. Default: 4." in bf.Model.fit.__doc__


@pytest.fixture
def entry(tmp_path):
    (path := tmp_path / "entry.yaml").write_text("description: Slopes.\nformula: y ~ x\ndata: a.csv\n")
    return path


def test_formula_keyword_replaces_the_formula_of_an_entry(entry):
    assert "z" in bf.model(entry, DATA, formula="y ~ z").priors.index
    assert "z" in bf.model(formula="y ~ z", data=DATA).priors.index
    with pytest.raises(bf.SpecError, match="Keep one"):
        bf.model("y ~ x", DATA, formula="y ~ z")


@pytest.mark.parametrize(
    ("data", "settings", "expected"),
    [
        (None, {"seed": 1, "priors": {"x": 1}, "formula": ["y~x"]}, "Slopes."),
        (None, {"formula": "y ~ z"}, ""),
        (None, {"family": "t"}, ""),
        (None, {"filter": "x > 0"}, ""),
        (None, {"dataset": "car_insurance"}, ""),
        ("b.csv", {}, ""),
        (DATA, {}, ""),
        (DATA, {"description": "Mine."}, "Mine."),
    ],
)
def test_description_is_inherited_only_with_the_same_model_and_data(entry, data, settings, expected):
    assert build_request(entry, data, settings).spec.description == expected


def test_description_survives_data_that_the_file_left_open(entry):
    entry.write_text("description: Slopes.\nformula: y ~ x\n")
    assert build_request(entry, DATA).spec.description == "Slopes."
