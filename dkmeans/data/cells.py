"""From the cells of a table to numbers. Every kind of table comes through here, as Arrow arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dkmeans.data import spelling
from dkmeans.data.decoder import kernel_dtype
from dkmeans.errors import ParameterError

if TYPE_CHECKING:
    import pandas as pd

    type Batch = pa.Table | pd.DataFrame  # Some rows of a table.

FLOAT = np.dtype(np.float64)
# The dtype of a column whose values must be seen to tell what it holds: text, lists or Python objects.
UNKNOWN = np.dtype(object)

_SPARK_VECTOR = ["type", "size", "indices", "values"]


@dataclass(frozen=True)
class Column:
    """A column of numbers, or of vectors of `width` numbers."""

    name: str
    dtype: np.dtype = FLOAT
    width: int | None = None
    decimal: str | None = None  # the decimal mark of numbers that are written as text, if that is known
    flags: bool = False  # whether it is text that says yes or no
    place: str = ""  # " of x.csv", for messages
    series: object = field(default=None, compare=False)  # what makes it, if it is no column of the table itself

    @property
    def origin(self) -> object:
        return self.name if self.series is None else (self.name, self.series)

    def of(self, batch: "Batch") -> np.ndarray:
        """Its values in `batch`, as weights or labels."""
        cells = as_arrow(batch, [self.name])[0]
        if self.dtype != UNKNOWN:
            return self.numbers(cells)
        return np.ma.masked_array(cells.to_numpy(), cells.is_null().to_numpy())

    def numbers(self, cells: pa.ChunkedArray) -> np.ndarray:
        """One number or one vector a cell. Nulls are NaN among floats, and masked among integers."""
        if self.width:
            return self._vectors(cells)
        if is_text(cells.type):
            cells = spelling.numbers(spelling.flags(cells) if self.flags else cells, self.decimal, self.title)
        return _to_numpy(cells, self.dtype)

    def _vectors(self, cells: pa.ChunkedArray) -> np.ndarray:
        assert self.width
        lists = self.as_lists(cells)
        present = lists.drop_null() if lists.null_count else lists
        if not len(present):
            return np.ma.masked_all((len(lists), self.width), self.dtype)
        lengths = pc.list_value_length(present).to_numpy()
        if len(others := lengths[lengths != self.width]):
            raise ValueError(f"{self.title} has lists of both {self.width} and {others[0]} numbers.")
        values = _to_numpy(pc.list_flatten(present), self.dtype).reshape(-1, self.width)
        if not lists.null_count:
            return values
        whole = np.ma.masked_array(np.zeros((len(lists), self.width), self.dtype), True)
        whole[lists.is_valid().to_numpy()] = values
        return whole

    def as_lists(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Vectors in any of their forms, as plain lists."""
        if isinstance(cells.type, pa.BaseExtensionType):  # a tensor
            return pa.chunked_array([chunk.storage for chunk in cells.chunks], cells.type.storage_type)
        if pa.types.is_struct(cells.type):
            return pa.chunked_array([_from_spark(cells.combine_chunks())])
        if not is_text(cells.type):
            return cells
        words = pc.utf8_trim_whitespace(pc.replace_substring_regex(spelling.trimmed(cells), r"[\[\],]", " "))
        try:
            return pc.utf8_split_whitespace(words).cast(pa.large_list(pa.float64()))
        except pa.ArrowInvalid as error:
            raise ValueError(f"{self.title} holds vectors as text, which cannot be read: {error}") from None

    @property
    def title(self) -> str:
        return f"Column {self.name!r}{self.place}"

    def holding_vectors(self, sample: pa.ChunkedArray) -> "Column | None":
        """This column as one of vectors, if that is what `sample` holds."""
        kind = getattr(sample.type, "storage_type", sample.type)
        if is_text(kind):
            if not pc.all(spelling.are_vectors(sample)).as_py():
                return None
        elif not (hasattr(kind, "value_type") or (pa.types.is_struct(kind) and {*kind.names} == {*_SPARK_VECTOR})):
            return None
        lists = self.as_lists(sample[:1] if is_text(kind) else sample)
        if (dtype := dtype_of(pc.list_flatten(lists, recursive=True).type)) is None or dtype == UNKNOWN:
            return None
        if dtype_of(lists.type.value_type) == UNKNOWN:
            raise ParameterError(
                f"{self.title} holds lists of lists. Flatten them, or leave it out with ", spelling.FEATURES, "."
            )
        return Column(self.name, dtype, len(lists[0]), place=self.place) if len(lists[0]) else None


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def dtype_of(kind: pa.DataType) -> np.dtype | None:
    """The dtype of numbers, UNKNOWN where the values may be numbers, and None where they are not."""
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        return np.dtype(kind.to_pandas_dtype())
    if pa.types.is_decimal(kind):
        return FLOAT
    kind = getattr(kind, "storage_type", kind)
    return (
        UNKNOWN
        if is_text(kind) or pa.types.is_null(kind) or (pa.types.is_nested(kind) and not pa.types.is_map(kind))
        else None
    )


