"""Measurements in fresh processes, under the settings that suit the peers best."""

import json
import os
import platform
import resource
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent


def build_environment(cache: Path | None = None) -> dict[str, str]:
    """One BLAS thread and the processor's own BLAS kernel. `cache` replaces every compilation cache."""
    env = {name: value for name, value in os.environ.items() if name != "OPENBLAS_CORETYPE"}
    env |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "PYTHONWARNINGS": "ignore"}
    env |= {"PYTHONPATH": str(ROOT)}
    if cache is not None:
        env |= {
            "BAYESFORM_CACHE": str(cache / "bayesform"),
            "PYTENSOR_FLAGS": f"base_compiledir={cache / 'pt'}",
        }
    return env


def run_process(command: list[str], cache: Path | None = None, timeout: float | None = None) -> str | None:
    """Its standard output, or None after `timeout` seconds."""
    with subprocess.Popen(
        command,
        env=build_environment(cache),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
    ) as child:
        try:
            output, errors = child.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            os.killpg(child.pid, 9)
            return None
    if child.returncode == -signal.SIGALRM:
        return None
    if child.returncode:
        raise RuntimeError(f"{command} failed:\n{errors[-3000:]}")
    return output


def run_child(
    module: str, *arguments: object, cache: Path | None = None, timeout: float | None = None
) -> Any:
    """What `module --child ARGUMENTS` reports, or None if it runs out of time."""
    command = [sys.executable, "-m", module, "--child", *map(str, arguments)]
    output = run_process(command, cache, timeout)
    return output and json.loads(output.splitlines()[-1])


def report_result(result: object) -> None:
    print(json.dumps(result))


def get_peak_gigabytes() -> float:
    """The most resident memory that this process has held."""
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    )


def describe_machine() -> str:
    packages = ", ".join(f"{name} {version(name)}" for name in ("bambi", "pymc", "nutpie", "numba"))
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {packages}"


def print_table(rows: list[dict[str, str]]) -> None:
    """As Markdown, ready for docs/performance.md."""
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n", flush=True)
