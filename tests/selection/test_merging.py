import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, ward

from dkmeans.algorithms.choosing.merging import merge
from dkmeans.algorithms.geometry import METRICS
from dkmeans.engine import Transform, rows_of_sample


@pytest.mark.parametrize("k", [1, 4, 11, 12])
def test_merging_follows_wards_linkage(k):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(12, 3))
    X = centers.repeat(rng.integers(1, 20, size=12), axis=0)
    with rows_of_sample(X, np.ones(len(X)), Transform(), 12, threaded=False) as rows:
        merged = merge(METRICS["euclidean"].measure(rows, {0: centers})[0], k)
    labels = fcluster(ward(X), k, "maxclust")
    expected = [X[labels == label].mean(axis=0) for label in np.unique(labels)]
    np.testing.assert_allclose(np.sort(merged, axis=0), np.sort(expected, axis=0))
