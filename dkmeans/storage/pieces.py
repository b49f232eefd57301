"""An output in pieces, each of which is computed and written at once."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from dask.core import flatten
from dask.task_spec import DataNode, Task, TaskRef
from dask.typing import Key

from dkmeans.data.graphs import fresh

if TYPE_CHECKING:
    import dask.array as da
    import pyarrow as pa

type Array = np.ndarray | da.Array
Box = tuple[slice, ...]

LABELS, DISTANCE = "labels", "distance"

# Small blocks are joined into chunks of up to this many cells: fewer objects, but coarser reads.
CHUNK_CELLS = 2**19
# A block of more cells than this is too large to be one chunk.
_MOST_CHUNK_CELLS = 2**24


@dataclass(frozen=True)
class Piece:
    """The same box of each array of an output. In a table, `columns` are those kept from the input."""

    box: Box
    arrays: Mapping[str, np.ndarray]
    columns: "pa.Table | None" = None

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (*self.arrays.values(), self.columns) if part is not None)

    def __sizeof__(self) -> int:
        """What Dask weighs when it decides to spill."""
        return self.nbytes


@dataclass(frozen=True)
class Pieces[T]:
    """A Dask graph whose `keys` give the pieces in order. If it is not `lazy`, its data is in this process."""

    graph: dict
    keys: Sequence[Key]
    lazy: bool

    @classmethod
    def of(cls, items: Iterable[T], lazy: bool) -> "Pieces[T]":
        name = fresh("item")
        graph: dict[Key, object] = {(name, n): DataNode((name, n), item) for n, item in enumerate(items)}
        return cls(graph, list(graph), lazy)


@dataclass(frozen=True)
class Tally:
    """What a piece held, for a progress bar and a summary. The distances are those to the nearest center."""

    n_rows: int  # with the missing ones
    sizes: np.ndarray
    distances: float = 0
    squared_distances: float = 0

    @classmethod
    def of(cls, piece: Piece) -> "Tally":
        nearest = {name: values.reshape(cells(piece.box), -1)[:, 0] for name, values in piece.arrays.items()}
        labels = nearest[LABELS]
        distances = nearest[DISTANCE][labels >= 0].astype(np.float64) if DISTANCE in nearest else np.zeros(0)
        return cls(len(labels), np.bincount(labels + 1)[1:], distances.sum(), np.square(distances).sum())

    def __add__(self, other: "Tally") -> "Tally":
        k = max(len(self.sizes), len(other.sizes))
        sizes = np.pad(self.sizes, (0, k - len(self.sizes))) + np.pad(other.sizes, (0, k - len(other.sizes)))
        sums = self.distances + other.distances, self.squared_distances + other.squared_distances
        return Tally(self.n_rows + other.n_rows, sizes, *sums)


Watch = Callable[[Tally], None]  # called in the caller's process as each piece is done


def ignore(_result: object) -> None:
    """Stands in where nobody watches."""


def cells(box: Box) -> int:
    return math.prod(side.stop - side.start for side in box)


def chunk_shape(values: Array, ndim: int) -> tuple[int, ...]:
    """A regular chunk over the first `ndim` axes. It follows a lazy array's blocks, so that few are split."""
    shape = [1] * ndim
    if not isinstance(values, np.ndarray) and math.prod(values.chunksize[:ndim]) <= _MOST_CHUNK_CELLS:
        shape = [max(1, int(length)) for length in values.chunksize[:ndim]]
    for axis in reversed(range(ndim)):
        repeats = max(1, CHUNK_CELLS // math.prod(shape))
        shape[axis] = max(1, min(shape[axis] * repeats, int(values.shape[axis])))
    return tuple(shape)


def cut(arrays: Mapping[str, Array], chunk: tuple[int, ...]) -> Pieces[Piece]:
    """Cut `arrays` alike, in C order. Axes beyond those of `chunk` stay whole."""
    first = next(iter(arrays.values()))
    sides = [
        [slice(start, min(start + step, length)) for start in range(0, length, step)]
        for length, step in zip(map(int, first.shape), chunk, strict=False)
    ]
    boxes = list(itertools.product(*sides))
    graph: dict[Key, object] = {}
    parts: list[Sequence[object]] = []
    for values in arrays.values():
        if isinstance(values, np.ndarray):
            parts.append([DataNode(None, values[box]) for box in boxes])
        else:
            # In a single stage, each chunk depends only on the blocks that it overlaps.
            values = values.rechunk((*chunk, *values.shape[len(chunk) :]), threshold=2**31, method="tasks")
            graph |= values.__dask_graph__()
            parts.append([TaskRef(key) for key in flatten(values.__dask_keys__())])
    name = fresh("piece")
    tasks = [Task((name, n), _piece, tuple(arrays), *own) for n, own in enumerate(zip(boxes, *parts, strict=False))]
    return Pieces(graph | {task.key: task for task in tasks}, [task.key for task in tasks], lazy=bool(graph))


def _piece(names: Sequence[str], box: Box, *arrays: np.ndarray) -> Piece:
    return Piece(box, dict(zip(names, arrays, strict=True)))
