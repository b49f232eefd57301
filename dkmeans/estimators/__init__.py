"""The estimators, in scikit-learn's manner."""

from dkmeans.estimators.kmeans import KMeans
from dkmeans.estimators.minibatch import MiniBatchKMeans
from dkmeans.estimators.saving import load_model
from dkmeans.estimators.spectral import SpectralKMeans

__all__ = ["KMeans", "MiniBatchKMeans", "SpectralKMeans", "load_model"]
