"""Rows against a model's centers: labels, distances and the inertia."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from dkmeans.algorithms import geometry
from dkmeans.algorithms.clustering import LABELS
from dkmeans.algorithms.inspecting import Labeller
from dkmeans.data import NO_LABEL, Data, open_like
from dkmeans.engine import BlockState, Output, Rows, open_rows
from dkmeans.model.record import Model, PerRow
from dkmeans.storage.label_map import RANK

# What a row takes for each of its nearest centers: a label and a distance, as found and as laid out.
BYTES_A_RANK = 24


def open_matching(
    model: Model, X: object, name: str = "the model", *, keep: Sequence[str] | None = None, **options: Any
) -> Data:
    """Open `X` with the features of `model`, in their order. An error calls the model `name`.

    The columns `keep` do not count as features, unless the model needs them.
    """
    if keep:
        with suppress(ValueError):
            if (data := open_like(model.schema, X, keep=keep, **options)).n_features == model.n_features:
                return data
    data = open_like(model.schema, X, **options)
    if data.n_features != model.n_features:
        raise ValueError(
            f"X has {data.n_features} features, but {name} is expecting {model.n_features} features as input."
        )
    return data


def rows_for(
    model: Model,
    data: Data,
    memory_limit: int | str,
    *,
    weights: object = None,
    keep: Sequence[str] = (),
    passes: bool = False,
    output_bytes: int = 0,
    records: int = 1,
) -> Rows:
    """The rows of `data` as `model` measures them. Nothing is read yet, and blocks are kept only for `passes`.

    A step makes `output_bytes` for each row, and `records` arrays as large as the centers.
    """
    return open_rows(
        data,
        records * len(model.centers),
        transform=model.transform,
        weights=weights,
        keep=keep,
        memory_limit=memory_limit,
        passes=passes,
        output_bytes=output_bytes,
    )


def label_rows(model: Model, rows: Rows) -> PerRow:
    """The cluster of each of `rows`, as a bare array."""
    return rows.map(_label, model.labeller(), LABELS)


def _label(block: BlockState, labeller: Labeller) -> np.ndarray:
    return labeller.labels(block)


def predict(model: Model, data: Data, memory_limit: int | str) -> PerRow:
    """The cluster of each row, in the form of the input."""
    with rows_for(model, data, memory_limit) as rows:
        return data.wrap(label_rows(model, rows))


def nearest(model: Model, data: Data, memory_limit: int | str, n: int | None) -> tuple[PerRow, PerRow]:
    """The nearest center of each row and its distance, or the `n` nearest."""
    model.check_n_nearest(n)
    trailing = (int(n),) if n else ()
    outputs = {
        "labels": Output(np.int32, NO_LABEL, trailing),
        "distances": Output(distance_dtype(data), np.nan, trailing),
    }
    with rows_for(model, data, memory_limit, output_bytes=BYTES_A_RANK * (n or 1)) as rows:
        found = rows.map_outputs(_nearest, (model.labeller(), n), outputs)
    return data.wrap(found["labels"], along=RANK), data.wrap(found["distances"], along=RANK)


def _nearest(block: BlockState, shared: tuple[Labeller, int | None]) -> dict[str, np.ndarray]:
    labeller, n = shared
    labels, distances = labeller.nearest(block, n)
    return {"labels": labels, "distances": distances}


def distance_dtype(data: Data) -> np.dtype:
    return np.dtype(np.float32 if data.dtype in (np.float16, np.float32) else np.float64)


def all_distances(model: Model, data: Data, memory_limit: int | str) -> PerRow:
    """The distance from each row to every center."""
    k, dtype = len(model.centers), distance_dtype(data)
    with rows_for(model, data, memory_limit, output_bytes=k * dtype.itemsize) as rows:
        shared = model.metric, model.metric.prepare(model.points)
        return data.wrap(rows.map(geometry.distances, shared, Output(dtype, np.nan, (k,))))


def inertia(model: Model, data: Data, memory_limit: int | str, weights: object = None) -> float:
    with rows_for(model, data, memory_limit, weights=weights) as rows:
        return model.metric.measure_one(rows, model.points).cost
