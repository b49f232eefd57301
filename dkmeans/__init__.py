"""Exact, fast k-means for data that outgrows memory or one machine."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dkmeans.version import __version__ as __version__

if TYPE_CHECKING:
    from dkmeans import metrics, plot
    from dkmeans.data import open_data
    from dkmeans.estimators import KMeans, MiniBatchKMeans, SpectralKMeans, load_model
    from dkmeans.selection import elbow

__all__ = ["KMeans", "MiniBatchKMeans", "SpectralKMeans", "elbow", "load_model", "metrics", "open_data", "plot"]


def __getattr__(name: str) -> Any:
    """Names load on first use, so that `dkmeans --help` imports neither Dask, Numba nor scikit-learn."""
    if name not in __all__:
        raise AttributeError(f"module 'dkmeans' has no attribute {name!r}")
    if name in ("metrics", "plot"):
        return import_module(f"dkmeans.{name}")
    home = {"open_data": "data", "elbow": "selection"}.get(name, "estimators")
    return getattr(import_module(f"dkmeans.{home}"), name)


def __dir__() -> list[str]:
    return __all__
