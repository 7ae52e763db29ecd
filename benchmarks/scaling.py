"""Time and memory as the data grow: `python -m benchmarks.scaling [CASE ...]`."""

import sys
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import special

import bayesform as bf
from benchmarks import r_peers
from benchmarks.harness import describe_machine, get_peak_gigabytes, print_table, report_result, run_child

GROUPED = "y ~ x + f + (1|member) + (1|item)"
DENSE = "y ~ x + " + " + ".join(f"z{i}" for i in range(9))


def simulate(row_count: int, level_count: int) -> pd.DataFrame:
    """A logistic model with a slope of 0.5 on x, and crossed groups that share the levels 9 to 1."""
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(size=row_count), "z": rng.normal(size=row_count)})
    data["f"] = pd.Categorical.from_codes(rng.integers(5, size=row_count), pd.Index(list("abcde")))
    eta = 0.5 * data["x"] + 0.1 * data["f"].cat.codes
    for name, count in (("member", level_count * 9 // 10), ("item", level_count // 10)):
        data[name] = rng.integers(count, size=row_count)
        eta += rng.normal(0, 0.5, count)[data[name]]
    return data.assign(y=rng.random(row_count) < special.expit(eta))


def simulate_dense(row_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(row_count, 10)), columns=DENSE[4:].split(" + "))
    return data.assign(y=1 * (rng.random(row_count) < special.expit(data @ np.linspace(0.5, -0.5, 10))))


def simulate_many_levels(level_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    member, x = np.arange(3 * level_count) % level_count, rng.normal(size=3 * level_count)
    return pd.DataFrame(
        {"member": member, "x": x, "y": rng.normal(0.5 * x + rng.normal(size=level_count)[member])}
    )


CASES: dict[str, tuple[str, str, Callable[[], pd.DataFrame]]] = {
    "100,000 rows, 2,000 levels": (GROUPED, "bernoulli", lambda: simulate(100_000, 2_000)),
    "1,000,000 rows, 20,000 levels": (GROUPED, "bernoulli", lambda: simulate(1_000_000, 20_000)),
    "100,000 rows, 10 columns": (DENSE, "bernoulli", lambda: simulate_dense(100_000)),
    "1,000,000 rows, 10 columns": (DENSE, "bernoulli", lambda: simulate_dense(1_000_000)),
    "300,000 rows, 100,000 levels": ("y ~ x + (1|member)", "gaussian", lambda: simulate_many_levels(100_000)),
}


def measure_in_child(name: str) -> None:
    formula, family, load_data = CASES[name]
    data = load_data()
    bf.fit(formula, data.head(300).assign(member=np.arange(300) % 9), family=family, seed=1)
    start_time = time.perf_counter()
    fit = bf.fit(formula, data, family=family, seed=1)
    summary, seconds, gigabytes = fit.summary(), time.perf_counter() - start_time, get_peak_gigabytes()
    has_glm = r_peers.HAS_R and formula == DENSE
    glm_seconds = (
        r_peers.run_r_calls(data, ["y"], [f"glm({formula}, binomial, d)"])[0][0] if has_glm else None
    )
    report_result(
        {
            "case": name,
            "seconds": f"{seconds:.1f}",
            "R's glm": f"{glm_seconds:.2f} ({seconds / glm_seconds:.1f}x)" if glm_seconds else "",
            "peak GB": f"{gigabytes:.2f}",
            "minimum bulk ESS": f"{summary['ess_bulk'].min():,.0f}",
            "maximum R-hat": f"{summary['r_hat'].max():.3f}",
            "steps a draw": f"{fit.trace.stats['n_steps'].mean():.1f}",
            "retries": str(len(fit.sampling.retries)),
            "slope (true 0.5)": f"{summary.loc['x', 'mean']:.4f} ± {summary.loc['x', 'sd']:.4f}",
        }
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        measure_in_child(sys.argv[2])
    else:
        print(describe_machine(), end="\n\n")
        print_table([run_child(__spec__.name, name) for name in sys.argv[1:] or CASES])
