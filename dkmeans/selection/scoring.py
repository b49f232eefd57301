"""Every score of every k, from one more pass over the rows."""

import functools
from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms.choosing import dispersion
from dkmeans.algorithms.choosing.dips import Dip, faintest_dip, without_steps
from dkmeans.algorithms.choosing.dispersion import Spreads
from dkmeans.algorithms.choosing.silhouette import silhouettes
from dkmeans.algorithms.clustering import Clustering
from dkmeans.algorithms.geometry import Metric
from dkmeans.algorithms.sampling import Drawn, Request, draw_block, new_seed
from dkmeans.algorithms.seeding import sample_limit
from dkmeans.engine import Additive, BlockState, Rows
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.norms import L2
from dkmeans.selection.choice import LEAST_SHARE, recommend

# Rows behind the silhouettes. More are steadier, at their square in time.
_SILHOUETTE_ROWS, _SILHOUETTE_ROWS_A_CENTER = 5000, 16
# Rows behind the dips. More show shallower ones.
_DIP_ROWS, _DIP_ROWS_A_CENTER = 20_000, 256


@dataclass(frozen=True)
class Scores:
    calinski_harabasz: np.ndarray
    davies_bouldin: np.ndarray
    silhouette: np.ndarray
    best_k: int | None
    dip: Dip | None  # the faintest at `best_k`


@dataclass(frozen=True)
class _ScoringTotals(Additive):
    drawn: Drawn
    distance_sums: np.ndarray  # of all the clusterings, end to end


def score(rows: Rows, clusterings: list[Clustering], metric: Metric, rng: np.random.Generator) -> Scores:
    """Score clusterings of ascending k, and recommend one."""
    ks = [len(each.centers) for each in clusterings]
    centers = [metric.prepare(each.centers) for each in clusterings]
    spreads = [Spreads.of(each) for each in clusterings]
    size = min(max(_DIP_ROWS, _DIP_ROWS_A_CENTER * ks[-1]), sample_limit(rows, ks[-1]))
    rarity = functools.partial(_rarity, centers[-1], spreads[-1].weights)
    fits = [(prepared, Centers(each.means, L2())) for prepared, each in zip(centers, spreads, strict=True)]
    survey = rows.map_reduce(_survey, (Request(size, new_seed(rng), importance=rarity), fits))
    sample = survey.drawn.sample(rows.transform)

    sums = np.split(survey.distance_sums, np.cumsum(ks[:-1], dtype=int))
    davies_bouldin = np.array([dispersion.davies_bouldin(*both) for both in zip(spreads, sums, strict=True)])
    calinski_harabasz = np.array([dispersion.calinski_harabasz(each, survey.drawn.n_weighted) for each in spreads])
    head = sample.head(max(_SILHOUETTE_ROWS, _SILHOUETTE_ROWS_A_CENTER * ks[-1]))
    silhouette = silhouettes(rows, head, [head.kernel.nearest(each) for each in centers], metric)

    # Data that the largest k fits exactly is a few repeated rows, and those are its groups.
    if rows.n_entries is None and spreads[-1].within > LEAST_SHARE * spreads[-1].between:
        sample = without_steps(sample, rng)
    dip_at = functools.cache(lambda k: faintest_dip(sample, clusterings[ks.index(k)], metric))
    best_k = recommend(ks, dip_at, calinski_harabasz)
    return Scores(calinski_harabasz, davies_bouldin, silhouette, best_k, dip_at(best_k) if best_k else None)


def _rarity(centers: Centers, cluster_weights: np.ndarray, block: BlockState) -> np.ndarray:
    """An importance that gives each cluster an equal share of the sample, so that it misses no small group."""
    return np.divide(1, cluster_weights, out=np.ones(len(centers)), where=cluster_weights > 0)[block.labels(centers)]


def _survey(block: BlockState, shared: tuple[Request, list[tuple[Centers, Centers]]]) -> _ScoringTotals:
    request, fits = shared
    sums = [dispersion.distance_sums(block.kernel, means, block.labels(centers)) for centers, means in fits]
    return _ScoringTotals(draw_block(block, request), np.concatenate(sums))
