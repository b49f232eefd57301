"""Rows against a model's centers: labels, distances and the inertia."""

import numpy as np

from dkmeans.algorithms import geometry, spectral
from dkmeans.algorithms.clustering import LABELS, label
from dkmeans.data import Data, reopen
from dkmeans.engine import Output, Rows, open_rows
from dkmeans.model.record import Model, PerRow


def open_matching(model: Model, X: object, name: str = "the model") -> Data:
    """Open `X` with the features of `model`, in their order. An error calls the model `name`."""
    data = reopen(X, model.schema)
    if data.n_features != model.n_features:
        raise ValueError(
            f"X has {data.n_features} features, but {name} is expecting {model.n_features} features as input."
        )
    return data


def rows_once(model: Model, data: Data, memory_limit: int | str, weights: object = None, output_bytes: int = 0) -> Rows:
    """The rows of `data` as `model` measures them, for a single pass. Nothing is read before that."""
    return open_rows(
        data,
        len(model.centers),
        transform=model.transform,
        weights=weights,
        memory_limit=memory_limit,
        passes=False,
        output_bytes=output_bytes,
    )


def label_rows(model: Model, rows: Rows) -> PerRow:
    """The cluster of each of `rows`, as a bare array."""
    centers = model.metric.prepare(model.points)
    if model.landmark_labels is None:
        return rows.map(label, centers, LABELS)
    return rows.map(spectral.label, (centers, model.landmark_labels), LABELS)


def predict(model: Model, data: Data, memory_limit: int | str) -> PerRow:
    """The cluster of each row, in the form of the input."""
    with rows_once(model, data, memory_limit) as rows:
        return data.wrap(label_rows(model, rows))


def distance_dtype(data: Data) -> np.dtype:
    return np.dtype(np.float32 if data.dtype in (np.float16, np.float32) else np.float64)


def all_distances(model: Model, data: Data, memory_limit: int | str) -> PerRow:
    """The distance from each row to every center."""
    k, dtype = len(model.centers), distance_dtype(data)
    with rows_once(model, data, memory_limit, output_bytes=k * dtype.itemsize) as rows:
        shared = model.metric, model.metric.prepare(model.points)
        return data.wrap(rows.map(geometry.distances, shared, Output(dtype, np.nan, (k,))))


def inertia(model: Model, data: Data, memory_limit: int | str, weights: object = None) -> float:
    with rows_once(model, data, memory_limit, weights) as rows:
        return model.metric.measure(rows, {0: model.points})[0].cost
