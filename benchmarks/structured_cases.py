"""One model of each structured kind, on public or seeded data, with every prior specified."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.everyday_cases import flag, load_public, standardize

WEAK, SCALE = "Normal(0, 2)", "HalfNormal(1)"
COX_KNOTS = (60, 180, 300, 450, 1022)
IRIS_RESPONSES = ("Sepal_Length", "Sepal_Width", "Petal_Length")


@dataclass(frozen=True)
class Case:
    """`options` are further keywords of `bf.fit`. Its PyMC counterpart is in `structured_peers.py`."""

    load_data: Callable[[], pd.DataFrame]
    formula: str | list[str]
    priors: dict[str, Any]
    options: dict[str, Any] = field(default_factory=dict)


def build_lattice_edges(side: int) -> pd.DataFrame:
    cells = np.arange(side * side).reshape(side, side)
    first, second = np.append(cells[:, :-1], cells[:-1]), np.append(cells[:, 1:], cells[1:])
    return pd.DataFrame({"region": first, "neighbor": second})


def simulate_map(side: int) -> pd.DataFrame:
    """Disease counts on a square lattice, with a smooth and an independent part in the log risk."""
    rng, region = np.random.default_rng(1), np.arange(side * side)
    row, column = np.divmod(region, side)
    x, expected = rng.normal(size=len(region)), rng.uniform(5, 40, len(region))
    log_risk = 0.3 * x + 0.4 * np.sin(row / 3) * np.cos(column / 4) + rng.normal(0, 0.15, len(region))
    counts = rng.poisson(expected * np.exp(log_risk))
    return pd.DataFrame({"region": region, "x": x, "expected": expected, "y": counts})


def simulate_series(time_count: int) -> pd.DataFrame:
    """`walk` is a noisy random walk, `series` an autoregression, and `count` has `series` in its log rate."""
    from scipy.signal import lfilter

    rng = np.random.default_rng(1)
    x, steps, noise, innovations = rng.normal(size=(4, time_count))
    series = 0.3 * x + lfilter([0.3], [1, -0.8], innovations)
    walk, count = 0.3 * x + 0.1 * steps.cumsum() + 0.5 * noise, rng.poisson(np.exp(2 + series))
    return pd.DataFrame({"t": np.arange(time_count), "x": x, "walk": walk, "series": series, "count": count})


def simulate_phylogeny(species_count: int = 150) -> pd.DataFrame:
    """The correlations of Brownian motion on a coalescent tree."""
    rng, correlations = np.random.default_rng(1), np.eye(species_count)
    clades = [[species] for species in range(species_count)]
    for height in np.sort(rng.uniform(0.02, 1, species_count - 1) ** 1.5):
        first, second = (clades.pop(rng.integers(len(clades))) for _ in range(2))
        correlations[np.ix_(first, second)] = correlations[np.ix_(second, first)] = 1 - height
        clades.append(first + second)
    return pd.DataFrame(correlations)


def simulate_traits() -> pd.DataFrame:
    rng, root = np.random.default_rng(2), np.linalg.cholesky(simulate_phylogeny())
    x, effects, noise = rng.normal(size=(3, len(root)))
    return pd.DataFrame({"species": range(len(x)), "x": x, "y": 1 + 0.5 * x + root @ effects + 0.7 * noise})


def simulate_noisy_predictor(row_count: int = 200) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    true_x, error = rng.normal(size=row_count), rng.uniform(0.2, 0.7, row_count)
    return pd.DataFrame({"x": rng.normal(true_x, error), "error": error, "y": rng.normal(1 + true_x, 0.7)})


def load_wide(package: str, name: str, response: str) -> Callable[[], pd.DataFrame]:
    """The log of `response` as y, and the other numeric columns, standardized, as x0, x1 and so on."""

    def load_data() -> pd.DataFrame:
        frame = load_public(package, name)().drop(columns="rownames").dropna().select_dtypes("number")
        y = np.log(frame.pop(response))
        frame.columns = [f"x{index}" for index in range(frame.shape[1])]
        return ((frame - frame.mean()) / frame.std(ddof=0)).assign(y=y - y.mean())

    return load_data


def format_wide_formula(column_count: int) -> str:
    return "y ~ " + " + ".join(f"x{index}" for index in range(column_count))


load_air = load_public(
    "datasets",
    "airquality",
    ozone=lambda frame: np.log(frame["Ozone"]) - 3.4,
    wind=standardize("Wind"),
    temperature=standardize("Temp"),
)
load_survey = load_public("psych", "bfi", female=flag("gender", 2), years=standardize("age"))

CASES = {
    "rw": Case(
        load_public("datasets", "discoveries"),
        "value ~ rw(time)",
        {"Intercept": WEAK, "rw(time)_sigma": SCALE},
        {"family": "poisson"},
    ),
    "residual_ar": Case(
        load_public("datasets", "LakeHuron", x=standardize("time")),
        "value ~ x + ar(time)",
        {"Intercept": "Normal(580, 2)", "x": WEAK, "sigma": SCALE},
    ),
    "latent_ar": Case(
        load_public("datasets", "Seatbelts", month=lambda frame: np.arange(len(frame))),
        "DriversKilled ~ law + ar(month)",
        {"Intercept": "Normal(5, 2)", "law": WEAK, "ar(month)_sigma": SCALE},
        {"family": "poisson"},
    ),
    "car": Case(
        lambda: simulate_map(12),
        "y ~ x + offset(log(expected)) + car(region, adjacency=W)",
        {"Intercept": WEAK, "x": WEAK, "car(region)_sigma": SCALE},
        {"family": "poisson", "extra_data": {"W": build_lattice_edges(12)}},
    ),
    "gr": Case(
        simulate_traits,
        "y ~ x + (1 | gr(species, cov=A))",
        {"Intercept": WEAK, "x": WEAK, "1|species_sigma": SCALE, "sigma": SCALE},
        {"extra_data": {"A": simulate_phylogeny()}},
    ),
    "nonlinear": Case(
        load_public("datasets", "Loblolly"),
        ["height ~ top + (start - top) * exp(-exp(rate) * age)", "top ~ (1|Seed)", "start + rate ~ 1"],
        {
            "top_Intercept": "Normal(100, 30)",
            "start_Intercept": "Normal(0, 10)",
            "rate_Intercept": "Normal(-3, 1)",
            "top_1|Seed_sigma": "HalfNormal(10)",
            "sigma": SCALE,
        },
        {"nonlinear": True},
    ),
    "item_response": Case(
        load_public("lme4", "VerbAgg", y=flag("r2", "Y")),
        ["y ~ exp(slope) * ability + easiness", "ability ~ 0 + (1|id)", "easiness + slope ~ (1|item)"],
        {
            "ability_1|id_sigma": 1,
            "easiness_Intercept": WEAK,
            "easiness_1|item_sigma": SCALE,
            "slope_Intercept": "Normal(0, 0.5)",
            "slope_1|item_sigma": "HalfNormal(0.5)",
        },
        {"nonlinear": True, "family": "bernoulli"},
    ),
    "residual_correlation": Case(
        load_public("datasets", "iris", x=standardize("Petal_Width")),
        [f"{name} ~ x" for name in IRIS_RESPONSES],
        {
            f"{name}_{parameter}": prior
            for name in IRIS_RESPONSES
            for parameter, prior in {"Intercept": "Normal(4, 2)", "x": WEAK, "sigma": SCALE}.items()
        },
        {"residual_correlation": True},
    ),
    "shared_id": Case(
        load_public("lme4", "sleepstudy", y=standardize("Reaction"), x=standardize("Days")),
        ["y ~ x + (1 + x | p | Subject)", "sigma ~ (1 | p | Subject)"],
        dict.fromkeys(["Intercept", "x", "sigma_Intercept"], WEAK)
        | dict.fromkeys(["1|Subject_sigma", "x|Subject_sigma", "sigma_1|Subject_sigma"], SCALE),
    ),
    "mi": Case(
        load_air,
        ["temperature ~ mi(ozone) + wind", "mi(ozone) ~ wind"],
        dict.fromkeys(["temperature_Intercept", "temperature_mi(ozone)", "temperature_wind"], WEAK)
        | {"ozone_Intercept": WEAK, "ozone_wind": WEAK, "temperature_sigma": SCALE, "ozone_sigma": SCALE},
    ),
    "me": Case(
        simulate_noisy_predictor,
        "y ~ me(x, error)",
        {"Intercept": WEAK, "me(x, error)": WEAK, "x_true_mu": WEAK, "x_true_sigma": SCALE, "sigma": SCALE},
    ),
    "mixture": Case(
        load_public("datasets", "faithful", y=standardize("waiting")),
        "y ~ 1",
        {"mu1_Intercept": WEAK, "mu2_Intercept": WEAK, "sigma1": "Gamma(3, 6)", "sigma2": "Gamma(3, 6)"},
        {"family": "mixture(gaussian, gaussian)"},
    ),
    "ordinal": Case(
        lambda: load_survey().dropna(subset="A1").head(600),
        "A1 ~ years + cs(female)",
        dict.fromkeys(["years", "threshold", *(f"cs{index}_female" for index in range(1, 6))], WEAK),
        {"family": "acat"},
    ),
    "cox": Case(
        load_public(
            "survival", "cancer", died=flag("status", 2), female=flag("sex", 2), x=standardize("age")
        ),
        "censored(time, event=died) ~ female + x",
        dict.fromkeys(["Intercept", "female", "x"], WEAK),
        {"family": f"cox(knots={list(COX_KNOTS)})"},
    ),
    "horseshoe": Case(
        load_wide("ISLR", "Hitters", "Salary"),
        format_wide_formula(16),
        {"Intercept": WEAK, "common": "Horseshoe(scale_global=0.1)", "sigma": SCALE},
    ),
    "r2d2": Case(
        load_wide("MASS", "UScrime", "y"),
        format_wide_formula(15),
        {"Intercept": WEAK, "common": "R2D2()", "sigma": SCALE},
    ),
    "te": Case(
        lambda: load_air().dropna(subset="ozone"),
        "ozone ~ te(wind, temperature)",
        {"Intercept": WEAK, "te(wind, temperature)_sigma": SCALE, "sigma": SCALE},
    ),
}


def build_scaling_case(kind: str, size: int) -> Case:
    """With default priors. `size` counts time points or regions, and the true slope of x is 0.3."""
    if kind == "car":
        side = round(size**0.5)
        options = {"family": "poisson", "extra_data": {"W": build_lattice_edges(side)}}
        return Case(lambda: simulate_map(side), CASES["car"].formula, {}, options)
    formula, family = {
        "rw": ("walk ~ x + rw(t)", "gaussian"),
        "residual_ar": ("series ~ x + ar(t)", "gaussian"),
        "latent_ar": ("count ~ x + ar(t)", "poisson"),
    }[kind]
    return Case(lambda: simulate_series(size), formula, {}, {"family": family})
