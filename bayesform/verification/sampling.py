"""Sampling the hand-written model until it passes the checks that our own fits must pass."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import nutpie
import pymc as pm

from bayesform.diagnostics.convergence import MAX_R_HAT, MIN_ESS_PER_CHAIN
from bayesform.diagnostics.inference import SMALLER_STEPS
from bayesform.diagnostics.statistics import compute_diagnostics
from bayesform.engines.nuts import run_nutpie
from bayesform.engines.protocol import Settings
from bayesform.errors import BayesformError, format_list
from bayesform.utils import limits
from bayesform.utils.progress import Progress
from bayesform.verification.matching import Pair

TUNE, TARGET_ACCEPT = 500, 0.9


class Reference(NamedTuple):
    """`draws` is chain x draw x pair. `problem` is empty if the chains converged."""

    draws: np.ndarray
    problem: str


def sample_reference(
    model: pm.Model, pairs: Sequence[Pair], fit_settings: Settings, show: bool | None
) -> Reference:
    if model.discrete_value_vars:
        names = format_list(variable.name for variable in model.discrete_value_vars)
        raise BayesformError(
            f"NUTS cannot sample the discrete {names} in the hand-written model. Sum them out."
        )
    # Another seed: with the same one, the two sides' errors might not be independent.
    seed = int(np.random.SeedSequence([fit_settings.seed, 1]).generate_state(1)[0])
    settings = Settings(
        fit_settings.draws, TUNE, max(fit_settings.chains, 2), fit_settings.cores, seed, TARGET_ACCEPT
    )
    with Progress(show) as progress:
        progress.update("Compiling the hand-written model")
        compiled = nutpie.compile_pymc_model(model, var_names={pair.variable for pair in pairs})
        for smaller_step in (*SMALLER_STEPS, None):
            chains, stats = run_nutpie(compiled, settings, progress)
            draws = np.stack(
                [np.column_stack([c[p.variable][:, p.variable_position] for p in pairs]) for c in chains]
            ).astype(float)
            divergences, unconverged = (
                int(stats["diverging"].sum()),
                _find_unconverged(draws, pairs, settings.cores),
            )
            if smaller_step is None or not (divergences or unconverged):
                break
            fits_in_memory = 8 * 10 * draws.size < limits.get_memory_limit()
            settings = replace(
                settings,
                draws=settings.draws * (2 if unconverged and fits_in_memory else 1),
                tune=2 * settings.tune,
                seed=settings.seed + 1,
                target_accept=smaller_step if divergences else settings.target_accept,
            )
    problems = [f"{divergences:,} of its transitions diverged."] * bool(divergences)
    problems += [f"Its chains mixed poorly for {format_list(unconverged, 4)}."] * bool(unconverged)
    return Reference(draws, " ".join(problems))


def _find_unconverged(draws: np.ndarray, pairs: Sequence[Pair], cores: int) -> list[str]:
    """A constant has no diagnostics and is not listed: the comparison reports that it differs."""
    table = compute_diagnostics(draws, cores)
    failing = (table[:, 2] > MAX_R_HAT) | (table[:, :2].min(axis=1) < MIN_ESS_PER_CHAIN * len(draws))
    return [pair.label for pair, fails in zip(pairs, failing, strict=True) if fails]
