"""Which worker keeps which blocks, and how they get there."""

import operator
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from dask.task_spec import GraphNode, List, Task, TaskRef
from distributed import Future

from dkmeans.data.graphs import fresh
from dkmeans.engine import graphs
from dkmeans.engine.blocks import Blocks
from dkmeans.engine.plan import Plan
from dkmeans.engine.scheduler import Scheduler, release
from dkmeans.engine.shard import split

Placement = dict[str, list[int]]  # for each worker, the numbers of its blocks


def place_blocks(numbers: Sequence[int], most: int, held: Mapping[str, Sequence[int]]) -> Placement:
    """Up to `most` blocks for each worker of `held`, evenly. A block stays where it is held if there is room.

    >>> place_blocks(range(6), 4, {"old": [0, 1, 2, 3], "new": []})
    {'old': [0, 1, 2], 'new': [3, 4, 5]}
    """
    each, extra = divmod(min(len(numbers), most * len(held)), len(held))
    fullest = sorted(held, key=lambda worker: -len(held[worker]))
    quotas = {worker: each + (place < extra) for place, worker in enumerate(fullest)}
    placement = {worker: list(own[: quotas[worker]]) for worker, own in held.items()}
    placed = {number for own in placement.values() for number in own}
    free = (number for number in numbers if number not in placed)
    for worker, own in placement.items():
        own.extend(next(free) for _ in range(quotas[worker] - len(own)))
    return placement


@dataclass(frozen=True)
class KeptShard:
    """The blocks that one thread of a worker holds. They stay there, so if it leaves they are read anew."""

    home: str
    numbers: Sequence[int]
    future: Future  # a list of the blocks


class KeptShards:
    def __init__(self, blocks: Blocks, scheduler: Scheduler) -> None:
        self._blocks, self._scheduler = blocks, scheduler
        self._shards: list[KeptShard] = []

    def __iter__(self) -> Iterator[KeptShard]:
        return iter(self._shards)

    def others(self) -> list[int]:
        """The blocks that are not kept."""
        kept = {number for shard in self for number in shard.numbers}
        return [number for number in range(len(self._blocks)) if number not in kept]

    def clear(self) -> None:
        release(shard.future for shard in self)
        self._shards = []

    def drop_lost(self) -> list[int]:
        """Drop the shards that have failed or whose worker has left, and list their blocks."""
        workers = self._scheduler.workers()
        lost = [shard for shard in self if shard.home not in workers or shard.future.status == "error"]
        release(shard.future for shard in lost)
        self._shards = [shard for shard in self if shard not in lost]
        return [number for shard in lost for number in shard.numbers]

    def spread(self, plan: Plan, threads: Mapping[str, int]) -> None:
        """Keep what `plan` allows, in a shard for each of the workers' `threads`. Only blocks that move are read."""
        self.drop_lost()
        if not (threads and plan.kept):
            return self.clear()
        held: Placement = {worker: [] for worker in threads}
        sources: dict[int, GraphNode | TaskRef] = {}
        for shard in self:
            held.get(shard.home, []).extend(shard.numbers)
            for place, number in enumerate(shard.numbers):
                sources[number] = Task(None, operator.getitem, TaskRef(shard.future.key), place)
        placement = place_blocks(range(len(self._blocks)), plan.kept, held)
        unread = [number for worker, own in placement.items() for number in sorted({*own} - {*held[worker]})]
        spent = [shard.future for shard in self]
        try:
            if self._blocks.graph and unread:
                loads = self._compute(unread, plan)
                spent += loads.values()
                placement = self._where_computed(placement, loads)
                sources |= {number: TaskRef(future.key) for number, future in loads.items()}
            else:
                sources |= {number: self._blocks.load(number, plan.max_runs) for number in unread}
            shards = [
                (worker, part) for worker, own in placement.items() for part in split(sorted(own), threads[worker])
            ]
            self._shards = self._submit(shards, sources)
        except BaseException:
            self._shards = []
            raise
        finally:
            release(spent)

    def _compute(self, numbers: Sequence[int], plan: Plan) -> dict[int, Future]:
        """Blocks that come from a graph are made wherever Dask finds their chunks."""
        name = fresh("load")
        loads = [self._blocks.load(number, plan.max_runs, (name, number)) for number in numbers]
        graph, keys = self._blocks.graph | graphs.by_key(loads), [load.key for load in loads]
        return dict(zip(numbers, self._scheduler.submit(graph, keys, None, self._blocks.annotations), strict=True))

    def _where_computed(self, placement: Placement, loads: Mapping[int, Future]) -> Placement:
        """The same blocks, with the new ones swapped among the workers so that most stay where they were made."""
        self._scheduler.wait(list(loads.values()))
        holders = self._scheduler.client.who_has(list(loads.values()))
        held = {worker: [number for number in own if number not in loads] for worker, own in placement.items()}
        for number, future in loads.items():
            if worker := next((worker for worker in holders.get(future.key, ()) if worker in held), None):
                held[worker].append(number)
        numbers = sorted(number for own in placement.values() for number in own)
        return place_blocks(numbers, len(numbers), held)

    def _submit(
        self, shards: Sequence[tuple[str, Sequence[int]]], sources: Mapping[int, GraphNode | TaskRef]
    ) -> list[KeptShard]:
        name = fresh("load")
        tasks = [Task((name, n), list, List(*(sources[at] for at in own))) for n, (_, own) in enumerate(shards)]
        homes: dict[Hashable, str] = {task.key: worker for task, (worker, _) in zip(tasks, shards, strict=True)}
        futures = self._scheduler.submit(graphs.by_key(tasks), list(homes), homes)
        return [KeptShard(*shard, future) for shard, future in zip(shards, futures, strict=True)]
