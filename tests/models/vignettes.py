"""Every model in seven of brms's vignettes, on simulated data with the size and design of theirs.

`python -m tests.models.vignettes [NAME ...]` fits them, and fails if one does not converge.
"""

import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

import bayesform as bf
from benchmarks.structured_cases import simulate_phylogeny


class Vignette(NamedTuple):
    """`truth` has values that generated the data, by label in the summary."""

    simulate: Callable
    formula: str | list[str]
    truth: dict[str, float]
    options: dict | None = None


def simulate_growth(rng):
    x = rng.normal(size=100)
    return pd.DataFrame({"x": x, "y": rng.normal(2 * np.exp(0.75 * x))})


def simulate_triangle(rng):
    year, lag = np.nonzero(np.add.outer(range(10), range(10)) < 10)
    months = 6 + 12 * lag
    mean = rng.normal(5300, 700, 10)[year] * (1 - np.exp(-((months / 46) ** 1.3)))
    return pd.DataFrame({"year": year, "months": months, "paid": rng.normal(mean, 140)})


def simulate_guessing(rng):
    ability = rng.normal(size=300)
    return pd.DataFrame({"ability": ability, "y": rng.binomial(1, 0.33 + 0.67 * special.expit(ability))})


def simulate_chicks(rng):
    """828 chicks of 106 mothers, of which about half are fostered in another nest."""
    mother = rng.integers(106, size=828)
    nest, day = np.where(rng.random(828) < 0.5, mother, mother ^ 1), rng.normal(size=53).repeat(2)[mother]
    sex = rng.choice(["female", "male", "unknown"], 828, p=[0.45, 0.49, 0.06])
    y = rng.multivariate_normal([0, 0], [[0.23, -0.06], [-0.06, 0.06]], 106)[mother]
    y += rng.multivariate_normal([0, 0], [[0.07, 0.065], [0.065, 0.12]], 106)[nest]
    y += rng.normal([-0.4, 0], [0.76, 0.9], (828, 2)) + np.column_stack([0.77 * (sex == "male"), -0.09 * day])
    return pd.DataFrame(
        {"leg": y[:, 0], "back": y[:, 1], "sex": sex, "day": day, "mother": mother, "nest": nest}
    )


def simulate_species(rng, repeats=1):
    effect = np.linalg.cholesky(PHYLOGENY["extra_data"]["A"]) @ rng.normal(size=200)
    species, between = np.arange(200).repeat(repeats), rng.normal(10, 5, 200).repeat(repeats)
    within, size = rng.normal(size=len(species)), rng.integers(10, 120, len(species))
    own = rng.normal(0, 5, 200)[species] * (repeats > 1)
    return pd.DataFrame({
        "phylo": species, "species": species, "x": between, "within": within, "n": size,
        "y": rng.normal(38 + 5 * between + 14 * effect[species] + own, 9),
        "z": rng.normal(0.16 + 0.06 * effect[species], np.sqrt(0.05**2 + 1 / (size - 3))),
        "count": rng.poisson(np.exp(rng.normal(-2 + 0.25 * between + 0.2 * effect[species], 0.2))),
    })  # fmt: skip


def simulate_repeats(rng):
    return simulate_species(rng, repeats=5)


def simulate_survey(rng):
    """25 people, with 9 values of bmi and 10 of cholesterol missing, 7 in the same rows."""
    age = rng.choice([1, 2, 3], 25, p=[0.48, 0.28, 0.24])
    cholesterol = rng.normal(142 + 29 * age, 40)
    bmi, row = rng.normal(22 - 3.5 * age + 0.055 * cholesterol, 3.2), np.arange(25)
    bmi[row < 9], cholesterol[(row >= 2) & (row < 12)] = np.nan, np.nan
    return pd.DataFrame({"age": age, "bmi": bmi, "chl": cholesterol, "error": rng.exponential(0.5, 25)})


def simulate_imputations(rng):
    frame = simulate_survey(rng)
    donors = {name: frame[name].dropna() for name in ("bmi", "chl")}
    return [
        frame.fillna({name: pd.Series(rng.choice(values, 25)) for name, values in donors.items()})
        for _ in range(5)
    ]


def simulate_incomes(rng, city_sd=0):
    band, city = rng.integers(4, size=100), np.arange(100) // 10
    y = rng.normal(np.array([30, 60, 70, 75])[band] + rng.normal(0, city_sd, 10)[city], 7)
    return pd.DataFrame({"y": y, "income": band, "age": rng.normal(40, 10, 100), "city": city})


def simulate_trial(rng):
    is_treated = np.arange(60) % 2
    return pd.DataFrame({"treated": is_treated, "y": rng.normal(is_treated, 1 + is_treated)})


