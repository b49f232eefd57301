"""Workers that die and join. `make faults` has the long trials."""

import dask.array as da
import numpy as np
import pytest

from dkmeans import KMeans
from dkmeans.storage import LabelMap, Target, write_labels
from tests.faults.cluster import FIT, Cluster, assert_same_fit, held_bytes, noise, wait_until


def test_a_job_outlives_more_deaths_than_dask_allows_a_task(tmp_path):
    store, output = tmp_path / "rows.zarr", tmp_path / "labels.npy"
    expected = KMeans(**FIT, random_state=0).fit(noise(store))
    with Cluster(tmp_path, DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES="0") as cluster:
        cluster.add_workers(4)
        with cluster.client(4):
            cluster.set_trap("draw")

            def strike(report):
                if report.iteration == 2:
                    cluster.set_trap("assign")

            model = KMeans(**FIT, random_state=0, callback=strike).fit(store)
            cluster.set_trap("label")
            write_labels(LabelMap(model.labels_), Target(output))
        assert not cluster.traps_left()
    assert_same_fit(model, expected)
    np.testing.assert_array_equal(np.load(output), expected.labels_)


def test_a_worker_of_another_version_that_joins_later_is_named(tmp_path):
    rows = noise(tmp_path / "rows.zarr")
    with Cluster(tmp_path) as cluster:
        cluster.add_workers(1)

        def add_a_stranger(_report):
            cluster.add_workers(1, ["--no-nanny", "--preload", "import dkmeans; dkmeans.__version__ = '0.0'"])
            client.wait_for_workers(2)

        with cluster.client(1) as client, pytest.raises(RuntimeError, match=r"has dkmeans 0\.0;"):
            KMeans(**FIT, init=rows[:5], callback=add_a_stranger).fit(tmp_path / "rows.zarr")


def test_kept_blocks_follow_the_workers(tmp_path):
    store, held = tmp_path / "rows.zarr", {}
    rows = noise(store)
    with Cluster(tmp_path) as cluster:
        cluster.add_workers(1)

        def change_workers(report):
            held[report.iteration] = sorted(held_bytes(client).values())
            if report.iteration == 2:
                cluster.add_workers(1)
                client.wait_for_workers(2)
            if report.iteration == 5:
                cluster.workers[0].kill()
                wait_until(lambda: len(client.nthreads()) == 1)

        with cluster.client(1) as client:
            KMeans(**FIT | {"memory_limit": "10MB"}, init=rows[:5], callback=change_workers).fit(store)
    (alone,) = held[2]
    assert 0 < alone < 0.6 * rows.nbytes
    assert min(held[5]) >= 0.9 * alone  # Dask may also hold a copy for a moment, to balance the work.
    assert held[7] == pytest.approx([alone], rel=0.1)


def test_a_worker_that_joins_reads_only_the_blocks_that_it_takes(tmp_path):
    rows, log = noise(tmp_path / "rows.zarr"), tmp_path / "reads"

    def noted(chunk):
        with log.open("a") as file:
            print(len(chunk), file=file)
        return chunk

    source = da.from_zarr(tmp_path / "rows.zarr").map_blocks(noted, meta=rows[:0])
    with Cluster(tmp_path) as cluster:
        cluster.add_workers(1)

        def add_a_worker(report):
            if report.iteration == 2:
                cluster.add_workers(1)
                client.wait_for_workers(2)

        with cluster.client(1) as client:
            options = FIT | {"memory_limit": "40MB", "init": rows[:5]}
            model = KMeans(**options, callback=add_a_worker).fit(source)
    assert_same_fit(model, KMeans(**options).fit(rows))
    assert len(rows) < np.loadtxt(log).sum() <= 1.5 * len(rows)
