"""The assignment kernel: prune by bounds, screen the survivors, verify the doubtful, update the totals."""

import math

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from dkmeans.kernels import exact
from dkmeans.kernels import tile as tiles
from dkmeans.kernels.bounds import Bounds, drifted, prune, renew
from dkmeans.kernels.centers import Centers
from dkmeans.kernels.cpu import TILE
from dkmeans.kernels.jit import jit, jit_part
from dkmeans.kernels.norms import Norm
from dkmeans.kernels.points import Points, as_points
from dkmeans.kernels.screens import Bytes, Screen
from dkmeans.kernels.totals import Ledger, Totals, enter, follow_centers, new_ledger, recount

# Rows pruned in one go: enough to fill tiles with survivors, few enough for their numbers to stay in L1.
_SLAB = 4096
# Verifying more than this share of all row-center pairs takes longer than the float32 screen would.
_BYTES_MAX_VERIFIED = 1 / 16

# For so few rows, making a screen takes longer than comparing them with every center in float64.
_FEW_ROWS = 4

NO_LABELS = np.empty(0, np.int32)
NO_LEDGER = new_ledger(0, 0)


def assignment_bytes(n_rows: int, k: int, n_features: int) -> int:
    return 8 * n_rows + 8 * k * (n_features + 16)


class Assignment:
    """One block's labels and totals, kept from one set of centers to the next. Losing it only costs time."""

    def __init__(self, n_rows: int, k: int, n_features: int) -> None:
        self.bounds = Bounds(np.zeros(n_rows, np.int32), np.zeros(n_rows, np.float32), np.float32(0))
        self.ledger = new_ledger(k, n_features)
        self.centers = np.empty((0, n_features))  # none yet
        self.coarse = True
        self.nbytes = assignment_bytes(n_rows, k, n_features)

    @property
    def labels(self) -> np.ndarray:
        return self.bounds.labels

    def advance(self, points: Points, centers: Centers) -> Totals:
        """Bring the labels up to date with `centers`, and total the clusters."""
        ledger = NO_LEDGER
        if len(self.centers):
            ledger = self.ledger
            moves = follow_centers(as_points(self.centers), centers.values, centers.norm, ledger)
            self.bounds = Bounds(self.labels, self.bounds.slack, drifted(self.bounds.drift, moves))
        self.coarse = _label(points, centers, self.bounds, ledger, NO_LABELS, self.coarse)
        self.centers = centers.values
        return recount(points, centers, self.labels, self.ledger)


def nearest(points: Points, centers: Centers, excluding: np.ndarray = NO_LABELS) -> np.ndarray:
    """Each row's nearest center, other than the one that `excluding` names for it."""
    if points.size <= _FEW_ROWS and not len(excluding):
        return exact.nearest(points, centers.norm, centers.values)
    labels, none = np.empty(points.size, np.int32), np.empty(0, np.float32)
    _label(points, centers, Bounds(labels, none, np.float32(0)), NO_LEDGER, excluding, coarse=True)
    return labels


def totals_once(points: Points, centers: Centers) -> Totals:
    """What a new `Assignment` would total, without the work of being able to go on."""
    return recount(points, centers, nearest(points, centers), new_ledger(*centers.values.shape))


def _label(
    points: Points, centers: Centers, bounds: Bounds, ledger: Ledger, excluding: np.ndarray, coarse: bool
) -> bool:
    """Run the kernel, changing to a finer screen if the coarse one leaves too much doubt. Says if it did not."""
    row = 0
    while row < points.size:
        screen = centers.screen(points, coarse=coarse)
        patience = _BYTES_MAX_VERIFIED * len(centers) if isinstance(screen, Bytes) else math.inf
        tile = tiles.new_tile(screen)
        row = assign_rows(points, centers.values, centers.norm, screen, tile, bounds, ledger, excluding, row, patience)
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
    ledger: Ledger,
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
                if len(ledger.sums):
                    enter(points, row, centers, labels[row], -1.0, ledger)
                    enter(points, row, centers, label, 1.0, ledger)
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
                power = exact.power(points, rows[lane], norm, centers, label)
                if power < least[lane]:
                    least[lane], nearest[lane] = power, label
    return taken
