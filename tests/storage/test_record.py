import functools
import http.server
import json
import threading

import dask.array as da
import numpy as np
import pytest
import s3fs
import xarray as xr

from dkmeans.storage import LabelMap, Record, Target, read_record, write_record

CENTERS = np.arange(1.0, 7.0).reshape(3, 2)
RECORD = Record(
    {"inertia": 0.1, "nodata": np.float32("nan"), "features": ("a", "b"), "limits": {"top": -np.inf}},
    {"centers": CENTERS, "cluster_sizes": np.array([3, 2, 1]), "inertia_history": np.empty(0)},
)


@pytest.fixture
def stored(tmp_path):
    write_record(RECORD, Target(tmp_path / "model.zarr"), LabelMap(np.array([0, 2, -1], np.int32)))
    return tmp_path / "model.zarr"


def test_a_record_reads_back_exactly(stored):
    record = read_record(stored)
    np.testing.assert_equal(record.arrays, RECORD.arrays)
    expected = {"inertia": 0.1, "nodata": np.nan, "features": ["a", "b"], "limits": {"top": -np.inf}}
    np.testing.assert_equal(record.attributes, expected)


def test_all_metadata_is_strict_json(stored):
    for file in stored.rglob("zarr.json"):
        assert json.loads(file.read_text(), parse_constant=pytest.fail)["zarr_format"] == 3


def test_xarray_opens_it_with_integer_labels(stored):
    dataset = xr.open_zarr(stored)
    assert dataset.centers.dims == ("cluster", "feature")
    np.testing.assert_array_equal(dataset.centers, CENTERS)
    np.testing.assert_array_equal(dataset.labels, np.array([0, 2, -1], np.int32), strict=True)


def test_xarray_opens_arrays_that_disagree_on_a_size(tmp_path):
    record = Record({}, {"centers": CENTERS, "cluster_sizes": np.array([4, 2]), "scalar": np.array(2.0)})
    write_record(record, Target(tmp_path / "out"))
    assert xr.open_zarr(tmp_path / "out").cluster_sizes.values.tolist() == [4, 2]


@pytest.mark.parametrize("part", ["centers/c/0/0", "centers/zarr.json", "zarr.json"])
@pytest.mark.parametrize("keep", [None, 0, 12])
def test_a_missing_or_truncated_part_is_refused(stored, part, keep):
    if keep is None:
        (stored / part).unlink()
    else:
        (stored / part).write_bytes((stored / part).read_bytes()[:keep])
    with pytest.raises(ValueError, match=r"model\.zarr .*damaged"):
        read_record(stored)


def test_a_newer_format_is_refused(stored):
    metadata = stored / "zarr.json"
    metadata.write_text(metadata.read_text().replace('"format_version": 2', '"format_version": 3'))
    with pytest.raises(ValueError, match=r"format version 3.*upgrade"):
        read_record(stored)


def test_reading_a_mistyped_path_creates_nothing(tmp_path):
    with pytest.raises(FileNotFoundError, match="typo"):
        read_record(tmp_path / "typo")
    assert not list(tmp_path.iterdir())


def test_an_object_store_takes_a_record_once(s3):
    target = Target(f"{s3.url}/model.zarr", overwrite=True, storage_options=s3.storage_options)
    write_record(RECORD, target, LabelMap(np.zeros(5, np.int32)))
    with pytest.raises(FileExistsError, match="object store"):
        write_record(Record(), target)
    np.testing.assert_equal(read_record(target.path, s3.storage_options).arrays, RECORD.arrays)
    assert xr.open_zarr(target.path, storage_options=s3.storage_options).labels.shape == (5,)


def test_an_object_store_shows_no_record_until_the_end_and_is_cleared_on_failure(s3):
    target = Target(f"{s3.url}/model.zarr", storage_options=s3.storage_options)

    def look_then_fail(block):
        with pytest.raises(ValueError, match="unfinished"):
            read_record(target.path, s3.storage_options)
        raise ZeroDivisionError

    labels = da.zeros(4, dtype=np.int32).map_blocks(look_then_fail, meta=np.empty(0, np.int32))
    with pytest.raises(ZeroDivisionError):
        write_record(RECORD, target, LabelMap(labels))
    assert s3fs.S3FileSystem(**s3.storage_options).find(s3.url) == []


class WithoutListings(http.server.SimpleHTTPRequestHandler):
    def list_directory(self, path):
        self.send_error(403)

    def log_message(self, *_):
        pass


def test_a_plain_web_server_will_do(stored):
    handler = functools.partial(WithoutListings, directory=stored.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            np.testing.assert_equal(read_record(f"{url}/model.zarr").arrays, RECORD.arrays)
            with pytest.raises(FileNotFoundError, match="typo"):
                read_record(f"{url}/typo.zarr")
        finally:
            server.shutdown()
