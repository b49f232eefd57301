"""Sources that are made of other sources."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from dask.task_spec import Task

from dkmeans.data.boxes import Box, Edges
from dkmeans.data.source import Source


class StackSource(Source):
    """Variables of one shape, stacked along a new first axis in the narrowest dtype that holds them all."""

    def __init__(self, variables: Sequence[Source]) -> None:
        self.variables = variables
        self.shape = (len(variables), *variables[0].shape)
        self.dtype = np.result_type(*(variable.dtype for variable in variables))
        self.lazy = any(variable.lazy for variable in variables)
        self.counting_passes = max(variable.counting_passes for variable in variables)

    def edges(self, axis: int) -> Edges | None:
        # The coarsest chunks lead: the edges that all variables share could be the two ends alone.
        return min(filter(None, (each.edges(axis - 1) for each in self.variables)), key=len, default=None)

    def graph(self) -> dict[Any, Any]:
        return {key: task for variable in self.variables for key, task in variable.graph().items()}

    def box(self, box: Box) -> Task:
        return Task(None, _stack, *(variable.box(box[1:]) for variable in self.variables))


def _stack(*planes: np.ndarray) -> np.ndarray:
    return (np.ma if any(map(np.ma.isMaskedArray, planes)) else np).stack(planes)


class UnsignedSource(Source):
    """Unsigned integers, from a format that could store them only as signed ones."""

    def __init__(self, signed: Source) -> None:
        self.signed, self.shape, self.lazy = signed, signed.shape, signed.lazy
        self.dtype = np.dtype(f"u{signed.dtype.itemsize}")

    def edges(self, axis: int) -> Edges | None:
        return self.signed.edges(axis)

    def graph(self) -> dict[Any, Any]:
        return self.signed.graph()

    def box(self, box: Box) -> Task:
        return Task(None, np.asanyarray, self.signed.box(box), self.dtype)
