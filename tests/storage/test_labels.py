import csv

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import rioxarray  # noqa: F401
import xarray as xr

from dkmeans import storage
from dkmeans.storage import LabelMap, Record, Target, pieces, workspace, write_record, write_table

LABELS = np.arange(-1, 99, dtype=np.int32)
READERS = {
    "zarr": lambda path, **options: xr.open_zarr(path, **options).labels.values,
    "npy": np.load,
    "nc": lambda path: xr.load_dataset(path, mask_and_scale=False).labels.values,
    "csv": lambda path, **options: pd.read_csv(path, **options)["label"],
    "parquet": lambda path, **options: pd.read_parquet(path, **options)["label"],
}


def label_map(labels):
    return LabelMap(labels.data, grid=labels) if hasattr(labels, "coords") else LabelMap(labels)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "CHUNK_CELLS", 10)
    monkeypatch.setattr(workspace, "WAVE_BYTES", 30 * 4)


def write_labels(labels, target):
    storage.write_labels(label_map(labels), target)


@pytest.mark.parametrize("extension", READERS)
@pytest.mark.parametrize("chunks", [None, 3, ((0, 7, 0, 20, 1, 72),)])
def test_labels_read_back_exactly(tmp_path, extension, chunks):
    labels = LABELS if chunks is None else da.from_array(LABELS, chunks)
    write_labels(labels, Target(tmp_path / f"out.{extension}"))
    np.testing.assert_array_equal(READERS[extension](tmp_path / f"out.{extension}"), LABELS)


@pytest.mark.parametrize("extension", ["zarr", "npy", "nc"])
@pytest.mark.parametrize("chunks", [(2, 2, 3), (1, 5, 5), (4, 1, 5), ((1, 3), (3, 2), (1, 4))])
def test_a_map_reads_back_exactly(tmp_path, extension, chunks):
    expected = LABELS.reshape(4, 5, 5)
    write_labels(da.from_array(expected, chunks), Target(tmp_path / f"out.{extension}"))
    np.testing.assert_array_equal(READERS[extension](tmp_path / f"out.{extension}"), expected, strict=True)


@pytest.mark.parametrize("extension", READERS)
def test_each_block_is_computed_once_and_few_at_a_time(tmp_path, extension):
    calls, at_once = [], []

    def scheduler(graph, keys, **options):
        before = len(calls)
        results = dask.get(graph, keys, **options)
        at_once.append(len(calls) - before)
        return results

    labels = da.from_array(LABELS, 5).map_blocks(lambda block: calls.append(1) or block, meta=LABELS[:0])
    with dask.config.set(scheduler=scheduler, num_workers=1):
        write_labels(labels, Target(tmp_path / f"out.{extension}"))
    assert at_once == [2, 4, 6, 6, 2]


@pytest.mark.parametrize(("name", "engine"), [("out.zarr", "zarr"), ("out.nc", "h5netcdf")])
def test_a_map_keeps_its_coordinates_and_crs(tmp_path, name, engine):
    coords = {
        "time": pd.date_range("2020-01-01", periods=4, freq="36h"),
        "y": ("y", np.arange(5.0)[::-1], {"units": "m", "range": np.array([0, np.inf])}),
        "x": np.arange(5.0),
        "sensor": ("time", list("abcd")),
        "lat": (("y", "x"), da.random.default_rng(0).random((5, 5), chunks=2)),
        "lead": pd.Timedelta("90min"),
    }
    labels = xr.DataArray(da.from_array(LABELS.reshape(4, 5, 5), 2), coords, ("time", "y", "x"))
    labels = labels.rio.write_crs("EPSG:32618")
    write_labels(labels, Target(tmp_path / name))
    found = xr.load_dataset(tmp_path / name, engine=engine, mask_and_scale=False).labels
    xr.testing.assert_equal(found, labels)
    assert (found.rio.crs, found.rio.nodata, found.y.units) == (labels.rio.crs, -1, "m")


def test_the_inputs_names_give_way_to_the_models(tmp_path):
    labels = xr.DataArray(LABELS, {"feature": LABELS * 2, "centers": 1}, "feature")
    write_record(Record({}, {"centers": np.ones((2, 3))}), Target(tmp_path / "out"), label_map(labels))
    found = xr.open_zarr(tmp_path / "out")
    assert found.centers.shape == (2, 3)
    np.testing.assert_array_equal(found.labels.input_feature, LABELS * 2)


def test_text_in_a_csv_stays_text(tmp_path):
    ids = ["007", 'a,"b"\nc', "=1+1", "@x", "-12", "-1+2"]
    columns = pa.table({"=id": pa.array(ids).dictionary_encode()})
    piece = pieces.Piece((slice(0, 6),), {"labels": LABELS[:6]}, columns)
    write_table(pieces.Pieces.of([piece], lazy=False), Target(tmp_path / "out.csv"), False, pieces.ignore)
    with (tmp_path / "out.csv").open(newline="") as file:
        found = [row[0] for row in csv.reader(file)]
    assert found == ["'=id", "007", 'a,"b"\nc', "'=1+1", "'@x", "-12", "'-1+2"]


@pytest.mark.parametrize(
    ("name", "shape", "message"),
    [("out.txt", 100, "written as"), ("out.csv", (10, 10), "map"), ("out.tif", 100, "map")],
)
def test_an_unsuitable_format_is_refused(tmp_path, name, shape, message):
    with pytest.raises(ValueError, match=message):
        write_labels(LABELS.reshape(shape), Target(tmp_path / name))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("extension", ["zarr", "csv"])
def test_labels_go_to_an_object_store(s3, extension):
    url = f"{s3.url}/out.{extension}"
    write_labels(LABELS, Target(url, storage_options=s3.storage_options))
    np.testing.assert_array_equal(READERS[extension](url, storage_options=s3.storage_options), LABELS)
