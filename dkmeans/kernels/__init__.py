"""NumPy in, small records out. The only layer that knows Numba."""
