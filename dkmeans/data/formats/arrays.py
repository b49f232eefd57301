"""NumPy arrays, .npy files and Dask arrays."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from dask.core import flatten
from dask.task_spec import Task, TaskRef

from dkmeans.data.boxes import Box, Edges, edges_of, extent, overlaps, stretches
from dkmeans.data.location import Location
from dkmeans.data.source import Source, check_chunk


class MemorySource(Source):
    """A NumPy array, masked array or memory map."""

    lazy = False

    def __init__(self, array: np.ndarray) -> None:
        self.array, self.shape, self.dtype = array, array.shape, array.dtype
        flags = array.flags
        self.views = flags.c_contiguous and flags.aligned and not isinstance(array, np.ma.MaskedArray)

    def box(self, box: Box) -> np.ndarray:
        return self.array[box]


class NpySource(Source):
    """A .npy file. It is read rather than mapped, since mapped pages count as the process's memory."""

    def __init__(self, location: Location) -> None:
        self.location = location
        npy = np.lib.format
        with location.open(cache_type="none") as file:
            try:
                old = npy.read_magic(file) == (1, 0)
                header = npy.read_array_header_1_0(file) if old else npy.read_array_header_2_0(file)
            except ValueError as error:
                raise ValueError(f"{location} is not a .npy file: {error}") from None
            self.shape, self.fortran, self.dtype = header
            self.offset = file.tell()
        if self.dtype.hasobject:
            raise ValueError(f"{location} holds pickled Python objects. Save it with a numeric dtype.")

    def box(self, box: Box) -> Task:
        return Task(None, _read_npy, self, box)


def _read_npy(source: NpySource, box: Box) -> np.ndarray:
    order = -1 if source.fortran else 1
    box, shape = box[::order], source.shape[::order]
    values = np.empty(extent(box), source.dtype)
    with source.location.open(cache_type="none") as file:
        for index, offset in stretches(box, shape):
            file.seek(source.offset + offset * values.itemsize)
            stretch = values[index].reshape(-1).view(np.uint8)
            if file.readinto(stretch) != len(stretch):
                raise OSError(f"{source.location} is truncated: it ends before its {source.shape} values do.")
    return values.T if source.fortran else values


class DaskSource(Source):
    """A Dask array. Boxes are joined from its own chunks, with no rechunking."""

    def __init__(self, array: Any) -> None:
        self.array, self.dtype = array, array.dtype
        self.counting_passes = int(any(map(math.isnan, array.shape)))

    @cached_property
    def _edges(self) -> list[Edges]:
        array = self.array.copy().compute_chunk_sizes() if self.counting_passes else self.array
        check_chunk(array.chunksize, self.dtype, "the Dask array")
        return [edges_of(lengths) for lengths in array.chunks]

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        return tuple(edges[-1] for edges in self._edges)

    @property
    def ndim(self) -> int:
        return self.array.ndim

    def length(self, axis: int) -> int:
        return self.shape[axis] if math.isnan(self.array.shape[axis]) else self.array.shape[axis]

    def edges(self, axis: int) -> Edges:
        return self._edges[axis]

    def graph(self) -> dict[Any, Any]:
        return _graph_of(self.array)

    def box(self, box: Box) -> Task:
        indices, places = [], []
        for index, inside, target in overlaps(self._edges, box):
            indices.append(TaskRef((self.array.name, *index)))
            places.append((inside, target))
        return Task(None, _join, extent(box), self.dtype, places, *indices)


def _graph_of(collection: Any) -> dict[Any, Any]:
    """The optimised tasks of a Dask collection."""
    graph = collection.__dask_graph__()
    # Optimising drops the futures of a persisted collection, which are all that keeps its data alive.
    futures = {key: value for key, value in graph.items() if isinstance(value, TaskRef)}
    return {**collection.__dask_optimize__(graph, list(flatten(collection.__dask_keys__()))), **futures}


def _join(shape: tuple[int, ...], dtype: np.dtype, places: list[tuple[Box, Box]], *chunks: Any) -> np.ndarray:
    """Copy a part of each chunk to its place in a box; a lone chunk is only sliced."""
    if not all(isinstance(chunk, np.ndarray) for chunk in chunks):
        kinds = sorted({type(chunk).__name__ for chunk in chunks})
        raise TypeError(f"Chunks must be dense NumPy arrays, not sparse or other kinds; got {kinds}.")
    # A Dask array can misstate its dtype, and casting to it could then lose digits.
    if wider := [chunk.dtype for chunk in chunks if chunk.size and not np.can_cast(chunk.dtype, dtype)]:
        raise TypeError(f"The Dask array says that it is {dtype} but has a chunk of {wider[0]}.")
    if len(chunks) == 1:
        return chunks[0][places[0][0]]
    values = (np.ma if any(map(np.ma.isMaskedArray, chunks)) else np).empty(shape, dtype)
    for chunk, (inside, target) in zip(chunks, places, strict=True):
        values[target] = chunk[inside]
    return values
