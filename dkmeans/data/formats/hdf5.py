"""HDF5 files, and h5py's datasets and groups."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from dkmeans.data import remote
from dkmeans.data.boxes import Box
from dkmeans.data.cube import Cube, Group
from dkmeans.data.formats import is_sparse_group, var_beside
from dkmeans.data.location import Location, naming
from dkmeans.data.source import stored
from dkmeans.extras import require

if TYPE_CHECKING:
    import h5py
else:
    h5py = require("h5py", "xarray")


def open_hdf5(location: Location) -> Group:
    with location.open() as file, naming(location), h5py.File(file) as root:
        if "_NCProperties" not in root.attrs:
            return _group(root, location)
    from dkmeans.data.formats.netcdf import open_netcdf

    return open_netcdf(location)


def from_h5py(node: "h5py.Dataset | h5py.Group") -> Cube | Group:
    """Read through the caller's own handle, in this process."""
    if is_sparse_group(node.attrs):
        return _sparse(dict(node.attrs), {name: _in_process(each) for name, each in _datasets(node).items()})
    if isinstance(node, h5py.Group):
        return {name: partial(_in_process, dataset) for name, dataset in _datasets(node).items()}
    return _in_process(node)


def _in_process(node: "h5py.Dataset") -> Cube:
    source = stored(partial(_slice, node), node.shape, node.dtype, node.chunks, node.name)
    return Cube.declared(replace(source, lazy=False), _attributes(node))


def _datasets(group: "h5py.Group") -> dict[str, "h5py.Dataset"]:
    nodes: dict[str, object] = {}
    group.visititems(nodes.__setitem__)
    return {name: node for name, node in nodes.items() if isinstance(node, h5py.Dataset) and node.shape}


def _attributes(dataset: "h5py.Dataset") -> dict:
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in dataset.attrs.items()}


def _group(root: "h5py.File", location: Location) -> Group:
    group: Group = {
        name: partial(_cube, location, name, dataset.shape, dataset.dtype, dataset.chunks, _attributes(dataset))
        for name, dataset in _datasets(root).items()
    }
    for name in [path.removesuffix("/indptr") for path in group if path.endswith("/indptr")]:
        if is_sparse_group(root[name].attrs):
            members = {member: group.pop(f"{name}/{member}")() for member in _datasets(root[name])}
            group[name] = partial(_sparse, dict(root[name].attrs), members)
    for name in group if root.attrs.get("encoding-type") == "anndata" else ():
        if var := var_beside(name):
            from dkmeans.data.formats.anndata import variable_names

            group[name] = partial(_named, group[name], variable_names(root.get(var)))
    return group


def _named(matrix: Callable[[], Cube], names: list[str]) -> Cube:
    from dkmeans.data.formats.anndata import named

    return named(matrix(), names)


def _sparse(attributes: dict, members: dict[str, Cube]) -> Cube:
    from dkmeans.data.formats.anndata import from_group

    return from_group(attributes, lambda name: members[name].source)


def _cube(location: Location, name: str, shape: tuple, dtype: np.dtype, chunks: tuple | None, attributes: dict) -> Cube:
    source = stored(partial(_read, location, name), shape, dtype, chunks, location, remote.buffer_bytes(location))
    return Cube.declared(source, attributes)


def _read(location: Location, name: str, box: Box, _offered: np.ndarray | None) -> np.ndarray:
    with location.open() as file, naming(location), h5py.File(file) as root:
        return root[name][box]


def _slice(dataset: "h5py.Dataset", box: Box, _offered: np.ndarray | None) -> np.ndarray:
    return dataset[box]
