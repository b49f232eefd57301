"""A shard is the blocks that one task walks through. This is what runs in that task."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from dkmeans.engine.state import BlockState
from dkmeans.engine.transform import Transform
from dkmeans.errors import Parameter, ParameterError
from dkmeans.kernels.dense.exact import NotFiniteError
from dkmeans.kernels.dense.kernel import LARGEST
from dkmeans.kernels.matrices import dense

# A step takes a block, or a shard of them, and a value S that all blocks share. It gives R: a record that adds up with
# others, or a result for each row. Steps are module-level functions, so that they can be sent to workers.
type Step[S, R] = Callable[[BlockState, S], R]
type ShardStep[S, R] = Callable[[Iterable[BlockState], S], R]


class Additive:
    """Base of the records that add up field by field."""

    def __add__(self, other: Self) -> Self:
        names = (field.name for field in dataclasses.fields(self))  # type: ignore[arg-type]
        return type(self)(*(getattr(self, name) + getattr(other, name) for name in names))


@dataclasses.dataclass(frozen=True)
class Output:
    """What a mapped step gives for each row, and what stands in for a missing row."""

    dtype: npt.DTypeLike
    fill: float
    trailing: tuple[int, ...] = ()


@dataclasses.dataclass(frozen=True)
class Work[R]:
    """All that travels to a shard in one pass. Without a transform, the step gets the blocks as they are held."""

    name: str
    step: Callable[[Iterable[Any], Any], R]
    shared: object
    transform: Transform | None

    @classmethod
    def of_blocks[S](cls, step: Step[S, R], shared: S, transform: Transform, name: str = "") -> Work[R]:
        return cls(name or step.__name__, functools.partial(_sum_over_blocks, step), shared, transform)


def run_shard[R](work: Work[R], blocks: Iterable[Any]) -> R:
    """Run a step on these blocks. If a kernel meets NaN or infinity, the error says where that lies in the input."""
    if (transform := work.transform) is None:
        return work.step(blocks, work.shared)
    current: list[BlockState] = []

    def transformed() -> Iterator[BlockState]:
        for block in blocks:
            current.append(block)
            yield block.through(transform)
            del block, current[0]  # A streamed block is freed before the next is read.

    try:
        return work.step(transformed(), work.shared)
    except NotFiniteError as error:
        if not current:
            raise
        raise _not_finite_error(current[0], error.row) from None


def run_block[R](work: Work[R], block: BlockState) -> R:
    return run_shard(work, [block])


def lay_out(
    work: Work[Mapping[str, np.ndarray]], block: BlockState, outputs: Mapping[str, Output]
) -> dict[str, np.ndarray]:
    """Each of a step's results in the shape of the block's region."""
    results = run_block(work, block)
    return {
        name: block.block.scatter(results[name].astype(output.dtype, copy=False), output.fill)
        for name, output in outputs.items()
    }


def _sum_over_blocks[S, R](step: Step[S, R], blocks: Iterable[BlockState], shared: S) -> R:
    return add_up(map(lambda block: step(block, shared), blocks))  # noqa: C417  (A loop would hold on to its block.)


def add_up[R](records: Iterable[R]) -> R:
    """The sum, which may overwrite the first record. Dicts of records add up by key."""
    return functools.reduce(_add_into, records)


def add_up_copying[R](*records: R) -> R:
    """Like `add_up`, but it leaves the records as they are, since Dask may hand them to a task again."""
    return add_up([_add(*records[:2]), *records[2:]]) if len(records) > 1 else records[0]


def _add(a: Any, b: Any) -> Any:
    return {key: _add(a[key], b[key]) for key in a} if isinstance(a, dict) else a + b


def _add_into(a: Any, b: Any) -> Any:
    if isinstance(a, dict):
        return {key: _add_into(a[key], b[key]) for key in a}
    a += b
    return a


def split[T](items: Sequence[T], count: int) -> list[Sequence[T]]:
    """`items` in `count` even runs, or in fewer if there are not enough."""
    count = min(count, len(items))
    return [items[n * len(items) // count : (n + 1) * len(items) // count] for n in range(count)]


def _not_finite_error(state: BlockState, row: int) -> ParameterError:
    values, place = dense(state.block.values[row : row + 1]), state.block.locate(row)
    too_large = np.abs(values) >= np.float64(LARGEST)
    if np.isnan(values).any() and not too_large.any():
        nodata = Parameter("nodata", np.nan, of="open_data")
        partial = ", or to use the features that they have, ", Parameter("missing", "partial"), "."
        return ParameterError(f"Input contains NaN at {place}. To leave such rows out, pass ", nodata, *partial)
    found = f"a value too large to square at {place}: {np.nanmax(np.abs(values)):g}"
    if np.isinf(values).any():
        found = f"infinity at {place}"
    nodata = Parameter("nodata", ..., of="open_data")
    return ParameterError(f"Input contains {found}. If it marks missing rows, pass it as ", nodata, ".")
