"""Jobs for the runner's tests, in a module that other processes can import."""

import os
import time
from pathlib import Path

from bayesform.utils.parallel import count_available_cores


def get_core_count(_):
    return count_available_cores()


def wait_for_worker(job):
    """The caller's job waits until a worker has done one, so that the worker is sure to take part."""
    directory, caller, action = job
    if os.getpid() == caller:
        deadline = time.monotonic() + 60
        while not any(Path(directory).iterdir()) and time.monotonic() < deadline:
            time.sleep(0.02)
        if action == "interrupt":
            raise KeyboardInterrupt
    else:
        Path(directory, str(os.getpid())).touch()
        print("This must not garble the reply.")
        if action == "die":
            os._exit(9)
        if action == "interrupt":
            time.sleep(60)
    if action == "fail":
        raise ValueError("as asked")
    return os.getpid()
