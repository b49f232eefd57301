"""Kernels for the seeding at large k. Their rounding errors have no bound, so no label rests on them."""
