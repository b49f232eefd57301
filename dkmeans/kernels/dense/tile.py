"""The tile loop: a tile of rows against every center, one row a lane.

With rows in the lanes the running minimum needs no horizontal step, and any rows can share a tile,
so those that survive pruning are packed for free. What is multiplied and added is up to the screen.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from dkmeans.kernels.cpu import GROUP, LANES, TILE
from dkmeans.kernels.dense.points import Points, feature_runs
from dkmeans.kernels.dense.screens import Screen
from dkmeans.kernels.norms import Norm
from dkmeans.kernels.vector import (
    F32,
    I32,
    Array,
    Variable,
    Vec,
    concatenate,
    emitted,
    full,
    index,
    loop,
    maximum,
    minimum,
    when,
    where,
)


class Tile(NamedTuple):
    """Scratch space. Every array has one column a row of the tile."""

    features: Any  # the rows, transposed into the screen's frame
    scores: Any  # one line a center
    extents: Any  # what the screen notes of each row to bound its error
    labels: Any
    ceilings: Any  # a center that scores above this is not the nearest
    gaps: Any  # the second nearest center is at least this much farther than the nearest
    least: Any  # the smallest float64 reduced distance so far, while a row is verified

    def aligned(self) -> "Tile":
        return self._replace(features=self.features.aligned(), scores=self.scores.aligned())


def new_tile(screen: Screen) -> Tile:
    origin = screen.frame.origin
    kind = screen.frame.unit.dtype
    spare = 2 + GROUP  # lines for a short last run of features or group of centers, and for alignment
    features, scores = (np.empty((len(origin) + spare, TILE), kind), np.empty((screen.frame.k + spare, TILE), kind))
    extents, labels = np.empty((4, TILE), kind), np.empty(TILE, np.int32)
    return Tile(features, scores, extents, labels, np.empty(TILE, kind), np.empty(TILE, kind), np.empty(TILE))


def _transpose(four: list[Vec]) -> list[Vec]:
    """Transpose each 4 x 4 square of four vectors, by shuffles that stay within 128 bits."""

    def mix(pair: list[Vec], pattern: tuple[int, ...]) -> Vec:
        a, b = pair
        squares = range(0, a.lanes, 4)
        return a.shuffle(b, [low + lane % 4 + lane // 4 * a.lanes for low in squares for lane in pattern])

    for patterns in ((0, 4, 1, 5), (2, 6, 3, 7)), ((0, 1, 4, 5), (2, 3, 6, 7)):
        four = [mix(pair, pattern) for pattern in patterns for pair in (four[:2], four[2:])]
    return [four[0], four[2], four[1], four[3]]


def _load(points: Points, rows: Array, first: Vec, screen: Screen, tile: Tile) -> None:
    frame = screen.frame
    unit = frame.unit.to(frame.origin.kind)
    with loop(TILE, LANES) as lane:
        strip = [rows[first + lane + offset] for offset in range(LANES)]
        readers = [points.reader(strip[offset::4], frame.origin.kind) for offset in range(4)]
        for features in feature_runs(points.values.shape[1], 4):
            origin = concatenate([features.of(frame.origin)] * (LANES // 4))
            four = [((read(features) - origin) * unit).to(tile.features.kind) for read in readers]
            for offset, feature in enumerate(_transpose(four)):
                tile.features.store((features.start + offset) * TILE + lane, feature)


def _prefetch(points: Points, rows: Array, first: Vec, start: Vec, count: Vec) -> None:
    """Ask for some rows of a tile ahead of time, while the arithmetic leaves the memory idle."""
    line = 64 // points.values.itemsize
    lanes = minimum(count, index(TILE) - start)
    with loop(lanes) as lane:
        points.values[rows[first + start + lane]].prefetch(0)
    with when(points.values.shape[1] > line - 1), loop(lanes) as lane:
        row = points.values[rows[first + start + lane]]
        with loop(row.shape[0], line) as at:
            row.prefetch(at + line)


@emitted()
def score(points: Points, rows: Array, first: Vec, screen: Screen, tile: Tile) -> None:
    """Score `rows[first : first + TILE]` against every center. `rows` runs on for another tile."""
    tile = tile.aligned()
    _load(points, rows, first, screen, tile)
    screen.measure(tile.features, tile.extents)
    group = GROUP if tile.scores.kind == F32 else GROUP // 2
    share = (screen.frame.k + (TILE * group - 1)) / screen.frame.k  # of the next tile's rows, for each group
    with loop(screen.frame.k, group) as j:
        _prefetch(points, rows, first + TILE, j / group * share, share)
        centers = [screen.panel[j + offset] for offset in range(group)]
        totals = [Variable(screen.start(j + offset, tile.extents)) for offset in range(group)]
        with loop(screen.panel.shape[1]) as depth:
            x = tile.features.load(depth * TILE, TILE)
            for total, center in zip(totals, centers, strict=True):
                total.value = screen.step(total.value, x, center[depth])
        for offset, total in enumerate(totals):
            tile.scores.store((j + offset) * TILE, screen.finish(total.value, j + offset, tile.extents))


@emitted()
def rule_out(tile: Tile, label: Vec, lane: Vec) -> None:
    tile.aligned().scores[label].store(lane, full(1, np.inf))


@emitted(types.int64)
def pick(screen: Screen, norm: Norm, tile: Tile) -> Vec:
    """Label each row by its lowest score. Returns a bit for each row whose label that does not prove."""
    scores = tile.aligned().scores
    best, second = Variable(full(TILE, np.inf)), Variable(full(TILE, np.inf))
    label = Variable(full(TILE, 0, I32))
    with loop(screen.frame.k) as j:
        current = scores.load(j * TILE, TILE)
        label.value = where(current < best.value, j.cast("trunc", I32), label.value)
        second.value = minimum(second.value, maximum(best.value, current))
        best.value = minimum(current, best.value)
    ceiling = screen.ceiling(best.value, label.value, tile.extents)
    gap = norm.root(maximum(second.value, 0)) - norm.root(ceiling)
    tile.labels.store(0, label.value)
    tile.ceilings.store(0, ceiling)
    tile.gaps.store(0, minimum(maximum(gap * (screen.frame.unit.like(1) / screen.frame.unit), 0), 1e37))
    return (~(gap > 0)).mask()  # NaN proves nothing


@emitted(types.int64)
def contenders(tile: Tile, label: Vec) -> Vec:
    """A bit for each row whose nearest center may be this one."""
    return (~(tile.aligned().scores.load(label * TILE, TILE) > tile.ceilings.load(0, TILE))).mask()


@emitted()
def store_distances(screen: Screen, norm: Norm, tile: Tile, out: Array, first: Vec) -> None:
    """Copy the scores, in the points' units, to the columns of `out` that start at `first`."""
    scores = tile.aligned().scores
    length = screen.frame.unit.like(1) / screen.frame.unit
    with loop(screen.frame.k) as j:
        out[j].store(first, norm.root(scores.load(j * TILE, TILE)) * length)
