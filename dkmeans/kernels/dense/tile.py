"""The tile loop: a tile of rows against a panel of centers, one row a lane.

With rows in the lanes the running minimum needs no horizontal step, and any rows can share a tile,
so those that survive pruning are packed for free. What is multiplied and added is up to the screen.
"""

from typing import NamedTuple

import numpy as np
from numba import types

from dkmeans.kernels.cpu import GROUP, LANES, TILE
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.dense.screens import SPAN, Differences, Heads, Screen, Span, feature_lines
from dkmeans.kernels.dense.shortlist import Shortlists, new_shortlists
from dkmeans.kernels.dense.tree import Path, Tree, new_path
from dkmeans.kernels.norms import Norm
from dkmeans.kernels.vector import (
    F32,
    I32,
    Array,
    Operand,
    Variable,
    Vec,
    concatenate,
    emitted,
    feature_runs,
    full,
    index,
    loop,
    maximum,
    minimum,
    when,
    where,
)

# Centers scored before their scores are looked at: few enough for the scores to stay in the cache, and enough
# for the best of them to rule out most of the others.
BATCH = 16384
# Of a wider row, only the start is fetched ahead of time: the rest would push the tile out of the cache.
_MAX_PREFETCHED = 2048


class Tile(NamedTuple):
    """Scratch space. Every array has one column a row of the tile."""

    features: Operand  # the rows, transposed into the screen's frame
    scores: Operand  # one line a center of the batch
    notes: Operand  # what the screen notes of each row
    lowest: Operand  # the two lowest scores of all batches so far
    ceilings: Operand  # a center that scores above this is of no interest
    contested: Operand  # the lines of scores that are under some row's ceiling; no column a row
    labels: Operand
    gaps: Operand  # the second nearest center is at least this much farther than the nearest
    shortlists: Shortlists
    path: Path | None  # for a tree

    def aligned(self) -> "Tile":
        return self._replace(features=self.features.aligned(), scores=self.scores.aligned())


def new_tile(screen: Screen | Tree, n_nearest: int = 1) -> Tile:
    if isinstance(screen, Tree):
        kind, features, scores, path = np.dtype(np.float32), 0, 0, new_path(screen)
    else:
        kind, features, scores, path = screen.frame.unit.dtype, feature_lines(screen), min(screen.frame.k, BATCH), None
    spare = 2 + GROUP  # lines for a short last run of features or group of centers, and for alignment
    lines = (np.empty((count, TILE), kind) for count in (features + spare, scores + spare, 5, 2))
    ceilings, labels, gaps = np.empty(TILE, kind), np.empty(TILE, np.int32), np.empty(TILE, kind)
    return Tile._make(
        (*lines, ceilings, np.zeros(scores + 1, np.uint32), labels, gaps, new_shortlists(n_nearest), path)
    )


