"""Who writes the pieces of an output: a cluster's workers if they can see the draft, and otherwise this process."""

import errno
import os
import pickle
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import dask.threaded
from dask.optimization import cull
from dask.task_spec import Task, TaskRef
from dask.typing import Key

from dkmeans.data.graphs import fresh
from dkmeans.data.location import Location
from dkmeans.engine.machine import local_threads
from dkmeans.engine.opening import cluster_of, current_scheduler
from dkmeans.retries import despite_deaths
from dkmeans.storage.pieces import Piece, Pieces, Tally, Watch
from dkmeans.storage.target import remove_tree

if TYPE_CHECKING:
    from dkmeans.engine.scheduler import Scheduler

# What this process fetches at once, unless that would leave threads idle. More costs memory, less costs waiting.
WAVE_BYTES = 16 * 2**20
# A running task cannot be stopped. After a failure, writes that have begun get this long to land and be removed.
_GRACE_SECONDS = 0.5
_MARK = "open"

WriteFiles = Callable[[Path, Iterable[Piece]], None]  # writes its files into a folder, from all pieces in order


class UnseenError(OSError):
    """A worker cannot see the draft, or may not write to it."""


@dataclass(frozen=True)
class Workspace:
    """A folder for temporary files, within a draft. Workers write only while they see the mark in it."""

    folder: Location

    def each[T, R](self, write: Callable[[int, T], R], pieces: Pieces[T], done: Callable[[R], None]) -> None:
        """Call `write` with each piece and its number, in any order, and `done` in this process with each result."""
        left = dict(enumerate(pieces.keys))
        if cluster := _cluster_for(pieces):
            with suppress(UnseenError):
                despite_deaths(lambda: self._on_workers(cluster, write, pieces, left, done))
        numbers = iter(left)
        with ThreadPoolExecutor(local_threads()) as pool:  # Leaving it waits for the writes, even on Ctrl-C.
            try:
                for wave in waves(replace(pieces, keys=list(left.values()))):
                    for result in pool.map(write, [next(numbers) for _ in wave], wave):
                        done(result)
                    wave.clear()
            except BaseException:
                remove_tree(self.folder)  # Ends a long write that reads from it.
                raise

    def in_order(self, write: WriteFiles, pieces: Pieces[Piece], watch: Watch) -> Path:
        """Write local files that can have only one writer, and return the folder that holds them.

        On a cluster the workers put their pieces aside, and one of them then joins these.
        """
        if not _cluster_for(pieces):
            return self._write_files(write, _watched(pieces, watch))
        self.each(self._put_aside, pieces, watch)
        joined: list[Path] = []
        self.each(self._join, Pieces.of([(write, len(pieces.keys))], lazy=True), joined.append)
        return joined[0]

    @contextmanager
    def creating(self, place: Location) -> Iterator[str]:
        """Write a file through the local path that this yields.

        It appears whole, because a task that Dask runs twice may write it twice.
        """
        if place.local:
            unfinished = os.path.join(self.folder.url, uuid.uuid4().hex)
            yield unfinished
            with suppress(FileExistsError):
                os.mkdir(os.path.dirname(place.url))
            os.replace(unfinished, place.url)
        else:
            with tempfile.TemporaryDirectory() as folder:
                yield os.path.join(folder, "unfinished")
                filesystem, path = place.resolve()
                filesystem.put_file(os.path.join(folder, "unfinished"), path)

    def put(self, name: str, content: bytes | memoryview) -> None:
        """Store a temporary file."""
        with self.creating(self.folder / name) as path, open(path, "wb") as file:
            file.write(content)

    def get(self, name: str, start: int | None = None, end: int | None = None) -> bytes:
        filesystem, root = self.folder.resolve()
        return filesystem.cat_file(f"{root}/{name}", start=start, end=end)

    def _on_workers[T, R](
        self,
        cluster: "Scheduler",
        write: Callable[[int, T], R],
        pieces: Pieces[T],
        left: dict[int, Key],
        done: Callable[[R], None],
    ) -> None:
        """Write the pieces that are `left` in one graph, and strike out each that is done."""
        from distributed import as_completed

        name = fresh("write")
        tasks = {(name, n): Task((name, n), self._write_if_seen, write, n, TaskRef(key)) for n, key in left.items()}
        futures = cluster.submit(pieces.graph | tasks, list(tasks))
        try:
            for future in as_completed(futures):
                done(future.result())
                del left[future.key[1]]
        except BaseException:
            for future in futures:
                future.release()
            time.sleep(_GRACE_SECONDS)
            raise

    def _write_if_seen[T, R](self, write: Callable[[int, T], R], number: int, piece: T) -> R:
        try:
            self.get(_MARK)
        except Exception as error:  # No such file, no credentials, no way to the store: each has its own type.
            raise UnseenError from error
        try:
            return write(number, piece)
        except OSError as error:
            if isinstance(error, PermissionError) or error.errno == errno.EROFS:
                raise UnseenError from error
            raise

    def _put_aside(self, number: int, piece: Piece) -> Tally:
        self.put(str(number), pickle.dumps(piece, pickle.HIGHEST_PROTOCOL))
        return Tally.of(piece)

    def _join(self, _number: int, job: tuple[WriteFiles, int]) -> Path:
        write, count = job
        return self._write_files(write, (pickle.loads(self.get(str(number))) for number in range(count)))

    def _write_files(self, write: WriteFiles, pieces: Iterable[Piece]) -> Path:
        folder = Path(self.folder.url, uuid.uuid4().hex)
        folder.mkdir()
        write(folder, pieces)
        return folder


@contextmanager
def workspace_in(folder: Location) -> Iterator[Workspace]:
    workspace = Workspace(folder / f"_dkmeans-{uuid.uuid4().hex}")
    if folder.local:
        os.mkdir(workspace.folder.url)
    workspace.put(_MARK, b"")
    try:
        yield workspace
    finally:
        remove_tree(workspace.folder)


def _cluster_for[T](pieces: Pieces[T]) -> "Scheduler | None":
    return cluster_of(current_scheduler()) if pieces.lazy else None


def waves[T](pieces: Pieces[T]) -> Iterator[list[T]]:
    """Fetch the pieces in order, a few at a time."""
    cluster = _cluster_for(pieces)
    get = cluster.run if cluster else current_scheduler() if pieces.lazy else dask.threaded.get
    start, count = 0, local_threads()
    while keys := list(pieces.keys[start : start + count]):
        wave = list(get(cull(pieces.graph, keys)[0], keys))
        start += count
        largest = max(getattr(piece, "nbytes", WAVE_BYTES) for piece in wave)
        count = min(2 * count, local_threads() * max(1, WAVE_BYTES // max(1, largest * local_threads())))
        yield wave


def _watched(pieces: Pieces[Piece], watch: Watch) -> Iterator[Piece]:
    for wave in waves(pieces):
        while wave:
            watch(Tally.of(wave[0]))
            yield wave.pop(0)
