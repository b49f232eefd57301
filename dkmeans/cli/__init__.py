"""The `dkmeans` command. Each subcommand is a module with a `run`, imported only once it is chosen."""

import gc
import glob
import logging
import os
import signal
import sys
import tempfile
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType

from dkmeans.cli.arguments import as_option, parse
from dkmeans.cli.terminal import Terminal
from dkmeans.errors import ParameterError

_INTERRUPTED = 130
# Errors of these kinds explain themselves; any other is shown with the name of its type.
_EXPLAINED = (ImportError, OSError, RuntimeError, TypeError, ValueError)


def program() -> int:
    """`main`, in a process that a scheduler's SIGTERM ends as tidily as Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return main(load=_import_for_good)


def main(argv: Sequence[str] | None = None, load: Callable[[str], ModuleType] = import_module) -> int:
    """Run one command and return its exit status."""
    args = parse(sys.argv[1:] if argv is None else argv)
    terminal = Terminal(args.json, args.storage_options)
    try:
        _check_present(args)
        with _plain_messages(terminal), _scratch_folder():
            terminal.report(load(f"dkmeans.cli.{args.command}").run(args))
    except KeyboardInterrupt:
        terminal.say("dkmeans: interrupted")
        # All is cleaned up by now, and a normal exit would wait for the tasks still on threads.
        os._exit(_INTERRUPTED)
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        kind = "" if isinstance(error, _EXPLAINED) else f"{type(error).__name__}: "
        message = error.worded(as_option) if isinstance(error, ParameterError) else str(error)
        terminal.say(f"dkmeans: error: {kind}{message}")
        return 1
    return 0


def _import_for_good(name: str) -> ModuleType:
    """The imports make lasting objects, and searching those for garbage would take much of a short command."""
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def _check_present(args: Namespace) -> None:
    """Name a missing local file at once, before the seconds that the imports take."""
    for text in [*args.input, *([args.model] if args.command == "predict" else [])]:
        path = Path(os.path.abspath(os.path.expanduser(text)))
        # The readers judge URLs, patterns, paths within a file, and an output that is between two renames.
        if "://" in text or glob.has_magic(text) or any(map(os.path.isfile, path.parents)):
            continue
        if not (os.path.lexists(path) or path.with_name(f".{path.name}.dkmeans-previous").exists()):
            raise FileNotFoundError(f"There is no file or folder {path}.")


@contextmanager
def _scratch_folder() -> Iterator[None]:
    """Keep temporary files in one folder, which goes even when the job is interrupted."""
    import dask  # Too slow for `--help`.

    parent = dask.config.get("temporary-directory", None) or tempfile.gettempdir()
    os.makedirs(parent, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="dkmeans-", dir=parent, ignore_cleanup_errors=True) as folder,
        dask.config.set(temporary_directory=folder),
    ):
        yield


@contextmanager
def _plain_messages(terminal: Terminal) -> Iterator[None]:
    """Show each warning as one line, and drop other libraries' logs, which retell errors at length."""
    logging.disable(logging.NOTSET if sys.flags.dev_mode else logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: terminal.say(f"dkmeans: warning: {message}")
            yield
    finally:
        logging.disable(logging.NOTSET)
