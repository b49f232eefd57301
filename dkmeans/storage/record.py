"""The one stored format: a Zarr group of attributes and named arrays."""

import json
import os
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from fsspec import AbstractFileSystem
from zarr.buffer.cpu import Buffer
from zarr.storage import MemoryStore

from dkmeans.data.location import Location
from dkmeans.storage import atomic, strict_json
from dkmeans.storage.arrays import Variable, Watch, write_array
from dkmeans.storage.label_map import LABELS, label_variables
from dkmeans.storage.ownership import MANIFEST, METADATA
from dkmeans.storage.target import Target
from dkmeans.version import __version__

FORMAT_VERSION = 1

_DIMS = {
    "centers": ("cluster", "feature"),
    "cluster_sizes": ("cluster",),
    "inertia_history": ("iteration",),
    "mean": ("feature",),
    "scale": ("feature",),
}


@dataclass(frozen=True)
class Record:
    """A model or a checkpoint: attributes that JSON can hold (NaN too), and numeric arrays."""

    attributes: Mapping[str, Any] = field(default_factory=dict)
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)


def write_record(record: Record, target: Target, labels: Any = None, watch: Watch | None = None) -> None:
    """Store `record`, and beside it eager or lazy `labels`, whose pieces `watch` sees go by."""
    attributes = strict_json.encode(record.attributes)
    variables = _variables(record)
    if labels is not None:
        taken = {*variables, *(dim for variable in variables.values() for dim in variable.dims)}
        variables |= label_variables(labels, taken)
    checksums = {name: _checksum(values) for name, values in record.arrays.items()}
    attributes[MANIFEST] = {
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "arrays": list(variables),
        "crc32": checksums,
    }
    with target.folder() as put:
        arrays = {
            name: write_array(put, name, variable, watch if name == LABELS else None)
            for name, variable in variables.items()
        }
        group = {
            "zarr_format": 3,
            "node_type": "group",
            "attributes": attributes,
            # Without it xarray warns, and reads every array's metadata apart.
            "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": arrays},
        }
        # Last, because nothing opens as a group without it.
        put({METADATA: json.dumps(group, indent=1, allow_nan=False).encode()})


def read_record(path: str | os.PathLike[str], storage_options: dict[str, Any] | None = None) -> Record:
    """Read and verify a stored record, less its labels. FileNotFoundError means that nothing is there."""
    location = Location.of(path, storage_options)
    filesystem, root = location.resolve()
    if location.local:
        root = atomic.current(Path(root)).as_posix()
    filesystem.invalidate_cache()
    if not filesystem.exists(root):
        raise FileNotFoundError(f"{location} does not exist.")
    try:
        group = json.loads(filesystem.cat_file(f"{root}/{METADATA}"), object_hook=strict_json.decode_object)
        attributes = group["attributes"]
        manifest = attributes.pop(MANIFEST)
        version, checksums = int(manifest["format_version"]), dict(manifest.get("crc32", {}))
    except (FileNotFoundError, NotADirectoryError, AttributeError, LookupError, TypeError, ValueError):
        raise ValueError(f"{location} was not written by dkmeans, or is unfinished or damaged.") from None
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{location} has format version {version}, and dkmeans {__version__} reads up to version "
            f"{FORMAT_VERSION}; upgrade dkmeans."
        )
    arrays = {}
    for array, checksum in checksums.items():
        values = _read_array(filesystem, root, array)
        # An absent chunk reads as zeros without an error, so only the checksum tells.
        if values is None or _checksum(values) != checksum:
            raise ValueError(f"{location} is damaged: its array {array!r} is missing, truncated or altered.")
        arrays[array] = values
    return Record(attributes, arrays)


def _variables(record: Record) -> dict[str, Variable]:
    """Share the usual dimensions where the sizes agree, as xarray demands; give others their own."""
    sizes: dict[str, int] = {}
    variables = {}
    for name, values in sorted(record.arrays.items()):
        dims = _DIMS.get(name, ())
        if len(dims) != values.ndim or any(
            sizes.setdefault(dim, size) != size for dim, size in zip(dims, values.shape, strict=True)
        ):
            dims = tuple(f"{name}_{axis}" for axis in range(values.ndim))
        variables[name] = Variable(values, dims)
    return variables


def _read_array(filesystem: AbstractFileSystem, root: str, name: str) -> np.ndarray | None:
    if not re.fullmatch(r"\w+", name):
        return None
    folder = f"{root}/{name}"
    objects = {
        path.removeprefix(f"{folder}/"): Buffer.from_bytes(filesystem.cat_file(path))
        for path in filesystem.find(folder)
    }
    try:
        return np.asarray(zarr.open_array(MemoryStore(dict(objects)), mode="r", zarr_format=3)[...])
    except Exception:  # Each codec has errors of its own, and all of them mean damage.
        return None


def _checksum(values: np.ndarray) -> int:
    return zlib.crc32(values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes())
