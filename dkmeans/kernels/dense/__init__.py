"""The kernels for rows that hold every feature."""
