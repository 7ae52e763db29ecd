"""A run's output directory: locked, and replacing only the unedited files that the same run wrote."""

import hashlib
import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from bayesform.diagnostics.inference import Sampling
from bayesform.engines.protocol import Trace
from bayesform.errors import BayesformError, StorageError, format_list, format_option
from bayesform.results.fit import Fit
from bayesform.storage import BATCH_FITS, RUN_FIT
from bayesform.utils.progress import log_message
from bayesform.utils.writing import PARTIAL_PREFIX, build_write_error, write_atomically

MANIFEST, LOCK = "run.json", ".bayesform-lock"
SPEC, SUMMARY, PRINTOUT, COMPARISON = "spec.yaml", "summary.csv", "summary.txt", "comparison.csv"
REPORT, TABLES, PLOTS = "report.html", "tables", "plots"
RESERVED_NAMES = (MANIFEST, RUN_FIT, BATCH_FITS, SPEC, SUMMARY, PRINTOUT, COMPARISON, REPORT, TABLES, PLOTS)


def _format_conflict_hint() -> str:
    return f"Choose another {format_option('out')}, or replace them with {format_option('overwrite', True)}."


class Manifest(BaseModel, extra="forbid", defer_build=True):
    """By file: each saved fit's key, and the SHA-256 of every other output.

    `segments` and `failures` are a batch's, by the fit's name.
    """

    drawn_seed: int | None = None
    fits: dict[str, str]
    files: dict[str, str] = {}
    segments: dict[str, str] = {}
    failures: dict[str, str] = {}


def read_manifest(path: Path) -> Manifest | None:
    try:
        return Manifest.model_validate_json((path / MANIFEST).read_bytes())
    except OSError, ValidationError:
        return None


def build_file_stems(names: list[str]) -> dict[str, str]:
    """A portable file name. One that had to change, or differs only in case, gains a suffix."""
    name_counts = Counter(name.casefold() for name in names)
    stems = {}
    for name in names:
        stem = re.sub(r"[^A-Za-z0-9_=-]+", "_", name)[:60]
        suffix = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
        stems[name] = (
            stem
            if stem == name and name_counts[name.casefold()] == 1
            else f"{stem.strip('_')}.{suffix}".lstrip(".")
        )
    return stems


@contextmanager
def lock_output_directory(
    path: Path, keys: Mapping[str, str], drawn_seed: int | None, overwrite: bool
) -> Iterator[OutputDirectory]:
    """The directory for fits with these keys, by name. The system frees the lock if the process dies."""
    from filelock import FileLock, Timeout

    lock = FileLock(path / LOCK, timeout=0)
    try:
        if path.exists() and not path.is_dir():
            raise StorageError(f"{path} is a file. Give {format_option('out')} a directory.")
        path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=path, buffering=0) as probe:
            probe.write(b"test")
        lock.acquire()
    except Timeout:
        raise StorageError(
            f"Another run is writing to {path}. Wait for it, or choose another {format_option('out')}."
        ) from None
    except OSError as error:
        raise build_write_error(path, error) from None
    try:
        yield OutputDirectory(path, keys, drawn_seed, overwrite)
    finally:
        lock.release()


