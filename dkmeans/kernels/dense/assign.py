"""The assignment kernel: prune by bounds, screen the survivors, verify the doubtful, update the totals."""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from dkmeans.kernels.cpu import TILE
from dkmeans.kernels.dense import exact
from dkmeans.kernels.dense import tile as tiles
from dkmeans.kernels.dense.bounds import Bounds, prune, renew
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.dense.screens import Bytes, Screen
from dkmeans.kernels.dense.totals import enter
from dkmeans.kernels.jit import jit, jit_part
from dkmeans.kernels.norms import Norm
from dkmeans.kernels.totals import RunningTotals, new_running_totals

# Rows pruned in one go: enough to fill tiles with survivors, few enough for their numbers to stay in L1.
_SLAB = 4096
# Verifying more than this share of all row-center pairs takes longer than the float32 screen would.
_BYTES_MAX_VERIFIED = 1 / 16

# For so few rows, making a screen takes longer than comparing them with every center in float64.
_FEW_ROWS = 4

NO_LABELS = np.empty(0, np.int32)
NO_TOTALS = new_running_totals(0, 0)


def nearest(points: Points, centers: Centers, excluding: np.ndarray = NO_LABELS) -> np.ndarray:
    """Each row's nearest center, other than the one that `excluding` names for it."""
    if points.size <= _FEW_ROWS and not len(excluding):
        return exact.nearest(points, centers.norm, centers.values)
    labels, none = np.empty(points.size, np.int32), np.empty(0, np.float32)
    label_rows(points, centers, Bounds(labels, none, np.float32(0)), NO_TOTALS, excluding, coarse=True)
    return labels


def label_rows(
    points: Points, centers: Centers, bounds: Bounds, running: RunningTotals, excluding: np.ndarray, coarse: bool
) -> bool:
    """Run the kernel, changing to a finer screen if the coarse one leaves too much doubt. Says if it did not."""
    row = 0
    while row < points.size:
        screen = centers.screen(points, coarse=coarse)
        patience = _BYTES_MAX_VERIFIED * len(centers) if isinstance(screen, Bytes) else math.inf
        tile = tiles.new_tile(screen)
        row = assign_rows(points, centers.values, centers.norm, screen, tile, bounds, running, excluding, row, patience)
        if row < 0:
            raise exact.NotFiniteError(~row)
        coarse &= row == points.size
    return coarse


@jit
def assign_rows(
    points: Points,
    centers: np.ndarray,
    norm: Norm,
    screen: Screen,
    tile: tiles.Tile,
    bounds: Bounds,
    running: RunningTotals,
    excluding: np.ndarray,
    start: int,
    patience: float,
) -> int | np.int64:
    """Label the rows from `start` on. Returns the row it stopped at, complemented if that is not finite."""
    survivors = np.empty(_SLAB + 2 * TILE, np.uint64)
    movers = np.empty(TILE + 1, np.uint64)
    labels, nearest, doubt = bounds.labels, tile.labels, 0.0
    for low in range(start, len(labels), _SLAB):
        count = prune(bounds, low, min(low + _SLAB, len(labels)), survivors)
        for first in range(0, count, TILE):
            lanes = min(TILE, count - first)
            tiles.score(points, survivors, first, screen, tile)
            if len(excluding):
                for lane in range(lanes):
                    tiles.rule_out(tile, excluding[survivors[first + lane]], lane)
            doubtful = tiles.pick(screen, norm, tile)
            if doubtful:
                doubt += _verify(points, survivors[first : first + lanes], centers, norm, excluding, tile, doubtful)
                for lane in range(lanes):
                    if nearest[lane] < 0:
                        return ~np.int64(survivors[first + lane])
            for mover in range(renew(bounds, survivors, first, lanes, tile, movers)):
                row, label = survivors[np.uint64(first) + movers[mover]], nearest[movers[mover]]
                if len(running.sums):
                    enter(points, row, centers, labels[row], -1.0, running)
                    enter(points, row, centers, label, 1.0, running)
                labels[row] = label
            doubt -= patience * lanes
            if doubt > patience * _SLAB / 8:
                return np.int64(survivors[first + lanes - 1]) + 1
    return len(labels)


@jit_part
def _verify(
    points: Points,
    rows: np.ndarray,
    centers: np.ndarray,
    norm: Norm,
    excluding: np.ndarray,
    tile: tiles.Tile,
    doubtful: int,
) -> int:
    """Label the doubtful rows in float64, and -1 if no distance is finite. Returns the distances taken."""
    nearest, least, taken = tile.labels, tile.least, 0
    for lane in range(len(rows)):
        least[lane] = math.inf
        nearest[lane] |= -(doubtful >> lane & 1)
    for label in range(len(centers)):  # In order, so that the lowest index wins a tie.
        pending = tiles.contenders(tile, label) & doubtful
        while pending:
            lane = trailing_zeros(pending)
            pending &= pending - 1
            if lane < len(rows) and not (len(excluding) and excluding[rows[lane]] == label):
                taken += 1
                reduced = exact.reduced_distance(points, rows[lane], norm, centers, label)
                if reduced < least[lane]:
                    least[lane], nearest[lane] = reduced, label
    return taken
