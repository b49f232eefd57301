"""What holds whatever the format: the same fit, no stale result, and few bytes over the network."""

import dask
import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
import rioxarray  # noqa: F401
import s3fs
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from dkmeans import KMeans
from dkmeans.data import open_data

pytestmark = pytest.mark.filterwarnings("ignore:Use `@` matmul:PendingDeprecationWarning")

TABLES = ["pandas", "polars", "arrow", "dask", "dataset", "parquet", "folder", "csv", "delta", "lance"]


def write(scene, path):
    """Store a DataArray (band, y, x), or its pixels as a table."""
    if path.suffix in (".csv", ".parquet"):
        frame = pd.DataFrame(scene.values.reshape(len(scene), -1).T, columns=list(map(str, scene.band.values)))
        frame.to_csv(path, index=False) if path.suffix == ".csv" else frame.to_parquet(path, row_group_size=20_000)
    elif path.suffix == ".npy":
        np.save(path, scene.values)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("x", data=scene.values).attrs.update(scene.attrs)
    elif path.suffix == ".tif":
        scene.rio.to_raster(path, **({"tiled": True, "compress": "deflate"} if path.stem == "tiled" else {}))
    elif path.suffix == ".zarr":
        scene.chunk(y=128).to_dataset(name="v").to_zarr(path, mode="w", zarr_format=2)
    elif path.stem == "classic":
        scene.to_netcdf(path, engine="scipy")
    else:
        chunks = {"chunksizes": (1, *np.minimum(scene.shape[1:], 128)), "zlib": True} if path.stem == "tiled" else {}
        scene.rename("v").to_netcdf(path, engine="h5netcdf", encoding={"v": chunks})
    return path


CUBES = ["x.npy", "x.h5", "x.tif", "tiled.tif", "x.zarr", "x.nc", "tiled.nc", "classic.nc"]
FILES = [*CUBES, "x.csv", "x.parquet"]


def opened(source, **options):
    return open_data(source, features=None if str(source).endswith((".csv", ".parquet")) else 0, **options)


def random_scene(seed, shape):
    coords = {"band": list("abcde"[: shape[0]]), "y": -np.arange(shape[1]) * 2.0, "x": np.arange(shape[2]) * 2.0}
    return xr.DataArray(np.random.default_rng(seed).normal(size=shape).astype("f4"), coords)


@pytest.mark.filterwarnings("ignore:.* rows hold missing values")
@pytest.mark.parametrize("seed", range(3))
def test_every_format_gives_the_same_fit_in_any_order_of_the_features(stored, tmp_path, seed):
    rng = np.random.default_rng(seed)
    scene = (random_scene(seed, rng.integers((2, 5, 5), (6, 20, 20))) * 64).round() / 8
    scene = scene.where(rng.random(scene.shape) > 0.02)
    names = scene.band.values.tolist()
    frame = pd.DataFrame(scene.values.reshape(len(names), -1).T, columns=names).astype(float)
    expected = KMeans(4, init=frame.dropna()[:4]).fit(frame)

    def check(source, model):
        assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-9)
        assert_array_equal(np.ravel(dask.compute(model.labels_)[0]), expected.labels_)
        assert_array_equal(np.ravel(dask.compute(expected.predict(source))[0]), expected.labels_)

    for form in TABLES:
        source = stored(form, frame[rng.permutation(names)].assign(note="text"))
        check(source, KMeans(4, init=expected.init).fit(open_data(source, features=names)))
    for name in ["x.zarr", "x.nc", "classic.nc", "memory", "variables"]:
        source = scene.sel(band=rng.permutation(names))
        source = write(source, tmp_path / name) if "." in name else source
        source = source.to_dataset("band") if name == "variables" else source
        check(source, KMeans(4, init=expected.init).fit(open_data(source, features=names)))
    for source in [
        *(write(scene, tmp_path / name) for name in CUBES[:4]),
        scene.values,
        da.from_array(scene.values, 4),
    ]:
        data = opened(source, nodata=np.nan)
        check(data, KMeans(4, init=expected.init.values).fit(data))


@pytest.mark.parametrize("name", FILES)
def test_lazy_labels_of_a_rewritten_source_are_an_error(tmp_path, name):
    scene = random_scene(0, (2, 10, 10))
    labels = KMeans(2, random_state=0).fit(opened(write(scene, tmp_path / name))).labels_
    write(scene[:, :5], tmp_path / name)
    with pytest.raises(OSError, match=f"{name}.* has changed since it was opened"):
        labels.compute()


def test_new_attributes_do_not_make_a_store_another(rows, tmp_path, X):
    array = zarr.create_array(tmp_path, data=X)
    data = open_data(tmp_path)
    array.attrs["clustered"] = True
    assert_array_equal(rows(data), X)
    array.resize((50, 4))
    with pytest.raises(OSError, match="has changed"):
        rows(data)


def size_of(path):
    return sum(file.stat().st_size for file in path.rglob("*")) if path.is_dir() else path.stat().st_size


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("ranges", [True, False])
def test_a_pass_over_http_fetches_little_more_than_the_file(rows, web, tmp_path, name, ranges):
    scene, web.ranges = random_scene(0, (3, 256, 512)), ranges
    write(scene, tmp_path / name)
    data = opened(f"{web.url}/{name}")
    # A server that sends only whole files is asked for one once more, to find that out.
    web.sent -= 0 if ranges or name == "x.zarr" else size_of(tmp_path / name)
    assert_allclose(rows(data, 20_000, get=dask.threaded.get), scene.values.reshape(3, -1).T, rtol=1e-6)
    assert web.sent <= 1.3 * size_of(tmp_path / name)


@pytest.mark.parametrize("name", ["x.npy", "x.csv", "x.parquet", "tiled.tif", "tiled.nc"])
def test_an_object_on_s3_needs_no_listing_and_is_fetched_about_once(rows, s3, tmp_path, monkeypatch, name):
    scene = random_scene(0, (3, 256, 512))
    s3fs.S3FileSystem(**s3.storage_options).put_file(write(scene, tmp_path / name), url := f"{s3.url}/{name}")
    fetched, call = [], s3fs.S3FileSystem._call_s3

    async def counted(self, method, *arguments, **options):
        if "list" in method:
            raise PermissionError("Access Denied")
        answer = await call(self, method, *arguments, **options)
        fetched.append(answer["ContentLength"] if method == "get_object" else 0)
        return answer

    async def not_listed(self, *_arguments, **_options):
        raise PermissionError("Access Denied")

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", counted)
    monkeypatch.setattr(s3fs.S3FileSystem, "_lsdir", not_listed)
    data = opened(url, storage_options=s3.storage_options)
    assert_allclose(rows(data, 20_000, get=dask.threaded.get), scene.values.reshape(3, -1).T, rtol=1e-6)
    assert 0.9 <= sum(fetched) / size_of(tmp_path / name) <= 1.3
    assert data.partition(20_000).read_bytes > 0


def test_a_subgroup_of_a_consolidated_store_opens_without_a_listing(rows, web, tmp_path):
    scene = random_scene(0, (3, 4, 5))
    scene.to_dataset(name="v").to_zarr(tmp_path / "x.zarr", group="a/b", zarr_format=2)
    for url in f"{web.url}/x.zarr/a/b", f"{web.url}/x.zarr/a/b/v", f"{web.url}/x.zarr":
        data = open_data(url, features="band")
        assert_array_equal(rows(data), scene.values.reshape(3, -1).T)
        assert data.feature_names == ("a", "b", "c")
