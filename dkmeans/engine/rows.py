"""`Rows`: all that an algorithm sees of an input. A pass maps a step over the blocks and adds up its records."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np

from dkmeans.data import Partition
from dkmeans.engine import graphs
from dkmeans.engine.shard import Output, ShardStep, Step, Work, add_up
from dkmeans.engine.state import BlockState
from dkmeans.engine.transform import Transform
from dkmeans.kernels.matrices import ENTRY_BYTES

# Centers with no more values than this stay dense: making them sparse would take longer than it saves.
_FEW_CENTER_VALUES = 1 << 16


class Backend(Protocol):
    """Where the blocks are held and the steps run: this process, or a cluster."""

    @property
    def keeps_all(self) -> bool:
        """Whether no block is read twice."""

    def reduce[R](self, work: Work[R]) -> R:
        """Run `work` on every shard, and add up the records."""

    def map(self, work: Work[Mapping[str, np.ndarray]], outputs: Mapping[str, Output]) -> dict[str, Any]:
        """Run `work` on every block, and lay each output out in the input's shape."""

    def parallel[S, T, R](self, function: Callable[[S, T], R], shared: S, items: Sequence[T]) -> list[R]:
        """Run independent tasks, which read no blocks."""

    def derive(self, work: Work[object], row_bytes: float) -> Backend:
        """A backend that holds the result of `work` in the place of each block."""

    def close(self) -> None:
        """Let go of the blocks that are kept."""


@dataclass
class Progress:
    """What a job has done so far. `tick` is called after each pass, over a derived sample too."""

    passes: int = 0
    tick: Callable[[], object] = lambda: None

    def count(self, passes: int) -> None:
        self.passes += passes
        self.tick()


@dataclass(frozen=True)
class Rows:
    """All the rows of an input, wherever they are. Use it in a `with`: it holds blocks until that ends."""

    backend: Backend
    transform: Transform
    size: int  # missing rows too
    n_features: int
    itemsize: int
    n_blocks: int
    spare_bytes: int = 0  # that each task may spend on its records
    n_entries: int | None = None  # the values that sparse rows store; None for dense ones
    progress: Progress = field(default_factory=Progress)
    partition: Partition | None = None  # of an input; a sample has none

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.backend.close()

    @property
    def passes(self) -> int:
        return self.progress.passes

    @property
    def row_bytes(self) -> int:
        """What a row takes in a sample, on average."""
        if self.n_entries is None:
            return self.n_features * max(self.itemsize, 4)
        return ENTRY_BYTES * (self.n_entries // self.size + 1)

    def suits_sparse_centers(self, k: int) -> bool:
        """Whether a look at all k x d values would take longer than a pass over these rows, which are sparse."""
        return self.n_entries is not None and k * self.n_features > max(self.n_entries, _FEW_CENTER_VALUES)

    def through(self, transform: Transform) -> Self:
        """The same blocks under another transform."""
        return replace(self, transform=transform)

    def map_reduce[S, R](self, step: Step[S, R], shared: S) -> R:
        """One pass: the sum of `step(block, shared)` over the blocks. Dicts of records add up by key."""
        return self._pass(Work.of_blocks(step, shared, self.transform), 1)

    def reduce_shards[S, R](self, step: ShardStep[S, R], shared: S, *, counted: bool = True) -> R:
        """One pass whose step takes all of a task's blocks, and so can add them into one accumulator."""
        return self._pass(Work(step.__name__, step, shared, self.transform), int(counted))

    def _pass[R](self, work: Work[R], count: int) -> R:
        total = self.backend.reduce(work)
        self.progress.count(count)
        return total

    def also_summing[R](self, step: Step[None, R], receive: Callable[[R], None]) -> Self:
        """These rows, whose first pass also sums `step` and calls `receive` with the sum. That saves a pass."""
        return replace(self, backend=_AlsoSumming(self.backend, step, receive))

    def map[S](self, step: Step[S, np.ndarray], shared: S, output: Output) -> Any:
        """The result of `step` for each row, in the input's shape; a Dask array if the input is lazy."""
        work = Work.of_blocks(functools.partial(_named, step), shared, self.transform, step.__name__)
        return self.backend.map(work, {"result": output})["result"]

    def map_outputs[S](
        self, step: Step[S, Mapping[str, np.ndarray]], shared: S, outputs: Mapping[str, Output]
    ) -> dict[str, Any]:
        """Like `map`, for a step that gives several results by name. Lazy ones share one task a block."""
        return self.backend.map(Work.of_blocks(step, shared, self.transform), outputs)

    def block_tasks[S, R](self, step: Step[S, R], shared: S) -> tuple[dict, list]:
        """A Dask graph, and for each block in order the key that gives the result of `step` as it is."""
        assert self.partition is not None
        return graphs.block_tasks(self.partition, Work.of_blocks(step, shared, self.transform))

    def parallel[S, T, R](self, function: Callable[[S, T], R], shared: S, items: Sequence[T]) -> list[R]:
        """`function(shared, item)` for each item, as independent tasks where the rows are."""
        return [function(shared, items[0])] if len(items) == 1 else self.backend.parallel(function, shared, items)

    @contextlib.contextmanager
    def derive[S, T](self, step: Step[S, T], shared: S, row_bytes: float) -> Iterator[Derived[T]]:
        """Hold `step(block, shared)` in the place of each block, such as its part of a large sample.

        It takes `row_bytes` for each row of the input, and has the first claim on the memory limit. What does
        not fit, or is lost, is made again from the input.
        """
        with contextlib.closing(
            self.backend.derive(Work.of_blocks(step, shared, self.transform), row_bytes)
        ) as backend:
            yield Derived(backend, self.progress)


@dataclass
class Derived[T]:
    """What `Rows.derive` holds. A pass over it counts as one over the rows only if it reads them."""

    backend: Backend
    progress: Progress
    is_made: bool = False

    def reduce_shards[S, R](self, step: Callable[[Iterable[T], S], R], shared: S) -> R:
        total = self.backend.reduce(Work(step.__name__, step, shared, None))
        self.progress.count(0 if self.is_made and self.backend.keeps_all else 1)
        self.is_made = True
        return total


def _named[S](step: Step[S, np.ndarray], block: BlockState, shared: S) -> Mapping[str, np.ndarray]:
    return {"result": step(block, shared)}


class _AlsoSumming[T]:
    """A backend that takes one more step in its first pass."""

    def __init__(self, backend: Backend, step: Step[None, T], receive: Callable[[T], None]) -> None:
        self._backend, self._step, self._receive, self._is_done = backend, step, receive, False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def reduce[R](self, work: Work[R]) -> R:
        if self._is_done:
            return self._backend.reduce(work)
        step = functools.partial(_take_both, work.step, self._step)
        both = self._backend.reduce(Work(work.name, step, work.shared, work.transform))
        self._receive(both["extra"])
        self._is_done = True
        return both["own"]


def _take_both[S, T, R](
    step: ShardStep[S, R], extra: Step[None, T], blocks: Iterable[BlockState], shared: S
) -> dict[str, Any]:
    records = []

    def with_extra(block: BlockState) -> BlockState:
        records.append(extra(block, None))
        return block

    return {"own": step(map(with_extra, blocks), shared), "extra": add_up(records)}
