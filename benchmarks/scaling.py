"""What the engine costs with many workers, and what it holds with many centers."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from unittest import mock

import numpy as np
import psutil
import zarr
from distributed import Client, LocalCluster

from benchmarks import datasets
from benchmarks.harness import Row, Setting
from dkmeans import KMeans
from dkmeans.engine.cluster import local_cluster

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
WORKERS = """
import asyncio, sys, dask, distributed

async def serve():
    options = {"nthreads": 1, "memory_limit": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    await asyncio.gather(*(distributed.Worker(sys.argv[1], **options) for _ in range(int(sys.argv[2]))))
    await asyncio.Event().wait()

with dask.config.set({"distributed.worker.profile.enabled": False}):
    asyncio.run(serve())
"""


def _of_each_iteration(path: str, start: np.ndarray, iterations: int, reading: Callable[[], float]) -> np.ndarray:
    """By how much `reading()` grows in each iteration after the first."""
    marks = []
    KMeans(len(start), init=start, max_iter=iterations, tol=0, callback=lambda _: marks.append(reading())).fit(path)
    return np.diff(marks, axis=0)


def many_workers(setting: Setting) -> Iterator[Row]:
    """The CPU time of an iteration in the client and the scheduler. The workers share another process."""
    for workers, blocks in (100, 800), (100, 8000), (10, 800):
        workers, blocks = (max(int(count * setting.scale), 2) for count in (workers, blocks))
        rows = datasets.blobs(blocks * 200, 16, 32)
        path = datasets.to_zarr(setting.scratch / f"{workers}-{blocks}", rows, 200)
        with (
            LocalCluster(n_workers=0, **LOOPBACK) as cluster,
            Client(cluster) as client,
            subprocess.Popen([sys.executable, "-c", WORKERS, cluster.scheduler_address, str(workers)]) as process,
            mock.patch("dkmeans.engine.plan.block_rows", return_value=200),
            mock.patch("dkmeans.engine.opening._INLINE_BYTES", 0),
        ):
            try:
                client.wait_for_workers(workers, timeout=120)
                seconds = np.median(_of_each_iteration(path, rows[:32], 12, time.process_time))
            finally:
                process.kill()
        yield {"workers": workers, "blocks": blocks, "client and scheduler, CPU s an iteration": seconds}


def traffic(setting: Setting) -> Iterator[Row]:
    """The bytes that an iteration moves between two workers, the scheduler and the client."""
    k, d = max(int(2500 * setting.scale), 20), 4000
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(12 * k, 3)) @ rng.normal(size=(3, d))).astype("f2")
    path = datasets.to_zarr(setting.scratch / "wide.zarr", rows, k // 2)
    with local_cluster(2) as cluster, Client(cluster):
        moved = _of_each_iteration(path, rows[:k], 16, lambda: psutil.net_io_counters(pernic=True)["lo"].bytes_sent)
    megabytes = {"MB of the centers": 8 * k * d / 1e6, "MB moved, early": moved[0] / 1e6, "late": moved[-1] / 1e6}
    yield {"case": f"k={k:,}, d={d:,}", **megabytes}


def bounded(setting: Setting) -> Iterator[Row]:
    """Peak memory above the imports, in a default fit of two iterations, `score`, and ten rows of `transform`."""
    for n, d, k, dtype in (200_000, 384, 20_000, "f2"), (60_000, 4096, 2000, "f4"):
        n, k = setting.rows(n), max(int(k * setting.scale), 64)
        path = datasets.to_zarr(setting.scratch / f"{d}.zarr", datasets.blobs(n, d, 50).astype(dtype), 2_000_000 // d)
        for limit, workers in ("256MB", 0), ("64MB", 0), ("64MB", 4), ("auto", 2):
            case = f"{n:,} x {d:,}, k={k:,}, {f'{workers} workers of 1 GB' if workers else 'threads'}"
            if setting.wants(f"{case}, {limit}"):
                command = sys.executable, "-m", "benchmarks.scaling", path, k, limit, workers
                figures = json.loads(subprocess.check_output(list(map(str, command))))
                yield {"case": case, "limit": limit, "six copies, MB": round(48 * k * d / 1e6), **figures}


def _peak_megabytes() -> float:
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e6


def _warm_up(path: str) -> float:
    """Import and load all that a fit needs, and measure the peak from here on."""
    rows = zarr.open_array(path, mode="r")[:1500]
    for init in "k-means||", rows[:512]:
        KMeans(512, init=init, max_iter=2).fit(rows).transform(rows[:10])
    with open("/proc/self/clear_refs", "w") as peak:
        peak.write("5")
    return _peak_megabytes()


def _use(path: str, k: int, limit: str) -> None:
    model = KMeans(k, max_iter=2, memory_limit=limit, random_state=0).fit(path)
    model.score(path)
    model.transform(path)[:10].compute()


def _measure(path: str, k: int, limit: str, workers: int) -> Row:
    if not workers:
        bare = _warm_up(path)
        _use(path, k, limit)
        return {"peak, MB": round(_peak_megabytes() - bare)}
    options = {"n_workers": workers, "threads_per_worker": 1, "memory_limit": "1GB"}
    with LocalCluster(**options, **LOOPBACK) as cluster, Client(cluster) as client:
        bare = client.run(_warm_up, path)
        _use(path, k, limit)
        peaks = client.run(_peak_megabytes)
    return {"peak, MB": round(max(peaks[worker] - bare[worker] for worker in bare))}  # A restarted worker fails this.


if __name__ == "__main__":
    print(json.dumps(_measure(sys.argv[1], int(sys.argv[2]), sys.argv[3], int(sys.argv[4]))))
