"""Each row's few nearest centers, with their exact distances."""

import numpy as np

from dkmeans.kernels.cpu import TILE
from dkmeans.kernels.dense import exact
from dkmeans.kernels.dense.assign import nearest
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.dense.screens import Screen
from dkmeans.kernels.dense.search import HEAD_START_ROWS, search
from dkmeans.kernels.dense.shortlist import Shortlists
from dkmeans.kernels.dense.tile import Tile, new_tile
from dkmeans.kernels.dense.tree import Tree
from dkmeans.kernels.jit import jit
from dkmeans.kernels.norms import Norm


def ranked(points: Points, centers: Centers, n: int) -> Shortlists:
    """Labels and float64 reduced distances, each (rows, n): nearest first, and the lowest index first on a tie."""
    if not 1 <= n <= len(centers):
        raise ValueError(f"There are {len(centers)} centers, so the {n} nearest cannot be given.")
    if n == 1:
        labels = nearest(points, centers)
        return Shortlists(
            labels[:, None], exact.reduced_distances(points, centers.norm, centers.values, labels)[:, None]
        )
    out, row = Shortlists(np.empty((points.size, n), np.int32), np.empty((points.size, n))), 0
    for screen, budget in centers.methods(points):
        row = _rank_rows(points, centers.values, centers.norm, screen, new_tile(screen, n), out, row, budget + 2 * n)
        if row < 0:
            raise exact.NotFiniteError(~row)
        if row == points.size:
            break
    return out


@jit
def _rank_rows(
    points: Points,
    centers: np.ndarray,
    norm: Norm,
    screen: Screen | Tree,
    tile: Tile,
    out: Shortlists,
    start: int,
    budget: float,
) -> int:
    """Rank for the rows from `start` on. Returns the row it stopped at, complemented if that is not finite."""
    (size, n), rows, credit = out.labels.shape, np.empty(2 * TILE, np.uint64), budget * HEAD_START_ROWS
    labels, reduced = tile.shortlists
    for first in range(start, size, TILE):
        for lane in range(2 * TILE):
            rows[lane] = min(first + lane, size - 1)
        lanes = min(TILE, size - first)
        credit += budget * lanes - search(points, rows, 0, lanes, centers, norm, screen, tile)
        for lane in range(lanes):
            if labels[lane, n - 1] < 0:
                return ~(first + lane)
            for place in range(n):
                out.labels[first + lane, place], out.reduced[first + lane, place] = (
                    labels[lane, place],
                    reduced[lane, place],
                )
        if credit < 0:
            return first + lanes
    return size
