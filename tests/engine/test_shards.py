"""What a pass costs a cluster, and where its blocks go."""

import time
from collections import Counter

import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import get_task_stream
from hypothesis import given
from hypothesis import strategies as st

from dkmeans import KMeans, open_data
from dkmeans.engine import Output, Transform, open_rows, scheduler
from dkmeans.engine.keeping import place_blocks
from tests.faults.cluster import assert_same_fit
from tests.reference import blobs

X = blobs(4000, 3, 8, spread=3)


@pytest.fixture
def store(tmp_path, monkeypatch):
    """In forty blocks."""
    monkeypatch.setattr("dkmeans.engine.opening._INLINE_BYTES", 0)
    monkeypatch.setattr("dkmeans.engine.plan.block_rows", lambda *_, **__: 100)
    return zarr.create_array(tmp_path, data=X, chunks=(100, 3))


def count_rows(block, _shared):
    return block.kernel.size


def first_feature(block, _shared):
    return block.block.values[:, 0].copy()


def sum_all(arrays, _shared):
    return sum(array.sum() for array in arrays)


def two_outputs(block, _shared):
    return {"first": block.block.values[:, 0], "rest": block.block.values[:, 1:]}


@pytest.mark.parametrize("wrap", [lambda store: store, da.from_zarr], ids=["store", "graph"])
def test_a_pass_over_kept_blocks_is_a_task_for_each_thread(client, store, wrap):
    with open_rows(open_data(wrap(store)), 4, transform=Transform()) as rows:
        rows.map_reduce(count_rows, None)
        with get_task_stream(client) as stream:
            assert rows.map_reduce(count_rows, None) == len(X)
    assert Counter(task["worker"] for task in stream.data) == client.nthreads()


@pytest.mark.parametrize("memory_limit", ["auto", 0])
@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_derived_blocks_cost_one_read_if_they_fit(request, store, where, memory_limit):
    if where == "cluster":
        request.getfixturevalue("client")
    with open_rows(open_data(store), 4, transform=Transform(), memory_limit=memory_limit) as rows:
        with rows.derive(first_feature, None, 8) as derived:
            assert [derived.reduce_shards(sum_all, None) for _ in range(3)] == pytest.approx([X[:, 0].sum()] * 3)
        assert rows.passes == (1 if memory_limit else 3)
        assert rows.map_reduce(count_rows, None) == len(X)


@pytest.mark.parametrize("lazy", [False, True])
def test_one_step_gives_several_outputs(store, lazy):
    outputs = {"first": Output("f8", np.nan), "rest": Output("f8", np.nan, (2,))}
    with open_rows(open_data(store if lazy else X), 1, transform=Transform(), passes=False) as rows:
        results = rows.map_outputs(two_outputs, None, outputs)
    np.testing.assert_array_equal(np.c_[np.asarray(results["first"]), np.asarray(results["rest"])], X)


@given(st.integers(1, 60), st.integers(0, 30), st.integers(1, 6), st.integers(1, 3))
def test_a_worker_that_joins_takes_only_its_share(n_blocks, most, n_old, n_new):
    before = place_blocks(range(n_blocks), most, {f"old {n}": [] for n in range(n_old)})
    after = place_blocks(range(n_blocks), most, before | {f"new {n}": [] for n in range(n_new)})
    dealt, sizes = [number for hand in after.values() for number in hand], [len(hand) for hand in after.values()]
    assert len(set(dealt)) == len(dealt) == min(n_blocks, most * len(after))
    assert max(sizes) <= min(most, min(sizes) + 1)
    assert all(set(after[worker]) <= set(hand) for worker, hand in before.items())


def set_paused(paused, dask_worker):
    from distributed.core import Status

    dask_worker.memory_manager.memory_pause_fraction = False if paused else 0.8  # Or it would resume at once.
    dask_worker.status = Status.paused if paused else Status.running


def test_where_memory_is_tight_each_thread_gets_one_task_for_its_streamed_blocks(client, store):
    with (
        open_rows(open_data(store), 10**6, transform=Transform(), memory_limit=0) as rows,
        get_task_stream(client) as stream,
    ):
        assert rows.map_reduce(count_rows, None) == len(X)
    assert Counter(task["worker"] for task in stream.data if "count" in str(task["key"])) == client.nthreads()


@pytest.mark.parametrize("everyone", [False, True])
def test_a_job_never_hangs_on_paused_workers(client, store, monkeypatch, everyone):
    monkeypatch.setattr(scheduler, "_PAUSED_SECONDS_TO_LEAVE", 0)
    monkeypatch.setattr(scheduler, "_PAUSED_SECONDS_TO_FAIL", 1)

    def pause(report):
        if report.iteration == 1:
            client.run(set_paused, True, workers=sorted(client.nthreads())[: None if everyone else 1])
            time.sleep(0.1)

    options = {"n_clusters": 4, "init": X[:4], "max_iter": 4, "tol": 0}
    try:
        if everyone:
            with pytest.raises(RuntimeError, match="Every worker has been paused"):
                KMeans(**options, callback=pause).fit(store)
        else:
            assert_same_fit(KMeans(**options, callback=pause).fit(store), KMeans(**options).fit(X))
    finally:
        client.run(set_paused, False)
