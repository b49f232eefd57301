"""A tree of boxes around the centers. With few features, a row then meets only a few of many centers.

The distance to a box is a lower bound for every center in it. A node has several children, whose boxes are measured
at once, one a lane; on the last level a box is a single center.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros

from dkmeans.kernels.dense import exact, shortlist
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.jit import jit_part
from dkmeans.kernels.norms import Norm
from dkmeans.kernels.vector import F64, Array, Operand, Variable, Vec, emitted, full, loop, maximum, minimum

# Children a node. A power of two.
_WIDTH = 16


class Tree(NamedTuple):
    boxes: Operand  # (node, feature, the children's lower edges and then their upper ones), level after level
    levels: Operand  # the first node of each level, from the root down
    order: Operand  # the centers, as the last level has them


class Path(NamedTuple):
    """Scratch space for the search of one row."""

    point: Operand
    bounds: Operand  # for each level, the distances to the children of the node on the path; infinite once visited


def new_path(tree: Tree) -> Path:
    return Path(np.empty(exact.padded(tree.boxes.shape[1])), np.empty((len(tree.levels), _WIDTH)))


def build_tree(centers: np.ndarray) -> Tree:
    d, order = centers.shape[1], _split_order(centers)
    lows = highs = centers[order]
    levels: list[np.ndarray] = []
    while not levels or len(lows) > 1:
        empty = np.full((-len(lows) % _WIDTH, d), np.inf)  # Such a box is infinitely far from any row.
        lows = np.concatenate([lows, empty]).reshape(-1, _WIDTH, d)
        highs = np.concatenate([highs, -empty]).reshape(-1, _WIDTH, d)
        levels.insert(0, np.concatenate([lows, highs], axis=1).swapaxes(1, 2))
        lows, highs = lows.min(axis=1), highs.max(axis=1)
    starts = np.cumsum([0, *map(len, levels[:-1])])
    return Tree(np.ascontiguousarray(np.concatenate(levels)), starts, order)


def _split_order(centers: np.ndarray) -> np.ndarray:
    """An order in which runs of 2, 4, 8, ... nodes' worth of centers lie close together, as in a k-d tree."""
    k, d = centers.shape
    size = 1 << (k - 1).bit_length()
    columns, order = np.full((d, size), np.nan), np.arange(size)  # NaN sorts last, so the padding stays at the end.
    columns[:, :k] = centers.T
    while size > _WIDTH:
        runs = columns.take(order, axis=1).reshape(d, -1, size)
        widest = (np.fmax.reduce(runs, axis=2) - np.fmin.reduce(runs, axis=2)).argmax(axis=0)
        halves = runs[widest, np.arange(len(widest))].argpartition(size // 2, axis=1)
        order, size = np.take_along_axis(order.reshape(-1, size), halves, axis=1).ravel(), size // 2
    return order[order < k].astype(np.int32)


@emitted()
def _measure_children(tree: Tree, path: Path, norm: Norm, level: Vec, node: Vec) -> None:
    boxes, total = tree.boxes[tree.levels[level] + node], Variable(full(_WIDTH, 0, F64))
    with loop(boxes.shape[0]) as feature:
        x, lows, highs = path.point[feature], boxes[feature].load(0, _WIDTH), boxes[feature].load(_WIDTH, _WIDTH)
        total.value = norm.add(total.value, maximum(maximum(lows - x, highs.like(x) - highs), 0))
    # Lowered by more than another order of additions can change.
    path.bounds[level].store(0, total.value * (1 - 2.0**-40) - 1e-300)


@emitted(types.int64)
def _nearest_children(bounds: Array, level: Vec) -> Vec:
    """A bit for each child whose bound is the lowest."""
    line = bounds[level].load(0, _WIDTH)
    return (~(line > line.fold(minimum))).mask()


@jit_part
def search_tree(
    points: Points,
    row: int,
    centers: np.ndarray,
    norm: Norm,
    tree: Tree,
    path: Path,
    lists: shortlist.Shortlists,
    lane: int,
) -> tuple[float, int]:
    """Fill a row's shortlist, nearest box first.

    Returns a lower bound on the reduced distance to its second nearest center, and the number of nodes visited.
    """
    shortlist.clear(lists, lane)
    exact.copy_row(points, row, path.point)
    for feature in range(centers.shape[1]):
        if not math.isfinite(path.point[feature]):
            return 0.0, 0
    bounds, last = path.bounds, len(tree.levels) - 1
    level, node, visited = 0, 0, 1
    ceiling = lowest = second = math.inf
    _measure_children(tree, path, norm, level, node)
    while level >= 0:
        child = trailing_zeros(_nearest_children(bounds, level))
        bound, bounds[level, child] = bounds[level, child], math.inf
        if bound > ceiling or bound == math.inf:
            level, node, second = level - 1, node // _WIDTH, min(second, bound)
        elif level < last:
            level, node, visited = level + 1, node * _WIDTH + child, visited + 1
            _measure_children(tree, path, norm, level, node)
        else:
            label = tree.order[node * _WIDTH + child]
            ceiling = shortlist.offer(lists, lane, label, exact.reduced_distance(points, row, norm, centers, label))
            lowest, second = min(lowest, bound), min(second, max(lowest, bound))
    return max(second, 0.0), visited
