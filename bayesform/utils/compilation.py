"""Numba code compiled once per install and stored in the user's cache directory."""

import hashlib
import os
import sys
import tempfile
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numba
import platformdirs
from numba.core import event

from bayesform.utils.progress import log_message

SHARED_SOURCES = (Path(__file__).with_name("jit.py"), Path(__file__).with_name("elementary.py"))
CACHE_FILES = "*/*.nb[ci]"

# Numba's configuration is global to the process.
_config_lock = threading.RLock()


def compile_cached[Compiled](
    description: str, sources: Iterable[Path], build: Callable[[bool], Compiled]
) -> Compiled:
    """Call `build(cache)`, which compiles eagerly and passes `cache` to Numba.

    A damaged cache is rebuilt and an unwritable one is bypassed. Numba detects a change only in a function's
    own file, so `sources` lists every file whose code is compiled.
    """
    with _config_lock:
        if directory := _create_cache_directory(description, sources):
            # RuntimeError is Numba's for a directory that it cannot use. Any other cause recurs below.
            with suppress(OSError, RuntimeError):
                verified = _remove_damaged_files(directory)
                with _use_directory(directory), _log_compilation(f"{description}, once for this install"):
                    compiled = build(True)
                _write_checksums(directory, verified)
                return compiled
        hint = "set BAYESFORM_CACHE to a writable directory to cache it"
        with _log_compilation(f"{description}, on each run: {hint}"):
            return build(False)


def _create_cache_directory(description: str, sources: Iterable[Path]) -> Path | None:
    digest = hashlib.sha256(f"{description} {numba.__version__} {sys.version}".encode())
    for path in sorted({*sources, *SHARED_SOURCES}):
        digest.update(os.fsencode(path) + path.read_bytes())
    root = os.environ.get("BAYESFORM_CACHE") or platformdirs.user_cache_dir("bayesform")
    directory = Path(root, "compiled", digest.hexdigest()[:16])
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:
        return None
    return directory


def _get_checksum_path(file: Path) -> Path:
    return file.with_name(f"{file.name}.crc32")


def _compute_checksum(file: Path) -> bytes:
    return b"%08x" % zlib.crc32(file.read_bytes())


def _remove_damaged_files(directory: Path) -> dict[Path, int]:
    """Return each intact file's modification time. Numba would execute damaged machine code unchecked."""
    verified = {}
    for file in directory.glob(CACHE_FILES):
        with suppress(OSError):
            if _get_checksum_path(file).read_bytes() == _compute_checksum(file):
                verified[file] = file.stat().st_mtime_ns
                continue
        file.unlink(missing_ok=True)
    return verified


def _write_checksums(directory: Path, verified: dict[Path, int]) -> None:
    for file in directory.glob(CACHE_FILES):
        with suppress(OSError):
            if file.stat().st_mtime_ns != verified.get(file):
                _get_checksum_path(file).write_bytes(_compute_checksum(file))


@contextmanager
def _use_directory(directory: Path) -> Iterator[None]:
    config = numba.config
    previous = config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES
    # Numba's fallback, __pycache__, would go stale when another of the sources changed.
    config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = str(directory), "UserProvidedCacheLocator"
    try:
        yield
    finally:
        config.CACHE_DIR, config.CACHE_LOCATOR_CLASSES = previous


class _CompilationLogger(event.Listener):
    """Logs its message once, and only if Numba does compile."""

    def __init__(self, message: str) -> None:
        self.message = message

    def on_start(self, _event: event.Event) -> None:
        if self.message:
            log_message(self.message)
        self.message = ""

    def on_end(self, _event: event.Event) -> None:
        pass


@contextmanager
def _log_compilation(message: str) -> Iterator[None]:
    with event.install_listener("numba:run_pass", _CompilationLogger(f"Compiling {message}...")):
        yield
