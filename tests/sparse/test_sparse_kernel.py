"""The sparse kernel against the dense one and against SciPy."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from dkmeans.algorithms.geometry import METRICS
from dkmeans.algorithms.lloyd import Rules, Run, last, lloyd
from dkmeans.engine import Transform, rows_of_sample
from dkmeans.kernels.matrices import SparseRows, take_from


def draw(seed):
    """Rows with a few common features and many rare ones, and centers among them. Some tie; some lie far out."""
    rng = np.random.default_rng(seed)
    n, d, k = rng.integers(50, 300), rng.choice([1, 5, 40, 700]), rng.choice([1, 3, 8, 41])
    X = rng.integers(-2, 4, (n, d)) * (rng.random((n, d)) < 0.8 / np.arange(1, d + 1)) * 1.0
    if seed % 2:
        X *= rng.random((n, d))
    if seed % 3 == 0:
        X[:, 0] += 1e9
    return X, X[rng.choice(n, k)]


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("directions", [False, True])
def test_labels_are_the_dense_kernels_ties_and_all(seed, directions):
    X, _ = draw(seed)
    X, transform = X[X.any(axis=1)] if directions else X, Transform(directions=directions)
    ours, theirs = transform.kernel(SparseRows(X), None), transform.kernel(X, None)
    centers = METRICS["euclidean"].prepare(theirs.take(np.arange(len(draw(seed)[1])) % len(X)))
    n = min(len(centers), 3)
    np.testing.assert_array_equal(ours.nearest(centers), theirs.nearest(centers))
    np.testing.assert_array_equal(ours.rank(centers, n)[0], theirs.rank(centers, n)[0])
    expected = cdist(centers.values, theirs.take(slice(None)))
    np.testing.assert_allclose(ours.distances(centers), expected, rtol=1e-11)
    np.testing.assert_allclose(ours.rank(centers, n)[1], np.sort(expected.T)[:, :n] ** 2, rtol=1e-11)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("d", "k"), [(30, 4), (4000, 30)])
@pytest.mark.parametrize("tol", [0, 0.1])
def test_lloyd_takes_the_same_steps_with_sparse_centers_as_with_dense(metric, d, k, tol):
    rng = np.random.default_rng(0)
    X = rng.random((400, d)) * (rng.random((400, d)) < 2 / np.arange(1, d + 1))
    weights, metric = rng.random(400), METRICS[metric]
    start = metric.project(X[[0, 0, *range(k - 2)]])  # Two clusters begin empty.

    def fit(values):
        with rows_of_sample(values, weights, Transform(directions=metric.directions), k, threaded=False) as rows:
            assert rows.suits_sparse_centers(k) == (d > 30 and values is not X)
            return last(lloyd(rows, [Run(start)], Rules(metric, 50, tol, renumber=True)))[0]

    ours, theirs = fit(SparseRows(X)), fit(X)
    assert ours.history == pytest.approx(theirs.history, rel=1e-10)
    np.testing.assert_allclose(ours.centers, theirs.centers, atol=1e-12)
    np.testing.assert_allclose(ours.result.totals.sums, theirs.result.totals.sums, atol=1e-10)
    np.testing.assert_array_equal(ours.result.totals.sizes, theirs.result.totals.sizes)


def test_after_hartigans_moves_no_single_move_lowers_the_sse():
    X = draw(1)[0][:40]
    labels, means, weights = np.arange(40, dtype=np.int32) % 4, np.zeros((4, X.shape[1])), np.zeros(4)
    while Transform().kernel(SparseRows(X), None).transfer_rows(labels, labels, means, weights, 10):
        pass

    def sse(labels):
        return sum(((X[labels == j] - X[labels == j].mean(axis=0)) ** 2).sum() for j in set(labels))

    np.testing.assert_allclose(means, [X[labels == j].mean(axis=0) for j in range(4)], atol=1e-12)
    moved = (np.where(np.arange(40) == row, j, labels) for row in range(40) for j in range(4))
    assert min(map(sse, moved)) == pytest.approx(sse(labels))


def test_rows_are_taken_from_several_sparse_parts_in_any_order():
    X = draw(1)[0]
    rows = np.random.default_rng(0).permutation(len(X))[:30]
    parts = [SparseRows(part) for part in np.split(X, [0, 7, 40])]
    np.testing.assert_array_equal(take_from(parts, rows).toarray(), X[rows])
    assert take_from(parts, rows[:0]).shape == (0, X.shape[1])
