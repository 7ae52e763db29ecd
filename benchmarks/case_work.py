"""The case studies' real work beside its peers: `python -m benchmarks.case_work [PART ...]`.

BAYESFORM_DATA names a directory with beMTPL97.rda and premier_league_2015_2020.csv. A peer that is not
installed is left out. The part `backtest` takes minutes, so it runs only if it is named.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import pandas as pd

import bayesform as bf
from bayesform.data.options import ReadOptions
from bayesform.data.r_files import read_r_file
from benchmarks import harness, r_peers

DATA_DIRECTORY = Path(os.environ.get("BAYESFORM_DATA", "."))
POLICIES, MATCHES = DATA_DIRECTORY / "beMTPL97.rda", DATA_DIRECTORY / "premier_league_2015_2020.csv"
MATCH_COLUMNS = {"home": "HomeTeam", "away": "AwayTeam", "home_goals": "FTHG", "away_goals": "FTAG"}
SEVERITY = {
    "formula": "weighted(amount / nclaims, nclaims) ~ coverage + bm + s(ageph, k=10)",
    "family": "gamma",
    "link": "log",
    "filter": "nclaims > 0",
    "priors": {"alpha": "sandwich"},
}
WITHOUT_VALIDATION = (
    "holdout=null", "gini=false", "deviance=false", "lift=false", "actual_vs_expected=false", "plots=tariff",
)  # fmt: skip
BAM_CALL = (
    "list(bam(nclaims ~ coverage + fuel + cut(power, c(0, 40, 60, 80, Inf), right = FALSE) + bm"
    " + s(ageph, k = 10) + s(long, lat, k = 30) + offset(log(expo)), poisson, d, discrete = {0}),"
    " bam(average ~ coverage + bm + s(ageph, k = 10), Gamma('log'), d[d$nclaims > 0, ], weights = nclaims,"
    " discrete = {0}))"
)

type Rows = list[dict[str, str]]


def time_call(function: Callable[[], object], repeats: int = 3) -> float:
    """The median seconds of `repeats` calls."""
    seconds = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - start_time)
    return median(seconds)


def run_example(name: str, data: Path, settings: tuple[str, ...] = ()) -> None:
    with tempfile.TemporaryDirectory() as directory:
        arguments = [harness.ROOT / "examples" / f"{name}.yaml", "--data", data, "--out", f"{directory}/run"]
        arguments += [f"--set={setting}" for setting in settings]
        harness.run_process([sys.executable, "-m", "bayesform", "run", *map(str, arguments)])


def measure_tariff() -> Rows:
    """The whole command, from starting Python to the report, against the two `bam` calls alone."""
    policies, rows = read_r_file(POLICIES, ReadOptions()), []
    for name, fraction, settings in (("with validation", 0.8, ()), ("without", 1.0, WITHOUT_VALIDATION)):
        seconds = time_call(lambda settings=settings: run_example("insurance_belgium", POLICIES, settings))
        training = policies.sample(frac=fraction, random_state=1)
        rows.append({"Belgian tariff": name, "rows": f"{len(training):,}", "seconds": f"{seconds:.1f}"})
        if r_peers.HAS_R:
            results = r_peers.run_r_calls(training, [], [BAM_CALL.format(flag) for flag in ("FALSE", "TRUE")])
            for peer, (peer_seconds,) in zip(("bam", "bam, discrete"), results, strict=True):
                rows[-1][peer] = f"{peer_seconds:.2f} ({seconds / peer_seconds:.1f}x)"
    return rows


def fit_with_penaltyblog(class_name: str, matches: pd.DataFrame) -> dict[str, float]:
    from penaltyblog import models

    columns = (matches[name].to_numpy(copy=True) for name in ("FTHG", "FTAG", "HomeTeam", "AwayTeam"))
    model = getattr(models, class_name)(*columns)
    model.fit()
    return model.get_params()


def compare_dependent_scores(entry: str, class_name: str, name: str, matches: pd.DataFrame) -> dict[str, str]:
    def fit_entry() -> bf.Fit:
        return bf.fit(entry, matches, matches=MATCH_COLUMNS, seed=1, progress=False)

    mean, sd = fit_entry().summary().loc[name, ["mean", "sd"]]
    row = {"entry": entry, "matches": f"{len(matches):,}", "posterior": f"{name} {mean:.3f} ({sd:.3f})"}
    row["seconds"] = f"{time_call(fit_entry):.3f}"
    if find_spec("penaltyblog"):
        row["penaltyblog"] = f"{fit_with_penaltyblog(class_name, matches)[name]:.3f}"
        row["its seconds"] = f"{time_call(lambda: fit_with_penaltyblog(class_name, matches)):.3f}"
    return row


def measure_scores() -> Rows:
    matches = pd.read_csv(MATCHES)
    return [
        compare_dependent_scores(*model, matches.head(match_count))
        for model in (
            ("premier_league_dixon_coles", "DixonColesGoalModel", "rho"),
            ("premier_league_bivariate", "BivariatePoissonGoalModel", "lambda3"),
        )
        for match_count in (380, len(matches))
    ]


def simulate_book() -> dict[str, str]:
    """The peak is the whole process's, with the data and both fits."""
    frequency = bf.fit(harness.ROOT / "examples" / "insurance_belgium.yaml", POLICIES, holdout=None)
    severity = bf.fit(data=POLICIES, seed=1, **SEVERITY)
    seconds = time_call(
        lambda: frequency.simulate_losses(severity, deductible=250, limit=100_000, layers=[(10_000, 40_000)]),
        1,
    )
    return {
        "loss simulation": "163,212 policies, 10,000 years",
        "seconds": f"{seconds:.1f}",
        "peak GB": f"{harness.get_peak_gigabytes():.2f}",
    }


def measure_losses() -> Rows:
    return [harness.run_child("benchmarks.case_work")]


def measure_tweedie() -> Rows:
    policies = read_r_file(POLICIES, ReadOptions()).sample(40_000, random_state=1)
    formula = ["I(amount / expo) ~ coverage + fuel + bm + s(ageph, k=10)", "phi ~ 1 + offset(-log(expo))"]
    fit = bf.fit(formula, policies.iloc[:20_000], family="tweedie", seed=1, progress=False)
    row = {"Tweedie": "20,000 rows fitted, 20,000 scored", "sampling": f"{fit.sampling.seconds:.1f}"}
    for output in (fit.score, fit.compute_deviance, fit.compute_gini):
        row[output.__name__] = f"{time_call(lambda output=output: output(policies.iloc[20_000:]), 1):.1f}"
    return [row]


def measure_backtest() -> Rows:
    seconds = time_call(lambda: run_example("premier_league_backtest", MATCHES), 1)
    return [{"back-test": "4 models, 68 weeks", "seconds": f"{seconds:.0f}"}]


PARTS = {
    "scores": measure_scores,
    "tariff": measure_tariff,
    "losses": measure_losses,
    "tweedie": measure_tweedie,
    "backtest": measure_backtest,
}


def main(names: list[str]) -> None:
    if missing := [path.name for path in (POLICIES, MATCHES) if not path.is_file()]:
        sys.exit(f"Set BAYESFORM_DATA to a directory that has {' and '.join(missing)}.")
    print(harness.describe_machine(), end="\n\n")
    for name in names or [name for name in PARTS if name != "backtest"]:
        harness.print_table(PARTS[name]())


if __name__ == "__main__":
    harness.report_result(simulate_book()) if sys.argv[1:] == ["--child"] else main(sys.argv[1:])
