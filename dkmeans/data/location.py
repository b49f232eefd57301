"""Paths and URLs."""

import io
import os
import re
import socket
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from warnings import catch_warnings

import fsspec

from dkmeans.data.remote import open_remote
from dkmeans.extras import require

# Files opened at once, which hides an object store's latency.
_OPENING_THREADS = 16


@dataclass(frozen=True)
class Location:
    """An absolute path or a URL. Its text form is free of credentials."""

    url: str = field(repr=False)
    options: dict = field(repr=False, compare=False)
    # Set by `pinned`: the file's size and stamp, the host that saw them, and a key for what is cached of it.
    size: int | None = None
    stamp: str = ""
    host: str = ""
    pin: str = ""

    @classmethod
    def of(cls, path: str | os.PathLike[str], options: dict | None) -> Location:
        url = os.fspath(path).removeprefix("file://")
        if "://" not in url:
            url = os.path.abspath(os.path.expanduser(url))
        elif url.startswith("s3://"):
            require("s3fs", "s3")
        return cls(url.rstrip("/") or url, options or {})

    def __str__(self) -> str:
        return self.url if self.local else re.sub(r"(?<=://)([^/]*:.*|[^/]*)@|\?.*", "", self.url)

    def __truediv__(self, tail: str) -> Location:
        return Location(f"{self.url}/{tail}", self.options) if tail else self

    @property
    def local(self) -> bool:
        return "://" not in self.url

    @property
    def zarr_options(self) -> dict | None:
        """Zarr refuses options, even empty ones, for a store that takes none."""
        return None if self.local else self.options or None

    @property
    def suffix(self) -> str:
        """The extension in lower case, looking through that of a compressed file."""
        return PurePosixPath(re.sub(r"\.(gz|zst)$", "", str(self).lower())).suffix

    def resolve(self) -> tuple[fsspec.AbstractFileSystem, str]:
        """The file system, and the path within it."""
        if self.local:
            return fsspec.filesystem("file"), self.url
        return fsspec.url_to_fs(self.url, **self.options)

    def pinned(self) -> Location:
        """This file as it is now. Opening it later is an error if it has changed."""
        if self.pin:
            return self
        try:
            size, stamp = self._version()
        except FileNotFoundError:
            raise FileNotFoundError(f"There is no file or folder {self}.") from None
        return replace(self, size=size, stamp=stamp, host=socket.gethostname(), pin=uuid.uuid4().hex)

    def check(self) -> None:
        """Raise if this pinned file is out of sight or has changed."""
        try:
            size, stamp = self._version()
        except FileNotFoundError:
            raise unseen(self) from None
        # Another machine may hold a copy at the same path, with a modification time of its own.
        if size != self.size or (stamp != self.stamp and (not self.local or self.host == socket.gethostname())):
            raise changed(self)

    def _version(self) -> tuple[int | None, str]:
        if self.local:
            status = os.stat(self.url)
            return status.st_size, str(status.st_mtime_ns)
        system, path = self.resolve()
        system.invalidate_cache(path)
        info = system.info(path)
        return info["size"], next((str(info[key]) for key in ("ETag", "etag", "mtime") if info.get(key)), "")

    def open(self) -> io.BufferedReader | io.RawIOBase:
        """The file, for reading bytes."""
        if self.pin:
            self.check()
        return open(self.url, "rb") if self.local else open_remote(self.pinned())


def unseen(place: object) -> FileNotFoundError:
    """The error for an input that was there when it was opened, but is not where a task runs."""
    return FileNotFoundError(
        f"{place} cannot be seen from the process that has to read it. It must stay in place, and on a "
        "cluster every worker needs it at the same path: use a shared folder or an object store."
    )


def changed(place: object) -> OSError:
    return OSError(f"{place} has changed since it was opened. Open it again, or compute lazy results before it does.")


@contextmanager
def naming(location: Location, form: str = "") -> Iterator[None]:
    """Name the file in the errors of the library that reads it."""
    try:
        yield
    except FileNotFoundError:
        raise
    except (OSError, ValueError) as error:
        cause = str(error.__cause__ or error).replace(location.url, str(location))
        raise OSError(f"Cannot read {location}{form}: {cause}") from None


def at_once[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Open many files in parallel."""
    if len(items) < 2:
        return list(map(function, items))
    # Libraries enter `catch_warnings` as they open a file, which on threads would leave the filters altered.
    with catch_warnings(), ThreadPoolExecutor(_OPENING_THREADS) as pool:
        return list(pool.map(function, items))
