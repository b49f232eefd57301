"""Blocks on a cluster. A pass is one task for each kept shard, a few for the streamed blocks, and a tree of sums.

A *pinned* task must run on one worker, its *home*, which holds its blocks. Dask may run any other task anywhere.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from dask.task_spec import DataNode, Task, TaskRef
from distributed import Future

from dkmeans.data import Partition
from dkmeans.data.graphs import fresh
from dkmeans.engine import graphs
from dkmeans.engine.blocks import Blocks
from dkmeans.engine.keeping import KeptShards
from dkmeans.engine.machine import Worker, inspect_machine
from dkmeans.engine.plan import Job, Plan, make_plan
from dkmeans.engine.scheduler import Scheduler, WorkerLeftError, release
from dkmeans.engine.shard import Output, Work, add_up_copying

# Centers smaller than this go out within each task, which saves the workers asking each other for them.
_INLINE_CENTER_BYTES = 32 << 10


class ClusterBackend:
    def __init__(
        self, partition: Partition, blocks: Blocks, job: Job, memory_limit: int | str, scheduler: Scheduler
    ) -> None:
        self._partition, self._blocks, self._job = partition, blocks, job
        self._memory_limit, self._scheduler = memory_limit, scheduler
        self._kept = KeptShards(blocks, scheduler)
        self._plan = self._make_plan(job)
        self._planned_for: tuple[str, ...] | None = None  # the addresses of the workers that `_plan` was made for

    @property
    def keeps_all(self) -> bool:
        return not self._kept.others()

    def close(self) -> None:
        self._kept.clear()
        self._planned_for = None

    def _make_plan(self, job: Job) -> Plan:
        return make_plan(self._blocks.sizes, job, inspect_machine(self._memory_limit, self._scheduler.workers()))

    def _threads(self, workers: Mapping[str, Worker]) -> dict[str, int]:
        """How many each worker may use."""
        return {address: min(worker.threads, self._plan.threads) for address, worker in workers.items()}

    def reduce[R](self, work: Work[R]) -> R:
        return self._scheduler.with_restarts(lambda: self._pass(work))

    def _pass[R](self, work: Work[R]) -> R:
        workers = self._scheduler.workers()
        if tuple(workers) != self._planned_for or any(shard.future.status == "error" for shard in self._kept):
            self._plan, self._planned_for = self._make_plan(self._job), None
            self._kept.spread(self._plan, self._threads(workers))
            self._planned_for = tuple(workers)
        node, streamed = graphs.shared_node(work), self._kept.others()
        # Dask runs a task on each of its threads. Where memory has no room for that, streamed blocks are pinned too.
        pinned, unpinned = (streamed, []) if self._plan.is_tight and not self._blocks.graph else ([], streamed)
        futures: list[Future] = []
        try:
            futures += (pinned_futures := self._start_pinned(work, node, pinned))
            futures += (unpinned_futures := self._start_unpinned(work, node, unpinned))
            return add_up_copying(
                *self._finish_pinned(work, node, pinned, pinned_futures), *self._finish_unpinned(unpinned_futures)
            )
        finally:
            release(futures)

    def _start_pinned[R](self, work: Work[R], node: DataNode, numbers: Sequence[int]) -> list[Future]:
        """Begin a task for each kept shard, on its worker. The workers' threads also share out reading `numbers`."""
        shards: list[tuple[str, object]] = [(shard.home, TaskRef(shard.future.key)) for shard in self._kept]
        if numbers:
            busy, threads = Counter(home for home, _ in shards), self._threads(self._scheduler.workers())
            shards += [(home, ()) for home, count in threads.items() for _ in range(count - busy[home])]
        if not shards:
            return self._start_unpinned(work, node, numbers)
        inline = self._job.center_bytes < _INLINE_CENTER_BYTES
        shared, name, tasks = DataNode(None, work) if inline else node.ref(), fresh(work.name), []
        homes: dict[Hashable, str] = {}
        for n, (home, kept) in enumerate(shards):
            loads = [self._blocks.load(number) for number in numbers[n :: len(shards)]]
            if loads or isinstance(kept, TaskRef):
                tasks.append(Task((name, n), graphs.read_and_run, shared, DataNode(None, loads), kept))
                homes[name, n] = home
        graph, keys = graphs.sum_tree(tasks, self._plan.fan_in)
        return self._scheduler.submit(graph if inline else graph | {node.key: node}, keys, homes)

    def _start_unpinned[R](self, work: Work[R], node: DataNode, numbers: Sequence[int]) -> list[Future]:
        """Begin tasks that read these blocks, on whichever workers are free."""
        if not numbers:
            return []
        count = self._plan.streamed_shards(len(numbers), max(len(self._planned_for or ()), 1))
        tasks = graphs.streamed_tasks(work.name, node.ref(), self._blocks, numbers, count)
        graph, keys = graphs.sum_tree(tasks, self._plan.fan_in)
        return self._scheduler.submit(
            self._blocks.graph | graph | {node.key: node}, keys, None, self._blocks.annotations
        )

    def _finish_pinned[R](self, work: Work[R], node: DataNode, numbers: list[int], futures: list[Future]) -> list[R]:
        """If a worker leaves, these tasks begin again, and its blocks are read for this one pass."""
        lost: list[int] = []
        homes = set(self._planned_for or ()) if numbers else {shard.home for shard in self._kept}
        while futures:
            try:
                return self._scheduler.gather(futures, homes)
            except WorkerLeftError:
                lost += self._kept.drop_lost()
            pinned, unpinned = (numbers + lost, []) if numbers else ([], lost)
            futures = self._start_pinned(work, node, pinned) + self._start_unpinned(work, node, unpinned)
            homes = set(self._scheduler.workers()) if numbers else {shard.home for shard in self._kept}
        return []

    def _finish_unpinned[R](self, futures: list[Future]) -> list[R]:
        """Wait for unpinned tasks. If a worker leaves, Dask itself runs its tasks again."""
        while futures:
            try:
                self._scheduler.wait(futures, {shard.home for shard in self._kept})
                return self._scheduler.gather(futures)
            except WorkerLeftError:
                self._kept.drop_lost()  # If it is only paused, that gives it its memory back.
        return []

    def map(self, work: Work[Mapping[str, np.ndarray]], outputs: Mapping[str, Output]) -> dict[str, Any]:
        return graphs.lazy_outputs(self._partition, work, outputs)

    def parallel[S, T, R](self, function: Callable[[S, T], R], shared: S, items: Sequence[T]) -> list[R]:
        return self._scheduler.run(*graphs.fan_out(function, shared, items))

    def derive(self, work: Work[object], row_bytes: float) -> ClusterBackend:
        both = self._make_plan(replace(self._job, kept_bytes=(self._job.kept_bytes or 0) + row_bytes))
        if both.kept * len(self._scheduler.workers()) < len(self._blocks):
            self.close()  # The next pass over the rows keeps them again.
        blocks, job = replace(self._blocks, derive=work), replace(self._job, kept_bytes=row_bytes)
        return ClusterBackend(self._partition, blocks, job, self._memory_limit, self._scheduler)
