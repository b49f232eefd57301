"""Where on two or three axes a point of any dimension is drawn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import aslinearoperator, svds
from sklearn.utils.extmath import randomized_svd

from dkmeans.engine import Transform
from dkmeans.kernels.matrices import dense, squared_lengths

# The bars of the histogram that the rows of a single feature are piled into.
_BINS = 80


@dataclass(frozen=True)
class Projection:
    names: Sequence[str]  # of the axes
    rows: np.ndarray  # where the sampled rows go
    place: Callable[[np.ndarray], np.ndarray]  # where centers go, given in the input's units


def project(points: np.ndarray, transform: Transform, names: Sequence[str], n_axes: int) -> Projection:
    """The features themselves if the axes can hold them, and otherwise their principal components."""
    if len(names) > n_axes:
        return _principal_components(points, transform, n_axes)
    values = transform.narrow(transform.to_input(dense(points)))
    if len(names) == n_axes:
        return Projection(names, values, transform.narrow)
    if n_axes == 3:
        raise ValueError(f"3-D axes need at least three features, and the data has {len(names)}.")
    return _histogram(values[:, 0], names[0], transform)


def _principal_components(points: np.ndarray, transform: Transform, n_axes: int) -> Projection:
    """Found in the space that was clustered, so that standardizing shows."""
    mean = points.mean(axis=0)
    if isinstance(points, np.ndarray) or min(points.shape) <= n_axes:
        # Rows of zeros change no component, and make sure that there are enough rows.
        centered = np.pad(dense(points) - mean, [(0, n_axes), (0, 0)])
        _, spreads, components = randomized_svd(centered, n_axes, random_state=0)
        total, rows = np.square(centered).sum(), centered[: len(points)] @ components.T
    else:  # Centering sparse rows would fill them in, so it is only done to their products.
        means = aslinearoperator(np.ones((len(points), 1))) @ aslinearoperator(mean[None])
        _, spreads, components = svds(aslinearoperator(points) - means, n_axes, random_state=0)
        spreads, components = spreads[::-1], components[::-1]
        total = max(squared_lengths(points).sum() - len(points) * mean @ mean, 0)
        rows = points @ components.T - mean @ components.T
    shares = spreads**2 / (total or 1)
    names = [f"PC {number} ({share:.0%} of variance)" for number, share in enumerate(shares, 1)]
    return Projection(names, rows, lambda centers: (transform.to_points(centers) - mean) @ components.T)


def _histogram(values: np.ndarray, name: str, transform: Transform) -> Projection:
    """Each row goes on top of the earlier ones in its bin, and the centers on the baseline."""
    bins = np.digitize(values, np.linspace(values.min(), values.max(), _BINS + 1)[1:-1])
    order = np.argsort(bins, kind="stable")
    heights = np.empty(len(values))
    heights[order] = np.arange(1, len(values) + 1) - np.searchsorted(bins[order], bins[order])
    rows = np.column_stack([values, heights])
    return Projection([name, "rows drawn"], rows, lambda centers: np.pad(transform.narrow(centers), [(0, 0), (0, 1)]))
