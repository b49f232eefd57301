"""Explicit vectors for Numba: Python operators that emit LLVM instructions.

A function marked `@emitted` runs once, while its caller compiles. Python's `for` therefore unrolls
and Python's `if` picks a variant; only `loop` and `when` branch at run time. A vector may be wider
than a register: LLVM splits it.
"""

import contextlib
import contextvars
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic
from numba.np.numpy_support import as_dtype

F32, F64 = ir.FloatType(), ir.DoubleType()
I8, I16, I32, I64 = (ir.IntType(bits) for bits in (8, 16, 32, 64))

_BUILDER: contextvars.ContextVar[ir.IRBuilder] = contextvars.ContextVar("builder")
builder = _BUILDER.get


def _operator(on_floats: str, on_integers: str, *leading: str) -> Callable[[Vec, Vec | float], Vec]:
    def apply(self: Vec, other: Vec | float) -> Vec:
        emit = getattr(builder(), on_integers if isinstance(self.kind, ir.IntType) else on_floats)
        return Vec(emit(*leading, self.raw, self.like(other).raw))

    return apply


class Vec:
    """A vector or a scalar. Where the two meet, the scalar stands on the right and is broadcast."""

    def __init__(self, raw: ir.Value) -> None:
        self.raw = raw
        self.lanes: int = getattr(raw.type, "count", 0)
        self.kind: ir.Type = raw.type.element if self.lanes else raw.type

    __add__, __sub__ = _operator("fadd", "add"), _operator("fsub", "sub")
    __mul__, __truediv__ = _operator("fmul", "mul"), _operator("fdiv", "sdiv")
    __and__, __or__ = _operator("", "and_"), _operator("", "or_")
    __lshift__, __rshift__ = _operator("", "shl"), _operator("", "ashr")
    __lt__ = _operator("fcmp_ordered", "icmp_signed", "<")
    __gt__ = _operator("fcmp_ordered", "icmp_signed", ">")
    differs = _operator("fcmp_unordered", "icmp_signed", "!=")

    def __invert__(self) -> Vec:
        return Vec(builder().not_(self.raw))

    def __abs__(self) -> Vec:
        return call(f"llvm.fabs.{self.suffix}", self.raw.type, self)

    def __getitem__(self, lanes: Sequence[int]) -> Vec:
        return self.shuffle(self, lanes)

    @property
    def suffix(self) -> str:
        """This type as LLVM spells it in the names of intrinsics."""
        return f"v{self.lanes}{self.kind.intrinsic_name}" if self.lanes else self.kind.intrinsic_name

    def like(self, other: Vec | float) -> Vec:
        """`other`, a number or a Vec, with this one's lanes."""
        other = other if isinstance(other, Vec) else Vec(self.kind(other))
        return other.splat(self.lanes) if self.lanes and not other.lanes else other

    def splat(self, lanes: int) -> Vec:
        single = builder().insert_element(ir.VectorType(self.kind, 1)(None), self.raw, I32(0))
        return Vec(single)[[0] * lanes]

    def shuffle(self, other: Vec, lanes: Sequence[int]) -> Vec:
        return Vec(builder().shuffle_vector(self.raw, other.raw, ir.VectorType(I32, len(lanes))(list(lanes))))

    def split(self, lanes: int) -> list[Vec]:
        return [self[range(low, low + lanes)] for low in range(0, self.lanes, lanes)]

    def cast(self, instruction: str, kind: ir.Type) -> Vec:
        target = ir.VectorType(kind, self.lanes) if self.lanes else kind
        return Vec(getattr(builder(), instruction)(self.raw, target))

    def to(self, kind: ir.Type) -> Vec:
        """These floats in another precision."""
        return self.cast("fpext" if kind == F64 else "fptrunc", kind)

    def bits(self) -> Vec:
        """These floats' bit patterns, as integers."""
        return self.cast("bitcast", I64 if self.kind == F64 else I32)

    def view(self, kind: ir.IntType) -> Vec:
        """The bits of these integers, cut into integers of another width."""
        return Vec(builder().bitcast(self.raw, ir.VectorType(kind, self.lanes * self.kind.width // kind.width)))

    def is_number(self) -> Vec:
        """Whether each float is not NaN."""
        return Vec(builder().fcmp_ordered("ord", self.raw, self.raw))

    def mask(self) -> Vec:
        """These truth values as the low bits of one integer."""
        return Vec(builder().bitcast(self.raw, ir.IntType(self.lanes))).cast("zext", I64)

    def fold(self, combine: Callable[[Vec, Vec], Vec]) -> Vec:
        """Combine the lanes into a scalar, in an order that is the same on every CPU."""
        if self.lanes == 1:
            return Vec(builder().extract_element(self.raw, I32(0)))
        return combine(*self.split(self.lanes // 2)).fold(combine)


def full(lanes: int, value: float, kind: ir.Type = F32) -> Vec:
    return Vec(ir.VectorType(kind, lanes)([value] * lanes))


def lane_numbers(lanes: int) -> Vec:
    return Vec(ir.VectorType(I32, lanes)(list(range(lanes))))


def call(name: str, result: ir.Type, *arguments: Vec) -> Vec:
    signature = ir.FunctionType(result, [argument.raw.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder().module, signature, name)
    return Vec(builder().call(function, [argument.raw for argument in arguments]))


def fma(a: Vec, b: Vec | float, c: Vec | float) -> Vec:
    return call(f"llvm.fmuladd.{a.suffix}", a.raw.type, a, a.like(b), a.like(c))


def sqrt(a: Vec) -> Vec:
    return call(f"llvm.sqrt.{a.suffix}", a.raw.type, a)


def where(condition: Vec, yes: Vec | float, no: Vec) -> Vec:
    return Vec(builder().select(condition.raw, no.like(yes).raw, no.raw))


def minimum(a: Vec, b: Vec | float) -> Vec:
    """The smaller of the two; `b` where either is NaN."""
    return where(a < b, a, a.like(b))


def maximum(a: Vec, b: Vec | float) -> Vec:
    """The larger of the two; `b` where either is NaN."""
    return where(a > b, a, a.like(b))


def concatenate(parts: Sequence[Vec]) -> Vec:
    """Join equal vectors, a power of two of them."""
    if len(parts) == 1:
        return parts[0]
    low, high = concatenate(parts[: len(parts) // 2]), concatenate(parts[len(parts) // 2 :])
    return low.shuffle(high, range(2 * low.lanes))


class Variable:
    """A value that a run-time loop updates. LLVM keeps it in registers."""

    def __init__(self, initial: Vec) -> None:
        self._slot = cgutils.alloca_once(builder(), initial.raw.type)
        self.value = initial

    @property
    def value(self) -> Vec:
        return Vec(builder().load(self._slot))

    @value.setter
    def value(self, new: Vec) -> None:
        builder().store(new.raw, self._slot)


def index(value: Vec | int) -> Vec:
    return value.cast("sext", I64) if isinstance(value, Vec) else Vec(I64(value))


@contextlib.contextmanager
def loop(stop: Vec | int, step: int = 1) -> Iterator[Vec]:
    with cgutils.for_range_slice(builder(), I64(0), index(stop).raw, I64(step)) as (counter, _):
        yield Vec(counter)


def when(condition: Vec) -> contextlib.AbstractContextManager[object]:
    return builder().if_then(condition.raw)


class Array:
    """A C-ordered array. Indexing takes the leading axes; `load` and `store` run along the last."""

    def __init__(self, pointer: ir.Value, shape: list[Vec], dtype: types.Type) -> None:
        self.pointer, self.shape, self.dtype = pointer, shape, dtype
        self.kind: ir.Type = pointer.type.pointee

    @property
    def itemsize(self) -> int:
        return as_dtype(self.dtype).itemsize

    def __getitem__(self, at: Vec | int) -> Operand:
        pointer = self.after(at).pointer
        return Array(pointer, self.shape[1:], self.dtype) if self.shape[1:] else Vec(builder().load(pointer))

    def after(self, count: Vec | int) -> Array:
        """This array without its first `count` lines, or elements."""
        offset = index(count)
        for length in self.shape[1:]:
            offset = offset * length
        return Array(
            builder().gep(self.pointer, [offset.raw]), [self.shape[0] - index(count), *self.shape[1:]], self.dtype
        )

    def _address(self, at: Vec | int, of: ir.Type) -> ir.Value:
        return builder().bitcast(builder().gep(self.pointer, [index(at).raw]), of.as_pointer())

    def load(self, at: Vec | int, lanes: int, mask: Vec | None = None) -> Vec:
        """`lanes` elements. Those outside `mask` are not touched, and come back as zero."""
        zeros = full(lanes, 0, self.kind)
        address = self._address(at, zeros.raw.type)
        if mask is None:
            return Vec(builder().load(address, align=1))
        name = f"llvm.masked.load.{zeros.suffix}.p0"
        return call(name, zeros.raw.type, Vec(address), Vec(I32(1)), mask, zeros)

    def gather(self, at: Vec) -> Vec:
        return concatenate([self[lane.fold(minimum)].splat(1) for lane in at.split(1)])

    def store(self, at: Vec | int, value: Vec) -> None:
        builder().store(value.raw, self._address(at, value.raw.type), align=1)

    def prefetch(self, at: Vec | int) -> None:
        for_reading, into_second_level, as_data = Vec(I32(0)), Vec(I32(2)), Vec(I32(1))
        address = Vec(self._address(at, ir.IntType(8)))
        call("llvm.prefetch.p0", ir.VoidType(), address, for_reading, into_second_level, as_data)

    def aligned(self) -> Array:
        """This array moved up to a cache line. It needs 64 spare bytes at its end."""
        address = (Vec(builder().ptrtoint(self.pointer, I64)) + 63) & -64
        return Array(builder().inttoptr(address.raw, self.pointer.type), self.shape, self.dtype)


class Features(NamedTuple):
    """A run of consecutive features. The last run of a row may be short, and then has a mask."""

    start: Vec
    lanes: int
    mask: Vec | None

    def of(self, row: Array) -> Vec:
        return row.load(self.start, self.lanes, self.mask)


def feature_runs(count: Vec, lanes: int) -> Iterator[Features]:
    """Emit the caller's loop body twice: in a loop over the whole runs, and for the short last one."""
    whole = count & -lanes
    with loop(whole, lanes) as start:
        yield Features(start, lanes, None)
    with when(whole < count):
        yield Features(whole, lanes, lane_numbers(lanes) < (count - whole).cast("trunc", I32))


# A value that is NumPy's (an array or a scalar) in Python and in Numba, and an `Array` or a `Vec` in emitted code,
# as the fields of the kernels' named tuples are. No one type describes both.
type Operand = Any


def _wrap(context: BaseContext, kind: types.Type, value: ir.Value) -> object:
    if isinstance(kind, types.BaseNamedTuple):
        fields = zip(kind, cgutils.unpack_tuple(builder(), value, len(kind)), strict=True)
        return kind.instance_class(*(_wrap(context, *field) for field in fields))
    if isinstance(kind, types.Array):
        assert kind.layout == "C"
        array = context.make_array(kind)(context, builder(), value)
        return Array(array.data, list(map(Vec, cgutils.unpack_tuple(builder(), array.shape))), kind.dtype)
    return None if kind == types.none else Vec(value)


def emitted(returns: types.Type = types.none) -> Callable[[Callable[..., Vec | None]], Callable[..., Operand]]:
    """Make a function of `Vec`s, `Array`s and named tuples of them callable from a Numba kernel."""

    def decorate(function: Callable[..., Vec | None]) -> Callable[..., Operand]:
        def generate(
            context: BaseContext, target: ir.IRBuilder, signature: Signature, values: list[ir.Value]
        ) -> ir.Value:
            _BUILDER.set(target)
            result = function(*(_wrap(context, *pair) for pair in zip(signature.args, values, strict=True)))
            return context.get_dummy_value() if result is None else result.raw

        def typing(_context: object, *kinds: types.Type) -> tuple[Signature, Callable[..., ir.Value]]:
            return returns(*kinds), generate

        parameters = list(inspect.signature(function).parameters.values())
        typing.__signature__ = inspect.Signature([parameters[0].replace(name="_context"), *parameters])  # type: ignore[attr-defined]
        typing.__name__ = function.__name__
        return intrinsic(typing)

    return decorate
