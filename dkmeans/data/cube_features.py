"""Choosing the features of a cube or a group."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from dkmeans.data.cube import Cube, Group
from dkmeans.data.dataset import Data
from dkmeans.data.decoder import Decoder, Encoding, kernel_dtype, runs_of
from dkmeans.data.matching import find
from dkmeans.data.schema import Features, FeatureSchema, as_list, coordinate, listing
from dkmeans.data.source import stacked
from dkmeans.errors import Parameter, ParameterError

# The dimension along which a group's variables are stacked, as in `Dataset.to_dataarray`.
VARIABLE = "variable"
# Enough for four global fields at a quarter of a degree.
MAX_FEATURES = 1 << 22
# An array with more, whose feature axis nobody has named, is more likely transposed.
MAX_UNNAMED_FEATURES = 1 << 16

_FEATURES = Parameter("features", ...)


def choose(origin: Cube | Group, features: Features, training: FeatureSchema | None) -> Data:
    """The given features; else those that answer to a model's; else the default ones."""
    if isinstance(origin, dict):
        origin, features = _from_group(origin, features, training)
    if features is None and training:
        features = _recall(origin, training)
    cube, ndim = origin, len(origin.source.shape)
    if ndim < 2:
        raise ValueError(
            f"Expected a 2D array of rows and features, got a {ndim}D array instead. Reshape your "
            "data with reshape(-1, 1) if it has a single feature, or reshape(1, -1) if it is one row."
        )
    axes, wanted = _axes(cube, features)
    if cube.with_alpha and _wants_alpha(cube, wanted, training):
        cube = cube.with_alpha
    if len(cube.encodings) > 1 and cube.banded not in axes:
        raise ValueError("The bands have scales of their own, so they must be among the features.")
    lengths = [cube.length(axis) for axis in axes]
    named = features is not None or bool(training or cube.coords is not None or cube.source.entries)
    _check_count(math.prod(lengths), cube, named=named)

    decoder = Decoder(kernel_dtype(cube.source.dtype), axes, math.prod(lengths))
    if cube.source.entries:
        from dkmeans.data.sparse import sparse_decoder

        decoder = sparse_decoder(decoder)
    dims = [cube.dims[axis] if cube.dims else f"dim_{axis}" for axis in axes] if cube.dims or axes[1:] else ["feature"]
    schema = FeatureSchema(map_ndim=ndim - len(axes), dims=dict(zip(dims, lengths, strict=True)))
    if len(cube.encodings) > 1:
        which = schema.spread(dims[axes.index(cube.banded)], np.arange(len(cube.encodings)))
        decoder = replace(decoder, runs=runs_of(cube.encodings, which))
    elif cube.encodings:
        decoder = replace(decoder, runs=((0, decoder.width, cube.encodings[0]),))
    take = find(wanted, cube.names_along(dims[0]) or range(lengths[0]), "feature") if wanted else None
    if take:
        decoder, schema = decoder.taking(take), replace(schema, dims={dims[0]: len(take)})
    described = dims == ["band"] and bool(cube.descriptions) and not cube.names_along("band")
    return Data(_labelled(schema, cube, take, described), decoder, cube, described=described)


def _labelled(schema: FeatureSchema, cube: Cube, take: list[int] | None, described: bool) -> FeatureSchema:
    """`schema`, with the cube's names and coordinates for its features."""
    picked = np.s_[:] if take is None else take
    coords: dict[str, list] = {}
    for dim in schema.dims:
        coords |= {name: coordinate(dim, values[picked]) for name, values in _coordinates(cube, dim).items()}
    schema = replace(schema, coords=coords)
    # The coordinates say it all, and as text the keys of a large stack would weigh more than its centers.
    if len(schema.dims) > 1 or (len(coords) > 1 and schema.dims[dim] > MAX_UNNAMED_FEATURES):
        return schema
    if names := cube.names_along(dim):
        return replace(schema, names=tuple(np.array(names, object)[picked]))
    index = cube.coords.indexes.get(dim, ()) if cube.coords is not None else ()
    keys = np.array(cube.descriptions if described else list(map(str, index)), object)
    return replace(schema, keys=tuple(keys[picked])) if len(keys) else schema


def _coordinates(cube: Cube, dim: str) -> dict[str, np.ndarray]:
    """What tells the positions along `dim` apart: its own coordinate, or the levels of a stacked dimension."""
    if names := cube.names_along(dim):
        return {dim: np.array(names)}
    if cube.coords is None:
        return {}
    along = [str(name) for name, each in cube.coords.coords.items() if each.dims == (dim,)]
    if dim in along:
        index = cube.coords.indexes.get(dim)
        along = list(index.names) if index is not None and index.nlevels > 1 else [dim]
    elif len(along) < 2:  # More are what is left of a stacked dimension once it is stored.
        along = []
    return {name: cube.coords[name].values for name in along}


