"""Coasting through a sample's iterations ends where taking them one at a time does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dkmeans.algorithms.descent import descend
from dkmeans.algorithms.geometry import METRICS
from dkmeans.algorithms.lloyd import Rules, Run, last, lloyd
from dkmeans.algorithms.seeding.correction import Corrected
from dkmeans.engine import Transform, rows_of_sample
from tests import reference

EUCLIDEAN = METRICS["euclidean"]


def rows_of(X, weights):
    return rows_of_sample(X, weights.astype(float), Transform(), 6, threaded=False)


@pytest.mark.parametrize("d", [1, 5, 40])
def test_it_is_plain_weighted_lloyd(d):
    X, weights = reference.blobs(500, d, 12, spread=5) + 1e4, np.arange(500) % 3 + 1
    states = reference.lloyd(X, X[:6], weights=weights)
    (run,) = descend(rows_of(X, weights), [X[:6]], Rules(EUCLIDEAN, 300, 0))
    assert_allclose(run.centers, states[-1][1], rtol=1e-12)
    assert_allclose(run.history[: len(states) - 1], [cost for cost, _, _ in states[1:]], rtol=1e-9)
    assert_array_equal(run.result.totals.sizes, np.bincount(states[-1][2]))


@pytest.mark.parametrize("limits", [(3, 0, False, 0), (300, 1e-2, False, 0), (300, 1e-9, False, 3e-3)])
@pytest.mark.parametrize("event", [None, "empty cluster", "correction"])
def test_it_stops_where_the_loop_does(limits, event):
    whole = reference.blobs(3000, 3, 12, spread=5)
    start, metric, rows = whole[:6].copy(), EUCLIDEAN, rows_of(whole[:600], np.full(600, 5))
    if event == "empty cluster":
        start[2] = 1000
    if event == "correction":
        metric = Corrected(metric, rows, metric.measure(rows_of(whole, np.ones(3000)), {0: start})[0])
    rules = Rules(metric, *limits)
    (coasted,), (stepped,) = descend(rows, [start], rules), last(lloyd(rows, [Run(start)], rules))
    assert (coasted.iterations, coasted.converged) == (stepped.iterations, stepped.converged)
    assert_allclose(coasted.centers, stepped.centers)
    assert_allclose(coasted.history, stepped.history)
