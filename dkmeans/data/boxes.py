"""The geometry of boxes in a chunked array."""

import itertools
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

import numpy as np

Box = tuple[slice, ...]
Edges = Sequence[int]  # where the chunks of one axis begin, and where the last one ends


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


def stretches(box: Box, shape: tuple[int, ...]) -> Iterator[tuple[tuple[int, ...], int]]:
    """Each part of `box` that is contiguous in a C-order array: its index in the box, and its flat offset."""
    lengths = extent(box)
    last_cut = max((axis for axis, length in enumerate(shape) if lengths[axis] < length), default=0)
    corner = [part.start for part in box]
    for index in np.ndindex(lengths[:last_cut]):
        corner[:last_cut] = (part.start + step for part, step in zip(box, index, strict=False))
        yield index, int(np.ravel_multi_index(corner, shape))
