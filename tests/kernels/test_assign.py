"""Pruning and screening never change a label. These also run compiled for other CPUs."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dkmeans.algorithms.assigning import total_clusters
from dkmeans.algorithms.clustering import LABELS, label
from dkmeans.engine import Transform, rows_of_sample
from dkmeans.kernels import cpu
from dkmeans.kernels.dense import exact
from dkmeans.kernels.dense.assign import nearest
from dkmeans.kernels.dense.assignment import DenseAssignment
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.pairwise import distances
from dkmeans.kernels.dense.points import as_points
from dkmeans.kernels.norms import L2
from tests.kernels.cases import HAZARDS, NORMS
from tests.reference import blobs, costs


def assert_nearest(labels, X, centers, metric="euclidean"):
    """Equal to SciPy's, except between centers that float64's rounding alone tells apart."""
    distances = costs(X, centers, metric)
    expected, rows = distances.argmin(axis=1), np.arange(len(X))
    np.testing.assert_allclose(distances[rows, labels], distances[rows, expected], rtol=1e-14)


@settings(max_examples=250, deadline=None, derandomize=True, database=None)
@given(
    hazard=st.sampled_from(list(HAZARDS)),
    kind=st.sampled_from([("euclidean", "f4"), ("euclidean", "f8"), ("manhattan", "f4"), ("chebyshev", "f4")]),
    n=st.sampled_from([5, 63, 300, 4500]),
    d=st.sampled_from([1, 2, 3, 4, 7, 16, 33, 70]),
    k=st.sampled_from([1, 2, 5, 17, 66]),
    seed=st.integers(0, 2**32),
)
def test_labels_and_totals_stay_exact_as_centers_move(hazard, kind, n, d, k, seed):
    (metric, dtype), rng = kind, np.random.default_rng(seed)
    X = HAZARDS[hazard](blobs(n, d, k, spread=3, seed=seed), rng).astype(dtype)
    weights = rng.integers(4, size=n) * rng.random(n)
    points, rows = as_points(X, weights), rows_of_sample(X, weights, Transform(), k, threaded=False)
    centers, last = X[rng.integers(n, size=k)].astype(np.float64), None
    for _ in range(6):
        prepared = Centers(centers, NORMS[metric])
        totals, last = total_clusters(rows, {0: prepared}, {0: last})[0]
        labels = rows.map(label, prepared, LABELS)
        assert_nearest(labels, X, centers, metric)
        np.testing.assert_array_equal(labels, exact.nearest(points, NORMS[metric], centers))
        own = costs(X, centers, metric)[np.arange(n), labels]
        np.testing.assert_allclose(totals.costs, np.bincount(labels, own * weights, k), rtol=1e-9)
        np.testing.assert_allclose(totals.weights, np.bincount(labels, weights, k), rtol=1e-10)
        np.testing.assert_array_equal(totals.sizes, np.bincount(labels, minlength=k))
        for j in np.flatnonzero(totals.weights):
            members = X[labels == j].astype(np.float64) * weights[labels == j, None]
            size = np.abs(members).sum() + np.sqrt(totals.squares[j] * totals.weights[j])
            assert np.abs(totals.sums[j] - members.sum(axis=0)).max() <= 1e-10 * size
        full = totals.weights[:, None] > 0
        centers = np.divide(totals.sums, totals.weights[:, None], out=centers.copy(), where=full)


@pytest.mark.parametrize("d", [2, 5, 40])
@pytest.mark.parametrize("spread", [1, 1e-2, 1e-4, 1e-6])
def test_directions_are_exact_for_any_length_and_however_close(d, spread):
    rng = np.random.default_rng(0)
    directions = 1 + spread * rng.normal(size=(3000, d))
    X = (directions / abs(directions).max() * 10.0 ** rng.uniform(-42, 38.5, (3000, 1))).astype("f4")
    points = as_points(X[X.any(axis=1)])
    points = points._replace(factors=exact.inverse_lengths(points))
    assignment = DenseAssignment(points)
    for nudge in 0, spread / 100:
        centers = exact.take(points, slice(70)) + nudge * rng.normal(size=(70, d))
        assignment.advance(Centers(centers, L2()))
        np.testing.assert_array_equal(assignment.labels, exact.nearest(points, L2(), centers))


@pytest.mark.parametrize("d", [2, 40])
def test_a_tie_goes_to_the_lowest_index(d):
    rng = np.random.default_rng(0)
    X, centers = rng.integers(3, size=(500, d)), rng.integers(3, size=(70, d))
    in_integers = ((X[:, None] - centers) ** 2).sum(axis=2).argmin(axis=1)
    np.testing.assert_array_equal(nearest(as_points(X.astype("f4")), Centers(centers, L2())), in_integers)


def test_rows_one_float32_step_from_a_border_fall_on_their_own_side():
    centers = np.array([[0.1], [0.7]])
    X = np.float32(0.4) + np.spacing(np.float32(0.4)) * np.arange(-4, 5, dtype="f4")[:, None]
    border = (Fraction(0.1) + Fraction(0.7)) / 2
    expected = [int(Fraction(float(x)) > border) for x in X[:, 0]]
    assert nearest(as_points(X), Centers(centers, L2())).tolist() == expected


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2"])
def test_every_dtype_is_read_over_its_whole_range(dtype):
    rng = np.random.default_rng(0)
    X = rng.integers(256, size=(200, 7 * np.dtype(dtype).itemsize), dtype=np.uint8)
    X = X > 127 if dtype == "?" else np.nan_to_num(X.view(dtype))
    centers = X[:5] * 0.9
    labels = nearest(as_points(X), Centers(centers, L2()))
    assert_nearest(labels, X, centers)


@pytest.mark.parametrize("scale", [1e-100, 1e-42, 1e38, 1e100])
def test_scales_beyond_float32_are_still_exact(scale):
    X = blobs(300, 3, 4) * scale
    assert_nearest(nearest(as_points(X), Centers(X[:4], L2())), X, X[:4])


@pytest.mark.skipif(not cpu.HAS_BYTE_DOT, reason="this CPU has no integer dot product")
@pytest.mark.parametrize(("offset", "stays_coarse"), [(0, True), (1000, False)])
def test_the_byte_screen_is_dropped_when_it_proves_little(offset, stays_coarse):
    X = blobs(6000, 64, 100).astype("f4")
    X[::2] += offset
    assignment = DenseAssignment(as_points(X))
    assignment.advance(Centers(X[:100], L2()))
    assert assignment.coarse == stays_coarse
    assert_nearest(assignment.labels, X, X[:100])


def test_bounds_spare_most_rows_for_centers_barely_move():
    X = blobs(5000, 3, 4).astype("f4")
    assignment = DenseAssignment(as_points(X))
    assignment.advance(Centers(X[:4], L2()))
    slack = assignment.bounds.slack.copy()
    assignment.advance(Centers(X[:4] + 0.001, L2()))
    assert (assignment.bounds.slack == slack).mean() > 0.95


@pytest.mark.parametrize("metric", NORMS)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(("d", "k"), [(3, 1), (3, 4), (40, 70)])
def test_a_row_that_is_not_finite_is_named(metric, bad, d, k):
    X = blobs(200, d, 4).astype("f4")
    X[131, 0] = bad
    with pytest.raises(exact.NotFiniteError) as raised:
        nearest(as_points(X), Centers(X[:k], NORMS[metric]))
    assert raised.value.row == 131


@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-5), ("f8", 1e-13)])
@pytest.mark.parametrize("metric", NORMS)
@pytest.mark.parametrize("far", [slice(None), slice(None, None, 2)], ids=["all far", "half far"])
def test_pairwise_distances_do_not_cancel_far_from_zero(metric, dtype, tolerance, far):
    X = blobs(100, 5, 3).astype(dtype)
    X[far] += 1e5
    expected = costs(X, X[:7], metric) ** (1 / NORMS[metric].exponent)
    measured = distances(as_points(X), Centers(X[:7], NORMS[metric]))[:, :100].T
    np.testing.assert_allclose(measured, expected, rtol=tolerance)
