"""The native engine beside `engine="bambi"`: `python -m benchmarks.engines [CASE ...]`."""

import sys
import time
from typing import Any

import numpy as np

import bayesform as bf
from benchmarks.everyday_cases import encode_status, load_public
from benchmarks.harness import describe_machine, print_table

CANCER = load_public("survival", "cancer", state=encode_status("status", 2))
CARS = load_public("datasets", "mtcars")
BREAKS = load_public("datasets", "warpbreaks")
TENSION = {"levels": {"tension": ["L", "M", "H"]}}
CASES: dict[str, tuple[Any, str, dict[str, Any]]] = {
    "censored": (CANCER, "censored(time, state) ~ age + C(sex)", {"family": "weibull"}),
    "truncated": (load_public("datasets", "quakes"), "truncated(mag, lb=3.95) ~ scale(depth)", {}),
    "mo": (BREAKS, "breaks ~ mo(tension) + wool", {"family": "poisson", **TENSION}),
    "hsgp": (load_public("MASS", "mcycle"), "accel ~ hsgp(times, m=25, c=1.5)", {}),
    "laplace": (CARS, "mpg ~ wt + hp", {"family": "laplace"}),
    "exgaussian": (load_public("lme4", "sleepstudy"), "Reaction ~ Days", {"family": "exgaussian"}),
    "vonmises": (
        load_public("datasets", "quakes", angle=lambda d: np.radians(d["lat"])),
        "angle ~ mag",
        {"family": "vonmises"},
    ),
    "beta_binomial": (
        load_public("lme4", "cbpp"),
        "p(incidence, size) ~ C(period)",
        {"family": "beta_binomial"},
    ),
    "categorical": (load_public("datasets", "iris"), "Species ~ Sepal_Length", {"family": "categorical"}),
    "sratio": (BREAKS, "tension ~ breaks", {"family": "sratio", **TENSION}),
    "multinomial": (
        load_public("datasets", "esoph"),
        "counts(ncases, ncontrols) ~ alcgp",
        {"family": "multinomial"},
    ),
    "other priors": (CARS, "mpg ~ wt", {"priors": {"wt": "Logistic(0, 5)", "sigma": "Weibull(2, 4)"}}),
}


def measure_rate(model: bf.Model, **sampler: Any) -> float:
    """The smallest bulk ESS per second, after a short fit has warmed the caches."""
    model.fit(**sampler | {"seed": 0, "draws": 10, "tune": 10, "target_accept": 0.8})
    start_time = time.perf_counter()
    fit = model.fit(seed=1, **sampler)
    seconds = time.perf_counter() - start_time
    return fit.summary()["ess_bulk"].min() / seconds


def compare_engines(name: str) -> dict[str, str]:
    load_data, formula, options = CASES[name]
    model = bf.model(formula, load_data(), **options)
    native, bambi = (
        measure_rate(model),
        measure_rate(model, engine="bambi", draws=1000, tune=400, target_accept=0.8),
    )
    return {
        "case": name,
        "native": f"{native:,.0f}",
        "Bambi": f"{bambi:,.0f}",
        "ratio": f"{native / bambi:.0f}x",
    }


if __name__ == "__main__":
    print(describe_machine(), end="\n\n")
    print_table([compare_engines(name) for name in sys.argv[1:] or CASES])
