"""Starting centers, from two passes over the rows however many runs need them.

The first pass draws a plain sample. The second oversamples rows that lie far from its k-means++ centers,
as k-means|| does (Bahmani et al., 2012), and so catches clusters too rare for the first. A local search on
the best of that sample, then Lloyd on more and more of it, leave the full passes little to do.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms.clustering import nearest_powers
from dkmeans.algorithms.lloyd import Rules, check_weight, converge, largest_first
from dkmeans.algorithms.metric import Metric
from dkmeans.algorithms.plusplus import first_centers
from dkmeans.algorithms.sampling import Request, Sample, draw, draw_by_weight
from dkmeans.algorithms.search import P, Search
from dkmeans.engine import Loaded, Rows
from dkmeans.kernels import exact
from dkmeans.kernels.centers import Centers

# The whole sample, with its keys and weights.
_SAMPLE_BYTES = 64 << 20
# Rows a center that a sample needs to say anything, whatever that takes.
_LEAST_ROWS_A_CENTER = 16
# Rows that the search works on: more tell close optima apart, and slow every step.
_SEARCH_ROWS_A_CENTER, _SEARCH_ROWS = 1024, (8192, 32768)
_GROWTH = 4


def random_rows(rows: Rows, ks: Sequence[int], rng: np.random.Generator) -> list[np.ndarray]:
    """For each k, that many rows drawn by weight, different in value as far as the rows allow."""
    size = min(4 * sum(ks) + 1024, max(sample_limit(rows, max(ks)), max(ks)))
    sample = _plain_sample(rows, size, max(ks), rng)
    points, starts = sample.points, []
    whole_rows = sample.values.view(f"V{sample.values[0].nbytes}")[:, 0]
    for k in ks:
        order = np.argsort(rng.exponential(size=len(sample)) / points.weights)
        repeated = np.ones(len(order), bool)
        repeated[np.unique(whole_rows[order], return_index=True)[1]] = False
        starts.append(exact.take(points, np.resize(order[np.argsort(repeated, kind="stable")], k)))
    return starts


def searched(rows: Rows, ks: Sequence[int], metric: Metric, rng: np.random.Generator) -> list[np.ndarray]:
    """For each k, the centers that a search on the shared sample ends with."""
    k = max(ks)
    sample = _plain_sample(rows, search_size(rows, k), k, rng)
    if not sample.complete:
        size = min(max(rows.size // 4, len(sample)), sample_limit(rows, k))
        importance = Sensitivity.estimate(sample, k, metric, rng)
        sample, _ = draw(rows, Request(size, _seed(rng), threshold=1.2 * size, importance=importance))
    starts = [
        Start(k, search_size(rows, k), rows.size, metric, _seed(rng), threaded=len(ks) == 1) for k in ks
    ]
    return rows.parallel(find_start, sample, starts)


def sample_limit(rows: Rows, k: int) -> int:
    return max(_SAMPLE_BYTES // (rows.n_features * max(rows.itemsize, 4) + 32), _LEAST_ROWS_A_CENTER * k)


def search_size(rows: Rows, k: int) -> int:
    wanted = max(int(np.clip(_SEARCH_ROWS_A_CENTER * k, *_SEARCH_ROWS)), 2 * _LEAST_ROWS_A_CENTER * k)
    return min(wanted, sample_limit(rows, k))


@dataclass(frozen=True)
class Start:
    k: int
    search_size: int
    n_rows: int
    metric: Metric
    seed: int
    threaded: bool


def find_start(sample: Sample, start: Start) -> np.ndarray:
    head, rules = sample.head(start.search_size), Rules(start.metric, P.get("pit", 100), P.get("ptol", 1e-5))
    with head.rows(start.k, threaded=start.threaded) as rows:
        search = Search(rows, head.points, start.metric, np.random.default_rng(start.seed))
        centers = search.run(start.k, P.get("mp", 1000))
    while True:
        head = sample.head(len(head) * _GROWTH)
        with head.rows(start.k, threaded=start.threaded) as rows:
            clustering = converge(rows, centers, rules)
        centers = clustering.centers
        if head is sample:  # Numbered now, the clusters will seldom need renumbering at the end.
            return centers[largest_first(centers, clustering.totals.weights)]


@dataclass(frozen=True)
class Sensitivity:
    """A row's importance: equal shares for being a row, for its cost, and for its cluster being small."""

    centers: Centers
    of_power: float
    of_cluster: np.ndarray

    @classmethod
    def estimate(cls, sample: Sample, k: int, metric: Metric, rng: np.random.Generator) -> "Sensitivity":
        rough = first_centers(sample.points, k, metric, rng, trials=1)
        with sample.rows(k, threaded=True) as rows:
            totals = metric.measure(rows, {0: rough})[0].totals
        weight, least = totals.weights.sum(), sample.weights.min()
        of_cluster = (1 / weight + 1 / (k * np.maximum(totals.weights, least))) / 3
        # A sample without any spread makes every row that is off its centers as important as can be.
        return cls(metric.prepare(rough), 1 / (3 * max(totals.powers.sum(), 1e-100)), of_cluster)

    def __call__(self, block: Loaded) -> np.ndarray:
        labels, powers = nearest_powers(block, self.centers)
        powers *= self.of_power
        powers += self.of_cluster.take(labels)
        return powers


def _plain_sample(rows: Rows, size: int, k: int, rng: np.random.Generator) -> Sample:
    sample, n_rows = draw_by_weight(rows, size, _seed(rng))
    check_weight(len(sample), n_rows)
    check_enough_rows(n_rows, k)
    return sample


def check_enough_rows(n_rows: int, k: int) -> None:
    if n_rows < k:
        raise ValueError(
            f"There are fewer rows than clusters: n_samples={n_rows} should be >= n_clusters={k}."
        )


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))
