"""What kind of thing a folder is, and which files it holds."""

import glob
import itertools
import os
import re
from collections.abc import Container, Mapping

from dkmeans.data.location import Location, at_once

PARQUET = (".parquet", ".parq", ".pq")

_ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")
_DELTA_LOG = "_delta_log"
# Their folders keep files whose rows have been deleted, and only a log says which.
_UNREAD_TABLES = {
    "Iceberg": r"(^|/)metadata/[^/]*\.metadata\.json$",
    "Hudi": r"(^|/)\.hoodie/",
    "Delta": rf"(^|/){_DELTA_LOG}/",
}


def is_file(location: Location) -> bool:
    """Asked in a way that needs no right to list."""
    if location.local:
        return os.path.isfile(location.url)
    system, path = location.resolve()
    system.invalidate_cache()  # The input may have been rewritten since it was last listed.
    try:
        return system.info(path)["type"] == "file"
    except FileNotFoundError:
        return False


def opener_of(folder: Location) -> str | None:
    """The function that opens a folder which is one store or table."""
    system, path = folder.resolve()
    system.invalidate_cache()
    if any(system.exists(f"{path}/{name}") for name in _ZARR_METADATA):
        return "zarr_stores.open_zarr"
    if system.exists(f"{path}/{_DELTA_LOG}"):
        return "arrow.open_delta"
    return "arrow.open_lance" if system.exists(f"{path}/_versions") else None


def files_in(folder: Location) -> list[str]:
    """The paths within a folder of the files that are not hidden, in natural order."""
    system, root = folder.resolve()
    if not system.exists(root):
        raise FileNotFoundError(f"There is no file or folder {folder}.")
    tails = [path.removeprefix(root).lstrip("/") for path in (_walk(root) if folder.local else system.find(root))]
    check_no_log(folder, tails)
    stores = {re.sub(r"(?<=\.zarr)/.*", "", tail) for tail in tails}  # A Zarr store counts as one file.
    return in_natural_order([tail for tail in stores if not re.search(r"(^|/)[._]|/$", tail)])


def matching(pattern: Location) -> list[str] | None:
    """The paths that a glob matches, in natural order; None if it is no glob."""
    if not (glob.has_magic(pattern.url) and not os.path.exists(pattern.url) if pattern.local else "*" in str(pattern)):
        return None
    system, path = pattern.resolve()
    system.invalidate_cache()
    # Unlike fsspec, Python follows links and, as a shell does, leaves out hidden files.
    found = glob.glob(path, recursive=True) if pattern.local else system.glob(path)
    found = [each for each in found if not os.path.basename(each).startswith(".")]
    if not found and "*" in path:
        raise FileNotFoundError(f"No file matches {pattern}.")
    return [each if pattern.local else system.unstrip_protocol(each) for each in in_natural_order(found)] or None


def of_one_kind(folder: Location, tails: list[str], kinds: Mapping[str, str]) -> list[str]:
    """The data files of a folder. A .txt beside others is taken for notes."""
    suffixes = {tail: suffix for tail in tails if (suffix := (folder / tail).suffix) in kinds}
    suffixes = {tail: suffix for tail, suffix in suffixes.items() if suffix != ".txt"} or suffixes
    if not suffixes:
        raise ValueError(f"The folder {folder} is no Zarr store and holds no file that ends in {', '.join(kinds)}.")
    found = sorted(set(suffixes.values()))
    if len({kinds[suffix] for suffix in found}) > 1 or (".vrt" in found and len(found) > 1):
        raise ValueError(
            f"{folder} holds files of several kinds, {', '.join(found)}. Choose, as in {folder}/*{found[0]}."
        )
    return list(suffixes)


def parquet_among(folder: Location, tails: list[str], others: Container[str]) -> list[str]:
    """Hive, Athena and others name their files freely, so one without a known extension is looked into."""

    def is_parquet(tail: str) -> bool:
        if (suffix := (folder / tail).suffix) in PARQUET or suffix in others:
            return suffix in PARQUET
        with (folder / tail).open() as file:
            return file.read(4) == b"PAR1"

    return list(itertools.compress(tails, at_once(is_parquet, tails)))


def check_no_log(folder: Location, tails: list[str]) -> None:
    system, root = folder.resolve()
    table = re.sub(r"(/[^/=]+=[^/]*)+$", "", root)  # that this is a partition of
    if table != root and system.exists(f"{table}/{_DELTA_LOG}"):
        tails = [f"{_DELTA_LOG}/"]
    for name, pattern in _UNREAD_TABLES.items():
        if any(map(re.compile(pattern).search, tails)):
            advice = "Open the table's own folder." if name == "Delta" else "Export its current rows as Parquet."
            raise ValueError(f"{folder} holds files of a {name} table, some of which may have been deleted. {advice}")


def _walk(root: str) -> list[str]:
    """fsspec would pass over links to folders, and in silence over a folder that it cannot list."""

    def fail(error: OSError) -> None:
        raise error

    paths, seen = [], set()
    for folder, inner, names in os.walk(root, onerror=fail, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            inner.clear()
            continue
        seen.add(real)
        if folder.endswith(".zarr"):
            inner.clear()
        inner[:] = sorted(name for name in inner if name[0] not in "._" or name in (_DELTA_LOG, ".hoodie"))
        paths += [os.path.join(folder, name).replace(os.sep, "/") for name in names]
    return paths


def in_natural_order(paths: list[str]) -> list[str]:
    """With part.2 before part.10."""
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path))
