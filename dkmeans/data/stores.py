"""What Zarr arrays and groups declare about themselves."""

import base64
import struct
from typing import Any

import zarr
from zarr.storage import FsspecStore, LocalStore

from dkmeans.data.catalog import Catalog, Names
from dkmeans.data.cubes import Cube, Group
from dkmeans.data.location import Location
from dkmeans.data.rows import Encoding
from dkmeans.data.zarr_source import ZarrSource


def open_zarr(location: Location) -> Any:
    options = None if location.local else location.options or None
    return zarr.open(location.url, mode="r", storage_options=options)


def place_of(node: Any) -> str | None:
    """The path or URL of an array or group, if its store has one."""
    store = node.store
    if isinstance(store, LocalStore):
        return str(Location.of(store.root / node.path, None))
    if isinstance(store, FsspecStore):
        return str(Location(store.fs.unstrip_protocol(f"{store.path}/{node.path}".rstrip("/")), {}))
    return None


def from_zarr(node: Any) -> Catalog:
    if isinstance(node, zarr.Array):
        return _cube(node)
    arrays = dict(sorted(node.arrays()))
    return Group(tuple(arrays), lambda name: _cube(arrays[name]))


def _dims(array: Any) -> Names | None:
    dims = array.attrs.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
    return tuple(dims) if dims and all(dims) else None


def _cube(array: Any) -> Cube:
    attributes, fill, dims = dict(array.attrs), array.fill_value, _dims(array)
    if array.dtype.kind not in "biuf":
        return Cube(ZarrSource(array), (), dims)
    if isinstance(text := attributes.get("_FillValue"), str) and text.endswith("="):
        (attributes["_FillValue"],) = struct.unpack("<d", base64.b64decode(text))  # as xarray writes a float
    # Zero is every writer's default, so it is data, except in format 2 where xarray takes it as declared.
    declares = fill is not None and (fill != 0 or (dims is not None and array.metadata.zarr_format == 2))
    encoding = Encoding.declared(array.dtype, attributes, *([fill.item()] if declares else []))
    return Cube(ZarrSource(array), [encoding] if encoding != Encoding(array.dtype) else (), dims)
