"""The models that the benchmark fits. Every contender gets the same rows and priors.

Intercepts are flat, so that the peers may center their predictors and still have the same posterior.
That of `psi` is not, because the posterior would be improper. Its predictor is standardized for everyone,
without which some of Bambi's chains stick where `psi` rounds to 1.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from bayesform import datasets
from benchmarks.everyday_cases import load_public

CASE_STUDIES, TUNED_ON, UNSEEN, FEATURES = (
    "case studies",
    "used in tuning",
    "chosen after tuning",
    "other features",
)
PEERS = ("pymc", "bambi-nutpie", "bambi-default")


@dataclass(frozen=True)
class Case:
    """`coefficient` is the prior sd of each coefficient and `scale` that of each half-normal scale.

    `centered` names the groups with so much data that a PyMC expert would not non-center them.
    """

    section: str
    data: Callable[[], pd.DataFrame]
    formula: str | list[str] = ""
    family: str = "gaussian"
    coefficient: float = 2.5
    scale: float = 2.5
    centered: tuple[str, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    peers: tuple[str, ...] = PEERS

    @property
    def formulas(self) -> list[str]:
        return [self.formula] if isinstance(self.formula, str) else self.formula


def load_builtin(name: str) -> Callable[[], pd.DataFrame]:
    return lambda: datasets.load(name)


def load_goals_by_side() -> pd.DataFrame:
    games = datasets.load("premier_league")
    sides = [("home", "away", 1), ("away", "home", 0)]
    columns = (
        {
            "goals": games[f"{a}_goals"],
            "home": home,
            "attack": games[f"{a}_team"],
            "defence": games[f"{b}_team"],
        }
        for a, b, home in sides
    )
    return pd.concat(map(pd.DataFrame, columns), ignore_index=True)


def simulate_two_teachers() -> pd.DataFrame:
    rng = np.random.default_rng(1)
    first, second, x = rng.integers(60, size=2000), rng.integers(60, size=2000), rng.normal(size=2000)
    skill = rng.normal(0, 0.5, 60)
    y = x + (skill[first] + skill[second]) / 2 + rng.normal(size=2000)
    return pd.DataFrame({"first": first, "second": second, "x": x, "y": y})


def load_eight_schools() -> pd.DataFrame:
    effects, errors = [28, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]
    return pd.DataFrame({"y": effects, "s": errors, "school": list("ABCDEFGH")})


def _order_grades(frame: pd.DataFrame) -> pd.Categorical:
    return pd.Categorical(frame["resp"], ["no", "perhaps", "yes"], ordered=True)


SLEEP = {"data": load_public("lme4", "sleepstudy"), "coefficient": 100.0, "scale": 100.0}
ARTICLES = {
    "data": load_public("pscl", "bioChemists", ment=lambda frame: stats.zscore(frame["ment"])),
    "formula": ["art ~ fem + mar + kid5 + phd + ment", "psi ~ ment"],
}
BAMBI, PYMC = {"peers": ("bambi-nutpie",)}, {"peers": ("pymc",)}

CASES = {
    "insurance_claims": Case(CASE_STUDIES, load_builtin("car_insurance")),
    "foul_calls": Case(CASE_STUDIES, load_builtin("nba_fouls")),
    "team_ratings": Case(CASE_STUDIES, load_builtin("team_games_100")),
    "premier_league": Case(CASE_STUDIES, load_builtin("premier_league")),
    "goals, with an intercept": Case(
        TUNED_ON, load_goals_by_side, "goals ~ home + (1|attack) + (1|defence)", "poisson", scale=1
    ),
    "VerbAgg": Case(
        TUNED_ON,
        load_public("lme4", "VerbAgg", r2=lambda frame: (frame["r2"] == "Y") * 1),
        "r2 ~ Anger + Gender + btype + situ + (1|id) + (1|item)",
        "bernoulli",
        centered=("id", "item"),
    ),
    "claim counts": Case(
        TUNED_ON,
        load_builtin("car_insurance"),
        "numclaims ~ C(agecat) + area + veh_body + veh_value + offset(log(exposure))",
        "poisson",
    ),
    "InstEval": Case(
        TUNED_ON,
        load_public("lme4", "InstEval"),
        "y ~ service + (1|s) + (1|d) + (1|dept)",
        centered=("s", "d"),
    ),
    "sleepstudy": Case(TUNED_ON, formula="Reaction ~ Days + (Days|Subject)", centered=("Subject",), **SLEEP),
    "Contraception": Case(
        UNSEEN,
        load_public("mlmRev", "Contraception", use=lambda frame: (frame["use"] == "Y") * 1),
        "use ~ age + urban + C(livch) + (1|district)",
        "bernoulli",
    ),
    "epil": Case(
        UNSEEN,
        load_public("MASS", "epil"),
        "y ~ lbase + trt + lage + V4 + (1|subject)",
        "poisson",
        centered=("subject",),
    ),
    "Exam": Case(UNSEEN, load_public("mlmRev", "Exam"), "normexam ~ standLRT + sex + (standLRT|school)"),
    "NMES1988": Case(
        UNSEEN,
        load_public("AER", "NMES1988"),
        "visits ~ hospital + health + chronic + gender + school + insurance",
        "negativebinomial",
    ),
    "correlated effects": Case(
        FEATURES,
        formula="Reaction ~ Days + (Days|Subject)",
        options={"correlate": "Subject"},
        **SLEEP,
        **PYMC,
    ),
    "multi-membership": Case(FEATURES, simulate_two_teachers, "y ~ x + (1|mm(first, second))", **PYMC),
    "smooth": Case(
        FEATURES, load_public("MASS", "mcycle"), "accel ~ s(times)", coefficient=10, scale=100, **PYMC
    ),
    "known errors": Case(FEATURES, load_eight_schools, "se(y, s) ~ (1|school)", scale=10, **PYMC),
    "cumulative": Case(
        FEATURES,
        load_public("lme4", "VerbAgg", resp=_order_grades),
        "resp ~ scale(Anger) + Gender + btype + situ",
        "cumulative",
        **BAMBI,
    ),
    "zero-inflated": Case(FEATURES, family="zero_inflated_poisson", **ARTICLES, **BAMBI),
    "hurdle": Case(FEATURES, family="hurdle_poisson", **ARTICLES, **BAMBI),
    "formula on sigma": Case(
        FEATURES, formula=["Reaction ~ Days + (Days|Subject)", "sigma ~ Days"], **SLEEP, **BAMBI
    ),
}

# The family's own parameter, where it has no formula. Its prior is half-normal too.
AUXILIARY = {"gaussian": "sigma", "negativebinomial": "alpha"}


def get_auxiliary(case: Case) -> str | None:
    has_own = len(case.formulas) == 1 and not case.formulas[0].startswith("se(")
    return AUXILIARY.get(case.family) if has_own else None


def build_bayesform_arguments(name: str) -> tuple[Any, dict[str, Any]]:
    case = CASES[name]
    if case.section == CASE_STUDIES:
        return name, {}
    terms = case.formulas[0].split("~")[1].strip()
    priors = {} if terms.startswith("(") else {"common": f"Normal(0, {case.coefficient})"}
    if "|" in terms or terms.startswith("s("):
        priors["group_specific"] = f"Normal(0, HalfNormal({case.scale}))"
    priors |= {"threshold": "Normal(0, 5)"} if case.family == "cumulative" else {"Intercept": "Flat"}
    for other in (formula.split()[0] for formula in case.formulas[1:]):
        priors[f"{other}_Intercept"] = f"Normal(0, {case.coefficient})" if other == "psi" else "Flat"
    if auxiliary := get_auxiliary(case):
        priors[auxiliary] = f"HalfNormal({case.scale})"
    return case.formula, {"family": case.family, "priors": priors, **case.options}
