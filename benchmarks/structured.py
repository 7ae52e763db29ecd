"""Structured models beside hand-written PyMC on nutpie: `python -m benchmarks.structured --help`."""

import argparse
import signal
import sys
import time
from statistics import geometric_mean
from typing import Any

import numpy as np
import pandas as pd

import bayesform as bf
from bayesform.diagnostics.statistics import compute_diagnostics
from benchmarks.harness import describe_machine, get_peak_gigabytes, print_table, report_result, run_child
from benchmarks.sampling import INTERNAL_SUFFIXES, SEEDS, format_rate, select_median_run
from benchmarks.structured_cases import CASES, Case, build_scaling_case

DRAW_COUNT = 4000
COMPILATION_TIMEOUT = 120
# After a fit of this many seconds, a case gets no further seeds.
MAX_REPEATED_SECONDS = 3
SCALING_SIZES = {
    "rw": (1_000, 10_000, 100_000),
    "residual_ar": (1_000, 10_000, 100_000),
    "latent_ar": (1_000, 10_000, 100_000),
    "car": (100, 1_024, 10_000),
}

type Run = dict[str, Any]


def summarize_draws(tree: Any, seconds: float) -> Run:
    """`moments` has each variable's means and their Monte Carlo standard errors."""
    moments, bulk = {}, np.inf
    for name, variable in tree.posterior.data_vars.items():
        draws = variable.to_numpy().reshape(*variable.shape[:2], -1)
        if not name.endswith(INTERNAL_SUFFIXES) and np.ptp(draws) > 0:
            ess = compute_diagnostics(draws)[:, 0]
            moments[name] = [draws.mean(axis=(0, 1)).tolist(), (draws.std(axis=(0, 1)) / ess**0.5).tolist()]
            bulk = min(bulk, np.nanmin(ess))
    divergences = int(tree.sample_stats["diverging"].sum())
    return {"seconds": seconds, "rate": bulk / seconds, "divergences": divergences, "moments": moments}


def time_fit(case: Case, data: pd.DataFrame, seed: int) -> tuple[bf.Fit, float]:
    start_time = time.perf_counter()
    fit = bf.fit(case.formula, data, priors=case.priors, seed=seed, **case.options)
    return fit, time.perf_counter() - start_time


def warm_caches(case: Case) -> None:
    bf.fit(case.formula, case.load_data(), priors=case.priors, seed=0, draws=10, tune=10, **case.options)


def measure_bayesform(name: str) -> list[Run]:
    case, runs = CASES[name], []
    warm_caches(case)
    for seed in SEEDS:
        fit, seconds = time_fit(case, case.load_data(), seed)
        outcome = {"retried": bool(fit.sampling.retries), "failed": not fit.converged}
        runs.append(summarize_draws(fit.idata, seconds) | outcome)
        if seconds > MAX_REPEATED_SECONDS:
            break
    return runs


def measure_peer(name: str, timeout: str) -> Run:
    """The first compilation only fills the caches. The timer's default action ends the process."""
    import nutpie

    from benchmarks.structured_peers import build_peer_model

    data = CASES[name].load_data()
    signal.alarm(COMPILATION_TIMEOUT)
    nutpie.compile_pymc_model(build_peer_model(name, data))
    signal.alarm(int(timeout))
    start_time = time.perf_counter()
    compiled = nutpie.compile_pymc_model(build_peer_model(name, data))
    compilation_seconds = time.perf_counter() - start_time
    tree = nutpie.sample(
        compiled, draws=1000, tune=400, chains=4, seed=1, progress_bar=False, save_warmup=False
    )
    seconds = time.perf_counter() - start_time
    signal.alarm(0)
    return summarize_draws(tree, seconds) | {"sampling_seconds": seconds - compilation_seconds}


def measure_scaling(kind: str, size: str, timeout: str) -> dict[str, str]:
    warm_caches(build_scaling_case(kind, 100))
    case = build_scaling_case(kind, int(size))
    data = case.load_data()
    signal.alarm(int(timeout))
    fit, seconds = time_fit(case, data, seed=1)
    signal.alarm(0)
    gigabytes, summary, slopes = get_peak_gigabytes(), fit.summary(), fit.posterior.samples["x"]
    return {
        "seconds": f"{seconds:.2f}",
        "peak GB": f"{gigabytes:.2f}",
        "minimum bulk ESS": f"{summary['ess_bulk'].min():,.0f}",
        "retries, converged": f"{len(fit.sampling.retries)}, {'yes' if fit.converged else 'no'}",
        "slope (true 0.3)": f"{slopes.mean():.3f} ± {slopes.std():.3f}",
    }


