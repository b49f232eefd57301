"""Rows and centers rounded to bytes or float32, and the distances from one row to any few centers.

Unlike the tile, this needs no two rows to share their centers.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
from numba import types

from dkmeans.kernels import bytedot
from dkmeans.kernels.cpu import LANES
from dkmeans.kernels.dense import exact
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.jit import jit_part, jit_sums
from dkmeans.kernels.vector import (
    F32,
    I8,
    I16,
    I32,
    Array,
    Operand,
    Variable,
    Vec,
    concatenate,
    emitted,
    fma,
    full,
    loop,
    maximum,
    minimum,
    sqrt,
)

# Centers that are measured at once.
BATCH = 8
# A longer row is shortened to this, so that no sum of rows can overflow.
MAX_LENGTH = 2.0**12

# The limits under which `bytedot` may add in 16 bits. One sum takes two bytes of every 32, over a run of 512.
_MAX_BYTE, _MAX_SUM_LENGTH, _RUN = 90, 178, 512
# Rows are padded to the widest register of any CPU.
_BYTES_A_STEP, _FLOATS_A_STEP = 64, 8


class Compact(NamedTuple):
    """Row i stands for `values[i] * steps[i]`. The bytes of centers are unsigned: `_MAX_BYTE` stands for zero."""

    values: Operand  # int8, uint8 or float32
    steps: Operand
    squares: Operand  # each row's squared length
    weights: Operand

    def take(self, rows: np.ndarray) -> Compact:
        out = new_compact(len(rows), self.values.shape[1], self.values.dtype)
        for source, target in zip(self, out, strict=True):
            source.take(rows, axis=0, out=target, mode="clip")
        return out


def padded(n_features: int, dtype: npt.DTypeLike) -> int:
    return n_features + -n_features % (_FLOATS_A_STEP if dtype == np.float32 else _BYTES_A_STEP)


def new_compact(count: int, n_features: int, dtype: npt.DTypeLike) -> Compact:
    """Room for rows that each begin on a cache line."""
    width = padded(n_features, dtype)
    size = count * width * np.dtype(dtype).itemsize
    memory = np.empty(size + 63, np.uint8)
    values = memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(count, width)
    return Compact(values, np.empty(count, np.float32), np.empty(count, np.float32), np.ones(count, np.float32))


def compact(points: Points, rows: np.ndarray, origin: np.ndarray, unit: float, dtype: npt.DTypeLike) -> Compact:
    """`(point - origin) * unit` for the given rows, each at weight one."""
    out = new_compact(len(rows), len(origin), dtype)
    if (failed := _compact(points, rows, origin, unit, out)) >= 0:
        raise exact.NotFiniteError(failed)
    return out


@jit_sums
def _compact(points: Points, rows: np.ndarray, origin: np.ndarray, unit: float, out: Compact) -> int:
    """Returns the first row that is not finite, or -1."""
    point, x = np.zeros(out.values.shape[1]), np.zeros(out.values.shape[1], np.float32)
    for i in range(len(rows)):
        exact.copy_row(points, rows[i], point)
        square = 0.0
        for f in range(len(origin)):
            square += (point[f] - origin[f]) ** 2
        if not square < math.inf:
            return rows[i]
        scale = min(unit, MAX_LENGTH / math.sqrt(square))
        for f in range(len(origin)):
            x[f] = (point[f] - origin[f]) * scale
        store(x, out, i)
    return -1


@jit_part
def store(x: np.ndarray, out: Compact, i: int) -> None:
    """Round a padded float32 vector into row `i`."""
    values = out.values
    if values.itemsize == 1:
        out.steps[i] = _byte_step(x)
        per_step, square = np.float32(1) / out.steps[i], np.int32(0)
        for f in range(len(x)):
            whole = np.int32(np.rint(x[f] * per_step))
            values[i, f] = whole + _zero(values)
            square = np.int32(square + whole * whole)
        out.squares[i] = square * out.steps[i] ** 2
    else:
        out.steps[i], out.squares[i] = 1, 0  # Distances between floats are taken from differences.
        for f in range(len(x)):
            values[i, f] = x[f]


@jit_part
def value(rows: Compact, i: int, f: int) -> np.float32:
    return (np.float32(rows.values[i, f]) - np.float32(_zero(rows.values))) * rows.steps[i]


@emitted(types.int32)
def _zero(values: Array) -> Vec:
    return Vec(I32(_MAX_BYTE if values.dtype == types.uint8 else 0))


@emitted(types.float32)
def _byte_step(x: Array) -> Vec:
    """The finest step that keeps a row's bytes within the limits."""
    peaks, longest = Variable(full(32, 1e-17)), Variable(full(16, 1e-36))
    with loop(x.shape[0], _RUN) as first:
        squares = Variable(full(32, 0))
        with loop(minimum(x.shape[0] - first, _RUN), 32) as at:
            some = x.load(first + at, 32)
            peaks.value, squares.value = maximum(abs(some), peaks.value), fma(some, some, squares.value)
        longest.value = maximum(squares.value[range(0, 32, 2)] + squares.value[range(1, 32, 2)], longest.value)
    by_length = sqrt(longest.value.fold(maximum)) * (1 / _MAX_SUM_LENGTH)
    return maximum(peaks.value.fold(maximum) * (1 / _MAX_BYTE), by_length)


