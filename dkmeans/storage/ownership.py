"""Tell a folder that dkmeans wrote from somebody else's, so that only the former is ever replaced."""

import json
import re
from pathlib import Path

METADATA = "zarr.json"
MANIFEST = "dkmeans"  # the attribute of a group that gives its format version and lists its arrays
REGROUPED = "_dkmeans"  # an empty file, which readers of Parquet folders pass over, marks one as ours and complete
CLUSTER_FILE = "part-0.parquet"


def find_foreign(path: Path) -> Path | None:
    """Something at or under `path` that must not be replaced: anything but a regular file or our own folder."""
    if path.is_symlink() or not (path.is_file() or path.is_dir()):
        return path
    expected = _own_entries(path)
    for entry in path.rglob("*"):
        if expected is None:
            return path
        if entry.is_symlink() or not re.fullmatch(expected, entry.relative_to(path).as_posix()):
            return entry
    return None


def _own_entries(folder: Path) -> str | None:
    """A pattern for all that dkmeans has put in `folder`, or None if the folder is not ours."""
    if (folder / REGROUPED).is_file():
        return rf"{REGROUPED}|(dkmeans_)*label=-?\d+(/{re.escape(CLUSTER_FILE)})?"
    try:
        arrays = json.loads((folder / METADATA).read_bytes())["attributes"][MANIFEST]["arrays"]
        return rf"zarr\.json|({'|'.join(map(re.escape, arrays))})(/zarr\.json|/c(/\d+)*)?"
    except (OSError, ValueError, LookupError, TypeError):
        return None
