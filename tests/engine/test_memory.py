import tracemalloc

import dask.array as da
import numpy as np
import pytest
import zarr

from dkmeans import KMeans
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
