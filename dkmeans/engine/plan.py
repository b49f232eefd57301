"""The memory plan: how large a block is, how many are worked on at once, and how many are kept.

A process spends its limit on blocks. Beside that it holds a few copies of the centers: the old and the new ones,
their totals, a screen, and the accumulators of two threads. Further accumulators count against the limit.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from dask.utils import format_bytes

from dkmeans.engine.machine import Machine
from dkmeans.kernels.protocol import ASSIGNMENT_BYTES_A_ROW

# Float64 copies of the centers beside the limit: in the calling process, and on a worker.
CENTER_COPIES, _WORKER_COPIES = 6, 5
_FREE_ACCUMULATORS = 2
# Python and the imports of a worker.
_IMPORT_BYTES = 220 << 20
# Of a worker's memory, what a job may fill. Dask begins to spill at the first, and pauses the worker at the second.
_SPILL_SHARE, _PAUSE_SHARE = 0.7, 0.8
# Large blocks make for few reads. Streamed ones are smaller, so that the allocator reuses their memory.
_KEPT_BLOCK, _STREAMED_BLOCK, _SMALLEST_BLOCK = 192 << 20, 32 << 20, 4 << 20
# It also reuses a step's arrays of one number a row, up to this length.
_MOST_BLOCK_ROWS = 1 << 21
# Rows that are copied from the caller's memory for one use are still in the cache then.
_COPIED_BLOCK = 8 << 20
# What a step allocates for each row: labels, bounds, distances, random keys.
_SCRATCH_A_ROW = 32
# A block being read also exists compressed, and perhaps in another layout.
_COPIES_IN_FLIGHT = 2.5
# The allocator holds on to some of what blocks in flight have freed.
_USABLE_SHARE = 0.85
# Beside few centers, a limit below this keeps nothing in memory, but is not worth leaving threads idle for.
_LEAST_IN_FLIGHT = 128 << 20
# Below this many CPU cycles a block is not worth handing to another thread.
_CYCLES_A_TASK = 1.5e6
# Streamed shards: enough a thread to even out slow workers, and short enough that a retry loses little.
_SHARDS_A_THREAD, _BLOCKS_A_SHARD = 4, 8
# Records that wait to be added may take this share of the limit, or these bytes if that is more.
_RECORD_SHARE, _RECORD_BYTES = 0.1, 16 << 20
# Records that one task adds: more mean fewer tasks.
_MAX_FAN_IN = 16


@dataclass(frozen=True)
class Job:
    """The shape of the work."""

    n_rows: int
    n_features: int
    k: int  # centers over all the runs
    row_bytes: float  # of each row of a block
    output_bytes: int = 0  # made for each row of a block
    views: bool = False  # whether blocks lie in the caller's memory, and so cost none
    kept_bytes: float | None = None  # of each row that is kept between passes; None to keep nothing
    has_gaps: bool = False
    read_bytes: int = 0  # that reading a block holds beside it

    @property
    def center_bytes(self) -> int:
        """One copy of the centers, or of their totals, which are twice as large for rows with gaps."""
        return 8 * self.k * (self.n_features * (1 + self.has_gaps) + 4)

    @property
    def nbytes(self) -> float:
        return self.n_rows * (self.row_bytes + self.output_bytes)

    @property
    def worthwhile_tasks(self) -> int:
        """How many tasks a pass can fill, given that each also handles k x d sums."""
        cycles_a_row = 10 + self.n_features * (1 + self.k / 32) + self.output_bytes
        rows_a_task = min(4 * self.k, 1024)
        return max(1, min(int(self.n_rows * cycles_a_row / _CYCLES_A_TASK), self.n_rows // rows_a_task))

    def in_flight(self, rows: int) -> float:
        """The bytes that working on a block of so many rows takes."""
        own = rows * self.row_bytes
        reading = 0 if self.views else own + (_COPIES_IN_FLIGHT - 1) * max(own, self.read_bytes)
        return reading + rows * (self.output_bytes + _SCRATCH_A_ROW)


@dataclass(frozen=True)
class Plan:
    """What each process does."""

    threads: int  # that work at once
    kept: int  # blocks that stay in memory
    max_runs: float  # how many runs' labels a kept block may remember
    records: int = 1  # that each thread may have waiting to be added
    fan_in: int = _MAX_FAN_IN  # records that one task adds up
    spare_bytes: int = 0  # that each thread may spend on a record other than totals
    is_tight: bool = False  # whether memory leaves threads idle, or has no room for a record to wait

    def streamed_shards(self, n_blocks: int, processes: int) -> int:
        threads = self.threads * processes
        return min(max(threads * _SHARDS_A_THREAD, math.ceil(n_blocks / _BLOCKS_A_SHARD)), threads * self.records)


def effective_limit(job: Job, machine: Machine) -> float:
    """The limit, lowered to what a worker can hold without spilling."""
    if not machine.workers:
        return machine.limit
    room = machine.memory * _SPILL_SHARE - _IMPORT_BYTES - _WORKER_COPIES * job.center_bytes
    return max(0, min(machine.limit, room, machine.memory / 2))


def block_rows(job: Job, machine: Machine, *, copied: bool) -> int:
    """Rows a block: as many as memory allows, in a number of blocks that keeps every thread busy."""
    limit, keep = effective_limit(job, machine), job.kept_bytes is not None
    fits = keep and job.n_rows * (job.row_bytes + ASSIGNMENT_BYTES_A_ROW) < limit * machine.processes / 2
    usual = _KEPT_BLOCK if fits else _COPIED_BLOCK if copied and not keep else _STREAMED_BLOCK
    target = max(min(usual, limit / (3 * _COPIES_IN_FLIGHT * machine.threads)), _SMALLEST_BLOCK)
    needed = math.ceil(job.n_rows * (job.row_bytes + job.output_bytes + _SCRATCH_A_ROW) / target)
    needed = max(needed, math.ceil(job.n_rows / _MOST_BLOCK_ROWS))
    slots = min(machine.threads * machine.processes, job.worthwhile_tasks)
    return math.ceil(job.n_rows / (math.ceil(needed / slots) * slots))


def most_output_rows(job: Job, machine: Machine) -> int:
    """Past this many rows a block's results are so large that it is cut, even if a chunk is then decoded again."""
    share = max(effective_limit(job, machine) / (2 * _COPIES_IN_FLIGHT * machine.threads), _STREAMED_BLOCK)
    return max(int(share / job.output_bytes), 1) if job.output_bytes > job.row_bytes else job.n_rows


