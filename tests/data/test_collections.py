"""Many files as more rows, and band files as more features."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray  # noqa: F401
import s3fs
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from dkmeans import KMeans, metrics
from dkmeans.data import open_data, open_like

pytestmark = [
    pytest.mark.filterwarnings("ignore:Use `@` matmul:PendingDeprecationWarning"),
    pytest.mark.filterwarnings("ignore:.* rows hold missing values"),
]


def raster(values, **attributes):
    _, height, width = values.shape
    coords = {"band": 1 + np.arange(len(values)), "y": -10.0 * np.arange(height), "x": 10.0 * np.arange(width)}
    return xr.DataArray(values, coords, attrs=attributes).rio.write_crs(32633)


@pytest.fixture
def shards(tmp_path, X):
    """Twelve files, one of them empty, whose natural order is not their alphabetical one."""
    (folder := tmp_path / "shards").mkdir()
    (folder / "notes.txt").write_text("Twelve shards.")
    for number, shard in enumerate(np.split(X, [0, 3, 4, 10, 20, 30, 70, 75, 80, 90, 95])):
        np.save(folder / f"part-{number}.npy", shard)
    return folder


@pytest.mark.parametrize("max_rows", [1, 17, 1000])
def test_a_folder_a_glob_and_a_list_give_one_run_of_rows(rows, shards, X, max_rows):
    files = [shards / f"part-{number}.npy" for number in range(12)]
    for source in shards, shards / "*.npy", files, [shards / "part-?.npy", *files[10:]]:
        assert_array_equal(rows(source, max_rows), X)
        assert set(map(str, files)) <= set(open_data(source).locations)
    assert_array_equal(rows(files[::-1], max_rows)[:5], X[95:])
    assert_array_equal(rows([X[:30].astype("f2"), da.from_array(X[30:], 9)], max_rows)[30:], X[30:])


def test_small_files_share_a_block(shards):
    assert [region.size for region in open_data(shards).partition(40).regions] == [30, 40, 30]


def test_files_on_an_object_store(client, rows, s3, shards, X):
    s3fs.S3FileSystem(**s3.storage_options).put(str(shards), f"{s3.url}/shards", recursive=True)
    for source in f"{s3.url}/shards", f"{s3.url}/shards/*.npy":
        assert_array_equal(rows(open_data(source, storage_options=s3.storage_options), 50, get=client.get), X)


def test_tables_of_any_kind_are_matched_by_name(blocks, stored, X):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(w=np.arange(100.0), note=list(map("n{}".format, range(100))))
    frame.loc[42, "b"] = None
    forms = ["csv", "parquet", "pandas", "dask", "polars"]
    parts = [stored(form, frame[20 * n :][:20].iloc[:, :: (-1) ** n]) for n, form in enumerate(forms)]
    found = blocks(open_data(parts, features=list("abcd")), 50, weights="w", keep=["note"])
    assert_array_equal(np.concatenate([block.values for block in found]), np.delete(X, 42, 0))
    assert all(np.array_equal(block.weights, block.positions()) for block in found)
    assert [note for block in found for note in block.columns["note"].to_pylist()] == frame.note.tolist()


@pytest.mark.parametrize(
    ("text", "message"), [("a,c\n1,2\n", "no column 'b'"), ("a,b,c\n1,2,3\n", "also has the numbers 'c'")]
)
def test_a_table_with_other_features_is_named(tmp_path, text, message):
    (tmp_path / "1.csv").write_text("a,b\n1,2\n")
    (tmp_path / "2.csv").write_text(text)
    with pytest.raises(ValueError, match=rf"2\.csv does not go with .*{message}"):
        open_data(tmp_path)


def test_an_array_with_other_features_is_named(shards, X):
    np.save(shards / "part-5.npy", X[:, :3])
    with pytest.raises(ValueError, match=r"part-5\.npy .* 3 features, not 4"):
        open_data(shards)
    (shards / "x.csv").write_text("a\n1\n")
    with pytest.raises(ValueError, match=r"several kinds, \.csv, \.npy"):
        open_data(shards)
    with pytest.raises(FileNotFoundError, match="No file matches"):
        open_data(shards / "*.tif")


def test_a_bad_value_is_located_in_its_file(shards, X):
    np.save(shards / "part-5.npy", np.where(np.arange(10)[:, None] == 7, np.inf, X[:10]))
    with pytest.raises(ValueError, match=r"row 7 of .*part-5\.npy"):
        KMeans(2).fit(shards)


def test_a_list_of_arrays_is_not_taken_for_their_stack(X):
    with pytest.raises(ValueError, match=r"np\.stack"):
        open_data([X, X], features=0)


@pytest.fixture
def scenes(tmp_path, cube):
    """Two scenes with other shapes, marks and scales, and their pixels with NaN where they are missing."""
    first, second = cube, np.where(cube < 0, 0, 2 * cube)[:, :17, :25].astype("u2")
    raster(first, _FillValue=-9999).rio.to_raster(tmp_path / "a.tif", tiled=True, blockxsize=16, blockysize=16)
    raster(second, _FillValue=0, scale_factor=0.5).rio.to_raster(tmp_path / "b.tif")
    pixels = np.concatenate([each.reshape(3, -1).T for each in (cube, cube[:, :17, :25])])
    return [tmp_path / "a.tif", tmp_path / "b.tif"], np.where(pixels < 0, np.nan, pixels)


@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_scenes_give_the_fit_of_their_pixels_and_a_map_each(request, small_blocks, scenes, where):
    if where == "cluster":
        request.getfixturevalue("client")
    paths, pixels = scenes
    weights = np.random.default_rng(0).random(len(pixels))
    expected = KMeans(4, random_state=0).fit(open_data(pixels, nodata=np.nan), sample_weight=weights)
    for given in weights, [weights[:600].reshape(20, 30), weights[600:].reshape(17, 25)]:
        model = KMeans(4, random_state=0).fit(paths, sample_weight=given)
        assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-9)
    maps = dask.compute(*model.labels_)
    assert [(each.dims, each.shape, each.rio.crs) for each in maps] == [
        (("y", "x"), shape, "EPSG:32633") for shape in [(20, 30), (17, 25)]
    ]
    assert_array_equal(np.concatenate([each.values.ravel() for each in maps]), expected.labels_)
    assert [each.shape for each in model.transform(paths)] == [(20, 30, 4), (17, 25, 4)]
    assert metrics.adjusted_rand_score(model.labels_, list(maps)) == 1
    score = metrics.davies_bouldin_score
    assert score(paths, model.labels_) == pytest.approx(score(open_data(pixels, nodata=np.nan), expected.labels_))


@pytest.mark.parametrize("max_rows", [1, 45, 700])
@pytest.mark.parametrize("chunks", [(3, 1, 7, 7), (1, 2, 1, 30)])
def test_scenes_of_any_rank_and_chunking_keep_their_order(rows, cube, max_rows, chunks):
    series = np.stack([cube, cube + 1], axis=1)
    data = open_data([da.from_array(series, chunks), series], features=0)
    assert_array_equal(rows(data, max_rows), np.tile(series.reshape(3, -1).T, (2, 1)))


@pytest.mark.parametrize("features", ["band", 1])
def test_scenes_in_memory_keep_their_nodata(rows, cube, pixels, features):
    scene = raster(cube, _FillValue=-9999)
    assert_array_equal(rows(open_data([scene, scene], features=features), 500), np.r_[pixels, pixels])


def test_files_along_time_give_labels_with_their_times(tmp_path):
    coords = {"time": pd.date_range("2020-01-01", periods=30), "lat": [0.0, 10.0], "lon": [0.0, 5.0, 10.0]}
    field = xr.DataArray(np.random.default_rng(0).normal(size=(30, 2, 3)), coords, name="z")
    field[:12].to_netcdf(tmp_path / "1.nc", engine="h5netcdf")
    field[12:, ::-1].transpose("lon", "time", "lat").to_zarr(tmp_path / "2.zarr", zarr_format=2)
    model = KMeans(3, random_state=0).fit(open_data(tmp_path / "[12].*", features=["lat", "lon"]))
    assert_array_equal(model.labels_, KMeans(3, random_state=0).fit(field.values.reshape(30, -1)).labels_)
    assert_array_equal(model.labels_.time, field.time)


@pytest.fixture
def bands(tmp_path, cube):
    red, green, blue = np.split(cube, 3)
    raster(red, _FillValue=-9999).rio.to_raster(tmp_path / "red.tif")
    raster(green * 2, scale_factor=0.5).rio.to_raster(tmp_path / "green.tif")
    raster(np.maximum(blue, 0).astype("u2"), _FillValue=0).rio.to_raster(tmp_path / "blue.tif")
    return {name: tmp_path / f"{name}.tif" for name in ("red", "green", "blue")}


def test_a_dict_gives_a_feature_an_entry(rows, bands, cube, pixels):
    data = open_data(bands)
    assert (data.feature_names, data.grid.rio.crs, len(data.locations)) == (tuple(bands), "EPSG:32633", 3)
    assert_array_equal(rows(data, 100), pixels)
    assert_array_equal(rows(open_like(data.schema, dict(reversed(bands.items()))), 100), pixels)
    assert_array_equal(rows([bands, dict(reversed(bands.items()))], 500), np.r_[pixels, pixels])
    assert_array_equal(rows(open_data(dict(zip(bands, cube, strict=True)), nodata=-9999), 100), pixels)
    mixed = open_data({"first": raster(cube[:2], _FillValue=-9999), "blue": bands["blue"]})
    assert mixed.feature_names == ("first_1", "first_2", "blue")
    assert_array_equal(rows(mixed, 100), pixels)
    with pytest.raises(ValueError, match="no variable 'blue'"):
        open_like(data.schema, {"red": bands["red"], "green": bands["green"]})


@pytest.mark.parametrize(
    "change", [lambda a: a[:, ::2], lambda a: a.assign_coords(x=a.x + 5), lambda a: a.rio.write_crs(32634)]
)
def test_a_band_on_another_grid_is_named(bands, cube, change):
    change(raster(cube[:1])).rio.to_raster(bands["blue"])
    with pytest.raises(ValueError, match=r"one grid.*'blue'"):
        open_data(bands)


def test_a_virtual_raster(rows, web, tmp_path, bands, pixels):
    declared = {
        "red": "<NoDataValue>-9999</NoDataValue>",
        "green": "<Scale>0.5</Scale>",
        "blue": "<NoDataValue>0</NoDataValue>",
    }
    with rasterio.open(bands["red"]) as red:
        text = f"<SRS>EPSG:32633</SRS><GeoTransform>{str(red.transform.to_gdal())[1:-1]}</GeoTransform>"
    for number, name in enumerate(bands, 1):
        text += f"""<VRTRasterBand dataType="{"UInt16" if name == "blue" else "Int16"}" band="{number}">
            {declared[name]}<SimpleSource><SourceFilename relativeToVRT="1">{name}.tif</SourceFilename>
            <SourceBand>1</SourceBand></SimpleSource></VRTRasterBand>"""
    (tmp_path / "x.vrt").write_text(f'<VRTDataset rasterXSize="30" rasterYSize="20">{text}</VRTDataset>')
    for source in tmp_path / "x.vrt", f"{web.url}/x.vrt":
        assert_array_equal(rows(source, 600), pixels)
    bands["green"].unlink()
    with pytest.raises(OSError, match=r"green\.tif"):
        rows(tmp_path / "x.vrt")


def test_a_column_that_is_blank_in_the_first_file_is_not_passed_over(tmp_path):
    (tmp_path / "1.csv").write_text("a,b,note\n1,,\n3,,\n")
    (tmp_path / "2.csv").write_text("a,b,note\n1,5,late\n3,6,\n")
    with pytest.raises(ValueError, match=r"2\.csv.*also has the numbers 'b'\. List"):
        open_data(tmp_path)
    assert open_data(tmp_path, features=["a", "b"]).shape == (4,)
