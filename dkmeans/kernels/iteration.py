"""The work of an iteration that falls between two passes, for dense centers, sparse ones, and rows with gaps."""

from typing import cast

import numpy as np

from dkmeans.kernels import totals as running
from dkmeans.kernels import update
from dkmeans.kernels.dense import gaps
from dkmeans.kernels.dense.points import writable
from dkmeans.kernels.matrices import is_sparse
from dkmeans.kernels.sparse import update as sparse_update
from dkmeans.kernels.sparse.totals import SparseAccumulator
from dkmeans.kernels.totals import RunningTotals, Totals, new_running_totals


def new_accumulator(centers: np.ndarray, has_gaps: bool) -> RunningTotals:
    make = SparseAccumulator if is_sparse(centers) else gaps.new_accumulator if has_gaps else new_running_totals
    return cast(RunningTotals, make(*centers.shape))


def can_follow(centers: np.ndarray) -> bool:
    """Whether totals can be kept up from the rows that move. Sparse sums would fill with rounding errors."""
    return not is_sparse(centers)


def follow_centers(old: np.ndarray, new: np.ndarray, totals: Totals, peaks: np.ndarray) -> None:
    """Turn the squared errors about the old centers into those about the new, and raise their `peaks`, in place."""
    if _have_gaps(old, totals):
        gaps.follow_centers(old, new, totals, peaks)
    else:
        running.follow_centers(old, new, totals.sums, totals.tallies, peaks)


def inexact_clusters(centers: np.ndarray, totals: Totals, peaks: np.ndarray) -> np.ndarray:
    """Which clusters' running totals have lost too many digits."""
    inexact = np.empty(len(centers), bool)
    running.find_inexact(totals.tallies, peaks, inexact)
    return inexact | gaps.lack_digits(totals, peaks) if _have_gaps(centers, totals) else inexact


def means(centers: np.ndarray, totals: Totals, bias: update.Bias, offset: float, fill: np.ndarray | None) -> np.ndarray:
    """Each cluster's mean. An empty cluster keeps its center. Rows with gaps come with a `fill`."""
    if fill is not None:
        return gaps.means(centers, totals, offset, fill)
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
    if _have_gaps(centers, totals):
        return gaps.mean_variance(centers, totals)
    measure = sparse_update.mean_variance if is_sparse(centers) else update.mean_variance
    return measure(centers, totals.sums, totals.tallies)


def _have_gaps(centers: np.ndarray, totals: Totals) -> bool:
    return totals.sums.shape[1] > centers.shape[1]
