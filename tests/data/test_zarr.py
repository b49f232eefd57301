import asyncio
import shutil

import numcodecs
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, TransposeCodec
from zarr.storage import MemoryStore, WrapperStore

from dkmeans.data import open_data
from dkmeans.data.location import Location

STORAGE = {
    "zstd": {},
    "raw": {"compressors": None},
    "blosc": {"compressors": BloscCodec()},
    "gzip and checksum": {"compressors": [GzipCodec(), Crc32cCodec()]},
    "big-endian": {"serializer": BytesCodec(endian="big")},
    "transposed": {"filters": [TransposeCodec(order=(1, 0))]},
    "sharded": {"shards": (21, 4)},
    "index first": {"shards": {"shape": (21, 4), "index_location": "start"}},
    "v2": {"zarr_format": 2, "compressors": numcodecs.Blosc()},
    "v2 fortran": {"zarr_format": 2, "order": "F"},
    "v2 filter": {"zarr_format": 2, "filters": [numcodecs.Shuffle(8)]},
}


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("chunks", [(7, 4), (7, 2)])
@pytest.mark.parametrize("local", [True, False])
def test_every_storage_gives_the_same_rows(rows, tmp_path, X, storage, chunks, local):
    X[14:42] = 0  # Chunks, and a whole shard, that are never written.
    array = zarr.create_array(tmp_path if local else {}, data=X, chunks=chunks, **STORAGE[storage])
    assert_array_equal(rows(tmp_path if local else array), X)


@pytest.mark.parametrize("storage", STORAGE)
def test_a_truncated_chunk_is_named(rows, tmp_path, X, storage):
    zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(7, 4), **STORAGE[storage])
    chunk = tmp_path / "x.zarr" / ("1.0" if "v2" in storage else "c/1/0")
    chunk.write_bytes(chunk.read_bytes()[:-20])
    with pytest.raises(OSError, match=r"Cannot decode .*x\.zarr"):
        rows(tmp_path / "x.zarr")


def test_a_chunk_that_decodes_short_is_refused(rows, tmp_path, X):
    zarr.create_array(tmp_path, data=X, chunks=(7, 4))
    (tmp_path / "c/1/0").write_bytes(numcodecs.Zstd().encode(X[:6]))
    with pytest.raises(OSError, match="chunk c/1/0"):
        rows(tmp_path)


@pytest.mark.parametrize("storage", ["zstd", "sharded", "transposed", "v2"])
def test_a_store_out_of_sight_is_not_read_as_fill_values(rows, tmp_path, X, storage):
    zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(7, 4), **STORAGE[storage])
    data = open_data(tmp_path / "x.zarr")
    shutil.rmtree(tmp_path / "x.zarr")
    with pytest.raises(FileNotFoundError, match=r"x\.zarr cannot be seen"):
        rows(data)


class SlowStore(WrapperStore):
    def __init__(self, store):
        super().__init__(store)
        self.keys, self.waiting, self.peak = [], 0, 0

    async def get(self, key, prototype, byte_range=None):
        self.keys.append(key)
        self.waiting += 1
        self.peak = max(self.peak, self.waiting)
        await asyncio.sleep(0.05)
        self.waiting -= 1
        return await super().get(key, prototype, byte_range)


def test_each_chunk_is_fetched_once_and_reads_overlap(rows, X):
    zarr.create_array(memory := MemoryStore(), data=X, chunks=(5, 4))
    array = zarr.open_array(store := SlowStore(memory))
    store.keys.clear()
    assert_array_equal(rows(array, 50), X)
    assert sorted(key for key in store.keys if key != "zarr.json") == sorted(f"c/{number}/0" for number in range(20))
    assert store.peak >= 5


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"fill_value": 0}, 3),
        ({"fill_value": 7}, 2),
        ({"attributes": {"nodata": 0}}, 2),
        ({"fill_value": 0, "zarr_format": 2}, 3),
        ({"fill_value": 0, "zarr_format": 2, "attributes": {"_ARRAY_DIMENSIONS": ["a", "b"]}}, 2),
    ],
)
def test_which_fill_values_declare_nodata(rows, options, count):
    assert len(rows(zarr.create_array({}, data=np.array([[0], [1], [7]]), **options))) == count


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_labels_may_be_text(blocks, X, zarr_format):
    labels = zarr.create_array({}, shape=(100,), chunks=(30,), dtype=str, zarr_format=zarr_format)
    labels[:] = np.arange(100).astype(str)
    for block in blocks(X, labels=labels):
        assert block.labels.tolist() == list(map(str, block.positions()))


def test_a_group_needs_its_features_listed(rows, tmp_path):
    group = zarr.create_group(tmp_path)
    a, b = np.arange(40, dtype="u1").reshape(5, 8), -np.arange(40, dtype="i1").reshape(5, 8)
    group.create_array("a", data=a, chunks=(2, 3))
    group.create_array("b", data=b, chunks=(3, 2))
    with pytest.raises(ValueError, match="'a', 'b'"):
        open_data(tmp_path)
    assert_array_equal(rows(open_data(tmp_path, features=["b", "a"]), 6), np.c_[b.ravel(), a.ravel()], strict=True)


def test_workers_read_a_store_opened_by_a_relative_path(client, rows, tmp_path, monkeypatch, X):
    monkeypatch.chdir(tmp_path)
    assert_array_equal(rows(zarr.create_array("x.zarr", data=X, chunks=(7, 4)), get=client.get), X)


def test_workers_read_shards_from_s3(client, rows, s3, X):
    url = f"{s3.url}/x.zarr"
    zarr.create_array(url, data=X, chunks=(10, 4), shards=(50, 4), storage_options=s3.storage_options)
    data = open_data(url, storage_options=s3.storage_options)
    assert data.location == url
    assert s3.storage_options["secret"] not in repr(data) + repr(data.partition(30).tasks[0].args)
    assert_array_equal(rows(data, 30), X)
    assert_array_equal(rows(data, 30, get=client.get), X)


def test_a_location_is_shown_without_credentials():
    assert str(Location("https://me:se/cret@host/x.zarr?token=1", {})) == "https://host/x.zarr"


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_an_ome_image_is_its_finest_level(rows, tmp_path, cube, version):
    axes = [{"name": "c", "type": "channel"}, {"name": "y", "type": "space"}, {"name": "x", "type": "space"}]
    attributes = {"multiscales": [{"axes": axes, "datasets": [{"path": "0"}, {"path": "1"}]}]}
    options = {"zarr_format": 2, "attributes": attributes} if version == "0.4" else {"attributes": {"ome": attributes}}
    group = zarr.create_group(tmp_path, **options)
    group.create_array("0", data=cube)
    group.create_array("1", data=cube[:, ::2, ::2])
    assert_array_equal(rows(tmp_path, 600), cube.reshape(3, -1).T)


def test_a_rectilinear_grid_of_chunks(rows, tmp_path, X):
    with zarr.config.set({"array.rectilinear_chunks": True}):
        zarr.create_array(tmp_path, shape=X.shape, dtype=X.dtype, chunks=[[10, 60, 30], [4]])[:] = X
    assert [region.size for region in open_data(tmp_path).partition(1).regions] == [10, 60, 30]
    assert_array_equal(rows(tmp_path), X)
