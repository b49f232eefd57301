"""The values of Zarr arrays.

Slicing a `zarr.Array` spends about as long on copies and on hops through its event loop as on decompression. So an
array at a path or URL, whose codecs are a plain list of numcodecs, is decoded in the calling thread, and where the
layout allows straight into the block. Zarr reads all others.
"""

import contextlib
import itertools
import json
import math
import os
import socket
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

import numcodecs
import numpy as np
import zarr
from zarr.storage import FsspecStore, LocalStore

from dkmeans.data.boxes import Box, edges_of, extent, overlaps
from dkmeans.data.location import Location, changed, unseen
from dkmeans.data.source import Source, room, stored

# What one task may have on its way from a remote store: more hides latency, less saves memory.
REQUESTS_IN_FLIGHT = 32
BYTES_IN_FLIGHT = 32 << 20

_ABSENT = 2**64 - 1  # a shard index's offset for a chunk that was never written
_CANARY = np.frombuffer(b"\x9d\x1c\xe7\x52\xb8\x03\x6f\xa4", np.uint8)

Request = tuple[str, int | None, int | None]  # a key, and a range of bytes as for a slice


def place_of(node: zarr.Array | zarr.Group) -> Location | None:
    """The path or URL of an array or group, if its store has one."""
    store = node.store
    if type(store) is LocalStore:
        return Location.of(store.root / node.path, None)
    if type(store) is FsspecStore and store.fs.async_impl and not hasattr(store.fs, "sync_fs"):
        options = {name: value for name, value in store.fs.storage_options.items() if name != "asynchronous"}
        return Location(store.fs.unstrip_protocol(f"{store.path}/{node.path}".rstrip("/")), options)
    return None


def zarr_source(array: zarr.Array) -> Source:
    try:
        chunks, uneven, _ = array.chunks, None, array.shards
    except NotImplementedError:  # a rectilinear grid, of chunks or of shards
        uneven = array.read_chunk_sizes
        chunks = tuple(map(max, uneven))
    reader = ZarrReader(array, None if uneven else chunks)
    buffers = 0 if reader.location and reader.location.local else min(BYTES_IN_FLIGHT, array.nbytes)
    source = stored(reader.read, array.shape, array.dtype, chunks, reader.place, buffers)
    return replace(source, edges=list(map(edges_of, uneven))) if uneven else source


