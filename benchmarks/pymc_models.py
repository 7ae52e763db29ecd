"""The cases in hand-written PyMC: standardized predictors, index-coded groups, no stored means."""

import re
import runpy
from typing import Any

import formulae
import numpy as np
import nutpie
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

import bayesform as bf
from benchmarks.cases import CASE_STUDIES, CASES, Case, get_auxiliary
from benchmarks.harness import ROOT

GROUP_TERM = re.compile(r"\s*\+\s*\((\w+)\|(\w+)\)")


def population(case: Case, data: pd.DataFrame, formula: str) -> tuple[Any, np.ndarray]:
    """The population-level predictor, sampled on standardized columns, and the response."""
    design = formulae.design_matrices(formula, data, extra_namespace={"log": np.log})
    eta, at_means = (
        pm.Flat("mean_level_raw", initval=float(np.mean(design.response) * (case.family == "gaussian"))),
        0,
    )
    level = eta
    for name, term in design.common.terms.items():
        columns = np.asarray(design.common[name], dtype=float)
        if term.kind == "offset":
            eta = eta + columns[:, 0]
        elif term.kind != "intercept":
            mean, sd = columns.mean(axis=0), columns.std(axis=0)
            raw = pm.Normal(f"{name}_raw", 0, case.coefficient * sd)
            at_means += mean @ pm.Deterministic(name, raw / sd)
            standard = (columns - mean) / sd
            eta = eta + (standard[:, 0] * raw[0] if len(sd) == 1 else pt.dot(standard, raw))
    pm.Deterministic("Intercept", level - at_means)
    return eta, np.asarray(design.response).ravel()


def effects(case: Case, name: str, count: int, *, centered: bool = False) -> Any:
    scale = pm.HalfNormal(f"{name}_sigma", case.scale)
    if centered:
        return pm.Normal(name, 0, scale, shape=count)
    return pm.Deterministic(name, scale * pm.Normal(f"{name}_raw", shape=count))


def observe(case: Case, eta: Any, y: np.ndarray) -> None:
    auxiliary = pm.HalfNormal(name, case.scale) if (name := get_auxiliary(case)) else None
    match case.family:
        case "gaussian":
            pm.Normal("y", eta, auxiliary, observed=y)
        case "bernoulli":
            pm.Bernoulli("y", logit_p=eta, observed=y)
        case "poisson":
            pm.Poisson("y", pt.exp(eta), observed=y)
        case "negativebinomial":
            pm.NegativeBinomial("y", mu=pt.exp(eta), alpha=auxiliary, observed=y)


def mixed(case: Case, data: pd.DataFrame) -> None:
    eta, y = population(case, data, GROUP_TERM.sub("", case.formulas[0]))
    for slope, group in GROUP_TERM.findall(case.formulas[0]):
        codes, levels = pd.factorize(data[group], sort=True)
        for effect in dict.fromkeys(["1", slope]):
            by_row = effects(case, f"{effect}|{group}", len(levels), centered=group in case.centered)[codes]
            eta = eta + (by_row if effect == "1" else by_row * data[effect].to_numpy())
    observe(case, eta, y)


def correlated(case: Case, data: pd.DataFrame) -> None:
    eta, y = population(case, data, "Reaction ~ Days")
    codes, levels = pd.factorize(data["Subject"], sort=True)
    rho = pm.Deterministic("Subject_corr", 2 * pm.Beta("rho_raw", 2, 2) - 1)
    z = pm.Normal("z_raw", shape=(2, len(levels)))
    scales = [pm.HalfNormal(f"{effect}|Subject_sigma", case.scale) for effect in ("1", "Days")]
    intercepts = pm.Deterministic("1|Subject", scales[0] * z[0])
    slopes = pm.Deterministic("Days|Subject", scales[1] * (rho * z[0] + pt.sqrt(1 - rho**2) * z[1]))
    observe(case, eta + intercepts[codes] + slopes[codes] * data["Days"].to_numpy(), y)


def multi_membership(case: Case, data: pd.DataFrame) -> None:
    eta, y = population(case, data, "y ~ x")
    # A comma in a variable's name crashes nutpie.
    skill = effects(case, "skill", 60, centered=True)
    observe(case, eta + (skill[data["first"].to_numpy()] + skill[data["second"].to_numpy()]) / 2, y)


def smooth(case: Case, data: pd.DataFrame) -> None:
    # The same basis, or it would be another model.
    line, basis = (
        bf.model(case.formula, data).resolved.training_data.blocks[name].weights
        for name in ("s(times)_linear", "s(times)")
    )
    eta = pm.Flat("Intercept") + pm.Normal("s(times)_linear", 0, case.coefficient) * line[:, 0]
    observe(
        case,
        eta + pt.dot(basis, effects(case, "s(times)", basis.shape[1], centered=True)),
        data["accel"].to_numpy(),
    )


def known_errors(case: Case, data: pd.DataFrame) -> None:
    pm.Normal("y", pm.Flat("Intercept") + effects(case, "1|school", len(data)), data["s"], observed=data["y"])


SPECIAL = {
    "correlated effects": correlated,
    "multi-membership": multi_membership,
    "smooth": smooth,
    "known errors": known_errors,
}


def fit(name: str, data: pd.DataFrame, random_seed: int, draws: int = 1000, tune: int = 400) -> Any:
    case = CASES[name]
    if case.section == CASE_STUDIES:
        model = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))["build"](data)
    else:
        with pm.Model() as model:
            SPECIAL.get(name, mixed)(case, data)
    compiled = nutpie.compile_pymc_model(model)
    return nutpie.sample(
        compiled, draws=draws, tune=tune, chains=4, seed=random_seed, progress_bar=False, save_warmup=False
    )
