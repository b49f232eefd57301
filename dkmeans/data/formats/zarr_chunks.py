"""Zarr arrays, decoded in the calling thread and, where the layout allows, straight into the block.

Slicing a `zarr.Array` spends about as long on copies and on hops through its event loop as on
decompression, so it is kept for the codec chains that are not a plain list of numcodecs.
"""

import asyncio
import contextlib
import functools
import itertools
import math
import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import numcodecs
import numpy as np
import zarr
from dask.task_spec import Task
from zarr.abc.store import RangeByteRequest, SuffixByteRequest
from zarr.buffer import default_buffer_prototype
from zarr.storage import FsspecStore, LocalStore, MemoryStore

from dkmeans.data.boxes import Box, Edges, extent, overlaps, regular_edges
from dkmeans.data.location import Location, unseen
from dkmeans.data.source import Source, check_chunk

# What one task may have on its way from a remote store: more hides latency, less saves memory.
REQUESTS_IN_FLIGHT = 32
BYTES_IN_FLIGHT = 32 << 20

_ABSENT = 2**64 - 1  # a shard index's offset for a chunk that was never written
_CANARY = np.frombuffer(b"\x9d\x1c\xe7\x52\xb8\x03\x6f\xa4", np.uint8)

Request = tuple[str, RangeByteRequest | SuffixByteRequest | None]


@dataclass(frozen=True)
class Chain:
    """How stored bytes become a chunk."""

    codecs: tuple[Any, ...]  # numcodecs, in the order of decoding
    dtype: np.dtype
    order: Any = "C"

    def decode(self, stored: np.ndarray, chunk: np.ndarray) -> None:
        """Fill `chunk`, which is contiguous in this chain's order."""
        out = chunk.reshape(-1, order=self.order).view(np.uint8)
        data: Any = stored
        for position, codec in enumerate(self.codecs, 1):
            # Blosc trusts the length in its header, and would read past the end of a short buffer.
            if codec.codec_id == "blosc" and int.from_bytes(bytes(data[12:16]), "little") > len(data):
                raise ValueError("it is truncated")
            if position == len(self.codecs) and codec.codec_id in ("zstd", "blosc", "lz4"):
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


def _chain(codecs: Iterable[dict[str, Any]], dtype: np.dtype) -> Chain | None:
    """The chain for format 3 codecs, if they are raw bytes followed by codecs that numcodecs has."""
    first, *others = codecs
    if first["name"] != "bytes" or any(c["name"] not in ("zstd", "blosc", "gzip", "crc32c") for c in others):
        return None
    big = first.get("configuration", {}).get("endian") == "big"
    decoders = tuple(numcodecs.get_codec({"id": codec["name"]}) for codec in reversed(others))
    return Chain(decoders, dtype.newbyteorder(">" if big else "<"))


def place_of(node: Any) -> str | None:
    """The path or URL of an array or group, if its store has one."""
    store = node.store
    if isinstance(store, LocalStore):
        return str(Location.of(store.root / node.path, None))
    if isinstance(store, FsspecStore):
        return str(Location(store.fs.unstrip_protocol(f"{store.path}/{node.path}".rstrip("/")), {}))
    return None


