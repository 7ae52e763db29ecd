"""lme4, glmmTMB, mgcv and rstanarm, where `Rscript` is on the path."""

import re
import shutil
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.everyday_cases import Case
from benchmarks.harness import run_process

HAS_R = shutil.which("Rscript") is not None
R_FAMILIES = {"gaussian": "gaussian", "bernoulli": "binomial", "binomial": "binomial", "poisson": "poisson"}
STAN_OPTIONS = "chains = 4, iter = 1500, warmup = 500, refresh = 0, seed = 1"
# Up to this many rows, starting a process for each chain takes longer than it saves.
MAX_SERIAL_ROWS = 100


def run_r_calls(
    data: pd.DataFrame, groups: list[str], calls: list[str], timeout: float = 0
) -> list[list[float]] | None:
    """The numbers that peers.R prints for each call, or None if a Stan fit exceeds `timeout` seconds."""
    with tempfile.TemporaryDirectory() as directory:
        data.to_csv(path := Path(directory, "data.csv"), index=False)
        arguments = Path(__file__).with_name("peers.R"), path, ",".join(groups), timeout, *calls
        output = run_process(["Rscript", *map(str, arguments)])
    return output and [list(map(float, line.split())) for line in output.splitlines()[-len(calls) :]]


def _translate_formula(case: Case) -> str:
    formula = re.sub(r"^p\((\w+), (\w+)\)", r"cbind(\1, \2 - \1)", str(case.formula))
    return formula if case.correlate else re.sub(r"\(1 \+ (\w+)\|(\w+)\)", r"(1|\2) + (0 + \1|\2)", formula)


def _find_groups(case: Case) -> list[str]:
    return re.findall(r"\|(\w+)\)", str(case.formula))


def time_point_estimate(case: Case, data: pd.DataFrame) -> float:
    """Seconds for `r_call`, or for the quicker of lme4 and glmmTMB."""
    formula, family = _translate_formula(case), R_FAMILIES.get(case.family)
    lme4 = {"gaussian": f"lmer({formula}, d)", None: f"glmer.nb({formula}, d)"}.get(
        family, f"glmer({formula}, d, {family})"
    )
    calls = [case.r_call] if case.r_call else [lme4, f"glmmTMB({formula}, d, {family or 'nbinom2'})"]
    return min(seconds for (seconds,) in run_r_calls(data, _find_groups(case), calls))


def run_rstanarm(case: Case, data: pd.DataFrame, timeout: float) -> dict[str, float] | None:
    family = R_FAMILIES.get(case.family, "neg_binomial_2")
    cores = 1 if len(data) <= MAX_SERIAL_ROWS else 2
    call = f"stan_glmer({_translate_formula(case)}, d, {family}, {STAN_OPTIONS}, cores = {cores})"
    result = run_r_calls(data, _find_groups(case), [call], timeout)
    return result and {"seconds": result[0][0], "rate": result[0][1] / result[0][0]}
