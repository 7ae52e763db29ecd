"""Sample, check, and retry within a budget. Settings that the user gave are never changed."""

import secrets
import time
from dataclasses import dataclass, replace

import numpy as np

from bayesform.diagnostics.convergence import SEPARATE_R_HAT, ConvergenceDiagnostics, diagnose_convergence
from bayesform.diagnostics.pooling import pool_traces
from bayesform.engines.choice import choose_engine, start_engine
from bayesform.engines.protocol import Engine, Settings, Trace
from bayesform.models.definition import ResolvedModel
from bayesform.models.imputations import split_imputations
from bayesform.utils import limits
from bayesform.utils.parallel import count_available_cores
from bayesform.utils.progress import Progress
from bayesform.utils.threads import limit_blas_threads

DEFAULT_DRAWS = 1000
RETRIES = 2
SMALLER_STEPS = (0.95, 0.99)
# Far enough that a retry does not reuse the stream of a neighboring seed.
SEED_STRIDE = 1_000_003


@dataclass(frozen=True)
class Sampling:
    """How the draws were made, as plain values. `seed` repeats the whole fit, retries included."""

    engine: str
    reason: str
    seed: int
    settings: Settings
    retries: tuple[str, ...]
    seconds: float


def _count_retained_values(model: ResolvedModel, draws: int) -> float:
    """The sampler's own copy, with its tuning draws, is alive beside the result."""
    return (
        2.5
        * sum(parameter.size for parameter in model.parameters.values())
        * draws
        * model.spec.sampler.chains
        * model.imputation_count
    )


