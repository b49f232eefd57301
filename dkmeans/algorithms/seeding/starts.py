"""From a sample to one run's starting centers. Each function is an independent task."""

from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms.clustering import Clustering
from dkmeans.algorithms.descent import converge, descend
from dkmeans.algorithms.geometry import Metric
from dkmeans.algorithms.lloyd import Rules, Run
from dkmeans.algorithms.numbering import largest_first
from dkmeans.algorithms.sampling import Sample
from dkmeans.algorithms.seeding.correction import Corrected
from dkmeans.algorithms.seeding.plusplus import PlusPlus
from dkmeans.algorithms.seeding.search import Search, after_hartigan_moves

# The search may take as long as this many passes over all rows, or this many multiply-adds if that is more.
_SEARCH_FULL_PASSES, _SEARCH_WORK = 20, 3e10
_MAX_SEARCH_PASSES = 600
# Lloyd on the sample is cheap, so it goes on to a tighter tolerance than the default of the full passes.
_POLISH_ITERATIONS, _POLISH_TOL = 40, 2e-5
GROWTH = 4
# With fewer rows a center than this and than features, a search fits the sample's noise and does harm.
_THIN_ROWS_A_CENTER = 96
_THIN_TRIALS = 24


@dataclass(frozen=True)
class Start:
    k: int
    metric: Metric
    seed: int
    search_size: int
    n_rows: int
    threaded: bool  # False where other starts take up the threads
    least_gain: float = 0

    def rules(self, metric: Metric) -> Rules:
        return Rules(metric, _POLISH_ITERATIONS, _POLISH_TOL, least_gain=self.least_gain)


def search(sample: Sample, start: Start) -> np.ndarray:
    """Search on the first rows of the sample, then polish."""
    k, d, rng = start.k, sample.values.shape[1], np.random.default_rng(start.seed)
    if is_thin(sample, k):
        return PlusPlus(sample, start.metric, rng, _THIN_TRIALS).start(k)
    head = sample.head(start.search_size)
    passes = max(_SEARCH_FULL_PASSES * start.n_rows, _SEARCH_WORK / ((k + 32) * (d + 8))) / len(head)
    with head.rows(k, threaded=start.threaded) as rows:
        centers = Search(head, rows, start.metric, rng).run(k, min(passes, _MAX_SEARCH_PASSES))
        if rows.suits_sparse_centers(k):
            return after_hartigan_moves(sample, centers, start.metric, _POLISH_ITERATIONS)
    return polish(sample, (start, centers))


def is_thin(sample: Sample, k: int) -> bool:
    return not sample.complete and len(sample) < k * min(sample.values.shape[1], _THIN_ROWS_A_CENTER)


def polish(sample: Sample, task: tuple[Start, np.ndarray]) -> np.ndarray:
    """Run Lloyd on more and more of the sample."""
    start, centers = task
    head = sample.head(start.search_size)
    while True:
        head = sample.head(len(head) * GROWTH)
        with head.rows(start.k, threaded=start.threaded) as rows:
            clustering = converge(rows, centers, start.rules(start.metric))
        centers = clustering.centers
        if head is sample:  # Numbered now, the clusters will seldom need renumbering at the end.
            return centers[largest_first(centers, clustering.totals.weights)]


def correct(sample: Sample, task: tuple[Start, Clustering]) -> Run:
    """Go on with Lloyd on the sample, given what a pass over all rows measured."""
    start, whole = task
    with sample.rows(start.k, threaded=start.threaded) as rows:
        return descend(rows, [whole.centers], start.rules(Corrected(start.metric, rows, whole)))[0]
