"""Where a job runs: on threads, on local worker processes or on a running scheduler."""

import asyncio
import logging
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Worker

from dkmeans.version import __version__

# Long enough for a distant scheduler, short enough that a mistyped address is reported at once.
CONNECT_SECONDS = 5
# Long enough for workers that were started together with their scheduler.
FIRST_WORKER_SECONDS = 10
# How long the workers of an abandoned job get to leave before they are killed.
GRACE_SECONDS = 0.3


@contextmanager
def running_on(*, workers: int | None = None, scheduler: str | None = None) -> Iterator[None]:
    """Send Dask's work to `workers` new processes, to the scheduler at an address, or else to threads."""
    if workers is not None and scheduler is not None:
        raise ValueError("Give a number of workers or a scheduler's address, not both.")
    if scheduler is not None:
        with connect(scheduler):
            yield
    elif workers is not None:
        with local_cluster(workers) as cluster, Client(cluster):
            try:
                yield
            except BaseException:
                cluster.sync(_end_workers, cluster)
                raise
    else:
        with dask.config.set(scheduler="threads"):
            yield


def local_cluster(workers: int) -> LocalCluster:
    """Start worker processes that share this machine's cores and listen on loopback only."""
    if workers < 1:
        raise ValueError(f"The number of workers must be at least 1; got {workers}.")
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=max(1, CPU_COUNT // workers),
        host="127.0.0.1",
        dashboard_address=None,
        # Even without a dashboard the scheduler serves HTTP, by default on every interface.
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.CRITICAL,  # A task's error is raised in the caller; once is enough.
        preload=[*dask.config.get("distributed.worker.preload"), __name__],
    )


def dask_setup(worker: Worker) -> None:
    """Run by each local worker. Ctrl-C reaches the whole process group, but is for the caller to act on."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


async def _end_workers(cluster: LocalCluster) -> None:
    """A running task cannot be cancelled, and an orderly close would wait seconds for it."""
    await asyncio.gather(*(nanny.close(timeout=GRACE_SECONDS) for nanny in cluster.workers.values()))


def connect(address: str) -> Client:
    """Connect to a scheduler that has workers. A tls:// address uses Dask's own TLS configuration."""
    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise ConnectionError(f"Cannot connect to a Dask scheduler at {address}: {error.__cause__ or error}") from error
    deadline = time.monotonic() + FIRST_WORKER_SECONDS
    while not client.nthreads():
        if time.monotonic() > deadline:
            client.close()
            raise ConnectionError(f"The scheduler at {address} has no workers; start some with: dask worker {address}")
        time.sleep(0.1)
    return client


def check_workers(client: Client, workers: list[str] | None = None) -> None:
    """Raise unless every worker, or each of `workers`, has this version of dkmeans."""

    # Nested, so that it is pickled by value and also runs where dkmeans is missing.
    def installed_version() -> str | None:
        try:
            import dkmeans
        except ImportError:
            return None
        return getattr(dkmeans, "__version__", None)

    # A worker that dies meanwhile is no reason to stop: the job survives that.
    for address, version in client.run(installed_version, workers=workers, on_error="ignore").items():
        if version != __version__:
            found = "no dkmeans" if version is None else f"dkmeans {version}"
            raise RuntimeError(f"The worker at {address} has {found}; install dkmeans {__version__} on every worker.")
