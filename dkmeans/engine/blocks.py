"""The blocks of an input before any is read: a task for each, and the graph that those depend on."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from dask.task_spec import GraphNode, Task

from dkmeans.data import Region
from dkmeans.engine.shard import Work, run_block
from dkmeans.engine.state import BlockState

Graph = dict[Hashable, object]
Annotations = Mapping[str, Mapping[Hashable, object]]  # such as "retries", for each key that has it


@dataclass(frozen=True)
class Blocks:
    regions: Sequence[Region]
    reads: Sequence[GraphNode]  # each gives a `Block`
    graph: Graph = field(default_factory=dict)  # empty where each task reads by itself, as from a store
    annotations: Annotations = field(default_factory=dict)
    derive: Work[object] | None = None  # makes what is held in the place of each block

    def __len__(self) -> int:
        return len(self.regions)

    @property
    def sizes(self) -> list[int]:
        """The rows to plan for in each block. An input to predict may have none."""
        return [max(region.size, 1) for region in self.regions]

    def load(self, number: int, max_runs: float = 0, key: Hashable = None) -> Task:
        """The task that gives a block's state, or what is derived from it."""
        if self.derive is None:
            return Task(key, BlockState, self.reads[number], max_runs)
        return Task(key, run_block, self.derive, Task(None, BlockState, self.reads[number]))
