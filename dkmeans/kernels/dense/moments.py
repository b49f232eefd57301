"""The moments of dense rows."""

import numpy as np

from dkmeans.kernels.dense.exact import NotFiniteError, copy_row, padded, take
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.jit import jit
from dkmeans.kernels.moments import SQUARES, Moments, add_value, empty_table


def moments(points: Points, *, gaps: bool = False) -> Moments:
    """With `gaps`, a NaN is passed over."""
    d = points.values.shape[1]
    table = empty_table(d)
    _add_rows(points, gaps, np.zeros(padded(d)), table)
    if not np.isfinite(table[SQUARES]).all():
        sizes = np.abs(take(points, slice(None)))
        raise NotFiniteError(int((np.fmax if gaps else np.maximum).reduce(sizes, axis=1).argmax()))
    return Moments(points.size, table, points.values.dtype == np.float32)


@jit
def _add_rows(points: Points, gaps: bool, x: np.ndarray, table: np.ndarray) -> None:
    weights = points.weights
    for row in range(len(points.values)):
        weight = weights[row] if len(weights) else 1.0
        if weight:
            copy_row(points, row, x)
            for f in range(table.shape[1]):
                if not (gaps and np.isnan(x[f])):
                    add_value(table, f, x[f], weight)
