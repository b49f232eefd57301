"""From an input to rows: cut it into blocks, plan the memory, and choose where the passes run."""

import functools
import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import dask.base
import dask.local
import dask.threaded

from dkmeans.data import Data
from dkmeans.engine import plan
from dkmeans.engine.blocks import Blocks
from dkmeans.engine.local import Get, LocalBackend
from dkmeans.engine.machine import Machine, local_threads, survey
from dkmeans.engine.rows import Backend, Progress, Rows
from dkmeans.engine.transform import Transform

if TYPE_CHECKING:
    from dkmeans.engine.scheduler import Scheduler

# An input this small is fetched once and run here: a scheduler's round would take longer than its pass.
_INLINE_BYTES = 8 << 20
# For one this small, asking the system about its memory would take longer than the work.
_TINY_BYTES = 256 << 10


def open_rows(
    data: Data,
    k: int,
    *,
    transform: Transform,
    weights: object = None,
    labels: object = None,
    keep: Sequence[str] = (),
    memory_limit: int | str = "auto",
    passes: bool = True,
    output_bytes: int = 0,
) -> Rows:
    """The rows of `data`, planned for `k` centers in all. Nothing is read yet, and a job too large is refused.

    With `passes`, blocks are kept from one pass to the next. `output_bytes` is what `Rows.map` makes for each row.
    The columns `keep` of a table come with its blocks.
    """
    entries = data.entries(may_compute=passes)
    # A sparse row has a feature beside each value, two copies of where it starts, and its length.
    row_bytes = (
        math.ceil(entries.densest * (data.dtype.itemsize + 4)) + 20
        if entries
        else data.n_features * data.dtype.itemsize
    )
    row_bytes += 8 * (weights is not None) + 8 * (labels is not None)
    row_bytes += 8 * transform.directions
    views = data.views and not transform.directions  # Leaving out rows of zeros takes a copy.
    kept_bytes = (0 if views else row_bytes) if passes else None
    n_rows = math.prod(data.shape)  # There may be none to predict.
    job = plan.Job(max(n_rows, 1), data.n_features, k, row_bytes, output_bytes, views, kept_bytes)
    nbytes = job.n_rows * (row_bytes + output_bytes)

    get = current_scheduler() if data.lazy else dask.threaded.get
    scheduler = cluster_of(get)
    workers = scheduler.workers() if scheduler else {}
    tiny = nbytes + job.center_bytes < _TINY_BYTES and memory_limit == "auto"
    machine = Machine(1 << 30, local_threads()) if tiny else survey(memory_limit, workers)
    if get is dask.local.get_sync:
        machine = replace(machine, threads=1)

    max_rows = plan.block_rows(job, machine, copied=not (data.lazy or data.views))
    partition = data.partition(max_rows, weights=weights, labels=labels, keep=keep)
    blocks = Blocks(partition.regions, partition.tasks, partition.graph, partition.annotations)
    sizes = [max(each.size, 1) for each in partition.regions]
    planned = plan.make_plan(sizes, job, machine)

    backend: Backend
    if not data.lazy:  # Its weights may be lazy all the same.
        backend = LocalBackend(blocks, planned, (job, machine), current_scheduler() if blocks.graph else None)
    elif get in (dask.threaded.get, dask.local.get_sync):
        threaded = functools.partial(get, num_workers=planned.threads) if get is dask.threaded.get else get
        backend = LocalBackend(blocks, planned, (job, machine), threaded if blocks.graph else None, partition)
    elif nbytes <= _INLINE_BYTES and planned.kept * machine.processes >= len(blocks):
        here = plan.Plan(min(local_threads(), job.worthwhile_tasks), len(blocks), math.inf)
        backend = LocalBackend(blocks, here, None, scheduler.run if scheduler else get, partition)
    elif scheduler:
        from dkmeans.engine.distributed import ClusterBackend

        backend = ClusterBackend(partition, blocks, job, memory_limit, scheduler)
    else:  # Some other scheduler, whose tasks may run in other processes: nothing can be kept.
        backend = LocalBackend(
            blocks, replace(planned, kept=0), (replace(job, kept_bytes=None), machine), get, partition
        )
    rows = Rows(backend, transform, n_rows, data.n_features, data.dtype.itemsize, len(blocks), planned.spare_bytes)
    rows = replace(rows, partition=partition)
    return replace(rows, n_entries=entries.total, progress=Progress(entries.passes)) if entries else rows


def current_scheduler() -> Get:
    return dask.base.get_scheduler() or dask.threaded.get


def cluster_of(get: Get) -> "Scheduler | None":
    """The cluster behind a scheduler. `distributed` is slow to import, and without it there is none."""
    client = getattr(get, "__self__", None)
    if "distributed" not in sys.modules or not isinstance(client, sys.modules["distributed"].Client):
        return None
    from dkmeans.engine.scheduler import Scheduler

    return Scheduler(client)