class OutputDirectory:
    """A previous run's files are retained until this run has a complete file to write."""

    def __init__(self, path: Path, keys: Mapping[str, str], drawn_seed: int | None, overwrite: bool) -> None:
        self.path, self.keys, self.overwrite = path, keys, overwrite
        self.stems = build_file_stems(list(keys))
        self.files = {
            name: f"{BATCH_FITS}/{stem}.nc" if name else RUN_FIT for name, stem in self.stems.items()
        }
        self.manifest = Manifest(drawn_seed=drawn_seed, fits={self.files[name]: keys[name] for name in keys})
        self.previous = read_manifest(path)
        self.is_initialized = False
        self.valid_files: set[str] = set()
        if self.previous and drawn_seed is None:
            self.manifest.drawn_seed = self.previous.drawn_seed
        if not overwrite:
            self._check_no_conflict()
        for name in self.files.values():
            if (path / name).is_dir() or (path / name).parent.is_file():
                raise StorageError(f"Another file or directory blocks the path {path / name}. Move it.")

    def _check_no_conflict(self) -> None:
        if self.previous is None:
            if conflicts := [name for name in RESERVED_NAMES if os.path.lexists(self.path / name)]:
                raise StorageError(
                    f"{self.path} has files that a run would replace: {format_list(conflicts)}. "
                    + _format_conflict_hint()
                )
            return
        # A batch may gain fits, as when a segment that failed has been fixed, but may lose none.
        fits = self.previous.fits
        existing = [file for file in fits if (self.path / file).exists()] or list(fits) * bool(
            self.previous.files
        )
        if any(fits[file] != self.manifest.fits.get(file) for file in existing):
            raise StorageError(
                f"{self.path} holds the results of a run with another spec, data, seed or version. "
                + _format_conflict_hint()
            )

    def read_draws(self, name: str) -> tuple[Trace, Sampling] | None:
        """The saved draws, if the file is intact and its cache key matches."""
        from bayesform.storage.fits import read_fit

        file = self.path / self.files[name]
        if not file.exists():
            return None
        try:
            stored = read_fit(file)
        except BayesformError as error:
            if not self.overwrite:
                raise StorageError(f"{error} Delete it, or use {format_option('overwrite', True)}.") from None
            return None
        if stored.record["cache_key"] == self.keys[name]:
            self.valid_files.add(self.files[name])
            return stored.trace, stored.sampling
        if not self.overwrite:
            raise StorageError(f"{file} holds another fit's results. {_format_conflict_hint()}")
        return None

    def save(self, name: str, fit: Fit) -> None:
        from bayesform.storage.fits import write_fit

        file = self.files[name]
        with write_atomically(self.path / file, overwrite=self.overwrite) as temporary:
            write_fit(
                temporary, fit.model.resolved, fit.trace, fit.sampling, fit.versions, key=self.keys[name]
            )
            self.valid_files.add(file)
            self._remove_stale_files(temporary)

    def record_batch(self, segments: Mapping[str, str], failures: Mapping[str, str]) -> None:
        """They reach the manifest with the next file written."""
        self.manifest.segments, self.manifest.failures = dict(segments), dict(failures)

    def write(self, name: str, content: bytes) -> None:
        self._remove_stale_files()
        if name in self.manifest.files and (self.path / name).exists():
            log_message(
                f"Kept {self.path / name}, which was edited. {format_option('overwrite', True)} replaces it."
            )
            return
        with write_atomically(self.path / name, overwrite=self.overwrite) as temporary:
            temporary.write_bytes(content)
            self.manifest.files[name] = hashlib.sha256(content).hexdigest()
            self._write_manifest()

    def _remove_stale_files(self, in_use: Path | None = None) -> None:
        """Remove the previous run's outputs, so that no stale table remains beside new draws."""
        if self.is_initialized:
            return
        previous = self.previous or Manifest(fits={})
        stale = [name for name in previous.fits if name not in self.valid_files]
        for name, digest in previous.files.items():
            if self.overwrite or self._compute_digest(name) in (digest, None):
                stale.append(name)
            else:
                self.manifest.files[name] = digest
        directories = {(self.path / name).parent for name in (*stale, *self.manifest.fits)} | {self.path}
        partial_files = [
            file
            for directory in directories
            for file in directory.glob(f"{PARTIAL_PREFIX}*")
            if file != in_use
        ]
        for file in (*(self.path / name for name in stale), *partial_files):
            if file.parent.resolve().is_relative_to(self.path.resolve()):
                with suppress(OSError):
                    file.unlink()
        self._write_manifest()
        self.is_initialized = True

    def _compute_digest(self, name: str) -> str | None:
        file = self.path / name
        return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else None

    def _write_manifest(self) -> None:
        with write_atomically(self.path / MANIFEST, overwrite=True) as temporary:
            temporary.write_text(self.manifest.model_dump_json(indent=1), encoding="utf-8")
