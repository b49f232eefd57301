"""The norms, as the arithmetic that turns differences into a distance.

A *reduced distance* is a distance before its root: squared for L2, the distance itself for the others.
Each norm is an empty named tuple, so that Numba compiles a kernel for it and inlines its methods.
"""

from typing import NamedTuple

from dkmeans.kernels.vector import Vec, fma, maximum, sqrt, where


class L2(NamedTuple):
    @property
    def exponent(self) -> int:
        return 2

    def add(self, reduced: Vec, difference: Vec) -> Vec:
        return fma(difference, difference, reduced)

    def join(self, a: Vec, b: Vec) -> Vec:
        return a + b

    def root(self, reduced: Vec) -> Vec:
        return sqrt(reduced)


class PartialL2(NamedTuple):
    """L2 over the features that a row has: a NaN adds nothing."""

    @property
    def exponent(self) -> int:
        return 2

    def add(self, reduced: Vec, difference: Vec) -> Vec:
        known = where(difference.is_number(), difference, difference.like(0))
        return fma(known, known, reduced)

    def join(self, a: Vec, b: Vec) -> Vec:
        return a + b

    def root(self, reduced: Vec) -> Vec:
        return sqrt(reduced)


class L1(NamedTuple):
    @property
    def exponent(self) -> int:
        return 1

    def add(self, reduced: Vec, difference: Vec) -> Vec:
        return reduced + abs(difference)

    def join(self, a: Vec, b: Vec) -> Vec:
        return a + b

    def root(self, reduced: Vec) -> Vec:
        return reduced


class LMax(NamedTuple):
    @property
    def exponent(self) -> int:
        return 1

    def add(self, reduced: Vec, difference: Vec) -> Vec:
        return self.join(reduced, abs(difference))

    def join(self, a: Vec, b: Vec) -> Vec:
        # Floats without a sign order like their bits, with NaN on top, so a NaN is never lost.
        return maximum(a.bits(), b.bits()).cast("bitcast", a.kind)

    def root(self, reduced: Vec) -> Vec:
        return reduced


Norm = L2 | PartialL2 | L1 | LMax
