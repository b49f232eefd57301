"""SIGKILL for workers and for the client, and Ctrl-C."""

import os
import shutil
import signal
import time

import numpy as np
import pytest
import zarr

from dkmeans import KMeans, load_model
from dkmeans.cli import main
from dkmeans.estimators.saving import as_record
from dkmeans.storage import LabelMap, Target, write_labels, write_record
from tests.faults.cluster import FIT, Cluster, assert_same_fit, held_bytes, noise, task_count, wait_until

TRIALS = int(os.environ.get("REPEATS", 20))


def disturbed_job(cluster, client, store, output, seed):
    """Of two workers one dies seeding and one iterating; then all are replaced, and one dies labelling."""

    def strike(report):
        if report.iteration == 1:
            cluster.add_workers(1)
            client.wait_for_workers(2)
        if report.iteration == 2 + seed % 3:
            cluster.set_trap("assign")
        if report.iteration == 6:
            cluster.kill_workers()
            cluster.add_workers(2)

    cluster.set_trap("draw")
    model = KMeans(**FIT, random_state=seed, callback=strike).fit(store)
    client.wait_for_workers(2)
    cluster.set_trap("label")
    write_labels(LabelMap(model.labels_), Target(output))
    assert not cluster.traps_left()
    return model


def test_killed_workers(tmp_path):
    store = tmp_path / "rows.zarr"
    rows = noise(store)
    with Cluster(tmp_path) as cluster:
        cluster.add_workers(1)
        with cluster.client(1) as client:
            for seed in range(TRIALS):
                cluster.add_workers(1)
                expected, output = KMeans(**FIT, random_state=seed).fit(rows), tmp_path / f"{seed}.npy"
                client.wait_for_workers(2)
                assert_same_fit(disturbed_job(cluster, client, store, output, seed), expected)
                np.testing.assert_array_equal(np.load(output), expected.labels_)
                print(f"trial {seed + 1}: the same labels")


def test_killed_client(tmp_path):
    store, output, state = (tmp_path / name for name in ("rows.zarr", "out.zarr", "state.zarr"))
    rows, rng = noise(store), np.random.default_rng()
    expected = KMeans(5, tol=0, max_iter=20, random_state=0).fit(rows)
    earlier = KMeans(2, init=rows[:2], max_iter=1).fit(rows)

    def read_output():
        model, labels = load_model(output), zarr.open_array(output / "labels", mode="r")[:]
        meant = expected if model.n_clusters == expected.n_clusters else earlier
        assert_same_fit(model, meant)
        np.testing.assert_array_equal(labels, meant.labels_)
        return "new" if meant is expected else "earlier"

    with Cluster(tmp_path) as cluster:
        cluster.add_workers(2)
        fit = f"fit {store} -k 5 --tol 0 --max-iter 20 --seed 0 -o {output} --overwrite --checkpoint {state}"
        command = [*fit.split(), "--scheduler", cluster.address]

        def start_afresh():
            shutil.rmtree(state, ignore_errors=True)
            write_record(as_record(earlier), Target(output, overwrite=True), LabelMap(earlier.labels_))
            wait_until(lambda: not task_count(client))
            job = cluster.start("dkmeans", *command)
            wait_until(lambda: task_count(client))
            return job

        def drafts():
            return list(tmp_path.glob(".*.partial-*/draft"))

        with cluster.client(2) as client:
            for _ in range(2):  # The first job also warms the workers up.
                job, began, folder = start_afresh(), time.monotonic(), output.stat().st_ino
                while output.stat().st_ino == folder and job.poll() is None:
                    time.sleep(0.02)
                seconds = time.monotonic() - began
                assert job.wait() == 0
            kills = 0
            while kills < TRIALS:
                job = start_afresh()
                if kills % 4 == 3:  # Writing is too brief for chance alone to hit it.
                    name = rng.choice([state.name, output.name])
                    while job.poll() is None and not any(name in draft.parent.name for draft in drafts()):
                        time.sleep(0.001)
                    time.sleep(rng.uniform(0, 0.02))
                else:
                    time.sleep(rng.uniform(0, seconds))
                job.kill()
                kills += job.wait() == -signal.SIGKILL
                runs = zarr.open_group(state, mode="r").attrs["runs"] if state.exists() else [{}]
                print(f"kill {kills}: {read_output()} output, {len(drafts())} drafts, ", end="")
                print(f"checkpoint at iteration {runs[0].get('iterations')}")
                assert main(command) == 0
                assert read_output() == "new"
                assert not drafts()


@pytest.mark.parametrize("task", ["draw", "assign", "label"], ids=["seeding", "iterating", "labelling"])
def test_ctrl_c(tmp_path, task):
    store, state = tmp_path / "rows.zarr", tmp_path / "state.zarr"
    noise(store)
    with Cluster(tmp_path) as cluster:
        cluster.add_workers(1)
        with cluster.client(1) as client:
            fit = f"fit {store} -k 5 --init random -o {tmp_path}/out.zarr --max-iter 3 --checkpoint {state}"
            job = cluster.start("dkmeans", *fit.split(), "--memory-limit=20MB", "--scheduler", cluster.address)
            cluster.set_trap(task, f"kill -INT {job.pid}")
            wait_until(lambda: not cluster.traps_left())
            began = time.monotonic()
            assert job.wait() == 130
            print(f"ended {time.monotonic() - began:.2f} s after Ctrl-C")
            wait_until(lambda: not task_count(client) and not any(held_bytes(client).values()), seconds=10)
    left = {path.name for path in tmp_path.iterdir()} - {"cluster", store.name}
    assert left == (set() if task == "draw" else {state.name})
