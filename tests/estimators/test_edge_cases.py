"""Small inputs of the kinds that break k-means libraries."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from dkmeans import KMeans, open_data

B = np.array([[0.0], [1.0], [10.0], [11.0]])


@pytest.fixture(autouse=True, params=["one block", "many blocks"])
def _blocks(request):
    if request.param == "many blocks":
        request.getfixturevalue("small_blocks")


def fit(X, k=2, sample_weight=None, **options):
    return KMeans(k, **{"random_state": 0, **options}).fit(X, sample_weight=sample_weight)


def assert_two_pairs(model, scale=1, shift=0):
    np.testing.assert_allclose(model.cluster_centers_[:, 0], np.array([0.5, 10.5]) * scale + shift, rtol=1e-12)
    assert model.inertia_ == pytest.approx(scale**2, rel=1e-9)
    assert np.asarray(model.labels_).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("chunks", [(0, 2, 0, 2), 1])
def test_chunks_that_are_empty_or_smaller_than_k(chunks):
    assert_two_pairs(fit(da.from_array(B, chunks=(chunks, 1))))


def test_unknown_lengths_stay_unknown_to_the_caller():
    X = da.from_array(np.vstack([B, [[-1]]]), chunks=2)
    X = X[X[:, 0] >= 0]
    assert_two_pairs(fit(X))
    assert np.isnan(X.shape[0])


def test_split_feature_axis():
    assert fit(da.from_array(np.hstack([B, B]), chunks=(2, 1))).inertia_ == 2


def test_sorted_data_with_one_blob_a_chunk():
    X = np.repeat(np.arange(20.0) * 100, 500)[:, None] + np.random.default_rng(0).normal(size=(10_000, 2))
    assert fit(da.from_array(X, chunks=(500, 2)), 20).cluster_sizes_.tolist() == [500] * 20


def test_large_offset():
    assert_two_pairs(fit((B + 1e6).astype("f4")), shift=1e6)


@pytest.mark.parametrize(("k", "inertia"), [(2, 0.25), (4, 0)])
def test_cancellation(k, inertia):
    assert fit(np.array([[-9999.75], [-10000.25], [9999.75], [10000.25]], "f4"), k).inertia_ == inertia


def test_tiny_scale():
    assert_two_pairs(fit(B * 1e-6, init=B[:2] * 1e-6), scale=1e-6)


def test_float16_sums_do_not_overflow():
    assert fit(np.full((1000, 1), 100, "f2"), 1).cluster_centers_.tolist() == [[100]]


def test_float32_squares_accumulate_in_float64():
    assert fit(np.array([4096, -4096] + [1, -1] * 500, "f4")[:, None], 1).inertia_ == 33_555_432


def test_integers_do_not_wrap():
    assert fit(np.array([[0], [1], [254], [255]], "u1")).cluster_centers_.tolist() == [[0.5], [254.5]]


def test_another_dtype_later():
    assert fit(B).predict(B.astype("f4")).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("init", ["k-means||", "random"])
@pytest.mark.parametrize("values", [[1, 1, 2, 2], [0.1] * 3 + [0.7] * 7])
def test_fewer_distinct_rows_than_clusters(init, values):
    with pytest.warns(ConvergenceWarning, match="Found 2 distinct clusters"):
        model = fit(np.array(values, float)[:, None], 3, init=init)
    assert model.converged_
    assert model.n_iter_ < 4
    assert model.inertia_ == pytest.approx(0, abs=1e-30)
    assert np.isfinite(model.cluster_centers_).all()


def test_an_empty_cluster_moves_to_a_far_row():
    X = np.array([[10.0], [20.0], [30.0]])
    model = fit(X, 3, init=[[40], [0], [10]])
    assert model.cluster_centers_.tolist() == [[30], [20], [10]]
    assert model.labels_.tolist() == model.predict(X).tolist() == [2, 1, 0]


def test_a_row_without_weight_moves_nothing():
    model = fit(np.vstack([B, [[1000]]]), sample_weight=[1, 1, 1, 1, 0])
    assert (sorted(model.cluster_centers_[:, 0]), model.inertia_) == ([0.5, 10.5], 1)


def test_inertia_is_weighted():
    assert fit(B, sample_weight=da.full(4, 2, chunks=3)).inertia_ == 2


@pytest.mark.parametrize("init", ["k-means||", "random"])
def test_every_seed_gives_the_same_numbers(init):
    for seed in range(20):
        assert_two_pairs(fit(B, init=init, random_state=seed))


def test_a_raster_keeps_its_shape_and_the_model_its_nodata():
    raster = np.arange(48, dtype="i2").reshape(3, 4, 4)
    raster[1, 2, 3] = -9999
    model = fit(open_data(raster, features=0, nodata=-9999))
    assert np.argwhere(model.labels_ == -1).tolist() == [[2, 3]]
    assert model.n_missing_ == 1
    np.testing.assert_array_equal(model.predict(raster), model.labels_)


def test_band_first_tiles():
    cube = da.random.default_rng(0).random((4, 100, 100), chunks=(1, 10, 10))
    labels = fit(open_data(cube, features=0), max_iter=1).labels_
    assert labels.compute().shape == (100, 100)
    assert not any("rechunk" in str(key) for key in labels.__dask_graph__())


def test_cosine_ignores_length_and_leaves_out_rows_of_zeros():
    with pytest.warns(UserWarning, match="1 rows are missing or all zero"):
        model = fit([[1, 0], [9e200, 0], [0, 1e-200], [0, 9], [0, 0]], metric="cosine")
    assert model.cluster_centers_.tolist() == [[0, 1], [1, 0]]
    assert model.labels_.tolist() == [1, 1, 0, 0, -1]


@pytest.mark.parametrize("size", [1, 1e17])
def test_a_feature_that_is_constant_but_for_rounding_has_no_say(size):
    X = np.random.default_rng(0).random((300, 4))
    total = size * (X / X.sum(axis=1, keepdims=True)).sum(axis=1)
    plain, padded = (KMeans(3, standardize=True, random_state=0).fit(rows) for rows in (X, np.c_[X, total]))
    assert padded.inertia_ == pytest.approx(plain.inertia_)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "euclidean"])
def test_ties_break_alike_in_the_fit_and_after_it(metric, standardize):
    for seed in range(8):
        X = np.random.default_rng(seed).integers(1, 6, (2000, 4))
        options = {"metric": metric, "standardize": standardize, "tol": 0}
        model = KMeans(6, random_state=seed, **options).fit(X)
        assert np.bincount(model.predict(X)).tolist() == model.cluster_sizes_.tolist()
        if metric != "chebyshev":
            assert KMeans(6, init=model.cluster_centers_, **options).fit(X).inertia_ == pytest.approx(model.inertia_)


def test_starting_centers_are_matched_by_name_and_run_once():
    frame = pd.DataFrame({"a": [0, 1, 10, 11], "b": [50, 50, 0, 0]})
    with pytest.warns(RuntimeWarning, match="n_init=3"):
        model = KMeans(2, init=frame.loc[[2, 0], ["b", "a"]], n_init=3, max_iter=1).fit(frame)
    assert model.cluster_centers_.tolist() == [[10.5, 0], [0.5, 50]]
