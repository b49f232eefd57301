"""Remote files, fetched in ranges that are little longer than what is asked for."""

import functools
import io
import os
import shutil
import tempfile
import threading
import weakref
from typing import TYPE_CHECKING

import dask

if TYPE_CHECKING:
    from dkmeans.data.location import Location

# Short reads are mostly of headers and indexes, which every task repeats, so a process keeps their pages.
_PAGE_BYTES, _PAGES_KEPT = 16 << 10, 512
# The longest request: longer ones hide more latency, and hold more memory.
_REQUEST_BYTES = 8 << 20

_downloading = threading.Lock()


class RemoteFile(io.RawIOBase):
    """Reads ahead by a fifth of what it has read in a row, so no more than that is fetched in vain."""

    def __init__(self, location: "Location") -> None:
        self._location, self._size = location, location.size or 0
        self._position = self._start = self._run = 0
        self._held = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        out = memoryview(buffer).cast("B")
        count, done = max(min(len(out), self._size - self._position), 0), 0
        while done < count:
            if not 0 <= self._position - self._start < len(self._held):
                self._fetch(count - done)
            part = memoryview(self._held)[self._position - self._start :][: count - done]
            out[done : done + len(part)] = part
            done, self._position = done + len(part), self._position + len(part)
        return count

    def _fetch(self, wanted: int) -> None:
        follows = 0 <= self._position - self._start - len(self._held) < _PAGE_BYTES
        self._run = self._run + len(self._held) if follows else 0
        length = min(max(wanted, self._run // 5), _REQUEST_BYTES)
        if length < _PAGE_BYTES:
            self._start = self._position // _PAGE_BYTES * _PAGE_BYTES
            self._held = _page(self._location, self._start, _PAGE_BYTES)
        else:
            self._start, self._held = self._position, _range(self._location, self._position, length)


def _range(location: "Location", start: int, length: int) -> bytes:
    system, path = location.resolve()
    stop = min(start + length, location.size or 0)
    if len(held := system.cat_file(path, start=start, end=stop)) != stop - start:
        raise OSError(f"{location} gave {len(held):,} bytes where {stop - start:,} were asked for.")
    return held


_page = functools.lru_cache(_PAGES_KEPT)(_range)


def buffer_bytes(location: "Location") -> int:
    """What an open file can hold: a response, as it arrives and once it is joined, and the one before."""
    return 0 if location.local else 3 * min(location.size or 0, _REQUEST_BYTES)


def open_remote(location: "Location") -> io.BufferedReader | io.RawIOBase:
    return RemoteFile(location) if _serves_ranges(location) else open(local_path(location), "rb")


@functools.lru_cache(4096)
def _serves_ranges(location: "Location") -> bool:
    """The simplest web servers send only whole files."""
    if not location.url.startswith("http") or location.size is None:
        return location.size is not None
    system, path = location.resolve()
    try:
        with system.open(path, cache_type="none", size=location.size) as file:
            file.seek(1)
            file.read(1)
    except ValueError:
        return False
    return True


def local_path(location: "Location") -> str:
    """The path of a pinned file. A remote one is downloaded, once in each process."""
    if location.local:
        return location.url
    with _downloading:
        return _download(location)[1]


@functools.lru_cache(64)
def _download(location: "Location") -> tuple[object, str]:
    owner, folder = scratch_folder()
    system, path = location.resolve()
    system.get_file(path, copy := os.path.join(folder, "file"))
    return owner, copy


def scratch_folder() -> tuple[object, str]:
    """A temporary folder, and the object that it is removed with. A pickle of that object owns nothing."""
    folder = tempfile.mkdtemp(prefix="dkmeans-", dir=dask.config.get("temporary-directory", None))
    owner = {folder}  # Any object that can be referred to weakly.
    weakref.finalize(owner, shutil.rmtree, folder, ignore_errors=True)
    return owner, folder
