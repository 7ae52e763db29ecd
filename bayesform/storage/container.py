"""Named arrays and one text in a netCDF-4 file, with a checksum trailer that HDF5 readers ignore.

The trailer is verified before HDF5 reads a byte, so damage gives a message, not a crash in that library.
"""

import hashlib
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import h5netcdf
import h5py
import numpy as np

from bayesform.errors import StorageError

FORMAT = 2
BAYESFORM_GROUP = "bayesform"
SIGNATURE = b"\x89HDF\r\n\x1a\n"
TRAILER = re.compile(rb"\nbayesform format (\d{1,9}) sha256 ([0-9a-f]{64})\n\Z")
TRAILER_BYTES = 128
BLOCK_BYTES = 1 << 22


@dataclass
class Group:
    """Each variable is its dimensions' names and its values. `labels` are the dimensions' coordinates."""

    variables: dict[str, tuple[tuple[str, ...], np.ndarray]] = field(default_factory=dict)
    labels: dict[str, np.ndarray] = field(default_factory=dict)


def write_container(
    path: Path, groups: Mapping[str, Group], record: str, attributes: Mapping[str, str]
) -> None:
    # Built in memory: HDF5 recovers badly from a full disk, and a plain write does not.
    image = io.BytesIO()
    with h5netcdf.File(image, "w") as file:
        file.attrs.update(attributes)
        for name, group in groups.items():
            _write_group(file.create_group(name), group)
        file[BAYESFORM_GROUP].attrs["record"] = record
    with path.open("wb") as output:
        output.write(content := image.getbuffer())
        output.write(f"\nbayesform format {FORMAT} sha256 {hashlib.sha256(content).hexdigest()}\n".encode())


def _write_group(stored: h5netcdf.Group, group: Group) -> None:
    stored.dimensions = {
        dim: size
        for dims, values in group.variables.values()
        for dim, size in zip(dims, values.shape, strict=True)
    }
    for dim, labels in group.labels.items():
        dtype = h5py.string_dtype() if labels.dtype == object else labels.dtype
        stored.create_variable(dim, (dim,), dtype, data=labels)
    for name, (dims, values) in group.variables.items():
        if values.dtype == bool:
            # netCDF has no boolean type; this is how xarray marks them.
            stored.create_variable(name, dims, data=values.astype("i1")).attrs["dtype"] = "bool"
        else:
            stored.create_variable(name, dims, data=values)


def read_container(path: Path) -> tuple[dict[str, np.ndarray], str, int]:
    """Every numeric array by its HDF5 path, the record, and the format version."""
    with path.open("rb") as raw:
        format_version = _verify_trailer(raw, path)
        with h5py.File(raw, "r") as file:
            arrays = {
                f"{name}/{inner}": _read_array(variable)
                for name, group in _list_members(file).items()
                for inner, variable in _list_members(group).items()
                if variable.dtype.kind in "iuf" and variable.attrs.get("CLASS") != b"DIMENSION_SCALE"
            }
            return arrays, file[BAYESFORM_GROUP].attrs["record"], format_version


def _verify_trailer(raw: BinaryIO, path: Path) -> int:
    if not SIGNATURE.startswith(raw.read(len(SIGNATURE))):
        raise StorageError(f"{path} is not a saved fit. Give a file that `save` wrote, or a run's directory.")
    size = raw.seek(0, io.SEEK_END)
    raw.seek(max(size - TRAILER_BYTES, 0))
    if not (trailer := TRAILER.search(raw.read())):
        raise StorageError(
            f"{path} has no checksum at its end: it is truncated, altered, or not a saved fit. "
            "Copy it again, or fit the model again."
        )
    if int(trailer[1]) > FORMAT:
        raise StorageError(
            f"{path} is in format {int(trailer[1])}, which is newer than this release's ({FORMAT}). "
            "Upgrade bayesform."
        )
    digest, length = hashlib.sha256(), size - len(trailer[0])
    raw.seek(0)
    for start in range(0, length, BLOCK_BYTES):
        digest.update(raw.read(min(BLOCK_BYTES, length - start)))
    if digest.hexdigest().encode() != trailer[2] or not int(trailer[1]):
        raise StorageError(
            f"{path} is damaged or was altered after saving: its checksum does not match. "
            "Copy it again, or fit the model again."
        )
    return int(trailer[1])


def _list_members(group: h5py.Group) -> dict[str, h5py.HLObject]:
    """Anyone can compute a checksum, so nothing that points outside the file is followed."""
    if not all(isinstance(group.get(name, getlink=True), h5py.HardLink) for name in group):
        raise ValueError("it holds a link")
    return dict(group.items())


def _read_array(variable: h5py.Dataset) -> np.ndarray:
    # Chunks may name filter plug-ins, which are code. Values that take no storage could claim any size.
    is_contiguous = not (variable.is_virtual or variable.external or variable.chunks)
    if not is_contiguous or variable.id.get_storage_size() != variable.nbytes:
        raise ValueError(f"{variable.name} is not stored plainly in it")
    return variable[()].astype(bool) if variable.attrs.get("dtype") == "bool" else variable[()]