def simulate_catches(rng):
    persons, camper = rng.integers(1, 5, 250), rng.binomial(1, 0.6, 250)
    children = rng.binomial(persons - 1, 0.45)
    counts = rng.poisson(np.exp(-1 + 0.87 * persons - 1.2 * children + 0.8 * camper))
    counts *= rng.random(250) < special.expit(1 - 1.2 * children)
    return pd.DataFrame({"y": counts, "persons": persons, "children": children, "camper": camper})


def simulate_curves(rng):
    (u, v, w), group = rng.random((3, 200)), np.arange(200) % 4
    mean = (
        2 * np.sin(np.pi * u) + np.exp(2 * v) + 0.2 * w**11 * (10 * (1 - w)) ** 6 + 1e4 * w**3 * (1 - w) ** 10
    )
    return pd.DataFrame({"y": rng.normal(mean + 3 * group, 2), "u": u, "v": v, "w": w, "g": group})


def simulate_herds(rng):
    herd, period, size = np.arange(56) // 4, np.arange(56) % 4, rng.integers(2, 35, 56)
    mean = special.expit(np.array([-1.4, -2.4, -2.5, -3])[period] + rng.normal(0, 0.4, 14)[herd])
    cases = rng.binomial(size, rng.beta(17 * mean, 17 * (1 - mean)))
    return pd.DataFrame({"y": cases, "size": size, "herd": herd, "period": np.array(list("abcd"))[period]})


def build_nonlinear_options(priors, **options):
    return {"nonlinear": True, "priors": priors, **options}


PHYLOGENY = {"extra_data": {"A": simulate_phylogeny(200)}}
TREE = "(1 | gr(phylo, cov=A))"
TREE_PRIORS = {"common": "Normal(0, 10)", "Intercept": "Normal(0, 50)"} | dict.fromkeys(
    ["1|phylo_sigma", "sigma"], "HalfStudentT(3, 20)"
)
NESTS = "(1|p|nest) + (1|q|mother)"
GUESSING = {"family": "bernoulli", "link": "identity"}
BETA_BINOMIAL = {
    "support": "trials",
    "parameters": {"mu": "logit", "phi": "log"},
    "log_density": "log_choose(trials, y) + log_beta(y + mu * phi, trials - y + (1 - mu) * phi)"
    " - log_beta(mu * phi, (1 - mu) * phi)",
    "mean": "mu * trials",
}

