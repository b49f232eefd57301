"""A source: stored values of any origin, read a box at a time."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from dask.task_spec import Task

from dkmeans.data.boxes import Box, Edges, extent, regular_edges, widest

if TYPE_CHECKING:
    from dask.dataframe import DataFrame

MAX_CHUNK_BYTES = 4 << 30

# Gives the values in a box. It may put them in the array that it is offered, which saves a copy.
Reader = Callable[[Box, np.ndarray | None], np.ndarray]


@dataclass(frozen=True)
class Entries:
    """How many values sparse rows store."""

    total: int
    densest: float  # a row, in the fullest stretch of rows
    passes: int = 0  # that counting them took


@dataclass(frozen=True)
class Source:
    """An array whose boxes are NumPy arrays, perhaps masked; or a table's rows, whose boxes are tables."""

    shape: tuple[int, ...]
    dtype: np.dtype
    box: Callable[[Box], object]  # gives the values in a box, or a task that does
    edges: Sequence[Edges | None]  # where each axis can be cut without decoding a chunk twice; None for anywhere
    lazy: bool = True
    views: bool = False  # whether a box of whole rows is a C-order view of the caller's memory
    read_bytes: int = 0  # what reading holds beside the box: a decoded chunk, and buffers
    reader: Reader | None = None  # if the tasks read by themselves
    collections: tuple[object, ...] = ()  # else the Dask collections that they depend on
    count: "Callable[[], Source] | None" = None  # if the shape holds -1: learns it, in a pass over the data
    frame: "DataFrame | None" = None  # the Dask dataframe whose partitions the rows are
    entries: Callable[[bool], Entries] | None = None  # if boxes are sparse rows; takes whether a pass may count them

    def counted(self) -> "Source":
        return self.count() if self.count else self


def in_memory(array: np.ndarray) -> Source:
    views = array.flags.c_contiguous and array.flags.aligned and not isinstance(array, np.ma.MaskedArray)
    return Source(array.shape, array.dtype, array.__getitem__, [None] * array.ndim, lazy=False, views=views)


def stored(
    reader: Reader, shape: Sequence[int], dtype: np.dtype, chunks: Sequence[int] | None, place: object, buffers: int = 0
) -> Source:
    """An array in a file or a store, in chunks of one shape or in none."""
    chunks = chunks or [1] * len(shape)
    edges = [regular_edges(length, chunk) if chunk > 1 else None for length, chunk in zip(shape, chunks, strict=True)]
    read_bytes = chunk_bytes(chunks, dtype, place) + buffers
    return Source(tuple(shape), dtype, partial(_read_later, reader), edges, read_bytes=read_bytes, reader=reader)


def _read_later(reader: Reader, box: Box) -> Task:
    return Task(None, reader, box, None)


def chunk_bytes(shape: Sequence[int], dtype: np.dtype, place: object) -> int:
    """The size of a decoded chunk, which must be small enough to be one task's share."""
    if (size := math.prod(shape) * dtype.itemsize) > MAX_CHUNK_BYTES:
        raise ValueError(
            f"One chunk of {place} has shape {tuple(shape)} and takes {size / 2**30:.1f} GiB in memory; the "
            f"limit is {MAX_CHUNK_BYTES >> 30} GiB. Store the data in smaller chunks."
        )
    return size


def stacked(layers: Sequence[Source]) -> Source:
    """Arrays of one shape along a new first axis, in the narrowest dtype that holds them all."""
    dtype = np.result_type(*(layer.dtype for layer in layers))
    # The coarsest chunks lead: the edges that all layers share could be the two ends alone.
    edges = [max(along, key=widest) for along in zip(*(layer.edges for layer in layers), strict=True)]
    return Source(
        (len(layers), *layers[0].shape),
        dtype,
        partial(_stack_later, layers, dtype),
        [None, *edges],
        lazy=any(layer.lazy for layer in layers),
        read_bytes=max(layer.read_bytes for layer in layers),
        collections=tuple(collection for layer in layers for collection in layer.collections),
    )


def _stack_later(layers: Sequence[Source], dtype: np.dtype, box: Box) -> Task:
    return Task(None, _stack, box, dtype, *(layer.reader or layer.box(box[1:]) for layer in layers[box[0]]))


def _stack(box: Box, dtype: np.dtype, *layers: Reader | np.ndarray) -> np.ndarray:
    values, mask = np.empty(extent(box), dtype), None
    for number, (plane, layer) in enumerate(zip(values, layers, strict=True)):
        read = layer(box[1:], plane) if callable(layer) else layer
        if read is not plane:
            plane[...] = read
        if np.ma.is_masked(read):
            mask = np.zeros(values.shape, bool) if mask is None else mask
            mask[number] = np.ma.getmask(read)
    return values if mask is None else np.ma.masked_array(values, mask)


def room(offered: np.ndarray | None, box: Box, dtype: np.dtype) -> np.ndarray:
    """A C-order array for a reader to fill: the one offered, if it will do."""
    return offered if offered is not None and offered.dtype == dtype else np.empty(extent(box), dtype)


def remembering[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """As `functools.cache`, but the result can be pickled."""
    return partial(_recall, function, {})


def _recall[Result](function: Callable[..., Result], known: dict[Hashable, Result], *arguments: Hashable) -> Result:
    if arguments not in known:
        known[arguments] = function(*arguments)
    return known[arguments]
