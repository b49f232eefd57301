"""The moments of dense rows."""

import numpy as np

from dkmeans.kernels.dense.exact import NotFiniteError, steps_over_row, take
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.jit import jit
from dkmeans.kernels.moments import SQUARES, Columns, Moments, empty_table
from dkmeans.kernels.vector import Array, Vec, emitted, where


def moments(points: Points, *, gaps: bool = False) -> Moments:
    """With `gaps`, a NaN is passed over."""
    d = points.values.shape[1]
    table = empty_table(d)
    _add_rows(points, gaps, table)
    if not np.isfinite(table[SQUARES]).all():
        sizes = np.abs(take(points, slice(None)))
        raise NotFiniteError(int((np.fmax if gaps else np.maximum).reduce(sizes, axis=1).argmax()))
    return Moments(points.size, d, table, points.values.dtype == np.float32)


@emitted()
def _add_row(points: Points, row: Vec, weight: Vec, weight_of_nan: Vec, table: Array) -> None:
    read = points.reader([row])
    for lanes, steps in steps_over_row(points.values.shape[1]):
        for features in steps:
            x = read(features)
            Columns(table, features.start, lanes).count(x, where(x.is_number(), weight, x.like(weight_of_nan)))


@jit
def _add_rows(points: Points, gaps: bool, table: np.ndarray) -> None:
    weights = points.weights
    for row in range(len(points.values)):
        weight = weights[row] if len(weights) else 1.0
        if weight:
            _add_row(points, row, weight, 0.0 if gaps else weight, table)
