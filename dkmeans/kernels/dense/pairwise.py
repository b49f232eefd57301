"""The distance from every row to every center."""

import numpy as np

from dkmeans.kernels.cpu import TILE
from dkmeans.kernels.dense import tile as tiles
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.dense.screens import Screen
from dkmeans.kernels.jit import jit
from dkmeans.kernels.norms import Norm


def distances(points: Points, centers: Centers) -> np.ndarray:
    """A (centers, rows) matrix in the points' precision, from differences, so nothing cancels.

    Its lines run on to a whole tile, by repeating the last row.
    """
    distance_screen = centers.distance_screen(points)
    out = np.empty((len(centers), points.size + -points.size % TILE), points.precision)
    _distances(points, centers.norm, distance_screen, tiles.new_tile(distance_screen), out)
    return out


@jit
def _distances(points: Points, norm: Norm, distance_screen: Screen, tile: tiles.Tile, out: np.ndarray) -> None:
    rows, last = np.empty(2 * TILE, np.int64), len(points.values) - 1
    for first in range(0, out.shape[1], TILE):
        for lane in range(2 * TILE):
            rows[lane] = min(first + lane, last)
        for low in range(0, len(out), tiles.BATCH):
            tiles.score(points, rows, 0, distance_screen, tile, low)
            tiles.store_distances(distance_screen, norm, tile, low, out, first)
