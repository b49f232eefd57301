"""The search for a tile's nearest centers: screen them a batch at a time, and verify those that stay in contention."""

import math

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import overload

from dkmeans.kernels.cpu import TILE
from dkmeans.kernels.dense import exact, shortlist
from dkmeans.kernels.dense import tile as tiles
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.dense.screens import TINY, Screen
from dkmeans.kernels.dense.tile import BATCH, Tile
from dkmeans.kernels.dense.tree import Tree, search_tree
from dkmeans.kernels.jit import jit_part
from dkmeans.kernels.norms import Norm
from dkmeans.kernels.vector import F64, Vec, emitted

# A screen gives way once it has overdrawn its patience by that of this many rows.
GRACE = 256
# What a second look in bytes costs, in float64 distances.
SECOND_LOOK = 1 / 4
# Contested centers are fetched this many ahead of their turn.
_LOOK_AHEAD = 10


def search(points, rows, first, lanes, centers, norm, screen, tile):  # type: ignore[no-untyped-def]
    """Fill the tile's labels and gaps for `rows[first : first + lanes]`. Only for kernels to call.

    Shortlists longer than one are filled too. Returns the number of float64 distances that it took, or of a tree's
    nodes. Where that is not zero, a label may be -1, which says that no distance was finite.
    """
    raise NotImplementedError


@overload(search, jit_options=dict(jit_part.keywords))
def _choose_search(points, rows, first, lanes, centers, norm, screen, tile):  # type: ignore[no-untyped-def]
    chosen = _search_by_tree if screen.instance_class is Tree else _search_by_screen
    return lambda points, rows, first, lanes, centers, norm, screen, tile: chosen(
        points, rows, first, lanes, centers, norm, screen, tile
    )


@jit_part
def _search_by_tree(
    points: Points, rows: np.ndarray, first: int, lanes: int, centers: np.ndarray, norm: Norm, tree: Tree, tile: Tile
) -> int:
    lists, taken = tile.shortlists, 0
    for lane in range(lanes):
        second, visited = search_tree(points, rows[first + lane], centers, norm, tree, tile.path, lists, lane)
        gap = exact.root(norm, second) - exact.root(norm, lists.reduced[lane, 0])
        tile.labels[lane], tile.gaps[lane] = (
            lists.labels[lane, 0],
            min(gap * (1 - 2.0**-20), 1e37) if gap > 1e-37 else 0,
        )
        taken += visited + 1
    return taken


@jit_part
def _search_by_screen(
    points: Points,
    rows: np.ndarray,
    first: int,
    lanes: int,
    centers: np.ndarray,
    norm: Norm,
    screen: Screen,
    tile: Tile,
) -> int:
    lists, k, taken = tile.shortlists, len(centers), 0
    # Scores alone can prove a label, but not the order of several, nor one from a single batch of many.
    always_doubtful = -1 if k > BATCH or lists.labels.shape[1] > 1 else 0
    doubtful = 0
    tiles.load(points, rows, first, screen, tile)
    for low in range(0, k, BATCH):
        tiles.score(points, rows, first, screen, tile, low)
        doubtful = (tiles.pick(screen, norm, tile, low) | always_doubtful) & (2 << lanes - 1) - 1
        if not doubtful:
            return 0
        if low == 0:
            for lane in range(TILE):
                shortlist.clear(lists, lane)
                tile.ceilings[lane] = math.inf if doubtful >> lane & 1 else -math.inf
        taken += _verify(points, rows[first:], centers, norm, screen, tile, low, doubtful)
    tiles.widen_gaps(screen, norm, tile)
    for lane in range(lanes):
        if doubtful >> lane & 1:
            tile.labels[lane] = lists.labels[lane, 0]
    return taken


@jit_part
def _verify(
    points: Points,
    rows: np.ndarray,
    centers: np.ndarray,
    norm: Norm,
    screen: Screen,
    tile: Tile,
    low: int,
    doubtful: int,
) -> int:
    """Offer the batch's contenders to the doubtful rows' shortlists. Returns the number of distances taken."""
    count, taken = min(len(centers) - low, BATCH), 0
    # The lowest scores go first. They are likely the nearest, and so bring the ceilings down for the rest.
    for place in range(min(tile.shortlists.labels.shape[1], count) if low == 0 else 1):
        if place:
            tiles.pick(screen, norm, tile, low)
        pending = doubtful
        while pending:
            lane, pending = trailing_zeros(pending), pending & pending - 1
            line = tile.labels[lane] - low
            if not tiles.score_of(tile, line, lane) > tile.ceilings[lane]:
                taken += _offer(points, rows[lane], centers, norm, screen, tile, lane, low + line)
                tiles.rule_out(tile, line, lane)
    contested, n_contested = tile.contested, np.uint64(0)
    for line in range(count):
        contested[n_contested] = line
        n_contested += np.uint64(tiles.contenders(tile, line) != 0)
    for number in range(np.int64(n_contested)):
        tiles.prefetch_second_look(screen, low + contested[min(number + _LOOK_AHEAD, np.int64(n_contested) - 1)])
        line = np.int64(contested[number])
        pending = tiles.contenders(tile, line) & doubtful
        while pending:
            lane, pending = trailing_zeros(pending), pending & pending - 1
            taken += _offer(points, rows[lane], centers, norm, screen, tile, lane, low + line)
    return taken


@emitted(types.float64)
def _unit(screen: Screen, norm: Norm) -> Vec:
    """What turns a reduced distance into the screen's units."""
    unit = screen.frame.unit.to(F64)
    return unit * unit if norm.exponent == 2 else unit


@jit_part
def _offer(
    points: Points, row: int, centers: np.ndarray, norm: Norm, screen: Screen, tile: Tile, lane: int, label: int
) -> float:
    if tiles.fails_second_look(screen, tile, label, lane):
        return SECOND_LOOK
    last = shortlist.offer(tile.shortlists, lane, label, exact.reduced_distance(points, row, norm, centers, label))
    tile.ceilings[lane] = last * _unit(screen, norm) * (1 + 2.0**-20) + TINY
    return 1.0
