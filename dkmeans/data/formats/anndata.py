"""AnnData: the names of its variables, and its sparse matrices, which are groups of data, indices and indptr."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from dask.task_spec import Task
from scipy import sparse

from dkmeans.data.cube import Cube
from dkmeans.data.formats import only_array
from dkmeans.data.formats.sparse_arrays import checked, in_one_chunk
from dkmeans.data.source import Source
from dkmeans.data.sparse import check_shape, from_parts


def from_anndata(table: Any) -> Cube:
    """`X`, in memory or in the file that backs it."""
    cube = None if (matrix := table.X) is None else only_array(getattr(matrix, "group", matrix), None)[0]
    if cube is None:
        raise ValueError("The AnnData object has no X. Pass one of its layers.")
    return named(cube, table.var_names)


def variable_names(var: Any) -> list[str]:
    """The index of the dataframe `var`, a Zarr or HDF5 group. None are known if it is no such thing."""
    if var is None or var.attrs.get("encoding-type") != "dataframe":
        return []
    index = var[var.attrs["_index"]]
    names = (index if hasattr(index, "shape") else index["values"])[:].tolist()
    return [name.decode() if isinstance(name, bytes) else str(name) for name in names]


def named(cube: Cube, names: Iterable[str]) -> Cube:
    """With names for its columns, unless they are AnnData's default count, or some repeat, as genes do."""
    names = tuple(names)
    if cube.source.shape[1:] != (len(set(names)),) or names == tuple(map(str, range(len(names)))):
        return cube
    return replace(cube, dims=("obs", "var"), columns=names)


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
