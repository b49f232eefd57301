import itertools
import pickle

import dask.array as da
import numpy as np
import pytest
import zarr
from scipy.spatial.distance import cdist
from sklearn import metrics as reference
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

from dkmeans import KMeans, elbow, open_data

METHODS = ["restart", "merge"]


def blobs(n=400, centers=4):
    return make_blobs(n, 3, centers=centers, random_state=1)[0]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("metric", "distance"),
    [("euclidean", "sqeuclidean"), ("manhattan", "cityblock"), ("chebyshev",) * 2, ("cosine",) * 2],
)
def test_every_figure_belongs_to_the_model_of_its_k(method, metric, distance):
    X = blobs()
    sweep = elbow(X, [6, 2, 1, 4, 2], method=method, metric=metric, random_state=0)
    assert (sweep.k.tolist(), sweep.method, sweep.metric) == ([1, 2, 4, 6], method, metric)
    assert np.isnan([sweep.calinski_harabasz[0], sweep.davies_bouldin[0], sweep.silhouette[0]]).all()
    points = X / np.linalg.norm(X, axis=1, keepdims=True) if metric == "cosine" else X
    for n, k in enumerate(sweep.k):
        model = sweep.model(k)
        distances, labels = cdist(X, model.cluster_centers_, distance), model.labels_
        assert isinstance(model, KMeans)
        assert (model.n_clusters, model.n_passes_) == (k, sweep.n_passes)
        np.testing.assert_array_equal(labels, distances.argmin(axis=1))
        assert sweep.sse[n] == model.inertia_ == pytest.approx(distances.min(axis=1).sum())
        if k > 1:
            expected = (
                reference.calinski_harabasz_score(points, labels),
                reference.davies_bouldin_score(points, labels),
                reference.silhouette_score(X, labels, metric=metric),
            )
            found = sweep.calinski_harabasz[n], sweep.davies_bouldin[n], sweep.silhouette[n]
            assert found == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("params", [{}, {"init": "random", "n_init": 1, "max_iter": 1}])
def test_the_sse_never_rises_even_after_poor_fits(method, params):
    X = np.random.default_rng(0).random((200, 2))
    sweep = elbow(X, range(2, 16), method=method, random_state=0, **params)
    measured = [-sweep.model(k).score(X) for k in sweep.k]
    assert (np.diff(measured) < 0).all()
    np.testing.assert_allclose(sweep.sse, measured)


def test_more_runs_of_each_k_keep_the_best():
    X = blobs(centers=12)
    one, many = (elbow(X, [12], init="random", n_init=n, random_state=0).sse[0] for n in (1, 30))
    assert many < 0.9 * one


def test_a_tolerance_of_zero_runs_until_the_centers_are_the_means():
    X = np.random.default_rng(0).normal(size=(3000, 4))
    model = elbow(X, [3, 5], tol=0, random_state=0).model(5)
    np.testing.assert_allclose(model.cluster_centers_, [X[model.labels_ == j].mean(axis=0) for j in range(5)])


def test_weights_count_as_repeats_and_zero_as_absence():
    X, weights = blobs(), np.random.default_rng(0).integers(4, size=400)
    X[weights == 0] += 50
    weighted = elbow(X, [2, 4], sample_weight=weights, random_state=0)
    repeated = elbow(X.repeat(weights, axis=0), [2, 4], random_state=0)
    np.testing.assert_allclose(weighted.sse, repeated.sse)
    np.testing.assert_allclose(weighted.davies_bouldin, repeated.davies_bouldin)
    np.testing.assert_allclose(weighted.silhouette, repeated.silhouette, atol=0.01)
    assert weighted.best_k == 4


def test_standardized_figures_are_those_of_standardized_data():
    X = blobs() * [1, 100, 1e4]
    inside = elbow(X, [2, 4], standardize=True, random_state=0)
    outside = elbow((X - X.mean(axis=0)) / X.std(axis=0), [2, 4], random_state=0)
    for name in ("sse", "calinski_harabasz", "davies_bouldin", "silhouette"):
        np.testing.assert_allclose(getattr(inside, name), getattr(outside, name))


