"""Dot products of rows and centers that are rounded to bytes, on each CPU's own instruction.

A *word* is an int32 that holds four features of one row, a byte each. A tile has one line of `TILE` words for each
four features; `round_tile` makes it. A center is one line of `center_width` words; `store_center` makes it.

VNNI and ARM add a word's four products straight into an int32. Plain AVX2 is as fast only while it adds in 16 bits,
so there a word has two sums, one for each pair of bytes, which are widened after a *run* of words. Neither overflows:

- `vpmaddubsw` saturates past 32767, and a pair's products are at most 2 * 180 * 90 = 32400.
- The additions wrap around, so only the sum at the end of a run has to fit. Rows and centers are scaled so that the 32
  bytes that meet in one sum have a length of at most 181, and by Cauchy-Schwarz that sum is at most 181^2 = 32761.
"""

from collections.abc import Sequence

import numpy as np
from llvmlite import ir

from dkmeans.kernels.cpu import BYTE_DOT, LANES, TILE
from dkmeans.kernels.jit import jit_part
from dkmeans.kernels.vector import (
    I8,
    I16,
    I32,
    Array,
    Variable,
    Vec,
    call,
    concatenate,
    feature_runs,
    fma,
    full,
    index,
    loop,
    maximum,
    minimum,
    sqrt,
)

# With more features the dot product could overflow an int32.
MAX_FEATURES = 2**17

IN_16_BITS = BYTE_DOT == "vpmaddubsw"
# The largest byte, and what is added to a row's bytes because x86 wants one side unsigned.
LIMIT = 90 if IN_16_BITS else 127
OFFSET = LIMIT if BYTE_DOT in ("vpmaddubsw", "vpdpbusd") else 0
# Words a run. Longer runs are widened less often, but need coarser bytes.
RUN = 16 if IN_16_BITS else MAX_FEATURES // 4
# 181, less what rounding 32 features can add to their length.
MAX_LENGTH = 178
# Adding this to a small float32 rounds it to a whole number, and leaves that number + OFFSET in the low byte.
_ROUNDER = 1.5 * 2**23 + OFFSET


