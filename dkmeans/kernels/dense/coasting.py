"""Uneventful Euclidean iterations on one block, back to back.

On a small sample Python takes longer between two passes than the kernel takes for one. So this chains the
kernels of `Assignment.advance` for as long as all that happens is that centers move to their means.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dkmeans.kernels.dense.assign import NO_LABELS, NO_TOTALS, assign_rows
from dkmeans.kernels.dense.assignment import Assignment
from dkmeans.kernels.dense.bounds import Bounds, drifted
from dkmeans.kernels.dense.centers import Centers, fill_products
from dkmeans.kernels.dense.exact import NotFiniteError
from dkmeans.kernels.dense.points import Points, as_points
from dkmeans.kernels.dense.screens import Frame, Products
from dkmeans.kernels.dense.tile import Tile, new_tile
from dkmeans.kernels.dense.totals import SQUARES, WEIGHT, RunningTotals, follow_centers, recount_inexact
from dkmeans.kernels.jit import jit, jit_part
from dkmeans.kernels.norms import L2

_drifted = jit_part(drifted)


class Bias(NamedTuple):
    """What is added to each cluster's totals before its mean is taken."""

    sums: np.ndarray
    weights: np.ndarray
    least: np.ndarray  # a cluster that then weighs no more than this counts as empty


class Course(NamedTuple):
    max_iter: int
    tol: float
    least_gain: float
    bias: Bias


@dataclass(frozen=True)
class Coasted:
    centers: np.ndarray
    costs: np.ndarray  # before each iteration
    converged: bool
    variance: float


def coast(assignment: Assignment, points: Points, start: np.ndarray, course: Course) -> Coasted:
    """Iterate until a limit is met or a cluster is empty. The new `assignment` is left at the last pass."""
    centers = np.array(start, np.float64, order="C")
    measured, costs = np.empty_like(centers), np.empty(course.max_iter)
    screen = Centers(centers, L2()).screen(points, coarse=False)
    state = assignment.bounds, assignment.running, NO_TOTALS, NO_LABELS
    done, converged, variance, drift = _coast(
        points, centers, measured, as_points(measured), L2(), screen, new_tile(screen), *state, course, costs
    )
    if done < 0:
        raise NotFiniteError(~done)
    assignment.centers, assignment.bounds = measured, assignment.bounds._replace(drift=np.float32(drift))
    return Coasted(centers, costs[:done], converged, variance)


@jit
def _coast(
    points: Points,
    centers: np.ndarray,
    measured: np.ndarray,
    measured_points: Points,
    norm: L2,
    screen: Products,
    tile: Tile,
    bounds: Bounds,
    totals: RunningTotals,
    no_totals: RunningTotals,
    no_labels: np.ndarray,
    course: Course,
    costs: np.ndarray,
) -> tuple[int, bool, float, float]:
    (origin, _, k, error, floor), panel, squares = screen
    done, converged, variance = 0, False, 0.0
    while done < course.max_iter and not converged:
        if done:
            moves = follow_centers(measured_points, centers, norm, totals)
            bounds = Bounds(bounds.labels, bounds.slack, _drifted(bounds.drift, moves))
            unit = np.float32(fill_products(centers, origin, panel, squares, error))
            screen = Products(Frame(origin, unit, k, error, floor), panel, squares)
        running = totals if done else no_totals
        row = assign_rows(points, centers, norm, screen, tile, bounds, running, no_labels, np.int64(0), math.inf)
        if row < 0:
            return row, False, variance, bounds.drift
        recount_inexact(points, centers, bounds.labels, totals)
        cost, empty = 0.0, False
        for j in range(k):
            cost, weight = cost + totals.tallies[j, SQUARES], totals.tallies[j, WEIGHT]
            empty |= weight <= 0 or weight + course.bias.weights[j] <= course.bias.least[j]
            for f in range(centers.shape[1]):
                measured[j, f] = centers[j, f]
        costs[done] = cost
        variance = variance if done else _variance(centers, totals, cost)
        if empty:
            break
        shift, gain = _move_to_means(centers, totals, course.bias)
        done, converged = done + 1, shift <= course.tol * variance or gain < course.least_gain * cost
    return done, converged, variance, bounds.drift


@jit_part
def _variance(centers: np.ndarray, totals: RunningTotals, cost: float) -> float:
    """The mean feature variance: the squared error, referred from the centers to the middle of all rows."""
    (k, d), (sums, tallies, _), weight = centers.shape, totals, 0.0
    for j in range(k):
        weight += tallies[j, WEIGHT]
    for f in range(d):
        middle = 0.0
        for j in range(k):
            middle += sums[j, f] / weight
        for j in range(k):
            cost += (centers[j, f] - middle) * (2 * sums[j, f] - tallies[j, WEIGHT] * (centers[j, f] + middle))
    return max(cost, 0.0) / (weight * d)


@jit_part
def _move_to_means(centers: np.ndarray, totals: RunningTotals, bias: Bias) -> tuple[float, float]:
    """Returns the total squared shift, and the squared error that it saves."""
    shift, gain = 0.0, 0.0
    for j in range(len(centers)):
        weight = totals.tallies[j, WEIGHT]
        for f in range(centers.shape[1]):
            mean = (totals.sums[j, f] + bias.sums[j, f]) / (weight + bias.weights[j])
            shift += (mean - centers[j, f]) ** 2
            gain += (mean - centers[j, f]) ** 2 * weight
            centers[j, f] = mean
    return shift, gain