def test_a_long_sweep_reads_uncached_data_at_most_fifteen_times():
    # Past the true k, centers have room to creep.
    X = make_blobs(150_000, 16, centers=8, cluster_std=6, random_state=0)[0].astype(np.float32)
    reads = []

    def read(chunk):
        reads.append(len(chunk))
        return chunk

    lazy = da.from_array(X, chunks=(50_000, 16)).map_blocks(read, meta=X[:0])
    sweep = elbow(lazy, range(2, 21), memory_limit=0, random_state=0)
    assert sum(reads) == sweep.n_passes * len(X) <= 15 * len(X)
    assert sweep.elbow_k == sweep.best_k == 8


@pytest.mark.parametrize("method", METHODS)
def test_a_cluster_gives_the_sweep_of_one_process(client, tmp_path, method):
    X = blobs(360_000)
    zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(50_000, 3))
    there, here = (elbow(data, [2, 4], method=method, random_state=0) for data in (tmp_path / "x.zarr", X))
    for name in ("sse", "calinski_harabasz", "davies_bouldin", "silhouette", "best_k"):
        np.testing.assert_allclose(getattr(there, name), getattr(here, name), rtol=1e-9)
    np.testing.assert_array_equal(there.model(4).labels_.compute(), here.model(4).labels_)


def test_a_raster_keeps_its_shape_and_its_nodata():
    X = blobs()
    X[:9] = -9999
    sweep = elbow(open_data(X.T.reshape(3, 20, 20), features=0, nodata=-9999), [4], random_state=0)
    labels = sweep.model(4).labels_
    assert (labels.shape, (labels == -1).sum()) == ((20, 20), 9)
    assert sweep.silhouette[0] == pytest.approx(reference.silhouette_score(X[9:], labels.ravel()[9:]))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("distinct", "best"), [(3, 3), (1, None)])
def test_repeated_rows_warn_once_and_end_at_no_error(method, distinct, best):
    X = np.array([[0.1], [0.7], [5.3]])[:distinct].repeat(70, axis=0)
    with pytest.warns(ConvergenceWarning) as caught:
        sweep = elbow(X, range(1, 7), method=method, random_state=0)
    assert len(caught) == 1
    assert sweep.sse[distinct - 1 :] == pytest.approx(0)
    assert sweep.elbow_k == sweep.best_k == best


def test_k_may_reach_the_number_of_rows():
    sweep = elbow([[0.0], [1.0], [10.0], [11.0]], range(1, 5), random_state=0)
    assert sweep.sse == pytest.approx([101, 1, 0.5, 0])


def test_a_pickled_sweep_holds_models_and_no_rows():
    X = blobs(20_000)
    sweep = elbow(X, [3, 4], random_state=0)
    labels = sweep.model(4).labels_
    stored = pickle.dumps(sweep)
    assert len(stored) < len(X)
    np.testing.assert_array_equal(pickle.loads(stored).model(4).predict(X), labels)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"k": 5}, "such as range"),
        ({"k": []}, "empty"),
        ({"k": [0, 1]}, "at least 1; got 0"),
        ({"k": [2.5]}, "whole number"),
        ({"k": range(2, 10**15)}, "at most 1,000"),
        ({"k": itertools.count(1)}, "at most 1,000"),
        ({"k": [2, 401]}, "n_samples=400 should be >= n_clusters=401"),
        ({"method": "split"}, "'restart' or 'merge'"),
        ({"n_clusters": 3}, "no n_clusters"),
        ({"checkpoint": "state.zarr"}, "no checkpoint"),
        ({"callback": print}, "no callback"),
        ({"init": np.zeros((2, 3))}, "no array for init"),
        ({"metric": "hamming"}, "metric must be"),
    ],
)
def test_what_a_sweep_cannot_do_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        elbow(blobs(), **arguments)
