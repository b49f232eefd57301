"""Rows that tie get the same labels under any chunking and limit. The blocks have their real sizes."""

import itertools

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from dkmeans import KMeans


def fits(X, **options):
    yield KMeans(**options).fit(X)
    yield KMeans(memory_limit=0, **options).fit(X)
    yield KMeans(memory_limit="20MB", **options).fit(da.from_array(X, (len(X) // 7 + 1, -1)))


def assert_all_alike(models):
    first, *others = models
    for other in others:
        assert_array_equal(other.labels_, first.labels_)
        assert_array_equal(other.mean_, first.mean_)
        assert_array_equal(other.scale_, first.scale_)


def test_standardized_ratings():
    X = np.random.default_rng(0).integers(1, 6, (300_000, 5))
    assert_all_alike(fits(X, n_clusters=20, standardize=True, max_iter=5, random_state=0))


@pytest.mark.parametrize("seed", range(2))
def test_a_standardized_grid_whose_means_tie_too(seed):
    X = np.tile(list(itertools.product(range(1, 8), repeat=3)), (600, 1))
    X = np.random.default_rng(seed).permutation(X)
    assert_all_alike(fits(X, n_clusters=12, init="random", n_init=1, standardize=True, tol=0, random_state=seed))


@pytest.mark.filterwarnings("ignore:Found 50 distinct")
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"init": "random", "n_init": 1}, {"metric": "cosine"}])
def test_more_centers_than_distinct_rows(options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 4))[rng.integers(50, size=200_000)]
    assert_all_alike(fits(X, n_clusters=100, random_state=0, **options))


def test_the_mean_and_scale_are_those_of_exact_arithmetic():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(150_000, 4)) * [1, 1e-3, 1e6, 1] + [0, 5, -1e9, 1e12], rng.random(150_000)
    models = [
        KMeans(1, init=X[:1], standardize=True, memory_limit=limit).fit(X, sample_weight=weights)
        for limit in (0, "auto")
    ]
    assert_all_alike(models)
    mean = np.average(X - X[0], axis=0, weights=weights)
    np.testing.assert_allclose(models[0].mean_, mean + X[0], rtol=1e-11)
    np.testing.assert_allclose(models[0].scale_ ** 2, np.average((X - X[0] - mean) ** 2, 0, weights), rtol=1e-11)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_feature_that_is_constant_but_for_float32_rounding_has_no_say(dtype):
    X = np.random.default_rng(0).random((300, 4), "f4")
    total = (X / X.sum(axis=1, keepdims=True)).sum(axis=1)
    assert len(set(total)) > 1
    plain, padded = (
        KMeans(3, standardize=True, random_state=0).fit(rows.astype(dtype)) for rows in (X, np.c_[X, total])
    )
    assert_array_equal(padded.labels_, plain.labels_)


def test_large_whole_numbers_that_differ_little_keep_their_say():
    X = np.c_[np.repeat([10**7, 10**7 + 2], 50), np.zeros(100)]
    assert KMeans(2, standardize=True, random_state=0).fit(X).scale_[0] == 1
