"""The tile loop: a tile of rows against a batch of centers, one row a lane.

With rows in the lanes the running minimum needs no horizontal step, and any rows can share a tile,
so those that survive pruning are packed for free. What is multiplied and added is up to the screen.

A *line* is one row of a scratch array, with a number for each row of the tile. Functions marked `@emitted` write
vector instructions into their compiled caller; `kernels.vector` explains how.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dkmeans.kernels.cpu import GROUP, TILE
from dkmeans.kernels.dense import loading
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.dense.screens import PADDING, SPAN, Differences, Screen, Span, feature_lines
from dkmeans.kernels.dense.shortlist import Shortlists, new_shortlists
from dkmeans.kernels.dense.tree import Path, Tree, new_path
from dkmeans.kernels.norms import L2, Norm
from dkmeans.kernels.vector import (
    F32,
    I32,
    Array,
    Operand,
    Variable,
    Vec,
    emitted,
    full,
    index,
    loop,
    maximum,
    minimum,
    when,
    where,
)

# Centers scored before their scores are looked at. The more, the nearer the best of them, which then rules out more of
# the others; but their scores take up to 8 MB. A line's number must fit in 16 bits.
BATCH = min(2**21 // TILE, 2**16)


class Tile(NamedTuple):
    """Scratch space. Down to `gaps`, every array has one column a row of the tile."""

    features: Operand  # the rows, transposed into the screen's frame
    scores: Operand  # one line a center of the batch
    minima: Operand  # one line a group of centers: its lowest score
    notes: Operand  # what the screen notes of each row
    lowest: Operand  # the batch's two lowest scores
    ceilings: Operand  # a center that scores above this is of no interest
    labels: Operand
    gaps: Operand  # the second nearest center is at least this much farther than the nearest
    contested: Operand  # two lists: the groups, and the centers, that score under some row's ceiling
    shortlists: Shortlists
    path: Path | None  # through a tree

    def aligned(self) -> Tile:
        return self._replace(
            features=self.features.aligned(), scores=self.scores.aligned(), minima=self.minima.aligned()
        )


def new_tile(screen: Screen | Tree, n_nearest: int = 1) -> Tile:
    if isinstance(screen, Tree):
        kind, features, batch, path = np.dtype(np.float32), 0, 0, new_path(screen)
    else:
        kind, features, batch, path = screen.frame.unit.dtype, feature_lines(screen), min(screen.frame.k, BATCH), None
    spare = 2 + GROUP  # lines for a short last run of features or group of centers, and for alignment
    return Tile(
        features=np.empty((features + spare, TILE), kind),
        scores=np.empty((batch + spare, TILE), kind),
        minima=np.empty((batch // GROUP + spare, TILE), kind),
        notes=np.empty((5, TILE), kind),
        lowest=np.empty((2, TILE), kind),
        ceilings=np.empty(TILE, kind),
        labels=np.empty(TILE, np.int32),
        gaps=np.empty(TILE, kind),
        contested=np.empty((2, batch + spare), np.uint32),
        shortlists=new_shortlists(n_nearest),
        path=path,
    )


def _load(points: Points, rows: Array, screen: Screen, tile: Tile, span: Span) -> None:
    norm = screen.norm if isinstance(screen, Differences) else L2()
    loading.transpose_rows(points, rows, screen.frame, norm, span, tile.features, tile.notes)
    screen.measure(tile.features, tile.notes, span, tile.notes.load(0, TILE))


@emitted()
def load(points: Points, rows: Array, first: Vec, screen: Screen, tile: Tile) -> None:
    """Take in `rows[first : first + TILE]`. A screen that goes span by span does so while it scores."""
    if not isinstance(screen, Differences):
        _load(points, rows.after(first), screen, tile.aligned(), Span(index(0), points.values.shape[1]))


def batch_size(screen: Screen, low: Vec) -> Vec:
    return minimum(screen.frame.k - low, BATCH)


@emitted()
def score(points: Points, rows: Array, first: Vec, screen: Screen, tile: Tile, low: Vec) -> None:
    """Score the loaded rows against the batch of centers that starts at `low`. `rows` runs on for another tile."""
    tile, rows, d, count = tile.aligned(), rows.after(first), points.values.shape[1], batch_size(screen, low)
    group = GROUP if tile.scores.kind == F32 else GROUP // 2
    fetched = loading.prefetch_stretch(points, rows.after(TILE))
    share = (count + (TILE * group - 1)) / count  # of the next tile's rows, to be fetched with each group

    def each_group(span: Span) -> Iterator[list[tuple[Vec, Vec]]]:
        with loop(count, group) as j:
            with when(~fetched & (low + span.start < 1)):
                loading.prefetch_rows(points, rows.after(TILE), j / group * share, share)
            lines = [j + offset for offset in range(group)]
            scores = screen.scores([low + line for line in lines], tile.features, tile.notes, span)
            yield list(zip(lines, scores, strict=True))

    if isinstance(screen, Differences):
        with loop(d, SPAN) as start:
            span = Span(start, minimum(d - start, SPAN))
            _load(points, rows, screen, tile, span)
            for line, new in itertools.chain.from_iterable(each_group(span)):
                joined = screen.norm.join(tile.scores.load(line * TILE, TILE), new)
                tile.scores.store(line * TILE, where(start > 0, joined, new))
    else:  # These scores are final, so they are picked from while still in registers.
        picker = _Picker(tile, count)
        for scores in each_group(Span(index(0), d)):
            for line, new in scores:
                tile.scores.store(line * TILE, new)
            picker.add_group(scores)
        picker.finish(low)


def pick(screen: Screen, tile: Tile, low: Vec) -> None:
    """Emit the choice of each row's lowest score in the batch, from the stored scores."""
    tile, count = tile.aligned(), batch_size(screen, low)
    for offset in range(GROUP - 1):
        tile.scores.store((count + offset) * TILE, full(TILE, PADDING))
    picker = _Picker(tile, count)
    with loop(count, GROUP) as j:
        picker.add_group([(j + offset, tile.scores.load((j + offset) * TILE, TILE)) for offset in range(GROUP)])
    picker.finish(low)


