"""Keeping BLAS to one thread while chains run."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_active_limits: list[Any] = []


@cache
def _get_controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (its BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Chains already fill the cores, and with one thread BLAS's sums do not depend on how many there are.

    The limit is for the whole process, so of overlapping fits the first sets it and the last restores it.
    """
    with _lock:
        _active_limits.append(
            _active_limits[0] if _active_limits else _get_controller().limit(limits=1, user_api="blas")
        )
    try:
        yield
    finally:
        with _lock:
            limit = _active_limits.pop()
            if not _active_limits:
                limit.restore_original_limits()
