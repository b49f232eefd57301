"""The one stored format: a Zarr group of attributes and named arrays."""

import functools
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
from zarr.buffer import default_buffer_prototype

from dkmeans.data.location import Location
from dkmeans.storage import atomic, strict_json
from dkmeans.storage.label_map import LabelMap, Variable
from dkmeans.storage.ownership import MANIFEST, METADATA, mark_folder
from dkmeans.storage.pieces import Piece, Tally, Watch, chunk_shape, cut, ignore
from dkmeans.storage.target import Target
from dkmeans.storage.workspace import workspace_in
from dkmeans.version import __version__

FORMAT_VERSION = 2

_DIMS = {
    "centers": ("cluster", "feature"),
    "cluster_sizes": ("cluster",),
    "running_weights": ("cluster",),
    "inertia_history": ("iteration",),
    "mean": ("feature",),
    "scale": ("feature",),
}


@dataclass(frozen=True)
class Record:
    """A model or a checkpoint: attributes that JSON can hold (NaN too), and numeric arrays."""

    attributes: Mapping[str, Any] = field(default_factory=dict)
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)


def write_record(
    record: Record, target: Target, labels: LabelMap | dict[str, LabelMap] | None = None, watch: Watch = ignore
) -> None:
    """Store `record`, and beside it `labels`, whose pieces are reported to `watch`. Scenes get a group each."""
    scenes = {f"{name}.zarr": own for name, own in labels.items()} if isinstance(labels, dict) else {}
    variables = _variables(record)
    outputs: dict[str, Variable] = {}
    if isinstance(labels, LabelMap):
        taken = {*variables, *(dim for variable in variables.values() for dim in variable.dims)}
        outputs, coordinates = labels.variables(taken)
        variables |= coordinates
    manifest = {
        "format_version": FORMAT_VERSION,
        "written_by": __version__,
        "arrays": [*variables, *outputs],
        "crc32": {name: _checksum(values) for name, values in record.arrays.items()},
    }
    attributes = strict_json.encode({**record.attributes, MANIFEST: manifest})
    with target.folder() as folder:
        arrays = {}
        with workspace_in(folder) as workspace:
            for name, variable in variables.items():
                chunk = chunk_shape(variable.values, variable.values.ndim)
                arrays[name] = _create_array(folder / name, variable, chunk)
                pieces = cut({name: variable.values}, chunk)
                workspace.each(functools.partial(_store, {name: arrays[name]}), pieces, ignore)
            if isinstance(labels, LabelMap):
                created = {name: _create_array(folder / name, own, labels.chunk) for name, own in outputs.items()}
                workspace.each(functools.partial(_store_and_tally, created), labels.pieces(labels.chunk), watch)
                arrays |= created
        for name, labelled in scenes.items():
            write_record(Record(), Target((folder / name).url, storage_options=folder.options), labelled, watch)
        if scenes:
            mark_folder(folder, list(scenes))
        _write_group(folder, attributes, arrays)  # Last, because nothing opens as a group without it.


def read_record(path: str | os.PathLike[str], storage_options: Mapping[str, object] | None = None) -> Record:
    """Read and verify a stored record, less its labels. FileNotFoundError means that nothing is there.

    No folder is listed, so a plain web server will do.
    """
    location = Location.of(path, dict(storage_options or {}))
    folder = Location.of(atomic.current(Path(location.url)), None) if location.local else location
    filesystem, root = folder.resolve()
    filesystem.invalidate_cache()
    try:
        group = json.loads(filesystem.cat_file(f"{root}/{METADATA}"), object_hook=strict_json.decode_object)
        attributes = group["attributes"]
        manifest = attributes.pop(MANIFEST)
        version, checksums = int(manifest["format_version"]), dict(manifest.get("crc32", {}))
    except FileNotFoundError, NotADirectoryError, AttributeError, LookupError, TypeError, ValueError:
        if not filesystem.exists(root):
            raise FileNotFoundError(f"{location} does not exist.") from None
        raise ValueError(f"{location} was not written by dkmeans, or is unfinished or damaged.") from None
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{location} has format version {version}, and dkmeans {__version__} reads up to version "
            f"{FORMAT_VERSION}; upgrade dkmeans."
        )
    arrays = {}
    for array, checksum in checksums.items():
        values = _read_array(folder, array)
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


def _create_array(place: Location, variable: Variable, chunk: tuple[int, ...]) -> zarr.Array:
    """Each array is the root of its own store, or Zarr would write the group around it too early."""
    values = variable.values
    return zarr.create_array(
        place.url,
        storage_options=place.zarr_options,
        shape=tuple(map(int, values.shape)),
        chunks=(*chunk, *map(int, values.shape[len(chunk) :])),
        dtype=str if values.dtype.kind in "OSTU" else values.dtype,
        fill_value=variable.fill_value,
        dimension_names=variable.dims,
        attributes=dict(variable.attributes),
        config={"write_empty_chunks": True},
        zarr_format=3,
    )


def _store(arrays: Mapping[str, zarr.Array], _number: int, piece: Piece) -> None:
    """A piece is exactly one chunk of each array, so no stored object has two writers."""
    for name, array in arrays.items():
        array[piece.box] = piece.arrays[name]


def _store_and_tally(arrays: Mapping[str, zarr.Array], number: int, piece: Piece) -> Tally:
    _store(arrays, number, piece)
    return Tally.of(piece)


def _write_group(folder: Location, attributes: object, arrays: Mapping[str, zarr.Array]) -> None:
    """In one write, with the arrays' metadata: without that xarray warns, and reads each apart."""
    encoded = {name: array.metadata.to_buffer_dict(default_buffer_prototype()) for name, array in arrays.items()}
    members = {name: json.loads(files[METADATA].to_bytes()) for name, files in encoded.items()}
    consolidated = {"kind": "inline", "must_understand": False, "metadata": members}
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes, "consolidated_metadata": consolidated}
    filesystem, root = folder.resolve()
    filesystem.pipe_file(f"{root}/{METADATA}", json.dumps(group, indent=1, allow_nan=False).encode())


def _read_array(folder: Location, name: str) -> np.ndarray | None:
    if not re.fullmatch(r"\w+", name):
        return None
    options = folder.zarr_options
    try:
        return np.asarray(zarr.open_array((folder / name).url, mode="r", zarr_format=3, storage_options=options)[...])
    except ConnectionError, PermissionError, TimeoutError:
        raise
    except Exception:  # Each codec has errors of its own, and all of them mean damage.
        return None


def _checksum(values: np.ndarray) -> int:
    return zlib.crc32(values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes())
