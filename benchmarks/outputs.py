"""Each output beside its fit and its peer: `python -m benchmarks.outputs [CASE...] [--peer-timeout 4]`.

The peers, Bambi's `interpret` and ArviZ, read the same draws. A plot is timed until its PNG is written.
"""

import argparse
import io
import multiprocessing
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import bayesform as bf
from benchmarks.harness import describe_machine, get_peak_gigabytes, print_table, report_result, run_child

type Clock = Callable[[], float]
type Step = Callable[[], object]

ROW_COUNTS = (200, 100_000)
REPEAT_SECONDS = 1.0
PEER_MEMORY_BYTES = 4e9
TERMS = "x + treatment + sex + (1|site)"
MODELS = {
    "gaussian": f"y ~ {TERMS}",
    "bernoulli": f"success ~ {TERMS}",
    "weibull": f"time | cens(1 - event) ~ {TERMS}",
    "cumulative": f"grade ~ {TERMS}",
}


def simulate_rows(row_count: int, seed: int = 1) -> pd.DataFrame:
    """No two rows have the same `x`, so none merge."""
    rng, site_count = np.random.default_rng(seed), 10 if row_count < 1000 else 200
    x, treatment, sex = rng.normal(size=row_count), *rng.integers([[3], [2]], size=(2, row_count))
    site = rng.integers(site_count, size=row_count)
    eta = 0.5 * x + 0.3 * treatment - 0.2 * sex + rng.normal(0, 0.5, site_count)[site]
    lifetime, limit = np.exp(eta) * rng.weibull(1.5, row_count), rng.exponential(4, row_count)
    return pd.DataFrame({
        "x": x,
        "treatment": np.array(["a", "b", "c"])[treatment],
        "sex": np.array(["f", "m"])[sex],
        "site": np.char.add("site ", site.astype(str)),
        "y": eta + rng.normal(size=row_count),
        "success": (rng.random(row_count) < special.expit(eta)).astype(int),
        "time": np.minimum(lifetime, limit),
        "event": (lifetime <= limit).astype(int),
        "grade": np.digitize(eta + rng.logistic(size=row_count), [-1, 0.5, 2]),
        "n": rng.integers(1, 500, row_count),
    })  # fmt: skip


def measure_seconds(step: Step, clock: Clock) -> float:
    """The least of up to four runs, so that the imports of a quick step do not count."""
    times: list[float] = []
    while len(times) < 4 and sum(times) < REPEAT_SECONDS:
        start_time = clock()
        step()
        times.append(clock() - start_time)
    return min(times)


