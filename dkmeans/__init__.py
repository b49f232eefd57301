"""Exact, fast k-means for data that outgrows memory or one machine."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dkmeans.data import open_data
    from dkmeans.estimators import KMeans, load_model

__version__ = "0.1.0"
__all__ = ["KMeans", "load_model", "open_data"]

# Names load on first use, so that `dkmeans --help` imports neither Dask, Numba nor scikit-learn.
_HOMES = {"KMeans": "estimators", "load_model": "estimators", "open_data": "data"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dkmeans' has no attribute {name!r}")
    return getattr(import_module(f"dkmeans.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
