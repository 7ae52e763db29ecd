"""Jobs on a Dask cluster."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from bayesform import __version__
from bayesform.errors import SamplingError, SpecError, build_missing_extra_error
from bayesform.utils import limits
from bayesform.utils.progress import log_message

if TYPE_CHECKING:
    from distributed import Client

CONNECT_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 60
POLL_SECONDS = 0.5


def run_on_cluster[Job, Result](
    function: Callable[[Job], Result],
    jobs: Sequence[Job],
    address: str,
    on_result: Callable[[int, Result | Exception], None],
) -> None:
    """Jobs that are unfinished when the cluster has had no worker for the timeout get a `SamplingError`."""
    timeout = limits.read_positive_variable("BAYESFORM_WORKER_TIMEOUT") or WORKER_TIMEOUT_SECONDS
    with _connect_client(address) as client:
        results, unfinished = _submit_jobs(client, function, jobs), set(range(len(jobs)))
        deadline = None
        while unfinished and (deadline is None or time.monotonic() < deadline):
            try:
                index, result = results.get(timeout=POLL_SECONDS)
            except Empty:
                if _has_workers(client):
                    deadline = None
                elif deadline is None:
                    deadline = time.monotonic() + timeout
                    log_message(
                        f"The cluster has no workers. Waiting up to {timeout:g} s for one: "
                        f"dask worker {address} --nthreads 1"
                    )
            else:
                deadline = None
                unfinished.remove(index)
                on_result(index, result)
    for index in sorted(unfinished):
        message = (
            f"The cluster had no workers for {timeout:g} s (BAYESFORM_WORKER_TIMEOUT sets this timeout)."
        )
        on_result(index, SamplingError(f"{message} Start a worker, and run it again."))


def _connect_client(address: str) -> Client:
    try:
        from distributed import Client
    except ImportError:
        raise build_missing_extra_error("A scheduler", "dask") from None
    try:
        return Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise SpecError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Give the address that "
            "`dask scheduler` prints, such as tcp://127.0.0.1:8786."
        ) from None


def _has_workers(client: Client) -> bool:
    try:
        return client.status == "running" and bool(client.nthreads(callback_timeout=CONNECT_TIMEOUT_SECONDS))
    except OSError, CancelledError:
        return False


def _submit_jobs[Job, Result](
    client: Client, function: Callable[[Job], Result], jobs: Sequence[Job]
) -> SimpleQueue[tuple[int, Result | Exception]]:
    """A queue that receives each job's index and result."""
    from distributed import KilledWorker, as_completed

    results: SimpleQueue[tuple[int, Result | Exception]] = SimpleQueue()
    indices = {
        client.submit(_run_remotely, function, job, __version__, pure=False): index
        for index, job in enumerate(jobs)
    }

    def fetch_results() -> None:
        for future in as_completed(list(indices), loop=client.loop):
            try:
                result = future.result()
            except (KilledWorker, CancelledError, OSError) as error:
                result = SamplingError(
                    f"The cluster lost it ({type(error).__name__}: {error}). Run it again."
                )
            except Exception as error:  # The job's own, which Dask raises with its remote traceback.
                result = error
            results.put((indices.pop(future), result))
            future.release()

    # In a thread, because fetching a result blocks if its worker has just died.
    threading.Thread(target=fetch_results, daemon=True).start()
    return results


def _run_remotely[Job, Result](function: Callable[[Job], Result], job: Job, version: str) -> Result:
    if version != __version__:
        raise SamplingError(f"A worker has bayesform {__version__}, not {version}. Install the same version.")
    return function(job)
