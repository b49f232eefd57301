"""The assignment kernel: prune by bounds, screen the survivors, verify the doubtful, update the totals."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from dkmeans.kernels import tile as tiles
from dkmeans.kernels.centers import Centers
from dkmeans.kernels.cpu import TILE
from dkmeans.kernels.exact import NotFiniteError, power
from dkmeans.kernels.jit import jit
from dkmeans.kernels.norms import Norm
from dkmeans.kernels.points import Points
from dkmeans.kernels.screens import Bytes, Screen
from dkmeans.kernels.totals import Ledger, Totals, enter, new_ledger, recenter, recount

# Rows pruned in one go: enough to fill tiles with survivors, few enough for their numbers to stay in L1.
_SLAB = 4096
# Verifying more than this share of all row-center pairs takes longer than the float32 screen would.
_BYTES_MAX_VERIFIED = 1 / 16

_NO_LABELS = np.empty(0, np.int32)
_NO_LEDGER = new_ledger(0, 0)


class Bounds(NamedTuple):
    """Hamerly's bound as one number a row: its label stands while `slack[row] > drift[label]`.

    A row's gap between its nearest center and all others shrinks by no more than that center's move
    plus the largest other move. `drift` adds those up, so a pass reads the slack without writing it.
    """

    labels: Any
    slack: Any  # the gap when last screened, plus the drift until then; empty to screen every row
    drift: Any


def assignment_bytes(n_rows: int, k: int, n_features: int) -> int:
    return 8 * n_rows + 8 * k * (n_features + 16)


class Assignment:
    """One block's labels and totals, kept from one set of centers to the next. Losing it only costs time."""

    def __init__(self, n_rows: int, k: int, n_features: int) -> None:
        self.bounds = Bounds(
            np.zeros(n_rows, np.int32), np.zeros(n_rows, np.float32), np.zeros(k, np.float32)
        )
        self.ledger = new_ledger(k, n_features)
        self.centers: np.ndarray | None = None
        self.coarse = True
        self.nbytes = assignment_bytes(n_rows, k, n_features)

    @property
    def labels(self) -> np.ndarray:
        return self.bounds.labels

    def advance(self, points: Points, centers: Centers) -> Totals:
        """Bring the labels up to date with `centers`, and total the clusters."""
        ledger = _NO_LEDGER
        if self.centers is not None:
            ledger = self.ledger
            recenter(self.centers, centers.values, centers.norm, ledger, self.bounds.drift)
        self.coarse = _label(points, centers, self.bounds, ledger, _NO_LABELS, self.coarse)
        self.centers = centers.values
        return recount(points, centers, self.labels, self.ledger)


def nearest(points: Points, centers: Centers, excluding: np.ndarray = _NO_LABELS) -> np.ndarray:
    """Each row's nearest center, other than the one that `excluding` names for it."""
    labels, none = np.empty(points.size, np.int32), np.empty(0, np.float32)
    _label(points, centers, Bounds(labels, none, none), _NO_LEDGER, excluding, coarse=True)
    return labels


def _label(
    points: Points, centers: Centers, bounds: Bounds, ledger: Ledger, excluding: np.ndarray, coarse: bool
) -> bool:
    """Run the kernel, changing to a finer screen if the coarse one leaves too much doubt. Says if it did not."""
    row = 0
    while row < points.size:
        screen = centers.screen(points, coarse=coarse)
        patience = _BYTES_MAX_VERIFIED * len(centers) if isinstance(screen, Bytes) else math.inf
        tile = tiles.new_tile(screen)
        row = _assign(
            points, centers.values, centers.norm, screen, tile, bounds, ledger, excluding, row, patience
        )
        if row < 0:
            raise NotFiniteError(~row)
        coarse &= row == points.size
    return coarse


@jit
def _assign(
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
) -> int:
    """Label the rows from `start` on. Returns the row it stopped at, complemented if that is not finite."""
    labels, slack, drift = bounds
    tile_labels, gaps = tile.labels, tile.gaps
    bounded, booked = len(slack) > 0, len(ledger.sums) > 0
    length = 1 / np.float64(screen.frame.unit)
    survivors, least = np.empty(_SLAB + 2 * TILE, np.uint64), np.empty(TILE)
    doubt = 0.0
    for low in range(start, len(labels), _SLAB):
        count = np.uint64(0)
        for row in range(np.uint64(low), np.uint64(min(low + _SLAB, len(labels)))):
            survivors[count] = row
            count += np.uint64(not (bounded and slack[row] > drift[np.uint32(labels[row])]))
        for spare in range(2 * TILE):
            survivors[np.int64(count) + spare] = low

        for first in range(0, np.int64(count), TILE):
            lanes = min(TILE, np.int64(count) - first)
            tiles.score(points, survivors, first, screen, tile)
            if len(excluding):
                for lane in range(lanes):
                    tiles.rule_out(tile, excluding[survivors[first + lane]], lane)
            doubtful = tiles.pick(screen, norm, tile)

            if doubtful:
                for lane in range(TILE):
                    least[lane] = math.inf if lane < lanes and doubtful >> lane & 1 else 0.0
                for label in range(len(centers)):
                    pending = tiles.contenders(tile, label) & doubtful
                    while pending:
                        lane = trailing_zeros(pending)
                        pending &= pending - 1
                        row = survivors[first + lane]
                        if lane < lanes and not (len(excluding) and excluding[row] == label):
                            doubt += 1
                            exact = power(points, row, norm, centers, label)
                            if exact < least[lane]:
                                least[lane], tile_labels[lane] = exact, label
                for lane in range(lanes):
                    if least[lane] == math.inf:
                        return ~np.int64(survivors[first + lane])

            for lane in range(np.uint64(lanes)):
                row, label = survivors[np.uint64(first) + lane], tile_labels[lane]
                if booked and label != labels[row]:
                    enter(points, row, centers, labels[row], -1.0, ledger)
                    enter(points, row, centers, label, 1.0, ledger)
                labels[row] = label
                if bounded:  # Rounded down, and kept finite.
                    slack[row] = min((gaps[lane] * length + drift[np.uint32(label)]) * (1 - 2.0**-23), 1e38)

            doubt -= patience * lanes
            if doubt > patience * _SLAB / 8:
                return np.int64(survivors[first + lanes - 1]) + 1
    return len(labels)
