"""Write labels and distances in the format that the target's extension names."""

import functools
import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from dkmeans.data.location import Location
from dkmeans.errors import Parameter, ParameterError
from dkmeans.extras import require
from dkmeans.storage import geotiff, netcdf, tables
from dkmeans.storage.label_map import LabelMap
from dkmeans.storage.ownership import mark_folder
from dkmeans.storage.pieces import DISTANCE, LABELS, Piece, Pieces, Watch, ignore
from dkmeans.storage.record import Record, write_record
from dkmeans.storage.regroup import regroup
from dkmeans.storage.target import Target
from dkmeans.storage.workspace import WriteFiles, workspace_in

_TABLES = {".parquet": tables.write_parquet, ".csv": tables.write_csv}
_GEOTIFFS = ".tif", ".tiff"
# Each format's library, and the extra that brings it.
_NEEDS = {
    ".zarr": None,
    ".npy": None,
    ".nc": ("h5netcdf", "xarray"),
    **dict.fromkeys(_GEOTIFFS, ("rioxarray", "xarray")),
    **dict.fromkeys(_TABLES, ("pyarrow", "tables")),
}


def is_table(target: Target, by_cluster: bool = False) -> bool:
    return by_cluster or _extension(target) in _TABLES


def check_label_target(
    target: Target, layout: LabelMap, *, keeps_columns: bool = False, by_cluster: bool = False
) -> None:
    """Raise now what writing labels of this `layout` would raise about `target`. No label is computed."""
    extension = _extension(target)
    if by_cluster:
        if extension in _NEEDS.keys() - {".parquet"}:
            raise ParameterError(Parameter("by_cluster", True), f" writes a folder of Parquet files; got {target}.")
        extension = ".parquet"
    _check_format(target, extension, layout, keeps_columns)
    for each in _files(target, layout).values():
        each.check()


def _check_format(target: Target, extension: str, layout: LabelMap, keeps_columns: bool) -> None:
    ndim = len(layout.shape)
    if extension not in _NEEDS:
        raise ValueError(f"Labels are written as .zarr, .npy, .parquet, .csv, .tif or .nc; got {target}.")
    if needed := _NEEDS[extension]:
        require(*needed)
    if extension in _TABLES and ndim != 1:
        raise ValueError(f"These labels are a map of {ndim} dimensions; write them as .zarr, .tif, .nc or .npy.")
    if extension not in _TABLES and keeps_columns:
        raise ValueError(f"Only .parquet and .csv can keep columns beside the labels; got {target}.")
    if extension in _GEOTIFFS:
        geotiff.place(layout)


def write_labels(labels: LabelMap, target: Target, watch: Watch = ignore) -> None:
    """Write eager or lazy results, whose pieces are reported to `watch`."""
    check_label_target(target, labels)
    extension, files = _extension(target), _files(target, labels)
    if extension == ".zarr":
        write_record(Record(), target, labels, watch)
    elif extension in _TABLES:
        write_table(labels.pieces(labels.chunk), target, labels.writes_distances, watch)
    elif extension == ".npy":
        headers = {name: (labels.written[name].dtype.str, labels.labels.shape) for name in files}
        _write_files(files, functools.partial(_write_npy, headers), labels.pieces(labels.chunk), watch)
    elif extension == ".nc":
        with target.file() as draft, workspace_in(Location.of(draft.parent, None)) as workspace:
            netcdf.write_skeleton(draft, labels)
            write = functools.partial(netcdf.write_results, draft, list(labels.written))
            os.replace(workspace.in_order(write, labels.pieces(labels.chunk), watch) / LABELS, draft)
    else:
        raster = geotiff.Raster.of(labels)
        _write_files(files, raster.write, labels.pieces(raster.whole_tiles(labels.chunk)), watch)


def write_table(pieces: Pieces[Piece], target: Target, distances: bool, watch: Watch, by_cluster_of: int = 0) -> None:
    """Write the kept columns of `pieces` beside their results: in one file, or regrouped by so many clusters."""
    if by_cluster_of:
        regroup(pieces, target, distances, watch, by_cluster_of)
    else:
        _write_files({LABELS: target}, functools.partial(_TABLES[_extension(target)], distances), pieces, watch)


def check_scenes_target(target: Target, layouts: Mapping[str, LabelMap]) -> None:
    """The same as `check_label_target`, for a folder of one map a scene."""
    for layout in layouts.values():
        _check_format(target, _extension(target) or ".tif", layout, keeps_columns=False)
    target.check()


def write_scenes(scenes: Mapping[str, LabelMap], target: Target, watch: Watch) -> None:
    """Write a folder with a map for each scene. The folder's extension is theirs, and .tif if it has none."""
    with target.folder() as folder:
        members = []
        for name, labels in scenes.items():
            member = Target((folder / f"{name}{_extension(target) or '.tif'}").url, storage_options=folder.options)
            write_labels(labels, member, watch)
            members += [PurePosixPath(str(each)).name for each in _files(member, labels).values()]
        mark_folder(folder, members)


def _extension(target: Target) -> str:
    return PurePosixPath(str(target)).suffix.lower()


def _files(target: Target, labels: LabelMap) -> dict[str, Target]:
    """A .npy or a GeoTIFF holds one type of number, so distances go beside it, as in map.distance.tif."""
    if not labels.writes_distances or _extension(target) not in (".npy", *_GEOTIFFS):
        return {LABELS: target}
    stem, _, extension = target.location.url.rpartition(".")
    return {LABELS: target, DISTANCE: replace(target, path=f"{stem}.{DISTANCE}.{extension}")}


def _write_files(targets: Mapping[str, Target], write: WriteFiles, pieces: Pieces[Piece], watch: Watch) -> None:
    """`write` names its files as the keys of `targets`. None is put in place before all are complete."""
    with ExitStack() as stack:
        drafts = {name: stack.enter_context(target.file()) for name, target in targets.items()}
        with workspace_in(Location.of(drafts[LABELS].parent, None)) as workspace:
            folder = workspace.in_order(write, pieces, watch)
            for name, draft in drafts.items():
                os.replace(folder / name, draft)


def _write_npy(headers: Mapping[str, tuple[str, tuple[int, ...]]], folder: Path, pieces: Iterable[Piece]) -> None:
    # Not through a memory map, which meets a full disk with SIGBUS.
    with ExitStack() as stack:
        files, origins = {name: stack.enter_context((folder / name).open("wb")) for name in headers}, {}
        for name, (dtype, shape) in headers.items():
            header = {"descr": dtype, "fortran_order": False, "shape": tuple(map(int, shape))}
            np.lib.format.write_array_header_1_0(files[name], header)
            origins[name] = files[name].tell()
        for piece in pieces:
            for name, (_, shape) in headers.items():
                values = piece.arrays[name]
                corner = np.array([side.start for side in piece.box] + [0] * (len(shape) - len(piece.box)))
                # From the last axis that the box cuts on, the values follow each other in the file.
                last_cut = max(np.flatnonzero(np.less(values.shape, shape)), default=0)
                for index in np.ndindex(values.shape[:last_cut]):
                    start = np.ravel_multi_index((*corner[:last_cut] + np.array(index, int), *corner[last_cut:]), shape)
                    files[name].seek(origins[name] + int(start) * values.itemsize)
                    files[name].write(np.ascontiguousarray(values[index]).data)
