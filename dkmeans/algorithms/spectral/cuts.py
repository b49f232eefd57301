"""Spectral cuts of a small graph of landmarks, and the choice among several."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# Borders count by this power of their rows. With less, a long thin valley costs more than a short cut across.
_SHARPNESS = 3
# A border of this many rows can be absent by chance, so no cut is trusted to be cheaper.
_CHANCE_ROWS = 1.5
# A share of its rows ties a landmark to itself, so that a lone one can be a cluster, unless it has very few.
_OWN_SHARE, _OUTLIER_ROWS = 0.05, 4
# A landmark is tied to those near it by this many rows, or this share of the usual degree if that is more.
# Too faint to outweigh a border, it decides what borders leave open, which rounding would decide otherwise.
_FAINT_ROWS, _FAINT_SHARE = 0.2, 1e-7
# A cut backs another by this power of their agreement. More demands a closer match.
_STRICTNESS = 6


@dataclass(frozen=True)
class Graph:
    """Landmarks, with weights in units of the mean row."""

    weights: np.ndarray
    borders: np.ndarray  # symmetric: the rows on the border between two landmarks
    distances: np.ndarray

    def affinity(self) -> np.ndarray:
        own = _OWN_SHARE * np.maximum(self.weights - _OUTLIER_ROWS, 0)
        strong = (self.borders + np.diag(own)) ** _SHARPNESS
        apart = np.where(self.distances > 0, self.distances, np.inf)
        nearness = np.minimum(np.median(apart.min(axis=1)) / apart, 1) ** 2
        faint = max(_FAINT_ROWS**_SHARPNESS, _FAINT_SHARE * np.median(strong.sum(axis=1)))
        return strong + faint * nearness


@dataclass(frozen=True)
class Cut:
    labels: np.ndarray  # one a landmark
    clarity: float  # the log of how many times as much a cut into one more part would cost


def cut(graph: Graph, k: int) -> Cut:
    """A normalized cut into k parts (Shi and Malik, 2000)."""
    if k == 1 or len(graph.weights) <= k:
        return Cut(np.arange(len(graph.weights)) % k, 0.0)
    affinity = graph.affinity()
    scale = affinity.sum(axis=1) ** -0.5
    costs, vectors = np.linalg.eigh(np.eye(len(scale)) - scale[:, None] * affinity * scale)
    least = max(_CHANCE_ROWS**_SHARPNESS * k / affinity.sum(), _FAINT_SHARE)
    return Cut(_parts(vectors[:, :k]), math.log(max(costs[k] / (costs[k - 1] + least), 1)))


def most_backed(labellings: Sequence[np.ndarray], clarities: Sequence[float], k: int) -> int:
    """Which labelling of the same rows has the most clarity, its own and that of those like it.

    On few rows a chance gap can look clearer than the real one, but other landmarks seldom find it again.
    """
    agreement = np.eye(len(labellings))
    for i, j in itertools.combinations(range(len(labellings)), 2):
        agreement[i, j] = agreement[j, i] = _agreement(labellings[i], labellings[j], k)
    backing = (agreement**_STRICTNESS * np.square(clarities)).sum(axis=1)
    # Equal labellings have equal backing, and the clearest of them is kept; rounding must decide neither.
    return int(np.lexsort((-np.round(clarities, 4), -backing.round(4)))[0])


def _agreement(a: np.ndarray, b: np.ndarray, k: int) -> float:
    """The mean overlap, from 0 to 1, of a cluster of one labelling with its best match in the other."""
    both = np.bincount(a * k + b, minlength=k * k).reshape(k, k)
    either = both.sum(axis=0) + both.sum(axis=1, keepdims=True) - both
    overlap = both / np.maximum(either, 1)
    return float(overlap.max(axis=0).mean() + overlap.max(axis=1).mean()) / 2


def _parts(embedding: np.ndarray) -> np.ndarray:
    """Label each node by the nearest in angle of k nodes that span the embedding (Damle et al., 2019)."""
    rest, pivots = embedding.copy(), []
    for _ in range(embedding.shape[1]):
        pivots.append(np.linalg.norm(rest, axis=1).round(8).argmax())
        axis = rest[pivots[-1]] / np.linalg.norm(rest[pivots[-1]])
        rest -= np.outer(rest @ axis, axis)
    left, _, right = np.linalg.svd(embedding[pivots].T)
    labels = np.abs(embedding @ left @ right).argmax(axis=1)
    labels[pivots] = range(len(pivots))  # No part is left empty.
    return labels
