"""The blocks of an input as tasks, and lazy results that are made from them."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from dask.task_spec import DataNode, Task
from numpy.typing import DTypeLike

from dkmeans.data import graphs
from dkmeans.data.block import Block, Region
from dkmeans.data.boxes import Edges
from dkmeans.data.decoder import Decoder
from dkmeans.data.schema import Names
from dkmeans.errors import Parameter, ParameterError

if TYPE_CHECKING:
    import dask.dataframe as dd
    import pandas as pd

    from dkmeans.data.cells import Column

BlockFunction = Callable[[Block], Mapping[str, np.ndarray]]


@dataclass(frozen=True, repr=False)
class Partition:
    """A rectilinear grid of regions, with a task that reads the block of each."""

    grid: Sequence[Edges]
    regions: list[Region]  # in C order over the grid
    tasks: list[Task]
    read_bytes: int = 0  # what reading a block holds beside its rows: a decoded chunk, unused features, buffers
    collections: tuple[object, ...] = ()  # those of Dask that the tasks depend on
    frame: "tuple[dd.DataFrame, Callable[..., Block]] | None" = None  # the input, and what makes a block of a part

    @cached_property
    def graph(self) -> dict:
        """What the tasks depend on. It is empty where they read by themselves."""
        return graphs.graph_of(self.collections)

    @cached_property
    def annotations(self) -> dict[str, dict]:
        """Those of the keys of `graph`, as {"retries": {key: 3}}."""
        return graphs.annotations_of(self.collections)

    def lazy_map(
        self, step: str, function: BlockFunction, outputs: Mapping[str, tuple[DTypeLike, tuple[int, ...]]]
    ) -> dict:
        """A Dask collection for each of `outputs`, which gives their dtypes and trailing dimensions.

        `function` gives each output of a block, in the shape of its region and those dimensions. The tasks are named
        after `step`, which no other graph may use.
        """
        if self.frame and not any(trailing for _, trailing in outputs.values()):
            return _as_series(*self.frame, function, {name: dtype for name, (dtype, _) in outputs.items()})
        shared = DataNode(graphs.fresh("function"), function)
        steps = [Task((step, number), operator.call, shared.ref(), read) for number, read in enumerate(self.tasks)]
        graph: dict = {shared.key: shared}
        if len(outputs) > 1:  # Computed together, they share the work.
            graph |= {task.key: task for task in steps}
        chunks, arrays = [tuple(np.diff(edges).tolist()) for edges in self.grid], {}
        for name, (dtype, trailing) in outputs.items():
            tasks = [Task(None, operator.getitem, each.ref() if each.key in graph else each, name) for each in steps]
            own = chunks + [(length,) for length in trailing]
            arrays[name] = graphs.array_of(f"{step}-{name}", tasks, own, np.dtype(dtype), graph, self.collections)
        return arrays


def _as_series(frame: "dd.DataFrame", read: Callable[..., Block], function: BlockFunction, dtypes: dict) -> dict:
    """Only results that the dataframe's own graph makes stay with their rows, whose order a shuffle leaves open."""
    results = frame.map_partitions(partial(_map_partition, read, function), meta=dtypes, enforce_metadata=False)
    return {name: results[name] for name in dtypes}


def _map_partition(read: Callable[..., Block], function: BlockFunction, part: "pd.DataFrame") -> "pd.DataFrame":
    import pandas as pd

    shape = (len(part),)
    block = replace(read(Region((0,), shape, shape), part), parts=(("a partition", 0, shape),))
    return pd.DataFrame(dict(function(block)), part.index)


def make_block(
    decoder: Decoder,
    keep: Names,
    region: Region,
    box: object,
    weights: "np.ndarray | float | Column | None" = None,
    labels: "np.ndarray | Column | None" = None,
) -> Block:
    """The block of `region`, from its box of each source. Weights and labels may be columns of that box."""
    rows, present = decoder.rows(box)
    if weights is None and labels is None and not keep:
        return Block(rows, region, present)

    def by_row(cells: object) -> np.ndarray:
        if hasattr(cells, "of"):
            cells = cells.of(box)
        cells = np.asanyarray(cells)
        flat = cells.reshape(-1) if cells.size == region.size else np.broadcast_to(cells, region.shape, True).ravel()
        return flat if present is None else flat[present]

    block = Block(rows, region, present)
    if keep:
        from dkmeans.data.cells import as_arrow
        from dkmeans.data.kept import without_views

        block = replace(block, columns=without_views(as_arrow(box, keep)))
    if labels is not None:
        block = replace(block, labels=unmasked(by_row(labels)))
    if weights is not None:
        block = replace(block, weights=np.ma.filled(by_row(weights).astype(np.float64, copy=False), np.nan))
        _check_weights(block)
    return block


def unmasked(labels: np.ndarray) -> np.ndarray:
    if np.ma.is_masked(labels):
        raise ValueError("The labels have missing values. To leave a row out, predict -1 for it.")
    return np.asarray(labels)


def _check_weights(block: Block) -> None:
    weights = block.weights
    if weights is not None and len(weights) and not (weights.min() >= 0 and weights.max() < np.inf):
        row = int(np.argmin(np.isfinite(weights) & (weights >= 0)))
        value = "missing (nan)" if np.isnan(weights[row]) else weights[row]
        problem = f" must be finite and not negative, but is {value} at {block.locate(row)}."
        raise ParameterError(Parameter("sample_weight"), problem)
