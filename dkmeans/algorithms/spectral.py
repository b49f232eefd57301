"""Spectral clustering of k-means landmarks.

Many more centers than clusters trace the shape of the data. Two landmarks belong together if the rows are
dense on the border between them, which one pass measures. That small graph is then cut. No one landmark count
suits all data, so several share the pass, and the clearest cut is kept.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from dkmeans.algorithms import seeding
from dkmeans.algorithms.clustering import Clustering, nearest_powers
from dkmeans.algorithms.cuts import cut
from dkmeans.algorithms.lloyd import Rules, Run, last, lloyd
from dkmeans.algorithms.metric import Metric
from dkmeans.algorithms.plusplus import PlusPlus
from dkmeans.algorithms.sampling import Sample, new_seed
from dkmeans.engine import Loaded, Record, Rows
from dkmeans.kernels import exact
from dkmeans.kernels.assign import nearest
from dkmeans.kernels.centers import Centers
from dkmeans.kernels.points import as_points
from dkmeans.kernels.totals import Totals

_TRIALS, _ITERATIONS, _TOL = 4, 30, 1e-4
_SHARPNESS = 3


@dataclass(frozen=True)
class Survey(Record):
    totals: Totals
    borders: np.ndarray


def cluster(
    rows: Rows, k: int, n_landmarks: int | None, metric: Metric, rng: np.random.Generator
) -> tuple[Run, np.ndarray]:
    """The run that placed the landmarks, measured on all rows, and each landmark's cluster."""
    sample = seeding.plain_sample(rows, 16384, k, rng)
    n = len(sample)
    spread = np.geomspace(max(12, 2 * k), max(min(160, n // 3), 3 * k), 10)
    counts = [n_landmarks] if n_landmarks else sorted({min(int(count), n) for count in spread})
    runs = rows.parallel(_place, sample, [(count, metric, new_seed(rng)) for count in counts])
    surveys = rows.map_reduce(_survey, [metric.prepare(run.centers) for run in runs])
    with threadpool_limits(1):
        cuts = [cut((each.borders + each.borders.T) ** _SHARPNESS, k) for each in surveys.values()]
    best = max(range(len(cuts)), key=lambda n: cuts[n].clarity)
    run, totals, labels = runs[best], surveys[best].totals, cuts[best].labels
    order = np.argsort(-np.bincount(labels, totals.sizes, k), kind="stable")
    result = Clustering(run.centers, totals, float(totals.powers.sum() * metric.cost_of_power))
    return replace(run, latest=result), np.argsort(order)[labels].astype(np.int32)


def label(block: Loaded, shared: tuple[Centers, np.ndarray]) -> np.ndarray:
    """Step: the cluster of each row's nearest landmark."""
    landmarks, clusters = shared
    return clusters.take(block.labels(landmarks))


def _place(sample: Sample, task: tuple[int, Metric, int]) -> Run:
    count, metric, seed = task
    centers = PlusPlus(sample, metric, np.random.default_rng(seed), _TRIALS).start(count)
    with sample.rows(count, threaded=False) as rows:
        return last(lloyd(rows, [Run(centers)], Rules(metric, _ITERATIONS, _TOL)))[0]


def _survey(block: Loaded, candidates: Sequence[Centers]) -> dict[int, Survey]:
    return {n: Survey(block.assign(n, each), _borders(block, each)) for n, each in enumerate(candidates)}


def _borders(block: Loaded, landmarks: Centers) -> np.ndarray:
    m, norm, values = len(landmarks), landmarks.norm, landmarks.values
    if m == 1:
        return np.zeros((1, 1))
    first, near = nearest_powers(block, landmarks)
    second = nearest(block.points, landmarks, excluding=first)
    far = exact.powers(block.points, norm, values, second)
    apart = exact.powers(as_points(values[first]), norm, values, second)
    closeness = np.maximum(1 - np.divide(far - near, apart, out=np.zeros(len(far)), where=apart > 0), 0)
    return np.bincount(first * m + second, block.points.weighted(closeness), m * m).reshape(m, m)
