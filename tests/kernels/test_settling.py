import numpy as np
import pytest
from scipy.spatial.distance import cdist

from dkmeans.kernels.dense.assignment import DenseAssignment
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.points import as_points
from dkmeans.kernels.norms import L2


@pytest.mark.parametrize("d", [6, 48])
def test_labels_stay_exact_when_few_of_many_centers_move(d):
    rng = np.random.default_rng(0)
    X = rng.integers(4, size=(3000, d)).astype("f4")  # Whole numbers tie often.
    centers, assignment = X[:500].astype(float), DenseAssignment(as_points(X))
    for count in 0, 1, 30, 3, 500, 10:
        centers = centers.copy()
        centers[rng.choice(500, count, replace=False)] = X[rng.choice(len(X), count)]
        assignment.advance(Centers(centers, L2()))
        np.testing.assert_array_equal(assignment.labels, cdist(X, centers, "sqeuclidean").argmin(axis=1))