def make_plan(sizes: Sequence[int], job: Job, machine: Machine) -> Plan:
    """The plan for blocks of these numbers of rows, or an error if even one block at a time is too much.

    Every pass visits every block, so no eviction policy beats keeping the same ones throughout.
    """
    limit, rows, record = effective_limit(job, machine), max(sizes), job.center_bytes
    _check_fits(job, rows, machine)
    free = _FREE_ACCUMULATORS * record
    affordable = max(limit + free, _LEAST_IN_FLIGHT) / (job.in_flight(rows) + record)
    threads = max(1, min(machine.threads, len(sizes), int(affordable)))
    waiting = max(limit * _RECORD_SHARE, _RECORD_BYTES) / record
    records, fan_in = max(1, int(waiting / threads)), max(2, min(int(waiting), _MAX_FAN_IN))
    kept, max_runs = 0, 0.0
    if job.kept_bytes is not None:
        room = limit * _USABLE_SHARE - threads * job.in_flight(rows) - max(threads * record - free, 0)
        share = math.ceil(len(sizes) / machine.processes)
        kept = min(share, max(0, int(room / (rows * (job.kept_bytes + ASSIGNMENT_BYTES_A_ROW)))))
        max_runs = kept and (room / (kept * rows) - job.kept_bytes) // ASSIGNMENT_BYTES_A_ROW
    spare_bytes = int(limit * _RECORD_SHARE / threads) + record // 2
    is_tight = int(affordable) < machine.threads > 1 or records == 1
    return Plan(threads, kept, max_runs, records, fan_in, spare_bytes, is_tight)


def _check_fits(job: Job, rows: int, machine: Machine) -> None:
    centers, block = job.center_bytes, job.in_flight(rows)
    needs = [("this process", CENTER_COPIES * centers, 0 if machine.workers else block, machine.own_memory, 1.0)]
    if machine.workers:
        needs.append(("each worker", _WORKER_COPIES * centers, block, machine.memory, _PAUSE_SHARE))
    for who, for_centers, for_block, has, share in needs:
        if (needed := (_IMPORT_BYTES + for_centers + for_block) / share) > has:
            raise ValueError(
                f"This job needs {format_bytes(int(needed))} of memory in {who}, which has {format_bytes(int(has))}: "
                f"{format_bytes(int(for_centers))} go to {job.k:,} centers of {job.n_features:,} features, and "
                f"{format_bytes(int(for_block))} to one block of the input. Give it more memory, ask for fewer "
                "clusters, or store the data in smaller chunks."
            )
