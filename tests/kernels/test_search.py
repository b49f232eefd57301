"""Every way of searching finds the centers that float64 finds, at any k and d."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dkmeans.kernels import cpu
from dkmeans.kernels.dense import exact
from dkmeans.kernels.dense.assign import nearest
from dkmeans.kernels.dense.assignment import DenseAssignment
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.pairwise import distances
from dkmeans.kernels.dense.points import as_points
from dkmeans.kernels.dense.ranking import ranked
from dkmeans.kernels.dense.screens import Bytes, Differences, Heads, Products
from dkmeans.kernels.dense.tile import BATCH
from dkmeans.kernels.dense.tree import Tree
from dkmeans.kernels.norms import L2
from tests.kernels.cases import HAZARDS, NORMS
from tests.reference import costs

needs_bytes = pytest.mark.skipif(not cpu.HAS_BYTE_DOT, reason="this CPU has no integer dot product")
# The screen that each case is for, the metric, k and d.
CASES = [
    pytest.param(Products, "euclidean", 9, 5, id="products"),
    pytest.param(Products, "euclidean", BATCH + 70, 13, id="products in two batches"),
    pytest.param(Differences, "manhattan", 30, 5, id="differences"),
    pytest.param(Differences, "chebyshev", 10, 1100, id="differences in spans"),
    pytest.param(Differences, "euclidean", 5, 8301, id="wide rows"),
    pytest.param(Tree, "euclidean", 4097, 3, id="tree"),
    pytest.param(Tree, "manhattan", 1600, 1, id="tree of one feature"),
    pytest.param(Tree, "chebyshev", 2400, 2, id="tree of boxes"),
    pytest.param(Bytes, "euclidean", 67, 70, id="bytes", marks=needs_bytes),
    pytest.param(Heads, "euclidean", 2101, 131, id="heads", marks=needs_bytes),
]


def decaying(n, d, rng):
    """Rows whose variance lies along a few oblique axes, as that of embeddings does."""
    rank = min(d, 150)
    return 10 * (rng.normal(size=(n, rank)) * 0.9 ** np.arange(rank)) @ np.linalg.qr(rng.normal(size=(d, rank)))[0].T


def in_long_use(values, norm, points):
    """Centers that have seen enough rows for any screen to be worth making."""
    centers = Centers(values, norm)
    for _ in range(10_000 // points.size):
        first = next(centers.methods(points))
    return centers, first.screen


def ranking_by_definition(points, centers, n):
    columns = [
        exact.reduced_distances(points, centers.norm, centers.values, np.full(points.size, j, np.int32))
        for j in range(len(centers))
    ]
    reduced = np.column_stack(columns)
    labels = reduced.argsort(axis=1, kind="stable")[:, :n]
    return labels, np.take_along_axis(reduced, labels, axis=1)


@pytest.mark.parametrize("hazard", HAZARDS)
@pytest.mark.parametrize(("screen", "metric", "k", "d"), CASES)
def test_the_nearest_few_are_those_of_float64(screen, metric, k, d, hazard):
    rng = np.random.default_rng(0)
    X = HAZARDS[hazard](decaying(k + 70, d, rng), rng).astype("f4")
    points = as_points(X[k - 3 :])
    centers, first = in_long_use(X[:k], NORMS[metric], points)
    assert hazard != "plain" or isinstance(first, screen)
    labels, reduced = ranking_by_definition(points, centers, 5)
    np.testing.assert_allclose(reduced, np.sort(costs(points.values, X[:k], metric))[:, :5], rtol=1e-12)
    for n in 1, 2, 5:
        found = ranked(points, centers, n)
        np.testing.assert_array_equal(found.labels, labels[:, :n])
        np.testing.assert_array_equal(found.reduced, reduced[:, :n])


@needs_bytes
@pytest.mark.parametrize("transform", ["directions", "standardized"])
def test_axes_serve_transformed_rows(transform):
    rng = np.random.default_rng(0)
    points = as_points((decaying(2400, 131, rng) + 5).astype("f2"))
    if transform == "directions":
        points = points._replace(factors=exact.inverse_lengths(points))
    else:
        points = points._replace(shift=rng.normal(size=131), scale=rng.uniform(1, 2, 131))
    centers, first = in_long_use(exact.take(points, slice(2101)) * 0.99, L2(), points)
    assert isinstance(first, Heads)
    np.testing.assert_array_equal(nearest(points, centers), exact.nearest(points, L2(), centers.values))


@pytest.mark.parametrize(("screen", "metric", "k", "d"), CASES)
def test_bounds_hold_as_centers_move(screen, metric, k, d):
    rng = np.random.default_rng(0)
    values = decaying(k, d, rng)
    points = as_points(
        (values[rng.integers(k, size=300)] + decaying(300, d, rng) * rng.random((300, 1)) ** 8).astype("f4")
    )
    assignment = DenseAssignment(points)
    for step in 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 0:
        assignment.advance(in_long_use(values, NORMS[metric], points)[0])
        np.testing.assert_array_equal(assignment.labels, exact.nearest(points, NORMS[metric], values))
        two = np.partition(costs(points.values, values, metric), 1)[:, :2] ** (1 / NORMS[metric].exponent)
        gaps = assignment.bounds.slack - np.float64(assignment.bounds.drift)
        assert (gaps <= np.diff(two).ravel() * (1 + 1e-6) + 1e-6 * assignment.bounds.drift).all()
        values = values + step * decaying(k, d, rng)
    assert (gaps > 0).mean() > 0.3 or (k > BATCH and screen is not Tree)


@pytest.mark.parametrize(("screen", "metric", "k", "d"), CASES)
def test_rows_whose_squares_overflow_float32_get_no_false_bound(screen, metric, k, d):
    rng = np.random.default_rng(0)
    values, points = decaying(k, d, rng) * 1e-30, as_points(decaying(100, d, rng).astype("f4") * 1e10)
    assignment = DenseAssignment(points)
    assignment.advance(in_long_use(values, NORMS[metric], points)[0])
    assert not assignment.labels.any()  # In float64, all the centers are equally far.
    assert not assignment.bounds.slack.any()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize(("screen", "metric", "k", "d"), CASES)
def test_a_row_that_is_not_finite_is_named(screen, metric, k, d, bad):
    X = decaying(k + 100, d, np.random.default_rng(0)).astype("f4")
    X[k + 72, -1] = bad
    points = as_points(X[k:])
    centers, _ = in_long_use(X[:k], NORMS[metric], points)
    for n in 1, 2:
        with pytest.raises(exact.NotFiniteError) as raised:
            ranked(points, centers, n)
        assert raised.value.row == 72


def test_all_centers_can_be_ranked_and_no_more():
    X = np.random.default_rng(0).integers(3, size=(50, 4)).astype("f4")
    points, centers = as_points(X), Centers(X[:40], L2())
    np.testing.assert_array_equal(ranked(points, centers, 40).labels, costs(X, X[:40]).argsort(axis=1, kind="stable"))
    with pytest.raises(ValueError, match="40 centers"):
        ranked(points, centers, 41)


@needs_bytes
def test_no_axes_are_used_on_a_flat_spectrum():
    X = np.random.default_rng(0).normal(size=(2200, 128)).astype("f4")
    assert isinstance(in_long_use(X[:2100], L2(), as_points(X[2100:]))[1], Bytes)


@needs_bytes
def test_axes_give_way_to_rows_that_they_do_not_suit():
    rng = np.random.default_rng(0)
    X = decaying(2200, 131, rng).astype("f4")
    centers, first = in_long_use(X[:2100], L2(), as_points(X[2100:]))
    points = as_points(rng.normal(size=(1000, 131)).astype("f4") * 1000)
    assert isinstance(first, Heads)
    np.testing.assert_array_equal(nearest(points, centers), exact.nearest(points, L2(), centers.values))


@pytest.mark.parametrize(("k", "d"), [(BATCH + 3, 2), (3, 1500)])
def test_pairwise_distances_cover_every_batch_and_span(k, d):
    X = np.random.default_rng(0).normal(size=(k + 20, d))
    measured = distances(as_points(X[k:]), Centers(X[:k], L2()))[:, :20].T
    np.testing.assert_allclose(measured**2, costs(X[k:], X[:k]), rtol=1e-12)


def test_threads_that_ask_at_once_share_one_screen():
    X = np.random.default_rng(0).normal(size=(20_000, 64)).astype("f4")
    centers, points = Centers(X, L2()), as_points(X[:10])
    with ThreadPoolExecutor(8) as pool:
        screens = list(pool.map(lambda _: next(centers.methods(points)).screen, range(8)))
    assert all(screen is screens[0] for screen in screens)


@pytest.mark.parametrize(("k", "d", "n"), [(8000, 384, 7000), (500, 4096, 20), (8, 500_000, 20)])
def test_screens_and_scratch_take_less_than_a_copy_of_the_centers(k, d, n):
    rng = np.random.default_rng(0)
    values, points = decaying(k, d, rng) if k > d else rng.random((k, d)), as_points(rng.random((n, d), "f4"))
    nearest(points, Centers(values, L2()))  # Compiling is not counted.
    tracemalloc.start()
    nearest(points, Centers(values, L2()))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes
