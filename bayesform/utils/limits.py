"""Limits on input, each well above real use. docs/limits.md lists them for users."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from bayesform.errors import SpecError

EXPRESSION_CHARACTERS = 50_000
EXPRESSION_DEPTH = 50
FORMULA_TERMS = 2_000
INTERACTION_ORDER = 8
POLYNOMIAL_DEGREE = 25
BASIS_COLUMNS = 2_500
TERM_COEFFICIENTS = 2_000_000
RESPONSE_CATEGORIES = 200
CORRELATED_EFFECTS = 50
YAML_BYTES = 5_000_000
YAML_VALUES = 100_000
YAML_DEPTH = 30
EXTENDS_DEPTH = 20
MEMORY_FRACTION = 0.6


def check_limit(amount: float, limit: int, unit: str, hint: str) -> None:
    """Raise if `amount` exceeds `limit`. `unit` follows the number: 'terms in a formula'."""
    if amount > limit:
        raise SpecError(f"{amount:,.0f} is past the limit of {limit:,} {unit}. {hint}")


def read_positive_variable(name: str) -> float | None:
    """The value of the environment variable `name`, if it is set."""
    if not (text := os.environ.get(name)):
        return None
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise SpecError(f"{name} must be a positive number, not '{text}'.")


def read_cgroup_memory_limit(membership_file: Path, mount_point: Path) -> int | None:
    """The smallest limit in bytes on this process's cgroup (version 1 or 2) and its ancestors."""
    memory_limits = []
    with suppress(OSError):
        for line in membership_file.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            name, path = "memory.limit_in_bytes" if controllers else "memory.max", Path(group.lstrip("/"))
            for directory in (path, *path.parents):
                with suppress(OSError, ValueError):  # An unlimited cgroup has "max".
                    memory_limits.append(int((mount_point / controllers / directory / name).read_text()))
    return min(memory_limits, default=None)


@cache
def _read_total_memory() -> float:
    if not hasattr(os, "sysconf"):
        return 8e9 / MEMORY_FRACTION
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    container = read_cgroup_memory_limit(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    return min(physical, container or physical)


def get_memory_limit() -> float:
    """Bytes that one design or one set of draws may take."""
    gigabytes = read_positive_variable("BAYESFORM_MEMORY_GB")
    return gigabytes * 1e9 if gigabytes else MEMORY_FRACTION * _read_total_memory()


def check_memory(float_count: float, description: str, hint: str) -> None:
    """Raise if `float_count` 8-byte numbers exceed the memory limit."""
    limit = get_memory_limit()
    if 8 * float_count > limit:
        raise SpecError(
            f"{description} would need {8 * float_count / 1e9:,.1f} GB, past the memory limit of "
            f"{limit / 1e9:,.1f} GB (BAYESFORM_MEMORY_GB sets it). {hint}"
        )