def _check_count(count: int, cube: Cube, named: bool) -> None:
    if count == 0:
        raise ValueError(f"Found array with 0 feature(s) (shape={cube.source.shape}) while a minimum of 1 is required.")
    if count > (MAX_FEATURES if named else MAX_UNNAMED_FEATURES):
        raise ParameterError(
            f"The data has {count:,} features. The limit is {MAX_UNNAMED_FEATURES:,}, or {MAX_FEATURES:,} if their "
            "axis is named. The array may be transposed: say with ",
            _FEATURES,
            " which axis holds the features.",
        )


def _axes(cube: Cube, features: Features) -> tuple[tuple[int, ...], list | None]:
    """The feature axes, and the features wanted from a single one if not all."""
    ndim, dims, wanted = len(cube.source.shape), cube.dims or (), as_list(features)
    usual = 1 if ndim == 2 and cube.default is None else cube.default
    if features is None and usual is not None:
        return (usual,), None
    if isinstance(features, int) and -ndim <= features < ndim:
        return (features % ndim,), None
    if 0 < len(wanted) < ndim and set(wanted) <= set(dims):
        return tuple(map(dims.index, wanted)), None
    for axis, dim in enumerate(dims):
        if set(wanted) & set(cube.names_along(dim) or ()):
            return (axis,), wanted
    usual = dims.index("band") if usual is None and "band" in dims else usual
    if isinstance(features, list) and _are_positions(wanted):
        numbers = [int(each) for each in wanted]
        if usual is not None:
            return (usual,), numbers
        if len(numbers) == len(axes := {number % ndim: None for number in numbers if -ndim <= number < ndim}) < ndim:
            return tuple(axes), None
    choices = ", ".join(f"{dims[axis] if dims else axis!r} (length {cube.length(axis)})" for axis in range(ndim))
    problem = [f"The array has {ndim} dimensions"] if features is None else [Parameter("features", features)]
    reason = (
        "" if features is None else " leaves no axis for the rows" if set(wanted) == set(dims) else " names no axis"
    )
    raise ParameterError(*problem, f"{reason}. Say with ", _FEATURES, f" which axis holds the features: {choices}.")


def _are_positions(wanted: Sequence) -> bool:
    return all(isinstance(each, int) or str(each).isdecimal() for each in wanted)


def _wants_alpha(cube: Cube, positions: list | None, training: FeatureSchema | None) -> bool:
    colours = cube.source.shape[0]
    if positions:
        return colours in positions
    return training is not None and (len(training.labels()) or colours + 1) == colours + 1


def _recall(cube: Cube, training: FeatureSchema) -> Features:
    """The features of `cube` that answer to those of a model's training data."""
    features, names, dims, ndim = training.features, training.names, cube.dims or (), len(cube.source.shape)
    if names and any(set(names) & set(cube.names_along(dim) or ()) for dim in dims):
        return list(names)
    # Axis numbers and positions mean nothing once a cube is flattened to rows, or the reverse.
    alike = (training.map_ndim + max(len(training.dims), 1) == 2) == (ndim == 2)
    if alike and isinstance(features, list) and not names and _are_positions(features):
        return features
    for known in (list(training.dims), list(training.coords), as_list(features)):
        if 0 < len(known) < ndim and set(known) <= set(dims):
            return list(known)
    if alike and isinstance(features, int) and cube.default is None:
        return features
    if len(training.coords) > 1 and cube.coords is not None and all(name in cube.coords for name in training.coords):
        return list({str(dim): None for name in training.coords for dim in cube.coords[name].dims})
    return "band" if "band" in dims and ndim > 2 else None


def _from_group(group: Group, features: Features, training: FeatureSchema | None) -> tuple[Cube, Features]:
    """One cube for the wanted variables, and what the features are within it."""
    asked = _recall_variables(group, training) if features is None and training else features
    wanted = [_full_name(group, each) for each in as_list(asked)]
    names = [each for each in wanted if each in group]
    if not names:
        names = _having(group, [each for each in wanted if each != VARIABLE])
        if len(names) == 1 and not group[names[0]]().listed and VARIABLE not in wanted:
            return group[names[0]](), features
    cubes = [group[name]() for name in names]
    others = [each for each in wanted if each not in group and each != VARIABLE]
    find([each for each in others if each not in (cubes[0].dims or ())], list(group), "variable")
    if len(names) == 1 and others and VARIABLE not in wanted:
        return cubes[0], others
    order = list(dict.fromkeys(each if each in others else VARIABLE for each in wanted))
    return _stack(names, cubes), order if VARIABLE in order else [VARIABLE, *order]


