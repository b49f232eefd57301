"""What Zarr arrays and groups declare about themselves."""

import base64
import struct
from contextlib import suppress
from dataclasses import replace
from typing import Any

import zarr

from dkmeans.data.catalog import Catalog, Names
from dkmeans.data.formats.cubes import Cube, Group
from dkmeans.data.formats.zarr_chunks import ZarrSource
from dkmeans.data.location import Location


def from_store(location: Location) -> Catalog:
    options = None if location.local else location.options or None
    try:
        node = zarr.open(location.url, mode="r", storage_options=options)
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"The Zarr metadata of {location} is damaged: {error}") from None
    if isinstance(node, zarr.Array) and (dims := _dims(node)):
        # The path of one variable still gets the coordinates that lie beside it.
        parent, _, name = location.url.rpartition("/")
        with suppress(OSError, ValueError):
            group = zarr.open_group(parent, mode="r", storage_options=options)
            if any(dim in group for dim in dims) and name in (variables := _group(group)).names:
                return variables.variable(name)
    return from_zarr(node)


def from_zarr(node: Any) -> Catalog:
    return _cube(node) if isinstance(node, zarr.Array) else _group(node)


def _group(group: Any) -> Group:
    arrays = dict(sorted(group.arrays()))
    # Named dimensions on every array mark a group that xarray can open.
    if not (any(map(_dims, arrays.values())) and all(_dims(each) for each in arrays.values() if each.ndim)):
        return Group(tuple(arrays), lambda name: _cube(arrays[name]))
    from dkmeans.data.formats.xarrays import group_of, xr

    dataset = xr.open_zarr(
        group.store,
        group=group.path or None,
        chunks=None,
        consolidated=not group.path and group.metadata.consolidated_metadata is not None,
        decode_timedelta=False,
    )
    return group_of(dataset, lambda name: _cube(arrays[name]))


def _dims(array: Any) -> Names | None:
    dims = array.attrs.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
    return tuple(dims) if dims and all(dims) else None


def _cube(array: Any) -> Cube:
    attributes, fill, dims = dict(array.attrs), array.fill_value, _dims(array)
    if isinstance(text := attributes.get("_FillValue"), str) and text.endswith("="):
        (attributes["_FillValue"],) = struct.unpack("<d", base64.b64decode(text))  # as xarray writes a float
    # Zero is every writer's default, so it is data, except in format 2 where xarray takes it as declared.
    declares = (
        array.dtype.kind in "biuf"
        and fill is not None
        and (fill != 0 or (dims is not None and array.metadata.zarr_format == 2))
    )
    return replace(Cube.declared(ZarrSource(array), attributes, *([fill.item()] if declares else [])), dims=dims)