class ZarrReader:
    """Reads an array of either format, sharded or not."""

    def __init__(self, array: zarr.Array, chunks: tuple[int, ...] | None) -> None:
        self.location = place_of(array)
        if self.location and self.location.local and not array.store.root.is_absolute():  # type: ignore[attr-defined]
            array = zarr.open_array(self.location.url, mode="r")  # Workers have working directories of their own.
        self.array, self.chunks = array, chunks or ()
        self.place = self.location or f"the Zarr array in a {type(array.store).__name__}"
        self.codecs: Sequence | None = None  # of numcodecs, in the order of decoding
        self.index_codecs: Sequence | None = None
        self.order: Literal["C", "F"] = getattr(array.metadata, "order", "C")
        self.dtype = array.dtype  # in the stored byte order
        if self.location and chunks and array.dtype.kind in "biuf":
            self._find_codecs(array.metadata.to_dict())
        self.host, self.version = socket.gethostname(), self._version()

    def _find_codecs(self, metadata: dict) -> None:
        if metadata["zarr_format"] == 2:
            self.codecs = (*self.array.compressors, *reversed(self.array.filters))
            return
        codecs = metadata["codecs"]
        if self.array.shards and len(codecs) == 1:
            sharding = codecs[0]["configuration"]
            self.index_codecs, self.index_first = (
                _chain(sharding["index_codecs"]),
                sharding["index_location"] == "start",
            )
            if self.index_codecs is None or _is_big_endian(sharding["index_codecs"]):
                return
            codecs = sharding["codecs"]
        self.codecs, self.dtype = _chain(codecs), self.dtype.newbyteorder(">" if _is_big_endian(codecs) else "<")

    def _version(self) -> tuple[object, object]:
        """The stored metadata less the attributes, and when a local array's first chunk was written."""
        if not self.location:
            now = zarr.open_array(self.array.store_path, mode="r", zarr_format=self.array.metadata.zarr_format)
            return (now.shape, now.dtype), None
        (text,) = self._fetch([("zarr.json" if self.array.metadata.zarr_format == 3 else ".zarray", None, None)])
        if text is None:
            raise unseen(self.place)
        written = None
        with contextlib.suppress(OSError):
            written = os.stat(f"{self.location.url}/{self._key((0,) * self.array.ndim)}").st_mtime_ns
        return json.dumps(json.loads(bytes(text)) | {"attributes": None}, sort_keys=True), written

    def _check(self) -> None:
        """An absent chunk reads as fill values, so the array must be the one that was opened."""
        metadata, written = self._version()
        if metadata != self.version[0] or (written != self.version[1] and self.host == socket.gethostname()):
            raise changed(self.place)

    def _key(self, index: tuple[int, ...]) -> str:
        return self.array.metadata.encode_chunk_key(index)

    def _fetch(self, requests: Iterable[Request]) -> Iterator[np.ndarray | None]:
        """The bytes for each request in turn; None where nothing is stored."""
        assert self.location
        if self.location.local:
            yield from (_read_file(f"{self.location.url}/{key}", slice(start, stop)) for key, start, stop in requests)
            return
        system, root = self.location.resolve()
        window = min(max(BYTES_IN_FLIGHT // (math.prod(self.chunks) * self.dtype.itemsize), 2), REQUESTS_IN_FLIGHT)
        remaining = iter(requests)
        while some := list(itertools.islice(remaining, window)):
            keys, starts, stops = map(list, zip(*some, strict=True))
            answers = system.cat_ranges([f"{root}/{key}" for key in keys], starts, stops, on_error="return")
            for answer in answers:
                if isinstance(answer, Exception) and not isinstance(answer, FileNotFoundError):
                    raise answer
                yield None if isinstance(answer, Exception) else np.frombuffer(answer, np.uint8)

    def read(self, box: Box, offered: np.ndarray | None) -> np.ndarray:
        self._check()
        if self.codecs is None:
            try:
                return np.asarray(self.array[box])
            except (ValueError, RuntimeError, EOFError) as error:
                raise self._damaged(f"[{', '.join(f'{s.start}:{s.stop}' for s in box)}]", error) from error
        chunks = self.chunks
        edges = [range(0, length + chunk, chunk) for length, chunk in zip(self.array.shape, chunks, strict=True)]
        places = {index: (inside, target) for index, inside, target in overlaps(edges, box)}
        sharded = self.index_codecs is not None
        requests = self._in_shards(places) if sharded else {index: (self._key(index), None, None) for index in places}
        values = room(offered, box, self.dtype) if self.order == "C" else np.empty(extent(box), self.dtype, "F")
        for (index, (key, _, _)), data in zip(requests.items(), self._fetch(requests.values()), strict=True):
            if data is None:
                continue
            inside, target = places.pop(index)
            part = values[target]
            direct = part.shape == chunks and part.flags[self.order]
            chunk = part if direct else np.empty(chunks, self.dtype, self.order)
            try:
                _decode(self.codecs, data, chunk.reshape(-1, order=self.order))
            except Exception as error:  # Each codec has exception types of its own.
                raise self._damaged(f"chunk {key}", error) from error
            if not direct:
                part[...] = chunk[inside]
        if places:
            self._check()  # It may have been removed meanwhile.
        for _, target in places.values():
            values[target] = self.array.fill_value or 0
        return values

    def _in_shards(self, indices: Iterable[tuple[int, ...]]) -> dict[tuple[int, ...], Request]:
        """Where each of these chunks lies in its shard, for those that were written."""
        counts = [outer // inner for outer, inner in zip(self.array.shards or (), self.chunks, strict=True)]
        members: dict[str, list] = {}
        for index in indices:
            outer, inner = zip(*map(divmod, index, counts, strict=True), strict=True)
            members.setdefault(self._key(outer), []).append((index, inner))
        table, codecs = np.empty((*counts, 2), "<u8"), self.index_codecs or ()
        size = table.nbytes + 4 * len(codecs)  # An index has a fixed size, so its codecs are checksums.
        start, stop = (0, size) if self.index_first else (-size, None)
        requests: dict[tuple[int, ...], Request] = {}
        for key, data in zip(members, self._fetch((key, start, stop) for key in members), strict=True):
            if data is None:
                continue
            try:
                _decode(codecs, data, table.reshape(-1))
            except (ValueError, RuntimeError) as error:
                raise self._damaged(f"the index of shard {key}", error) from error
            for index, inner in members[key]:
                offset, length = table[inner].tolist()
                if offset != _ABSENT:
                    requests[index] = key, offset, offset + length
        return requests

    def _damaged(self, part: str, error: Exception) -> OSError:
        return OSError(f"Cannot decode {part} of {self.place}: {error}")


def _chain(codecs: Sequence[dict]) -> Sequence | None:
    """The decoders for format 3 codecs, if they are raw bytes followed by codecs that numcodecs has."""
    first, *others = codecs
    if first["name"] != "bytes" or any(c["name"] not in ("zstd", "blosc", "gzip", "crc32c") for c in others):
        return None
    return [numcodecs.get_codec({"id": codec["name"]}) for codec in reversed(others)]


def _is_big_endian(codecs: Sequence[dict]) -> bool:
    return codecs[0].get("configuration", {}).get("endian") == "big"


def _decode(codecs: Sequence, data: np.ndarray, values: np.ndarray) -> None:
    """Fill the flat array `values`."""
    out = values.view(np.uint8)
    for position, codec in enumerate(codecs, 1):
        # Blosc trusts the length in its header, and would read past the end of a short buffer.
        if codec.codec_id == "blosc" and int.from_bytes(bytes(data[12:16]), "little") > len(data):
            raise ValueError("it is truncated")
        if position == len(codecs) and codec.codec_id in ("zstd", "blosc", "lz4"):
            # These do not say how much they wrote; a canary at the end shows that they got there.
            tail = out[-len(_CANARY) :]
            tail[:] = canary = _CANARY[: len(tail)]
            codec.decode(data, out=out)
            if tail.tobytes() != canary.tobytes():
                return
        data = codec.decode(data)
    data = numcodecs.compat.ensure_contiguous_ndarray(data).view(np.uint8)
    if len(data) != len(out):
        raise ValueError(f"it holds {len(data)} bytes, not {len(out)}")
    out[:] = data


def _read_file(path: str, part: slice) -> np.ndarray | None:
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        start, stop, _ = part.indices(os.fstat(file.fileno()).st_size)
        file.seek(start)
        data = np.empty(max(stop - start, 0), np.uint8)  # Unlike bytes, a large array gets huge pages.
        return data[: file.readinto(data.data)]
    return None
