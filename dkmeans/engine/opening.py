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

from dkmeans.data import Data, Partition
from dkmeans.engine import plan
from dkmeans.engine.blocks import Blocks
from dkmeans.engine.local import Get, LocalBackend
from dkmeans.engine.machine import Machine, inspect_machine, local_threads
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
    data = transform.readable(data)
    entries, n_rows = data.entries(may_compute=passes), math.prod(data.shape)
    # A sparse row has a feature beside each value, two copies of where it starts, and its length.
    itemsize = data.dtype.itemsize
    row_bytes = math.ceil(entries.densest * (itemsize + 4)) + 20 if entries else data.n_features * itemsize
    row_bytes += 8 * ((weights is not None) + (labels is not None) + transform.directions)
    views = data.views and not transform.directions  # Leaving out rows of zeros takes a copy.
    kept_bytes = (0 if views else row_bytes) if passes else None
    job = plan.Job(max(n_rows, 1), data.n_features, k, row_bytes, output_bytes, views, kept_bytes, transform.has_gaps)

    get = current_scheduler() if data.lazy else dask.threaded.get
    scheduler = cluster_of(get)
    workers = scheduler.workers() if scheduler else {}
    tiny = job.nbytes + job.center_bytes < _TINY_BYTES and memory_limit == "auto"
    machine = Machine(1 << 30, local_threads()) if tiny else inspect_machine(memory_limit, workers)
    if get is dask.local.get_sync:
        machine = replace(machine, threads=1)

    cut = functools.partial(data.partition, weights=weights, labels=labels, keep=keep)
    partition = cut(plan.block_rows(job, machine, copied=not (data.lazy or data.views)))
    if max(region.size for region in partition.regions) > (most := plan.most_output_rows(job, machine)):
        partition = cut(most, whole_chunks=False)
    job = replace(job, read_bytes=partition.read_bytes)
    blocks = Blocks(partition.regions, partition.tasks, partition.graph, partition.annotations)
    planned = plan.make_plan(blocks.sizes, job, machine)

    if data.lazy:
        backend = _lazy_backend(partition, blocks, planned, (job, machine), memory_limit, scheduler)
    else:  # Its weights may be lazy all the same.
        backend = LocalBackend(blocks, planned, (job, machine), current_scheduler() if blocks.graph else None)
    return Rows(
        backend,
        transform,
        size=n_rows,
        n_features=data.n_features,
        itemsize=itemsize,
        n_blocks=len(blocks),
        spare_bytes=planned.spare_bytes,
        n_entries=entries.total if entries else None,
        progress=Progress(entries.passes if entries else 0),
        partition=partition,
    )


def _lazy_backend(
    partition: Partition,
    blocks: Blocks,
    planned: plan.Plan,
    sizing: tuple[plan.Job, Machine],
    memory_limit: int | str,
    scheduler: "Scheduler | None",
) -> Backend:
    get, (job, machine) = current_scheduler(), sizing
    if get in (dask.threaded.get, dask.local.get_sync):
        threaded = functools.partial(get, num_workers=planned.threads) if get is dask.threaded.get else get
        return LocalBackend(blocks, planned, sizing, threaded if blocks.graph else None, partition)
    if job.nbytes <= _INLINE_BYTES and planned.kept * machine.processes >= len(blocks):
        here = plan.Plan(min(local_threads(), job.worthwhile_tasks), len(blocks), math.inf)
        fetch = functools.partial(scheduler.run, annotations=blocks.annotations) if scheduler else get
        return LocalBackend(blocks, here, None, fetch, partition)
    if scheduler:
        from dkmeans.engine.distributed import ClusterBackend

        return ClusterBackend(partition, blocks, job, memory_limit, scheduler)
    # Some other scheduler, whose tasks may run in other processes: nothing can be kept.
    return LocalBackend(blocks, replace(planned, kept=0), (replace(job, kept_bytes=None), machine), get, partition)


def current_scheduler() -> Get:
    return dask.base.get_scheduler() or dask.threaded.get


def cluster_of(get: Get) -> "Scheduler | None":
    """The cluster behind a scheduler. `distributed` is slow to import, and without it there is none."""
    client = getattr(get, "__self__", None)
    if "distributed" not in sys.modules or not isinstance(client, sys.modules["distributed"].Client):
        return None
    from dkmeans.engine.scheduler import Scheduler

    return Scheduler(client)
