"""Screens: fast, rounded distances that come with a bound on their error.

A screen's score for a row and a center never exceeds their true reduced distance, and its `ceiling` of a score is
never below it. So a center that scores above the best center's ceiling cannot be the nearest.

Each screen is a named tuple of arrays made from the centers, with the methods that the tile loop inlines:
`measure` takes note of a tile's rows, in `notes`, and `scores` compares them with a few centers.
Below, x and c are a row and a center in the screen's frame, and a row's `size` is its reduced distance from the origin.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from dkmeans.kernels import bytedot
from dkmeans.kernels.cpu import GROUP, TILE
from dkmeans.kernels.norms import L2, Norm, PartialL2
from dkmeans.kernels.vector import F32, Array, Operand, Variable, Vec, fma, full, index, loop, maximum, sqrt, where

# Above any error that underflow can cause, given centers within the unit cube.
TINY = 1e-30
# The squared length of the centers that fill up the last group, so that they score above all others.
PADDING = 1e38
# The features that `Differences` takes at a time. This bounds the tile's size and the rounding error in wide rows.
SPAN = 512
# The usual length of what rounding to bytes takes from a point, as a share of its own. See `Rounded`, which calls it b.
_BALANCE = 1 / bytedot.LIMIT


class Frame(NamedTuple):
    """Screens see `(point - origin) * unit`, so that neither a large offset nor an odd scale costs precision."""

    origin: Operand
    unit: Operand  # a power of two that brings the centers into the unit cube
    k: Operand
    error: Operand  # float32's relative error over one row, with room for the steps around the sum
    floor: Operand  # the error that does not shrink with x and c


class Span(NamedTuple):
    """The features that a tile holds."""

    start: Vec
    width: Vec


def _accumulate(
    features: Array, span: Span, centers: Sequence[Array], starts: Sequence[Vec], step: Callable[[Vec, Vec, Vec], Vec]
) -> list[Vec]:
    """For each center, fold `total = step(x, c, total)` over the features. The totals stay in registers."""
    totals = [Variable(start) for start in starts]
    with loop(span.width) as feature:
        x = features.load(feature * TILE, TILE)
        for total, center in zip(totals, centers, strict=True):
            total.value = step(x, center[span.start + feature], total.value)
    return [total.value for total in totals]


def _note_squares(frame: Frame, notes: Array, size: Vec) -> None:
    """The first line of notes is |x|^2, less its share of the error."""
    notes.store(0, size - fma(size, frame.error, frame.floor))


def _ceiling(frame: Frame, score: Vec, size: Vec) -> Vec:
    # A score is low by at most 2 (error (|x|^2 + |c|^2) + floor), and |c|^2 <= 2 |x|^2 + 2 distance^2.
    # Without the squares the same holds for L1 and LMax.
    return (fma(size, frame.error * 7, score) + frame.floor * 3) * (frame.error * 5 + 1)


class Products(NamedTuple):
    """L2 as |x|^2 + |c|^2 - 2 x.c in float32: one multiply-add a feature."""

    frame: Frame
    panel: Operand  # -2 c
    squares: Operand  # |c|^2, less its share of the error

    def measure(self, features: Array, notes: Array, span: Span, size: Vec) -> None:
        _note_squares(self.frame, notes, size)

    def scores(self, group: Sequence[Vec], features: Array, notes: Array, span: Span) -> list[Vec]:
        starts = [notes.load(0, TILE) + self.squares[j] for j in group]
        return _accumulate(features, span, [self.panel[j] for j in group], starts, fma)

    def ceiling(self, score: Vec, label: Vec, notes: Array) -> Vec:
        return _ceiling(self.frame, score, notes.load(0, TILE))


class Rounded(NamedTuple):
    """Centers in bytes, for an upper bound on x.c.

    Only a point's *head* is rounded, which may be all of it; the *tail* is the rest, at right angles to the head.
    Rounding leaves a *residual*. By Cauchy-Schwarz, the product of two rounded heads differs from x.c by at most

        residual(x) head(c) + head(x) residual(c) + tail(x) tail(c),

    in lengths. By Cauchy-Schwarz again that is at most margin(x) margin(c), where for any b > 0

        margin^2 = residual^2 / b + head^2 b + tail^2.
    """

    words: Operand
    panel: Operand  # in the form that `bytedot` takes
    squares: Operand  # |c|^2, less its share of the error
    steps: Operand
    margins: Operand

    def round_rows(self, frame: Frame, features: Array, notes: Array, head: Vec, tail: Vec, inexact: Vec) -> None:
        """Round a tile in place, and note each row's step and margin.

        `head` and `tail` are squared lengths, and `inexact` is how far off the head is already.
        """
        step, lost = bytedot.round_tile(features, self.words)
        residual = lost + inexact
        length = sqrt(head) + residual  # no less than the head's, before or after rounding
        margin = sqrt(residual * residual * (1 / _BALANCE) + length * length * _BALANCE + tail)
        notes.store(TILE, step)
        notes.store(2 * TILE, margin * (frame.error + 1.001))

    def score(self, dot: Vec, j: Vec, size: Vec, step: Vec, margin: Vec) -> Vec:
        most = fma(dot.cast("sitofp", F32) * self.steps[j], step, margin * self.margins[j])
        return fma(most, -2, size + self.squares[j])

    def scores(self, group: Sequence[Vec], features: Array, notes: Array) -> list[Vec]:
        dots = bytedot.dots(features, [self.panel[j] for j in group], self.words)
        noted = [notes.load(line * TILE, TILE) for line in range(3)]
        return [self.score(dot, j, *noted) for j, dot in zip(group, dots, strict=True)]


class Bytes(NamedTuple):
    """L2 with x.c in bytes: four features a multiply-add."""

    frame: Frame
    whole: Rounded

    def measure(self, features: Array, notes: Array, span: Span, size: Vec) -> None:
        _note_squares(self.frame, notes, size)
        self.whole.round_rows(self.frame, features, notes, size + self.frame.floor, full(TILE, 0), full(TILE, 0))

    def scores(self, group: Sequence[Vec], features: Array, notes: Array, span: Span) -> list[Vec]:
        return self.whole.scores(group, features, notes)

    def ceiling(self, score: Vec, label: Vec, notes: Array) -> Vec:
        margins = notes.load(2 * TILE, TILE) * self.whole.margins.gather(label)
        return _ceiling(self.frame, fma(margins, 4, score), notes.load(0, TILE))


class Heads(NamedTuple):
    """L2 in bytes along a few orthonormal axes. The centers that this leaves get a second look, with all features."""

    frame: Frame
    axes: Operand  # a line an axis, in whole groups
    heads: Rounded
    whole: Rounded

    def measure(self, features: Array, notes: Array, span: Span, size: Vec) -> None:
        """Round the heads into the first lines, and the whole rows into `_whole_row`."""
        frame, count, zero = self.frame, self.axes.shape[0], full(TILE, 0)
        _note_squares(frame, notes, size)
        size, head, heads = size + frame.floor, Variable(zero), features.after(self.whole.words * 5)
        with loop(count, GROUP) as first:
            axes = [self.axes[first + offset] for offset in range(GROUP)]
            for offset, total in enumerate(_accumulate(features, span, axes, [zero] * GROUP, fma)):
                heads.store((first + offset) * TILE, total)

        self.whole.round_rows(frame, features, notes.after(2), size, zero, zero)
        with loop(self.whole.words) as word:
            for lane in range(TILE):
                self._whole_row(features, index(lane)).store(word, features[word][lane])

        with loop(count) as axis:
            x = heads.load(axis * TILE, TILE)
            features.store(axis * TILE, x)
            head.value = fma(x, x, head.value)
        # Each coordinate is off by at most |x| frame.error / 2, the rounding of the axes included.
        error = sqrt(count.cast("sitofp", F32)) * frame.error * 0.5
        tail = fma(size, error * 4, maximum(size - head.value, 0))
        self.heads.round_rows(frame, features, notes, head.value, tail, sqrt(size) * error)

    def _whole_row(self, features: Array, lane: Vec) -> Array:
        """A row's words, side by side. They are kept behind the lines that the features came in."""
        return features[self.whole.words * 4].after(lane * self.whole.words)

    def scores(self, group: Sequence[Vec], features: Array, notes: Array, span: Span) -> list[Vec]:
        return self.heads.scores(group, features, notes)

    def closer_score(self, j: Vec, lane: Vec, features: Array, notes: Array) -> Vec:
        """The score that `Bytes` would give one row and one center."""
        dot = bytedot.dot(self._whole_row(features, lane), self.whole.panel[j], self.whole.words)
        return self.whole.score(dot, j, notes[0][lane], notes[3][lane], notes[4][lane])

    def ceiling(self, score: Vec, label: Vec, notes: Array) -> Vec:
        return full(TILE, math.inf)  # The tails leave too much open for scores alone to prove a label.


