"""Many jobs on this machine's cores or on a Dask cluster. One job's failure never stops the others."""

import os
import threading
from collections.abc import Callable, Iterable
from contextvars import ContextVar

from bayesform.utils.progress import Progress

_cores_per_job: ContextVar[int | None] = ContextVar("cores_per_job", default=None)


def count_available_cores() -> int:
    """The cores that this process may use; inside a job, those allocated to that job."""
    return _cores_per_job.get() or os.process_cpu_count() or 1


def run_jobs[Job, Result](
    function: Callable[[Job], Result],
    jobs: Iterable[Job],
    *,
    cores: int | None = None,
    scheduler: str | None = None,
    progress: bool | None = None,
    on_result: Callable[[int, Result | Exception], None] | None = None,
) -> list[Result | Exception]:
    """Each job's result or exception, in order. `on_result` gets them one at a time, as they finish."""
    job_list, lock = list(jobs), threading.Lock()
    results: dict[int, Result | Exception] = {}
    with Progress(progress) as bar:

        def record_result(index: int, result: Result | Exception) -> None:
            with lock:
                results[index] = result
                if on_result:
                    on_result(index, result)
                bar.update("Fitting", len(results), len(job_list))

        if job_list and scheduler:
            from bayesform.utils.cluster import run_on_cluster

            run_on_cluster(_Task(function, 1), job_list, scheduler, record_result)
        elif job_list:
            from bayesform.utils.local_pool import LocalPool

            cores = cores or count_available_cores()
            process_count = min(cores, len(job_list))
            LocalPool(_Task(function, cores // process_count), job_list, record_result).run(process_count)
    return [results[index] for index in range(len(job_list))]


class _Task[Job, Result]:
    """A picklable `function` that runs with `cores` cores."""

    def __init__(self, function: Callable[[Job], Result], cores: int) -> None:
        self.function, self.cores = function, cores

    def __call__(self, job: Job) -> Result:
        with _cores_per_job.set(self.cores):
            return self.function(job)
