"""The distance from every row to every center."""

import numpy as np

from dkmeans.kernels import tile as tiles
from dkmeans.kernels.centers import Centers
from dkmeans.kernels.cpu import TILE
from dkmeans.kernels.jit import jit
from dkmeans.kernels.norms import Norm
from dkmeans.kernels.points import Points
from dkmeans.kernels.screens import Screen


def distances(points: Points, centers: Centers) -> np.ndarray:
    """A (centers, rows) matrix in the points' precision, from differences, so nothing cancels.

    Its lines run on to a whole tile, by repeating the last row.
    """
    ruler = centers.ruler(points)
    out = np.empty((len(centers), points.size + -points.size % TILE), points.precision)
    _distances(points, centers.norm, ruler, tiles.new_tile(ruler), out)
    return out


@jit
def _distances(points: Points, norm: Norm, ruler: Screen, tile: tiles.Tile, out: np.ndarray) -> None:
    rows, last = np.empty(2 * TILE, np.int64), len(points.values) - 1
    for first in range(0, out.shape[1], TILE):
        for lane in range(2 * TILE):
            rows[lane] = min(first + lane, last)
        tiles.score(points, rows, 0, ruler, tile)
        tiles.store_distances(ruler, norm, tile, out, first)
