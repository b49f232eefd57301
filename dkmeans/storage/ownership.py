"""Tell what dkmeans wrote from what somebody else did, so that only the former is ever replaced."""

import json
import os
import re
import zlib
from pathlib import Path

METADATA = "zarr.json"
MANIFEST = "dkmeans"  # the attribute of a group that gives its format version and lists its arrays

_SECOND = 10**9
_PART_OF_ARRAY = re.compile(r"zarr\.json|c(/\d+)*")


def sign(file: Path) -> None:
    """Mark a finished file in the fraction of its modification time.

    CSV and .npy have no room for a mark inside. This one moves with the file, and any edit removes it.
    """
    status = file.stat()
    os.utime(file, ns=(status.st_atime_ns, _signed_time(status)))


def _signed_time(status: os.stat_result) -> int:
    seconds = status.st_mtime_ns // _SECOND
    # Never zero, which is what a file system that keeps whole seconds gives every file.
    microseconds = 1 + zlib.crc32(f"{status.st_size} {seconds}".encode()) % 999_999
    return seconds * _SECOND + microseconds * 1000


def find_foreign(path: Path) -> Path | None:
    """Something at or under `path` that dkmeans did not write, if there is any."""
    if path.is_symlink():
        return path
    if not path.is_dir():
        status = path.stat()
        return None if status.st_mtime_ns == _signed_time(status) else path
    arrays = _listed_arrays(path)
    if arrays is None:
        return path if any(path.iterdir()) else None
    for entry in path.rglob("*"):
        top, _, rest = entry.relative_to(path).as_posix().partition("/")
        expected = (top in arrays and _PART_OF_ARRAY.fullmatch(rest)) if rest else top in (METADATA, *arrays)
        if entry.is_symlink() or not expected:
            return entry
    return None


def _listed_arrays(folder: Path) -> list[str] | None:
    try:
        return list(json.loads((folder / METADATA).read_bytes())["attributes"][MANIFEST]["arrays"])
    except (OSError, ValueError, LookupError, TypeError):
        return None
