"""A row's shortlist holds the best few centers that it has seen, its own first.

To revise it, the row measures those centers again, and some of their neighbours. So an iteration costs the same
at any k, and what a row has found stays with it.
"""

import itertools
from typing import NamedTuple

import numpy as np

from dkmeans.kernels.jit import jit, jit_part
from dkmeans.kernels.rough.compact import BATCH, Compact, squared_distances
from dkmeans.kernels.vector import (
    F32,
    F64,
    I32,
    Array,
    Operand,
    Variable,
    Vec,
    emitted,
    fma,
    full,
    lane_numbers,
    loop,
    maximum,
    minimum,
    where,
)

# The centers on a shortlist, and the most that a row may measure in one pass.
LENGTH, MAX_CANDIDATES = 4, 64
# Sums and weights are whole multiples of this, so that they add up exactly in any order.
GRID = 2.0**-26
# The most that one row adds to a cost or a loss, in `Survey.cost_unit`.
MAX_COST = 2.0**38
# Adding this to a float64 leaves the nearest whole number in its low bits.
_ROUNDER = 1.5 * 2.0**52
# The allocator gives arrays this large back to the system, and holds on to smaller ones. Untouched pages cost nothing.
_MAPPED_BYTES = 33 << 20
# Rows are asked from memory this many turns ahead.
_AHEAD = 4


class Survey(NamedTuple):
    """What the rows need to revise their shortlists."""

    centers: Compact
    renumbered: np.ndarray  # for each label that a shortlist may hold, that center's label now
    neighbours: np.ndarray  # for each center, some others
    reach: np.ndarray  # for each place on a shortlist, how many of that center's neighbours to measure
    cost_unit: float
    joined: Operand  # whether the rows are in their clusters' sums already, so that Hartigan's cost applies


class Changes(NamedTuple):
    """What a pass found for each cluster, in int64."""

    sums: np.ndarray  # of the rows that joined, less those that left
    weights: np.ndarray  # likewise
    costs: np.ndarray  # of all its rows
    losses: np.ndarray  # how much more they would cost without it


