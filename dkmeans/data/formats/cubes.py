"""Arrays of any rank, and groups of them."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from dask.task_spec import Task

from dkmeans.data.boxes import Box, Edges
from dkmeans.data.catalog import Catalog, Features, Layout, Names, as_list, find, listing
from dkmeans.data.recipe import Encoding, kernel_dtype
from dkmeans.data.source import Source


@dataclass(frozen=True)
class Cube(Catalog):
    """One array, with its features along an axis."""

    source: Source
    encodings: Sequence[Encoding] = ()  # none, one for the whole array, or one a band
    dims: Names | None = None
    ticks: Mapping[str, Names] | None = None  # for the dimensions whose positions have names
    dress: Callable[[Names, Any], Any] | None = None  # takes the label map's dimensions, and the map
    default: int | None = None  # the feature axis, where the format settles it

    def select(self, features: Features) -> Layout:
        source, dims = self.source, self.dims
        if source.ndim < 2:
            raise ValueError(
                f"Expected a 2D array of rows and features, got a {source.ndim}D array instead. Reshape your "
                "data with reshape(-1, 1) if it has a single feature, or reshape(1, -1) if it is one row."
            )
        axis, wanted = self._axis(features)
        if not (dims or wanted or self.encodings):
            return Layout(source, axis)
        names = self.ticks.get(dims[axis]) if dims and self.ticks else None
        count = source.length(axis)
        take = find(wanted, names or range(count), "feature") if wanted else None
        if take and names:
            names = tuple(names[position] for position in take)
        encodings = self.encodings
        if len(encodings) > 1 and axis != 0:
            raise ValueError("The bands have scales of their own, so they must be the features.")
        if len(encodings) > 1 and take:
            encodings = [encodings[position] for position in take]
        others = dims and dims[:axis] + dims[axis + 1 :]
        dress = functools.partial(self.dress, others) if self.dress and others else None
        return Layout(source, axis, encodings, names, take, (), others, dress)

    def _axis(self, features: Features) -> tuple[int, list[Any] | None]:
        """The feature axis, and the features wanted from it if not all."""
        ndim, dims = self.source.ndim, self.dims or ()
        if features is None and (ndim == 2 or self.default is not None):
            return 1 if self.default is None else self.default, None
        if isinstance(features, int) and -ndim <= features < ndim:
            return features % ndim, None
        wanted = as_list(features)
        if len(wanted) == 1 and wanted[0] in dims:
            return dims.index(wanted[0]), None
        for dim, names in (self.ticks or {}).items():
            if any(name in names for name in wanted):
                return dims.index(dim), wanted
        if isinstance(features, list) and ndim == 2 and all(isinstance(each, int) for each in wanted):
            return 1, wanted
        choices = ", ".join(
            f"{dims[axis] if dims else axis!r} (length {self.source.length(axis)})" for axis in range(ndim)
        )
        problem = f"The array has {ndim} dimensions" if features is None else f"features={features!r} names no axis"
        raise ValueError(f"{problem}. Say with features= which axis holds the features: {choices}.")

    def recall(self, features: Features, names: Names | None, map_ndim: int) -> Features:
        if names and any(name in ticks for ticks in (self.ticks or {}).values() for name in names):
            return list(names)
        wanted = as_list(features)
        if len(wanted) == 1 and wanted[0] in (self.dims or ()):
            return features
        if self.default is not None:
            return None
        # Axis numbers and positions mean nothing once a cube is flattened to rows, or the reverse.
        alike = (map_ndim == 1) == (self.source.ndim == 2)
        positional = isinstance(features, int) or not names
        return features if alike and positional and all(isinstance(each, int) for each in wanted) else None

    def companion(self) -> Source:
        if any(encoding.packed for encoding in self.encodings):
            raise ValueError("Weights and labels cannot be packed with a scale and offset. Decode them first.")
        return self.source


@dataclass(frozen=True)
class Group(Catalog):
    """Named arrays. The features are several of them, or lie along an axis of the only one."""

    names: Names
    variable: Callable[[str], Cube]

    def select(self, features: Features) -> Layout:
        if len(self.names) == 1 and self.names[0] not in as_list(features):
            return self.variable(self.names[0]).select(features)
        if features is None or isinstance(features, int):
            raise ValueError(
                f"The group has {len(self.names)} arrays: {listing(self.names)}. List those that are the "
                "features with features=, or open one of them alone (GROUP/NAME) and give its feature axis."
            )
        names = tuple(self.names[position] for position in find(as_list(features), self.names, "variable"))
        cubes = [self.variable(name) for name in names]
        first = cubes[0]
        for name, cube in zip(names, cubes, strict=True):
            kernel_dtype(cube.source.dtype)
            if (cube.dims, cube.source.shape) != (first.dims, first.source.shape) or not cube.source.ndim:
                raise ValueError(
                    f"Features must lie on one grid, but {names[0]!r} is {_grid(first)} and {name!r} is {_grid(cube)}."
                )
        encodings = [cube.encodings[0] if cube.encodings else Encoding(cube.source.dtype) for cube in cubes]
        dims = first.dims and ("", *first.dims)
        stack = Cube(StackSource([cube.source for cube in cubes]), encodings, dims, None, first.dress)
        return replace(stack.select(0), names=names)

    def recall(self, features: Features, names: Names | None, map_ndim: int) -> Features:
        if len(self.names) == 1 and self.names[0] not in (names or ()):
            return self.variable(self.names[0]).recall(features, names, map_ndim)
        return list(names) if names else None

    def companion(self) -> Source:
        return self.variable(self.names[0]).companion() if len(self.names) == 1 else super().companion()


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


def _grid(cube: Cube) -> str:
    return str(dict(zip(cube.dims, cube.source.shape, strict=True)) if cube.dims else cube.source.shape)
