"""The geometry of boxes in a chunked array."""

import itertools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

import numpy as np

from dkmeans.data.block import Region

Box = tuple[slice, ...]
Edges = Sequence[int]  # where the chunks of one axis begin, and where the last one ends


def extent(box: Box) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)


def edges_of(lengths: Sequence[int]) -> Edges:
    return [0, *itertools.accumulate(map(int, lengths))]


def regular_edges(length: int, chunk: int) -> Edges:
    return [*range(0, length, chunk), length]


def widest(edges: Edges | None) -> int:
    return 1 if edges is None else int(np.diff(edges).max(initial=1))


def overlaps(edges: Sequence[Edges], box: Box) -> Iterator[tuple[tuple[int, ...], Box, Box]]:
    """Each chunk that meets `box`: its index, the shared part within the chunk, and that within the box."""

    def along(edges: Edges, part: slice) -> Iterator[tuple[int, slice, slice]]:
        for index in range(bisect_right(edges, part.start) - 1, bisect_left(edges, part.stop)):
            start = edges[index]
            low, high = max(start, part.start), min(edges[index + 1], part.stop)
            if low < high:
                yield index, slice(low - start, high - start), slice(low - part.start, high - part.start)

    for parts in itertools.product(*map(along, edges, box, strict=True)):
        index, inside, target = zip(*parts, strict=True)
        yield index, inside, target


def stretches(box: Box, shape: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], int]]:
    """Each part of `box` that is contiguous in a C-order array: its index in the box, and its flat offset."""
    lengths = extent(box)
    last_cut = max((axis for axis, length in enumerate(shape) if lengths[axis] < length), default=0)
    if not last_cut:
        yield (), box[0].start * math.prod(shape[1:])
        return
    corner = [part.start for part in box]
    for index in np.ndindex(lengths[:last_cut]):
        corner[:last_cut] = (part.start + step for part, step in zip(box, index, strict=False))
        yield index, int(np.ravel_multi_index(corner, shape))


def cut(shape: tuple[int, ...], chunks: Sequence[Edges | None], max_rows: int) -> list[Edges]:
    """Group `chunks` into a grid of boxes of about `max_rows` cells; an axis with None is cut anywhere.

    Boxes grow along the last axis first, which keeps them contiguous in the label map.
    """
    if math.prod(shape) <= max_rows:
        return [(0, length) for length in shape]
    widths = list(map(widest, chunks))
    grid: list[Edges] = []
    for axis in reversed(range(len(shape))):
        room = max(max_rows // (math.prod(widths) // widths[axis]), 1)
        grid.insert(0, _group(shape[axis], chunks[axis], room))
        widths[axis] = widest(grid[0])
    return grid


def cut_in_order(shape: tuple[int, ...], chunks: Sequence[Edges | None], max_rows: int) -> list[Edges]:
    """As `cut`, but the cells of each box follow each other in the flattened map."""
    if math.prod(shape) <= max_rows:
        return [(0, length) for length in shape]
    axis = next(at for at in range(len(shape)) if widest(chunks[at]) > 1 or math.prod(shape[at + 1 :]) <= max_rows)
    edges = _group(shape[axis], chunks[axis], max(max_rows // math.prod(shape[axis + 1 :]), 1))
    return [*(range(length + 1) for length in shape[:axis]), edges, *((0, length) for length in shape[axis + 1 :])]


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
