"""From the stored values of a box to a block of rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dkmeans.data.block import Block, Region
from dkmeans.kernels.pack import pack, patterns


@dataclass(frozen=True)
class Encoding:
    """What the data declares about one feature's stored values."""

    dtype: np.dtype
    missing: tuple[Any, ...] = ()
    scale: Any = 1
    offset: Any = 0

    @classmethod
    def declared(cls, dtype: np.dtype, attributes: Mapping[str, Any], *missing: Any) -> "Encoding":
        """Read the attributes of the CF conventions and of GDAL."""
        marks = [attributes.get(name) for name in ("_FillValue", "missing_value", "nodata")]
        missing += tuple(value for mark in marks if mark is not None for value in np.ravel(mark).tolist())
        numbers = tuple(float(value) if isinstance(value, str) else value for value in missing)
        if attributes.get("_Unsigned") == "true" and dtype.kind == "u":  # The marks were stored signed too.
            numbers = tuple(number % 256**dtype.itemsize for number in numbers)
        return cls(dtype, numbers, attributes.get("scale_factor", 1), attributes.get("add_offset", 0))

    @property
    def packed(self) -> bool:
        return bool(self.scale != 1 or self.offset != 0)

    def marks(self, nodata: float | None) -> set[Any]:
        """The stored values that mean missing. One that the dtype cannot hold never occurs."""
        marks = self.missing if nodata is None else (*self.missing, nodata)
        if self.dtype.kind in "fO":
            with np.errstate(over="ignore"):
                held = [(mark, float(np.array(mark, self.dtype))) for mark in marks]
            return {math.nan if a != a else b for a, b in held if math.isinf(a) == math.isinf(b)}
        low, high = (0, 1) if self.dtype.kind == "b" else (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        return {int(mark) for mark in marks if low <= mark <= high and mark == int(mark)}


def kernel_dtype(dtype: np.dtype) -> np.dtype:
    """The dtype in which the kernels get values of `dtype`."""
    if dtype.kind == "c":
        raise ValueError("Complex data not supported. Use the real and imaginary parts as two features.")
    if dtype.kind not in "biufO":
        what = "text (strings)" if dtype.kind in "SUT" else f"values of dtype {dtype}"
        raise ValueError(f"k-means needs numbers, but the data holds {what}.")
    if dtype.kind == "O" or dtype.itemsize > 8:
        return np.dtype(np.float64)
    return dtype if dtype.isnative else dtype.newbyteorder("=")


_NO_PATTERNS = np.empty((0, 4), np.uint64)


class Recipe:
    """Turns a box of stored values into rows."""

    def __init__(
        self,
        dtype: np.dtype,
        axis: int,
        take: Sequence[int] | None,
        encodings: Sequence[Encoding],
        nodata: float | None,
    ) -> None:
        """`take` picks features along `axis`; `encodings` has one entry for each, or none."""
        self.axis, self.take = axis, take
        self.stored = self.dtype = kernel_dtype(dtype)
        self.missing = _NO_PATTERNS
        self.packing = None
        if encodings:
            marks = {encoding: encoding.marks(nodata) for encoding in set(encodings)}
            self.missing = patterns([list(marks[encoding]) for encoding in encodings], self.stored)
        if any(encoding.packed for encoding in encodings):
            # As in the CF conventions, the type of the scale and offset is that of the decoded values.
            factors = [factor for encoding in encodings for factor in (encoding.scale, encoding.offset)]
            kinds = {np.asarray(factor).dtype for factor in factors if not isinstance(factor, int)}
            self.dtype = np.result_type(np.float32, self.stored, *kinds)
            self.packing = np.array(factors, self.dtype).reshape(-1, 2).T.copy()

    def keeps(self, dtype: np.dtype) -> bool:
        """Whether C-order rows of `dtype` always come through without a copy."""
        return dtype == self.dtype and self.take is None and self.packing is None and not len(self.missing)

    def rows(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows that are present, and which cells those are (None for all)."""
        axis, present = self.axis, None
        if self.take is not None:
            values = values.take(self.take, axis)
        if isinstance(values, np.ma.MaskedArray) and values.mask is not np.ma.nomask:
            present = ~np.ma.getmaskarray(values).any(axis).ravel()
        values = np.asarray(values, self.stored)
        if not values.flags.c_contiguous and abs(values.strides[axis]) == max(map(abs, values.strides)):
            values, axis = np.moveaxis(values, axis, 0), 0  # Column-major data is band-first data.
        features, inner = values.shape[axis], math.prod(values.shape[axis + 1 :])
        transposes = inner > 1 and features > 1  # That reads any layout.
        if not (values.flags.aligned and (values.flags.c_contiguous or transposes)):
            values = values.copy()
        if inner == 1 and present is None and not len(self.missing):
            rows = values.reshape(-1, features)
        else:
            rows, present = pack(values.reshape(-1, features, inner), self.missing, present)
        if self.packing is not None:
            rows = np.multiply(rows, self.packing[0], dtype=self.dtype)
            rows += self.packing[1]
        return rows, present


def check_unmasked(labels: Any) -> None:
    if np.ma.is_masked(labels):
        raise ValueError("The labels have missing values. To leave a row out, predict -1 for it.")


def make_block(recipe: Recipe, region: Region, values: np.ndarray, weights: Any, labels: Any) -> Block:
    """The block of `region`, from its box of each source."""
    rows, present = recipe.rows(values)
    if weights is None and labels is None:
        return Block(rows, region, present)

    def column(cells: Any) -> np.ndarray:
        flat = np.broadcast_to(cells, region.shape).ravel()
        return flat if present is None else flat[present]

    check_unmasked(labels)
    if weights is not None:
        weights = column(np.ma.filled(np.asanyarray(weights, np.float64), np.nan))
    block = Block(rows, region, present, weights, None if labels is None else column(labels))
    if weights is not None and len(weights) and not (weights.min() >= 0 and weights.max() < np.inf):
        row = int(np.argmin(np.isfinite(weights) & (weights >= 0)))
        raise ValueError(
            f"sample_weight must be finite and not negative, but is {weights[row]} at {block.locate(row)}."
        )
    return block
