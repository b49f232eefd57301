"""Several inputs as one run of rows. Each keeps its own marks, scaling and order of features."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple, dataclass, fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.task_spec import DataNode, Task

from dkmeans.data import companions, graphs
from dkmeans.data.block import Block, Region
from dkmeans.data.boxes import Box, Edges, cut_in_order, edges_of, extent, widest
from dkmeans.data.cube import Cube
from dkmeans.data.dataset import Data
from dkmeans.data.partition import Partition
from dkmeans.data.schema import Names
from dkmeans.data.source import Entries, Reader, Source

if TYPE_CHECKING:
    import xarray as xr

Piece = tuple[int, Region, Task]  # a member's number, a region of that member, and the task that reads it


@dataclass(frozen=True, repr=False, eq=False)
class Collection(Data):
    """Its label map is flat: the cells of each member in turn. What it says of the features is the first one's."""

    members: tuple[Data, ...] = ()

    @classmethod
    def of(cls, members: Sequence[Data]) -> "Collection":
        first = {field.name: getattr(members[0], field.name) for field in fields(Data)}
        locations = tuple(location for member in members for location in member.locations)
        return replace(cls(**first), origin=None, location=None, locations=locations, members=tuple(members))

    @cached_property
    def dtype(self) -> np.dtype:
        return np.result_type(*{member.dtype for member in self.members})

    @property
    def lazy(self) -> bool:
        return any(member.lazy for member in self.members)

    @property
    def counting_passes(self) -> int:
        return max(member.counting_passes for member in self.members)

    @property
    def views(self) -> bool:
        return False

    @property
    def table(self) -> None:
        return None

    @cached_property
    def column_names(self) -> Names | None:
        """Those of any member."""
        first, *others = (member.column_names for member in self.members)
        later = dict.fromkeys(itertools.chain.from_iterable(names for names in others if names and names != first))
        return first and (*first, *(name for name in later if name not in first))

    @property
    def scenes(self) -> Sequence[Data]:
        return self.members if any(member.map_ndim > 1 for member in self.members) else ()

    def entries(self, may_compute: bool) -> Entries | None:
        counts = [count for member in self.members if (count := member.entries(may_compute))]
        if not counts:
            return None
        if len(counts) < len(self.members):
            raise ValueError("Some of the inputs are sparse and some are dense. They must all be of one kind.")
        totals, densities, passes = zip(*map(astuple, counts), strict=True)
        return Entries(sum(totals), max(densities), max(passes))

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *itertools.accumulate(math.prod(member.shape) for member in self.members)]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (self._starts[-1],)

    @cached_property
    def grid(self) -> "xr.DataArray | None":
        """The members' coordinates end to end, where all have rows along one dimension, such as time."""
        grids = [member.grid for member in self.members if not self.scenes and member.grid is not None]
        if len(grids) < len(self.members) or len({(grid.dims, *grid.coords) for grid in grids}) > 1:
            return None
        import xarray as xr

        return xr.concat(grids, grids[0].dims[0], coords="minimal", compat="override", join="override")

    def take(self, positions: Sequence[int] | np.ndarray) -> "Collection":
        return self._of_members([member.take(positions) for member in self.members])

    def with_gaps(self) -> "Collection":
        return self._of_members([member.with_gaps() for member in self.members])

    def without_nan(self) -> "Collection":
        return self._of_members([member.without_nan() for member in self.members])

    def _of_members(self, members: Sequence[Data]) -> "Collection":
        return replace(self, members=tuple(members), decoder=members[0].decoder)

    def partition(
        self,
        max_rows: int,
        *,
        weights: object = None,
        labels: object = None,
        keep: Sequence[str] = (),
        whole_chunks: bool = True,
    ) -> Partition:
        """A block is whole lines of a scene, or as many small members as fit."""
        shares = zip(self._shares(weights, "sample_weight"), self._shares(labels, "labels"), strict=True)
        partitions, pieces = [], []
        for number, (member, share) in enumerate(zip(self.members, shares, strict=True)):
            chunks = member.chunks if whole_chunks else [None] * member.map_ndim
            partitions.append(own := self._read(member, cut_in_order(member.shape, chunks, max_rows), keep, *share))
            pieces += [(number, region, task) for region, task in zip(own.regions, own.tasks, strict=True)]
        groups = _grouped(pieces, max_rows)
        edges = edges_of([sum(region.size for _, region, _ in group) for group in groups])
        regions = [Region((low,), (high - low,), self.shape) for low, high in itertools.pairwise(edges)]
        name, bare = graphs.fresh("read"), weights is None and labels is None
        tasks = [self._task((name, at), regions[at], group, bare) for at, group in enumerate(groups)]
        read_bytes = max(each.read_bytes for each in partitions)
        if any(len(group) > 1 for group in groups):  # One part is held while it is copied.
            width = 0 if self.members[0].entries(may_compute=False) else self.n_features
            read_bytes += min(max_rows, widest(self._starts)) * width * self.dtype.itemsize
        collections = {id(collection): collection for each in partitions for collection in each.collections}
        return Partition([edges], regions, tasks, read_bytes, tuple(collections.values()))

    def head(self, count: int, keep: Sequence[str] = ()) -> Partition:
        member = max(self.members, key=lambda member: member.shape[0] > 0)
        return self._read(member, [(0, min(member.shape[0], count))], keep, None, None)

    def _read(
        self, member: Data, grid: Sequence[Edges], keep: Sequence[str], weights: object, labels: object
    ) -> Partition:
        """A kept column that only other members have is null in this one's rows."""
        lacking = set(keep).difference(member.column_names or ()).intersection(self.column_names or ())
        own = member.read(grid, weights, labels, tuple(name for name in keep if name not in lacking))
        if not lacking:
            return own
        from dkmeans.data.kept import with_nulls

        return replace(own, tasks=[Task(task.key, with_nulls, tuple(keep), task) for task in own.tasks])

    def _task(self, key: tuple[str, int], region: Region, group: list[Piece], bare: bool) -> Task:
        """`bare` says that the block has no weights or labels."""
        members = {number: self.members[number] for number, _, _ in group}
        parts = tuple((each.location or f"input {at}", self._starts[at], each.shape) for at, each in members.items())
        readers = [(self._row_reader(members[number]), own) for number, own, _ in group]
        if bare and all(reader for reader, _ in readers):
            return Task(key, _read_in_place, region, self.n_features, self.dtype, parts, readers)
        # Those that read by themselves are run one at a time, as they are joined.
        reads = (task if task.dependencies else DataNode(None, task) for _, _, task in group)
        return Task(key, _join, region, self.dtype, parts, *reads)

    def _row_reader(self, member: Data) -> Reader | None:
        """The reader of a member whose stored values are rows as they stand, such as a .npy shard."""
        if not isinstance(member.holder, Cube) or member.decoder.axes != (1,) or member.map_ndim != 1:
            return None
        source = member.holder.source
        as_stored = source.dtype == self.dtype and member.decoder.changes_nothing and source.entries is None
        return source.reader if as_stored else None

    def _shares(self, values: object, name: str) -> Sequence[object]:
        """Each member's weights or labels, from a list of them, one run for all, or one value or map for each."""
        members = self.members
        if isinstance(values, list | tuple) and len(values) == len(members) and not np.isscalar(values[0]):
            return values
        if self.scenes and (companions.is_labelled(values) or np.ndim(values) != 1):  # type: ignore[arg-type]
            return [values] * len(members)
        if not isinstance(source := companions.open_companion(values, name, self), Source):
            return [values] * len(members)
        starts = zip(members, self._starts, strict=False)
        return [replace(source, box=partial(_flat_box, source, start, member.shape)) for member, start in starts]

    def wrap(self, array: Any, name: str | None = None, along: str = "cluster") -> Any:
        if not self.scenes:
            return super().wrap(array, name, along)
        runs = (array[low:high] for low, high in itertools.pairwise(self._starts))
        maps = zip(self.members, runs, strict=True)
        return [member.wrap(run.reshape(member.shape + run.shape[1:]), name, along) for member, run in maps]

    def as_array(self, result: Any) -> Any:
        if not self.scenes:
            return super().as_array(result)
        maps = ((member.as_array(each), member.map_ndim) for member, each in zip(self.members, result, strict=True))
        return np.concatenate([array.reshape(-1, *array.shape[ndim:]) for array, ndim in maps])


