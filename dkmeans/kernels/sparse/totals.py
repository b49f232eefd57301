"""Totals of sparse rows, with sums that are dense or, beside sparse centers, sparse themselves."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from dkmeans.kernels.dense.exact import STEP
from dkmeans.kernels.jit import jit, jit_part
from dkmeans.kernels.matrices import SparseRows
from dkmeans.kernels.sparse.index import Index, score_one
from dkmeans.kernels.sparse.points import SparsePoints, entries_of, factor_of, from_score, weight_of
from dkmeans.kernels.totals import COST, SIZE, SQUARES, WEIGHT, RunningTotals, Totals
from dkmeans.kernels.vector import Vec, emitted

# Rows between a prefetch and its use.
_AHEAD = 6


@jit
def enter_rows(
    points: SparsePoints, index: Index, rows: np.ndarray, labels: np.ndarray, sign: float, into: RunningTotals
) -> None:
    """Add `rows` to the clusters that `labels` names, or with a sign of -1 take them out."""
    lanes = np.empty(STEP)
    for row in rows:
        label, weight, factor = labels[row], sign * weight_of(points, row), factor_of(points, row)
        reduced = from_score(points, row, index.rows, label, score_one(points, row, index, label), lanes)
        _tally(into.tallies, label, sign, weight, reduced)
        for entry in entries_of(points, row):
            into.sums[label, points.features[entry]] += weight * (points.values[entry] * factor)


@jit_part
def _tally(tallies: np.ndarray, label: int, count: float, weight: float, reduced: float) -> None:
    tallies[label, SIZE] += count
    tallies[label, WEIGHT] += weight
    tallies[label, SQUARES] += weight * reduced
    tallies[label, COST] += weight * reduced


@dataclass(frozen=True)
class SparseTotals(Totals):
    """Totals whose sums are a CSR array."""

    def __add__(self, other: Totals) -> SparseTotals:
        return SparseTotals(self.sums + other.sums, self.tallies + other.tallies)

    def __iadd__(self, other: Totals) -> Self:
        return type(self)(self.sums + other.sums, self.tallies + other.tallies)

    def __reduce__(self) -> tuple[object, ...]:
        return SparseTotals, (self.sums, self.tallies)


class SparseAccumulator:
    """What takes the place of `RunningTotals` beside sparse centers."""

    def __init__(self, k: int, n_features: int) -> None:
        self._totals = SparseTotals(SparseRows((k, n_features)), np.zeros((k, 4)))

    def add(self, totals: SparseTotals) -> None:
        self._totals = self._totals + totals if self._totals.tallies.any() else totals

    def totals(self, _n_features: int) -> SparseTotals:
        return self._totals


def sparse_totals(points: SparsePoints, index: Index, labels: np.ndarray, wanted: np.ndarray) -> SparseTotals:
    """The totals of the `wanted` clusters, beside sparse centers."""
    shape = len(wanted), len(index.places) - 1
    room = min(len(points.values), shape[0] * shape[1])
    starts, features, sums = np.zeros(shape[0] + 1, np.int32), np.empty(room, np.int32), np.empty(room)
    tallies = np.zeros((shape[0], 4))
    _total_by_cluster(points, index, labels, wanted, starts, features, sums, tallies)
    return SparseTotals(SparseRows((sums[: starts[-1]], features[: starts[-1]], starts), shape), tallies)


@jit
def _total_by_cluster(
    points: SparsePoints,
    index: Index,
    labels: np.ndarray,
    wanted: np.ndarray,
    starts: np.ndarray,
    features: np.ndarray,
    sums: np.ndarray,
    tallies: np.ndarray,
) -> None:
    """One cluster at a time, in a dense copy of its center and a dense sum, with a bit for each feature in use."""
    centers, d, count = index.rows, len(index.places) - 1, 0
    work, used, lanes = np.zeros((d, 2)), np.zeros(d // 64 + 1, np.uint64), np.empty(STEP)
    members, firsts = _by_label(labels, len(tallies))
    for label in range(len(tallies)):
        own = centers.features[centers.starts[label] : centers.starts[label + 1]]
        for at, f in enumerate(own):
            work[np.uint32(f), 0] = centers.values[centers.starts[label] + at]
        for member in range(firsts[label], firsts[label + wanted[label]]):
            row, last = members[member], len(members) - 1
            _prefetch(points, members[min(member + _AHEAD, last)], members[min(member + 2 * _AHEAD, last)])
            weight, factor, product = weight_of(points, row), factor_of(points, row), 0.0
            for entry in entries_of(points, row):
                feature, value = np.uint64(np.uint32(points.features[entry])), points.values[entry] * factor
                product += value * work[feature, 0]
                work[feature, 1] += weight * value
                used[feature >> np.uint64(6)] |= np.uint64(1) << (feature & np.uint64(63))
            score = index.squares[label] - 2 * product
            _tally(tallies, label, 1.0, weight, from_score(points, row, centers, label, score, lanes))
        for f in own:
            work[np.uint32(f), 0] = 0.0
        for word in range(len(used)):
            bits, used[word] = used[word], 0
            while bits:
                feature = np.uint64(64 * word) + trailing_zeros(bits)
                features[count], sums[count], work[feature, 1] = feature, work[feature, 1], 0.0
                count, bits = count + 1, bits & (bits - np.uint64(1))
        starts[label + 1] = count


@emitted()
def _prefetch(points: SparsePoints, soon: Vec, later: Vec) -> None:
    """A cluster's rows lie all over the block. Fetch one row's values, and where those of a later one lie."""
    for by_row in points.starts, points.squares, points.weights, points.factors:
        by_row.prefetch(later)
    for by_entry in points.features, points.values:
        by_entry.prefetch(points.starts[soon])
        by_entry.prefetch(points.starts[soon + 1] - 1)


@jit
def _by_label(labels: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows in the order of their labels, and where each label's begin."""
    members, starts = np.empty(len(labels), np.int64), np.zeros(k + 2, np.int64)
    for label in labels:
        starts[label + 2] += 1
    for label in range(k):
        starts[label + 2] += starts[label + 1]
    for row, label in enumerate(labels):
        members[starts[label + 1]] = row
        starts[label + 1] += 1
    return members, starts
