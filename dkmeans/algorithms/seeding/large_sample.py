"""A sample for many centers. It stays on the workers, rounded to bytes or float32."""

import contextlib
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dkmeans.algorithms.clustering import check_enough_rows, check_weight
from dkmeans.algorithms.geometry import Metric
from dkmeans.algorithms.sampling import Request, Sample, draw_by_weight, keys_of, new_seed
from dkmeans.algorithms.seeding.plusplus import PlusPlus
from dkmeans.algorithms.seeding.samples import Sensitivity
from dkmeans.engine import BlockState, Derived, Rows
from dkmeans.kernels.matrices import squared_lengths
from dkmeans.kernels.rough.compact import Compact, compact, padded

# The first pass draws a plain sample of this many rows, or of this many values if that is less.
_PILOT_ROWS, _PILOT_VALUES, _LEAST_PILOT_ROWS = 4096, 1 << 20, 256
# Centers fitted to r rows each cost at least 1/r more than they need, and the time grows with r.
_ROWS_A_CENTER, _LEAST_ROWS_A_CENTER = 256, 64
_LEAST_ROWS, _LEAST_SHARE = 1 << 17, 1 / 8
# The sample passes these sizes only to have its least rows a center.
_MOST_ROWS, _MOST_BYTES = 1 << 21, 1 << 30
# An input that is at most this much larger than its sample is taken whole.
_NEARLY_ALL = 1.25
# Rough centers that steer the oversampling.
_ROUGH_CENTERS = 32


class Piece(NamedTuple):
    """A block's part of the sample."""

    key: tuple[int, ...]  # by which the block is known again, on any worker
    rows: Compact


@dataclass(frozen=True)
class Frame:
    """The sample holds `(point - origin) * unit`, about one in length, and its weights average about one."""

    origin: np.ndarray
    unit: float
    mean_weight: float


@dataclass(frozen=True)
class Pilot:
    """What a small plain sample tells of the rows."""

    sample: Sample
    n_rows: int  # that are present

    @classmethod
    def draw(cls, rows: Rows, k: int, rng: np.random.Generator) -> Pilot:
        size = max(min(_PILOT_ROWS, _PILOT_VALUES // rows.n_features), _LEAST_PILOT_ROWS)
        sample, n_rows = draw_by_weight(rows, size, new_seed(rng))
        check_weight(len(sample), n_rows)
        check_enough_rows(n_rows, k)
        return cls(sample, n_rows)

    def frame(self, size: int) -> Frame:
        """The frame for a sample of `size` rows."""
        points, weights = self.sample.kernel.take(slice(None)), self.sample.weights
        shares = weights / weights.sum()
        origin = np.einsum("i,ij->j", shares, points)
        points -= origin
        radius = math.sqrt((shares * squared_lengths(points)).sum())
        return Frame(origin, 1 / radius if radius else 1.0, weights.sum() / size)

    def request(self, k: int, row_bytes: int, metric: Metric, rng: np.random.Generator) -> Request:
        """Which rows to take for `k` centers. Its size is what to expect, and no limit."""
        wanted = max(_ROWS_A_CENTER * k, _LEAST_ROWS, int(self.n_rows * _LEAST_SHARE))
        size = max(min(wanted, _MOST_ROWS, _MOST_BYTES // row_bytes), _LEAST_ROWS_A_CENTER * k)
        if self.n_rows <= _NEARLY_ALL * size:
            return Request(self.n_rows, new_seed(rng))
        rough = PlusPlus(self.sample, metric, rng, trials=1).start(_ROUGH_CENTERS)
        return Request(size, new_seed(rng), size, Sensitivity.estimate(self.sample, rough, metric))


def row_bytes(n_features: int, dtype: type[np.number]) -> int:
    return padded(n_features, dtype) * np.dtype(dtype).itemsize + 12


def hold(
    rows: Rows, request: Request, frame: Frame, dtype: type[np.number]
) -> contextlib.AbstractContextManager[Derived[Piece]]:
    """The sample, which its first pass reads."""
    share = request.size / rows.size
    return rows.derive(_take_piece, (request, frame, dtype), share * row_bytes(rows.n_features, dtype))


def _take_piece(block: BlockState, shared: tuple[Request, Frame, type[np.number]]) -> Piece:
    request, frame, dtype = shared
    keys, importance = keys_of(block, request)
    drawn = np.flatnonzero(keys < request.threshold)
    rows = compact(block.points, drawn, frame.origin, frame.unit, dtype)
    weights = np.ones(len(drawn)) if block.block.weights is None else block.block.weights[drawn]
    if importance is not None:  # A row stands for those like it that were not drawn.
        weights = np.maximum(weights, 1 / (importance[drawn] * request.threshold))
    rows.weights[:] = weights / frame.mean_weight
    return Piece(block.block.region.start, rows)
