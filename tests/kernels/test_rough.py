import numpy as np
import pytest
from scipy.spatial.distance import cdist

from dkmeans.kernels.dense.points import as_points
from dkmeans.kernels.rough import neighbours
from dkmeans.kernels.rough.compact import compact
from dkmeans.kernels.rough.shortlists import GRID, LENGTH, Survey, no_changes, revise

FORMS = pytest.mark.parametrize(("row_type", "center_type"), [(np.int8, np.uint8), (np.float32, np.float32)])


def rounded(X, dtype):
    """`X` as compact rows, and the float64 values that those stand for."""
    rows = compact(as_points(X), np.arange(len(X)), np.zeros(X.shape[1]), 1.0, dtype)
    return rows, (rows.values.astype(float) - 90 * (dtype == np.uint8)) * rows.steps[:, None]


@FORMS
@pytest.mark.parametrize("d", [3, 64, 700])
@pytest.mark.parametrize("signs", [False, True], ids=["normal", "largest sums"])
def test_a_shortlist_holds_the_nearest_candidates_and_the_sums_follow(row_type, center_type, d, signs):
    rng, k = np.random.default_rng(0), 21
    X = rng.normal(size=(300, d))
    if signs:  # Rows that equal a center, with all features equally large, come closest to overflowing 16 bits.
        X = np.sign(X) * rng.uniform(0.9, 1, (300, 1))
    (rows, x), (centers, c) = rounded(X, row_type), rounded(X[:k], center_type)
    np.testing.assert_allclose(x[:, :d], X, atol=0.06)
    labels, changes = np.arange(k, dtype=np.int32), no_changes(*c.shape)
    survey = Survey(centers, labels, np.tile(labels, (k, 1)), np.array([k]), 1e-6, False)
    found = revise(rows, np.zeros((len(X), LENGTH), np.int32), survey, changes)
    squares = cdist(x, c, "sqeuclidean")
    np.testing.assert_allclose(np.take_along_axis(squares, found, 1), np.sort(squares)[:, :LENGTH], atol=1e-4 * d)
    members = found[:, 0] == labels[:, None]
    np.testing.assert_allclose(changes.sums * GRID, members @ x, atol=1e-5)
    np.testing.assert_array_equal(changes.weights * GRID, members.sum(axis=1))
    np.testing.assert_allclose(changes.costs * 1e-6, members @ squares.min(axis=1), atol=1e-3 * d)


def test_a_row_leaves_its_nearest_center_where_that_lowers_the_sse():
    rows, _ = rounded(np.array([[0.0]]), np.float32)
    centers, _ = rounded(np.array([[-1.0], [1.2]]), np.float32)
    centers.weights[:] = 2, 3  # Leaving saves 1 * 2/1, and joining costs 1.44 * 3/4.
    labels, changes = np.arange(2, dtype=np.int32), no_changes(2, 8)
    survey = Survey(centers, labels, np.tile(labels, (2, 1)), np.array([2]), 1e-6, True)
    assert revise(rows, np.zeros((1, LENGTH), np.int32), survey, changes)[0, 0] == 1
    assert (changes.weights * GRID).tolist() == [-1, 1]


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_center_finds_its_nearest_other(dtype):
    centers, c = rounded(np.random.default_rng(0).normal(size=(101, 40)), dtype)
    groups = neighbours.group_means(centers, 8)
    scores, labels = neighbours.candidates(0, 101, centers, np.zeros(101, np.float32), groups, 8)
    squares = cdist(c, c, "sqeuclidean")
    np.testing.assert_allclose(np.sort(scores)[:, :101], np.sort(squares), atol=1e-3)
    np.testing.assert_array_equal(neighbours.nearest_listed(centers, labels), squares.argsort()[:, 1])