def word_count(n_features: int) -> int:
    return -(-n_features // 4)


def center_width(n_features: int) -> int:
    """A center's words, and then one for each run: the start of its sum, which cancels the rows' offset."""
    words = word_count(n_features)
    return words + -(-words // RUN)


def round_tile(features: Array, words: Vec) -> tuple[Vec, Vec]:
    """Emit the rounding of `4 * words` lines of float32 to `words` lines of words, in place.

    Returns for each row the step that one unit of its bytes stands for, and the length of what rounding took away.
    """
    step = _step(features, words)
    per_step, lost = full(TILE, 1) / step, Variable(full(TILE, 0))
    with loop(words) as word:
        packed, squares = full(TILE, 0, I32), full(TILE, 0)
        for byte in range(4):
            x = features.load((word * 4 + byte) * TILE, TILE)
            rounded = fma(x, per_step, _ROUNDER)
            packed = packed | (rounded.bits() & 0xFF) << 8 * byte
            residual = fma(step.like(_ROUNDER) - rounded, step, x)
            squares = fma(residual, residual, squares)
        features.store(word * TILE, packed)
        lost.value = lost.value + squares
    return step, sqrt(lost.value)


def _step(features: Array, words: Vec) -> Vec:
    """The finest step that keeps each row's bytes within the limits."""
    peak, longest = Variable(full(TILE, 1e-30)), Variable(full(TILE, 0))
    with loop(words, RUN) as first:
        squares = Variable(full(TILE, 0)), Variable(full(TILE, 0))
        with loop(minimum(words - first, RUN)) as word:
            four = [features.load(((first + word) * 4 + byte) * TILE, TILE) for byte in range(4)]
            for total, (a, b) in zip(squares, (four[:2], four[2:]), strict=True):
                peak.value = maximum(maximum(abs(a), abs(b)), peak.value)
                total.value = total.value + fma(a, a, b * b)
        longest.value = maximum(maximum(squares[0].value, squares[1].value), longest.value)
    step = peak.value * (1 / LIMIT)
    # The 1e-36 stands in for squares that underflowed.
    return maximum(sqrt(longest.value + 1e-36) * (1 / MAX_LENGTH), step) if IN_16_BITS else step


@jit_part
def store_center(row: np.ndarray, center: np.ndarray) -> None:
    """Write a rounded row's words, such as a column of a tile, in the form of a center."""
    for first in range(0, len(row), RUN):
        low, high = 0, 0
        for word in range(first, min(first + RUN, len(row))):
            packed = 0
            for byte in range(4):
                value = int(np.int8((row[word] >> 8 * byte) - OFFSET))
                packed |= (value & 0xFF) << 8 * byte
                low, high = (low - OFFSET * value, high) if byte < 2 else (low, high - OFFSET * value)
            center[word] = packed
        center[len(row) + first // RUN] = low & 0xFFFF | high << 16 if IN_16_BITS else low + high


def dots(tile: Array, centers: Sequence[Array], words: Vec) -> list[Vec]:
    """Emit the exact int32 dot products of a rounded tile with a few centers, `GROUP` of them at best."""

    def run(first: Vec, count: Vec) -> list[Vec]:
        sums = [Variable(center[words + first / RUN].splat(TILE)) for center in centers]
        with loop(count) as word:
            rows = tile.load((first + word) * TILE, TILE).bits().split(LANES)
            for total, center in zip(sums, centers, strict=True):
                c = center[first + word].splat(LANES)
                registers = zip(total.value.split(LANES), rows, strict=True)
                total.value = concatenate([multiply_add(before, x, c) for before, x in registers])
        return [total.value for total in sums]

    if not IN_16_BITS:
        return run(index(0), words)
    totals = [Variable(full(TILE, 0, I32)) for _ in centers]
    with loop(words, RUN) as first:
        for total, sums in zip(totals, run(first, minimum(words - first, RUN)), strict=True):
            total.value = total.value + concatenate([add_halves(register) for register in sums.split(LANES)])
    return [total.value for total in totals]


def dot(row: Array, center: Array, words: Vec) -> Vec:
    """Emit the exact dot product of one center with one row, whose words lie side by side."""
    total, zero = Variable(full(LANES, 0, I32)), full(LANES, 0, I32)
    offsets = full(4 * LANES, OFFSET, I8).view(I32)
    for run in feature_runs(words, LANES):
        x, c = run.of(row).bits(), run.of(center)
        products, excess = multiply_add(zero, x, c), multiply_add(zero, offsets, c)
        total.value += (
            add_halves((products.view(I16) - excess.view(I16)).view(I32)) if IN_16_BITS else products - excess
        )
    return total.value.fold(Vec.__add__)


def multiply_add(total: Vec, x: Vec, c: Vec) -> Vec:
    """Add the products of one register of words to `total`. The bytes of `x` carry the `OFFSET`."""
    if BYTE_DOT == "vpdpbusd":
        return call(f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", total.raw.type, total, x, c)
    if BYTE_DOT == "sdot":
        return call("llvm.aarch64.neon.sdot.v4i32.v16i8", total.raw.type, total, x.view(I8), c.view(I8))
    if BYTE_DOT == "vpmaddubsw":
        name = "llvm.x86.avx2.pmadd.ub.sw" if LANES == 8 else "llvm.x86.avx512.pmaddubs.w.512"
        return (total.view(I16) + call(name, ir.VectorType(I16, 2 * LANES), x.view(I8), c.view(I8))).view(I32)
    for shift in 0, 8, 16, 24:  # Any other CPU: right, but slower than float32.
        total = total + (x << shift >> 24) * (c << shift >> 24)
    return total


def add_halves(sums: Vec) -> Vec:
    """Widen the 16-bit sums that `multiply_add` keeps under `IN_16_BITS`."""
    name = "llvm.x86.avx2.pmadd.wd" if LANES == 8 else "llvm.x86.avx512.pmaddw.d.512"
    return call(name, sums.raw.type, sums.view(I16), full(2 * LANES, 1, I16))
