"""From the stored values of a box to rows: which are missing, and what the others stand for.

xarray would decode to floats, and knows neither valid ranges nor NetCDF's default fill. Here values keep their
dtype unless they are packed, and one compiled pass leaves out the missing rows and transposes the rest.
"""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

# What NetCDF leaves in float cells that were never written. Copies of such data keep it, in any format.
DEFAULT_FILL = 9.969209968386869e36


@dataclass(frozen=True)
class Encoding:
    """What the data declares about one feature's stored values."""

    dtype: np.dtype
    missing: tuple[float, ...] = ()
    scale: float = 1
    offset: float = 0
    valid: tuple[float, float] | None = None  # the least and the greatest stored value that is not missing

    @classmethod
    def declared(cls, dtype: np.dtype, attributes: Mapping, *missing: float) -> Encoding:
        """Read the attributes of the CF conventions and of GDAL."""

        def numbers(*names: str) -> list[float]:
            given = [attributes[name] for name in names if attributes.get(name) is not None]
            values = [value for each in given for value in np.ravel(each).tolist()]
            values = [each for value in values for each in (_parsed(value) if isinstance(value, str) else [value])]
            if attributes.get("_Unsigned") == "true" and dtype.kind == "u":  # They were stored signed too.
                return [value % 256**dtype.itemsize for value in values]
            return values

        scale, offset = (np.ravel(attributes.get(*pair))[0] for pair in (("scale_factor", 1), ("add_offset", 0)))
        limits = numbers("valid_range") or (numbers("valid_min") or [-math.inf]) + (numbers("valid_max") or [math.inf])
        if dtype.kind != "f" and any(isinstance(limit, float) and math.isfinite(limit) for limit in limits):
            # Fractions cannot be stored values, so they are in the decoded units.
            limits = np.rint(sorted((np.array(limits) - offset) / scale)).tolist()
        valid = (limits[0], limits[-1]) if limits != [-math.inf, math.inf] else None
        return cls(dtype, (*missing, *numbers("_FillValue", "missing_value", "nodata")), scale, offset, valid)

    @property
    def packed(self) -> bool:
        return bool(self.scale != 1 or self.offset != 0)

    def marks(self, nodata: float | None) -> set[float]:
        """The stored values that mean missing. One that the dtype cannot hold never occurs."""
        marks = self.missing if nodata is None else (*self.missing, nodata)
        if self.dtype.kind in "fO":
            with np.errstate(over="ignore"):
                held = [(mark, float(np.array(mark, self.dtype))) for mark in marks]
            return {math.nan if a != a else b for a, b in held if math.isinf(a) == math.isinf(b)}
        low, high = (0, 1) if self.dtype.kind == "b" else (np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
        return {int(mark) for mark in marks if low <= mark <= high and mark == int(mark)}


def _parsed(text: str) -> list[float]:
    """The numbers in an attribute that is text, as GDAL keeps them all: "-9999" or "0, 10000"."""
    found = re.findall(r"(?i)[-+]?(?:\d*\.?\d+(?:e[-+]?\d+)?|nan|inf)", text)
    return [int(each) if each.lstrip("-+").isdecimal() else float(each) for each in found]


Run = tuple[int, int, Encoding]  # the features from one position up to another, and the encoding that they share


def runs_of(encodings: Sequence[Encoding], which: np.ndarray) -> tuple[Run, ...]:
    """The runs of features, where feature i has the encoding `encodings[which[i]]`."""
    if not len(encodings) or not len(which):
        return ()
    numbers: dict[Encoding, int] = {}
    which = np.array([numbers.setdefault(encoding, len(numbers)) for encoding in encodings])[which]
    firsts, distinct = [0, *(np.flatnonzero(np.diff(which)) + 1).tolist()], list(numbers)
    return tuple((a, b, distinct[which[a]]) for a, b in zip(firsts, [*firsts[1:], len(which)], strict=True))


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


@dataclass(frozen=True, eq=False)
class Decoder:
    """Turns a box of stored values into rows."""

    stored: np.dtype
    axes: tuple[int, ...]  # those that the features lie along, in the order in which they are flattened
    width: int  # the number of features in a row
    runs: tuple[Run, ...] = ()  # none if nothing is declared
    take: np.ndarray | None = None  # the features' positions, if they are not all the stored ones in order
    nodata: float | None = None
    gaps: bool = False  # whether a missing cell becomes NaN, instead of taking its row with it
    as_array: Callable[..., np.ndarray] | None = None  # for a box that is a table

    def taking(self, positions: Sequence[int] | np.ndarray) -> Decoder:
        """The decoder of only these features."""
        positions = np.asarray(positions, np.intp)
        if np.array_equal(positions, np.arange(self.width)):
            return self
        which = np.searchsorted([stop for _, stop, _ in self.runs], positions, side="right")
        runs = runs_of([encoding for _, _, encoding in self.runs], which)
        take = positions if self.take is None else self.take[positions]
        return replace(self, width=len(positions), runs=runs, take=take)

    @cached_property
    def dtype(self) -> np.dtype:
        """That of the rows. As in the CF conventions, packed values take the type of their scale and offset."""
        factors = [factor for _, _, each in self.runs if each.packed for factor in (each.scale, each.offset)]
        kinds = {np.asarray(factor).dtype for factor in factors if np.asarray(factor).dtype.kind == "f"}
        return np.result_type(np.float32, self.stored, *kinds) if factors or self.gaps else self.stored

    @property
    def changes_nothing(self) -> bool:
        plain = all(not each.packed and each.valid is None for _, _, each in self.runs)
        return plain and self.take is None and not self.gaps and not self._all_marks

    @cached_property
    def _marks(self) -> list[tuple[int, int, set[float]]]:
        runs = self.runs or ((0, self.width, Encoding(self.stored)),)
        marks = {encoding: encoding.marks(self.nodata) for encoding in {encoding for _, _, encoding in runs}}
        return [(first, stop, marks[encoding]) for first, stop, encoding in runs]

    @cached_property
    def _all_marks(self) -> set[float]:
        return set().union(*(marks for _, _, marks in self._marks))

    def rows(self, box: object) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows that are present, and which cells those are (None for all)."""
        cube, absent = self._as_cube(self.as_array(box) if self.as_array else np.asanyarray(box))
        for first, stop, encoding in self.runs:
            if encoding.valid:
                absent, part = np.zeros(cube.shape, bool) if absent is None else absent, cube[:, first:stop]
                absent[:, first:stop] |= (part < encoding.valid[0]) | (part > encoding.valid[1])
        marks = [] if self._is_clean(cube) else self._marks
        if cube.shape[2] == 1 and absent is None and not (marks or self.gaps):
            return self._unpacked(cube[:, :, 0]), None
        from dkmeans.kernels.pack import any_present, pack, patterns  # Numba is slow to import, and opening needs none.

        present = None
        if self.gaps:
            cube, marks = self._with_gaps(cube, absent, marks), []
            present = any_present(cube != cube)
        elif absent is not None:
            present = ~absent.any(1).ravel()
        rows, present = pack(cube, patterns(marks, cube.dtype), present)
        return self._unpacked(rows), present

    def _as_cube(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """The features of `values` as an array (outer, features, inner), and its mask if it has one."""
        axis, count = min(self.axes), len(self.axes)
        if count > 1:
            values = np.moveaxis(values, self.axes, range(axis, axis + count))
            shape = values.shape
            values = values.reshape(*shape[:axis], math.prod(shape[axis : axis + count]), *shape[axis + count :])
        if not values.flags.c_contiguous and abs(values.strides[axis]) == max(map(abs, values.strides)):
            values, axis = np.moveaxis(values, axis, 0), 0  # Column-major data is band-first data.
        if self.take is not None:
            values = values.take(self.take, axis)
        layout = math.prod(values.shape[:axis]), self.width, math.prod(values.shape[axis + 1 :])
        absent = np.ma.getmaskarray(values).reshape(layout).copy() if np.ma.is_masked(values) else None
        values = np.asarray(values, self.stored)
        transposes = layout[2] > 1 and self.width > 1  # That reads any layout.
        if not (values.flags.aligned and (values.flags.c_contiguous or transposes)):
            values = values.copy()
        return values.reshape(layout), absent

    def _is_clean(self, cube: np.ndarray) -> bool:
        """Short rows are slow to search for the usual marks of floats, and their maximum can rule those out."""
        marks = self._all_marks
        if not marks or cube.dtype not in (np.float32, np.float64) or any(mark < DEFAULT_FILL for mark in marks):
            return not marks
        return cube.shape[2] == 1 and bool(cube.max(initial=0) < DEFAULT_FILL)

    def _with_gaps(
        self, cube: np.ndarray, absent: np.ndarray | None, marks: list[tuple[int, int, set[float]]]
    ) -> np.ndarray:
        """`cube` as floats with NaN in the missing cells."""
        for first, stop, own in marks:
            for mark in (mark for mark in own if mark == mark):
                absent = np.zeros(cube.shape, bool) if absent is None else absent
                absent[:, first:stop] |= cube[:, first:stop] == mark
        filled = cube if absent is None else np.where(absent, self.dtype.type(np.nan), cube)
        return filled.astype(self.dtype, copy=False)

    def _unpacked(self, rows: np.ndarray) -> np.ndarray:
        if not any(encoding.packed for _, _, encoding in self.runs):
            return rows
        factors = np.array([(encoding.scale, encoding.offset) for _, _, encoding in self.runs], self.dtype)
        if len(factors) > 1:
            factors = np.repeat(factors, [stop - first for first, stop, _ in self.runs], axis=0)
        scales, offsets = factors.T.copy()
        rows = np.multiply(rows, scales, dtype=self.dtype)
        rows += offsets
        return rows
