"""Everyday models beside Bayesian peers and point estimates: `python -m benchmarks.everyday [CASE ...]`."""

import os
import signal
import sys
import time
from statistics import geometric_mean
from typing import Any

import pandas as pd

import bayesform as bf
from benchmarks import r_peers
from benchmarks.everyday_cases import CASES, HOLDOUT_CASES, Case
from benchmarks.harness import describe_machine, print_table, report_result, run_child
from benchmarks.sampling import SEEDS, format_rate, measure_run, select_median_run

# In seconds, for a peer's fit alone. A peer that times out is credited with DRAW_COUNT effective draws.
# So the timeout grows until such a peer is BOUNDED_RATIO times slower than we are.
MIN_TIMEOUT, MAX_TIMEOUT, BOUNDED_RATIO = int(os.environ.get("PEER_TIMEOUT", 20)), 180, 22
MAX_RSTANARM_TIMEOUT = int(os.environ.get("RSTANARM_TIMEOUT", MAX_TIMEOUT))
DRAW_COUNT = 4000

type Run = dict[str, Any]


def fit_with_bayesform(case: Case, data: pd.DataFrame, seed: int) -> Run:
    start_time = time.perf_counter()
    fit = bf.fit(case.formula, data, seed=seed, **case.options)
    seconds = time.perf_counter() - start_time
    return {
        "seconds": seconds,
        "tree": fit.idata,
        "converged": fit.converged,
        "retried": bool(fit.sampling.retries),
    }


def fit_with_nutpie(case: Case, data: pd.DataFrame, draws: int, tune: int) -> Run:
    """Through Bambi with its own priors, or through `to_pymc()` where Bambi cannot express the model."""
    import bambi as bmb
    import nutpie

    start_time = time.perf_counter()
    settings = {"draws": draws, "tune": tune, "chains": 4}
    if case.is_bambi_model and not case.correlate:
        formula = bmb.Formula(*([case.formula] if isinstance(case.formula, str) else case.formula))
        tree = bmb.Model(formula, data, family=case.family).fit(
            inference_method="nutpie",
            random_seed=1,
            progressbar=False,
            compute_convergence_checks=False,
            **settings,
        )
    else:
        compiled = nutpie.compile_pymc_model(bf.model(case.formula, data, **case.options).to_pymc())
        tree = nutpie.sample(compiled, seed=1, progress_bar=False, save_warmup=False, **settings)
    return {"seconds": time.perf_counter() - start_time, "tree": tree}


def measure_in_child(name: str, contender: str, timeout: str = "0") -> None:
    case = CASES[name]
    data = case.load_data()
    if contender == "bayesform":
        bf.fit(case.formula, data, seed=0, draws=10, tune=10, **case.options)
        report_result([measure_run(fit_with_bayesform(case, data, seed)) for seed in SEEDS])
    else:
        # The timer's default action ends the process. The first fit only fills the compilation caches.
        signal.alarm(2 * int(timeout))
        fit_with_nutpie(case, data, draws=2, tune=2)
        signal.alarm(int(timeout))
        run = fit_with_nutpie(case, data, draws=1000, tune=400)
        signal.alarm(0)
        report_result(measure_run(run))


def compare_case(name: str) -> dict[str, Any]:
    case, runs = CASES[name], run_child(__spec__.name, name, "bayesform")
    median = select_median_run(runs)
    timeout = min(max(round(BOUNDED_RATIO * DRAW_COUNT / median["rate"]), MIN_TIMEOUT), MAX_TIMEOUT)
    peers = {"nutpie": run_child(__spec__.name, name, "nutpie", str(timeout))}
    if r_peers.HAS_R and case.is_mixed:
        peers["rstanarm"] = r_peers.run_rstanarm(case, case.load_data(), min(timeout, MAX_RSTANARM_TIMEOUT))
    rates = [peer["rate"] for peer in peers.values() if peer]
    return {
        "name": name,
        "run": median,
        "failures": sum(not run["converged"] for run in runs),
        "retries": sum(run["retried"] for run in runs),
        "peers": peers,
        "is_bound": not rates,
        "ratio": median["rate"] / max(rates, default=DRAW_COUNT / timeout),
        "point": r_peers.time_point_estimate(case, case.load_data()) if r_peers.HAS_R else None,
    }


def format_row(result: dict[str, Any]) -> dict[str, str]:
    run, point = result["run"], result["point"]
    peers = {name: format_rate(peer["rate"]) if peer else "timeout" for name, peer in result["peers"].items()}
    return {
        "case": result["name"],
        "seconds": f"{run['seconds']:.3f}",
        "point estimate": f"{point:.3f} ({run['seconds'] / point:.1f}x)" if point else "",
        "ESS/s": format_rate(run["rate"]),
        "nutpie": peers["nutpie"],
        "rstanarm": peers.get("rstanarm", ""),
        "ratio": f"{'over ' * result['is_bound']}**{result['ratio']:,.0f}x**",
        "retried, failed": f"{result['retries']}, {result['failures']}",
    }


def print_summary(results: list[dict[str, Any]]) -> None:
    print_table([format_row(result) for result in results])
    ratios = [result["ratio"] for result in results]
    print(f"ESS/s: geometric mean {geometric_mean(ratios):.0f}x, minimum {min(ratios):.0f}x")
    if times := [
        r["run"]["seconds"] / r["point"] for r in results if r["point"] and CASES[r["name"]].is_mixed
    ]:
        print(
            f"Time on mixed models: geometric mean {geometric_mean(times):.1f}x, maximum {max(times):.1f}x\n"
        )


def main(names: list[str]) -> None:
    print(describe_machine(), end="\n\n")
    results = []
    for name in names or CASES:
        results.append(compare_case(name))
        print(*format_row(results[-1]).values(), sep=" | ", file=sys.stderr, flush=True)
    for is_holdout in (False, True):
        if selected := [result for result in results if (result["name"] in HOLDOUT_CASES) == is_holdout]:
            print_summary(selected)


if __name__ == "__main__":
    measure_in_child(*sys.argv[2:]) if sys.argv[1:2] == ["--child"] else main(sys.argv[1:])
