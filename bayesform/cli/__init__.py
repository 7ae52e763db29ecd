"""The command line's entry point: expected failures become one line and an exit code."""

import gc
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from bayesform.errors import BayesformError, BayesformWarning, is_command_line

DISAGREEMENT, BAD_INPUT, NOT_CONVERGED, INTERRUPTED, CLOSED_PIPE = 1, 2, 3, 130, 141


def program() -> int:
    """`main`, as a whole process. Imports make many objects and no garbage, so collection is made rare."""
    gc.set_threshold(1_000_000)
    code = main()
    gc.freeze()
    return code


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    try:
        from bayesform.cli.app import dispatch_command

        with _print_warnings_once(), is_command_line.set(True):
            code = dispatch_command(sys.argv[1:] if arguments is None else arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has left. Python would fail again as it flushes on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CLOSED_PIPE
    except MemoryError:
        return _report_error("The machine ran out of memory. Use fewer rows, terms or draws.")
    except (BayesformError, OSError) as error:
        return _report_error(error)
    return code


def _report_error(message: object) -> int:
    print(f"Error: {message}", file=sys.stderr)
    return BAD_INPUT


@contextmanager
def _print_warnings_once() -> Iterator[None]:
    seen: set[str] = set()

    def print_warning(message: Warning | str, *_: object, **__: object) -> None:
        line = " ".join(str(message).split())
        if line not in seen:
            seen.add(line)
            print(f"Warning: {line}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("always", BayesformWarning)
        warnings.showwarning = print_warning
        yield
