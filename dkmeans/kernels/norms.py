"""The three norms, as the arithmetic that turns differences into a distance.

A *power* is a distance before its root: the squared distance for L2, the distance itself for the others.
Each norm is an empty named tuple, so that Numba compiles a kernel for it and inlines its methods.
"""

from typing import NamedTuple

from dkmeans.kernels.vector import Vec, fma, maximum, sqrt


class L2(NamedTuple):
    @property
    def exponent(self) -> int:
        return 2

    def add(self, power: Vec, difference: Vec) -> Vec:
        return fma(difference, difference, power)

    def join(self, a: Vec, b: Vec) -> Vec:
        return a + b

    def root(self, power: Vec) -> Vec:
        return sqrt(power)


class L1(NamedTuple):
    @property
    def exponent(self) -> int:
        return 1

    def add(self, power: Vec, difference: Vec) -> Vec:
        return power + abs(difference)

    def join(self, a: Vec, b: Vec) -> Vec:
        return a + b

    def root(self, power: Vec) -> Vec:
        return power


class LMax(NamedTuple):
    @property
    def exponent(self) -> int:
        return 1

    def add(self, power: Vec, difference: Vec) -> Vec:
        return self.join(power, abs(difference))

    def join(self, a: Vec, b: Vec) -> Vec:
        # Floats without a sign order like their bits, with NaN on top, so a NaN is never lost.
        return maximum(a.bits(), b.bits()).cast("bitcast", a.kind)

    def root(self, power: Vec) -> Vec:
        return power


Norm = L2 | L1 | LMax
