"""The progress bar."""

import contextlib
import sys
import threading
from collections.abc import Iterator

from tqdm import tqdm

from dkmeans.engine import Rows

# A job that is over sooner than this shows nothing.
_DELAY_SECONDS = 1.0


class Bar(tqdm):
    """A bar with a thread lock. tqdm's default is a multiprocessing lock, which starts an extra process."""


Bar.set_lock(threading.RLock())


@contextlib.contextmanager
def progress(rows: Rows, verbose: bool | str) -> Iterator[None]:
    """Count the passes over `rows` on stderr. How many a fit will take is not known until it ends."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (watched if verbose == "auto" else verbose):
        yield
        return
    delay = _DELAY_SECONDS if verbose == "auto" else 0
    with Bar(desc="dkmeans", unit=" passes", delay=delay, leave=verbose != "auto") as bar:
        rows.progress.tick = bar.update
        yield