def measure_peer(step: Step, timeout: float, clock: Clock) -> float | str:
    """Seconds in a forked process, or the limit that it exceeded. `timeout` excludes the repeats."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def run_step() -> None:
        used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (int(used_bytes + PEER_MEMORY_BYTES),) * 2)
        try:
            sender.send(measure_seconds(step, clock))
        except MemoryError:
            sender.send(f"over {PEER_MEMORY_BYTES / 1e9:g} GB")
        except Exception as error:
            sender.send(f"failed: {type(error).__name__}")

    (process := context.Process(target=run_step)).start()
    result = receiver.recv() if receiver.poll(timeout + REPEAT_SECONDS) else f"over {timeout:g} s"
    process.kill()
    process.join()
    return result


def write_png(figure: Any) -> None:
    import matplotlib.pyplot as plt

    figure = figure.viz["figure"].item() if hasattr(figure, "viz") else figure
    (getattr(figure, "savefig", None) or figure.save)(io.BytesIO(), format="png", dpi=100)
    plt.close("all")


def list_steps(fit: Any, cells: pd.DataFrame, directory: Path) -> dict[str, dict[str, Step]]:
    def time_plot(name: str, **options: object) -> Step:
        return lambda: write_png(fit.plot(name, **options))

    shared: dict[str, Step] = {
        "marginal means": partial(fit.compute_marginal_means, "treatment"),
        "pairwise contrasts": partial(fit.compute_marginal_means, "treatment", contrast="pairwise"),
        "poststratification": partial(fit.poststratify, cells, by="treatment"),
        "averaged contrasts": partial(fit.contrasts, "treatment", average=True),
        "R2": fit.compute_r2,
        "LOO R2": partial(fit.compute_r2, loo=True),
        "ICC": fit.compute_icc,
        "residuals": fit.compute_residuals,
    }
    kinds = ("survival", "hazard", "median", "restricted_mean")
    return {
        "gaussian": shared | {
            "summary": fit.summary,
            "summary, HDI": partial(fit.summary, interval="hdi"),
            "table": lambda: bf.write_estimates([fit, fit], directory / "table.tex", overwrite=True),
            "effects": partial(fit.effects, "x"),
            "forest plot": time_plot("forest"),
            "effects plot": time_plot("effects", by="x"),
            "residuals plot": time_plot("residuals"),
            "report": lambda: fit.report(directory / "report.html", overwrite=True),
        },
        "bernoulli": shared | {
            "integrated means": partial(fit.compute_marginal_means, "treatment", group_effects="population"),
        },
        "weibull": {kind: partial(fit.predict_survival, kind=kind, by="treatment") for kind in kinds} | {
            "survival, 10 rows": partial(fit.predict_survival, cells[:10]),
            "residuals": fit.compute_residuals,
            "survival plot": time_plot("survival", by="treatment"),
        },
        "cumulative": {
            "expected score": partial(fit.effects, "treatment", kind="score"),
            "residuals": fit.compute_residuals,
        },
    }  # fmt: skip


def list_peer_steps(fit: Any, cells: pd.DataFrame) -> dict[str, Step]:
    import arviz as az
    import bambi as bmb

    model, draws = fit.to_bambi()
    parent, interpret = model.family.likelihood.parent, bmb.interpret
    grid = {name: sorted(set(cells[name])) for name in ("treatment", "sex")}

    def poststratify() -> object:
        means = model.predict(draws, data=cells, inplace=False).posterior[parent].to_numpy()
        weights = pd.get_dummies(cells["treatment"]).mul(cells["n"], axis=0)
        return np.quantile(means @ (weights / weights.sum()).to_numpy(), [0.025, 0.975], axis=(0, 1))

    def compute_loo_r2() -> object:
        tree = model.compute_log_likelihood(
            model.predict(draws, kind="response", inplace=False), inplace=False
        )
        return az.loo_r2(tree, var_name=model.response_term.name)

    return {
        "marginal means": partial(interpret.predictions, model, draws, grid, average_by="treatment"),
        "pairwise contrasts": partial(
            interpret.comparisons, model, draws, "treatment", "sex", average_by="all"
        ),
        "poststratification": poststratify,
        "R2": lambda: az.residual_r2(model.predict(draws, inplace=False), pred_mean=parent),
        "LOO R2": compute_loo_r2,
        "summary": partial(az.summary, draws),
        "summary, HDI": partial(az.summary, draws, ci_kind="hdi"),
        "effects": partial(interpret.predictions, model, draws, "x"),
        "averaged contrasts": partial(interpret.comparisons, model, draws, "treatment", average_by="all"),
        "forest plot": lambda: write_png(az.plot_forest(draws, combined=True)),
        "effects plot": lambda: write_png(interpret.plot_predictions(model, draws, "x")),
    }


def measure_case(family: str, peer_timeout: float, clock: Clock) -> list[dict[str, str]]:
    rows = []
    bf.fit(MODELS[family], simulate_rows(ROW_COUNTS[0]), family=family, seed=1)  # Loads the kernels.
    for row_count in ROW_COUNTS:
        data = simulate_rows(row_count)
        fits: list[Any] = []
        fit_seconds = measure_seconds(
            lambda: fits.append(bf.fit(MODELS[family], data, family=family, seed=1)),  # noqa: B023
            clock,
        )
        has_peers = peer_timeout and family in ("gaussian", "bernoulli")
        peers = list_peer_steps(fits[0], data) if has_peers else {}
        with tempfile.TemporaryDirectory() as directory:
            for name, step in list_steps(fits[0], data, Path(directory))[family].items():
                seconds, peer_text = measure_seconds(step, clock), ""
                if name in peers:
                    # The small case runs in this process, so that each fork starts with the imports done.
                    is_small = row_count == ROW_COUNTS[0]
                    peer = (
                        measure_seconds(peers[name], clock)
                        if is_small
                        else measure_peer(peers[name], peer_timeout, clock)
                    )
                    peer_text = peer if isinstance(peer, str) else f"{peer / seconds:.1f}x"
                rows.append({
                    "family": family,
                    "rows": f"{row_count:,}",
                    "output": name,
                    "ms": f"{1000 * seconds:,.1f}",
                    "fraction of the fit": f"{seconds / fit_seconds:.2f}",
                    "peer's time / ours": peer_text,
                })  # fmt: skip
    return rows


def measure_poststratification(clock: Clock) -> str:
    fit = bf.fit(MODELS["bernoulli"], simulate_rows(5000), family="bernoulli", seed=1)
    cells = simulate_rows(100_000, seed=2)
    seconds = measure_seconds(lambda: fit.poststratify(cells, by="site"), clock)
    return f"100,000 distinct cells: {seconds:.2f} s, {get_peak_gigabytes():.2f} GB for the whole process"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=[*MODELS, "cells"])
    parser.add_argument("--peer-timeout", type=float, default=4.0, help="seconds; 0 leaves the peers out")
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is not idle")
    arguments = parser.parse_args()
    clock_name = "process_time" if arguments.cpu_time else "perf_counter"
    print(describe_machine(), end="\n\n")
    for case in arguments.cases or [*MODELS, "cells"]:
        result = run_child(__spec__.name, case, arguments.peer_timeout, clock_name)
        print(result) if case == "cells" else print_table(result)


if __name__ == "__main__":
    if sys.argv[1:2] != ["--child"]:
        main()
    elif sys.argv[2] == "cells":
        report_result(measure_poststratification(getattr(time, sys.argv[4])))
    else:
        report_result(measure_case(sys.argv[2], float(sys.argv[3]), getattr(time, sys.argv[4])))
