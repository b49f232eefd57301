"""Encode arrays of any size as Zarr objects, a bounded piece at a time."""

import functools
import itertools
import json
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import dask.array as da
import numpy as np
import zarr
from zarr.storage import MemoryStore

from dkmeans.data.boxes import Box
from dkmeans.retries import despite_deaths
from dkmeans.storage.ownership import METADATA
from dkmeans.storage.target import Put

# What is computed at once: more keeps more workers busy, and costs this process several times as much.
PIECE_BYTES = 16 * 2**20
# Small blocks are joined into chunks of up to this size: fewer objects, but coarser reads.
CHUNK_BYTES = 2 * 2**20

Watch = Callable[[np.ndarray], None]  # sees each piece once it is computed


@dataclass(frozen=True)
class Variable:
    """An eager or lazy array, with what xarray needs to place it."""

    values: np.ndarray | da.Array
    dims: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    fill_value: int | None = None


def write_array(put: Put, name: str, variable: Variable, watch: Watch | None) -> dict[str, Any]:
    """Store `variable` under `name` and return its Zarr metadata."""
    values = variable.values
    objects: dict[str, Any] = {}

    def flush() -> None:
        put({f"{name}/{key}": value.to_bytes() for key, value in objects.items()})
        objects.clear()

    # Zarr encodes into memory, so that none of its threads is still writing after an interrupt.
    array = zarr.create_array(
        MemoryStore(objects),
        shape=values.shape,
        chunks=_chunk_shape(values),
        dtype=str if values.dtype.kind in "OSTU" else values.dtype,
        fill_value=variable.fill_value,
        dimension_names=variable.dims,
        attributes=dict(variable.attributes),
        config={"write_empty_chunks": True},
        zarr_format=3,
    )
    metadata = json.loads(objects[METADATA].to_bytes())
    flush()
    for box, piece in pieces(values, watch):
        array[box] = piece
        del piece  # Before the next is computed.
        flush()
    return metadata


def pieces(values: np.ndarray | da.Array, watch: Watch | None) -> Iterator[tuple[Box, np.ndarray]]:
    """Compute `values` on the current scheduler, one box after the other."""
    for box in _boxes(values):
        piece = despite_deaths(functools.partial(np.asarray, values[box]))
        if watch:
            watch(piece)
        yield box, piece
        del piece


def _boxes(values: np.ndarray | da.Array) -> Iterator[Box]:
    """Cover `values` in C order with boxes of whole stored chunks, each small enough to compute at once."""
    steps = _grown(_chunk_shape(values), values, PIECE_BYTES)
    return itertools.product(
        *(
            [slice(start, min(start + step, length)) for start in range(0, length, step)]
            for length, step in zip(values.shape, steps, strict=True)
        )
    )


def _chunk_shape(values: np.ndarray | da.Array) -> tuple[int, ...]:
    """Follow the blocks of a lazy array, so that on a regular grid none is computed twice."""
    block = tuple(map(int, values.chunksize)) if isinstance(values, da.Array) else (1,) * values.ndim
    if math.prod(block) * values.itemsize > 4 * PIECE_BYTES:  # Too large for one chunk: computed in parts.
        block = (1,) * values.ndim
    return _grown(block, values, CHUNK_BYTES)


def _grown(unit: tuple[int, ...], values: np.ndarray | da.Array, limit: int) -> tuple[int, ...]:
    """Repeat the shape `unit` along the axes of `values`, last axis first, within `limit` bytes."""
    shape = [max(1, length) for length in unit]
    for axis in reversed(range(values.ndim)):
        repeats = limit // (math.prod(shape) * values.itemsize)
        shape[axis] = max(1, min(shape[axis] * max(1, repeats), values.shape[axis]))
    return tuple(shape)
