"""Sources: arrays of any origin, read a box at a time."""

import itertools
import math
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from dask.core import flatten
from dask.task_spec import Task, TaskRef

from dkmeans.data.location import Location

MAX_CHUNK_BYTES = 4 << 30

Box = tuple[slice, ...]
Edges = Sequence[int]  # where the chunks of one axis begin, and where the last one ends


class Source(ABC):
    """An array that is read in boxes. The values may come as masked arrays."""

    shape: tuple[int, ...]
    dtype: np.dtype
    lazy = True
    views = False  # whether a box of whole rows is a C-order view of the caller's memory
    counting_passes = 0  # passes over the data that it takes to learn `shape`

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def length(self, axis: int) -> int:
        """The length of one axis, without a counting pass if only others are unknown."""
        return self.shape[axis]

    def edges(self, axis: int) -> Edges | None:
        """Where `axis` can be cut without decoding a chunk twice; None for anywhere."""
        return None

    def graph(self) -> dict[Any, Any]:
        """The tasks that the boxes depend on."""
        return {}

    @abstractmethod
    def box(self, box: Box) -> Any:
        """The values in `box`, or a task that gives them."""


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
    # The file is contiguous from the last axis that the box cuts.
    cut = max((axis for axis, length in enumerate(shape) if values.shape[axis] < length), default=0)
    corner = [part.start for part in box]
    with source.location.open(cache_type="none") as file:
        for index in np.ndindex(values.shape[:cut]):
            corner[:cut] = (part.start + step for part, step in zip(box, index, strict=False))
            file.seek(source.offset + int(np.ravel_multi_index(corner, shape)) * values.itemsize)
            run = values[index].reshape(-1).view(np.uint8)
            if file.readinto(run) != len(run):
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
        return graph_of(self.array)

    def box(self, box: Box) -> Task:
        indices, places = [], []
        for index, inside, target in overlaps(self._edges, box):
            indices.append(TaskRef((self.array.name, *index)))
            places.append((inside, target))
        return Task(None, join, extent(box), self.dtype, places, *indices)


def graph_of(collection: Any) -> dict[Any, Any]:
    """The optimised tasks of a Dask collection."""
    graph = collection.__dask_graph__()
    # Optimising drops the futures of a persisted collection, which are all that keeps its data alive.
    futures = {key: value for key, value in graph.items() if isinstance(value, TaskRef)}
    return {**collection.__dask_optimize__(graph, list(flatten(collection.__dask_keys__()))), **futures}


def join(shape: tuple[int, ...], dtype: np.dtype, places: list[tuple[Box, Box]], *chunks: Any) -> np.ndarray:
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


class StackSource(Source):
    """Variables of one shape, stacked along a new first axis in the narrowest dtype that holds them all."""

    def __init__(self, variables: Sequence[Source]) -> None:
        self.variables = variables
        self.shape = (len(variables), *variables[0].shape)
        self.dtype = np.result_type(*(variable.dtype for variable in variables))
        self.lazy = any(variable.lazy for variable in variables)
        self.counting_passes = max(variable.counting_passes for variable in variables)

    def edges(self, axis: int) -> Edges | None:
        # The coarsest chunks lead: the edges that all variables share could be the two ends alone.
        return min(filter(None, (each.edges(axis - 1) for each in self.variables)), key=len, default=None)

    def graph(self) -> dict[Any, Any]:
        return {key: task for variable in self.variables for key, task in variable.graph().items()}

    def box(self, box: Box) -> Task:
        return Task(None, _stack, *(variable.box(box[1:]) for variable in self.variables))


def _stack(*planes: np.ndarray) -> np.ndarray:
    return (np.ma if any(map(np.ma.isMaskedArray, planes)) else np).stack(planes)


def check_chunk(shape: Sequence[int], dtype: np.dtype, place: object) -> None:
    """Refuse a chunk too large to be one task's share."""
    if (size := math.prod(shape) * dtype.itemsize) > MAX_CHUNK_BYTES:
        raise ValueError(
            f"One chunk of {place} has shape {tuple(shape)} and takes {size / 2**30:.1f} GiB in memory; the "
            f"limit is {MAX_CHUNK_BYTES >> 30} GiB. Store the data in smaller chunks."
        )


def extent(box: Box) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)


def edges_of(lengths: Sequence[int]) -> Edges:
    return [0, *itertools.accumulate(map(int, lengths))]


def regular_edges(length: int, chunk: int) -> Edges:
    return [*range(0, length, chunk), length]


def overlaps(edges: Sequence[Edges], box: Box) -> Iterator[tuple[tuple[int, ...], Box, Box]]:
    """Each chunk that meets `box`: its index, the shared part within the chunk, and that within the box."""

    def along(edges: Edges, part: slice) -> Iterator[tuple[int, slice, slice]]:
        for index in range(bisect_right(edges, part.start) - 1, bisect_left(edges, part.stop)):
            start = edges[index]
            low, high = max(start, part.start), min(edges[index + 1], part.stop)
            if low < high:
                yield index, slice(low - start, high - start), slice(low - part.start, high - part.start)

    for parts in itertools.product(*map(along, edges, box)):
        index, inside, target = zip(*parts, strict=True)
        yield index, inside, target
