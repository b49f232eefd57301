"""What a pass learns of each cluster: its sum, size, weight and error."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from dkmeans.kernels.jit import jit_sums

SIZE, WEIGHT, SQUARES, COST = range(4)
# Features that a kernel adds at once. The rows of an accumulator are padded to a multiple of it.
_STEP = 8
# A running figure that falls this far below its peak has lost four digits, and is counted afresh.
_MAX_CANCELLATION = 1e4


@dataclass(frozen=True)
class Totals:
    """Totals of different rows add up. So do the totals of one pass and the changes in the next."""

    sums: np.ndarray  # (k, d), weighted; for rows with gaps, d more columns hold the weight behind each sum
    tallies: np.ndarray  # (k, 4): the properties below

    def __add__(self, other: Totals) -> Totals:
        return Totals(self.sums + other.sums, self.tallies + other.tallies)

    def __iadd__(self, other: Totals) -> Self:
        np.add(self.sums, other.sums, out=self.sums)
        np.add(self.tallies, other.tallies, out=self.tallies)
        return self

    def __reduce__(self) -> tuple[object, ...]:
        """Clusters of zeros do not travel, and late in a fit the changes are mostly zeros."""
        clusters = np.flatnonzero(self.tallies.any(axis=1) | self.sums.any(axis=1))
        if 2 * len(clusters) > len(self.sums):  # Not worth the memory of a copy.
            return Totals, (self.sums, self.tallies)
        return _among_zeros, (len(self.sums), clusters, self.sums[clusters], self.tallies[clusters])

    def by_feature(self, n_features: int) -> tuple[np.ndarray, np.ndarray]:
        """The sums, and the weights to divide them by: one a cluster, or for rows with gaps one a sum."""
        if self.sums.shape[1] == n_features:
            return self.sums, self.weights[:, None]
        return self.sums[:, :n_features], self.sums[:, n_features:]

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
        """Weighted reduced distances to the center, under the norm that assigned the rows."""
        return self.tallies[:, COST]


def _among_zeros(k: int, clusters: np.ndarray, sums: np.ndarray, tallies: np.ndarray) -> Totals:
    totals = Totals(np.zeros((k, sums.shape[1])), np.zeros((k, 4)))
    totals.sums[clusters], totals.tallies[clusters] = sums, tallies
    return totals


class RunningTotals(NamedTuple):
    """The accumulator that kernels add rows into: `Totals`, with room for whole vectors in each row of sums."""

    sums: np.ndarray
    tallies: np.ndarray

    def totals(self, n_features: int) -> Totals:
        return Totals(np.ascontiguousarray(self.sums[:, :n_features]), self.tallies)


def new_running_totals(k: int, n_features: int) -> RunningTotals:
    width = n_features + -n_features % _STEP
    memory = aligned_zeros(k * (width + 4))
    return RunningTotals(memory[: k * width].reshape(k, width), memory[k * width :].reshape(k, 4))


def aligned_zeros(size: int) -> np.ndarray:
    """Zeros that begin on a cache line, so that one row's store can be forwarded to the next one's load."""
    memory = np.zeros(size + 7)
    return memory[-memory.ctypes.data // 8 % 8 :][:size]


@jit_sums
def follow_centers(old: np.ndarray, new: np.ndarray, sums: np.ndarray, tallies: np.ndarray, peaks: np.ndarray) -> None:
    """Turn each cluster's squared error about its old center into that about its new one.

    `peaks` keeps the largest terms that went into each tally since it was counted afresh.
    """
    for j in range(len(new)):
        weight, change, magnitude = tallies[j, WEIGHT], 0.0, 0.0
        for f in range(new.shape[1]):
            step = new[j, f] - old[j, f]
            change += step * (weight * (old[j, f] + new[j, f]) - 2 * sums[j, f])
            magnitude += abs(step) * weight * (abs(old[j, f]) + abs(new[j, f]))
        peaks[j, WEIGHT] = max(peaks[j, WEIGHT], weight)
        peaks[j, SQUARES] = max(peaks[j, SQUARES], tallies[j, SQUARES] + magnitude)
        tallies[j, SQUARES] += change


@jit_sums
def find_inexact(tallies: np.ndarray, peaks: np.ndarray, inexact: np.ndarray) -> int:
    """Mark and count the clusters whose running figures have lost too many digits to cancellation."""
    count = 0
    for j in range(len(tallies)):
        inexact[j] = not (
            tallies[j, WEIGHT] * _MAX_CANCELLATION >= peaks[j, WEIGHT]
            and tallies[j, SQUARES] * _MAX_CANCELLATION >= peaks[j, SQUARES]
        )
        count += inexact[j]
    return count