def _grouped(pieces: list[Piece], max_rows: int) -> list[list[Piece]]:
    """Neighbouring pieces, as many together as `max_rows` allows."""
    groups: list[list[Piece]] = [[]]
    size = 0
    for piece in pieces:
        if size and piece[1].size and size + piece[1].size > max_rows:
            groups.append([])
            size = 0
        groups[-1].append(piece)
        size += piece[1].size
    return groups


def _read_in_place(
    region: Region, width: int, dtype: np.dtype, parts: tuple, readers: list[tuple[Reader, Region]]
) -> Block:
    values, count = np.empty((region.size, width), dtype), 0
    for reader, own in readers:
        place, count = values[count : count + own.size], count + own.size
        if (read := reader((*own.slices, slice(0, width)), place)) is not place:
            place[...] = read
    return Block(values, region, parts=parts)


def _flat_box(source: Source, start: int, shape: tuple[int, ...], box: Box) -> object:
    """The part of a flat array that belongs to `box`, whose cells follow each other."""
    first = start + int(np.ravel_multi_index([part.start for part in box], shape, mode="clip") if all(shape) else 0)
    return source.box((slice(first, first + math.prod(extent(box))),))


def _join_values(blocks: Iterator[Block], size: int, dtype: np.dtype) -> tuple[np.ndarray, list[Block]]:
    """The rows of all the blocks, and the blocks themselves. Dense ones let go of their rows one at a time."""
    values, count, rest = None, 0, []
    for block in blocks:
        if not isinstance(block.values, np.ndarray):
            from dkmeans.kernels.matrices import stack

            rest = [block, *blocks]
            return stack([each.values for each in rest]).astype(dtype, copy=False), rest
        values = np.empty((size, block.values.shape[1]), dtype) if values is None else values
        values[count : count + len(block.values)] = block.values
        count += len(block.values)
        rest.append(replace(block, values=values))
    return rest[0].values[:count], rest


def _join(region: Region, dtype: np.dtype, parts: tuple, *reads: Block | Callable[[], Block]) -> Block:
    blocks: Iterator[Block] = (read if isinstance(read, Block) else read() for read in reads)
    if len(reads) == 1:
        block = next(blocks)
        return replace(block, values=block.values.astype(dtype, copy=False), region=region, parts=parts)
    values, rest = _join_values(blocks, region.size, dtype)
    joined = replace(rest[0], values=values, region=region, parts=parts)
    if len(values) < region.size:
        present = [np.ones(each.region.size, bool) if each.present is None else each.present for each in rest]
        joined = replace(joined, present=np.concatenate(present))
    if joined.weights is not None:
        joined = replace(joined, weights=np.concatenate([np.asarray(each.weights) for each in rest]))
    if joined.labels is not None:
        joined = replace(joined, labels=np.concatenate([np.asarray(each.labels) for each in rest]))
    if joined.columns is not None:
        from dkmeans.data.kept import end_to_end

        joined = replace(joined, columns=end_to_end([each.columns for each in rest]))
    return joined
