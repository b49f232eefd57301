"""Labels and distances as a compressed NetCDF-4 file."""

import io
import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from dkmeans.extras import require
from dkmeans.storage import strict_json
from dkmeans.storage.label_map import LabelMap, Variable
from dkmeans.storage.pieces import LABELS, Piece, chunk_shape, cut
from dkmeans.storage.workspace import waves

if TYPE_CHECKING:
    import h5netcdf
    from _typeshed import ReadableBuffer

# Higher levels take several times as long, and save little on labels.
_COMPRESSION = {"compression": "gzip", "compression_opts": 1, "shuffle": True}


def write_skeleton(path: Path, labels: LabelMap) -> None:
    """Write the coordinates, and declare the results."""
    results, coordinates = labels.variables()
    with _opened(path, "w") as file:
        file.attrs["Conventions"] = "CF-1.8"
        for name, variable in coordinates.items():
            chunk = chunk_shape(variable.values, variable.values.ndim)
            stored = _declare(file, name, variable, chunk)
            for wave in waves(cut({name: variable.values}, chunk)):
                for piece in wave:
                    values = np.asarray(piece.arrays[name])
                    stored[piece.box] = values.astype(object) if values.dtype.kind == "U" else values
        for name, variable in results.items():
            _declare(file, name, variable, labels.chunk)


def write_results(skeleton: Path, names: Iterable[str], folder: Path, pieces: Iterable[Piece]) -> None:
    """Fill in a copy of `skeleton`, which stays whole in case this task is run again."""
    with _opened(shutil.copyfile(skeleton, folder / LABELS), "r+") as file:
        for piece in pieces:
            for name in names:
                file.variables[name][piece.box] = piece.arrays[name]


class _QuietFile(io.FileIO):
    """Hides a failed write from HDF5, which would then be unable to close the file."""

    error: OSError | None = None

    def write(self, content: "ReadableBuffer") -> int:
        whole = rest = memoryview(content).cast("B")
        with self._noting_errors():
            while rest:
                rest = rest[super().write(rest) :]
        return len(whole)

    def truncate(self, size: int | None = None) -> int:
        with self._noting_errors():
            super().truncate(size)
        return size or 0

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = error


@contextmanager
def _opened(path: Path, mode: str) -> Iterator["h5netcdf.File"]:
    with _QuietFile(path, f"{mode[0]}+") as raw:
        try:
            with require("h5netcdf", "xarray").File(raw, mode) as file:
                yield file
        finally:
            if raw.error:
                raise raw.error


def _declare(file: "h5netcdf.File", name: str, variable: Variable, chunk: tuple[int, ...]) -> "h5netcdf.Variable":
    values = variable.values
    for dim, length in zip(variable.dims, values.shape, strict=True):
        if dim not in file.dimensions:
            file.dimensions[dim] = int(length)
    # NetCDF has no booleans.
    dtype = {"U": require("h5py", "xarray").string_dtype(), "b": np.int8}.get(values.dtype.kind, values.dtype)
    layout = {"chunks": (*chunk, *values.shape[len(chunk) :]), **_COMPRESSION} if values.dtype.kind in "if" else {}
    stored = file.create_variable(
        name, variable.dims, dtype, fillvalue=variable.fill_value, **(layout if chunk else {})
    )
    stored.attrs.update(_attributes(variable.attributes))
    return stored


def _attributes(attributes: Mapping[str, object]) -> dict[str, object]:
    """NetCDF's attributes are text, numbers, or flat lists of either. Others become JSON."""
    plain = json.loads(json.dumps(attributes), object_hook=strict_json.decode_object)
    return {name: value if _is_flat(value) else json.dumps(attributes[name]) for name, value in plain.items()}


def _is_flat(value: object) -> bool:
    kinds = set(map(type, value)) if isinstance(value, list) and value else {type(value)}
    return kinds == {str} or kinds <= {int, float}
