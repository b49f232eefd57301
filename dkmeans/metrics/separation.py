"""How tight and how far apart the clusters of a labelling are."""

import dataclasses
import math
import numbers
from dataclasses import dataclass

import numpy as np

from dkmeans.algorithms.assigning import block_totals
from dkmeans.algorithms.choosing import dispersion
from dkmeans.algorithms.choosing.dispersion import Spreads
from dkmeans.algorithms.choosing.silhouette import silhouettes
from dkmeans.algorithms.clustering import Clustering
from dkmeans.algorithms.geometry import METRICS
from dkmeans.algorithms.sampling import Drawn, Request, draw_block, new_seed
from dkmeans.data import open_data
from dkmeans.engine import BlockState, Rows, Transform, open_rows
from dkmeans.kernels.dense import exact
from dkmeans.kernels.dense.centers import Centers
from dkmeans.kernels.norms import L2
from dkmeans.metrics.labels import encode, is_kept
from dkmeans.model.parameters import RandomState, check_parameters, generator

# The standard error of a sampled silhouette falls with the root of this, and its time grows with the square.
_AUTO_SAMPLE_ROWS = 10_000


def calinski_harabasz_score(X: object, labels: object) -> float:
    """The variance between clusters over that within them; higher is better. Exact, in one pass.

    Parameters
    ----------
    X : path, URL, array, dataframe or the result of `open_data`
    labels : array, column or path
        Eager or lazy, of any dtype. Rows labelled -1 are left out.

    Examples
    --------
    >>> calinski_harabasz_score([[0], [1], [10], [11]], [0, 0, 1, 1])
    200.0
    """
    with _labelled_rows(X, labels, Transform(), passes=False) as rows:
        spreads = _clusters(rows).spreads
    return dispersion.calinski_harabasz(spreads, int(spreads.weights.sum()))


def davies_bouldin_score(X: object, labels: object) -> float:
    """How much each cluster resembles its closest rival, on average; lower is better. Exact, in two passes.

    Parameters
    ----------
    X : path, URL, array, dataframe or the result of `open_data`
    labels : array, column or path
        Eager or lazy, of any dtype. Rows labelled -1 are left out.

    Examples
    --------
    >>> davies_bouldin_score([[0], [1], [10], [11]], [0, 0, 1, 1])
    0.1
    """
    with _labelled_rows(X, labels, Transform(), passes=True) as rows:
        clusters = _clusters(rows)
        # The rows that are left out go to one more cluster, which is dropped.
        means = Centers(np.pad(clusters.spreads.means, ((0, 1), (0, 0))), L2())
        return dispersion.davies_bouldin(clusters.spreads, rows.map_reduce(_distance_sums, (clusters.names, means)))


def silhouette_score(
    X: object,
    labels: object,
    *,
    metric: str = "euclidean",
    sample_size: int | str | None = "auto",
    random_state: RandomState = None,
) -> float:
    """How much nearer rows are to their own cluster than to the next, from -1 to 1; higher is better.

    Parameters
    ----------
    X : path, URL, array, dataframe or the result of `open_data`
    labels : array, column or path
        Eager or lazy, of any dtype. Rows labelled -1 are left out.
    metric : {"euclidean", "manhattan", "chebyshev", "cosine"}, default "euclidean"
    sample_size : int, "auto" or None, default "auto"
        With more rows than this, score a random sample of so many. "auto" is 10,000, and None takes all.
        The sample is held in memory, and the time grows with its square.
    random_state : int, RandomState or Generator, optional
        One seed gives one sample, under any chunking.

    Examples
    --------
    >>> round(silhouette_score([[0], [1], [10], [11]], [0, 0, 1, 1]), 3)
    0.9
    """
    check_parameters({"metric": metric})
    size = _AUTO_SAMPLE_ROWS if sample_size == "auto" else sample_size
    if size is not None and not (isinstance(size, numbers.Integral) and int(size) >= 3):
        raise ValueError(f"sample_size must be 'auto', None or a whole number of at least 3; got {size!r}.")
    seed = new_seed(generator(random_state))
    with _labelled_rows(X, labels, Transform(directions=METRICS[metric].directions), passes=False) as rows:
        sample = rows.map_reduce(_draw_kept, Request(int(size or rows.size), seed)).sample(rows.transform)
        names, codes = encode(sample.draws["label"])
        _check_counts(len(names), len(sample), "rows" if sample.complete else "sampled rows")
        return float(silhouettes(rows, sample, [codes], METRICS[metric])[0])


@dataclass(frozen=True)
class _Clusters:
    names: np.ndarray
    spreads: Spreads

    def __add__(self, other: _Clusters) -> _Clusters:
        names, groups = encode(np.concatenate([self.names, other.names]))
        return _Clusters(names, self.spreads.beside(other.spreads).pooled(groups, len(names)))


def _labelled_rows(X: object, labels: object, transform: Transform, *, passes: bool) -> Rows:
    if labels is None or isinstance(labels, numbers.Number):
        raise ValueError(f"labels must hold a label for each row; got {labels!r}.")
    return open_rows(open_data(X), 1, transform=transform, labels=labels, passes=passes)


def _check_counts(n_labels: int, n_rows: int, rows: str) -> None:
    if not 1 < n_labels < n_rows:
        raise ValueError(
            f"The score needs at least 2 clusters, and more rows than clusters; "
            f"there are {n_labels:,} in the {n_rows:,} {rows} not labelled -1."
        )


def _clusters(rows: Rows) -> _Clusters:
    clusters = rows.map_reduce(_total, None)
    _check_counts(len(clusters.names), int(clusters.spreads.weights.sum()), "rows")
    return clusters


def _labels_of(block: BlockState) -> np.ndarray:
    assert block.block.labels is not None
    return block.block.labels


def _total(block: BlockState, _shared: None) -> _Clusters:
    """Step: each cluster's spreads, taken about one of its own rows so that little cancels."""
    names, codes = encode(_labels_of(block))
    members = np.empty(len(names), np.int64)
    members[codes] = np.arange(len(codes))
    anchors, kept = block.kernel.take(members), is_kept(names)
    totals = block_totals(block, Centers(anchors, L2()), codes.astype(np.int32))
    with np.errstate(invalid="ignore", over="ignore"):
        spreads = Spreads.of(Clustering(anchors, totals, math.nan))[kept]
    if not np.isfinite(spreads.squares).all():
        _check_finite(block)
    return _Clusters(names[kept], spreads)


def _distance_sums(block: BlockState, shared: tuple[np.ndarray, Centers]) -> np.ndarray:
    """Step: each cluster's sum of distances from its mean."""
    names, codes = encode(_labels_of(block))
    known, means = shared
    k, places = len(known), {name: place for place, name in enumerate(known.tolist())}
    labels = np.array([places.get(name, k) for name in names.tolist()], np.int32)[codes]
    return dispersion.distance_sums(block.kernel, means, labels)[:k]


def _draw_kept(block: BlockState, request: Request) -> Drawn:
    """Step: the block's part of a sample of the rows that have a cluster."""
    _check_finite(block)
    weights = is_kept(_labels_of(block)).astype(np.float64)
    return draw_block(BlockState(dataclasses.replace(block.block, weights=weights)).through(Transform()), request)


def _check_finite(block: BlockState) -> None:
    origin = Centers(np.zeros((1, block.kernel.n_features)), L2())
    squares = block.kernel.reduced_distances(origin, np.zeros(block.kernel.size, np.int32))
    if (bad := ~np.isfinite(squares) & is_kept(_labels_of(block))).any():
        raise exact.NotFiniteError(int(bad.argmax()))
