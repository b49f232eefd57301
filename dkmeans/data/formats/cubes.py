"""Arrays of any rank, and groups of them."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from dkmeans.data.catalog import Catalog, Features, FeatureSchema, Layout, Names, as_list, find, listing
from dkmeans.data.formats.derived import StackSource, UnsignedSource
from dkmeans.data.recipe import Encoding, kernel_dtype
from dkmeans.data.source import Source


@dataclass(frozen=True)
class Cube(Catalog):
    """One array, with its features along an axis."""

    source: Source
    encodings: Sequence[Encoding] = ()  # none, one for the whole array, or one a band
    dims: Names | None = None
    ticks: Mapping[str, Names] | None = None  # for the dimensions whose positions have names
    attach_coords: Callable[[Names, Any], Any] | None = None  # takes the label map's dimensions, and the map
    banded: int = 0  # the axis along which several encodings lie
    default: int | None = None  # the feature axis, where the format settles it
    keys: Mapping[str, Sequence[Any]] | None = None  # for dimensions whose positions have numbers or descriptions

    @classmethod
    def declared(cls, source: Source, attributes: Mapping[str, Any], *missing: Any) -> "Cube":
        """`source`, to be decoded as its attributes say, and with `missing` as further marks."""
        if source.dtype.kind not in "biuf":
            return cls(source)
        if attributes.get("_Unsigned") == "true" and source.dtype.kind == "i":
            source = UnsignedSource(source)
        encoding = Encoding.declared(source.dtype, attributes, *missing)
        return cls(source, [encoding] if encoding != Encoding(source.dtype) else ())

    def select(self, features: Features) -> Layout:
        source, dims = self.source, self.dims
        kernel_dtype(source.dtype)
        if source.ndim < 2:
            raise ValueError(
                f"Expected a 2D array of rows and features, got a {source.ndim}D array instead. Reshape your "
                "data with reshape(-1, 1) if it has a single feature, or reshape(1, -1) if it is one row."
            )
        axis, wanted = self._axis(features)
        if not (dims or wanted or self.encodings):
            return Layout(source, axis)
        names = self.ticks.get(dims[axis]) if dims and self.ticks else None
        marks = self.keys.get(dims[axis], ()) if dims and self.keys and not names else ()
        keys, described = tuple(map(str, marks)), any(isinstance(mark, str) for mark in marks)
        take = find(wanted, names or range(source.length(axis)), "feature") if wanted else None
        encodings = self.encodings
        if len(encodings) > 1 and axis != self.banded:
            raise ValueError("The bands have scales of their own, so they must be the features.")
        if take:
            names, keys = names and tuple(names[at] for at in take), keys and tuple(keys[at] for at in take)
            encodings = [encodings[position] for position in take] if len(encodings) > 1 else encodings
        others = dims and dims[:axis] + dims[axis + 1 :]
        attach_coords = functools.partial(self.attach_coords, others) if self.attach_coords and others else None
        return Layout(source, axis, encodings, names, take, (), others, attach_coords, keys or None, described)

    @property
    def handles(self) -> set[str]:
        """The names of its dimensions, and of the positions along them."""
        return set(self.dims or ()).union(*(self.ticks or {}).values())

    def _axis(self, features: Features) -> tuple[int, list[Any] | None]:
        """The feature axis, and the features wanted from it if not all."""
        ndim, dims = self.source.ndim, self.dims or ()
        usual = 1 if ndim == 2 and self.default is None else self.default
        if features is None and usual is not None:
            return usual, None
        if isinstance(features, int) and -ndim <= features < ndim:
            return features % ndim, None
        wanted = as_list(features)
        if len(wanted) == 1 and wanted[0] in dims:
            return dims.index(wanted[0]), None
        for dim, names in (self.ticks or {}).items():
            if any(name in names for name in wanted):
                return dims.index(dim), wanted
        usual = dims.index("band") if usual is None and "band" in dims else usual
        if isinstance(features, list) and usual is not None and _are_positions(wanted):
            return usual, [int(each) for each in wanted]
        choices = ", ".join(
            f"{dims[axis] if dims else axis!r} (length {self.source.length(axis)})" for axis in range(ndim)
        )
        problem = f"The array has {ndim} dimensions" if features is None else f"features={features!r} names no axis"
        raise ValueError(f"{problem}. Say with features= which axis holds the features: {choices}.")

    def recall(self, training: FeatureSchema) -> Features:
        features, names, dims, ticks = training.features, training.names, self.dims or (), self.ticks or {}
        if names and any(name in each for each in ticks.values() for name in names):
            return list(names)
        wanted = as_list(features)
        if len(wanted) == 1 and wanted[0] in dims:
            return features
        # Axis numbers and positions mean nothing once a cube is flattened to rows, or the reverse.
        alike = (training.map_ndim == 1) == (self.source.ndim == 2)
        positional = self.default is None if isinstance(features, int) else not names and _are_positions(wanted)
        if alike and positional:
            return features
        return "band" if "band" in dims and self.source.ndim > 2 else None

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
        if only := self._only(features):
            return only.select(features)
        if features is None or isinstance(features, int):
            raise ValueError(
                f"The group has {len(self.names)} arrays: {listing(self.names)}. List those that are the "
                "features with features=, or name a dimension that only one of them has, or open one alone."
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
        stack = Cube(StackSource([cube.source for cube in cubes]), encodings, dims, None, first.attach_coords)
        return replace(stack.select(0), names=names)

    def recall(self, training: FeatureSchema) -> Features:
        names: list[Any] = list(training.names or ())
        only = None if set(names) & set(self.names) else self._only(training.features)
        return only.recall(training) if only else names or None

    def _only(self, features: Features) -> Cube | None:
        """The one array within which `features` can lie, if they are not arrays themselves."""
        wanted = set(as_list(features))
        if wanted & set(self.names):
            return None
        if len(self.names) == 1:
            return self.variable(self.names[0])
        cubes = [cube for cube in map(self.variable, self.names) if wanted & cube.handles] if features else []
        return cubes[0] if len(cubes) == 1 else None

    def companion(self) -> Source:
        return self.variable(self.names[0]).companion() if len(self.names) == 1 else super().companion()


def _are_positions(wanted: Sequence[Any]) -> bool:
    return all(isinstance(each, int) or str(each).isdecimal() for each in wanted)


def _grid(cube: Cube) -> str:
    return str(dict(zip(cube.dims, cube.source.shape, strict=True)) if cube.dims else cube.source.shape)
