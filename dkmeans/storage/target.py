"""The place that an output goes to. It appears there whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dkmeans.data.location import Location
from dkmeans.errors import ExistsError, Parameter
from dkmeans.storage import atomic, ownership


@dataclass(frozen=True, repr=False)
class Target:
    """A path or URL to write to, and the paths of the job's `inputs`, which it must never touch."""

    path: str | os.PathLike[str]
    overwrite: bool = False
    storage_options: Mapping[str, object] | None = None
    inputs: Sequence[str | os.PathLike[str]] = ()

    def __str__(self) -> str:
        return str(self.location)

    @cached_property
    def location(self) -> Location:
        return Location.of(self.path, dict(self.storage_options or {}))

    def check(self) -> None:
        """Raise now what writing would raise, so that a long job is not wasted."""
        if self._local is None:
            self._check_remote()
            return
        self._check_local(self._local)
        with self._naming_errors(), atomic.draft_for(self._local):
            pass

    @contextmanager
    def folder(self) -> Iterator[Location]:
        """Write a folder, in the place that this yields.

        An object store shows it as it grows, so write the mark of completion last.
        """
        if self._local is not None:
            with self._local_draft(self._local) as draft:
                draft.mkdir()
                yield Location.of(draft, None)
            return
        self._check_remote()
        try:
            with self._naming_errors():
                yield self.location
        except BaseException:
            remove_tree(self.location)
            raise

    @contextmanager
    def file(self) -> Iterator[Path]:
        """Write one file, through the local path that this yields."""
        if self._local is None:
            self._check_remote()
            with self._naming_errors(), tempfile.TemporaryDirectory() as folder:
                yield Path(folder, "draft")
                self._check_remote()
                filesystem, root = self.location.resolve()
                filesystem.put_file(os.path.join(folder, "draft"), root)
        else:
            with self._local_draft(self._local) as draft:
                yield draft

    @cached_property
    def _local(self) -> Path | None:
        return Path(self.location.url) if self.location.local else None

    @contextmanager
    def _local_draft(self, path: Path) -> Iterator[Path]:
        self._check_local(path)
        with self._naming_errors(), atomic.draft_for(path) as draft:
            yield draft
            atomic.flush(draft)
            self._check_local(path)  # Hours may have passed.
            atomic.replace(draft, path)

    def check_inputs(self) -> None:
        """Raise if this place is an input, holds one or lies in one."""
        for source in (Location.of(path, None) for path in self.inputs):
            ours, theirs = (os.path.realpath(end.url) for end in (self.location, source))
            if Path(ours).is_relative_to(theirs) or Path(theirs).is_relative_to(ours):
                raise FileExistsError(
                    f"The output {self} overlaps {source}, which this job also uses; choose another place."
                )

    def _check_local(self, path: Path) -> None:
        self.check_inputs()
        if not path.parent.is_dir():
            raise FileNotFoundError(f"Cannot write {self}: there is no folder {path.parent}.")
        if atomic.current(path) != path:
            atomic.current(path).rename(path)
        if not os.path.lexists(path):
            return
        if not self.overwrite:
            raise ExistsError(f"{self} already exists; pass ", Parameter("overwrite", True), " to replace it.")
        if foreign := ownership.find_foreign(path):
            raise FileExistsError(
                f"{self} is not replaced, because {foreign} is not as dkmeans wrote it; "
                "remove it yourself or choose another place."
            )

    def _check_remote(self) -> None:
        self.check_inputs()
        filesystem, root = self.location.resolve()
        filesystem.invalidate_cache()
        with self._naming_errors():
            exists = filesystem.exists(root)
        if exists:
            raise FileExistsError(
                f"{self} already exists, and an object store cannot replace it in one step; "
                "remove it yourself or choose another place."
            )

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except FileExistsError:
            raise
        except OSError as error:
            named = type(error)(f"Could not write {self}: {error.strerror or error}")
            named.errno = error.errno
            raise named from error


def remove_tree(folder: Location) -> None:
    """Remove what can be removed. This tidies up after errors, and the first error is the one to report."""
    filesystem, root = folder.resolve()
    if folder.local:
        shutil.rmtree(root, ignore_errors=True)
        return
    with suppress(Exception):
        filesystem.invalidate_cache()
        filesystem.rm(filesystem.find(root))
