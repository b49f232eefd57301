"""Making screens from centers. Nothing here holds more than the screen itself and a tile."""

import math

import numpy as np

from dkmeans.kernels import bytedot
from dkmeans.kernels.cpu import GROUP, TILE
from dkmeans.kernels.dense import tile as tiles
from dkmeans.kernels.dense.points import Points, as_points
from dkmeans.kernels.dense.screens import (
    PADDING,
    SPAN,
    TINY,
    Bytes,
    Differences,
    Frame,
    Heads,
    Products,
    Rounded,
    Screen,
)
from dkmeans.kernels.jit import jit, jit_sums
from dkmeans.kernels.norms import Norm

Precision = type[np.floating]


def new_frame(centers: np.ndarray, precision: Precision) -> Frame:
    k, d = centers.shape
    origin = np.empty(d, precision)
    return Frame(origin, np.float32(_place(centers, origin)), k, _error(d), np.float32(TINY))


def _error(additions: int) -> np.float32:
    return np.float32((2 * additions + 32) * 2.0**-24)


def _lines(k: int) -> int:
    """Panels are padded to whole groups."""
    return k + -k % GROUP


def _squares(k: int) -> np.ndarray:
    return np.full(_lines(k), PADDING, np.float32)


def products(centers: np.ndarray, precision: Precision) -> Products:
    k, d = centers.shape
    origin, panel, squares = (np.empty(d, precision), np.zeros((_lines(k), d), np.float32), _squares(k))
    unit = fill_products(centers, origin, panel, squares, _error(d))
    return Products(Frame(origin, np.float32(unit), k, _error(d), np.float32(TINY)), panel, squares)


def differences(centers: np.ndarray, frame: Frame, norm: Norm) -> Differences:
    k, d = centers.shape
    panel = np.zeros((_lines(k), d), frame.unit.dtype)
    _fill_panel(centers, frame.origin, float(frame.unit), panel)
    return Differences(frame._replace(error=_error(min(d, SPAN) + d // SPAN)), panel, norm)


def plain_distances(centers: np.ndarray, frame: Frame, norm: Norm) -> Differences:
    """A screen whose scores are the reduced distances themselves, in the precision of the frame's origin."""
    precision = frame.origin.dtype.type
    unit, zero = precision(frame.unit if precision == np.float32 else 1), precision(0)
    # Only an origin that is far from zero, for the centers' spread, is subtracted without rounding.
    origin = np.where((np.abs(frame.origin) * unit > 4) & (precision == np.float32), frame.origin, zero)
    frame = Frame(origin, unit, frame.k, zero, zero)
    return differences(centers, frame, norm)._replace(frame=frame)


def in_bytes(centers: np.ndarray, frame: Frame) -> Bytes:
    screen = Bytes(frame, _blank(*centers.shape))
    _fill(screen.whole, centers, screen)
    return screen


def along_axes(centers: np.ndarray, whole: Bytes, axes: np.ndarray) -> Heads:
    screen = Heads(whole.frame, axes, _blank(len(centers), len(axes)), whole.whole)
    _fill(screen.heads, centers, screen)
    return screen


def _blank(k: int, n_features: int) -> Rounded:
    panel = np.zeros((_lines(k), bytedot.center_width(n_features)), np.int32)
    return Rounded(bytedot.word_count(n_features), panel, _squares(k), *np.zeros((2, _lines(k)), np.float32))


def _fill(out: Rounded, centers: np.ndarray, screen: Screen) -> None:
    """The centers go through the tile as if they were rows, so that one bound on the rounding serves both."""
    # The origin keeps its value, but the centers must not be rounded to its precision before it is subtracted.
    screen = screen._replace(frame=screen.frame._replace(origin=screen.frame.origin.astype(np.float64)))
    _round_centers(as_points(centers), screen, tiles.new_tile(screen), out)


@jit
def _round_centers(centers: Points, screen: Screen, tile: tiles.Tile, out: Rounded) -> None:
    k, rows, words = len(centers.values), np.empty(TILE, np.int64), np.empty(out.words, np.int32)
    for first in range(0, k, TILE):
        for lane in range(TILE):
            rows[lane] = min(first + lane, k - 1)
        tiles.load(centers, rows, 0, screen, tile)
        for j in range(first, min(first + TILE, k)):
            tiles.copy_words(tile, j - first, words)
            bytedot.store_center(words, out.panel[j])
            notes = tile.notes[:, j - first]
            out.squares[j], out.steps[j], out.margins[j] = notes[0], notes[1], notes[2]


@jit_sums
def _place(centers: np.ndarray, origin: np.ndarray) -> float:
    """Fill a frame's origin, and return its unit."""
    k, d = centers.shape
    # The origin is the mean of the centers, taken again without the outlying ones.
    total, spreads, limit = np.zeros(d), np.zeros(k), 0.0
    for _ in range(2):
        count = 0
        for j in range(k):
            if not spreads[j] > limit:
                count += 1
                for f in range(d):
                    total[f] += centers[j, f]
        for f in range(d):
            origin[f], total[f] = total[f] / count, 0.0
        for j in range(k):
            spread = 0.0
            for f in range(d):
                spread += (centers[j, f] - origin[f]) ** 2
            spreads[j] = spread
            limit += 2 * spread / k
    widest = 0.0
    for j in range(k):
        widest = max(widest, spreads[j])
    # Past float32's range no unit will do. NaN makes every row doubtful, which is slow but exact.
    return 2.0 ** -max(math.frexp(math.sqrt(widest))[1], -120) if widest < 2.0**240 else math.nan


@jit
def _fill_panel(centers: np.ndarray, origin: np.ndarray, unit: float, panel: np.ndarray) -> None:
    for j in range(len(centers)):
        for f in range(centers.shape[1]):
            panel[j, f] = (centers[j, f] - origin[f]) * unit


@jit_sums
def fill_products(
    centers: np.ndarray, origin: np.ndarray, panel: np.ndarray, squares: np.ndarray, error: np.float32
) -> float:
    """Fill the arrays of a `Products` screen, and return its unit."""
    unit = _place(centers, origin)
    for j in range(len(centers)):
        square = 0.0
        for f in range(centers.shape[1]):
            value = (centers[j, f] - origin[f]) * unit
            panel[j, f] = -2 * value
            square += value * value
        squares[j] = square * (1 - error)
    return unit
