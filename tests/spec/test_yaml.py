import re
from pathlib import Path

import bambi as bmb
import jsonschema
import pytest

import bayesform as bf
from bayesform.cli.options import parse_assignments
from bayesform.spec import registry
from bayesform.spec.output_keys import list_output_keys
from bayesform.spec.schema import build_json_schema
from bayesform.spec.yaml_text import parse_yaml, read_yaml
from bayesform.utils.resources import get_builtin_directory
from tests.cli.catalog import table

pytestmark = pytest.mark.filterwarnings("ignore::bayesform.BayesformWarning")
SHIPPED = sorted(get_builtin_directory("formulas").glob("*.yaml"))
BASE = "data: rows.csv\nformula: y ~ x + a + (1|g)\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file in a folder that is not the working one, beside rows.csv."""
    monkeypatch.setattr(registry, "_user_directories", [])
    table().to_csv(tmp_path / "rows.csv", index=False)

    def write(text, name="run.yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


def priors(model):
    """Each element's prior and the file name and line that it came from."""
    return {
        label: (str(prior), Path(source).name)
        for parameter in model.resolved.parameters.values()
        for label, prior, source in zip(parameter.labels, parameter.priors, parameter.sources, strict=True)
    }


@pytest.mark.parametrize("name", ["insurance_claims", "foul_calls", "team_ratings", "premier_league"])
def test_a_name_leads_to_a_file_and_a_real_bambi_model(name):
    assert bf.entries()[name] == get_builtin_directory("formulas") / f"{name}.yaml"
    assert type(bf.model(name, simulated=True).to_bambi()) is bmb.Model


def test_priors_merge_by_term_and_by_level_over_an_entry(write):
    file = write(
        "extends: insurance_claims\nsimulated: true\npriors:\n  gender: Normal(0, 0.5)\n  area:\n"
        "    F: Normal(0.3, 0.1)\n"
    )
    actual = priors(bf.model(file, priors={"agecat": {3: 0.25}}))
    assert actual["gender[M]"] == ("Normal(0, 0.5)", "run.yaml:4")
    assert actual["area[F]"] == ("Normal(0.3, 0.1)", "run.yaml:6")
    assert actual["C(agecat)[3]"] == ("fixed at 0.25", "stated")
    for label, prior in {"area[B]": "Normal(0, 0.86)", "C(agecat)[2]": "Normal(0, 0.32)"}.items():
        name, line = actual[label][1].split(":")
        assert actual[label][0] == prior
        assert prior in (get_builtin_directory("formulas") / name).read_text().splitlines()[int(line) - 1]


SPELLINGS = {
    "mapping": ({"a": {"west": "Normal(1, 1)"}}, ["Normal(0, 7)", "Normal(1, 1)"]),
    "label": ({"a[west]": "Normal(1, 1)"}, ["Normal(0, 7)", "Normal(1, 1)"]),
    "term": ({"a": "Normal(1, 1)"}, ["Normal(1, 1)", "Normal(1, 1)"]),
    "list": ({"a": ["Normal(1, 1)", "Normal(2, 2)"]}, ["Normal(1, 1)", "Normal(2, 2)"]),
    "the rest": ({"a": {"*": "Normal(1, 1)", "south": "Normal(2, 2)"}}, ["Normal(2, 2)", "Normal(1, 1)"]),
}


@pytest.mark.parametrize(
    "inherited",
    ["Normal(0, 7)", "{south: 'Normal(0, 7)', west: 'Normal(0, 8)'}", "['Normal(0, 7)', 'Normal(0, 8)']"],
)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_later_layer_wins_however_each_is_spelled(write, inherited, spelling):
    stated, expected = SPELLINGS[spelling]
    actual = priors(bf.model(write(f"{BASE}priors:\n  a: {inherited}\n"), priors=stated))
    assert [actual["a[south]"][0], actual["a[west]"][0]] == expected


def test_null_restores_the_default(write):
    write(f"{BASE}filter: x > 0\npriors:\n  x: Normal(0, 7)\n  a: {{south: 1, west: 2}}\n", "base.yaml")
    model = bf.model(write("extends: base.yaml\nfilter: null\npriors:\n  x: null\n  a: {south: null}\n"))
    actual = priors(model)
    assert [actual[name][1] for name in ("x", "a[south]", "a[west]")] == ["default", "default", "base.yaml:6"]
    assert model.resolved.row_count == len(table())


def test_null_for_a_prior_that_was_not_inherited_is_rejected():
    with pytest.raises(bf.BayesformError, match=r"to remove 'agecat'. Did you mean 'C\(agecat\)'"):
        bf.model("insurance_claims", simulated=True, priors={"agecat": None})


def test_commas_in_a_call_do_not_split_it_inside_brackets():
    text = "{pair(a, b): Normal(0, HalfStudentT(3, 1)), x: [Normal(0, 1), 2], 'y(': 1, z: ['(', ')']}"
    assert parse_yaml(text, "")[0] == {
        "pair(a, b)": "Normal(0, HalfStudentT(3, 1))", "x": ["Normal(0, 1)", 2], "y(": 1, "z": ["(", ")"],
    }  # fmt: skip


def test_an_empty_section_removes_nothing(write):
    write(f"{BASE}priors:\n  x: Normal(0, 7)\n", "base.yaml")
    actual = priors(bf.model(write("extends: base.yaml\npriors:\n  # x: Normal(0, 1)\n")))
    assert actual["x"][0] == "Normal(0, 7)"


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("famly: poisson", 3, "Did you mean 'family'"),
        ("family: gausian", 3, "Did you mean 'gaussian'"),
        ("link: identty", 3, "Did you mean 'identity'"),
        ("sampler:\n  chians: 2", 4, "Did you mean 'chains'"),
        ("sampler:\n  chains: 0", 4, "'sampler.chains'"),
        ("seed: soon", 3, "'seed'"),
        ("seed: true", 3, "'seed'"),
        ("seed: 1\nsampler:\n  seed: 2", 3, "also set under `sampler`"),
        ("engine: natve", 3, "Did you mean 'native'"),
        ("matches:\n  hom: x", 4, "Did you mean 'home'"),
        ("season:\n  simulation: 100", 4, "Did you mean 'simulations'"),
        ("priors:\n  Intercep: Normal(0, 1)", 4, "Did you mean 'Intercept'"),
        ("priors:\n  a:\n    south: 1\n    wset: 1", 6, "Did you mean 'west'"),
        ("priors:\n  a:\n    north: 1", 5, "base level"),
        ("priors:\n  x: Norml(0, 1)", 4, "Did you mean 'Normal'"),
        ("priors:\n  x: Normal(0, -1)", 4, "must be positive"),
        ("priors:\n  1|g: Normal(0, HalfNormal(-1))", 4, "must be positive"),
        ("priors:\n  a: [1, 2, 3]", 4, "(south, west), but the list has 3"),
        ("priors:\n  a: [1, Norml(0, 1)]", 4, "Did you mean 'Normal'"),
        ("priors:\n  x: true", 4, "must be text such as"),
        ("famly: null", 3, "Did you mean 'family'"),
        ("levels: {a: [null]}", 3, "in quotes"),
        ("priors:\n  x:Normal(0, 1)", 3, "space after"),
        ("priors:\n  x: 1\n  x: 2", 5, "already set on line 4"),
        ("formula: y ~ x", 3, "already set on line 2"),
        ("family:\xa0t", 3, "non-breaking space"),
        ("priors:\n\xa0\xa0x: 1", 4, "non-breaking space"),
        ("priors:\n\tx: 1", 4, "not tabs"),
        ("zero_sum: [g, gg]", 3, "'gg'"),
        ("reference: {a: nort}", 3, "Did you mean 'north'"),
        ("levels: {aa: [north]}", 3, "'aa'"),
        ("filter: xx > 0", 3, "Did you mean 'x'"),
        ("extends: insurance_claim", 3, "Did you mean 'insurance_claims'"),
        ("extends: nowhere.yaml", 3, "nowhere.yaml"),
        ("against: mine.py", 3, "only a built-in example"),
        ("against: ../examples/team_ratings", 3, "only a built-in example"),
        ("family: !!python/object/apply:os.getcwd []", 3, "not allowed"),
        ("functions: {log: os.system}", 3, "Unknown key 'functions'"),
    ],
)
def test_an_error_is_named_with_its_file_and_line(write, text, line, words):
    file = write(BASE + text + "\n")
    with pytest.raises(bf.BayesformError) as caught:
        bf.model(file)
    assert str(caught.value).startswith(f"{file}:{line}: ")
    assert words in str(caught.value)


