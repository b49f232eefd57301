"""A Dask client, as a job uses it: who its workers are, and how to submit to them and wait."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import dask
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from distributed import Client, Future, get_worker, wait, worker_client

from dkmeans.engine.blocks import Annotations, Graph
from dkmeans.engine.cluster import check_workers
from dkmeans.engine.machine import Worker
from dkmeans.retries import despite_deaths

# How often a job that waits looks at its workers.
_POLL_SECONDS = 0.5
# Dask pauses a worker whose memory is full. After so many seconds the job lets go of its blocks there, then
# takes back its tasks, and if every worker stays paused it ends.
_PAUSED_SECONDS_TO_LEAVE, _PAUSED_SECONDS_TO_RESTART, _PAUSED_SECONDS_TO_FAIL = 2, 15, 30
_MAX_RESTARTS = 10
# What Dask takes an annotation to be where a task has none.
_UNANNOTATED = {"workers": (), "allow_other_workers": False, "retries": 0, "priority": 0, "resources": {}}
# Dask's configuration is shared by all threads, so only one may change it at a time.
_CONFIGURING = threading.Lock()


class WorkerLeftError(Exception):
    """A worker that tasks were pinned to has gone, or stays paused."""


class _StalledError(Exception):
    """A paused worker may be sitting on tasks, which Dask does not always hand to another."""


class Scheduler:
    def __init__(self, client: Client) -> None:
        self.client = client
        self._addresses: set[str] = set()
        self._full: set[str] = set()  # workers that were found paused, and keep no more blocks
        self._paused_since: dict[str, float] = {}
        self._stalled: set[str] = set()  # those of the paused workers that tasks were taken back from
        self._workers: dict[str, Worker] = {}

    def workers(self) -> dict[str, Worker]:
        """Who is there now. Each is checked when first seen, as it may have joined in mid-job."""
        if (addresses := set(self.client.nthreads()) - self._full) != self._addresses:
            if new := addresses - self._addresses:
                check_workers(self.client, sorted(new))
            self._addresses = addresses
            self._workers = {
                address: Worker(info["nthreads"], info["memory_limit"] or math.inf)
                for address, info in sorted(self._info().items())
                if address in addresses
            }
        return self._workers

    def _info(self) -> dict[str, dict[str, Any]]:
        return self.client.scheduler_info(n_workers=-1)["workers"]

    def submit(
        self,
        graph: Graph,
        keys: Sequence[Hashable],
        homes: Mapping[Hashable, str] | None = None,
        annotations: Annotations | None = None,
    ) -> list[Future]:
        """Start `keys`. A task with a home runs there and nowhere else, so its blocks never move."""
        annotations = dict(annotations or {})
        if homes:
            annotations["workers"] = {**annotations.get("workers", {}), **{key: [home] for key, home in homes.items()}}
        tasks: Graph | HighLevelGraph = graph
        if annotations:
            lookups = {name: _lookup(values, _UNANNOTATED.get(name)) for name, values in annotations.items()}
            tasks = HighLevelGraph({"dkmeans": MaterializedLayer(graph, annotations=lookups)}, {"dkmeans": set()})
        # Dask advises scattering large values, but scattered centers or samples would die with a worker.
        with _CONFIGURING, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
            return self.client.get(tasks, list(keys), sync=False)

    def run(self, graph: Graph, keys: Sequence[Hashable], annotations: Annotations | None = None) -> list[Any]:
        """The results of tasks that may run anywhere."""
        return self.with_restarts(lambda: self.gather(self.submit(graph, keys, annotations=annotations)))

    def with_restarts[R](self, compute: Callable[[], R]) -> R:
        """Call `compute`, and again if workers die or stall while it runs."""
        for _ in range(_MAX_RESTARTS):
            with contextlib.suppress(_StalledError):
                return despite_deaths(compute)
        raise RuntimeError("Workers keep pausing because their memory is full. Lower memory_limit, or give them more.")

    def gather(self, futures: Sequence[Future], homes: Iterable[str] = ()) -> list[Any]:
        try:
            self.wait(futures, homes)
            return self.client.gather(futures)
        finally:
            release(futures)

    def wait(self, futures: Sequence[Future], homes: Iterable[str] = ()) -> None:
        """Wait until all are done or one has failed. Raises rather than wait for a worker that will not work."""
        homes = set(homes)
        with _yielding_thread():
            while not any(future.status == "error" for future in futures):
                with contextlib.suppress(TimeoutError):
                    wait(futures, _POLL_SECONDS)
                    break
                self._check_on_workers(homes)
        for future in futures:
            if future.status == "error":
                future.result()

    def _check_on_workers(self, homes: set[str]) -> None:
        workers, now = self._info(), time.monotonic()
        paused = [address for address, info in workers.items() if info["status"] == "paused"]
        self._paused_since = {address: self._paused_since.get(address, now) for address in paused}

        def paused_for(seconds: float) -> set[str]:
            return {address for address, since in self._paused_since.items() if now - since > seconds}

        self._full |= paused_for(_PAUSED_SECONDS_TO_LEAVE)
        if homes - workers.keys() or homes & self._full:
            raise WorkerLeftError
        if workers and paused_for(_PAUSED_SECONDS_TO_FAIL) == workers.keys():
            raise RuntimeError(
                f"Every worker has been paused for {_PAUSED_SECONDS_TO_FAIL} s because its memory is full. "
                "Free what else the workers hold, or give them more memory."
            )
        known, self._stalled = self._stalled, paused_for(_PAUSED_SECONDS_TO_RESTART)
        if self._stalled - known:
            raise _StalledError


def release(futures: Iterable[Future]) -> None:
    """At once, because a traceback may hold on to the futures for as long as the session lasts."""
    for future in futures:
        future.release()


def _lookup(values: Mapping[Hashable, object], default: object) -> Callable[[Hashable], object]:
    return lambda key: values.get(key, default)


def _yielding_thread() -> contextlib.AbstractContextManager[object]:
    """Inside a worker's task, let the tasks that it waits for have its thread."""
    try:
        get_worker()
    except ValueError:
        return contextlib.nullcontext()
    return worker_client()
