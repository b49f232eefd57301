import dask
import numpy as np
import pytest

from dkmeans.data import open_data


@pytest.fixture
def blocks():
    """Read every block of an input."""

    def blocks(source, max_rows=17, get=dask.get, **companions):
        partition = open_data(source).partition(max_rows, **companions)
        tasks = {task.key: task for task in partition.tasks}
        return get(partition.graph | tasks, list(tasks))

    return blocks


@pytest.fixture
def rows(blocks):
    """Read the rows of an input that are present, in input order, checking what the kernels rely on."""

    def rows(source, *args, **kwargs):
        data = open_data(source)
        parts = blocks(data, *args, **kwargs)
        for block in parts:
            assert block.values.flags.c_contiguous
            assert block.values.flags.aligned
            assert block.values.dtype == data.dtype
            assert block.values.dtype.isnative
        order = np.argsort(np.concatenate([block.positions() for block in parts]))
        return np.concatenate([block.values for block in parts])[order]

    return rows


@pytest.fixture
def X():
    return np.random.default_rng(0).normal(size=(100, 4))


@pytest.fixture
def cube():
    """Band-first, with -9999 in one band of two pixels."""
    values = np.random.default_rng(0).integers(1, 1000, (3, 20, 30)).astype(np.int16)
    values[0, 2, 3] = values[2, 19, 29] = -9999
    return values


@pytest.fixture
def pixels(cube):
    """The rows of `cube` that hold no -9999."""
    flat = cube.reshape(3, -1).T
    return flat[(flat != -9999).all(axis=1)]
