"""Rows in the calling process. A thread pool runs them, as a Dask round would cost more than many passes."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from dkmeans.data.block import Block, Region
from dkmeans.engine.plan import Job, local_threads
from dkmeans.engine.rows import Output, Rows, Step, Work, add_up, apply, lay_out
from dkmeans.engine.state import BlockState, Transform

# A sample is cut by its shape alone, so that its sums, and the search that they steer, are the same
# on any machine. More pieces would use more threads, and cost more on few.
_MAX_SAMPLE_BLOCKS = 4


@dataclass
class Slot:
    """A block's place: it is read on first use, and kept if it has an allowance."""

    region: Region
    read: Callable[[], Block]
    allowance: float | None
    kept: BlockState | None = None

    def load(self) -> BlockState:
        loaded = self.kept or BlockState(self.read(), self.allowance or 0)
        if self.allowance is not None:
            self.kept = loaded
        return loaded


class LocalRows(Rows):
    def __init__(self, slots: list[Slot], n_features: int, itemsize: int, transform: Transform, threads: int) -> None:
        self._slots, self._shape = slots, slots[0].region.map_shape
        super().__init__(math.prod(self._shape), len(slots), n_features, itemsize, transform)
        self._pool = None if threads == 1 else ThreadPoolExecutor(threads)

    def __exit__(self, *_error: object) -> None:
        self._slots = []
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)

    def _each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        return (self._pool.map if self._pool and len(items) > 1 else map)(function, items)

    def _map_reduce(self, work: Work) -> Any:
        return functools.reduce(add_up, self._each(lambda slot: apply(work, slot.load()), self._slots))

    def map(self, step: Step, shared: Any, output: Output) -> np.ndarray:
        work, out = Work(step, shared, self.transform), np.empty(self._shape + output.trailing, output.dtype)

        def write(slot: Slot) -> None:
            out[slot.region.slices] = lay_out(work, slot.load(), output)

        list(self._each(write, self._slots))
        return out

    def parallel(self, function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any]) -> list[Any]:
        # Items come smallest first, and a large one that starts last would leave the other threads idle.
        return list(self._each(functools.partial(function, shared), items[::-1]))[::-1]


def rows_of_sample(values: np.ndarray, weights: np.ndarray, transform: Transform, k: int, *, threaded: bool) -> Rows:
    """A weighted sample as rows of its own. It is held outside the memory limit."""
    n, d = values.shape
    # Pruning leaves a search's passes about a quarter of their work.
    tasks = min(Job(n // 4, d, k, 0).worthwhile_tasks, _MAX_SAMPLE_BLOCKS)
    size = math.ceil(n / 2 ** int(math.log2(tasks)))
    slots = []
    for start in range(0, n, size):
        region = Region((start,), (min(size, n - start),), (n,))
        read = functools.partial(Block, values[region.slices], region, weights=weights[region.slices])
        slots.append(Slot(region, read, math.inf))
    return LocalRows(slots, d, values.itemsize, transform, min(len(slots), local_threads()) if threaded else 1)
