"""Rows on a Dask scheduler: each pass is a graph of one task a block, and a tree that adds the records."""

import copy
import functools
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import dask.base
import dask.local
import dask.threaded
from dask.task_spec import DataNode, Task, TaskRef
from distributed import Client

from dkmeans.data import Partition
from dkmeans.engine.loaded import Loaded, View
from dkmeans.engine.rows import Output, Rows, Step, Work, add_up, apply, lay_out

# Records added by one task: wider means fewer tasks, and more records alive at once.
_FAN_IN = 16

Graph = dict[Any, Any]


class Scheduler:
    """Dask's current scheduler."""

    def __init__(self) -> None:
        self.get: Callable[..., Any] = dask.base.get_scheduler() or dask.threaded.get
        owner = getattr(self.get, "__self__", None)
        self.client = owner if isinstance(owner, Client) else None
        self.shares_memory = self.get in (dask.threaded.get, dask.local.get_sync)

    def run(self, tasks: Sequence[Task], graph: Graph, **options: Any) -> list[Any]:
        if not tasks:
            return []
        keys = [task.key for task in tasks]
        return list(self.get(graph | _by_key(tasks), keys, **options))

    def limit_threads(self, threads: int) -> None:
        if self.get is dask.threaded.get:
            self.get = functools.partial(self.get, num_workers=threads)


class GraphRows(Rows):
    def __init__(
        self, partition: Partition, n_features: int, itemsize: int, view: View, scheduler: Scheduler
    ) -> None:
        super().__init__(sum(region.size for region in partition.regions), n_features, itemsize, view)
        self._partition, self._scheduler = partition, scheduler
        self._kept: list[Any] = []

    def __exit__(self, *_error: object) -> None:
        if self._scheduler.client:
            for future in self._kept:
                future.release()
        self._kept = []

    def keep(self, allowances: Sequence[float], workers: Sequence[str]) -> None:
        """Hold the leading blocks in memory. On a cluster they are futures, which Dask recomputes if lost."""
        name, client = _fresh("load"), self._scheduler.client
        reads = zip(self._partition.tasks, allowances, strict=False)
        loads = [Task((name, number), Loaded, *read) for number, read in enumerate(reads)]
        if client is None:
            self._kept = [
                DataNode(None, loaded) for loaded in self._scheduler.run(loads, self._partition.graph)
            ]
        elif self._partition.graph or not workers:  # Blocks belong where their chunks are.
            self._kept = self._scheduler.run(loads, self._partition.graph, sync=False)
        else:  # Deal them out, so that each worker stays within its own limit.
            self._kept = loads.copy()
            for turn, worker in enumerate(workers):
                hand = slice(turn, None, len(workers))
                self._kept[hand] = self._scheduler.run(
                    loads[hand], {}, sync=False, workers=[worker], allow_other_workers=True
                )

    def _streamed(self, first: int = 0) -> list[Task]:
        return [Task(None, Loaded, read) for read in self._partition.tasks[first:]]

    def _map_reduce(self, work: Work) -> Any:
        streamed = self._streamed(len(self._kept))
        kept = [TaskRef(future.key) for future in self._kept] if self._scheduler.client else self._kept
        graph, level = _fan_out(work.step.__name__, apply, work, kept + streamed)
        while len(level) > 1:
            graph |= _by_key(level)
            name, groups = (
                _fresh("add"),
                (level[low : low + _FAN_IN] for low in range(0, len(level), _FAN_IN)),
            )
            level = [
                Task((name, n), add_up, *(task.ref() for task in group)) for n, group in enumerate(groups)
            ]
        return self._scheduler.run(level, self._partition.graph | graph if streamed else graph)[0]

    def map(self, step: Step, shared: Any, output: Output) -> Any:
        # The array outlives this object and its cluster, so it reads the blocks afresh and owns its centers.
        graph, tasks = _fan_out(
            step.__name__, lay_out, copy.deepcopy(Work(step, shared, self.view)), self._streamed(), output
        )
        keys = [task.key for task in tasks]
        return self._partition.lazy_map(graph | _by_key(tasks), keys, output.dtype, output.trailing)

    def parallel(self, function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any]) -> list[Any]:
        if len(items) == 1:  # Sending the shared value away would gain nothing.
            return [function(shared, items[0])]
        graph, tasks = _fan_out(function.__name__, function, shared, [DataNode(None, item) for item in items])
        return self._scheduler.run(tasks, graph)


def _fan_out(
    label: str, function: Any, shared: Any, items: Sequence[Any], *extra: Any
) -> tuple[Graph, list[Task]]:
    """One node that holds `shared`, and a task for each item."""
    node, name = DataNode(_fresh("shared"), shared), _fresh(label)
    tasks = [Task((name, n), function, node.ref(), item, *extra) for n, item in enumerate(items)]
    return {node.key: node}, tasks


def _by_key(tasks: Sequence[Task]) -> Graph:
    return {task.key: task for task in tasks}


def _fresh(label: str) -> str:
    """A key of its own for every graph, so that no result of an earlier one is ever served."""
    return f"{label.strip('_').replace('_', '-')}-{uuid.uuid4().hex}"
