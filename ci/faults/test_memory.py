"""Memory under a store that is too large, and over many jobs."""

import os

import numpy as np
import psutil
import pytest
import zarr

from dkmeans import KMeans
from tests.faults.cluster import FIT, Cluster, held_bytes, noise, task_count, wait_until

WORKERS, WORKER_BYTES = 2, 10**9


def repeated_chunk(path, nbytes):
    """A store of at least `nbytes` whose chunks are hard links to one, and that chunk."""
    rng = np.random.default_rng(0)
    chunk = (rng.normal(size=(250_000, 16)) + 20 * rng.integers(4, size=(250_000, 1))).astype(np.float32)
    count = -(-nbytes // chunk.nbytes)
    shape = count * len(chunk), chunk.shape[1]
    store = zarr.create_array(path, shape=shape, chunks=chunk.shape, dtype=chunk.dtype, compressors=None)
    store[: len(chunk)] = chunk
    for number in range(1, count):
        (path / f"c/{number}").mkdir()
        os.link(path / "c/0/0", path / f"c/{number}/0")
    return chunk, count


def test_store_of_ten_times_the_memory(tmp_path):
    chunk, count = repeated_chunk(tmp_path / "rows.zarr", 10 * WORKERS * WORKER_BYTES)
    with Cluster(tmp_path) as cluster:
        cluster.add_workers(WORKERS, ["--memory-limit", WORKER_BYTES])
        with cluster.client(WORKERS) as client:
            pids = client.run(os.getpid)
            model = KMeans(4, random_state=0).fit(tmp_path / "rows.zarr")
            assert client.run(os.getpid) == pids
            peaks = client.run(lambda dask_worker: max(dask_worker.monitor.quantities["memory"]))
    print(f"{model.n_passes_} passes; the workers' peaks in MB: {[peak // 10**6 for peak in peaks.values()]}")
    expected = KMeans(4, init=model.cluster_centers_).fit(chunk)
    np.testing.assert_array_equal(model.cluster_sizes_, expected.cluster_sizes_ * count)
    assert model.inertia_ == pytest.approx(expected.inertia_ * count)
    assert max(peaks.values()) < 0.7 * WORKER_BYTES  # where Dask begins to spill


def test_kept_blocks_stay_within_the_limit(tmp_path):
    """Though one worker lags, so that the other would like to take over its blocks."""
    chunk, _ = repeated_chunk(tmp_path / "rows.zarr", 8 * 10**8)
    held, limit = [], 3 * 10**8
    with Cluster(tmp_path) as cluster:
        cluster.add_workers(WORKERS)

        def measure(_report):
            held.extend(held_bytes(client).values())
            cluster.set_trap("assign", "sleep 0.5")

        with cluster.client(WORKERS) as client:
            model = KMeans(9, init=chunk[:9], tol=0, max_iter=12, memory_limit=limit, callback=measure)
            model.fit(tmp_path / "rows.zarr")
            moved = client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total)
    print(f"MB held: {[nbytes // 10**6 for nbytes in held]}; moved: {sum(moved.values()) // 10**6}")
    assert max(held) <= limit


def test_fifty_fits(tmp_path):
    noise(tmp_path / "rows.zarr")
    with Cluster(tmp_path) as cluster:
        cluster.add_workers(WORKERS)
        processes = [psutil.Process(process.pid) for process in (cluster.scheduler, *cluster.workers)]
        with cluster.client(WORKERS) as client:
            megabytes = []
            for seed in range(50):
                model = KMeans(**FIT | {"max_iter": 2}, init="random", n_init=2, random_state=seed)
                model.fit(tmp_path / "rows.zarr").labels_.compute()
                wait_until(lambda: not task_count(client) and not any(held_bytes(client).values()), seconds=10)
                megabytes.append([process.memory_info().rss / 1e6 for process in processes])
    tens = np.median(np.reshape(megabytes, (5, 10, -1)), axis=1)
    print(f"MB of the scheduler and each worker, by tens of fits:\n{tens.round()}")
    # Dask's own logs fill up meanwhile. A block left behind by each fit would make 60 MB.
    assert (tens[-1] - tens[1]).max() < 25
