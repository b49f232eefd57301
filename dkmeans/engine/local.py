"""Blocks in the calling process. A thread pool runs them, as a Dask round would cost more than many passes."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from dask.task_spec import DataNode

from dkmeans.data import Block, Partition, Region
from dkmeans.data.graphs import fresh
from dkmeans.engine import graphs
from dkmeans.engine.blocks import Blocks
from dkmeans.engine.machine import Machine, local_threads, return_freed_memory
from dkmeans.engine.plan import Job, Plan, make_plan
from dkmeans.engine.rows import Rows
from dkmeans.engine.shard import Output, Work, add_up, lay_out, run_shard, split
from dkmeans.engine.transform import Transform
from dkmeans.kernels.matrices import SparseRows

# A sample is cut by its shape alone, so that its sums, and the search that they steer, are the same
# on any machine. More pieces would use more threads, and cost more on few.
_MAX_SAMPLE_BLOCKS = 4

# A Dask scheduler: the results of some keys of a graph.
Get = Callable[..., Sequence[Any]]


class LocalBackend:
    """Keeps the first `plan.kept` blocks in memory, and reads the others again in every pass.

    `sizing` is what the plan was made from, so that `derive` can plan again. `get` is a Dask scheduler, for blocks
    that come from a Dask graph. `partition` is given if results are to be lazy. `takes_turns` says that other
    blocks need its memory once it is closed.
    """

    def __init__(
        self,
        blocks: Blocks,
        plan: Plan,
        sizing: tuple[Job, Machine] | None = None,
        get: Get | None = None,
        partition: Partition | None = None,
        *,
        takes_turns: bool = False,
    ) -> None:
        self._blocks, self._plan, self._sizing, self._get, self._partition = blocks, plan, sizing, get, partition
        self._kept: dict[int, Any] = {}
        self._pool = ThreadPoolExecutor(plan.threads) if plan.threads > 1 else None
        self._closed, self._takes_turns = False, takes_turns

    @property
    def keeps_all(self) -> bool:
        return self._plan.kept >= len(self._blocks)

    def close(self) -> None:
        self._closed, self._kept = True, {}
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)
        if self._takes_turns:
            return_freed_memory()

    def reduce[R](self, work: Work[R]) -> R:
        if len(self._blocks) == len(self._kept) == 1:  # A search makes hundreds of such passes, of microseconds each.
            return run_shard(work, self._kept.values())
        return add_up(self._records(work))

    def _records[R](self, work: Work[R]) -> Iterator[R]:
        numbers, plan = range(len(self._blocks)), self._plan
        here = numbers[: plan.kept] if self._get else numbers
        self._fetch(here)
        shards = split(here, plan.streamed_shards(len(here), 1))
        yield from self._each(lambda shard: run_shard(work, map(self._load, shard)), shards)
        if self._get and (rest := numbers[len(here) :]):
            node, count = graphs.shared_node(work), plan.streamed_shards(len(rest), 1)
            tasks = graphs.streamed_tasks(work.name, node.ref(), self._blocks, rest, count)
            graph, keys = graphs.sum_tree(tasks, plan.fan_in)
            yield from self._get(self._blocks.graph | graph | {node.key: node}, keys)

    def _fetch(self, numbers: Sequence[int]) -> None:
        if self._get and (absent := [number for number in numbers if number not in self._kept]):
            name = fresh("load")
            loads = [self._blocks.load(number, self._plan.max_runs, (name, number)) for number in absent]
            found = self._get(self._blocks.graph | graphs.by_key(loads), [load.key for load in loads])
            self._kept.update(zip(absent, found, strict=True))

    def _load(self, number: int) -> Any:
        if self._closed:  # After Ctrl-C, a thread stops at its next block.
            raise CancelledError
        if number >= self._plan.kept:
            return self._blocks.load(number)()
        if number not in self._kept:
            self._kept[number] = self._blocks.load(number, self._plan.max_runs)()
        return self._kept[number]

    def _each[T, R](self, function: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        return (self._pool.map if self._pool and len(items) > 1 else map)(function, items)

    def map(self, work: Work[Mapping[str, np.ndarray]], outputs: Mapping[str, Output]) -> dict[str, Any]:
        if self._partition:
            return graphs.lazy_outputs(self._partition, work, outputs)
        regions = self._blocks.regions
        shape = regions[0].map_shape
        arrays = {name: np.empty(shape + output.trailing, output.dtype) for name, output in outputs.items()}

        def write(number: int) -> None:
            if self._get and number not in self._kept:
                load = self._blocks.load(number, key=fresh("load"))
                (block,) = self._get(self._blocks.graph | {load.key: load}, [load.key])
            else:
                block = self._load(number)
            for name, results in lay_out(work, block, outputs).items():
                arrays[name][regions[number].slices] = results

        list(self._each(write, range(len(regions))))
        return arrays

    def parallel[S, T, R](self, function: Callable[[S, T], R], shared: S, items: Sequence[T]) -> list[R]:
        # Items come smallest first, and a large one that starts last would leave the other threads idle.
        return list(self._each(functools.partial(function, shared), items[::-1]))[::-1]

    def derive(self, work: Work[object], row_bytes: float) -> LocalBackend:
        blocks, plan = replace(self._blocks, derive=work), self._plan
        if self._sizing:
            (job, machine), sizes = self._sizing, blocks.sizes
            plan = replace(make_plan(sizes, replace(job, kept_bytes=row_bytes), machine), threads=plan.threads)
            both = make_plan(sizes, replace(job, kept_bytes=(job.kept_bytes or 0) + row_bytes), machine)
            if not (self.keeps_all and both.kept == len(blocks)):
                self._kept = {}
                return_freed_memory()
                return LocalBackend(blocks, plan, get=self._get, takes_turns=True)
        self._fetch(range(len(blocks)))
        held = [DataNode(None, state.block) for state in self._each(self._load, range(len(blocks)))]
        return LocalBackend(Blocks(blocks.regions, held, derive=work), plan)


def rows_of_sample(values: np.ndarray, weights: np.ndarray, transform: Transform, k: int, *, threaded: bool) -> Rows:
    """A weighted sample as rows of its own. It is held outside the memory limit."""
    n, d = values.shape
    # Pruning leaves a search's passes about a quarter of their work.
    tasks = min(Job(n // 4, d, k, 0).worthwhile_tasks, max(n // (16 * k), 1), _MAX_SAMPLE_BLOCKS)
    size = math.ceil(n / 2 ** int(math.log2(tasks)))
    regions = [Region((start,), (min(size, n - start),), (n,)) for start in range(0, n, size)]
    reads = [DataNode(None, Block(values[each.slices], each, weights=weights[each.slices])) for each in regions]
    threads = min(len(regions), local_threads()) if threaded else 1
    backend = LocalBackend(Blocks(regions, reads), Plan(threads, len(regions), math.inf, records=len(regions)))
    n_entries = values.nnz if isinstance(values, SparseRows) else None
    return Rows(backend, transform, n, d, values.dtype.itemsize, len(regions), n_entries=n_entries)
