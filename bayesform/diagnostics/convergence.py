"""The checks that every fit must pass, and their messages."""

from dataclasses import dataclass, replace

import numpy as np

from bayesform.diagnostics.statistics import compute_diagnostics
from bayesform.errors import format_list
from bayesform.models.definition import Draws, ModelDefinition, Parameter

MAX_R_HAT = 1.01
NEAR_R_HAT = 1.02
# Chains this far apart are in different regions, which more draws alone do not explain.
SEPARATE_R_HAT = 1.2
MIN_ESS_PER_CHAIN = 100


@dataclass(frozen=True)
class ConvergenceDiagnostics:
    """`table` is each reported element's bulk ESS, tail ESS and R-hat.

    `unconverged` names those that fail.
    """

    table: np.ndarray
    divergences: int
    unconverged: tuple[str, ...]
    problems: tuple[str, ...]

    @property
    def converged(self) -> bool:
        return not self.problems

    @property
    def is_near_miss(self) -> bool:
        """Whether more of the same draws would likely do."""
        return not self.divergences and np.nanmax(self.table[:, 2], initial=1) < NEAR_R_HAT

    def __str__(self) -> str:
        if not self.converged:
            return "NOT CONVERGED: do not rely on these results. " + " ".join(self.problems)
        bulk, tail, _ = np.nanmin(self.table, axis=0)
        return (
            f"Converged: no divergences, R-hat at most {np.nanmax(self.table[:, 2]):.3f}, "
            f"effective sample size at least {bulk:,.0f} (bulk) and {tail:,.0f} (tail)."
        )


def diagnose_convergence(
    model: ModelDefinition, draws: Draws, diverging: np.ndarray, cores: int = 1
) -> ConvergenceDiagnostics:
    if model.imputation_count > 1:
        return _diagnose_imputations(model, draws, diverging, cores)
    reported = model.reported
    table = np.concatenate([compute_diagnostics(draws[parameter.name], cores) for parameter in reported])
    min_ess, divergences = MIN_ESS_PER_CHAIN * len(diverging), int(diverging.sum())
    is_free = np.concatenate([parameter.is_free for parameter in reported])
    has_high_r_hat = is_free & ~(table[:, 2] <= MAX_R_HAT)
    has_low_ess = is_free & ~(table[:, :2].min(axis=1) >= min_ess)
    failing = np.flatnonzero(has_high_r_hat | has_low_ess)
    labels = [label for parameter in reported for label in parameter.labels] if len(failing) else []
    problems = []
    if has_high_r_hat.any():
        worst = sorted(np.flatnonzero(has_high_r_hat), key=lambda index: -table[index, 2])
        names = format_list((f"{labels[index]} (R-hat {table[index, 2]:.3f})" for index in worst), 4)
        problems.append(f"The chains disagree on {names}.")
    if has_low_ess.any():
        sizes = table[:, :2].min(axis=1)
        worst = sorted(np.flatnonzero(has_low_ess), key=lambda index: sizes[index])
        names = format_list((f"{labels[index]} ({sizes[index]:.0f})" for index in worst), 4)
        problems.append(f"Effective draws are under {min_ess} for {names}.")
    if len(failing):
        problems.append(_build_mixing_hint(reported, diverging.shape[1], table[:, 2]))
    if divergences:
        suspects = format_list(_find_divergence_suspects(reported, draws, diverging))
        problems.append(
            f"{divergences:,} of {diverging.size:,} transitions diverged, "
            f"most of all at extreme values of {suspects}. "
            "Give those a tighter prior, or raise target_accept."
        )
    return ConvergenceDiagnostics(
        table, divergences, tuple(labels[index] for index in failing), tuple(problems)
    )


def _diagnose_imputations(
    model: ModelDefinition, draws: Draws, diverging: np.ndarray, cores: int
) -> ConvergenceDiagnostics:
    """Chains of different data sets should disagree, so each data set's are checked apart."""
    single, step = replace(model, imputation_count=1), len(diverging) // model.imputation_count
    parts = [
        diagnose_convergence(
            single, {name: values[chains] for name, values in draws.items()}, diverging[chains], cores
        )
        for chains in (slice(start, start + step) for start in range(0, len(diverging), step))
    ]
    tables = np.array([part.table for part in parts])
    return ConvergenceDiagnostics(
        np.column_stack([tables[..., :2].sum(axis=0), tables[..., 2].max(axis=0)]),
        int(diverging.sum()),
        tuple(dict.fromkeys(name for part in parts for name in part.unconverged)),
        tuple(
            f"Imputation {n}: {' '.join(part.problems)}" for n, part in enumerate(parts, 1) if part.problems
        ),
    )


def _build_mixing_hint(reported: list[Parameter], length: int, r_hats: np.ndarray) -> str:
    if flat := [p.name for p in reported if any(prior.is_improper for prior in p.distinct_priors)]:
        return f"The data may not bound the flat prior on {format_list(flat)}: give it a proper one."
    if length < 1000:
        return "Take more draws, or leave `draws` and `tune` unset."
    if (r_hats > SEPARATE_R_HAT).any():
        return "The posterior may have several modes: choose one with tighter priors."
    return "Take more draws, tighten those priors, or remove terms that say the same thing."


def _find_divergence_suspects(reported: list[Parameter], draws: Draws, diverging: np.ndarray) -> list[str]:
    """The parameters whose divergent draws lie furthest out.

    A group's levels are represented by its scale.
    """
    distances = {}
    for parameter in [p for p in reported if p.role != "effect"] or reported:
        values = draws[parameter.name].reshape(diverging.size, -1)
        fraction_below = (values < np.median(values[diverging.ravel()], axis=0)).mean(axis=0)
        distances[parameter.name] = np.abs(fraction_below - 0.5)[parameter.is_free].max()
    return sorted(distances, key=lambda name: -distances[name])[:2]
