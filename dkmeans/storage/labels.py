"""Write labels in the format that the target's extension names."""

from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

import dask.array as da
import numpy as np

from dkmeans.data.boxes import stretches
from dkmeans.extras import require
from dkmeans.storage.arrays import Watch, pieces
from dkmeans.storage.label_map import label_values
from dkmeans.storage.record import Record, write_record
from dkmeans.storage.tables import write_csv, write_parquet
from dkmeans.storage.target import Target

_TABLE_WRITERS = {".parquet": write_parquet, ".csv": write_csv}


def check_label_target(target: Target, *, ndim: int = 1, keeps_columns: bool = False) -> None:
    """Raise now what `write_labels` would raise about `target`."""
    extension = _extension(target)
    if extension in _TABLE_WRITERS:
        require("pyarrow", "tables")
        if ndim != 1:
            raise ValueError(f"These labels are a map of {ndim} dimensions; write them as .zarr or .npy.")
    elif extension not in (".zarr", ".npy"):
        raise ValueError(f"Labels are written as .zarr, .npy, .parquet or .csv; got {target}.")
    elif keeps_columns:
        raise ValueError(f"Only .parquet and .csv can keep columns beside the labels; got {target}.")
    target.check()


def write_labels(labels: Any, target: Target, kept: Iterable[Any] | None = None, watch: Watch | None = None) -> None:
    """Write eager or lazy labels; in a table, beside the Arrow record batches `kept`.

    The current scheduler computes a piece at a time and this process writes it, so workers
    need no access to the target and no stored object has two writers.
    """
    check_label_target(target, ndim=labels.ndim, keeps_columns=kept is not None)
    extension = _extension(target)
    if extension == ".zarr":
        write_record(Record(), target, labels, watch)
        return
    values = label_values(labels)
    with target.file() as path:
        if extension == ".npy":
            _write_npy(path, values, watch)
        else:
            _TABLE_WRITERS[extension](path, (piece for _, piece in pieces(values, watch)), kept)


def _extension(target: Target) -> str:
    return PurePosixPath(str(target)).suffix.lower()


def _write_npy(path: Path, values: np.ndarray | da.Array, watch: Watch | None) -> None:
    # Not through a memory map, which meets a full disk with SIGBUS.
    with path.open("wb") as file:
        header = {"descr": values.dtype.str, "fortran_order": False, "shape": tuple(map(int, values.shape))}
        np.lib.format.write_array_header_1_0(file, header)
        origin = file.tell()
        for box, piece in pieces(values, watch):
            for index, offset in stretches(box, values.shape):
                file.seek(origin + offset * values.itemsize)
                file.write(np.ascontiguousarray(piece[index]).data)
            del piece
