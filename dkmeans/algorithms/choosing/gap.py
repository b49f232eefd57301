"""The gap statistic (Tibshirani, Walther and Hastie, 2001): how much better than noise k clusters fit.

k-means lowers the error of any data. The yardstick is noise with the data's mean and covariance, uniform in
a box along the principal axes. A box is easier to cut up than a Gaussian, so neither kind of noise beats it.
"""

import math
from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms.clustering import squared_lengths
from dkmeans.algorithms.geometry import METRICS, Metric
from dkmeans.algorithms.sampling import Sample, new_seed, whole_sample
from dkmeans.algorithms.seeding.search import Search
from dkmeans.engine import Rows
from dkmeans.kernels.dense import exact
from dkmeans.kernels.dense.assign import nearest

# Small data is compared with several draws of noise, of about this many rows in all: more are steadier.
_NOISE_ROWS, _MAX_DRAWS = 4096, 4
# Passes of the search over the noise. With fewer, the data's better optimum would pass for structure.
_SEARCH_PASSES = 40
# A smaller share of the variance than this is rounding.
LEAST_SHARE = 1e-20


@dataclass(frozen=True)
class Gaps:
    """For each k, the log of the share of variance left in the noise over the share left in the data."""

    values: np.ndarray
    errors: np.ndarray  # standard errors


def gaps(
    rows: Rows, sample: Sample, ks: list[int], shares: np.ndarray, metric: Metric, rng: np.random.Generator
) -> Gaps:
    """The gaps of the data that `sample` is from, whose clusterings leave these `shares` of its variance."""
    weights = sample.weights / sample.weights.sum()
    size = max(round(1 / (weights**2).sum()), 2)  # Unequal weights are as noisy as fewer rows.
    n_draws = min(math.ceil(_NOISE_ROWS / size), _MAX_DRAWS)
    noise = metric.project(_box_like(exact.take(sample.points, slice(None)), weights, n_draws * size, rng))
    fits = rows.parallel(_fit_noise, np.split(noise, n_draws), [(k, new_seed(rng)) for k in ks])
    expected, deviations = np.transpose(fits)
    values = expected - np.log(shares.clip(min=LEAST_SHARE))
    return Gaps(values, deviations * math.sqrt((1 + 1 / n_draws) / size))


def _box_like(points: np.ndarray, weights: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    mean = np.average(points, axis=0, weights=weights)
    _, deviations, axes = np.linalg.svd((points - mean) * np.sqrt(weights)[:, None], full_matrices=False)
    # An axis comes with either sign, and rounding must not choose.
    axes *= np.sign(np.take_along_axis(axes, abs(axes).argmax(axis=1, keepdims=True), axis=1))
    return mean + (rng.uniform(-1, 1, (size, len(axes))) * deviations * math.sqrt(3)) @ axes


def _fit_noise(draws: list[np.ndarray], task: tuple[int, int]) -> np.ndarray:
    """The log of the share of variance that k clusters leave, and the deviation of one row's part in that."""
    (k, seed), metric, fits = task, METRICS["euclidean"], []
    for noise in draws:
        sample = whole_sample(noise)
        with sample.rows(k, threaded=False) as rows:
            centers = Search(sample, rows, metric, np.random.default_rng(seed)).run(k, _SEARCH_PASSES)
        left = exact.reduced_distances(
            sample.points, metric.norm, centers, nearest(sample.points, metric.prepare(centers))
        )
        whole = squared_lengths(noise - noise.mean(axis=0))
        if left.sum() <= LEAST_SHARE * whole.sum():  # A center for every row leaves nothing to compare with.
            return np.array([-np.inf, 0])
        fits.append((math.log(left.sum() / whole.sum()), np.std(left / left.mean() - whole / whole.mean())))
    return np.mean(fits, axis=0)
