import math
import pickle

import numpy as np

from dkmeans.data import Block, Region
from dkmeans.engine import BlockState, Transform
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.norms import L2
from tests.reference import blobs, costs


def test_remembered_labels_change_no_total_whatever_became_of_them():
    X, transform = blobs(500, 3, 6, spread=3), Transform()
    loaded = BlockState(Block(X, Region((0,), (500,), (500,))), math.inf).through(transform)
    for step, first in enumerate([range(5), range(1, 6), range(3), range(9), range(9), range(2, 11)]):
        if step == 4:  # As when Dask spills the block or moves it to another worker.
            loaded = pickle.loads(pickle.dumps(loaded)).through(transform)
        sizes = loaded.assign("run", Centers(X[first], L2())).sizes
        np.testing.assert_array_equal(sizes, np.bincount(costs(X, X[first]).argmin(axis=1)))
