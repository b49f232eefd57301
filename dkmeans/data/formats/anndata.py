"""AnnData's sparse matrices: groups of the arrays data, indices and indptr, in Zarr or HDF5."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
from dask.task_spec import Task
from scipy import sparse

from dkmeans.data.cube import Cube
from dkmeans.data.formats.sparse_arrays import checked, in_one_chunk
from dkmeans.data.source import Source
from dkmeans.data.sparse import check_shape, from_parts


def from_group(attributes: Mapping, member: Callable[[str], Source]) -> Cube:
    """CSR is read a block at a time. CSC has no rows to read, and so is one chunk."""
    arrays, shape = [member(name) for name in ("data", "indices", "indptr")], check_shape(attributes["shape"])
    if attributes["encoding-type"] == "csc_matrix":
        source = in_one_chunk(partial(_load_columns, arrays, shape), shape, arrays[0].dtype, arrays[0].shape[0])
    else:
        source = from_parts([partial(_read, each) for each in arrays], shape, arrays[0].dtype)
    return Cube(replace(source, lazy=arrays[0].lazy, read_bytes=max(each.read_bytes for each in arrays)))


def _read(array: Source, part: slice) -> np.ndarray:
    stop = min(part.stop, array.shape[0])
    values = array.box((slice(part.start, stop),)) if part.start < stop else np.empty(0, array.dtype)
    return np.asarray(values() if isinstance(values, Task) else values)


def _load_columns(arrays: list[Source], shape: tuple[int, int]) -> sparse.csc_array:
    return checked(sparse.csc_array(tuple(_read(each, slice(0, each.shape[0])) for each in arrays), shape))
