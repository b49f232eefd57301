""".npy files and Dask arrays."""

import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np
from dask.core import flatten
from dask.task_spec import Task, TaskRef

from dkmeans.data import graphs, remote
from dkmeans.data.boxes import Box, Edges, edges_of, extent, overlaps, stretches
from dkmeans.data.cube import Cube
from dkmeans.data.formats import is_a
from dkmeans.data.location import Location
from dkmeans.data.source import Source, chunk_bytes, remembering, room, stored

if TYPE_CHECKING:
    from dask.array import Array
    from dask.dataframe import Series


def open_npy(location: Location) -> Cube:
    """The file is read rather than mapped, since mapped pages count as the process's memory."""
    npy = np.lib.format
    with location.open() as file:
        try:
            old = npy.read_magic(file) == (1, 0)
            shape, fortran, dtype = npy.read_array_header_1_0(file) if old else npy.read_array_header_2_0(file)
        except ValueError as error:
            raise ValueError(f"{location} is not a .npy file: {error}") from None
        reader = partial(_read_npy, location, file.tell(), shape, dtype, fortran)
    if dtype.hasobject:
        raise ValueError(f"{location} holds pickled Python objects. Save it with a numeric dtype.")
    return Cube(stored(reader, shape, dtype, None, location, remote.buffer_bytes(location)))


def _read_npy(
    location: Location, start: int, shape: tuple, dtype: np.dtype, fortran: bool, box: Box, offered: np.ndarray | None
) -> np.ndarray:
    order = -1 if fortran else 1
    values = room(None if fortran else offered, box[::order], dtype)
    with location.open() as file:
        for index, offset in stretches(box[::order], shape[::order]) if values.size else ():
            file.seek(start + offset * values.itemsize)
            stretch = values[index].reshape(-1).view(np.uint8)
            if file.readinto(stretch.data) != len(stretch):
                raise OSError(f"{location} is truncated: it ends before its {shape} values do.")
    return values.T if fortran else values


def from_dask(array: "Array | Series") -> Cube:
    from dask.array.utils import meta_from_array

    chunk = None if hasattr(array, "to_dask_array") else meta_from_array(array)
    if is_a(chunk, "scipy.sparse", "sparray", "spmatrix") or is_a(chunk, "sparse", "SparseArray"):
        from dkmeans.data.formats import sparse_arrays

        return sparse_arrays.from_dask(cast("Array", array))
    return Cube(dask_source(array.to_dask_array() if hasattr(array, "to_dask_array") else array))


def dask_source(array: "Array") -> Source:
    """Boxes are joined from the array's own chunks, with no rechunking."""
    keys = list(flatten(array.__dask_keys__()))
    if not any(map(math.isnan, array.shape)):
        return _of_chunks(array, keys, array.chunks)
    shape = tuple(-1 if math.isnan(length) else length for length in array.shape)
    unknown = _of_chunks(array, keys, [[0]] * array.ndim)
    return replace(unknown, shape=shape, count=remembering(partial(_counted, array, keys)))


def _counted(array: "Array", keys: list) -> Source:
    shapes = np.reshape(graphs.compute_each(np.shape, graphs.graph_of([array]), keys), (*array.numblocks, -1))
    along = [np.moveaxis(shapes[..., axis], axis, 0).reshape(count, -1) for axis, count in enumerate(array.numblocks)]
    return _of_chunks(array, keys, [lengths[:, 0].tolist() for lengths in along])


def _of_chunks(array: "Array", keys: list, chunks: list) -> Source:
    edges = [edges_of(lengths) for lengths in chunks]
    read_bytes = chunk_bytes([max(lengths) for lengths in chunks], array.dtype, "the Dask array")
    box = partial(_join_later, keys[0][0], edges, array.dtype)
    return Source(
        tuple(each[-1] for each in edges), array.dtype, box, edges, read_bytes=read_bytes, collections=(array,)
    )


def _join_later(name: str, edges: list[Edges], dtype: np.dtype, box: Box) -> Task:
    parts = list(overlaps(edges, box))
    places = [(inside, target) for _, inside, target in parts]
    return Task(None, _join, extent(box), dtype, places, *(TaskRef((name, *index)) for index, _, _ in parts))


def _join(shape: tuple[int, ...], dtype: np.dtype, places: list[tuple[Box, Box]], *chunks: np.ndarray) -> np.ndarray:
    """Copy a part of each chunk to its place in a box; a lone chunk is only sliced."""
    if not all(isinstance(chunk, np.ndarray) for chunk in chunks):
        kinds = sorted({type(chunk).__name__ for chunk in chunks})
        raise TypeError(f"The Dask array says that it is dense, but has chunks of {kinds}. If sparse, give it a meta=.")
    # A Dask array can misstate its dtype, and casting to it could then lose digits.
    if wider := [chunk.dtype for chunk in chunks if chunk.size and not np.can_cast(chunk.dtype, dtype)]:
        raise TypeError(f"The Dask array says that it is {dtype} but has a chunk of {wider[0]}.")
    if len(chunks) == 1:
        return chunks[0][places[0][0]]
    values = (np.ma if any(map(np.ma.isMaskedArray, chunks)) else np).empty(shape, dtype)
    for chunk, (inside, target) in zip(chunks, places, strict=True):
        values[target] = chunk[inside]
    return values
