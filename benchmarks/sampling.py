"""Effective draws per second beside Bambi and PyMC: `python -m benchmarks.sampling [CASE ...]`."""

import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median_low
from typing import Any

import numpy as np

from benchmarks.cases import CASE_STUDIES, CASES, FEATURES, PEERS, build_bayesform_arguments
from benchmarks.harness import (
    describe_machine,
    get_peak_gigabytes,
    print_table,
    report_result,
    run_child,
)

SEEDS = (1, 2, 3)
BAYESFORM = "bayesform"
# A peer this far behind the best on the first seed cannot be the best, so it gets no more.
MIN_RELATIVE_RATE = 0.5
SECONDS_FOR_DEFAULT_SAMPLER = 150
SAME_POSTERIOR = 0.5
INTERNAL_SUFFIXES = ("_raw", "_offset", "_z", "__")

type Run = dict[str, Any]


def fit_once(name: str, contender: str, data: Any, seed: int, **sampler: int) -> Run:
    if contender == BAYESFORM:
        from bayesform import fit

        formula, options = build_bayesform_arguments(name)
        start_time = time.perf_counter()
        tree = fit(formula, data, seed=seed, **options, **sampler).idata
    else:
        from benchmarks import bambi_models, pymc_models

        start_time = time.perf_counter()
        if contender == "pymc":
            tree = pymc_models.fit(name, data, seed, **sampler)
        else:
            method = "nutpie" if contender == "bambi-nutpie" else "pymc"
            tree = bambi_models.fit(name, data, method, random_seed=seed, **sampler)
    return {"seconds": time.perf_counter() - start_time, "gigabytes": get_peak_gigabytes(), "tree": tree}


def measure_run(run: Run) -> Run:
    from bayesform.diagnostics.statistics import compute_diagnostics

    tree = run.pop("tree")
    draws = {
        name: v.to_numpy()
        for name, v in tree.posterior.data_vars.items()
        if not name.endswith(INTERNAL_SUFFIXES)
    }
    bulk, tail, _ = np.concatenate([compute_diagnostics(values) for values in draws.values()]).min(axis=0)
    few = {name: v.reshape(-1, v[0, 0].size) for name, v in draws.items() if v[0, 0].size <= 30}
    scalars = {f"{name}[{i}]": (x.mean(), x.std()) for name, v in few.items() for i, x in enumerate(v.T)}
    divergences = int(tree.sample_stats["diverging"].sum())
    return run | {
        "bulk": bulk,
        "tail": tail,
        "rate": bulk / run["seconds"],
        "divergences": divergences,
        "scalars": scalars,
    }


def measure_in_child(name: str, contender: str, *seeds: str) -> None:
    """With no seeds, the process's very first fit. Otherwise a short fit first warms every cache."""
    data = CASES[name].data()
    first = fit_once(name, contender, data, 0, **({"draws": 10, "tune": 10} if seeds else {}))
    report_result(
        [measure_run(fit_once(name, contender, data, int(seed))) for seed in seeds] or first["seconds"]
    )


def run_contenders(name: str) -> dict[str, list[Run]]:
    runs = {BAYESFORM: run_child(__spec__.name, name, BAYESFORM, *SEEDS)}
    for peer in CASES[name].peers:
        limit = SECONDS_FOR_DEFAULT_SAMPLER if peer == "bambi-default" else None
        runs[peer] = run_child(__spec__.name, name, peer, SEEDS[0], timeout=limit) or []
    best = max(runs[peer][0]["rate"] for peer in CASES[name].peers if runs[peer])
    for peer in CASES[name].peers:
        if runs[peer] and runs[peer][0]["rate"] >= MIN_RELATIVE_RATE * best:
            runs[peer] += run_child(__spec__.name, name, peer, *SEEDS[1:])
    return runs


def select_median_run(runs: list[Run]) -> Run:
    middle = median_low(run["rate"] for run in runs)
    return next(run for run in runs if run["rate"] == middle) | {"gigabytes": runs[0].get("gigabytes")}


def format_rate(rate: float) -> str:
    return f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"


def compare(name: str) -> tuple[dict[str, str], float]:
    runs = {
        contender: select_median_run(results)
        for contender, results in run_contenders(name).items()
        if results
    }
    actual = runs.pop(BAYESFORM)
    best = max(runs.values(), key=lambda run: run["rate"])
    shared = actual["scalars"].keys() & best["scalars"].keys()
    gaps = [
        abs(actual["scalars"][key][0] - best["scalars"][key][0]) / actual["scalars"][key][1] for key in shared
    ]
    if gaps and max(gaps) > SAME_POSTERIOR:
        raise RuntimeError(
            f"{name}: a mean is {max(gaps):.2f} sds from the peer's, so a ratio would mislead."
        )
    absent = {
        peer: f"over {SECONDS_FOR_DEFAULT_SAMPLER} s" if peer in CASES[name].peers else "" for peer in PEERS
    }

    def both(key: str, form: str) -> str:
        return f"{actual[key]:{form}} / {best[key]:{form}}"

    ratio = actual["rate"] / best["rate"]
    return {
        "case": name,
        "ratio": f"**{ratio:,.0f}x**",
        BAYESFORM: f"{actual['rate']:,.0f}",
        **{peer: format_rate(runs[peer]["rate"]) if peer in runs else absent[peer] for peer in PEERS},
        "seconds": both("seconds", ".2f"),
        "bulk ESS": both("bulk", ",.0f"),
        "tail ESS": both("tail", ",.0f"),
        "peak GB": both("gigabytes", ".2f"),
        "divergences": both("divergences", "d"),
        "gap in sds": f"{max(gaps):.2f}" if gaps else "",
    }, ratio


def measure_cold_start(name: str) -> dict[str, str]:
    row = {"first fit, empty caches": name}
    for contender in (BAYESFORM, *PEERS[:2]):
        with tempfile.TemporaryDirectory() as cache:
            row[contender] = f"{run_child(__spec__.name, name, contender, cache=Path(cache)):.1f} s"
    return row


def main(names: list[str]) -> None:
    print(describe_machine(), end="\n\n")
    rows, ratios = [], {}
    for name in names or CASES:
        row, ratios[name] = compare(name)
        rows.append(row)
        print(*row.values(), sep=" | ", file=sys.stderr, flush=True)
    print_table(rows)
    if core := [ratio for name, ratio in ratios.items() if CASES[name].section != FEATURES]:
        print(f"Geometric mean, without the other features: {geometric_mean(core):.0f}x\n")
    if not names:
        print_table(
            [measure_cold_start(name) for name, case in CASES.items() if case.section == CASE_STUDIES]
        )


if __name__ == "__main__":
    measure_in_child(*sys.argv[2:]) if sys.argv[1:2] == ["--child"] else main(sys.argv[1:])
