"""The estimators, in scikit-learn's manner."""

from dkmeans.estimators.kmeans import KMeans
from dkmeans.estimators.saving import load_model

__all__ = ["KMeans", "load_model"]
