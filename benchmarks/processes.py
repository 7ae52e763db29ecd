"""Whole processes, imports included, and many small fits: `python -m benchmarks.processes [startup]`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.cases import CASE_STUDIES, CASES
from benchmarks.harness import build_environment, describe_machine, print_table, report_result, run_child

SEGMENTS, ROWS_IN_A_SEGMENT = 200, 100


def time_command(*arguments: str, repeats: int = 3, flag: str = "-m", cache: Path | None = None) -> float:
    """The median of `repeats` runs. `{out}` stands for a new directory."""
    times = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as directory:
            command = [sys.executable, flag, *(argument.format(out=directory) for argument in arguments)]
            start_time = time.perf_counter()
            subprocess.run(command, env=build_environment(cache), check=True, capture_output=True)
            times.append(time.perf_counter() - start_time)
    return median(times)


def measure_startup() -> dict[str, str]:
    """Medians of five rounds. The first run of each round starts from an empty kernel cache."""
    rounds = []
    for _ in range(5):
        with tempfile.TemporaryDirectory() as cache:
            runs = [
                time_command("bayesform", "run", "team_ratings", repeats=1, cache=Path(cache))
                for _ in range(2)
            ]
        rounds.append([*runs, time_command("import pandas", repeats=1, flag="-c")])
    first, warm, pandas = np.median(rounds, axis=0)
    return {
        "`import pandas`": f"{pandas:.2f} s",
        "`bayesform run team_ratings`": f"{warm:.2f} s ({warm / pandas:.1f}x)",
        "with an empty kernel cache": f"{first:.1f} s ({first / pandas:.1f}x)",
    }


def measure_process(name: str) -> dict[str, str]:
    run = ("bayesform", "run", name, "--seed", "1")
    printed, written = time_command(*run), time_command(*run, "--out", "{out}")
    bambi = time_command("benchmarks.bambi_models", name)
    return {
        "case": name,
        "Bambi script": f"{bambi:.2f} s",
        "`bayesform run`": f"{printed:.2f} s ({bambi / printed:.1f}x)",
        "with `--out`: draws, plots, report": f"{written:.2f} s ({bambi / written:.1f}x)",
    }


def time_many_fits(contender: str) -> float:
    rng, rows = np.random.default_rng(1), SEGMENTS * ROWS_IN_A_SEGMENT
    data = pd.DataFrame({"region": np.arange(rows) % SEGMENTS, "x": rng.normal(size=rows)})
    data["y"] = rng.poisson(np.exp(0.5 + 0.3 * data["x"]))
    if contender == "bayesform":
        from bayesform import run

        start_time = time.perf_counter()
        assert len(run("y ~ x", data, family="poisson", by="region", seed=1)) == SEGMENTS
    else:
        import bambi as bmb

        start_time = time.perf_counter()
        settings = {"tune": 400, "chains": 4, "progressbar": False, "compute_convergence_checks": False}
        for _, segment in data.groupby("region"):
            bmb.Model("y ~ x", segment, family="poisson").fit(inference_method="nutpie", **settings)
    return time.perf_counter() - start_time


def main(names: list[str]) -> None:
    print(describe_machine(), end="\n\n")
    print_table([measure_startup()])
    if names == ["startup"]:
        return
    print_table([measure_process(name) for name, case in CASES.items() if case.section == CASE_STUDIES])
    print(
        ", ".join(f"`{word}`: {time_command('bayesform', word):.2f} s" for word in ("--help", "list")),
        flush=True,
    )
    actual, bambi = (run_child(__spec__.name, contender) for contender in ("bayesform", "bambi"))
    print(f"{SEGMENTS} fits: {actual:.1f} s, and a loop over Bambi {bambi:.0f} s ({bambi / actual:.0f}x)")


if __name__ == "__main__":
    report_result(time_many_fits(sys.argv[2])) if sys.argv[1:2] == ["--child"] else main(sys.argv[1:])
