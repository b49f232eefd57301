"""Centers, and the screens made from them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dkmeans.kernels.cpu import BYTE_DOT, GROUP
from dkmeans.kernels.dense.points import Points, writable
from dkmeans.kernels.dense.screens import TINY, Bytes, Differences, Frame, Products, Screen
from dkmeans.kernels.jit import jit, jit_sums
from dkmeans.kernels.norms import L2, Norm

# With fewer features or centers than these, rounding the rows to bytes costs more than it saves.
_BYTES_MIN_FEATURES = 32
_BYTES_MIN_CENTERS = 64


def suits_bytes(k: int, n_features: int) -> bool:
    return BYTE_DOT == "vpdpbusd" and n_features >= _BYTES_MIN_FEATURES and k >= _BYTES_MIN_CENTERS


class Centers:
    """Float64 centers under a norm. Screens suit the CPU, so each process makes its own, once."""

    def __init__(self, values: np.ndarray, norm: Norm) -> None:
        self.values, self.norm = writable(values), norm
        self._screens: dict[Any, Screen] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Centers, (self.values, self.norm)

    def __len__(self) -> int:
        return len(self.values)

    def screen(self, points: Points, *, coarse: bool) -> Screen:
        """The fastest screen for these points; with `coarse`, int8 may be it."""
        if not isinstance(self.norm, L2):
            return self._once(_differences, points.precision)
        screen = self._once(
            _bytes if coarse and suits_bytes(*self.values.shape) else _products, points.unscaled_precision
        )
        if points.unscaled_precision == points.precision:
            return screen
        # Scaled to length one in float32, a row is off by up to 2^-23, however near the origin it lies.
        # That moves its squared distance by less than 2^-23 of itself, for which `error` has room, plus this floor.
        floor = np.float32(min(2.0**-22 * float(screen.frame.unit) ** 2, 1e37))
        return screen._replace(frame=screen.frame._replace(floor=floor))

    def distance_screen(self, points: Points) -> Screen:
        """A screen whose scores are the reduced distances themselves, as precise as the points."""
        return self._once(_distance_screen, points.precision)

    def _once(self, make: Callable[["Centers", Any], Screen], precision: Any) -> Screen:
        if (make, precision) not in self._screens:
            self._screens[make, precision] = make(self, precision)
        return self._screens[make, precision]


def _framed(centers: Centers, precision: Any, *, products: bool = False) -> tuple[Frame, np.ndarray, np.ndarray]:
    """The frame, the centers in it as float32 (padded to whole groups), and their squared lengths."""
    k, d = centers.values.shape
    origin, panel = np.empty(d, precision), np.zeros((k + -k % GROUP, d), np.float32)
    squares = np.zeros(len(panel), np.float32)
    error, arrays = np.float32((2 * d + 32) * 2.0**-24), (centers.values, origin, panel, squares)
    unit = fill_products(*arrays, error) if products else _frame(*arrays)
    return Frame(origin, np.float32(unit), k, error, np.float32(TINY)), panel, squares


def _products(centers: Centers, precision: Any) -> Screen:
    return Products(*_framed(centers, precision, products=True))


def _bytes(centers: Centers, precision: Any) -> Screen:
    frame, panel, squares = _framed(centers, precision)
    k, d = panel.shape
    rounded, starts = np.zeros((k, d + -d % 4), np.int8), np.empty(k, np.int32)
    steps, residuals = np.empty((2, k), np.float32)
    _round_to_bytes(panel, rounded, steps, residuals, starts)
    lowered = squares * (1 - frame.error)
    return Bytes(frame, rounded.view(np.int32), lowered, steps, np.sqrt(squares), residuals, starts)


def _differences(centers: Centers, precision: Any) -> Screen:
    frame, panel, _ = _framed(centers, precision)
    return Differences(frame, panel, centers.norm)


def _distance_screen(centers: Centers, precision: Any) -> Screen:
    origin, unit, k, *_ = _framed(centers, precision)[0]
    unit = precision(unit if precision == np.float32 else 1)
    # Only an origin that is far from zero, for the centers' spread, is subtracted without rounding.
    origin[~(np.abs(origin) * unit > 4) | (precision == np.float64)] = 0
    panel = np.zeros((k + -k % GROUP, len(origin)), precision)
    panel[:k] = (centers.values - origin) * unit
    return Differences(Frame(origin, unit, k, precision(0), precision(0)), panel, centers.norm)


@jit_sums
def _frame(centers: np.ndarray, origin: np.ndarray, panel: np.ndarray, squares: np.ndarray) -> float:
    k, d = centers.shape
    # The origin is the mean of the centers, taken again without the outlying ones.
    total, spreads, limit = np.zeros(d), np.zeros(k), 0.0
    for _ in range(2):
        count = 0
        for j in range(k):
            if not spreads[j] > limit:
                count += 1
                for f in range(d):
                    total[f] += centers[j, f]
        for f in range(d):
            origin[f], total[f] = total[f] / count, 0.0
        for j in range(k):
            spread = 0.0
            for f in range(d):
                spread += (centers[j, f] - origin[f]) ** 2
            spreads[j] = spread
            limit += 2 * spread / k
    widest = 0.0
    for j in range(k):
        widest = max(widest, spreads[j])
    # Past float32's range no unit will do. NaN makes every row doubtful, which is slow but exact.
    unit = 2.0 ** -max(math.frexp(math.sqrt(widest))[1], -120) if widest < 2.0**240 else math.nan
    for j in range(k):
        square = 0.0
        for f in range(d):
            value = (centers[j, f] - origin[f]) * unit
            panel[j, f] = value
            square += value * value
        squares[j] = square
    return unit


@jit
def fill_products(centers: np.ndarray, origin: np.ndarray, panel: np.ndarray, squares: np.ndarray, error: Any) -> float:
    """Fill the arrays of a `Products` screen, and return its unit."""
    unit = _frame(centers, origin, panel, squares)
    for j in range(len(centers)):
        squares[j] *= np.float32(1) - error
        for f in range(centers.shape[1]):
            panel[j, f] *= np.float32(-2)
    return unit


@jit_sums
def _round_to_bytes(
    panel: np.ndarray, rounded: np.ndarray, steps: np.ndarray, residuals: np.ndarray, starts: np.ndarray
) -> None:
    magnitudes = panel.view(np.int32)  # An integer maximum vectorises.
    for j in range(len(panel)):
        peak = np.int32(1 << 24)
        for f in range(panel.shape[1]):
            peak = max(peak, np.int32(magnitudes[j, f] & 0x7FFFFFFF))
        step = np.int32(peak).view(np.float32) / np.float32(127)
        lost, total = np.float32(0), np.int32(0)
        for f in range(panel.shape[1]):
            whole = np.rint(panel[j, f] / step)
            rounded[j, f] = np.int32(whole)
            lost += (panel[j, f] - whole * step) ** 2
            total += np.int32(whole)
        steps[j], residuals[j], starts[j] = step, np.sqrt(lost), -128 * total
