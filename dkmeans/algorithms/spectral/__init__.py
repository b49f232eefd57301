"""Spectral clustering of k-means landmarks.

Many more centers than clusters trace the shape of the data. Two landmarks belong together if rows are dense
on the border between them, which one pass measures. That small graph is then cut. No one landmark count suits
all data, so several share the pass, and their cuts are compared.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from dkmeans.algorithms import seeding
from dkmeans.algorithms.assigning import block_totals
from dkmeans.algorithms.clustering import Clustering, distances_between, sums_by_label
from dkmeans.algorithms.descent import descend
from dkmeans.algorithms.geometry import Metric
from dkmeans.algorithms.lloyd import Rules, Run
from dkmeans.algorithms.numbering import largest_first
from dkmeans.algorithms.sampling import Sample, new_seed
from dkmeans.algorithms.seeding.plusplus import PlusPlus
from dkmeans.algorithms.spectral import cuts
from dkmeans.engine import Additive, BlockState, Rows
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.totals import Totals

# The graph is cut as a dense matrix, in time that grows with the cube of this.
MAX_LANDMARKS = 2048
# The finest landmarks that are tried. More follow thinner shapes, and slow the pass.
_LANDMARKS_A_CLUSTER, _USUAL_LANDMARKS = 8, 256
# With fewer rows a landmark, its borders are mostly chance.
_LEAST_ROWS_A_LANDMARK = 3
# Landmark counts to try. On few rows each cut is unreliable, and on many rows each is slow.
_COUNTS_ON_FEW_ROWS, _COUNTS_ON_MANY_ROWS = 24, 10
# Landmarks need only cover the data, so a small sample and a short run will do.
_SAMPLE_ROWS_A_LANDMARK, _LEAST_SAMPLE_ROWS = 32, 16384
_TRIALS, _ITERATIONS, _TOL = 4, 30, 1e-4

_TINY = np.finfo(float).tiny


@dataclass(frozen=True)
class LandmarkTotals(Additive):
    """What the pass learns of one set of landmarks."""

    totals: Totals
    borders: csr_array  # by nearest and second nearest landmark


def cluster(
    rows: Rows, k: int, n_landmarks: int | None, metric: Metric, rng: np.random.Generator
) -> tuple[Run, np.ndarray]:
    """The run that placed the landmarks, with its result on all rows, and each landmark's cluster."""
    size = max(_SAMPLE_ROWS_A_LANDMARK * (n_landmarks or most_landmarks(k)), _LEAST_SAMPLE_ROWS)
    sample = seeding.plain_sample(rows, size, k, rng)
    counts = [min(n_landmarks, len(sample))] if n_landmarks else _counts(sample, k)
    runs = rows.parallel(_place, sample, [(count, metric, new_seed(rng)) for count in counts])
    candidates = [metric.prepare(run.centers) for run in runs]
    surveys = rows.map_reduce(_survey, candidates)
    with threadpool_limits(1):  # BLAS threads would go on spinning while the kernels need the cores.
        found = [cuts.cut(_graph(each, surveys[n]), k) for n, each in enumerate(candidates)]
    labellings = [cut.labels[sample.kernel.nearest(each)] for cut, each in zip(found, candidates, strict=True)]
    best = cuts.most_backed(labellings, [cut.clarity for cut in found], k)
    result = metric.clustering(runs[best].centers, surveys[best].totals)
    return replace(runs[best], latest=result), _largest_first(found[best].labels, result, k)


def most_landmarks(k: int) -> int:
    return min(max(_LANDMARKS_A_CLUSTER * k, _USUAL_LANDMARKS), MAX_LANDMARKS)


def _counts(sample: Sample, k: int) -> list[int]:
    most = min(most_landmarks(k), max(len(sample) // _LEAST_ROWS_A_LANDMARK, k))
    tries = _COUNTS_ON_FEW_ROWS if sample.complete else _COUNTS_ON_MANY_ROWS
    return [round(count) for count in np.geomspace(min(2 * k + 2, most), most, tries)]


def _place(sample: Sample, task: tuple[int, Metric, int]) -> Run:
    """Task: k-means on the sample, less the centers that repeated rows leave empty."""
    count, metric, seed = task
    centers = PlusPlus(sample, metric, np.random.default_rng(seed), _TRIALS).start(count)
    with sample.rows(count, threaded=False) as rows:
        run = descend(rows, [centers], Rules(metric, _ITERATIONS, _TOL))[0]
    return replace(run, centers=run.centers[run.result.totals.sizes > 0])


def _survey(block: BlockState, candidates: Sequence[Centers]) -> dict[int, LandmarkTotals]:
    """Step: survey each set of landmarks, on one read of the block."""
    surveys = {}
    for n, landmarks in enumerate(candidates):
        labels = block.kernel.nearest(landmarks)
        surveys[n] = LandmarkTotals(block_totals(block, landmarks, labels), csr_array(_borders(block, landmarks)))
    return surveys


def _borders(block: BlockState, landmarks: Centers) -> np.ndarray:
    """A row counts for its two nearest landmarks: fully on their border, and not at all level with one."""
    m = len(landmarks)
    if m == 1:
        return np.zeros((1, 1))
    labels, reduced = block.kernel.rank(landmarks, 2)
    pairs, closeness = labels[:, 0] * m + labels[:, 1], reduced[:, 0]
    # 1 - (far - near) / apart, in place: a block's plan leaves room for few arrays of its length.
    closeness -= reduced[:, 1]
    closeness /= np.maximum(distances_between(landmarks) ** landmarks.norm.exponent, _TINY).ravel()[pairs]
    closeness += 1
    closeness.clip(0, 1, out=closeness)
    return sums_by_label(pairs, block.kernel.weighted(closeness), m * m).reshape(m, m)


def _graph(landmarks: Centers, survey: LandmarkTotals) -> cuts.Graph:
    weights, borders = survey.totals.weights, survey.borders.toarray()
    mean_row = weights.sum() / survey.totals.sizes.sum()
    return cuts.Graph(weights / mean_row, (borders + borders.T) / mean_row, distances_between(landmarks))


def _largest_first(labels: np.ndarray, landmarks: Clustering, k: int) -> np.ndarray:
    """Number the clusters as `KMeans` does: by size, and ties by their means."""
    weights = np.bincount(labels, landmarks.totals.weights, k)
    sums = np.zeros((k, landmarks.centers.shape[1]))
    np.add.at(sums, labels, landmarks.totals.sums)
    means = sums / np.where(weights > 0, weights, 1)[:, None]
    order = largest_first(means, np.bincount(labels, landmarks.totals.sizes, k))
    return np.argsort(order).astype(np.int32)[labels]
