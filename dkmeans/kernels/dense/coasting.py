"""Lloyd's iterations on one block of dense rows, without a return to Python between them.

On a small sample Python takes longer between two passes than the kernel takes for one. So a run *coasts* here
for as long as all that happens is that centers move to their means. The assignment, the update and the
stopping rule are the very functions that the loop in `algorithms.lloyd` calls.
"""

import math

import numpy as np

from dkmeans.kernels.dense.assign import NO_TOTALS, assign_rows
from dkmeans.kernels.dense.assignment import DenseAssignment, two_largest_moves
from dkmeans.kernels.dense.bounds import Bounds, drifted
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.exact import NotFiniteError
from dkmeans.kernels.dense.panels import fill_products
from dkmeans.kernels.dense.points import Points, as_points
from dkmeans.kernels.dense.screens import Frame, Products
from dkmeans.kernels.dense.tile import Tile, new_tile
from dkmeans.kernels.dense.totals import accumulate
from dkmeans.kernels.jit import jit, jit_part
from dkmeans.kernels.norms import L2
from dkmeans.kernels.protocol import Coasted
from dkmeans.kernels.totals import SQUARES, RunningTotals, find_inexact, follow_centers, new_running_totals
from dkmeans.kernels.update import Bias, Stopping, has_converged, mean_variance, move_to_means, movement

_drifted = jit_part(drifted)


def coast(points: Points, start: np.ndarray, stopping: Stopping, bias: Bias, offset: float) -> Coasted:
    """Iterate until the run stops or a cluster is empty."""
    centers, assignment = np.array(start, np.float64, order="C"), DenseAssignment(points)
    measured, costs, running = np.empty_like(centers), np.empty(stopping.max_iter), new_running_totals(*centers.shape)
    peaks = np.full_like(running.tallies, np.inf)  # So the first pass counts every cluster afresh.
    screen = Centers(centers, L2()).screen(points)
    kernel = L2(), screen, new_tile(screen), assignment.bounds, NO_TOTALS
    done, converged, variance, drift = _coast(
        points, centers, measured, as_points(measured), *kernel, running, peaks, stopping, bias, offset, costs
    )
    if done < 0:
        raise NotFiniteError(~done)
    assignment.centers, assignment.bounds = measured, assignment.bounds._replace(drift=np.float32(drift))
    totals = running.totals(centers.shape[1])
    totals.costs[:] = totals.squares
    return Coasted(centers, costs[:done], converged, variance, assignment, totals, peaks)


@jit
def _coast(
    points: Points,
    centers: np.ndarray,
    measured: np.ndarray,
    measured_points: Points,
    norm: L2,
    screen: Products,
    tile: Tile,
    bounds: Bounds,
    no_totals: RunningTotals,
    running: RunningTotals,
    peaks: np.ndarray,
    stopping: Stopping,
    bias: Bias,
    offset: float,
    costs: np.ndarray,
) -> tuple[int, bool, float, float]:
    """`measured` holds the centers of the last pass, and `centers` those for the next."""
    ((origin, _, k, error, floor), panel, squares), (sums, tallies) = screen, running
    done, converged, variance, inexact = 0, False, 0.0, np.empty(len(centers), np.bool_)
    while done < stopping.max_iter and not converged:
        if done:
            follow_centers(measured, centers, sums, tallies, peaks)
            drift = _drifted(bounds.drift, two_largest_moves(measured_points, centers, norm))
            bounds = Bounds(bounds.labels, bounds.slack, drift)
            unit = np.float32(fill_products(centers, origin, panel, squares, error))
            screen = Products(Frame(origin, unit, k, error, floor), panel, squares)
        changes = running if done else no_totals
        row = assign_rows(points, centers, norm, screen, tile, bounds, changes, np.int64(0), math.inf)
        if row < 0:
            return row, False, variance, bounds.drift
        if find_inexact(tallies, peaks, inexact):
            for j in range(k):
                if inexact[j]:
                    sums[j], tallies[j], peaks[j] = 0.0, 0.0, 0.0
            accumulate(points, centers, bounds.labels, inexact, running)
        costs[done] = 0.0
        for j in range(k):
            costs[done] += tallies[j, SQUARES]
            for f in range(centers.shape[1]):
                measured[j, f] = centers[j, f]
        variance = variance if done else mean_variance(measured, sums, tallies)
        if move_to_means(measured, sums, tallies, bias, offset, centers):
            for j in range(k):  # An empty cluster is for the full loop to deal with, from these centers.
                for f in range(centers.shape[1]):
                    centers[j, f] = measured[j, f]
            break
        shift, gain, _ = movement(measured, centers, tallies)
        done, converged = done + 1, has_converged(shift, gain, costs[done], variance, stopping)
    return done, converged, variance, bounds.drift
