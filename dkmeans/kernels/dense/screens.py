"""Screens: fast, rounded distances that come with a bound on their error.

A screen's score for a row and a center never exceeds their true reduced distance, and its `ceiling` of a score is
never below it. So a center that scores above the best center's ceiling cannot be the nearest.

Each screen is a named tuple of arrays made from the centers, with the methods that the tile loop inlines.
Below, x and c are a row and a center in the screen's frame.
"""

from typing import Any, NamedTuple

from dkmeans.kernels.cpu import LANES, TILE
from dkmeans.kernels.norms import L1, L2, Norm
from dkmeans.kernels.vector import F32, I32, Array, Variable, Vec, call, concatenate, fma, full, loop, maximum, sqrt

# Above any error that underflow can cause, given centers within the unit cube.
TINY = 1e-30
# Adding this to a small float32 rounds it to a whole number, and leaves that number + 128 in the low byte.
_ROUNDER = 1.5 * 2**23 + 128


class Frame(NamedTuple):
    """Screens see `(point - origin) * unit`, so that neither a large offset nor an odd scale costs precision."""

    origin: Any
    unit: Any  # a power of two that brings the centers into the unit cube
    k: Any
    error: Any  # float32's relative error over one row, with room for the steps around the sum
    floor: Any  # the error that does not shrink with x and c


def _size(norm: Norm, features: Array, count: Vec) -> Vec:
    total = Variable(full(TILE, 0, features.kind))
    with loop(count) as feature:
        total.value = norm.add(total.value, features.load(feature * TILE, TILE))
    return total.value


def _ceiling(frame: Frame, score: Vec, size: Vec) -> Vec:
    # A score is low by at most 2 (error (|x|^2 + |c|^2) + floor), and |c|^2 <= 2 |x|^2 + 2 distance^2.
    # Without the squares the same holds for L1 and LMax.
    return (fma(size, frame.error * 7, score) + frame.floor * 3) * (frame.error * 5 + 1)


class Products(NamedTuple):
    """L2 as |x|^2 + |c|^2 - 2 x.c in float32: one multiply-add a feature."""

    frame: Frame
    panel: Any  # -2 c
    squares: Any  # |c|^2, less its share of the error

    def measure(self, features: Array, extents: Array) -> None:
        size = _size(L2(), features, self.frame.origin.shape[0])
        extents[0].store(0, size - fma(size, self.frame.error, self.frame.floor))

    def start(self, j: Vec, extents: Array) -> Vec:
        return extents.load(0, TILE) + self.squares[j]

    def step(self, total: Vec, x: Vec, c: Vec) -> Vec:
        return fma(x, c, total)

    def finish(self, total: Vec, j: Vec, extents: Array) -> Vec:
        return total

    def ceiling(self, score: Vec, label: Vec, extents: Array) -> Vec:
        return _ceiling(self.frame, score, extents.load(0, TILE))


class Bytes(NamedTuple):
    """L2 with x.c in int8: four features a multiply-add.

    With x and c rounded to x' and c', Cauchy-Schwarz gives |x.c - x'.c'| <= |x - x'| |c| + |x'| |c - c'|.
    """

    frame: Frame
    panel: Any  # c' in steps, four signed bytes an int32
    squares: Any
    steps: Any
    lengths: Any  # |c|
    residuals: Any  # |c - c'|
    starts: Any  # cancels the 128 that makes the rows' bytes unsigned

    def measure(self, features: Array, extents: Array) -> None:
        """Round the rows to bytes, in place, each on the scale of its own largest feature."""
        Products.measure(self, features, extents)  # type: ignore[arg-type]
        peak, lost = Variable(full(TILE, TINY)), Variable(full(TILE, 0))
        with loop(self.frame.origin.shape[0]) as feature:
            peak.value = maximum(abs(features.load(feature * TILE, TILE)), peak.value)
        step, steps_a_unit = peak.value * (-1 / 127), full(TILE, 127) / peak.value
        with loop(self.panel.shape[1]) as depth:
            packed = full(TILE, 0, I32)
            for byte in range(4):
                x = features.load((depth * 4 + byte) * TILE, TILE)
                rounded = fma(x, steps_a_unit, _ROUNDER)
                packed = packed | (rounded.bits() & 0xFF) << 8 * byte
                lost.value = L2().add(lost.value, fma(rounded - _ROUNDER, step, x))
            features.store(depth * TILE, packed)
        residual = sqrt(lost.value)
        rounded_length = sqrt(abs(extents.load(0, TILE)) + self.frame.floor) + residual
        for line, value in enumerate([step * 2, residual * -2.02, rounded_length * -2.02], start=1):
            extents[line].store(0, value)

    def start(self, j: Vec, extents: Array) -> Vec:
        return self.starts[j].splat(TILE)

    def step(self, total: Vec, x: Vec, c: Vec) -> Vec:
        name, center = f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", c.splat(LANES)
        registers = zip(total.split(LANES), x.bits().split(LANES), strict=True)
        return concatenate([call(name, center.raw.type, *pair, center) for pair in registers])

    def finish(self, total: Vec, j: Vec, extents: Array) -> Vec:
        size, step, residual, length = (extents[line].load(0, TILE) for line in range(4))
        score = fma(total.cast("sitofp", F32) * self.steps[j], step, size + self.squares[j])
        return fma(residual, self.lengths[j], fma(length, self.residuals[j], score))

    def ceiling(self, score: Vec, label: Vec, extents: Array) -> Vec:
        size, _, residual, length = (extents[line].load(0, TILE) for line in range(4))
        lowered_by = fma(residual, self.lengths.gather(label), length * self.residuals.gather(label))
        return _ceiling(self.frame, fma(lowered_by, -2, score), size)


class Differences(NamedTuple):
    """Any norm of x - c, in float32 or float64. With an `error` of zero the scores are plain reduced distances."""

    frame: Frame
    panel: Any  # c
    norm: Norm

    def measure(self, features: Array, extents: Array) -> None:
        extents[0].store(0, _size(L1(), features, self.frame.origin.shape[0]))

    def start(self, j: Vec, extents: Array) -> Vec:
        return full(TILE, 0, extents.kind)

    def step(self, total: Vec, x: Vec, c: Vec) -> Vec:
        return self.norm.add(total, x - c)

    def finish(self, total: Vec, j: Vec, extents: Array) -> Vec:
        return total - (total + extents.load(0, TILE) + TINY * 2**20) * self.frame.error

    def ceiling(self, score: Vec, label: Vec, extents: Array) -> Vec:
        return _ceiling(self.frame, score, extents.load(0, TILE) + TINY * 2**20)


Screen = Products | Bytes | Differences
