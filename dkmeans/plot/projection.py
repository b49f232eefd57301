"""Where on two or three axes a point of any dimension is drawn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.utils.extmath import randomized_svd

from dkmeans.engine import Transform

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
    values = transform.narrow(transform.to_input(points))
    if len(names) == n_axes:
        return Projection(names, values, transform.narrow)
    if n_axes == 3:
        raise ValueError(f"3-D axes need at least three features, and the data has {len(names)}.")
    return _histogram(values[:, 0], names[0], transform)


def _principal_components(points: np.ndarray, transform: Transform, n_axes: int) -> Projection:
    """Found in the space that was clustered, so that standardizing shows."""
    mean = points.mean(axis=0)
    # Rows of zeros change no component, and make sure that there are enough rows.
    centered = np.pad(points - mean, [(0, n_axes), (0, 0)])
    _, spreads, components = randomized_svd(centered, n_axes, random_state=0)
    shares = spreads**2 / (np.square(centered).sum() or 1)
    names = [f"PC {number} ({share:.0%} of variance)" for number, share in enumerate(shares, 1)]
    rows = centered[: len(points)] @ components.T
    return Projection(names, rows, lambda centers: (transform.to_points(centers) - mean) @ components.T)


def _histogram(values: np.ndarray, name: str, transform: Transform) -> Projection:
    """Each row goes on top of the earlier ones in its bin, and the centers on the baseline."""
    bins = np.digitize(values, np.linspace(values.min(), values.max(), _BINS + 1)[1:-1])
    order = np.argsort(bins, kind="stable")
    heights = np.empty(len(values))
    heights[order] = np.arange(1, len(values) + 1) - np.searchsorted(bins[order], bins[order])
    rows = np.column_stack([values, heights])
    return Projection([name, "rows drawn"], rows, lambda centers: np.pad(transform.narrow(centers), [(0, 0), (0, 1)]))
