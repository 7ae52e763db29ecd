import json
import subprocess
import sys
import warnings

import pytest

import bayesform as bf
from bayesform import datasets
from bayesform.cli import describe, main
from bayesform.cli.app import COMMANDS
from bayesform.spec.schema import build_json_schema
from tests.cli.catalog import table


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table().to_csv("rows.csv", index=False)
    return tmp_path


def lines_of(printed):
    return [" ".join(line.split()) for line in printed.splitlines()]


def test_help_and_list_import_nothing_heavy():
    commands = [["--help"], ["--version"], ["list"], ["lst"], *([name, "--help"] for name in COMMANDS)]
    code = (
        f"import sys; from bayesform.cli import main; codes = [main(c) for c in {commands}];"
        "print(codes.count(0), sorted({'numpy', 'pandas', 'nutpie', 'pymc', 'numba'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == f"{len(commands) - 1} []"


def test_the_module_exits_with_the_commands_code():
    done = subprocess.run([sys.executable, "-m", "bayesform", "check"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("lst", "list"),
        ("show", "TARGET"),
        ("check team_ratings --simulate", "--simulated"),
        ("check team_ratings extra", "extra"),
        ("check team_rating", "Did you mean 'team_ratings'"),
        ("check absent.yaml", "no file absent.yaml"),
        ("check rows.csv", "ends in .yaml"),
        ("check y~x", "no data"),
        ("check y~x --data absent.csv", "no data file"),
        ("check y~xx --data rows.csv", "Did you mean 'x'"),
        ("check y~x --data .", "Cannot read"),
        ("check team_ratings --set seed", "KEY=VALUE"),
        ("check team_ratings --set seed=", "seed=null"),
        ("check team_ratings --set sed=1", "Did you mean 'seed'"),
        ("check team_ratings --set zero_sum=[a", "Invalid YAML"),
        ("check team_ratings --set plots=forrest", "Did you mean 'forest'"),
        ("check team_ratings --set hypotheses=ratng>0", "ratng"),
        ("verify team_ratings --engine fast", "native"),
        ("verify team_ratings --set against=mine.py", "--against"),
        ("verify team_ratings --set out=here", "Unknown key 'out'"),
        ("export team_ratings --set functions=x", "Unknown key 'functions'"),
        ("export team_ratings --out rows.csv/model.py", "Cannot write"),
        ("export rows.csv", "rows.csv"),
    ],
)
def test_bad_input_gives_one_message_and_exit_2(arguments, words, capsys):
    assert main(arguments.split()) == 2
    printed = capsys.readouterr()
    assert not printed.out
    (message,) = printed.err.splitlines()
    assert message.startswith("Error: ")
    assert words in message


def test_ctrl_c_exits_130(monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(describe, "parse_assignments", interrupt)
    assert main(["check", "team_ratings"]) == 130
    assert capsys.readouterr().err == "Interrupted.\n"


def test_a_warning_is_one_plain_line_once(monkeypatch, capsys):
    def warn_twice(*_):
        warnings.warn("Look\n  here.", bf.BayesformWarning, stacklevel=1)
        warnings.warn("Look\n  here.", bf.BayesformWarning, stacklevel=2)
        return {}

    monkeypatch.setattr(describe, "parse_assignments", warn_twice)
    assert main(["check", "team_ratings"]) == 0
    assert capsys.readouterr().err == "Warning: Look here.\n"


def test_list_names_every_entry_even_a_broken_one(directory, monkeypatch, capsys):
    (directory / "mine.yaml").write_text("description: My own.\nformula: y ~ x")
    (directory / "broken.yaml").write_text("a: [")
    monkeypatch.setenv("BAYESFORM_FORMULAS", str(directory))
    assert main(["list"]) == 0
    lines = dict(line.split(" ", 1) for line in lines_of(capsys.readouterr().out))
    assert lines.keys() == bf.entries().keys()
    assert lines["mine"] == "My own."
    assert lines["broken"].startswith("Unreadable.")


def test_show_gives_each_prior_and_its_source(directory, capsys):
    (directory / "run.yaml").write_text("formula: y ~ x + a\npriors:\n  x: Normal(0, 7)\n")
    assert main(["show", "run.yaml", "--data", "rows.csv", "--set", "priors.a.west=Laplace(1, 2)"]) == 0
    lines = lines_of(capsys.readouterr().out)
    assert {"x Normal(0, 7) run.yaml:3", "a[west] Laplace(1, 2) stated"} <= set(lines)
    assert any(line.startswith("a[south] Normal(0, ") and line.endswith("default") for line in lines)


def test_show_without_the_data_gives_what_is_specified(monkeypatch, capsys):
    def offline(*_, **__):
        raise datasets.UnavailableError("It cannot be fetched.")

    monkeypatch.setattr(datasets, "load", offline)
    assert main(["show", "insurance_claims"]) == 0
    printed = capsys.readouterr()
    assert printed.err == "Warning: It cannot be fetched.\n"
    assert "area[F] Normal(0, 5.33) formulas/insurance_claims.yaml:" in " ".join(lines_of(printed.out))
    assert main(["show", "y ~ x", "--set", "priors.x=Normal(0, -1)"]) == 2
    assert main(["check", "insurance_claims"]) == 2


@pytest.mark.parametrize("name", bf.entries())
def test_every_builtin_entry_can_be_shown(name, capsys):
    assert main(["show", name, "--simulated"]) == 0
    assert "Formula" in capsys.readouterr().out


def test_check_covers_every_fit_of_a_batch_and_samples_none(monkeypatch, capsys):
    monkeypatch.setattr("bayesform.diagnostics.inference.start_engine", None)
    assert main(["check", "y ~ x", "--data", "rows.csv", "--set", "by=b"]) == 0
    counts = table()["b"].value_counts()
    assert [line.split(" from ")[0] for line in lines_of(capsys.readouterr().out)] == [
        f"OK ({level}): {counts[level]} rows" for level in "uv"
    ]


def test_schema_prints_json(capsys):
    assert main(["schema"]) == 0
    assert json.loads(capsys.readouterr().out) == build_json_schema()
