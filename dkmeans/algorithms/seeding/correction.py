"""Lloyd's iterations on a sample, steered by one pass over all rows.

Near convergence Lloyd creeps, and a sample's noise is larger than its steps. But that noise changes little
while the centers move little. So measure it once, as the difference between the totals of all rows and of
the sample, and add it to the sample's totals in every iteration. A few full passes then do the work of dozens.
"""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from dkmeans.algorithms.clustering import Clustering
from dkmeans.algorithms.geometry import Metric
from dkmeans.engine import Rows
from dkmeans.kernels.dense.coasting import Bias
from dkmeans.kernels.dense.totals import Totals


class Corrected(Metric):
    """`metric` on `sample_rows`, with the error that the sample makes at `whole.centers` taken out."""

    def __init__(self, metric: Metric, sample_rows: Rows, whole: Clustering) -> None:
        estimate = metric.measure(sample_rows, {0: whole.centers})[0].totals
        self._metric, self._least = metric, whole.totals.weights / 2
        self.least_squares = metric.least_squares
        self._error = Totals(whole.totals.sums - estimate.sums, whole.totals.tallies - estimate.tallies)

    def bias(self, k: int, n_features: int) -> Bias:
        return Bias(self._error.sums, self._error.weights.copy(), self._least)

    def update(self, rows: Rows, clusterings: dict[Hashable, Clustering]) -> dict[Hashable, np.ndarray]:
        corrected = {run: replace(each, totals=each.totals + self._error) for run, each in clusterings.items()}
        for each in corrected.values():  # A cluster that has changed this much is beyond correction: it stays.
            each.totals.weights[each.totals.weights < self._least] = 0
        return self._metric.update(rows, corrected)
