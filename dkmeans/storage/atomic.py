"""Put a local file or folder in place in one step, whenever the process may be killed."""

import ctypes
import glob
import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil

# A file system commits the files that wait together in one go.
_FLUSHING_THREADS = 32
_AT_FDCWD = -100
_EXCHANGE = 2  # Linux's RENAME_EXCHANGE and macOS's RENAME_SWAP


@contextmanager
def draft_for(path: Path) -> Iterator[Path]:
    """An unused name on the file system of `path`. Whatever it holds at the end is removed."""
    prefix = f".{path.name}.partial-{socket.gethostname()}-"
    for left_over in path.parent.glob(f"{glob.escape(prefix)}*"):
        writer = left_over.name.removeprefix(prefix).partition(".")[0]
        if writer.isdigit() and not psutil.pid_exists(int(writer)):
            shutil.rmtree(left_over, ignore_errors=True)
    with tempfile.TemporaryDirectory(
        prefix=f"{prefix}{os.getpid()}.", dir=path.parent, ignore_cleanup_errors=True
    ) as folder:
        yield Path(folder, "draft")


def flush(draft: Path) -> None:
    """Put a finished draft on the disk, less the unfinished chunks that Zarr leaves if a worker is killed."""
    files = [os.path.join(folder, name) for folder, _, names in os.walk(draft) for name in names]
    with ThreadPoolExecutor(_FLUSHING_THREADS) as pool:
        list(pool.map(_flush_file, files if draft.is_dir() else [str(draft)]))


def _flush_file(path: str) -> None:
    if path.endswith(".partial"):
        os.remove(path)
    else:
        with open(path, "rb+", buffering=0) as file:
            os.fsync(file)


def replace(draft: Path, path: Path) -> None:
    """Move `draft` to `path`. What was there is gone, or now has the draft's name."""
    if not (path.exists() and (path.is_dir() or draft.is_dir())):
        os.replace(draft, path)
    elif not _exchange(draft, path):
        _replace_in_two_steps(draft, path)


def current(path: Path) -> Path:
    """Where the latest complete version of `path` is: elsewhere only between two renames."""
    return _set_aside(path) if not os.path.lexists(path) and _set_aside(path).exists() else path


def _set_aside(path: Path) -> Path:
    return path.with_name(f".{path.name}.dkmeans-previous")


def _replace_in_two_steps(draft: Path, path: Path) -> None:
    previous = _set_aside(path)
    if previous.exists():
        previous.rename(draft.with_name("stale"))
    try:
        path.rename(previous)
        draft.rename(path)
    finally:
        previous.rename(draft if path.exists() else path)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two names at once. False where the system cannot, as on Windows and NFS."""
    if sys.platform == "win32":
        return False
    libc = ctypes.CDLL(None)
    if hasattr(libc, "renameat2"):
        return libc.renameat2(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _EXCHANGE) == 0
    return hasattr(libc, "renamex_np") and libc.renamex_np(bytes(first), bytes(second), _EXCHANGE) == 0