def test_an_unknown_dataset_is_located(write):
    with pytest.raises(bf.BayesformError, match="run.yaml:2: .*Did you mean 'car_insurance'"):
        bf.model(write("formula: y ~ x\ndataset: car_insurence\n"))


def test_an_error_in_an_extended_file_is_located_there(write):
    base = write(f"{BASE}priors:\n  xx: 1\n", "base.yaml")
    with pytest.raises(bf.BayesformError, match=re.escape(f"{base}:4: Unknown term")):
        bf.model(write("extends: base.yaml\nseed: 1\n"))


@pytest.mark.parametrize("override", [{"data": "rows.csv"}, {"filter": "x > 0"}, {"simulated": False}])
def test_a_misspelled_term_is_rejected_whatever_data_are_passed(write, override, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(bf.BayesformError, match="run.yaml:4: Unknown term in priors 'xx'"):
        bf.model(write(f"{BASE}priors:\n  xx: 1\n"), **override)


def test_a_misspelled_level_is_rejected_when_a_file_gets_its_data_from_outside(write):
    with pytest.raises(bf.BayesformError, match="run.yaml:3: .*Did you mean 'west'"):
        bf.model(write("formula: y ~ a\npriors:\n  a: {wset: 1}\n"), table())


def test_an_inherited_prior_that_no_longer_applies_is_left_out_with_a_note():
    model = bf.model("insurance_claims", simulated=True, filter="claimcst0 > 0 and area != 'F'")
    assert any("area[F]" in note for note in model.notes)


def test_levels_stay_as_they_were_typed(write, tmp_path):
    labels = ["A", "NO", "007", "off", "1.5", "1:30", "2020-01-01", "0x1F"]
    rows = table().assign(a=(labels * 12)[:90])
    lines = "".join(f"    {label}: {number}\n" for number, label in enumerate(labels) if label != "1.5")
    text = (
        f"formula: y ~ a\nlevels:\n  a: [{', '.join(labels)}]\nreference:\n  a: 1.5\npriors:\n  a:\n{lines}"
    )
    actual = priors(bf.model(write(text), rows))
    assert [actual[f"a[{label}]"][0] for label in labels if label != "1.5"] == [
        f"fixed at {number}" for number in range(8) if number != 4
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(write, encoding):
    text = f"---\n{BASE}priors:  # café\n  x: Normal(0, 7)  \n"
    assert read_yaml(write(text.replace("\n", "\r\n").encode(encoding))) == read_yaml(write(text))


def test_a_user_adds_a_directory_of_entries(write, tmp_path, monkeypatch):
    write("data: ../rows.csv\nformula: y ~ x\n", "mine/simple.yml")
    write("extends: team_ratings\npriors: {rating: 'Normal(0, 3)'}\n", "more/team_ratings.yaml")
    write(b"\0", "mine/._simple.yml")
    bf.add_folder(tmp_path / "mine")
    monkeypatch.setenv("BAYESFORM_FORMULAS", str(tmp_path / "more"))
    assert bf.model("simple").resolved.row_count == 90
    assert priors(bf.model("team_ratings"))["rating[Average]"][0] == "Normal(0, 3)"
    assert set(bf.entries()) == {"simple", *(file.stem for file in SHIPPED)}
    # A shipped variant keeps its shipped parent.
    assert priors(bf.model("team_ratings_5"))["rating[Average]"][0] == "Normal(0, 1)"
    with pytest.raises(bf.BayesformError, match="does not exist"):
        bf.add_folder(tmp_path / "absent")


def test_files_are_relative_to_the_yaml_that_names_them(write, tmp_path):
    write("formula: y ~ x\ndata: ../rows.csv\nfixtures: next.csv\nlift: {data: new.csv}\n", "sub/base.yaml")
    spec = registry.build_request(write("extends: sub/base.yaml\npure_premium: cost.yaml\n")).spec
    values = spec.model_dump()
    actual = spec.data, values["fixtures"]["data"], values["lift"]["data"], values["pure_premium"]["severity"]
    expected = "rows.csv", "sub/next.csv", "sub/new.csv", "cost.yaml"
    assert [Path(path).resolve() for path in actual] == [tmp_path / name for name in expected]


def test_extends_may_be_written_inline(write):
    file = write("extends:\n  formula: y ~ x + z\n  priors: {x: 1, z: 2}\nformula: y ~ x\ndata: rows.csv\n")
    assert priors(bf.model(file))["x"] == ("fixed at 1", "run.yaml:3")


def test_set_options_become_keywords():
    actual = parse_assignments(
        [
            "seed=1", "priors.area.F=Normal(0, sigma=2)", "priors.area=Normal(0, 1)",
            "priors.bs(x, df=4)=0.5", "zero_sum=[a, b]", "filter=code == 'a: #1'",
            "reference.Sepal.Kind=007", 'priors."a.b"=Flat',
        ],
        simulated=True,
    )  # fmt: skip
    assert actual == {
        "seed": 1,
        "priors": {
            "area": {"F": "Normal(0, sigma=2)", "*": "Normal(0, 1)"},
            "bs(x, df=4)": 0.5,
            "a.b": "Flat",
        },
        "zero_sum": ["a", "b"],
        "filter": "code == 'a: #1'",
        "reference": {"Sepal.Kind": "007"},
        "simulated": True,
    }
    assert (
        registry.build_request(
            "insurance_claims", None, parse_assignments(["filter=null"], False)
        ).spec.filter
        is None
    )


def test_the_json_schema_is_valid():
    jsonschema.Draft202012Validator.check_schema(build_json_schema())


@pytest.mark.parametrize("file", SHIPPED, ids=lambda file: file.stem)
def test_the_schema_accepts_each_builtin_entry(file):
    jsonschema.validate(read_yaml(file)[0], build_json_schema())


@pytest.mark.parametrize(
    ("text", "is_valid"),
    [
        ("{extends: x, seed: 1, filter: null, zero_sum: g, priors: {a: {b: 1, c: null}}, na: NA}", True),
        ("{extends: {formula: y ~ x}, reference: {band: 1}, family: Normal}", True),
        ("famly: poisson", False),
        ("sampler: {chains: 0}", False),
        ("against: mine.py", False),
    ],
)
def test_the_schema_validates_as_we_do(text, is_valid):
    assert jsonschema.Draft202012Validator(build_json_schema()).is_valid(parse_yaml(text, "")[0]) == is_valid


def test_the_manual_gives_every_key():
    """An output's key may be on the page that describes the output. Every other key is in yaml.md."""
    pages = {path.name: path.read_text("utf-8") for path in (Path(__file__).parents[2] / "docs").glob("*.md")}
    for key in build_json_schema()["properties"]:
        texts = pages.values() if key in list_output_keys() else [pages["yaml.md"]]
        assert any(f"`{key}`" in text for text in texts), key
