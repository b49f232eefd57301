"""Rows on a Dask scheduler: each pass is a graph of one task a block, and a tree that adds the records."""

import contextlib
import copy
import functools
import threading
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import dask.base
import dask.local
import dask.threaded
from dask.task_spec import DataNode, Task, TaskRef
from distributed import Client, Future, get_worker, worker_client

from dkmeans.data import Partition
from dkmeans.engine.cluster import check_workers
from dkmeans.engine.rows import Output, Rows, Step, Work, add_up, apply, lay_out
from dkmeans.engine.state import BlockState, Transform
from dkmeans.retries import despite_deaths

# Records added by one task: wider means fewer tasks, and more records alive at once.
_FAN_IN = 16
# Dask's configuration is the whole process's.
_CONFIGURING = threading.Lock()

Graph = dict[Any, Any]


class Scheduler:
    """Dask's current scheduler."""

    def __init__(self) -> None:
        self.get: Callable[..., Any] = dask.base.get_scheduler() or dask.threaded.get
        owner = getattr(self.get, "__self__", None)
        self.client = owner if isinstance(owner, Client) else None
        self.shares_memory = self.get in (dask.threaded.get, dask.local.get_sync)
        self._checked: set[str] = set()

    def run(self, tasks: Sequence[Task], graph: Graph) -> list[Any]:
        if self.client is None:
            return list(self.get(graph | _by_key(tasks), [task.key for task in tasks]))
        futures = self.submit(tasks, graph)
        try:
            with _yielding_thread():
                return self.client.gather(futures)
        finally:
            _release(futures)

    def submit(self, tasks: Sequence[Task], graph: Graph, **options: Any) -> list[Future]:
        # Dask advises scattering large values, but scattered centers or samples would die with a worker.
        with _CONFIGURING, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
            return self.get(graph | _by_key(tasks), [task.key for task in tasks], sync=False, **options)

    def workers(self) -> list[str]:
        """Who is there now. Each is checked when first seen, as it may have joined in mid-job."""
        if self.client is None:
            return []
        workers = set(self.client.nthreads())
        if new := workers - self._checked:
            check_workers(self.client, sorted(new))
            self._checked = workers
        return sorted(workers)

    def limit_threads(self, threads: int) -> None:
        if self.get is dask.threaded.get:
            self.get = functools.partial(self.get, num_workers=threads)


class GraphRows(Rows):
    """`allot` gives the allowances of the leading blocks, which stay in memory, for the present workers."""

    def __init__(
        self,
        partition: Partition,
        n_features: int,
        itemsize: int,
        transform: Transform,
        scheduler: Scheduler,
        allot: Callable[[], Sequence[float]],
    ) -> None:
        super().__init__(
            sum(region.size for region in partition.regions), len(partition.regions), n_features, itemsize, transform
        )
        self._partition, self._scheduler, self._allot = partition, scheduler, allot
        self._kept: list[Any] = []
        self._keepers: list[str] | None = None  # the workers that `_kept` was planned for

    def __exit__(self, *_error: object) -> None:
        self._drop()

    def _drop(self) -> None:
        _release(self._kept)
        self._kept, self._keepers = [], None

    def _keep(self, workers: list[str]) -> None:
        """Hold the leading blocks in memory. On a cluster they are futures, which Dask recomputes if lost."""
        self._drop()
        scheduler, graph, name = self._scheduler, self._partition.graph, _fresh("load")
        allowances = self._allot() if workers or scheduler.shares_memory else []
        reads = zip(self._partition.tasks, allowances, strict=False)
        loads = [Task((name, number), BlockState, *read) for number, read in enumerate(reads)]
        if loads and not workers:
            self._kept = [DataNode(None, loaded) for loaded in scheduler.run(loads, graph)]
        elif loads and graph:  # Blocks belong where their chunks are.
            self._kept = scheduler.submit(loads, graph)
        else:  # Deal them out, so that each worker stays within its own limit.
            self._kept = [None] * len(loads)
            for turn, worker in enumerate(workers[: len(loads)]):
                hand = slice(turn, None, len(workers))
                self._kept[hand] = scheduler.submit(loads[hand], {}, workers=[worker], allow_other_workers=True)
        self._keepers = workers

    def _streamed(self, first: int = 0) -> list[Task]:
        return [Task(None, BlockState, read) for read in self._partition.tasks[first:]]

    def _map_reduce(self, work: Work) -> Any:
        return despite_deaths(functools.partial(self._attempt_pass, work))

    def _attempt_pass(self, work: Work) -> Any:
        # Left alone, the blocks of a lost worker would crowd the others, and a new worker would get none.
        workers = self._scheduler.workers()
        if workers != self._keepers or any(future.status == "error" for future in _futures(self._kept)):
            self._keep(workers)
        streamed = self._streamed(len(self._kept))
        kept = [TaskRef(future.key) for future in self._kept] if self._scheduler.client else self._kept
        graph, level = _fan_out(work.step.__name__, apply, work, kept + streamed)
        while len(level) > 1:
            graph |= _by_key(level)
            name, groups = (_fresh("add"), (level[low : low + _FAN_IN] for low in range(0, len(level), _FAN_IN)))
            level = [Task((name, n), add_up, *(task.ref() for task in group)) for n, group in enumerate(groups)]
        return self._scheduler.run(level, self._partition.graph | graph if streamed else graph)[0]

    def map(self, step: Step, shared: Any, output: Output) -> Any:
        # The array outlives this object and its cluster, so it reads the blocks afresh and owns its centers.
        graph, tasks = _fan_out(
            step.__name__, lay_out, copy.deepcopy(Work(step, shared, self.transform)), self._streamed(), output
        )
        keys = [task.key for task in tasks]
        return self._partition.lazy_map(graph | _by_key(tasks), keys, output.dtype, output.trailing)

    def parallel(self, function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any]) -> list[Any]:
        if len(items) == 1:  # Sending the shared value away would gain nothing.
            return [function(shared, items[0])]
        nodes = [DataNode(None, item) for item in items]

        def attempt() -> list[Any]:
            graph, tasks = _fan_out(function.__name__, function, shared, nodes)
            return self._scheduler.run(tasks, graph)

        return despite_deaths(attempt)


def _futures(items: Sequence[Any]) -> list[Future]:
    return [item for item in items if isinstance(item, Future)]


def _release(items: Sequence[Any]) -> None:
    """At once, because a traceback may hold on to the futures for as long as the session lasts."""
    for future in _futures(items):
        future.release()


def _yielding_thread() -> contextlib.AbstractContextManager[Any]:
    """Inside a worker's task, let the tasks that it waits for have its thread."""
    try:
        get_worker()
    except ValueError:
        return contextlib.nullcontext()
    return worker_client()


def _fan_out(label: str, function: Any, shared: Any, items: Sequence[Any], *extra: Any) -> tuple[Graph, list[Task]]:
    """One node that holds `shared`, and a task for each item."""
    node, name = DataNode(_fresh("shared"), shared), _fresh(label)
    tasks = [Task((name, n), function, node.ref(), item, *extra) for n, item in enumerate(items)]
    return {node.key: node}, tasks


def _by_key(tasks: Sequence[Task]) -> Graph:
    return {task.key: task for task in tasks}


def _fresh(label: str) -> str:
    """A key of its own for every graph, so that no result of an earlier one is ever served."""
    return f"{label.strip('_').replace('_', '-')}-{uuid.uuid4().hex}"