class Differences(NamedTuple):
    """Any norm of x - c, in float32 or float64. With an `error` of zero the scores are plain reduced distances.

    It scores one span of the features at a time, and the tile loop joins the spans' scores.
    """

    frame: Frame
    panel: Operand  # c
    norm: Norm

    def measure(self, features: Array, notes: Array, span: Span, size: Vec) -> None:
        """Notes the size of the rows in this span, and in all spans so far."""
        size = size + TINY * 2**20
        notes.store(0, size)
        notes.store(TILE, where(span.start > 0, self.norm.join(notes.load(TILE, TILE), size), size))

    def scores(self, group: Sequence[Vec], features: Array, notes: Array, span: Span) -> list[Vec]:
        centers, zeros = [self.panel[j] for j in group], [full(TILE, 0, notes.kind)] * len(group)
        totals = _accumulate(features, span, centers, zeros, self._add_difference)
        lowered = [total - (total + notes.load(0, TILE)) * self.frame.error for total in totals]
        return [maximum(score.like(0), score) for score in lowered]  # `join` takes no sign. NaN stays.

    def _add_difference(self, x: Vec, c: Vec, total: Vec) -> Vec:
        if isinstance(self.norm, PartialL2):  # Gaps are looked for in the row, and so once for a whole group.
            return L2().add(total, where(x.is_number(), x - c, x.like(0)))
        return self.norm.add(total, x - c)

    def ceiling(self, score: Vec, label: Vec, notes: Array) -> Vec:
        return _ceiling(self.frame, score, notes.load(TILE, TILE))


Screen = Products | Bytes | Heads | Differences


def feature_lines(screen: Screen) -> int:
    """The lines of a tile that `screen` works in."""
    if isinstance(screen, Heads):
        return 5 * screen.whole.words + len(screen.axes)
    return min(len(screen.frame.origin), SPAN) if isinstance(screen, Differences) else len(screen.frame.origin)
