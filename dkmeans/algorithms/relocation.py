"""Empty clusters take the rows that lie farthest from their centers."""

from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms.clustering import Clustering, nearest_reduced
from dkmeans.algorithms.geometry import Metric
from dkmeans.engine import BlockState, Rows
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.matrices import dense, replace_rows
from dkmeans.kernels.totals import Totals

# A mean of equal rows can miss them by this share of their size. Such rows are not worth a center.
_ROUNDING = 1e-11


@dataclass(frozen=True)
class FarRow:
    reduced: float
    position: int
    label: int
    weight: float
    point: np.ndarray


@dataclass(frozen=True)
class Farthest:
    count: int
    rows: list[FarRow]

    def __add__(self, other: Farthest) -> Farthest:
        ranked = sorted(self.rows + other.rows, key=lambda row: (-row.reduced, row.position))
        return Farthest(self.count, ranked[: self.count])


def relocate(rows: Rows, clustering: Clustering, metric: Metric) -> tuple[Clustering, dict[int, np.ndarray]]:
    """The clustering less the rows that are taken, and the point that each empty cluster moves to."""
    empty = np.flatnonzero(clustering.totals.weights == 0)
    if not len(empty) or not clustering.cost:
        return clustering, {}
    farthest = rows.map_reduce(_farthest, (metric.prepare(clustering.centers), len(empty))).rows
    moves = {int(label): row.point for label, row in zip(empty, farthest, strict=False)}
    if rows.transform.has_gaps:  # The points have their gaps filled, so they count in their old means once more.
        return clustering, moves
    totals = Totals(clustering.totals.sums, clustering.totals.tallies.copy())
    sums = {row.label: dense(totals.sums[[row.label]])[0] for row in farthest}
    for row in farthest:
        sums[row.label] -= row.weight * row.point
        totals.weights[row.label] -= row.weight
    totals.weights[totals.weights < _ROUNDING * clustering.totals.weights] = 0
    totals = Totals(replace_rows(totals.sums.copy(), sums), totals.tallies)
    return Clustering(clustering.centers, totals, clustering.cost), moves


def _farthest(block: BlockState, shared: tuple[Centers, int]) -> Farthest:
    centers, count = shared
    labels, reduced = nearest_reduced(block, centers)
    weights = block.kernel.weighted(np.ones(len(labels)))
    noise = (
        _ROUNDING * np.maximum(dense(centers.values.max(axis=1)), -dense(centers.values.min(axis=1)))
    ) ** centers.norm.exponent
    rows = np.flatnonzero((reduced > noise[labels]) & (weights > 0))
    if len(rows) > count:
        rows = rows[reduced[rows] >= np.partition(reduced[rows], -count)[-count]]
    rows = rows[np.argsort(-reduced[rows], kind="stable")[:count]]
    fields = (reduced[rows], block.block.positions()[rows], labels[rows], weights[rows], block.kernel.take(rows))
    return Farthest(count, [FarRow(*row) for row in zip(*fields, strict=True)])
