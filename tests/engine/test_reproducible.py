"""One seed gives one result, however the work is cut and wherever it runs."""

import functools

import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dkmeans import KMeans, open_data
from tests.reference import blobs

pytestmark = pytest.mark.usefixtures("small_blocks")

X = blobs(12_000, 3, 9, spread=3).astype("f4")
WEIGHTS = np.random.default_rng(0).random(len(X))
OPTIONS = [
    {},
    {"init": "random", "n_init": 2, "max_iter": 6},
    {"metric": "cosine", "standardize": True},
    {"metric": "manhattan", "max_iter": 2},
]


@functools.cache
def expected(variant, weighted):
    return KMeans(4, random_state=7, **OPTIONS[variant]).fit(X, sample_weight=WEIGHTS if weighted else None)


def assert_same(model, other):
    np.testing.assert_array_equal(np.ravel(model.labels_), other.labels_)
    np.testing.assert_allclose(model.cluster_centers_, other.cluster_centers_, rtol=1e-9)
    np.testing.assert_allclose(model.inertia_history_, other.inertia_history_, rtol=1e-9)


@settings(
    max_examples=25,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    variant=st.integers(0, len(OPTIONS) - 1),
    weighted=st.booleans(),
    cuts=st.lists(st.integers(0, len(X)), max_size=6),
    columns=st.integers(1, 3),
    memory_limit=st.sampled_from(["auto", 0, "300kB"]),
    scheduler=st.sampled_from(["threads", "sync", "cluster"]),
)
def test_any_chunking_scheduler_and_limit(client, variant, weighted, cuts, columns, memory_limit, scheduler):
    source = da.from_array(X, chunks=(tuple(np.diff([0, *sorted(cuts), len(X)])), columns))
    weights = da.from_array(WEIGHTS, chunks=5000) if weighted else None
    model = KMeans(4, random_state=7, memory_limit=memory_limit, **OPTIONS[variant])
    with dask.config.set(scheduler=client if scheduler == "cluster" else scheduler):
        assert_same(model.fit(source, sample_weight=weights), expected(variant, weighted))


def test_a_tiled_cube_gives_the_result_of_its_flat_rows():
    cube = da.from_array(X.T.reshape(3, 100, 120), chunks=(1, 30, 25))
    assert_same(KMeans(4, random_state=7).fit(open_data(cube, features=0)), expected(0, False))


@pytest.mark.parametrize("threads", [1, 5])
def test_any_number_of_threads(threads):
    with dask.config.set(num_workers=threads):
        assert_same(KMeans(4, random_state=7).fit(X), expected(0, False))
