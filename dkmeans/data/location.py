"""Paths and URLs."""

import os
import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

import fsspec

from dkmeans.extras import require


@dataclass(frozen=True)
class Location:
    """An absolute path or a URL. Its text form is free of credentials."""

    url: str = field(repr=False)
    options: dict[str, Any] = field(repr=False)

    @classmethod
    def of(cls, path: str | os.PathLike[str], options: dict[str, Any] | None) -> "Location":
        url = os.fspath(path).removeprefix("file://")
        if "://" not in url:
            url = os.path.abspath(os.path.expanduser(url))
        elif url.startswith("s3://"):
            require("s3fs", "s3")
        return cls(url.rstrip("/") or url, options or {})

    def __str__(self) -> str:
        return self.url if self.local else re.sub(r"(?<=://)([^/]*:.*|[^/]*)@|\?.*", "", self.url)

    @property
    def local(self) -> bool:
        return "://" not in self.url

    @property
    def suffix(self) -> str:
        """The extension in lower case, looking through that of a compressed file."""
        return PurePosixPath(re.sub(r"\.(gz|zst)$", "", str(self).lower())).suffix

    def resolve(self) -> tuple[fsspec.AbstractFileSystem, str]:
        """The file system, and the path within it."""
        if self.local:
            return fsspec.filesystem("file"), self.url
        return fsspec.url_to_fs(self.url, **self.options)

    def open(self, **options: Any) -> Any:
        """The file, for reading bytes."""
        system, path = self.resolve()
        try:
            return system.open(path, "rb", **options)
        except FileNotFoundError:
            raise unseen(self) from None


def unseen(place: object) -> FileNotFoundError:
    """The error for an input that was there when it was opened, but is not where a task runs."""
    return FileNotFoundError(
        f"{place} cannot be seen from the process that has to read it. It must stay in place, and on a "
        "cluster every worker needs it at the same path: use a shared folder or an object store."
    )
