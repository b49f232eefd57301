"""For each center, the others that its rows are most likely to prefer."""

import math
from typing import NamedTuple

import numpy as np

from dkmeans.engine import Rows
from dkmeans.kernels.rough import neighbours
from dkmeans.kernels.rough.compact import BATCH, Compact

NEIGHBOURS = 48
_CANDIDATES, _CENTERS_A_TASK = 64, 512
# With many features a few central centers are near to all, and isolated ones are on nobody's list. So a share of a
# center's squared distance from its own nearest few is taken off its distances: first by a guess, then as measured.
_NEAREST_FEW, _GUESSED_SHARE, _MEASURED_SHARE = 8, 0.4, 0.8


class _Search(NamedTuple):
    centers: Compact
    discounts: np.ndarray
    groups: Compact
    group_size: int


def link(rows: Rows, centers: Compact) -> np.ndarray:
    """`NEIGHBOURS` labels for each center, best first. The workers of `rows` find them."""
    k = len(centers.steps)
    # At this size, measuring the groups and measuring the members of the nearest take equally long.
    group_size = BATCH * max(round(math.sqrt(k / neighbours.BUCKETS) / BATCH), 1)
    discounts = neighbours.isolation(centers) * np.float32(_GUESSED_SHARE)
    search = _Search(centers, discounts, neighbours.group_means(centers, group_size), group_size)
    found = rows.parallel(_candidates, search, range(0, k, _CENTERS_A_TASK))
    discounts = np.concatenate([isolation for _, _, isolation in found]) * np.float32(_MEASURED_SHARE)
    return np.concatenate([_best(labels, squares - discounts[labels], NEIGHBOURS) for labels, squares, _ in found])


def _candidates(search: _Search, low: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Task: for some centers, the labels and squared distances of near ones, and the mean of the lowest few."""
    high = min(low + _CENTERS_A_TASK, len(search.discounts))
    scores, labels = neighbours.candidates(low, high, *search)
    scores[labels == np.arange(low, high)[:, None]] = np.inf
    kept = scores.argsort(axis=1)[:, :_CANDIDATES]
    labels = np.take_along_axis(labels, kept, axis=1)
    squares = np.take_along_axis(scores, kept, axis=1) + search.discounts[labels]
    return labels, squares, np.sort(squares, axis=1)[:, :_NEAREST_FEW].mean(axis=1)


def _best(labels: np.ndarray, scores: np.ndarray, count: int) -> np.ndarray:
    return np.take_along_axis(labels, scores.argsort(axis=1)[:, :count], axis=1)