def format_largest_difference(run: Run, peer: Run) -> str:
    """Over the means that both report, in standard errors of their difference."""
    differences: list[tuple[float, str]] = []
    for name in run["moments"].keys() & peer["moments"].keys():
        (mean, error), (peer_mean, peer_error) = (np.array(each["moments"][name]) for each in (run, peer))
        differences += [(float(z), name) for z in np.abs(mean - peer_mean) / np.hypot(error, peer_error)]
    largest, name = max(differences)
    suffix = f" (`{name}`)".replace("|", r"\|") if largest > 4 else ""
    return f"{largest:.1f} of {len(differences)} means{suffix}"


def compare_case(name: str, timeout: int) -> tuple[dict[str, str], float | None]:
    """A peer that times out is credited with every draw being effective at its timeout."""
    runs = run_child(__spec__.name, "bayesform", name)
    run = select_median_run(runs)
    retries, failures = (sum(each[key] for each in runs) for key in ("retried", "failed"))
    row = {
        "case": name,
        "seconds": f"{run['seconds']:.3f}",
        "ESS/s": format_rate(run["rate"]),
        "retried, failed": f"{retries}, {failures} of {len(runs)}",
    }
    if not timeout:
        return row, None
    peer = run_child(__spec__.name, "peer", name, timeout)
    ratio = run["rate"] / (peer["rate"] if peer else DRAW_COUNT / timeout)
    return row | {
        "PyMC seconds": f"{peer['seconds']:.1f}" if peer else f"over {timeout}",
        "PyMC ESS/s": format_rate(peer["rate"]) if peer else "",
        "ratio": f"{'' if peer else 'over '}**{format_rate(ratio)}x**",
        "without compilation": f"{format_rate(ratio * peer['sampling_seconds'] / peer['seconds'])}x"
        if peer
        else "",
        "divergences": f"{run['divergences']} / {peer['divergences'] if peer else ''}",
        "largest difference, in MCSE": format_largest_difference(run, peer) if peer else "",
    }, ratio


def print_progress(row: dict[str, str]) -> None:
    print(*row.values(), sep=" | ", file=sys.stderr, flush=True)


def print_comparison(names: list[str], timeout: int) -> None:
    results = []
    for name in names or CASES:
        results.append(compare_case(name, timeout))
        print_progress(results[-1][0])
    print_table([row for row, _ in results])
    if ratios := [ratio for _, ratio in results if ratio]:
        print(f"ESS/s: geometric mean {geometric_mean(ratios):.0f}x, minimum {format_rate(min(ratios))}x")


def print_scaling(kinds: list[str], timeout: int) -> None:
    rows: list[dict[str, str]] = []
    for kind in kinds or SCALING_SIZES:
        for size in SCALING_SIZES[kind]:
            result = run_child(__spec__.name, "scaling", kind, size, timeout)
            rows.append({"case": kind, "size": f"{size:,}"} | (result or {"seconds": f"over {timeout}"}))
            print_progress(rows[-1])
            if not result:
                break
    blank_row = {column: "" for row in rows for column in row}
    print_table([blank_row | row for row in rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=list(CASES | SCALING_SIZES), help="default: all")
    parser.add_argument("--peer-timeout", type=int, default=30, help="in seconds; 0 runs bayesform alone")
    parser.add_argument("--scaling", action="store_true", help=f"grow the data of {', '.join(SCALING_SIZES)}")
    parser.add_argument("--scaling-timeout", type=int, default=120, help="in seconds, for each fit")
    arguments = parser.parse_args()
    print(describe_machine(), end="\n\n")
    if arguments.scaling:
        print_scaling(arguments.cases, arguments.scaling_timeout)
    else:
        print_comparison(arguments.cases, arguments.peer_timeout)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        measures: dict[str, Any] = {
            "bayesform": measure_bayesform,
            "peer": measure_peer,
            "scaling": measure_scaling,
        }
        report_result(measures[sys.argv[2]](*sys.argv[3:]))
    else:
        main()
