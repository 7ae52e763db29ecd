"""A thread pool for short tasks that Ctrl-C always stops."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Self


@contextmanager
def _defer_interrupts() -> Iterator[None]:
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    received: list[int] = []
    signal.signal(signal.SIGINT, lambda number, _frame: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if received:
            handler(signal.SIGINT, None)


class ThreadPool:
    """Ctrl-C takes effect between results. Inside the executor it could leave a lock held, and deadlock."""

    def __init__(self, thread_count: int) -> None:
        self._executor, self._buffer_size = ThreadPoolExecutor(thread_count), 2 * thread_count

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with _defer_interrupts():
            self._executor.shutdown(cancel_futures=True)

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """The results in order. Only a few items and results are alive at once."""
        with _defer_interrupts():
            results = self._executor.map(function, items, buffersize=self._buffer_size)
        while True:
            with _defer_interrupts():
                try:
                    result = next(results)
                except StopIteration:
                    return
            yield result
