"""Who writes on a cluster."""

import os

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import rasterio
import s3fs
import xarray as xr
from distributed import SchedulerPlugin

from dkmeans.storage import LabelMap, Target, workspace, write_labels

LABELS = np.random.default_rng(0).integers(-1, 200, 2**21, np.int32)
READERS = {
    "zarr": lambda path, **options: xr.open_zarr(path, chunks=None, **options).labels.values,
    "npy": np.load,
    "parquet": lambda path: pd.read_parquet(path)["label"],
    "nc": lambda path: xr.load_dataset(path, mask_and_scale=False).labels.values,
    "tif": lambda path: np.where((band := read_band(path)) == 255, -1, band.astype(int)).ravel(),
}


def read_band(path):
    with rasterio.open(path) as file:
        return file.read(1)


def lazy_labels(extension):
    """Made on the workers, so that the graph does not hold them either."""
    shape, chunks = ((2048, 1024), (512, 1024)) if extension == "tif" else ((2**21,), (2**19,))

    def part(block_id):
        labels = np.random.default_rng(0).integers(-1, 200, 2**21, np.int32)
        return labels.reshape(4, *chunks)[block_id[0]]

    lengths = tuple((chunk,) * (length // chunk) for length, chunk in zip(shape, chunks, strict=True))
    return LabelMap(da.map_blocks(part, chunks=lengths, meta=np.empty((0,) * len(shape), np.int32)), n_clusters=200)


class Wanted(SchedulerPlugin):
    """Notes the size of every result that a client waits for."""

    name = "wanted"

    def start(self, scheduler):
        self.scheduler, self.sizes = scheduler, []

    def transition(self, key, start, finish, *_, **__):
        if finish == "memory" and self.scheduler.tasks[key].who_wants:
            self.sizes.append(self.scheduler.tasks[key].nbytes)


@pytest.fixture
def bytes_to_client(client, shared_client):
    scheduler, plugin = shared_client.cluster.scheduler, Wanted()
    plugin.start(scheduler)
    scheduler.add_plugin(plugin)
    yield lambda: sum(plugin.sizes)
    scheduler.remove_plugin(plugin.name)


@pytest.mark.parametrize("extension", READERS)
def test_no_labels_pass_through_the_client(tmp_path, bytes_to_client, monkeypatch, extension):
    monkeypatch.setattr(workspace.Workspace, "get", lambda *_: pytest.fail("the client read a piece"))
    tallies = []
    write_labels(lazy_labels(extension), Target(tmp_path / f"out.{extension}"), tallies.append)
    assert 0 < bytes_to_client() < LABELS.nbytes / 100
    np.testing.assert_array_equal(READERS[extension](tmp_path / f"out.{extension}"), LABELS)
    np.testing.assert_array_equal(sum(tallies[1:], tallies[0]).sizes, np.bincount(LABELS + 1)[1:])
    assert os.listdir(tmp_path) == [f"out.{extension}"]


def test_workers_write_to_an_object_store(s3, bytes_to_client):
    url = f"{s3.url}/out.zarr"
    write_labels(lazy_labels("zarr"), Target(url, storage_options=s3.storage_options))
    assert 0 < bytes_to_client() < LABELS.nbytes / 100
    np.testing.assert_array_equal(READERS["zarr"](url, storage_options=s3.storage_options), LABELS)
    assert len(s3fs.S3FileSystem(**s3.storage_options).find(url)) == 2 + 4


def test_the_client_writes_what_the_workers_cannot_see(bytes_to_client):
    url = "memory://only-in-this-process.zarr"
    write_labels(lazy_labels("zarr"), Target(url))
    assert bytes_to_client() >= LABELS.nbytes
    np.testing.assert_array_equal(READERS["zarr"](url), LABELS)


@pytest.mark.parametrize("extension", ["zarr", "npy"])
def test_a_failure_on_a_worker_leaves_nothing(tmp_path, client, extension):
    labels = lazy_labels(extension).labels.map_blocks(
        lambda block, block_id: block + 1 // (block_id[0] - 2), meta=LABELS[:0]
    )
    with pytest.raises(ZeroDivisionError):
        write_labels(LabelMap(labels), Target(tmp_path / f"out.{extension}"))
    assert not os.listdir(tmp_path)
