import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dkmeans import open_data
from dkmeans.algorithms.assigning import total_clusters
from dkmeans.engine import Transform, open_rows
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.norms import L2
from dkmeans.kernels.totals import Totals
from tests.reference import blobs, costs

pytestmark = pytest.mark.usefixtures("small_blocks")


def forget_in_one_block(block, _shared):
    """As when Dask spills a block, or its worker is lost."""
    if block.block.region.start == (0,):
        block.keep_only(())
    return 0


def test_remembered_labels_change_no_total_whatever_became_of_them():
    X, last = blobs(500, 3, 6, spread=3), None
    with open_rows(open_data(X), 5, transform=Transform()) as rows:
        for step in range(6):
            if step in (2, 3):
                rows.map_reduce(forget_in_one_block, None)
            centers = X[step : step + 5]
            totals, last = total_clusters(rows, {"run": Centers(centers, L2())}, {"run": last})["run"]
            labels = costs(X, centers).argmin(axis=1)
            assert last is not None
            assert_array_equal(totals.sizes, np.bincount(labels))
            assert_allclose(totals.sums, np.eye(5)[labels].T @ X)
            assert_allclose(totals.costs.sum(), costs(X, centers).min(axis=1).sum())


def test_only_the_clusters_that_changed_travel():
    changes = Totals(np.zeros((1000, 100)), np.zeros((1000, 4)))
    changes.sums[7, 3], changes.tallies[500] = 2.5, -1
    sent = pickle.dumps(changes)
    assert len(sent) < 3 * 104 * 8
    assert_array_equal(pickle.loads(sent).sums, changes.sums)
    assert_array_equal(pickle.loads(sent).tallies, changes.tallies)
