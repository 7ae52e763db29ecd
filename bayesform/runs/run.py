"""The pipeline: validate, lock the output directory, reuse or sample, save the draws, write outputs."""

import secrets
import warnings
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from bayesform.diagnostics.convergence import ConvergenceDiagnostics
from bayesform.diagnostics.inference import Sampling, sample_posterior
from bayesform.engines.protocol import Trace
from bayesform.errors import (
    BayesformWarning,
    SpecError,
    StorageError,
    format_failure,
    format_list,
)
from bayesform.formula.evaluate import Functions
from bayesform.models.definition import ResolvedModel
from bayesform.results.fit import Fit
from bayesform.runs.batch import Batch
from bayesform.runs.directory import OutputDirectory, lock_output_directory, read_manifest
from bayesform.runs.jobs import Job, build_jobs
from bayesform.runs.key import compute_cache_key
from bayesform.runs.outputs import Outputs
from bayesform.spec.bambi_keywords import build_call_request
from bayesform.spec.keyword_types import RunKeywords
from bayesform.spec.keywords import document_keywords
from bayesform.spec.registry import Data, Target
from bayesform.spec.request import Request
from bayesform.storage.record import get_versions
from bayesform.utils.arguments import convert_to_path, validate_flag
from bayesform.utils.parallel import run_jobs
from bayesform.utils.progress import log_message
from bayesform.utils.writing import PathArgument

if TYPE_CHECKING:
    from bayesform.runs.backtesting.result import BacktestResult


class UnsavedError(StorageError):
    """The draws could not be written. `result` holds them, to be saved elsewhere."""

    def __init__(self, message: str, result: Fit | Batch) -> None:
        super().__init__(f"{message} The draws are in this error's `result`.")
        self.result = result


@document_keywords("RunKeywords")
def run(
    target: Target | None = None,
    data: Data | None = None,
    *,
    formula: str | Sequence[str] | None = None,
    out: PathArgument | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    functions: Functions | None = None,
    **settings: Unpack[RunKeywords],
) -> Fit | Batch | BacktestResult:
    """Fit a YAML file, registry name or formula. With `models`, `grid` or `by`, give each fit by name.

    With `backtest`, give what `run_backtest` gives.

    Parameters
    ----------
    target
        A formula, a list of formulas, a registry name or a YAML file. Keywords override its keys.
    data
        A data frame, a mapping of columns, or the path of a data file.
    formula
        Replaces the formula of a registry entry or YAML file.
    out
        A directory for the results. A run that finds its own fits there reuses them.
    overwrite
        Replace another run's results in `out`.
    scheduler
        A Dask scheduler's address, to fit on its cluster.
    functions
        Your own functions that the formula calls, by name.
    """
    request = build_call_request(target, data, {"formula": formula, **settings}, functions)
    if request.spec.backtest:
        from bayesform.runs.backtest import execute_backtest, warn_of_problems

        return warn_of_problems(execute_backtest(request, out, overwrite, scheduler))
    outputs = execute_run(request, out, overwrite, scheduler)
    result = outputs.result
    if outputs.unsaved:
        raise UnsavedError(outputs.unsaved[0], result)
    messages = list(outputs.problems)
    if isinstance(result, Fit):
        result.warn_unless_converged()
    else:
        if result.failures:
            messages.append(f"These fits failed, and `failures` says why: {format_list(result.failures)}.")
        if unconverged := [name for name, fit in result.items() if not fit.converged]:
            messages.append(f"NOT CONVERGED: do not rely on the fits {format_list(unconverged)}.")
    for message in messages:
        warnings.warn(message, BayesformWarning, stacklevel=2)
    return result


