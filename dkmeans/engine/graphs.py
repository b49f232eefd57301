"""The Dask graphs of a pass and of a lazy result."""

import copy
import functools
import itertools
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from dask.task_spec import DataNode, GraphNode, List, Task

from dkmeans.data import Block, Partition
from dkmeans.data.graphs import fresh
from dkmeans.engine.blocks import Blocks, Graph
from dkmeans.engine.shard import Output, Work, add_up_copying, lay_out, run_block, run_shard, split
from dkmeans.engine.state import BlockState


def by_key(nodes: Sequence[GraphNode]) -> Graph:
    return {node.key: node for node in nodes}


def shared_node(value: object) -> DataNode:
    """A value that tasks refer to. It reaches each worker once, and unlike a scattered one it outlives them."""
    return DataNode(fresh("shared"), value)


def streamed_tasks(name: str, work: object, blocks: Blocks, numbers: Sequence[int], n_shards: int) -> list[Task]:
    """Tasks that read these blocks and run `work` on them.

    Dask holds all that a task depends on before it starts, so blocks that come from a graph get a task each.
    """
    name = fresh(name)
    if blocks.graph:
        return [Task((name, number), run_shard, work, List(blocks.load(number))) for number in numbers]
    shards = (DataNode(None, [blocks.load(number) for number in shard]) for shard in split(numbers, n_shards))
    return [Task((name, n), read_and_run, work, shard) for n, shard in enumerate(shards)]


def read_and_run[R](work: Work[R], loads: Sequence[Task], kept: Sequence[object] = ()) -> R:
    """Run `work` on the blocks that are in memory, and on others that are read one at a time."""
    return run_shard(work, itertools.chain(kept, (load() for load in loads)))


def sum_tree(tasks: Sequence[Task], fan_in: int) -> tuple[Graph, list[Hashable]]:
    """A graph that adds the records of `tasks` until at most `fan_in` are left, and the keys of those."""
    graph = by_key(tasks)
    while len(tasks) > fan_in:
        name, groups = fresh("add"), split(tasks, -(-len(tasks) // fan_in))
        tasks = [Task((name, n), add_up_copying, *(task.ref() for task in group)) for n, group in enumerate(groups)]
        graph |= by_key(tasks)
    return graph, [task.key for task in tasks]


def fan_out(function: Callable[..., object], shared: object, items: Sequence[object]) -> tuple[Graph, list[Hashable]]:
    """A task of `function(shared, item)` for each item."""
    node, name = shared_node(shared), fresh(function.__name__)
    tasks = [Task((name, n), function, node.ref(), DataNode(None, item)) for n, item in enumerate(items)]
    return by_key([node, *tasks]), [task.key for task in tasks]


def block_tasks[R](partition: Partition, work: Work[R]) -> tuple[Graph, list[Hashable]]:
    """A task of `work` for each block, which reads it afresh."""
    node, name, blocks = shared_node(copy.deepcopy(work)), fresh(work.name), Blocks(partition.regions, partition.tasks)
    tasks = [Task((name, number), run_block, node.ref(), blocks.load(number)) for number in range(len(blocks))]
    return partition.graph | by_key([node, *tasks]), [task.key for task in tasks]


def lazy_outputs(
    partition: Partition, work: Work[Mapping[str, np.ndarray]], outputs: Mapping[str, Output]
) -> dict[str, Any]:
    """A Dask collection for each output. They outlive the job, so they read the blocks afresh and own their centers."""
    function = functools.partial(_outputs_of, copy.deepcopy(work), outputs)
    forms = {name: (output.dtype, output.trailing) for name, output in outputs.items()}
    return partition.lazy_map(fresh(work.name), function, forms)


def _outputs_of(
    work: Work[Mapping[str, np.ndarray]], outputs: Mapping[str, Output], block: Block
) -> dict[str, np.ndarray]:
    return lay_out(work, BlockState(block), outputs)
