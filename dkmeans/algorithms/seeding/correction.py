"""Lloyd's iterations on a sample, steered by one pass over all rows.

Near convergence Lloyd creeps, and a sample's noise is larger than its steps. But that noise changes little
while the centers move little. So measure it once, as the difference between the totals of all rows and of
the sample, and add it to the sample's totals in every iteration. A few full passes then do the work of dozens.
"""

import numpy as np

from dkmeans.algorithms.clustering import Clustering
from dkmeans.algorithms.geometry import Metric
from dkmeans.engine import Rows
from dkmeans.kernels.update import Bias


class Corrected(Metric):
    """`metric` on `sample_rows`, with the error that the sample makes at `whole.centers` taken out."""

    def __init__(self, metric: Metric, sample_rows: Rows, whole: Clustering) -> None:
        estimate = metric.measure_one(sample_rows, whole.centers).totals
        self._metric, self.least_squares = metric, metric.least_squares
        # A cluster that has lost half its weight is beyond correction, and stays where it is.
        self.bias = Bias(
            whole.totals.sums - estimate.sums, whole.totals.weights - estimate.weights, whole.totals.weights / 2
        )

    def project(self, centers: np.ndarray) -> np.ndarray:
        return self._metric.project(centers)