def execute_run(
    request: Request, out: PathArgument | None, overwrite: bool, scheduler: str | None
) -> Outputs:
    path = None if out is None else convert_to_path(out, "`out`")
    validate_flag(overwrite, "overwrite")
    if not isinstance(scheduler, str | None):
        raise SpecError(
            f"`scheduler` must be an address such as tcp://127.0.0.1:8786, not {scheduler!r:.60}."
        )
    user_specified = request.spec.sampler.seed
    seed = _choose_seed(path) if user_specified is None else user_specified
    jobs, failures = build_jobs(request, seed)
    _warn_of_other_versions(request, jobs)
    keys = {job.name: compute_cache_key(job.model) for job in jobs} if path else {}
    with (
        lock_output_directory(path, keys, seed if user_specified is None else None, overwrite)
        if path
        else nullcontext() as directory
    ):
        fits = _load_reusable_fits(jobs, directory) if directory else {}
        pending = [job for job in jobs if job.name not in fits]
        unsaved = _sample_jobs(pending, request, scheduler, directory, fits, failures)
        ordered_fits = {job.name: fits[job.name] for job in jobs if job.name in fits}
        segments = {job.name: job.segment for job in jobs}
        result = Batch(ordered_fits, failures, segments) if request.spec.is_batch else fits[""]
        outputs = Outputs(request, jobs, result, unsaved)
        if directory and fits and not unsaved:
            outputs.write(directory, seed)
    return outputs


def _choose_seed(path: Path | None) -> int:
    """Without a seed, the one drawn for this directory before is reused, so that a rerun can resume."""
    previous = path and read_manifest(path)
    return secrets.randbits(32) if not previous or previous.drawn_seed is None else previous.drawn_seed


def _warn_of_other_versions(request: Request, jobs: list[Job]) -> None:
    if user_specified := request.spec.versions:
        current = {name: version for m in jobs for name, version in get_versions(m.model.engine).items()}
        if differences := [
            f"{name} {user_specified[name]} (now {current[name]})"
            for name in user_specified
            if current.get(name, user_specified[name]) != user_specified[name]
        ]:
            message = (
                f"This spec was written with {format_list(differences)}, so the draws may differ by chance."
            )
            warnings.warn(message, BayesformWarning, stacklevel=4)


def _load_reusable_fits(jobs: list[Job], directory: OutputDirectory) -> dict[str, Fit]:
    fits = {m.name: Fit(m.model, *saved) for m in jobs if (saved := directory.read_draws(m.name))}
    if fits:
        subject = "the saved fit" if "" in fits else f"{len(fits):,} of {len(jobs):,} fits"
        seeds = format_list(dict.fromkeys(fit.seed for fit in fits.values()))
        log_message(
            f"Reused {subject} in {directory.path}: the spec, data, seed ({seeds}) and version all match."
        )
    return fits


def _sample_jobs(
    jobs: list[Job],
    request: Request,
    scheduler: str | None,
    directory: OutputDirectory | None,
    fits: dict[str, Fit],
    failures: dict[str, str],
) -> list[str]:
    """Add to `fits` and `failures`, saving each fit as it arrives. Returns why any was not saved."""
    unsaved: list[str] = []

    def record_result(
        index: int, sampled: tuple[Trace, Sampling, ConvergenceDiagnostics] | Exception
    ) -> None:
        name = jobs[index].name
        if isinstance(sampled, Exception):
            if not request.spec.is_batch:
                raise sampled
            failures[name] = format_failure(sampled)
            return
        fits[name] = Fit(jobs[index].model, *sampled)
        try:
            if directory:
                directory.save(name, fits[name])
        except Exception as error:  # The draws must survive it. A bug is reported with its traceback.
            unsaved.append(format_failure(error))

    sampler = request.spec.sampler
    if request.spec.is_batch or scheduler:
        models = [_prepare_for_worker(job.model.resolved) for job in jobs]
        run_jobs(
            sample_posterior,
            models,
            cores=sampler.cores,
            scheduler=scheduler,
            progress=sampler.progress,
            on_result=record_result,
        )
    elif jobs:
        record_result(0, sample_posterior(jobs[0].model.resolved))
    return unsaved


def _prepare_for_worker(model: ResolvedModel) -> ResolvedModel:
    """The runner allocates the cores and shows the progress. Only the model's own columns are sent."""
    sampler = model.spec.sampler.model_copy(update={"cores": None, "progress": False})
    return replace(model, spec=model.spec.model_copy(update={"sampler": sampler}), table=None)
