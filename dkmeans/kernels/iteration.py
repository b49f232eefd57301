"""The work of an iteration that falls between two passes, for each form that the centers can take."""

from typing import cast

import numpy as np

from dkmeans.kernels import update
from dkmeans.kernels.dense.points import writable
from dkmeans.kernels.matrices import is_sparse
from dkmeans.kernels.sparse import update as sparse_update
from dkmeans.kernels.sparse.totals import SparseAccumulator
from dkmeans.kernels.totals import RunningTotals, Totals, new_running_totals


def new_accumulator(centers: np.ndarray) -> RunningTotals:
    make = SparseAccumulator if is_sparse(centers) else new_running_totals
    return cast(RunningTotals, make(*centers.shape))


def can_follow(centers: np.ndarray) -> bool:
    """Whether totals can be kept up from the rows that move. Sparse sums would fill with rounding errors."""
    return not is_sparse(centers)


def means(centers: np.ndarray, totals: Totals, bias: update.Bias, offset: float) -> np.ndarray:
    """Each cluster's mean. An empty cluster keeps its center."""
    if is_sparse(centers):
        return sparse_update.means(centers, totals.sums, totals.tallies)
    out = np.empty(centers.shape)
    update.move_to_means(writable(centers), totals.sums, totals.tallies, bias, offset, out)
    return out


def movement(old: np.ndarray, new: np.ndarray, totals: Totals) -> tuple[float, float, bool]:
    """The total squared shift, the squared error that it saves, and whether it is more than rounding."""
    measure = sparse_update.movement if is_sparse(new) else update.movement
    return measure(old, new, totals.tallies)


def mean_variance(centers: np.ndarray, totals: Totals) -> float:
    measure = sparse_update.mean_variance if is_sparse(centers) else update.mean_variance
    return measure(centers, totals.sums, totals.tallies)
