"""Moving and splitting compact centers, with no temporary the size of them all."""

from typing import NamedTuple

import numpy as np

from dkmeans.kernels.jit import jit_sums
from dkmeans.kernels.rough.compact import Compact, store, value


class Sphere(NamedTuple):
    """Where cosine centers lie. With a radius of zero they may lie anywhere."""

    middle: np.ndarray  # float32, padded
    radius: float


@jit_sums
def move(centers: Compact, sums: np.ndarray, weights: np.ndarray, overshoots: np.ndarray, sphere: Sphere) -> np.ndarray:
    """Move each center to its cluster's mean and on by its overshoot times the way. Returns each squared way."""
    shifts = np.zeros(len(sums))
    x = np.empty(sums.shape[1], np.float32)
    for j in range(len(sums)):
        if not weights[j]:
            continue
        share = 1 / weights[j]
        for f in range(len(x)):
            x[f] = _to_float(sums[j, f]) * share
        if sphere.radius:
            _project(x, sphere)
        shift, further = np.float32(0), np.float32(overshoots[j])
        for f in range(len(x)):
            way = x[f] - value(centers, j, f)
            shift += way * way
            x[f] += way * further
        shifts[j] = shift
        if sphere.radius:
            _project(x, sphere)
        store(x, centers, j)
    return shifts


@jit_sums
def _to_float(whole: np.int64) -> float:
    """By halves, because AVX2 converts no vector of int64."""
    return np.float64(np.int32(whole >> 31)) * 2.0**31 + np.float64(np.int32(whole & 0x7FFFFFFF))


@jit_sums
def _project(x: np.ndarray, sphere: Sphere) -> None:
    square = 0.0
    for f in range(len(x)):
        square += (np.float64(x[f]) - sphere.middle[f]) ** 2
    if square:
        stretch = sphere.radius / np.sqrt(square) - 1
        for f in range(len(x)):
            x[f] += (x[f] - sphere.middle[f]) * stretch


@jit_sums
def split(
    centers: Compact, counts: np.ndarray, neighbours: np.ndarray, radii: np.ndarray, jitter: np.ndarray, out: Compact
) -> None:
    """Put `counts[j]` children in the place of center j, at `radii[j]` from it.

    They lean towards its nearest neighbours, since that is where its rows spread too. A line of `jitter` for
    each child parts those whose neighbours are the same.
    """
    width = centers.values.shape[1]
    directions, mean = np.empty((counts.max(), width), np.float32), np.empty(width, np.float32)
    label = 0
    for j in range(len(counts)):
        mean[:] = 0
        for child in range(counts[j]):
            direction, share = directions[child], np.float32(1 / counts[j])
            for f in range(width):
                direction[f] = value(centers, neighbours[j, child], f) - value(centers, j, f)
            scale = _inverse_length(direction)
            for f in range(width):
                direction[f] = direction[f] * scale + jitter[child, f]
                mean[f] += direction[f] * share
        for child in range(counts[j]):
            x = directions[child]
            for f in range(width):
                x[f] -= mean[f]
            scale = _inverse_length(x) * np.float32(radii[j])
            for f in range(width):
                x[f] = value(centers, j, f) + x[f] * scale
            store(x, out, label)
            label += 1


@jit_sums
def _inverse_length(x: np.ndarray) -> np.float32:
    square = np.float32(1e-30)
    for f in range(len(x)):
        square += x[f] * x[f]
    return np.float32(1) / np.sqrt(square)