def squared_distances(rows: Compact, row: Vec, centers: Compact, labels: Vec) -> Vec:
    """Emit the squared distances from one row to the `BATCH` centers that `labels` names."""
    x, lines = rows.values[row], [centers.values[label.fold(minimum)] for label in labels.split(1)]
    if x.kind == F32:
        return _totals(_squared_differences(x, lines))
    products = _totals(_byte_products(x, lines)).cast("sitofp", F32) * centers.steps.gather(labels)
    return maximum(fma(products, rows.steps[row] * -2, centers.squares.gather(labels) + rows.squares[row]), 0)


def _squared_differences(x: Array, lines: Sequence[Array]) -> list[Vec]:
    totals = [Variable(full(_FLOATS_A_STEP, 0)) for _ in lines]
    with loop(x.shape[0], _FLOATS_A_STEP) as at:
        some = x.load(at, _FLOATS_A_STEP)
        for total, line in zip(totals, lines, strict=True):
            difference = some - line.load(at, _FLOATS_A_STEP)
            total.value = fma(difference, difference, total.value)
    return [total.value for total in totals]


def _byte_products(x: Array, lines: Sequence[Array]) -> list[Vec]:
    register = 4 * LANES
    zero_center = full(register, _MAX_BYTE, I8)
    totals = [Variable(full(LANES, 0, I32)) for _ in lines]
    with loop(x.shape[0], _RUN) as first:
        *sums, offset = [Variable(full(LANES, 0, I32)) for _ in range(len(lines) + 1)]
        with loop(minimum(x.shape[0] - first, _RUN), register) as at:
            some = x.load(first + at, register)
            some = (some - zero_center if x.dtype == types.uint8 else some).view(I32)
            for total, line in zip([*sums, offset], [*lines, None], strict=True):
                center = zero_center if line is None else line.load(first + at, register)
                center = center if bytedot.OFFSET else center - zero_center
                total.value = bytedot.multiply_add(total.value, center.view(I32), some)
        for total, part in zip(totals, sums, strict=True):
            if bytedot.IN_16_BITS:
                total.value += bytedot.add_halves((part.value.view(I16) - offset.value.view(I16)).view(I32))
            else:
                total.value += part.value - offset.value
    return [_in_eight_lanes(total.value) for total in totals]


def _in_eight_lanes(parts: Vec) -> Vec:
    if parts.lanes == 16:
        return parts[range(8)] + parts[range(8, 16)]
    return parts if parts.lanes == 8 else concatenate([parts, parts.like(0)])


def _totals(vectors: list[Vec]) -> Vec:
    """The sum of each of eight vectors of eight lanes, as one vector."""
    within_halves = [0, 2, 8, 10, 4, 6, 12, 14], [1, 3, 9, 11, 5, 7, 13, 15]
    across_halves = [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]
    for low, high in within_halves, within_halves, across_halves:
        vectors = [a.shuffle(b, low) + a.shuffle(b, high) for a, b in zip(vectors[::2], vectors[1::2], strict=True)]
    return vectors[0]
