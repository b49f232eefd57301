"""Rows as the kernels see them: stored in any dtype, widened a few values at a time."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types

from dkmeans.kernels.cpu import HAS_HALF
from dkmeans.kernels.vector import F32, F64, I32, Array, Features, Operand, Vec, concatenate, where

# Numba has no float16 arrays. A record with one field carries the bits and says what they are.
_HALF = np.dtype([("half", np.uint16)])


class Points(NamedTuple):
    """Row i stands for the point `(values[i] - shift) * scale * factors[i]`; None leaves a term out.

    Standardizing and normalizing thus happen in registers, never in a copy.
    """

    values: Operand
    weights: Operand  # empty when all are one
    shift: Operand = None
    scale: Operand = None
    factors: Operand = None

    @property
    def size(self) -> int:
        return len(self.values)

    @property
    def precision(self) -> type[np.floating]:
        """The narrowest float that holds the points exactly."""
        return self.unscaled_precision if self.factors is None else np.float64

    @property
    def unscaled_precision(self) -> type[np.floating]:
        """The same, before the factors."""
        fits = self.values.itemsize <= 2 or self.values.dtype == np.float32
        return np.float32 if fits and self.shift is None else np.float64

    def weighted(self, amounts: np.ndarray) -> np.ndarray:
        return amounts * self.weights if len(self.weights) else amounts

    def reader(self, rows: Sequence[Vec], kind: ir.Type = F64) -> Callable[[Features], Vec]:
        """A function that emits the load of a few features of each of `rows`, end to end, as floats of `kind`."""
        stored, factors = [_as_numbers(self.values)[row] for row in rows], None
        if self.factors is not None:
            factors = concatenate([self.factors[row].splat(1) for row in rows]).to(kind)
            if kind == F32:  # A subnormal factor has lost digits. NaN has its row verified.
                factors = where(factors < 2.0**-126, math.nan, factors)

        def read(features: Features) -> Vec:
            x = _widen(concatenate([features.of(row) for row in stored]), self.values.dtype).to(kind)
            if self.shift is not None:
                shift, scale = (concatenate([features.of(part)] * len(rows)) for part in (self.shift, self.scale))
                x = (x - shift) * scale
            return x if factors is None else x * factors[[lane // features.lanes for lane in range(x.lanes)]]

        return read


def as_points(values: np.ndarray, weights: np.ndarray | None = None) -> Points:
    values = _read_only(values.view(_HALF) if values.dtype == np.float16 else values)
    return Points(values, _read_only(np.empty(0) if weights is None else weights))


def _read_only(array: np.ndarray) -> np.ndarray:
    """Numba compiles anew for read-only arrays, so let every array be one."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


def writable(centers: np.ndarray) -> np.ndarray:
    """And let all centers be writable, in float64 and C order."""
    centers = np.ascontiguousarray(centers, np.float64)
    return centers if centers.flags.writeable else centers.copy()


def _as_numbers(values: Array) -> Array:
    if not isinstance(values.dtype, types.Record):
        return values
    return Array(Vec(values.pointer).cast("bitcast", ir.IntType(16).as_pointer()).raw, values.shape, values.dtype)


def _widen(stored: Vec, dtype: types.Type) -> Vec:
    if isinstance(dtype, types.Float):
        return stored
    if isinstance(dtype, types.Record):
        return _widen_half(stored)
    signed = isinstance(dtype, types.Integer) and dtype.signed
    return stored.cast("sitofp" if signed else "uitofp", F32 if stored.kind.width <= 16 else F64)


def _widen_half(stored: Vec) -> Vec:
    """Decode float16: in one instruction where the CPU has it, and else with integer steps."""
    if HAS_HALF:
        return stored.cast("bitcast", ir.HalfType()).cast("fpext", F32)
    half = stored.cast("zext", I32)
    magnitude = (half & 0x7FFF) << 13
    finite = (magnitude.cast("bitcast", F32) * 2.0**112).bits()
    bits = where((half & 0x7FFF) > 0x7BFF, magnitude | 0x7F800000, finite)
    return (bits | (half & 0x8000) << 16).cast("bitcast", F32)
