"""The estimators, in scikit-learn's manner."""

from importlib import import_module
from typing import TYPE_CHECKING

from dkmeans.estimators.saving import MODULES, load_model

if TYPE_CHECKING:
    from dkmeans.estimators.kmeans import KMeans
    from dkmeans.estimators.minibatch import MiniBatchKMeans
    from dkmeans.estimators.spectral import SpectralKMeans

__all__ = ["KMeans", "MiniBatchKMeans", "SpectralKMeans", "load_model"]


def __getattr__(name: str) -> type:
    """The classes load on first use, because they import scikit-learn and `load_model` need not."""
    if name not in MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(MODULES[name]), name)
