"""The silhouette (Rousseeuw, 1987) of a sample under several labellings, which share each distance."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from dkmeans.algorithms.geometry import Metric
from dkmeans.algorithms.sampling import Sample
from dkmeans.engine import Rows, Transform
from dkmeans.kernels.dense.centers import Centers

# Distances are made for a strip of this many rows at a time: a narrower one stays in the cache,
# and a wider one spends less time in Python.
_STRIP_ROWS = 64
# A task takes about this many distances, so that a small sample is one task.
_TASK_DISTANCES = 4 << 20
_MAX_TASKS = 64


@dataclass(frozen=True)
class _Labelled:
    rows: Centers  # as the other end of every distance
    weights: np.ndarray
    metric: Metric
    clusters: np.ndarray  # (labellings, rows), numbered on from one labelling to the next
    firsts: np.ndarray  # each labelling's first cluster


def silhouettes(rows: Rows, sample: Sample, labellings: list[np.ndarray], metric: Metric) -> np.ndarray:
    """Each labelling's weighted mean silhouette; NaN where it has one cluster, or one for every row."""
    size = len(sample)
    codes = [np.unique(labels, return_inverse=True)[1] for labels in labellings]
    counts = np.array([each.max() + 1 for each in codes])
    firsts = counts.cumsum() - counts
    points = sample.kernel.as_centers(slice(None))
    shared = _Labelled(metric.prepare(points), sample.weights, metric, np.array(codes) + firsts[:, None], firsts)
    strips = np.arange(0, size, _STRIP_ROWS)
    tasks = np.array_split(strips, min(size**2 // _TASK_DISTANCES + 1, _MAX_TASKS))
    means = sum(rows.parallel(_sum_strips, shared, tasks)) / sample.weights.sum()
    return np.where((counts > 1) & (counts < size), means, np.nan)


def _sum_strips(labelled: _Labelled, strips: np.ndarray) -> np.ndarray:
    """For each labelling, the weighted sum of the silhouettes of the rows in these strips."""
    clusters, weights, metric = labelled.clusters, labelled.weights, labelled.metric
    # A column for each row, with its weight in each cluster that it belongs to.
    columns = np.arange(0, clusters.size + 1, len(clusters))
    members = sparse.csc_array((weights.repeat(len(clusters)), clusters.T.ravel(), columns))
    everyone, totals = labelled.rows, members.sum(axis=1)
    sums = np.zeros(len(clusters))
    for first in strips:
        strip = slice(first, first + _STRIP_ROWS)
        points = Transform().kernel(everyone.values[strip], None)
        distances = (members @ metric.from_norm(points.distances(everyone)))[:, : points.size]
        own = clusters[:, strip], np.arange(points.size)
        company = totals[own[0]] - weights[strip]
        with np.errstate(divide="ignore", invalid="ignore"):
            inside = distances[own] / company
            distances[own] = np.inf
            outside = np.minimum.reduceat(distances / totals[:, None], labelled.firsts)
            widths = (outside - inside) / np.maximum(outside, inside)
        # A row that is alone in its cluster, or at no distance from any other, counts as 0.
        sums += (np.nan_to_num(widths) * weights[strip]).sum(axis=1)
    return sums
