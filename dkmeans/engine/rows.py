"""The one primitive: map a step over the blocks, and add up its records or lay out its results."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from dkmeans.engine.state import BlockState, Transform
from dkmeans.kernels.dense.exact import NotFiniteError

# A module-level function of a block and the value that all blocks share.
Step = Callable[[BlockState, Any], Any]


class Additive:
    """Base of the records that add up field by field."""

    def __add__(self, other: Self) -> Self:
        names = (field.name for field in dataclasses.fields(self))  # type: ignore[arg-type]
        return type(self)(*(getattr(self, name) + getattr(other, name) for name in names))


@dataclasses.dataclass(frozen=True)
class Output:
    """What a mapped step gives for each row, and what stands in for a missing row."""

    dtype: Any
    fill: float
    trailing: tuple[int, ...] = ()


class Rows(abc.ABC):
    """All the rows of an input, wherever they are. Use it in a `with`: it holds blocks until that ends."""

    def __init__(self, size: int, n_blocks: int, n_features: int, itemsize: int, transform: Transform) -> None:
        self.size, self.n_features, self.itemsize = size, n_features, itemsize  # `size` counts missing rows too
        self.n_blocks, self.transform = n_blocks, transform
        self.passes = 0
        self.on_pass: Callable[[], Any] = lambda: None
        # A step that the next pass also takes, to save it a read of its own, and who gets its sum.
        self.rider: tuple[Step, Callable[[Any], None]] | None = None

    def __enter__(self) -> Self:
        return self

    @abc.abstractmethod
    def __exit__(self, *_error: object) -> None: ...

    def map_reduce(self, step: Step, shared: Any = None) -> Any:
        """One pass: the sum of `step(block, shared)` over the blocks. Dicts of records add up by key."""
        if self.rider:
            (rider, receive), self.rider = self.rider, None
            steps = {"own": (step, shared), "rider": (rider, None)}
            both = self._map_reduce(Work(_several, steps, self.transform))
            total = both["own"]
            receive(both["rider"])
        else:
            total = self._map_reduce(Work(step, shared, self.transform))
        self.passes += 1
        self.on_pass()
        return total

    @abc.abstractmethod
    def _map_reduce(self, work: "Work") -> Any: ...

    @abc.abstractmethod
    def map(self, step: Step, shared: Any, output: Output) -> Any:
        """`step`'s result for each row, in the input's shape; lazy if the input is."""

    @abc.abstractmethod
    def parallel(self, function: Callable[[Any, Any], Any], shared: Any, items: Sequence[Any]) -> list[Any]:
        """`function(shared, item)` for each item, as independent tasks where the rows are."""


@dataclasses.dataclass(frozen=True)
class Work:
    """All that travels to a block in one pass."""

    step: Step
    shared: Any
    transform: Transform


def apply(work: Work, loaded: BlockState) -> Any:
    try:
        return work.step(loaded.through(work.transform), work.shared)
    except NotFiniteError as error:
        raise ValueError(_describe(loaded, error.row)) from None


def lay_out(work: Work, loaded: BlockState, output: Output) -> np.ndarray:
    results = apply(work, loaded).astype(output.dtype, copy=False)
    return loaded.block.scatter(results, output.fill)


def add_up(*records: Any) -> Any:
    if isinstance(records[0], dict):
        return {key: add_up(*(record[key] for record in records)) for key in records[0]}
    return functools.reduce(lambda a, b: a + b, records)


def _several(block: BlockState, steps: dict[str, tuple[Step, Any]]) -> dict[str, Any]:
    return {name: step(block, shared) for name, (step, shared) in steps.items()}


def _describe(loaded: BlockState, row: int) -> str:
    values, place = loaded.block.values[row], loaded.block.locate(row)
    if np.isnan(values).any():
        return f"Input contains NaN at {place}. To leave such rows out, pass open_data(..., nodata=np.nan)."
    if np.isinf(values).any():
        return f"Input contains infinity at {place}. If it marks missing rows, pass it to open_data as nodata=."
    return (
        f"Input contains a value too large to square at {place}: {np.abs(values).max():g}. "
        "If it marks missing rows, pass it to open_data as nodata=."
    )
