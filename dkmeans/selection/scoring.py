"""Every score of every k, from one more pass over the rows."""

from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms.choosing import dispersion
from dkmeans.algorithms.choosing.dispersion import Spreads
from dkmeans.algorithms.choosing.gap import gaps
from dkmeans.algorithms.choosing.silhouette import silhouettes
from dkmeans.algorithms.clustering import Clustering
from dkmeans.algorithms.geometry import Metric
from dkmeans.algorithms.sampling import Drawn, Request, draw_block, new_seed
from dkmeans.algorithms.seeding import sample_limit
from dkmeans.engine import Additive, BlockState, Rows
from dkmeans.kernels.dense.assign import nearest
from dkmeans.kernels.dense.centers import Centers
from dkmeans.selection.choice import recommend

# Rows behind the silhouettes and the comparison with noise. More are steadier, at their square in time.
_SAMPLE_ROWS, _SAMPLE_ROWS_A_CENTER = 5000, 16


@dataclass(frozen=True)
class Scores:
    calinski_harabasz: np.ndarray
    davies_bouldin: np.ndarray
    silhouette: np.ndarray
    best_k: int | None


@dataclass(frozen=True)
class _Survey(Additive):
    drawn: Drawn
    distance_sums: np.ndarray  # of all the clusterings, end to end


def score(rows: Rows, clusterings: list[Clustering], metric: Metric, rng: np.random.Generator) -> Scores:
    """Score clusterings of ascending k."""
    ks = [len(each.centers) for each in clusterings]
    centers = [metric.prepare(each.centers) for each in clusterings]
    spreads = [Spreads.of(each) for each in clusterings]
    size = min(max(_SAMPLE_ROWS, _SAMPLE_ROWS_A_CENTER * ks[-1]), sample_limit(rows, ks[-1]))
    fits = [(prepared, each.means) for prepared, each in zip(centers, spreads, strict=True)]
    survey = rows.map_reduce(_survey, (Request(size, new_seed(rng)), fits))

    sample, n_rows = survey.drawn.sample(rows.transform), survey.drawn.n_weighted
    sums = np.split(survey.distance_sums, np.cumsum(ks[:-1], dtype=int))
    shares = np.array([each.within / (each.within + each.between) if each.between else 1 for each in spreads])
    widths = silhouettes(rows, sample, [nearest(sample.points, each) for each in centers], metric)
    sizes = [each.totals.sizes for each in clusterings]
    return Scores(
        np.array([dispersion.calinski_harabasz(each, n_rows) for each in spreads]),
        np.array([dispersion.davies_bouldin(*both) for both in zip(spreads, sums, strict=True)]),
        widths,
        recommend(sizes, shares, gaps(rows, sample, ks, shares, metric, rng), widths, n_rows),
    )


def _survey(block: BlockState, shared: tuple[Request, list[tuple[Centers, np.ndarray]]]) -> _Survey:
    request, fits = shared
    sums = [dispersion.distance_sums(block.points, means, block.labels(centers)) for centers, means in fits]
    return _Survey(draw_block(block, request), np.concatenate(sums))