VIGNETTES = {
    "growth": Vignette(
        simulate_growth, ["y ~ a * exp(b * x)", "a + b ~ 1"], {"a_Intercept": 2, "b_Intercept": 0.75},
        build_nonlinear_options({"a": "Normal(1, 2)", "b": "Normal(0, 2)"}),
    ),
    "growth_linear": Vignette(simulate_growth, "y ~ x", {}),
    "losses": Vignette(
        simulate_triangle,
        ["paid ~ ultimate * (1 - exp(-(months / theta)^omega))", "ultimate ~ (1|year)", "omega + theta ~ 1"],
        {"omega_Intercept": 1.3, "theta_Intercept": 46, "sigma": 140},
        build_nonlinear_options(
            {"ultimate": "Normal(5000, 1000)", "omega": "Normal(1, 2)", "theta": "Normal(45, 10)"}
        ),
    ),
    "no_guessing": Vignette(simulate_guessing, "y ~ ability", {}, {"family": "bernoulli"}),
    "known_guessing": Vignette(
        simulate_guessing, ["y ~ 0.33 + 0.67 * inv_logit(eta)", "eta ~ ability"], {"eta_ability": 1},
        build_nonlinear_options({"eta": "Normal(0, 5)", "eta_ability": "Normal(0, 5)"}, **GUESSING),
    ),
    "unknown_guessing": Vignette(
        simulate_guessing, ["y ~ guess + (1 - guess) * inv_logit(eta)", "eta ~ 0 + ability", "guess ~ 1"],
        {"eta_ability": 1, "guess_Intercept": 0.33},
        build_nonlinear_options({"eta_ability": "Normal(0, 5)", "guess": "Beta(1, 1)"}, **GUESSING),
    ),
    "same_formula": Vignette(
        simulate_chicks, f"mvbind(leg, back) ~ sex + day + {NESTS}",
        {"leg_sex[male]": 0.77, "residual_corr[leg, back]": 0}, {"residual_correlation": True},
    ),
    "own_formulas": Vignette(
        simulate_chicks, [f"leg ~ sex + {NESTS}", f"back ~ day + {NESTS}"],
        {"back_day": -0.09, "leg_1|mother_sigma": 0.48}, {"residual_correlation": True},
    ),
    "own_families": Vignette(
        simulate_chicks, [f"leg ~ sex + {NESTS}", "sigma ~ 0 + sex", f"back ~ s(day) + {NESTS}"],
        {"leg_sex[male]": 0.77, "back_sigma": 0.9}, {"family": {"leg": "skew_normal"}},
    ),
    "phylogeny": Vignette(
        simulate_species, f"y ~ x + {TREE}", {"x": 5, "1|phylo_sigma": 14},
        PHYLOGENY | {"priors": TREE_PRIORS}
    ),
    "repeats": Vignette(
        simulate_repeats, f"y ~ x + {TREE} + (1|species)", {"1|species_sigma": 5},
        PHYLOGENY | {"priors": TREE_PRIORS},
    ),
    "within_species": Vignette(
        simulate_repeats, f"y ~ x + within + {TREE} + (1|species)", {"within": 0},
        PHYLOGENY | {"priors": TREE_PRIORS},
    ),
    "meta_analysis": Vignette(
        simulate_species, f"z | se(sqrt(1 / (n - 3))) ~ {TREE} + (1|species)", {"Intercept": 0.16},
        PHYLOGENY | {"priors": dict.fromkeys(["1|phylo_sigma", "1|species_sigma"], "HalfStudentT(3, 10)")},
    ),
    "counts": Vignette(
        simulate_species, f"count ~ x + {TREE} + (1|species)", {"x": 0.25}, PHYLOGENY | {"family": "poisson"}
    ),
    "counts_as_normal": Vignette(simulate_species, f"count ~ x + {TREE}", {}, PHYLOGENY),
    "imputed_frames": Vignette(simulate_imputations, "bmi ~ age * chl", {}),
    "imputed_in_model": Vignette(
        simulate_survey, ["bmi | mi() ~ age * mi(chl)", "chl | mi() ~ age"], {"chl_age": 29}
    ),
    "imputed_with_error": Vignette(
        simulate_survey, ["bmi | mi() ~ age * mi(chl)", "chl | mi(error) ~ age"], {"chl_age": 29}
    ),
    "monotonic": Vignette(simulate_incomes, "y ~ mo(income)", {"mo(income)": 15}),
    "monotonic_as_line": Vignette(simulate_incomes, "y ~ I(income)", {}),
    "monotonic_as_factor": Vignette(simulate_incomes, "y ~ C(income)", {"sigma": 7}),
    "monotonic_prior": Vignette(
        simulate_incomes, "y ~ mo(income)", {"mo(income)": 15},
        {"priors": {"mo(income)_simplex": "Dirichlet([2, 1, 1])"}},
    ),
    "monotonic_interaction": Vignette(simulate_incomes, "y ~ mo(income) * age", {"mo(income):age": 0}),
    "monotonic_slopes": Vignette(
        lambda rng: simulate_incomes(rng, city_sd=10), "y ~ mo(income) * age + (mo(income) | city)",
        {"1|city_sigma": 10}, {"correlate": ["city"]},
    ),
    "unequal_variances": Vignette(
        simulate_trial, ["y ~ treated", "sigma ~ treated"], {"sigma_treated": np.log(2)}
    ),
    "zero_inflation": Vignette(
        simulate_catches, "y ~ persons + children + camper", {"persons": 0.87},
        {"family": "zero_inflated_poisson"},
    ),
    "zero_inflation_formula": Vignette(
        simulate_catches, ["y ~ persons + children + camper", "psi ~ children"], {"psi_children": -1.2},
        {"family": "zero_inflated_poisson"},
    ),
    "additive": Vignette(simulate_curves, ["y ~ s(v) + s(w) + (1|g)", "sigma ~ s(u) + (1|g)"], {}),
    "binomial": Vignette(simulate_herds, "y | trials(size) ~ period + (1|herd)", {}, {"family": "binomial"}),
    "custom_family": Vignette(
        simulate_herds, "y | trials(size) ~ period + (1|herd)", {"period[d]": -1.6},
        {"family": "mine", "custom_families": {"mine": BETA_BINOMIAL}},
    ),
}  # fmt: skip


def build_vignette_model(name, seed=1):
    vignette = VIGNETTES[name]
    return bf.model(
        vignette.formula, vignette.simulate(np.random.default_rng(seed)), **vignette.options or {}
    )


def list_failures(name, fit):
    """Convergence problems, and each true value that is over four posterior sds from its estimate."""
    summary = fit.summary()
    return [*fit.verdict.problems] + [
        f"{label} is far from {value:g}"
        for label, value in VIGNETTES[name].truth.items()
        if abs(summary.loc[label, "mean"] - value) > 4 * summary.loc[label, "sd"]
    ]


def main(names):
    failure_count = 0
    for name in names or VIGNETTES:
        fit = build_vignette_model(name).fit(seed=1)
        failure_count += bool(failures := list_failures(name, fit))
        print(f"{name:24} {len(fit.sampling.retries)} retries", *failures, sep="; ", flush=True)
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
