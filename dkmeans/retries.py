"""Dask gives up on a task once a few workers have died holding it, even if they died of something else."""

import time
from collections.abc import Callable

# More outlast a longer wave of deaths, and let a task that does kill its workers kill more of them.
_ATTEMPTS = 3
# Time for Dask to forget the failed tasks, whose error a graph with the same keys would only be told again.
_PAUSE_SECONDS = 1


def despite_deaths[T](compute: Callable[[], T]) -> T:
    """`compute()`, begun anew when Dask gives up."""
    from distributed import KilledWorker  # Slow to import, and not every job needs it.

    for _ in range(_ATTEMPTS):
        try:
            return compute()
        except KilledWorker as error:
            address = error.last_worker.address
        time.sleep(_PAUSE_SECONDS)
    raise RuntimeError(
        f"Workers keep dying at the same step of the job, the last one at {address}. Their logs say why; "
        "if memory ran out, lower memory_limit or store the data in smaller chunks."
    )