class _Picker:
    """Fills a tile's `labels`, `lowest` and `minima` from a batch's scores.

    A score's last bits are replaced by its line, and it is compared as an integer, so that one minimum finds both.
    Integers order like floats, except among the negative ones; but those are all in contention anyway.
    """

    def __init__(self, tile: Tile, count: Vec) -> None:
        self._tile = tile
        self._last = self._line_bits = count.cast("trunc", I32) - 1
        for shift in 1, 2, 4, 8:
            self._line_bits |= self._line_bits >> shift
        self._line_bits |= GROUP - 1
        self._best, self._second = (Variable(full(TILE, PADDING).bits()) for _ in range(2))

    def add_group(self, scores: Sequence[tuple[Vec, Vec]]) -> None:
        a, b, c, d = (score.bits() & ~self._line_bits | line.cast("trunc", I32) for line, score in scores)
        group = _two_lowest((minimum(a, b), maximum(a, b)), (minimum(c, d), maximum(c, d)))
        self._tile.minima.store(scores[0][0] * (TILE // GROUP), group[0] & ~self._line_bits)
        self._best.value, self._second.value = _two_lowest((self._best.value, self._second.value), group)

    def finish(self, low: Vec) -> None:
        """Label by the lowest score. Round that score up, and the second down."""
        best, second = self._best.value, self._second.value
        self._tile.labels.store(0, minimum(best & self._line_bits, self._last) + low.cast("trunc", I32))
        # All the scores of a row beyond float32's range are NaN, which is passed over if it has no sign.
        first = self._tile.scores.load(0, TILE)
        self._tile.lowest.store(0, (best | self._line_bits).cast("bitcast", F32))
        self._tile.lowest.store(TILE, where(first.differs(first), 0, second & ~self._line_bits).cast("bitcast", F32))


def _two_lowest(a: tuple[Vec, Vec], b: tuple[Vec, Vec]) -> tuple[Vec, Vec]:
    """Of two ordered pairs."""
    return minimum(a[0], b[0]), minimum(maximum(a[0], b[0]), minimum(a[1], b[1]))


@emitted()
def copy_labels(tile: Tile, out: Array, first: Vec) -> None:
    out.store(first, tile.labels.load(0, TILE))


@emitted()
def copy_words(tile: Tile, lane: Vec, out: Array) -> None:
    """Copy one row out of a tile that is rounded to bytes."""
    features = tile.aligned().features
    with loop(out.shape[0]) as word:
        out.store(word, features[word][lane].bits())


@emitted()
def store_distances(screen: Screen, norm: Norm, tile: Tile, low: Vec, out: Array, first: Vec) -> None:
    """Copy the batch's scores, in the points' units, to the columns of `out` that start at `first`."""
    scores = tile.aligned().scores
    length = screen.frame.unit.like(1) / screen.frame.unit
    with loop(batch_size(screen, low)) as j:
        out[low + j].store(first, norm.root(scores.load(j * TILE, TILE)) * length)
