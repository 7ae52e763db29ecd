"""Progress for long work, on standard error. Quick work shows nothing."""

import sys
import time
from html import escape
from importlib import import_module
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

DELAY_SECONDS = 1.0
REFRESH_SECONDS = 0.1


def log_message(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class NotebookBar:
    """One HTML element that updates in place. Rich needs ipywidgets for that, and warns at each refresh."""

    def __init__(self) -> None:
        display = import_module("IPython.display").display
        self.handle = display({"text/plain": ""}, raw=True, display_id=True)
        self.refresh_time = 0.0

    def update(self, stage: str, done: float, total: float | None) -> None:
        if time.monotonic() >= self.refresh_time:
            self.refresh_time = time.monotonic() + REFRESH_SECONDS
            attributes = f' value="{done}" max="{total}"' if total else ""
            content = {"text/html": f"<progress{attributes}></progress> {escape(stage)}", "text/plain": stage}
            self.handle.update(content, raw=True)

    def stop(self) -> None:
        self.handle.update({"text/html": "", "text/plain": ""}, raw=True)


class Progress:
    """`show=None` means: in a terminal or notebook, once the work has taken a second."""

    def __init__(self, show: bool | None) -> None:
        self.show = (sys.stderr.isatty() or "ipykernel" in sys.modules) if show is None else show
        self.start_time = time.monotonic() + (0.0 if show else DELAY_SECONDS)
        self.bar: Bar | NotebookBar | None = None

    def update(self, stage: str, done: float = 0, total: float | None = None) -> None:
        if not self.show or time.monotonic() < self.start_time:
            return
        if self.bar is None and "ipykernel" in sys.modules and not sys.stderr.isatty():
            self.bar = NotebookBar()
        if isinstance(self.bar, NotebookBar):
            self.bar.update(stage, done, total)
            return
        if self.bar is None:
            from rich.console import Console
            from rich.progress import Progress as Bar

            self.bar = Bar(console=Console(stderr=True), transient=sys.stderr.isatty(), redirect_stdout=False)
            self.bar.add_task(stage, total=None)
            self.bar.start()
        self.bar.update(self.bar.task_ids[0], description=stage, completed=done, total=total)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            self.bar.stop()
