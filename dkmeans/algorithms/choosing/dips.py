"""Whether neighbouring clusters are really apart: two groups have a dip in density between them, two halves none.

Rows are counted in three slabs across the line that joins two means: one at each mean, and one halfway.
"""

from dataclasses import dataclass, replace

import numpy as np

from dkmeans.algorithms.clustering import Clustering, distances_between
from dkmeans.algorithms.geometry import Metric
from dkmeans.algorithms.sampling import Sample
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.norms import L2

# A slab's share of the distance between the means. A thicker one holds more rows, and blurs a narrow dip.
_SLAB = 1 / 3
# Counts differ when they are more than this many standard errors apart.
_CLEAR = 2
# A dip that leaves more of the density than this parts no groups, however many rows show it.
_SHALLOW = 0.85


@dataclass(frozen=True)
class Dip:
    density: float  # halfway between two means, as a share of that at the less dense of them
    errors: float  # how many standard errors that is below 1

    @property
    def is_clear(self) -> bool:
        return self.errors > _CLEAR and self.density < _SHALLOW

    @property
    def is_ruled_out(self) -> bool:
        return self.errors < -_CLEAR


_NO_DIP = Dip(1, -np.inf)


def faintest_dip(sample: Sample, clustering: Clustering, metric: Metric) -> Dip:
    """The least certain of the dips between each cluster and its nearest neighbour."""
    k, means = len(clustering.centers), Centers(clustering.means, L2())
    between = distances_between(means) ** 2
    neighbours = (between + np.diag(np.full(k, np.inf))).argmin(axis=1)
    if not (clustering.totals.weights.all() and between[neighbours, range(k)].all()):
        return _NO_DIP
    labels = sample.kernel.nearest(metric.prepare(clustering.centers))

    def count(own: int, other: int) -> np.ndarray:
        """The own cluster's count of rows at its mean and halfway, each with its variance."""
        rows = np.flatnonzero(labels == own)
        kernel = sample.transform.kernel(sample.values[rows], None)
        squares = np.square(kernel.distances(means)[:, : len(rows)], dtype=float)
        if sample.transform.has_gaps:  # A row sees only part of the line; the parallelogram law says how much.
            middle = Centers(means.values[[own, other]].mean(axis=0, keepdims=True), L2())
            seen = 2 * (squares[own] + squares[other] - 2 * kernel.rank(middle, 1)[1][:, 0])
            squares *= between[own, other] / np.where(seen > 0, seen, np.nan)
        shares = sample.draws["weight"][rows] / clustering.totals.weights[own]
        slabs = _slabs(squares, between, shares, own, other)
        return np.array([[weights.sum(), (weights**2).sum()] for weights in slabs * sample.weights[rows]])

    faintest = Dip(0, np.inf)
    for one, other in sorted({(min(pair), max(pair)) for pair in enumerate(neighbours.tolist())}):
        (at_one, one_half), (at_other, other_half) = count(one, other), count(other, one)
        peak, valley = min(at_one, at_other, key=lambda each: each[0]), one_half + other_half
        dip = Dip(valley[0] / peak[0], (peak[0] - valley[0]) / np.sqrt(peak[1] + valley[1])) if peak[0] else _NO_DIP
        faintest = min(faintest, dip, key=lambda each: (each.is_clear, each.errors))
        if faintest.is_ruled_out:  # One group has been cut in two, whatever the other pairs show.
            break
    return faintest


def _slabs(squares: np.ndarray, between: np.ndarray, shares: np.ndarray, own: int, other: int) -> np.ndarray:
    """Which of a cluster's rows lie at its mean, and which halfway to the other one.

    `squares` are their squared distances from all means, and `shares` their shares of the cluster's weight.
    """
    # A row pulls its mean towards itself, which with many features is enough to make a dip. So measure it
    # against the mean of the other rows, which lies `pull` times its distance farther off.
    with np.errstate(divide="ignore", invalid="ignore"):
        pull, along = shares / (1 - shares), (squares[own] - squares[other] + between[own, other]) / 2
        length = between[own, other] + pull * (2 * along + pull * squares[own])
        position = (1 + pull) * (along + pull * squares[own]) / length
        squares[own] *= (1 + pull) ** 2
    # A cluster is wider at its mean than at its border. To give the slabs one shape, a row at the mean
    # counts only if it would still belong to the pair when moved halfway.
    moved = (squares + (between[other] - between[own])[:, None] / 2).argmin(axis=0)
    stays = (moved == own) | (moved == other)
    return np.array([stays & (abs(position) < _SLAB / 2), abs(position - 0.5) < _SLAB / 2])


def without_steps(sample: Sample, rng: np.random.Generator) -> Sample:
    """The sample with each count or rating spread evenly over its step, as the gaps between levels are no dips."""
    values = sample.values.astype(np.result_type(sample.values.dtype, np.float32))
    for column in values.T:
        if 1 < len(levels := np.unique(column[column == column])) < len(column) / 2:
            gaps = np.diff(levels, prepend=-np.inf, append=np.inf)
            steps = np.ones(len(levels)) if (levels % 1 == 0).all() else np.minimum(gaps[:-1], gaps[1:])
            column += steps.take(levels.searchsorted(column), mode="clip") * rng.uniform(-0.5, 0.5, len(column))
    return replace(sample, values=values)
