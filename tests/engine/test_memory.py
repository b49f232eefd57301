import tracemalloc

import dask.array as da
import numpy as np
import pytest
import zarr
from sklearn import clone

from dkmeans import KMeans
from dkmeans.engine import plan
from dkmeans.engine.machine import Machine, Worker
from dkmeans.engine.scheduler import Scheduler
from tests.reference import blobs


def peak_bytes(function):
    function()  # Compiling allocates too.
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_many_clusters_need_no_matrix_of_rows_by_clusters():
    X = blobs(20_000, 2, 10)
    assert peak_bytes(lambda: KMeans(6000, max_iter=2, random_state=0).fit(X)) < 20_000 * 6000


@pytest.mark.parametrize("options", [{}, {"standardize": True}])
def test_narrow_rows_are_never_widened(options):
    X = np.random.default_rng(0).integers(256, size=(50_000, 200), dtype=np.uint8)
    assert peak_bytes(lambda: KMeans(4, init=X[:4], max_iter=2, **options).fit(X)) < X.nbytes / 4


def test_a_store_far_past_the_limit_stays_within_it(tmp_path):
    store = zarr.create_array(tmp_path, shape=(4_000_000, 16), chunks=(20_000, 16), dtype="f4", compressors=None)
    store[:2] = [[1], [2]]
    model = KMeans(2, init=store[:2], max_iter=2, memory_limit="64MB")
    assert peak_bytes(lambda: model.fit(tmp_path)) < 64e6 < store.nbytes / 3


@pytest.mark.parametrize(("memory_limit", "least", "most"), [("1GB", 1, 1), ("40MB", 1.1, 3.9), (0, 4, 4)])
def test_what_fits_is_read_once_and_the_rest_every_pass(memory_limit, least, most):
    X, reads = blobs(600_000, 8, 20, spread=5), []

    def counted(chunk):
        reads.append(len(chunk))
        return chunk

    source = da.from_array(X, chunks=(10_000, 8)).map_blocks(counted, meta=X[:0])
    assert KMeans(4, init=X[:4], max_iter=3, memory_limit=memory_limit).fit(source).n_passes_ == 4
    assert least <= sum(reads) / len(X) <= most


@pytest.mark.parametrize(
    "options", [{}, {"standardize": True}, {"metric": "cosine"}, {"metric": "manhattan", "max_iter": 1}]
)
def test_large_centers_take_a_few_copies_under_any_limit(tmp_path, options):
    k, d, rng = 250, 4096, np.random.default_rng(0)
    store = zarr.create_array(tmp_path, data=rng.random((750, d), "f4"), chunks=(50, d), compressors=None)
    model = KMeans(k, init="random", n_init=1, max_iter=2, memory_limit="32MB", random_state=0).set_params(**options)
    assert peak_bytes(lambda: clone(model).fit(store).score(store)) < 32e6 + 6 * 8 * k * d


def test_a_job_that_cannot_fit_is_refused_with_its_figure_before_any_read(client, monkeypatch):
    def unreadable(chunk):
        raise AssertionError("read")

    rows = da.zeros((100_000, 4096), dtype="f4", chunks=(1000, -1)).map_blocks(unreadable, meta=np.empty((0, 0), "f4"))
    small = {address: Worker(1, 1e9) for address in client.nthreads()}
    monkeypatch.setattr(Scheduler, "workers", lambda _self: small)
    with pytest.raises(ValueError, match=r"needs 1\.\d+ GiB of memory in each worker, which has 0\.93 GiB"):
        KMeans(6000).fit(rows)


@pytest.mark.parametrize("k", [8, 2000, 20_000])
def test_the_plan_never_spends_more_under_a_lower_limit(k):
    job, spent = plan.Job(10**7, 384, k, 768, kept_bytes=768), []
    for limit in [0, *np.geomspace(1e7, 1e10, 40)]:
        machine = Machine(limit, 16)
        planned = plan.make_plan([20_000] * 500, job, machine)
        spent.append(planned.threads * (job.in_flight(20_000) + job.center_bytes) + planned.kept * 20_000 * 776)
        assert spent[-1] <= max(limit + 2 * job.center_bytes, 128 << 20)
    assert spent == sorted(spent)
