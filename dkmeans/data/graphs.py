"""Dask collections in, and Dask arrays out, through the collection protocol alone."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

import dask.base
import dask.threaded
import numpy as np
from dask.core import flatten
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.typing import Key

if TYPE_CHECKING:
    from dask.array import Array


def fresh(label: str) -> str:
    """A name that no earlier graph has used, so that a cluster never serves a stale result."""
    return f"{label.strip('_').replace('_', '-')}-{uuid.uuid4().hex}"


def graph_of(collections: Iterable) -> dict:
    """The optimised tasks of Dask collections."""
    tasks: dict = {}
    for collection in collections:
        graph = collection.__dask_graph__()
        # A delayed partition stands for all that share its graph. Optimising would rename annotated keys.
        if isinstance(collection, Delayed) or annotations_of([collection]):
            tasks.update(graph)
            continue
        tasks.update(collection.__dask_optimize__(graph, list(flatten(collection.__dask_keys__()))))
        # Optimising drops the futures of a persisted collection, which are all that keeps its data alive.
        tasks.update({key: value for key, value in graph.items() if isinstance(value, TaskRef)})
    return tasks


def annotations_of(collections: Iterable) -> dict[str, dict[Key, object]]:
    """What `dask.annotate` has said of the tasks of `collections`, as {"retries": {key: 3}}."""
    found: dict[str, dict[Key, object]] = {}
    for collection in collections:
        for layer in getattr(collection.__dask_graph__(), "layers", {}).values():
            for name, value in (layer.annotations or {}).items():
                found.setdefault(name, {}).update({key: value(key) if callable(value) else value for key in layer})
    return found


def compute_each(function: Callable, graph: dict, keys: Sequence[Key]) -> list:
    """`function` of each of these results of `graph`, computed on the current scheduler."""
    name = fresh("look")
    tasks = {(name, number): Task((name, number), function, TaskRef(key)) for number, key in enumerate(keys)}
    return list((dask.base.get_scheduler() or dask.threaded.get)(graph | tasks, list(tasks)))


def array_of(
    name: str,
    tasks: Sequence[Task],
    chunks: Sequence[Sequence[int]],
    dtype: np.dtype,
    graph: dict,
    collections: Sequence,
) -> "Array":
    """The Dask array whose chunks, in C order, are made by `tasks`. Those depend on `graph` and `collections`."""
    import dask.array  # Slow to import, and eager input never needs it.

    blank = dask.array.empty(tuple(map(sum, chunks)), dtype=dtype, chunks=tuple(chunks), name=name)
    keys = flatten(blank.__dask_keys__())
    layer = graph | {key: Task(key, task.func, *task.args) for key, task in zip(keys, tasks, strict=True)}
    rebuild, arguments = blank.__dask_postpersist__()
    if annotations_of(collections):
        return rebuild(HighLevelGraph.from_collections(blank.name, layer, collections), *arguments)
    return rebuild(graph_of(collections) | layer, *arguments)
