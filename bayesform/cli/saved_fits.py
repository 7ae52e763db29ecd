"""The saved fits that a command's arguments name."""

from collections.abc import Sequence
from pathlib import Path

from bayesform.errors import BayesformError
from bayesform.loading import load
from bayesform.runs.batch import Batch
from bayesform.runs.directory import Manifest, build_file_stems, read_manifest
from bayesform.storage import BATCH_FITS


def list_fit_paths(arguments: Sequence[Path]) -> list[Path]:
    """The directory of a batch stands for its fits."""
    paths = [file for path in arguments for file in sorted((path / BATCH_FITS).glob("[!.]*.nc")) or [path]]
    if not paths:
        raise BayesformError("Name a saved fit, or a run's directory.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise BayesformError("One fit is named twice. Name different fits.")
    return paths


def load_batch(arguments: Sequence[Path]) -> Batch:
    """The fits of one run keep its names, order, segments and failures. Others are named by their files."""
    paths = list_fit_paths(arguments)
    manifest = (read_manifest(arguments[0]) if len(arguments) == 1 else None) or Manifest(fits={})
    stems = [path.resolve().name if path.is_dir() else path.stem for path in paths]
    named = dict(zip(stems if len(set(stems)) == len(stems) else map(str, paths), paths, strict=True))
    recorded = build_file_stems(list(manifest.segments))
    named = {name: named.pop(stem) for name, stem in recorded.items() if stem in named} | named
    fits = {name: load(path) for name, path in named.items()}
    return Batch(fits, manifest.failures, {name: manifest.segments.get(name, "") for name in fits})
