"""The assignment kernel: prune by bounds, search for the survivors' nearest centers, update the totals."""

import numpy as np

from dkmeans.kernels.cpu import TILE
from dkmeans.kernels.dense import exact
from dkmeans.kernels.dense.bounds import Bounds, prune, renew
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.dense.screens import Screen
from dkmeans.kernels.dense.search import HEAD_START_ROWS, search
from dkmeans.kernels.dense.tile import Tile, copy_labels, new_tile
from dkmeans.kernels.dense.totals import enter
from dkmeans.kernels.dense.tree import Tree
from dkmeans.kernels.jit import jit
from dkmeans.kernels.norms import Norm
from dkmeans.kernels.totals import RunningTotals, new_running_totals

# Rows pruned in one go: enough to fill tiles with survivors, few enough for their numbers to stay in L1.
_SLAB = 4096
# For so few rows, making a screen takes longer than comparing them with every center in float64.
_FEW_ROWS = 4

NO_TOTALS = new_running_totals(0, 0)


def nearest(points: Points, centers: Centers) -> np.ndarray:
    """Each row's nearest center."""
    if points.size <= _FEW_ROWS:
        return exact.nearest(points, centers.norm, centers.values)
    labels, none = np.empty(points.size, np.int32), np.empty(0, np.float32)
    label_rows(points, centers, Bounds(labels, none, np.float32(0)), NO_TOTALS, coarse=True)
    return labels


def label_rows(points: Points, centers: Centers, bounds: Bounds, running: RunningTotals, coarse: bool) -> bool:
    """Run the kernel, changing to the next screen when one leaves too much doubt.

    Returns whether the next pass should try a coarse screen first.
    """
    row = 0
    for screen, budget in centers.methods(points, coarse=coarse):
        row = assign_rows(points, centers.values, centers.norm, screen, new_tile(screen), bounds, running, row, budget)
        if row < 0:
            raise exact.NotFiniteError(~row)
        if row == points.size:
            break
        coarse = False
    return coarse or budget < np.inf  # Only the last, float32 screen has no budget.


@jit
def assign_rows(
    points: Points,
    centers: np.ndarray,
    norm: Norm,
    screen: Screen | Tree,
    tile: Tile,
    bounds: Bounds,
    running: RunningTotals,
    start: int,
    budget: float,
) -> int | np.int64:
    """Label the rows from `start` on. Returns the row it stopped at, complemented if that is not finite."""
    survivors, movers = np.empty(_SLAB + 2 * TILE, np.uint64), np.empty(_SLAB + TILE, np.uint64)
    labels, found, credit = bounds.labels, np.empty(_SLAB + TILE, np.int32), budget * HEAD_START_ROWS
    for low in range(start, len(labels), _SLAB):
        count = prune(bounds, low, min(low + _SLAB, len(labels)), survivors)
        done, n_movers = 0, 0
        while done < count and credit >= 0:
            lanes = min(TILE, count - done)
            work = search(points, survivors, done, lanes, centers, norm, screen, tile)
            for lane in range(lanes if work else 0):
                if tile.labels[lane] < 0:
                    return ~np.int64(survivors[done + lane])
            copy_labels(tile, found, done)
            if len(bounds.slack):
                n_movers = renew(bounds, survivors, done, lanes, tile, movers, n_movers)
            done, credit = done + lanes, credit + budget * lanes - work
        for place in range(np.uint64(0 if len(bounds.slack) else done)):
            labels[np.uint64(low) + place] = found[place]
        for mover in range(np.uint64(n_movers)):
            row, label = survivors[movers[mover]], found[movers[mover]]
            if len(running.sums):
                enter(points, row, centers, labels[row], -1.0, running)
                enter(points, row, centers, label, 1.0, running)
            labels[row] = label
        if credit < 0:
            return np.int64(survivors[done - 1]) + 1
    return len(labels)
