import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from bayesform.utils.thread_pool import ThreadPool


def compute_squares(count):
    with ThreadPool(2) as pool:
        return list(pool.map(lambda number: number**2, range(count)))


def test_results_are_in_order_from_any_thread():
    with ThreadPoolExecutor(1) as outer:
        assert outer.submit(compute_squares, 50).result() == compute_squares(50) == [k**2 for k in range(50)]


def test_an_interrupt_waits_until_the_executor_holds_no_lock(monkeypatch):
    submit, submitted = ThreadPoolExecutor.submit, []

    def interrupt_then_submit(*arguments):
        signal.raise_signal(signal.SIGINT)
        submitted.append(submit(*arguments))
        return submitted[-1]

    monkeypatch.setattr(ThreadPoolExecutor, "submit", interrupt_then_submit)
    previous, thread_count = (
        signal.signal(signal.SIGINT, signal.default_int_handler),
        threading.active_count(),
    )
    try:
        with pytest.raises(KeyboardInterrupt):
            compute_squares(1000)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)
    assert len(submitted) == 4
    assert threading.active_count() <= thread_count