def _transpose(four: list[Vec]) -> list[Vec]:
    """Transpose each 4 x 4 square of four vectors, by shuffles that stay within 128 bits."""

    def mix(pair: list[Vec], pattern: tuple[int, ...]) -> Vec:
        a, b = pair
        squares = range(0, a.lanes, 4)
        return a.shuffle(b, [low + lane % 4 + lane // 4 * a.lanes for low in squares for lane in pattern])

    for patterns in ((0, 4, 1, 5), (2, 6, 3, 7)), ((0, 1, 4, 5), (2, 3, 6, 7)):
        four = [mix(pair, pattern) for pattern in patterns for pair in (four[:2], four[2:])]
    return [four[0], four[2], four[1], four[3]]


def _load(points: Points, rows: Array, first: Vec, screen: Screen, tile: Tile, span: Span) -> None:
    frame = screen.frame
    unit = frame.unit.to(frame.origin.kind)
    with loop(TILE, LANES) as lane:
        strip = [rows[first + lane + offset] for offset in range(LANES)]
        readers = [points.reader(strip[offset::4], frame.origin.kind) for offset in range(4)]
        for run in feature_runs(span.width, 4):
            features = run._replace(start=span.start + run.start)
            origin = concatenate([features.of(frame.origin)] * (LANES // 4))
            four = [((read(features) - origin) * unit).to(tile.features.kind) for read in readers]
            for offset, feature in enumerate(_transpose(four)):
                tile.features.store((run.start + offset) * TILE + lane, feature)
    screen.measure(tile.features, tile.notes, span)


@emitted()
def load(points: Points, rows: Array, first: Vec, screen: Screen, tile: Tile) -> None:
    """Take in `rows[first : first + TILE]`. A screen that goes span by span does so while it scores."""
    if not isinstance(screen, Differences):
        _load(points, rows, first, screen, tile.aligned(), Span(index(0), points.values.shape[1]))


def _prefetch(points: Points, rows: Array, first: Vec, start: Vec, count: Vec) -> None:
    """Ask for some rows of a tile ahead of time, while the arithmetic leaves the memory idle."""
    line = 64 // points.values.itemsize
    lanes = minimum(count, index(TILE) - start)
    with loop(lanes) as lane:
        points.values[rows[first + start + lane]].prefetch(0)
    with when(points.values.shape[1] > line - 1), loop(lanes) as lane:
        row = points.values[rows[first + start + lane]]
        with loop(minimum(row.shape[0], _MAX_PREFETCHED), line) as at:
            row.prefetch(at + line)


def _batch_size(screen: Screen, low: Vec) -> Vec:
    return minimum(screen.frame.k - low, BATCH)


@emitted()
def score(points: Points, rows: Array, first: Vec, screen: Screen, tile: Tile, low: Vec) -> None:
    """Score the loaded rows against the batch of centers that starts at `low`. `rows` runs on for another tile."""
    tile, d, count = tile.aligned(), points.values.shape[1], _batch_size(screen, low)
    group = GROUP if tile.scores.kind == F32 else GROUP // 2
    share = (count + (TILE * group - 1)) / count  # of the next tile's rows, for each group

    def score_span(span: Span) -> None:
        with loop(count, group) as j:
            _prefetch(points, rows, first + TILE, j / group * share, where(low + span.start > 0, 0, share))
            scores = screen.scores([low + j + offset for offset in range(group)], tile.features, tile.notes, span)
            for offset, new in enumerate(scores):
                line = (j + offset) * TILE
                if isinstance(screen, Differences):
                    new = where(span.start > 0, screen.norm.join(tile.scores.load(line, TILE), new), new)
                tile.scores.store(line, new)

    if isinstance(screen, Differences):
        with loop(d, SPAN) as start:
            span = Span(start, minimum(d - start, SPAN))
            _load(points, rows, first, screen, tile, span)
            score_span(span)
    else:
        score_span(Span(index(0), d))


@emitted(types.int64)
def pick(screen: Screen, norm: Norm, tile: Tile, low: Vec) -> Vec:
    """Label each row by its lowest score in the batch. Returns a bit for each row whose label that does not prove."""
    scores = tile.aligned().scores
    best, second = Variable(full(TILE, np.inf)), Variable(full(TILE, np.inf))
    line = Variable(full(TILE, 0, I32))
    with loop(_batch_size(screen, low)) as j:
        current = scores.load(j * TILE, TILE)
        line.value = where(current < best.value, j.cast("trunc", I32), line.value)
        second.value = minimum(second.value, maximum(best.value, current))
        best.value = minimum(current, best.value)
    with when(low > 0):
        before = tile.lowest.load(0, TILE)
        second.value = minimum(minimum(second.value, tile.lowest.load(TILE, TILE)), maximum(before, best.value))
        best.value = minimum(before, best.value)
    label = line.value + low.cast("trunc", I32)
    tile.labels.store(0, label)
    tile.lowest.store(0, best.value)
    tile.lowest.store(TILE, second.value)
    gap = _gap(screen, norm, second.value, screen.ceiling(best.value, label, tile.notes))
    tile.gaps.store(0, gap)
    return (~(gap > 0)).mask()


def _gap(screen: Screen, norm: Norm, second: Vec, ceiling: Vec) -> Vec:
    """In the points' units. Zero if nothing is proved, as by NaN."""
    gap = norm.root(maximum(second, 0)) - norm.root(ceiling)
    return minimum(maximum(gap * (screen.frame.unit.like(1) / screen.frame.unit), 0), 1e37)


@emitted()
def widen_gaps(screen: Screen, norm: Norm, tile: Tile) -> None:
    """Take the gaps again, from the ceilings that verifying has found."""
    gap = _gap(screen, norm, tile.lowest.load(TILE, TILE), tile.ceilings.load(0, TILE))
    tile.gaps.store(0, where(tile.ceilings.load(0, TILE) < 0, tile.gaps.load(0, TILE), gap))


@emitted()
def copy_words(tile: Tile, lane: Vec, out: Array) -> None:
    """Copy one row out of a tile that is rounded to bytes."""
    features = tile.aligned().features
    with loop(out.shape[0]) as word:
        out.store(word, features[word][lane].bits())


@emitted(types.float32)
def score_of(tile: Tile, line: Vec, lane: Vec) -> Vec:
    return tile.aligned().scores[line][lane]


@emitted()
def rule_out(tile: Tile, line: Vec, lane: Vec) -> None:
    tile.aligned().scores[line].store(lane, full(1, np.inf))


@emitted(types.boolean)
def fails_second_look(screen: Screen, tile: Tile, label: Vec, lane: Vec) -> Vec:
    """Whether a screen that has a finer score for single pairs rules this one out by it."""
    if not isinstance(screen, Heads):
        return index(0) > 0
    return screen.closer_score(label, lane, tile.aligned().features, tile.notes) > tile.ceilings[lane]


@emitted()
def prefetch_second_look(screen: Screen, label: Vec) -> None:
    if isinstance(screen, Heads):
        with loop(screen.whole.words + 15, 16) as word:
            screen.whole.panel[label].prefetch(word)


@emitted(types.int64)
def contenders(tile: Tile, line: Vec) -> Vec:
    """A bit for each row whose ceiling does not rule out this center of the batch."""
    return (~(tile.aligned().scores.load(line * TILE, TILE) > tile.ceilings.load(0, TILE))).mask()


@emitted()
def store_distances(screen: Screen, norm: Norm, tile: Tile, low: Vec, out: Array, first: Vec) -> None:
    """Copy the batch's scores, in the points' units, to the columns of `out` that start at `first`."""
    scores = tile.aligned().scores
    length = screen.frame.unit.like(1) / screen.frame.unit
    with loop(_batch_size(screen, low)) as j:
        out[low + j].store(first, norm.root(scores.load(j * TILE, TILE)) * length)
