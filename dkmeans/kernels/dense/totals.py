"""Each cluster's sum, weight and squared error, kept up to date from the rows that change cluster."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dkmeans.kernels.dense import exact
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.dense.points import Points
from dkmeans.kernels.jit import jit, jit_sums
from dkmeans.kernels.norms import L2, Norm
from dkmeans.kernels.vector import Array, Variable, Vec, concatenate, emitted, when

SIZE, WEIGHT, SQUARES, COST = range(4)
# A running figure that falls this far below its peak has lost four digits, and is counted afresh.
_MAX_CANCELLATION = 1e4


@dataclass(frozen=True)
class Totals:
    """What a pass learns of each cluster. Totals of different blocks add up."""

    sums: np.ndarray  # (k, d), weighted
    tallies: np.ndarray  # (k, 4): the properties below

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(self.sums + other.sums, self.tallies + other.tallies)

    @property
    def sizes(self) -> np.ndarray:
        return self.tallies[:, SIZE].astype(np.int64)

    @property
    def weights(self) -> np.ndarray:
        return self.tallies[:, WEIGHT]

    @property
    def squares(self) -> np.ndarray:
        """Weighted squared Euclidean distances to the center."""
        return self.tallies[:, SQUARES]

    @property
    def costs(self) -> np.ndarray:
        """Weighted distances to the center, in the norm's own reduced distance."""
        return self.tallies[:, COST]


class RunningTotals(NamedTuple):
    """A block's running totals."""

    sums: Any
    tallies: Any
    peaks: Any  # the largest terms in each tally since it was counted afresh; infinite before that


def new_running_totals(k: int, n_features: int) -> RunningTotals:
    width = exact.padded(n_features)
    memory = exact.aligned_zeros(k * (width + 4))
    sums, tallies = memory[: k * width], memory[k * width :]
    return RunningTotals(sums.reshape(k, width), tallies.reshape(k, 4), np.full((k, 4), np.inf))


@emitted()
def enter(points: Points, row: Vec, centers: Array, label: Vec, sign: Vec, running: RunningTotals) -> None:
    """Add a row to a cluster's totals, or with a sign of -1 take it out."""
    weight = Variable(sign)
    with when(points.weights.shape[0] > 0):
        weight.value = sign * points.weights[row]
    squares = exact.add_row(points, row, weight.value, centers, label, running.sums) * weight.value
    entry = concatenate([term.splat(1) for term in (sign, weight.value, squares, squares)])
    running.tallies[label].store(0, running.tallies[label].load(0, 4) + entry)


@jit_sums
def follow_centers(before: Points, new: np.ndarray, norm: Norm, running: RunningTotals) -> float:
    """Refer the running's squares to moved centers. Returns the sum of the two largest moves."""
    old, (sums, tallies, peaks) = before.values, running
    largest, second = 0.0, 0.0
    for j in range(len(new)):
        move = exact.root(norm, exact.reduced_distance(before, j, norm, new, j))
        largest, second = max(largest, move), max(second, min(largest, move))
        weight, change, magnitude = tallies[j, WEIGHT], 0.0, 0.0
        for f in range(new.shape[1] if move else 0):
            step = new[j, f] - old[j, f]
            change += step * (weight * (old[j, f] + new[j, f]) - 2 * sums[j, f])
            magnitude += abs(step) * weight * (abs(old[j, f]) + abs(new[j, f]))
        peaks[j, WEIGHT] = max(peaks[j, WEIGHT], weight)
        peaks[j, SQUARES] = max(peaks[j, SQUARES], tallies[j, SQUARES] + magnitude)
        tallies[j, SQUARES] += change
        tallies[j, COST] = tallies[j, SQUARES]
    return largest + second


def recount(points: Points, centers: Centers, labels: np.ndarray, running: RunningTotals) -> Totals:
    """The running's totals, after counting afresh every cluster whose figures cancellation has inexact."""
    recount_inexact(points, centers.values, labels, running)
    totals = Totals(running.sums[:, : centers.values.shape[1]].copy(), running.tallies.copy())
    if not isinstance(centers.norm, L2):  # Only squares follow a moving center without a look at the rows.
        reduced = exact.reduced_distances(points, centers.norm, centers.values, labels)
        totals.costs[:] = np.bincount(labels, points.weighted(reduced), len(centers))
    return totals


@jit
def recount_inexact(points: Points, centers: np.ndarray, labels: np.ndarray, running: RunningTotals) -> None:
    sums, tallies, peaks = running
    inexact, any_inexact = np.empty(len(centers), np.bool_), False
    for j in range(len(centers)):
        inexact[j] = not (
            tallies[j, WEIGHT] * _MAX_CANCELLATION >= peaks[j, WEIGHT]
            and tallies[j, SQUARES] * _MAX_CANCELLATION >= peaks[j, SQUARES]
        )
        if inexact[j]:
            any_inexact = True
            sums[j], tallies[j], peaks[j] = 0.0, 0.0, 0.0
    for row in range(np.uint64(len(labels) if any_inexact else 0)):
        if inexact[np.uint32(labels[row])]:
            enter(points, row, centers, labels[row], 1.0, running)
