"""Centers, and the choice of a screen for them."""

import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple, cast

import numpy as np

from dkmeans.kernels import bytedot
from dkmeans.kernels.cpu import HAS_BYTE_DOT, LANES
from dkmeans.kernels.dense import axes, panels
from dkmeans.kernels.dense.points import Points, writable
from dkmeans.kernels.dense.screens import Differences, Frame, Screen
from dkmeans.kernels.dense.tree import Tree, build_tree
from dkmeans.kernels.matrices import is_sparse
from dkmeans.kernels.norms import L1, L2, LMax, Norm

# With fewer features or centers than these, rounding the rows to bytes costs more than it saves.
_BYTES_MIN_FEATURES, _BYTES_MIN_CENTERS = 48 if bytedot.IN_16_BITS else 32, 64
# With more features than these, the rounding error of one long float32 sum leaves too much doubt.
_BYTES_MAX_FEATURES, _PRODUCTS_MAX_FEATURES = 2**15, 2**13
# Building a tree takes as long as screening about this many rows without it.
_TREE_MIN_ROWS = 2000


def _suits_bytes(k: int, n_features: int) -> bool:
    return HAS_BYTE_DOT and _BYTES_MIN_FEATURES <= n_features <= _BYTES_MAX_FEATURES and k >= _BYTES_MIN_CENTERS


def _suits_tree(k: int, n_features: int) -> bool:
    """The boxes that a row has to open grow in number with each feature. Wider vectors speed up only the screen."""
    return n_features <= 12 and k >= max(512, 64 * LANES) * 1.5**n_features


def suits_products(k: int, n_features: int) -> bool:
    """Whether the float32 screen is the fastest for Euclidean distances."""
    return not (_suits_bytes(k, n_features) or _suits_tree(k, n_features) or n_features > _PRODUCTS_MAX_FEATURES)


class Method(NamedTuple):
    """A way to search."""

    screen: Screen | Tree
    budget: float  # the float64 distances (or a tree's nodes) a row beyond which the next way is faster


class Centers:
    """Float64 centers under a norm. Screens suit the CPU, so each process makes its own, once.

    Beside sparse rows the values may be sparse too.
    """

    def __init__(self, values: np.ndarray, norm: Norm) -> None:
        self.values: np.ndarray = values if is_sparse(values) else writable(values)
        self.norm = norm
        self._made: dict[object, object] = {}
        self._lock = threading.Lock()
        self._rows_seen = 0  # Tells when a costly screen is worth making. A lost update only delays that.

    def __reduce__(self) -> tuple[type[Centers], tuple[np.ndarray, Norm]]:
        return Centers, (self.values, self.norm)

    def __len__(self) -> int:
        return len(self.values)

    def methods(self, points: Points, *, coarse: bool = True) -> Iterator[Method]:
        """The ways to search, fastest first. Each is made when it is asked for, and the last suits any data.

        Without `coarse` there is only the last.
        """
        (k, d), precision = self.values.shape, points.unscaled_precision
        self._rows_seen += points.size
        if coarse and _suits_tree(k, d) and isinstance(self.norm, L1 | L2 | LMax) and self._rows_seen >= _TREE_MIN_ROWS:
            yield Method(self.once("tree", lambda: build_tree(self.values)), 8 + k / 200)
        if coarse and _suits_bytes(k, d) and isinstance(self.norm, L2):
            frame = self._frame(precision)
            whole = self.once(("bytes", precision), lambda: panels.in_bytes(self.values, frame))
            if axes.may_pay(k, d, self._rows_seen):
                leading = self.once("axes", lambda: axes.leading_axes(self.values, frame.origin, frame.unit, points))
                if len(leading):
                    heads = self.once(("heads", precision), lambda: panels.along_axes(self.values, whole, leading))
                    yield Method(_allow_for_factors(heads, points), k / 80)
            yield Method(_allow_for_factors(whole, points), k / 16)
        yield Method(self.screen(points), np.inf)

    def screen(self, points: Points) -> Screen:
        """The float32 screen for these points."""
        if isinstance(self.norm, L2) and self.values.shape[1] <= _PRODUCTS_MAX_FEATURES:
            precision = points.unscaled_precision
            screen = self.once(("products", precision), lambda: panels.products(self.values, precision))
            return _allow_for_factors(screen, points)
        frame = self._frame(points.precision)
        return self.once(("differences", points.precision), lambda: panels.differences(self.values, frame, self.norm))

    def distance_screen(self, points: Points) -> Differences:
        """A screen whose scores are the reduced distances themselves, as precise as the points."""
        frame = self._frame(points.precision)
        return self.once(("plain", points.precision), lambda: panels.plain_distances(self.values, frame, self.norm))

    def _frame(self, precision: panels.Precision) -> Frame:
        return self.once(("frame", precision), lambda: panels.new_frame(self.values, precision))

    def once[T](self, key: object, make: Callable[[], T]) -> T:
        if key not in self._made:
            with self._lock:
                if key not in self._made:
                    self._made[key] = make()
        return cast(T, self._made[key])


def _allow_for_factors(screen: Screen, points: Points) -> Screen:
    """Scaled to length one in float32, a row is off by up to 2^-23, however near the origin it lies.

    That moves its squared distance by less than 2^-23 of itself, for which `error` has room, plus this floor.
    """
    if points.unscaled_precision == points.precision:
        return screen
    floor = np.float32(min(2.0**-22 * float(screen.frame.unit) ** 2, 1e37))
    return screen._replace(frame=screen.frame._replace(floor=max(floor, screen.frame.floor)))
