"""The search for a tile's nearest centers: screen them a batch at a time, and verify those that stay in contention."""

import math
from collections.abc import Callable

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import overload

from dkmeans.kernels.cpu import TILE
from dkmeans.kernels.dense import exact, shortlist, verdicts
from dkmeans.kernels.dense import tile as tiles
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.dense.screens import Screen
from dkmeans.kernels.dense.tile import BATCH, Tile
from dkmeans.kernels.dense.tree import Tree, search_tree
from dkmeans.kernels.jit import jit_part
from dkmeans.kernels.norms import Norm

# Each row adds to a screen's credit, and the work that it leaves is taken off. It starts with this many rows' credit.
HEAD_START_ROWS = 256
# What a second look in bytes costs, in float64 distances.
_SECOND_LOOK = 1 / 4
# Contested centers are fetched this many ahead of their turn.
_LOOK_AHEAD = 10


def search(
    points: Points,
    rows: np.ndarray,
    first: int,
    lanes: int,
    centers: np.ndarray,
    norm: Norm,
    screen: Screen | Tree,
    tile: Tile,
) -> float:
    """Fill the tile's labels and gaps for `rows[first : first + lanes]`. Only for kernels to call.

    Numba puts `_search_by_screen` or `_search_by_tree` in its place, by the type of `screen`.

    Shortlists longer than one are filled too. Returns the work that the screen left, counted in float64 distances or
    in a tree's nodes. Where that is not zero, a label may be -1, which says that no distance was finite.
    """
    raise TypeError("search is compiled into its callers")


@overload(search, jit_options=dict(jit_part.keywords), strict=False)
def _choose_search(*arguments: types.Type) -> Callable[..., float]:
    return _search_by_tree if arguments[-2].instance_class is Tree else _search_by_screen


def _search_by_tree(
    points: Points, rows: np.ndarray, first: int, lanes: int, centers: np.ndarray, norm: Norm, tree: Tree, tile: Tile
) -> float:
    lists, work = tile.shortlists, 0.0
    for lane in range(lanes):
        second, visited = search_tree(points, rows[first + lane], centers, norm, tree, tile.path, lists, lane)
        gap = exact.root(norm, second) - exact.root(norm, lists.reduced[lane, 0])
        tile.labels[lane] = lists.labels[lane, 0]
        tile.gaps[lane] = min(gap * (1 - 2.0**-20), 1e37) if gap > 1e-37 else 0  # rounded down to float32
        work += visited + 1
    return work


def _search_by_screen(
    points: Points,
    rows: np.ndarray,
    first: int,
    lanes: int,
    centers: np.ndarray,
    norm: Norm,
    screen: Screen,
    tile: Tile,
) -> float:
    lists, k, work, doubtful = tile.shortlists, len(centers), 0.0, 0
    # Scores alone can prove a label, but not the order of several, nor from one batch among others.
    provable = k <= BATCH and lists.labels.shape[1] == 1
    tiles.load(points, rows, first, screen, tile)
    for low in range(0, k, BATCH):
        tiles.score(points, rows, first, screen, tile, low)
        doubtful = (verdicts.prove(screen, norm, tile, low) | (0 if provable else -1)) & (2 << lanes - 1) - 1
        if not doubtful:
            return 0.0
        if low == 0:
            for lane in range(TILE):
                shortlist.clear(lists, lane)
                tile.ceilings[lane] = math.inf if doubtful >> lane & 1 else -math.inf
        work += _verify(points, rows[first:], centers, norm, screen, tile, low, doubtful)
    verdicts.widen_gaps(screen, norm, tile)
    for lane in range(lanes):
        if doubtful >> lane & 1:
            tile.labels[lane], tile.gaps[lane] = lists.labels[lane, 0], tile.gaps[lane] if provable else 0
    return work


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
) -> float:
    """Offer the batch's contenders to the doubtful rows' shortlists."""
    work = 0.0
    # The lowest scores go first. They are likely the nearest, and so bring the ceilings down for the rest.
    for place in range(min(tile.shortlists.labels.shape[1], BATCH) if low == 0 else 1):
        if place:
            verdicts.pick_again(screen, tile, low)
        pending = doubtful
        while pending:
            lane, pending = trailing_zeros(pending), pending & pending - 1
            if verdicts.take_out(tile, tile.labels[lane] - low, lane):
                work += _offer(points, rows[lane], centers, norm, screen, tile, lane, np.int64(tile.labels[lane]))
    count, lines = verdicts.list_contested(screen, tile, low, doubtful), tile.contested[1]
    for number in range(count):
        verdicts.prefetch_second_look(screen, low + lines[min(number + _LOOK_AHEAD, count - 1)])
        pending = verdicts.contenders(tile, np.int64(lines[number])) & doubtful
        while pending:
            lane, pending = trailing_zeros(pending), pending & pending - 1
            work += _offer(points, rows[lane], centers, norm, screen, tile, lane, low + lines[number])
    return work


@jit_part
def _offer(
    points: Points, row: int, centers: np.ndarray, norm: Norm, screen: Screen, tile: Tile, lane: int, label: int
) -> float:
    if verdicts.fails_second_look(screen, tile, label, lane):
        return _SECOND_LOOK
    last = shortlist.offer(tile.shortlists, lane, label, exact.reduced_distance(points, row, norm, centers, label))
    verdicts.set_ceiling(screen, norm, tile, lane, last)
    return 1.0
