"""Find a real file: in BAYESFORM_DATA, then in the cache, then at its origin. Each is checked."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from platformdirs import user_cache_path

from bayesform.datasets.record import Origin
from bayesform.errors import BayesformError

DATA_VARIABLE = "BAYESFORM_DATA"
TIMEOUT_SECONDS = 20

# Reads a file, and raises ValueError if it is not the expected one.
type CheckedReader = Callable[[Path], pd.DataFrame]


class UnavailableError(BayesformError):
    """The real file is not on this machine and could not be downloaded."""


def get_cache_directory() -> Path:
    return user_cache_path("bayesform") / "data"


def fetch_table(origin: Origin, read: CheckedReader) -> pd.DataFrame:
    """The table in the nearest copy of a file."""
    if directory := os.environ.get(DATA_VARIABLE):
        supplied_path = Path(directory).expanduser() / origin.filename
        if supplied_path.exists():
            return _read_supplied(supplied_path, origin, read)
    cached = get_cache_directory() / origin.filename
    # The cache is not user data, so a damaged copy is replaced like a missing one.
    with suppress(OSError, ValueError):
        return read(cached)
    return _download_table(origin, cached, read)


def _read_supplied(path: Path, origin: Origin, read: CheckedReader) -> pd.DataFrame:
    try:
        return read(path)
    except (OSError, ValueError) as error:
        raise BayesformError(
            f"Cannot use {path}, found through {DATA_VARIABLE}: {error}. Replace it with an unedited copy "
            f"of {origin.url}. To fit data of your own, pass --data (data= in Python)."
        ) from error


def _download_table(origin: Origin, cached: Path, read: CheckedReader) -> pd.DataFrame:
    import pooch

    try:
        cached.parent.mkdir(parents=True, exist_ok=True)
        # Only a complete, checked file takes the cached name, even when two processes download at once.
        with TemporaryDirectory(dir=cached.parent) as temporary_directory:
            temporary_path = Path(temporary_directory) / origin.filename
            pooch.get_logger().info("Downloading %s to %s", origin.url, cached.parent)
            pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)(origin.url, str(temporary_path), None)
            table = read(temporary_path)
            temporary_path.replace(cached)
    except (OSError, ValueError) as error:
        raise UnavailableError(_format_unavailable_message(origin, error)) from error
    return table


def _format_unavailable_message(origin: Origin, error: Exception) -> str:
    directory = os.environ.get(DATA_VARIABLE)
    setting = f"now {directory}, which has no such file" if directory else "not set"
    return (
        f"Could not download {origin.url}: {_describe_failure(error)}. "
        f"Save that file as {origin.filename} in the "
        f"directory named by {DATA_VARIABLE} ({setting}), or pass --simulated (simulated=True in Python) "
        "to use the simulated dataset."
    )


def _describe_failure(error: Exception) -> str:
    """Why a download failed, without the HTTP library's nested detail."""
    import requests

    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.RequestException):
        return f"the connection failed ({type(error).__name__})"
    if isinstance(error, OSError):
        return f"the cache cannot be written ({error})"
    return f"what arrived is not the expected file, as {error}"