def check_draw_memory(model: ResolvedModel) -> None:
    requested = model.spec.sampler
    draws = max(requested.draws or DEFAULT_DRAWS, (requested.tune or 0) // 2)
    largest_parameter = max(model.parameters.values(), key=lambda parameter: parameter.size)
    hint = "Take fewer draws or chains."
    if largest_parameter.size > 1000:
        hint = (
            f"{largest_parameter.name} has {largest_parameter.size:,} coefficients: "
            "is it an ID column? If not, take fewer draws."
        )
    limits.check_memory(
        _count_retained_values(model, draws), f"{requested.chains:,} chains of {draws:,} draws", hint
    )


def _sample_imputations(model: ResolvedModel) -> tuple[Trace, Sampling, ConvergenceDiagnostics]:
    seed = secrets.randbits(32) if model.spec.sampler.seed is None else model.spec.sampler.seed
    traces, samplings = [], []
    for index, part in enumerate(split_imputations(model)):
        # Past the seeds of the previous data set's retries.
        sampler = model.spec.sampler.model_copy(update={"seed": seed + index * (RETRIES + 1) * SEED_STRIDE})
        trace, sampling, _ = sample_posterior(
            replace(part, spec=model.spec.model_copy(update={"sampler": sampler}))
        )
        traces.append(trace)
        samplings.append(sampling)
    trace = pool_traces(traces)
    chains, draws = trace.stats["diverging"].shape
    sampling = replace(
        samplings[0],
        settings=replace(samplings[0].settings, chains=chains, draws=draws),
        retries=tuple(
            f"Imputation {n}: {text}" for n, each in enumerate(samplings, 1) for text in each.retries
        ),
        seconds=sum(each.seconds for each in samplings),
    )
    return (
        trace,
        sampling,
        diagnose_convergence(model, trace.draws, trace.stats["diverging"], sampling.settings.cores),
    )


def sample_posterior(model: ResolvedModel) -> tuple[Trace, Sampling, ConvergenceDiagnostics]:
    if model.imputation_count > 1:
        return _sample_imputations(model)
    start_time, requested = time.perf_counter(), model.spec.sampler
    name, reason = choose_engine(model)
    seed = secrets.randbits(32) if requested.seed is None else requested.seed
    with Progress(requested.progress) as progress, limit_blas_threads():
        engine = start_engine(name, model, progress)
        settings = Settings(
            draws=requested.draws or DEFAULT_DRAWS,
            tune=requested.tune or engine.default_tune,
            chains=requested.chains,
            cores=requested.cores or count_available_cores(),
            seed=seed,
            target_accept=requested.target_accept or engine.default_target_accept,
        )
        trace, settings, diagnostics, retries = _sample_until_converged(model, engine, settings, progress)
    return (
        trace,
        Sampling(name, reason, seed, settings, retries, time.perf_counter() - start_time),
        diagnostics,
    )


def _sample_until_converged(
    model: ResolvedModel, engine: Engine, settings: Settings, progress: Progress
) -> tuple[Trace, Settings, ConvergenceDiagnostics, tuple[str, ...]]:
    retries: list[str] = []
    disagreement: tuple[Trace, Settings, ConvergenceDiagnostics] | None = None
    trace = engine.sample(settings, progress)
    while True:
        progress.update("Checking convergence")
        diagnostics = diagnose_convergence(model, trace.draws, trace.stats["diverging"], settings.cores)
        if diagnostics.converged and disagreement and not _covers_chains(model, trace, *disagreement[::2]):
            retries.append("That run missed a region that the earlier chains visited, so those are kept.")
            return *disagreement, tuple(retries)
        if diagnostics.converged or len(retries) == RETRIES:
            break
        previous, settings = settings, _escalate_settings(model, settings, diagnostics)
        if not (changes := _format_changes(previous, settings)):
            settings = previous
            break
        cause = (
            f"{diagnostics.divergences} divergence(s)"
            if diagnostics.divergences
            else f"poor mixing of {diagnostics.unconverged[0]}"
        )
        # Only once: split R-hat then still sees each run as a chain of its own.
        if not retries and settings.draws > previous.draws and diagnostics.is_near_miss:
            settings = replace(previous, draws=settings.draws, seed=settings.seed)
            trace = _join_traces(trace, engine.sample(replace(previous, seed=settings.seed), progress))
            retries.append(f"After {cause}, added {previous.draws:,} draws to each chain.")
        else:
            if (diagnostics.table[:, 2] > SEPARATE_R_HAT).any():
                disagreement = trace, previous, diagnostics
            del trace
            trace = engine.sample(settings, progress)
            retries.append(f"After {cause}, sampled again with {changes}.")
    return trace, settings, diagnostics, tuple(retries)


def _covers_chains(
    model: ResolvedModel, trace: Trace, earlier: Trace, diagnostics: ConvergenceDiagnostics
) -> bool:
    """Whether `trace` reaches the median of each half of each `earlier` chain, wherever those disagreed."""
    r_hats = np.split(diagnostics.table[:, 2], np.cumsum([parameter.size for parameter in model.reported]))
    for parameter, r_hat in zip(model.reported, r_hats, strict=False):
        old, new = (
            each.draws[parameter.name].reshape(*each.stats["diverging"].shape, -1)[
                ..., r_hat > SEPARATE_R_HAT
            ]
            for each in (earlier, trace)
        )
        medians = np.concatenate([np.median(half, axis=1) for half in np.array_split(old, 2, axis=1)])
        if (medians < new.min(axis=(0, 1))).any() or (medians > new.max(axis=(0, 1))).any():
            return False
    return True


def _escalate_settings(
    model: ResolvedModel, settings: Settings, diagnostics: ConvergenceDiagnostics
) -> Settings:
    requested = model.spec.sampler
    if diagnostics.divergences and requested.target_accept is None:
        smaller = next(
            (target for target in SMALLER_STEPS if target > settings.target_accept), SMALLER_STEPS[-1]
        )
        settings = replace(settings, target_accept=smaller)
    fits_in_memory = 8 * _count_retained_values(model, 2 * settings.draws) < limits.get_memory_limit()
    if diagnostics.unconverged and requested.draws is None and fits_in_memory:
        settings = replace(settings, draws=2 * settings.draws)
    return replace(
        settings, tune=requested.tune or 2 * settings.tune, is_robust=True, seed=settings.seed + SEED_STRIDE
    )


def _format_changes(previous: Settings, after: Settings) -> str:
    """What is worth another run. Longer tuning alone cannot make up for too few draws, so it gets one try."""
    names = ("draws", "tune", "target_accept")
    changed = [name for name in names if getattr(after, name) != getattr(previous, name)]
    if changed == ["tune"] and previous.is_robust:
        return ""
    return ", ".join(f"{name}={getattr(after, name)}" for name in changed)


def _join_traces(first: Trace, second: Trace) -> Trace:
    """Each parameter is released as it is copied, so the peak stays near the size of the result."""
    return Trace(
        *(
            {name: np.concatenate([early.pop(name), late.pop(name)], axis=1) for name in list(early)}
            for early, late in ((first.draws, second.draws), (first.stats, second.stats))
        )
    )