class ZarrSource(Source):
    """A Zarr array of either format, sharded or not, in any store."""

    def __init__(self, array: zarr.Array) -> None:
        self.root = None
        if type(array.store) is LocalStore:
            self.root = os.path.abspath(array.store.root)
            if not array.store.root.is_absolute():  # Workers have working directories of their own.
                array = zarr.open_array(self.root, path=array.path, mode="r")
        self.array, self.shape, self.dtype, self.chunks = array, array.shape, array.dtype, array.chunks
        self.prefix = f"{array.path}/" if array.path else ""
        self.place = place_of(array) or f"the Zarr array in a {type(array.store).__name__}"
        self.chunk_bytes = math.prod(self.chunks) * self.dtype.itemsize
        check_chunk(self.chunks, self.dtype, self.place)
        self.chain: Chain | None
        self.index_chain: Chain | None = None
        metadata: Any = array.metadata
        if self.dtype.kind not in "biuf":  # labels, such as text
            self.chain = None
        elif metadata.zarr_format == 2:
            codecs = (*array.compressors, *reversed(array.filters))
            self.chain = Chain(codecs, self.dtype, metadata.order)
        elif array.shards and len(metadata.codecs) == 1:
            sharding = metadata.codecs[0].to_dict()["configuration"]
            self.index_chain = _chain(sharding["index_codecs"], np.dtype(np.uint64))
            self.index_first = sharding["index_location"] == "start"
            self.chain = self.index_chain and _chain(sharding["codecs"], self.dtype)
        else:
            self.chain = _chain((codec.to_dict() for codec in metadata.codecs), self.dtype)

    def edges(self, axis: int) -> Edges:
        return regular_edges(self.shape[axis], self.chunks[axis])

    def box(self, box: Box) -> Task:
        return Task(None, _read, self, box)

    def key(self, index: tuple[int, ...]) -> str:
        return self.array.metadata.encode_chunk_key(index)

    def fetch(self, requests: Iterable[Request]) -> Iterator[np.ndarray | None]:
        """The bytes for each request in turn; None where nothing is stored."""
        if self.root:
            for key, part in requests:
                yield _read_file(f"{self.root}/{self.prefix}{key}", part)
            return
        window = min(max(BYTES_IN_FLIGHT // self.chunk_bytes, 2), REQUESTS_IN_FLIGHT)
        loop, prototype = _store_loop(os.getpid()), default_buffer_prototype()
        started = (
            asyncio.run_coroutine_threadsafe((self.array.store_path / key).get(prototype, part), loop)
            for key, part in requests
        )
        pending: deque[Future[Any]] = deque(itertools.islice(started, window))
        while pending:
            buffer = pending.popleft().result()
            pending.extend(itertools.islice(started, 1))
            yield None if buffer is None else buffer.as_numpy_array()

    def check_visible(self) -> None:
        """Tell chunks that were never written from a store that this process cannot see."""
        name = "zarr.json" if self.array.metadata.zarr_format == 3 else ".zarray"
        if next(self.fetch([(name, None)])) is None:
            raise unseen(self.place)

    def damaged(self, part: str, error: Exception) -> OSError:
        return OSError(f"Cannot decode {part} of {self.place}: {error}")


def _read(source: ZarrSource, box: Box) -> np.ndarray:
    chain, chunks = source.chain, source.chunks
    if chain is None:
        source.check_visible()
        try:
            return np.asarray(source.array[box])
        except (ValueError, RuntimeError, EOFError) as error:
            raise source.damaged(f"[{', '.join(f'{s.start}:{s.stop}' for s in box)}]", error) from error
    edges = [range(0, length + chunk, chunk) for length, chunk in zip(source.shape, chunks, strict=True)]
    places = {index: (inside, target) for index, inside, target in overlaps(edges, box)}
    requests: dict[Any, Request]
    requests = _in_shards(source, places) if source.index_chain else {i: (source.key(i), None) for i in places}
    values = np.empty(extent(box), chain.dtype, chain.order)
    for (index, (key, _)), stored in zip(requests.items(), source.fetch(requests.values()), strict=True):
        if stored is None:
            continue
        inside, target = places.pop(index)
        part = values[target]
        direct = part.shape == chunks and part.flags[chain.order]
        chunk = part if direct else np.empty(chunks, chain.dtype, chain.order)
        try:
            chain.decode(stored, chunk)
        except Exception as error:  # Each codec has exception types of its own.
            raise source.damaged(f"chunk {key}", error) from error
        if not direct:
            part[...] = chunk[inside]
    if places:
        source.check_visible()
    for _, target in places.values():
        values[target] = source.array.fill_value or 0
    return values


def _in_shards(source: ZarrSource, indices: Iterable[tuple[int, ...]]) -> dict[Any, Request]:
    """Where each of these chunks lies in its shard, for those that were written."""
    chain, shard = source.index_chain, source.array.shards
    assert chain
    assert shard
    counts = [outer // inner for outer, inner in zip(shard, source.chunks, strict=True)]
    members: dict[str, list[Any]] = {}
    for index in indices:
        outer, inner = zip(*map(divmod, index, counts), strict=True)
        members.setdefault(source.key(outer), []).append((index, inner))
    table = np.empty((*counts, 2), chain.dtype)
    size = table.nbytes + 4 * len(chain.codecs)  # An index has a fixed size, so its codecs are checksums.
    part = RangeByteRequest(0, size) if source.index_first else SuffixByteRequest(size)
    requests: dict[Any, Request] = {}
    for key, stored in zip(members, source.fetch((key, part) for key in members), strict=True):
        if stored is None:
            continue
        try:
            chain.decode(stored, table)
        except (ValueError, RuntimeError) as error:
            raise source.damaged(f"the index of shard {key}", error) from error
        for index, inner in members[key]:
            offset, length = table[inner].tolist()
            if offset != _ABSENT:
                requests[index] = key, RangeByteRequest(offset, offset + length)
    return requests


def _read_file(path: str, part: RangeByteRequest | SuffixByteRequest | None) -> np.ndarray | None:
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as file:
        start, stop = 0, os.fstat(file.fileno()).st_size
        if isinstance(part, RangeByteRequest):
            start, stop = min(part.start, stop), min(part.end, stop)
        elif part:
            start = max(stop - part.suffix, 0)
        if start:
            file.seek(start)
        stored = np.empty(stop - start, np.uint8)  # Unlike bytes, a large array gets huge pages.
        return stored[: file.readinto(stored.data)]
    return None


@functools.cache
def _store_loop(pid: int) -> asyncio.AbstractEventLoop:
    """The event loop on which Zarr runs stores in process `pid`.

    A store's connections belong to that loop. Zarr does not export it, but any store can see it.
    """
    loops = []

    class Witness(MemoryStore):
        async def set(self, *args: Any, **kwargs: Any) -> None:
            loops.append(asyncio.get_running_loop())

    zarr.create_group(Witness())
    return loops[0]
