"""Jobs in this process and, if enough work remains, in loky workers.

Building a model holds the GIL, so threads would queue, while a new process spends over a second on imports.
The caller therefore starts on the jobs at once. Each worker has an executor of its own, because a worker's
death fails every job of its executor.
"""

import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pickle import PicklingError

from bayesform.errors import SamplingError

WORKER_STARTUP_SECONDS = 1.5
POLL_SECONDS = 0.05
# Ends a worker whose parent was killed.
IDLE_TIMEOUT_SECONDS = 30
WORKER_ENVIRONMENT = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class LocalPool[Job, Result]:
    def __init__(
        self,
        function: Callable[[Job], Result],
        jobs: Sequence[Job],
        on_result: Callable[[int, Result | Exception], None],
    ) -> None:
        self.function, self.jobs, self.on_result = function, jobs, on_result
        self.pending = deque(range(len(jobs)))
        self.unpicklable: deque[int] = deque()
        self.is_drained, self.is_aborted = threading.Event(), threading.Event()
        # The caller's first job includes its imports, which says nothing of the other jobs' duration.
        self.job_start_time, self.last_job_seconds = time.monotonic() + WORKER_STARTUP_SECONDS, 0.0

    def run(self, process_count: int) -> None:
        """`process_count` includes this process."""
        index: int | None = self.pending.popleft()
        with ThreadPoolExecutor(process_count) as threads:
            try:
                dispatchers = [threads.submit(self._dispatch_jobs, rank) for rank in range(1, process_count)]
                while index is not None:
                    self._run_in_process(index)
                    index = self._pop_job()
                self.is_drained.set()
                for dispatcher in dispatchers:
                    dispatcher.result()
            finally:
                self.is_aborted.set()
                self.is_drained.set()
        for index in self.unpicklable:
            self._run_in_process(index)

    def _pop_job(self) -> int | None:
        with suppress(IndexError):
            return None if self.is_aborted.is_set() else self.pending.popleft()
        return None

    def _run_in_process(self, index: int) -> None:
        result: Result | Exception
        try:
            result = self.function(self.jobs[index])
        except Exception as error:  # It reaches the caller with its traceback.
            result = error
        self.on_result(index, result)
        now = time.monotonic()
        self.job_start_time, self.last_job_seconds = now, now - self.job_start_time

    def _dispatch_jobs(self, rank: int) -> None:
        """Keep one worker busy, replacing it if it dies."""
        try:
            while not self.is_drained.wait(POLL_SECONDS) and not self.unpicklable:
                job_seconds = max(self.last_job_seconds, time.monotonic() - self.job_start_time)
                if job_seconds * len(self.pending) > (rank + 1) * WORKER_STARTUP_SECONDS:
                    self._run_worker()
        except BaseException:
            self.is_aborted.set()
            raise

    def _run_worker(self) -> None:
        from loky import BrokenProcessPool, ProcessPoolExecutor
        from loky.process_executor import TerminatedWorkerError

        executor = ProcessPoolExecutor(
            1, timeout=IDLE_TIMEOUT_SECONDS, initializer=_ignore_interrupts, env=WORKER_ENVIRONMENT
        )
        try:
            while (index := self._pop_job()) is not None:
                future = executor.submit(self.function, self.jobs[index])
                while not future.done():
                    if self.is_aborted.is_set():
                        return
                    with suppress(TimeoutError):
                        future.exception(POLL_SECONDS)
                error = future.exception()
                if isinstance(error, TerminatedWorkerError):
                    message = "Its worker process died, perhaps for lack of memory. Set `cores` lower."
                    self.on_result(index, SamplingError(message))
                    return
                if isinstance(error, PicklingError | BrokenProcessPool):
                    self.unpicklable.append(index)
                    return
                self.on_result(index, error if isinstance(error, Exception) else future.result())
        finally:
            executor.shutdown(kill_workers=True)


def _ignore_interrupts() -> None:
    """The parent handles Ctrl-C, and ends its workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
