"""Tell a folder that dkmeans wrote from somebody else's, so that only the former is ever replaced."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dkmeans.data.location import Location

METADATA = "zarr.json"
MANIFEST = "dkmeans"  # the attribute of a group that gives its format version and lists its arrays
CLUSTER_FILE = "part-0.parquet"
# Marks a folder of clusters or of scenes as ours and complete. Readers of Parquet folders pass over it.
_MARK = "_dkmeans"


def mark_folder(folder: Location, members: Sequence[str] = ()) -> None:
    """`members` are the outputs that lie in `folder`. A folder of clusters has none, and an empty mark."""
    filesystem, path = (folder / _MARK).resolve()
    filesystem.pipe_file(path, json.dumps(list(members)).encode() if members else b"")


def find_foreign(path: Path) -> Path | None:
    """Something at or under `path` that must not be replaced: anything but a regular file or our own folder."""
    if path.is_symlink() or not (path.is_file() or path.is_dir()):
        return path
    expected, members = _own_entries(path)
    for entry in path.rglob("*"):
        if not expected:
            return path
        parts = entry.relative_to(path).parts
        if parts[0] in members:
            if len(parts) == 1 and (foreign := find_foreign(entry)):
                return foreign
        elif entry.is_symlink() or not re.fullmatch("|".join(expected), "/".join(parts)):
            return entry
    return None


def _own_entries(folder: Path) -> tuple[list[str], set[str]]:
    """Patterns for what dkmeans has put in `folder`, which are none if it is not ours, and the outputs within it."""
    expected, members = [], set[str]()
    with suppress(OSError, ValueError, TypeError):
        members = set(json.loads((folder / _MARK).read_bytes() or "[]"))
        expected += [_MARK, rf"(dkmeans_)*label=-?\d+(/{re.escape(CLUSTER_FILE)})?"]
    with suppress(OSError, ValueError, LookupError, TypeError):
        arrays = json.loads((folder / METADATA).read_bytes())["attributes"][MANIFEST]["arrays"]
        expected += [r"zarr\.json", *(rf"{re.escape(name)}(/zarr\.json|/c(/\d+)*)?" for name in arrays)]
    return expected, members
