"""Two label maps side by side, with no features: what a comparison of two labellings reads."""

from typing import Any

import numpy as np
from dask.task_spec import Task

from dkmeans.data.boxes import Box, Edges, extent
from dkmeans.data.dataset import Data
from dkmeans.data.formats import aligned, discover
from dkmeans.data.formats.cubes import Cube
from dkmeans.data.recipe import check_unmasked
from dkmeans.data.source import Source


def open_pair(labels_true: Any, labels_pred: Any) -> tuple[Data, Source]:
    """Blank rows, and labels for them that have the fields "true" and "pred"."""
    labels_true = aligned(labels_true, labels_pred, getattr(labels_pred, "dims", None))
    true, pred = (discover(labels)[0].companion() for labels in (labels_true, labels_pred))
    if true.shape != pred.shape or not true.shape:
        raise ValueError(f"The labels must be arrays of one shape; got {true.shape} and {pred.shape}.")
    return Data(Cube(_Blank(pred if pred.lazy else true)), None, -1, None), _Zipped(true, pred)


class _Blank(Source):
    """One feature of zeros for each cell of a label map, in the same chunks."""

    def __init__(self, labels: Source) -> None:
        self._labels, self.lazy = labels, labels.lazy
        self.shape, self.dtype = (*labels.shape, 1), np.dtype(np.uint8)

    def edges(self, axis: int) -> Edges | None:
        return self._labels.edges(axis)

    def box(self, box: Box) -> Task:
        return Task(None, np.zeros, extent(box), self.dtype)


class _Zipped(Source):
    def __init__(self, true: Source, pred: Source) -> None:
        self._true, self._pred, self.shape = true, pred, true.shape

    def graph(self) -> dict[Any, Any]:
        return self._true.graph() | self._pred.graph()

    def box(self, box: Box) -> Task:
        return Task(None, _zip, self._true.box(box), self._pred.box(box))


def _zip(*columns: np.ndarray) -> np.ndarray:
    for column in columns:
        check_unmasked(column)
    # A record cannot hold NumPy's strings of varying length.
    true, pred = (column.astype(object) if column.dtype.kind == "T" else column for column in columns)
    return np.rec.fromarrays([true, pred], dtype=[("true", true.dtype), ("pred", pred.dtype)])