def _recall_variables(group: Group, training: FeatureSchema) -> Features:
    if VARIABLE in training.coords and len(training.dims) > 1:
        variables = training.coords[VARIABLE][2]
        if {_full_name(group, name) for name in variables} & group.keys():
            return [name for dim in training.dims for name in (variables if dim == VARIABLE else [dim])]
    names: list = list(training.names or ())
    among = {_full_name(group, name) for name in names} & group.keys()
    if among or (names and len(_topmost(group)) > 1 and (training.features is None or VARIABLE in training.dims)):
        return names
    return training.features if len(group) > 1 else None


def _full_name(group: Group, name: int | str) -> int | str:
    """A variable in a subgroup also goes by its own name, if no other has that."""
    if not isinstance(name, str) or name in group:
        return name
    paths = [path for path in group if f"/{path}".endswith(f"/{name.lstrip('/')}")]
    return paths[0] if len(paths) == 1 else name


def _topmost(names: Collection[str]) -> list[str]:
    """Variables of subgroups are meant only where the root has none."""
    return [name for name in names if "/" not in name] or list(names)


def _having(group: Group, wanted: list) -> list[str]:
    """The variables that are meant where none is named: the only one, or those with the wanted dimensions."""
    names = _topmost(group)
    if names and group[names[0]]().listed:
        return list(group)
    if len(group) == 1 or not wanted or _are_positions(wanted):
        having = names if len(names) == 1 else []
    else:
        cubes = {name: variable() for name, variable in group.items()}
        having = [name for name, cube in cubes.items() if set(wanted) <= set(cube.dims or ())]
        having = [name for name in having if not cubes[name].flags] or having
        having = _topmost(having or [name for name, cube in cubes.items() if set(wanted) & _names_in(cube)])
        if not having:
            find(wanted, list(group), "variable")
    if not having:
        raise ParameterError(
            f"The group has {len(group)} arrays: {listing(list(group))}. List those that are the features with ",
            _FEATURES,
            ", or name a dimension of theirs, or open one alone.",
        )
    return having


def _names_in(cube: Cube) -> set[str]:
    return {name for dim in cube.dims or () for name in cube.names_along(dim) or ()}


def _stack(names: list[str], cubes: list[Cube]) -> Cube:
    first = cubes[0]
    grid = None if first.coords is None else first.on_grid(np.broadcast_to(0, first.source.shape), first.dims or ())
    sources = [cube.source.counted() for cube in cubes]
    for name, cube, source in zip(names, cubes, sources, strict=True):
        kernel_dtype(source.dtype)
        if (
            source.shape != sources[0].shape
            or not source.shape
            or (cube.dims and first.dims and cube.dims != first.dims)
        ):
            problem = f"{names[0]!r} is {_grid(first)} and {name!r} is {_grid(cube)}"
        elif grid is not None and cube.coords is not None and not (cube.lies_on(grid) and _same_crs(cube, first)):
            problem = f"{name!r} has other coordinates than {names[0]!r}, or another CRS"
        else:
            continue
        raise ValueError(f"Features must lie on one grid, but {problem}.")
    encodings = [cube.encodings[0] if cube.encodings else Encoding(cube.source.dtype) for cube in cubes]
    if any(len(set(cube.encodings)) > 1 for cube in cubes):
        raise ValueError("The bands have scales of their own, so each variable must be opened alone.")
    dims = (VARIABLE, *(first.dims or (f"dim_{axis}" for axis in range(len(sources[0].shape)))))
    return Cube(stacked(sources), encodings, 0, dims, first.coords, first.crs, variables=tuple(names))


def _same_crs(one: Cube, other: Cube) -> bool:
    """By the attributes that rioxarray writes. Those of a rotated grid are all that places it."""
    if one.coords is None or other.coords is None or one.crs not in one.coords or other.crs not in other.coords:
        return True
    ours, theirs = one.coords[one.crs].attrs, other.coords[other.crs].attrs
    keys = ["crs_wkt"] if "x" in one.coords else ["crs_wkt", "GeoTransform"]
    return all(ours[key] == theirs[key] for key in keys if key in ours and key in theirs)


def _grid(cube: Cube) -> str:
    return str(dict(zip(cube.dims, cube.source.shape, strict=True)) if cube.dims else cube.source.shape)
