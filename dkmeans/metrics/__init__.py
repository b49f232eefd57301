"""Scores of a clustering, on eager or lazy input. Rows whose predicted label is -1 are left out."""

from dkmeans.metrics.agreement import adjusted_rand_score, pair_jaccard_score
from dkmeans.metrics.separation import calinski_harabasz_score, davies_bouldin_score, silhouette_score

__all__ = [
    "adjusted_rand_score",
    "calinski_harabasz_score",
    "davies_bouldin_score",
    "pair_jaccard_score",
    "silhouette_score",
]
