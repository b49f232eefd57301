"""Blocks on a cluster. A pass is one task for each kept shard, a few for the streamed blocks, and a tree of sums."""

import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.task_spec import DataNode, GraphNode, List, Task, TaskRef
from distributed import Future

from dkmeans.data import Partition
from dkmeans.engine import graphs
from dkmeans.engine.blocks import Blocks
from dkmeans.engine.machine import survey
from dkmeans.engine.placement import deal
from dkmeans.engine.plan import Job, Plan, make_plan
from dkmeans.engine.scheduler import Scheduler, WorkerLeftError, release
from dkmeans.engine.shard import Output, R, S, T, Work, add_copies, run_shard, split
from dkmeans.retries import despite_deaths

# Centers smaller than this go out within each task, which saves the workers asking each other for them.
_INLINE_CENTER_BYTES = 32 << 10


@dataclass(frozen=True)
class KeptShard:
    """The blocks that one thread of a worker holds. They stay there, so if it leaves they are read anew."""

    home: str
    numbers: Sequence[int]
    future: Future  # a list of the blocks


class ClusterBackend:
    def __init__(
        self, partition: Partition, blocks: Blocks, job: Job, memory_limit: int | str, scheduler: Scheduler
    ) -> None:
        self._partition, self._blocks, self._job = partition, blocks, job
        self._memory_limit, self._scheduler = memory_limit, scheduler
        self._shards: list[KeptShard] = []
        self._planned_for: tuple[str, ...] | None = None
        self._plan = self._make_plan(job)

    @property
    def keeps_all(self) -> bool:
        return sum(len(shard.numbers) for shard in self._shards) == len(self._blocks)

    def close(self) -> None:
        release(shard.future for shard in self._shards)
        self._shards, self._planned_for = [], None

    def _make_plan(self, job: Job) -> Plan:
        return make_plan(self._blocks.sizes, job, survey(self._memory_limit, self._scheduler.workers()))

    def reduce(self, work: Work[R]) -> R:
        return despite_deaths(lambda: self._pass(work))

    def _pass(self, work: Work[R]) -> R:
        workers = tuple(self._scheduler.workers())
        if workers != self._planned_for or any(shard.future.status == "error" for shard in self._shards):
            self._keep(workers)
        node = graphs.shared_node(work)
        kept = {number for shard in self._shards for number in shard.numbers}
        streamed = [number for number in range(len(self._blocks)) if number not in kept]
        futures: list[Future] = []
        try:
            # The kept shards' share may have to be done again. The streamed blocks go on meanwhile.
            ours = self._start(work, node, self._shards, [])
            futures += ours
            theirs = self._start(work, node, [], streamed)
            futures += theirs
            return add_copies(*self._finish(work, node, ours), *self._scheduler.gather(theirs))
        finally:
            release(futures)

    def _start(
        self, work: Work[R], node: DataNode, shards: Sequence[KeptShard], numbers: Sequence[int]
    ) -> list[Future]:
        """Begin the sums over these kept shards, and over the blocks of these numbers as they are read."""
        if not (shards or numbers):
            return []
        small = self._job.center_bytes < _INLINE_CENTER_BYTES and not numbers
        shared = DataNode(None, work) if small else node.ref()
        name, graph = graphs.fresh(work.name), {} if small else graphs.by_key([node])
        tasks = [Task((name, n), run_shard, shared, TaskRef(shard.future.key)) for n, shard in enumerate(shards)]
        homes: dict[Hashable, str] = {task.key: shard.home for task, shard in zip(tasks, shards, strict=True)}
        if numbers:
            count = self._plan.streamed_shards(len(numbers), len(self._planned_for or "1"))
            tasks += graphs.streamed_tasks(work.name, shared, self._blocks, numbers, count)
            graph |= self._blocks.graph
        tree, keys = graphs.sum_tree(tasks, self._plan.fan_in)
        return self._scheduler.submit(graph | tree, keys, homes, self._blocks.annotations if numbers else None)

    def _finish(self, work: Work[R], node: DataNode, futures: list[Future]) -> list[R]:
        """The kept shards' records. For the rest of this pass, the blocks of a worker that leaves are streamed."""
        lost: list[int] = []
        while futures:
            try:
                return self._scheduler.gather(futures, (shard.home for shard in self._shards))
            except WorkerLeftError:
                lost += self._forget_lost()
                futures = self._start(work, node, self._shards, lost)
        return []

    def _forget_lost(self) -> list[int]:
        """Drop the shards that have failed or whose worker has left, and list their blocks."""
        workers = self._scheduler.workers()
        lost = [shard for shard in self._shards if shard.home not in workers or shard.future.status == "error"]
        release(shard.future for shard in lost)
        self._shards = [shard for shard in self._shards if shard not in lost]
        return [number for shard in lost for number in shard.numbers]

    def _keep(self, workers: tuple[str, ...]) -> None:
        """Spread the kept blocks evenly over `workers`, reading only those that change hands."""
        self._forget_lost()
        self._plan, self._planned_for = self._make_plan(self._job), workers
        if not (workers and self._plan.kept):
            release(shard.future for shard in self._shards)
            self._shards = []
            return
        held: dict[str, list[int]] = {worker: [] for worker in workers}
        sources: dict[int, GraphNode | TaskRef] = {}
        old = [shard.future for shard in self._shards]
        try:
            for shard in self._shards:
                held.setdefault(shard.home, []).extend(shard.numbers)
                for place, number in enumerate(shard.numbers):
                    sources[number] = Task(None, operator.getitem, TaskRef(shard.future.key), place)
            before = {worker: set(numbers) for worker, numbers in held.items()}
            hands = deal(len(self._blocks), self._plan.kept, held)
            unread = [number for worker, hand in hands.items() for number in hand if number not in before[worker]]
            if self._blocks.graph:
                loads = self._compute(unread)
                old += loads.values()
                hands = self._deal_where_computed(hands, loads)
                sources |= {number: TaskRef(future.key) for number, future in loads.items()}
            else:
                sources |= {number: self._blocks.load(number, self._plan.max_runs) for number in unread}
            self._shards = self._gather_shards(hands, sources)
        finally:
            release(old)

    def _compute(self, numbers: Sequence[int]) -> dict[int, Future]:
        """Blocks that come from a graph are made wherever Dask finds their chunks."""
        name = graphs.fresh("load")
        loads = [self._blocks.load(number, self._plan.max_runs, (name, number)) for number in numbers]
        graph, keys = self._blocks.graph | graphs.by_key(loads), [load.key for load in loads]
        return dict(zip(numbers, self._scheduler.submit(graph, keys, None, self._blocks.annotations), strict=True))

    def _deal_where_computed(self, hands: dict[str, list[int]], loads: dict[int, Future]) -> dict[str, list[int]]:
        """Swap the new blocks among the hands, so that most stay where they were made."""
        self._scheduler.wait(list(loads.values()))
        places, dealt = (
            self._scheduler.client.who_has(list(loads.values())),
            sorted(n for h in hands.values() for n in h),
        )
        index = {number: place for place, number in enumerate(dealt)}
        held = {worker: [index[number] for number in hand if number not in loads] for worker, hand in hands.items()}
        for number, future in loads.items():
            for worker in [worker for worker in places.get(future.key, ()) if worker in held][:1]:
                held[worker].append(index[number])
        return {worker: [dealt[at] for at in hand] for worker, hand in deal(len(dealt), len(dealt), held).items()}

    def _gather_shards(
        self, hands: Mapping[str, list[int]], sources: Mapping[int, GraphNode | TaskRef]
    ) -> list[KeptShard]:
        workers, name = self._scheduler.workers(), graphs.fresh("load")
        shards = [
            (worker, numbers)
            for worker, hand in hands.items()
            for numbers in split(
                sorted(hand), min(self._plan.threads, workers[worker].threads if worker in workers else 1)
            )
        ]
        tasks = [
            Task((name, n), list, List(*map(sources.__getitem__, numbers))) for n, (_, numbers) in enumerate(shards)
        ]
        homes: dict[Hashable, str] = {task.key: worker for task, (worker, _) in zip(tasks, shards, strict=True)}
        futures = self._scheduler.submit(graphs.by_key(tasks), list(homes), homes)
        return [KeptShard(*shard, future) for shard, future in zip(shards, futures, strict=True)]

    def map(self, work: Work[Mapping[str, np.ndarray]], outputs: Mapping[str, Output]) -> dict[str, Any]:
        return graphs.lazy_outputs(self._partition, work, outputs)

    def parallel(self, function: Callable[[S, T], R], shared: S, items: Sequence[T]) -> list[R]:
        return self._scheduler.run(*graphs.fan_out(function, shared, items))

    def derive(self, work: Work[object], row_bytes: float) -> "ClusterBackend":
        both = self._make_plan(replace(self._job, kept_bytes=(self._job.kept_bytes or 0) + row_bytes))
        if both.kept * len(self._scheduler.workers()) < len(self._blocks):
            self.close()  # The next pass over the rows keeps them again.
        blocks, job = replace(self._blocks, derive=work), replace(self._job, kept_bytes=row_bytes)
        return ClusterBackend(self._partition, blocks, job, self._memory_limit, self._scheduler)