def _to_numpy(cells: pa.ChunkedArray, dtype: np.dtype) -> np.ndarray:
    cells = cells.cast(pa.from_numpy_dtype(dtype), safe=dtype.kind != "f")
    if dtype.kind == "f" or not cells.null_count:
        return cells.to_numpy()
    return np.ma.masked_array(cells.fill_null(dtype.type(0)).to_numpy(), cells.is_null().to_numpy())


def _from_spark(vectors: pa.StructArray) -> pa.Array:
    """Spark ML's vectors: type 1 lists every value, and type 0 those at `indices` of `size`."""
    kinds, sizes, indices, values = (pc.struct_field(vectors, name) for name in _SPARK_VECTOR)
    sparse = pc.equal(kinds, 0).fill_null(False)
    if not pc.any(sparse).as_py():
        return values
    lengths = pc.if_else(sparse, sizes, 0).fill_null(0).to_numpy().astype(np.int64)
    offsets, indices = np.concatenate([[0], np.cumsum(lengths)]), indices.filter(sparse)
    starts = np.repeat(offsets[:-1][np.asarray(sparse)], pc.list_value_length(indices).to_numpy())
    dense = np.zeros(offsets[-1])
    dense[starts + pc.list_flatten(indices).to_numpy().astype(np.int64)] = pc.list_flatten(values.filter(sparse))
    return pc.if_else(sparse, pa.LargeListArray.from_arrays(offsets, dense), values.cast(pa.large_list(pa.float64())))


def as_arrow(batch: "Batch", names: Sequence[str]) -> pa.Table:
    """These columns of an Arrow table or a pandas dataframe."""
    if isinstance(batch, pa.Table):
        return batch.select(list(names))
    places = {str(label): position for position, label in enumerate(batch.columns)}
    return pa.table([_from_pandas(batch.iloc[:, places[name]]) for name in names], list(names))


def _from_pandas(series: "pd.Series") -> pa.Array:
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf":
        return pa.array(series.to_numpy(kernel_dtype(series.dtype)), from_pandas=True)
    if series.dtype == "category" and series.cat.categories.inferred_type in ("interval", "period"):
        series = series.cat.rename_categories(str)  # as from `pd.cut`, which Parquet cannot hold
    try:
        return pa.array(series, from_pandas=True)
    except pa.ArrowException, OverflowError, TypeError:  # Numbers among words, or objects that Arrow lacks.
        texts = [str(cell.tolist() if isinstance(cell, np.ndarray) else cell) for cell in series]
        return pa.array(texts, pa.string(), mask=series.isna().to_numpy())


def as_array(columns: Sequence[Column], batch: "Batch") -> np.ndarray:
    """The features in `batch`, whose first columns they are, as rows."""
    dtype = np.result_type(*{column.dtype for column in columns})
    if not isinstance(batch, pa.Table):
        frame = batch.iloc[:, : len(columns)] if batch.shape[1] > len(columns) else batch
        # pandas may hold plain numbers as one array already, which Arrow would take apart.
        own = set(frame.dtypes.tolist())
        if len(frame) and all(isinstance(each, np.dtype) and np.can_cast(each, dtype) for each in own):
            return frame.to_numpy(dtype)
        batch = as_arrow(frame, [column.name for column in columns])
    parts = [column.numbers(cells) for column, cells in zip(columns, batch.columns, strict=False)]
    if len(parts) == 1 and columns[0].width:
        return parts[0]
    # Column after column in memory: the one transposition is left to the packing kernel.
    join = np.ma.concatenate if any(map(np.ma.isMaskedArray, parts)) else np.concatenate
    return join([part.T if part.ndim == 2 else part[None] for part in parts]).T
