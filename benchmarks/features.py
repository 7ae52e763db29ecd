"""Each step after the fit, through each interface and beside its peer: `python -m benchmarks.features`."""

import io
import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import count, permutations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bayesform as bf
from benchmarks.cases import CASE_STUDIES, CASES
from benchmarks.harness import describe_machine, get_peak_gigabytes, print_table, report_result, run_child
from benchmarks.processes import time_command

LEAGUES = (20, 80)
# What asks for each step in a YAML file. Every run also reads, checks, fits and summarises.
KEYS: dict[str, dict[str, Any]] = {
    "fit": {},
    "predict": {"predictions": True},
    "effects": {"effects": {"by": "home"}},
    "LOO": {"loo": True},
    "k-fold": {"kfold": {"k": 5}},
    "season": {"season": True},
    "plot": {"plots": ["forest"]},
    "report": {},
}


def timed(step: Callable[[], object]) -> float:
    """A quick step is run again, so that imports do not count."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 3:
        start_time = time.perf_counter()
        step()
        times.append(time.perf_counter() - start_time)
    return min(times)


def league(teams: int) -> pd.DataFrame:
    """A double round robin with a tenth of its matches still to play."""
    rng = np.random.default_rng(teams)
    home, away = rng.permutation(list(permutations(range(teams), 2)))[: teams * (teams - 1) * 9 // 10].T
    attack, defence = rng.normal(0, 0.25, (2, teams))
    goals = rng.poisson(np.exp([0.3 + attack[home] + defence[away], attack[away] + defence[home]]))
    names = np.array([f"Team {number:02}" for number in range(teams)])
    return pd.DataFrame(
        {"home_team": names[home], "home_goals": goals[0], "away_goals": goals[1], "away_team": names[away]}
    )


def peers(fit: Any, csv: Path, new_path: Callable[[], Path]) -> dict[str, Callable[[], object]]:
    import arviz as az
    import bambi as bmb

    model, draws = fit.to_bambi()
    saved = new_path()
    draws.to_netcdf(saved, engine="h5netcdf")
    return {
        "read": lambda: pd.read_csv(csv),
        "check": lambda: bmb.Model(model.formula, model.data, family="poisson").build(),
        "summary": lambda: az.summary(draws),
        "predict": lambda: bambi_predictions(model, draws),
        "effects": lambda: bmb.interpret.predictions(model, draws, conditional="home"),
        "LOO": lambda: az.loo(model.compute_log_likelihood(draws, inplace=False)),
        "plot": lambda: az.plot_forest(draws, combined=True).savefig(new_path(".png")),
        "save": lambda: draws.to_netcdf(new_path(), engine="h5netcdf"),
        "load": lambda: az.from_netcdf(saved, engine="h5netcdf").load(),
    }


def bambi_predictions(model: Any, draws: Any) -> object:
    """The same table that our `predict` gives."""
    mean = model.predict(draws, inplace=False).posterior[model.family.likelihood.parent]
    return (
        mean.mean(("chain", "draw")),
        mean.std(("chain", "draw")),
        mean.quantile([0.025, 0.975], ("chain", "draw")),
    )


def steps(teams: int, directory: Path) -> list[dict[str, str]]:
    from bayesform.data.files import read_table
    from bayesform.outputs.general.loo import loo
    from bayesform.runs.run import execute_run
    from bayesform.spec.registry import build_request

    numbers, csv = count(), directory / "league.csv"
    league(teams).to_csv(csv, index=False)

    def new_path(suffix: str = "") -> Path:
        return directory / f"{next(numbers)}{suffix}"

    def yaml_file(keys: dict[str, Any]) -> str:
        model = {"matches": {}, "formula": "goals ~ home + (1|attack) + (1|defence)", "family": "poisson"}
        (path := new_path(".yaml")).write_text(json.dumps(model | {"data": str(csv), "seed": 1} | keys))
        return str(path)

    def run_file(file: str, writes: bool) -> str:
        # The answers are made only when they are printed or written.
        return execute_run(build_request(file, None, {}), new_path() if writes else None, False, None).text

    plain, saved = yaml_file({}), new_path(".fit")
    fit = bf.fit(plain)
    fit.save(saved)
    actual: dict[str, Callable[[], object]] = {
        "read": lambda: read_table(csv),
        "check": lambda: bf.model(plain),
        "fit": fit.model.fit,
        "summary": fit.summary,
        "predict": fit.predict,
        "effects": lambda: fit.effects("home"),
        "LOO": lambda: loo(fit.posterior),  # fit.loo() keeps its result.
        "k-fold": lambda: fit.kfold(k=5),
        "season": fit.season,
        "plot": lambda: fit.plot("forest").savefig(io.BytesIO()),
        "report": lambda: fit.report(new_path(".html")),
        "save": lambda: fit.save(new_path(".fit")),
        "load": lambda: bf.load(saved),
    }
    commands = {
        "check": ["check", plain],
        "predict": ["predict", str(saved), "--out", "{out}/rows.csv"],
        "report": ["report", str(saved), "--out", "{out}/report.html"],
    }
    theirs, rows = peers(fit, csv, new_path), []
    for name, step in actual.items():
        row = {
            "step": name,
            "Python": f"{(seconds := timed(step)):.3f}",
            "peer": "",
            "YAML": "",
            "command": "",
        }
        if name in theirs:
            row["peer"] = f"{(peer := timed(theirs[name])):.3f} ({peer / seconds:.1f}x)"
        if name in KEYS:
            file, writes = yaml_file(KEYS[name]), name in ("plot", "report")
            row["YAML"] = f"{timed(partial(run_file, file, writes)):.2f}"
            commands.setdefault(name, ["run", file, *["--out", "{out}"] * writes])
        if name in commands:
            row["command"] = f"{time_command('bayesform', *commands[name], repeats=1):.2f}"
        rows.append(row)
    return rows


def predictions() -> list[dict[str, str]]:
    rows = []
    for name in (name for name, case in CASES.items() if case.section == CASE_STUDIES):
        fit = bf.fit(name, seed=1)
        model, draws = fit.to_bambi()
        actual, theirs = timed(fit.predict), timed(lambda: bambi_predictions(model, draws))  # noqa: B023
        rows.append(
            {
                "predict": name,
                "actual": f"{actual:.4f}",
                "Bambi": f"{theirs:.3f}",
                "ratio": f"{theirs / actual:.0f}x",
            }
        )
    return rows


def a_million_predictions() -> str:
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"x": rng.normal(size=1_000_000), "g": rng.integers(500, size=1_000_000)})
    training = rows[:20_000].assign(y=lambda frame: rng.poisson(np.exp(0.3 * frame["x"])))
    fit = bf.fit("y ~ x + (1|g)", training, family="poisson", seed=1, draws=1000)
    before, seconds = get_peak_gigabytes(), timed(lambda: fit.predict(rows))
    return f"1,000,000 rows: {seconds:.1f} s, {get_peak_gigabytes() - before:.2f} GB more memory"


def measure_in_child(job: str) -> object:
    if not job.isdigit():
        return {"predictions": predictions, "million": a_million_predictions}[job]()
    with tempfile.TemporaryDirectory() as directory:
        return steps(int(job), Path(directory))


def main() -> None:
    print(describe_machine(), end="\n\n")
    small, large = (run_child(__spec__.name, teams) for teams in LEAGUES)
    sizes = zip(small, large, strict=True)
    print_table(
        [
            {key: a[key] if key == "step" or not a[key] else f"{a[key]} / {b[key]}" for key in a}
            for a, b in sizes
        ]
    )
    print_table(run_child(__spec__.name, "predictions"))
    print(run_child(__spec__.name, "million"))


if __name__ == "__main__":
    report_result(measure_in_child(sys.argv[2])) if sys.argv[1:2] == ["--child"] else main()
