"""The benchmark's cases in plain Bambi. Run as a script, it is what `bayesform run NAME` is timed against."""

import sys
from typing import Any

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm

from benchmarks.cases import CASE_STUDIES, CASES, Case, get_auxiliary, load_goals_by_side

TUNE = 400


def normal(sd: Any) -> bmb.Prior:
    return bmb.Prior("Normal", mu=0, sigma=sd)


def create_half_normal(sd: float) -> bmb.Prior:
    return bmb.Prior("HalfNormal", sigma=sd)


def insurance_claims(data: pd.DataFrame) -> bmb.Model:
    priors = {
        "Intercept": normal(5),
        "gender": normal(5),
        "C(agecat)": normal(np.array([0.32, 6.94, 1.13, 5.44, 9.01])),
        "area": normal(np.array([0.86, 0.25, 1.3, 0.76, 5.33])),
        "lam": bmb.Prior("HalfCauchy", beta=1),
    }
    formula, claims = "claimcst0 ~ C(agecat) + gender + area", data[data["claimcst0"] > 0]
    return bmb.Model(formula, claims, family="wald", link="log", priors=priors, center_predictors=False)


def foul_calls(data: pd.DataFrame) -> bmb.Model:
    formula = "foul_called ~ 0 + season + (1|disadvantaged_player) + (1|committing_player)"
    priors = {"season": normal(2.5), "group_specific": normal(create_half_normal(5))}
    return bmb.Model(formula, data, family="bernoulli", priors=priors)


def team_ratings(data: pd.DataFrame) -> bmb.Model:
    teams = sorted({*data["team_a"], *data["team_b"]})
    signs = {
        f"team{i}": 1 * (data["team_a"] == team) - (data["team_b"] == team) for i, team in enumerate(teams)
    }
    formula = "a_wins ~ 0 + " + " + ".join(signs)
    return bmb.Model(formula, data.assign(**signs), family="bernoulli", priors={"common": normal(1)})


def premier_league(_: pd.DataFrame) -> bmb.Model:
    def create_noncentered(name: str, sigma: Any, dims: Any) -> Any:
        return pm.Deterministic(name, sigma * pm.ZeroSumNormal(f"{name}_offset", dims=dims), dims=dims)

    effect = bmb.Prior(
        "ZeroSumNormal", dist=create_noncentered, noncentered=False, sigma=create_half_normal(1)
    )
    priors = {"home": normal(10), "group_specific": effect}
    return bmb.Model(
        "goals ~ 0 + home + (1|attack) + (1|defence)", load_goals_by_side(), family="poisson", priors=priors
    )


def from_formula(case: Case, data: pd.DataFrame) -> bmb.Model:
    shared = {"Intercept": bmb.Prior("Flat"), "common": normal(case.coefficient)}
    priors: dict[str, Any] = shared | {"group_specific": normal(create_half_normal(case.scale))}
    for other in (formula.split()[0] for formula in case.formulas[1:]):
        priors[other] = shared | ({"Intercept": normal(case.coefficient)} if other == "psi" else {})
    if case.family == "cumulative":
        del priors["Intercept"]
        ordered = {"transform": pm.distributions.transforms.ordered, "initval": np.array([-1.0, 1.0])}
        priors["threshold"] = bmb.Prior("Normal", mu=0, sigma=5, **ordered)
    if auxiliary := get_auxiliary(case):
        priors[auxiliary] = create_half_normal(case.scale)
    return bmb.Model(bmb.Formula(*case.formulas), data, family=case.family, priors=priors)


def fit(name: str, data: pd.DataFrame, method: str, **sampler: Any) -> Any:
    model = globals()[name](data) if CASES[name].section == CASE_STUDIES else from_formula(CASES[name], data)
    settings = {"draws": 1000, "tune": TUNE, "chains": 4} | sampler
    return model.fit(inference_method=method, progressbar=False, compute_convergence_checks=False, **settings)


if __name__ == "__main__":
    import arviz as az

    print(az.summary(fit(sys.argv[1], CASES[sys.argv[1]].data(), "nutpie", random_seed=1)))
