import tracemalloc

import dask.array as da
import numpy as np
import pytest
import zarr
from sklearn import metrics as reference
from sklearn.datasets import make_blobs

from dkmeans import metrics, open_data

EXACT = ["calinski_harabasz_score", "davies_bouldin_score"]
SCORES = [*EXACT, "silhouette_score"]


def blobs(n=500, d=5):
    return make_blobs(n, d, centers=6, cluster_std=3, random_state=0)


def expected(name, X, labels, **options):
    return pytest.approx(getattr(reference, name)(X.astype(np.float64), labels, **options), rel=1e-9)


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
def test_scores_equal_scikit_learns(name, dtype):
    X, labels = blobs()
    X, labels[0] = (X * 50).astype(dtype), 40  # One cluster is a single row.
    assert getattr(metrics, name)(X, labels) == expected(name, X, labels)


@pytest.mark.parametrize("name", SCORES)
def test_lazy_text_labels_score_the_same(name):
    X, labels = blobs()
    lazy = da.from_array(labels.astype(str), chunks=77)
    assert getattr(metrics, name)(da.from_array(X, chunks=(120, 2)), lazy) == expected(name, X, labels)


@pytest.mark.parametrize("name", SCORES)
def test_rows_labelled_minus_one_are_left_out_whatever_they_hold(name):
    X, labels = blobs()
    X[::7], labels[::7] = np.nan, -1
    assert getattr(metrics, name)(X, labels) == expected(name, X[labels >= 0], labels[labels >= 0])


@pytest.mark.parametrize("name", SCORES)
def test_a_raster_is_scored_without_its_nodata(name):
    X, labels = blobs()
    X[:30] = -9999
    raster = open_data(X.T.reshape(5, 20, 25), features=0, nodata=-9999)
    assert getattr(metrics, name)(raster, labels.reshape(20, 25)) == expected(name, X[30:], labels[30:])


@pytest.mark.parametrize("name", SCORES)
def test_a_large_offset_cancels_nothing(name):
    X, labels = blobs()
    assert getattr(metrics, name)(X + 1e6, labels) == expected(name, X, labels)


@pytest.mark.parametrize("name", SCORES)
def test_clusters_of_equal_rows_score_as_in_scikit_learn(name):
    X, labels = np.repeat([[1.0], [4.0], [9.0]], 4, axis=0), np.repeat([0, 1, 2], 4)
    assert getattr(metrics, name)(X, labels) == expected(name, X, labels)


def test_blocks_with_different_clusters_add_up_on_a_cluster(client, tmp_path):
    X, labels = blobs(300_000)
    order = np.argsort(labels)
    X, labels = X[order], labels[order]
    X[:160_000] = -9999  # Whole blocks are missing.
    store = open_data(zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(20_000, 5)), nodata=-9999)
    lazy = da.from_array(labels, chunks=70_000)
    for name in EXACT:
        assert getattr(metrics, name)(store, lazy) == expected(name, X[160_000:], labels[160_000:])
    options = {"sample_size": 2500, "random_state": 3}
    eager = metrics.silhouette_score(open_data(X, nodata=-9999), labels, **options)
    assert metrics.silhouette_score(store, lazy, **options) == pytest.approx(eager, rel=1e-12)


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "cosine"])
def test_the_silhouette_follows_the_metric(metric):
    X, labels = blobs()
    score = metrics.silhouette_score(X, labels, metric=metric)
    assert score == expected("silhouette_score", X, labels, metric=metric)


def test_a_sampled_silhouette_is_near_the_exact_one_and_follows_the_seed():
    X, labels = blobs(3000)
    whole = metrics.silhouette_score(X, labels, sample_size=None)
    assert whole == expected("silhouette_score", X, labels)
    first, again, other = (
        metrics.silhouette_score(X, labels, sample_size=1000, random_state=seed) for seed in (0, 0, 1)
    )
    assert first == again != other
    assert first == pytest.approx(whole, abs=0.03)


def test_the_silhouette_makes_no_square_matrix():
    X, labels = blobs(23_000, 2)
    metrics.silhouette_score(X[:100], labels[:100])  # The compiler's memory is not the score's.
    tracemalloc.start()
    try:
        metrics.silhouette_score(X, labels, sample_size=None)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < len(X) ** 2  # An eighth of the matrix, with room for a strip on each of many threads.


@pytest.mark.parametrize("name", SCORES)
def test_bad_input_is_refused(name):
    X, labels = blobs(50)
    score = getattr(metrics, name)
    for useless in (np.zeros(50), np.arange(50), np.full(50, -1)):
        with pytest.raises(ValueError, match="at least 2 clusters"):
            score(X, useless)
    with pytest.raises(ValueError, match=r"labels has shape \(49,\)"):
        score(X, labels[1:])
    with pytest.raises(ValueError, match="a label for each row"):
        score(X, None)
    X[4, 1] = np.nan
    with pytest.raises(ValueError, match="NaN at row 4"):
        score(X, labels)


@pytest.mark.parametrize("option", [{"metric": "hamming"}, {"sample_size": 0}, {"sample_size": "all"}])
def test_bad_silhouette_options_are_refused(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        metrics.silhouette_score(*blobs(50), **option)


def test_masked_labels_are_refused_and_not_read_through_the_mask():
    labels = np.ma.masked_equal([0, 0, 1, 1, 9], 9)
    with pytest.raises(ValueError, match="labels have missing values"):
        metrics.calinski_harabasz_score(np.arange(5.0)[:, None], labels)
