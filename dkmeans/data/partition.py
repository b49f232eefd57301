"""Cutting the label map into regions that follow the storage."""

import itertools
import math
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from dask.task_spec import Alias, Task

from dkmeans.data.block import Region
from dkmeans.data.boxes import Edges


@dataclass(frozen=True)
class Partition:
    """A rectilinear grid of regions, with a task that reads the block of each."""

    grid: Sequence[Edges]
    regions: list[Region] = field(repr=False)  # in C order over the grid
    tasks: list[Task] = field(repr=False)
    graph: dict[Any, Any] = field(repr=False)  # what the tasks depend on

    def lazy_map(
        self, graph: Mapping[Any, Any], keys: Sequence[Any], dtype: Any, trailing: tuple[int, ...] = ()
    ) -> Any:
        """The Dask array whose chunks, of shape `region.shape + trailing`, are `keys` of `graph`."""
        import dask.array  # Slow to import, and eager input never needs it.

        name = f"dkmeans-map-{uuid.uuid4().hex}"
        chunks = [tuple(np.diff(edges).tolist()) for edges in self.grid] + [(n,) for n in trailing]
        names = [(name, *index) for index in np.ndindex(*map(len, chunks))]
        aliases = {new: Alias(new, old) for new, old in zip(names, keys, strict=True)}
        meta = np.empty((0,) * len(chunks), dtype)
        return dask.array.Array({**self.graph, **graph, **aliases}, name, tuple(chunks), meta=meta)


def cut(shape: tuple[int, ...], chunks: Sequence[Edges | None], max_rows: int) -> list[Edges]:
    """Group `chunks` into a grid of boxes of about `max_rows` cells; an axis with None is cut anywhere.

    Boxes grow along the last axis first, which keeps them contiguous in the label map.
    """
    if math.prod(shape) <= max_rows:
        return [(0, length) for length in shape]
    widths = [1 if edges is None else int(np.diff(edges).max()) for edges in chunks]
    grid: list[Edges] = []
    for axis in reversed(range(len(shape))):
        room = max(max_rows // (math.prod(widths) // widths[axis]), 1)
        grid.insert(0, _group(shape[axis], chunks[axis], room))
        widths[axis] = int(np.diff(grid[0]).max())
    return grid


def _group(length: int, edges: Edges | None, room: int) -> Edges:
    """Cut one axis evenly into pieces of about `room`, at `edges` only."""
    if edges is not None:
        edges = sorted(set(edges))
        usual = int(np.quantile(np.diff(edges), 0.5, method="higher"))
        room = room // usual * usual or room
    pieces = -(-length // room)
    even = -(-np.arange(pieces + 1) * length // pieces)
    return (even if edges is None else np.unique(np.take(edges, np.searchsorted(edges, even)))).tolist()


def regions_of(grid: Sequence[Edges], shape: tuple[int, ...]) -> list[Region]:
    spans = [[(low, high - low) for low, high in itertools.pairwise(edges)] for edges in grid]
    boxes = (zip(*box, strict=True) for box in itertools.product(*spans))
    return [Region(start, lengths, shape) for start, lengths in boxes]
