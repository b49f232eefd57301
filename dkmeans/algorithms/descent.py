"""Lloyd's loop on a sample, where only the end matters."""

from collections.abc import Sequence

import numpy as np

from dkmeans.algorithms.clustering import Clustering
from dkmeans.algorithms.lloyd import Rules, Run, last, lloyd
from dkmeans.engine import BlockState, Rows
from dkmeans.kernels.dense.centers import suits_bytes
from dkmeans.kernels.dense.coasting import Course


def descend(rows: Rows, starts: Sequence[np.ndarray], rules: Rules) -> list[Run]:
    """The finished run from each start. Rows in one block need no reduce, and so coast most of the way."""
    if rules.metric.least_squares and rows.n_blocks == 1 and not suits_bytes(*starts[0].shape):
        course = Course(rules.max_iter, float(rules.tol), float(rules.least_gain), rules.metric.bias(*starts[0].shape))
        runs = rows.map_reduce(_coast, (starts, course))
        rows.passes += max(run.iterations for run in runs) - 1
    else:
        runs = [Run(centers) for centers in starts]
    return last(lloyd(rows, runs, rules))


def converge(rows: Rows, centers: np.ndarray, rules: Rules) -> Clustering:
    """Where one run from `centers` ends."""
    return descend(rows, [centers], rules)[0].result


def _coast(block: BlockState, shared: tuple[Sequence[np.ndarray], Course]) -> list[Run]:
    (starts, course), runs = shared, []
    for centers in starts:
        key = object()
        end = block.coast(key, centers, course)
        iterations, history = len(end.costs), tuple(end.costs[1:].tolist())
        closing = end.converged or iterations == course.max_iter
        runs.append(Run(end.centers, iterations, history, closing, end.converged, variance=end.variance, key=key))
    return runs
