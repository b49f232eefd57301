"""Sparse arrays: those of SciPy and of `sparse`, Dask arrays of either, and SciPy's .npz files."""

import itertools
import math
import struct
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from io import RawIOBase
from typing import IO, TYPE_CHECKING

import numpy as np
from dask.core import flatten
from dask.task_spec import Task, TaskRef
from scipy import sparse

from dkmeans.data import graphs, remote
from dkmeans.data.boxes import Box, Edges, edges_of, overlaps, widest
from dkmeans.data.cube import Cube
from dkmeans.data.location import Location
from dkmeans.data.source import Entries, Source, remembering
from dkmeans.data.sparse import canonical, check_shape, count_entries, from_parts, row_dtype
from dkmeans.kernels.matrices import ENTRY_BYTES, SparseRows

if TYPE_CHECKING:
    from dask.array import Array

# What a Dask chunk is taken to hold where counting would cost a pass of its own.
_USUAL_CHUNK_ENTRIES = (32 << 20) // ENTRY_BYTES
# A zip member's header: 26 bytes, then the lengths of the two fields that follow it.
_ZIP_HEADER = struct.Struct("<26xHH")


def _as_csr(array: sparse.sparray) -> sparse.csr_array:
    check_shape(array.shape)
    return sparse.csr_array(array.asformat("coo").tocsr() if hasattr(array, "to_scipy_sparse") else array)


def from_sparse(array: sparse.sparray) -> Cube:
    rows = _as_csr(array)
    parts = [each.__getitem__ for each in (rows.data, rows.indices, rows.indptr)]
    source = from_parts(parts, rows.shape, rows.dtype)
    return Cube(replace(source, lazy=False, box=partial(_slice_later, rows)))


def _slice_later(rows: sparse.csr_array, box: Box) -> Task:
    """The task holds only its own rows, in case it is sent to a worker."""
    starts = rows.indptr[box[0].start : box[0].stop + 1]
    stored = slice(starts[0], starts[-1])
    return Task(None, canonical, rows.data[stored], rows.indices[stored], starts, rows.shape[1])


def from_dask(array: "Array") -> Cube:
    if any(map(math.isnan, array.shape)):
        array = array.copy().compute_chunk_sizes()
    shape, keys = check_shape(array.shape), list(flatten(array.__dask_keys__()))
    edges = [edges_of(lengths) for lengths in array.chunks]
    box, entries = (
        partial(_join_later, keys[0][0], edges),
        partial(_entries, edges[0], remembering(partial(_count, array, keys))),
    )
    return Cube(Source(shape, row_dtype(array.dtype), box, edges, collections=(array,), entries=entries))


def _entries(edges: Edges, count: Callable[[], Entries], may_compute: bool) -> Entries:
    if may_compute:
        return count()
    return Entries(_USUAL_CHUNK_ENTRIES * (len(edges) - 1), _USUAL_CHUNK_ENTRIES / widest(edges))


def _count(array: "Array", keys: list) -> Entries:
    counts = graphs.compute_each(_count_chunk, graphs.graph_of([array]), keys)
    densest = np.reshape([each.densest for each in counts], array.numblocks).sum(axis=1).max()
    return Entries(sum(each.total for each in counts), float(densest), passes=1)


def _count_chunk(chunk: sparse.sparray) -> Entries:
    return count_entries(_as_csr(chunk).indptr.__getitem__, chunk.shape[0])


def _join_later(name: str, edges: list[Edges], box: Box) -> Task:
    parts = list(overlaps(edges, box))
    places = [(index[0], inside[0]) for index, inside, _ in parts]
    return Task(None, _join, places, edges[1][-1], *(TaskRef((name, *index)) for index, _, _ in parts))


def _join(places: list[tuple[int, slice]], n_features: int, *chunks: sparse.sparray) -> SparseRows:
    """These rows of each chunk. Chunks of one number lie side by side."""
    parts = ((number, _as_csr(chunk)[rows]) for (number, rows), chunk in zip(places, chunks, strict=True))
    bands = [sparse.hstack([part for _, part in band]) for _, band in itertools.groupby(parts, lambda each: each[0])]
    rows = sparse.csr_array(sparse.vstack(bands) if bands else (0, n_features))
    return canonical(rows.data, rows.indices, rows.indptr, n_features)


def open_npz(location: Location) -> Cube:
    """CSR is read a block at a time. Any other format has no rows to read, and so is one chunk."""
    with location.open() as file:
        try:
            with np.load(file) as archive:
                kind, shape = archive["format"].astype(str).item(), check_shape(archive["shape"])
        except KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile:
            raise ValueError(f"{location} is no sparse matrix as scipy.sparse.save_npz writes one.") from None
    with _member(location, "data") as (_, stored_shape, dtype):
        size = math.prod(stored_shape)
    if kind != "csr":
        return Cube(in_one_chunk(partial(_load_npz, location), shape, dtype, size))
    parts = [partial(_read_member, location, name) for name in ("data", "indices", "indptr")]
    return Cube(replace(from_parts(parts, shape, dtype), read_bytes=remote.buffer_bytes(location)))


def in_one_chunk(load: Callable[[], sparse.sparray], shape: tuple[int, int], dtype: np.dtype, size: int) -> Source:
    """A matrix of `size` values that can only be loaded whole."""
    entries = Entries(size, size / max(shape[0], 1))
    box = partial(_load_later, load, shape[1])
    return Source(shape, row_dtype(dtype), box, [(0, shape[0]), None], entries=lambda _: entries)


def _load_later(load: Callable[[], sparse.sparray], n_features: int, box: Box) -> Task:
    return Task(None, _join, [(0, box[0])], n_features, Task(None, load))


def _load_npz(location: Location) -> sparse.sparray:
    with location.open() as file:
        return checked(sparse.load_npz(file))


def checked(matrix: sparse.sparray) -> sparse.sparray:
    """SciPy converts between formats without looking whether the indices are in range."""
    if hasattr(matrix, "check_format"):
        matrix.check_format()
    return matrix


@contextmanager
def _member(location: Location, name: str) -> Iterator[tuple[IO[bytes] | RawIOBase, tuple[int, ...], np.dtype]]:
    """One array of a .npz file, opened at its first value."""
    with location.open() as file, zipfile.ZipFile(file) as archive:
        info = archive.getinfo(f"{name}.npy")
        if info.compress_type == zipfile.ZIP_STORED:  # Through `zipfile`, a seek would read all that it skips.
            file.seek(info.header_offset)
            file.seek(sum(_ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))), 1)
        member = file if info.compress_type == zipfile.ZIP_STORED else archive.open(info)
        npy = np.lib.format
        read_header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(member)
        yield member, shape, dtype


def _read_member(location: Location, name: str, part: slice) -> np.ndarray:
    with _member(location, name) as (member, shape, dtype):
        count = max(min(part.stop, shape[0]) - part.start, 0)
        member.seek(part.start * dtype.itemsize, 1)
        return np.frombuffer(
            member.read(count * dtype.itemsize) or b"", dtype
        ).copy()  # The kernels take no read-only array.
