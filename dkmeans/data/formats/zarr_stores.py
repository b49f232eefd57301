"""What Zarr arrays and groups declare about themselves."""

import base64
import struct
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, cast

import zarr

from dkmeans.data.cube import Cube, Group
from dkmeans.data.decoder import DEFAULT_FILL
from dkmeans.data.formats import is_sparse_group, var_beside
from dkmeans.data.formats.zarr_reader import place_of, zarr_source
from dkmeans.data.location import Location
from dkmeans.data.schema import Names

if TYPE_CHECKING:
    import xarray as xr

# How far above a subgroup the consolidated metadata that lists it is looked for.
_MOST_LEVELS = 4


def open_zarr(location: Location) -> Cube | Group:
    with zarr.config.set({"array.rectilinear_chunks": True}):  # Zarr wants to be asked, even to read them.
        opened = _open_node(location)
        if isinstance(opened, Cube) and (var := var_beside(location.url)):
            with suppress(OSError, ValueError):
                return _named(opened, _open(var, location))
        return opened


def _named(matrix: Cube | Group, var: zarr.Array | zarr.Group | None) -> Cube | Group:
    from dkmeans.data.formats.anndata import named, variable_names

    return named(matrix, variable_names(var)) if isinstance(matrix, Cube) else matrix


def _open_node(location: Location) -> Cube | Group:
    try:
        node = _open(location.url, location)
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"The Zarr metadata of {location} is damaged: {error}") from None
    if isinstance(node, zarr.Group):
        return from_zarr(_listable(node, location))
    if dims := _dims(node):  # The path of one variable still gets the coordinates that lie beside it.
        parent, _, name = location.url.rpartition("/")
        with suppress(OSError, ValueError):
            group = _open(parent, location)
            if isinstance(group, zarr.Group) and any(dim in group for dim in dims):
                return _group(_listable(group, Location(parent, location.options))).get(name, partial(_cube, node))()
    return _cube(node)


def _open(url: str, like: Location) -> zarr.Array | zarr.Group:
    return zarr.open(url, mode="r", storage_options=like.zarr_options)


def _listable(group: zarr.Group, location: Location) -> zarr.Group:
    """A web server lists no folders, so there only consolidated metadata, perhaps a parent's, names the members."""
    if not location.url.startswith("http") or group.metadata.consolidated_metadata:
        return group
    for levels in range(1, min(_MOST_LEVELS, location.url.count("/") - 2) + 1):
        url, *path = location.url.rsplit("/", levels)
        with suppress(OSError, ValueError, KeyError):
            root = _open(url, location)
            if isinstance(root, zarr.Group) and root.metadata.consolidated_metadata:
                return root.get("/".join(path), group)  # type: ignore[return-value]
    return group


def from_zarr(node: zarr.Array | zarr.Group) -> Cube | Group:
    if isinstance(node, zarr.Array):
        return _cube(node)
    attributes: dict = dict(node.attrs)
    if attributes.get("encoding-type") == "anndata" and "X" in node:
        return _named(from_zarr(node["X"]), node.get("var"))
    if is_sparse_group(attributes):
        from dkmeans.data.formats.anndata import from_group

        return from_group(attributes, lambda name: zarr_source(cast(zarr.Array, node[name])))
    if images := attributes.get("ome", attributes).get("multiscales"):
        with suppress(KeyError, TypeError):  # Others use that name for other things.
            return _ome_image(node, images[0])
    return _group(node)


def _ome_image(group: zarr.Group, image: dict) -> Cube:
    """The first level is the finest, and its channels are the features."""
    level = group[image["datasets"][0]["path"]]
    assert isinstance(level, zarr.Array)
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in image.get("axes", "tczyx")]
    channels = [at for at, axis in enumerate(axes) if axis.get("type") == "channel" or axis["name"] == "c"]
    return Cube(zarr_source(level), dims=tuple(axis["name"] for axis in axes), default=next(iter(channels), None))


def _group(group: zarr.Group, prefix: str = "") -> Group:
    """Its arrays, and by their paths those of its subgroups."""
    members = dict(sorted(group.members()))
    arrays = {name: member for name, member in members.items() if isinstance(member, zarr.Array)}
    variables: Group = {prefix + name: partial(_cube, array) for name, array in arrays.items()}
    # Named dimensions on every array mark a group that xarray can open.
    if any(map(_dims, arrays.values())) and all(_dims(each) for each in arrays.values() if each.ndim):
        from dkmeans.data.formats.xarrays import decoded, group_of, xr

        # xarray looks for consolidated metadata at the store's root, where that of a subgroup may not have come from.
        listed = not str(place_of(group)).startswith("http")
        consolidated = group.metadata.consolidated_metadata is not None and not (group.path and listed)
        raw = xr.open_zarr(
            group.store, group=group.path or None, chunks=None, consolidated=consolidated, decode_cf=False
        )
        variables = group_of(decoded(raw), partial(_variable, arrays), prefix)
    for name, member in members.items():
        if isinstance(member, zarr.Group) and not arrays:
            variables |= _group(member, f"{prefix}{name}/")
    return variables


def _variable(arrays: dict[str, zarr.Array], array: "xr.DataArray") -> Cube:
    return _cube(arrays[str(array.name)]).with_coordinates(array)


def _dims(array: zarr.Array) -> Names | None:
    dims = array.attrs.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
    return tuple(map(str, dims)) if isinstance(dims, list | tuple) and dims and all(dims) else None


def _cube(array: zarr.Array) -> Cube:
    attributes: dict = dict(array.attrs)
    fill, dims = array.fill_value, _dims(array)
    if isinstance(text := attributes.get("_FillValue"), str) and text.endswith("="):
        (attributes["_FillValue"],) = struct.unpack("<d", base64.b64decode(text))  # as xarray writes a float
    marks = [DEFAULT_FILL] if dims and array.dtype.kind == "f" else []
    # Zero is every writer's default, so it is data, except in format 2 where xarray takes it as declared.
    if array.dtype.kind in "biuf" and fill is not None and (fill != 0 or (dims and array.metadata.zarr_format == 2)):
        marks.append(fill.item())
    return replace(Cube.declared(zarr_source(array), attributes, *marks), dims=dims)