def no_changes(k: int, width: int) -> Changes:
    sums = np.zeros(max(k * width, _MAPPED_BYTES // 8), np.int64)[: k * width].reshape(k, width)
    return Changes(sums, *(np.zeros(k, np.int64) for _ in range(3)))


@jit
def revise(rows: Compact, shortlists: np.ndarray, survey: Survey, changes: Changes) -> np.ndarray:
    """The rows' new shortlists. What that does to the clusters is added to `changes`."""
    out, order = np.empty_like(shortlists), _by_label(shortlists, len(survey.renumbered))
    seen, candidates = np.full(len(survey.neighbours), -1, np.int32), np.zeros(MAX_CANDIDATES + BATCH, np.int32)
    squares, costs, best = (
        np.empty(MAX_CANDIDATES, np.float32),
        np.empty(LENGTH, np.float32),
        np.empty(LENGTH, np.int32),
    )
    for turn in range(len(order)):
        row = np.uint64(order[turn])
        _prefetch(rows, shortlists, out, order[min(turn + _AHEAD, len(order) - 1)])
        count = _list_candidates(shortlists, row, survey, seen, candidates)
        _rank(rows, row, survey, candidates, count, squares, costs, best)
        for place in range(LENGTH):
            out[row, place] = candidates[np.uint32(best[place])]
        label, square, scale = out[row, 0], squares[best[0]], rows.weights[row] / survey.cost_unit
        changes.costs[label] += np.int64(min(square * scale, MAX_COST))
        changes.losses[label] += np.int64(min((costs[1] - square) * scale, MAX_COST))
        if best[0] or not survey.joined:
            _add(rows, row, label, 1.0, changes)
        if best[0] and survey.joined:
            _add(rows, row, candidates[0], -1.0, changes)
    return out


@jit
def _by_label(shortlists: np.ndarray, k: int) -> np.ndarray:
    """An order of the rows that keeps their centers in the cache."""
    starts, order = np.zeros(k + 1, np.int32), np.empty(len(shortlists), np.int32)
    for row in range(len(order)):
        starts[shortlists[row, 0] + 1] += 1
    for label in range(k):
        starts[label + 1] += starts[label]
    for row in range(len(order)):
        order[starts[shortlists[row, 0]]] = row
        starts[shortlists[row, 0]] += 1
    return order


@jit_part
def _list_candidates(shortlists: np.ndarray, row: int, survey: Survey, seen: np.ndarray, candidates: np.ndarray) -> int:
    """List the row's candidates, each once and its own center first. Returns their number."""
    count = np.uint64(0)
    for place in range(LENGTH):
        label = np.uint32(survey.renumbered[np.uint32(shortlists[row, place])])
        candidates[count] = label
        count += np.uint64(seen[label] != np.int32(row))
        seen[label] = row
    for place in range(min(len(survey.reach), int(np.int64(count)))):
        center = np.uint32(candidates[place])
        for rank in range(survey.reach[place]):
            label = np.uint32(survey.neighbours[center, rank])
            candidates[count] = label
            count += np.uint64(seen[label] != np.int32(row))
            seen[label] = row
    return int(np.int64(count))


@emitted()
def _rank(
    rows: Compact, row: Vec, survey: Survey, candidates: Array, count: Vec, squares: Array, costs: Array, best: Array
) -> None:
    """Measure the candidates into `squares`. `best` and `costs` get the places and the costs of the cheapest.

    A candidate's key is its cost with its place in the lowest bits, so minima rank them without a branch.
    """
    nothing = full(BATCH, np.inf).bits()
    leaders = [Variable(nothing) for _ in range(LENGTH)]  # each lane's lowest keys, in order
    pull = (rows.weights[row] * survey.joined.cast("uitofp", F32)).splat(BATCH)
    with loop(count, BATCH) as first:
        places, labels = lane_numbers(BATCH) + first.cast("trunc", I32), candidates.load(first, BATCH)
        square, weights = squared_distances(rows, row, survey.centers, labels), survey.centers.weights.gather(labels)
        squares.store(first, square)
        # Hartigan's cost: what the SSE gains when the row joins another cluster, or loses when it leaves its own.
        after = where(places > 0, weights + pull, weights - pull)
        cost = where(after > pull * 1e-3, square * weights / after, square.like(0))
        key = where(places < count.cast("trunc", I32), cost.bits() & -MAX_CANDIDATES | places, nothing)
        for leader in leaders:
            leader.value, key = minimum(leader.value, key), maximum(leader.value, key)
    for place in range(LENGTH):
        lowest = leaders[0].value.fold(minimum)
        best.store(place, (lowest & MAX_CANDIDATES - 1).splat(1))
        costs.store(place, lowest.cast("bitcast", F32).splat(1))
        stays = leaders[0].value > lowest
        for leader, follower in itertools.pairwise(leaders):
            leader.value = where(stays, leader.value, follower.value)


@jit_part
def _add(rows: Compact, row: int, label: int, sign: float, changes: Changes) -> None:
    weight = sign * np.rint(rows.weights[row] / GRID)
    changes.weights[label] += np.int64(weight)
    _add_rounded(rows.values, row, weight * rows.steps[row], changes.sums, label)


@emitted()
def _add_rounded(values: Array, row: Vec, factor: Vec, sums: Array, label: Vec) -> None:
    rounder = full(8, _ROUNDER, F64)
    with loop(values.shape[1], 8) as at:
        x = values[row].load(at, 8)
        x = x.cast("sitofp", F64) if values.itemsize == 1 else x.to(F64)
        sums[label].store(at, sums[label].load(at, 8) + (fma(x, factor, rounder).bits() - rounder.bits()))


@emitted()
def _prefetch(rows: Compact, shortlists: Array, out: Array, row: Vec) -> None:
    with loop(rows.values.shape[1], 64 // rows.values.itemsize) as at:
        rows.values[row].prefetch(at)
    for column in rows.steps, rows.squares, rows.weights:
        column.prefetch(row)
    for table in shortlists, out:
        table[row].prefetch(0)
